"""Covariances that do not trust the model. Scores are whitened before their products, so that no digits cancel."""

from functools import partial
from typing import Any

import numpy as np

from fastlr._data import Data, measures
from fastlr._kernels import Floats
from fastlr._solvers.estimate import Estimate
from fastlr._solvers.shifts import shifted, shifted_root


def robust_root(data: Data, estimate: Estimate, trials: Any, groups: Any, n_groups: int) -> Floats:
    """The root of the HC0 covariance, clustered if there are groups, on centred data."""
    theta, root = shifted(estimate.theta, data.shift), shifted_root(estimate.root, data.shift)
    if n_groups:
        sums = data.sum_groups(partial(measures.scores, theta=theta, root=root), groups, (n_groups, root.shape[1]))
        middle = sums.T @ sums
    else:
        middle = data.sum_blocks(partial(measures.score_products, theta=theta, root=root), trials)
    values, vectors = np.linalg.eigh(middle)
    return estimate.root @ (vectors * np.sqrt(np.maximum(values, 0)))
