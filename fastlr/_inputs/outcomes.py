"""The response y in each of its forms: labels, successes out of trials, two columns of counts, and proportions."""

from numbers import Number, Real
from typing import Any, NamedTuple

import numpy as np

from fastlr._inputs import columns, labels, numbers
from fastlr._inputs.columns import Categories
from fastlr._inputs.errors import listed
from fastlr._inputs.options import Options
from fastlr._kernels import ABSENT, Floats

_SWAPPED = "If the arguments are swapped, write logit(X, y): the predictors come first."


class ProportionsError(ValueError):
    """y holds no labels, but can be read as proportions."""


class Labelled(NamedTuple):
    classes: labels.Labels  # those with weight: the reference first, and any event last
    codes: Floats  # each row's number among them
    kept: Any  # which of all y's classes, in that order, have weight


class Counted(NamedTuple):
    shares: Floats  # of successes in each row
    weights: Floats  # times the trials
    trials: Floats  # empty for proportions
    repeats: Floats  # the weights as given, or ones, but 0 for a row without trials
    sums: Floats  # the weights of failures and of successes, the saturated loss, and the log binomial coefficients


def labelled(y: Any, weights: Floats, n: int, options: Options) -> Labelled:
    """Raises `ProportionsError`."""
    if type(y) is not np.ndarray and columns.has_order(y := columns.alone(y)):
        y = columns.categories(y, "y")
        columns.require_complete(y, "y")
        y = y.among(columns.ALL)
    if isinstance(y, Categories):
        classes, codes = np.array(y.levels, object), labels.label_vector(y.codes, n).astype(np.float64)
    else:
        classes, codes = encoded(labels.label_vector(y, n))
    if chosen := options.event is not None or options.reference is not None:
        order = _order(classes, options)
        classes, codes = classes[order], np.argsort(order).astype(np.float64)[codes.astype(np.intp)]
    kept: Any = (True,) * classes.size
    if weights.size and not (kept := np.bincount(whole := codes.astype(np.intp), weights) > 0).all():
        classes, codes = classes[kept], np.maximum(np.cumsum(kept) - 1.0, 0)[whole]
    if classes.size < 2:
        raise ValueError(
            f"y has only one class{' with any weight' * bool(weights.size)}, {classes.tolist()[0]!r}. A fit needs rows "
            "of at least 2 classes."
        )
    if chosen:
        _order(classes, options)  # the chosen classes must be among those with weight
    if options.event is not None and classes.size > 2:
        raise ValueError(
            f"event is for two classes, but y has {classes.size}. Name the base class with reference=, or fit "
            f"y == {options.event!r} to compare that class with all the rest."
        )
    return Labelled(classes, codes, kept)


def encoded(y: labels.Labels) -> tuple[labels.Labels, Floats]:
    """`labels.encode`, but it raises `ProportionsError` where that applies."""
    try:
        return labels.encode(y)
    except ValueError:
        if y.dtype.kind == "f" or all(isinstance(value, Real) for value in y):
            values = y.astype(np.float64)
            if values.min() >= 0 and values.max() <= 1:
                raise ProportionsError("y holds proportions, but must hold class labels here.") from None
        raise


def _order(classes: labels.Labels, options: Options) -> list[int]:
    first, last = _place(classes, options.reference, "reference"), _place(classes, options.event, "event")
    if first == last:
        raise ValueError(f"event and reference are both {options.event!r}. Name different classes, or only one.")
    return first + [k for k in range(classes.size) if k not in first + last] + last


def _place(classes: labels.Labels, label: Any, name: str) -> list[int]:
    """The label's place among the classes, or none if no label is given."""
    if label is None:
        return []
    if np.ndim(label):
        raise TypeError(f"{name} must be a single label of y, not a {type(label).__name__}.")
    text = label if isinstance(label, Number | str | bytes) else str(label)  # as a categorical's levels are held
    for k, each in enumerate(classes):
        if each == (text if isinstance(each, str) else label):
            return [k]
    shown = listed([repr(each) for each in classes.tolist()])
    raise ValueError(f"{name} is {label!r}, but y has no such class with any weight. Choose one of {shown}.")


