"""The weights of many fits, and their errors, by the rules that `logit` follows."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastlr._data import Data, Indices
from fastlr._data.local.data import LocalData
from fastlr._inputs import clusters, numbers
from fastlr._inputs.columns import Categories
from fastlr._inputs.options import Options, scale, tally
from fastlr._inputs.problem import Problem, Response
from fastlr._kernels import ABSENT, Floats
from fastlr._solvers import batched
from fastlr._solvers.estimate import Estimate
from fastlr._statistics import batch_sandwich, covariance


class Errors:
    """The weights are read once, on all the rows. `named` holds the clusters and strata, as `clusters.named` gives."""

    def __init__(self, options: Options, weights: Any, named: dict[str, Any], n: int) -> None:
        weights = numbers.row_weights(weights, "weights", n)
        counts = tally(weights) if weights.size else None
        self.weight_type = options.reading(counts)
        self.cov, self.sampling = options.covariance(self.weight_type), self.weight_type == "sampling"
        self.weights = weights * scale(self.weight_type, counts) if weights.size else ABSENT
        self._stratified, self._labels = options.stratified, clusters.read(named, n)
        self._shared = clusters.of_rows(self._labels, self.weights, self._stratified) if named else None
        self._multiple_of_hc0 = self.cov in ("HC0", "HC1", "survey") and not named
        self._df: dict[int, float] = {}

    def robust(self, rows_of: Callable[[int], Indices] | None = None) -> batched.Robust | None:
        """What `batched.run` needs. `rows_of(fit)` gives a fit's rows, unless each has them all."""
        if self.cov == "model":
            return None
        at_once = partial(batch_sandwich.read_out, whole_rows=self.sampling) if self._multiple_of_hc0 else None
        return batched.Robust(partial(self._std_err, rows_of), at_once)

    def completed(self, fits: batched.Fits, width: int) -> tuple[batched.Fits, dict[str, Any]]:
        """The fits of so many terms with their final errors, and the fields of a `ManyFits` that describe those."""
        n, df = np.rint(fits.n_obs) if self.sampling else fits.n_obs, None
        if self._multiple_of_hc0:
            spare = covariance.spare_rows(self.cov, n, width)
            fits.std_err[:] *= np.sqrt(n / np.where(spare > 0, spare, np.nan))[:, None]
            df = n - 1 if self.cov == "survey" else None
        elif self.cov in ("cluster", "survey", "quasi"):
            df = np.full(n.size, np.nan)
            df[list(self._df)] = list(self._df.values())
        return fits._replace(n_obs=n), {"cov_type": self.cov, "weight_type": self.weight_type, "df_t": df}

    def _std_err(self, rows_of: Callable[[int], Indices] | None, fit: int, data: Data, estimate: Estimate) -> Floats:
        assert isinstance(data, LocalData)
        n, cov = data.totals.rows if self.sampling else data.totals.weight, "HC0" if self._multiple_of_hc0 else self.cov
        rows = Problem(data, Response(np.empty(0), data.totals.classes, n, weight_type=self.weight_type), False)
        try:
            if self._shared:
                same = rows_of is None and data.weights is self.weights
                cells, layout = self._shared if same else self._among(rows_of(fit) if rows_of else slice(None), data)
                rows = rows.clustered(cells, cells, layout)
            found = covariance.find(cov, estimate, rows, data)
        except clusters.TooFewUnitsError:
            return np.full(data.width, math.nan)
        self._df[fit] = found.df
        return found.std_err()

    def _among(self, rows: Indices | slice, data: LocalData) -> tuple[Floats, clusters.Clusters]:
        distinct = [np.unique(each.codes[rows], return_inverse=True) for each in self._labels]
        own = [Categories(levels.tolist(), codes) for levels, codes in distinct]
        return clusters.of_rows(own, data.weights, self._stratified)
