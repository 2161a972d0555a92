"""Passes over a bfloat16 copy of dense X, which find how the two-class loss changes from a point where it is known."""

import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from fastlr._data import Curvature, Evaluation
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design, Piece
from fastlr._kernels import ABSENT, Floats, aligned, bfloat
from fastlr._machine.lanes import SINGLES, WIDTH


class RoughData(LocalData):
    """Data whose loss and gradient are exact at an anchor. Elsewhere, their change from there has about two digits.

    That change is the anchor's slope, plus the loss of rows whose labels are their probabilities at the anchor. Such
    rows have no gradient there, so the errors of the copy shrink with the distance.
    """

    def __init__(self, data: LocalData) -> None:
        super().__init__(data.design, data.y, data.weights, data.offset, intercept=data.intercept, shift=data.shift)
        self.totals, n, half = data.totals, data.n_rows, math.ceil(data.n_columns / (2 * SINGLES)) * SINGLES
        words = aligned(n + WIDTH, half // 2).view(np.uint32)
        words[n:] = 0
        self.copy = Design(words[:n].view(np.float32))

        def pack(pieces: Iterator[Piece]) -> None:
            for piece in pieces:
                bfloat.pack(piece.X, cast(Floats, data.kernel_shift), piece.start, words[piece.rows])

        data.design.map_chunks(pack, 2 * data.design.work)
        self.margins = np.empty(n)

    def anchor(self, theta: Floats, loss: float, gradient: Floats) -> None:
        """Take the exact loss and gradient at a point."""
        self._rough((self.y, self.weights, ABSENT), theta, 0)
        margins = self.margins + self.offset if self.offset.size else self.margins.copy()
        labels = self.family.class_probabilities(margins[None])[1]
        self.theta, self.gradient, self.rows = theta, gradient, (labels, self.weights, margins)
        losses = np.log1p(np.exp(-np.abs(margins))) + ((margins >= 0) - labels) * margins
        self.constant = loss - float(self.row_weights() @ losses)

    def evaluate(
        self, theta: Floats, step: Floats | None = None, curvature: Curvature = Curvature.NONE, **options: Any
    ) -> Evaluation:
        change = theta - self.theta
        model = change if step is None else np.vstack([change, step])
        loss, sums, movement, *_ = self._rough(self.rows, model, 3 if curvature is Curvature.MOMENTS else 1)
        exact = curvature not in (Curvature.NONE, Curvature.MOMENTS)
        hessian = super().evaluate(theta, None, curvature, **options).hessian if exact else sums[None, 1:]
        loss += self.constant + float(np.vdot(self.gradient, change)) if np.isfinite(sums).all() else math.nan
        return Evaluation(loss, self.gradient + sums[:1], movement, movement, hessian)

    def _rough(self, rows: tuple[Floats, Floats, Floats], model: Floats, sums: int) -> Evaluation:
        """A pass, whose gradient has that many rows of sums."""
        p, end = self.n_columns, 2 * self.copy.p
        padded = np.zeros((len(model), end + SINGLES), np.float32)
        padded[:, :p], padded[:, end : end + self.intercept] = model[:, :p], model[:, p:]

        def visit(pieces: Iterator[Piece]) -> Evaluation:
            out, loss, movement = np.zeros((sums, end + SINGLES), np.float32), 0.0, 0.0
            for X, start, these, _ in pieces:
                found = bfloat.sweep(X, start, tuple(each[these] for each in rows), padded, self.margins[these], out)
                loss, movement = loss + found[0], max(movement, found[1])
            out[:, p] = out[:, end]
            return Evaluation(loss, out[:, : self.width].astype(np.float64), movement)

        return Evaluation.merge(self.copy.map_chunks(visit, self.copy.work, 4 * end), in_place=True)
