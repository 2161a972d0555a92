"""When to accept a step, to stop, and to call it separation. The compiled Newton and the solvers share these rules.

Slopes are of the objective along the whole step. The decrement is minus the first slope of a full Newton step.
"""

from fastlr._machine.jit import inner

MOST_TRIALS = 60  # for one step
# Without a penalty, no fit ends on a looser tolerance: the steps of a row that is all but certain could pass it.
PROVING_TOL = 1e-4
TRUSTED_PIVOT = 1e-8  # a Cholesky pivot under this share of its diagonal has lost over half of its digits
# A step that moves a margin further than this is cut. It could land where the curvature has underflowed, and nothing
# would then lead back.
MOST_MOVEMENT = 12.0
CUT_MOVEMENT = 8.0  # what such a step is cut to


@inner
def first_length(objective: float, decrement: float) -> float:
    """The share of a step to try first. The objective cannot fall below zero, which bounds any useful step."""
    return min(1.0, 4.0 * objective / decrement) if decrement > 0.0 else 1.0


@inner
def accepts(before: float, after: float, first_slope: float, last_slope: float, movement: float) -> bool:
    """Armijo's test or, once the fall is lost in the objective's rounding, the same test on the slopes."""
    if movement > MOST_MOVEMENT:
        return False
    return after <= before + 1e-4 * first_slope or (after <= before * (1 + 1e-9) and last_slope <= -0.9 * first_slope)


@inner
def shorter(before: float, after: float, first_slope: float, last_slope: float, movement: float) -> float:
    """The share of a rejected step to try next: where the tangents at its ends cross.

    That is the middle for a parabola, and the very corner when an outlier's loss rises like a wall. A step whose
    only fault is its `movement` is cut in proportion.
    """
    if last_slope > first_slope and (after > before or not movement > MOST_MOVEMENT):
        crossing = (before - after + last_slope) / (last_slope - first_slope)
        if 0.0 < crossing < 1.0 - 1e-12:
            return crossing
    return max(CUT_MOVEMENT / movement, 1e-100) if movement > MOST_MOVEMENT else 0.5


@inner
def settled(movement: float, tol: float) -> bool:
    """Whether a full Newton step was small enough that one more, on the same Hessian, lands within `tol`.

    A full step that moves no margin by 1 also proves that there is no separation: the residuals that it predicts keep
    their signs and balance every column.
    """
    return movement * movement * movement <= min(tol, 0.01)


@inner
def escaping(movement: float, decrement: float, mean_weight: float) -> bool:
    """Whether margins still move although next to nothing is left to gain."""
    return movement > 0.05 and decrement < 1e-8 * mean_weight


@inner
def separates(movement: float, setback: float, typical_move: float) -> bool:
    """Whether a step worsened no row, rounding aside.

    Rounding is judged against the move of a typical row too, since beside an outlier's move any other is negligible.
    """
    return setback <= 1e-7 * min(movement, typical_move)


@inner
def arrived(decrement: float, tol: float, loss: float) -> bool:
    """Whether an optimum that is known to exist lies within `tol` standard errors, or as near as rounding shows."""
    return decrement <= max(tol * tol, 1e-22 * loss)
