"""Quadratic models of the loss. Each finds where it and the penalty are least, and learns from the step taken."""

import numpy as np
from scipy.linalg.lapack import dpotrf

from fastlr._kernels import Floats, aligned
from fastlr._kernels.penalised import active_set, orthant
from fastlr._kernels.penalised.penalty import RIDGE
from fastlr._machine.lanes import WIDTH
from fastlr._models.penalty import Penalty
from fastlr._solvers import plan
from fastlr._solvers.factors import Diagonal
from fastlr._solvers.secants import Secants

_LEAST_DAMPING = 1e-13  # as a share of the diagonal. It lets dependent columns be free together.
_LAPACK_SIZE = 96  # from here LAPACK factors a block faster than adding its columns one by one


class Dense:
    """The whole Hessian, kept up to date by BFGS between renewals. Its minimum is exact."""

    def __init__(self, penalty: Penalty) -> None:
        self.penalty, size = penalty, penalty.l1.size
        self.ridged = bool(penalty.ridge.any())
        stride = (size + WIDTH) // (2 * WIDTH) * 2 * WIDTH + WIDTH  # an odd number of lanes, to use every cache set
        self.upper, self.order = aligned(size, stride), np.empty(size, np.intp)
        self.work = aligned(active_set.WORK_ROWS, stride)

    def renew(self, hessian: Floats) -> None:
        self.hessian, self.damping, self.count = hessian, _LEAST_DAMPING, active_set.FAILED

    def minimise(self, theta: Floats, gradient: Floats, strength: float, target: Floats) -> float | None:
        """Set `target`, and return the squared length of the step to it. All vectors are flat."""
        if self.count == active_set.FAILED or (self.ridged and strength != self.strength):
            self._factor(theta, strength)
        while True:
            state = (self.hessian, self.extra, self.upper, self.order, self.count)
            self.count, square = active_set.minimise(
                *state, self.penalty.table, strength, theta, gradient, target, self.work
            )
            if self.count != active_set.FAILED or self.damping > 1:
                return square if self.count != active_set.FAILED else np.nan
            self.damping *= 100
            self._factor(theta, strength)

    def _factor(self, theta: Floats, strength: float) -> None:
        self.strength, self.count = strength, 0
        self.extra = np.abs(self.hessian.diagonal()) * self.damping + 1e-100
        if self.ridged:
            self.extra += strength * self.penalty.table[RIDGE]
        if theta.size < _LAPACK_SIZE:
            return
        l1, _, lower, upper = self.penalty.table
        free = np.flatnonzero(((theta != 0) | (l1 == 0)) & (lower < theta) & (theta < upper))
        if free.size >= _LAPACK_SIZE // 2:
            free = free[np.argsort(-(theta[free] ** 2) * self.extra[free])]  # the last are the cheapest to remove
            block = self.hessian.take(free, axis=0).take(free, axis=1)
            block.flat[:: free.size + 1] += self.extra[free]
            factor, failed = dpotrf(block.T, lower=True, overwrite_a=True, clean=False)
            if not failed:
                self.count = free.size
                self.upper[: free.size, : free.size], self.order[: free.size] = factor.T, free

    def learn(self, step: Floats, change: Floats, length: float, rescale: bool) -> float:
        """Take in the gradient's `change` over this share of the last step. Return the curvature over the model's."""
        if length != 1:
            self.work[0] *= length
        state = (self.hessian, self.extra, self.upper, self.order, self.count)
        self.count, ratio = active_set.correct(*state, step, change, rescale, self.work)
        return ratio


class Limited:
    """The Hessian's diagonal, corrected by the latest changes in the gradient. Its minimum is approximate."""

    def __init__(self, penalty: Penalty) -> None:
        self.penalty, size = penalty, penalty.l1.size
        self.secants, self.work = Secants(size, plan.secants(size)), np.empty((orthant.WORK_ROWS, size))

    def renew(self, moments: Floats) -> None:
        self.moments, self.strength = moments, np.nan

    def minimise(self, theta: Floats, gradient: Floats, strength: float, target: Floats) -> float | None:
        penalty = self.penalty
        if strength != self.strength:
            self.strength, self.ridge = strength, strength * penalty.table[RIDGE]
            intercept = penalty.l1.shape[1] > penalty.n_columns
            self.diagonal = Diagonal(self.moments, strength * penalty.ridge + 1e-100, intercept)
        secants = self.secants
        model = (
            secants.team(),
            self.diagonal.inverse,
            self.diagonal.means,
            secants.memory,
            secants.count,
            secants.notes,
        )
        orthant.step(*model, penalty.table, strength, theta, gradient, target, self.work)
        return None

    def learn(self, step: Floats, change: Floats, length: float, rescale: bool) -> float:
        self.secants.learn(step, change + self.ridge * step)
        return 1.0
