"""How well the fitted probabilities suit the labels, row by row and overall.

Shares and probabilities have a row for each class. A row counts as its weight in observations, which its shares divide
among the classes. So counts give the same overall measures as the single trials behind them.
"""

import math
from functools import partial

import numpy as np

from fastlr._kernels import Floats
from fastlr._statistics import scores
from fastlr._statistics.covariance import residual_df
from fastlr._statistics.rows import FittedRows

RESIDUALS = ("deviance", "pearson", "response")
_BANDS = 10


def residuals(kind: str, shares: Floats, chances: Floats, weights: Floats) -> Floats:
    """R's residuals for `glm`. With three or more classes, all kinds but the deviance's have one for each class."""
    from scipy.special import kl_div

    gaps, two = shares - chances, len(chances) == 2
    if kind == "response":
        return gaps[1] if two else gaps.T
    if kind == "pearson":
        each = gaps * np.sqrt(weights / np.maximum(chances, 1e-300))
        return np.asarray(np.copysign(np.hypot(*each), gaps[1] - gaps[0])) if two else each.T
    sizes = np.sqrt(2 * weights * np.maximum(kl_div(shares, chances).sum(axis=0), 0))
    return np.asarray(np.copysign(sizes, gaps[1] - gaps[0]) if two else sizes)


def pseudo_r_squared(loss: float, null_loss: float, total: float) -> dict[str, float]:
    cox_snell = -math.expm1(2 * (loss - null_loss) / total)
    return {
        "mcfadden_r2": 1 - loss / null_loss,
        "cox_snell_r2": cox_snell,
        "nagelkerke_r2": cox_snell / -math.expm1(-2 * null_loss / total),
    }


def auc(shares: Floats, chances: Floats, weights: Floats) -> float:
    """The area under the ROC curve. With three or more classes, it is the mean of each one's against the rest."""
    from sklearn.metrics import roc_auc_score

    def of_class(share: Floats, chance: Floats) -> float:
        counts = (weights * [1 - share, share]).ravel()
        used = np.flatnonzero(counts)
        return float(roc_auc_score(used >= share.size, chance[used % share.size], sample_weight=counts[used]))

    first = int(len(chances) == 2)
    return float(np.mean(list(map(of_class, shares[first:], chances[first:]))))


def brier_score(shares: Floats, chances: Floats, weights: Floats) -> float:
    """The mean squared error of the event's probability, or its sum over three or more classes."""
    errors = np.square(shares - chances) + shares * (1 - shares)
    return float(np.average(errors[1] if len(chances) == 2 else errors.sum(axis=0), weights=weights))


def dispersion(rows: FittedRows) -> float:
    """Pearson's statistic over its degrees of freedom, or NaN if it has none."""
    df = residual_df(rows.estimate, rows.problem.response)
    if df <= 0 or not rows.remaining.totals.rows:
        return math.nan
    data = rows.remaining.centred()
    return float(data.sum_blocks(partial(scores.pearson, theta=rows.estimate.shifted(data.shift).theta))[0]) / df


def hosmer_lemeshow(shares: Floats, chances: Floats, weights: Floats) -> tuple[float, int]:
    """The statistic and its degrees of freedom, over tenths of the risk of any class but the first."""
    risk = chances[1:].sum(axis=0)
    order = np.argsort(risk)
    passed = np.cumsum(weights[order])
    ranks = np.floor(max(passed[-1] - 1, 0) * np.arange(1, _BANDS) / _BANDS + 1e-9)  # as R's `quantile` cuts
    bands = np.searchsorted(risk[order[np.searchsorted(passed, ranks, "right")]], risk)
    seen, expected = (np.array([np.bincount(bands, weights * row) for row in each]) for each in (shares, chances))
    df = max(int(np.count_nonzero(expected.any(axis=0))) - 2, 0) * (len(chances) - 1)
    return float((np.square(seen - expected) / np.maximum(expected, 1e-300)).sum()) if df else math.nan, df
