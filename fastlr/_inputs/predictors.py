"""X as a design for a fit: its values, its columns' names, and how to code new rows in the same way."""

from typing import Any, NamedTuple

import numpy as np

from fastlr._data.local.design import Design
from fastlr._data.local.forms import FrameColumns, SparseColumns
from fastlr._inputs import columns, features, matrices, zeros
from fastlr._inputs.arguments import Options, Vectors
from fastlr._inputs.coding import Coding, Variable, same_length
from fastlr._inputs.columns import Categories, Frame

_COPIED_ELEMENTS = 2**17  # so few take a small share of the fit to copy


class Predictors(NamedTuple):
    """The fields after the design are those of a `Problem`."""

    design: Design
    names: list[str] | None = None
    coding: Coding | None = None
    borrowed: bool = False

    def copied_if_small(self) -> "Predictors":
        """These predictors with their own copy of X if that is cheap, since a result may read it again later."""
        design, X = self.design, self.design.X
        if not isinstance(design, FrameColumns | SparseColumns):  # their X is a copy already
            if design.stored > _COPIED_ELEMENTS:
                return self
            X = X.copy() if design.sparse else X.copy("K")
        return Predictors(Design(X), self.names, self.coding)


def read(X: Any, given: Vectors, options: Options) -> Predictors:
    """Read an X that is in memory. Except in a classifier, a vector is one column, and a frame may hold categories."""
    plain = type(X) is np.ndarray
    if options.classifier:
        return Predictors(matrices.design(X), None if plain else features.feature_names(X), None, True)
    if not plain and columns.is_frame(X := X.to_frame() if hasattr(X, "to_frame") else X):
        design, coding = _from_frame(Frame(X), given, options.intercept)
        return Predictors(design, coding.names if coding.variables else None, coding, True)
    is_vector = (X.ndim if plain else np.ndim(X)) == 1
    design, coding = matrices.design(np.reshape(X, (-1, 1)) if is_vector else X), Coding([], options.intercept)
    coding.require_few_parameters(design.p)
    coding.names = [f"x{j}" for j in range(design.p)]
    return Predictors(design, None, coding, True)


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
    frame = zeros.without_their_levels(frame, given.weights, given.trials)
    values = [columns.read(frame[name], f"Column {name!r} of X") for name in frame]
    rows, variables = same_length(dict(zip(frame, values, strict=True))), []
    for v, name in enumerate(frame):
        columns.require_complete(own := values[v], f"Column {name!r} of X")
        if isinstance(own, Categories):
            values[v] = own = own.among(columns.ALL)
        elif own.ndim != 1:
            raise ValueError(f"Column {name!r} of X must have one value for each row, but has shape {own.shape}.")
        variables.append(Variable(str(name), name, own.levels if isinstance(own, Categories) else None))
    coding = Coding.of(variables, [[v] for v in range(len(frame))], intercept)
    return Design(coding.matrix(values, rows)), coding
