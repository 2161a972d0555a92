"""A fit's first round. It checks the input, finds the classes and their totals, and draws the sample."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastlr._data import Totals
from fastlr._data.local.centring import centring
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._data.local.sampling import sample_rows
from fastlr._inputs import labels, matrices, numbers
from fastlr._inputs.dask.data import DaskData, added
from fastlr._inputs.dask.table import Table, native
from fastlr._kernels import ABSENT, Floats
from fastlr._models.families import BINARY, Softmax

SAMPLE_VALUES = 2**21  # about as many of X's values as ever leave the workers
MOST_GROUP_VALUES = 50_000_000  # groups times columns: their scores come back in one array
_LEAST_ROWS = 64  # however wide they are

Vectors = tuple[Floats, Floats, Floats]  # the y, weights and offset of a `LocalData`


class Reading(NamedTuple):
    """A chunk's checked vectors."""

    y: labels.Labels
    weights: Floats
    carried: Floats  # columns, such as the offset's, that are summed by class and go with the sample
    sums: Floats = ABSENT  # whatever else is to be added up
    groups: labels.Labels = ABSENT  # the distinct ones with weight


class Drawn(NamedTuple):
    """Rows with weight, which stand for the rest."""

    X: Any
    y: labels.Labels
    weights: Floats
    carried: Floats

    def thinned(self, codes: Floats, tally: Floats, values: float) -> "Drawn":
        """About that many values of X, with some rows from each class that has weight."""
        n = codes.size
        rows = int(max(values / (self.X.size / n + 3), _LEAST_ROWS * values / SAMPLE_VALUES, 1))
        chosen, weights = np.empty(0, np.intp), ABSENT
        if 2 * len(tally) > n:  # most rows would be drawn, by a search for each class that takes long if y holds IDs
            chosen = np.flatnonzero(given := self.weights if self.weights.size else np.ones(n))
            weights = given[chosen]
        elif counted := int(tally[:, 0].sum()):
            # Equal weights are spelled out where a draw that ignores the classes might miss one.
            given = self.weights if self.weights.size or rows > 200 * len(tally) else np.ones(n)
            chosen, weights = sample_rows(codes, given, Totals(counted, tally[:, 1], ABSENT), rows)
        return Drawn(Design(self.X).rows(chosen).X, self.y[chosen], weights, self.carried[chosen])


class Survey(NamedTuple):
    classes: labels.Labels
    tally: Floats  # for each class: its rows with weight, its weight, and the weighted sums of the carried columns
    sums: Floats
    groups: labels.Labels
    shiftable: Floats
    drawn: Drawn

    def mean_offsets(self, n_rows: int) -> Floats | None:
        """A row for each class, where the offset is all that is carried."""
        columns, outputs = self.drawn.carried.shape[1], 1 if self.classes.size == 2 else self.classes.size
        if not columns or self.classes.size < 2:
            return None
        if columns != outputs:  # this raises, and names the shape of the whole
            numbers.row_offsets(np.broadcast_to(0.0, n_rows if columns == 1 else (n_rows, columns)), n_rows, outputs)
        return self.tally[:, 2:] / np.where(self.tally[:, 1:2] > 0, self.tally[:, 1:2], 1)

    def data(
        self, table: Table, code: Callable[..., Vectors], sampled: Vectors, totals: Totals, intercept: bool
    ) -> DaskData:
        """`code(*blocks)` gives a chunk's vectors, and those of the sample are `sampled`."""
        build = functools.partial(_build, table.n_columns, totals.offset.size, intercept)
        chunks, lengths = table.chunks().coded(code, table.held), tuple(filter(None, table.lengths or ()))
        return DaskData(chunks, build, lengths, totals, build(self.drawn.X, sampled), self.shiftable, table.held)


def survey(table: Table, read: Callable[..., Reading]) -> Survey:
    """`read(rows, *blocks)` checks the blocks that come after X."""
    share = 1 / len(table.chunks(keep_empty=True).blocks)
    return table.reduce(functools.partial(_visit, read, table.n_rows, share), _merged, int(SAMPLE_VALUES * share))


