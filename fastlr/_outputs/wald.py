"""Tests and intervals for arrays of any shape, from Student's t on `df` degrees of freedom: by default, the normal."""

import math
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np

from fastlr._kernels import Floats


def p_value(z: Floats, df: float = math.inf) -> Floats:
    """Two-sided. It keeps its digits down to 1e-308."""
    from scipy.special import ndtr, stdtr  # slower to import than a small fit is to run

    return np.asarray(2 * (ndtr(-np.abs(z)) if df == math.inf else stdtr(df, -np.abs(z))))


def log_p_value(z: Floats, df: float = math.inf) -> Floats:
    """The natural log of `p_value`. For the normal distribution it is finite where that underflows."""
    from scipy.special import log_ndtr

    if df == math.inf:
        return np.asarray(np.log(2) + log_ndtr(-np.abs(z)))
    with np.errstate(divide="ignore"):
        return np.log(p_value(z, df))


def critical_value(level: Any, df: float = math.inf) -> float:
    """The standard errors on each side of an interval at the user's confidence `level`."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must be a number between 0 and 1, such as 0.95, not {level!r}.")
    if df == math.inf:
        return -NormalDist().inv_cdf((1 - float(level)) / 2)
    from scipy.special import stdtrit

    return -float(stdtrit(df, (1 - float(level)) / 2))


def interval(estimate: Floats, std_err: Floats, level: Any, df: float = math.inf) -> Floats:
    """The lower and upper limits, along a new last axis."""
    reach = critical_value(level, df) * std_err
    return np.stack([estimate - reach, estimate + reach], axis=-1)
