"""Coordinate ascent on the dual of a two-class ridge fit, for sparse X. `_solvers.dual` describes the method."""

import math
from typing import Any

from numba import uint64

from fastlr._kernels import Floats, Matrix
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import item, prefetch

_SHORT_MOVE = 0.3  # of a margin, over which its probability is nearly linear
_MOST_STEPS = 50
# Rows that share common columns overshoot together, so each takes only a share of its move. But a row with columns of
# its own does better to overshoot, which it does by counting only a share of its leverage.
_MOVE_SHARE, _LEVERAGE_SHARE = 0.88, 0.57


@inner
def _balance(margin: float, target: float, leverage: float) -> tuple[float, float]:
    """Solve `change = sigmoid(margin - leverage * change) - target`, and return it with the sigmoid's slope there.

    The sigmoid bends one way on each side of zero, so Newton's steps cannot cycle if none is let across it.
    """
    moved = margin
    for _ in range(_MOST_STEPS):
        chance = 1.0 / (1.0 + math.exp(-moved))
        slope = chance * (1.0 - chance)
        step = (margin - moved - leverage * (chance - target)) / (1.0 + leverage * slope)
        if not abs(step) > _SHORT_MOVE:
            break
        moved = 0.0 if moved * (moved + step) < 0.0 else moved + step
    return chance - target + slope * step, slope


@inner
def _read(X: Matrix, at: int, end: int, ahead: int, theta: Floats) -> tuple[float, float]:
    """The product of a row's entries with `theta`, and their squared length. It asks the cache for those `ahead`."""
    data, indices = X.data, X.indices
    even = odd = square = 0.0
    while at + 4 <= end:
        prefetch(data, at + ahead)
        prefetch(indices, at + ahead)
        a, b, c, d = item(data, at), item(data, at + 1), item(data, at + 2), item(data, at + 3)
        even += a * item(theta, indices[uint64(at)]) + b * item(theta, indices[uint64(at + 1)])
        odd += c * item(theta, indices[uint64(at + 2)]) + d * item(theta, indices[uint64(at + 3)])
        square += a * a + b * b + (c * c + d * d)
        at += 4
    while at < end:
        even += item(data, at) * item(theta, indices[uint64(at)])
        square += item(data, at) * item(data, at)
        at += 1
    return even + odd, square


@kernel
def sweep(
    X: Matrix, order: Any, rows: tuple[Floats, ...], C: float, give: float, residuals: Floats, theta: Floats
) -> tuple[float, float, float]:
    """Update the residuals of the rows in this `order`, and `theta` with them.

    `rows` holds y, the weights, the offsets, and the rows' products with the mean row. `theta` holds the slopes but
    for a multiple of the mean row, then the intercept, and then that multiple. The intercept moves by `give` for a unit
    of residual. Return the greatest error of a residual, the errors' weighted sum, and the total curvature.
    """
    (y, weights, offset, overlaps), (data, indices, indptr, p) = rows, X
    level, multiple, worst, errors, curvature = item(theta, p), item(theta, p + 1), 0.0, 0.0, 0.0
    for turn in range(order.size):
        i, later = uint64(order[uint64(turn)]), uint64(order[uint64(min(turn + 2, order.size - 1))])
        prefetch(y, later)
        prefetch(weights, later)
        prefetch(overlaps, later)
        prefetch(residuals, later)
        weight, overlap, begin, end = weights[i], overlaps[i], indptr[i] + 0, indptr[i + uint64(1)] + 0
        margin, square = _read(X, begin, end, indptr[later] - begin, theta)
        margin += level + multiple * overlap + (offset[i] if offset.size else 0.0)
        leverage = _LEVERAGE_SHARE * weight * (C * (square - 2.0 * overlap) + give)
        change, slope = _balance(margin, y[i] + residuals[i], leverage)
        error, change = abs(change) * (1.0 + leverage * slope), _MOVE_SHARE * change
        factor = C * weight * change
        worst, errors, curvature = max(worst, error), errors + weight * error, curvature + weight * slope
        residuals[i] += change
        for at in range(begin, end):
            theta[indices[uint64(at)]] -= factor * item(data, at)
        level, multiple = level + factor * overlap - weight * change * give, multiple + factor
    theta[p], theta[p + 1] = level, multiple
    return worst, errors, curvature
