"""Turns a formula and a frame into the columns of a design. Begin with `design.py`."""
