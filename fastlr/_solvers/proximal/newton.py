"""Proximal quasi-Newton on a fixed set of columns. What it learns at one strength of the penalty serves the next."""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from fastlr._data import Curvature, Data, Evaluation, NotFiniteError
from fastlr._kernels import Floats, rules
from fastlr._kernels.penalised.penalty import compare, demands
from fastlr._models.penalty import Penalty
from fastlr._solvers import diagnose, plan
from fastlr._solvers.line_search import backtrack
from fastlr._solvers.objective import Settings, Solution
from fastlr._solvers.plan import Route
from fastlr._solvers.proximal.quadratics import Dense, Limited

_STALE = 0.15  # a typical margin's drift at which the curvature no longer fits
_GOOD_RATE = 0.01  # what a step on a fresh Hessian leaves of the error, roughly


_Attempt = tuple[
    tuple[Floats, Floats, Evaluation], float, float, float
]  # as `backtrack` asks, with the point and its step


class _Step(NamedTuple):
    """A step to the minimum of a quadratic model. Its vectors are flat."""

    target: Floats
    step: Floats
    size: float  # its length, as the model's curvature measures it
    penalty: float  # at its start
    rise: float  # of the penalty
    decrement: float  # the objective's fall, if the loss were linear


class ProxNewton:
    """A solver for so many `fits`. Unless the Hessian is cheap, it uses the diagonal while that looks faster."""

    def __init__(self, data: Data, penalty: Penalty, theta: Floats, fits: int = 1) -> None:
        self.data, self.penalty = data, penalty
        self.price = self.patience = plan.hessian_passes(data)
        self.may_escape = bool(penalty.unpenalised[: data.n_columns].any())
        self.theta = theta.ravel()
        self.reach = math.inf  # the most that a margin moves, for a step of unit size
        self.rates = deque([0.5], maxlen=2)  # at which the latest steps shrank
        self.sums, self.moved = np.zeros(theta.shape), 0.0  # of the last test of optimality, and the movement since
        self._begin(Dense(penalty) if plan.starts_on_hessian(self.price, fits) else Limited(penalty))

    def _begin(self, model: Dense | Limited) -> None:
        self.model, self.exact = model, isinstance(model, Dense)
        self.curvature = Curvature.FULL if self.exact else Curvature.MOMENTS
        self.point = self.data.evaluate(self.theta.reshape(self.penalty.l1.shape), None, self.curvature)
        if not math.isfinite(self.point.loss + self.point.gradient.sum() + self.point.hessian.trace().sum()):
            raise NotFiniteError
        model.renew(self.point.hessian)
        self.drift = self.waste = 0.0  # since the model was renewed: how far margins went, and how many steps were lost

    def minimise(self, strength: float, settings: Settings) -> Solution:
        """Go on from the last point to the optimum at this strength."""
        stalls, tol = 0.0, settings.tol
        history: list[float] = []
        sizes: list[float] = []
        while True:
            if not self.exact and self.patience <= 0:
                self._begin(Dense(self.penalty))
            theta, point, target, step = self.theta, self.point, np.empty(self.theta.size), np.empty(self.theta.size)
            square = self.model.minimise(theta, point.gradient.ravel(), strength, target)
            penalty, rise, slope = compare(self.penalty.table, strength, theta, target, point.gradient.ravel(), step)
            value, decrement = point.loss + penalty, -slope - rise
            if square is None and not decrement > 0 and isinstance(self.model, Limited) and self.model.secants.count:
                self.model.secants.count = 0  # cutting the step short at zeros and bounds has turned it uphill
                continue
            size = math.sqrt(max(decrement, 0.0) if square is None else square)
            # The first step follows the change of strength, so the second's share of it is no rate of convergence.
            if len(sizes) > self.exact:
                self._note_rate(size / sizes[-1])
            # Under this, the gradient is rounding, whatever the margins do.
            error = self._error(size)
            if size * size <= 1e-28 * value or (history and error <= tol):
                if self._is_optimal(strength, settings.tol):
                    return self._solution(target, True, [*history, value - max(decrement, 0.0) / 2])
                tol = tol if self.exact else min(tol, error) / 10
            if len(history) >= settings.max_iter or stalls > 2:
                return self._solution(theta.copy(), False, history)
            # Measuring the movement slows a pass, so among many short steps only some are measured.
            measured = self.exact or self.may_escape or len(history) % 8 < 1 or error <= 4 * tol
            length = self._search(_Step(target, step, size, penalty, rise, decrement), bool(history), measured)
            if length == 0:  # only a fresh model's failure counts for much
                stalls += 1 if self.drift == 0 and (self.exact or self.price == math.inf) else 0.5
                self._begin(Dense(self.penalty) if self.price < math.inf else Limited(self.penalty))
                continue
            history.append(self.point.loss + penalty + length * rise)
            settings.report(1)
            sizes.append(size)
            if not self.exact:
                self.patience = 0 if self._steps_left(sizes, settings.tol) > self.price + 5 else self.patience - 1
            if self.may_escape and (direction := self._escape(length * step, decrement)) is not None:
                return self._solution(self.theta.copy(), False, history, direction)

    def _solution(self, theta: Floats, converged: bool, history: list[float], separation: Any = None) -> Solution:
        route = Route.PROXIMAL_NEWTON if self.exact else Route.PROXIMAL_LBFGS
        return Solution(theta.reshape(self.penalty.l1.shape), converged, history, separation, route=(route,))

    def _is_optimal(self, strength: float, tol: float) -> bool:
        """The test of optimality. Along a path, the sums of one point serve the next few."""
        asked = np.empty(self.penalty.l1.shape)
        demands(self.penalty.table, strength, self.theta, self.point.gradient.ravel(), tol, asked.reshape(-1))
        # A row's curvature falls by no more than the exponential of its move.
        if np.count_nonzero(self.sums * math.exp(-self.moved) >= asked) == asked.size:
            return True
        self.sums, self.moved = self.data.term_sums(self.theta.reshape(asked.shape), asked), 0.0
        return bool((self.sums >= asked).all())

    def _note_rate(self, rate: float) -> None:
        self.rates.append(rate := min(0.97, max(1e-3, rate)))
        self.waste += max(0.0, 1 - math.log(rate) / math.log(_GOOD_RATE))

    def _steps_left(self, sizes: list[float], tol: float) -> float:
        """How many more steps the fit needs, at the pace of the latest ones."""
        span = int(min(3 + self.price / 12, 1e6))  # the dearer the Hessian, the more evidence it needs
        if len(sizes) <= span or self.reach == 0:
            return 0.0
        pace = max(math.log(sizes[-1 - span] / sizes[-1]) / span, 0.01)
        return math.log(2 * self.reach * sizes[-1] / tol) / pace

    def _error(self, size: float) -> float:
        """The most that a probability will be off after a step of this size."""
        movement = self.reach * size
        rate = min(movement, 0.97) if self.exact and self.drift == 0 else max(*self.rates, 0.02 if self.exact else 0.8)
        return movement * rate / (1 - rate) / 2

    def _search(self, proposed: _Step, corrects: bool, measured: bool) -> float:
        """Move towards the target and return the share of the way gone, or 0.

        The penalty counts as a straight line between its ends, which it never lies above.
        """
        target, step, size, penalty, rise, decrement = proposed
        start, shape = self.point, self.penalty.l1.shape
        drift = self.drift + size / math.sqrt(start.loss + 1e-300)
        if self.exact:
            renews = self.waste + 2 >= self.price or drift > _STALE * math.sqrt(self.price)
        else:
            renews = drift > 2 * _STALE

        def attempt(length: float) -> _Attempt:
            theta = target if length == 1 else self.penalty.clip((self.theta + length * step).reshape(shape)).ravel()
            taken = step if length == 1 else length * step
            curvature = self.curvature if renews else Curvature.NONE
            trial = self.data.evaluate(theta.reshape(shape), taken.reshape(shape) if measured else None, curvature)
            slope = float(np.dot(trial.gradient.ravel(), taken)) + length * rise
            return (theta, taken, trial), trial.loss + penalty + length * rise, slope, trial.movement

        found = backtrack(
            attempt, start.loss + penalty, decrement, lambda each, _: self.exact and each[2].movement < 1e-7
        )
        if found is None:
            return 0.0
        (theta, taken, trial), length = found
        self.theta, self.point, self.drift = theta, trial, drift
        self.moved += trial.movement if measured else math.inf
        if measured:
            self.reach = trial.movement / (length * size)
        if not (renews and self.exact):
            change = (trial.gradient - start.gradient).ravel()
            ratio = self.model.learn(taken, change, length, corrects)
            if not 0.5 < ratio < 2:
                self.waste += self.price / 3
        if renews:
            self.model.renew(trial.hessian)
            self.drift = self.waste = 0.0
        return length

    def _escape(self, step: Floats, decrement: float) -> Floats | None:
        """The part of the last step that neither penalty nor bound opposes, if it worsens no row."""
        totals, penalty = self.data.totals, self.penalty
        if not rules.escaping(self.point.movement, decrement, totals.weight / totals.rows):
            return None
        theta, step = self.theta.reshape(penalty.l1.shape), step.reshape(penalty.l1.shape)
        for way in (step, theta):
            direction = way * (penalty.unpenalised & np.isinf(np.where(way > 0, penalty.upper, penalty.lower)))
            if diagnose.separates(self.data, theta, direction):
                return np.asarray(direction)
        return None
