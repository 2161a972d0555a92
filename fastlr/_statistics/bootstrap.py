"""The same fit on many resamples, each of which is a vector of weights for the rows."""

from collections.abc import Callable

import numpy as np

from fastlr._data.local.data import LocalData
from fastlr._kernels import Floats
from fastlr._kernels.small.batched import ONE_CLASS
from fastlr._kernels.small.newton import SEPARATED
from fastlr._machine.threads import serial_blas
from fastlr._models.families import BINARY
from fastlr._solvers import batched, plan
from fastlr._solvers.estimate import estimated_parameters
from fastlr._solvers.smooth import maximum_likelihood
from fastlr._statistics.resampling import Units
from fastlr._statistics.rows import FittedRows

_MOST_NUMBERS = 2**28  # coefficients in all: 4 GB with their errors


def refit(
    fitted: FittedRows, resamples: int, entropy: list[int], report: Callable[[int], object]
) -> tuple[batched.Fits, Floats]:
    """The fits of the resamples that the `entropy` decides, and BCa's acceleration, for all flattened parameters."""
    estimate, data = fitted.estimate, fitted.problem.data
    if not isinstance(data, LocalData):
        raise TypeError("A bootstrap needs the rows in local memory. Compute X and y, and fit those.")
    if estimate.direction is not None:
        raise ValueError("The fit is separated, so every resample would be too. Bootstrap a fit with firth=True.")
    if resamples * estimate.rank > _MOST_NUMBERS:
        raise ValueError(f"{resamples:,} resamples of {estimate.rank} coefficients are too many. Ask for fewer.")
    if not estimate.rank:
        raise ValueError("The fit has no term with an estimate, so there is nothing to resample.")
    units, n_obs, dependent = Units(fitted.problem), np.empty(resamples), list(estimate.dependent)
    places, theta = estimated_parameters(data.family, data.width, dependent), np.delete(estimate.theta, dependent, 1)
    if dependent:  # a collinear term is NaN in every resample, as it is in the fit
        data = data.subset(np.delete(np.arange(data.n_columns), dependent))
    reported, shared = estimated_parameters(data.family, data.width), None
    if data.family == BINARY and plan.compiles_batch(data.n_rows, data.width):
        shared = batched.Whitened(data.design, data.weights, data.intercept)
        shared = None if shared.dependent else shared
    starts = shared.parameters(theta[0])[None] if shared else batched.NONE

    def drawn(which: range) -> Floats:
        return units.resample(np.random.default_rng([which.start, *entropy]), len(which))

    def make_block(which: range, _: batched.Fits) -> batched.Block:
        weights = drawn(which)
        n_obs[which.start : which.stop] = units.observations(weights)
        batch = shared.batch(data.y[None], weights, data.offset, starts, reported) if shared else None
        return batched.Block(batch, lambda k: data.with_weights(weights[k]), theta)

    blocks = plan.even_blocks(resamples, data.n_rows, reported.size * (1 if shared else 8))
    fits = batched.run(make_block, blocks, data.intercept, reported, estimate.penalty is not None, report)
    with serial_blas():
        acceleration = units.acceleration(fitted)
        for which in blocks:
            own = fits.part(which)
            if (unbounded := np.isin(own.outcomes, (SEPARATED, ONE_CLASS))).any():
                own.coef[unbounded] = [_limits(data.with_weights(each))[reported] for each in drawn(which)[unbounded]]
    coef, std_err = np.full((2, resamples, estimate.theta.size), np.nan)
    coef[:, places], std_err[:, places] = fits.coef, fits.std_err
    return fits._replace(coef=coef, std_err=std_err, n_obs=n_obs), acceleration


def _limits(data: LocalData) -> Floats:
    """The flattened parameters of a resample that is separated or lacks a class."""
    if data.totals.classes.all() or not data.intercept:
        return maximum_likelihood(data)[0].limiting_values()
    # The intercepts alone then fit the missing classes, and nothing is learnt of the slopes.
    limits, present = np.full((data.outputs, data.width), np.nan), data.totals.classes > 0
    limits[data.family.estimated][present[1:] != present[0], -1] = -np.inf if present[0] else np.inf
    return limits.ravel()
