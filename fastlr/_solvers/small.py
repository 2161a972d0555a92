"""The compiled Newton's method, for two classes or a few levels, on data so small that Python's share would show."""

from typing import Any

import numpy as np

from fastlr._data.local.data import LocalData
from fastlr._data.local.design import on_or_below
from fastlr._kernels import Floats, rules
from fastlr._kernels.centring import centre
from fastlr._kernels.small import newton, ordinal
from fastlr._solvers.objective import Objective, Settings, Solution
from fastlr._solvers.plan import Route
from fastlr._solvers.shifts import shifted

_MOST_STEPS = 100
_ROUTE = (Route.COMPILED,)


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
    history, work = np.empty(min(settings.max_iter, _MOST_STEPS)), newton.workspace(data.n_rows, theta.size)
    mean_weight = 0.0 if objective.penalised else objective.mean_weight
    tol = settings.tol if objective.penalised else min(settings.tol, rules.PROVING_TOL)
    rows, rest = (data.y, data.weights, data.offset), (mean_weight, tol, settings.precise)
    if shift is not None and data.family.kind == "ordinal":
        space = ordinal.space(data.design.X, shift, data.family.classes)
        outcome, steps = ordinal.minimise(space, (columns, rows, objective.ridge, *rest), theta[0], history, work)
    else:
        outcome, steps = newton.minimise(columns, *rows, objective.ridge, *rest, theta[0], history, work)
    if outcome not in (newton.CONVERGED, newton.SEPARATED):
        return None
    if converged := outcome == newton.CONVERGED:
        settings.report(steps)
    root = inverse_factor(work) if converged and settings.precise else None
    return Solution(theta, converged, history[:steps].tolist(), root=root, route=_ROUTE).unshift(shift)


def inverse_factor(work: newton.Workspace) -> Any:
    """A root of the covariance, from the factor that a compiled fit has left in its workspace's upper triangle."""
    return np.linalg.inv(np.where(on_or_below(len(work.factor)).T, work.factor, 0.0))
