"""The terms of `logit` for a Dask frame with categories: those that the whole frame would have in memory."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastlr._data.local.design import Design
from fastlr._inputs import columns, predictors
from fastlr._inputs.coding import Coding, Values, Variable
from fastlr._inputs.columns import Categories, Frame
from fastlr._inputs.dask.chunks import added
from fastlr._inputs.dask.table import Table


class _Column(NamedTuple):
    """What some chunks hold in a column of the frame."""

    variable: Variable  # with its levels in the rows that have weight
    listed: list[Any] | None  # the levels that its type lists, if it does in every chunk
    has_numbers: bool  # whether any chunk's rows with weight hold numbers, and not categories


def find(table: Table, intercept: bool) -> Coding:
    """The coding, from one round. The table's blocks begin with X, y, the weights and the trials."""
    variables = []
    for variable, listed, has_numbers in table.reduce(partial(_visit, intercept), partial(_merged, intercept), 0):
        if used := set(variable.levels or ()):
            name = f"Column {variable.column!r} of X"
            if has_numbers and any(isinstance(level, str) for level in used):
                raise ValueError(f"{name} mixes numbers and text in its partitions. Convert its values to one type.")
            order = listed or columns.categories(np.fromiter(used, object), name).levels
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


def _visit(intercept: bool, X: Any, y: Any, weights: Any, trials: Any, *others: Any) -> list[_Column]:
    frame, has_weight = Frame(X), not predictors.zero_rows(weights, trials).all()
    if has_weight:
        _, variables = predictors.read_columns(predictors.without_weightless(frame, weights, trials))
    else:
        variables = [Variable(str(name), name) for name in frame]
    listed = [columns.categories(own, "X").levels if columns.has_order(own) else None for own in frame.values()]
    has_numbers = [has_weight and each.levels is None for each in variables]
    return _merged(intercept, [list(map(_Column, variables, listed, has_numbers))])


def _merged(intercept: bool, parts: Sequence[list[_Column]]) -> list[_Column]:
    """Types that list different levels are joined in order of appearance, as Dask's `compute` joins them."""
    found = []
    for column in zip(*parts, strict=True):
        own, lists, has_numbers = zip(*column, strict=True)
        used = list({level for variable in own for level in variable.levels or ()})
        listed = None if None in lists else list(dict.fromkeys(added(lists)))
        found.append(_Column(replace(own[0], levels=used or None), listed, any(has_numbers)))
    variables = [each.variable for each in found]
    # This refuses a column of IDs before its values travel.
    Coding([], intercept, variables).require_few_parameters(sum(each.size(True) for each in variables))
    return found
