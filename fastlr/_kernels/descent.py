"""Fixed-step gradient descent."""

import math

from fastlr._kernels import Floats, Matrix
from fastlr._kernels.binary import shared_sweep
from fastlr._machine.board import Team
from fastlr._machine.jit import inner, kernel


@inner
def _advance(
    loss: float,
    theta: Floats,
    gradient: Floats,
    l2: Floats,
    scale: float,
    rate: float,
    tol: float,
    costs: Floats,
    t: int,
) -> bool:
    """From sums over the rows, record the penalised mean loss after `t` updates. Return whether it made another."""
    cost, steepest = loss * scale, 0.0
    for j in range(theta.size):
        cost += 0.5 * l2[j] * theta[j] * theta[j]
        gradient[j] = gradient[j] * scale + l2[j] * theta[j]
        steepest = steepest if abs(gradient[j]) <= steepest or math.isnan(steepest) else abs(gradient[j])
    costs[t] = cost
    if t + 1 == costs.size or steepest < tol or not math.isfinite(cost + steepest):
        return False
    for j in range(theta.size):
        theta[j] -= rate * gradient[j]
        gradient[j] = 0.0
    return True


advance = kernel(_advance)


@kernel
def descend(
    team: Team | None,
    X: Matrix,
    y: Floats,
    weights: Floats,
    offset: Floats,
    theta: Floats,
    gradient: Floats,
    l2: Floats,
    scale: float,
    rate: float,
    tol: float,
    costs: Floats,
    first: int,
    last: int,
) -> int:
    """Record `costs[first:last]`, each from the pass that gives the next gradient. Return where it ended, or `last`."""
    absent = y[:0]
    for t in range(first, last):
        loss, _, _ = shared_sweep(team, X, None, 0, (y, weights, offset), (theta, absent), (gradient, absent))
        if not _advance(loss, theta, gradient, l2, scale, rate, tol, costs, t):
            return t
    return last
