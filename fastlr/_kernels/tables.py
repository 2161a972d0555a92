"""Reading the variables of a `Frame`, each of which has its own memory and its own dtype."""

from typing import Any

import numpy as np
from numba import int64, uint64

from fastlr._kernels import Floats, Matrix
from fastlr._machine.addresses import element
from fastlr._machine.jit import inner, kernel, subroutine
from fastlr._machine.lanes import SCRATCH, WIDTH, item, load, scratch, store

TYPES = list(map(np.dtype, ("f8", "i8", "f4", "i4", "i2", "i1", "u1", "?")))
_FLOAT64, _INT64, _FLOAT32, _INT32, _INT16, _INT8 = range(6)  # places in `TYPES`, whose other two are read alike
_SIZES = tuple(each.itemsize for each in TYPES)
_COPIES = 4  # of the sums of a category with few levels
_FEW = SCRATCH // _COPIES  # places in each: one for no level, which saves a branch, and then the levels


@inner
def _convert(address: int, kind: Any, top: int, out: Floats) -> None:
    for i in range(out.size):
        out[i] = element(address, kind, top + i)


@subroutine
def read_column(X: Matrix, j: int, top: int, out: Floats) -> None:
    """Fill `out` from row `top` of a column."""
    at, kind = X.addresses[j], X.kinds[j]
    if kind == _FLOAT64:
        _convert(at, np.float64, top, out)
    elif kind == _INT64:
        _convert(at, np.int64, top, out)
    elif kind == _FLOAT32:
        _convert(at, np.float32, top, out)
    elif kind == _INT32:
        _convert(at, np.int32, top, out)
    elif kind == _INT16:
        _convert(at, np.int16, top, out)
    elif kind == _INT8:
        _convert(at, np.int8, top, out)
    else:
        _convert(at, np.uint8, top, out)


@inner
def float_address(X: Matrix, j: int, top: int, buffer: Floats) -> Any:
    """Where a column's rows from `top` lie as float64s: in place if it holds those, or else converted in `buffer`."""
    if X.kinds[j] == _FLOAT64:
        return address_of(X, j, top)
    read_column(X, j, top, buffer)
    return int64(buffer.ctypes.data)


@inner
def address_of(X: Matrix, j: int, row: int) -> int:
    return X.addresses[j] + row * _SIZES[X.kinds[j]]


@inner
def _look_up(address: int, kind: Any, top: int, count: int, first: int, coef: Floats, out: Floats) -> None:
    for i in range(count):
        code = element(address, kind, top + i)
        if code >= 0:
            out[uint64(i)] += item(coef, first + code)


@inner
def _look_up_few(address: int, levels: int, top: int, count: int, first: int, coef: Floats, out: Floats) -> None:
    table = scratch()
    table[0] = 0.0
    for level in range(0, levels, WIDTH):
        store(table, 1 + level, WIDTH, load(coef, first + level, levels - level))
    for i in range(count):
        out[uint64(i)] += item(table, 1 + element(address, np.int8, top + i))


@subroutine
def look_up_levels(X: Matrix, v: int, top: int, count: int, first: int, coef: Floats, out: Floats) -> None:
    """Add to `out` the coefficient of each row's level, in a category whose columns begin at `first`."""
    if X.kinds[v] == _INT32:
        _look_up(X.addresses[v], np.int32, top, count, first, coef, out)
    elif X.kinds[v] == _INT16:
        _look_up(X.addresses[v], np.int16, top, count, first, coef, out)
    elif X.levels[v] >= _FEW:
        _look_up(X.addresses[v], np.int8, top, count, first, coef, out)
    else:
        _look_up_few(X.addresses[v], X.levels[v], top, count, first, coef, out)


@inner
def _tally(address: int, kind: Any, top: int, count: int, first: int, factors: Floats, out: Floats) -> None:
    for i in range(count):
        code = element(address, kind, top + i)
        if code >= 0:
            out[uint64(first + code)] += item(factors, i)


@inner
def _tally_few(address: int, levels: int, top: int, count: int, first: int, factors: Floats, out: Floats) -> None:
    """Rows take the copies in turn, or each would wait for the last to add to the same level."""
    sums = scratch()
    for at in range(0, SCRATCH, WIDTH):
        store(sums, at, WIDTH, 0.0)
    for i in range(count):
        sums[uint64((i & _COPIES - 1) * _FEW + 1 + element(address, np.int8, top + i))] += item(factors, i)
    for level in range(0, levels, WIDTH):
        whole = load(out, first + level, levels - level)
        for copy in range(_COPIES):
            whole += load(sums, copy * _FEW + 1 + level, levels - level)
        store(out, first + level, levels - level, whole)


@subroutine
def add_to_levels(X: Matrix, v: int, top: int, count: int, first: int, factors: Floats, out: Floats) -> None:
    """Add each row's factor to `out` at its level, in a category whose columns begin at `first`."""
    if X.kinds[v] == _INT32:
        _tally(X.addresses[v], np.int32, top, count, first, factors, out)
    elif X.kinds[v] == _INT16:
        _tally(X.addresses[v], np.int16, top, count, first, factors, out)
    elif X.levels[v] >= _FEW:
        _tally(X.addresses[v], np.int8, top, count, first, factors, out)
    else:
        _tally_few(X.addresses[v], X.levels[v], top, count, first, factors, out)


@kernel
def copy_rows(X: Matrix, top: int, out: Floats) -> None:
    """Fill a row of `out` from each column, starting at its row `top`."""
    for j in range(len(out)):
        read_column(X, j, top, out[j])
