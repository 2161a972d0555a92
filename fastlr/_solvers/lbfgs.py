"""L-BFGS on top of an approximate Hessian, which is renewed or improved when that costs less than more passes."""

import functools
import math
from itertools import pairwise

from scipy.linalg.blas import ddot

from fastlr._data import Curvature
from fastlr._kernels import ABSENT, Floats, rules
from fastlr._solvers import optimality, plan
from fastlr._solvers.diagnose import SeparationTest
from fastlr._solvers.factors import Blocks, Diagonal, Factor, Heavy, Whole
from fastlr._solvers.line_search import search
from fastlr._solvers.objective import Objective, Point, Settings, Solution
from fastlr._solvers.passes import Passes
from fastlr._solvers.plan import Route, Rung
from fastlr._solvers.secants import Secants

_STALE = 0.5  # a typical margin's drift at which the curvature no longer fits
_FAST = 0.25  # steps that shrink faster than this need no better Hessian
_PLAIN = Rung(Curvature.NONE, 1, 0.0)


class _Memory:
    """The inverse Hessian: a multiple of a factor's, corrected by the latest changes in the gradient."""

    factor: Factor

    def __init__(self, shape: tuple[int, ...], capacity: int) -> None:
        self.shape, self.scale, self.secants = shape, 1.0, Secants(math.prod(shape), capacity)

    def renew(self, factor: Factor) -> None:
        self.factor, self.scale = factor, 1.0
        if self.secants.count and isinstance(factor, Diagonal):  # it has the Hessian's shape at best, and not its size
            step, change = self.secants.newest
            self.scale = ddot(step, change) / ddot(change, self._start(change))

    def learn(self, step: Floats, length: float, before: Floats, after: Floats) -> None:
        """Learn from a step of that `length` along the last direction, and the gradients at its ends."""
        step, change = step.ravel(), (after - before).ravel()
        if (product := ddot(step, change)) > 0:
            self.secants.learn(step, change)
            best_length = -length * ddot(step, before.ravel()) / product
            self.scale *= min(max(best_length, 0.1), 2.0) ** 0.4  # part of the way, since one step is noisy

    def step(self, gradient: Floats) -> Floats:
        return self.secants.solve(-gradient.ravel(), self._start).reshape(self.shape)

    def _start(self, vector: Floats) -> Floats:
        solved = self.factor.solve(vector.reshape(self.shape)).ravel()
        solved *= self.scale
        return solved


class _Forecast:
    """How far the optimum still is, from how fast the steps shrink and how far they move the margins."""

    def __init__(self) -> None:
        self.sizes: list[float] = []  # of the steps: the root of the decrement, over that of the objective
        self.reach = 1.0  # the most that a margin moves, for a step of unit size
        self._last_reach = 0.0

    def note_reach(self, reach: float) -> None:
        """Record a step's reach. That depends on its direction, so the larger of the last two stands."""
        self.reach, self._last_reach = max(reach, self._last_reach), reach

    @property
    def rate(self) -> float:
        """The ratio of a step to the one before: the worst of the last three, or in a slow run the mean of five."""
        recent = self.sizes[-6:]
        if len(recent) == 6 and (mean := (recent[-1] / recent[0]) ** 0.2) > 0.3:
            return min(0.97, mean)
        return min(0.97, max([b / a for a, b in pairwise(recent[-4:])], default=1.0))

    def error(self, further_steps: int = 0) -> float:
        """The most that a probability will be off after the latest step and so many more."""
        rate = self.rate
        size = max(self.sizes[-1], rate * self.sizes[-2:][0] if rate > 0.3 else 0.0)
        return self.reach * size * rate ** (1 + further_steps) / (1 - rate) / 2

    def steps_left(self, tol: float) -> float:
        return math.log(tol / self.error()) / math.log(self.rate)


class _Schedule:
    """When to pay for a Hessian, and which. It waits until passes have cost half as much, in case few remain."""

    def __init__(self, ladder: list[Rung], max_iter: int) -> None:
        self.ladder, self.level, self.spare_steps = ladder, 0, max_iter
        self.on_level = self.since_renewal = 0  # passes
        self.drift = 0.0  # of a typical margin, since the renewal
        self.speed = 1  # how many passes take as long as an exact one

    @property
    def rung(self) -> Rung:
        return self.ladder[self.level]

    def _price(self, rung: Rung) -> float:
        """In passes, but never so high that waiting for a Hessian could use up `max_iter`."""
        return min(rung.passes * (1 if rung.curvature is Curvature.MOMENTS else self.speed), self.spare_steps / 2)

    def exhausted(self, forecast: _Forecast) -> bool:
        """Whether the best Hessian on the ladder has had its chance. A diagonal that is slow will stay slow."""
        if self.level + 1 < len(self.ladder):
            return self.on_level > 300
        if self.rung.curvature is Curvature.MOMENTS:
            slow = self.on_level > 8 and forecast.rate > 0.9 and self.speed == 1  # what follows has no rough passes
            return slow or self.on_level > 80 * self.speed
        return self.on_level > 20 + 8 * self.rung.passes

    def next_pass(self, forecast: _Forecast, tol: float) -> Rung:
        self.on_level, self.since_renewal = self.on_level + 1, self.since_renewal + 1
        self.spare_steps -= 1
        self.drift += forecast.sizes[-1]
        left = forecast.steps_left(tol) - 3  # passes that a new Hessian could save
        rung, better = self.rung, self.ladder[self.level + 1 :]
        stale, slow = self.drift > _STALE, forecast.rate > _FAST and self.on_level > 2
        diagonal = rung.curvature is Curvature.MOMENTS
        # A stale Hessian is slow whatever its kind, and a new one of the same kind is the cheaper cure.
        outgrown = slow and better and (diagonal or not stale)
        gain = left if diagonal else left / 4  # from a real Hessian there is less to gain
        if stale:
            renew = min(2 * self.since_renewal, left * min(self.drift / 3, 0.6)) >= self._price(rung)
        else:  # with no better kind to try, slowness suggests a drift in too few rows to show
            renew = slow and not (better or diagonal) and min(self.since_renewal - 2, left / 2) >= self._price(rung)
        if outgrown and min(self.on_level - 2, gain) > self._price(better[0]) / 2:
            self.level, self.on_level = self.level + 1, 0
        elif not renew:
            return _PLAIN
        self.since_renewal, self.drift = 0, 0.0
        return self.rung


