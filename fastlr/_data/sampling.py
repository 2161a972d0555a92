"""Which rows stand in for the rest. A sample shapes a solver's route, never its answer."""

import numpy as np

from fastlr._data import Indices, Totals
from fastlr._data.design import Design
from fastlr._kernels import ABSENT, Floats
from fastlr._kernels.centring import PROBES, centre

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


def _middles(probes: Floats) -> tuple[Floats, Floats]:
    """A middling value of each column, and the columns less those, transposed."""
    columns, middles = np.array(probes.T, np.float64, order="C"), np.empty(probes.shape[1])
    centre(columns, ABSENT, middles)
    return middles, columns


def centring(design: Design, weights: Floats) -> tuple[Design, Floats | None]:
    """A middling value of each column, and the design to subtract it from."""
    counted = np.flatnonzero(weights) if weights.size and not weights.all() else None
    rows = np.arange(PROBES) * (design.n if counted is None else counted.size) // PROBES
    probes = design.X[rows if counted is None else counted[rows]]
    if not design.sparse:
        return design, _middles(probes)[0]
    # Sparse X can shift only a column that every row stores. Any other has a zero, and so a spread like its mean.
    stored, counts = np.unique(probes.indices, return_counts=True)
    far, shift = stored[counts >= rows.size], np.zeros(design.p)
    shift[far], deviations = _middles(probes[:, far].toarray())
    far = far[np.abs(shift[far]) > 10 * np.abs(deviations).max(axis=1)]
    if far.size:
        X = design.X
        if not X.has_canonical_format:
            (X := X.copy()).sum_duplicates()
        stored = X[:, far] if counted is None else X[:, far][counted]
        far = far[np.bincount(stored.indices, minlength=far.size) == stored.shape[0]]
        if far.size:
            return Design(X), shift * np.isin(np.arange(design.p), far)
    return design, None
