"""The terms of `logit` for a Dask frame with categories: those that the whole frame would have in memory."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastlr._data.local.design import Design
from fastlr._inputs import columns, predictors
from fastlr._inputs.coding import Coding, Values, Variable
from fastlr._inputs.columns import Categories, Frame
from fastlr._inputs.dask.chunks import added
from fastlr._inputs.dask.table import Table

# Each column with its levels in rows with weight, and those that its type lists, if it does in every chunk.
_Found = list[tuple[Variable, list[Any] | None]]


def find(table: Table, intercept: bool) -> Coding:
    """The coding, from one round. The table's blocks begin with X, y, the weights and the trials."""
    variables = []
    for variable, listed in table.reduce(partial(_visit, intercept), partial(_merged, intercept), 0):
        if used := set(variable.levels or ()):
            order = listed or columns.categories(np.fromiter(used, object), f"Column {variable.column!r} of X").levels
            variable.levels = [level for level in order if level in used]
        variables.append(variable)
    return predictors.coding_of(variables, intercept)


def design(coding: Coding, X: Any, weights: Any, trials: Any) -> Design:
    """A chunk's design. Rows without weight may hold anything, so they get stand-ins."""
    values: list[Values]
    if predictors.zero_rows(weights, trials).all():
        zeros = np.zeros(len(X), np.intp)
        values = [Categories(each.levels, zeros) if each.levels else np.zeros(len(X)) for each in coding.variables]
    else:
        frame = predictors.without_weightless(Frame(X), weights, trials)
        values = [coding.values(each, frame) for each in coding.variables]
    return coding.as_codes(values)


def _visit(intercept: bool, X: Any, y: Any, weights: Any, trials: Any, *others: Any) -> _Found:
    frame = Frame(X)
    if predictors.zero_rows(weights, trials).all():
        variables = [Variable(str(name), name) for name in frame]
    else:
        _, variables = predictors.read_columns(predictors.without_weightless(frame, weights, trials))
    listed = [columns.categories(own, "X").levels if columns.has_order(own) else None for own in frame.values()]
    return _merged(intercept, [list(zip(variables, listed, strict=True))])


def _merged(intercept: bool, parts: Sequence[_Found]) -> _Found:
    """Types that list different levels are joined in order of appearance, as Dask's `compute` joins them."""
    found = []
    for column in zip(*parts, strict=True):
        used = list({level for variable, _ in column for level in variable.levels or ()})
        lists = [own for _, own in column if own is not None]
        listed = list(dict.fromkeys(added(lists))) if len(lists) == len(column) else None
        found.append((replace(column[0][0], levels=used or None), listed))
    variables = [variable for variable, _ in found]
    # This refuses a column of IDs before its values travel.
    Coding([], intercept, variables).require_few_parameters(sum(each.size(True) for each in variables))
    return found
