"""Newton's method, with each step found roughly by preconditioned conjugate gradients."""

import math
from itertools import pairwise
from operator import mul
from typing import Any, NamedTuple, Protocol

from fastlr._kernels import Floats
from fastlr._solvers.conjugate_gradients import conjugate_gradients
from fastlr._solvers.line_search import backtrack
from fastlr._solvers.new_rows import NewRows
from fastlr._solvers.objective import Objective, Settings, Solution
from fastlr._solvers.plan import Route
from fastlr._solvers.secants import Secants

_MOST_PRODUCTS = 5000  # for one step
_FEW_PRODUCTS = 6
_MOST_EXTRA_STEPS = 8  # for the sake of new rows. Under the weakest ridges, rounding never lets them settle.
_HARD_PRODUCTS = 30  # for one step, which shows that the preconditioner has left some slow directions
_MOST_BOOST = 0.3
_ROUGH_NOISE = 1e-5  # of the objective, in a float32 pass
_ROUGH_CHANGE = 4e-6  # in a probability, that such a pass's rounding can call for
_LONG_STEP = 0.2  # a drift after which the curvature is another


class System(Protocol):
    """A ridge problem, in the coordinates and layout that make its products fastest. Its vectors are flat."""

    objective: Objective  # between fits, it may be replaced by one whose ridge is a multiple of this one's
    sampled: bool  # whether its Hessian is an estimate
    has_rough_passes: bool
    dtype: Any  # of the vectors that conjugate gradients work on

    def inward(self, theta: Floats) -> Floats:
        """Return the system's parameters for those of the objective. Every fit begins with this."""

    def outward(self, parameters: Floats) -> Floats:
        """Return the objective's parameters for those of the system."""

    def evaluate(self, parameters: Floats, boost: float, rough: bool) -> tuple[float, Floats]:
        """Return the objective and its gradient, from float32 products if `rough`. The methods below use this point.

        A row on the wrong side has a steep loss and little curvature, which sends Newton's step much too far. So in
        the Hessian, each row's own class may take the share `boost` of the others' probabilities.
        """

    def prepare(self, products: int, change: float) -> None:
        """Renew the preconditioner if that pays, after a step that took so many `products` and made this `change`."""

    def precondition(self, residual: Floats) -> Floats: ...

    def product(self, vector: Floats) -> tuple[Floats, float]:
        """Return the Hessian times the vector, and the most that the vector changes a probability, to first order."""

    def is_optimal(self, tol: float) -> bool:
        """Take the test on which every route ends. The last pass was not rough."""


def minimise(system: System, theta: Floats, settings: Settings, near: bool, new_rows: NewRows) -> Solution:
    """Run from `theta`, which may be known to be `near` the optimum."""
    run = _Run(system, system.inward(theta), settings.tol, 0.1 if near else 1.0)
    solution = Solution(theta, False, [], route=(Route.TRUNCATED_NEWTON,))
    while len(solution.history) < settings.max_iter and math.isfinite(run.value):
        direction = run.direction()
        if run.error() <= run.tol and not (run.rough or run.broke_down):  # a breakdown gives a step of zero too
            if system.is_optimal(settings.tol):
                _finish(run, direction, new_rows, settings, solution)
                break
            run.tol = run.error() / 10
        if not run.advance(direction):
            break
        solution.history.append(run.value)
        settings.report(1)
    solution.theta = system.outward(run.parameters)
    return solution


def _finish(run: "_Run", direction: Floats, new_rows: NewRows, settings: Settings, solution: Solution) -> None:
    """Take the last step that the fitted rows need, and any more that new rows do."""
    for _ in range(min(_MOST_EXTRA_STEPS, settings.max_iter - len(solution.history) - 1)):
        move = new_rows.move(*(new_rows.terms(run.system.outward(each)) for each in (run.parameters, direction)))
        if move * run.rate / (1 - run.rate) <= settings.tol or not run.advance(direction):
            break
        solution.history.append(run.value)
        settings.report(1)
        direction = run.direction()
    if run.error() <= run.tol:
        run.parameters, run.value = run.parameters + direction, run.value - run.decrement / 2
    solution.converged = True
    solution.history.append(run.value)


class _Trial(NamedTuple):
    parameters: Floats
    value: float
    gradient: Floats
    slope: float


