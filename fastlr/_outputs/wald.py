"""Tests and intervals from the normal distribution, for arrays of any shape."""

from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np

from fastlr._kernels import Floats


def p_value(z: Floats) -> Floats:
    """Two-sided. It keeps its digits down to 1e-308."""
    from scipy.special import ndtr  # slower to import than a small fit is to run

    return np.asarray(2 * ndtr(-np.abs(z)))


def log_p_value(z: Floats) -> Floats:
    """The natural log of `p_value`, finite where that underflows."""
    from scipy.special import log_ndtr

    return np.asarray(np.log(2) + log_ndtr(-np.abs(z)))


def critical_value(level: Any) -> float:
    """The standard errors on each side of an interval at the user's confidence `level`."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must be a number between 0 and 1, such as 0.95, not {level!r}.")
    return -NormalDist().inv_cdf((1 - float(level)) / 2)


def interval(estimate: Floats, std_err: Floats, level: Any) -> Floats:
    """The lower and upper limits, along a new last axis."""
    reach = critical_value(level) * std_err
    return np.stack([estimate - reach, estimate + reach], axis=-1)
