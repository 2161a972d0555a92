"""The fit of random intercepts: quasi-Newton steps on the marginal likelihood, its Hessian, and its profiles."""

import functools
import math
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from fastlr._data.local.data import LocalData
from fastlr._kernels import Floats
from fastlr._kernels.grouped import MOST_NODES, sorting
from fastlr._machine.lanes import WIDTH
from fastlr._machine.threads import at_most, parallel_map
from fastlr._solvers.estimate import Estimate
from fastlr._solvers.grouped import envelope
from fastlr._solvers.grouped.elimination import Elimination
from fastlr._solvers.grouped.groups import Factors, Groups, outcomes_of
from fastlr._solvers.grouped.marginal import Marginal, State
from fastlr._solvers.line_search import backtrack
from fastlr._solvers.shifts import undone

_MOST_STEPS = 200
_MOST_SD = 100.0  # beyond it, a group's outcome is all but certain
_DIFFERENCE = 1e-4  # standard errors
_UNEVEN = 1e-4  # the ratio of two curvatures, under which the slopes are given new coordinates
_WIDER = 1.2  # a standard deviation that is this many times the estimate may need more nodes
_MOST_FLOATS = 2**27  # that evaluations may hold at once


class NoVarianceError(ValueError):
    """The factor with this number has no level with both outcomes."""


class TooLargeError(ValueError):
    """This many levels are left after the elimination, and their Hessian has no small factor."""


