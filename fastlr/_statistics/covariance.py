"""A fit's covariance, and which errors it can give."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlr._data import Data
from fastlr._inputs.clusters import TooFewUnitsError
from fastlr._inputs.problem import Problem, Response
from fastlr._kernels import Floats
from fastlr._solvers.estimate import Estimate

_MOST_UNSEEN = 0.1  # of a variance. A sandwich that misses less has an error that is within about 5%.
_ROUNDING = 1e-6  # of the model's error

Roots = tuple[Floats | None, Floats | None, Floats | None]  # `robust`, `unseen` and `excess`


class Covariance(NamedTuple):
    """Each part is a root, with a row for each parameter: the covariance is `root @ root.T`, less any `excess`."""

    model: Floats
    robust: Floats | None
    unseen: Floats | None  # if the sandwich is singular, the part of `model` that the scores say nothing about
    n_obs: float
    df: float = math.inf  # of the Student's t that tests and intervals use; infinite for the normal distribution
    excess: Floats | None = None  # multiway clustering subtracts, and can leave directions of negative variance

    @classmethod
    def of(cls, cov: str, estimate: Estimate, response: Response, roots: Roots) -> "Covariance":
        df = math.inf
        if cov in ("cluster", "survey"):
            df = (response.n_groups or response.n_obs) - (response.n_strata or 1)
        elif cov == "quasi":
            df = _residual_df(estimate, response)
        return cls(estimate.root, roots[0], roots[1], response.n_obs, df, roots[2])

    @property
    def root(self) -> Floats:
        return self.model if self.robust is None else self.robust

    def std_err(self) -> Floats:
        """The errors of the parameters themselves."""
        return self.errors(lambda root: np.sqrt(np.vecdot(root, root)))

    def errors(self, under: Callable[[Floats], Floats]) -> Floats:
        """The errors of some quantities, or NaN where there is no estimate. `under(root)` is theirs for any root."""
        return self.estimable(under(self.root), under)

    def estimable(self, found: Floats, under: Callable[[Floats], Floats]) -> Floats:
        """`errors`, for a caller that has already `found` those under `root`."""
        if self.excess is not None:
            with np.errstate(invalid="ignore"):
                found = np.sqrt(found**2 - under(self.excess) ** 2)
        if self.unseen is None:
            return found
        model = under(self.model)
        vanished = found < _ROUNDING * min(1, math.sqrt(self.n_obs)) * model  # tiny weights inflate only the model's
        return np.where(vanished | (under(self.unseen) > math.sqrt(_MOST_UNSEEN) * model), np.nan, found)


def roots(cov: str, estimate: Estimate, rows: Problem, remaining: Data) -> Roots:
    """For any `cov` but "model". `remaining` holds the rows that are not separated."""
    from fastlr._statistics import sandwich

    data = remaining.centred() if remaining.totals.rows else remaining  # complete separation leaves none to centre on
    response, layout, middle = rows.response, rows.clusters, sandwich.Middle(data, estimate)
    n, k = response.n_obs, estimate.rank
    if layout and layout.ways:
        return middle.clustered(rows.groups, rows.group_numbers, layout.ways, layout.strata)
    if layout:
        return middle.stratified(rows.groups, rows.group_numbers, layout.sizes)
    spare = _residual_df(estimate, response) if cov == "quasi" else spare_rows(cov, n, k)
    if spare <= 0:
        message = f"cov={cov!r} needs more observations than parameters, but has {n:g} and {k}. Use cov='HC0'."
        raise TooFewUnitsError(message)
    if cov == "quasi":
        return middle.dispersed(spare)
    return middle.by_row(None if response.rows_are_observations else rows.trials, n / spare, cov == "HC3")


def spare_rows(cov: str, n: Any, parameters: int) -> Any:
    """A sandwich of `n` single observations is HC0, or HC3, times `n` over this."""
    return n - {"HC1": parameters, "survey": 1}.get(cov, 0)


def _residual_df(estimate: Estimate, response: Response) -> float:
    """Each observation has a free residual for every class after the first."""
    return response.n_obs * len(estimate.theta) - estimate.rank
