"""A limited-memory quasi-Newton step under the penalty, for more parameters than a Hessian can hold.

A proximal step on the Hessian's diagonal says which parameters are free. L-BFGS then moves those, within their signs
and bounds. The diagonal is that of the columns less their `means`, which the intercepts absorb.
"""

import math

from fastlr._jit import inner, kernel
from fastlr._kernels import Floats
from fastlr._kernels.penalised.penalty import L1, LOWER, RIDGE, SLACK, UPPER, inside, piece
from fastlr._kernels.vectors import add_scaled, dot
from fastlr._lanes import WIDTH, load, splat, store, total

WORK_ROWS = 4


@inner
def _precondition(inverse: Floats, means: Floats, free: Floats, x: Floats) -> None:
    outputs, width = means.shape
    for k in range(outputs):
        last = (k + 1) * width - 1
        level = x[last]
        for j in range(k * width, last + 1, WIDTH):
            left = last + 1 - j
            centred = load(x, j, left) - level * load(means, j, left)
            store(x, j, left, centred * load(inverse, j, left) * load(free, j, left))
        x[last] -= dot(means, k * width, x, k * width, width)


@kernel
def step(
    inverse: Floats,
    means: Floats,
    steps: Floats,
    changes: Floats,
    pairs: int,
    table: Floats,
    strength: float,
    theta: Floats,
    gradient: Floats,
    x: Floats,
    work: Floats,
    shares: Floats,
) -> None:
    """Set `x` to the next point. `steps` and `changes` are rings, to which so many `pairs` have been written."""
    size, (outputs, width), memory = theta.size, means.shape, steps.shape[0]
    free, rest, change, sides = work[0], work[1], work[2], work[3]
    for k in range(outputs):
        level = gradient[(k + 1) * width - 1]
        for column in range(width):
            j = k * width + column
            slope, l1 = gradient[j] + strength * table[RIDGE, j] * theta[j], strength * table[L1, j]
            z = theta[j] - inverse[k, column] * (slope - level * means[k, column])
            shrunk = abs(z) - inverse[k, column] * l1
            z = math.copysign(shrunk, z) if shrunk > SLACK * inverse[k, column] * l1 else 0.0
            x[j] = z = min(max(z, table[LOWER, j]), table[UPPER, j])
            sides[j] = math.copysign(1.0, z)
            free[j] = inside(table, j, z) and (l1 == 0.0 or z * theta[j] >= 0.0)
            rest[j] = -free[j] * (slope + l1 * sides[j])
    scale, oldest = 0.0, max(0, pairs - memory)
    for pair in range(pairs - 1, oldest - 1, -1):
        at, products = pair % memory, splat(0.0)
        for j in range(0, size, WIDTH):
            masked = load(changes, at * size + j, size - j) * load(free, j, size - j)
            store(change, j, size - j, masked)
            products += masked * load(steps, at * size + j, size - j)
        product = total(products)
        shares[1, at] = 1.0 / product if product > 0.0 else 0.0
        shares[0, at] = dot(steps, at * size, rest, 0, size) * shares[1, at]
        add_scaled(-shares[0, at], change, 0, rest, 0, size)
        if scale == 0.0 and product > 0.0:
            _precondition(inverse, means, free, change)
            scale = product / dot(changes, at * size, change, 0, size)
    _precondition(inverse, means, free, rest)
    add_scaled(scale - 1.0 if scale > 0.0 else 0.0, rest, 0, rest, 0, size)
    for pair in range(oldest, pairs):
        at = pair % memory
        factor = shares[0, at] - dot(changes, at * size, rest, 0, size) * shares[1, at]
        for j in range(0, size, WIDTH):
            masked = load(steps, at * size + j, size - j) * load(free, j, size - j)
            store(rest, j, size - j, load(rest, j, size - j) + factor * masked)
    for k in range(outputs):
        unforeseen = 0.0
        for column in range(width):
            j = k * width + column
            if free[j]:
                low, high = piece(table, j, sides[j])
                x[j] = min(max(theta[j] + rest[j], low), high)
            unforeseen += means[k, column] * (x[j] - theta[j] - rest[j])
        x[(k + 1) * width - 1] -= unforeseen
