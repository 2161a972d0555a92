"""Optimisers. They hold parameter-sized arrays, and see rows only through `fastlr._data.Data`."""
