"""`LogitResult.bootstrap`: the same fit on resamples, each of which is a vector of weights."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from fastlr._data import Block, Indices
from fastlr._data.local import LocalData
from fastlr._data.scores import scores as row_scores
from fastlr._inputs import numbers
from fastlr._kernels import Floats
from fastlr._outputs import wald
from fastlr._solvers import batched
from fastlr._solvers.estimate import for_outputs
from fastlr._solvers.shifts import shifted, shifted_root
from fastlr._tables import Table
from fastlr.batch import common
from fastlr.batch.result import ManyFits, Status, tally

if TYPE_CHECKING:
    from fastlr.inference.result import LogitResult
    from fastlr.inference.source import Source

_MOST_NUMBERS = 2**28  # coefficients in all: 4 GB with their errors
_MOST_LISTED = 5  # observations to a row, up to which drawing each is quicker than drawing the rows' counts


@dataclass(repr=False, eq=False)
class Bootstrap(ManyFits):
    """The result of `fit.bootstrap`: a `ManyFits` with a fit for each resample, and intervals from their spread.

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
        """The number of resamples that have no estimate, and that the intervals therefore leave out."""
        return int(np.count_nonzero(self.status))

    def conf_int(self, level: float = 0.95, method: str = "percentile") -> Floats:
        """Intervals from the resamples that converged, with shape `(*estimate.shape, 2)`.

        "percentile" takes their quantiles. "bca" shifts those to correct for bias and skewness, and is NaN for a
        coefficient whose resamples all lie to one side of it.
        """
        numbers.choice(method.lower() if isinstance(method, str) else method, "method", ("percentile", "bca"))
        z = wald.critical_value(level) * np.array([-1.0, 1.0])
        draws = self.coef[self.converged].reshape(-1, self.estimate.size).T
        limits = np.full((self.estimate.size, 2), np.nan)
        for j, (own, estimate) in enumerate(zip(draws, self.estimate.flat, strict=True)):
            if own.size < 2 or np.isnan(estimate):
                continue
            points = z
            if method.lower() == "bca":
                tied = np.abs(own - estimate) <= 1e-7 * own.std()  # discrete data repeats the estimate, up to rounding
                bias = ndtri(np.where(tied, 0.5, own < estimate).mean())
                if not np.isfinite(bias):
                    continue
                points = bias + (bias + z) / np.maximum(1 - self.acceleration.flat[j] * (bias + z), 1e-12)
            limits[j] = np.quantile(own, ndtr(points))
        return limits.reshape(*self.estimate.shape, 2)

    def summary(self, level: float = 0.95, method: str = "percentile") -> Table:
        """A row for each coefficient, with the resamples' standard deviation and `conf_int`."""
        low, high = self.conf_int(level, method).reshape(-1, 2).T
        draws, names = self.coef[self.converged], self._term_names()
        spread = draws.std(axis=0, ddof=1).ravel() if len(draws) > 1 else low
        columns = {**names, "coef": self.estimate.ravel(), "std_err": spread, "low": low, "high": high}
        heading = [f"Resamples: {tally(self.counts)}", f"Intervals: {100 * level:g}%, {method}"]
        return Table(columns, "Bootstrap", heading, labels=len(names))

    def _table(self) -> Table:
        return self.summary()

    def _term_names(self) -> dict[str, NDArray[Any]]:
        terms = super()._term_names()["term"]
        if not self.classes.size:
            return {"term": terms}
        return {"class": np.repeat(self.classes, terms.size), "term": np.tile(terms, self.classes.size)}


class _Units:
    """What a resample draws: clusters if there are any, and otherwise observations.

    A whole weight stands for so many observations. No row can be repeated a fraction of a time, so if any weight is
    fractional the rows themselves are drawn, and carry their weights. A row's trials stay together.
    """

    def __init__(self, data: LocalData, trials: Floats, groups: Floats) -> None:
        weights = data.row_weights(slice(0, data.n_rows))
        repeats = weights / np.maximum(trials, 1) if trials.size else weights
        whole = not groups.size and np.allclose(repeats, np.rint(repeats), rtol=1e-12, atol=0) and repeats.sum() < 2**62
        self.repeats: Floats = np.rint(repeats) if whole else np.sign(weights)
        self.each = weights / np.maximum(self.repeats, 1)  # the weight that one draw gives a row
        self.rows = np.flatnonzero(weights)
        # Each row's unit, unless every row is one.
        self.units = groups.astype(np.intp) if groups.size else None
        self.count = int(groups.max()) + 1 if groups.size else self.rows.size
        if self.units is None and self.count < data.n_rows:
            self.units = np.maximum(np.cumsum(weights > 0) - 1, 0)
        self.draws = int(self.repeats.sum()) if whole else self.count

    def resample(self, random: np.random.Generator, resamples: int) -> Floats:
        """The rows' weights in each."""
        if self.draws > _MOST_LISTED * self.count:
            counts = random.multinomial(self.draws, self.repeats[self.rows] / self.draws, resamples)
        else:
            picks = random.integers(self.draws, size=(resamples, self.draws))
            if self.draws > self.count:
                picks = np.repeat(np.arange(self.count), self.repeats[self.rows].astype(np.intp)).take(picks)
            picks += self.count * np.arange(resamples)[:, None]
            counts = np.bincount(picks.ravel(), minlength=resamples * self.count).reshape(resamples, -1)
        return np.multiply(counts if self.units is None else counts.take(self.units, axis=1), self.each, order="C")


