"""Penalty factors, bounds and standardising."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Data, NotFiniteError
from fastlr._inputs import levels, numbers
from fastlr._inputs.problem import Problem
from fastlr._kernels import Floats
from fastlr._models.families import family_for
from fastlr._models.penalty import Penalty

MOST_STRENGTH = 1e250
_NO_CHANCE = -1e30  # the intercept of a class with no weight, whose optimum is minus infinity


class Regulariser(NamedTuple):
    """Each column's penalty factor and bounds: the part of a penalty that does not depend on C or `l1_ratio`.

    A column with an infinite factor is left out of the fit. The factors and bounds are those of the other columns.
    """

    factors: Floats | float
    lower: Floats | float
    upper: Floats | float
    kept: NDArray[np.bool_] | None = None  # for each column of X, unless all are kept

    def narrowed(self, problem: Problem) -> Problem:
        """The problem without the columns that are left out. Messages name the others as in X."""
        if self.kept is None:
            return problem
        columns = np.flatnonzero(self.kept)
        names: list[Any] = [j if problem.names is None else problem.names[j] for j in columns.tolist()]
        return replace(problem, data=problem.data.subset(columns), names=names)

    def coefficients(self, narrowed: Problem, theta: Floats) -> tuple[Floats, Floats]:
        """`coef_` for all columns of X, and `intercept_`, from a fit to the narrowed data."""
        data, p = narrowed.data, narrowed.data.n_columns
        coef, intercept = theta[:, :p].copy(), theta[:, p].copy() if data.intercept else np.zeros(len(theta))
        if self.kept is not None:
            slopes, coef = coef, np.zeros((len(coef), self.kept.size))
            coef[:, self.kept] = slopes
        if (present := narrowed.present) is None:
            return coef, intercept
        all_coef, all_intercepts = np.zeros((present.size, coef.shape[1])), np.full(present.size, _NO_CHANCE)
        all_coef[present], all_intercepts[present] = coef, intercept
        return all_coef, all_intercepts

    def ridge(self, data: Data, strength: float) -> Floats:
        """The L2 penalty on each column and on the intercept, for a fit with no L1 penalty and no bound."""
        ridge = np.zeros(data.width)
        ridge[: data.n_columns] = strength * self.factors
        return ridge

    def held(self, data: Data, strength: float) -> NDArray[np.bool_]:
        """For each column, whether a penalty or a bound acts on it."""
        bounded = np.atleast_2d(np.isfinite(self.lower) | np.isfinite(self.upper)).any(axis=0)
        return np.broadcast_to(bounded | (strength * self.factors > 0), data.n_columns)

    def penalty(self, data: Data, l1_ratio: float, scales: Floats | float = 1.0) -> Penalty:
        """The whole penalty at a strength of 1. It acts on the coefficients times `scales`."""
        sized = self.factors * scales
        l1, ridge = l1_ratio * sized, (1 - l1_ratio) * sized * scales
        return Penalty.on((data.outputs, data.width), data.n_columns, l1, ridge, self.lower, self.upper)


def read(problem: Problem, penalty_factor: Any, bounds: Any) -> Regulariser:
    """Check `penalty_factor` and `bounds` against the problem's columns and classes."""
    limits: Any = (-math.inf, math.inf) if bounds is None else _bounds(problem, bounds)
    if penalty_factor is None:
        return Regulariser(1.0, *limits)
    factors = numbers.vector(
        _by_term(penalty_factor, problem), "penalty_factor", problem.data.n_columns, _each(problem)
    )
    advice, kept = "Penalty factors must not be negative: use 0 to leave a column unpenalised.", factors != math.inf
    numbers.require_within(np.where(kept, factors, 0), "penalty_factor", math.inf, advice)
    if kept.all():
        return Regulariser(factors, *limits)
    if not (kept.any() or problem.data.intercept):
        raise ValueError("Every penalty_factor is infinite and there is no intercept, which leaves nothing to fit.")
    lower, upper = limits
    if bounds is None:
        return Regulariser(factors[kept], lower, upper, kept)
    for column in np.flatnonzero(~kept & ((lower > 0) | (upper < 0)).any(axis=0))[:1]:
        raise ValueError(
            f"An infinite penalty_factor holds column {_name(problem, column)} at 0, which its bounds forbid. Make "
            "the factor finite, or widen the bounds."
        )
    return Regulariser(factors[kept], lower[:, kept], upper[:, kept], kept)


