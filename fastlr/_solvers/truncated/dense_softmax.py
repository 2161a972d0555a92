"""Softmax on dense X. A pass is two matrix products, and the Hessian keeps only a few classes for each row.

Both work on a float32 copy of X along its principal axes, each scaled to about unit length. A diagonal then makes a
good preconditioner, and float32 has digits enough however the columns were scaled or correlated.
"""

import functools
import operator
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.linalg

from fastlr._data import Evaluation, NotFiniteError
from fastlr._data.local.data import LocalData
from fastlr._kernels import Floats, aligned
from fastlr._kernels.truncated import many_classes
from fastlr._machine.lanes import SINGLES, WIDTH
from fastlr._machine.threads import get_num_threads, parallel_map, stop_if_cancelled
from fastlr._solvers import optimality, plan
from fastlr._solvers.factors import Diagonal
from fastlr._solvers.objective import Objective

_LEAST_BLOCK_ROWS = 512
_BLOCK_FLOATS = 2**17  # narrow rows come in longer blocks, or Python would be much of a pass
_HELD_FLOATS = 2**20  # in the sums of chunks that wait to be added
_DRAWS = 16  # of a row's rival classes, at first
_MOST_DRAWS = 64
_MOST_LEVERAGE = 0.05  # that a drawn class may have, since it stands for others that it may be quite unlike
_LEAST_WEIGHT = 1e-20  # as a share of the mean. The Hessian divides by a row's weight, which float32 must hold.


