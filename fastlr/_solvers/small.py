"""The compiled Newton's method, for two classes and data so small that Python would take most of the time."""

from typing import Any

import numpy as np

from fastlr._data import Data
from fastlr._data.local.data import LocalData
from fastlr._kernels import Floats, rules
from fastlr._kernels.centring import centre
from fastlr._kernels.small import newton
from fastlr._models.families import BINARY
from fastlr._solvers.objective import Objective, Settings, Solution
from fastlr._solvers.shifts import shifted

_MOST_WORK = 8_000_000  # a millisecond or so
_MOST_STEPS = 100


def hessian_work(rows: Any, width: int) -> Any:
    """What a compiled fit spends on one Hessian, roughly, for a number of rows or an array of them."""
    return rows * width * (width + 24)


def suits(data: Data, allowance: float = 1) -> bool:
    """A fit that needs fewer steps than usual can be given a larger `allowance` of work."""
    work = max(hessian_work(data.n_rows, data.width) + 150 * data.n_rows, data.width**3)
    return isinstance(data, LocalData) and data.family == BINARY and work < _MOST_WORK * allowance


def centred_columns(data: LocalData) -> tuple[Floats, Floats | None]:
    """A copy of X as the compiled fits read it, and the shift that was taken from it."""
    X = data.design.X
    columns = np.array((X.toarray() if data.design.sparse else X).T, np.float64, order="C")
    shift = None
    if data.intercept:
        centre(columns, data.weights, shift := np.empty(data.n_columns))
    return columns, shift


def minimise(objective: Objective, start: Floats | None, settings: Settings) -> Solution | None:
    """The solution for X as given, or None if the problem needs more care. Under separation it is unconverged."""
    data = objective.data
    assert isinstance(data, LocalData)
    columns, shift = centred_columns(data)
    theta = objective.null() if start is None else shifted(start, shift)
    history, work = np.empty(min(settings.max_iter, _MOST_STEPS)), newton.workspace(data.n_rows, data.width)
    mean_weight = 0.0 if objective.penalised else objective.mean_weight
    tol = settings.tol if objective.penalised else min(settings.tol, rules.PROVING_TOL)
    problem = (columns, data.y, data.weights, data.offset, objective.ridge, mean_weight)
    outcome, steps = newton.minimise(*problem, tol, settings.precise, theta[0], history, work)
    if outcome == newton.SEPARATED:
        return Solution(theta, False, history[:steps].tolist()).unshift(shift)
    if outcome != newton.CONVERGED:
        return None
    root = np.linalg.inv(np.triu(work[1])).astype(np.float64, copy=False) if settings.precise else None
    settings.report(steps)
    return Solution(theta, True, history[:steps].tolist(), root=root).unshift(shift)
