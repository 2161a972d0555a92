"""Where a likelihood, at its best over the other parameters, has fallen by a given amount.

Coordinates are whitened and measured from the optimum, so that a `distance` is in standard errors.
"""

import math

from fastlr._jit import inner, kernel
from fastlr._kernels import Floats, firth, newton

TOL = 3e-5  # for the other parameters, in standard errors: its square is the error in the objective
MOST_TRIALS = 100


@inner
def advance(
    distance: float, value: float, slope: float, least: float, critical: float, low: float, high: float
) -> tuple[bool, float, float, float]:
    """From the profile's value and slope at a distance: whether it is done, the next distance, and a bracket.

    It is Newton's method on the root of twice the rise above the `least` value, which is nearly a straight line.
    """
    # Under enormous weights rounding hides the rise, but the profile is then a parabola.
    rise = value - least if least < 1e10 else 0.5 * distance * slope
    root = math.sqrt(2.0 * max(rise, 0.0))
    low, high = (distance, high) if root < critical else (low, distance)
    proposed = distance + (critical - root) * root / slope if slope > 0.0 else math.inf
    if abs(proposed - distance) < 1e-4 * distance and abs(critical - root) < 1e-4:
        return True, proposed, low, high
    if not low < proposed < min(high, 4.0 * distance):
        proposed = 0.5 * (low + high) if high < math.inf else 4.0 * distance
    return high - low < 1e-9 * low, proposed, low, high


@kernel
def limit(
    columns: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats,
    penalised: bool,
    held: Floats,
    least: float,
    critical: float,
    theta: Floats,
    work: newton.Work,
    extra: firth.Work,
) -> float:
    """The distance to the limit along the unit vector `held`, or NaN if it needs more care."""
    gradient, tangent = work[0][firth.GRADIENT], work[0][firth.TANGENT]
    distance, low, high = critical, 0.0, math.inf
    for j in range(theta.size):
        theta[j] = distance * held[j]
    for _ in range(MOST_TRIALS):
        outcome, _, value = firth.iterate(columns, y, weights, offset, penalised, held, TOL, theta, work, extra)
        if outcome != newton.CONVERGED:
            break
        done, proposed, low, high = advance(distance, value, firth.dot(gradient, tangent), least, critical, low, high)
        if done:
            return proposed
        for j in range(theta.size):
            theta[j] += (proposed - distance) * tangent[j]
        distance = proposed
    return math.nan
