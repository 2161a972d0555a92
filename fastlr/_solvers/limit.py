"""The limit of a separated fit.

A separating step takes some rows to certainty. They are set aside and the rest refitted, until those have an optimum.
The parameters that they do not determine are the ones that grow without bound.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastlr._data import Curvature, Data, Indices, measures
from fastlr._kernels import Floats
from fastlr._solvers import diagnose, newton, undecided
from fastlr._solvers.choose import solve
from fastlr._solvers.coordinates import Contrasts
from fastlr._solvers.estimate import PRECISE, Estimate, estimated_parameters
from fastlr._solvers.objective import Objective, Solution
from fastlr._solvers.shifts import shifted, shifted_root, undone

_NEGLIGIBLE = 1e-7  # a parameter with less than this share in a direction takes no part in it


class _Fit(NamedTuple):
    """A fit of the rows that remain. Its parameters are pinned, and are for the shifted columns."""

    theta: Floats
    separation: Floats | None
    converged: bool
    root: Floats
    free: Floats  # in columns, the directions that change none of their probabilities


def follow(data: Data, first: Solution) -> tuple[Estimate, Data]:
    """The estimate for centred data whose `first` fit was separated, and the rows that remain."""
    shift, aliased = data.shift, list(first.dependent)
    back = undone(shift)
    kept = np.setdiff1d(np.arange(data.width), aliased)
    refit = partial(_refit_binary, aliased)
    if data.family.redundant:
        refit = partial(_refit_softmax, diagnose.whitening(data.reweighted(measures.evened).triangle(), kept))
    remaining, last, direction, open_rows = _set_aside(data, first, refit)
    theta, root, loss = np.zeros(direction.shape), np.zeros((direction.size, 0)), 0.0
    if open_rows:
        theta, root, free = last.theta, last.root, last.free
        loss = remaining.evaluate(theta).loss
    else:
        free = np.eye(theta.size)[:, estimated_parameters(data.family, data.width, aliased)]

    typical = np.tile(data.magnitudes().typical, data.outputs)
    free = np.linalg.qr(free * typical[:, None])[0]  # orthonormal in units of the columns' typical sizes
    # The solver's steps also hold what was left of the finite parameters' errors.
    direction = free @ (free.T @ (direction.ravel() * typical)) / typical
    unbounded = _taking_part(free / typical[:, None], typical, back)
    tolerance = 1e-9 * np.abs(direction) @ typical
    direction = shifted(direction.reshape(theta.shape), back)
    direction.flat[np.setdiff1d(np.arange(theta.size), unbounded)] = 0
    if shift is not None:
        tolerance += 1e-15 * (np.abs(direction[:, :-1]) @ np.abs(shift)).sum()
    columns = np.unique(unbounded % data.width)
    estimate = Estimate(
        data.family,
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


def _set_aside(data: Data, first: Solution, refit: Callable[[Data], _Fit]) -> tuple[Data, _Fit, Floats, int]:
    """The rows that remain, their fit, one direction that separates all the others, and the number that remain."""
    assert first.separation is not None
    theta, step = (data.family.pinned(shifted(part, data.shift)) for part in (first.theta, first.separation))
    fit = _Fit(theta, step, False, *np.zeros((2, theta.size, 0)))
    remaining, direction, open_rows, rivals = data, step, data.totals.rows, np.inf
    while fit.separation is not None and open_rows:
        fewer = remaining.reweighted(partial(measures.without_separated, theta=fit.theta, direction=fit.separation))
        rows, left = fewer.sum_blocks(measures.open_choices)
        if left >= rivals:
            break
        if remaining is not data:
            direction = _combined(data, direction, fit.separation)
        remaining, open_rows, rivals = fewer, int(rows), left
        fit = refit(remaining) if open_rows else fit
    return remaining, fit, direction, open_rows


def _combined(data: Data, earlier: Floats, later: Floats) -> Floats:
    """A direction that separates the rows of both. The later one may set the earlier one's rows back."""
    zero = np.zeros(later.shape)
    for scale in 4.0 ** np.arange(10):
        if data.evaluate(zero, scale * earlier + later).setback < 1e-5 * scale:
            break
    return np.asarray(2 * scale * earlier + later)


def _refit_binary(aliased: list[int], data: Data) -> _Fit:
    """Leave out the columns that are collinear on these rows. The `aliased` ones are so on all the rows."""
    zero, none = np.zeros((1, data.width)), np.zeros((data.width, 0))
    if data.intercept and not data.totals.classes.all():
        return _Fit(zero, np.eye(data.width)[-1:] * (1 if data.totals.classes[1] else -1), False, none, none)
    triangle = data.triangle()
    dependent = list(diagnose.dependent_columns(triangle, data.shift, data.intercept))
    kept = np.setdiff1d(np.arange(data.width), dependent)
    basis, own = diagnose.whitening(triangle, kept), np.eye(data.width)[:, sorted(set(dependent) - set(aliased))]
    # Without the dependent columns, a small fit takes the compiled route.
    part, spread = data.subset(kept[kept < data.n_columns]) if dependent else data, np.eye(data.width)[kept]
    solution = solve(part, np.zeros(kept.size), PRECISE) if kept.size else Solution(zero[:, :0], True, [])
    return _Fit(
        shifted(solution.theta @ spread, data.shift),
        None if solution.separation is None else shifted(solution.separation @ spread, data.shift),
        solution.converged,
        none if solution.root is None else shifted_root(spread.T @ solution.root, data.shift),
        own - basis @ ((triangle @ basis).T @ (triangle @ own)),
    )


def _refit_softmax(basis: Floats, data: Data) -> _Fit:
    """Fit the combinations of parameters that these rows determine. The `basis` makes the columns orthonormal."""
    zero, after_first = np.zeros((data.outputs, data.width)), slice(basis.shape[1], None)
    # With the open classes equally likely, an eigenvalue is about the share of a direction's rows that remain.
    even = data.reweighted(measures.evened).evaluate(zero, None, Curvature.FULL, basis=basis)
    shares, directions = np.linalg.eigh(even.hessian[after_first, after_first])
    determined = directions[:, shares >= 1e-12]
    free = np.kron(np.eye(data.outputs)[:, 1:], basis).astype(np.float64) @ directions[:, shares < 1e-12]
    if not determined.size:
        return _Fit(zero, None, True, free[:, :0], free)
    coordinates = partial(Contrasts, basis=basis, combinations=determined)
    found = newton.minimise(objective := Objective(data, zero[0]), zero, PRECISE, coordinates=coordinates)
    found = undecided.settled(objective, found, PRECISE, coordinates)
    separation = None if found.separation is None else data.family.pinned(found.separation)
    root = free[:, :0] if found.root is None else found.root
    return _Fit(data.family.pinned(found.theta), separation, found.converged, root, free)


def _taking_part(directions: Floats, typical: Floats, back: Floats | None) -> Indices:
    """The parameters, for X as given, that have a share in any of the shifted directions, one in each column."""
    floor = _NEGLIGIBLE * np.abs(directions * typical[:, None]).max(axis=0, initial=0)
    directions = np.where(np.abs(directions) * typical[:, None] > floor, directions, 0.0)
    rounding = 1e-12 * shifted_root(np.abs(directions), None if back is None else np.abs(back))
    return np.flatnonzero((np.abs(shifted_root(directions, back)) * typical[:, None] > floor + rounding).any(axis=1))
