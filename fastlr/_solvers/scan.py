"""The model of a scan's covariates alone, from which each column's fit starts."""

import numpy as np
from numpy.typing import NDArray

from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._kernels import Floats, aligned, scalar
from fastlr._kernels.small import scan
from fastlr._kernels.small.newton import SEPARATED
from fastlr._solvers import batched, firth, plan
from fastlr._solvers.smooth import maximum_likelihood

_LEAST_BLOCK = 8  # columns, to repay a block's copy of the covariates


class Covariates:
    """The covariates that all of a scan's fits share.

    Redundant covariates, and rows that the covariates separate, are dropped, since they change no column's estimate.
    Under `sampling`, each fit's weights are scaled to a mean of 1.
    """

    def __init__(self, data: LocalData, correction: bool | str, sampling: bool) -> None:
        estimate, remaining = (firth.fit(data), data) if correction is True else maximum_likelihood(data)
        assert isinstance(remaining, LocalData)
        self.dependent, self.blamed = estimate.dependent, estimate.blamed
        # Covariates that separate do so in every fit.
        self.correction = True if correction and estimate.direction is not None else correction
        self.separated_rows = 0 if correction else estimate.separated
        self.all_separated = self.separated_rows == data.totals.rows
        weights = remaining.weights if self.separated_rows and not self.all_separated else data.weights
        self.sampling = sampling
        weights = self._scaled(weights.copy()) if self.separated_rows else weights
        X = data.design.X.toarray() if data.design.sparse else data.design.X
        self.data = data = LocalData(Design(X), data.y, weights, data.offset, intercept=True)
        if self.dependent or self.separated_rows:
            dependent = batched.Whitened(data.design, weights, True).dependent
            self.data = data = data.subset(np.setdiff1d(np.arange(data.n_columns), list(dependent)))
        if self.dependent or estimate.direction is not None:
            estimate = firth.fit(data) if self.correction is True else maximum_likelihood(data)[0]
        self.reported = np.array([data.n_columns])
        self.whitened: batched.Whitened | None = None
        if plan.compiles_batch(data.n_rows, data.width + 1, copied=True) and not self.all_separated:
            self._prepare_starts(estimate.theta[0])

    def _prepare_starts(self, theta: Floats) -> None:
        """Whiten the covariates and expand the loss about their fit, so that `scan.prepare` can find each start."""
        data, weights = self.data, self.data.row_weights()
        with np.errstate(all="ignore"):
            margins = (
                np.einsum("ij,j", data.design.X, theta[:-1]) + theta[-1] + (data.offset if data.offset.size else 0)
            )
        margins[weights == 0] = 0
        chance, against = chances = np.array([margins, -margins])
        scalar.sigmoids(None, False, chances.ravel(), chances.ravel())
        # The floor keeps a row that is all but certain among those that the whitening reads.
        curvature = weights * np.maximum(chance * against, 1e-100)
        self.null = np.array([weights * (data.y - chance), curvature, curvature * (against - chance) / 2])
        self.information, whitened = float(curvature.sum()), batched.Whitened(data.design, curvature, True)
        if not whitened.dependent:
            self.whitened, self.theta = whitened, whitened.parameters(theta)

    def _scaled(self, weights: Floats) -> Floats:
        """Scale sampling weights to a mean of 1, in place, along the last axis."""
        if self.sampling and weights.size:
            weights *= np.count_nonzero(weights, -1, keepdims=True) / np.maximum(weights.sum(-1, keepdims=True), 1e-300)
        return weights

    def _known_weights(self, known: NDArray[np.bool_]) -> Floats:
        return self._scaled(known * self.data.row_weights())

    def beside(self, column: Floats, weights: Floats | None = None) -> LocalData:
        """Return the data for one column beside the covariates. Unless its `weights` are given, it may hold NaN."""
        data = self.data
        if weights is None:
            known = ~np.isnan(column)
            column, weights = np.where(known, column, 0), data.weights if known.all() else self._known_weights(known)
        return LocalData(Design(np.column_stack([data.design.X, column])), data.y, weights, data.offset, intercept=True)

    def blocks(self, columns: int) -> list[range]:
        least = _LEAST_BLOCK if self.whitened and not self.correction else 1  # Ctrl-C waits for a block
        return plan.even_blocks(columns, self.data.n_rows, self.data.width + 1, least)

    def block(self, columns: Floats, has_nan: bool, fits: batched.Fits) -> batched.Block:
        """Set up the fits for these columns, which are the array's rows. The array is overwritten."""
        data, (count, n), p = self.data, columns.shape, self.data.n_columns
        weights = aligned(count, n * has_nan)

        def one(k: int) -> LocalData:
            return self.beside(columns[k], weights[k] if has_nan else data.weights)

        if self.whitened is None:
            known = ~np.isnan(columns)
            columns[~known] = 0
            if has_nan:
                weights[:] = self._known_weights(known)
            if self.all_separated:
                batched.set_known_outcome(SEPARATED, data.y, self._known_weights(known), p + 2, fits)
            return batched.Block(None, one)
        values, starts = aligned(p + 1, n), np.empty((count, p + 2))
        values[:p] = self.whitened.columns
        null = values[:p], data.y, data.weights, self.null, self.information, self.theta
        scan.prepare(columns, *null, weights, starts, fits.outcomes, np.empty((3, p + 1)))
        self._scaled(weights)
        vectors = data.y[None], weights if has_nan else data.weights[None], data.offset
        readout = np.eye(p + 2)[None, self.reported]
        return batched.Block(batched.Batch(values.ravel(), np.array([[0, n]]), *vectors, columns, starts, readout), one)
