"""What a classifier is fitted on, from Dask input. One round checks it, finds the classes and draws the sample."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastlr._data import Totals
from fastlr._data.dask import DaskData
from fastlr._data.design import Design
from fastlr._data.local import LocalData
from fastlr._data.sampling import centring, sample_rows
from fastlr._inputs import labels, matrices, numbers
from fastlr._inputs import training as in_memory
from fastlr._inputs.dask.table import Table, native
from fastlr._inputs.features import feature_names
from fastlr._inputs.training import Training
from fastlr._kernels import ABSENT, Floats

SAMPLE_VALUES = 2**21  # about as many of X's values as ever leave the workers
_LEAST_ROWS = 64  # however wide they are

Vectors = tuple[Floats, Floats, Floats]


class _Sample(NamedTuple):
    """Rows with weight, which stand for the rest."""

    X: Any
    y: labels.Labels
    weights: Floats
    offset: Floats  # a row for each row, of no columns if there is none

    def thinned(self, codes: Floats, tally: Floats, values: float) -> "_Sample":
        """About that many values of X, with some rows from each class that has weight."""
        n = codes.size
        rows = int(max(values / (Design(self.X).stored / n + 3), _LEAST_ROWS * values / SAMPLE_VALUES, 1))
        chosen, weights = np.empty(0, np.intp), ABSENT
        if counted := int(tally[:, 0].sum()):
            # Equal weights are spelled out where a draw that ignores the classes might miss one.
            given = self.weights if self.weights.size or rows > 200 * len(tally) else np.ones(n)
            chosen, weights = sample_rows(codes, given, Totals(counted, tally[:, 1], ABSENT), rows)
        X = self.X[chosen]
        return _Sample(X if X.dtype.kind == "f" else X.astype(np.float64), self.y[chosen], weights, self.offset[chosen])


class _Survey(NamedTuple):
    classes: labels.Labels
    tally: Floats  # for each class: its rows with weight, its weight, and the weighted sums of the offset's columns
    shiftable: Floats
    sample: _Sample


@dataclass(frozen=True)
class _Coding:
    """Gives a chunk's codes, weights and offset, given what only the whole could tell."""

    classes: labels.Labels
    per_class: LocalData  # a row for each class: its number, and the factor on its weights
    present: Any

    def __call__(self, X: Any, y: Any, weights: Any, offset: Any) -> Vectors:
        n, classes, per_class = X.shape[0], self.classes, self.per_class
        y = labels.label_vector(y, n)
        codes = (y == classes[1]).astype(np.float64) if classes.size == 2 else labels.positions(y, classes)
        weights = numbers.unsummed_weights(weights, "sample_weight", n)
        offset = numbers.row_offsets(offset, n, 1 if classes.size == 2 else classes.size)
        if per_class.weights.size:
            factors = per_class.weights[codes.astype(np.intp)]
            weights = factors * weights if weights.size else factors
        if not isinstance(self.present, slice):
            codes, offset = (
                per_class.y[codes.astype(np.intp)],
                offset.reshape(-1, classes.size)[:, self.present].ravel(),
            )
        return codes, weights, offset


def build(n_columns: int, outputs: int, intercept: bool, X: Any, vectors: Vectors) -> LocalData:
    design = matrices.design(native(X))
    if (design.n, design.p) != (vectors[0].size, n_columns):
        raise ValueError(
            f"A chunk of X has shape {(design.n, design.p)}, where {(vectors[0].size, n_columns)} was expected. "
            "Give Dask the chunks' true shapes."
        )
    return LocalData(design, *vectors, outputs=outputs, intercept=intercept)


