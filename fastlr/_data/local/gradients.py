"""The gradient over all columns, at points that use only a few. Rows in memory are read once for all the points."""

import numpy as np

from fastlr._data import Data, Evaluation, Indices, NotFiniteError
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._data.local.forms import SparseColumns
from fastlr._data.local.prediction import MARGINS, PROBABILITIES, predictions
from fastlr._kernels import ABSENT, Floats
from fastlr._models.families import BINARY


def gradients(data: Data, part: Data, positions: Indices, thetas: list[Floats]) -> Floats:
    """The gradient of `data` at each of `thetas`, which are for its subset `part`, at these `positions` in a row."""
    if not (isinstance(data, LocalData) and isinstance(part, LocalData)):
        whole = np.zeros((len(thetas), data.outputs, data.width))
        whole[:, :, positions] = thetas
        return np.array([data.evaluate(theta).gradient for theta in whole])
    residuals = np.concatenate([_residuals(data, part.design, part.shift, theta) for theta in thetas])
    return _products(data, residuals).reshape(len(thetas), data.outputs, -1)


def first_gradient(data: Data, theta: Floats) -> Floats:
    """The gradient at a fit's start. It is also the check that X is finite."""
    p = data.n_columns
    if isinstance(data, LocalData) and not theta[:, :p].any():
        gradient = _products(data, _residuals(data, Design(np.zeros((data.n_rows, 1))), None, theta[:, p - 1 :]))
    else:
        gradient = data.evaluate(theta).gradient
    if not np.isfinite(gradient.sum()):
        raise NotFiniteError
    return gradient


def by_columns(data: LocalData, theta: Floats, with_gradient: bool) -> Evaluation:
    """The binary loss for CSC, with no intercept. Two products take less than turning it into rows would."""
    assert isinstance(data.design, SparseColumns)
    margins, one = Design(data.design.margins(theta).T), np.ones((1, 1))
    found = data.on(margins).evaluate(one, with_gradient=False)
    if not with_gradient:
        return found
    try:
        residuals = _residuals(data, margins, None, one)
        return Evaluation(
            found.loss, predictions(BINARY, data.design.transposed, residuals, np.zeros(1), ABSENT, MARGINS).T
        )
    except NotFiniteError:
        return Evaluation(np.nan, ABSENT)


def _residuals(data: LocalData, design: Design, shift: Floats | None, theta: Floats) -> Floats:
    """The weighted residuals of a model on other columns of the same rows, with shape (outputs, rows)."""
    coef = np.ascontiguousarray(theta[:, : design.p])
    intercept = theta[:, -1].copy() if data.intercept else np.zeros(data.outputs)
    if shift is not None:
        intercept -= coef @ shift
    chances = predictions(data.family, design, coef, intercept, data.offset, PROBABILITIES).T
    residuals = data.family.residuals(chances, data.y)
    return residuals * data.weights if data.weights.size else residuals


def _products(data: LocalData, residuals: Floats) -> Floats:
    out = data.design.products(residuals, data.kernel_shift, data.width)
    out[:, data.n_columns :] = residuals.sum(axis=1, keepdims=True)
    return out
