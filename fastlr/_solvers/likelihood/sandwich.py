"""Covariances that do not trust the model. Scores are whitened before their products, so that no digits cancel.

Each function takes centred data, and gives the root of the HC0 covariance. If that is singular, it also gives the root
of the part of the model's covariance that the scores cannot see, since the fit has made them zero.
"""

from functools import partial
from typing import Any

import numpy as np

from fastlr._data import Data, scores
from fastlr._kernels import Floats
from fastlr._solvers.estimate import Estimate
from fastlr._solvers.shifts import shifted, shifted_root


def by_row(data: Data, estimate: Estimate, trials: Any) -> tuple[Floats, Floats | None]:
    """A row of several trials has no residual if it has a parameter to itself."""
    theta, root = shifted(estimate.theta, data.shift), shifted_root(estimate.root, data.shift)
    half, null = _split(data.sum_blocks(partial(scores.score_products, theta=theta, root=root), trials), 1e-12)
    return estimate.root @ half, estimate.root @ null if null.size else None


def clustered(data: Data, estimate: Estimate, groups: Any, numbers: Any, count: int) -> tuple[Floats, Floats | None]:
    """`groups` and `numbers` give each row's cluster, for `sum_groups` and for `sum_blocks`."""
    theta, root = shifted(estimate.theta, data.shift), shifted_root(estimate.root, data.shift)
    sums = data.sum_groups(partial(scores.scores, theta=theta, root=root), groups, (count, root.shape[1]))
    half, null = _split(sums.T @ sums, 1e-8)
    if not null.size:
        return estimate.root @ half, None
    from scipy.linalg import eigh

    # Few clusters leave directions without a score by chance, which does no harm to a single error. The unseen ones
    # have all their information in one cluster. Give each cluster its own tag: those are the directions whose tag, as
    # weighted by that information, has no variance, and they are among the eigenvectors of its mean.
    whole, tags, squares = data.sum_blocks(partial(scores.tagged_information, theta=theta, root=root @ null), numbers)
    means, directions = eigh(tags, whole)
    confined = (directions * (squares @ directions)).sum(axis=0) - means**2 < 1e-10
    return estimate.root @ half, estimate.root @ null @ (directions * confined)


def _split(middle: Floats, tolerance: float) -> tuple[Floats, Floats]:
    """A root of the sandwich's middle, which is about the identity if the model holds, and its null space."""
    values, vectors = np.linalg.eigh(middle)
    half = vectors * np.sqrt(np.where(values > 1e-14 * values.max(initial=0), values, 0))
    return half, vectors[:, values < tolerance * values.max(initial=1)]