def counted(y: Any, trials: Any, weights: Floats, n: int) -> Counted:
    """Without `trials`, y holds proportions, and the binomial coefficients are those of weights that count trials."""
    from scipy.special import gammaln, xlogy

    repeats = weights if weights.size else np.ones(n)
    if trials is None:
        shares = numbers.require_within(numbers.vector(y, "y", n), "y", 1, "A proportion lies between 0 and 1.").copy()
        y, totals, trials, combined, each = shares * repeats, repeats, ABSENT, weights, np.ones(1)
    else:
        totals = trials = _whole(np.full(n, trials) if isinstance(trials, Real) else trials, "trials", n, "")
        y = _whole(y, "y", n, " With trials, y counts successes: for proportions, pass y * trials.")
        if (over := y > trials).any():
            at = over.argmax()
            raise ValueError(
                f"y is {y[at]:g} at position {at}, but trials is {trials[at]:g}. y counts successes among them."
            )
        shares, combined, each = y / np.maximum(trials, 1), repeats * trials, repeats
        repeats = repeats * (trials > 0)
    failures = totals - y
    saturated = -xlogy(y, shares) - xlogy(failures, 1 - shares)
    choices = gammaln(totals + 1) - gammaln(y + 1) - gammaln(failures + 1)
    sums = np.array([(each * values).sum() for values in (failures, y, saturated, choices)])
    return Counted(shares, combined, trials, repeats, sums)


def _whole(value: Any, name: str, n: int, advice: str) -> Floats:
    values = numbers.require_within(numbers.vector(value, name, n), name, np.inf, "A count cannot be negative.")
    whole = np.rint(values)
    if (off := np.abs(values - whole) > 1e-6 * np.maximum(whole, 1)).any():
        raise ValueError(f"{name} is {values[off.argmax()]:g} at position {off.argmax()}, but must be whole.{advice}")
    return whole


def n_columns(value: Any) -> int:
    """Of a matrix, a frame or a list of rows. A vector has one."""
    if isinstance(value, list | tuple):
        return len(value[0]) if value and isinstance(value[0], list | tuple | np.ndarray) and np.ndim(value[0]) else 1
    if hasattr(value, "columns"):
        return len(value.columns)
    return int(value.shape[1]) if getattr(value, "ndim", 1) == 2 else 1


def from_columns(X: Any, y: Any, trials: Any) -> tuple[Any, Any]:
    """The successes and the trials, from a y of several columns, which must be successes and failures."""
    if (count := n_columns(y)) != 2 or numbers.is_sparse(y):
        advice = _SWAPPED if n_columns(X) == 1 else "For one-hot y, pass y.argmax(1), and for many fits use logit_many."
        raise ValueError(f"y has {count} columns, but must be a vector, or two columns of counts. {advice}")
    if trials is not None:
        raise ValueError("y has columns of successes and failures, which already give the trials. Leave trials= out.")
    if numbers.is_dask(y):
        successes, failures = (getattr(y, "iloc", y)[:, k] for k in range(2))
        return successes, successes.astype(np.float64) + failures
    if looks_like_labels(X):
        raise ValueError(
            f"X is a vector of two values, and y has two columns. {_SWAPPED} If y does hold successes and failures, "
            "pass X as a column, of shape (n, 1)."
        )
    try:
        both = numbers.real_array(y, "y")
        successes, failures = (_whole(column, "y", len(both), "") for column in both.T)
    except (TypeError, ValueError) as error:
        advice = f" {_SWAPPED}" * (n_columns(X) == 1)
        raise ValueError(f"{error} Two columns in y are the counts of successes and failures.{advice}") from None
    return successes, successes + failures


def looks_like_labels(X: Any) -> bool:
    """Whether X is a vector that repeats two values, as a y in its place would."""
    if numbers.is_dask(X) or np.ndim(X) != 1:
        return False
    found = columns.categories(X, "X")
    return len(found.levels) == 2 < found.codes.size


def explain_swap(error: ValueError, X: Any) -> ValueError:
    """An error about a y that holds no labels, with a hint if X does."""
    return ValueError(f"{error} {_SWAPPED}") if "continuous" in str(error) and looks_like_labels(X) else error
