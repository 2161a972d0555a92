"""HC0 errors for a compiled batch's fits, many at a time, since one at a time Python would take most of the time."""

import numpy as np

from fastlr._data import Indices
from fastlr._kernels import Floats, scalar
from fastlr._solvers.batched import Batch

_ELEMENTS = 2**17  # of the fits' stacked columns, so that they stay in the cache


def read_out(batch: Batch, theta: Floats, fits: Indices, whole_rows: bool, coef: Floats, std_err: Floats) -> None:
    """Write these fits' coefficients and errors, from their parameters `theta`, which end with an intercept.

    With `whole_rows` each row is one observation, and otherwise its weight counts repeats.
    """
    lengths = np.diff(batch.spans)[fits % len(batch.spans), 0]
    sizes = np.ceil(4 * np.log2(lengths))  # fits of like length are stacked, and the shorter ones padded
    for size in np.unique(sizes):
        alike, rows = fits[sizes == size], int(lengths[sizes == size].max())
        step = max(1, _ELEMENTS // (rows * theta.shape[1]))
        for some in np.split(alike, range(step, alike.size, step)):
            columns, y, weights, offset = _stacked(batch, some, rows, theta.shape[1])
            margins = (theta[some, None] @ columns)[:, 0] + offset
            chance, against = chances = np.array([margins, -margins])
            scalar.sigmoids(None, False, chances.ravel(), chances.ravel())
            information = (columns * (weights * chance * against)[:, None]) @ columns.mT
            readouts = batch.readouts[some % len(batch.readouts)]
            influence = np.linalg.solve(information, readouts.mT).mT @ columns
            influence *= ((y * against - (1 - y) * chance) * (weights if whole_rows else np.sqrt(weights)))[:, None]
            coef[some] = np.vecdot(readouts, theta[some, None])
            std_err[some] = np.sqrt(np.vecdot(influence, influence))


def _stacked(batch: Batch, fits: Indices, rows: int, width: int) -> tuple[Floats, Floats, Floats, Floats | float]:
    """The fits' columns, with shape (fits, width, rows), and their y, weights and offsets, which broadcast."""
    columns, p = np.ones((fits.size, width, rows)), width - 1
    y, weights = (each[fits] if len(each) > 1 else each for each in (batch.responses, batch.weights))
    weights, offset = weights if weights.size else np.ones((1, y.shape[1])), batch.offset
    if len(batch.spans) == 1:
        columns[:, :p] = batch.values.reshape(p, rows)
    else:
        low, high = batch.spans[fits].T[:, :, None]
        places = np.minimum(np.arange(rows), high - low - 1)
        columns[:, :p] = batch.values[(p * low + places)[:, None] + (np.arange(p) * (high - low))[:, :, None]]
        y, weights = y[0, low + places], weights[0, low + places] * (places == np.arange(rows))
        offset = offset[low + places] if offset.size else offset
    if batch.last.size:
        columns[:, p - 1] = batch.last[fits]
    if not weights.all():  # a row without weight may hold anything
        columns = np.where(weights[:, None] > 0, columns, 0)
    return columns, y, weights, offset if offset.size else 0.0
