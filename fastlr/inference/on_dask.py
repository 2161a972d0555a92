"""The rows of a fit, from Dask input. It is imported only once such input has been seen."""

from functools import partial
from typing import Any

import numpy as np

from fastlr._data import Totals
from fastlr._data.dask import DaskData
from fastlr._data.design import Design
from fastlr._inputs import labels, matrices, numbers
from fastlr._inputs.dask.survey import Reading, Survey, Vectors, class_numbers, offset_columns, survey
from fastlr._inputs.dask.table import Table, as_matrix, made_up_row
from fastlr._kernels import ABSENT, Floats
from fastlr.inference import columns
from fastlr.inference import sample as in_memory
from fastlr.inference.coding import Coding, from_matrix
from fastlr.inference.sample import Response, Sample


def read(X: Any, intercept: bool, y: Any, weights: Any, trials: Any, offset: Any, groups: Any) -> tuple[Sample, Coding]:
    X = as_matrix(X)
    table = Table(X, y=y, weights=weights, trials=trials, offset=offset, groups=groups)
    matrices.design(row := made_up_row(X))  # every column must be numeric
    _, coding = from_matrix(row, intercept)
    found = survey(table, _read)
    if trials is None:
        data, response = _labelled(table, found, intercept, y, weights is not None)
    else:
        data, response = _counted(table, found, intercept)
    rows = Sample(data, response, offset is not None)
    if trials is not None:
        rows = rows._replace(trials=table.chunks().coded(_trials, keep=False))
    if groups is not None:
        response.n_groups = in_memory.require_clusters(found.groups.size)
        own, overall = (table.chunks().coded(code, keep=False) for code in (_groups, partial(_numbers, found.groups)))
        rows = rows._replace(groups=own, group_numbers=overall)
    return rows, coding


def _read(n: int, y: Any, weights: Any, trials: Any, offset: Any, groups: Any) -> Reading:
    weights = numbers.unsummed_weights(weights, "weights", n)
    if trials is None:
        reading = Reading(labels.label_vector(y, n), weights, offset_columns(offset, n))
    else:
        response, shares, weights, _ = in_memory.counts(y, trials, weights, n)
        # Rows with no successes, with some and with all are sampled as three classes.
        kinds, carried = np.floor(shares) + np.ceil(shares), [shares, *numbers.row_offsets(offset, n).reshape(-1, n)]
        sums = np.array([response.n_obs, response.saturated_loss, response.log_choices, *response.totals])
        reading = Reading(kinds, weights, np.column_stack(carried), sums)
    if groups is None:
        return reading
    names, codes = _named(groups)
    return reading._replace(groups=names[np.bincount(codes, weights if weights.size else None) > 0])


def _labelled(table: Table, found: Survey, intercept: bool, y: Any, weighted: bool) -> tuple[DaskData, Response]:
    """With each class as one row, the checks and the choice of classes of an in-memory fit apply as they are."""
    classes, counts, sums = found.classes, found.tally[:, 0], found.tally[:, 1]
    named: Any = classes
    if columns.has_order(y):
        order = columns.categories(y.cat.as_known()._meta if numbers.is_dask(y) else y, "y").levels
        named = columns.categories(classes, "y").coded_as(order, "y").among(columns.ALL)
    weights, means = sums if weighted or classes.size > 1 else None, found.mean_offsets(table.n_rows)
    rows = in_memory.sample(Design(np.zeros((classes.size, 1))), intercept, named, weights, None, means, None)
    _, places, kept = in_memory.labelled(named, sums, classes.size)
    code, drawn = partial(_code_labels, classes, places, kept), found.drawn
    sampled = code(drawn.X, drawn.y, drawn.weights, None, None if means is None else drawn.carried, None)
    return found.data(table, code, sampled, rows.data.totals._replace(rows=int(counts.sum())), intercept), rows.response


def _counted(table: Table, found: Survey, intercept: bool) -> tuple[DaskData, Response]:
    response = Response(np.empty(0), found.sums[3:], *found.sums[:3].tolist())
    in_memory.require_both_outcomes(response)
    totals = Totals(int(found.tally[:, 0].sum()), response.totals, np.array([found.tally[:, 3:].sum()]))
    drawn = found.drawn
    sampled = drawn.carried[:, 0].copy(), drawn.weights, drawn.carried[:, 1:].flatten()
    return found.data(table, _code_counts, sampled, totals, intercept), response


def _code_labels(classes: labels.Labels, places: Floats, kept: Any, X: Any, *blocks: Any) -> Vectors:
    n, (y, weights, _, offset, _) = X.shape[0], blocks
    codes = class_numbers(y, n, classes)
    if (places != np.arange(places.size)).any():
        codes = places[codes.astype(np.intp)]
    offset = ABSENT if offset is None else in_memory.kept_offset(offset, n, kept)
    return codes, numbers.unsummed_weights(weights, "weights", n), offset


def _code_counts(X: Any, y: Any, weights: Any, trials: Any, offset: Any, groups: Any) -> Vectors:
    n = X.shape[0]
    trials, repeats = _trials(X, y, weights, trials), numbers.unsummed_weights(weights, "weights", n)
    shares = np.rint(numbers.vector(y, "y", n)) / np.maximum(trials, 1)
    return shares, repeats * trials if repeats.size else trials, numbers.row_offsets(offset, n)


def _trials(X: Any, y: Any, weights: Any, trials: Any, *others: Any) -> Floats:
    return np.rint(numbers.unsummed_weights(trials, "trials", X.shape[0]))


def _groups(*blocks: Any) -> tuple[labels.Labels, Floats]:
    names, codes = _named(blocks[-1])
    return names, codes.astype(np.float64)


def _numbers(every: labels.Labels, *blocks: Any) -> Floats:
    names, codes = _named(blocks[-1])
    return np.searchsorted(every, names).astype(np.float64)[codes]


def _named(groups: Any) -> tuple[labels.Labels, Any]:
    """A chunk's distinct groups, and each row's number among them."""
    found = columns.categories(groups, "groups")
    columns.require_complete(found, "groups")
    levels, codes = found.among(columns.ALL)
    return np.array(levels), codes
