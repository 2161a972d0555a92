"""The exact minimum of a quadratic plus the penalty, by an active-set method whose factor outlives the call.

The quadratic's matrix is `hessian + diag(extra)`. The free parameters are `order[:count]`, and `upper` is the Cholesky
factor of their block. Parameters join and leave it, and quasi-Newton corrections enter it, in quadratic time.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels import Floats
from fastlr._kernels.penalised.penalty import L1, RIDGE, departure, inside, piece
from fastlr._kernels.small.triangles import solve, solve_lower
from fastlr._kernels.vectors import add_scaled, dot
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import WIDTH, item, load, store

FAILED = -1  # in place of a count: rounding has left the block without a factor
WORK_ROWS = 6
_MOST_ROUNDS = 50

Order = NDArray[np.intp]


@inner
def _append(hessian: Floats, extra: Floats, upper: Floats, order: Order, count: int, j: int, column: Floats) -> bool:
    for i in range(count):
        column[i] = hessian[j, order[i]]
    solve_lower(upper, column[:count])
    for i in range(count):
        upper[i, count] = column[i]
    pivot = hessian[j, j] + extra[j] - dot(column, 0, column, 0, count)
    upper[count, count], order[count] = math.sqrt(pivot), j
    return pivot > 0.1 * extra[j]


@inner
def _remove(upper: Floats, order: Order, count: int, at: int, row: Floats) -> None:
    """Close the gap that a column leaves, and rotate its row into those below."""
    stride, count = upper.shape[1], count - 1
    for i in range(at + 1):
        for k in range(at, count, WIDTH):
            moved = load(upper, i * stride + k + 1, count - k)
            store(upper, i * stride + k, count - k, moved)
            store(row, k, count - k, moved)
    for i in range(at, count):
        order[i] = order[i + 1]
        below = (i + 1) * stride + 1
        a, b = item(upper, below + i), item(row, i)
        length = math.sqrt(a * a + b * b)
        cosine, sine = a / length, b / length
        for k in range(i, count, WIDTH):
            u, v = load(upper, below + k, count - k), load(row, k, count - k)
            store(upper, i * stride + k, count - k, cosine * u + sine * v)
            store(row, k, count - k, cosine * v - sine * u)


@kernel
def minimise(
    hessian: Floats,
    extra: Floats,
    upper: Floats,
    order: Order,
    count: int,
    table: Floats,
    strength: float,
    theta: Floats,
    gradient: Floats,
    x: Floats,
    work: Floats,
) -> tuple[int, float]:
    """Set `x` to the minimum of the model about `theta`. Return the new count, and the step's squared length under it.

    `work[0]` is left holding `hessian @ (x - theta)`.
    """
    size = theta.size
    product, sides, residual, direction, before, spare = work[0], work[1], work[2], work[3], work[4], work[5]
    for j in range(size):
        x[j], product[j], sides[j] = theta[j], 0.0, 0.0
    for i in range(count):
        sides[order[i]] = math.copysign(1.0, x[order[i]]) if inside(table, order[i], x[order[i]]) else math.nan
    for rounds in range(_MOST_ROUNDS):
        joined = False
        for j in range(size):
            slope = gradient[j] + strength * table[RIDGE, j] * theta[j] + product[j] + extra[j] * (x[j] - theta[j])
            if sides[j] == 0.0:
                # Most pulls at the start ease once the free parameters have moved, so others wait a round.
                if inside(table, j, x[j]):
                    sides[j] = math.copysign(1.0, x[j])
                elif rounds:
                    sides[j] = departure(table, strength, j, x[j], slope)
                if sides[j] != 0.0:
                    if not _append(hessian, extra, upper, order, count, j, spare):
                        return FAILED, 0.0
                    count, joined = count + 1, True
            residual[j], before[j] = slope + strength * table[L1, j] * sides[j], x[j]
        if rounds and not joined:
            break
        # Head for the minimum on the free parameters. Those that meet the end of their piece stop being free.
        length = 0.0
        while length < 1.0:
            for i in range(count - 1, -1, -1):
                if math.isnan(sides[order[i]]):
                    sides[order[i]] = 0.0
                    _remove(upper, order, count, i, spare)
                    count -= 1
            for i in range(count):
                direction[i] = -residual[order[i]]
            solve(upper, direction[:count])
            length = 1.0
            for i in range(count):
                low, high = piece(table, order[i], sides[order[i]])
                end = high if direction[i] > 0.0 else low
                spare[i] = (end - x[order[i]]) / direction[i] if direction[i] != 0.0 else math.inf
                length = min(length, spare[i])
            for i in range(count):
                j = order[i]
                low, high = piece(table, j, sides[j])
                x[j] = min(max(x[j] + length * direction[i], low), high)
                residual[j] *= 1.0 - length
                if spare[i] <= length < 1.0:
                    x[j], sides[j] = high if direction[i] > 0.0 else low, math.nan
        moved = False
        for j in range(size):
            if x[j] != before[j]:
                add_scaled(x[j] - before[j], hessian, j * size, product, 0, size)
                moved = True
        if rounds and not moved:
            break
    square = 0.0
    for j in range(size):
        square += (x[j] - theta[j]) * (product[j] + extra[j] * (x[j] - theta[j]))
    return count, max(square, 0.0)


@kernel
def correct(
    hessian: Floats,
    extra: Floats,
    upper: Floats,
    order: Order,
    count: int,
    step: Floats,
    change: Floats,
    rescale: bool,
    work: Floats,
) -> tuple[int, float]:
    """The BFGS update for a `step` that made this `change` in the gradient, where the model expected `work[0]`.

    Return the count, and the ratio of the true curvature to the model's. If that is far from 1, nothing changes.
    """
    size, stride = step.size, upper.shape[1]
    added, removed, free_added, free_removed = work[1], work[2], work[3], work[4]
    found, expected = dot(step, 0, change, 0, size), dot(step, 0, work[0], 0, size)
    ratio = found / expected
    if not (0.1 < ratio < 10.0 and expected > 0.0):
        return count, ratio
    scale = ratio if rescale else 1.0
    for j in range(size):
        added[j], removed[j] = change[j] / math.sqrt(found), work[0, j] * math.sqrt(scale / expected)
        extra[j] *= scale
    for j in range(size):
        a, r = item(added, j), item(removed, j)
        for k in range(0, size, WIDTH):
            row = scale * load(hessian, j * size + k, size - k)
            store(hessian, j * size + k, size - k, row + a * load(added, k, size - k) - r * load(removed, k, size - k))
    for i in range(count):
        free_added[i], free_removed[i] = added[order[i]], removed[order[i]]
    root = math.sqrt(scale)
    for i in range(count):  # a rotation takes in one vector, and a hyperbolic one takes out the other
        old, a, r = root * item(upper, i * stride + i), item(free_added, i), item(free_removed, i)
        raised = math.sqrt(old * old + a * a)
        lowered = math.sqrt((raised - r) * (raised + r))
        if not lowered > 1e-4 * old:
            return FAILED, ratio
        cosine, sine, stretch, shrink, share = old / raised, a / raised, raised / lowered, lowered / raised, r / raised
        for k in range(i, count, WIDTH):
            u, v = root * load(upper, i * stride + k, count - k), load(free_added, k, count - k)
            w = load(free_removed, k, count - k)
            store(free_added, k, count - k, cosine * v - sine * u)
            u = stretch * (cosine * u + sine * v - share * w)
            store(free_removed, k, count - k, shrink * w - share * u)
            store(upper, i * stride + k, count - k, u)
    return count, ratio
