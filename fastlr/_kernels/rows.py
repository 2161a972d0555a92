"""All that differs between row-major, column-major and sparse X, so that each loss is written once.

Each operation takes a block of `count` rows from `start`, and sees `X - shift`; a shift of `None` is no shift. Sparse
X subtracts it from stored entries only. Vectors over the block's rows are padded to whole lanes.
"""

from collections.abc import Callable
from typing import Any

from numba import types, uint64

from fastlr._jit import Function, chosen_by_type
from fastlr._kernels import Floats, Matrix
from fastlr._lanes import (
    SCRATCH,
    WIDTH,
    column_totals,
    first,
    gather,
    item,
    load,
    load_column,
    load_square,
    prefetch,
    row_totals,
    splat,
    store,
    store_square,
    total,
    transposed,
    where,
    zero_square,
)

_BLOCK_ELEMENTS = 3072  # a block of this size is still in the first-level cache for its second use


def by_layout(row_major: Any, column_major: Any, sparse: Any) -> Callable[[Function], Function]:
    def choose(X: types.Type, *_: types.Type) -> Any:
        return {"C": row_major, "F": column_major}[X.layout] if isinstance(X, types.Array) else sparse

    return chosen_by_type(choose)


# Row-major: the lanes run along a row, eight rows at a time. A short last group repeats its last row.


