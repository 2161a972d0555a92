"""Dask arrays and frames. This package imports Dask, so it is itself imported only once such input has been seen."""