def training(
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
    *,
    class_weight: Any = None,
    intercept: bool = True,
    column_warning: type[Warning] | None = None,
) -> Training[DaskData]:
    if y is None:
        labels.label_vector(y, 0)
    names = feature_names(X)
    table = Table(X, y=y, sample_weight=sample_weight, offset=offset)
    if column_warning and getattr(y, "ndim", 1) == 2:
        labels.label_vector(np.empty((1, 1)), 1, column_warning)
    share = 1 / len(table.chunks(keep_empty=True).blocks)
    visit = functools.partial(_survey, sum(table.lengths or ()), share)
    classes, tally, shiftable, sample = table.reduce(visit, _merged, int(SAMPLE_VALUES * share))
    n_rows = sum(table.lengths or ())

    # With each class as one row, the checks and the class weights of an in-memory fit apply as they are.
    counts, sums, outputs = tally[:, 0], tally[:, 1], 1 if classes.size == 2 else classes.size
    divisors = np.where(sums > 0, sums, 1)
    if offset is not None and classes.size > 1 and (columns := sample.offset.shape[1]) != outputs:
        numbers.row_offsets(np.broadcast_to(0.0, (n_rows,) if columns == 1 else (n_rows, columns)), n_rows, outputs)
    means = None if offset is None else tally[:, 2:] / divisors[:, None]
    whole = in_memory.training(
        np.zeros((classes.size, 1)), classes, sums, means, class_weight=class_weight, intercept=intercept
    )
    per_class = whole.data
    totals = per_class.totals._replace(rows=int(counts[per_class.weights > 0].sum()))
    per_class.weights = ABSENT if class_weight is None else per_class.weights / divisors

    coding = _Coding(classes, per_class, whole.present)
    builder = functools.partial(build, table.n_columns, per_class.outputs, intercept)
    drawn = builder(sample.X, coding(sample.X, sample.y, sample.weights, None if offset is None else sample.offset))
    data = DaskData(table.chunks().coded(coding, table.held), builder, n_rows, totals, drawn, shiftable, table.held)
    return Training(data, classes, names, whole.present)


def _survey(n_rows: int, share: float, X: Any, y: Any, weights: Any, offset: Any) -> _Survey:
    """A chunk's `share` of the sample goes by its length, if the whole's is known."""
    design = matrices.design(native(X))
    y = labels.label_vector(y, design.n)
    classes, codes = labels.encode(y)
    weights = numbers.unsummed_weights(weights, "sample_weight", design.n)
    columns = 0 if offset is None else np.shape(offset)[-1] if np.ndim(offset) > 1 else 1
    offset = numbers.row_offsets(offset, design.n, columns).reshape(design.n, columns)
    tally = _tally(codes, classes.size, weights, offset)
    shiftable = np.ones(design.p)
    if design.sparse and tally[:, 0].any():
        _, shift = centring(design, weights)
        shiftable *= shift is not None and shift != 0
    values = SAMPLE_VALUES * (design.n / n_rows if n_rows else share)
    return _Survey(classes, tally, shiftable, _Sample(design.X, y, weights, offset).thinned(codes, tally, values))


def _tally(codes: Floats, classes: int, weights: Floats, offset: Floats) -> Floats:
    if classes == 2 and not (weights.size or offset.size):  # the usual case, and ten times as fast
        events = codes.sum()
        return np.array([[codes.size - events] * 2, [events] * 2])
    whole = codes.astype(np.intp)
    summed = [weights > 0, weights, *(weights * offset.T)] if weights.size else [None, None, *offset.T]
    return np.array([np.bincount(whole, values, classes) for values in summed], np.float64).T


def _merged(surveys: Sequence[_Survey]) -> _Survey:
    classes, codes = labels.encode(np.concatenate([survey.classes for survey in surveys]))
    tallies = np.vstack([survey.tally for survey in surveys])
    np.add.at(tally := np.zeros((classes.size, tallies.shape[1])), codes.astype(np.intp), tallies)
    blocks, *vectors = zip(*(survey.sample for survey in surveys), strict=True)
    X = sparse.vstack(list(map(sparse.csr_array, blocks))) if any(map(sparse.issparse, blocks)) else np.vstack(blocks)
    sample = _Sample(X, *map(np.concatenate, vectors))
    # Each chunk gives some rows, however many chunks there are, so the bound must be kept here too.
    if X.size + 3 * X.shape[0] > 2 * SAMPLE_VALUES:
        codes = labels.positions(sample.y, classes)
        drawn = _tally(codes, classes.size, sample.weights, sample.offset)
        sample = sample.thinned(codes, drawn, SAMPLE_VALUES)
    return _Survey(classes, tally, np.min([survey.shiftable for survey in surveys], axis=0), sample)
