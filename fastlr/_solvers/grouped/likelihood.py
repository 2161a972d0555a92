"""The loss of the sorted rows, and the line search on it. Parameters are the slopes and then each level's effect."""

from typing import NamedTuple

import numpy as np

from fastlr._kernels import ABSENT, Floats
from fastlr._kernels.grouped import loss
from fastlr._solvers.grouped.groups import Groups
from fastlr._solvers.line_search import backtrack


class Point(NamedTuple):
    """The slope, the movement and the setback are those of the step that led here."""

    theta: Floats
    value: float
    slope: float
    movement: float
    setback: float


class Likelihood:
    """It holds the rows' weighted residuals and curvatures at the last point that it evaluated."""

    def __init__(
        self, groups: Groups, X: Floats, y: Floats, weights: Floats, offset: Floats, ridges: Floats = ABSENT
    ) -> None:
        self.groups, self.X, self.y, self.weights, self.offset, self.ridges = groups, X, y, weights, offset, ridges
        self.residuals, self.curvatures = np.empty(groups.n), np.empty(groups.n)

    def at(self, theta: Floats, step: Floats = ABSENT) -> Point:
        starts, rows, out = self.groups.starts, (self.y, self.weights, self.offset), (self.residuals, self.curvatures)

        def visit(first: int, end: int) -> tuple[float, ...]:
            return loss.evaluate(starts[first], starts[end], self.groups.codes, self.X, rows, (theta, step), out)

        values, slopes, movements, setbacks = zip(*self.groups.map(visit), strict=True)
        value, slope = sum(values), sum(slopes)
        if self.ridges.size:
            pulls = self.ridges * theta
            value, slope = value + float(pulls @ theta) / 2, slope + (float(pulls @ step) if step.size else 0)
        return Point(theta, value, slope, max(movements), max(setbacks))

    def search(self, point: Point, step: Floats, decrement: float) -> tuple[Point, float]:
        """The next point along a step, and its share of that step, which is 0 if rounding hid any progress."""

        def attempt(length: float) -> tuple[Point, float, float, float]:
            part = step if length == 1 else length * step
            trial = self.at(point.theta + part, part)
            return trial, trial.value, trial.slope, trial.movement

        found = backtrack(attempt, point.value, decrement, lambda trial, length: length == 1 and trial.movement < 1e-3)
        return found or (self.at(point.theta), 0.0)

    def products(self, theta: Floats) -> Floats:
        """The margins, without the offset."""
        p = self.X.shape[1]
        return self.X @ theta[:p] + self.groups.factors.summed(theta[p:])

    def skews(self) -> Floats:
        """The derivative of each row's curvature by its margin."""
        chances = self.y - (self.residuals / self.weights if self.weights.size else self.residuals)
        chances -= 0.5
        chances *= self.curvatures
        return np.multiply(chances, -2, out=chances)


def forcing(norms: Floats, weight: float) -> Floats:
    """How much of a Newton step may be left unsolved. `weight` is the rows' whole curvature.

    The share shrinks with the typical move, so that the steps converge as fast as exact ones.
    """
    typical = norms / weight**0.5
    return np.asarray(norms * np.clip(typical, 1e-5, 0.03))
