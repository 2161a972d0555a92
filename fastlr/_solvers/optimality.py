"""The test on which every route ends, for any data. `_kernels.optimality` says what it is."""

import numpy as np

from fastlr._data import Data
from fastlr._kernels import Floats, optimality
from fastlr._solvers.objective import Objective, Point


def met(data: Data, theta: Floats, demands: Floats) -> bool:
    """Whether the rows at `theta` meet every parameter's demand."""
    return bool(demands.max(initial=0) <= 0 or (data.term_sums(theta, demands) >= demands).all())


def holds(objective: Objective, point: Point, tol: float, curvatures: Floats | float = 0.0) -> bool:
    """The test under a ridge or no penalty. Each output's total of the rows' `curvatures` may be known."""
    ridge, theta = objective.ridge, point.theta
    pull = optimality.ridge_pull(ridge, theta, float(np.vdot(ridge * theta, theta)) / theta.size)
    pull[:, objective.data.n_columns :] += curvatures
    return met(objective.data, theta, optimality.demand(point.gradient, pull, tol)[:, : objective.data.width])
