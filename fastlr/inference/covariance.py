"""A fit's covariance, and which errors it can give."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlr._kernels import Floats
from fastlr.inference.source import Source

COVARIANCES = ("model", "HC0", "HC1", "cluster")

_MOST_UNSEEN = 0.1  # of a variance. A sandwich that misses less has an error that is within about 5%.
_ROUNDING = 1e-6  # of the model's error


class Covariance(NamedTuple):
    """Each part is a root, with a row for each parameter: the covariance is `root @ root.T`."""

    model: Floats
    robust: Floats | None
    unseen: Floats | None  # if the sandwich is singular, the part of `model` that the scores say nothing about
    n_obs: float
    df: float = math.inf  # of the Student's t that tests and intervals use; infinite for the normal distribution

    @property
    def root(self) -> Floats:
        return self.model if self.robust is None else self.robust

    def errors(self, under: Callable[[Floats], Floats]) -> Floats:
        """The errors of some quantities, or NaN where there is no estimate. `under(root)` is theirs for any root."""
        return self.estimable(under(self.root), under)

    def estimable(self, found: Floats, under: Callable[[Floats], Floats]) -> Floats:
        """`errors`, for a caller that has already `found` those under `root`."""
        if self.unseen is None:
            return found
        model = under(self.model)
        vanished = found < _ROUNDING * min(1, math.sqrt(self.n_obs)) * model  # tiny weights inflate only the model's
        return np.where(vanished | (under(self.unseen) > math.sqrt(_MOST_UNSEEN) * model), np.nan, found)


def sandwich(source: Source, cov: str) -> tuple[Floats, Floats | None]:
    """The `robust` and `unseen` roots."""
    from fastlr._solvers.likelihood import sandwich

    rows, estimate, data = source.sample, source.estimate, source.remaining.centred()
    n, k, groups = rows.response.n_obs, estimate.rank, rows.response.n_groups
    if cov == "HC1" and n <= k:
        raise ValueError(f"cov='HC1' needs more observations than parameters, but has {n:g} and {k}. Use cov='HC0'.")
    if groups:
        root, unseen = sandwich.clustered(data, estimate, rows.groups, rows.group_numbers, groups)
    else:
        root, unseen = sandwich.by_row(data, estimate, rows.trials)
    return root * math.sqrt(n / (n - k) if cov == "HC1" else groups / (groups - 1) if groups else 1), unseen
