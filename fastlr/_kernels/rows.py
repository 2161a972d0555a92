"""All that differs between row-major, column-major, sparse and data frame X, so that each loss is written once.

Each operation takes a block of `count` rows from `start`, and sees `X - shift`; a shift of `None` is no shift. Sparse
X subtracts it from stored entries only, and a category's levels have none. Vectors over the block's rows are padded to
whole lanes.

The dense loops leave a short end to a statement of its own. A branch within the loop would make it spill registers.
"""

from collections.abc import Callable
from typing import Any

from numba import types, uint64

from fastlr._kernels import Csr, Floats, Frame, Matrix
from fastlr._kernels.tables import add_to_levels, address_of, float_address, look_up_levels
from fastlr._machine.addresses import floats_at
from fastlr._machine.jit import Function, chosen_by_type, inner
from fastlr._machine.lanes import (
    HALF,
    HEIGHT,
    SCRATCH,
    WIDTH,
    Lanes,
    column_totals,
    first,
    item,
    load,
    load_band,
    load_band_column,
    load_half,
    load_half_column,
    load_square,
    prefetch,
    row_totals,
    scratch,
    splat,
    store,
    store_square,
    total,
    transposed,
    unzipped,
    where,
    zero_band,
    zero_half,
)

_BLOCK_ELEMENTS = 3072  # a block of this size is still in the first-level cache for its second use
PLAIN, ABSOLUTE, SQUARED = range(3)  # the forms in which X's values can be summed


@inner
def _term(x: Any, factor: Any, form: int) -> Any:
    return x * factor if form == PLAIN else abs(x) * factor if form == ABSOLUTE else x * factor * x


@inner
def add_row_totals(band: Any, count: int, out: Floats, at: int) -> None:
    """Add the totals of up to `count` of a band's rows to `out[at:]`."""
    totals = row_totals(band)
    if count >= HEIGHT:  # a constant count needs no mask
        store(out, at, HEIGHT, load(out, at, HEIGHT) + totals)
    else:
        store(out, at, count, load(out, at, count) + totals)


def by_layout(row_major: Any, column_major: Any, sparse: Any, frame: Any) -> Callable[[Function], Function]:
    """Give a function one body for each layout of X, which is its first argument."""

    def choose(X: Any, *_: types.Type) -> Any:
        if isinstance(X, types.Array):
            return {"C": row_major, "F": column_major}[X.layout]
        return {Csr: sparse, Frame: frame}[X.instance_class]

    return chosen_by_type(choose)


# Row-major: the lanes run along a row, a band of rows at a time. A short last band repeats its last row.


