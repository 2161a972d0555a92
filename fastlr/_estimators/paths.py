"""What `logistic_path` and cross-validation share: the grid of C, and the fits along it."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from fastlr._inputs import numbers, penalties
from fastlr._inputs.problem import Problem
from fastlr._kernels import Floats
from fastlr._models.families import BINARY, family_for
from fastlr._models.penalty import Penalty
from fastlr._results.findings import findings_of
from fastlr._results.messages import Finding
from fastlr._solvers.objective import Settings, Solution
from fastlr._solvers.proximal import routes

Fitter = Callable[[Floats], list[Solution]]  # from values of C

_LEAST_L1_RATIO = 1e-3  # for the top of the grid, since no ridge zeroes a coefficient
_DEPTH = 1e-3  # of a grid that has no `min_ratio`, for the lasso on standardised columns
_SMALL = 10  # a column is in play once those of this many times its spread are nearly unpenalised
_MOST_VALUES = 10_000


def checked_Cs(Cs: Any) -> int | Floats:
    """The number of values of C that are wanted, or the values themselves."""
    values = count_or_values(Cs, "Cs")
    if not isinstance(values, int) and not (values > 0).all():
        raise ValueError(f"Every value in Cs must be above 0, but one is {values[np.argmin(values > 0)]:g}.")
    return values


def count_or_values(given: Any, name: str) -> int | Floats:
    if isinstance(given, Integral):
        if (count := numbers.whole_number(given, name, 1)) > _MOST_VALUES:
            raise ValueError(
                f"{name}={count} asks for a grid of over {_MOST_VALUES:,} values. For one {name[:-1]}, pass [{count}]."
            )
        return count
    values = numbers.real_array(given, name).astype(np.float64)
    if values.ndim != 1 or not values.size:
        raise ValueError(f"{name} must be a whole number of values or a list of them, not {given!r}.")
    return values


def checked_min_ratio(min_ratio: Any) -> float | None:
    if min_ratio is not None and numbers.positive_number(min_ratio, "min_ratio") >= 1:
        raise ValueError(f"min_ratio must be between 0 and 1, not {min_ratio}.")
    return None if min_ratio is None else float(min_ratio)


@dataclass(frozen=True)
class Paths:
    """The paths on one set of rows. `problem` lacks the columns that `regulariser` leaves out."""

    problem: Problem
    regulariser: penalties.Regulariser
    standardize: bool
    settings: Settings

    @cached_property
    def scales(self) -> Floats | float:
        """What each coefficient is multiplied by before it is penalised."""
        return penalties.deviations(self.problem.data) if self.standardize else 1.0

    @cached_property
    def spreads(self) -> Floats:
        """The columns' standard deviations, in the units in which they are penalised."""
        return penalties.deviations(self.problem.data) / self.scales

    def grid(self, Cs: int | Floats, l1_ratio: float, min_ratio: float | None) -> Floats:
        """The values of C. For a count they are geometric, from the weakest penalty that zeroes every coefficient."""
        if not isinstance(Cs, int):
            return Cs
        floored, thresholds = max(l1_ratio, _LEAST_L1_RATIO), self._thresholds(l1_ratio)
        first = float(thresholds.max(initial=0))
        if not first:  # nothing is drawn away from zero, so any grid will do
            return np.geomspace(1, 1 / (min_ratio or _DEPTH * floored), Cs)
        if min_ratio is None:
            last = self._freeing(float(np.median(self.spreads)), l1_ratio, thresholds)
            min_ratio = min(last / first or 1.0, _DEPTH * floored)
        return np.geomspace(1, 1 / min_ratio, Cs) / first

    def strength_for_small_columns(self, l1_ratio: float) -> float:
        """A `1 / C` at which even the column in the smallest units is in play, or infinity if any grid reaches one."""
        if not self.spreads.size or (spread := _SMALL * self.spreads.min()) >= np.median(self.spreads):
            return np.inf
        return self._freeing(spread, l1_ratio, self._thresholds(l1_ratio)) or np.inf

    def _thresholds(self, l1_ratio: float) -> Floats:
        return routes.thresholds(self.problem.data, self.penalty(max(l1_ratio, _LEAST_L1_RATIO)))

    def _freeing(self, spread: float, l1_ratio: float, thresholds: Floats) -> float:
        """The `1 / C` that leaves columns of this spread nearly unpenalised. A ridge feels the units twice."""
        standard = _DEPTH * max(l1_ratio, _LEAST_L1_RATIO) * (thresholds / self.spreads).max()
        return float(standard * spread**2 / (l1_ratio * spread + (1 - l1_ratio)))

    def fit(self, Cs: Floats, l1_ratio: float) -> list[Solution]:
        """The solutions in the order of `Cs`, though they are solved from the strongest penalty down."""
        distinct, places = np.unique(Cs, return_inverse=True)
        solutions = routes.path(self.problem.data, self.penalty(l1_ratio), _strengths(distinct), self.settings)
        self.settings.report(Cs.size - distinct.size)
        return [solutions[place] for place in places]

    def follow(self, Cs: Floats, l1_ratio: float) -> Fitter:
        """A function that fits the next few of the rising, finite `Cs`. The caller keeps BLAS on one thread."""
        quiet = Settings(self.settings.tol, self.settings.max_iter)
        solutions = routes.follow(self.problem.data, self.penalty(l1_ratio), _strengths(Cs), quiet)
        return lambda some: list(itertools.islice(solutions, some.size))

    def ridge_fits(self, greatest: float, tol: float) -> Fitter:
        """As `follow`, for a smooth ridge at any values of C up to the `greatest`, in any order."""
        fit = routes.ridge_fits(self.problem.data, self.penalty(0.0), float(_strengths(np.array(greatest))))
        return lambda Cs: [fit(strength, Settings(tol, self.settings.max_iter)) for strength in _strengths(Cs).tolist()]

    def mean_loss(self, solution: Solution, C: float, l1_ratio: float) -> float:
        """On the training rows. It is the objective less the penalty, which saves a pass unless there was no step."""
        data, penalty, theta = self.problem.data, self.penalty(l1_ratio), solution.theta
        if not solution.history:
            return data.evaluate(theta).loss / data.totals.weight
        size = np.vdot(penalty.l1, abs(theta)) + np.vdot(penalty.ridge * theta, theta) / 2
        return float(solution.history[-1] - size * _strengths(np.array(C))) / data.totals.weight

    def refined(self, solution: Solution, C: float, l1_ratio: float) -> Solution:
        """The same fit to two more digits, so that weights and repeated rows agree to eight."""
        if not solution.converged or solution.dependent:
            return solution
        finer, strength = Settings(self.settings.tol / 100, self.settings.max_iter), float(_strengths(np.array(C)))
        better = routes.solve(self.problem.data, self.penalty(l1_ratio), strength, finer, solution.theta)
        return replace(solution, theta=better.theta) if better.converged else solution

    def findings(self, solutions: Sequence[Solution], Cs: Floats, unconverged: type[Warning]) -> list[Finding]:
        """What to warn of: one finding of each kind, with the first C at which it arose."""
        found: dict[type[Warning], list[tuple[str, float]]] = {}
        for solution, C in zip(solutions, Cs.tolist(), strict=True):
            if solution.dependent or not solution.converged:
                context = (self.problem, self.regulariser, 1 / C, self.settings.max_iter, unconverged)
                for message, category in findings_of(solution, *context):
                    found.setdefault(category, []).append((message, C))
        return [
            (f"{message} This arose in {1 + len(rest)} of {len(solutions)} fits, first at C={C:g}.", category)
            for category, ((message, C), *rest) in found.items()
        ]

    def coefficients(self, solutions: Sequence[Solution]) -> tuple[Floats, Floats]:
        """`coef_` and `intercept_` for each solution, stacked."""
        coefs, intercepts = zip(
            *(self.regulariser.coefficients(self.problem, fit.theta) for fit in solutions), strict=True
        )
        return np.array(coefs), np.array(intercepts)

    def fields(self, whole: Problem, solutions: Sequence[Solution], Cs: Floats, l1_ratio: float) -> dict[str, Any]:
        """The fields of a `LogisticPath` for these solutions. The `whole` problem has all the columns of X."""
        (coef, intercept), classes = self.coefficients(solutions), whole.response.classes
        if family_for(classes.size) == BINARY:
            coef, intercept = coef[:, 0], intercept[:, 0]
        return {
            "Cs": Cs,
            "l1_ratio": l1_ratio,
            "coef": coef,
            "intercept": intercept,
            "classes": classes,
            "feature_names": whole.features.names,
            "levels": whole.features.levels,
            "has_offset": whole.has_offset,
            "converged": np.array([solution.converged for solution in solutions], bool),
            "n_iter": np.array([len(solution.history) for solution in solutions], np.int32),
        }

    def penalty(self, l1_ratio: float) -> Penalty:
        return self.regulariser.penalty(self.problem.data, l1_ratio, self.scales)


def _strengths(Cs: Floats) -> Floats:
    return 1 / np.maximum(Cs, 1 / penalties.MOST_STRENGTH)
