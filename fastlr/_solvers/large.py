"""The route for everything but small, plain problems: a sample, then few passes, then Newton's method if needed."""

import numpy as np

from fastlr._data import Data, Magnitudes
from fastlr._data.local.data import LocalData
from fastlr._data.local.one_hot import as_categories
from fastlr._kernels import Floats, gram, rules
from fastlr._machine.threads import serial_blas
from fastlr._solvers import blame, diagnose, lbfgs, newton, plan, small, suspects, undecided, wide
from fastlr._solvers.coordinates import coordinates_for
from fastlr._solvers.copies import centred_for
from fastlr._solvers.dual import DualAscent
from fastlr._solvers.objective import ROUGH, Objective, Settings, Solution, no_ridge
from fastlr._solvers.rare_columns import Merger
from fastlr._solvers.shifts import shifted
from fastlr._solvers.truncated.route import TruncatedNewton
from fastlr._solvers.unpenalised import route as unpenalised

_LEAST_TOL = 1e-12


def minimise(data: Data, ridge: Floats, settings: Settings, start: Floats | None) -> Solution:
    with serial_blas(), np.errstate(all="ignore"):
        objective = centred(data, ridge)
        settings = settings._replace(tol=max(settings.tol, _LEAST_TOL))
        shift = objective.data.shift
        start = None if start is None else shifted(start, shift)
        if not objective.penalised and (solution := _diagnosed_first(objective, settings, start)):
            return solution.unshift(shift)
        solution = undecided.settled(objective, _route(objective, settings, start), settings)
        unchecked = not (objective.penalised or settings.precise or plan.hessian_fits(data))
        if unchecked and data.width <= data.totals.rows:
            suspects.examine(objective, solution, lambda start: _route(objective, Settings(1e-8, 200), start).theta)
        if solution.separation is not None and data.family.kind != "ordinal":  # whose limit names them
            solution.blamed = blame.columns(objective, solution.separation)
        return solution.unshift(shift)


def _diagnosed_first(objective: Objective, settings: Settings, start: Floats | None) -> Solution | None:
    """The solution by the route for sparse, unpenalised columns, if that suits them and leaves no doubt."""
    if not plan.diagnoses_first(objective.data):
        return None
    first = unpenalised.minimise(objective, objective.null() if start is None else start, settings)
    if first and settings.precise and first.separation is None:
        return newton.to_optimum(objective, coordinates_for(objective), first.theta, settings).after(first)
    return first


def centred(data: Data, ridge: Floats) -> Objective:
    return Objective(centred_for(8, data, True) if data.n_rows > data.n_columns else data.centred(), ridge)


