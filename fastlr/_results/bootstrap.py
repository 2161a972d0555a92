"""The result of `LogitResult.bootstrap`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from fastlr._inputs import caller, numbers
from fastlr._kernels import Floats
from fastlr._models.families import BINARY
from fastlr._results import messages
from fastlr._results.many import ManyFits, Status, tally
from fastlr._results.reports import WEIGHTS, row_names
from fastlr._results.table import Table
from fastlr._statistics import wald
from fastlr._statistics.bootstrap import refit
from fastlr.exceptions import CollinearityWarning, ConvergenceWarning, SeparationWarning

if TYPE_CHECKING:
    from fastlr._results.logit import LogitResult


@dataclass(repr=False, eq=False)
class Bootstrap(ManyFits):
    """The result of `fit.bootstrap`: a `ManyFits` with a fit for each resample, and intervals from their spread.

    A separated resample holds its limits in `coef`, as a result of `logit` does, so some are infinite.

    Attributes
    ----------
    estimate : array
        The coefficients of the fit that was resampled.
    acceleration : array
        For each, a sixth of the skewness of its empirical influence values, which BCa corrects for.
    classes : array
        With three or more classes, those after the first. Otherwise it is empty.
    """

    estimate: Floats
    acceleration: Floats
    classes: NDArray[Any]

    @property
    def n_failed(self) -> int:
        """The number of resamples that have neither an estimate nor a limit, and that the intervals leave out."""
        return int(np.isnan(self.coef).reshape(len(self), -1).all(axis=1).sum())

    def conf_int(self, level: float = 0.95, method: str | None = "percentile") -> Floats:
        """Intervals with shape `(*estimate.shape, 2)`. A limit is infinite if enough resamples are.

        "percentile" takes the resamples' quantiles. "bca" shifts those to correct for bias and skewness, and is NaN
        for a coefficient whose resamples all lie to one side of it.
        """
        method = method.lower() if isinstance(method, str) else method
        numbers.choice(method, "method", ("percentile", "bca"))
        z = wald.critical_value(level) * np.array([-1.0, 1.0])
        limits = np.full((self.estimate.size, 2), np.nan)
        for j, (own, estimate) in enumerate(zip(self._draws(), self.estimate.flat, strict=True)):
            if own.size < 2:
                continue
            points = z
            if method == "bca":
                # Discrete data repeats the estimate, up to rounding.
                tied = np.abs(own - estimate) <= 1e-7 * np.where(np.isinf(own), estimate, own).std()
                bias = ndtri(np.where(tied, 0.5, own < estimate).mean())
                if not np.isfinite(bias):
                    continue
                points = bias + (bias + z) / np.maximum(1 - self.acceleration.flat[j] * (bias + z), 1e-12)
            limits[j] = _quantiles(own, ndtr(points))
        return limits.reshape(*self.estimate.shape, 2)

    def summary(self, level: float = 0.95, method: str = "percentile") -> Table:
        """A row for each coefficient, with the resamples' standard deviation and `conf_int`."""
        low, high = self.conf_int(level, method).reshape(-1, 2).T
        names = self._term_names()
        spread = [
            np.nan if own.size < 2 else np.inf if np.isinf(own).any() else own.std(ddof=1) for own in self._draws()
        ]
        columns: dict[str, Any] = {**names, "coef": self.estimate.ravel(), "std_err": spread, "low": low, "high": high}
        resamples = f"Resamples: {tally(self.counts)}{WEIGHTS.get(self.weight_type, '')}"
        event = {} if self.event is None else {"event": self.event[0]}
        return Table(columns, "Bootstrap", [resamples, f"Intervals: {100 * level:g}%, {method}"], (), len(names), event)

    def _draws(self) -> list[Floats]:
        """For each coefficient, the resamples that have a value for it."""
        return [own[~np.isnan(own)] for own in self.coef.reshape(len(self), -1).T]

    def _table(self) -> Table:
        return self.summary()

    def _term_names(self) -> dict[str, NDArray[Any]]:
        return row_names(self.terms, self.classes)


def _quantiles(values: Floats, shares: Floats) -> Floats:
    """A lower and an upper quantile. Between an infinite value and its neighbour, each takes the outer one."""
    places, values = shares * (values.size - 1), np.sort(values)
    below, above = values[np.floor(places).astype(np.intp)], values[np.ceil(places).astype(np.intp)]
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(below) | np.isinf(above), [below[0], above[1]], below + (above - below) * (places % 1))


def bootstrap(fit: "LogitResult", resamples: int, seed: Any, verbose: Any) -> Bootstrap:
    resamples, rows = numbers.whole_number(resamples, "resamples", 1), fit._require_rows("A bootstrap")
    with messages.ExplainNotFinite(rows.problem.data, None), messages.progress(verbose, "fit", resamples) as done:
        fits, acceleration = refit(rows, resamples, _entropy(seed), done)
    order = fit._parameter_numbers()
    binary = fit._estimate.family == BINARY
    many = Bootstrap(
        coef=fits.coef.take(order, axis=1),
        std_err=fits.std_err.take(order, axis=1),
        status=fits.outcomes,
        n_obs=fits.n_obs,
        firth=fits.firth,
        terms=fit.terms,
        labels=np.arange(resamples),
        unit="resample",
        estimate=np.asarray(fit.coef),
        acceleration=acceleration[order],
        classes=np.empty(0) if binary else fit.classes[1:],
        event=fit.classes[1:].repeat(resamples) if fit.classes.size == 2 else None,
        weight_type=fit.weight_type,
    )
    _warn(many, firth_helps=binary and fit.cov_type == "model" and not fit.firth)
    return many


def _warn(many: Bootstrap, firth_helps: bool) -> None:
    failed = many.counts
    if failed.pop(Status.CONVERGED, 0) == len(many):
        return
    message = f"{sum(failed.values()):,} of {len(many):,} fits have no finite estimate: {tally(failed)}."
    category: type[Warning] = CollinearityWarning if Status.COLLINEAR in failed else ConvergenceWarning
    if many.n_failed < sum(failed.values()):
        category = SeparationWarning
        message += " The intervals count the limits of those that have any, infinite ones included."
        message += " For finite estimates, bootstrap a fit with firth=True." * firth_helps
    message += f" The intervals leave out {many.n_failed:,}, which read NaN." * bool(many.n_failed)
    caller.warn(message, category)


def _entropy(seed: Any) -> list[int]:
    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31, size=4)
    try:
        return np.random.default_rng(seed).integers(2**63, size=2).tolist()
    except (TypeError, ValueError):
        raise ValueError(f"seed must be None, a whole number from 0 or a NumPy generator, not {seed!r}.") from None