def _row_block(X: Matrix) -> int:
    return max(WIDTH, min(SCRATCH, _BLOCK_ELEMENTS // max(X.shape[1], 1)) // WIDTH * WIDTH)


def _row_dot(X: Matrix, shift: Floats, start: int, count: int, coef: Floats, last_use: bool, out: Floats) -> None:
    p = X.shape[1]
    for i in range(0, count, WIDTH):
        sums, top = zero_square(), (start + i) * p
        for j in range(0, p, WIDTH):
            x = load_square(X, top + j, p - j, p, count - i) - load(shift, j, p - j)
            sums += x * load(coef, j, p - j)
            for line in range(0, WIDTH, 2):  # half of the next block; `add` asks for the other half
                prefetch(X, top + count * p + (j + line) * WIDTH)
            if last_use:
                for line in range(1, WIDTH, 2):
                    prefetch(X, top + count * p + (j + line) * WIDTH)
        store(out, i, WIDTH, load(out, i, WIDTH) + row_totals(sums))


def _row_add(X: Matrix, shift: Floats, start: int, count: int, factors: Floats, squared: bool, out: Floats) -> None:
    p, ahead = X.shape[1], (start + count) * X.shape[1] + WIDTH
    for j in range(0, p, WIDTH):
        sums, centre = zero_square(), load(shift, j, p - j)
        for i in range(0, count, WIDTH):
            x, factor = (
                load_square(X, (start + i) * p + j, p - j, p, count - i) - centre,
                load_column(factors, i, WIDTH),
            )
            sums += x * factor * x if squared else x * factor
            for line in range(0, WIDTH, 2):
                prefetch(X, ahead + line * WIDTH)
            ahead += WIDTH * min(WIDTH, p - j)
        store(out, j, p - j, load(out, j, p - j) + column_totals(sums))


def _row_pack(X: Matrix, shift: Floats, start: int, count: int, factors: Floats, tile: Floats, at: int) -> None:
    p, stride = X.shape[1], tile.shape[1]
    for j in range(0, p, WIDTH):
        for i in range(0, count, WIDTH):
            x = load_square(X, (start + i) * p + j, p - j, p, count - i) - load(shift, j, p - j)
            store_square(tile, j * stride + at + i, stride, p - j, transposed(x) * load(factors, i, WIDTH))


# Column-major: the lanes run down a column, eight columns at a time. A short last group repeats its last column.


def _whole_block(X: Matrix) -> int:
    return SCRATCH


def _column_dot(X: Matrix, shift: Floats, start: int, count: int, coef: Floats, last_use: bool, out: Floats) -> None:
    n, p = X.shape
    for j in range(0, p, WIDTH):
        centres, factors, top = load_column(shift, j, p - j), load_column(coef, j, p - j), j * n + start
        for i in range(0, count, WIDTH):
            x = load_square(X, top + i, count - i, n, p - j) - centres
            store(out, i, WIDTH, load(out, i, WIDTH) + column_totals(x * factors))
            for r in range(WIDTH):  # the next eight columns, or the first eight of the next block
                prefetch(X, (top + WIDTH * n if j + WIDTH < p else start + count) + r * n + i)


def _column_add(X: Matrix, shift: Floats, start: int, count: int, factors: Floats, squared: bool, out: Floats) -> None:
    n, p = X.shape
    for j in range(0, p, WIDTH):
        centres, sums, top = load_column(shift, j, p - j), zero_square(), j * n + start
        for i in range(0, count, WIDTH):
            x, factor = load_square(X, top + i, count - i, n, p - j) - centres, load(factors, i, WIDTH)
            sums += x * factor * x if squared else x * factor
        store(out, j, p - j, load(out, j, p - j) + row_totals(sums))


def _column_pack(X: Matrix, shift: Floats, start: int, count: int, factors: Floats, tile: Floats, at: int) -> None:
    n, p = X.shape
    for j in range(p):
        centre = item(shift, j)
        for i in range(0, count, WIDTH):
            x = load(X, j * n + start + i, count - i) - centre
            store(tile, j * tile.shape[1] + at + i, WIDTH, x * load(factors, i, WIDTH))


# Sparse rows. The index arrays are unsigned, so that indexing needs no test for a negative.


def _sparse_dot(X: Matrix, shift: Floats, start: int, count: int, coef: Floats, last_use: bool, out: Floats) -> None:
    data, indices, indptr, _ = X
    for i in range(count):
        sums, end = splat(0.0), indptr[start + i + 1]
        for k in range(indptr[start + i], end, WIDTH):
            x = load(data, k, end - k) - where(first(end - k), gather(shift, indices, k, end - k), 0.0)
            sums += x * gather(coef, indices, k, end - k)
        out[i] += total(sums)


def _sparse_add(X: Matrix, shift: Floats, start: int, count: int, factors: Floats, squared: bool, out: Floats) -> None:
    data, indices, indptr, _ = X
    for i in range(count):
        factor = factors[i]
        for k in range(indptr[start + i], indptr[start + i + 1]):
            j = indices[uint64(k)]
            x = item(data, k) - item(shift, j)
            out[j] += (x * factor) * x if squared else x * factor


def _sparse_pack(X: Matrix, shift: Floats, start: int, count: int, factors: Floats, tile: Floats, at: int) -> None:
    data, indices, indptr, _ = X
    for j in range(tile.shape[0]):
        for i in range(0, count, WIDTH):
            store(tile, j * tile.shape[1] + at + i, WIDTH, 0.0)
    for i in range(count):
        for k in range(indptr[start + i], indptr[start + i + 1]):
            tile[indices[k], at + i] += (data[k] - item(shift, indices[k])) * factors[i]


@by_layout(lambda X: X.shape[1], lambda X: X.shape[1], lambda X: X[3])
def columns(X: Matrix) -> int:
    """The number of columns."""
    raise NotImplementedError


@by_layout(_row_block, _whole_block, _whole_block)
def block_rows(X: Matrix) -> int:
    """How many rows to take at a time: whole lanes, and no more than a scratch array holds."""
    raise NotImplementedError


@by_layout(_row_dot, _column_dot, _sparse_dot)
def dot(X: Matrix, shift: Floats | None, start: int, count: int, coef: Floats, last_use: bool, out: Floats) -> None:
    """`out += block @ coef[:p]`. The padding of `out` receives junk. `last_use` says that no `add` follows."""


@by_layout(_row_add, _column_add, _sparse_add)
def add(X: Matrix, shift: Floats | None, start: int, count: int, factors: Floats, squared: bool, out: Floats) -> None:
    """`out[:p] += factors @ block`, or `factors @ block**2`. The padding of `factors` must be zero."""


@by_layout(_row_pack, _column_pack, _sparse_pack)
def pack(X: Matrix, shift: Floats | None, start: int, count: int, factors: Floats, tile: Floats, at: int) -> None:
    """`tile[:p, at:] = block.T * factors`. The padding of `factors` must be zero."""
