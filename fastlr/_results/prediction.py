"""Probabilities for new rows, and their intervals."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Measure, NotFiniteError
from fastlr._data.local import blocks
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._data.local.prediction import PROBABILITIES, binary_predictions, predictions
from fastlr._inputs import columns, numbers, pairing
from fastlr._inputs.coding import Coding
from fastlr._kernels import Floats
from fastlr._models.families import Softmax, family_for
from fastlr._results import messages
from fastlr._solvers.estimate import Estimate, for_outputs
from fastlr._solvers.shifts import shifted
from fastlr._statistics import fitted, wald
from fastlr._statistics.covariance import Covariance
from fastlr.functional import sigmoid


class _Rows(NamedTuple):
    design: Design
    offset: Floats
    chances: Floats  # under `theta` alone
    unknown: NDArray[np.bool_] | None  # those that are incomplete, or that the data do not determine


def predictor(estimate: Estimate, shift: Floats | None = None) -> fitted.Predictor:
    direction = None if estimate.direction is None else shifted(estimate.direction, shift)
    return fitted.Predictor(shifted(estimate.theta, shift), direction, estimate.tolerance)


def probabilities(estimate: Estimate, coding: Coding, X: Any, offset: Any) -> Floats:
    _require_offset(coding, X, offset)
    if numbers.is_dask(X):
        return _lazily(partial(probabilities, estimate, coding), estimate, X, offset)
    design, offset, chances, unknown = _read(estimate, coding, X, offset)
    if estimate.direction is not None:
        chances = _by_row(partial(fitted.probabilities, predictor=predictor(estimate)), estimate, design, offset).T
    if unknown is not None:
        chances[unknown] = np.nan
    return np.ascontiguousarray(chances[:, -1] if len(estimate.theta) == 1 else chances)


def intervals(estimate: Estimate, covariance: Covariance, coding: Coding, X: Any, offset: Any, level: Any) -> Floats:
    _require_offset(coding, X, offset)
    if numbers.is_dask(X):
        wald.critical_value(level)
        return _lazily(partial(intervals, estimate, covariance, coding, level=level), estimate, X, offset, 2)
    design, offset, _, unknown = _read(estimate, coding, X, offset)

    def under(root: Floats) -> Floats:
        return _by_row(partial(fitted.log_odds, predictor=predictor(estimate), root=root), estimate, design, offset)

    log_odds, std_err = under(covariance.root)
    limits = wald.interval(
        log_odds.T, covariance.estimable(std_err, lambda root: under(root)[1]).T, level, covariance.df
    )
    if unknown is not None:
        limits[unknown] = np.nan
    return np.asarray(sigmoid(limits[:, 0] if len(estimate.theta) == 1 else limits))


def _require_offset(coding: Coding, X: Any, offset: Any) -> None:
    if offset is not None:
        return
    if coding.needs_offset:
        raise ValueError("The model was fitted with an offset. Pass offset= for these rows, or offset=0 to mean none.")
    if (coding.offsets or coding.offset_column) and not columns.is_frame(X):
        raise _lacking(coding)


def _lacking(coding: Coding) -> ValueError:
    name = coding.named_offsets(False)[0].name
    return ValueError(
        f"The model has the offset {name}, which X does not hold. Pass offset=, or offset=0 to mean none."
    )


def _lazily(predict: Callable[..., Floats], estimate: Estimate, X: Any, offset: Any, *last: int) -> Any:
    from fastlr._inputs.dask import rowwise, table

    classes = () if len(estimate.theta) == 1 else (len(estimate.theta) + 1,)
    return rowwise.lazily(predict, table.as_matrix(X), offset, np.empty((0, *classes, *last)))


def _read(estimate: Estimate, coding: Coding, X: Any, offset: Any) -> _Rows:
    """The pass that finds the probabilities also shows that the rows are finite."""
    pairing.require_same_order({"X_new": X, "offset": offset})
    named = coding.named_offsets(offset is not None)
    design, own, unknown = coding.design(X, named)
    theta = for_outputs(estimate.theta)
    if named and not own.size and offset is None:
        raise _lacking(coding)
    if coding.formula and offset is not None and np.shape(offset)[:1] == (design.n,):  # a gap in it is one in its row
        offset = numbers.real_array(offset, "offset")
        gaps = np.isnan(offset).reshape(design.n, -1).any(axis=1)
        offset, unknown = np.where(np.isnan(offset), 0.0, offset), gaps if unknown is None else unknown | gaps
    offset = numbers.row_offsets(offset, design.n, len(theta))
    if own.size:
        offset = numbers.require_finite(own + offset if offset.size else own, "offset")
    intercept = theta[:, -1].copy() if coding.intercept else np.zeros(len(theta))
    try:
        model = np.ascontiguousarray(theta[:, : design.p]), intercept, offset, PROBABILITIES
        chances = (
            binary_predictions(design, *model, 1)[0]
            if len(theta) == 1
            else predictions(Softmax(len(theta)), design, *model)
        )
    except NotFiniteError:
        messages.raise_not_finite(design, coding.names if coding.variables else None)
    if coding.estimability is not None:
        undetermined = coding.estimability.undetermined(design.X, estimate)
        unknown = undetermined if unknown is None else unknown | undetermined
    return _Rows(design, offset, chances, unknown)


def _by_row(measure: Measure, estimate: Estimate, design: Design, offset: Floats) -> Floats:
    outputs, width = for_outputs(estimate.theta).shape
    rows = LocalData(
        design, np.zeros(design.n), offset=offset, family=family_for(max(outputs, 2)), intercept=width > design.p
    )
    return blocks.by_row(rows, measure)
