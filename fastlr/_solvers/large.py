"""The route for everything but small, plain problems: a sample, then few passes, then Newton's method if needed."""

import numpy as np

from fastlr._data import Curvature, Data
from fastlr._kernels import Floats, gram
from fastlr._solvers import diagnose, lbfgs, newton, small, suspects, wide
from fastlr._solvers.lbfgs import Rung
from fastlr._solvers.objective import Objective, Settings, Solution, shifted
from fastlr._threads import serial_blas

_ROUGH = Settings(tol=1e-2, max_iter=25)  # a sample's optimum is no nearer than this to the real one
_CHEAP_HESSIAN = 2e6  # work below which Python's share of a step outweighs the Hessian's
_LEAST_TOL = 1e-12
_PROBED_ROWS = 1000


def minimise(data: Data, ridge: Floats, settings: Settings, start: Floats | None) -> Solution:
    with serial_blas(), np.errstate(all="ignore"):
        objective = Objective(data.centred(), ridge)
        settings = settings._replace(tol=max(settings.tol, _LEAST_TOL))
        shift = objective.data.shift
        solution = _route(objective, settings, None if start is None else shifted(start, shift))
        unchecked = objective.size > newton.MOST_PARAMETERS and not (objective.penalised or settings.precise)
        if unchecked and solution.separation is None and data.width <= data.totals.rows:
            suspects.examine(objective, solution, lambda start: _route(objective, Settings(1e-8, 200), start).theta)
        if solution.separation is not None:
            solution.blamed = _blame(objective, solution)
        return solution.unshift(shift)


