"""The standard errors of many fits, by the rules that `logit` follows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastlr._data import Data, Indices
from fastlr._data.local.data import LocalData
from fastlr._inputs import clusters
from fastlr._inputs.arguments import Options
from fastlr._inputs.problem import Problem, Response
from fastlr._kernels import Floats
from fastlr._results.many import ManyFits
from fastlr._solvers import batched
from fastlr._solvers.estimate import Estimate
from fastlr._statistics import batch_sandwich, covariance


class StandardErrors:
    """The errors of fits to all or some of a problem's rows. What the weights mean was decided on all of them."""

    def __init__(self, whole: Problem, options: Options) -> None:
        self.whole, self.weight_type = whole, whole.response.weight_type
        self.cov, self.sampling = options.cov_type(self.weight_type), self.weight_type == "sampling"
        self._multiple_of_hc0 = self.cov in ("HC0", "HC1", "survey") and whole.clusters is None
        self.rows_of: Callable[[int], Indices] | None = None  # gives a fit's rows, unless each has them all
        self._df: dict[int, float] = {}  # of Student's t, by the fit's number

    def robust(self) -> batched.Robust | None:
        """What `batched.run` needs to find them."""
        at_once = partial(batch_sandwich.read_out, whole_rows=self.sampling) if self._multiple_of_hc0 else None
        return None if self.cov == "model" else batched.Robust(self._std_err, at_once)

    def completed(self, many: ManyFits, width: int) -> ManyFits:
        """Give fits of so many terms their final errors, and the fields that describe those."""
        many.cov_type, many.weight_type = self.cov, self.weight_type
        many.n_obs = n = np.rint(many.n_obs) if self.sampling else many.n_obs
        if self._multiple_of_hc0:
            spare = covariance.spare_rows(self.cov, n, width)
            many.std_err *= np.sqrt(n / np.where(spare > 0, spare, np.nan))[:, None]
            many.df_t = n - 1 if self.cov == "survey" else None
        elif self.cov in ("cluster", "survey", "quasi"):
            many.df_t = np.array([self._df.get(fit, np.nan) for fit in range(n.size)], np.float64)
        return many

    def _std_err(self, fit: int, data: Data, estimate: Estimate) -> Floats:
        assert isinstance(data, LocalData)
        n, cov = data.totals.rows if self.sampling else data.totals.weight, "HC0" if self._multiple_of_hc0 else self.cov
        own = Problem(data, Response(np.empty(0), data.totals.classes, n, weight_type=self.weight_type))
        try:
            if layout := self.whole.clusters:
                cells = self.whole.groups[self.rows_of(fit)] if self.rows_of else self.whole.groups
                if self.rows_of or data.weights.size:  # then the fit may lack some clusters
                    cells, layout = clusters.among(layout, cells, data.weights)
                own.set_clusters(layout, cells, cells)
            found = covariance.find(cov, estimate, own, data)
        except clusters.TooFewUnitsError:
            return np.full(data.width, np.nan)
        self._df[fit] = found.df
        return found.std_err()
