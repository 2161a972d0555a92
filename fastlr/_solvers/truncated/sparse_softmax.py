"""Softmax on sparse X. Arrays hold a column's or a row's classes side by side, so each entry of X serves them all."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from fastlr._data import NotFiniteError
from fastlr._data.local import sparse_rows
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._kernels import ABSENT, Floats, aligned
from fastlr._kernels.truncated import many_classes, products
from fastlr._machine.lanes import SINGLES, WIDTH
from fastlr._machine.threads import parallel_map
from fastlr._solvers import optimality, plan
from fastlr._solvers.objective import Objective, Point
from fastlr._solvers.truncated.heavy import HeavyBlock

# A column's curvature over its ridge. Beyond it, rounding would swamp the directions that only the ridge holds.
_MOST_FOR_FLOAT32 = 1e5


class _Rows:
    """A CSR matrix whose rows are cut into chunks of about equal work, for the threads."""

    def __init__(self, X: Any, width: int) -> None:
        self.matrix, work = Design(X).matrix, (X.indptr + 3.0 * np.arange(X.indptr.size)) * width
        count = plan.chunks_without_sums(work[-1])
        self.chunks = list(pairwise([*np.searchsorted(work, work[-1] * np.arange(count) / count).tolist(), X.shape[0]]))

    def map(self, kernel: Callable[..., Any], *arguments: Any) -> list[Any]:
        return parallel_map(lambda chunk: kernel(self.matrix, *chunk, *arguments), self.chunks)


class SparseSoftmax:
    """A `System` on a copy of X and of its transpose, with the intercept as a column."""

    sampled = False

    def __init__(self, objective: Objective, data: LocalData) -> None:
        self.objective, self.classes = objective, data.outputs
        if not np.isfinite((X := sparse_rows.weighted(data, np.ones(data.n_rows))).data.sum()):
            raise NotFiniteError
        rows = np.flatnonzero(data.row_weights())
        X, (self.y, self.weights, self.offset) = X[rows], data.vectors_of(rows)
        columns = Design(X[:, : data.n_columns])
        self.heavy = HeavyBlock(LocalData(columns, self.y, family=data.family, intercept=data.intercept))
        transposed = X.T.tocsr()
        if not np.isfinite((squared := transposed.power(2)).data.sum()):
            raise NotFiniteError
        heaviest = (squared @ self.weights / objective.ridge)[: data.n_columns].max() / self.classes
        self.has_rough_passes = bool(heaviest < _MOST_FOR_FLOAT32 and objective.suits_float32)
        self.dtype: Any = np.float32 if self.has_rough_passes else np.float64
        self.width = self.classes + -self.classes % (SINGLES if self.has_rough_passes else WIDTH)
        self.X, self.transposed = _Rows(X, self.width), _Rows(transposed, self.width)
        self.squared = Design(squared).matrix
        self.changes, self.curvatures = self._empty(rows.size), self._empty(rows.size)
        self.inverse, self.means, self.out = (self._empty(data.width) for _ in range(3))

    def _empty(self, rows: int, dtype: Any = None) -> Floats:
        dtype = np.dtype(dtype or self.dtype)
        return aligned(rows, self.width * dtype.itemsize // 8).view(dtype)

    def inward(self, theta: Floats) -> Floats:
        parameters = self._empty(theta.shape[1], np.float64)
        parameters[:, : self.classes], parameters[:, self.classes :] = theta.T, 0
        return parameters.ravel()

    def outward(self, parameters: Floats) -> Floats:
        return self._by_class(parameters).copy()

    def _by_class(self, vector: Floats) -> Floats:
        """A view in the objective's shape."""
        return vector.reshape(-1, self.width)[:, : self.classes].T

    def evaluate(self, parameters: Floats, boost: float, rough: bool) -> tuple[float, Floats]:
        dtype: Any = np.float32 if rough else np.float64
        ridge = self.objective.ridge
        theta = parameters.reshape(-1, self.width).astype(dtype, copy=False)
        z, gradient = self._empty(self.y.size, dtype), self._empty(len(theta), dtype)

        def loss(X: Any, begin: int, end: int) -> float:
            products.multiply(X, begin, end, theta, ABSENT, theta, z)
            rows = (vector[begin:end].ravel() for vector in (self.y, self.weights, self.offset))
            return many_classes.to_residuals(z[begin:end], self.classes, *rows)

        value = sum(self.X.map(loss)) + float(np.vecdot(theta, theta) @ ridge) / 2
        self.transposed.map(products.multiply, z, ridge, theta, gradient)
        self.residuals, self.scale = z.astype(self.dtype, copy=False), 1 - boost
        self.point = Point(self._by_class(parameters), value, self._by_class(gradient), 0.0, 0.0, ABSENT)
        return value, gradient.ravel()

    def prepare(self, products_taken: int, change: float) -> None:
        if change <= 0.03 and products_taken < 30:
            return
        self.X.map(self._find_curvatures)
        self.totals = self.curvatures.sum(axis=0, dtype=np.float64)
        heaviest = np.concatenate(self.transposed.map(self._find_moments))
        spent = products_taken * (products_taken > plan.USUAL_PRODUCTS)
        self.heavy.update(heaviest, self.curvatures.T[: self.classes], self.objective.ridge, spent, change)
        if self.heavy.factor:  # the block holds the intercept too, so its columns need no centring
            self.means[self.heavy.columns] = 0
        self.transposed.map(self._invert)

    def _find_curvatures(self, _: Any, begin: int, end: int) -> None:
        weights = np.maximum(self.weights[begin:end, None], np.finfo(self.dtype).tiny).astype(self.dtype)
        shares = np.abs(self.residuals[begin:end]) * self.scale
        self.curvatures[begin:end] = shares * (1 - shares / weights)

    def _find_moments(self, transposed: Any, begin: int, end: int) -> Floats:
        """Put these columns' sums in `means` and those of their squares in `inverse`. Return each one's greatest."""
        for X, out in ((transposed, self.means), (self.squared, self.inverse)):
            products.multiply(X, begin, end, self.curvatures, ABSENT, out, out)
        return np.asarray(self.inverse[begin:end].max(axis=1))

    def _invert(self, _: Any, begin: int, end: int) -> None:
        """Turn the moments into each class's own means, and the inverse of its diagonal for columns centred on them."""
        data, sums, squares = self.objective.data, self.means[begin:end], self.inverse[begin:end]
        least = np.finfo(self.dtype).tiny ** 0.5
        means = sums * (data.intercept / np.maximum(self.totals, least)).astype(self.dtype)
        means[data.n_columns - begin :] = 0
        diagonal = np.maximum(squares - means * sums, 100 * np.finfo(self.dtype).eps * squares)
        diagonal += np.maximum(self.objective.ridge[begin:end, None], least).astype(self.dtype)
        self.means[begin:end], self.inverse[begin:end] = means, 1 / diagonal

    def precondition(self, residual: Floats) -> Floats:
        residual, solved = residual.reshape(self.inverse.shape), self._empty(len(self.inverse))

        def divide(_: Any, begin: int, end: int) -> Floats:
            moved = np.zeros(self.width)
            products.divide(begin, end, self.classes, self.inverse, self.means, residual, solved, moved)
            return moved[: self.classes]

        moved = np.sum(self.transposed.map(divide), axis=0)
        self.heavy.solve(self._by_class(residual), self._by_class(solved))
        solved[-1, : self.classes] -= moved - moved.mean()
        return solved.ravel()

    def product(self, vector: Floats) -> tuple[Floats, float]:
        vector, rows = vector.reshape(self.out.shape), (self.y, self.weights, self.residuals)
        change = max(self.X.map(products.residual_changes, rows, self.scale, vector, self.changes))
        self.transposed.map(products.multiply, self.changes, self.objective.ridge, vector, self.out)
        return self.out.ravel(), change

    def is_optimal(self, tol: float) -> bool:
        point = self.point._replace(theta=self.point.theta.copy(), gradient=self.point.gradient.copy())
        return optimality.holds(self.objective, point, tol, self.totals[: self.classes, None])
