"""A fit's first round on Dask. It checks every chunk, tallies its rows, and draws a sample of them."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastlr._data import Totals
from fastlr._data.local.centring import centring
from fastlr._data.local.design import Design
from fastlr._data.local.sampling import sample_rows
from fastlr._inputs import labels, numbers, outcomes
from fastlr._inputs.arguments import Options, Vectors
from fastlr._inputs.dask import cells
from fastlr._inputs.dask.categories import Known, design_of
from fastlr._inputs.dask.table import Table
from fastlr._inputs.outcomes import Form, Outcome, Tally
from fastlr._kernels import ABSENT, Floats

SAMPLE_VALUES = 2**21  # about as many of X's values as ever leave the workers
_LEAST_ROWS = 64  # in the sample, however wide they are


class Sample(NamedTuple):
    """Some rows with weight, which is raised so that they stand for all the rest."""

    X: Any
    y: Floats  # each row's number among the classes, or its share of successes
    weights: Floats  # times any trials
    offset: Floats  # with as many columns as the user's, or none

    def thinned(self, form: Form, values: float) -> "Sample":
        """A sample of these rows that holds about so many values of X, and some rows from each class."""
        n = self.y.size
        wanted = int(max(values / (self.X.size / n + 3), _LEAST_ROWS * values / SAMPLE_VALUES, 1))
        # Rows with no successes, with some and with all are sampled as three classes.
        kinds = self.y if form == "labels" else np.floor(self.y) + np.ceil(self.y)
        weights = self.weights if self.weights.size else np.ones(n)
        kind_weights = np.bincount(kinds.astype(np.intp), weights).astype(np.float64)
        totals = Totals(int(np.count_nonzero(weights)), kind_weights, ABSENT)
        if 2 * totals.classes.size > n or not totals.rows:  # a search for each class takes long if y holds IDs
            weights = weights[chosen := np.flatnonzero(weights)]
        else:
            # Without weights the draw may ignore the classes, which is safe only if it is large.
            by_class = self.weights.size or wanted <= 200 * totals.classes.size
            chosen, weights = sample_rows(kinds, weights if by_class else ABSENT, totals, wanted)
        return Sample(Design(self.X).rows(chosen).X, self.y[chosen], weights, self.offset[chosen])


def stacked(samples: Sequence[Sample], form: Form) -> Sample:
    """One sample from those of several chunks, which must number their classes alike."""
    blocks, *vectors = zip(*samples, strict=True)
    X = sparse.vstack(list(map(sparse.csr_array, blocks))) if any(map(sparse.issparse, blocks)) else np.vstack(blocks)
    sample = Sample(X, *map(np.concatenate, vectors))
    # Each chunk gives some rows, however many chunks there are.
    return sample.thinned(form, SAMPLE_VALUES) if X.size + 3 * sample.y.size > 2 * SAMPLE_VALUES else sample


def shiftable_columns(design: Design, weights: Floats) -> Floats:
    """1 for each column of a chunk that may be centred, and 0 for a sparse one that would then become dense."""
    shiftable = np.ones(design.p)
    if design.sparse and (weights.any() or not weights.size):
        _, shift = centring(design, weights)
        shiftable *= shift is not None and shift != 0
    return shiftable


class Summary(NamedTuple):
    """What the first round finds in a chunk, or in several."""

    tally: Tally
    by_class: Floats  # for each class, its number of rows with weight, and then the weighted sums of their offsets
    cells: labels.Labels  # the distinct ones that have weight, if there are clusters or strata
    shiftable: Floats  # the `shiftable_columns` of every chunk
    sample: Sample


def summarise(table: Table, known: Known, options: Options, proportions: bool, groupings: list[str]) -> Summary:
    """The table's blocks are X, with its `known` levels, y, the weights, the trials, the offset and the `groupings`."""
    share = 1 / len(table.chunks(keep_empty=True).blocks)
    visit = functools.partial(_visit, known, options, proportions, groupings, table.n_rows, share)
    return table.reduce(visit, _merged, int(SAMPLE_VALUES * share))


def read_outcome(options: Options, proportions: bool, X: Any, y: Any, weights: Any, trials: Any) -> Outcome:
    """A chunk's outcome. Its classes are sorted, since only the whole y knows a categorical's order."""
    n = X.shape[0]
    return outcomes.read(Vectors(labels.label_vector(y, n), weights, trials), n, options, proportions)


def renumbered(form: Form, y: Floats, class_numbers: Floats) -> Floats:
    """A chunk's y, with its classes' numbers among those of many chunks."""
    unchanged = form != "labels" or (class_numbers == np.arange(class_numbers.size)).all()
    return y if unchanged else class_numbers[y.astype(np.intp)]


def _visit(
    known: Known,
    options: Options,
    proportions: bool,
    groupings: list[str],
    n_rows: int,
    share: float,
    X: Any,
    *blocks: Any,
) -> Summary:
    """A chunk's `share` of the sample goes by its length instead, if `n_rows` is known."""
    design, offset = design_of(known, X, *blocks[1:3]), blocks[3]
    outcome, n = read_outcome(options, proportions, design.X, *blocks[:3]), design.n
    labels.require_few_classes(outcome.classes.size)  # before their tallies travel
    tally, weights = outcomes.tally(outcome, options), outcome.row_weights
    # How many columns the offset should have is not known until the classes are.
    width = 0 if offset is None else np.shape(offset)[-1] if np.ndim(offset) > 1 else 1
    offset = numbers.row_offsets(offset, n, width).reshape(n, width)
    summed = [weights > 0, *(weights * offset.T)] if weights.size else [None, *offset.T]
    codes = outcome.y.astype(np.intp)
    by_class = np.array([np.bincount(codes, values, outcome.classes.size) for values in summed], np.float64).T
    shiftable, values = shiftable_columns(design, weights), SAMPLE_VALUES * (n / n_rows if n_rows else share)
    sample = Sample(design.X, outcome.y, weights, offset).thinned(outcome.form, values)
    return Summary(tally, by_class, cells.with_weight(groupings, blocks[4:], weights, n), shiftable, sample)


def _merged(summaries: Sequence[Summary]) -> Summary:
    tallies, by_class, own_cells, shiftable, samples = zip(*summaries, strict=True)
    forms, weighted, own_classes, class_weights, *sums = zip(*tallies, strict=True)
    classes, codes = labels.encode(np.concatenate(own_classes))
    labels.require_few_classes(classes.size)
    rows = np.column_stack([np.concatenate(class_weights), np.vstack(by_class)])
    np.add.at(table := np.zeros((classes.size, rows.shape[1])), codes.astype(np.intp), rows)
    tally = Tally(forms[0], weighted[0], classes, table[:, 0].copy(), *map(sum, sums))

    class_numbers = np.split(codes, np.cumsum([each.size for each in own_classes[:-1]], dtype=np.intp))
    pairs = zip(samples, class_numbers, strict=True)
    sample = stacked([each._replace(y=renumbered(tally.form, each.y, own)) for each, own in pairs], tally.form)
    return Summary(tally, table[:, 1:], cells.merged(own_cells, sample.X.shape[1]), np.min(shiftable, axis=0), sample)
