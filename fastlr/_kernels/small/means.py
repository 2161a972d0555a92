"""The mean loss and its derivatives, each whole in one call, for data so small that calls are the cost.

The loss that they return is not finite if any input is not, or is out of its range.
"""

import math

from fastlr._board import Team
from fastlr._jit import inner, kernel
from fastlr._kernels import Floats, Matrix
from fastlr._kernels.binary import shared_sweep
from fastlr._kernels.gram import shared_upper
from fastlr._lanes import WIDTH, load, splat, total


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
    loss, _, _ = shared_sweep(team, X, None, 0, (y, weights, absent), (theta, absent), (absent, curvature))
    shared_upper(team, X, None, 0, curvature, tiles, out)
    for j in range(theta.size):
        loss += 0.0 * out[j, j]  # NaN if it overflowed
        for k in range(j, theta.size):
            out[j, k] = out[k, j] = out[j, k] / weight
    return loss / weight
