"""Backtracking along a direction."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fastlr._kernels import Floats, rules
from fastlr._solvers.objective import Point

Trial = TypeVar("Trial")


def backtrack(
    attempt: Callable[[float], tuple[Trial, float, float, float]],
    value: float,
    decrement: float,
    excused: Callable[[Trial, float], bool] = lambda trial, length: False,
) -> tuple[Trial, float] | None:
    """The first acceptable trial and its share of the direction, or None. One that is `excused` needs no test.

    `attempt(length)` gives a trial, the objective there, its slope along that step, and the step's movement.
    """
    length = rules.first_length(value, decrement)
    for _ in range(rules.MOST_TRIALS):
        trial, reached, slope, movement = attempt(length)
        ends = (value, reached, -length * decrement, slope, movement)
        if rules.accepts(*ends) or (reached < np.inf and excused(trial, length)):
            return trial, length
        length *= rules.shorter(*ends)
    return None


def search(
    evaluate: Callable[[Floats, Floats], Point],
    point: Point,
    direction: Floats,
    settles: Callable[[Point], bool] = lambda trial: False,
) -> tuple[Point, float] | None:
    """Backtrack on a ridge objective. A full step that `settles` the fit is taken without the usual test."""

    def attempt(length: float) -> tuple[Point, float, float, float]:
        step = direction if length == 1 else length * direction
        trial = evaluate(point.theta + step, step)
        return trial, trial.value, float(np.vdot(trial.gradient, step)), trial.movement

    decrement = -float(np.vdot(point.gradient, direction))
    return backtrack(attempt, point.value, decrement, lambda trial, length: length == 1 and settles(trial))
