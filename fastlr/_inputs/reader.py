"""The one reader, which turns the arguments of any fit into a `Problem`.

X is read by `predictors`, or by a formula. The other arguments take three steps. `outcomes` checks and tallies them,
`recoding.choose` sets up the fit from that tally, and the `Recoding` that it returns makes the solvers' vectors. On
Dask, the first and last steps run on each chunk.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fastlr._data import Totals
from fastlr._data.local import dense
from fastlr._data.local.data import LocalData
from fastlr._data.local.forms import FrameColumns
from fastlr._inputs import clusters, columns, labels, matching, numbers, outcomes, pairing, predictors, recoding
from fastlr._inputs.arguments import Options, Vectors
from fastlr._inputs.factors import Request
from fastlr._inputs.predictors import Predictors
from fastlr._inputs.problem import Problem

if TYPE_CHECKING:
    from fastlr._inputs.formula.design import ModelFrame


def read(X: Any, given: Vectors, options: Options) -> Problem:
    """Read an X of any kind, in memory or on Dask, and the vectors that go with it."""
    if numbers.is_dask(X):
        if options.kind != "logit":
            raise TypeError(f"{options.kind}_logit needs its rows in memory. Compute X and y, and fit those.")
        from fastlr._inputs.dask import reader

        return reader.read(X, given, options)
    found = predictors.read(X, given, options)
    if options.kind == "logit" and not options.classifier:  # the other kinds always copy X
        found = found.copied_if_small()
    return with_vectors(found, given, options)


def read_arrays(X: Any, given: Vectors, options: Options) -> Problem:
    """Read the X and y of `logit`, whose y may have a name, or two columns of successes and failures."""
    y = given.y
    if not numbers.is_dask(X):
        require_same_order({"X": X}, given)
    name = None if hasattr(y, "numblocks") else getattr(y, "name", None)  # a Dask array's name is a key in its graph
    if getattr(y, "ndim", None) != 1 and outcomes.n_columns(y) > 1:
        name, given = getattr(y, "columns", [None])[0], outcomes.from_columns(X, given)
    if type(y) is not np.ndarray and columns.is_ordered(columns.alone(y)):
        options = options._replace(ordered=True)
    try:
        problem = read(X, given, options)
    except labels.ContinuousError as error:
        raise ValueError(f"{error}{f' {outcomes.SWAPPED}' * outcomes.looks_like_labels(X)}") from None
    assert problem.coding
    problem.coding.needs_offset, problem.index = problem.has_offset, pairing.index_of(X)
    if isinstance(name, str) and name:
        problem.response.name = name
    return problem


def read_formula(
    formula: str, data: Any, given: Vectors, options: Options, caller: Mapping[str, Any], effects: Request | None
) -> tuple[Problem, "ModelFrame"]:
    """Read a formula, whose expressions may use the `caller`'s variables. The vectors may name columns of the data."""
    from fastlr._inputs.formula import design

    frame = design.read(formula, data, options.intercept, given, caller, effects=effects)
    coding = frame.coding
    found = Predictors(frame.design, coding.user_names, coding, borrowed=type(frame.design) is FrameColumns)
    problem = with_vectors(found, frame.vectors, options._replace(intercept=coding.intercept, ordered=frame.ordered))
    problem.response.name, problem.response.dropped = frame.response, frame.dropped
    problem.index = pairing.index_of(data)
    problem.response.classes = whole_classes(problem.response.classes)
    return problem, frame


def whole_classes(classes: labels.Labels) -> labels.Labels:
    """A formula reads all numbers as floats, so this makes integers of its classes again."""
    whole = classes.dtype.kind == "f" and classes.size and np.abs(classes).max() < 2**53 and not (classes % 1).any()
    return classes.astype(np.int64) if whole else classes


def with_vectors(X: Predictors, given: Vectors, options: Options, groups_name: str = "groups") -> Problem:
    """Complete a problem in memory, whose X has been read. Only a classifier's shares vectors with the user."""
    if options.kind != "logit":
        X = _for_other_family(X, options)
    design, n = X.design, X.design.n
    try:
        outcome = outcomes.read(given, n, options)
    except labels.ProportionsError:
        if options.classifier:
            raise
        outcome = outcomes.read(given, n, options, proportions=True)
    tally = outcomes.tally(outcome, options)
    recode, response = recoding.choose(tally, (n, design.p), options)
    y, weights, offset = recode.apply(outcome, given.offset)
    if has_offset := bool(offset.size):
        offset = offset if options.classifier else offset.copy()
    data = LocalData(design, y, weights, offset, family=recode.family, intercept=options.intercept)
    if not has_offset and options.class_weight is None:  # then the tally saves summing the rows again
        data.totals = Totals(tally.rows, response.totals, np.zeros(recode.family.outputs))
    problem = Problem(data, response, X.names, X.coding, has_offset, outcome.trials, recode.present, X.borrowed)
    problem.with_levels = X.with_levels
    if options.kind == "conditional":
        return matching.within_groups(problem, given, options)
    if given.groups is not None or given.strata is not None:
        found = clusters.read(clusters.named(given.groups, given.strata, groups_name), n)
        strata = None if given.strata is None else np.array(found[-1].levels, object)
        cells, layout = clusters.of_rows([each.codes for each in found], weights, strata)
        problem.set_clusters(layout, cells, cells)
    return problem


def _for_other_family(X: Predictors, options: Options) -> Predictors:
    """X as the ordinal and conditional kernels need it. It is coded as if for an intercept, but reports none."""
    design, coding = X.design, X.coding
    assert coding
    if options.kind == "ordinal" and not coding.intercept:
        raise ValueError("The thresholds of ordinal_logit are its intercepts. Leave the 0 or -1 out of the formula.")
    if options.kind == "conditional" and not design.p:
        raise ValueError("conditional_logit has no intercept, so it needs at least one term.")
    if design.sparse and design.n * design.p > dense.MOST_ELEMENTS:
        raise ValueError(
            f"{options.kind}_logit makes a dense copy of X, but its {design.n:,} rows and {design.p:,} columns are "
            f"over the limit of {dense.MOST_ELEMENTS:,} values. Merge rare levels, or use fewer columns."
        )
    coding.intercept = False
    copy = dense.row_major if options.kind == "ordinal" else dense.in_either_order  # which is sorted into another
    return X._replace(design=copy(design), borrowed=False)


def require_same_order(others: dict[str, Any], given: Vectors, groups_name: str = "groups") -> None:
    """Refuse pandas arguments whose rows are in different orders. `others` holds X, under the user's name for it."""
    y, weights, trials, offset, groups, strata = given
    named = {} if groups is None and strata is None else clusters.named(groups, strata, groups_name)
    pairing.require_same_order({**others, "y": y, "weights": weights, "trials": trials, "offset": offset, **named})
