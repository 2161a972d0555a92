"""Two reads of X for fits that use few of its columns: a copy of those, and every column's product with residuals."""

from typing import Any

from fastlr._kernels import Floats, Matrix
from fastlr._kernels.classes import add_dense_products
from fastlr._kernels.parts import collect, span
from fastlr._kernels.rows import PLAIN, add, by_layout
from fastlr._machine.board import PARTS, Team, own, share
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import SCRATCH, WIDTH, item, load, prefetch, scratch, store


@kernel
def gather(X: Matrix, start: int, columns: Any, out: Matrix) -> None:
    """`out = X[start:, columns]` for row-major X. The reads are irregular, so each asks for the next row's."""
    p = X.shape[1]
    for i in range(out.shape[0]):
        top, row = (start + i) * p, out[i]
        for k in range(columns.size):
            prefetch(X, top + p + columns[k])
            row[k] = item(X, top + columns[k])


@kernel
def count_kept(X: Matrix, start: int, places: Any, counts: Any) -> None:
    """Count each sparse row's entries in the kept columns. `places` has their new numbers, and -1 for the others."""
    indices, indptr = X.indices, X.indptr
    for i in range(counts.size):
        count = 0
        for k in range(indptr[start + i], indptr[start + i + 1]):
            count += places[indices[k]] >= 0
        counts[i] = count


@kernel
def copy_kept(X: Matrix, start: int, stop: int, places: Any, kept_data: Any, kept_indices: Any) -> None:
    """Copy the entries of the kept columns. All are written and the unwanted overwritten, to save a branch."""
    data, indices, indptr = X.data, X.indices, X.indptr
    at = 0
    for k in range(indptr[start], indptr[stop]):
        if at == kept_data.size:
            break
        place = places[indices[k]]
        kept_data[at], kept_indices[at] = data[k], place
        at += place >= 0


def _any_products(X: Matrix, shift: Floats, start: int, count: int, residuals: Floats, at: int, out: Floats) -> None:
    factors = scratch()
    for top in range(0, count, SCRATCH):
        rows = min(SCRATCH, count - top)
        for k in range(out.shape[0]):
            for i in range(0, rows, WIDTH):
                store(factors, i, WIDTH, load(residuals, k * residuals.shape[1] + at + top + i, rows - i))
            add(X, shift, start + top, rows, factors, PLAIN, out[k])


@by_layout(add_dense_products, _any_products, _any_products, _any_products)
def _products(X: Matrix, shift: Floats | None, start: int, count: int, residuals: Floats, at: int, out: Floats) -> None:
    raise NotImplementedError


@inner
def _products_part(
    part: int,
    parts: Floats,
    X: Matrix,
    shift: Floats | None,
    start: int,
    count: int,
    residuals: Floats,
    at: int,
    out: Floats,
) -> None:
    top, end = span(count, part, parts)
    _products(X, shift, start + top, end - top, residuals, at + top, own(out, part, parts))


@kernel
def add_products(
    team: Team, X: Matrix, shift: Floats | None, start: int, count: int, residuals: Floats, at: int, out: Floats
) -> None:
    """`out[:, :p] += residuals[:, at:] @ (X[start:] - shift)` for `count` rows.

    `residuals` must be padded with zeros to a whole number of lanes.
    """
    share(team, _products_part, (X, shift, start, count, residuals, at, out))
    collect(out, team[PARTS])
