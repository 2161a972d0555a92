"""The result of many fits."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels import Floats
from fastlr._kernels.small import batched, newton
from fastlr._outputs import messages, wald
from fastlr._tables import Table, frame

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
        The rows of each fit, counted as often as their weights say.
    firth : array of shape (fits,)
        Whether each fit was given Firth's correction.
    terms : list of str
        The names of the coefficients. A scan has none.
    labels : array of shape (fits,)
        Each fit's group, or the name of its column; or else its position.
    unit : str
        What a label names, such as "group".
    """

    coef: Floats
    std_err: Floats
    status: NDArray[np.uint8]
    n_obs: Floats
    firth: NDArray[np.bool_]
    terms: list[str]
    labels: NDArray[Any]
    unit: str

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
        """Wald's two-sided p-values."""
        return wald.p_value(self.z)

    @property
    def log_p_value(self) -> Floats:
        """Their natural logs, which stay finite where `p_value` underflows."""
        return wald.log_p_value(self.z)

    def conf_int(self, level: float = 0.95) -> Floats:
        """Wald's intervals, with shape `(*coef.shape, 2)`."""
        return wald.interval(self.coef, self.std_err, level)

    def to_frame(self, backend: str = "pandas") -> Any:
        """A row for each term of each fit: a "pandas" frame indexed by their names, or a "polars" one."""
        return frame(self._columns(len(self)), backend, list(self._names(0)))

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
        tests = {"z": z, "p_value": wald.p_value(z), "log_p_value": wald.log_p_value(z)}
        repeated = {name: np.repeat(values, self.coef[0].size) for name, values in each_fit.items()}
        return {**self._names(fits), "coef": coef, "std_err": std_err, **tests, **repeated}

    def _table(self) -> Table:
        shown = min(len(self), max(1, _SHOWN_ROWS // self.coef[0].size))
        notes = [f"And {len(self) - shown:,} more fits: see to_frame()."] * (shown < len(self))
        title = f"Fits by {self.unit}: {tally(self.counts)}"
        return Table(self._columns(shown), title, notes=notes, labels=len(self._names(0)))


def tally(counts: dict[Status, int]) -> str:
    """Such as "3 separated and 1 with one class"."""
    lacking = (Status.ONE_CLASS, Status.TOO_FEW_ROWS)
    return messages.listed([f"{n:,} {'with ' * (status in lacking)}{status.text}" for status, n in counts.items()])
