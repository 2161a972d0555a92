"""The compiled Newton's method, for the proportional-odds loss with few levels."""

from typing import Any

import numpy as np

from fastlr._kernels import Floats, Vectors, ordinal
from fastlr._kernels.gram import add_upper
from fastlr._kernels.small.newton import Problem, Workspace, take_steps
from fastlr._kernels.vectors import fill
from fastlr._machine.jit import inner, kernel


def space(X: Floats, shift: Floats, levels: int) -> Vectors:
    """X in row-major order, the shift that its columns have had, and arrays for the sums and the Hessian's parts."""
    p = X.shape[1]
    return X, shift, np.empty(ordinal.sums_shape(levels, p)), np.empty((levels - 1, p + 3)), np.empty((p, p))


@inner
def _sweep(_: Floats, rows: Vectors, model: Vectors, gradient: Floats, curvature: Floats, space: Vectors) -> Any:
    X, shift, sums, border, _square = space
    fill(sums, 0.0)
    fill(border, 0.0)
    loss, movement, setback = ordinal.add_rows(X, shift, 0, rows, model, curvature, sums)
    gaps_loss, gaps_movement = ordinal.add_gaps(sums, model, gradient, border)
    return loss + gaps_loss, max(movement, gaps_movement), setback


@inner
def _add_hessian(X: Floats, curvature: Floats, tile: Floats, out: Floats, space: Vectors) -> None:
    border, square, p = space[3], space[4], X.shape[1]
    fill(square, 0.0)
    add_upper(X, None, 0, curvature, tile[:p], square)
    for j in range(p):
        for k in range(j, len(out)):
            out[j, k] = square[j, k] if k < p else border[k - p, j]
    for k in range(len(border)):
        out[p + k, p + k] = border[k, ordinal.DIAGONAL]
        if k:
            out[p + k - 1, p + k] = border[k - 1, ordinal.NEXT]


@kernel
def minimise(space: Vectors, problem: Problem, theta: Floats, history: Floats, work: Workspace) -> tuple[int, int]:
    return take_steps(_sweep, _add_hessian, space, problem, theta, history, work)
