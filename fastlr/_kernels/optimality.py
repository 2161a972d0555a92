"""The test on which every route ends: that each parameter's gradient is small beside the terms that it sums.

If no margin were more than `t` from its value at the optimum, the gradient by a parameter could not exceed
`t * sum(curvature * |x|)`, plus the like share of the penalty's own pull. The test needs no model of the objective, so
it is not misled by a Hessian that is stale or has underflowed. Every row adds to the sum, so it can stop at the first
rows that suffice.
"""

import math
from typing import Any

from fastlr._kernels import Floats, Matrix
from fastlr._kernels.linear import add_sums, row_weights
from fastlr._kernels.rows import ABSOLUTE, block_rows
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import WIDTH, item, load, scratch, store

_LEAST_CURVATURE = 1e-12  # for a unit of weight. It stands for the rounding of a residual.


@inner
def demand(gradient: Any, pull: Any, tol: float) -> Any:
    """What `sum(curvature * |x|)` must reach, for one parameter or many. `pull` is the size of the penalty's slope.

    A route tests the point of its last pass, and the step that it then takes squares the error.
    """
    return abs(gradient) / min(3.0 * math.sqrt(max(tol, 1e-12)), 0.5) - pull


@inner
def ridge_pull(ridge: Any, theta: Any, typical: float) -> Any:
    """The ridge's part in the test. A parameter near zero is judged by the `typical` value of `ridge * theta**2`."""
    return ridge * abs(theta) + (ridge * typical) ** 0.5


@kernel
def meet(
    X: Matrix, shift: Floats | None, start: int, curvature: Floats, weights: Floats, demands: Floats, sums: Floats
) -> bool:
    """Add the rows from `start` to the `sums` until each has met its demand, and return whether they all have."""
    factors, block, met = scratch(), block_rows(X), 0
    for top in range(0, curvature.size, block):
        count = min(block, curvature.size - top)
        for i in range(0, count, WIDTH):
            floor = _LEAST_CURVATURE * row_weights(weights, top + i, count - i)
            store(factors, i, WIDTH, load(curvature, top + i, count - i) + floor)
        add_sums(X, shift, start + top, count, factors, ABSOLUTE, sums)
        while item(sums, met) >= item(demands, met):
            met += 1
            if met == sums.size:
                return True
    return False


@inner
def holds(columns: Floats, curvature: Floats, weights: Floats, gradient: Floats, pulls: Floats, tol: float) -> bool:
    """The whole test, for a compiled fit's X transposed. It avoids `add_sums`, which is slow to compile."""
    p, n = columns.shape
    for j in range(gradient.size):
        lacking, i = demand(item(gradient, j), item(pulls, j), tol), 0
        while not lacking <= 0.0 and i < n:
            sizes = abs(item(columns, j * n + i)) if j < p else 1.0
            lacking -= sizes * (item(curvature, i) + _LEAST_CURVATURE * (item(weights, i) if weights.size else 1.0))
            i += 1
        if not lacking <= 0.0:
            return False
    return True
