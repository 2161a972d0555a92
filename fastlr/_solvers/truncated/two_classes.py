"""Two classes on any X. In memory a pass stores the rows' curvatures, and each Hessian product reads X once."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from fastlr._data import Data, Indices
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Piece, Result
from fastlr._kernels import Floats
from fastlr._kernels.truncated import products
from fastlr._solvers import optimality, plan
from fastlr._solvers.factors import Diagonal
from fastlr._solvers.objective import Objective
from fastlr._solvers.truncated.heavy import HeavyBlock
from fastlr._solvers.truncated.nesting import Nest, Nesting, stray_curvatures

_MOST_MOVE = 3.0  # of a margin, by one column's share of a step


class TwoClasses:
    """A `System` in the objective's own coordinates."""

    sampled, has_rough_passes, dtype = False, False, np.float64

    def __init__(self, objective: Objective, data: Data) -> None:
        self.objective, self.data, self.damped = objective, data, objective.ridge
        self.nesting = Nesting(data) if data.categorical else None
        # Without known categories, L-BFGS has tried the diagonal alone.
        self.heavy = HeavyBlock(data, spent=0 if self.nesting else 20)
        self.curvatures = np.zeros((1, data.n_rows if isinstance(data, LocalData) else 0))
        seen = data.sample(10_000).magnitudes()
        self.sizes = np.where(seen.counts > 0, seen.typical, seen.typical.min())

    def inward(self, theta: Floats) -> Floats:
        return theta[0]

    def outward(self, parameters: Floats) -> Floats:
        return parameters[None]

    def evaluate(self, parameters: Floats, boost: float, rough: bool) -> tuple[float, Floats]:
        data, theta = self.data, parameters[None]
        local = isinstance(data, LocalData) and data.evaluate(theta, curvatures=self.curvatures)
        self.point = self.objective.penalising(theta, local or data.evaluate(theta))
        return self.point.value, self.point.gradient[0]

    def _ask(self, ask: Callable[..., Result], merge: Callable[[Sequence[Result]], Result], floats: int) -> Result:
        """`ask(rows, curvatures)` for all the rows, at the last point. Dask's workers find the curvatures again."""
        if self.curvatures.size:
            return ask(self.data, self.curvatures[0])
        return self.data.reduce(partial(_with_curvatures, self.point.theta, ask), merge, floats)

    def prepare(self, products: int, change: float) -> None:
        if change > 0.03:
            ask = partial(_moments, self.nesting.nests if self.nesting else [])
            self.moments, self.strays = self._ask(ask, _added, 3 * self.data.width)
        # A rare column whose rows are on the wrong side has next to no curvature. Extra ridge bounds its step.
        theta, gradient = self.point.theta[0], self.point.gradient[0]
        reach = _MOST_MOVE / self.sizes + np.abs(theta) * (theta * gradient > 0)  # it may always return to zero
        self.damped = np.maximum(self.objective.ridge, np.abs(gradient) / reach - self.moments[1])
        if self.nesting:
            self.nesting.update(self.moments[1], self.strays, self.damped)
            products = max(products - plan.USUAL_PRODUCTS, 0)
        if self.curvatures.size:
            self.heavy.update(self.moments[1], self.curvatures, self.damped, products, change)
        elif self.heavy.is_due(self.moments[1], self.damped, products, change):
            columns = self.heavy.columns
            self.heavy.renew(self._ask(partial(_gram, columns), _added, columns.size**2), self.damped)
        # Beside the block, the diagonal need not centre its columns, since the block holds the intercept.
        centred = self.data.intercept and not self.heavy.factor
        self.diagonal = Diagonal(self.moments[None], self.damped, centred)

    def precondition(self, residual: Floats) -> Floats:
        solved = self.diagonal.solve(residual[None])
        self.heavy.solve(residual[None], solved)
        if self.nesting:
            self.nesting.add(residual, solved[0])
        return solved[0]

    def product(self, vector: Floats) -> tuple[Floats, float]:
        out, change = self._ask(partial(_product, vector), _merged, 2 * vector.size)
        return out + self.damped * vector, change

    def is_optimal(self, tol: float) -> bool:
        return optimality.holds(self.objective, self.point, tol, self.curvatures.sum())


def _with_curvatures(theta: Floats, ask: Callable[..., Result], data: LocalData) -> Result:
    data.evaluate(theta, with_gradient=False, curvatures=(curvatures := np.empty((1, data.n_rows))))
    return ask(data, curvatures[0])


def _moments(nests: list[Nest], data: LocalData, curvatures: Floats) -> tuple[Floats, ...]:
    return data.with_weights(curvatures).moments(), stray_curvatures(nests, data, curvatures)


def _gram(columns: Indices, data: LocalData, curvatures: Floats) -> tuple[Floats, ...]:
    return (data.subset(columns).with_weights(curvatures).gram(),)


def _added(parts: Sequence[tuple[Floats, ...]]) -> tuple[Floats, ...]:
    return tuple(np.sum(each, axis=0) for each in zip(*parts, strict=True))


def _product(vector: Floats, data: LocalData, curvatures: Floats) -> tuple[Floats, float]:
    def visit(pieces: Iterator[Piece]) -> tuple[Floats, float]:
        out, change = np.zeros(vector.size), 0.0
        for piece in pieces:
            team, X = piece.team(data.design.work, vector.size), (piece.X, data.kernel_shift, piece.start)
            rows = curvatures[piece.rows], data.weights[piece.rows]
            change = max(change, products.two_class_product(team, *X, rows, vector, out))
        return out, change

    return _merged(data.design.map_chunks(visit, data.design.work, vector.size, shares=True))


def _merged(parts: Sequence[tuple[Floats, float]]) -> tuple[Floats, float]:
    outs, changes = zip(*parts, strict=True)
    return sum(outs[1:], outs[0]), max(changes)
