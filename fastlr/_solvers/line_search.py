"""Backtracking along a direction."""

from collections.abc import Callable

import numpy as np

from fastlr._kernels import Floats, rules
from fastlr._solvers.objective import Point


def search(
    evaluate: Callable[[Floats, Floats], Point],
    point: Point,
    direction: Floats,
    settles: Callable[[Point], bool] = lambda trial: False,
) -> tuple[Point, float] | None:
    """The first acceptable point and its share of the direction, or None. A full step that `settles` needs no test."""
    decrement = -float(np.vdot(point.gradient, direction))
    length = rules.first_length(point.value, decrement)
    for _ in range(rules.MOST_TRIALS):
        step = direction if length == 1 else length * direction
        trial = evaluate(point.theta + step, step)
        ends = (point.value, trial.value, -length * decrement, float(np.vdot(trial.gradient, step)))
        if rules.accepts(*ends) or (length == 1 and trial.value < np.inf and settles(trial)):
            return trial, length
        length *= rules.shorter(*ends)
    return None
