"""Hessians, whole or in part, in a form that turns a gradient into a step.

Adding one vector to every class's parameters changes no softmax probability, so steps are kept clear of that direction.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf, dpttrf, dpttrs, dtbtrs, dtrtri

from fastlr._data import Data, Indices
from fastlr._kernels import Floats, rules, secants

HEAVY = 1e5  # curvature over ridge
_MOST_HEAVY = 400


class Factor(Protocol):
    pivot: float  # the least Cholesky pivot, as a share of its diagonal entry; 0 if the factor failed

    def solve(self, gradient: Floats) -> Floats: ...


def _centred(step: Floats) -> Floats:
    if len(step) > 1:
        step -= step.sum(axis=0) / len(step)
    return step


def _cholesky(matrix: Floats, damping: float) -> tuple[Floats, float]:
    """The upper factor, which overwrites the matrix, and its least pivot."""
    diagonal = matrix.diagonal().copy()
    if damping:
        matrix.flat[:: len(matrix) + 1] = diagonal = np.where(diagonal > 0, diagonal * (1 + damping), 1.0)
    lower, failed = dpotrf(matrix.T, lower=True, overwrite_a=True)
    return lower, 0.0 if failed else max(0.0, float((lower.diagonal() ** 2 / diagonal).min(initial=1)))


def _solved(lower: Floats, vector: Floats) -> Floats:
    """Solve with a Cholesky factor. For one vector, this is several times quicker than LAPACK's `potrs`."""
    return dtrsv(lower, dtrsv(lower, vector, lower=True), lower=True, trans=True, overwrite_x=True)


class Whole:
    """The whole Hessian of the loss plus a `penalty` matrix or diagonal for each class."""

    def __init__(self, hessian: Floats, penalty: Floats, damping: float = 0.0) -> None:
        width = len(penalty)
        outputs = len(hessian) // max(width, 1)
        matrix = hessian.copy()
        blocks = matrix.reshape(outputs, width, outputs, width)
        if penalty.ndim == 2:
            blocks[np.arange(outputs), :, np.arange(outputs)] += penalty
        else:
            matrix.reshape(-1)[:: len(matrix) + 1].reshape(outputs, width)[...] += penalty
        if outputs > 1:  # curvature for the direction that changes nothing, on the scale of the weakest class
            own = matrix.diagonal().reshape(outputs, width)
            blocks[:, np.arange(width), :, np.arange(width)] += (own.min(axis=0) / outputs)[:, None, None]
        self.lower, self.pivot = _cholesky(matrix, damping)

    def solve(self, gradient: Floats) -> Floats:
        return _centred(_solved(self.lower, gradient.ravel()).reshape(gradient.shape))

    def root(self) -> Floats:
        """A matrix whose product with its transpose is the inverse."""
        return dtrtri(self.lower, lower=True)[0].T


def triangle_from_gram(gram: Floats, ridge: Floats | float = 0.0) -> Floats | None:
    """R of the columns' QR, by Cholesky, or None if that loses digits. A QR of the rows takes ten times as long."""
    factor = Whole(gram, np.zeros(len(gram)) + ridge)
    return np.triu(factor.lower.T) if factor.pivot > 100 * rules.TRUSTED_PIVOT else None


