"""Optimisers. They hold parameter-sized arrays, and see rows through `fastlr._data.Data`.

`choose.solve` is the way in for smooth fits. For speed, the compiled small fits and the reduction of wide data reach
past the protocol to local arrays.
"""
