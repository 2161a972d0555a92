"""The shift that is taken from each column before any product, so that values far from zero keep their digits."""

import numpy as np

from fastlr._data.local.coded import CodedColumns
from fastlr._data.local.design import Design
from fastlr._kernels import ABSENT, Floats
from fastlr._kernels.centring import PROBES, centre


def _middles(probes: Floats) -> tuple[Floats, Floats]:
    """A middling value of each column, and the columns less those, transposed."""
    columns, middles = np.array(probes.T, np.float64, order="C"), np.empty(probes.shape[1])
    centre(columns, ABSENT, middles)
    return middles, columns


def centring(design: Design, weights: Floats) -> tuple[Design, Floats | None]:
    """A middling value of each column, and the design to subtract it from."""
    counted = np.flatnonzero(weights) if weights.size and not weights.all() else None
    rows = np.arange(PROBES) * (design.n if counted is None else counted.size) // PROBES
    probes = design.rows(rows if counted is None else counted[rows]).X
    if not design.sparse:
        return design, _middles(probes)[0]
    # Sparse X can shift only a column that every row stores. Any other has a zero, and so a spread like its mean.
    stored, counts = np.unique(probes.indices, return_counts=True)
    far, shift = stored[counts >= rows.size], np.zeros(design.p)
    shift[far], deviations = _middles(probes[:, far].toarray())
    far = far[np.abs(shift[far]) > 10 * np.abs(deviations).max(axis=1)]
    if not far.size:
        return design, None
    if isinstance(whole := design.canonical(), CodedColumns):
        numbers, kept = whole.numbers, slice(None) if counted is None else counted
        far = far[[j in numbers and bool(numbers[j][kept].all()) for j in far.tolist()]]
    else:
        stored = whole.X[:, far] if counted is None else whole.X[:, far][counted]
        far = far[np.bincount(stored.indices, minlength=far.size) == stored.shape[0]]
    return (whole.in_usual_types(), shift * np.isin(np.arange(design.p), far)) if far.size else (design, None)
