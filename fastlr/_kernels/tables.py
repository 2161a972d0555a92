"""The columns of a data frame, each in its own memory and of its own type: `(addresses, types, p)`."""

from typing import Any

import numpy as np

from fastlr._kernels import Floats, Matrix
from fastlr._machine.addresses import element
from fastlr._machine.jit import inner, kernel, subroutine
from fastlr._machine.lanes import prefetch

TYPES = list(map(np.dtype, ("f8", "i8", "f4", "i4", "i2", "i1", "u1", "?")))  # in the order of the branches below
_SIZES = tuple(each.itemsize for each in TYPES)


@inner
def _convert(address: int, kind: Any, top: int, centre: float, out: Floats) -> None:
    for i in range(out.size):
        out[i] = np.float64(element(address, kind, top + i)) - centre


@subroutine
def read_column(X: Matrix, j: int, top: int, centre: float, out: Floats) -> None:
    """Fill `out` from row `top` of a column, less its `centre`."""
    at, kind = X[0][j], X[1][j]
    if kind == 0:
        _convert(at, np.float64, top, centre, out)
    elif kind == 1:
        _convert(at, np.int64, top, centre, out)
    elif kind == 2:
        _convert(at, np.float32, top, centre, out)
    elif kind == 3:
        _convert(at, np.int32, top, centre, out)
    elif kind == 4:
        _convert(at, np.int16, top, centre, out)
    elif kind == 5:
        _convert(at, np.int8, top, centre, out)
    else:
        _convert(at, np.uint8, top, centre, out)


@inner
def prefetch_column(X: Matrix, j: int, top: int, count: int, origin: Floats) -> None:
    """`origin` is any array, from which the positions are counted."""
    size = _SIZES[X[1][j]]
    at = (X[0][j] + top * size - np.int64(origin.ctypes.data)) // 8
    for line in range(0, count * size // 8, 8):
        prefetch(origin, at + line)


@kernel
def copy_rows(X: Matrix, top: int, out: Floats) -> None:
    """Fill a row of `out` from each column, starting at its row `top`."""
    for j in range(len(out)):
        read_column(X, j, top, 0.0, out[j])
