"""Weighted products of the columns of `[X - shift, 1]`. The ones are included if the output has a place for them."""

import math

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from fastlr._kernels import Floats, Matrix
from fastlr._kernels.linear import add_scores
from fastlr._kernels.parts import collect, span
from fastlr._kernels.rows import SQUARED, add, add_row_totals, block_rows, columns, pack
from fastlr._machine.board import PARTS, Team, own, share
from fastlr._machine.jit import inner, kernel, subroutine
from fastlr._machine.lanes import (
    HEIGHT,
    SCRATCH,
    STRIDE,
    WIDTH,
    item,
    load,
    load_band,
    root,
    scratch,
    store,
    zero_band,
)

ENOUGH_VALUES = 32  # to tell a column's typical size


@inner
def fill_tile(X: Matrix, shift: Floats | None, start: int, weights: Floats, tile: Floats) -> None:
    """`tile = [X[start:] - shift, 1].T * sqrt(weights)`, with zeros up to a whole number of lanes."""
    roots, p = scratch(), columns(X)
    for top in range(0, weights.size, SCRATCH):
        count = min(SCRATCH, weights.size - top)
        for i in range(0, count, WIDTH):
            store(roots, i, WIDTH, root(load(weights, top + i, count - i)))
        pack(X, shift, start + top, count, roots, tile, top)
        if tile.shape[0] > p:
            for i in range(0, count, WIDTH):
                store(tile, p * tile.shape[1] + top + i, WIDTH, load(roots, i, WIDTH))


@subroutine
def _add_tile(tile: Floats, count: int, out: Floats) -> None:
    size = out.shape[0]
    for end in range(size, 0, -HEIGHT):  # from the end, so that the short group has the fewest partners
        k = max(0, end - HEIGHT)
        for j in range(end):
            sums = zero_band()
            for i in range(0, count, WIDTH):
                column = load(tile, j * STRIDE + i, WIDTH)
                sums += load_band(tile, k * STRIDE + i, WIDTH, STRIDE, end - k) * column
            add_row_totals(sums, end - k, out, j * size + k)


@subroutine
def add_upper(X: Matrix, shift: Floats | None, start: int, weights: Floats, tile: Floats, out: Floats) -> None:
    """Add the weighted Gram matrix to the upper triangle of `out`, and junk below it.

    For few columns this is faster than BLAS. `tile` is work space, with `STRIDE` floats for each row of `out`.
    """
    for top in range(0, weights.size, SCRATCH):
        count = min(SCRATCH, weights.size - top)
        fill_tile(X, shift, start + top, weights[top : top + count], tile)
        _add_tile(tile, count, out)


tile_of = kernel(fill_tile)


@inner
def _upper_part(
    part: int, parts: Floats, X: Matrix, shift: Floats | None, start: int, weights: Floats, tiles: Floats, out: Floats
) -> None:
    top, end = span(weights.size, part, parts)
    add_upper(X, shift, start + top, weights[top:end], tiles[part], own(out, part, parts))


@inner
def shared_upper(
    team: Team | None, X: Matrix, shift: Floats | None, start: int, weights: Floats, tiles: Floats, out: Floats
) -> None:
    """Run `add_upper` on the threads, with a tile for each part."""
    if team is None:
        add_upper(X, shift, start, weights, tiles[0], out)
    else:
        share(team, _upper_part, (X, shift, start, weights, tiles, out))
        collect(out, team[PARTS])


upper = kernel(shared_upper)


@inner
def _sparse_part(
    part: int, parts: Floats, X: Matrix, shift: Floats | None, start: int, weights: Floats, whole: Floats
) -> None:
    out = own(whole, part, parts)
    data, indices, indptr, p = X.data, X.indices, X.indptr, X.n_columns
    for i in range(*span(weights.size, part, parts)):
        begin = indptr[start + i]
        for a in range(begin, indptr[start + i + 1]):
            x, row = data[a] - item(shift, indices[a]), out[indices[a]]
            weighted = weights[i] * x
            for b in range(begin, a):
                row[indices[b]] += weighted * (data[b] - item(shift, indices[b]))
            row[indices[a]] += 0.5 * weighted * x
            if row.size > p:
                row[p] += weighted
        if out.shape[0] > p:
            out[p, p] += 0.5 * weights[i]


@kernel
def sparse_half(team: Team, X: Matrix, shift: Floats | None, start: int, weights: Floats, out: Floats) -> None:
    """Add to `out` a matrix that, plus its transpose, is the weighted Gram matrix. Indices may be in any order."""
    share(team, _sparse_part, (X, shift, start, weights, out))
    collect(out, team[PARTS])


@kernel
def thin(weights: Floats, least: float, chosen: NDArray[np.intp], raised: Floats) -> int:
    """Choose rows in proportion to their weights, raising those to at least `least` to make up for the rest.

    Return how many were chosen. Both outputs must be as long as `weights`.
    """
    count, shares, inverse = 0, 0.5, 1.0 / least
    for i in range(weights.size):
        weight = item(weights, i)
        chosen[uint64(count)], raised[uint64(count)] = i, max(weight, least)
        share = weight * inverse
        shares += 1.0 if share > 1.0 else share if share > 0.0 else 0.0
        count = min(int(shares), count + 1)  # a row is kept when the running share passes a whole number
    return count


@inner
def _moments_part(
    part: int, parts: Floats, X: Matrix, shift: Floats | None, start: int, weights: Floats, whole: Floats
) -> None:
    factors, block, out = scratch(), block_rows(X), own(whole, part, parts)
    begin, end = span(weights.size, part, parts)
    for top in range(begin, end, block):
        count = min(block, end - top)
        for i in range(0, count, WIDTH):
            store(factors, i, WIDTH, load(weights, top + i, count - i))
        add_scores(X, shift, start + top, count, factors, out[0])
        add(X, shift, start + top, count, factors, SQUARED, out[1])


@kernel
def moments(team: Team, X: Matrix, shift: Floats | None, start: int, weights: Floats, out: Floats) -> None:
    """Add to the two rows of `out` the columns' weighted sums, and the weighted sums of their squares."""
    share(team, _moments_part, (X, shift, start, weights, out))
    collect(out, team[PARTS])
    for j in range(columns(X), out.shape[1]):  # the ones are their own squares
        out[1, j] = out[0, j]


@inner
def add_magnitudes(tile: Floats, rows: int, weights: Floats, logs: Floats, counts: Floats) -> None:
    """Tally the log sizes of the first few nonzero values of each column in a tile."""
    for j in range(tile.shape[0]):
        for i in range(rows):
            if counts[j] >= ENOUGH_VALUES:
                break
            if tile[j, i] != 0.0 and (weights.size == 0 or weights[i] > 0.0):
                logs[j] += math.log(abs(tile[j, i]))
                counts[j] += 1.0


magnitudes = kernel(add_magnitudes)


@kernel
def add_by_group(values: Floats, groups: Floats, out: Floats) -> None:
    """Add each column of `values` to the row of `out` that its group numbers."""
    for i in range(groups.size):
        row = out[int(groups[i])]
        for j in range(row.size):
            row[j] += values[j, i]
