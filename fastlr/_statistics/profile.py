"""Profiles of the likelihood, or of Firth's penalised one: the best fit with some parameters held."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastlr._data import Data, Indices, blas
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import dense_gram_work
from fastlr._kernels import Floats
from fastlr._kernels.small import firth, newton, profile
from fastlr._machine.threads import get_num_threads, parallel_map, serial_blas
from fastlr._solvers import constrained, plan, small
from fastlr._solvers.estimate import Estimate
from fastlr._solvers.firth import fit as fit_firth
from fastlr._solvers.shifts import shifted_root
from fastlr._statistics import wald

_THREAD_WORK = 7e4  # less is not worth a trip to the pool
_SLICE_WORK = 2e6  # for one compiled call, so that Ctrl-C is answered
_SIDES = np.array([-1.0, 1.0])

_Problem = tuple[Floats, Floats, Floats, Floats, bool]
_Space = tuple[Floats, newton.Workspace, firth.Workspace]


class Profiles:
    """The profiles of one fit. Parameters are numbered as flattened, and a result that is not reached is NaN.

    The search is over positions, which stand for the parameters `theta + root @ position`. So a unit of distance is a
    standard error, and Firth's penalty is zero at the estimate.
    """

    def __init__(self, data: Data, estimate: Estimate) -> None:
        self.data, self.estimate, self.least = data, estimate, estimate.loss
        self.theta, self.root, self.penalised = estimate.theta.ravel(), estimate.root, estimate.penalty is not None

    def find(self, parameters: list[int], level: float | None) -> Floats:
        """Each parameter's interval at a confidence level or, without one, its statistic against zero."""
        return self._intervals(parameters, wald.critical_value(level)) if level else self._statistics(parameters)

    def _intervals(self, parameters: list[int], critical: float) -> Floats:
        """The limits at which the signed root of the likelihood ratio is `critical`: shape (parameters, 2)."""
        std_err, units = _units(self.root[parameters])
        distances = np.full((len(units), 2), np.nan)

        def compiled(problem: _Problem, some: slice, space: _Space) -> None:
            profile.limits(*problem, self.least, critical, units[some], distances[some], *space)

        self._in_slices(compiled, len(units))
        for k, pair in enumerate(distances.tolist()):
            if math.isnan(sum(pair)):
                distances[k] = self._limits(units[k], critical)
        return self.theta[parameters][:, None] + distances * _SIDES * std_err[:, None]

    def _statistics(self, parameters: list[int]) -> Floats:
        """The `ratio_statistic` of each parameter alone."""
        std_err, units = _units(self.root[parameters])
        starts, found = units * (-self.theta[parameters] / std_err)[:, None], np.full(len(units), np.nan)

        def compiled(problem: _Problem, some: slice, space: _Space) -> None:
            for k in range(len(units))[some]:
                outcome, _, value = firth.minimise(*problem, units[k], 1e-5, starts[k], *space[1:])
                found[k] = max(0.0, 2 * (value - self.least)) if outcome == newton.CONVERGED else np.nan

        self._in_slices(compiled, len(units))
        for k in np.flatnonzero(np.isnan(found)):
            found[k] = self.ratio_statistic([parameters[k]])
        return found

    def ratio_statistic(self, parameters: list[int]) -> float:
        """Twice the rise in the objective when these parameters are zero."""
        return self.combined_statistic(np.equal.outer(parameters, np.arange(self.theta.size)))

    @np.errstate(all="ignore")
    def combined_statistic(self, matrix: Floats) -> float:
        """The same when some combinations of them are zero, which are the rows of this matrix."""
        std_err, held = _units(matrix @ self.root)
        start = held.T @ np.linalg.solve(held @ held.T, -(matrix @ self.theta) / std_err)
        optimum = constrained.minimise(self._objective, start, held, 1e-5)
        if not optimum.converged:  # the start itself is out of reach, so go there by stages
            position, stages = start / 16, 16
            for _ in range(stages):
                optimum = constrained.minimise(self._objective, position, held, 1e-5)
                position = optimum.position + optimum.tangents @ (held @ start / stages)
        return max(0.0, 2 * (optimum.value - self.least)) if optimum.converged else math.nan

    def _in_slices(self, compiled: Callable[[_Problem, slice, _Space], None], count: int) -> None:
        """If the data suits the kernels, call `compiled` for slices of `count` jobs."""
        data, width = self.data, self.root.shape[1]
        if not plan.compiles_firth(data):
            return
        assert isinstance(data, LocalData)
        work = dense_gram_work(data.n_rows, data.width) * count

        def run(some: slice) -> None:
            space = np.empty(width), newton.workspace(data.n_rows, width), firth.workspace(data.n_rows, width)
            compiled(problem, some, space)

        with blas.one_thread(data.width, data.n_rows):
            problem = self._problem(data)
        slices = min(count, max(get_num_threads() if work > _THREAD_WORK else 1, int(work / _SLICE_WORK)))
        parallel_map(run, [slice(k * count // slices, (k + 1) * count // slices) for k in range(slices)])

    @np.errstate(all="ignore")  # a row without weight may hold anything
    def _problem(self, data: LocalData) -> _Problem:
        """The kernels' arguments, with whitened columns and the estimate's margins as the offset."""
        columns, shift = small.centred_columns(data)
        both = shifted_root(np.concatenate([self.root, self.theta[:, None]], axis=1), shift)
        whitened = both[: data.n_columns].T @ columns
        if data.intercept:
            whitened += both[-1, :, None]
        if data.offset.size:
            whitened[-1] += data.offset
        return whitened[:-1], data.y, data.weights, whitened[-1], self.penalised

    @cached_property
    def _objective(self) -> constrained.WhitenedLoss:
        data = self.data.centred()
        centred = self.estimate.shifted(data.shift)
        return constrained.WhitenedLoss(data, centred.theta, centred.root, self.penalised)

    @cached_property
    def _linearised(self) -> constrained.WhitenedLoss:
        return self._objective.linearised()

    @np.errstate(all="ignore")
    def _limits(self, unit: Floats, critical: float) -> tuple[float, float]:
        """The distances to a parameter's two limits. The kernel `profile.limits` does this for small data."""
        position = -critical * unit
        # With many rows the penalty is nearly linear, so that one evaluation of it can finish the job.
        near = self.penalised and not plan.compiles_firth(self.data)
        if near and not abs(self._limit(self._linearised, position, -unit, critical) - critical) < critical / 50:
            position = -critical * unit
        low = self._limit(self._objective, position, -unit, critical)
        profile.mirror(position, unit, critical)
        return low, self._limit(self._objective, position, unit, critical)

    def _limit(self, over: constrained.WhitenedLoss, position: Floats, unit: Floats, critical: float) -> float:
        """The distance to one limit. `position` is the start, and becomes the limit's."""
        distance, low, high = float(position @ unit), 0.0, math.inf
        reached, known, tangent = 0.0, np.zeros(unit.size), position / distance
        for trial in range(profile.MOST_TRIALS):
            position[:] = known + (distance - reached) * tangent
            optimum = constrained.minimise(over, position, unit[None], profile.tolerance(trial))
            if not optimum.converged:  # too far from any known optimum
                distance = (reached + distance) / 2
                continue
            reached, known, tangent = distance, optimum.position, optimum.tangents[:, 0]
            found = optimum.value, float(optimum.point.gradient @ tangent), optimum.decrement
            done, distance, low, high = profile.advance(distance, *found, self.least, critical, low, high)
            if done:
                position[:] = known + (distance - reached) * tangent
                return distance
        return math.nan


def _units(rows: Floats) -> tuple[Floats, Floats]:
    """From some parameters' rows of the root, their standard errors and the unit vectors along which they grow."""
    std_err = np.sqrt(np.vecdot(rows, rows))
    return std_err, np.ascontiguousarray(rows / std_err[:, None])


class FirthFits(NamedTuple):
    """Those among many fits that have Firth's correction. Their covariances are not kept, so each is fitted again."""

    data: Callable[[int], Data]  # gives the rows of a fit, from its number
    reported: Indices  # the parameters that the result reports

    def find(self, fits: Indices, level: float | None) -> Floats:
        """`Profiles.find` for each of these fits."""
        shape = (self.reported.size, 2) if level else (self.reported.size,)

        def one(fit: int) -> Floats:
            estimate = fit_firth(data := self.data(fit))
            if estimate.dependent or not estimate.converged:
                return np.full(shape, np.nan)
            return Profiles(data, estimate).find(self.reported.tolist(), level)

        with serial_blas():
            return np.reshape(parallel_map(one, fits.tolist()), (fits.size, *shape))
