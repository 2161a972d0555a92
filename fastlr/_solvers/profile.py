"""Profiles of the likelihood, or of Firth's penalised one: the best fit with some parameters held."""

import math
from collections.abc import Iterable
from functools import cached_property
from operator import attrgetter

import numpy as np

from fastlr._data import Data, blocks
from fastlr._data.local import LocalData
from fastlr._kernels import Floats, firth, newton, profile
from fastlr._solvers import surface
from fastlr._solvers.estimate import Estimate, shifted_root
from fastlr._solvers.firth import compiled_suits
from fastlr._solvers.objective import shifted
from fastlr._threads import parallel_map

_THREADED_WORK = 20_000  # elements of X from which one limit is worth a trip to the pool


class Profiles:
    """Of an estimate on centred data. Parameters are numbered as flattened. A result that is not reached is NaN."""

    def __init__(self, data: Data, estimate: Estimate) -> None:
        self.theta, self.root = estimate.theta.ravel(), estimate.root
        origin, basis = shifted(estimate.theta, data.shift), shifted_root(estimate.root, data.shift)
        # The basis whitens the information at the estimate, so that Firth's penalty is zero there.
        self.surface = surface.Surface(data, origin, basis, estimate.penalty is not None)
        self.least = estimate.loss
        self.compiled = None
        if compiled_suits(data):
            assert isinstance(data, LocalData)
            columns = blocks.by_row(data, attrgetter("columns"))
            offset = origin[0] @ columns + (data.offset if data.offset.size else 0)
            self.compiled = basis.T @ columns, data.y, data.weights, offset, self.surface.penalised
            self.threaded = columns.size > _THREADED_WORK

    def intervals(self, parameters: list[int], critical: float) -> Floats:
        """The limits at which the signed root of the likelihood ratio is `critical`: shape (parameters, 2)."""
        std_err = np.linalg.norm(self.root[parameters], axis=1, keepdims=True)
        units = self.root[parameters] / std_err
        sides = [-units, units]
        distances = np.full((2, len(parameters)), np.nan)
        if self.compiled and self.threaded:
            distances[:] = parallel_map(lambda side: self._compiled_limits(side, critical), sides)
        elif self.compiled:
            distances[:] = [self._compiled_limits(side, critical) for side in sides]
        for side, j in np.argwhere(np.isnan(distances)):
            distances[side, j] = self._limit(sides[side][j], critical)
        return np.asarray(self.theta[parameters, None] + distances.T * std_err * [-1, 1])

    def ratio_statistic(self, parameters: list[int]) -> float:
        """Twice the rise in the objective when these parameters are zero."""
        scale = np.linalg.norm(self.root[parameters], axis=1)
        held, z = self.root[parameters] / scale[:, None], self.theta[parameters] / scale
        start = held.T @ np.linalg.solve(held @ held.T, -z)
        if self.compiled and len(parameters) == 1:
            outcome, _, value = firth.minimise(*self.compiled, held[0], firth.TOL, start.copy(), *self._work)
            if outcome == newton.CONVERGED:
                return max(0.0, 2 * (value - self.least))
        with np.errstate(all="ignore"):
            optimum = self._approach(start, held)
        return max(0.0, 2 * (optimum.value - self.least)) if optimum.converged else math.nan

    def _approach(self, start: Floats, held: Floats) -> surface.Optimum:
        """The optimum with `held @ start` held. If the start itself is out of reach, it goes there by stages."""
        optimum = surface.minimise(self.surface, start, held, profile.TOL)
        if not optimum.converged:
            position, stages = start / 16, 16
            for _ in range(stages):
                optimum = surface.minimise(self.surface, position, held, profile.TOL)
                position = optimum.position + optimum.tangents @ (held @ start / stages)
        return optimum

    @cached_property
    def _work(self) -> tuple[newton.Work, firth.Work]:
        return self._workspace()

    def _workspace(self) -> tuple[newton.Work, firth.Work]:
        shape = self.surface.data.n_rows, self.root.shape[1]
        return newton.workspace(*shape), firth.workspace(*shape)

    def _compiled_limits(self, units: Iterable[Floats], critical: float) -> list[float]:
        assert self.compiled
        work, theta = self._workspace() if self.threaded else self._work, np.empty(self.root.shape[1])
        return [profile.limit(*self.compiled, unit, self.least, critical, theta, *work) for unit in units]

    @np.errstate(all="ignore")
    def _limit(self, unit: Floats, critical: float) -> float:
        distance, low, high = critical, 0.0, math.inf
        reached, position, tangent = 0.0, np.zeros(unit.size), unit
        for _ in range(profile.MOST_TRIALS):
            optimum = surface.minimise(self.surface, position + (distance - reached) * tangent, unit[None], profile.TOL)
            if not optimum.converged:  # too far from any known optimum
                distance = (reached + distance) / 2
                continue
            reached, position, tangent = distance, optimum.position, optimum.tangents[:, 0]
            slope = float(optimum.spot.gradient @ tangent)
            done, distance, low, high = profile.advance(distance, optimum.value, slope, self.least, critical, low, high)
            if done:
                return distance
        return math.nan