def _row_block(X: Matrix) -> int:
    return max(WIDTH, min(SCRATCH, _BLOCK_ELEMENTS // max(X.shape[1], 1)) // WIDTH * WIDTH)


@inner
def _narrow(X: Matrix, shift: Floats, top: int, rows: int) -> tuple[Lanes, Lanes]:
    """One or two columns would leave most of a row's lanes idle, so here lanes run down the two. An absent one is 0."""
    if X.shape[1] == 1:
        return load(X, top, rows) - item(shift, 0), splat(0.0)
    low, high = load(X, 2 * top, 2 * rows), load(X, 2 * top + WIDTH, 2 * rows - WIDTH)
    return unzipped(low, high, 0) - item(shift, 0), unzipped(low, high, 1) - item(shift, 1)


@inner
def _row_band(X: Matrix, shift: Floats, top: int, rows: int, j: int, columns: int, ahead: int, halves: int) -> Any:
    """A band from row `top` and column `j`. It asks the cache for one or two `halves` of a band, from `ahead`."""
    for line in range(HEIGHT // 2 * halves):
        prefetch(X, ahead + line * WIDTH)
    return load_band(X, top * X.shape[1] + j, columns, X.shape[1], rows) - load(shift, j, columns)


def _row_dot(X: Matrix, shift: Floats, start: int, count: int, coef: Floats, last_use: bool, out: Floats) -> None:
    p = X.shape[1]
    if 0 < p <= 2:
        for i in range(0, count, WIDTH):
            left, right = _narrow(X, shift, start + i, count - i)
            store(out, i, WIDTH, load(out, i, WIDTH) + left * item(coef, 0) + right * item(coef, p - 1))
        return
    # Memory is kept busy throughout: this asks for the first half of the next block, and `add` for the second.
    whole, halves = p - p % WIDTH, 2 if last_use else 1
    for i in range(0, count, HEIGHT):
        sums, ahead = zero_band(), (start + count) * p + i * p * halves // 2
        for j in range(0, whole, WIDTH):
            sums += _row_band(X, shift, start + i, count - i, j, WIDTH, ahead, halves) * load(coef, j, WIDTH)
            ahead += WIDTH * HEIGHT // 2 * halves
        if whole < p:
            x = _row_band(X, shift, start + i, count - i, whole, p - whole, ahead, halves)
            sums += x * load(coef, whole, p - whole)
        add_row_totals(sums, HEIGHT, out, i)


@inner
def _add_columns(
    X: Matrix, shift: Floats, start: int, count: int, j: int, columns: int, factors: Floats, form: int, out: Floats
) -> None:
    p, sums, whole = X.shape[1], zero_band(), count - count % HEIGHT
    ahead = (start + count) * p + (p + j) * count // 2
    for i in range(0, whole, HEIGHT):
        x = _row_band(X, shift, start + i, HEIGHT, j, columns, ahead + i * columns // 2, 1)
        sums += _term(x, load_band_column(factors, i, WIDTH), form)
    if whole < count:
        x = _row_band(X, shift, start + whole, count - whole, j, columns, ahead, 1)
        sums += _term(x, load_band_column(factors, whole, WIDTH), form)
    store(out, j, columns, load(out, j, columns) + column_totals(sums))


def _row_add(X: Matrix, shift: Floats, start: int, count: int, factors: Floats, form: int, out: Floats) -> None:
    p = X.shape[1]
    if 0 < p <= 2:
        lefts, rights = splat(0.0), splat(0.0)
        for i in range(0, count, WIDTH):
            (left, right), factor = _narrow(X, shift, start + i, count - i), load(factors, i, WIDTH)
            lefts += _term(left, factor, form)
            rights += _term(right, factor, form)
        out[0] += total(lefts)
        out[p - 1] += total(rights)
        return
    rest = p % WIDTH
    for j in range(0, p - rest, WIDTH):
        _add_columns(X, shift, start, count, j, WIDTH, factors, form, out)
    if rest:
        _add_columns(X, shift, start, count, p - rest, rest, factors, form, out)


def _row_pack(X: Matrix, shift: Floats, start: int, count: int, factors: Floats, tile: Floats, at: int) -> None:
    p, stride = X.shape[1], tile.shape[1]
    for j in range(0, p, WIDTH):
        for i in range(0, count, WIDTH):
            x = load_square(X, (start + i) * p + j, p - j, p, count - i) - load(shift, j, p - j)
            store_square(tile, j * stride + at + i, stride, p - j, transposed(x) * load(factors, i, WIDTH))


# Column-major: the lanes run down a column, four columns at a time. If fewer are left, the last is repeated.


def _whole_block(X: Matrix) -> int:
    return SCRATCH


def _column_dot(X: Matrix, shift: Floats, start: int, count: int, coef: Floats, last_use: bool, out: Floats) -> None:
    (n, p), rest = X.shape, count % WIDTH
    for j in range(0, p, HALF):
        centres, factors, top = load_half_column(shift, j, p - j), load_half_column(coef, j, p - j), j * n + start
        ahead = top + HALF * n if j + HALF < p else start + count
        for i in range(0, count - rest, WIDTH):
            x = load_half(X, top + i, WIDTH, n, p - j) - centres
            store(out, i, WIDTH, load(out, i, WIDTH) + column_totals(x * factors))
            for r in range(HALF):  # the next four, or the first of the next block
                prefetch(X, ahead + r * n + i)
        if rest:
            i = count - rest
            x = load_half(X, top + i, rest, n, p - j) - centres
            store(out, i, WIDTH, load(out, i, WIDTH) + column_totals(x * factors))


def _column_add(X: Matrix, shift: Floats, start: int, count: int, factors: Floats, form: int, out: Floats) -> None:
    (n, p), rest = X.shape, count % WIDTH
    for j in range(0, p, HALF):
        centres, sums, top = load_half_column(shift, j, p - j), zero_half(), j * n + start
        for i in range(0, count - rest, WIDTH):
            sums += _term(load_half(X, top + i, WIDTH, n, p - j) - centres, load(factors, i, WIDTH), form)
        if rest:
            i = count - rest
            sums += _term(load_half(X, top + i, rest, n, p - j) - centres, load(factors, i, WIDTH), form)
        add_row_totals(sums, min(p - j, HALF), out, j)


def _column_pack(X: Matrix, shift: Floats, start: int, count: int, factors: Floats, tile: Floats, at: int) -> None:
    n, p = X.shape
    for j in range(p):
        centre = item(shift, j)
        for i in range(0, count, WIDTH):
            x = load(X, j * n + start + i, count - i) - centre
            store(tile, j * tile.shape[1] + at + i, WIDTH, x * load(factors, i, WIDTH))


# Sparse rows, an entry at a time: gathering entries into lanes costs more than it saves. Consecutive short rows are
# taken as one run of entries, since each row's loop would end in a mispredicted branch.

_RUN = SCRATCH - 4 * WIDTH


@inner
def _longest_in_run(X: Matrix, start: int, count: int) -> int:
    """The most entries that a row may have to join a run. Where most rows are longer, none does."""
    return 2 * WIDTH if X.indptr[uint64(start + count)] - X.indptr[uint64(start)] < WIDTH * count else -1


@inner
def _run_end(X: Matrix, start: int, count: int, first_row: int) -> int:
    """The row at which a run from this one ends. Its rows are short, and their entries fit in a scratch array."""
    base, row = X.indptr[uint64(start + first_row)], first_row
    while row < count:
        begin, end = X.indptr[uint64(start + row)], X.indptr[uint64(start + row + 1)]
        if end - begin > 2 * WIDTH or end - base > _RUN:
            break
        row += 1
    return row


@inner
def _entry(X: Matrix, shift: Floats, at: int) -> float:
    return item(X.data, at) - item(shift, X.indices[uint64(at)])


@inner
def _product(X: Matrix, shift: Floats, at: int, coef: Floats) -> float:
    return _entry(X, shift, at) * item(coef, X.indices[uint64(at)])


def _sparse_dot(X: Matrix, shift: Floats, start: int, count: int, coef: Floats, last_use: bool, out: Floats) -> None:
    products, row, longest = scratch(), 0, _longest_in_run(X, start, count)
    while row < count:
        at, end = X.indptr[uint64(start + row)] + 0, X.indptr[uint64(start + row + 1)] + 0
        if end - at <= longest:
            last = _run_end(X, start, count, row)
            for k in range(X.indptr[uint64(start + last)] - at):
                products[uint64(k)] = _product(X, shift, at + k, coef)
            for i in range(row, last):
                begin, end = X.indptr[uint64(start + i)] + 0, X.indptr[uint64(start + i + 1)] + 0
                low = where(first(end - begin), load(products, begin - at, WIDTH), 0.0)
                high = where(first(end - begin - WIDTH), load(products, begin - at + WIDTH, WIDTH), 0.0)
                out[uint64(i)] += total(low + high)
            row = last
            continue
        a = b = c = d = 0.0  # four sums, so that none waits for the last addition
        while at + 4 <= end:
            a += _product(X, shift, at, coef)
            b += _product(X, shift, at + 1, coef)
            c += _product(X, shift, at + 2, coef)
            d += _product(X, shift, at + 3, coef)
            at += 4
        while at < end:
            a += _product(X, shift, at, coef)
            at += 1
        out[uint64(row)] += (a + b) + (c + d)
        row += 1


def _sparse_add(X: Matrix, shift: Floats, start: int, count: int, factors: Floats, form: int, out: Floats) -> None:
    spread, row, longest = scratch(), 0, _longest_in_run(X, start, count)
    while row < count:
        begin, end = X.indptr[uint64(start + row)] + 0, X.indptr[uint64(start + row + 1)] + 0
        if end - begin <= longest:
            end = begin
            while row < count and X.indptr[uint64(start + row + 1)] - end <= longest and end - begin < _RUN:
                store(spread, end - begin, WIDTH, item(factors, row))
                store(spread, end - begin + WIDTH, WIDTH, item(factors, row))
                row += 1
                end = X.indptr[uint64(start + row)] + 0
            for at in range(begin, end):
                out[X.indices[uint64(at)]] += _term(_entry(X, shift, at), item(spread, at - begin), form)
            continue
        factor = item(factors, row)
        for at in range(begin, end):
            out[X.indices[uint64(at)]] += _term(_entry(X, shift, at), factor, form)
        row += 1


def _sparse_pack(X: Matrix, shift: Floats, start: int, count: int, factors: Floats, tile: Floats, at: int) -> None:
    data, indices, indptr = X.data, X.indices, X.indptr
    for j in range(tile.shape[0]):
        for i in range(0, count, WIDTH):
            store(tile, j * tile.shape[1] + at + i, WIDTH, 0.0)
    for i in range(count):
        for k in range(indptr[start + i], indptr[start + i + 1]):
            tile[indices[k], at + i] += (data[k] - item(shift, indices[k])) * factors[i]


# A frame: a variable at a time, each of which has its own memory. Variable `v` begins at column `j`.


def _frame_dot(X: Matrix, shift: Floats, start: int, count: int, coef: Floats, last_use: bool, out: Floats) -> None:
    buffer, variables, j = scratch(), X.levels.size, 0
    for v in range(variables):
        if X.levels[v]:
            look_up_levels(X, v, start, count, j, coef, out)
        else:
            x = floats_at(float_address(X, v, start, buffer[:count]))
            ahead = floats_at(address_of(X, (v + 3) % variables, start + (v + 3) // variables * count))
            centre, factor = item(shift, j), item(coef, j)
            for i in range(0, count, WIDTH):
                prefetch(ahead, i)
                store(out, i, WIDTH, load(out, i, WIDTH) + (load(x, i, count - i) - centre) * factor)
        j += max(X.levels[v], 1)


def _frame_add(X: Matrix, shift: Floats, start: int, count: int, factors: Floats, form: int, out: Floats) -> None:
    buffer, j = scratch(), 0
    for v in range(X.levels.size):
        if X.levels[v]:  # a one is the same in every form
            add_to_levels(X, v, start, count, j, factors, out)
        else:
            x, even, odd = floats_at(float_address(X, v, start, buffer[:count])), splat(0.0), splat(0.0)
            for i in range(0, count, WIDTH):
                value, factor = load(x, i, count - i) - item(shift, j), load(factors, i, WIDTH)
                even, odd = odd, even + _term(value, factor, form)
            out[j] += total(even + odd)
        j += max(X.levels[v], 1)


def _frame_pack(X: Matrix, shift: Floats, start: int, count: int, factors: Floats, tile: Floats, at: int) -> None:
    buffer, j = scratch(), 0
    for v in range(X.levels.size):
        x = floats_at(float_address(X, v, start, buffer[:count]))
        if X.levels[v]:
            for level in range(X.levels[v]):
                for i in range(0, count, WIDTH):
                    value = where(load(x, i, count - i) == float(level), load(factors, i, WIDTH), 0.0)
                    store(tile, (j + level) * tile.shape[1] + at + i, WIDTH, value)
        else:
            for i in range(0, count, WIDTH):
                value = load(x, i, count - i) - item(shift, j)
                store(tile, j * tile.shape[1] + at + i, WIDTH, value * load(factors, i, WIDTH))
        j += max(X.levels[v], 1)


@by_layout(lambda X: X.shape[1], lambda X: X.shape[1], lambda X: X.n_columns, lambda X: X.n_columns)
def columns(X: Matrix) -> int:
    """The number of columns."""
    raise NotImplementedError


@by_layout(_row_block, _whole_block, _whole_block, _whole_block)
def block_rows(X: Matrix) -> int:
    """How many rows to take at a time: whole lanes, and no more than a scratch array holds."""
    raise NotImplementedError


@by_layout(_row_dot, _column_dot, _sparse_dot, _frame_dot)
def dot(X: Matrix, shift: Floats | None, start: int, count: int, coef: Floats, last_use: bool, out: Floats) -> None:
    """`out += block @ coef[:p]`. The padding of `out` receives junk. `last_use` says that no `add` follows."""


@by_layout(_row_add, _column_add, _sparse_add, _frame_add)
def add(X: Matrix, shift: Floats | None, start: int, count: int, factors: Floats, form: int, out: Floats) -> None:
    """`out[:p] += factors @ block`, with the values in that `form`. The padding of `factors` must be zero."""


@by_layout(_row_pack, _column_pack, _sparse_pack, _frame_pack)
def pack(X: Matrix, shift: Floats | None, start: int, count: int, factors: Floats, tile: Floats, at: int) -> None:
    """`tile[:p, at:] = block.T * factors`. The padding of `factors` must be zero."""
