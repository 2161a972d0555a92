"""Sparse matrices. Kernels and SciPy's own conversions trust the indices, so those are checked first."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._data.local.design import Design
from fastlr._data.local.forms import SparseColumns
from fastlr._inputs.numbers import real_array
from fastlr._kernels import indices
from fastlr._kernels.parts import team_for

_VALUES, _INDICES = (np.dtype(np.float64), np.dtype(np.float32)), (np.dtype(np.int32), np.dtype(np.int64))


def sparse_design(X: Any, name: str) -> Design:
    """The design of a two-dimensional sparse matrix. It is copied only if the kernels cannot read it as it is."""
    if not (X.format in ("csr", "csc") and _is_ready(X)):
        check_sparse(X, name)
        if X.format not in ("csr", "csc"):
            _check_compressed(X := X.tocsr(), name)
        X = _in_kernel_types(X)
    return Design(X) if X.format == "csr" else SparseColumns(X)


def _is_ready(X: Any) -> bool:
    """Whether the kernels may read it as it is. This is quick, and `check_sparse` says what is wrong."""
    lines, extent = X.shape[:: 1 if X.format == "csr" else -1]
    data, positions, starts = X.data, X.indices, X.indptr
    return (
        data.dtype in _VALUES
        and positions.dtype == starts.dtype in _INDICES
        and (data.strides, positions.strides, starts.strides) == ((data.itemsize,), *[(starts.itemsize,)] * 2)
        and (data.size, starts.size) == (positions.size, lines + 1)
        and indices.in_range(team_for(data.size // 2), positions, starts, extent)
    )


def _in_kernel_types(X: Any) -> Any:
    index = np.int32 if X.indices.dtype == X.indptr.dtype == np.int32 else np.int64
    clean = type(X)(X.shape)
    clean.data = np.ascontiguousarray(X.data, np.float32 if X.dtype == np.float32 else np.float64)
    clean.indices, clean.indptr = np.ascontiguousarray(X.indices, index), np.ascontiguousarray(X.indptr, index)
    return clean


def check_sparse(X: Any, name: str) -> None:
    """Check that a sparse matrix holds real numbers, at positions within its shape."""
    real_array(np.empty(0, X.dtype), name)
    if X.format == "coo":
        for axis, positions in enumerate(X.coords):
            _check_positions(positions, X.data.shape, X.shape[axis], name)
    elif X.format in ("csr", "csc", "bsr"):
        _check_compressed(X, name)


def _check_compressed(X: Any, name: str) -> None:
    height, width = getattr(X, "blocksize", (1, 1))
    lines, extent = X.shape[::-1] if X.format == "csc" else (X.shape[0] // height, X.shape[1] // width)
    indptr = X.indptr
    if indptr.shape != (lines + 1,) or indptr.dtype.kind not in "iu":
        raise _malformed(name, f"its indptr should be {lines + 1} integers")
    if indptr[0] != 0 or indptr[-1] > X.indices.size or (indptr[1:] < indptr[:-1]).any():
        raise _malformed(name, "its indptr should rise from 0 to the number of stored values")
    _check_positions(X.indices, X.data.shape[:1] if X.format == "bsr" else X.data.shape, extent, name)


def _check_positions(positions: NDArray[Any], shape: tuple[int, ...], extent: int, name: str) -> None:
    if positions.shape != shape or positions.ndim != 1 or positions.dtype.kind not in "iu":
        raise _malformed(name, "its indices should be integers, one for each stored value")
    # Seen as unsigned, a negative index is a huge one, so one read finds both.
    limit = min(extent, np.iinfo(positions.dtype).max + 1)
    if positions.size and positions.view(positions.dtype.str.replace("i", "u")).max() >= limit:
        raise _malformed(name, f"its indices should be from 0 to {extent - 1}")


def _malformed(name: str, cause: str) -> ValueError:
    return ValueError(f"{name} is a malformed sparse matrix: {cause}. Rebuild it from its values and their positions.")