def bootstrap(fit: "LogitResult", resamples: int, seed: Any, verbose: Any) -> Bootstrap:
    resamples, source = numbers.whole_number(resamples, "resamples", 1), fit._require_source("A bootstrap")
    estimate, data = fit._estimate, source.sample.data
    if not isinstance(data, LocalData):
        raise TypeError("A bootstrap needs the rows in local memory. Compute X and y, and fit those.")
    if estimate.direction is not None:
        raise ValueError("The fit is separated, so every resample would be too. Bootstrap a fit with firth=True.")
    if resamples * estimate.theta.size > _MOST_NUMBERS:
        raise ValueError(f"{resamples:,} resamples of {estimate.theta.size} coefficients are too many. Ask for fewer.")
    trials, n_obs = source.sample.trials, np.empty(resamples)
    entropy, units = _entropy(seed), _Units(data, trials, source.sample.groups)
    # A collinear term is NaN in every resample, as it is in the fit.
    kept = np.setdiff1d(np.arange(data.width), list(estimate.dependent)) if estimate.dependent else slice(None)
    theta = estimate.theta[:, kept]
    if estimate.dependent:
        data = data.subset(np.arange(data.width)[kept][: theta.shape[1] - data.intercept])
    if not data.width:
        raise ValueError("The fit has no term with an estimate, so there is nothing to resample.")
    reported, shared = np.arange(theta.size), None
    if data.outputs == 1 and batched.compiled_suits(data.n_rows, data.width):
        shared = batched.Whitened(data.design, data.weights, data.intercept)
        shared = None if shared.dependent else shared
    starts = shared.parameters(theta[0])[None] if shared else batched.NONE

    def pose(which: range, _: batched.Fits) -> batched.Block:
        weights = units.resample(np.random.default_rng([which.start, *entropy]), len(which))
        n_obs[which.start : which.stop] = (weights / np.maximum(trials, 1) if trials.size else weights).sum(axis=1)

        def one(k: int) -> LocalData:
            return LocalData(
                data.design, data.y, weights[k], data.offset, outputs=data.outputs, intercept=data.intercept
            )

        batch = shared.batch(data.y[None], weights, data.offset, starts, reported) if shared else None
        return batched.Block(batch, one, for_outputs(theta))

    blocks = batched.even_blocks(resamples, data.n_rows, theta.size * (1 if shared else 8))
    fits = common.run(pose, blocks, reported, fit.firth, verbose, data.intercept)
    order = batched.intercept_first(estimate.theta.shape[1], data.intercept)

    def arranged(values: Floats, kept: Indices | slice) -> Floats:
        whole = np.full((len(values), *estimate.theta.shape), np.nan)
        whole[:, :, kept] = values.reshape(len(values), len(theta), -1)
        return whole[:, :, order].reshape(len(values), *coef.shape)

    coef = fit.coef
    found = arranged(fits.coef, kept), arranged(fits.std_err, kept), fits.outcomes, n_obs, fits.firth
    acceleration = arranged(_acceleration(source, units)[None], slice(None))[0]
    classes = fit.classes[1:] if data.outputs > 1 else np.empty(0)
    many = Bootstrap(*found, fit.terms, np.arange(resamples), "resample", coef, acceleration, classes)
    firth_helps = data.outputs == 1 and Status.SEPARATED in many.counts
    common.warn(many, remedy="a fit with firth=True" * firth_helps, stacklevel=4)
    return many


def _entropy(seed: Any) -> list[int]:
    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31, size=4)
    try:
        return np.random.default_rng(seed).integers(2**63, size=2).tolist()
    except (TypeError, ValueError):
        raise ValueError(f"seed must be None, a whole number from 0 or a NumPy generator, not {seed!r}.") from None


def _acceleration(source: "Source", units: _Units) -> Floats:
    """From the infinitesimal jackknife, which takes one pass where the jackknife takes a fit for each unit."""
    data, estimate, groups = source.data, source.estimate, source.sample.groups
    theta, root = shifted(estimate.theta, data.shift), shifted_root(estimate.root, data.shift)
    scores = partial(row_scores, theta=theta, root=root)
    spread = np.linalg.norm(estimate.root, axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        unwhiten = estimate.root / spread  # in standard errors, so that cubes stay in range
        if groups.size:
            totals = data.sum_groups(scores, groups, (units.count, unwhiten.shape[1]))
            sums = _power_sums(unwhiten @ totals.T, np.ones(units.count))
        else:

            def measure(block: Block) -> Floats:
                return _power_sums(unwhiten @ scores(block) / np.maximum(block.extra, 1), block.extra)

            sums = data.sum_blocks(measure, units.repeats)
        mean = sums[0] / units.draws  # zero, except under Firth
        squares, cubes = sums[1] - mean * sums[0], sums[2] - 3 * mean * sums[1] + 2 * mean**2 * sums[0]
        return np.asarray(np.where(squares > 0, cubes / (6 * squares**1.5), 0.0))


def _power_sums(influence: Floats, repeats: Floats) -> Floats:
    squares = influence * influence
    return np.array([influence @ repeats, squares @ repeats, (squares * influence) @ repeats])
