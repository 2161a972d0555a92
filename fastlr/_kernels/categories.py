"""The categories of a `Frame`: turning them into sparse rows and back, and finding which lie within others."""

from typing import Any

from numba import int64, uint64

from fastlr._kernels import Floats, Matrix
from fastlr._kernels.tables import read_column
from fastlr._machine.jit import kernel
from fastlr._machine.lanes import SCRATCH, STRIDE, item, scratch


@kernel
def copy_entries(X: Matrix, start: int, tile: Floats, indptr: Any, indices: Any, data: Floats) -> None:
    """Write the rows from `start` as CSR, from entry `indptr[0]` on. `tile` has `STRIDE` floats for each variable.

    Zeros are written and then overwritten, to save a branch, so the arrays need one place to spare.
    """
    at = int64(indptr[0])
    for top in range(0, indptr.size - 1, SCRATCH):
        count = min(SCRATCH, indptr.size - 1 - top)
        for v in range(len(tile)):
            read_column(X, v, start + top, tile[v, :count])
        for i in range(count):
            j = 0
            for v in range(len(tile)):
                x, levels = item(tile, v * STRIDE + i), X.levels[uint64(v)]
                indices[uint64(at)], data[uint64(at)] = (j + int64(x), 1.0) if levels else (j, x)
                at += x >= 0.0 if levels else x != 0.0
                j += max(levels, 1)
            indptr[top + i + 1] = at


@kernel
def survey(X: Matrix, start: int, stop: int, previous: Any) -> bool:
    """For each column of CSR, raise `previous` to the last column that comes before it in any of these rows.

    A column that holds anything but ones gets its own number. Return whether every row's columns are in order.
    """
    data, indices, indptr = X.data, X.indices, X.indptr
    for i in range(start, stop):
        last = -1
        for at in range(indptr[i], indptr[i + 1]):
            j = int64(indices[uint64(at)])
            if j <= last:
                return False
            found = last if item(data, at) == 1.0 else j
            if found > previous[uint64(j)]:
                previous[uint64(j)] = found
            last = j
    return True


@kernel
def split_entries(X: Matrix, start: int, stop: int, homes: Any, firsts: Any, codes: Any, numbers: Floats) -> None:
    """Copy rows of CSR to their variables. A column's home is a row of `codes` or, if negative, of `numbers`."""
    data, indices, indptr = X.data, X.indices, X.indptr
    for i in range(start, stop):
        for at in range(indptr[i], indptr[i + 1]):
            j = indices[uint64(at)]
            home = int64(homes[j])
            if home >= 0:
                codes[uint64(home), uint64(i)] = int64(j) - firsts[uint64(home)]
            else:
                numbers[uint64(~home), uint64(i)] = item(data, at)


@kernel
def vote(X: Matrix, rows: int, child: int, parent: int, choices: Any, leads: Any) -> None:
    """For each level of the child, choose the parent's level that most of its rows have, if there is one.

    This is Boyer and Moore's majority vote. `leads` starts at zero.
    """
    children, parents = scratch(), scratch()
    for top in range(0, rows, SCRATCH):
        count = min(SCRATCH, rows - top)
        read_column(X, child, top, children[:count])
        read_column(X, parent, top, parents[:count])
        for i in range(count):
            level = int64(item(children, i))
            if level >= 0:
                own = int64(item(parents, i))
                choices[level] = choices[level] if leads[level] else own
                leads[level] += 1 if choices[level] == own else -1


@kernel
def add_strays(X: Matrix, child: int, parent: int, choices: Any, weights: Floats, out: Floats) -> None:
    """For each level of the child, add to `out` the weights of its rows that lack the chosen level of the parent."""
    children, parents = scratch(), scratch()
    for top in range(0, weights.size, SCRATCH):
        count = min(SCRATCH, weights.size - top)
        read_column(X, child, top, children[:count])
        read_column(X, parent, top, parents[:count])
        for i in range(count):
            level = int64(item(children, i))
            if level >= 0 and choices[uint64(level)] != item(parents, i):
                out[uint64(level)] += item(weights, top + i)
