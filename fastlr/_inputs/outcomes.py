"""The reader's first step: check y, the weights and the trials, and tally them. On Dask it runs on each chunk."""

from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from fastlr._inputs import columns, labels, numbers
from fastlr._inputs.arguments import Options, Vectors
from fastlr._inputs.columns import Categories
from fastlr._inputs.errors import RowError
from fastlr._inputs.labels import Encoded, Labels
from fastlr._kernels import ABSENT, Floats
from fastlr._models.families import family_for

Form = Literal["labels", "counts", "proportions"]  # what y holds

SWAPPED = "If the arguments are swapped, write logit(X, y): the predictors come first."
_FAILURE_AND_SUCCESS = np.arange(2)


class Outcome(NamedTuple):
    """The checked y, weights and trials of some rows. Absent weights and trials are empty."""

    form: Form
    classes: Labels  # for counts and proportions, 0 and 1
    y: Floats  # each row's number among the classes, or its share of successes
    weights: Floats
    trials: Floats = ABSENT

    @property
    def row_weights(self) -> Floats:
        """The weights times the trials."""
        if self.weights.size and self.trials.size:
            return self.weights * self.trials
        return self.trials if self.trials.size else self.weights


class Tally(NamedTuple):
    """Sums over an `Outcome`'s rows, which are all that the reader needs to know of them to set up a fit."""

    form: Form
    weighted: bool
    classes: Labels
    class_weights: Floats
    rows: int  # with weight
    weight: float  # of those rows, without their trials
    fractional: int = 0  # the number of weights that are not whole
    saturated_loss: float = 0.0
    log_choices: float = 0.0


def read(given: Vectors, n: int, options: Options, proportions: bool = False) -> Outcome:
    """Check the vectors of n rows. If y holds `proportions` and that was not said, it raises `ProportionsError`."""
    weights = numbers.unsummed_weights(given.weights, options.weights_name, n)
    if options.kind != "logit" and (proportions or given.trials is not None):
        raise ValueError(
            f"{options.kind}_logit needs a label in each row of y, not counts or proportions. Give each label a row."
        )
    if proportions:
        shares = numbers.require_within(numbers.vector(given.y, "y", n), "y", 1, "A proportion lies between 0 and 1.")
        return Outcome("proportions", _FAILURE_AND_SUCCESS, shares.copy(), weights)
    if given.trials is None:
        return Outcome("labels", *(_levels if options.kind == "ordinal" else _encoded)(given.y, n, options), weights)
    trials = _counts(np.full(n, given.trials) if isinstance(given.trials, Real) else given.trials, "trials", n)
    successes = _counts(given.y, "y", n, " With trials, y counts successes: for proportions, pass y * trials.")
    if (over := successes > trials).any():
        at = over.argmax()
        advice = f", but trials is {trials[at]:g}. y counts successes among them."
        raise RowError(f"y is {successes[at]:g} at position", at, advice)
    return Outcome("counts", _FAILURE_AND_SUCCESS, successes / np.maximum(trials, 1), weights, trials)


def _encoded(y: Any, n: int, options: Options) -> Encoded:
    if type(y) is not np.ndarray:
        if not options.classifier and columns.has_order(y := columns.alone(y)):
            columns.require_complete(y := columns.categories(y, "y"), "y")
            y = y.among(columns.ALL)
        if isinstance(y, Categories):
            return Encoded(np.array(y.levels, object), labels.label_vector(y.codes, n).astype(np.float64))
        if isinstance(y, Encoded):
            return y
    classes, _ = found = labels.encode(y := labels.label_vector(y, n))
    if classes.dtype == object and classes.size > 2 and not options.classifier:
        first, last = classes[[0, -1]]
        if isinstance(first, Decimal) and 0 <= first < last <= 1:  # a database's proportions, and not so many classes
            labels.require_whole(classes, y)
    return found


def _levels(y: Any, n: int, options: Options) -> Encoded:
    """The levels of an ordinal outcome, from the lowest. Any number is a level, whole or not."""
    listed = isinstance(y, Categories) or (type(y) is not np.ndarray and columns.has_order(columns.alone(y)))
    if not listed and (y := labels.label_vector(y, n)).dtype.kind == "f":
        return Encoded(*labels.distinct(numbers.require_finite(y, "y"), "y", np.float64))
    levels, codes = _encoded(y, n, options)
    if options.ordered:
        return Encoded(levels, codes)
    if isinstance(levels[0], str | bytes):
        raise ValueError(
            f"y holds text with no order, such as {levels.tolist()[0]!r}. List its levels from the lowest, in "
            "pd.Categorical(y, levels, ordered=True), in pl.Enum(levels), or as C(y, levels=[...]) in a formula."
        )
    levels, ranks = labels.distinct(levels, "y", np.float64) if listed else (levels, None)
    return Encoded(levels, codes if ranks is None else ranks[codes.astype(np.intp)])


