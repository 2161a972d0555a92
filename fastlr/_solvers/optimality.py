"""The test on which every route ends, for any data. `_kernels.optimality` says what it is."""

import numpy as np

from fastlr._data import Data
from fastlr._kernels import Floats, optimality
from fastlr._solvers.objective import Objective, Point


def met(data: Data, theta: Floats, demands: Floats) -> bool:
    """Whether the rows at `theta` meet every parameter's demand."""
    return bool((data.term_sums(theta, demands) >= demands).all())


def holds(objective: Objective, point: Point, tol: float) -> bool:
    """The test under a ridge or no penalty."""
    ridge, theta = objective.ridge, point.theta
    pull = optimality.ridge_pull(ridge, theta, float(np.vdot(ridge * theta, theta)) / theta.size)
    return met(objective.data, theta, optimality.demand(point.gradient, pull, tol))
