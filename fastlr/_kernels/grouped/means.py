"""Taking the groups' weighted means from eight columns at once, which eliminates the groups' effects exactly."""

from typing import Any

from numba import uint64

from fastlr._kernels import Floats, Vectors
from fastlr._kernels.grouped import Codes, Places
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import WIDTH, Lanes, first, item, load, prefetch, splat, store, total, where

_AHEAD = 64  # rows


@inner
def _unrolled(body: Any, codes: Codes, arguments: Any) -> Any:
    """Call `body(others, codes, arguments)`, in code of its own for the usual numbers of other factors.

    A loop over so few would take longer to set up than to run.
    """
    if len(codes) == 2:
        return body(1, codes, arguments)
    if len(codes) == 3:
        return body(2, codes, arguments)
    return body(len(codes) - 1, codes, arguments)


@inner
def _place(codes: Codes, k: int, i: int) -> int:
    return WIDTH * codes[uint64(k), uint64(i)]


@inner
def _effects(codes: Codes, factors: int, i: int, table: Floats) -> Lanes:
    """The sum of a row's effects for the first few factors, in one block of a table."""
    sums = load(table, _place(codes, 0, i), WIDTH) if factors > 0 else splat(0.0)
    for k in range(1, factors):
        sums += load(table, _place(codes, k, i), WIDTH)
    return sums


@inner
def _left(codes: Codes, factors: int, i: int, X: Floats, at: int, table: Floats) -> Lanes:
    """A row's columns from `at`, less its `_effects`."""
    p = X.shape[1]
    prefetch(X, (i + _AHEAD) * p + at)  # the processor does not look ahead of loads that fill only some lanes
    return load(X, i * p + at, p - at) - _effects(codes, factors, i, table)


@inner
def _add(out: Floats, at: int, values: Lanes) -> None:
    store(out, at, WIDTH, load(out, at, WIDTH) + values)


@inner
def _add_to_levels(codes: Codes, factors: int, i: int, values: Lanes, out: Floats) -> None:
    for k in range(factors):
        _add(out, _place(codes, k, i), values)


@kernel
def sums(first_group: int, end_group: int, starts: Places, values: Floats, out: Floats) -> None:
    """Write each group's sum of its rows' values."""
    for g in range(first_group, end_group):
        found = 0.0
        for i in range(starts[g], starts[g + 1]):
            found += item(values, i)
        out[g] = found


@inner
def _sweep(others: int, codes: Codes, arguments: Any) -> float:
    starts, first_group, end_group, X, (curvatures, residuals, pulls), ridge, table, out = arguments
    p, before, fall = X.shape[1], table.shape[1] - starts.size + 1, splat(0.0)
    for block in range(len(table)):
        own, target, at = table[block], out[block], block * WIDTH
        last = where(first(p - at), 0.0, where(first(p - at + 1), 1.0, 0.0))
        for g in range(first_group, end_group):
            sums, weight, pull = splat(0.0), ridge, item(pulls, g) if pulls.size else 0.0
            for i in range(starts[g], starts[g + 1]):
                sums += item(curvatures, i) * _left(codes, others, i, X, at, own)
                weight, pull = weight + item(curvatures, i), pull + item(residuals, i)
            means = (sums + pull * last) * (1.0 / weight)
            store(own, WIDTH * (before + g), WIDTH, means)
            fall += pull * means * last
            for i in range(starts[g], starts[g + 1] if others else 0):
                left = load(X, i * p + at, p - at) - _effects(codes, others, i, own) - means
                _add_to_levels(codes, others, i, item(curvatures, i) * left + item(residuals, i) * last, target)
    return total(fall)


