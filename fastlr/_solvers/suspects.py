"""Diagnosis where there are too many parameters for a Hessian, and the rows are not for `unpenalised`.

A fit that is nudged and run again comes back, except along directions that the data do not determine. The columns in
those are the suspects, and Newton's method on them alone gives the proof, which then holds for all of X.
"""

from collections.abc import Callable

import numpy as np

from fastlr._data import Data, Indices
from fastlr._kernels import Floats
from fastlr._solvers import newton, plan
from fastlr._solvers.coordinates import Columns
from fastlr._solvers.objective import Objective, Settings, Solution

_FEWEST_PARAMETERS = 200  # so few cost little to examine
_STRAYED = 1e-3  # as a share of the nudge


def examine(objective: Objective, solution: Solution, refit: Callable[[Floats], Floats]) -> None:
    """Add to the solution any separation or collinearity among the unpenalised columns."""
    data, free = objective.data, np.flatnonzero(objective.ridge[: objective.data.n_columns] == 0)
    if solution.separation is None:
        part, positions = _part(data, _suspects(objective, free, solution.theta, refit))
        found = newton.minimise(part, part.null(), Settings(max_iter=200))
        if found.separation is not None:
            solution.converged, solution.separation = False, np.zeros(solution.theta.shape)
            solution.separation[:, positions] = found.separation
        if found.dependent and not plan.gram_fits(free.size):
            _leave_out(solution, Columns(part), positions)
    if plan.gram_fits(free.size):  # the rank does not depend on the number of classes
        part, positions = _part(data, free)
        _leave_out(solution, Columns(part), positions)


def _part(data: Data, columns: Indices) -> tuple[Objective, Indices]:
    """The unpenalised objective of some columns, and the positions of its parameters among all."""
    positions = np.append(columns, np.arange(data.n_columns, data.width))
    rows = data if columns.size == data.n_columns else data.subset(columns)
    return Objective(rows, np.zeros(positions.size)), positions


def _leave_out(solution: Solution, columns: Columns, positions: Indices) -> None:
    """Hand each dependent column's effect to the others, so that its coefficient is 0 as on the other routes."""
    columns.examine()
    if not columns.dependent:
        return
    solution.dependent = {int(positions[j]): positions[others].tolist() for j, others in columns.dependent.items()}
    dropped, triangle = np.isin(positions, list(solution.dependent)), columns.triangle
    effects = triangle[:, dropped] @ solution.theta[:, positions[dropped]].T
    norms = np.linalg.norm(triangle[:, ~dropped], axis=0)
    solution.theta[:, positions[~dropped]] += np.linalg.lstsq(triangle[:, ~dropped] / norms, effects)[0].T / norms
    solution.theta[:, positions[dropped]] = 0


def _suspects(objective: Objective, free: Indices, theta: Floats, refit: Callable[[Floats], Floats]) -> Indices:
    data = objective.data
    fewest = _FEWEST_PARAMETERS // data.outputs + 1
    if free.size <= fewest:
        return free
    norms = np.sqrt(data.moments()[1] / objective.mean_weight)
    norms[norms == 0] = 1
    nudge = np.random.default_rng(0).standard_normal(theta.shape) / norms
    strays = (np.abs(refit(theta + nudge) - theta).max(axis=0) * norms)[free]
    count = min(max(np.count_nonzero(strays > _STRAYED), fewest), max(1, plan.MOST_PARAMETERS // data.outputs - 1))
    return np.sort(free[np.argsort(-strays)[:count]])
