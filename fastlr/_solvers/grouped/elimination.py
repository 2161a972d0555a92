"""Weighted least squares on the effects, for several columns at once."""

import functools
import operator
from collections.abc import Callable

import numpy as np

from fastlr._data import NotFiniteError
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import ROW_WORK, Design
from fastlr._kernels import ABSENT, Floats, aligned
from fastlr._kernels.grouped import means, schur
from fastlr._machine.lanes import WIDTH
from fastlr._solvers.grouped import envelope
from fastlr._solvers.grouped.envelope import Cholesky, Envelope
from fastlr._solvers.grouped.groups import Groups

# Given the norm of what each lane has left to fit, the norm at which it may stop.
Enough = Callable[[Floats], Floats]

# Effects are redundant, so the equations are singular. This share of each level's curvature damps every change, which
# keeps them positive through rounding and, unlike a ridge, does not move their solution.
_DAMPING = 1e-12
_NEEDED = 2  # products, which no preconditioner would save
_STALE = 8  # a solve that needs more is worth a fresh diagonal
_MOST_REUSES = 8  # of a diagonal for the damping, which would stall steps where the curvatures have since faded
_MOST_PRODUCTS = 3000
_TILE_ROWS = 64


def new_table(levels: int, columns: int) -> Floats:
    """Zeros for some columns, and for the lane that follows them."""
    (table := aligned(columns // WIDTH + 1, levels, WIDTH)).fill(0)
    return table


def lane(table: Floats, j: int) -> Floats:
    return table[j // WIDTH, :, j % WIDTH]


def lanes(table: Floats, count: int) -> Floats:
    """The first lanes, as columns."""
    return table.swapaxes(0, 1).reshape(table.shape[1], -1)[:, :count]


def combined(table: Floats, shares: Floats) -> Floats:
    """The sum of the first lanes, each times its share. `shares` may have a column for each of several sums."""
    padded = np.zeros((len(table) * WIDTH, *shares.shape[1:]))
    padded[: len(shares)] = shares
    return functools.reduce(operator.iadd, map(np.matmul, table, np.split(padded, len(table))))


class Elimination:
    """Solves the effects' equations, by conjugate gradients on what is left once the groups are eliminated.

    The preconditioner starts as a diagonal. It becomes a Cholesky factor, and later a fresh one, whenever the products
    since the last have cost as much as that would. So the time is within a small multiple of the better choice's.
    """

    def __init__(self, groups: Groups, shape: Envelope | None = None) -> None:
        self.groups, self.shape = groups, shape
        self.cholesky: Cholesky | None = None
        self._diagonals, self._pairs, self._spent, self._last, self._reuses = ABSENT, 0.0, 0, 0, 0

    def weigh(self, curvatures: Floats, ridge: float = 0.0, ridges: Floats | float = 0.0) -> None:
        """Use these weights for the rows from now on, with a `ridge` on the groups and `ridges` on the other levels."""
        self.curvatures, self.ridge, self._fresh = curvatures, ridge, False
        self._reuses += not ridge
        if not self._diagonals.size or self._reuses > _MOST_REUSES or (self.cholesky is None and self._last > _STALE):
            self._find_diagonals()
        self._added = ridges + _DAMPING * self._diagonals[0]

    def _find_diagonals(self) -> None:
        groups = self.groups

        def visit(first: int, end: int) -> tuple[Floats, float]:
            out, work = np.zeros((2, groups.others)), envelope.workspace(groups)
            return out, schur.diagonal(first, end, groups.starts, groups.codes, self.curvatures, self.ridge, work, out)

        parts, pairs = zip(*groups.map(visit), strict=True) if groups.others else ([np.empty((2, 0))], [0])
        self._diagonals, self._pairs, self._reuses = functools.reduce(operator.iadd, parts), sum(pairs), 0

    @property
    def mean_curvature(self) -> float:
        """That of the rows when the damping was set. There must be other levels."""
        return float(self._diagonals[0].sum()) / (self.groups.codes.size - self.groups.n)

    def planned(self) -> Envelope:
        self.shape = self.shape or envelope.planned(self.groups)
        return self.shape

    def factorised(self) -> Cholesky:
        """The factor for the present weights. The caller has checked that the envelope fits."""
        if self.cholesky is None or not self._fresh:
            self.cholesky = None  # frees its memory first
            self.cholesky = Cholesky(self.groups, self.planned(), self.curvatures, self.ridge, self._added)
            self._fresh, self._spent = True, 0
        return self.cholesky

    def regress(self, X: Floats, residuals: Floats, table: Floats, enough: Enough, pulls: Floats = ABSENT) -> float:
        """Improve the table's fit to each column of X, and fit the next lane afresh to `residuals / curvatures`.

        `pulls` adds to that lane's equation for each level. The result is the fall in its sum of squares. If the
        residuals and pulls are minus a gradient, the lane is Newton's step and the result is the decrement.
        """
        groups, p = self.groups, X.shape[1]
        others, vectors = table[:, : groups.others], (self.curvatures, residuals, pulls[groups.others :])
        lane(others, p)[:] = 0

        def sweep(first: int, end: int) -> tuple[Floats, float]:
            out = new_table(groups.others, p)
            return out, means.sweep(first, end, groups.starts, groups.codes, X, vectors, self.ridge, table, out)

        parts, falls = zip(*groups.map(sweep), strict=True)
        left, fall = functools.reduce(operator.iadd, parts), sum(falls)
        if not groups.others:
            return fall
        if pulls.size:
            lane(left, p)[:] += pulls[: groups.others]
        others += (change := self._solved(left.copy(), enough))
        if self._last:
            model = self.curvatures, self.ridge
            groups.map(lambda first, end: means.product(first, end, groups.starts, groups.codes, model, change, table))
        return fall + float(lane(left, p) @ lane(change, p))

    def _solved(self, left: Floats, enough: Enough) -> Floats:
        """Conjugate gradients in each lane, until all have done enough. `left` is overwritten."""
        solved, direction, self._last = np.zeros(left.shape), new_table(left.shape[1], len(left) * WIDTH - 1), 0
        self._renew()
        sizes = _dots(left, divided := self._divided(left))
        least, before = enough(np.sqrt(np.abs(sizes)).ravel()).reshape(sizes.shape) ** 2, 0 * sizes
        while (sizes > least).any() and self._last < _MOST_PRODUCTS:
            direction *= _ratios(sizes, before)
            direction += divided
            length = _ratios(sizes, _dots(direction, change := self._product(direction)))
            solved += length * direction
            left -= length * change
            least[length == 0] = np.inf
            self._last += 1
            self._spent += self._last > _NEEDED
            before = 0 * sizes if self._renew() else sizes  # a new preconditioner starts the directions again
            sizes = _dots(left, divided := self._divided(left))
        return solved

    def _renew(self) -> bool:
        """Factorise if it is time to, and say whether it was."""
        entries = self.groups.codes.size
        product = 1.5 * entries + 100 * self.groups.others + 5e4  # times are rough nanoseconds
        search = 0 if self.shape or envelope.is_small(self.groups) else 4 * self._pairs + 3 * entries
        if self._fresh or self._last * product < search:
            return False
        shape = self.planned()
        product += 0 if self.cholesky is None else 2 * shape.size
        if self._spent * product < shape.time + 1.5 * self._pairs + 3 * entries or not shape.fits(self.groups.n):
            return False
        self.factorised()
        return True

    def _divided(self, table: Floats) -> Floats:
        if self.cholesky is not None:
            return self.cholesky.solved(table)
        return table / (self._diagonals[1] + self._added)[:, None]

    def _product(self, table: Floats) -> Floats:
        groups = self.groups

        def visit(first: int, end: int) -> Floats:
            out = new_table(groups.others, len(table) * WIDTH - 1)
            means.product(first, end, groups.starts, groups.codes, (self.curvatures, self.ridge), table, out)
            return out

        return functools.reduce(operator.iadd, groups.map(visit), self._added[:, None] * table)


def _dots(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("bij,bij->bj", a, b)[:, None])


def _ratios(a: Floats, b: Floats) -> Floats:
    return np.divide(a, b, out=np.zeros(a.shape), where=(a > 0) & (b > 0))


class Demeaned(Design):
    """The sorted columns less the effects that were fitted to them. Pieces are formed as they are read."""

    def __init__(self, groups: Groups, columns: Floats, table: Floats) -> None:
        self.groups, self.columns, self.table = groups, columns, table
        (self.n, self.p), self.sparse, self.matrix = columns.shape, False, None
        self.stored, self.work = columns.size, columns.size + ROW_WORK * self.n

    def protect(self) -> None:
        """The columns are a copy."""

    def converted(self, rows: slice) -> Floats:
        count = rows.stop - rows.start
        means.demeaned(
            rows.start, rows.stop, self.groups.codes, self.columns, self.table, out := aligned(count * self.p + WIDTH)
        )
        return out[: count * self.p].reshape(count, self.p)

    def information(self, weights: Floats, residuals: Floats) -> tuple[Floats, Floats]:
        """The weighted Gram matrix of the columns, and their products with the residuals."""
        groups, p, width = self.groups, self.p, len(self.table) * WIDTH

        def visit(first: int, end: int) -> Floats:
            (tile := aligned(_TILE_ROWS, width)).fill(0)
            rows, out = (groups.starts[first], groups.starts[end]), np.zeros((width, width))
            means.information(*rows, groups.codes, self.columns, self.table, (weights, residuals), tile, out)
            return out

        upper = functools.reduce(operator.iadd, groups.map(visit))[:p]
        return np.triu(upper[:, :p]) + np.triu(upper[:, :p], 1).T, upper[:, p].copy()

    def whole(self) -> Floats:
        return self.converted(slice(0, self.n))


def column_norms(X: Floats, weights: Floats) -> Floats:
    norms = np.sqrt(LocalData(Design(X), weights, weights).moments()[1])
    if not np.isfinite(norms).all():
        raise NotFiniteError
    return norms


def least_squares(gram: Floats, scores: Floats, norms: Floats | None = None) -> Floats:
    """Solve for the slopes in the directions that are more than rounding, for columns of these norms."""
    norms = np.maximum(np.sqrt(gram.diagonal()) if norms is None else norms, 1e-150)
    values, vectors = np.linalg.eigh(gram / norms / norms[:, None])
    vectors = vectors[:, values > 1e-14] / norms[:, None]
    return np.asarray(vectors @ (scores @ vectors / values[values > 1e-14]))