def _route(objective: Objective, settings: Settings, start: Floats | None) -> Solution:
    """The solution for the shifted columns."""
    data = objective.data
    if plan.reduces_wide(data, objective.ridge) and not settings.precise:
        if not (objective.penalised and (passes := plan.passes_before_reducing(data))):
            return _through_rows(objective, settings)
        brief = settings._replace(tol=settings.tol / 8, max_iter=min(passes, settings.max_iter // 2))
        start, ladder, _ = _prepared(objective, start)
        first = lbfgs.minimise(objective, start, ladder[:1], brief, alone=True)
        return first if first.converged else _through_rows(objective, settings.after(first)).after(first)
    if objective.penalised and not settings.precise:
        return RidgeFits(objective).minimise(1.0, settings, start)
    return _by_passes(objective, settings, None if start is None else data.family.centred(start))


class RidgeFits:
    """Fits on the same centred rows, each with a ridge on every slope. They share any copies of X that they make."""

    def __init__(self, weakest: Objective) -> None:
        data = weakest.data
        if isinstance(data, LocalData) and plan.seeks_categories(data):
            weakest = Objective(data := as_categories(data), weakest.ridge)
        self.merger = Merger(weakest, data) if isinstance(data, LocalData) and plan.merges_rare_columns(data) else None
        self.weakest = self.merger.objective if self.merger else weakest
        self.truncated = TruncatedNewton(self.weakest) if plan.starts_truncated(self.weakest.data) else None
        self.hessians: dict[plan.Rung, Floats] = {}
        self.dual: DualAscent | None = None
        self.dual_ridges = 0.0, plan.dual_ridge(self.weakest.data, self.weakest.ridge)  # between which it is tried

    def minimise(self, factor: float, settings: Settings, start: Floats | None) -> Solution:
        """Fit with the weakest ridge times this factor."""
        data, merger = self.weakest.data, self.merger
        if start is not None:
            start = data.family.centred(merger.reduce(start) if merger else start)
        objective, (least, most) = Objective(data, factor * self.weakest.ridge), self.dual_ridges
        by_dual = least < objective.ridge[0] < most and settings.max_iter >= plan.STEPS_FOR_DUAL
        solution = (self._by_dual if by_dual else self._minimise)(objective, settings, start)
        solution.theta = merger.expand(solution.theta) if merger else solution.theta
        return solution

    def _by_dual(self, objective: Objective, settings: Settings, start: Floats | None) -> Solution:
        assert isinstance(objective.data, LocalData)
        self.dual = self.dual or DualAscent(objective.data)
        if (first := self.dual.minimise(objective, settings)).converged:
            return first
        self.dual_ridges = 2 * objective.ridge[0], self.dual_ridges[1]  # it is slower still under weaker ones
        start = first.theta if start is None and first.history else start
        return self._minimise(objective, settings.after(first), start).after(first)

    def _minimise(self, objective: Objective, settings: Settings, start: Floats | None) -> Solution:
        if self.truncated:
            near = start is not None or bool(plan.starting_rows(objective.data))
            start = _prepared(objective, None)[0] if start is None else start
            steps = min(settings.max_iter, plan.truncated_steps(objective.data))
            first = self.truncated.minimise(objective.ridge, start, settings._replace(max_iter=steps), near)
        elif not plan.turns_to_truncated(objective.data):
            return _by_passes(
                objective, settings, start, self.hessians if plan.reuses_hessian(objective.data, settings.tol) else None
            )
        else:  # L-BFGS needs the fewest passes while it does well. Once it has failed, later fits do not try it.
            start, ladder, common = _prepared(objective, start)
            tol = settings.tol if common or not plan.hessian_fits(objective.data) else settings.tol / 8
            first = lbfgs.minimise(objective, start, ladder[:1], settings._replace(tol=tol), alone=False)
            if not first.converged and len(first.history) < settings.max_iter:
                self.truncated = TruncatedNewton(self.weakest)
                # Under a weak ridge its long steps can throw rare rows so far that it is quicker to start again.
                thrown = objective.at(first.theta, first.theta - start).setback > rules.MOST_MOVEMENT
                return self._minimise(objective, settings.after(first), start if thrown else first.theta).after(first)
        if first.converged or len(first.history) >= settings.max_iter:
            return first
        return _by_passes(objective, settings.after(first), first.theta if first.history else None).after(first)


def _by_passes(
    objective: Objective, settings: Settings, start: Floats | None, saved: dict[plan.Rung, Floats] | None = None
) -> Solution:
    data = objective.data
    if data.family.newton_only and start is None and (rows := plan.newton_starting_rows(data)):
        start = _newton_start(objective, data.sample(rows))
    if data.family.newton_only or plan.is_small(data):
        return newton.minimise(objective, objective.null() if start is None else start, settings)
    start, ladder, common = _prepared(objective, start)
    if not (plan.hessian_fits(data, objective.penalised) or settings.precise):
        return _without_newton(objective, start, ladder, settings)
    # Without a penalty, only an exact Hessian can show that the optimum exists and is unique.
    checked = settings.precise or not objective.penalised
    if plan.is_remote(data, checked):
        return newton.minimise(objective, start, settings)
    tol = 1e-7 if settings.precise else settings.tol ** (1 / 3) / 30 if checked else settings.tol
    # A rare column's curvature changes unnoticed, and its error can then hide from the forecast.
    first = lbfgs.minimise(
        objective, start, ladder, settings._replace(tol=tol if common else tol / 8), alone=False, saved=saved
    )
    if first.converged and not checked:
        return first
    return newton.minimise(objective, first.theta, settings.after(first), near=first.converged).after(first)


def _newton_start(objective: Objective, sample: Data) -> Floats | None:
    """One step from a sample's optimum, on its Hessian. A long step shows that the sample misleads, and gives None."""
    if not sample.totals.classes.all():
        return None
    ridge = no_ridge(sample)
    ridge[: sample.width] = _prior(sample, sample.magnitudes())
    found = newton.minimise(weak := Objective(sample, ridge), weak.null(), ROUGH._replace(precise=True))
    if not found.converged or found.root is None:
        return None
    step = -objective.at(found.theta).gradient @ found.root @ found.root.T
    trial = sample.evaluate(found.theta + step, step)
    return found.theta + step if trial.loss < np.inf and trial.movement < 4 else None


def _prepared(objective: Objective, start: Floats | None) -> tuple[Floats, list[plan.Rung], bool]:
    """A start, a ladder and whether no column is rare, as far as a sample shows, if there are rows to spare for one."""
    data = objective.data
    if not (rows := plan.starting_rows(data)):
        return objective.null() if start is None else start, plan.ladder(data, np.inf, objective.penalised), False
    sample = data.sample(rows if start is None else plan.PROBED_ROWS)
    magnitudes = sample.sample(plan.PROBED_ROWS).magnitudes()
    if start is None:
        start = _rough_optimum(Objective(sample, objective.ridge + _prior(sample, magnitudes)))
    rarest = magnitudes.counts.min()
    return start, plan.ladder(data, rarest, objective.penalised), bool(rarest >= gram.ENOUGH_VALUES)


def _prior(sample: Data, magnitudes: Magnitudes) -> Floats:
    """A weak ridge, which gives a sample an optimum and keeps a column with few rows in it from running away."""
    prior = 0.5 * sample.totals.weight / sample.n_rows * magnitudes.typical**2
    prior[sample.n_columns :] = 0
    return prior


def _rough_optimum(objective: Objective) -> Floats:
    if plan.compiles(objective.data, rough=True) and (solution := small.minimise(objective, None, ROUGH)):
        return shifted(solution.theta, objective.data.shift)
    start, ladder, _ = _prepared(objective, None)
    # Sampling alone puts the objective about half a row's weight for each parameter above its best.
    enough = 0.005 * objective.size * objective.mean_weight
    return lbfgs.minimise(objective, start, ladder[:1], ROUGH, alone=True, enough=enough).theta


def _without_newton(objective: Objective, start: Floats, ladder: list[plan.Rung], settings: Settings) -> Solution:
    if objective.penalised or (direction := diagnose.lone_separators(objective)) is None:
        return lbfgs.minimise(objective, start, ladder, settings, alone=True)
    # There is no optimum to reach, so a few digits of the predictions will do.
    solution = lbfgs.minimise(objective, start, ladder, settings._replace(max_iter=200), alone=True)
    solution.converged, solution.separation = False, direction if solution.separation is None else solution.separation
    return solution


def _through_rows(objective: Objective, settings: Settings) -> Solution:
    reduction = wide.Reduction(objective)
    reduced = reduction.objective
    solution = small.minimise(reduced, None, settings) if plan.compiles(reduced.data) else None
    solution = solution if solution and solution.converged else _route(reduced, settings, None)
    solution.theta = reduction.expand(solution.theta)
    if solution.separation is not None:
        solution.separation = reduction.expand(solution.separation)
    solution.dependent, solution.route = {}, (plan.Route.WIDE, *solution.route)
    return solution
