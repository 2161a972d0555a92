"""The limit of a separated fit.

A separating step takes some rows to certainty. They are set aside and the rest refitted, until those have an optimum.
The parameters that they do not determine are the ones that grow without bound.
"""

from functools import partial

import numpy as np

from fastlr._data import Curvature, Data, Indices, measures
from fastlr._kernels import Floats
from fastlr._solvers import diagnose
from fastlr._solvers.choose import solve
from fastlr._solvers.estimate import PRECISE, Estimate, contrasts, for_outputs, shifted_root
from fastlr._solvers.objective import Solution, shifted

_NEGLIGIBLE = 1e-7  # a parameter with less than this share in a direction takes no part in it


def follow(data: Data, first: Solution) -> tuple[Estimate, Data]:
    """The estimate for centred data whose `first` fit was separated, and the rows that remain."""
    shift, aliased = data.shift, list(first.dependent)
    back = None if shift is None else -shift
    remaining, last, direction, open_rows = _set_aside(data, first)
    kept = np.setdiff1d(np.arange(data.width), aliased)
    theta, root, loss = np.zeros(direction.shape), np.zeros((direction.size, 0)), 0.0
    if not open_rows:
        free = np.kron(np.eye(len(theta)), np.eye(data.width)[:, kept])
    elif data.outputs == 1:
        free = _free_columns(remaining, aliased)
        theta = shifted(last.theta, shift)
        root = root if last.root is None else shifted_root(last.root, shift)
    else:
        theta = contrasts(shifted(last.theta, shift))
        free, root = _free_contrasts(data, remaining, theta, kept)
    if open_rows:
        loss = remaining.evaluate(for_outputs(theta)).loss

    typical = np.tile(data.magnitudes().typical, len(theta))
    free = np.linalg.qr(free * typical[:, None])[0]  # orthonormal in units of the columns' typical sizes
    # The solver's steps also hold what was left of the finite parameters' errors.
    direction = free @ (free.T @ (direction.ravel() * typical)) / typical
    unbounded = np.flatnonzero(_unshifted(free / typical[:, None], typical, back).any(axis=1))
    tolerance = 1e-9 * np.abs(direction) @ typical
    direction = _unshifted(direction[:, None], typical, back).reshape(theta.shape)
    if shift is not None:
        tolerance += 1e-15 * (np.abs(direction[:, :-1]) @ np.abs(shift)).sum()
    columns = np.unique(unbounded % data.width)
    estimate = Estimate(
        shifted(theta, back),
        shifted_root(root, back),
        loss,
        last.converged or not open_rows,
        first.dependent,
        direction=direction,
        tolerance=float(tolerance),
        unbounded=unbounded.tolist(),
        blamed=columns[columns < data.n_columns].tolist() if open_rows else first.blamed,
        separated=data.totals.rows - open_rows,
    )
    return estimate, remaining


def _set_aside(data: Data, solution: Solution) -> tuple[Data, Solution, Floats, int]:
    """The rows that remain, their fit, one direction that separates all the others, and the number that remain."""
    remaining, direction, rivals = data, None, np.inf
    open_rows = data.totals.rows
    while solution.separation is not None:
        theta, step = (contrasts(shifted(part, data.shift)) for part in (solution.theta, solution.separation))
        fewer = remaining.reweighted(partial(measures.without_separated, theta=theta, direction=step))
        rows, left = fewer.total(measures.open_choices)
        if left >= rivals:
            solution.converged = False
            break
        direction = step if direction is None else _combined(data, direction, step)
        remaining, open_rows, rivals = fewer, int(rows), left
        if open_rows:
            solution = _refit(remaining)
        else:
            break
    assert direction is not None
    return remaining, solution, direction, open_rows


def _refit(data: Data) -> Solution:
    theta = np.zeros((data.outputs, data.width))
    if data.outputs > 1:  # the usual start would answer the offsets that rule classes out
        return solve(data, theta[0], PRECISE, theta)
    if data.intercept and not data.totals.classes.all():
        step = theta.copy()
        step[0, -1] = 1.0 if data.totals.classes[1] else -1.0
        return Solution(theta, False, [], step)
    return solve(data, theta[0], PRECISE)


def _combined(data: Data, earlier: Floats, later: Floats) -> Floats:
    """A direction that separates the rows of both. The later one may set the earlier one's rows back."""
    zero = for_outputs(np.zeros(later.shape))
    for scale in 4.0 ** np.arange(10):
        if data.evaluate(zero, for_outputs(scale * earlier + later)).setback < 1e-5 * scale:
            break
    return np.asarray(2 * scale * earlier + later)


def _free_columns(remaining: Data, aliased: list[int]) -> Floats:
    """The directions that move no remaining row, for two classes."""
    triangle = remaining.triangle()
    dependent = list(diagnose.dependent_columns(triangle, remaining.shift, remaining.intercept))
    basis = diagnose.whitening(triangle, np.setdiff1d(np.arange(remaining.width), dependent))
    own = np.eye(remaining.width)[:, np.setdiff1d(dependent, aliased).astype(np.intp)]
    return own - basis @ ((triangle @ basis).T @ (triangle @ own))


def _free_contrasts(data: Data, remaining: Data, theta: Floats, kept: Indices) -> tuple[Floats, Floats]:
    """The directions that move no class that is open to a row against another, and the root of the others."""
    basis = diagnose.whitening(data.reweighted(measures.evened).triangle(), kept)
    after_first = slice(kept.size, None)

    def information(rows: Data, at: Floats) -> Floats:
        return rows.evaluate(for_outputs(at), None, Curvature.FULL, basis=basis).hessian[after_first, after_first]

    # With the open classes equally likely, an eigenvalue is about the share of a direction's rows that remain.
    shares, directions = np.linalg.eigh(information(remaining.reweighted(measures.evened), np.zeros(theta.shape)))
    free, fixed = directions[:, shares < 1e-12], directions[:, shares >= 1e-12]
    values, vectors = np.linalg.eigh(fixed.T @ information(remaining, theta) @ fixed)
    whole = np.kron(np.eye(len(theta)), basis)
    return whole @ free, whole @ fixed @ (vectors / np.sqrt(np.maximum(values, 1e-16 * values.max())))


def _unshifted(directions: Floats, typical: Floats, back: Floats | None) -> Floats:
    """Directions, one in each column, for X as given, with exact zeros for the parameters that take no part."""
    floor = _NEGLIGIBLE * np.abs(directions * typical[:, None]).max(axis=0, initial=0)
    directions = np.where(np.abs(directions) * typical[:, None] > floor, directions, 0.0)
    if back is not None:
        rounding = 1e-12 * shifted_root(np.abs(directions), np.abs(back))
        directions = shifted_root(directions, back)
        directions[np.abs(directions) * typical[:, None] <= floor + rounding] = 0.0
    return directions
