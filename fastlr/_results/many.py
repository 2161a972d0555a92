"""The result of many fits."""

import math
import warnings
from dataclasses import KW_ONLY, dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Indices
from fastlr._inputs import numbers
from fastlr._kernels import Floats
from fastlr._kernels.small import batched, newton
from fastlr._results import messages
from fastlr._results.reports import WEIGHTS
from fastlr._results.table import Table, frame
from fastlr._statistics import wald
from fastlr._statistics.many_profiles import FirthFits

_SHOWN_ROWS = 20


class Status(IntEnum):
    """How a fit ended. Only one that is `CONVERGED` has numbers; the others read NaN."""

    CONVERGED = newton.CONVERGED
    SEPARATED = newton.SEPARATED
    """Some labels are predicted perfectly, so no finite coefficients are best."""
    COLLINEAR = newton.COLLINEAR
    """On the fit's rows, a term is constant or a combination of others."""
    NOT_CONVERGED = newton.UNDECIDED
    """Rounding hid any further progress."""
    ONE_CLASS = batched.ONE_CLASS
    """A class has no row with weight."""
    TOO_FEW_ROWS = batched.TOO_FEW_ROWS
    """Fewer rows have weight than the model has terms."""

    @property
    def text(self) -> str:
        """The name as tables give it, such as "one class"."""
        return self.name.lower().replace("_", " ")


