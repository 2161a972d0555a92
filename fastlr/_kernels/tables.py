"""The columns of a data frame, each in its own memory and of its own type: `(addresses, types, p)`."""

from typing import Any

import numpy as np
from numba import int64

from fastlr._kernels import Floats, Matrix
from fastlr._machine.addresses import element
from fastlr._machine.jit import inner, kernel, subroutine

TYPES = list(map(np.dtype, ("f8", "i8", "f4", "i4", "i2", "i1", "u1", "?")))  # in the order of the branches below
_SIZES = tuple(each.itemsize for each in TYPES)


@inner
def _convert(address: int, kind: Any, top: int, out: Floats) -> None:
    for i in range(out.size):
        out[i] = element(address, kind, top + i)


@subroutine
def read_column(X: Matrix, j: int, top: int, out: Floats) -> None:
    """Fill `out` from row `top` of a column."""
    at, kind = X[0][j], X[1][j]
    if kind == 0:
        _convert(at, np.float64, top, out)
    elif kind == 1:
        _convert(at, np.int64, top, out)
    elif kind == 2:
        _convert(at, np.float32, top, out)
    elif kind == 3:
        _convert(at, np.int32, top, out)
    elif kind == 4:
        _convert(at, np.int16, top, out)
    elif kind == 5:
        _convert(at, np.int8, top, out)
    else:
        _convert(at, np.uint8, top, out)


@inner
def stretch(X: Matrix, j: int, top: int, room: Floats) -> Any:
    """The address of some of a column as float64s: in place if it holds those, and otherwise converted in `room`."""
    if X[1][j] == 0:
        return place(X, j, top)
    read_column(X, j, top, room)
    return int64(room.ctypes.data)


@inner
def place(X: Matrix, j: int, top: int) -> int:
    return X[0][j] + top * _SIZES[X[1][j]]


@kernel
def copy_rows(X: Matrix, top: int, out: Floats) -> None:
    """Fill a row of `out` from each column, starting at its row `top`."""
    for j in range(len(out)):
        read_column(X, j, top, out[j])
