"""The rows that a margin or an effect is averaged over: some of the fitted ones, perhaps with other values."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from fastlr._data import Data, Indices
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._inputs.coding import Coding, Slots, assembled
from fastlr._kernels import ABSENT, Floats
from fastlr._statistics.changes import Changes, Setting
from fastlr._statistics.estimability import Estimability
from fastlr._statistics.rows import FittedRows

if TYPE_CHECKING:
    from fastlr._statistics.absorbed import FixedRows


@dataclass
class Population:
    """`data` holds the rows' design, and `changes` the values that it was made from."""

    fitted: FittedRows
    estimability: Estimability | None
    data: Data
    changes: Changes
    altered: bool = False  # whether any row differs from a fitted one
    places: Indices | None = None  # of its rows among the fitted ones, unless it has them all

    @classmethod
    def of(cls, fitted: FittedRows, coding: Coding, estimability: Estimability | None) -> "Population":
        """All the fitted rows. Only these may be on Dask, or include rows without weight."""
        return cls(fitted, estimability, fitted.problem.data, Changes(coding, fitted.variables))

    @property
    def local(self) -> LocalData:
        assert isinstance(self.data, LocalData)
        return self.data

    @property
    def weights(self) -> Floats:
        """Each row's, which is 1 if the fit has none."""
        return self.local.row_weights()

    @cached_property
    def centred(self) -> Data:
        return self.fitted.data if self.data is self.fitted.problem.data else self.data.centred()

    def is_determined(self) -> bool:
        """Whether the data determine every row's probabilities."""
        return not self.altered or self.determines(self.local.design.X)

    def determines(self, X: Any) -> bool:
        """Whether they would if its rows with weight had this design."""
        if self.estimability is None:
            return True
        if self.data.family.kind == "ordinal":
            estimate, p = self.fitted.estimate, self.data.n_columns
            cuts = range(self.data.family.intercepts)
            return not any(self.estimability.at_cut(k, p).undetermined(X, estimate.at_cut(k, p)).any() for k in cuts)
        if self.fixed:  # the effects make up for the fitted rows' own moves
            X = X - self.fitted.problem.local.design.X[self.weighted_places]
        return not self.estimability.undetermined(X, self.fitted.estimate).any()

    @property
    def fixed(self) -> "FixedRows | None":
        """The fitted rows, if they have fixed effects."""
        return cast("FixedRows", self.fitted) if self.fitted.has_fixed_effects else None

    @cached_property
    def weighted_places(self) -> Indices:
        """Where its rows with weight are among the fitted ones."""
        places, weights = np.arange(self.data.n_rows) if self.places is None else self.places, self.local.weights
        return places[weights > 0] if weights.size else places

    def among(self, rows: Indices) -> "Population":
        places = rows if self.places is None else self.places[rows]
        return replace(self, data=self.local.take(rows), changes=self.changes.among(rows), places=places)

    def with_values(self, changes: Changes, setting: Setting) -> "Population":
        """The same rows as `changes` describes them, which differs from this population's by the `setting`."""
        data, change = self.local, self.changes.of_setting(setting)
        X = replaced(data.design.X, self.changes.design_columns(list(setting)), change.slots)
        offset = data.offset
        if offset.size:
            offset = (offset.reshape(data.n_rows, -1).T + np.transpose(change.offset)).T
        return self._altered(X, data.y, data.weights, offset, changes)

    def pooled(self) -> "Population":
        """One row, which has the weighted mean of each column of the design, and of the offset."""
        data, total = self.local, self.data.totals.weight
        shares = self.weights / total
        X, offset = (shares @ data.design.X)[None], data.totals.offset / total if data.offset.size else ABSENT
        return self._altered(X, data.y[:1], ABSENT, offset, self.changes.pooled(shares))

    def _altered(self, X: Any, y: Floats, weights: Floats, offset: Floats, changes: Changes) -> "Population":
        data = self.local._like(Design(X), y, weights, offset.ravel(), None)
        return replace(self, data=data, changes=changes, altered=True)


def replaced(X: Any, columns: list[int], slots: Slots) -> Any:
    """A copy of a dense or CSR design, in which these columns hold the slots."""
    from scipy.sparse import diags_array

    rows, width = X.shape
    return X @ diags_array(1.0 - np.isin(np.arange(width), columns)) + assembled(slots, rows, width)
