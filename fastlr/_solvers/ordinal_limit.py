"""The limit of a separated ordinal fit.

Each row is above one cut and below the next. As rows of two classes, those comparisons are separated in just the same
directions, so their fit shows which parameters are infinite. The others are then fitted far along such a direction.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from scipy import sparse

from fastlr._data import Data
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._data.local.hessians import Bordered
from fastlr._kernels import Floats
from fastlr._kernels.ordinal import DIAGONAL, NEXT
from fastlr._solvers import newton, plan
from fastlr._solvers.coordinates import Subspace
from fastlr._solvers.estimate import PRECISE, Estimate, LargeLimitError
from fastlr._solvers.objective import Objective, Point, Solution, no_ridge
from fastlr._solvers.shifts import undone

_CERTAIN = 100.0  # a lead that leaves no trace of a row in any sum


def comparisons(data: Data, aliased: Iterable[int]) -> LocalData:
    """A row for each cut beside each row, with a column for each parameter. `aliased` columns are zero."""
    assert isinstance(data, LocalData)
    cuts, counted = data.family.intercepts, data.row_weights() > 0
    above, below = np.flatnonzero(counted & (data.y > 0)), np.flatnonzero(counted & (data.y < cuts))
    rows, labels = np.append(above, below), np.repeat([1.0, 0.0], [above.size, below.size])
    y, weights, offset = data.vectors_of(rows)
    X = data.design.X[rows] - data.shift
    X[:, list(aliased)] = 0
    dummies = sparse.eye_array(cuts, format="csr")[(y - labels).astype(np.intp)]
    X = sparse.hstack([sparse.csr_array(X), dummies], "csr") if cuts > 30 else np.hstack([X, dummies.toarray()])
    return LocalData(Design(X), labels, weights, offset.ravel())


def follow(data: Data, first: Solution, fit: Callable[[Data], tuple[Estimate, Data]]) -> Estimate:
    """The estimate for centred data whose `first` fit was separated. `fit` takes rows of two classes to their limit.

    Its `theta` is so far along the direction that the separated comparisons count for nothing.
    """
    objective, p = Objective(data, no_ridge(data)), data.n_columns
    if objective.size > plan.MOST_PARAMETERS:
        assert first.separation is not None
        shares = np.abs(first.separation[0, :p]) * data.magnitudes().typical[:p]
        raise LargeLimitError(np.flatnonzero(shares > 1e-6 * shares.max()).tolist(), objective.size)
    rows = comparisons(data, first.dependent)
    binary, remaining = fit(rows)
    assert isinstance(remaining, LocalData)
    theta, certain = objective.null(), remaining.weights == 0
    if binary.direction is not None:
        X, sides = rows.design.X[certain], 2 * rows.y[certain] - 1
        reach = (
            np.abs(X @ binary.theta[0])
            + np.abs(X @ theta[0])
            + (np.abs(rows.offset[certain]) if rows.offset.size else 0)
        )
        theta += ((_CERTAIN + 2 * reach) / np.abs(sides * (X @ binary.direction[0]))).max() * binary.direction
    found = Solution(theta, True, [], root=binary.root)
    if binary.root.size:
        coordinates = Subspace(binary.root, lambda point: _dense(point, data))
        found = newton.to_optimum(objective, coordinates, theta, PRECISE)
    estimate = replace(
        binary,
        family=data.family,
        theta=found.theta,
        root=binary.root[:, :0] if found.root is None else found.root,
        loss=data.evaluate(found.theta).loss,
        converged=found.converged and binary.converged,
        dependent=first.dependent,
        unbounded=[j for j in binary.unbounded if j < p],
        blamed=[j for j in binary.blamed if j < p],
        separated=data.totals.rows - _open_rows(data, certain),
    )
    assert data.shift is not None
    if binary.direction is not None:
        estimate.tolerance += 1e-15 * float(np.abs(binary.direction[0, :p]) @ np.abs(data.shift))
    return estimate.shifted(undone(data.shift))


def _open_rows(data: Data, certain: np.ndarray) -> int:
    """The number of rows that have a comparison in doubt."""
    assert isinstance(data, LocalData)
    y = data.y[data.weights > 0] if data.weights.size else data.y
    rows = np.append(np.flatnonzero(y > 0), np.flatnonzero(y < data.family.intercepts))
    return np.unique(rows[~certain]).size


def _dense(point: Point, data: Data) -> Floats:
    """The whole Hessian."""
    if data.family.intercepts == 1:
        return point.hessian
    (square, border), p = Bordered.parts(point.hessian, data), data.n_columns
    band = np.diag(border[:, DIAGONAL]) + np.diag(border[:-1, NEXT], 1) + np.diag(border[:-1, NEXT], -1)
    return np.block([[square[:p, :p], border[:, :p].T], [border[:, :p], band]])
