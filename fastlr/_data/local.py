"""Labelled rows in this process's memory."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fastlr._data import Curvature, Evaluation, Indices, Magnitudes, Measure, Totals, blocks, stacked_triangle
from fastlr._data.centring import centring
from fastlr._data.design import ROW_WORK, Design, Piece, self_product
from fastlr._data.sampling import sample_rows
from fastlr._data.subsets import take_columns
from fastlr._kernels import ABSENT, Floats, aligned, binary, gram, multinomial
from fastlr._lanes import STRIDE

_NO_CLASSES = np.empty((0, 0))


class LocalData:
    """`Data` over a `Design`.

    `y` is each row's chance of the second class if there is one output, and otherwise its class number. The offset is
    flat, row by row. All vectors are contiguous float64, and are trusted to fit the design.
    """

    def __init__(
        self,
        design: Design,
        y: Floats,
        weights: Floats = ABSENT,
        offset: Floats = ABSENT,
        *,
        outputs: int = 1,
        intercept: bool = False,
        shift: Floats | None = None,
    ) -> None:
        self.design, self.y, self.weights, self.offset = design, y, weights, offset
        self.outputs, self.intercept, self.shift = outputs, intercept, shift
        self.n_rows, self.n_columns = design.n, design.p
        self.width = design.p + intercept

    @cached_property
    def totals(self) -> Totals:
        weights = self.weights if self.weights.size else None
        if self.outputs > 1:
            classes = np.bincount(self.y.astype(np.intp), weights, self.outputs).astype(np.float64)
        elif weights is None:
            classes = np.array([self.n_rows - (events := self.y.sum()), events])
        else:
            classes = np.array([np.einsum("i,i", weights, 1 - self.y), np.einsum("i,i", weights, self.y)])
        offset = np.zeros(self.outputs)
        if self.offset.size:
            offset = np.einsum("i,ik", self.row_weights(slice(0, self.n_rows)), self.offset.reshape(self.n_rows, -1))
        return Totals(self.n_rows if weights is None else int(np.count_nonzero(weights)), classes, offset)

    def row_weights(self, rows: slice) -> Floats:
        return self.weights[rows] if self.weights.size else np.ones(rows.stop - rows.start)

    def cost(self, curvature: Curvature, every: int = 1) -> float:
        design, outputs = self.design, self.outputs
        plain = design.pass_work(outputs)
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
    ) -> Evaluation:
        outputs, width = self.outputs, self.width if basis is None else basis.shape[1]
        across = curvature is Curvature.FULL and outputs > 1
        shape: tuple[int, ...] = (0,)
        if curvature is not Curvature.NONE:
            # The blocks between classes follow those within them, until the end.
            shape = (outputs + across * outputs**2, 2 if curvature is Curvature.MOMENTS else width, width)

        order: Any = "C"
        if outputs > 1 and self.design.sparse and self.design.stored > 4 * self.width:
            # With a column's classes side by side, each stored entry serves them all at once.
            order, theta, step = "F", np.asfortranarray(theta), None if step is None else np.asfortranarray(step)

        def visit(pieces: Iterator[Piece]) -> Evaluation:
            gradient, hessian = np.zeros(theta.shape if with_gradient else (1, 0), order=order), np.zeros(shape)
            loss = movement = setback = 0.0
            for piece in pieces:
                curvatures, chances = self._room(piece, curvature is not Curvature.NONE), self._room(piece, across)
                found = self._sweep(piece, theta, step, gradient, curvatures, chances)
                loss, movement, setback = loss + found[0], max(movement, found[1]), max(setback, found[2])
                if curvatures.size:
                    self._add_curvature(piece, curvatures, chances, curvature, every, basis, hessian)
            return Evaluation(loss, gradient, movement, setback, hessian)

        floats = theta.size + math.prod(shape)
        # A softmax Hessian has so many steps in Python that threads pay only on more work.
        work = self.cost(curvature, every) / (8 if outputs > 1 and curvature is not Curvature.NONE else 1)
        parts = self.design.map_chunks(visit, work, floats)
        whole = Evaluation.merge(parts, in_place=True)
        if order == "F":
            whole = whole._replace(gradient=np.ascontiguousarray(whole.gradient))
        if curvature in (Curvature.NONE, Curvature.MOMENTS):
            return whole
        hessian = whole.hessian[:outputs]
        if basis is None:
            hessian = self.design.whole_gram(hessian)
        if across:
            within, hessian = hessian, whole.hessian[outputs:].reshape(outputs, width, outputs, width)
            # Computed apart, since p - p² would lose the curvature of a class that is nearly certain.
            hessian[np.arange(outputs), :, np.arange(outputs)] = within
        if curvature is Curvature.FULL:
            hessian = hessian.reshape(outputs * width, -1)
        return whole._replace(hessian=hessian)

    def _sweep(
        self, piece: Piece, theta: Floats, step: Floats | None, gradient: Floats, curvatures: Floats, chances: Floats
    ) -> tuple[float, float, float]:
        """Run the loss's kernel. The last two have a row for each output, and are filled unless they are empty."""
        rows, outputs = piece.rows, self.outputs
        offset = self.offset[rows.start * outputs : rows.stop * outputs]
        data = (piece.X, self.shift, piece.start, self.y[rows], self.weights[rows], offset)
        if outputs == 1:
            return binary.evaluate(*data, theta[0], ABSENT if step is None else step[0], gradient[0], curvatures[0])
        work, step = aligned(2 * outputs, STRIDE), _NO_CLASSES if step is None else step
        return multinomial.evaluate(*data, theta, step, gradient, curvatures, chances, work[:outputs], work[outputs:])

    def _room(self, piece: Piece, wanted: bool = True) -> Floats:
        return np.empty((self.outputs, (piece.rows.stop - piece.rows.start) * wanted))

    def _add_curvature(
        self,
        piece: Piece,
        curvatures: Floats,
        chances: Floats,
        curvature: Curvature,
        every: int,
        basis: Floats | None,
        out: Floats,
    ) -> None:
        if chances.size:  # all the blocks must come from the same rows
            overall = curvatures.sum(axis=0)
            part, chosen, raised = self.design.thinned(piece, overall, every)
            gain = raised / overall[chosen] if every > 1 else 1.0
            for weights, block in zip(curvatures[:, chosen] * gain, out, strict=False):
                self._add_gram(part, np.ascontiguousarray(weights), basis, block)
            between, chances = out[self.outputs :].reshape(self.outputs * out.shape[-1], -1), chances[:, None, chosen]
            for rows, tile in self._tiles(part, self.row_weights(piece.rows)[chosen] * gain, basis):
                spread = (chances[:, :, rows] * tile).reshape(len(between), -1)
                between -= self_product(spread)
            return
        for weights, block in zip(curvatures, out, strict=True):
            if curvature is Curvature.MOMENTS:
                gram.moments(piece.X, self.shift, piece.start, weights, block[0], block[1])
            else:
                part, _, raised = self.design.thinned(piece, weights, every)
                self._add_gram(part, raised, basis, block)

    def _add_gram(self, piece: Piece, weights: Floats, basis: Floats | None, out: Floats) -> None:
        if basis is None:
            self.design.half_gram(piece, self.shift, weights, out)
        else:
            for _, tile in self._tiles(piece, weights, basis):
                out += self_product(tile)

    def _tiles(self, piece: Piece, weights: Floats, basis: Floats | None = None) -> Iterator[tuple[slice, Floats]]:
        for rows, tile in piece.tiles(self.shift, weights, self.width):
            yield rows, tile if basis is None else basis.T @ tile

    def gram(self) -> Floats:
        def add(piece: Piece, out: Floats) -> None:
            self.design.half_gram(piece, self.shift, self.row_weights(piece.rows), out)

        return self.design.whole_gram(self.design.total(add, (self.width,) * 2, self.design.gram_work(self.width)))

    def moments(self) -> Floats:
        def add(piece: Piece, out: Floats) -> None:
            gram.moments(piece.X, self.shift, piece.start, self.row_weights(piece.rows), *out)

        return self.design.total(add, (2, self.width), self.design.work)

    def triangle(self, theta: Floats | None = None) -> Floats:
        def visit(pieces: Iterator[Piece]) -> Floats:
            factor = np.zeros((self.width, self.width))
            for piece in pieces:
                weights = self.row_weights(piece.rows)
                if theta is not None:
                    curvatures = self._room(piece)
                    self._sweep(piece, theta, None, np.zeros(theta.shape), curvatures, self._room(piece, False))
                    weights = curvatures.mean(axis=0)
                for _, tile in self._tiles(piece, weights):
                    factor = stacked_triangle([factor, tile.T])
            return factor

        work = 8 * self.n_rows * (self.width**2 / 18 + ROW_WORK)
        return stacked_triangle(self.design.map_chunks(visit, work, self.width**2))

    def magnitudes(self) -> Magnitudes:
        def add(piece: Piece, tally: Floats) -> None:
            for _, tile in self._tiles(piece, np.sign(self.row_weights(piece.rows))):
                gram.magnitudes(np.ascontiguousarray(tile), tile.shape[1], ABSENT, *tally)

        return Magnitudes(*self.design.total(add, (2, self.width), self.n_rows * self.width))

    def sum_blocks(self, measure: Measure, extra: Floats = ABSENT) -> Floats:
        return blocks.sum_blocks(self, measure, extra)

    def sum_groups(self, measure: Measure, groups: Floats, shape: tuple[int, int]) -> Floats:
        return blocks.sum_groups(self, measure, groups, shape)

    def reweighted(self, measure: Measure) -> "LocalData":
        found = blocks.by_row(self, measure)
        return self._like(self.design, self.y, np.ascontiguousarray(found[0]), found[1:].T.ravel(), self.shift)

    def centred(self) -> "LocalData":
        if not self.intercept or self.shift is not None:
            return self
        return self.on(*centring(self.design, self.weights))

    def sample(self, rows: int) -> "LocalData":
        chosen, weights = sample_rows(self.y, self.weights, self.totals, rows)
        offset = self.offset.reshape(self.n_rows, -1)[chosen].ravel() if self.offset.size else ABSENT
        return self._like(self.design.rows(chosen), self.y[chosen], weights, offset, self.shift)

    def subset(self, columns: Indices) -> "LocalData":
        shift = None if self.shift is None else self.shift[columns]
        return self.on(take_columns(self.design, columns), shift)

    def on(self, design: Design, shift: Floats | None = None) -> "LocalData":
        """The same labelled rows with another X. Their totals are not summed again."""
        data = self._like(design, self.y, self.weights, self.offset, shift)
        data.totals = self.totals
        return data

    def _like(self, design: Design, y: Floats, weights: Floats, offset: Floats, shift: Floats | None) -> "LocalData":
        return LocalData(design, y, weights, offset, outputs=self.outputs, intercept=self.intercept, shift=shift)
