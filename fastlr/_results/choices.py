"""The probabilities of a conditional fit, which belong to whole groups."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fastlr._data.local import dense
from fastlr._data.local.design import Design
from fastlr._data.local.matched import MatchedData
from fastlr._inputs import clusters, columns, numbers, pairing
from fastlr._kernels import Floats
from fastlr._kernels.conditional import ROUNDING
from fastlr._models.families import BINARY
from fastlr._results.new_rows import Model
from fastlr._results.predictor import MARGINS
from fastlr._statistics.rows import FittedRows

if TYPE_CHECKING:
    from fastlr._results.logit import LogitResult


def probabilities(fit: "LogitResult", X: Any, offset: Any, groups: Any) -> Floats:
    if X is not None:
        return _of_one_event(fit._model, X, offset, groups)
    if offset is not None or groups is not None:
        raise TypeError("offset and groups go with X_new. The fitted rows have their own.")
    return _fitted(fit._require_rows("predict without X_new"))


def _fitted(rows: FittedRows) -> Floats:
    """Each fitted row's probability of being an event, given its group's number of events."""
    data, remaining, theta = rows.problem.data, rows.remaining, rows.estimate.theta
    assert isinstance(data, MatchedData)
    assert isinstance(remaining, MatchedData)
    found = np.zeros(data.rows.max() + 1)
    found[data.rows] = data.y  # a separated row is certain of its label
    if remaining.totals.rows:
        found[remaining.rows] = np.abs(remaining.y - remaining.misses(theta))
    return found[np.sort(data.rows)]


def _of_one_event(model: Model, X: Any, offset: Any, groups: Any) -> Floats:
    """Each new row's probability of being its group's only event. One row that is unknown makes its whole group so."""
    if groups is None:
        raise TypeError("A conditional fit compares rows within groups. Pass groups=, with a label for each new row.")
    numbers.require_in_memory(X, "X_new")
    groups = columns.Frame(X).column(groups) if isinstance(groups, str) and columns.is_frame(X) else groups
    pairing.require_same_order({"X_new": X, "groups": groups})
    model.require_offset(X, offset)
    (design, offset, incomplete), estimate = model.read(X, offset), model.estimate
    (labels,) = clusters.read({"groups": groups}, design.n, complete=False)
    count, unplaced, values = len(labels.levels) + 1, columns.missing(labels), dense.row_major(design).X
    codes = np.where(unplaced, count - 1, labels.codes)
    # Only differences within a group have an estimate. They are taken from a row that separation leaves in the running.
    order = np.arange(design.n) if estimate.direction is None else np.argsort(values @ estimate.direction[0])
    bases = np.zeros(count, np.intp)
    bases[codes[order]] = order
    if np.isfinite(values).all():  # otherwise the prediction names the row
        values -= (levels := values[bases[codes]])
        values[np.abs(values) < ROUNDING * np.abs(levels)] = 0
    plain = model._replace(estimate=replace(estimate, family=BINARY))
    margins = plain.predicted(MARGINS, Design(values), offset, incomplete)[:, 0]
    with np.errstate(invalid="ignore"):
        np.maximum.at(highest := np.full(count, -np.inf), codes, margins)
    odds = np.exp(margins - highest[codes])
    return np.where(unplaced, np.nan, odds / np.bincount(codes, odds)[codes])
