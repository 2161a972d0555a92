"""Margins and gradient sums for every class at once. Parameters and work arrays have one row for each class.

Dense X is read eight rows and columns at a time, a square that then stays in registers for all the classes.
"""

from typing import Any

from numba import int64, types, uint64

from fastlr._kernels import Floats, Matrix
from fastlr._kernels.rows import PLAIN, add, by_layout, columns, dot
from fastlr._machine.jit import chosen_by_type, inner, subroutine
from fastlr._machine.lanes import (
    STRIDE,
    WIDTH,
    column_totals,
    item,
    load,
    load_column,
    load_square,
    prefetch,
    scratch,
    splat,
    store,
    total,
    transposed,
)


def _from_row_major(X: Matrix, shift: Floats, top: int, rows: int, j: int, ahead: int, by_column: bool) -> Any:
    p = X.shape[1]
    for r in range(WIDTH if by_column else 0):
        prefetch(X, (top + ahead + r) * p + j)
    square = load_square(X, top * p + j, p - j, p, rows) - load(shift, j, p - j)
    return transposed(square) if by_column else square


def _from_column_major(X: Matrix, shift: Floats, top: int, rows: int, j: int, ahead: int, by_column: bool) -> Any:
    n, p = X.shape
    for r in range(WIDTH if by_column else 0):
        prefetch(X, (j + r) * n + top + ahead)
    square = load_square(X, j * n + top, rows, n, p - j) - load_column(shift, j, p - j)
    return square if by_column else transposed(square)


@by_layout(_from_row_major, _from_column_major, None, None)
def _square(X: Matrix, shift: Floats | None, top: int, rows: int, j: int, ahead: int, by_column: bool) -> Any:
    """Load up to eight rows from `top` and columns from `j`. `by_column` transposes, and prefetches rows `ahead`."""


def _dense_dot(X: Matrix, shift: Floats, start: int, count: int, theta: Floats, z: Floats) -> None:
    p, (classes, width) = X.shape[1], theta.shape
    for j in range(0, p, WIDTH):
        for i in range(0, count, WIDTH):
            x = _square(X, shift, start + i, count - i, j, count, True)
            for k in range(classes):
                sums = column_totals(x * load_column(theta, k * width + j, p - j))
                store(z, k * STRIDE + i, WIDTH, load(z, k * STRIDE + i, WIDTH) + sums)


@inner
def add_dense_products(X: Matrix, shift: Floats, start: int, count: int, z: Floats, at: int, out: Floats) -> None:
    """`out[:, :p] += z[:, at:] @ block`."""
    p, (classes, width) = X.shape[1], out.shape
    for i in range(0, count, WIDTH):
        for j in range(0, p, WIDTH):
            x = _square(X, shift, start + i, count - i, j, count, False)
            for k in range(classes):
                sums = column_totals(x * load_column(z, k * z.shape[1] + at + i, WIDTH))
                store(out, k * width + j, p - j, load(out, k * width + j, p - j) + sums)


def _dense_add(X: Matrix, shift: Floats, start: int, count: int, z: Floats, out: Floats) -> None:
    add_dense_products(X, shift, start, count, z, 0, out)


def _sparse_dot(X: Matrix, shift: Floats, start: int, count: int, theta: Floats, z: Floats) -> None:
    for k in range(theta.shape[0]):
        dot(X, shift, start, count, theta[k], False, z[k])


def _sparse_add(X: Matrix, shift: Floats, start: int, count: int, z: Floats, out: Floats) -> None:
    for k in range(out.shape[0]):
        add(X, shift, start, count, z[k], PLAIN, out[k])


# Sparse X with the parameters in Fortran order: the lanes run over the classes, so each entry is read once.


def _across_dot(X: Matrix, shift: Floats, start: int, count: int, theta: Floats, z: Floats) -> None:
    data, indices, indptr = X.data, X.indices, X.indptr
    classes, row = theta.shape[0], scratch()
    for i in range(count):
        for k in range(0, classes, WIDTH):
            sums = splat(0.0)
            for at in range(indptr[start + i], indptr[start + i + 1]):
                j = int64(indices[uint64(at)])
                sums += (item(data, at) - item(shift, j)) * load(theta, j * classes + k, classes - k)
            store(row, 0, WIDTH, sums)
            for lane in range(min(WIDTH, classes - k)):
                z[k + lane, i] += item(row, lane)


def _across_add(X: Matrix, shift: Floats, start: int, count: int, z: Floats, out: Floats) -> None:
    data, indices, indptr = X.data, X.indices, X.indptr
    classes, row = out.shape[0], scratch()
    for i in range(count):
        for k in range(0, classes, WIDTH):
            for lane in range(min(WIDTH, classes - k)):
                row[lane] = item(z, (k + lane) * STRIDE + i)
            factors = load(row, 0, classes - k)
            for at in range(indptr[start + i], indptr[start + i + 1]):
                j = int64(indices[uint64(at)])
                sums = load(out, j * classes + k, classes - k) + (item(data, at) - item(shift, j)) * factors
                store(out, j * classes + k, classes - k, sums)


def _choice(X: Any, parameters: Any, dense: Any, by_class: Any, across: Any) -> Any:
    return dense if isinstance(X, types.Array) else across if parameters.layout == "F" else by_class


@chosen_by_type(lambda X, *rest: _choice(X, rest[3], _dense_dot, _sparse_dot, _across_dot))
def _dot(X: Matrix, shift: Floats | None, start: int, count: int, theta: Floats, z: Floats) -> None:
    """`z += theta[:, :p] @ block.T`."""


@chosen_by_type(lambda X, *rest: _choice(X, rest[4], _dense_add, _sparse_add, _across_add))
def _add(X: Matrix, shift: Floats | None, start: int, count: int, z: Floats, out: Floats) -> None:
    """`out[:, :p] += z @ block`."""


@subroutine
def class_margins(
    X: Matrix, shift: Floats | None, start: int, count: int, theta: Floats, offset: Floats, at: int, z: Floats
) -> None:
    """Each class's margins, plus the offsets from row `at`, which have a column for each class."""
    p, (classes, width) = columns(X), theta.shape
    for k in range(classes):
        intercept = theta[k, p] if width > p else 0.0
        for i in range(0, count, WIDTH):
            store(z, k * STRIDE + i, WIDTH, intercept)
        for i in range(count if offset.size else 0):
            z[k, i] += offset[(at + i) * classes + k]
    _dot(X, shift, start, count, theta, z)


@inner
def add_class_scores(X: Matrix, shift: Floats | None, start: int, count: int, z: Floats, out: Floats) -> None:
    """`out += z @ [block, 1]`. The padding of `z` must be zero."""
    _add(X, shift, start, count, z, out)
    p, (classes, width) = columns(X), out.shape
    for k in range(classes if width > p else 0):
        sums = splat(0.0)
        for i in range(0, count, WIDTH):
            sums += load(z, k * STRIDE + i, WIDTH)
        out[k, p] += total(sums)