class RandomFit:
    """It starts from the `plain` fit without effects, and keeps that one's collinear and infinite parameters as such.

    `data` holds the centred rows that are not separated. One of the `nodes` is Laplace's method, and None asks for as
    many as the reported digits need.
    """

    def __init__(self, data: LocalData, factors: Factors, plain: Estimate, nodes: int | None) -> None:
        seen, counts = factors.tally(outcomes := outcomes_of(data))
        for k, span in enumerate(factors.spans):
            if sorting.BOTH not in seen[span]:
                raise NoVarianceError(k)
        self.groups = groups = Groups(factors, outcomes, counts)
        if not (shape := envelope.planned(groups)).fits(groups.n):
            raise TooLargeError(groups.others)
        self._threads = max(_MOST_FLOATS // (3 * shape.size + 8 * groups.n), 1)
        centred = plain.shifted(data.shift)
        self.marginal = marginal = Marginal(data, groups, centred.theta[0], centred.root)
        self.asked, self.p = nodes if len(factors.sizes) == 1 else 1, marginal.p
        start, self._basis = marginal.guess, centred.root
        origin = State(start, 0, 0.0, start, np.zeros(groups.levels.size), Elimination(groups, shape))
        self.state = marginal.at(start, self.asked or WIDTH, origin)
        self.hessian = marginal.first_hessian(self.state)
        self._rebase()
        enough_nodes = self.asked is not None or self._choose_nodes()
        converged = self._finish() and enough_nodes and plain.converged
        x, self.covariance = self.state.x, np.linalg.inv(self.hessian)
        self.sd = np.where(x**2 * self.hessian.diagonal() < 1e-7, 0.0, np.abs(x))[self.p :]  # in the groups' order
        self.effects = np.zeros(counts.size)
        self.effects[groups.levels] = self.state.modes * (self.sd > 0).repeat(marginal.sizes) + 0.0
        root = self._basis @ np.linalg.cholesky(self.covariance[: self.p, : self.p])
        found = replace(centred, theta=centred.theta + self._basis @ x[: self.p], root=root).shifted(undone(data.shift))
        self.estimate = replace(
            found, direction=plain.direction, loss=self.state.value, converged=converged, absorbed=self.sd.size
        )

    @property
    def nodes(self) -> int:
        return self.state.nodes

    def _rebase(self) -> None:
        """Measure the slopes in their present errors, if those are far from the plain fit's.

        With millions of trials in a group, the intercept's error is thousands of times as large. Its curvature would
        be lost beside those of the other slopes.
        """
        values, vectors = np.linalg.eigh(self.hessian[: self.p, : self.p])
        if not self.p or values[0] > _UNEVEN * values[-1]:
            return
        turn = vectors / np.sqrt(np.maximum(values, 1e-14 * values[-1]))
        self._basis, whole = self._basis @ turn, block_diag(turn, np.eye(self.marginal.sizes.size))
        self.marginal.columns[:, :-1] @= turn
        self.state = self.marginal.at(np.asarray(np.linalg.solve(whole, self.state.x), float), self.nodes, self.state)
        self.hessian = self.marginal.first_hessian(self.state)

    def _choose_nodes(self) -> bool:
        """Double the nodes until twice as many change neither the estimates nor the likelihood, if so few suffice."""
        while True:
            self.state, _ = self._minimised(self.state, self.hessian, 1e-2)
            last = self.nodes == MOST_NODES  # it can be compared only with a somewhat coarser rule
            other = self.marginal.at(self.state.x, MOST_NODES - 4 * WIDTH if last else 2 * self.nodes, self.state)
            change = other.gradient - self.state.gradient
            if change @ np.linalg.solve(self.hessian, change) < 1e-9 and abs(other.value - self.state.value) < 1e-3:
                return True
            if last:
                return False
            self.state = other

    def _finish(self) -> bool:
        """Reach the optimum, and find the Hessian there. The result is whether that is a strict minimum."""
        for _ in range(3):
            # With many rows the loss is nearly a parabola, so its Hessian can be taken further from the optimum.
            self.state, _ = self._minimised(self.state, self.hessian, min(1e-11 * self.groups.n, 1e-5))
            self._rebase()
            exact = self.nodes == 1 and not self.groups.others
            hessian = self.marginal.laplace_hessian(self.state) if exact else self._differenced()
            norms = np.sqrt(np.abs(hessian.diagonal()) + 1e-6 * self.hessian.diagonal())
            values, vectors = np.linalg.eigh(hessian / norms / norms[:, None])
            vectors *= norms[:, None]
            self.hessian = vectors * np.maximum(np.abs(values), 1e-8) @ vectors.T
            if not (saddles := hessian.diagonal()[self.p :] < 0).any():
                break
            # Every variance has a slope of zero at zero, even where that is the worst value nearby.
            x = self.state.x + np.append(np.zeros(self.p), saddles * self.marginal.scales / 3)
            self.state = self.marginal.at(x, self.nodes, self.state)
        self.state, converged = self._minimised(self.state, self.hessian.copy(), 1e-11)
        return converged and values[0] > 1e-7

    def _differenced(self) -> Floats:
        """The Hessian, from differences of the exact gradient."""
        state, steps = self.state, _DIFFERENCE / np.sqrt(self.hessian.diagonal())
        steps[self.p :] = np.minimum(steps[self.p :], _DIFFERENCE * (np.abs(state.x[self.p :]) + self.marginal.scales))

        def change(step: Floats) -> Floats:
            return self.marginal.at(state.x + step, self.nodes, state).gradient - state.gradient

        with at_most(self._threads):
            hessian = np.array(parallel_map(change, list(np.diag(steps)))) / steps[:, None]
        return np.asarray(hessian + hessian.T) / 2

    def _minimised(self, state: State, hessian: Floats, tol: float, held: int | None = None) -> tuple[State, bool]:
        """BFGS until the decrement is under `tol`, perhaps with one parameter `held`. It updates the Hessian."""
        free = np.arange(state.x.size) != held

        def attempt(start: State, step: Floats, length: float) -> tuple[State, float, float, float]:
            trial = self.marginal.at(start.x + length * step, start.nodes, start)
            return trial, trial.value, length * float(trial.gradient @ step), length * np.abs(step[self.p :]).max()

        for _ in range(_MOST_STEPS):
            step = np.zeros(free.size)
            step[free] = -np.linalg.solve(hessian[np.ix_(free, free)], state.gradient[free])
            if (decrement := -float(state.gradient @ step)) < max(tol, 1e-18 * state.value):
                return state, True
            if np.abs(state.x[self.p :]).max() > _MOST_SD:
                break
            if (found := backtrack(functools.partial(attempt, state, step), state.value, decrement)) is None:
                return state, decrement < 1e-6
            step, change, state = found[0].x - state.x, found[0].gradient - state.gradient, found[0]
            expected = hessian @ step
            if (ratio := (change @ step) / (expected @ step)) < 0.2:  # Powell's damping keeps it positive
                change = expected + 0.8 / (1 - ratio) * (change - expected)
            hessian += np.outer(change, change) / (change @ step) - np.outer(expected, expected) / (expected @ step)
        return state, False

    def profile_limit(self, k: int, reach: float) -> float:
        """The standard deviation of a factor at which the signed root of the likelihood ratio is `reach`."""
        from scipy.optimize import brentq

        j, best = self.p + k, self.state
        sign, centre = math.copysign(1, best.x[j]), abs(best.x[j])
        error = min(math.sqrt(self.covariance[j, j]), centre + self.marginal.scales[k])

        @functools.cache
        def gap(sd: float) -> float:
            if sd == centre:
                return -abs(reach)
            x = best.x + self.covariance[j] / self.covariance[j, j] * sign * np.clip(sd - centre, -3 * error, 3 * error)
            x[j] = sign * sd
            found, _ = self._minimised(self.marginal.at(x, self.nodes, best), self.hessian.copy(), 1e-6, j)
            while self.asked is None and sd > _WIDER * centre and found.nodes < MOST_NODES:
                coarse, finer = found, self.marginal.at(found.x, 2 * found.nodes, found)
                found, _ = self._minimised(finer, self.hessian.copy(), 1e-6, j)
                if abs(found.value - coarse.value) < 1e-3:
                    break
            return math.sqrt(max(2 * (found.value - best.value), 0)) - abs(reach)

        if reach > 0 and centre >= _MOST_SD:
            return math.inf
        inner, distance = centre, reach * error
        while gap(outer := min(max(centre + distance, 0.0), _MOST_SD)) < 0:
            if outer == (_MOST_SD if reach > 0 else 0):
                return math.inf if outer else 0.0
            inner, distance = outer, 1.5 * distance
        return float(brentq(gap, inner, outer, xtol=1e-4 * error))
