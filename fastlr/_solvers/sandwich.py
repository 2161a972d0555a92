"""Covariances that do not trust the model. Scores are whitened before their products, so that no digits cancel."""

from functools import partial
from typing import Any

import numpy as np

from fastlr._data import Data, measures
from fastlr._kernels import Floats
from fastlr._solvers.estimate import Estimate, shifted_root
from fastlr._solvers.objective import shifted


def robust_root(data: Data, estimate: Estimate, trials: Any, groups: Any, n_groups: int) -> Floats:
    """The root of the HC0 covariance, clustered if there are groups, on centred data."""
    bound = {"theta": shifted(estimate.theta, data.shift), "root": shifted_root(estimate.root, data.shift)}
    if n_groups:
        sums = data.group_totals(partial(measures.scores, **bound), groups, (n_groups, estimate.root.shape[1]))
        middle = sums.T @ sums
    else:
        middle = data.total(partial(measures.score_products, **bound), trials)
    values, vectors = np.linalg.eigh(middle)
    return estimate.root @ (vectors * np.sqrt(np.maximum(values, 0)))