def _counts(value: Any, name: str, n: int, advice: str = "") -> Floats:
    values = numbers.require_within(numbers.vector(value, name, n), name, np.inf, "A count cannot be negative.")
    whole = np.rint(values)
    if (off := np.abs(values - whole) > 1e-6 * np.maximum(whole, 1)).any():
        raise RowError(f"{name} is {values[off.argmax()]:g} at position", off.argmax(), f", but must be whole.{advice}")
    return whole


def tally(outcome: Outcome, options: Options) -> Tally:
    """Sum the rows."""
    form, classes, y, weights, trials = outcome
    weighted, constants = bool(weights.size), [0.0, 0.0]
    if form == "labels":
        class_weights = family_for(classes.size).class_weights(y, weights if weighted else None)
        if not weighted:
            return Tally(form, False, classes, class_weights, y.size, y.size)
        weight = sum(class_weights.tolist())
    else:
        weights = (weights if weighted else np.ones(y.size)) * (trials > 0 if trials.size else 1)
        with np.errstate(all="ignore"):  # weights that overflow are refused once they are all summed
            *totals, saturated_loss, log_choices = _binomial_sums(y, weights, trials)
            class_weights, weight, constants = np.array(totals), float(weights.sum()), [saturated_loss, log_choices]
    rows = int(np.count_nonzero(weights))
    if options.classifier:  # it never asks what the weights mean
        return Tally(form, weighted, classes, class_weights, rows, weight)
    off = weights - np.rint(weights)
    fractional = int(np.count_nonzero(off) and np.count_nonzero(np.abs(off) > 1e-12 * weights))  # 0.1 * 30 is whole
    return Tally(form, weighted, classes, class_weights, rows, weight, fractional, *constants)


def _binomial_sums(shares: Floats, weights: Floats, trials: Floats) -> list[float]:
    """The failures, the successes, the saturated loss and the log binomial coefficients.

    Without trials, each weight stands for its row's trials.
    """
    from scipy.special import gammaln, xlogy

    sizes, repeats = (trials, weights) if trials.size else (weights, np.ones(1))
    successes = np.rint(shares * sizes) if trials.size else shares * sizes
    failures = sizes - successes
    saturated = -xlogy(successes, shares) - xlogy(failures, 1 - shares)
    choices = gammaln(sizes + 1) - gammaln(successes + 1) - gammaln(failures + 1)
    return [float((repeats * values).sum()) for values in (failures, successes, saturated, choices)]


def n_columns(value: Any) -> int:
    """The number of columns in a matrix, a frame or a list of rows. A vector has one."""
    if isinstance(value, list | tuple):
        return len(value[0]) if value and isinstance(value[0], list | tuple | np.ndarray) and np.ndim(value[0]) else 1
    if hasattr(value, "columns"):
        return len(value.columns)
    return int(value.shape[1]) if getattr(value, "ndim", 1) == 2 else 1


def from_columns(X: Any, given: Vectors) -> Vectors:
    """Turn a y of several columns, which must be successes and failures, into successes and trials."""
    y = given.y
    if (count := n_columns(y)) != 2 or numbers.is_sparse(y):
        advice = SWAPPED if n_columns(X) == 1 else "For one-hot y, pass y.argmax(1), and for many fits use logit_many."
        raise ValueError(f"y has {count} columns, but must be a vector, or two columns of counts. {advice}")
    if given.trials is not None:
        raise ValueError("y has columns of successes and failures, which already give the trials. Leave trials= out.")
    if numbers.is_dask(y):
        successes, failures = (getattr(y, "iloc", y)[:, k] for k in range(2))
        return given._replace(y=successes, trials=successes.astype(np.float64) + failures)
    if looks_like_labels(X):
        raise ValueError(
            f"X is a vector of two values, and y has two columns. {SWAPPED} If y does hold successes and failures, "
            "pass X as a column, of shape (n, 1)."
        )
    try:
        both = numbers.real_array(y, "y")
        successes, failures = (_counts(column, "y", len(both)) for column in both.T)
    except (TypeError, ValueError) as error:
        advice = f" {SWAPPED}" * (n_columns(X) == 1)
        raise ValueError(f"{error} Two columns in y are the counts of successes and failures.{advice}") from None
    return given._replace(y=successes, trials=successes + failures)


def looks_like_labels(X: Any) -> bool:
    """Whether X is a vector that repeats two values, as a y in its place would."""
    if numbers.is_dask(X) or len(X.shape if hasattr(X, "shape") else np.shape(X)) != 1:
        return False
    found = columns.categories(X, "X")
    return len(found.levels) == 2 < found.codes.size
