"""The route for everything but small, plain problems: a sample, then few passes, then Newton's method if needed."""

import numpy as np

from fastlr._data import Data, measures
from fastlr._kernels import Floats, gram
from fastlr._machine.threads import serial_blas
from fastlr._solvers import diagnose, lbfgs, newton, plan, small, suspects, wide
from fastlr._solvers.copies import centred_for
from fastlr._solvers.objective import ROUGH, Objective, Settings, Solution
from fastlr._solvers.shifts import shifted

_LEAST_TOL = 1e-12


def minimise(data: Data, ridge: Floats, settings: Settings, start: Floats | None) -> Solution:
    with serial_blas(), np.errstate(all="ignore"):
        objective = Objective(centred_for(8, data, True) if data.n_rows > data.n_columns else data.centred(), ridge)
        settings = settings._replace(tol=max(settings.tol, _LEAST_TOL))
        shift = objective.data.shift
        solution = _route(objective, settings, None if start is None else shifted(start, shift))
        unchecked = not (objective.penalised or settings.precise or plan.hessian_fits(data))
        if unchecked and solution.separation is None and data.width <= data.totals.rows:
            suspects.examine(objective, solution, lambda start: _route(objective, Settings(1e-8, 200), start).theta)
        if solution.separation is not None:
            solution.blamed = _blame(objective, solution)
        return solution.unshift(shift)


def _route(objective: Objective, settings: Settings, start: Floats | None) -> Solution:
    """The solution for the shifted columns."""
    data = objective.data
    if plan.reduces_wide(data, objective.ridge) and not settings.precise:
        return _through_rows(objective, settings)
    start = None if start is None else data.family.centred(start)
    if plan.is_small(data):
        return newton.minimise(objective, objective.null() if start is None else start, settings)

    start, ladder, common = _prepared(objective, start)
    if not (plan.hessian_fits(data) or settings.precise):
        return _without_newton(objective, start, ladder, settings)
    # Without a penalty, only an exact Hessian can show that the optimum exists and is unique.
    checked = settings.precise or not objective.penalised
    if plan.is_remote(data, checked):
        return newton.minimise(objective, start, settings)
    tol = 1e-7 if settings.precise else settings.tol ** (1 / 3) / 30 if checked else settings.tol
    # A rare column's curvature changes unnoticed, and its error can then hide from the forecast.
    first = lbfgs.minimise(objective, start, ladder, settings._replace(tol=tol if common else tol / 8), alone=False)
    if first.converged and not checked:
        return first
    left = settings._replace(max_iter=settings.max_iter - len(first.history))
    return newton.minimise(objective, first.theta, left, near=first.converged).after(first)


def _prepared(objective: Objective, start: Floats | None) -> tuple[Floats, list[plan.Rung], bool]:
    """A start, a ladder and whether no column is rare, as far as a sample shows, if there are rows to spare for one."""
    data = objective.data
    if not (rows := plan.starting_rows(data)):
        return objective.null() if start is None else start, plan.ladder(data, np.inf), False
    sample = data.sample(rows if start is None else plan.PROBED_ROWS)
    magnitudes = sample.sample(plan.PROBED_ROWS).magnitudes()
    if start is None:
        # A weak prior gives the sample an optimum, and keeps a column with few rows in it from running away.
        prior = 0.5 * sample.totals.weight / sample.n_rows * magnitudes.typical**2
        prior[sample.n_columns :] = 0
        start = _rough_optimum(Objective(sample, objective.ridge + prior))
    rarest = magnitudes.counts.min()
    return start, plan.ladder(data, rarest), bool(rarest >= gram.ENOUGH_VALUES)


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


def _blame(objective: Objective, solution: Solution) -> list[int]:
    """The columns that separate. Complete separation spreads over all of them, so look for a few that suffice."""
    assert solution.separation is not None
    columns = diagnose.SeparationTest(objective).columns(solution.separation)
    if not objective.even:
        objective = Objective(objective.data.reweighted(measures.evened), objective.ridge)
    negligible = 1e-6 * objective.mean_weight
    if objective.at(4 * solution.separation).value < negligible:
        for count in range(1, min(len(columns), 6)):
            data = objective.data.subset(np.array(columns[:count]))
            fewer = Objective(data, np.zeros(data.width))
            if fewer.at(newton.minimise(fewer, fewer.null(), Settings(max_iter=100)).theta).value < negligible:
                return sorted(columns[:count])
    return sorted(columns)
