"""Newton's method with exact Hessians, for any data. It is the route that diagnoses, and the last resort.

Whether an optimum exists depends on neither the weights nor the offsets, but those can bury the evidence in rounding.
So a run that meets trouble or separation gives way to one on the same rows, evenly weighted and with no offsets.
"""

import functools
from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from fastlr._data import Curvature, measures
from fastlr._kernels import Floats, rules
from fastlr._solvers import diagnose, optimality
from fastlr._solvers.coordinates import Coordinates, coordinates_for
from fastlr._solvers.factors import Whole
from fastlr._solvers.line_search import search
from fastlr._solvers.objective import Objective, Point, Settings, Solution, no_ridge
from fastlr._solvers.plan import Route

_FRESH = 5e-7  # a Hessian from before a movement this small still serves for standard errors
_WARY_STEPS = 60
_LEAST_FLOOR = 1e-15
_FAILED_PIVOT = 1e-15


class _Optimum(Enum):
    """What a run knows of the optimum."""

    EXISTS = auto()
    SHOWS = auto()  # its rows are even and it starts from no slopes, so only rounding can hide whether there is one
    IN_DOUBT = auto()  # the run shows it only if no Hessian loses its digits, and otherwise gives up


def minimise(
    objective: Objective,
    theta: Floats,
    settings: Settings,
    near: bool = False,
    coordinates: Callable[[Objective], Coordinates] = coordinates_for,
) -> Solution:
    """Run from `theta`, which may be known to be `near` the optimum."""
    own = coordinates(objective)
    if objective.penalised:
        return _Run(objective, own, theta, settings, _Optimum.EXISTS).finish(near)
    settings = settings._replace(tol=min(settings.tol, rules.PROVING_TOL))
    first = _Run(objective, own, theta, settings, _Optimum.IN_DOUBT).finish(near)
    if first.separation is not None and objective.even:
        return _finished(objective, first, settings)
    if first.converged or len(first.history) == settings.max_iter:
        return first
    settings = settings.after(first)
    if objective.even:
        solution = _Run(objective, own, objective.null(), settings, _Optimum.SHOWS).finish()
        solution = solution if solution.separation is None else _finished(objective, solution, settings)
    else:
        solution = _after_even_rows(objective, own, coordinates, settings)
    return solution.after(first)


def to_optimum(objective: Objective, coordinates: Coordinates, theta: Floats, settings: Settings) -> Solution:
    """Run from `theta`, in coordinates in which there is known to be an optimum."""
    return _Run(objective, coordinates, theta, settings, _Optimum.EXISTS).finish()


def _finished(objective: Objective, solution: Solution, settings: Settings) -> Solution:
    """Complete a separated fit that has a gradient left, as when an outlier has held a slope back."""
    if not (settings.precise or objective.ridge.any()):
        typical = objective.data.magnitudes().typical * objective.mean_weight * objective.data.totals.rows**0.5
        if (np.abs(objective.at(solution.theta).gradient) > 1e-6 * typical).any():
            settings.finish(objective.data, solution)
    return solution


def _after_even_rows(
    objective: Objective, own: Coordinates, coordinates: Callable[[Objective], Coordinates], settings: Settings
) -> Solution:
    data, free = objective.data, np.flatnonzero(objective.ridge == 0)
    rows = (data.subset(free[free < data.n_columns]) if objective.ridge.any() else data).reweighted(measures.evened)
    even = Objective(rows, no_ridge(rows))
    found = _Run(even, coordinates(even), even.null(), Settings(), _Optimum.SHOWS).finish()
    if found.separation is not None and not objective.ridge.any():
        found.history = []
        settings.finish(data, found)
        return found
    solution = _Run(objective, own, objective.null(), settings, _Optimum.EXISTS).finish()
    solution.converged &= found.converged
    if found.separation is not None:
        solution.separation = np.zeros(solution.theta.shape)
        solution.separation[:, free] = found.separation
    return solution


