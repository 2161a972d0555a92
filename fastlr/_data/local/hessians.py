"""The Hessian of local rows, built from the curvatures that a pass finds for each piece."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fastlr._data import Curvature, Data
from fastlr._data.local.design import Piece, self_product
from fastlr._kernels import Floats
from fastlr._machine.lanes import WIDTH

if TYPE_CHECKING:
    from fastlr._data.local.data import LocalData


class Hessian:
    """The part of a Hessian that a pass was asked for. Its sums hold the blocks within classes, then any between."""

    def __init__(self, data: "LocalData", curvature: Curvature, every: int, basis: Floats | None) -> None:
        self.data, self.curvature, self.every, self.basis = data, curvature, every, basis
        outputs, width = data.outputs, data.width if basis is None else basis.shape[1]
        self.across = curvature is Curvature.FULL and outputs > 1
        self.shape: tuple[int, ...] = (
            outputs + self.across * outputs**2,
            2 if curvature is Curvature.MOMENTS else width,
            width,
        )
        self.shares = basis is None and not self.across
        # The blocks between classes take so many steps in Python that its threads pay only on more work.
        self.work = data.cost(curvature, every) / (8 if self.across else 1)

    def workspace(self, piece: Piece, sums: Floats) -> tuple[Floats, Floats]:
        """Return arrays for the rows' curvatures, and for their probabilities if those are needed."""
        outputs, rows = self.data.outputs, piece.rows.stop - piece.rows.start
        return np.empty((outputs, rows)), np.empty((outputs, rows * self.across))

    def add(self, piece: Piece, curvatures: Floats, chances: Floats, sums: Floats) -> None:
        if self.across:
            self._add_across(piece, curvatures, chances, sums)
            return
        for weights, block in zip(curvatures, sums, strict=True):
            if self.curvature is Curvature.MOMENTS:
                self.data.design.add_moments(piece, self.data.kernel_shift, weights, block)
            else:
                part, _, raised = self.data.design.thinned(piece, weights, self.every)
                self._add_gram(part, raised, block)

    def completed(self, sums: Floats) -> Floats:
        if self.curvature is Curvature.MOMENTS:
            return sums
        outputs, width = self.data.outputs, self.shape[-1]
        hessian = sums[:outputs] if self.basis is not None else self.data.design.whole_gram(sums[:outputs])
        if self.across:
            within, hessian = hessian, sums[outputs:].reshape(outputs, width, outputs, width)
            # Computed apart, since p - p² would lose the curvature of a class that is nearly certain.
            hessian[np.arange(outputs), :, np.arange(outputs)] = within
        return hessian.reshape(outputs * width, -1) if self.curvature is Curvature.FULL else hessian

    def _add_across(self, piece: Piece, curvatures: Floats, chances: Floats, sums: Floats) -> None:
        data, overall = self.data, curvatures.sum(axis=0)  # all the blocks must come from the same rows
        part, chosen, raised = data.design.thinned(piece, overall, self.every)
        gain = raised / overall[chosen] if self.every > 1 else 1.0
        for weights, block in zip(curvatures[:, chosen] * gain, sums, strict=False):
            self._add_gram(part, np.ascontiguousarray(weights), block)
        between, chances = sums[data.outputs :].reshape(data.outputs * self.shape[-1], -1), chances[:, None, chosen]
        for rows, tile in self._tiles(part, data.row_weights(piece.rows)[chosen] * gain):
            between -= self_product((chances[:, :, rows] * tile).reshape(len(between), -1))

    def _add_gram(self, piece: Piece, weights: Floats, out: Floats) -> None:
        if self.basis is None:
            self.data.design.half_gram(piece, self.data.kernel_shift, weights, out)
        else:
            for _, tile in self._tiles(piece, weights):
                out += self_product(tile)

    def _tiles(self, piece: Piece, weights: Floats) -> Iterator[tuple[slice, Floats]]:
        for rows, tile in piece.tiles(self.data.kernel_shift, weights, self.data.width):
            yield rows, tile if self.basis is None else self.basis.T @ tile


class Bordered(Hessian):
    """The Hessian for several intercepts, each of which meets only its neighbours. It is flat, and `parts` cuts it.

    The square is for `[X, 1]`, as if all the intercepts moved together. The border is as `_kernels.ordinal` has it, and
    no basis applies to it.
    """

    def __init__(self, data: "LocalData", curvature: Curvature, every: int, basis: Floats | None) -> None:
        super().__init__(data, curvature, every, basis)
        self.shape = (self.shape[-1] ** 2 + data.family.intercepts * (data.width + 2),)

    @staticmethod
    def parts(hessian: Floats, data: Data) -> tuple[Floats, Floats]:
        """Views of the square and the border."""
        side = math.isqrt(hessian.size - data.family.intercepts * (data.width + 2))
        return hessian[: side**2].reshape(side, side), hessian[side**2 :].reshape(-1, data.width + 2)

    def workspace(self, piece: Piece, sums: Floats) -> tuple[Floats, Floats]:
        return np.empty((1, piece.rows.stop - piece.rows.start)), self.parts(sums, self.data)[1]

    def add(self, piece: Piece, curvatures: Floats, chances: Floats, sums: Floats) -> None:
        self._add_gram(piece, curvatures[0], self.parts(sums, self.data)[0])

    def completed(self, sums: Floats) -> Floats:
        if self.basis is None:
            square = self.parts(sums, self.data)[0]
            square[:] = self.data.design.whole_gram(square)
        return sums


class WithinGroups(Hessian):
    """The Hessian for rows that depend on each other. The kernel multiplies X by the curvatures of their margins."""

    def workspace(self, piece: Piece, sums: Floats) -> tuple[Floats, Floats]:
        p = self.data.n_columns
        return np.empty((1, 0)), np.zeros((piece.rows.stop - piece.rows.start, p + -p % WIDTH))

    def add(self, piece: Piece, curvatures: Floats, chances: Floats, sums: Floats) -> None:
        X, products = piece.X[piece.rows], chances[:, : self.data.n_columns]
        sums += X.T @ products if self.basis is None else (X @ self.basis).T @ (products @ self.basis)

    def completed(self, sums: Floats) -> Floats:
        return np.asarray(sums[0] + sums[0].T) / 2


def hessian_for(data: "LocalData", curvature: Curvature, every: int, basis: Floats | None) -> Hessian:
    """The last two kinds give only the whole Hessian."""
    kind = Bordered if data.family.intercepts > 1 else WithinGroups if data.family.grouped else Hessian
    return kind(data, curvature, every, basis)
