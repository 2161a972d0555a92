"""Labelled rows in this process's memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastlr._data import Curvature, Evaluation, Indices, Magnitudes, Measure, Totals, stacked_triangle
from fastlr._data.local import blocks
from fastlr._data.local.centring import centring
from fastlr._data.local.design import ROW_WORK, Design, Piece, Result, read_only
from fastlr._data.local.hessians import hessian_for
from fastlr._data.local.sampling import sample_rows
from fastlr._data.local.subsets import take_columns
from fastlr._data.local.terms import term_sums
from fastlr._kernels import ABSENT, Floats, Vectors, gram
from fastlr._models.families import BINARY, Family, Rows

_NONE = np.empty((1, 0))  # an absent array that would have a row for each output
# Each piece of a pass works through all of an ordinal model's cuts. With more, that costs more than the cache saves.
_MOST_CUTS_IN_PIECES = 2000
_MOST_TILED_WIDTH = 200  # of sparse X. Wider tiles are mostly zeros, and slower to read than a copy of the entries.


def _joined(pieces: Iterator[Piece]) -> list[Piece]:
    """Consecutive pieces of an X that is read in place, as one."""
    every = list(pieces)
    return [first._replace(rows=slice(first.rows.start, every[-1].rows.stop)) for first in every[:1]]


class LocalData:
    """The `Data` protocol for an X in memory.

    The family says what `y` holds. The offset is flat, row by row. All vectors are contiguous float64, and are trusted
    to fit the design.
    """

    def __init__(
        self,
        design: Design,
        y: Floats,
        weights: Floats = ABSENT,
        offset: Floats = ABSENT,
        *,
        family: Family = BINARY,
        intercept: bool = False,
        shift: Floats | None = None,
    ) -> None:
        self.design, self.y = design.by_rows() if family.outputs > 1 else design, read_only(y)
        self.design.protect()
        self.weights = read_only(weights) if weights.size else weights
        self.offset = read_only(offset) if offset.size else offset
        self.family, self.outputs, self.intercept, self.shift = family, family.outputs, intercept, shift
        # Subtracting zeros costs dense rows a tenth at most, and spares compiling each kernel a second time.
        self.kernel_shift = np.zeros(design.p) if shift is None and not design.sparse else shift
        self.n_rows, self.n_columns = design.n, design.p
        self.width, self.categorical = design.p + intercept, self.design.categorical

    @cached_property
    def _pass_work(self) -> float:
        return self.design.pass_work(self.outputs)

    @cached_property
    def totals(self) -> Totals:
        weights = self.weights if self.weights.size else None
        classes = self.family.class_weights(self.y, weights)
        offset = np.zeros(self.outputs)
        if self.offset.size:
            offset = np.einsum("i,ik", self.row_weights(), self.offset.reshape(self.n_rows, -1))
        return Totals(self.n_rows if weights is None else int(np.count_nonzero(weights)), classes, offset)

    def row_weights(self, rows: slice | None = None) -> Floats:
        """The weights of these rows, or of all. They are ones if the data has none."""
        rows = rows or slice(0, self.n_rows)
        return self.weights[rows] if self.weights.size else np.ones(rows.stop - rows.start)

    def reduce(
        self, ask: Callable[..., Result], merge: Callable[[Sequence[Result]], Result], floats: int = 0
    ) -> Result:
        return ask(self)

    def cost(self, curvature: Curvature, every: int = 1) -> float:
        design, outputs = self.design, self.outputs
        plain = self._pass_work
        if curvature in (Curvature.NONE, Curvature.MOMENTS):
            return plain if curvature is Curvature.NONE else plain + 1.5 * design.work * outputs
        products = outputs * design.gram_work(self.width)
        if curvature is Curvature.FULL and outputs > 1:
            products += self.n_rows * outputs * self.width * (outputs * self.width + 64) / 24
        return plain + (products if every == 1 else min(products, 1.5 * products / every))  # the rows are copied

    def evaluate(
        self,
        theta: Floats,
        step: Floats | None = None,
        curvature: Curvature = Curvature.NONE,
        *,
        every: int = 1,
        basis: Floats | None = None,
        with_gradient: bool = True,
        curvatures: Floats = _NONE,
    ) -> Evaluation:
        """With one output and no Hessian, `curvatures` may be a row that receives each row's second derivative."""
        hessian = None if curvature is Curvature.NONE else hessian_for(self, curvature, every, basis)
        model = self.design.laid_out(theta), _NONE if step is None else self.design.laid_out(step)

        def visit(pieces: Iterator[Piece]) -> Evaluation:
            gradient = np.zeros_like(model[0]) if with_gradient else _NONE
            sums, loss, movement, setback = np.zeros(hessian.shape) if hessian else ABSENT, 0.0, 0.0, 0.0
            for piece in _joined(pieces) if self.family.intercepts > _MOST_CUTS_IN_PIECES else pieces:
                by_row = hessian.workspace(piece, sums) if hessian else (curvatures[:, piece.rows], _NONE)
                found = self._sweep(piece, model, (gradient, *by_row))
                loss, movement, setback = loss + found[0], max(movement, found[1]), max(setback, found[2])
                if hessian:
                    hessian.add(piece, *by_row, sums)
            return Evaluation(loss, np.ascontiguousarray(gradient), movement, setback, sums)

        if hessian is None:
            parts = self.design.map_chunks(visit, self._pass_work, theta.size, shares=True)
            return Evaluation.merge(parts, in_place=True)
        parts = self.design.map_chunks(visit, hessian.work, theta.size + math.prod(hessian.shape), hessian.shares)
        whole = Evaluation.merge(parts, in_place=True)
        return Evaluation(*whole[:4], hessian.completed(whole.hessian))

    def _sweep(self, piece: Piece, model: Vectors, out: Vectors) -> tuple[float, float, float]:
        """Run the loss's kernel. Each of `out` has a row for each output, and is filled unless it is empty."""
        return self.family.sweep(partial(piece.team, self._pass_work), self.kernel_rows(piece), model, out)

    def kernel_rows(self, piece: Piece) -> Rows:
        rows, outputs = piece.rows, self.outputs
        offset = self.offset[rows.start * outputs : rows.stop * outputs]
        return piece.X, self.kernel_shift, piece.start, (self.y[rows], self.weights[rows], offset)

    def curvatures(self, piece: Piece, theta: Floats) -> Floats:
        """The second derivative of each of the piece's rows, by each output's margin: shape (outputs, rows)."""
        theta, found = self.design.laid_out(theta), np.empty((self.outputs, piece.rows.stop - piece.rows.start))
        self._sweep(piece, (theta, _NONE), (_NONE, found, _NONE))
        return found

    def term_sums(self, theta: Floats, demands: Floats) -> Floats:
        return term_sums(self, theta, demands)

    def gram(self) -> Floats:
        def add(piece: Piece, out: Floats) -> None:
            self.design.half_gram(piece, self.kernel_shift, self.row_weights(piece.rows), out)

        return self.design.whole_gram(self.design.total(add, (self.width,) * 2, self.design.gram_work(self.width)))

    def moments(self) -> Floats:
        def add(piece: Piece, out: Floats) -> None:
            self.design.add_moments(piece, self.kernel_shift, self.row_weights(piece.rows), out)

        return self.design.total(add, (2, self.width), self.design.work)

    def triangle(self, theta: Floats | None = None) -> Floats:
        def weights(piece: Piece) -> Floats:
            return self.row_weights(piece.rows) if theta is None else self.curvatures(piece, theta).mean(axis=0)

        if self.design.sparse and self.design.stored < self.n_rows * (self.width - 16) / 8:
            from fastlr._data.local import sparse_rows  # it imports SciPy's LAPACK

            by_row = np.concatenate([weights(piece) for piece in self.design.pieces(0, self.n_rows)])
            if (found := sparse_rows.triangle(self, by_row)) is not None:
                return found

        def visit(pieces: Iterator[Piece]) -> Floats:
            factor = np.zeros((self.width, self.width))
            for piece in pieces:
                for _, tile in piece.tiles(self.kernel_shift, weights(piece), self.width):
                    factor = stacked_triangle([factor, tile.T])
            return factor

        work = 8 * self.n_rows * (self.width**2 / 18 + ROW_WORK)
        return stacked_triangle(self.design.map_chunks(visit, work, self.width**2))

    def magnitudes(self) -> Magnitudes:
        if self.design.sparse and self.width > _MOST_TILED_WIDTH:
            from fastlr._data.local import sparse_rows

            return sparse_rows.magnitudes(sparse_rows.weighted(self, np.sign(self.row_weights())))

        def add(piece: Piece, tally: Floats) -> None:
            for _, tile in piece.tiles(self.kernel_shift, np.sign(self.row_weights(piece.rows)), self.width):
                gram.magnitudes(np.ascontiguousarray(tile), tile.shape[1], ABSENT, *tally)

        return Magnitudes(*self.design.total(add, (2, self.width), self.n_rows * self.width, shares=False))

    def sum_blocks(self, measure: Measure, extra: Floats = ABSENT) -> Floats:
        return blocks.sum_blocks(self, measure, extra)

    def sum_groups(self, measure: Measure, groups: Floats, shape: tuple[int, int]) -> Floats:
        return blocks.sum_groups(self, measure, groups, shape)

    def with_weights(self, weights: Floats) -> "LocalData":
        return self._like(self.design, self.y, np.ascontiguousarray(weights, np.float64), self.offset, self.shift)

    def vectors_of(self, rows: Indices) -> tuple[Floats, Floats, Floats]:
        """Return these rows' y, weights and offset. The last has a row for each, which is empty if there is none."""
        offset = self.offset.reshape(self.n_rows, -1)[rows] if self.offset.size else np.empty((rows.size, 0))
        return self.y[rows], self.weights[rows] if self.weights.size else np.ones(rows.size), offset

    def reweighted(self, measure: Measure) -> "LocalData":
        found = blocks.by_row(self, measure)
        return self._like(self.design, self.y, np.ascontiguousarray(found[0]), found[1:].T.ravel(), self.shift)

    def first_non_finite(self) -> tuple[int, int, float] | None:
        return self.design.first_non_finite()

    def with_intercept(self) -> "LocalData":
        return LocalData(self.design.canonical(), self.y, self.weights, self.offset, family=self.family, intercept=True)

    def centred(self) -> "LocalData":
        if not self.intercept or self.shift is not None:
            return self
        return self.on(*centring(self.design, self.weights))

    def sample(self, rows: int) -> "LocalData":
        chosen, weights = sample_rows(self.y, self.weights, self.totals, rows)
        return self.take(chosen).with_weights(weights)

    def take(self, rows: Indices) -> "LocalData":
        """A copy of some rows."""
        y, weights, offset = self.vectors_of(rows)
        return self._like(self.design.rows(rows), y, weights, offset.ravel(), self.shift)

    def subset(self, columns: Indices) -> "LocalData":
        shift = None if self.shift is None else self.shift[columns]
        return self.on(take_columns(self.design, columns), shift)

    def times(self, matrix: Any) -> "LocalData":
        X = self.design.X @ matrix
        return self.on(Design(X.tocsr().sorted_indices() if self.design.sparse else np.ascontiguousarray(X)))

    def on(self, design: Design, shift: Floats | None = None) -> "LocalData":
        """The same labelled rows with another X. Their totals are not summed again."""
        data = self._like(design, self.y, self.weights, self.offset, shift)
        data.totals = self.totals
        return data

    def _like(self, design: Design, y: Floats, weights: Floats, offset: Floats, shift: Floats | None) -> "LocalData":
        return LocalData(design, y, weights, offset, family=self.family, intercept=self.intercept, shift=shift)
