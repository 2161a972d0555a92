"""A fit's covariance, and which errors it can give."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastlr._data import Data, blas
from fastlr._data.local.matched import MatchedData
from fastlr._inputs.clusters import TooFewUnitsError
from fastlr._inputs.problem import Problem, Response
from fastlr._kernels import Floats
from fastlr._models.ordinal import Ordinal
from fastlr._solvers.estimate import Estimate
from fastlr._statistics import sandwich

MOST_UNSEEN = 0.1  # of a variance. A sandwich that misses less has an error that is within about 5%.
_ROUNDING = 1e-6  # of the model's error


class Covariance(NamedTuple):
    """The covariance is `root @ root.T`, less the same product of any `excess`. Roots have a row for each parameter."""

    kind: str  # the user's `cov`
    n_obs: float
    df: float  # of the Student's t that tests and intervals use; infinite for the normal distribution
    model: Floats  # the root of the inverse information
    robust: Floats | None = None  # the root of the sandwich
    unseen: Floats | None = None  # if the sandwich is singular, the part of `model` that the scores say nothing about
    excess: Floats | None = None  # multiway clustering subtracts, and can leave directions of negative variance

    @classmethod
    def of(cls, kind: str, estimate: Estimate, response: Response, *roots: Floats | None) -> "Covariance":
        """Any kind but "model" needs its `roots`, in the order of the fields."""
        df = math.inf
        if kind in ("cluster", "survey"):
            df = (response.n_groups or response.n_obs) - (response.n_strata or 1)
        elif kind == "quasi":
            df = residual_df(estimate, response)
        return cls(kind, response.n_obs, df, estimate.root, *roots)

    @property
    def has_gaps(self) -> bool:
        """Whether something that has an estimate could be without an error."""
        return self.unseen is not None or self.excess is not None

    @property
    def root(self) -> Floats:
        return self.model if self.robust is None else self.robust

    @property
    def is_design_based(self) -> bool:
        """Whether it comes from the spread between clusters, or between a survey's rows, whose number sets `df`."""
        return self.kind in ("cluster", "survey")

    def of_combinations(self, matrix: Floats) -> Floats:
        """The covariance of some combinations of the parameters, one in each row."""
        spread = matrix @ self.root
        excess = matrix[:, :0] if self.excess is None else matrix @ self.excess
        return spread @ spread.T - excess @ excess.T

    def std_err(self) -> Floats:
        """The errors of the parameters themselves."""
        return self.errors(lambda root: np.sqrt(np.vecdot(root, root)))

    def errors(self, under: Callable[[Floats], Floats], found: Floats | None = None) -> Floats:
        """The errors of some quantities, or NaN where there is no estimate.

        `under(root)` gives their errors for any root. The caller may have `found` those for `self.root` already.
        """
        found = under(self.root) if found is None else found
        if self.excess is not None:
            with np.errstate(invalid="ignore"):
                found = np.sqrt(found**2 - under(self.excess) ** 2)
        if self.unseen is None:
            return found
        model = under(self.model)
        vanished = found < _ROUNDING * min(1, math.sqrt(self.n_obs)) * model  # tiny weights inflate only the model's
        return np.where(vanished | (under(self.unseen) > math.sqrt(MOST_UNSEEN) * model), np.nan, found)


def find(cov: str, estimate: Estimate, rows: Problem, remaining: Data) -> Covariance:
    """The covariance of the kind that `cov` names. `remaining` holds the rows that are not separated."""
    if cov == "model":
        return Covariance.of(cov, estimate, rows.response)
    with blas.one_thread(estimate.theta.size, rows.data.n_rows):
        if isinstance(remaining, MatchedData):
            rows, remaining = _as_independent(rows, remaining, estimate.theta)
        found = Covariance.of(cov, estimate, rows.response, *_roots(cov, estimate, rows, remaining))
    if isinstance(family := estimate.family, Ordinal) and family.many_levels:
        # The model's root gives the slopes' sandwich, but not the cuts'.
        unseen = np.zeros((len(found.model), 1)) if found.unseen is None else found.unseen
        own = np.linalg.norm(found.model, axis=1) * (np.arange(len(unseen)) >= rows.data.n_columns)
        return found._replace(unseen=np.column_stack([unseen, 1e6 * own]))
    return found


def _as_independent(rows: Problem, remaining: MatchedData, theta: Floats) -> tuple[Problem, Data]:
    """Rows of two classes with the scores of the remaining ones, and a problem that has their clusters."""
    assert isinstance(rows.data, MatchedData)
    cells = np.zeros(rows.data.rows.max() + 1)
    cells[rows.data.rows] = rows.groups
    cells = cells[remaining.rows]
    return replace(rows, groups=cells, group_numbers=cells), remaining.independent(theta)


def _roots(cov: str, estimate: Estimate, rows: Problem, remaining: Data) -> sandwich.Roots:
    data = remaining.centred() if remaining.totals.rows else remaining  # complete separation leaves none to centre on
    response, layout, middle = rows.response, rows.clusters, sandwich.Middle(data, estimate)
    n, k = response.n_obs, estimate.rank
    if layout and layout.ways:
        return middle.clustered(rows.groups, rows.group_numbers, layout)
    if layout:
        return middle.stratified(rows.groups, rows.group_numbers, layout.sizes)
    spare = residual_df(estimate, response) if cov == "quasi" else spare_rows(cov, n, k)
    if spare <= 0:
        message = f"cov={cov!r} needs more observations than parameters, but has {n:g} and {k}. Use cov='HC0'."
        raise TooFewUnitsError(message)
    if cov == "quasi":
        return middle.dispersed(spare)
    return middle.by_row(None if response.rows_are_observations else rows.trials, n / spare, cov == "HC3")


def spare_rows(cov: str, n: Any, parameters: int) -> Any:
    """The divisor in the small-sample factor `n / spare_rows`, by which a sandwich of single rows is multiplied."""
    return n - {"HC1": parameters, "survey": 1}.get(cov, 0)


def residual_df(estimate: Estimate, response: Response) -> float:
    """Each observation has a free residual for every class after the first."""
    return response.n_obs * (estimate.family.classes - 1) - estimate.rank
