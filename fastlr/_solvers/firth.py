"""Firth's fit, for two classes."""

import math
from dataclasses import replace

import numpy as np

from fastlr._data import Data
from fastlr._data.local.data import LocalData
from fastlr._kernels import ABSENT
from fastlr._kernels.optimality import demand
from fastlr._kernels.small import firth, newton
from fastlr._machine.threads import serial_blas
from fastlr._solvers import constrained, optimality, plan, small
from fastlr._solvers.choose import solve
from fastlr._solvers.estimate import Estimate
from fastlr._solvers.objective import Objective, Settings
from fastlr._solvers.shifts import shifted, shifted_root, undone
from fastlr._solvers.smooth import maximum_likelihood

_FEW_ROWS = 10_000  # up to which a second start is tried: with more, the likelihood outweighs the penalty


def fit(data: Data) -> Estimate:
    """Maximise the penalised likelihood. Both classes must have weight. It may raise `NotFiniteError`."""
    if plan.compiles_firth(data) and (estimate := _compiled(data)):
        return estimate
    with serial_blas(), np.errstate(all="ignore"):
        return _general(data.centred())


def _compiled(data: Data) -> Estimate | None:
    assert isinstance(data, LocalData)
    columns, shift = small.centred_columns(data)
    theta = Objective(data, np.zeros(data.width)).null()
    work = newton.workspace(data.n_rows, data.width), firth.workspace(data.n_rows, data.width)
    problem = columns, data.y, data.weights, data.offset
    outcome, _, value = firth.minimise(*problem, True, ABSENT, firth.TOL, theta[0], *work)
    if outcome != newton.CONVERGED:
        return None
    penalty = -sum(map(math.log, work[0].factor.diagonal().tolist()))
    theta, root = shifted(theta, back := undone(shift)), shifted_root(small.inverse_factor(work[0]), back)
    return Estimate(data.family, theta, root, value - penalty, penalty=penalty)


def _general(data: Data) -> Estimate:
    from fastlr._solvers import diagnose, factors  # it imports SciPy's LAPACK

    # A weak ridge gives a start that exists, and is near.
    ridge = 0.1 * min(1.0, data.totals.weight / data.totals.rows) * data.magnitudes().typical ** 2
    ridge[data.n_columns :] = 0
    start = shifted(solve(data, np.nan_to_num(ridge), Settings(tol=1e-4)).theta, data.shift)
    if (triangle := factors.triangle_from_gram(data.gram())) is None:
        triangle = data.triangle()
    dependent = diagnose.dependent_columns(triangle, data.shift, data.intercept)
    kept = np.setdiff1d(np.arange(data.width), list(dependent))
    if not kept.size:
        return replace(maximum_likelihood(data)[0], penalty=0.0)
    basis = diagnose.whitening(triangle, kept)
    problem = constrained.WhitenedLoss(data, np.zeros(start.shape), basis, True)
    # The objective can have a second minimum, at small slopes.
    starts = [start, Objective(data, np.zeros(data.width)).null()] if data.totals.rows <= _FEW_ROWS else [start]
    positions = [(triangle @ basis).T @ (triangle @ each[0]) for each in starts]
    optima = [constrained.minimise(problem, position, np.empty((0, kept.size)), firth.TOL) for position in positions]
    optimum = min(optima, key=lambda found: (not found.converged, found.value))
    point, back = optimum.point, undone(data.shift)
    root = np.full(basis.shape, np.nan) if point.root is None else shifted_root(point.root, back)
    penalty = point.value - point.loss + np.log(np.abs(basis[kept].diagonal())).sum()  # for X's own columns
    # The gradient is for the basis, and `triangle.T @ triangle @ basis` leads back to the columns.
    demands = demand(triangle.T @ (triangle @ (basis @ point.gradient)), 0.0, firth.TOL)
    converged = optimum.converged and optimality.met(data, problem.theta(point.position), demands[None])
    theta = shifted(problem.theta(optimum.position), back)
    return Estimate(data.family, theta, root, point.loss, converged, dependent, float(penalty))
