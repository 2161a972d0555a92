"""The elastic-net penalty with bounds, one coordinate at a time.

A `table` has a column for each parameter, and the rows L1, RIDGE, LOWER and UPPER. `strength` multiplies the first two.
"""

import math

from fastlr._kernels import Floats
from fastlr._kernels.optimality import demand, ridge_pull
from fastlr._machine.jit import inner, kernel

L1, RIDGE, LOWER, UPPER = range(4)
SLACK = 1e-9  # a pull that beats the L1 penalty by less than this share is rounding, and leaves a zero exact


@inner
def piece(table: Floats, j: int, side: float) -> tuple[float, float]:
    """The ends of the range in which parameter `j` has this sign, and so a smooth penalty."""
    low, high = table[LOWER, j], table[UPPER, j]
    if table[L1, j] == 0.0:
        return low, high
    return (max(low, 0.0), high) if side > 0.0 else (low, min(high, 0.0))


@inner
def inside(table: Floats, j: int, x: float) -> bool:
    """Whether `x` is at neither a bound nor the penalty's corner."""
    return table[LOWER, j] < x < table[UPPER, j] and (x != 0.0 or table[L1, j] == 0.0)


@inner
def departure(table: Floats, strength: float, j: int, x: float, slope: float) -> float:
    """The sign that a parameter takes on leaving `x`, where the smooth terms have this slope; 0 if it stays."""
    way, l1 = -math.copysign(1.0, slope), strength * table[L1, j]
    side = way if x == 0.0 else math.copysign(1.0, x)
    can_move = x < table[UPPER, j] if slope + l1 * side < 0.0 else x > table[LOWER, j]
    if x == 0.0:
        return side if can_move and abs(slope) > l1 * (1.0 + SLACK) else 0.0
    return side if can_move else 0.0


@kernel
def compare(
    table: Floats, strength: float, theta: Floats, target: Floats, gradient: Floats, step: Floats
) -> tuple[float, float, float]:
    """Set `step = target - theta`. Return the penalty at `theta`, its rise over the step, and `gradient @ step`."""
    value = rise = slope = 0.0
    for j in range(theta.size):
        x, z = theta[j], target[j]
        step[j] = z - x
        value += table[L1, j] * abs(x) + 0.5 * table[RIDGE, j] * x * x
        rise += table[L1, j] * (abs(z) - abs(x)) + 0.5 * table[RIDGE, j] * (z - x) * (z + x)
        slope += gradient[j] * (z - x)
    return strength * value, strength * rise, slope


@kernel
def demands(table: Floats, strength: float, theta: Floats, gradient: Floats, tol: float, out: Floats) -> None:
    """Write each parameter's `optimality.demand`, from the steepest way down that its bounds leave open."""
    typical = 0.0
    for j in range(theta.size):
        typical += strength * table[RIDGE, j] * theta[j] * theta[j] / theta.size
    for j in range(theta.size):
        x, l1, ridge = theta[j], strength * table[L1, j], strength * table[RIDGE, j]
        slope = gradient[j] + ridge * x
        up = -(slope + (l1 if x >= 0.0 else -l1)) if x < table[UPPER, j] else 0.0
        down = slope + (l1 if x > 0.0 else -l1) if x > table[LOWER, j] else 0.0
        out[j] = demand(max(up, down, 0.0), l1 + ridge_pull(ridge, x, typical), tol)
