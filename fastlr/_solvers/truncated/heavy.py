"""The exact block of the Hessian for the heaviest columns, which is the strong part of a sparse preconditioner.

On one-hot columns the slow directions are a category's sum against the intercept, and a parent level against its
children. Only the ridge holds those, and they lie mostly among the columns that have the most rows.
"""

import numpy as np

from fastlr._data import Indices
from fastlr._data.local.data import LocalData
from fastlr._kernels import Floats
from fastlr._machine.threads import parallel_map
from fastlr._solvers import plan
from fastlr._solvers.factors import Blocks

_LIGHT = 2  # curvature over ridge. The ridge alone conditions such a column well.


class HeavyBlock:
    """A block for each output. It grows and is renewed as the products `spent` so far come to outweigh its cost."""

    def __init__(self, data: LocalData, spent: int = 0) -> None:
        self.data = data
        self.positions: Indices = np.empty(0, np.intp)  # of its columns and the intercept
        self.factor: Blocks | None = None
        self.spent, self.since_renewal = spent, 0  # products
        self.drift = 0.0  # of the probabilities, since the renewal

    def update(self, diagonal: Floats, curvatures: Floats, ridge: Floats, products: int, change: float) -> None:
        """`diagonal` is the greatest of each column's entries in the loss's Hessian. `curvatures` are the rows'."""
        data, p = self.data, self.data.n_columns
        self.spent, self.since_renewal = self.spent + products, self.since_renewal + products
        self.drift += change
        heaviness = diagonal[:p] / ridge[:p]
        count, cost = plan.heavy_columns(data, int(np.count_nonzero(heaviness > _LIGHT)), self.spent)
        if count > 2 * self.positions.size:
            columns = np.sort(np.argpartition(-heaviness, count - 1)[:count])
            self.part, self.positions = data.subset(columns), np.append(columns, np.arange(p, data.width))
        elif not self.positions.size or self.since_renewal * min(self.drift, 1.0) < cost:
            return
        grams = parallel_map(lambda k: self.part.with_weights(curvatures[k]).gram(), range(len(curvatures)))
        factor = Blocks(np.array(grams), ridge[self.positions], 1e-12)
        self.factor, self.since_renewal, self.drift = factor if factor.pivot else None, 0, 0.0

    def solve(self, residual: Floats, out: Floats) -> None:
        """Overwrite the block's part of `out`. Both have the parameters' shape."""
        if self.factor:
            out[:, self.positions] = self.factor.solve(np.ascontiguousarray(residual[:, self.positions], np.float64))