class _Run:
    def __init__(self, system: System, parameters: Floats, tol: float, change: float) -> None:
        self.system, self.parameters, self.tol = system, parameters, tol
        self.change = change  # the most that the last step changes a probability
        self.rough = system.has_rough_passes
        self.value, self.gradient = system.evaluate(parameters, _MOST_BOOST * change**2, self.rough)
        self.sizes: list[float] = []  # of the steps so far, as the Hessian measures them
        self.accuracy, self.products = 0.3, 0  # of the last step: the share of its residual that was left, and its cost
        self.is_hard = False
        # What the true gradients show corrects the errors of a sampled Hessian.
        self.secants = Secants(parameters.size, 4) if system.sampled else None

    @property
    def rate(self) -> float:
        """The share of the error that the last step should leave. Where steps are hard to find, they are uneven."""
        ratios = [later / max(earlier, 1e-300) for earlier, later in pairwise(self.sizes[-3:])] or [0.5]
        uneven = self.is_hard or ratios[0] > 0.7  # then one short step may be luck
        return min(0.9, max(self.accuracy, ratios[-1], ratios[0] if uneven else 0.0))

    def error(self) -> float:
        """The most that a probability should be off after the last step. The objective must have settled too."""
        return 2 * max(self.change, self._drift / 30) * self.rate / (1 - self.rate)

    @property
    def _drift(self) -> float:
        """How far the last step changes the curvature. Near separation, only its gain shows that."""
        value = max(self.value, 1e-300)  # offsets can make every row certain
        return max(self.change, self.sizes[-1] / math.sqrt(value)) if self.sizes else self.change

    @property
    def _needs_float64(self) -> bool:
        """Whether the next pass is likely to be the last, or would show float32's rounding more than the error."""
        noisy = self.change * self.rate < _ROUGH_CHANGE or (self._drift < 10 * _ROUGH_CHANGE and self.rate > 0.7)
        return noisy or self.error() * self.rate <= self.tol

    def direction(self) -> Floats:
        system, expected = self.system, max(self.change * self.rate, 1e-300)
        if system.sampled:  # while products are few beside a pass, another one or two will save a step
            self.accuracy = 0.15 if self.products <= _FEW_PRODUCTS else 0.25
        else:  # an exact Hessian deserves more digits as it settles, but no more than the last step needs
            self.accuracy = min(0.3, max(0.02, expected**0.5, 0.2 * self.tol / expected))
        if self.is_hard and expected < 100 * self.tol:  # the error could hide in what a rough step leaves out
            self.accuracy = min(self.accuracy, 0.03)
        system.prepare(self.products, self._drift)
        direction = self.secants.solve(-self.gradient, self._solve) if self.secants else self._solve(-self.gradient)
        self.is_hard |= self.products > _HARD_PRODUCTS
        self.decrement = -float(self.gradient @ direction)
        self.sizes.append(math.sqrt(max(self.decrement, 0.0)))
        self.change = self.reach * self.sizes[-1]
        if self.error() < 4 * self.tol and not self.rough:  # near the end, it is worth a product to measure it
            self.change = system.product(direction.astype(system.dtype, copy=False))[1]
        return direction

    def _solve(self, target: Floats) -> Floats:
        """Return the inverse Hessian times the target. Set `reach`, a probability's change for a unit of size."""
        system, changes = self.system, []

        def product(vector: Floats) -> Floats:
            result, change = system.product(vector)
            changes.append(change)
            return result

        target = target.astype(system.dtype, copy=False)
        found = conjugate_gradients(product, system.precondition, target, _MOST_PRODUCTS, self.accuracy)
        self.products, self.broke_down = len(changes), not (found.square > 0 or found.size <= 0)
        self.reach = math.hypot(*map(mul, found.lengths, changes)) / math.sqrt(found.square) if found.square else 0.0
        return found.solution

    def advance(self, direction: Floats) -> bool:
        """Move along the direction, and return whether the run can go on."""
        drift, boost, was_rough = self._drift, _MOST_BOOST * min(self.change, 1.0), self.rough
        self.rough &= not self._needs_float64

        def attempt(length: float) -> tuple[_Trial, float, float, float]:
            parameters = self.parameters + (direction if length == 1 else length * direction)
            value, gradient = self.system.evaluate(parameters, boost, self.rough)
            slope = length * float(gradient @ direction)
            return _Trial(parameters, value, gradient, slope), value, slope, 0.0

        def lost_in_noise(trial: _Trial, length: float) -> bool:
            level = was_rough and trial.value <= self.value * (1 + _ROUGH_NOISE)
            return level and trial.slope <= 0.9 * length * self.decrement

        if not self.decrement > 0 or (found := backtrack(attempt, self.value, self.decrement, lost_in_noise)) is None:
            self.rough = False
            self.value, self.gradient = self.system.evaluate(self.parameters, 0.0, False)
            return was_rough
        trial, length = found
        if self.secants and (drift > _LONG_STEP or length < 1):
            self.secants.count = 0
        elif self.secants and was_rough == self.rough and trial.slope > -length * self.decrement:
            self.secants.learn(length * direction, trial.gradient - self.gradient)
        self.parameters, self.value, self.gradient, _ = trial
        return True