class Chain:
    """A tridiagonal Hessian, for parameters of which one is `fixed` at zero. It is `sound` unless the factor failed."""

    def __init__(self, diagonal: Floats, beside: Floats, fixed: int) -> None:
        diagonal, beside, self.fixed = diagonal.copy(), beside.copy(), fixed
        diagonal[fixed], beside[max(fixed - 1, 0) : fixed + 1] = np.inf, 0
        self.pivots, self.below, failed = dpttrf(diagonal, beside, overwrite_d=True, overwrite_e=True)
        self.sound = not failed

    def solve(self, gradients: Floats) -> Floats:
        return dpttrs(self.pivots, self.below, gradients)[0]

    def root(self) -> Floats:
        """A matrix whose product with its transpose is the inverse."""
        return np.delete(self._upwards(self.below, np.diag(self.pivots**-0.5)), self.fixed, axis=1)

    def neighbours_root(self) -> Floats:
        """Two columns that serve as a root for the inverse's three middle diagonals.

        Each row is as long as its parameter's error, and turns from the last by the angle that gives their correlation.
        """
        own = 1 / self.pivots
        errors = np.sqrt(self._upwards(-(self.below**2), own))
        angles = np.append(0, np.arctan2(np.sqrt(own[:-1]), -self.below * errors[1:]).cumsum())
        return errors[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])

    @staticmethod
    def _upwards(above: Floats, right: Floats) -> Floats:
        """Solve with the matrix that has ones on its diagonal, and these above them."""
        return dtbtrs([np.append(0, above), np.ones(above.size + 1)], right)[0]


class Blocks:
    """Each class's own block of the Hessian."""

    def __init__(self, blocks: Floats, ridge: Floats, damping: float = 0.0) -> None:
        self.factors = [Whole(block, ridge, damping) for block in blocks]
        self.pivot = min(factor.pivot for factor in self.factors)

    def solve(self, gradient: Floats) -> Floats:
        pairs = zip(self.factors, gradient, strict=True)
        return _centred(np.array([_solved(factor.lower, row) for factor, row in pairs]))


class Heavy(NamedTuple):
    """Columns so large beside the ridge that a diagonal would hide their collinearity, and their covariance."""

    columns: Indices
    covariance: Floats

    @staticmethod
    def find(data: Data, moments: Floats, ridge: Floats) -> "Heavy | None":
        p = data.n_columns
        squares = moments[:, 1, :p].max(axis=0)
        columns = np.flatnonzero(squares > HEAVY * ridge[:p])
        if columns.size < 2:
            return None
        columns = np.sort(columns[np.argsort(-squares[columns])[:_MOST_HEAVY]])
        sample = data.sample(20 * columns.size + 1000).subset(columns)
        products = sample.gram() / sample.totals.weight
        if data.intercept:
            products = products[:-1, :-1] - np.outer(products[-1, :-1], products[-1, :-1])
        return Heavy(columns, products)


class Diagonal:
    """The Hessian's diagonal, for columns centred on their means if there is an intercept, and a block if `heavy`."""

    pivot = 1.0

    def __init__(self, moments: Floats, ridge: Floats, intercept: bool, heavy: Heavy | None = None) -> None:
        sums, squares = moments[:, 0], moments[:, 1]
        self.means = np.zeros(sums.shape)
        if intercept:
            self.means = sums / np.maximum(sums[:, -1:], 1e-300)
            self.means[:, -1] = 0
            squares = np.maximum(squares - self.means * sums, 1e-12 * squares)
        diagonal = squares + ridge
        self.inverse = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 1e-300)
        self.columns, self.blocks = np.empty(0, np.intp), []
        if heavy:
            self.columns, variances = heavy.columns, heavy.covariance.diagonal()
            for own, inverse in zip(squares[:, heavy.columns], self.inverse, strict=True):
                # One scale for all keeps exact relations exact. A column that the sample missed is topped up.
                scale = np.median(own[variances > 0] / variances[variances > 0]) if variances.any() else 0.0
                missed = np.maximum(own / 10 - scale * variances, 0)
                self.blocks.append(Whole(scale * heavy.covariance, ridge[heavy.columns] + missed, 1e-13))
                if self.blocks[-1].pivot:
                    inverse[heavy.columns] = 0

    def solve(self, gradient: Floats) -> Floats:
        step = np.empty(gradient.shape)
        secants.divide(self.inverse, self.means, None, gradient.ravel(), step.reshape(-1))
        for own, slopes, means, block in zip(step, gradient, self.means, self.blocks, strict=False):
            if block.pivot:
                means = means[self.columns]
                solved = _solved(block.lower, slopes[self.columns] - slopes[-1] * means)
                own[-1] -= means @ solved
                own[self.columns] = solved
        return _centred(step)
