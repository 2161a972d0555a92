"""The loss and its derivatives in a single call, for data so small that calls from Python take most of the time.

The loss that they return is not finite if any input is not, or is out of its range.
"""

import math

from fastlr._kernels import Floats, Matrix, Vectors
from fastlr._kernels.binary import shared_sweep
from fastlr._kernels.gram import shared_upper
from fastlr._machine.board import Team
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import WIDTH, load, splat, total


@inner
def _total_weight(weights: Floats, rows: int) -> float:
    sums = splat(0.0)
    for i in range(0, weights.size, WIDTH):
        sums += load(weights, i, weights.size - i)
    weight = total(sums) if weights.size else float(rows)
    return weight if 1e-150 < weight < 1e150 else math.nan


@kernel
def loss_and_gradient(
    team: Team | None, X: Matrix, y: Floats, weights: Floats, theta: Floats, gradient: Floats
) -> float:
    absent, weight = y[:0], _total_weight(weights, y.size)
    loss, _, _ = shared_sweep(team, X, None, 0, (y, weights, absent), (theta, absent), (gradient, absent))
    for j in range(gradient.size):
        gradient[j] /= weight
        loss += 0.0 * gradient[j]  # NaN if it overflowed
    return loss / weight


@inner
def _sums(
    team: Team | None,
    X: Matrix,
    shift: Floats | None,
    rows: Vectors,
    model: Vectors,
    gradient: Floats,
    curvature: Floats,
    tiles: Floats,
    hessian: Floats,
) -> tuple[float, float, float]:
    """Run `shared_sweep`, and fill `hessian` if it is present. `curvature` and `tiles` are work space for that."""
    found = shared_sweep(team, X, shift, 0, rows, model, (gradient, curvature if hessian.size else curvature[:0]))
    if hessian.size:
        shared_upper(team, X, shift, 0, curvature, tiles, hessian)
    for j in range(len(hessian)):
        for k in range(j):
            hessian[j, k] = hessian[k, j]
    return found


sums = kernel(_sums)


@kernel
def loss_and_hessian(
    team: Team | None,
    X: Matrix,
    y: Floats,
    weights: Floats,
    theta: Floats,
    curvature: Floats,
    tiles: Floats,
    out: Floats,
) -> float:
    absent, weight = y[:0], _total_weight(weights, y.size)
    loss, _, _ = _sums(team, X, None, (y, weights, absent), (theta, absent), absent, curvature, tiles, out)
    for j in range(theta.size):
        loss += 0.0 * out[j, j]  # NaN if it overflowed
        for k in range(theta.size):
            out[j, k] /= weight
    return loss / weight