def minimise(
    objective: Objective,
    theta: Floats,
    ladder: list[Rung],
    settings: Settings,
    alone: bool,
    enough: float = 0.0,
    saved: dict[Rung, Floats] | None = None,
) -> Solution:
    """Run from `theta`, climbing the ladder as needed. Unless `alone`, give up where Newton's would do better.

    A fall of `enough` in the objective is not worth another pass. The last real Hessian is `saved`, for the next
    fit on these rows to start with.
    """
    schedule, forecast, separation = _Schedule(ladder, settings.max_iter), _Forecast(), SeparationTest(objective)
    memory, measured = _Memory(theta.shape, plan.secants(theta.size, objective.data.cost(Curvature.NONE))), False
    data, ridge, tol = objective.data, objective.ridge, settings.tol
    solution = Solution(theta, False, [], route=(Route.LBFGS,))
    passes, moments = Passes(objective, solution), ABSENT
    if saved and (rung := next(iter(saved))) in ladder:
        schedule.level = ladder.index(rung)
        point = passes.exact.start(theta, Curvature.NONE)._replace(hessian=saved[rung])
    else:
        point = passes.exact.start(theta, schedule.rung.curvature, schedule.rung.every)
    heavy = (
        Heavy.find(data, point.hessian, ridge) if schedule.rung.curvature is Curvature.MOMENTS and not enough else None
    )

    def factorise(hessian: Floats, curvature: Curvature) -> Factor:
        if curvature is Curvature.MOMENTS:
            return Diagonal(hessian, ridge, data.intercept, heavy)
        return (Whole if curvature is Curvature.FULL else Blocks)(hessian, ridge, 1e-10 if alone else 0.0)

    while len(solution.history) < settings.max_iter and (alone or not schedule.exhausted(forecast)):
        if point.hessian.size:
            memory.renew(factorise(point.hessian, schedule.rung.curvature))
            moments = point.hessian if schedule.rung.curvature is Curvature.MOMENTS else ABSENT
            if passes.distrusts(point, memory.factor.pivot):
                point = passes.at(solution.theta, None, schedule.rung)
                continue
            if memory.factor.pivot <= (0 if alone else rules.TRUSTED_PIVOT):
                break
            if saved is not None and schedule.rung.curvature is not Curvature.MOMENTS:
                saved.clear()
                saved[schedule.rung] = point.hessian
        direction = memory.step(point.gradient)
        decrement = max(0.0, -ddot(point.gradient.ravel(), direction.ravel()))
        forecast.sizes.append(size := math.sqrt(decrement / max(point.value, 1e-300)))
        near = size == 0 or (measured and forecast.error() <= tol)
        if passes.has_strayed(point, size, near):
            point = passes.corrected(point)
            forecast.sizes.pop()
            continue
        if decrement < 2 * enough or (near and optimality.holds(objective, point, settings.tol)):
            solution.theta, solution.converged = point.theta + direction, True
            break
        if size == 0:
            break
        if near:  # the forecast was wrong, so ask more of the next
            tol = forecast.error() / 10
        if moments.size and solution.history and not enough and forecast.steps_left(tol) > plan.STEPS_FOR_ROUGH_COPY:
            passes.try_copy(point, moments[0, 1], size)
        # Rough steps can be quicker than a Hessian, but must not use up `max_iter`.
        schedule.speed = plan.ROUGH_SPEED if passes.rough and len(solution.history) < settings.max_iter / 4 else 1
        rung = schedule.next_pass(forecast, tol)
        measured = not enough and forecast.error(1) <= 8 * tol  # it slows a pass, so only near the end
        found = search(functools.partial(_trial, passes, rung, measured), point, direction)
        if found is None and passes.rough:
            point = passes.corrected(point, last=True)
            forecast.sizes.pop()
            continue
        if found is None:
            break
        trial, length = found
        if measured:
            forecast.note_reach(trial.movement / (length * size))
        memory.learn(direction if length == 1 else length * direction, length, point.gradient, trial.gradient)
        point, solution.theta = trial, trial.theta
        solution.history.append(point.value)
        settings.report(1)
        solution.separation = separation.complete(point)
        if solution.separation is not None:
            break
    if passes.rough and not solution.converged:
        passes.corrected(point, last=True)
    return solution


def _trial(passes: Passes, rung: Rung, measured: bool, theta: Floats, step: Floats) -> Point:
    return passes.at(theta, step if measured else None, rung)
