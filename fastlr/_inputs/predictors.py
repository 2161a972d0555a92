"""X as a design for a fit: its values, its columns' names, and how to code new rows in the same way."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastlr._data.local.design import Design
from fastlr._data.local.forms import FrameColumns, SparseColumns
from fastlr._inputs import columns, features, levels, matrices, numbers
from fastlr._inputs.arguments import Options, Vectors
from fastlr._inputs.coding import Coding, Values, Variable, same_length
from fastlr._inputs.columns import Categories, Frame
from fastlr._inputs.features import Features

_COPIED_ELEMENTS = 2**17  # so few take a small share of the fit to copy


class Predictors(NamedTuple):
    """X once it has been read, and before it is joined with y."""

    design: Design
    names: list[str] | None = None  # of the design's columns, if the user gave them any
    coding: Coding | None = None  # how to code new rows, unless the fit is a classifier's
    borrowed: bool = False  # whether the design reads the user's own X
    with_levels: Features | None = None  # a classifier's columns, if some are categories

    def copied_if_small(self) -> "Predictors":
        """These predictors with their own copy of X if that is cheap, since a result may read it again later."""
        if self.design.categorical:  # a coding gives it arrays of its own
            return self._replace(borrowed=False)
        design, X = self.design, self.design.X
        if not isinstance(design, FrameColumns | SparseColumns):  # their X is a copy already
            if design.stored > _COPIED_ELEMENTS:
                return self
            X = X.copy() if design.sparse else X.copy("K")
        return Predictors(Design(X), self.names, self.coding)


def read(X: Any, given: Vectors, options: Options) -> Predictors:
    """Read an X that is in memory. A frame may hold categories. Except in a classifier, a vector is one column."""
    plain = type(X) is np.ndarray
    if options.classifier:
        if plain:
            return Predictors(matrices.design(X), borrowed=True)
        (design, found), names = levels.read(X), features.feature_names(X)
        if found is None:
            return Predictors(design, names, borrowed=True)
        return Predictors(design, levels.terms(names, found), borrowed=True, with_levels=Features(names, found))
    if not plain and columns.is_frame(X := X.to_frame() if hasattr(X, "to_frame") else X):
        design, coding = _from_frame(Frame(X), given, options.intercept)
        return Predictors(design, coding.user_names, coding, borrowed=True)
    is_vector = (X.ndim if plain else np.ndim(X)) == 1
    design, coding = matrices.design(np.reshape(X, (-1, 1)) if is_vector else X), Coding([], options.intercept)
    coding.require_few_parameters(design.p)
    coding.names = [f"x{j}" for j in range(design.p)]
    return Predictors(design, coding=coding, borrowed=True)


def _from_frame(frame: Frame, given: Vectors, intercept: bool) -> tuple[Design, Coding]:
    """Each column is a term. One of text or categories has a column in the design for each level but the first."""
    if hasattr(frame.given, "columns") and frame.is_numeric():
        coding = Coding(list(map(str, frame.names)), intercept)
        coding.require_few_parameters(len(frame))
        if len(set(frame.names)) == len(frame):  # otherwise columns are known by position alone
            coding.variables = list(map(Variable, coding.names, frame.names))
            coding.terms = [[(v, False)] for v in range(len(frame))]
        return matrices.design(frame.given), coding
    if not frame:
        raise ValueError("X has no columns.")
    values, variables = read_columns(without_weightless(frame, given.weights, given.trials))
    coding = coding_of(variables, intercept)
    return coding.layout(values, same_length(dict(zip(frame, values, strict=True)))), coding


def read_columns(frame: Frame) -> tuple[list[Values], list[Variable]]:
    """Each column's values, which must be complete, and its variable, with only the levels that occur."""
    values, variables = [columns.read(frame[name], f"Column {name!r} of X") for name in frame], []
    same_length(dict(zip(frame, values, strict=True)))
    for v, name in enumerate(frame):
        columns.require_complete(own := values[v], f"Column {name!r} of X")
        if isinstance(own, Categories):
            values[v] = own = own.among(columns.ALL)
        elif own.ndim != 1:
            raise ValueError(f"Column {name!r} of X must have one value for each row, but has shape {own.shape}.")
        variables.append(Variable(str(name), name, own.levels if isinstance(own, Categories) else None))
    return values, variables


def coding_of(variables: list[Variable], intercept: bool) -> Coding:
    """The coding in which each variable is a term."""
    return Coding.of(variables, [[v] for v in range(len(variables))], intercept)


def zero_rows(weights: Any, trials: Any) -> NDArray[np.bool_]:
    """A mask of the rows with no weight or no trials, or a single False. Bad values are refused elsewhere."""
    counts = {"weights": weights, "trials": trials}
    zeros = [numbers.real_array(x, name).ravel() == 0 for name, x in counts.items() if not isinstance(x, Real | None)]
    return np.asarray(len({each.size for each in zeros}) == 1 and np.any(zeros, axis=0))


def weightless(weights: Any, trials: Any) -> NDArray[np.bool_] | None:
    """The `zero_rows`, unless they are none or all."""
    marked = zero_rows(weights, trials)
    return marked if marked.any() and not marked.all() else None


def without_weightless(frame: Frame, weights: Any, trials: Any) -> Frame:
    """The frame with `weightless` rows replaced by copies of another, so that they add no level to a category."""
    marked = weightless(weights, trials)
    if marked is None or any(np.shape(column)[:1] != marked.shape for column in frame.values()):
        return frame
    rows = np.where(marked, marked.argmin(), np.arange(marked.size))
    return Frame({name: columns.take(column, rows, f"Column {name!r} of X") for name, column in frame.items()})
