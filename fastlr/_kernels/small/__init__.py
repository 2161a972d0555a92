"""Problems so small that Python would take most of the time, each solved whole in one call."""
