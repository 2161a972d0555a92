"""L-BFGS on top of an approximate Hessian, which is renewed or improved when that costs less than more passes."""

import functools
import math
from collections import deque
from itertools import pairwise
from typing import NamedTuple

from scipy.linalg.blas import daxpy, ddot

from fastlr._data import Curvature
from fastlr._kernels import Floats, rules
from fastlr._solvers.diagnose import SeparationTest
from fastlr._solvers.factors import Blocks, Diagonal, Factor, Whole
from fastlr._solvers.line_search import search
from fastlr._solvers.objective import Objective, Point, Settings, Solution

_STALE = 0.25  # a typical margin's drift at which the curvature no longer fits
_FAST = 0.25  # steps that shrink faster than this need no better Hessian


class Rung(NamedTuple):
    """A way to approximate the Hessian, and what it costs in passes."""

    curvature: Curvature
    every: int
    passes: float


class _Memory:
    """The inverse Hessian: a factor, corrected by the latest changes in the gradient."""

    def __init__(self, factor: Factor, size: int) -> None:
        self.factor, self.scale = factor, 1.0
        self.pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=size)

    def learn(self, step: Floats, change: Floats) -> None:
        if (product := ddot(step.ravel(), change.ravel())) > 0:
            self.pairs.append((step.ravel(), change.ravel(), product))
            if isinstance(self.factor, Diagonal):  # it has the Hessian's shape at best, and not its size
                self.scale = product / ddot(change.ravel(), self.factor.solve(change).ravel())

    def step(self, gradient: Floats) -> Floats:
        rest, shares = -gradient.ravel(), []
        for step, change, product in reversed(self.pairs):
            shares.append(ddot(step, rest) / product)
            daxpy(change, rest, a=-shares[-1])
        direction = self.factor.solve(rest.reshape(gradient.shape)).ravel()
        direction *= self.scale
        for (step, change, product), share in zip(self.pairs, reversed(shares), strict=True):
            daxpy(step, direction, a=share - ddot(change, direction) / product)
        return direction.reshape(gradient.shape)


class _Forecast:
    """How far the optimum still is, from how fast the steps shrink and how far they move the margins."""

    def __init__(self) -> None:
        self.sizes: list[float] = []  # of the steps: the root of the decrement, over that of the objective
        self.reach = 1.0  # the most that a margin moves, for a step of unit size

    @property
    def rate(self) -> float:
        return min(0.97, max([b / a for a, b in pairwise(self.sizes[-3:])], default=1.0))

    def error(self, further_steps: int = 0) -> float:
        """The most that a probability will be off after the latest step and so many more."""
        rate = self.rate
        return self.reach * self.sizes[-1] * rate ** (1 + further_steps) / (1 - rate) / 4


def minimise(objective: Objective, theta: Floats, ladder: list[Rung], settings: Settings, alone: bool) -> Solution:
    """Run from `theta`, climbing the ladder as needed. Unless `alone`, give up where Newton's would do better."""
    level, forecast, separation = 0, _Forecast(), SeparationTest(objective)
    point = objective.start(theta, *ladder[0][:2])
    solution = Solution(theta, False, [])
    memory, measured, spent, drift = None, False, 0, 0.0
    while len(solution.history) < settings.max_iter:
        if point.hessian.size:
            factor = _factor(objective, point, ladder[level].curvature, damping=1e-10 if alone else 0.0)
            if factor.pivot < rules.TRUSTED_PIVOT and not (alone and factor.pivot > 0):
                break
            memory, spent, drift = _Memory(factor, 20 if objective.size < 10_000 else 8), 0, 0.0
        assert memory is not None
        direction = memory.step(point.gradient)
        size = math.sqrt(max(0.0, -ddot(point.gradient.ravel(), direction.ravel())) / max(point.value, 1e-300))
        forecast.sizes.append(size)
        if size == 0 or (measured and forecast.error() <= settings.tol):
            solution.theta, solution.converged = point.theta + direction, True
            break

        spent, drift = spent + 1, drift + size
        stale, rung = drift > _STALE, Rung(Curvature.NONE, 1, 0)
        if stale or (spent > 2 and forecast.rate > _FAST):
            wanted = level if stale else level + 1
            if wanted == len(ladder) and not alone and spent > 8 + 3 * ladder[-1].passes:
                break
            left = math.log(settings.tol / forecast.error()) / math.log(forecast.rate)
            if wanted < len(ladder) and spent >= ladder[wanted].passes / 2 and left > ladder[wanted].passes + 2:
                level, rung = wanted, ladder[wanted]
        measured = forecast.error(1) <= 8 * settings.tol  # it slows a pass, so only near the end
        found = search(functools.partial(_trial, objective, rung, measured), point, direction)
        if found is None:
            break
        trial, length = found
        if measured:
            forecast.reach = trial.movement / (length * size)
        memory.learn(direction if length == 1 else length * direction, trial.gradient - point.gradient)
        point, solution.theta = trial, trial.theta
        solution.history.append(point.value)
        settings.report(1)
        if separation.complete(point):
            solution.separation = point.theta.copy()
            break
    return solution


def _trial(objective: Objective, rung: Rung, measured: bool, theta: Floats, step: Floats) -> Point:
    return objective.at(theta, step if measured else None, rung.curvature, every=rung.every)


def _factor(objective: Objective, point: Point, curvature: Curvature, damping: float) -> Factor:
    if curvature is Curvature.MOMENTS:
        return Diagonal(point.hessian, objective.ridge, objective.data.intercept)
    return (Whole if curvature is Curvature.FULL else Blocks)(point.hessian, objective.ridge, damping)
