"""What a classifier is fitted on, from Dask input."""

import functools
from typing import Any

import numpy as np

from fastlr._data.local.data import LocalData
from fastlr._inputs import labels, numbers
from fastlr._inputs import training as in_memory
from fastlr._inputs.dask.data import DaskData
from fastlr._inputs.dask.survey import Reading, Vectors, class_numbers, offset_columns, survey
from fastlr._inputs.dask.table import Table
from fastlr._inputs.features import feature_names
from fastlr._inputs.training import Training
from fastlr._kernels import ABSENT


def training(
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
    *,
    class_weight: Any = None,
    intercept: bool = True,
) -> Training[DaskData]:
    names = feature_names(X)
    table = Table(X, y=y, sample_weight=sample_weight, offset=offset)
    found = survey(table, _read)

    # With each class as one row, the checks and the class weights of an in-memory fit apply as they are.
    classes, counts, sums = found.classes, found.tally[:, 0], found.tally[:, 1]
    as_rows = np.zeros((classes.size, 1)), classes, sums, found.mean_offsets(table.n_rows)
    per_class, _, _, present = in_memory.training(
        *as_rows, class_weight=class_weight, intercept=intercept, whole_shape=(table.n_rows, table.n_columns)
    )
    totals = per_class.totals._replace(rows=int(counts[per_class.weights > 0].sum()))
    per_class.weights = ABSENT if class_weight is None else per_class.weights / np.where(sums > 0, sums, 1)

    code, drawn = functools.partial(_code, classes, per_class, present), found.drawn
    sampled = code(drawn.X, drawn.y, drawn.weights, None if offset is None else drawn.carried)
    return Training(found.data(table, code, sampled, totals, intercept), classes, names, present)


def _read(n: int, y: Any, weights: Any, offset: Any) -> Reading:
    y = labels.label_vector(y, n)
    return Reading(y, numbers.unsummed_weights(weights, "sample_weight", n), offset_columns(offset, n))


def _code(
    classes: labels.Labels, per_class: LocalData, present: Any, X: Any, y: Any, weights: Any, offset: Any
) -> Vectors:
    """`per_class` has a row for each class, with its number in the fit and the factor on its weights."""
    n = X.shape[0]
    codes, weights = class_numbers(y, n, classes), numbers.unsummed_weights(weights, "sample_weight", n)
    offset = numbers.row_offsets(offset, n, 1 if classes.size == 2 else classes.size)
    if per_class.weights.size:
        factors = per_class.weights[codes.astype(np.intp)]
        weights = factors * weights if weights.size else factors
    if not isinstance(present, slice):
        codes, offset = per_class.y[codes.astype(np.intp)], offset.reshape(-1, classes.size)[:, present].ravel()
    return codes, weights, offset
