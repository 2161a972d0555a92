"""Probabilities for new rows, and their intervals."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastlr._data import Measure, NotFiniteError, blocks, fitted
from fastlr._data.design import Design
from fastlr._data.local import LocalData
from fastlr._data.prediction import PROBABILITIES, binary_predictions, predictions
from fastlr._inputs import numbers, pairing
from fastlr._kernels import Floats
from fastlr._outputs import messages, wald
from fastlr._solvers.estimate import Estimate, for_outputs
from fastlr._solvers.shifts import shifted
from fastlr.functional import sigmoid
from fastlr.inference.coding import Coding
from fastlr.inference.covariance import Covariance


def predictor(estimate: Estimate, shift: Floats | None = None) -> fitted.Predictor:
    direction = None if estimate.direction is None else shifted(estimate.direction, shift)
    return fitted.Predictor(shifted(estimate.theta, shift), direction, estimate.tolerance)


def probabilities(estimate: Estimate, coding: Coding, X: Any, offset: Any) -> Floats:
    if numbers.is_dask(X):
        return _lazily(partial(probabilities, estimate, coding), estimate, X, offset)
    design, offset, chances = _finite_part(estimate, coding, X, offset)
    if estimate.direction is not None:
        chances = _by_row(partial(fitted.probabilities, predictor=predictor(estimate)), estimate, design, offset).T
    return np.ascontiguousarray(chances[:, -1] if len(estimate.theta) == 1 else chances)


def intervals(estimate: Estimate, covariance: Covariance, coding: Coding, X: Any, offset: Any, level: Any) -> Floats:
    if numbers.is_dask(X):
        wald.critical_value(level)
        return _lazily(partial(intervals, estimate, covariance, coding, level=level), estimate, X, offset, 2)
    design, offset, _ = _finite_part(estimate, coding, X, offset)

    def under(root: Floats) -> Floats:
        return _by_row(partial(fitted.log_odds, predictor=predictor(estimate), root=root), estimate, design, offset)

    log_odds, std_err = under(covariance.root)
    limits = wald.interval(
        log_odds.T, covariance.estimable(std_err, lambda root: under(root)[1]).T, level, covariance.df
    )
    return np.asarray(sigmoid(limits[:, 0] if len(estimate.theta) == 1 else limits))


def _lazily(predict: Callable[..., Floats], estimate: Estimate, X: Any, offset: Any, *last: int) -> Any:
    from fastlr._inputs.dask import rowwise, table

    classes = () if len(estimate.theta) == 1 else (len(estimate.theta) + 1,)
    return rowwise.lazily(predict, table.as_matrix(X), offset, np.empty((0, *classes, *last)))


def _finite_part(estimate: Estimate, coding: Coding, X: Any, offset: Any) -> tuple[Design, Floats, Floats]:
    """The design, its offset and its probabilities under `theta` alone. That pass also shows that they are finite."""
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
        model = np.ascontiguousarray(theta[:, : design.p]), intercept, offset, PROBABILITIES
        return (
            design,
            offset,
            binary_predictions(design, *model, 1)[0] if len(theta) == 1 else predictions(design, *model),
        )
    except NotFiniteError:
        messages.raise_not_finite(design, coding.names if coding.variables else None)


def _by_row(measure: Measure, estimate: Estimate, design: Design, offset: Floats) -> Floats:
    outputs, width = for_outputs(estimate.theta).shape
    rows = LocalData(design, np.zeros(design.n), offset=offset, outputs=outputs, intercept=width > design.p)
    return blocks.by_row(rows, measure)
