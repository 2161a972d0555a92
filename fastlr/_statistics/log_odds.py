"""Each output's log-odds against the other classes, with their standard errors, for the intervals of predictions."""

import numpy as np

from fastlr._data import Block
from fastlr._kernels import Floats
from fastlr._models.families import BINARY, NEVER
from fastlr._solvers.estimate import Estimate
from fastlr._statistics.probabilities import by_estimated_output, limiting_margins

_ELEMENTS = 2**18  # few enough for the cache


class LogOdds:
    """A measure of blocks, under the covariance that has this `root`. Both results are NaN if a class is certain."""

    def __init__(self, estimate: Estimate, root: Floats) -> None:
        self.estimate, self.root, self.table = estimate, root, None
        (outputs, width), family = estimate.theta.shape, estimate.family
        if family != BINARY and width < outputs and root.size:
            # With many classes, the margins' covariance is cheaper as a quadratic form in the columns. Those are
            # whitened first, so that no digits cancel.
            own = root.reshape(outputs, width, -1)[family.estimated]
            basis, self.whitening = np.linalg.qr(own.mT.reshape(-1, width))
            own = basis.reshape(len(own), -1, basis.shape[1]).mT
            products = np.tensordot(own, own, (2, 2)).transpose(1, 3, 0, 2)
            self.pairs = first, second = np.triu_indices(len(products))
            self.table = products[first, second] + (first < second)[:, None, None] * products[second, first]

    def __call__(self, block: Block) -> Floats:
        found = limiting_margins(block, self.estimate)
        if block.family == BINARY:
            spread = self.root.T @ block.columns
            out = np.array([found, np.sqrt(np.einsum("ji,ji->i", spread, spread))[None]])
            return np.where(np.abs(found) > -NEVER / 2, np.nan, out)
        step = max(_ELEMENTS // (len(found) * (self.root.shape[1] + 1 if self.table is None else len(found))), 64)
        parts = [slice(top, top + step) for top in range(0, block.y.size, step)]
        out = np.concatenate([self._of_classes(block, found[:, rows].T, rows) for rows in parts], axis=1).mT
        return np.where((np.abs(out[0]) > -NEVER / 2) | (found < NEVER / 2), np.nan, out)

    def _of_classes(self, block: Block, margins: Floats, rows: slice) -> Floats:
        """A class's log-odds are its margin less the others', in the shares that those have without it.

        Those shares follow from the probabilities, except for the likeliest class, where digits would cancel.
        """
        estimated, spread = block.family.estimated, self._covariances(block, rows)
        likeliest = np.arange(margins.shape[1]) == margins.argmax(axis=1, keepdims=True)
        both = np.stack([margins, np.where(likeliest, -np.inf, margins)], axis=-1)  # all classes, and the rivals
        tops = both.max(axis=1, keepdims=True)
        totals = (shares := np.exp(both - tops)).sum(axis=1, keepdims=True)
        shares /= totals
        products, own = np.zeros(shares.shape), np.zeros(margins.shape)
        products[:, estimated], own[:, estimated] = spread @ shares[:, estimated], np.einsum("iaa->ia", spread)
        variances = own[..., None] - 2 * products + (shares * products).sum(axis=1, keepdims=True)
        odds, rest = margins[..., None] - tops - np.log(totals), np.where(likeliest, 1, 1 - shares[..., 0])
        odds, variances = (np.where(likeliest, each[..., 1], each[..., 0]) for each in (odds, variances))
        return np.array([odds - np.log(rest), np.sqrt(np.maximum(variances, 0)) / rest])

    def _covariances(self, block: Block, rows: slice) -> Floats:
        """For each of some rows, the covariance of the margins that are estimated."""
        if self.table is None:
            moves = (block.columns[:, rows].T @ by_estimated_output(block, self.root)).swapaxes(0, 1)
            return np.asarray(moves @ moves.mT)
        columns = self.whitening @ block.columns[:, rows]
        return np.tensordot(columns[self.pairs[0]] * columns[self.pairs[1]], self.table, (0, 0))
