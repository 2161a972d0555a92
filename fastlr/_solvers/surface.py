"""The loss, with or without Firth's penalty, over the combinations of a basis, and its least value under constraints.

This is the route for any data. `_kernels.small.firth` does the same for small data in one call.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastlr._data import Curvature, Data, measures
from fastlr._kernels import Floats, rules
from fastlr._kernels.small.firth import LONG_STEP
from fastlr._solvers.estimate import for_outputs
from fastlr._solvers.line_search import backtrack
from fastlr._solvers.secants import Secants

_MOST_STEPS = 500


class Spot(NamedTuple):
    position: Floats
    loss: float
    value: float  # with the penalty
    gradient: Floats
    movement: float  # of the step that led here, if that was measured
    bound: Floats | None = None  # under Firth's penalty, a Hessian that is never too small
    root: Floats | None = None  # and the root of the inverse information, for the parameters


@dataclass
class Surface:
    """A position stands for the shifted contrasts `origin + basis @ position`.

    Without the penalty, the basis must whiten the information at the origin: the Hessian is then close to the identity,
    and need never be formed.
    """

    data: Data
    origin: Floats
    basis: Floats
    penalised: bool
    slope: Floats | None = None  # of a linear term that stands in for the penalty

    def theta(self, position: Floats) -> Floats:
        return self.origin + (self.basis @ position).reshape(self.origin.shape)

    @cached_property
    def _well_conditioned(self) -> bool:
        """Whether the information keeps its digits if it is formed first and then whitened, which is faster."""
        rows = self.basis[self.basis.any(axis=1)]
        return bool(np.linalg.cond(rows / np.linalg.norm(rows, axis=1, keepdims=True)) < 300)

    def linearised(self) -> "Surface":
        """With the penalty's tangent at the origin, which must be the optimum. It costs no more than the loss."""
        plain = replace(self, penalised=False)
        return replace(plain, slope=-plain.at(np.zeros(self.basis.shape[1])).gradient)

    def at(self, position: Floats, step: Floats | None = None) -> Spot:
        theta = self.theta(position)
        step = None if step is None else for_outputs((self.basis @ step).reshape(theta.shape))
        if not self.penalised:
            loss, gradient, movement, *_ = self.data.evaluate(for_outputs(theta), step)
            slope = np.zeros(position.size) if self.slope is None else self.slope
            value = loss + float(slope @ position)
            return Spot(position, loss, value, gradient[-len(theta) :].ravel() @ self.basis + slope, movement)
        basis = None if self._well_conditioned else self.basis
        loss, gradient, movement, _, information = self.data.evaluate(theta, step, Curvature.FULL, basis=basis)
        if basis is None:
            information = self.basis.T @ information @ self.basis
        try:
            lower = np.linalg.cholesky(information)
        except np.linalg.LinAlgError:
            return Spot(position, loss, math.inf, np.full(position.size, np.nan), movement)
        root = self.basis @ np.linalg.inv(lower.T)
        terms = self.data.sum_blocks(partial(measures.firth_terms, theta=theta, root=root))
        value, bound = loss - np.log(lower.diagonal()).sum(), information + lower @ terms[:-1] @ lower.T
        return Spot(position, loss, value, gradient[0] @ self.basis + lower @ terms[-1], movement, bound, root)


class Optimum(NamedTuple):
    spot: Spot  # a last small step short of `position`
    position: Floats
    value: float
    tangents: Floats  # the optimum's change for a unit of each constraint, in columns
    converged: bool
    decrement: float = 0.0


def minimise(surface: Surface, start: Floats, held: Floats, tol: float) -> Optimum:
    """By BFGS, keeping `held @ position` as it is at the start, to within `tol` standard errors."""
    spot, count = surface.at(start), len(held)
    secants, tangents = Secants(start.size), held.T
    for _ in range(_MOST_STEPS if math.isfinite(spot.value) else 0):
        first: Any = np.copy if spot.bound is None else partial(np.linalg.solve, spot.bound)
        solved = np.array([secants.solve(vector, first) for vector in np.vstack([held, spot.gradient])]).T
        tangents = solved[:, :count] @ np.linalg.inv(held @ solved[:, :count])
        step = tangents @ (held @ solved[:, count]) - solved[:, count]
        step -= tangents @ (held @ step)  # the gradient may be far larger across the constraints than along them
        decrement = -float(spot.gradient @ step)
        if rules.arrived(decrement, tol, spot.loss):
            return Optimum(spot, spot.position + step, spot.value - decrement / 2, tangents, True, decrement)
        if (found := _search(surface, spot, step, decrement)) is None:
            break
        moved, change = found[0].position - spot.position, found[0].gradient - spot.gradient
        # The bound follows the curvature wherever it goes, so long steps have nothing to add to it.
        if surface.penalised and decrement > 0.1:
            secants.count = 0
        elif moved @ change > 1e-10 * decrement:
            secants.learn(moved, change)
        spot = found[0]
    return Optimum(spot, spot.position, spot.value, tangents, False)


def _search(surface: Surface, spot: Spot, step: Floats, decrement: float) -> tuple[Spot, float] | None:
    scale = spot.loss + step.size  # the rules expect a positive objective, whose size tells its rounding

    def attempt(length: float) -> tuple[Spot, float, float, float]:
        trial = surface.at(spot.position + length * step, length * step if length * decrement > LONG_STEP else None)
        return trial, scale + (trial.value - spot.value), length * float(trial.gradient @ step), trial.movement

    return backtrack(attempt, scale, decrement)