class DenseSoftmax:
    """A `System` whose coordinates are the scaled axes, then some padding, and last the intercept."""

    sampled, has_rough_passes, dtype = True, True, np.float64

    def __init__(self, objective: Objective, data: LocalData) -> None:
        self.objective, self.data, self.classes = objective, data, data.outputs
        # In order of class, rows that follow each other use the same parameters, which stay in the cache.
        counted = np.flatnonzero(data.row_weights())
        self.rows = rows = counted[np.argsort(data.y[counted], kind="stable")]
        self.y, self.weights, self.offset = data.vectors_of(rows)
        self.chunks = list(pairwise(np.linspace(0, rows.size, plan.chunks_with_sums(data) + 1).astype(int).tolist()))
        self.first_ridge = objective.ridge[: data.n_columns]
        self.block_rows = min(max(_LEAST_BLOCK_ROWS, _BLOCK_FLOATS // (data.width + self.classes)), rows.size)
        self._find_axes()
        self._copy_rows()

    def _blocks(self, begin: int, end: int) -> Iterator[slice]:
        count = -(-(end - begin) // self.block_rows)
        for k in range(count):
            stop_if_cancelled()
            yield slice(begin + (end - begin) * k // count, begin + (end - begin) * (k + 1) // count)

    def _summed(self, visit: Callable[[int, int], tuple[Floats, Any]], size: int) -> tuple[Floats, list[Any]]:
        """Return the sum of the arrays of this `size` that `visit` finds for the chunks, and its other results.

        Each thread holds only one large array at a time. The order of the sum does not depend on the threads.
        """
        total: Any = None
        if len(self.chunks) == 1:
            total, other = visit(*self.chunks[0])
            return total.astype(np.float64, copy=False), [other]
        at_once, others = max(get_num_threads(), _HELD_FLOATS // size), []
        for first in range(0, len(self.chunks), at_once):
            for array, other in parallel_map(lambda chunk: visit(*chunk), self.chunks[first : first + at_once]):
                total = array if total is None else np.add(total, array, out=total)
                others.append(other)
        return total.astype(np.float64, copy=False), others

    def _centred(self, block: slice, dtype: Any) -> Floats:
        """Return a block of X less its means, which are exact to float64 until they have been subtracted."""
        X = self.data.design.rows(self.rows[block]).X
        return np.subtract(X, self.centre, out=np.empty(X.shape, dtype), casting="same_kind")

    def _find_axes(self) -> None:
        """Set `basis`, whose columns are the axes. It makes both the ridge and the Gram matrix diagonal."""
        data, p, (sums, squares) = self.data, self.data.n_columns, self.data.moments()
        if not np.isfinite(squares.sum()):
            raise NotFiniteError
        self.means = sums[:p] / sums[-1] if data.intercept else np.zeros(p)
        self.centre = self.means if data.shift is None else self.means + data.shift
        used, total = np.flatnonzero(squares[:p]), ((squares[:p] - self.means * sums[:p]) / self.first_ridge).sum()
        # Float32 finds the axes unless the ridge is so weak that its rounding would hide the shortest.
        self.precision: Any = np.float32 if total < 1e7 and 1e-20 < squares.max() < 1e20 else np.float64
        roots: Any = np.sqrt(self.weights[:, None]).astype(self.precision)

        def gram(begin: int, end: int) -> Any:
            weighted = (self._centred(block, self.precision) * roots[block] for block in self._blocks(begin, end))
            return functools.reduce(operator.iadd, (X.T @ X for X in weighted)), None

        scales = self.first_ridge[used] ** -0.5
        scaled = self._summed(gram, p * p)[0][np.ix_(used, used)] * np.outer(scales, scales)
        squares, axes = scipy.linalg.eigh(scaled.astype(self.precision), driver="evd", check_finite=False)
        self.lengths = np.sqrt(np.abs(squares, dtype=np.float64) + 1 + np.finfo(self.precision).eps * total)
        self.basis = np.zeros((p, used.size))
        self.basis[used] = axes * scales[:, None] / self.lengths

    def _copy_rows(self) -> None:
        size, basis = self.lengths.size, self.basis.astype(self.precision)
        self.X = _aligned_singles(self.rows.size, size + SINGLES - size % SINGLES)
        self.X[:, size:], self.X[:, -1] = 0, self.data.intercept
        self.singles = _aligned_singles(self.classes, self.X.shape[1])  # for the vector of a product
        self.leverages = np.empty(self.rows.size)  # the most that a unit of each row's curvature could have

        def copy(chunk: tuple[int, int]) -> None:
            for block in self._blocks(*chunk):
                self.X[block, :size] = X = self._centred(block, self.precision) @ basis
                self.leverages[block] = self.weights[block] * ((X * X) @ (self.lengths**2).astype(self.precision))

        parallel_map(copy, self.chunks)

    def inward(self, theta: Floats) -> Floats:
        p, size, strength = self.data.n_columns, self.lengths.size, self.objective.ridge[0] / self.first_ridge[0]
        self.ridge = np.ones(self.X.shape[1])
        self.ridge[:size], self.ridge[-1] = strength / self.lengths**2, not self.data.intercept
        self.floors = np.minimum(_MOST_LEVERAGE * strength / self.leverages, 0.1)
        self.draws, self.changes = _DRAWS, [1.0, 1.0]
        parameters = np.zeros((self.classes, self.X.shape[1]))
        parameters[:, :size] = theta[:, :p] * self.first_ridge @ self.basis * self.lengths**2
        if self.data.intercept:
            parameters[:, -1] = theta[:, -1] + theta[:, :p] @ self.means
        return parameters.ravel()

    def outward(self, parameters: Floats) -> Floats:
        parameters = parameters.reshape(self.classes, -1)
        slopes = parameters[:, : self.lengths.size] @ self.basis.T
        return np.column_stack([slopes, parameters[:, -1] - slopes @ self.means]) if self.data.intercept else slopes

    def evaluate(self, parameters: Floats, boost: float, rough: bool) -> tuple[float, Floats]:
        shaped = parameters.reshape(self.classes, -1)
        if rough:
            loss, gradient = self._pass(self.X.__getitem__, shaped.astype(np.float32), boost)
            pull = self.ridge * shaped
            return loss + float(np.vdot(pull, shaped)) / 2, (pull + gradient).ravel()
        theta, p, width = self.outward(parameters), self.data.n_columns, self.data.width
        shift = np.zeros(p) if self.data.shift is None else self.data.shift

        def rows(block: slice) -> Floats:
            (X := np.empty((block.stop - block.start, width)))[:, p:] = 1
            np.subtract(self.data.design.rows(self.rows[block]).X, shift, out=X[:, :p])
            return X

        self.point = self.objective.penalising(theta, Evaluation(*self._pass(rows, theta, boost)))
        slopes, intercept = np.hsplit(self.point.gradient, [p])
        gradient = np.zeros(shaped.shape)
        gradient[:, -1] = intercept.sum(axis=1)
        gradient[:, : self.lengths.size] = (slopes - gradient[:, -1:] * self.means) @ self.basis
        return self.point.value, gradient.ravel()

    def _pass(self, rows: Callable[[slice], Floats], theta: Floats, boost: float) -> tuple[float, Floats]:
        classes, slots = self.classes, (self.rows.size, min(self.draws + 2, self.classes))
        self.kept = np.empty(self.rows.size, np.int32), np.empty(slots, np.int32), np.empty(slots, np.float32)

        def visit(begin: int, end: int) -> tuple[Floats, float]:
            loss, gradient = 0.0, np.zeros(theta.shape, theta.dtype)
            space = np.zeros((self.block_rows, classes + -classes % WIDTH), theta.dtype)
            for block in self._blocks(begin, end):
                X, z, y, weights = rows(block), space[: block.stop - block.start], self.y[block], self.weights[block]
                np.matmul(X, theta.T, out=z[:, :classes])
                loss += many_classes.to_residuals(z, classes, y, weights, self.offset[block].ravel())
                each = y, np.maximum(weights, _LEAST_WEIGHT * self.objective.mean_weight), self.floors[block]
                many_classes.sample_classes(z, each, self.draws, boost, block.start, self.kept)
                gradient += z[:, :classes].T @ X
            return gradient, loss

        gradient, losses = self._summed(visit, theta.size)
        return sum(losses), gradient

    def _by_kernel(self, kernel: Callable[..., Any], rows: int, *arguments: Any) -> tuple[Floats, list[Any]]:
        """The sum over the chunks of what a kernel adds to so many rows, and what each call returns."""

        def visit(begin: int, end: int) -> tuple[Floats, Any]:
            (out := _aligned_singles(rows, self.X.shape[1])).fill(0)
            return out, kernel(self.X, self.kept, begin, end, *arguments, out)

        return self._summed(visit, rows * self.X.shape[1])

    def prepare(self, products: int, change: float) -> None:
        self.changes.append(change)
        if 0.1 > change > 0.4 * self.changes[-3]:  # the sample may be what slows the steps
            self.draws = min(2 * self.draws, _MOST_DRAWS)
        if change < 0.02:
            return
        moments = self._by_kernel(many_classes.sampled_moments, 2 * self.classes)[0].reshape(self.classes, 2, -1)
        self.diagonal, self.curvatures = Diagonal(moments, self.ridge, self.data.intercept), moments[:, 0, -1:].copy()

    def precondition(self, residual: Floats) -> Floats:
        return self.diagonal.solve(residual.reshape(self.classes, -1)).ravel()

    def product(self, vector: Floats) -> tuple[Floats, float]:
        shaped = vector.reshape(self.classes, -1)
        self.singles[:] = shaped
        product, changes = self._by_kernel(many_classes.sampled_product, self.classes, self.singles)
        product += self.ridge * shaped
        return product.ravel(), max(changes)

    def is_optimal(self, tol: float) -> bool:
        return optimality.holds(self.objective, self.point, tol, self.curvatures)


def _aligned_singles(rows: int, width: int) -> Any:
    return aligned(rows, width // 2).view(np.float32)
