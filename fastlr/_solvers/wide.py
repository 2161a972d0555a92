"""More columns than rows: the optimum lies in the span of the rows, so the fit needs only n columns."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
from scipy.linalg import qr, solve_triangular
from scipy.linalg.lapack import dpstrf

from fastlr._data import Data, Indices, NotFiniteError
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._kernels import Floats
from fastlr._machine.threads import parallel_map
from fastlr._solvers.objective import Objective
from fastlr._solvers.shifts import shifted

Result = TypeVar("Result")

_STRIP = 2560  # columns at a time


class Reduction:
    """The same problem in orthonormal combinations of the columns, which leave the penalty as it is."""

    def __init__(self, objective: Objective) -> None:
        data: Data = objective.data
        assert isinstance(data, LocalData)
        self.data = data
        rows = np.flatnonzero(data.weights) if data.totals.rows < data.n_rows else slice(None)
        # The products round away whatever is under eps of their size, and the ridge says whether that could matter.
        harmless = (
            1e-8 * objective.ridge[0] / (np.finfo(np.float64).eps * data.weights.max(initial=not data.weights.size))
        )
        self.shift = data.shift if data.shift is not None and not 100 * data.shift @ data.shift < harmless else None
        products = sum(self._over_strips(rows, lambda blocks: sum(block @ block.T for block in blocks)))
        assert isinstance(products, np.ndarray)
        if not np.isfinite(products.trace()) or (data.totals.rows < data.n_rows and data.design.first_non_finite()):
            raise NotFiniteError
        self.orthonormal = None
        if products.diagonal().max() < harmless:
            lower, pivots, rank, _ = dpstrf(products.T, lower=True, overwrite_a=True)
            self.leading, lower = np.arange(data.n_rows)[rows][pivots[:rank] - 1], np.triu(lower.T[:rank]).T
            self.lower, X = lower[:rank], lower[np.argsort(pivots)]
        else:
            whole, scales = self._block(rows, slice(None)), np.ones(data.n_columns)
            if not objective.penalised:  # then the units do not matter, and even ones show which rows are dependent
                scales = np.where(whole.any(axis=0), np.abs(whole).max(axis=0), 1)
                whole = whole / scales
            order = np.argsort(-np.abs(whole).max(axis=0))  # largest first, so that each keeps its own digits
            factor, triangle, pivots = qr(whole.T[order], mode="economic", pivoting=True, check_finite=False)
            real = objective.penalised | (np.abs(triangle.diagonal()) >= 1e-12 * abs(triangle[0, 0]))
            self.orthonormal = factor[np.argsort(order)][:, real] / scales[:, None]
            X = triangle[real].T[np.argsort(pivots)]
            if not objective.penalised:  # rounding that stands for zero would pass for a column that separates its rows
                X[np.abs(X) < 1e-13 * np.linalg.norm(X, axis=1, keepdims=True)] = 0
        offset = data.offset.reshape(data.n_rows, -1)[rows].ravel() if data.offset.size else data.offset
        weights = data.weights[rows] if data.weights.size else data.weights
        reduced = LocalData(Design(X), data.y[rows], weights, offset, family=data.family, intercept=data.intercept)
        ridge = np.append(np.full(X.shape[1], objective.ridge[0]), objective.ridge[data.n_columns :])
        self.objective = Objective(reduced, ridge)

    def expand(self, theta: Floats) -> Floats:
        """Parameters for the shifted columns, from those for the reduced ones."""
        slopes, intercept = np.hsplit(theta, [self.objective.data.n_columns])
        if self.orthonormal is not None:
            slopes = slopes @ self.orthonormal.T
        else:
            shares = np.zeros((len(theta), self.data.n_rows))
            shares[:, self.leading] = solve_triangular(
                self.lower, slopes.T, lower=True, trans="T", check_finite=False
            ).T
            parts = self._over_strips(slice(None), lambda blocks: [shares @ block for block in blocks])
            slopes = np.hstack([strip for part in parts for strip in part])
        return shifted(np.hstack([slopes, intercept]), self.data.shift if self.shift is None else None)

    def _over_strips(self, rows: Indices | slice, visit: Callable[[Iterator[Floats]], Result]) -> list[Result]:
        p = self.data.n_columns
        parts = 2 ** int(np.log2(np.clip(p / (8 * self.data.n_rows), 2, 8)))
        size = -(-p // parts)

        def strips(left: int) -> Iterator[Floats]:
            for at in range(left, min(left + size, p), _STRIP):
                yield self._block(rows, slice(at, min(at + _STRIP, left + size)))

        return parallel_map(lambda left: visit(strips(left)), range(0, p, size))

    def _block(self, rows: Indices | slice, columns: slice) -> Floats:
        block = self.data.design.X[rows, columns]
        return np.asarray(block, float) if self.shift is None else np.subtract(block, self.shift[columns], dtype=float)