@dataclass(repr=False, eq=False)
class ManyFits:
    """The result of `logit_many`, `logit_by` or `scan`. Arrays have a row for each fit.

    Attributes
    ----------
    coef, std_err : array of shape (fits, terms), or (fits,) for a scan
        The intercept comes first. A fit that did not converge reads NaN throughout.
    status : array of shape (fits,)
        Values of `fastlr.Status`.
    n_obs : array of shape (fits,)
        The rows of each fit, counted as often as frequency weights say.
    firth : array of shape (fits,)
        Whether each fit was given Firth's correction.
    terms : list of str
        The names of the coefficients. A scan has none.
    labels : array of shape (fits,)
        Each fit's group, or the name of its column; or else its position.
    unit : str
        What a label names, such as "group".
    event : array of shape (fits,), or None
        The label that each fit models.
    cov_type, weight_type : str
        As for a result of `logit`.
    df_t : array of shape (fits,), or None
        The degrees of freedom of Student's t, if tests and intervals use it.
    """

    coef: Floats
    std_err: Floats
    status: NDArray[np.uint8]
    n_obs: Floats
    firth: NDArray[np.bool_]
    terms: list[str]
    labels: NDArray[Any]
    unit: str
    _: KW_ONLY
    event: NDArray[Any] | None = None
    cov_type: str = "model"
    weight_type: str | None = None
    df_t: Floats | None = None
    # These two have a row for each fit with Firth's correction, and are kept once they are found.
    _profile_statistics: Floats | None = None
    _profile_limits: dict[float, Floats] | None = None
    _firth_fits: FirthFits | None = field(default=None, init=False)  # a loaded result has none

    def __getstate__(self) -> dict[str, Any]:
        self._keep_profiles()
        return vars(self) | {"_firth_fits": None}

    def __len__(self) -> int:
        return len(self.status)

    @property
    def converged(self) -> NDArray[np.bool_]:
        """Which fits have numbers."""
        return np.asarray(self.status == Status.CONVERGED)

    @property
    def counts(self) -> dict[Status, int]:
        """How many fits ended in each way that any did."""
        return {Status(code): count for code, count in enumerate(np.bincount(self.status).tolist()) if count}

    @property
    def z(self) -> Floats:
        """Each coefficient over its standard error."""
        return self.coef / self.std_err

    @property
    def p_value(self) -> Floats:
        """Two-sided p-values: Wald's or, for a fit with Firth's correction, those of the penalised likelihood ratio."""
        return wald.p_value(self._test_statistics(len(self)), self._df(len(self)))

    @property
    def log_p_value(self) -> Floats:
        """The natural logs of the p-values, which stay finite where `p_value` underflows."""
        return wald.log_p_value(self._test_statistics(len(self)), self._df(len(self)))

    def conf_int(self, level: float = 0.95, method: str | None = None) -> Floats:
        """The intervals that agree with `p_value`, with shape `(*coef.shape, 2)`, or Wald's if `method="wald"`."""
        numbers.choice(method, "method", (None, "wald"))
        limits = wald.interval(self.coef, self.std_err, level, self._df(len(self)))
        if method or (self._firth_fits is None and self._profile_limits is None):
            return limits
        known, fits = self._profile_limits or {}, self._corrected(len(self))
        if level not in known and self._firth_fits:
            found = messages.warn_of_gaps(self._firth_fits.intervals(fits, wald.critical_value(level)))
            self._profile_limits = known = known | {float(level): found}
        if level in known:
            limits[fits] = known[level].reshape(-1, *limits.shape[1:])
        else:
            warnings.warn(
                f"A loaded result holds no profile intervals at level={level}, so these are Wald's.", stacklevel=2
            )
        return limits

    def to_frame(self, backend: str = "pandas") -> Any:
        """A row for each term of each fit: a "pandas" frame indexed by their names, or a "polars" one."""
        event = {} if self.event is None else {"event": np.repeat(_one_type(self.event), self.coef[0].size)}
        return frame(self._columns(len(self)) | event, backend, list(self._names(0)))

    def _corrected(self, fits: int) -> Indices:
        """Among the first so many fits, those that have Firth's correction and an estimate."""
        return np.flatnonzero(self.firth[:fits] & self.converged[:fits])

    def _test_statistics(self, fits: int) -> Floats:
        """For the first so many fits, the statistics whose tails are the p-values."""
        roots = self.coef[:fits] / self.std_err[:fits]
        statistics, corrected = self._profile_statistics, self._corrected(fits)
        if statistics is None and self._firth_fits:
            statistics = messages.warn_of_gaps(self._firth_fits.statistics(corrected))
            self._profile_statistics = statistics if fits == len(self) else None
        if statistics is not None:
            roots[corrected] = np.sqrt(statistics[: corrected.size]).reshape(-1, *roots.shape[1:])
        return roots

    def _df(self, fits: int) -> Any:
        return math.inf if self.df_t is None else self.df_t[:fits].reshape(-1, *[1] * (self.coef.ndim - 1))

    def _keep_profiles(self) -> None:
        """Find the profiles that a table shows, before the result is parted from its rows."""
        if self._firth_fits:
            self._test_statistics(len(self))
            self.conf_int()

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()

    def _term_names(self) -> dict[str, NDArray[Any]]:
        """What names each of a fit's coefficients, flattened."""
        return {"term": np.array(self.terms, object)} if self.terms else {}

    def _names(self, fits: int) -> dict[str, NDArray[Any]]:
        tiled = {name: np.tile(values, fits) for name, values in self._term_names().items()}
        return {self.unit: np.repeat(self.labels[:fits], self.coef[0].size), **tiled}

    def _columns(self, fits: int) -> dict[str, NDArray[Any]]:
        coef, std_err = self.coef[:fits].ravel(), self.std_err[:fits].ravel()
        z, whole = coef / std_err, (self.n_obs % 1 == 0).all() and self.n_obs.max() < 2**53
        each_fit = {
            "n_obs": self.n_obs[:fits].astype(np.int64 if whole else np.float64),
            "status": np.array([status.text for status in sorted(Status)], object)[self.status[:fits]],
            **({"firth": self.firth[:fits]} if self.firth.any() else {}),
        }
        roots, df = self._test_statistics(fits), self._df(fits)
        tests = {"z": z, "p_value": wald.p_value(roots, df).ravel(), "log_p_value": wald.log_p_value(roots, df).ravel()}
        repeated = {name: np.repeat(values, self.coef[0].size) for name, values in each_fit.items()}
        return {**self._names(fits), "coef": coef, "std_err": std_err, **tests, **repeated}

    def _table(self) -> Table:
        shown = min(len(self), max(1, _SHOWN_ROWS // self.coef[0].size))
        notes = [f"And {len(self) - shown:,} more fits: see to_frame()."] * (shown < len(self))
        title = f"Fits by {self.unit}: {tally(self.counts)}{WEIGHTS.get(self.weight_type, '')}"
        notes += [f"Errors: {self.cov_type}."] * (self.cov_type != "model")
        return Table(self._columns(shown), title, notes=notes, labels=len(self._names(0)))


def _one_type(labels: NDArray[Any]) -> NDArray[Any]:
    """The labels, as text if their types differ, since a column of Polars has one type."""
    return labels.astype(str) if labels.dtype == object and len(set(map(type, labels))) > 1 else labels


def tally(counts: dict[Status, int]) -> str:
    """The counts in words, such as "3 separated and 1 with one class"."""
    lacking = (Status.ONE_CLASS, Status.TOO_FEW_ROWS)
    return messages.listed([f"{n:,} {'with ' * (status in lacking)}{status.text}" for status, n in counts.items()])
