"""The penalised profile likelihood of those among many fits that have Firth's correction."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlr._data import Data, Indices
from fastlr._kernels import Floats
from fastlr._machine.threads import parallel_map, serial_blas
from fastlr._solvers import firth
from fastlr._statistics.profile import Profiles


class FirthFits(NamedTuple):
    """A result keeps no fit's covariance, so each is fitted again when its profile is wanted."""

    data: Callable[[int], Data]  # gives the rows of a fit, from its number
    reported: Indices  # the parameters that the result reports

    def statistics(self, fits: Indices) -> Floats:
        """Each term's likelihood-ratio statistic against zero: shape (fits, terms)."""
        return self._each(fits, lambda profiles: profiles.statistics(self.reported.tolist()))

    def intervals(self, fits: Indices, critical: float) -> Floats:
        """Each term's profile interval: shape (fits, terms, 2)."""
        return self._each(fits, lambda profiles: profiles.intervals(self.reported.tolist(), critical), 2)

    def _each(self, fits: Indices, ask: Callable[[Profiles], Floats], *last: int) -> Floats:
        def one(fit: int) -> Floats:
            data = self.data(fit)
            estimate = firth.fit(data)
            if estimate.dependent or not estimate.converged:
                return np.full((self.reported.size, *last), np.nan)
            return ask(Profiles(data, estimate))

        with serial_blas():
            return np.reshape(parallel_map(one, fits.tolist()), (fits.size, self.reported.size, *last))
