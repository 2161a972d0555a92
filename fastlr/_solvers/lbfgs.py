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


_PLAIN = Rung(Curvature.NONE, 1, 0.0)
E=dict(A=.5,STALE=.5,UP=.5,LEFT=1,RE=.5,MEM=8,FIRST=12,SAMPLE=20,DIV=32,EV=2,ROWS=20)


class _Memory:
    """The inverse Hessian: a multiple of a factor's, corrected by the latest changes in the gradient."""

    factor: Factor

    def __init__(self, size: int) -> None:
        self.scale = 1.0
        self.pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=size)

    def renew(self, factor: Factor) -> None:
        # A diagonal has the Hessian's shape at best, so what has been learnt of its size still holds.
        self.scale = self.scale if self.pairs and isinstance(factor, Diagonal) else 1.0
        self.factor = factor

    def learn(self, step: Floats, length: float, before: Floats, after: Floats) -> None:
        """From a step of that `length` along the last direction, and the gradients at its ends."""
        step, change = step.ravel(), (after - before).ravel()
        if (product := ddot(step, change)) > 0:
            self.pairs.append((step, change, product))
            best_length = -length * ddot(step, before.ravel()) / product
            self.scale *= min(max(best_length, 0.1), 4) ** E['A']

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


class _Schedule:
    """When to pay for a Hessian, and which. It waits until passes have cost about as much, in case few more are needed."""

    def __init__(self, ladder: list[Rung]) -> None:
        self.ladder, self.level = ladder, 0
        self.on_level = self.since_renewal = 0  # passes
        self.drift = 0.0  # of a typical margin, since the renewal

    @property
    def rung(self) -> Rung:
        return self.ladder[self.level]

    @property
    def exhausted(self) -> bool:
        return self.level + 1 == len(self.ladder) and self.on_level > 20 + 8 * self.rung.passes

    def next_pass(self, forecast: _Forecast, tol: float) -> Rung:
        self.on_level, self.since_renewal = self.on_level + 1, self.since_renewal + 1
        self.drift += forecast.sizes[-1]
        left = math.log(tol / forecast.error()) / math.log(forecast.rate)
        stale, better = self.drift > E['STALE'], self.ladder[self.level + 1 :][:1]
        slow = forecast.rate > _FAST and (self.rung.curvature is Curvature.MOMENTS or not stale)
        if slow and better and self.on_level > 2 + better[0].passes * E['UP'] and left > 2 + better[0].passes * E['LEFT']:
            self.level, self.on_level = self.level + 1, 0
        elif not (stale and self.since_renewal >= self.rung.passes * E['RE'] and left > 2 + self.rung.passes * E['LEFT']):
            return _PLAIN
        self.since_renewal, self.drift = 0, 0.0
        return self.rung


def minimise(objective: Objective, theta: Floats, ladder: list[Rung], settings: Settings, alone: bool) -> Solution:
    """Run from `theta`, climbing the ladder as needed. Unless `alone`, give up where Newton's would do better."""
    schedule, forecast, separation = _Schedule(ladder), _Forecast(), SeparationTest(objective)
    memory, measured = _Memory(20 if objective.size < 10_000 else E['MEM']), False
    point = objective.start(theta, schedule.rung.curvature, schedule.rung.every)
    solution = Solution(theta, False, [])
    while len(solution.history) < settings.max_iter and (alone or not schedule.exhausted):
        if point.hessian.size:
            memory.renew(_factor(objective, point, schedule.rung.curvature, damping=1e-10 if alone else 0.0))
            if memory.factor.pivot <= (0 if alone else rules.TRUSTED_PIVOT):
                break
        direction = memory.step(point.gradient)
        size = math.sqrt(max(0.0, -ddot(point.gradient.ravel(), direction.ravel())) / max(point.value, 1e-300))
        forecast.sizes.append(size)
        if size == 0 or (measured and forecast.error() <= settings.tol):
            solution.theta, solution.converged = point.theta + direction, True
            break
        rung = schedule.next_pass(forecast, settings.tol)
        measured = forecast.error(1) <= 8 * settings.tol  # it slows a pass, so only near the end
        found = search(functools.partial(_trial, objective, rung, measured), point, direction)
        if found is None:
            break
        trial, length = found
        if measured:
            forecast.reach = trial.movement / (length * size)
        memory.learn(direction if length == 1 else length * direction, length, point.gradient, trial.gradient)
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
