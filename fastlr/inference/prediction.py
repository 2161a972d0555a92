"""Probabilities for new rows, and their intervals."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastlr._data import NotFiniteError, blocks, measures
from fastlr._data.local import LocalData
from fastlr._data.prediction import PROBABILITIES, predictions
from fastlr._inputs import numbers, pairing
from fastlr._kernels import Floats
from fastlr._outputs import messages, wald
from fastlr._solvers.estimate import Estimate, for_outputs
from fastlr._solvers.shifts import shifted
from fastlr.functional import sigmoid
from fastlr.inference.coding import Coding
from fastlr.inference.covariance import Covariance


def predictor(estimate: Estimate, shift: Floats | None = None) -> measures.Predictor:
    direction = None if estimate.direction is None else shifted(estimate.direction, shift)
    return measures.Predictor(shifted(estimate.theta, shift), direction, estimate.tolerance)


def probabilities(estimate: Estimate, coding: Coding, X: Any, offset: Any) -> Floats:
    if numbers.is_dask(X):
        return _lazily(partial(probabilities, estimate, coding), estimate, X, offset)
    rows, chances = _finite_part(estimate, coding, X, offset)
    if estimate.direction is not None:
        chances = blocks.by_row(rows, partial(measures.probabilities, predictor=predictor(estimate))).T
    return np.ascontiguousarray(chances[:, 1] if rows.outputs == 1 else chances)


def intervals(estimate: Estimate, covariance: Covariance, coding: Coding, X: Any, offset: Any, level: Any) -> Floats:
    if numbers.is_dask(X):
        wald.critical_value(level)
        return _lazily(partial(intervals, estimate, covariance, coding, level=level), estimate, X, offset, 2)
    rows, _ = _finite_part(estimate, coding, X, offset)

    def under(root: Floats) -> Floats:
        return blocks.by_row(rows, partial(measures.log_odds, predictor=predictor(estimate), root=root))

    log_odds, std_err = under(covariance.root)
    limits = wald.interval(log_odds.T, covariance.estimable(std_err, lambda root: under(root)[1]).T, level)
    return np.asarray(sigmoid(limits[:, 1] if rows.outputs == 1 else limits))


def _lazily(predict: Callable[..., Floats], estimate: Estimate, X: Any, offset: Any, *last: int) -> Any:
    from fastlr._inputs.dask import rowwise, table

    classes = () if len(estimate.theta) == 1 else (len(estimate.theta) + 1,)
    return rowwise.lazily(predict, table.as_matrix(X), offset, np.empty((0, *classes, *last)))


def _finite_part(estimate: Estimate, coding: Coding, X: Any, offset: Any) -> tuple[LocalData, Floats]:
    """The rows, and their probabilities under `theta` alone. That pass also shows that they are finite."""
    pairing.require_same_order({"X_new": X, "offset": offset})
    named = coding.named_offsets(offset is not None)
    design, own = coding.design(X, named)
    theta = for_outputs(estimate.theta)
    if named and not own.size and offset is None:
        raise ValueError(f"The model has the offset {named[0].name}, which X does not hold. Pass offset=.")
    offset = numbers.row_offsets(offset, design.n, len(theta))
    if own.size:
        offset = numbers.require_finite(own + offset if offset.size else own, "offset")
    intercept = theta[:, -1].copy() if coding.intercept else np.zeros(len(theta))
    try:
        chances = predictions(design, np.ascontiguousarray(theta[:, : design.p]), intercept, offset, PROBABILITIES)
    except NotFiniteError:
        messages.raise_not_finite(design, coding.names if coding.variables else None)
    rows = LocalData(design, np.zeros(design.n), offset=offset, outputs=len(theta), intercept=coding.intercept)
    return rows, chances
