"""The gradient over all columns, at several points that use only a few."""

import numpy as np

from fastlr._data import Data, Indices
from fastlr._data.design import Piece
from fastlr._data.local import LocalData
from fastlr._data.prediction import PROBABILITIES, predictions
from fastlr._kernels import Floats


def gradients(data: Data, part: Data, positions: Indices, thetas: list[Floats]) -> Floats:
    """The gradient of `data` at each of `thetas`, which are for its subset `part`, at these `positions` in a row.

    Dense rows in memory are read once for all the points.
    """
    if len(thetas) == 1 or not (isinstance(data, LocalData) and isinstance(part, LocalData)) or data.design.sparse:
        whole = np.zeros((len(thetas), data.outputs, data.width))
        whole[:, :, positions] = thetas
        return np.array([data.evaluate(theta).gradient for theta in whole])
    residuals = np.concatenate([_residuals(part, theta) for theta in thetas])
    design, p = data.design, data.n_columns

    def add(piece: Piece, out: Floats) -> None:
        out += residuals[:, piece.rows] @ piece.X[piece.start : piece.start + piece.rows.stop - piece.rows.start]

    out, levels = np.empty((len(residuals), data.width)), residuals.sum(axis=1, keepdims=True)
    out[:, :p], out[:, p:] = design.total(add, (len(residuals), p), design.work * (1 + len(residuals) / 8)), levels
    if data.shift is not None:
        out[:, :p] -= levels * data.shift
    return out.reshape(len(thetas), data.outputs, -1)


def _residuals(data: LocalData, theta: Floats) -> Floats:
    """Shape (outputs, rows)."""
    coef = np.ascontiguousarray(theta[:, : data.n_columns])
    intercept = theta[:, -1].copy() if data.intercept else np.zeros(data.outputs)
    if data.shift is not None:
        intercept -= coef @ data.shift
    chances = predictions(data.design, coef, intercept, data.offset, PROBABILITIES).T
    if data.outputs == 1:
        residuals = chances[1:] * (1 - data.y) - chances[:1] * data.y
    else:
        residuals = chances - (data.y == np.arange(data.outputs)[:, None])
    return residuals * data.weights if data.weights.size else residuals
