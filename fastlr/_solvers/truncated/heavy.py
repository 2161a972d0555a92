"""The exact block of the Hessian for the heaviest columns, which is the strong part of a sparse preconditioner.

On one-hot columns the slow directions are a category's sum against the intercept, and a parent level against its
children. Only the ridge holds those, and they lie mostly among the columns that have the most rows.
"""

from collections.abc import Sequence

import numpy as np

from fastlr._data import Data, Indices
from fastlr._data.local.data import LocalData
from fastlr._kernels import Floats
from fastlr._machine.threads import parallel_map
from fastlr._solvers import plan
from fastlr._solvers.factors import Blocks

_LIGHT = 2  # curvature over ridge. The ridge alone conditions such a column well.


class HeavyBlock:
    """A block for each output. It grows and is renewed as the products `spent` so far come to outweigh its cost."""

    def __init__(self, data: Data, spent: int = 0) -> None:
        self.data = data
        self.columns: Indices = np.empty(0, np.intp)
        self.part: Data | None = None  # the data on those columns
        self.factor: Blocks | None = None
        self.spent, self.since_renewal = spent, 0  # products
        self.drift = 0.0  # of the probabilities, since the renewal

    def update(self, diagonal: Floats, curvatures: Floats, ridge: Floats, products: int, change: float) -> None:
        """Renew the block if it `is_due`, for rows in memory that have these `curvatures`."""
        if self.is_due(diagonal, ridge, products, change):
            part = self.part = self.part or self.data.subset(self.columns)
            assert isinstance(part, LocalData)
            self.renew(parallel_map(lambda k: part.with_weights(curvatures[k]).gram(), range(len(curvatures))), ridge)

    def is_due(self, diagonal: Floats, ridge: Floats, products: int, change: float) -> bool:
        """Count a step, and choose the `columns`. `diagonal` is the greatest of each one's in the loss's Hessian."""
        data, p = self.data, self.data.n_columns
        self.spent, self.since_renewal = self.spent + products, self.since_renewal + products
        self.drift += change
        heaviness = diagonal[:p] / ridge[:p]
        count, cost = plan.heavy_columns(data, int(np.count_nonzero(heaviness > _LIGHT)), self.spent)
        if count > 2 * self.columns.size:
            self.columns, self.part = np.sort(np.argpartition(-heaviness, count - 1)[:count]), None
            self.positions = np.append(self.columns, np.arange(p, data.width))  # with the intercept
            return True
        return self.columns.size > 0 and self.since_renewal * min(self.drift, 1.0) >= cost

    def renew(self, grams: Sequence[Floats], ridge: Floats) -> None:
        """Take each output's Hessian of the loss, for the columns and the intercept."""
        factor = Blocks(np.array(grams), ridge[self.positions], 1e-12)
        self.factor, self.since_renewal, self.drift = factor if factor.pivot else None, 0, 0.0

    def solve(self, residual: Floats, out: Floats) -> None:
        """Overwrite the block's part of `out`. Both have the parameters' shape."""
        if self.factor:
            out[:, self.positions] = self.factor.solve(np.ascontiguousarray(residual[:, self.positions], np.float64))
