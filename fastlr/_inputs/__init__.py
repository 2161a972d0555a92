"""Turns what users give into what the layers below can trust, or into an error. Begin with `reader.py`."""
