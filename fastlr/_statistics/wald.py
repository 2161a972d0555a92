"""Tests and intervals for arrays of any shape, from Student's t on `df` degrees of freedom: by default, the normal."""

import math
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np

from fastlr._kernels import Floats


def p_value(z: Floats, df: Any = math.inf) -> Floats:
    """The two-sided p-value, which keeps its digits down to 1e-308."""
    if _normal(df):  # importing SciPy's special functions would add a fifth to a short script
        values = (np.abs(z) * math.sqrt(0.5)).ravel().tolist()
        return np.fromiter(map(math.erfc, values), np.float64, len(values)).reshape(np.shape(z))
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(df, -np.abs(z)))


def log_p_value(z: Floats, df: Any = math.inf) -> Floats:
    """The natural log of `p_value`, which is finite where that underflows."""
    from scipy.special import betaln, log_ndtr

    if _normal(df):
        return np.asarray(np.log(2) + log_ndtr(-np.abs(z)))
    with np.errstate(all="ignore"):
        # The tail is an incomplete beta function, and this is its series in 1 / z**2, which is far below 1 there.
        p, ratio, half, series = p_value(z, df), df / np.square(z), df / 2, 1.0
        for k in range(5, -1, -1):
            series = 1 - series * ratio * (k + 0.5) / (half + 1 + k)
        tail = 0.5 * np.log1p(ratio) - half * np.log1p(1 / ratio) - np.log(half) - betaln(half, 0.5) + np.log(series)
        return np.where(p < 1e-300, tail, np.log(p))


def chi_square_p_value(statistic: float, df: float) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(df, statistic))


def require_level(level: Any) -> None:
    """Refuse anything but a confidence level."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must be a number between 0 and 1, such as 0.95, not {level!r}.")
    if float(level) < 0.5:
        raise ValueError(
            f"level is {level}, which asks for a {100 * float(level):.10g}% interval. It is the confidence level, not "
            f"alpha: for a {100 - 100 * float(level):.10g}% interval, pass {1 - float(level):.10g}."
        )


def critical_value(level: Any, df: Any = math.inf) -> Any:
    """The standard errors on each side of an interval at the user's confidence `level`."""
    require_level(level)
    if _normal(df):
        return -NormalDist().inv_cdf((1 - float(level)) / 2)
    from scipy.special import stdtrit

    return -stdtrit(df, (1 - float(level)) / 2)


def interval(estimate: Floats, std_err: Floats, level: Any, df: Any = math.inf) -> Floats:
    """The lower and upper limits, along a new last axis."""
    reach = critical_value(level, df) * std_err
    return np.stack([estimate - reach, estimate + reach], axis=-1)


def _normal(df: Any) -> bool:
    """`df` is a number, or an array of finite ones that broadcasts against the statistics."""
    return bool(np.isscalar(df) and df == math.inf)
