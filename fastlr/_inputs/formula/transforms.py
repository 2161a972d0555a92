"""The functions that a formula may call: formulaic's, and those that a user of R expects."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from formulaic.transforms import TRANSFORMS, stateful_transform
from formulaic.transforms.contrasts import TreatmentContrasts

from fastlr._inputs import columns, series

_FORMULAIC: dict[str, Any] = TRANSFORMS


class Category(NamedTuple):
    """`C(data, contrasts, levels=...)`"""

    data: Any
    contrasts: Any = None
    levels: Any = None


class Offset(NamedTuple):
    """`offset(data)`"""

    data: Any


class Counts(NamedTuple):
    """`cbind(successes, failures)`"""

    successes: Any
    failures: Any


def factor(data: Any, levels: Any = None) -> Category:
    """R's name for `C`."""
    return Category(data, levels=levels)


def relevel(data: Any, ref: Any) -> Category:
    """A category whose reference level is `ref`."""
    return (data if isinstance(data, Category) else Category(data))._replace(contrasts=TreatmentContrasts(ref))


def log(x: Any, base: Any = None) -> Any:
    """R's logarithm. NumPy's would take a second argument for the place to write its result."""
    return np.log(x) if base is None else np.log(x) / np.log(base)


def hashed(data: Any, levels: int, contrasts: Any = None) -> Category:
    """A category with at most so many `levels`, among which the values are shared out by formulaic's hash."""
    found = columns.categories(data, "hashed()")
    buckets = np.asarray(_FORMULAIC["hashed"](np.array(found.levels, object), levels))
    return Category(np.append(buckets, np.nan)[found.codes], contrasts)


def bs(x: Any, *arguments: Any, _state: dict[str, Any], **options: Any) -> Any:
    """formulaic's B-splines, which by default go on beyond their bounds, as R's do."""
    spline, x = _FORMULAIC["bs"], np.asarray(x, np.float64)
    if "extrapolation" in options:
        return spline(x, *arguments, _state=_state, **options)
    if not _state:  # the knots come from the values within the bounds
        spline(x, *arguments, _state=_state, extrapolation="na", **options)
    low, high = _state["lower_bound"], _state["upper_bound"]
    if (outside := (x < low) | (x > high)).any():
        message = (
            f"bs() has bounds of {low:g} and {high:g}, but was given {x[outside][0]:g}. Its last piece is extended, "
            "which soon gives wild values. ns() goes on in a straight line instead."
        )
        warnings.warn(message, stacklevel=2)
    return spline(x, *arguments, _state=_state, extrapolation="extend", **options)


def ns(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    *,
    _state: dict[str, Any],
) -> dict[int, Any]:
    """R's basis of natural cubic splines, which are straight beyond their bounds."""
    from scipy.interpolate import BSpline

    x = np.asarray(x, np.float64)
    if not _state:
        low = np.nanmin(x) if lower_bound is None else lower_bound
        high = np.nanmax(x) if upper_bound is None else upper_bound
        if knots is None:
            knots = _quantile_knots(x, low, high, 0 if df is None else df - 1 - include_intercept)
        if not np.all(np.diff(_state.setdefault("knots", np.r_[low, np.sort(np.ravel(knots)), high]))[[0, -1]] > 0):
            raise ValueError(f"the knots must lie between the bounds, {low:g} and {high:g}")
    knots = np.pad(_state["knots"], 3, "edge")
    cubics = BSpline(knots, np.eye(knots.size - 4)[:, 1 - include_intercept :], 3)
    # The combinations that do not bend at either bound.
    natural = np.linalg.qr(cubics(knots[[0, -1]], 2).T, "complete")[0][:, 2:]
    nearest = x.clip(knots[0], knots[-1])
    return dict(enumerate(((cubics(nearest) + (x - nearest)[:, None] * cubics(nearest, 1)) @ natural).T, 1))


def _quantile_knots(x: Any, low: float, high: float, count: int) -> Any:
    """Knots at evenly spaced quantiles. As in R, one that falls on a bound moves an eighth of the way to the next."""
    if count < 0:
        raise ValueError("df is too small")
    knots = np.quantile(x[(x >= low) & (x <= high)], np.linspace(0, 1, count + 2)[1:-1])
    if (inner := knots[(knots > low) & (knots < high)]).size:
        return knots.clip(low + (inner[0] - low) / 8 * (knots == low), high - (high - inner[-1]) / 8 * (knots == high))
    return knots


def _taking_dates(transform: Callable[..., Any]) -> Any:
    """A transform that learns from the fitted rows, and reads dates as days."""

    def call(x: Any, *arguments: Any, _state: Any = None, **options: Any) -> Any:
        dated = hasattr(x, "iloc") and x.ndim == 1 and x.dtype.kind in "mM"
        return transform(series.days(x) if dated else x, *arguments, _state=_state, **options)

    return stateful_transform(call)


# These say what a value is for, so nothing of the caller's replaces them.
MARKS: dict[str, Any] = {"C": Category, "offset": Offset, "cbind": Counts}

FUNCTIONS: dict[str, Any] = {
    **_FORMULAIC,
    **{name: _taking_dates(_FORMULAIC[name]) for name in ("center", "scale", "standardize", "poly", "cc", "cr", "cs")},
    "bs": _taking_dates(bs),
    "ns": _taking_dates(ns),
    "hashed": hashed,
    "factor": factor,
    "relevel": relevel,
    "log": log,
    "sqrt": np.sqrt,
    "exp10": lambda x: 10.0**x,  # formulaic's is x**10
    "c": lambda *values: list(values),
    **MARKS,
}
