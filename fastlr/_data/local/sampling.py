"""Which rows stand in for the rest. A sample shapes a solver's route, never its answer."""

import numpy as np

from fastlr._data import Indices, Totals
from fastlr._kernels import Floats

_GOLDEN = 0.6180339887498949
_RUN = 8  # consecutive rows share cache lines in a column-major array


def spread_over(n: int, count: int) -> Indices:
    """About `count` of `range(n)`, in order: a run from each stratum, placed so that no period in the rows aligns."""
    runs = -(-count // _RUN)
    stratum = n // runs
    if stratum < 2 * _RUN:
        return np.arange(n)
    index = np.arange(runs)
    starts = index * n // runs + (index * _GOLDEN % 1 * (stratum - _RUN)).astype(np.intp)
    return (starts[:, None] + np.arange(_RUN)).ravel()


def sample_rows(y: Floats, weights: Floats, totals: Totals, count: int) -> tuple[Indices, Floats]:
    """About `count` rows, and weights that make them stand for all. A rare class is drawn on more heavily."""
    classes = totals.classes.size
    if not weights.size and totals.classes.min() * classes > 0.2 * y.size:
        rows = spread_over(y.size, count)
        return rows, np.full(rows.size, y.size / rows.size)
    labels = y if classes > 2 else y > 0
    chosen, scaled = [], []
    for label in range(classes):
        members = np.flatnonzero((labels == label) & (weights > 0) if weights.size else labels == label)
        if members.size:
            rows = members[
                spread_over(members.size, max(count * members.size // totals.rows, count // (2 * classes), 1))
            ]
            own = weights[rows] if weights.size else np.ones(rows.size)
            chosen.append(rows)
            scaled.append(own * ((weights[members].sum() if weights.size else members.size) / own.sum()))
    return np.concatenate(chosen), np.concatenate(scaled)
