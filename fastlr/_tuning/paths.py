"""What `logistic_path` and cross-validation share: the grid of C, and the fits along it."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastlr._data.local import LocalData
from fastlr._inputs import numbers, penalties
from fastlr._inputs.training import Training
from fastlr._kernels import Floats
from fastlr._outputs.findings import Finding, findings_of
from fastlr._solvers.objective import Settings, Solution
from fastlr._solvers.penalised import routes

_LEAST_L1_RATIO = 1e-3  # for the top of the grid, since no ridge zeroes a coefficient
_DEPTH = 1e-3  # of a grid that has no `min_ratio`, for the lasso on standardised columns
_MOST_VALUES = 10_000


def checked_Cs(Cs: Any) -> int | Floats:
    """A count, or the values."""
    if isinstance(Cs, Integral):
        if (count := numbers.whole_number(Cs, "Cs", 1)) > _MOST_VALUES:
            raise ValueError(f"Cs={count} asks for a grid of over {_MOST_VALUES:,} values. For one C, pass [{count}].")
        return count
    values = numbers.real_array(Cs, "Cs").astype(np.float64)
    if values.ndim != 1 or not values.size:
        raise ValueError(f"Cs must be a whole number of values or a list of them, not {Cs!r}.")
    if not (values > 0).all():
        raise ValueError(f"Every value in Cs must be above 0, but one is {values[np.argmin(values > 0)]:g}.")
    return values


def checked_min_ratio(min_ratio: Any) -> float | None:
    if min_ratio is not None and numbers.positive_number(min_ratio, "min_ratio") >= 1:
        raise ValueError(f"min_ratio must be between 0 and 1, not {min_ratio}.")
    return None if min_ratio is None else float(min_ratio)


class Paths(NamedTuple):
    """All that is the same for each path of one call."""

    fitted_on: Training
    shape: penalties.Shape
    standardize: bool
    settings: Settings

    def scales(self, data: LocalData) -> Floats | float:
        return penalties.deviations(data) if self.standardize else 1.0

    def grid(self, Cs: int | Floats, l1_ratio: float, min_ratio: float | None, scales: Floats | float) -> Floats:
        if not isinstance(Cs, int):
            return Cs
        data, floored = self.fitted_on.data, max(l1_ratio, _LEAST_L1_RATIO)
        thresholds = routes.thresholds(data, self.shape.penalty(data, floored, scales))
        first = float(thresholds.max()) or 1.0  # if nothing is drawn away from zero, any grid will do
        if min_ratio is None:
            # Weak enough for the columns of typical spread, whatever their units. A ridge feels the units twice.
            spreads = penalties.deviations(data) / scales
            typical = np.median(spreads)
            last = _DEPTH * floored * (thresholds / spreads).max() / (l1_ratio / typical + (1 - l1_ratio) / typical**2)
            min_ratio = min(last / first or 1.0, _DEPTH * floored)
        return np.geomspace(1, 1 / min_ratio, Cs) / first

    def fit(self, data: LocalData, Cs: Floats, l1_ratio: float, scales: Floats | float) -> list[Solution]:
        """In the order of `Cs`, though they are solved from the strongest penalty down."""
        distinct, places = np.unique(Cs, return_inverse=True)
        strengths = 1 / np.maximum(distinct, 1 / penalties.MOST_STRENGTH)
        solutions = routes.path(data, self.shape.penalty(data, l1_ratio, scales), strengths, self.settings)
        self.settings.report(Cs.size - distinct.size)
        return [solutions[place] for place in places]

    def findings(self, solutions: Sequence[Solution], Cs: Floats, unconverged: type[Warning]) -> list[Finding]:
        """One of each kind, with the first C at which it arose."""
        found: dict[type[Warning], list[tuple[str, float]]] = {}
        for solution, C in zip(solutions, Cs.tolist(), strict=True):
            if solution.dependent or not solution.converged:
                context = (self.fitted_on, self.shape, 1 / C, self.settings.max_iter, unconverged)
                for message, category in findings_of(solution, *context):
                    found.setdefault(category, []).append((message, C))
        return [
            (f"{message} This arose in {1 + len(rest)} of {len(solutions)} fits, first at C={C:g}.", category)
            for category, ((message, C), *rest) in found.items()
        ]

    def coefficients(self, solutions: Sequence[Solution]) -> tuple[Floats, Floats]:
        """`coef_` and `intercept_` for each solution, stacked."""
        coefs, intercepts = zip(*(self.fitted_on.coefficients(solution.theta) for solution in solutions), strict=True)
        return np.array(coefs), np.array(intercepts)
