"""Which route a fit under any penalty takes, alone or along a path. Parameters are for X as given, unshifted."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fastlr._data import Data
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._data.local.gradients import first_gradient
from fastlr._kernels import Floats
from fastlr._machine.threads import serial_blas
from fastlr._models.penalty import Penalty
from fastlr._solvers import choose, large, plan, wide
from fastlr._solvers.copies import centred_for
from fastlr._solvers.diagnose import SeparationTest
from fastlr._solvers.objective import ROUGH, Objective, Settings, Solution
from fastlr._solvers.proximal import working_set
from fastlr._solvers.proximal.newton import ProxNewton
from fastlr._solvers.recent import RecentFits
from fastlr._solvers.shifts import shifted
from fastlr._solvers.smooth import solve as solve_smooth

_LEAST_TOL = 1e-11


def solve(data: Data, penalty: Penalty, strength: float, settings: Settings, start: Floats | None = None) -> Solution:
    """Minimise the loss plus `strength` times the penalty, within its bounds. Raises `NotFiniteError`."""
    if strength == 0:
        penalty, strength = penalty.bounds_alone(), 1.0
    if not penalty.l1.any():
        found = solve_smooth(data, strength * penalty.ridge[0], settings, start)
        if not penalty.bounded.any() or (found.converged and (penalty.clip(found.theta) == found.theta).all()):
            return found
    with serial_blas(), np.errstate(all="ignore"):
        problem = _Problem(data, penalty)
        return next(problem.follow(np.array([strength]), problem.start(strength, start), settings))


def path(data: Data, penalty: Penalty, strengths: Floats, settings: Settings) -> list[Solution]:
    """`solve` at each of the falling `strengths`. It is solutions, not steps, that `settings.report` is told of."""
    quiet, solutions = Settings(settings.tol, settings.max_iter), []
    with serial_blas(), np.errstate(all="ignore"):
        for solution in follow(data, penalty, strengths[strengths > 0], quiet):
            solutions.append(solution)
            settings.report(1)
    for _ in range(len(strengths) - len(solutions)):
        solutions.append(solve(data, penalty, 0.0, quiet))
        settings.report(1)
    return solutions


def thresholds(data: Data, penalty: Penalty) -> Floats:
    """The strength at which each column would enter a fit of the unpenalised ones. Above the largest, none does."""
    with serial_blas(), np.errstate(all="ignore"):
        return penalty.thresholds(_Problem(data, penalty).sparsest_fit()[1])


def follow(data: Data, penalty: Penalty, strengths: Floats, settings: Settings) -> Iterator[Solution]:
    """Fit at each of the falling, positive `strengths` when it is asked for. The caller keeps BLAS on one thread."""
    if not strengths.size:
        return
    smooth, ridge = not (penalty.l1.any() or penalty.bounded.any()), penalty.ridge[0]
    if smooth and _reduces(data, ridge):
        reduced, even, expand = _reduction(data, ridge, strengths[-1])
        yield from expand(list(follow(reduced, even, strengths, settings)))
    elif smooth and not plan.shares_ridge_path(data):
        fit = ridge_fits(data, penalty, strengths[-1])
        yield from (fit(strength, settings) for strength in strengths.tolist())
    else:
        problem = _Problem(data, penalty, strengths.size)
        yield from problem.follow(strengths, problem.sparsest_fit()[0], settings)


def ridge_fits(data: Data, penalty: Penalty, weakest: float) -> Callable[[float, Settings], Solution]:
    """A function that fits a ridge at any strength down to `weakest`, starting from its own recent fits."""
    ridge, recent = penalty.ridge[0], RecentFits()
    if _reduces(data, ridge):
        reduced, even, expand = _reduction(data, ridge, weakest)
        inner = ridge_fits(reduced, even, weakest)
        return lambda strength, settings: expand([inner(strength, settings)])[0]
    shares = ridge[: data.n_columns].all() and not plan.compiles(data)
    shared = large.RidgeFits(objective := large.centred(data, weakest * ridge)) if shares else None

    def fit(strength: float, settings: Settings) -> Solution:
        start = recent.start(strength)
        if shared:
            solution = shared.minimise(strength / weakest, settings._replace(tol=max(settings.tol, _LEAST_TOL)), start)
        else:
            solution = choose.solve(data, strength * ridge, settings, start)
        if not solution.converged:
            recent.fits.clear()
        recent.add(strength, solution.theta)
        return solution.unshift(objective.data.shift) if shared else solution

    return fit


def _reduces(data: Data, ridge: Floats) -> bool:
    return bool(ridge[: data.n_columns].all()) and plan.reduces_wide(data, np.ones(data.width))


def _reduction(
    data: Data, ridge: Floats, weakest: float
) -> tuple[Data, Penalty, Callable[[list[Solution]], list[Solution]]]:
    """A problem on n columns that serves a whole path, and the way back. The columns are scaled to an even ridge."""
    assert isinstance(data, LocalData)
    data, p = data.centred(), data.n_columns
    shift, scales = data.shift, np.sqrt(ridge[:p])
    if (scales != 1).any():
        design = Design((data.design.X - (0.0 if shift is None else shift)) / scales)
        data = LocalData(design, data.y, data.weights, data.offset, family=data.family, intercept=data.intercept)
    reduction = wide.Reduction(Objective(data, np.where(ridge > 0, weakest, 0.0)))
    reduced = reduction.objective.data

    def expand(solutions: list[Solution]) -> list[Solution]:
        thetas = reduction.expand(np.concatenate([solution.theta for solution in solutions]))
        thetas[:, :p] /= scales
        return [
            replace(solution, theta=theta, route=(plan.Route.WIDE, *solution.route)).unshift(shift)
            for solution, theta in zip(solutions, np.split(thetas, len(solutions)), strict=True)
        ]

    return reduced, Penalty.on((reduced.outputs, reduced.width), reduced.n_columns, 0, 1, -np.inf, np.inf), expand


class _Problem:
    """The centred data, and what its unpenalised columns do alone.

    The penalty keeps every other coefficient finite and tells dependent columns apart, so only these need a diagnosis.
    """

    def __init__(self, data: Data, penalty: Penalty, fits: int = 1) -> None:
        self.data = data = centred_for(8 + 2 * fits, data)
        self.objective = Objective(data, np.zeros(data.width))
        self.null = penalty.clip(self.objective.null())
        self.dependent: dict[int, list[int]] = {}
        self.separation: Floats | None = None
        self.blamed: list[int] = []
        free = np.flatnonzero((penalty.unpenalised & ~penalty.bounded)[: data.n_columns])
        if free.size:
            part, positions = data.subset(free), penalty.positions(free)
            alone = choose.solve(part, np.zeros(part.width), Settings())
            named = np.append(free, data.n_columns)
            self.dependent = {int(named[j]): named[others].tolist() for j, others in alone.dependent.items()}
            penalty = penalty.pinned(np.isin(np.arange(data.width), list(self.dependent)), self.null)
            if alone.separation is None:
                self.null[:, positions] = shifted(alone.theta, part.shift)
            else:
                self.separation, self.blamed = np.zeros(self.null.shape), free[alone.blamed].tolist()
                self.separation[:, positions] = shifted(alone.separation, part.shift)
        self.penalty = penalty

    def sparsest_fit(self) -> tuple[Floats, Floats]:
        """The optimum under an endless L1 penalty, and the gradient there. It is precise, so that it stays sparse."""
        data, theta, held = self.data, self.null.copy(), self.penalty.l1[0] > 0
        gradient = first_gradient(data, theta)
        balanced = held[: data.n_columns].all() and (abs(gradient[:, ~held]) < 1e-13 * data.totals.weight).all()
        if balanced or not held.any():
            return theta, gradient
        columns = np.union1d(np.flatnonzero((~held | theta.any(axis=0))[: data.n_columns]), [0])  # a subset needs one
        part, positions = data.subset(columns), self.penalty.positions(columns)
        pinned = self.penalty.pinned(held, theta).subset(columns)
        solver = ProxNewton(part, pinned, theta.take(positions, axis=1))
        theta[:, positions] = solver.minimise(0.0, Settings(_LEAST_TOL)).theta
        return theta, data.evaluate(theta).gradient

    def start(self, strength: float, given: Floats | None) -> Floats:
        """For the shifted columns: the given start, or the fit to a sample if there are rows to spare."""
        data = self.data
        if given is not None:
            return shifted(self.penalty.clip(given), data.shift)
        if rows := plan.proximal_starting_rows(data):
            rough = next(working_set.follow(data.sample(rows), self.penalty, np.array([strength]), self.null, ROUGH))
            if rough.converged:
                return rough.theta
        return self.null

    def follow(self, strengths: Floats, start: Floats, settings: Settings) -> Iterator[Solution]:
        data, penalty = self.data, self.penalty
        settings = settings._replace(tol=max(settings.tol, _LEAST_TOL))
        level = np.flatnonzero(penalty.unpenalised & ~penalty.bounded)
        for found in working_set.follow(data, penalty, strengths, start, settings):
            solution = replace(found, theta=found.theta.copy(), dependent=self.dependent)
            if self.separation is not None:
                solution.converged, solution.separation, solution.blamed = False, self.separation.copy(), self.blamed
            elif found.separation is not None:
                solution.blamed = sorted(SeparationTest(self.objective).columns(found.separation))
            solution.unshift(data.shift)
            solution.theta[:, level] = data.family.centred(solution.theta[:, level])
            yield solution
