"""What a bootstrap draws, and the skewness of those units' influence on the estimate."""

from functools import partial

import numpy as np

from fastlr._data import Block, Indices
from fastlr._inputs.problem import Problem
from fastlr._kernels import Floats
from fastlr._statistics.rows import FittedRows
from fastlr._statistics.sandwich import within_strata
from fastlr._statistics.scores import scores as row_scores

_MOST_REPEATS = 5  # observations to a row, up to which drawing each is quicker than drawing the rows' counts
_MOST_DRAWS = 2**62


class Units:
    """What a resample draws: clusters if there are any, and otherwise observations.

    A frequency weight stands for so many observations. Under sampling weights a row is one, and carries its weight. A
    row's trials stay together.
    """

    def __init__(self, problem: Problem) -> None:
        data, response, layout = problem.local, problem.response, problem.clusters
        if response.n_ways > 1:
            raise ValueError("A bootstrap draws one kind of cluster, but groups has several. Fit with one of them.")
        weights, clustered = data.row_weights(), bool(response.n_groups)
        # The weight of one observation in each row.
        self.sizes = weights if response.rows_are_observations else problem.trials if problem.trials.size else 1.0
        self.sizes = np.where(weights > 0, self.sizes, 1.0)
        self.rows = np.flatnonzero(weights)
        self.count = response.n_groups or self.rows.size
        # Each row's unit, unless every row is one.
        self.units: Indices | None = problem.groups.astype(np.intp) if clustered else None
        if self.units is None and self.count < data.n_rows:
            self.units = np.maximum(np.cumsum(weights > 0) - 1, 0)
        self.strata: Indices | None = None  # each unit's
        if layout and layout.strata.size:
            self.strata = layout.strata if clustered else problem.groups[self.rows].astype(np.intp)

        repeats = np.sign(weights) if clustered else weights / self.sizes
        self.whole = np.allclose(repeats, np.rint(repeats), rtol=1e-12, atol=0) and repeats.sum() < _MOST_DRAWS
        self.repeats: Floats = np.rint(repeats) if self.whole else repeats
        self.clustered, total = clustered, self.count if clustered else self.repeats.sum()
        self.draws = min(max(round(total), 1), _MOST_DRAWS)
        self.each = weights if clustered else self.sizes * (weights > 0) * (total / self.draws)  # what one draw adds

    def resample(self, random: np.random.Generator, resamples: int) -> Floats:
        """The rows' weights, with a row for each resample."""
        counts: Floats | Indices
        if self.strata is not None:
            counts = self._within_strata(random, resamples, self.strata)
        elif self.draws > _MOST_REPEATS * self.count or not self.whole:
            counts = random.multinomial(self.draws, self.repeats[self.rows] / self.repeats.sum(), resamples)
        else:
            picks = random.integers(self.draws, size=(resamples, self.draws))
            if self.draws > self.count:
                picks = np.repeat(np.arange(self.count), self.repeats[self.rows].astype(np.intp)).take(picks)
            counts = self._counted(picks)
        return np.multiply(counts if self.units is None else counts.take(self.units, axis=1), self.each, order="C")

    def observations(self, weights: Floats) -> Floats:
        """The number of observations in each resample."""
        return np.asarray(np.round((weights / self.sizes).sum(axis=1), 9))

    def _within_strata(self, random: np.random.Generator, resamples: int, strata: Indices) -> Floats:
        """Draw one unit fewer than each stratum has, as Rao and Wu do. Two draws from two would halve a variance."""
        sizes, members = np.bincount(strata), np.argsort(strata, stable=True)
        owners = np.repeat(np.arange(sizes.size), sizes - 1)
        picks = (np.cumsum(sizes) - sizes)[owners] + random.integers(sizes[owners], size=(resamples, owners.size))
        return self._counted(members[picks]) * (sizes / (sizes - 1))[strata]

    def _counted(self, picks: Indices) -> Indices:
        """How often each row of picks names each unit. It changes them."""
        picks += self.count * np.arange(len(picks))[:, None]
        return np.bincount(picks.ravel(), minlength=len(picks) * self.count).reshape(len(picks), -1)

    def acceleration(self, fitted: FittedRows) -> Floats:
        """Each parameter's acceleration for BCa, by the infinitesimal jackknife, which takes one pass and no refits."""
        data, estimate = fitted.data, fitted.estimate
        centred = estimate.shifted(data.shift)
        scores = partial(row_scores, theta=centred.theta, root=centred.root)
        with np.errstate(all="ignore"):
            # In standard errors, so that cubes stay in range.
            unwhiten = estimate.root / np.linalg.norm(estimate.root, axis=1, keepdims=True)
            if self.clustered or self.strata is not None:
                units = np.arange(data.n_rows) if self.units is None else self.units
                totals = data.sum_groups(scores, units.astype(np.float64), (self.count, unwhiten.shape[1]))
                if self.strata is not None:
                    totals = within_strata(totals, self.strata)
                sums = _power_sums(unwhiten @ totals.T, np.ones(self.count))
            else:

                def measure(block: Block) -> Floats:
                    return _power_sums(unwhiten @ scores(block) / np.where(block.extra, block.extra, 1), block.extra)

                sums = data.sum_blocks(measure, self.repeats)
            mean = sums[0] / self.draws  # zero, except under Firth
            squares, cubes = sums[1] - mean * sums[0], sums[2] - 3 * mean * sums[1] + 2 * mean**2 * sums[0]
            return np.asarray(np.where(squares > 0, cubes / (6 * squares**1.5), 0.0))


def _power_sums(influence: Floats, repeats: Floats) -> Floats:
    squares = influence * influence
    return np.array([influence @ repeats, squares @ repeats, (squares * influence) @ repeats])