class _Run:
    """Newton's steps. Once one has been far too long, every row's curvature gets a floor, which then fades away.

    Cutting the whole step would hold back every parameter for the sake of the few that have next to no curvature.
    """

    def __init__(
        self, objective: Objective, coordinates: Coordinates, theta: Floats, settings: Settings, optimum: _Optimum
    ) -> None:
        self.objective, self.coordinates, self.settings, self.optimum = objective, coordinates, settings, optimum
        self.point, self.floor = objective.start(theta, Curvature.FULL, basis=coordinates.basis), 0.0
        self.separation = diagnose.SeparationTest(objective)

    def finish(self, near: bool = False) -> Solution:
        settings, coordinates = self.settings, self.coordinates
        solution = Solution(self.point.theta, False, [], route=(Route.NEWTON,))
        most_steps = min(settings.max_iter, _WARY_STEPS) if self.optimum is _Optimum.IN_DOUBT else settings.max_iter
        factor = self._factor()
        while factor and len(solution.history) < most_steps:
            direction = coordinates.step(factor, self.point.gradient)
            decrement = -float(np.vdot(self.point.gradient, direction))
            # The step that is likely to be the last needs no Hessian.
            curvature = Curvature.NONE if near else Curvature.FULL
            at = functools.partial(self.objective.at, curvature=curvature, basis=coordinates.basis)
            found = search(at, self.point, direction, self._settles)
            if found is None:
                solution.converged = self._is_flat(decrement) and self._is_optimal()
                break
            self.point, length = found
            solution.theta = self.point.theta
            solution.history.append(self.point.value)
            settings.report(1)
            if length == 1 and self._settles(self.point) and self._is_optimal():
                factor = self._last_step(factor, solution)
                break
            if self._separates(length * direction, decrement, solution):
                break
            if self._is_buried(decrement):
                break
            if self._is_flat(decrement) and self._is_optimal():
                solution.converged, factor = True, self._factor(for_errors=settings.precise)
                break
            self._adjust_floor(direction, length, decrement)
            near = rules.settled(self.point.movement**2, settings.tol) and not settings.precise
            factor = self._factor()
        if solution.separation is not None:
            solution.converged, solution.theta = False, self.separation.followed(self.point, solution.separation)
        solution.dependent = coordinates.dependent
        if settings.precise and factor:
            solution.root = coordinates.root(factor)
        return solution

    def _settles(self, trial: Point) -> bool:
        return not self.floor and rules.settled(trial.movement, self.settings.tol)

    def _is_optimal(self) -> bool:
        return optimality.holds(self.objective, self.point, self.settings.tol)

    def _is_buried(self, decrement: float) -> bool:
        """Whether some rows are still moving that the rounding of the others could soon hide, or hides already."""
        point, weight = self.point, self.objective.mean_weight
        if self.optimum is _Optimum.SHOWS:
            noise = point.setback > 0.05 and decrement < 1e-14 * weight  # a short step of which would prove nothing
            return noise or (self.floor == _LEAST_FLOOR and decrement < 1e-8 * weight)  # a singular Hessian crawls
        doubts = self.optimum is _Optimum.IN_DOUBT
        return doubts and rules.escaping(point.movement, decrement, weight) and not self.objective.even

    def _is_flat(self, decrement: float) -> bool:
        """Whether no probability has far to go, although rounding keeps moving margins that are far from zero."""
        if self.optimum is not _Optimum.EXISTS or self.floor > 1e-12 or decrement > 1e-13 * self.objective.mean_weight:
            return False
        return decrement <= 1e-13 * self.objective.light_weight

    def _last_step(self, factor: Whole, solution: Solution) -> Whole | None:
        """Take the last step, which needs no pass unless the errors need a newer Hessian. Return its factor."""
        last: Whole | None = factor
        if self.settings.precise and (self.point.movement > _FRESH or factor.pivot < rules.TRUSTED_PIVOT):
            self.optimum = _Optimum.EXISTS
            last = self._factor(for_errors=True)
        if last:
            solution.theta, solution.converged = (
                self.point.theta + self.coordinates.step(last, self.point.gradient),
                True,
            )
        return last

    def _separates(self, step: Floats, decrement: float, solution: Solution) -> bool:
        """Record any proof of separation, and return whether the run may end on it.

        One step need not move every separated row, so the run goes on while the others may have something to gain.
        """
        if self.optimum is _Optimum.EXISTS:
            return False
        if (found := self.separation.complete(self.point)) is not None:
            solution.separation = found
            return True
        if (found := self.separation.proof(self.point, step, decrement)) is not None:
            solution.separation = found
        return solution.separation is not None and (found is None or decrement < 1e-7 * self.objective.light_weight)

    def _adjust_floor(self, direction: Floats, length: float, decrement: float) -> None:
        """Aim at the floor under which a whole step moves the margins by what a long one is cut to."""
        if length < 0.25 or (self.floor and length < 1):
            moves = self.coordinates.moves(direction)
            curvature = decrement / float(np.vdot(moves, moves))  # along the step, floor included
            self.floor = min(self.floor + curvature * (1 / length - 1), 1.0)
        else:
            self.floor *= min(self.point.movement / rules.CUT_MOVEMENT, 0.7) * (self.point.movement > 0.1)
        self.floor *= self.floor >= _LEAST_FLOOR

    def _factor(self, for_errors: bool = False) -> Whole | None:
        """A usable factor of the Hessian, by ever stronger means, or None if the run must end."""
        objective, coordinates = self.objective, self.coordinates
        if not self.point.hessian.size:
            self._evaluate(self.point.theta)
        if (factor := coordinates.factor(self.point, self.floor)).pivot >= rules.TRUSTED_PIVOT:
            return factor
        known = len(coordinates.dependent)
        coordinates.examine()
        if len(coordinates.dependent) > known:
            if self.point.theta[:, list(coordinates.dependent)].any():
                self._evaluate(objective.null())
            factor = coordinates.factor(self.point, self.floor)
        if factor.pivot < coordinates.least_pivot(for_errors):
            if self.optimum is _Optimum.IN_DOUBT:
                return None
            if coordinates.orthogonalise(self.point.theta):
                self._evaluate(self.point.theta)
                factor = coordinates.factor(self.point, self.floor)
        while factor.pivot < _FAILED_PIVOT and self.floor < 1:
            self.floor = max(100 * self.floor, _LEAST_FLOOR)
            factor = coordinates.factor(self.point, self.floor)
        return factor if factor.pivot else None

    def _evaluate(self, theta: Floats) -> None:
        self.point = self.objective.at(theta, None, Curvature.FULL, basis=self.coordinates.basis)
