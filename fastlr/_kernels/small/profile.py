"""Profile limits: where the likelihood, at its best over the other parameters, has fallen by a given amount.

Coordinates are whitened and measured from the optimum, so that a `distance` is in standard errors.
"""

import math

from fastlr._kernels import Floats, rules
from fastlr._kernels.small import firth, newton
from fastlr._kernels.vectors import short_dot
from fastlr._machine.jit import inner, kernel

TOL = 1e-3  # for the other parameters, in standard errors: the objective's error is a small share of its square
MOST_TRIALS = 100


@inner
def tolerance(trial: int) -> float:
    """The first trials are rough, so that the distance and the other parameters close in together."""
    return 0.3 if trial < 2 else TOL


@inner
def advance(
    distance: float, value: float, slope: float, doubt: float, least: float, critical: float, low: float, high: float
) -> tuple[bool, float, float, float]:
    """From the profile's value and slope at a distance: whether it is done, the next distance, and a bracket.

    It is Newton's method on the root of twice the rise above the `least` value, which is nearly a straight line. The
    `doubt` is the decrement that was left in the other parameters.
    """
    # Under enormous weights rounding hides the rise, but the profile is then a parabola.
    rise = value - least if least < 1e10 else 0.5 * distance * slope
    root, exact = math.sqrt(2.0 * max(rise, 0.0)), rules.arrived(doubt, TOL, least)
    if exact and abs(critical - root) > doubt:
        low, high = (distance, high) if root < critical else (low, distance)
    proposed = distance + (critical - root) * root / slope if slope * root > 0.0 else math.inf
    if exact and abs(proposed - distance) < 0.5 * TOL * distance and abs(critical - root) < TOL:
        return True, proposed, low, high
    if not max(low, 0.1 * distance) < proposed < min(high, 4.0 * distance):
        proposed = 0.5 * (low + min(high, 7.0 * distance if root < critical else distance))
    return high - low < 1e-9 * low, proposed, low, high


@inner
def mirror(position: Floats, held: Floats, critical: float) -> float:
    """Turn, in place, the position at one limit into a start for the other, along `held`. Return its distance.

    To second order, both limits depart from Wald's in the same way.
    """
    distance = 2.0 * critical + short_dot(position, held)
    bend = 1.0 if abs(distance - critical) < 0.3 * critical else 0.0  # beyond that, second order is not enough
    for j in range(position.size):
        position[j] = critical * held[j] + bend * (position[j] + critical * held[j])
    return short_dot(position, held)


@kernel
def limits(
    columns: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats,
    penalised: bool,
    least: float,
    critical: float,
    units: Floats,
    out: Floats,
    theta: Floats,
    work: newton.Workspace,
    extra: firth.Workspace,
) -> None:
    """Write the distances to both limits along each unit vector. Any that it cannot find are left as they are."""
    vectors = work.vectors
    gradient, direction, tangent = vectors[newton.GRADIENT], vectors[newton.DIRECTION], vectors[firth.TANGENT]
    for k in range(len(units)):
        held = units[k]
        for j in range(theta.size):
            theta[j] = critical * held[j]
        for side in range(2):
            for j in range(theta.size):
                held[j] = -held[j]
            distance, low, high = mirror(theta, held, critical), 0.0, math.inf
            for trial in range(MOST_TRIALS):
                tol = tolerance(trial)
                outcome, _, value = firth.iterate(columns, y, weights, offset, penalised, held, tol, theta, work, extra)
                if outcome != newton.CONVERGED:
                    break
                slope, doubt = short_dot(gradient, tangent), short_dot(gradient, direction)
                done, proposed, low, high = advance(distance, value, slope, doubt, least, critical, low, high)
                for j in range(theta.size):
                    theta[j] += (proposed - distance) * tangent[j]
                distance = proposed
                if done:
                    out[k, side] = distance
                    break