@kernel
def sweep(
    first_group: int,
    end_group: int,
    starts: Places,
    codes: Codes,
    X: Floats,
    vectors: Vectors,
    ridge: float,
    table: Floats,
    out: Floats,
) -> float:
    """Fit the groups' effects in the table, given the others', and add what is left of the others' equations to `out`.

    `vectors` is `(curvatures, residuals, pulls)`. The lane after those of X fits the residuals over the curvatures, and
    any `pulls` add to its equation for each group. The result is that lane's fall in the sum of squares.
    """
    return float(_unrolled(_sweep, codes, (starts, first_group, end_group, X, vectors, ridge, table, out)))


@inner
def _product(others: int, codes: Codes, arguments: Any) -> None:
    starts, first_group, end_group, (curvatures, ridge), table, out = arguments
    before = table.shape[1]
    for block in range(len(table)):
        own, target = table[block], out[block]
        for g in range(first_group, end_group):
            sums, weight = splat(0.0), ridge
            for i in range(starts[g], starts[g + 1]):
                sums += item(curvatures, i) * _effects(codes, others, i, own)
                weight += item(curvatures, i)
            means = sums * (1.0 / weight)
            if len(target) > before:
                _add(target, WIDTH * (before + g), -means)
                continue
            for i in range(starts[g], starts[g + 1]):
                left = _effects(codes, others, i, own) - means
                _add_to_levels(codes, others, i, item(curvatures, i) * left, target)


@kernel
def product(
    first_group: int, end_group: int, starts: Places, codes: Codes, model: Any, table: Floats, out: Floats
) -> None:
    """Add to `out` the product of a table of the other levels with their Hessian, once the groups are eliminated.

    `model` is `(curvatures, ridge)`. If `out` has all the levels, the table is a change to it, and only the groups'
    effects are changed, to make up for that.
    """
    _unrolled(_product, codes, (starts, first_group, end_group, model, table, out))


@inner
def _demean(others: int, codes: Codes, arguments: Any) -> None:
    begin, end, X, table, stride, out = arguments
    for block in range((X.shape[1] + WIDTH - 1) // WIDTH - 1, -1, -1):  # the last may overrun into the next row's first
        own, at = table[block], block * WIDTH
        for i in range(begin, end):
            store(out, (i - begin) * stride + at, WIDTH, _left(codes, others + 1, i, X, at, own))


@kernel
def demeaned(begin: int, end: int, codes: Codes, X: Floats, table: Floats, out: Floats) -> None:
    """Write some rows of X, less their effects, to a flat array that has `WIDTH` floats to spare."""
    _unrolled(_demean, codes, (begin, end, X, table, X.shape[1], out))


@kernel
def information(
    begin: int, end: int, codes: Codes, X: Floats, table: Floats, vectors: Vectors, tile: Floats, out: Floats
) -> None:
    """Add to `out` the upper triangle of the `demeaned` rows' weighted Gram matrix, and their products with residuals.

    `vectors` is `(weights, residuals)`. The tile and `out` have the table's lanes for columns, and the products go in
    the one after those of X. `out` is square, and the tile starts finite.
    """
    (weights, residuals), p, width = vectors, X.shape[1], len(out)
    for top in range(begin, end, len(tile)):
        count = min(len(tile), end - top)
        _unrolled(_demean, codes, (top, top + count, X, table, width, tile))
        for j in range(0, p, 3):
            for at in range(j - j % WIDTH, width, WIDTH):
                a, b, c, own = splat(0.0), splat(0.0), splat(0.0), where(first(p - at), 1.0, 0.0)
                last = where(first(p - at + 1), 1.0, 0.0) - own
                for i in range(count):
                    row = load(tile, i * width + at, WIDTH) * (item(weights, top + i) * own)
                    row += item(residuals, top + i) * last
                    a += item(tile, i * width + j) * row
                    b += item(tile, i * width + min(j + 1, p)) * row
                    c += item(tile, i * width + min(j + 2, p)) * row
                _add(out, j * width + at, a)
                _add(out, min(j + 1, p) * width + at, b)
                _add(out, min(j + 2, p) * width + at, c)
