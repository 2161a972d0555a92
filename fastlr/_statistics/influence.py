"""Each row's leverage, and Cook's distance: how far the estimate would move in one Newton step without that row."""

from fastlr._data.local import blocks
from fastlr._data.local.data import LocalData
from fastlr._kernels import Floats
from fastlr._statistics.leverage import LeftOut
from fastlr._statistics.rows import FittedRows


def influence(rows: FittedRows, dispersion: float) -> Floats:
    """The leverages, and under them the distances, of the rows that have weight. A separated row has neither."""
    data = rows.remaining.centred() if rows.remaining.totals.rows else rows.remaining
    assert isinstance(data, LocalData)
    estimate, weights = rows.estimate.shifted(data.shift), rows.problem.local.weights
    found = blocks.by_row(data, LeftOut(data.family, estimate.theta, estimate.root).influence)
    found[1] /= max(estimate.rank, 1) * dispersion
    return found[:, weights > 0] if weights.size and not weights.all() else found
