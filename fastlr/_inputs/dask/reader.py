"""The reader's steps for Dask input."""

import copy
from functools import partial
from typing import Any

import numpy as np

from fastlr._data import Totals
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._inputs import clusters, columns, features, labels, levels, matrices, numbers, predictors, recoding
from fastlr._inputs.arguments import Options, Vectors
from fastlr._inputs.dask import categories, cells, terms
from fastlr._inputs.dask.categories import Known
from fastlr._inputs.dask.data import DaskData
from fastlr._inputs.dask.summary import Summary, read_outcome, renumbered, summarise
from fastlr._inputs.dask.table import Table, as_matrix, made_up_row, native
from fastlr._inputs.labels import Labels
from fastlr._inputs.outcomes import Outcome, Tally
from fastlr._inputs.problem import Problem
from fastlr._inputs.recoding import Recoding
from fastlr._kernels import Floats
from fastlr._models.families import Family

Coded = tuple[Floats, Floats, Floats, Design | None]  # a `LocalData`'s vectors, and its design if that has codes


def read(X: Any, given: Vectors, options: Options) -> Problem:
    """Read a Dask array or frame in one round, after one for any levels. The vectors may also be in memory."""
    X, named = X if options.classifier else as_matrix(X), clusters.named(given.groups, given.strata)
    vectors = {"y": given.y, options.weights_name: given.weights, "trials": given.trials, "offset": given.offset}
    table = Table(X, **vectors, **named)
    names, coding, found = None, None, None
    if options.classifier:
        names, found = features.feature_names(X), categories.find(X, table)
        known: Known = found
        n_columns = table.n_columns if found is None else sum(levels.sizes(found))
    elif categories.is_numeric(X):
        (_, names, coding, *_), known = predictors.read(made_up_row(X), Vectors(None), options), None
        n_columns = table.n_columns
    else:
        known = coding = terms.find(table, options.intercept)
        names, n_columns = coding.names, len(coding.names)
    try:
        summary = summarise(table, known, options, False, list(named))
    except labels.ProportionsError:
        if options.classifier:
            raise
        summary = summarise(table, known, options, True, list(named))
    tally, class_numbers = _in_own_order(summary.tally, None if options.classifier else given.y)
    recode, response = recoding.choose(tally, (table.n_rows, n_columns), options)
    totals = _totals(summary, recode, response.totals, table.n_rows)

    code = partial(_code, known, options, tally.form == "proportions", summary.tally.classes, class_numbers, recode)
    build = partial(_build, n_columns, recode.family, options.intercept)
    X, y, weights, offset = summary.sample
    outcome = Outcome(tally.form, tally.classes, renumbered(tally.form, y, class_numbers), weights)
    sample = build(X, (*recode.apply(outcome, offset if offset.size else None), None))
    chunks, lengths = table.chunks().coded(code, table.held), tuple(filter(None, table.lengths or ()))
    categorical = found is not None and recode.family.outputs == 1  # softmax reads them as CSR
    data = DaskData(chunks, build, lengths, totals, sample, summary.shiftable, table.held, categorical)

    problem = Problem(data, response, names, coding, given.offset is not None, present=recode.present, borrowed=True)
    if found is not None:
        problem.names, problem.with_levels = levels.terms(names, found), features.Features(names, found)
    if options.class_weight is not None:
        problem.class_factors = recode.factors
    if given.trials is not None:
        problem.trials = table.chunks().coded(_trials, keep=False)
    if named:
        cells.set_clusters(problem, table, list(named), summary.cells)
    return problem


def _in_own_order(tally: Tally, y: Any) -> tuple[Tally, Floats]:
    """The tally with its classes in the order of y's type, if that has one, and each sorted class's new number."""
    if tally.form != "labels" or not columns.has_order(y):
        return tally, np.arange(float(tally.classes.size))
    order = columns.categories(y.cat.as_known()._meta if numbers.is_dask(y) else y, "y").levels
    levels, codes = columns.categories(tally.classes, "y").coded_as(order, "y").among(columns.ALL)
    weights = np.bincount(codes, tally.class_weights).astype(np.float64)
    return tally._replace(classes=np.array(levels, object), class_weights=weights), codes.astype(np.float64)


def _totals(summary: Summary, recode: Recoding, class_weights: Floats, n_rows: int) -> Totals:
    """The sums over the recoded rows, found without another round."""
    rows, offsets = summary.by_class[:, 0], summary.by_class[:, 1:]
    factors = np.broadcast_to(1.0 if recode.factors is None else recode.factors, rows.shape)
    if (width := offsets.shape[1]) not in (0, recode.offset_columns):  # this raises, and names the whole's shape
        recode.offset(np.broadcast_to(0.0, n_rows if width == 1 else (n_rows, width)), n_rows)
    return Totals(
        int(rows[factors > 0].sum()), class_weights, recode.offset(factors[None] @ offsets if width else 0, 1)
    )


def _code(
    known: Known,
    options: Options,
    proportions: bool,
    classes: Labels,
    class_numbers: Floats,
    recode: Recoding,
    *blocks: Any,
) -> Coded:
    """A chunk's vectors. `classes` are those of all chunks, sorted, and the recoding knows them by their numbers."""
    outcome = read_outcome(options, proportions, *blocks[:4])
    own_numbers = class_numbers[labels.positions(outcome.classes, classes).astype(np.intp)]
    vectors = recode.apply(outcome._replace(y=renumbered(outcome.form, outcome.y, own_numbers)), blocks[4])
    return *vectors, None if known is None else categories.design_of(known, blocks[0], *blocks[2:4])


def _trials(X: Any, y: Any, weights: Any, trials: Any, *others: Any) -> Floats:
    return np.rint(numbers.unsummed_weights(trials, "trials", X.shape[0]))


def _build(n_columns: int, family: Family, intercept: bool, X: Any, vectors: Coded) -> LocalData:
    # The copy shares the codes, and keeps a worker from holding on to any CSR matrix that it makes.
    design = matrices.design(native(X)) if vectors[3] is None else copy.copy(vectors[3])
    if (design.n, design.p) != (vectors[0].size, n_columns):
        raise ValueError(
            f"A chunk of X has shape {(design.n, design.p)}, where {(vectors[0].size, n_columns)} was expected. "
            "Give Dask the chunks' true shapes."
        )
    return LocalData(design, *vectors[:3], family=family, intercept=intercept)
