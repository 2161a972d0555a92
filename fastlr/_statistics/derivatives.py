"""The derivative of any function of a column, row by row. A jump adds nothing to it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels import Floats

_STEP = 1e-5


def spread(x: Floats) -> float:
    """The size of a large change in x. It is never zero."""
    return float(np.nanstd(x) or np.nanmax(np.abs(x)) or 1)


def slopes(function: Callable[[Floats], Floats], x: Floats, fitted: Floats, whole_steps: bool) -> Floats:
    """The slope of a function with a value, or a row of them, for each of x. It is NaN where there is none.

    The `fitted` values of x set the size of the steps.
    """
    if whole_steps:
        return _over_steps(function, x, fitted, np.ones(x.size))[0]
    size = spread(fitted)
    step = np.maximum(_STEP * np.abs(x).clip(1e-4 * size, size), 1e-11 * np.abs(x))  # large beside the rounding
    found, bent = _over_steps(function, x, fitted, step)
    # Near zero, a log or a root needs a step that is small beside the value itself.
    if (again := bent & (x != 0) & (step > 100 * _STEP * np.abs(x))).any():
        found[again] = _over_steps(function, x, fitted, np.where(again, _STEP * np.abs(x), step))[0][again]
    return found


def _over_steps(
    function: Callable[[Floats], Floats], x: Floats, fitted: Floats, step: Floats
) -> tuple[Floats, NDArray[np.bool_]]:
    """The slopes from two steps each way, and the rows where the function bends too much on both sides to trust them.

    Each side of a value is smooth if its two steps have about the same slope. The result is the mean of the smooth
    sides' slopes, so a jump is passed over, and so is the edge of the function's domain.
    """
    points = x + step * np.arange(-2, 3)[:, None]
    try:
        values = np.array([function(each) for each in points])
    except ValueError:  # it refuses to go beyond the fitted values
        points = points.clip(np.nanmin(fitted), np.nanmax(fitted))
        values = np.array([function(each) for each in points])
    with np.errstate(all="ignore"):
        segments = (np.diff(values, axis=0).T / np.diff(points, axis=0).T).T
        inner, outer = segments[[1, 2]], segments[[0, 3]]
        slack = 0.1 * np.ptp(values[2], axis=0) / spread(fitted) + 0.25 * np.minimum(np.abs(inner), np.abs(outer))
        smooth = np.isfinite(inner - outer) & (np.abs(inner - outer) <= slack)
        found = np.where(smooth, 1.5 * inner - 0.5 * outer, 0).sum(axis=0) / smooth.sum(axis=0)
        found = np.where(smooth.any(axis=0), found, outer.mean(axis=0))  # about a single value that stands apart
        straight = (np.abs(inner - outer) < 0.01 * slack).any(axis=0)
    found[np.isinf(found)] = np.nan
    found[np.isnan(x)] = 0  # the formula fills those in
    return found, ~straight.reshape(x.size, -1).all(axis=1)
