"""From what users give to what the layers below trust, or to an error that names the argument, cause and remedy."""