def _route(objective: Objective, settings: Settings, start: Floats | None, rough: bool = False) -> Solution:
    """The solution for the shifted columns. A `rough` one is only a start for another fit."""
    data = objective.data
    if wide.suits(objective) and not settings.precise:
        return _through_rows(objective, settings)
    if start is not None and data.outputs > 1:
        start = start - start.mean(axis=0)
    if _hessian_work(data, Curvature.FULL, 1) < _CHEAP_HESSIAN:
        return newton.minimise(objective, objective.null() if start is None else start, settings)

    rows = max(data.n_rows // 40, 20 * objective.size, 500)
    sample = data.sample(rows) if 3 * rows < data.totals.rows else None
    rarest = None
    if sample is not None:
        magnitudes = sample.sample(_PROBED_ROWS).magnitudes()
        rarest = magnitudes.counts.min()
        start = _from_sample(objective, sample, magnitudes.typical) if start is None else start
    start, ladder = objective.null() if start is None else start, _ladder(objective, rarest)
    alone = objective.size > newton.MOST_PARAMETERS and not settings.precise
    if rough:  # sampling alone puts the objective about half a row's weight for each parameter above its best
        return lbfgs.minimise(
            objective, start, ladder[:1], settings, True, 0.005 * objective.size * objective.mean_weight
        )
    if alone and not objective.penalised and (direction := diagnose.lone_separators(objective)) is not None:
        # There is no optimum to reach, so a few digits of the predictions will do.
        first = lbfgs.minimise(objective, start, ladder, settings._replace(max_iter=200), alone)
        first.converged, first.separation = False, direction if first.separation is None else first.separation
        return first
    # Without a penalty, only an exact Hessian can show that the optimum exists and is unique.
    checked = settings.precise or not (objective.penalised or alone)
    # Where reaching the rows costs far more than using them, as on a cluster, the fewest passes are the fastest.
    if not alone and _hessian_work(data, Curvature.FULL, 1) < (0.5 if checked else 0.2) * data.cost(Curvature.NONE):
        return newton.minimise(objective, start, settings)
    tol = 1e-7 if settings.precise else settings.tol ** (1 / 3) / 30 if checked else settings.tol
    first = lbfgs.minimise(objective, start, ladder, settings._replace(tol=tol), alone)
    if alone or (first.converged and not checked):
        return first
    left = settings._replace(max_iter=settings.max_iter - len(first.history))
    solution = newton.minimise(objective, first.theta, left, near=first.converged)
    solution.history[:0] = first.history
    return solution


def _from_sample(objective: Objective, sample: Data, typical: Floats) -> Floats:
    # A weak prior gives the sample an optimum, and keeps a column with few rows in it from running away.
    prior = 0.5 * sample.totals.weight / sample.n_rows * typical**2
    prior[sample.n_columns :] = 0
    problem = Objective(sample, objective.ridge + prior)
    solution = small.minimise(problem, None, _ROUGH) if small.suits(sample) else None
    return shifted(solution.theta, sample.shift) if solution else _route(problem, _ROUGH, None, rough=True).theta


def _hessian_work(data: Data, curvature: Curvature, every: int) -> float:
    """To form and factor it, beyond a plain pass."""
    side = data.width * (data.outputs if curvature is Curvature.FULL else 1)
    factors = 0 if curvature is Curvature.MOMENTS else data.outputs * data.width * side * (side / 25 + 30)
    return data.cost(curvature, every) - data.cost(Curvature.NONE) + factors


def _ladder(objective: Objective, rarest: float | None) -> list[Rung]:
    """Ever better approximate Hessians, from the best one that is cheap.

    `rarest` is the fewest nonzero values that any column had among the probed rows, if that is known.
    """
    data, rows = objective.data, objective.data.totals.rows
    one_pass = data.cost(Curvature.NONE) + 300_000 + 40 * objective.size  # with the solver's own work
    # Rows enough for each parameter, and for the rarest column to show in some fifty.
    fewest = {Curvature.BLOCKS: 20 * data.width, Curvature.FULL: 20 * objective.size}
    for_rarest = 0 if rarest is None or rarest >= gram.ENOUGH_VALUES else 50 * _PROBED_ROWS / (rarest + 0.25)
    ladder = [Rung(Curvature.MOMENTS, 1, _hessian_work(data, Curvature.MOMENTS, 1) / one_pass)]
    for kind in (Curvature.BLOCKS, Curvature.FULL)[data.outputs == 1 :]:
        if data.width * objective.size * (data.outputs if kind is Curvature.FULL else 1) > newton.MOST_PARAMETERS**2:
            break
        # Most of a class's curvature lies in its own rows and their like, so its block needs no others.
        most = max(rows / max(fewest[kind], for_rarest), data.outputs / 2.5 if kind is Curvature.BLOCKS else 1, 1)
        every = int(np.clip(2.5 * _hessian_work(data, kind, 1) / one_pass, 1, most))
        for rung_every in sorted({every, max(1, every // 4), 1}, reverse=True):
            ladder.append(Rung(kind, rung_every, _hessian_work(data, kind, rung_every) / one_pass))
    # Real Hessians save so many passes on correlated columns that they are worth a good many.
    return ladder[1:] if len(ladder) > 1 and ladder[1].passes < 12 else ladder


def _through_rows(objective: Objective, settings: Settings) -> Solution:
    reduction = wide.Reduction(objective)
    reduced = reduction.objective
    solution = small.minimise(reduced, None, settings) if small.suits(reduced.data) else None
    solution = solution or _route(reduced, settings, None)
    solution.theta = reduction.expand(solution.theta)
    if solution.separation is not None:
        solution.separation = reduction.expand(solution.separation)
    solution.dependent = {}
    return solution


def _blame(objective: Objective, solution: Solution) -> list[int]:
    """The columns that separate. Complete separation spreads over all of them, so look for a few that suffice."""
    assert solution.separation is not None
    columns = diagnose.SeparationTest(objective).columns(solution.separation)
    negligible = 1e-6 * objective.mean_weight
    if solution.history and solution.history[-1] < negligible:
        for count in range(1, min(len(columns), 6)):
            data = objective.data.subset(np.array(columns[:count]))
            fewer = Objective(data, np.zeros(data.width))
            if newton.minimise(fewer, fewer.null(), Settings(max_iter=100)).history[-1] < negligible:
                return sorted(columns[:count])
    return sorted(columns)
