"""What leaving out one observation would do, in one Newton step: the ground of HC3 errors and of Cook's distance."""

import numpy as np

from fastlr._data import Block
from fastlr._data.local import blocks
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import self_product
from fastlr._kernels import ABSENT, Floats, aligned, leverage
from fastlr._kernels.leverage import FULL_LEVERAGE, TOGETHER
from fastlr._machine.lanes import WIDTH
from fastlr._models.families import BINARY, Family
from fastlr._statistics import scores
from fastlr._statistics.probabilities import by_estimated_output
from fastlr._statistics.rows import FittedRows

_WIDEST = 128  # beyond it, the kernel's factor outgrows the cache, and BLAS is faster
_NO_SCORES = np.empty((0, 0))


class LeftOut:
    """Measures of blocks, for parameters and a root of the model's covariance that suit their columns."""

    def __init__(self, family: Family, theta: Floats, root: Floats) -> None:
        self.theta, self.root = np.ascontiguousarray(theta), root
        self.compiled = family == BINARY and len(root) <= _WIDEST and root.size > 0
        if self.compiled:  # a triangular root halves the work. It is `root @ rotation`.
            self.rotation, upper = np.linalg.qr(root.T)
            self.lower = np.ascontiguousarray(np.pad(upper.T, ((0, 0), (0, -len(upper) % TOGETHER))))

    def score_products(self, block: Block, *, whole_rows: bool) -> Floats:
        """As `scores.score_products`, but with each residual as it would be if its observation were left out."""
        sizes = scores.observation_sizes(block, whole_rows)
        if not self.compiled:
            residuals = self._general(block, sizes)[0] * np.sqrt(block.weights * sizes)
            return self_product(scores.whiten(block, residuals, self.root))
        whitened, rank = aligned(self.lower.shape[1], block.y.size + -block.y.size % WIDTH), len(self.rotation)
        self._compiled(block, sizes, whitened)
        return np.asarray(self.rotation @ self_product(whitened[:rank]) @ self.rotation.T)

    def influence(self, block: Block) -> Floats:
        """Each row's leverage, and the squared length of the whitened step that leaving it all out would cause."""
        if self.compiled:
            found = self._compiled(block, block.weights, _NO_SCORES)
        else:
            residuals, leverages = self._general(block, block.weights)
            steps = scores.whiten(block, residuals * block.weights, self.root)
            found = np.array([leverages, np.einsum("ji,ji->i", steps, steps)])
        found[1, (found[1] == 0) & (found[0] >= FULL_LEVERAGE)] = np.nan
        return found

    def _compiled(self, block: Block, sizes: Floats, whitened: Floats) -> Floats:
        offset = np.ascontiguousarray(block.offset[0]) if block.offset.any() else ABSENT
        found, stride = np.empty((2, block.y.size)), block.columns.strides[0] // 8
        rows = block.y, block.weights, sizes, offset
        leverage.left_out(block.columns[0], stride, self.theta[0], self.lower, rows, (found[0], found[1]), whitened)
        return found

    def _general(self, block: Block, sizes: Floats) -> tuple[Floats, Floats]:
        """The residuals over 1 less the leverage, and that leverage. Those of a row with a parameter to itself are 0.

        With three or more classes the leverage is a matrix for each row, whose trace is returned.
        """
        chances = scores.class_chances(block, self.theta)
        residuals = scores.margin_residuals(block, chances)
        moves = by_estimated_output(block, self.root).mT @ block.columns * np.sqrt(sizes)
        if block.family == BINARY:
            own = chances.prod(axis=0) * np.einsum("ji,ji->i", moves[0], moves[0])
            return residuals / np.where(own < FULL_LEVERAGE, 1 - own, np.inf), own
        spread, shares = np.einsum("aji,bji->iab", moves, moves), chances[block.family.estimated].T[:, :, None]
        own = shares * (spread - shares.mT @ spread)
        rest, traces = np.eye(len(residuals)) - own, np.einsum("iaa->i", own)
        if (full := np.flatnonzero(traces >= FULL_LEVERAGE)).size:
            full = full[np.abs(np.linalg.eigvals(own[full])).max(axis=1) >= FULL_LEVERAGE]
            rest[full], residuals[:, full] = np.eye(len(residuals)), 0
        return np.linalg.solve(rest, residuals.T[:, :, None])[:, :, 0].T, traces


def influence(rows: FittedRows, dispersion: float) -> Floats:
    """The leverages, and under them Cook's distances, of the rows with weight. A separated row has neither."""
    data = rows.remaining.centred() if rows.remaining.totals.rows else rows.remaining
    assert isinstance(data, LocalData)
    estimate, weights = rows.estimate.shifted(data.shift), rows.problem.local.weights
    found = blocks.by_row(data, LeftOut(data.family, estimate.theta, estimate.root).influence)
    found[1] /= max(estimate.rank, 1) * dispersion
    return found[:, weights > 0] if weights.size and not weights.all() else found
