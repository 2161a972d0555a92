"""The whole fit: the rank, the separated pairs, the optimum of the tied ones, and a check of the result."""

import math
from itertools import islice

import numpy as np
from scipy import sparse

from fastlr._data import Curvature
from fastlr._data.local import sparse_rows
from fastlr._data.local.data import LocalData
from fastlr._data.relations import Relations, Sparse, column_norms
from fastlr._kernels import Floats, rules
from fastlr._solvers import blame, diagnose, optimality, plan
from fastlr._solvers.objective import Objective, Settings, Solution
from fastlr._solvers.unpenalised import rank, separation
from fastlr._solvers.unpenalised.pairs import Pairs, pairs_of
from fastlr._solvers.unpenalised.steps import State, descend, scaled

_MOST_STEPS = 300
_OUTLIER = 1e3  # typical entries
_NEAR_COLLINEARITY = 1e-4  # how much it may shrink the gradient that an error causes


def minimise(objective: Objective, start: Floats, settings: Settings) -> Solution | None:
    """The solution for sparse local rows, or None if rounding leaves any part of it in doubt."""
    data, free = objective.data, objective.ridge == 0
    assert isinstance(data, LocalData)
    objective.start(start, Curvature.NONE)
    norms = column_norms(X := _counted_rows(data))
    if not np.isfinite(norms).all() or (relations := _relations(data, X, free)) is None:
        return None
    pairs = pairs_of(data, X, objective.light_weight)
    matrix = _without_penalised(pairs, objective)
    if (found := separation.find(matrix)) is None:
        return None
    stages, tied = found
    solution = _fit(objective, pairs.take(tied) if stages else pairs, start, settings)
    if not (solution.converged or len(solution.history) >= settings.max_iter):
        return None

    def reduced(theta: Floats) -> Floats:
        """The same model, with each dependent column's effect handed to the others."""
        theta = theta.reshape(start.shape)
        theta = theta - theta[:, relations.dependent] @ relations.null
        theta[:, relations.dependent] = 0  # rounding aside, they already are
        return data.family.centred(theta)

    theta = separation.lifted(pairs.matrix, stages, solution.theta.ravel(), pairs.offset)
    solution.theta = reduced(theta)
    if np.abs(pairs.matrix @ (solution.theta.ravel() - theta)).max(initial=0) > 1e-6:
        return None
    shift = np.zeros(data.n_columns) if data.intercept and data.shift is None else data.shift
    solution.dependent = diagnose.partners(relations, norms, shift)
    point = objective.at(solution.theta)
    solution.history = solution.history or [point.value]
    if not stages:
        return solution if not solution.converged or optimality.holds(objective, point, settings.tol) else None
    direction = reduced(separation.lifted(matrix, stages, np.zeros(start.size), np.zeros(pairs.offset.size)))
    gains = pairs.matrix @ direction.ravel()
    if np.abs(gains[tied]).max(initial=0) > 1e-6 or np.delete(gains, tied).min() < 1:
        return None

    def shares(theta: Floats) -> Floats:
        return np.asarray(np.ptp(data.family.by_class(theta), axis=0) * norms)

    used = np.zeros(data.width, bool)
    for stage in stages:
        own = shares(stage.direction.reshape(start.shape) if stage.lone else reduced(stage.direction))
        used |= own > (0 if stage.lone else 1e-6 * own.max())
    order = np.argsort(-shares(direction)[: data.n_columns], kind="stable")
    columns = order[used[order]].tolist()
    solution.converged, solution.separation = False, direction
    solution.blamed = sorted(columns) if tied.size else blame.fewest(data, columns)
    return solution


def has_optimum(objective: Objective) -> bool:
    """Whether it is beyond doubt that no direction separates any of these sparse local rows."""
    data = objective.data
    assert isinstance(data, LocalData)
    found = separation.find(_without_penalised(pairs_of(data, _counted_rows(data), 1.0), objective))
    return found is not None and not found[0]


def _counted_rows(data: LocalData) -> Sparse:
    return sparse_rows.weighted(data, np.sign(data.row_weights()))


def _without_penalised(pairs: Pairs, objective: Objective) -> Sparse:
    free = np.tile(objective.ridge == 0, objective.data.outputs)
    return pairs.matrix if free.all() else pairs.matrix @ sparse.diags_array(1.0 * free)


def _relations(data: LocalData, X: Sparse, free: Floats) -> Relations | None:
    """Among the `free` columns, with the intercept counted as the first."""
    order = np.roll(np.flatnonzero(free), int(data.intercept))
    if order.size > data.totals.rows and not plan.gram_fits(order.size):  # so many relations are not worth naming
        return Relations(order[:0], sparse.csr_array((0, data.width)))
    if (found := rank.find(X[:, order])) is None:
        return None
    return Relations(order[found.dependent], found.null @ sparse.eye_array(data.width, format="csr")[order])


def _fit(objective: Objective, pairs: Pairs, start: Floats, settings: Settings) -> Solution:
    """The optimum of pairs that have one."""
    unit, weights, total = objective.light_weight, pairs.weights[pairs.case], max(pairs.weights.sum(), 1.0)
    ridge = np.tile(objective.ridge / unit, len(start))
    norms = np.sqrt(weights @ pairs.matrix.power(2) + ridge)
    theta, norms = start.ravel() * norms, norms + (norms == 0)
    matrix, ridge, tol = scaled(pairs.matrix, norms), ridge / norms**2, min(settings.tol, rules.PROVING_TOL)
    dummies = bool((np.abs(pairs.matrix.data) == 1).all())
    # An error in one light row's probability shows at least this much, even if its columns are in all the rows.
    rounding = min(1e-14 * total, 1e-6) / math.sqrt(total)
    enough = max(tol / 3 / math.sqrt(total), rounding)
    aim = enough if dummies else max(_NEAR_COLLINEARITY * enough, rounding)  # for as long as the steps make progress
    solution = Solution(start, False, [], route=(plan.Route.UNPENALISED,))
    # The floor under an outlier's curvature would outweigh the rest of its column.
    typical = np.empty(0) if dummies else sparse_rows.magnitudes(matrix).typical
    floors = weights if dummies else weights / (1 + (abs(matrix) @ (1 / typical) / _OUTLIER) ** 2)
    states = descend(matrix, pairs.loss, theta, ridge, floors)
    for step, state in enumerate(islice(states, min(settings.max_iter, _MOST_STEPS) + 1)):
        solution.theta = (state.theta / norms).reshape(start.shape)
        solution.converged = state.slope <= enough and (dummies or _cancels(matrix, ridge, typical, state))
        if step:
            solution.history.append(state.terms.value * unit)
            settings.report(1)
        if solution.converged and state.slope <= aim:
            break
    return solution


def _cancels(matrix: Sparse, ridge: Floats, typical: Floats, state: State) -> bool:
    """Whether the terms of each parameter's gradient cancel. An outlier hides its column from the gradient's norm."""
    pulls, penalty = state.terms.pulls, ridge * state.theta
    terms = pulls @ abs(matrix) + np.abs(penalty) + typical
    return bool((np.abs(pulls @ matrix - penalty) <= rules.PROVING_TOL * terms).all())
