"""Minimise the loss, with or without Firth's penalty, while some combinations of the parameters are held fixed.

Firth's fit holds none, and a profile holds one. `_kernels.small.firth` does the same for small data in one call.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastlr._data import Curvature, Data, measures
from fastlr._kernels import Floats, rules
from fastlr._kernels.small.firth import LONG_STEP
from fastlr._solvers.line_search import backtrack
from fastlr._solvers.secants import Secants

_MOST_STEPS = 500


class Iterate(NamedTuple):
    """The objective at one position."""

    position: Floats
    loss: float
    value: float  # with the penalty
    gradient: Floats
    movement: float  # of the step that led here, if that was measured
    bound: Floats | None = None  # under Firth's penalty, a Hessian that is never too small
    root: Floats | None = None  # and the root of the inverse information, for the parameters


@dataclass
class WhitenedLoss:
    """The objective as a function of a *position*, which stands for the parameters `origin + basis @ position`.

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

    def linearised(self) -> "WhitenedLoss":
        """The objective with the penalty replaced by its tangent at the origin, which must be the optimum."""
        plain = replace(self, penalised=False)
        return replace(plain, slope=-plain.at(np.zeros(self.basis.shape[1])).gradient)

    def at(self, position: Floats, step: Floats | None = None) -> Iterate:
        theta = self.theta(position)
        step = None if step is None else (self.basis @ step).reshape(theta.shape)
        if not self.penalised:
            loss, gradient, movement, *_ = self.data.evaluate(theta, step)
            slope = np.zeros(position.size) if self.slope is None else self.slope
            value = loss + float(slope @ position)
            return Iterate(position, loss, value, gradient.ravel() @ self.basis + slope, movement)
        basis = None if self._well_conditioned else self.basis
        loss, gradient, movement, _, information = self.data.evaluate(theta, step, Curvature.FULL, basis=basis)
        if basis is None:
            information = self.basis.T @ information @ self.basis
        try:
            lower = np.linalg.cholesky(information)
        except np.linalg.LinAlgError:
            return Iterate(position, loss, math.inf, np.full(position.size, np.nan), movement)
        root = self.basis @ np.linalg.inv(lower.T)
        terms = self.data.sum_blocks(partial(measures.firth_terms, theta=theta, root=root))
        value, bound = loss - np.log(lower.diagonal()).sum(), information + lower @ terms[:-1] @ lower.T
        return Iterate(position, loss, value, gradient.ravel() @ self.basis + lower @ terms[-1], movement, bound, root)


class Optimum(NamedTuple):
    point: Iterate  # a last small step short of `position`
    position: Floats
    value: float
    tangents: Floats  # the optimum's change for a unit of each constraint, in columns
    converged: bool
    decrement: float = 0.0


def minimise(objective: WhitenedLoss, start: Floats, held: Floats, tol: float) -> Optimum:
    """Minimise by BFGS to within `tol` standard errors, keeping `held @ position` as it is at the start."""
    point, count = objective.at(start), len(held)
    secants, tangents = Secants(start.size), held.T
    for _ in range(_MOST_STEPS if math.isfinite(point.value) else 0):
        first: Any = np.copy if point.bound is None else partial(np.linalg.solve, point.bound)
        solved = np.array([secants.solve(vector, first) for vector in np.vstack([held, point.gradient])]).T
        tangents = solved[:, :count] @ np.linalg.inv(held @ solved[:, :count])
        step = tangents @ (held @ solved[:, count]) - solved[:, count]
        step -= tangents @ (held @ step)  # the gradient may be far larger across the constraints than along them
        decrement = -float(point.gradient @ step)
        if rules.arrived(decrement, tol, point.loss):
            return Optimum(point, point.position + step, point.value - decrement / 2, tangents, True, decrement)
        if (found := _search(objective, point, step, decrement)) is None:
            break
        moved, change = found[0].position - point.position, found[0].gradient - point.gradient
        # The bound follows the curvature wherever it goes, so long steps have nothing to add to it.
        if objective.penalised and decrement > 0.1:
            secants.count = 0
        elif moved @ change > 1e-10 * decrement:
            secants.learn(moved, change)
        point = found[0]
    return Optimum(point, point.position, point.value, tangents, False)


def _search(objective: WhitenedLoss, point: Iterate, step: Floats, decrement: float) -> tuple[Iterate, float] | None:
    scale = point.loss + step.size  # the rules expect a positive objective, whose size tells its rounding

    def attempt(length: float) -> tuple[Iterate, float, float, float]:
        trial = objective.at(point.position + length * step, length * step if length * decrement > LONG_STEP else None)
        return trial, scale + (trial.value - point.value), length * float(trial.gradient @ step), trial.movement

    return backtrack(attempt, scale, decrement)
