"""What is behind the functions of `functional.py`."""
