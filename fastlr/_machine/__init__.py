"""Compiling, vector instructions and threads. Nothing here knows any statistics."""
