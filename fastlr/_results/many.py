"""The result of many fits."""

import math
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Indices
from fastlr._inputs import caller, numbers
from fastlr._inputs.errors import listed
from fastlr._kernels import Floats
from fastlr._kernels.small import batched, newton
from fastlr._results import messages
from fastlr._results.reports import WEIGHTS
from fastlr._results.table import Table, frame
from fastlr._statistics import wald
from fastlr._statistics.profile import FirthFits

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
    n_dropped : int
        The incomplete rows that a formula dropped from all the fits.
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
    n_dropped: int = 0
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
        return wald.p_value(self._test_statistics(), self._df)

    @property
    def log_p_value(self) -> Floats:
        """The natural logs of the p-values, which stay finite where `p_value` underflows."""
        return wald.log_p_value(self._test_statistics(), self._df)

    def conf_int(self, level: float = 0.95, method: str | None = None) -> Floats:
        """The intervals that agree with `p_value`, with shape `(*coef.shape, 2)`, or Wald's if `method="wald"`."""
        numbers.choice(method, "method", (None, "wald"))
        limits = wald.interval(self.coef, self.std_err, level, self._df)
        if method or (self._firth_fits is None and self._profile_limits is None):
            return limits
        known = self._profile_limits or {}
        if level not in known and self._firth_fits:
            found = messages.warn_of_gaps(self._firth_fits.find(self._corrected, level))
            self._profile_limits = known = known | {float(level): found}
        if level in known:
            limits[self._corrected] = known[level].reshape(-1, *limits.shape[1:])
        else:
            caller.warn(f"A loaded result holds no profile intervals at level={level}, so these are Wald's.")
        return limits

    def to_frame(self, backend: str = "pandas") -> Any:
        """A row for each term of each fit: a "pandas" frame indexed by their names, or a "polars" one."""
        event = {} if self.event is None else {"event": np.repeat(_one_type(self.event), self.coef[0].size)}
        return frame(self._columns(self.firth.any()) | event, backend, [self.unit, *self._term_names()])

    @property
    def _corrected(self) -> Indices:
        """The fits that have Firth's correction and an estimate."""
        return np.flatnonzero(self.firth & self.converged)

    @property
    def _df(self) -> Any:
        return math.inf if self.df_t is None else self.df_t.reshape(-1, *[1] * (self.coef.ndim - 1))

    def _test_statistics(self) -> Floats:
        """The statistics whose tails are the p-values."""
        roots, corrected = self.z, self._corrected
        if self._profile_statistics is None and self._firth_fits:
            self._profile_statistics = messages.warn_of_gaps(self._firth_fits.find(corrected, None))
        if self._profile_statistics is not None:
            roots[corrected] = np.sqrt(self._profile_statistics[: corrected.size]).reshape(-1, *roots.shape[1:])
        return roots

    def _keep_profiles(self) -> None:
        """Find the profiles that a table shows, before the result is parted from its rows."""
        if self._firth_fits:
            self._test_statistics()
            self.conf_int()

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()

    def _term_names(self) -> dict[str, NDArray[Any]]:
        """What names each of a fit's coefficients, flattened."""
        return {"term": np.array(self.terms, object)} if self.terms else {}

    def _columns(self, with_firth: Any) -> dict[str, NDArray[Any]]:
        size, whole = self.coef[0].size, (self.n_obs % 1 == 0).all() and self.n_obs.max() < 2**53
        columns = {self.unit: self.labels.repeat(size)}
        columns |= {name: np.tile(values, len(self)) for name, values in self._term_names().items()}
        columns |= {name: getattr(self, name).ravel() for name in ("coef", "std_err", "z", "p_value", "log_p_value")}
        columns["n_obs"] = self.n_obs.astype(np.int64 if whole else np.float64).repeat(size)
        columns["status"] = np.array([status.text for status in sorted(Status)], object)[self.status].repeat(size)
        return columns | {"firth": self.firth.repeat(size)} if with_firth else columns

    def _table(self) -> Table:
        head, shown = self, max(1, _SHOWN_ROWS // self.coef[0].size)
        if shown < len(self):  # so that only the fits that are shown are profiled
            arrays: Any = {name: each[:shown] for name, each in vars(self).items() if isinstance(each, np.ndarray)}
            head = replace(self, **arrays)
            head._firth_fits = self._firth_fits
        title = f"Fits by {self.unit}: {tally(self.counts)}{WEIGHTS.get(self.weight_type, '')}"
        notes = [f"And {len(self) - shown:,} more fits: see to_frame()."] * (shown < len(self))
        notes += [f"Incomplete rows dropped: {self.n_dropped:,}."] * bool(self.n_dropped)
        notes += [f"Errors: {self.cov_type}."] * (self.cov_type != "model")
        return Table(head._columns(self.firth.any()), title, notes=notes, labels=1 + bool(self.terms))


def _one_type(labels: NDArray[Any]) -> NDArray[Any]:
    """The labels, as text if their types differ, since a column of Polars has one type."""
    return labels.astype(str) if labels.dtype == object and len(set(map(type, labels))) > 1 else labels


def tally(counts: dict[Status, int]) -> str:
    """The counts in words, such as "3 separated and 1 with one class"."""
    lacking = (Status.ONE_CLASS, Status.TOO_FEW_ROWS)
    return listed([f"{n:,} {'with ' * (status in lacking)}{status.text}" for status, n in counts.items()])