def offset_columns(offset: Any, n: int) -> Floats:
    """How many it should have is not known until the classes are."""
    columns = 0 if offset is None else np.shape(offset)[-1] if np.ndim(offset) > 1 else 1
    return numbers.row_offsets(offset, n, columns).reshape(n, columns)


def class_numbers(y: Any, n: int, classes: labels.Labels) -> Floats:
    y = labels.label_vector(y, n)
    return (y == classes[1]).astype(np.float64) if classes.size == 2 else labels.positions(y, classes)


def _build(n_columns: int, outputs: int, intercept: bool, X: Any, vectors: Vectors) -> LocalData:
    design = matrices.design(native(X))
    if (design.n, design.p) != (vectors[0].size, n_columns):
        raise ValueError(
            f"A chunk of X has shape {(design.n, design.p)}, where {(vectors[0].size, n_columns)} was expected. "
            "Give Dask the chunks' true shapes."
        )
    return LocalData(design, *vectors, family=BINARY if outputs == 1 else Softmax(outputs), intercept=intercept)


def _visit(read: Callable[..., Reading], n_rows: int, share: float, X: Any, *blocks: Any) -> Survey:
    """A chunk's `share` of the sample goes by its length, if the whole's is known."""
    design = matrices.design(native(X))
    y, weights, carried, sums, groups = read(design.n, *blocks)
    classes, codes = labels.encode(y)
    labels.require_few_classes(classes.size)  # before their tallies travel
    tally = _tally(codes, classes.size, weights, carried)
    shiftable = np.ones(design.p)
    if design.sparse and tally[:, 0].any():
        _, shift = centring(design, weights)
        shiftable *= shift is not None and shift != 0
    values = SAMPLE_VALUES * (design.n / n_rows if n_rows else share)
    return Survey(
        classes, tally, sums, groups, shiftable, Drawn(design.X, y, weights, carried).thinned(codes, tally, values)
    )


def _tally(codes: Floats, classes: int, weights: Floats, carried: Floats) -> Floats:
    if classes == 2 and not (weights.size or carried.size):  # the usual case, which needs no table of counts
        events = codes.sum()
        return np.array([[codes.size - events] * 2, [events] * 2])
    whole = codes.astype(np.intp)
    summed = [weights > 0, weights, *(weights * carried.T)] if weights.size else [None, None, *carried.T]
    return np.array([np.bincount(whole, values, classes) for values in summed], np.float64).T


def _merged(surveys: Sequence[Survey]) -> Survey:
    seen, tallies, sums, groups, shiftables, samples = zip(*surveys, strict=True)
    classes, codes = labels.encode(np.concatenate(seen))
    labels.require_few_classes(classes.size)
    np.add.at(tally := np.zeros((classes.size, tallies[0].shape[1])), codes.astype(np.intp), np.vstack(tallies))
    blocks, *vectors = zip(*samples, strict=True)
    X = sparse.vstack(list(map(sparse.csr_array, blocks))) if any(map(sparse.issparse, blocks)) else np.vstack(blocks)
    drawn = Drawn(X, *map(np.concatenate, vectors))
    # Each chunk gives some rows, however many chunks there are, so the bound must be kept here too.
    if X.size + 3 * X.shape[0] > 2 * SAMPLE_VALUES:
        codes = labels.positions(drawn.y, classes)
        drawn = drawn.thinned(codes, _tally(codes, classes.size, drawn.weights, drawn.carried), SAMPLE_VALUES)
    distinct = np.unique(np.concatenate(groups))
    if distinct.size * (X.shape[1] + 1) > MOST_GROUP_VALUES:
        raise ValueError(
            f"groups has at least {distinct.size:,} clusters, but on Dask the clusters times the terms are limited to "
            f"{MOST_GROUP_VALUES:,}. Use coarser clusters or, if each row is its own, cov='HC1'."
        )
    return Survey(classes, tally, added(sums), distinct, np.min(shiftables, axis=0), drawn)
