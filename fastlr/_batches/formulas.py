"""A formula in a call for many fits. It is run once, on all the rows, so every fit has the same terms."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlr._data import Indices
from fastlr._inputs import columns
from fastlr._inputs.arguments import Vectors
from fastlr._inputs.predictors import Predictors

_STAND_IN = "_every_response"


class Formula(NamedTuple):
    """The text, with its frame and the variables of the user's code."""

    text: str
    data: Any
    scope: Mapping[str, Any]
    left_out: Sequence[Any] = ()  # the columns that `.` does not stand for

    @property
    def frame(self) -> columns.Frame:
        if not columns.is_frame(self.data):
            raise TypeError(
                f"A formula needs data=, a data frame or a dict of columns, not {type(self.data).__name__}."
            )
        return columns.Frame(self.data)

    def read(self, given: Vectors) -> tuple[Predictors, Vectors, "Kept"]:
        """The design and the vectors, on the rows that are complete and have weight."""
        from fastlr._inputs.formula import design

        found = design.read(self.text, self.data, True, given, self.scope, left_out=self.left_out)
        if not found.coding.intercept:
            raise ValueError("The formula has no intercept, but many fits always have one. Leave out its 0 or -1.")
        if found.vectors.trials is not None:
            raise ValueError("The formula has counts as its response, but many fits take two class labels.")
        rows = np.ones(found.design.n, bool) if isinstance(found.rows, slice) else found.rows
        kept = Kept(rows.size, None if rows.all() else np.flatnonzero(rows), found.dropped)
        return Predictors(found.design, found.coding.names, found.coding), found.vectors, kept

    def with_responses(self, Y: Any) -> tuple["Formula", Any]:
        """The responses, from the left of "a + b ~ x" or else from Y, and a formula with a stand-in for them."""
        import pandas

        (left, tilde, right), frame = self.text.partition("~"), self.frame
        if not tilde or bool(left.strip()) == (Y is not None):
            raise ValueError("Name the responses once: as in 'a + b ~ x', or else in Y, with a formula such as '~ x'.")
        if Y is None:
            Y = [name.strip().strip("`") for name in ([left] if left.strip().strip("`") in frame else left.split("+"))]
        names = [Y] if isinstance(Y, str) else Y
        if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
            frame.require(names)
            Y = pandas.DataFrame({name: frame.for_arithmetic(name) for name in names})
        else:
            names = list(getattr(Y, "columns", ()))
        scope = ChainMap({_STAND_IN: np.zeros(frame.n_rows)}, dict(self.scope))
        return Formula(f"I({_STAND_IN}) ~{right}", self.data, scope, names), Y


class Kept(NamedTuple):
    """Which of its frame's rows a formula kept. The call's other arguments must be cut down to them."""

    total: int
    rows: Indices | None = None  # None for all
    dropped: int = 0  # of those with weight

    def row(self, place: Any) -> int:
        """The user's number for one of the rows that are kept."""
        return int(place if self.rows is None else self.rows[place])

    def of(self, column: Any, name: str) -> Any:
        return column if self.rows is None else columns.take(column, self.rows, name)
