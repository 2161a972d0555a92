"""How far a step would move the margins of rows that the fit has not seen.

Wide X leaves directions that move none of its own rows, and that only the ridge holds. New rows do move along them.
"""

import numpy as np

from fastlr._data import Data
from fastlr._data.local.data import LocalData
from fastlr._data.local.sampling import spread_over
from fastlr._kernels import Floats

_ENTRIES = 10_000  # in the sample
_LONG_MARGIN = 30  # beyond which rounding leaves only its leading digits


class NewRows:
    """Rows whose entries are drawn independently from those of sparse X. If X has rows to spare, none ever moves."""

    def __init__(self, data: Data) -> None:
        self.columns, self.values = np.empty(0, np.intp), np.empty(0)
        if isinstance(data, LocalData) and data.design.sparse and data.outputs * data.n_columns >= data.n_rows / 2:
            rows = np.flatnonzero(data.row_weights())
            count = max(_ENTRIES * data.n_rows // max(data.design.stored, 1), 100)
            X = data.design.rows(rows[spread_over(rows.size, min(count, rows.size))]).X
            self.columns = X.indices[: X.nnz].astype(np.intp)
            shift = 0.0 if data.shift is None else data.shift[self.columns]
            self.values = (X.data[: X.nnz].astype(np.float64) - shift) / X.shape[0] ** 0.5

    def terms(self, theta: Floats) -> Floats:
        """The sample's terms of each output's margins, whose squares sum to that of a typical margin."""
        return theta[..., self.columns] * self.values

    def move(self, terms: Floats, changes: Floats) -> float:
        """A typical margin's move, which is also about the most that a probability changes."""
        size, change = (float(np.sqrt(np.square(each).sum(axis=-1).max())) for each in (terms, changes))
        return change / max(size / _LONG_MARGIN, 1.0)
