"""A limited-memory quasi-Newton step under the penalty, for more parameters than a Hessian can hold.

A proximal step on the Hessian's diagonal says which parameters are free. L-BFGS then moves those, within their signs
and bounds.
"""

import math

from fastlr._kernels import Floats
from fastlr._kernels.penalised.penalty import L1, LOWER, RIDGE, SLACK, UPPER, inside, piece
from fastlr._kernels.secants import RHO, divide_by_diagonal, run_loop
from fastlr._kernels.vectors import add_scaled, dot
from fastlr._machine.board import Team
from fastlr._machine.jit import kernel

WORK_ROWS = 4


@kernel
def step(
    team: Team,
    inverse: Floats,
    means: Floats,
    memory: Floats,
    count: int,
    scalars: Floats,
    table: Floats,
    strength: float,
    theta: Floats,
    gradient: Floats,
    x: Floats,
    work: Floats,
) -> None:
    """Set `x` to the next point. `inverse`, `means`, `memory`, `count` and `scalars` are as in `secants`."""
    size, (outputs, width) = theta.size, means.shape
    held, rest, change, sides = work[0], work[1], work[2], work[3]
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
            free = inside(table, j, z) and (l1 == 0.0 or z * theta[j] >= 0.0)
            held[j], rest[j] = not free, -(slope + l1 * sides[j]) if free else 0.0
    run_loop(team, True, memory, count, scalars, held, rest)
    divide_by_diagonal(inverse, means, held, rest, rest)
    for age in range(min(count, len(memory))):  # the newest pair with any curvature gives the diagonal its scale
        pair = (count - 1 - age) % len(memory)
        if scalars[RHO, pair] > 0.0:
            divide_by_diagonal(inverse, means, held, memory[pair, 1], change)
            scale = 1.0 / (scalars[RHO, pair] * dot(memory[pair, 1], 0, change, 0, size))
            add_scaled(scale - 1.0 if scale > 0.0 else 0.0, rest, 0, rest, 0, size)
            break
    run_loop(team, False, memory, count, scalars, held, rest)
    for k in range(outputs):
        unforeseen = 0.0
        for column in range(width):
            j = k * width + column
            if not held[j]:
                low, high = piece(table, j, sides[j])
                x[j] = min(max(theta[j] + rest[j], low), high)
            unforeseen += means[k, column] * (x[j] - theta[j] - rest[j])
        x[(k + 1) * width - 1] -= unforeseen