def _name(problem: Problem, column: int) -> str:
    return str(column) if problem.names is None else repr(problem.names[column])


def _each(problem: Problem) -> str:
    """What an argument needs one value for, in an error."""
    known = problem.features.levels
    return "column of X" if known is None else f"term, or else {len(known)}, one for each column of X"


def _by_term(value: Any, problem: Problem) -> Any:
    """Values in the order of the coefficients. One for a category serves all its levels."""
    names, known = problem.features
    value = _in_order(_in_order(value, problem.names), None if known is None else names)
    if known is None or (array := np.asarray(value, object)).shape[-1:] != (len(known),):
        return value
    return array.repeat(levels.sizes(known), axis=-1).tolist()


def _in_order(value: Any, names: list[Any] | None) -> Any:
    """A series that is indexed by these names, in their order. Anything else is returned as it is."""
    if names is not None and hasattr(value, "iloc") and value.ndim == 1 and set(value.index) == set(names):
        return value.loc[names] if value.index.is_unique else value
    return value


def ratio(value: Any, name: str = "l1_ratio") -> float:
    share = numbers.positive_number(value, name, zero=True)
    if share > 1:
        raise ValueError(f"{name} must be from 0 to 1, not {share}.")
    return share


def _bounds(problem: Problem, bounds: Any) -> tuple[Floats, Floats]:
    if not isinstance(bounds, tuple | list | np.ndarray) or getattr(bounds, "ndim", 1) == 0 or len(bounds) != 2:
        raise ValueError(
            "bounds must be a pair (lower, upper), each None, a number or one number for each column of X. For a pair "
            "for each column, pass tuple(zip(*pairs))."
        )
    coef_shape = (family_for(problem.response.classes.size).outputs, problem.data.n_columns)
    lower, upper = (_by_term(side, problem) for side in bounds)
    lower = _side(lower, "lower", -math.inf, coef_shape, _each(problem))
    upper = _side(upper, "upper", math.inf, coef_shape, _each(problem))
    for row, column in np.argwhere((lower > upper) | (lower == math.inf) | (upper == -math.inf))[:1]:
        name = _name(problem, column)
        raise ValueError(
            f"bounds leave no value for column {name}: its lower bound is {lower[row, column]:g} and its upper bound "
            f"{upper[row, column]:g}. Pass (lower, upper), with each lower bound at most its upper one."
        )
    return lower[problem.fitted_classes], upper[problem.fitted_classes]


def _side(value: Any, side: str, open_end: float, coef_shape: tuple[int, int], each: str) -> Floats:
    if value is None or isinstance(value, list | tuple):
        value = open_end if value is None else [open_end if item is None else item for item in value]
    array = numbers.real_array(value, f"The {side} side of bounds").astype(np.float64)
    if array.shape not in ((), (1,), coef_shape[1:], coef_shape):
        raise ValueError(
            f"The {side} side of bounds has shape {array.shape}, but needs one number, {coef_shape[1]} (one for each "
            f"{each}), or the shape of coef_, {coef_shape}. The intercept has no bounds."
        )
    if np.isnan(array).any():
        raise ValueError(f"The {side} side of bounds contains NaN. Use {open_end} for no bound.")
    return np.broadcast_to(array, coef_shape)


def deviations(data: Data) -> Floats:
    """The columns' weighted standard deviations, with divisor `sum(w)` as in glmnet; 1 for a constant column."""
    with np.errstate(all="ignore"):
        means, squares = data.with_intercept().centred().moments()[:, :-1] / data.totals.weight
        if not np.isfinite(squares.sum()):
            raise NotFiniteError
        variances = squares - means**2
        return np.sqrt(np.where(variances > 1e-13 * squares, variances, 1.0))
