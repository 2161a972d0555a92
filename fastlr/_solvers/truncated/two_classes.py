"""Two classes on any X in memory. A pass stores the rows' curvatures, and each Hessian product reads X once."""

from collections.abc import Iterator

import numpy as np

from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Piece
from fastlr._kernels import Floats
from fastlr._kernels.truncated import products
from fastlr._solvers import optimality
from fastlr._solvers.factors import Diagonal
from fastlr._solvers.objective import Objective
from fastlr._solvers.truncated.heavy import HeavyBlock

_MOST_MOVE = 3.0  # of a margin, by one column's share of a step


class TwoClasses:
    """A `System` in the objective's own coordinates."""

    sampled, has_rough_passes, dtype = False, False, np.float64

    def __init__(self, objective: Objective, data: LocalData) -> None:
        self.objective, self.data = objective, data
        self.heavy = HeavyBlock(data, spent=20)  # L-BFGS has tried the diagonal alone
        self.curvatures, self.damped = np.zeros((1, data.n_rows)), objective.ridge
        seen = data.sample(10_000).magnitudes()
        self.sizes = np.where(seen.counts > 0, seen.typical, seen.typical.min())

    def inward(self, theta: Floats) -> Floats:
        return theta[0]

    def outward(self, parameters: Floats) -> Floats:
        return parameters[None]

    def evaluate(self, parameters: Floats, boost: float, rough: bool) -> tuple[float, Floats]:
        theta = parameters[None]
        self.point = self.objective.penalising(theta, self.data.evaluate(theta, curvatures=self.curvatures))
        return self.point.value, self.point.gradient[0]

    def prepare(self, products: int, change: float) -> None:
        if change > 0.03:
            self.moments = self.data.with_weights(self.curvatures[0]).moments()
        # A rare column whose rows are on the wrong side has next to no curvature. Extra ridge bounds its step.
        theta, gradient = self.point.theta[0], self.point.gradient[0]
        reach = _MOST_MOVE / self.sizes + np.abs(theta) * (theta * gradient > 0)  # it may always return to zero
        self.damped = np.maximum(self.objective.ridge, np.abs(gradient) / reach - self.moments[1])
        self.heavy.update(self.moments[1], self.curvatures, self.damped, products, change)
        # Beside the block, the diagonal need not centre its columns, since the block holds the intercept.
        centred = self.data.intercept and not self.heavy.factor
        self.diagonal = Diagonal(self.moments[None], self.damped, centred)

    def precondition(self, residual: Floats) -> Floats:
        solved = self.diagonal.solve(residual[None])
        self.heavy.solve(residual[None], solved)
        return solved[0]

    def product(self, vector: Floats) -> tuple[Floats, float]:
        data = self.data

        def visit(pieces: Iterator[Piece]) -> tuple[Floats, float]:
            out, change = np.zeros(vector.size), 0.0
            for piece in pieces:
                team, X = piece.team(data.design.work, vector.size), (piece.X, data.shift, piece.start)
                rows = self.curvatures[0, piece.rows], data.weights[piece.rows]
                change = max(change, products.two_class_product(team, *X, rows, vector, out))
            return out, change

        outs, changes = zip(*data.design.map_chunks(visit, data.design.work, vector.size, shares=True), strict=True)
        return sum(outs, self.damped * vector), max(changes)

    def is_optimal(self, tol: float) -> bool:
        return optimality.holds(self.objective, self.point, tol, self.curvatures.sum())
