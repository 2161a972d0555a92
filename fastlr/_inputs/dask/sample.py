"""The rows of a fit, from Dask input. It is imported only once such input has been seen.

A chunk's blocks are X, y, the weights, the trials and the offset, and then each column of `clusters.named`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastlr._data import Indices, Totals
from fastlr._data.local.design import Design
from fastlr._inputs import clusters, columns, labels, matrices, numbers, outcomes
from fastlr._inputs import problem as in_memory
from fastlr._inputs.coding import Coding, from_matrix
from fastlr._inputs.dask.data import DaskData
from fastlr._inputs.dask.survey import Reading, Survey, Vectors, class_numbers, offset_columns, survey
from fastlr._inputs.dask.table import Table, as_matrix, made_up_row
from fastlr._inputs.options import Options, tally
from fastlr._inputs.problem import Problem, Response
from fastlr._kernels import ABSENT, Floats
from fastlr._statistics import scores


def read(
    X: Any, intercept: bool, options: Options, y: Any, weights: Any, trials: Any, offset: Any, groups: Any, strata: Any
) -> tuple[Problem, Coding]:
    X, named = as_matrix(X), clusters.named(groups, strata)
    table = Table(X, y=y, weights=weights, trials=trials, offset=offset, **named)
    matrices.design(row := made_up_row(X))  # every column must be numeric
    _, coding = from_matrix(row, intercept)
    counts, weighted = trials is not None, weights is not None
    try:
        found = survey(table, partial(_read, list(named), counts))
    except outcomes.ProportionsError:
        found = survey(table, partial(_read, list(named), counts := True))
    if counts:
        response, factor = in_memory.of_counts(found.sums[:4], found.sums[4:], weighted, trials is None, options)
        data = _counted(table, _scaled(found, factor), intercept, response, factor)
    else:
        data, response = _labelled(table, found, intercept, y, weighted, options)
    rows = Problem(data, response, offset is not None)
    if trials is not None:
        rows = rows._replace(trials=table.chunks().coded(_trials, keep=False))
    return _clustered(table, rows, list(named), found.groups) if named else rows, coding


def _read(names: list[str], counts: bool, n: int, y: Any, weights: Any, trials: Any, offset: Any, *by: Any) -> Reading:
    weights = numbers.unsummed_weights(weights, "weights", n)
    if counts:
        shares, weights, _, repeats, sums = outcomes.counted(y, trials, weights, n)
        # Rows with no successes, with some and with all are sampled as three classes.
        kinds, carried = np.floor(shares) + np.ceil(shares), [shares, *numbers.row_offsets(offset, n).reshape(-1, n)]
        reading = Reading(kinds, weights, np.column_stack(carried), np.append(sums, tally(repeats)))
    else:
        if (y := labels.label_vector(y, n)).dtype.kind == "f":
            outcomes.encoded(y)
        reading = Reading(y, weights, offset_columns(offset, n), tally(weights))
    if not names:
        return reading
    cells, codes = _named(names, n, by)
    return reading._replace(groups=cells[np.bincount(codes, weights if weights.size else None) > 0])


def _scaled(found: Survey, factor: float) -> Survey:
    """As if every weight had been multiplied by the factor."""
    sums = np.column_stack([found.tally[:, 0], found.tally[:, 1:] * factor])
    return found._replace(tally=sums, drawn=found.drawn._replace(weights=found.drawn.weights * factor))


def _labelled(
    table: Table, found: Survey, intercept: bool, y: Any, weighted: bool, options: Options
) -> tuple[DaskData, Response]:
    """With each class as one row, the checks and the choice of classes of an in-memory fit apply as they are."""
    classes, counts, sums = found.classes, found.tally[:, 0], found.tally[:, 1]
    named: Any = classes
    if columns.has_order(y):
        order = columns.categories(y.cat.as_known()._meta if numbers.is_dask(y) else y, "y").levels
        named = columns.categories(classes, "y").coded_as(order, "y").among(columns.ALL)
    weights, means = sums if weighted or classes.size > 1 else None, found.mean_offsets(table.n_rows)
    chosen = Options(weight_type="frequency", event=options.event, reference=options.reference)
    rows = in_memory.sample(Design(np.zeros((classes.size, 1))), intercept, chosen, named, weights, offset=means)
    _, places, kept = outcomes.labelled(named, sums, classes.size, chosen)
    response, factor = in_memory.of_labels(
        rows.response.classes, table.n_rows, found.sums if weighted else None, options
    )
    response.totals = rows.data.totals.classes * factor
    totals = Totals(int(counts.sum()), response.totals, rows.data.totals.offset * factor)
    code, drawn = partial(_code_labels, classes, places, kept, factor), found.drawn
    sampled = code(drawn.X, drawn.y, drawn.weights, None, None if means is None else drawn.carried)
    return found.data(table, code, sampled, totals, intercept), response


def _counted(table: Table, found: Survey, intercept: bool, response: Response, factor: float) -> DaskData:
    totals = Totals(int(found.tally[:, 0].sum()), response.totals, np.array([found.tally[:, 3:].sum()]))
    drawn = found.drawn
    sampled = drawn.carried[:, 0].copy(), drawn.weights, drawn.carried[:, 1:].flatten()
    return found.data(table, partial(_code_counts, factor), sampled, totals, intercept)


def _code_labels(classes: labels.Labels, places: Floats, kept: Any, factor: float, X: Any, *blocks: Any) -> Vectors:
    n, (y, weights, _, offset) = X.shape[0], blocks[:4]
    codes = class_numbers(y, n, classes)
    if (places != np.arange(places.size)).any():
        codes = places[codes.astype(np.intp)]
    offset = ABSENT if offset is None else in_memory.kept_offset(offset, n, kept)
    return codes, numbers.unsummed_weights(weights, "weights", n) * factor, offset


def _code_counts(factor: float, X: Any, y: Any, weights: Any, trials: Any, offset: Any, *by: Any) -> Vectors:
    n = X.shape[0]
    y, repeats = numbers.vector(y, "y", n), numbers.unsummed_weights(weights, "weights", n) * factor
    if trials is None:
        return y, repeats, numbers.row_offsets(offset, n)
    trials = _trials(X, y, weights, trials)
    shares = np.rint(y) / np.maximum(trials, 1)
    return shares, repeats * trials if repeats.size else trials, numbers.row_offsets(offset, n)


def _trials(X: Any, y: Any, weights: Any, trials: Any, *others: Any) -> Floats:
    return np.rint(numbers.unsummed_weights(trials, "trials", X.shape[0]))


def _clustered(table: Table, rows: Problem, names: list[str], cells: labels.Labels) -> Problem:
    codes: list[Callable[..., Any]] = [partial(code, names, cells) for code in (_own_numbers, _numbers)]
    own, overall = (table.chunks().coded(code, keep=False) for code in codes)
    by = [cells[name] for name in names] if len(names) > 1 else [cells]
    if names[-1] != "strata":
        return rows.clustered(own, overall, clusters.unstratified(by))
    sizes = rows.data.sum_groups(scores.presence, own, (cells.size, 1))[:, 0] if len(names) == 1 else None
    return rows.clustered(own, overall, clusters.stratified(by[-1], sizes))


def _numbers(names: list[str], every: labels.Labels, X: Any, *blocks: Any) -> Floats:
    """Each row's number among all the cells with weight. A row without weight may have any."""
    cells, codes = _named(names, X.shape[0], blocks[4:])
    return np.minimum(np.searchsorted(every, cells), every.size - 1.0)[codes]


def _own_numbers(names: list[str], every: labels.Labels, *blocks: Any) -> tuple[Floats, Floats]:
    """The distinct `_numbers` of a chunk, and each row's place among them."""
    distinct, codes = np.unique(_numbers(names, every, *blocks), return_inverse=True)
    return distinct, codes.astype(np.float64)


def _named(names: list[str], n: int, by: Any) -> tuple[labels.Labels, Indices]:
    """A chunk's distinct cells, as records if they have several labels, and each row's number among them."""
    found = clusters.read(dict(zip(names, by, strict=True)), n)
    codes, levels = clusters.cells([each.codes for each in found], ABSENT)
    parts = [np.array(each.levels)[own] for each, own in zip(found, levels, strict=True)]
    fields = [(name, part.dtype) for name, part in zip(names, parts, strict=True)]
    return parts[0] if len(parts) == 1 else np.asarray(np.rec.fromarrays(parts, fields)), codes
