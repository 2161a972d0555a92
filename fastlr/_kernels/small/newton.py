"""Newton's method for a small problem, whole in one call.

It settles the plain cases, and leaves the ill-conditioned ones to `_solvers.newton`. `columns` is X transposed, in
C order and float64, so that one machine code serves every input.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastlr._kernels import Floats, Vectors, aligned, optimality, rules
from fastlr._kernels.binary import sweep
from fastlr._kernels.gram import add_magnitudes, add_upper
from fastlr._kernels.small.triangles import cholesky, solve
from fastlr._kernels.vectors import fill
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import STRIDE, item

CONVERGED, SEPARATED, COLLINEAR, UNDECIDED = range(4)
GRADIENT, DIRECTION, STEP, TRIAL, SUMS, SPARE, RIDGE = range(7)
# The columns, `(y, weights, offset)`, the ridge, the mean weight, the tolerance, and whether errors are needed.
Problem = tuple[Floats, Vectors, Floats, float, float, bool]


class Workspace(NamedTuple):
    vectors: Floats  # the rows named above, each with an element for each parameter
    factor: Floats  # Cholesky's, of the Hessian
    tile: Floats  # for `add_upper`
    curvature: Floats  # of each row


def workspace(rows: int, width: int) -> Workspace:
    return Workspace(np.empty((7, width)), np.empty((width, width)), aligned(width, STRIDE), np.empty(rows))


@inner
def _typical_move(columns: Floats, weights: Floats, step: Floats, logs: Floats, counts: Floats) -> float:
    fill(logs, 0.0)
    fill(counts, 0.0)
    add_magnitudes(columns, columns.shape[1], weights, logs, counts)
    move = 0.0
    for j in range(step.size):
        move += abs(step[j]) * math.exp(logs[j] / max(counts[j], 1.0))
    return move


@inner
def _any_certain(curvature: Floats, weights: Floats) -> bool:
    certain = False
    for i in range(curvature.size):
        certain |= item(curvature, i) < 1e-11 * (item(weights, i) if weights.size else 1.0)
    return certain


@inner
def _sweep(X: Floats, rows: Vectors, model: Vectors, gradient: Floats, curvature: Floats, _: None) -> Any:
    (y, weights, offset), (theta, step) = rows, model
    return sweep(X, None, 0, y, weights, offset, theta, step, gradient, curvature)


@inner
def _add_hessian(X: Floats, curvature: Floats, tile: Floats, out: Floats, _: None) -> None:
    add_upper(X, None, 0, curvature, tile, out)


@inner
def iterate(
    columns: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats,
    ridge: Floats,
    mean_weight: float,
    tol: float,
    precise: bool,
    theta: Floats,
    history: Floats,
    work: Workspace,
) -> tuple[int, int]:
    """`take_steps` for two classes."""
    problem = columns, (y, weights, offset), ridge, mean_weight, tol, precise
    return take_steps(_sweep, _add_hessian, None, problem, theta, history, work)


@inner
def take_steps(
    a_pass: Any, add_hessian: Any, space: Any, problem: Problem, theta: Floats, history: Floats, work: Workspace
) -> tuple[int, int]:
    """Improve `theta` for up to `history.size` steps, recording the objective. Return the outcome and the steps taken.

    On convergence the workspace holds a factor of the Hessian: at the optimum if `precise`, else a step before.
    `mean_weight` is zero if the penalty rules separation out. The family supplies the two functions, and their `space`.
    """
    columns, rows, ridge, mean_weight, tol, precise = problem
    _, weights, offset = rows
    vectors, factor, tile, curvature = work
    gradient, direction, step, trial = vectors[GRADIENT], vectors[DIRECTION], vectors[STEP], vectors[TRIAL]
    X, width, escaped = columns.T, theta.size, False
    fill(direction, 0.0)
    steps, trials, length, decrement, objective, pivot = -1, 0, 0.0, 0.0, math.inf, 1.0
    while steps < history.size and trials < rules.MOST_TRIALS:
        for j in range(width):
            step[j] = -length * direction[j]
            trial[j] = theta[j] + step[j]
            gradient[j] = 0.0
        value, movement, setback = a_pass(X, rows, (trial, step), gradient, curvature, space)
        slope = 0.0
        for j in range(width):
            value += 0.5 * ridge[j] * trial[j] * trial[j]
            gradient[j] += ridge[j] * trial[j]
            slope += gradient[j] * step[j]
        done = length == 1.0 and rules.settled(movement, tol) and value < math.inf
        if not (done or rules.accepts(objective, value, -length * decrement, slope, movement)):
            length *= rules.shorter(objective, value, -length * decrement, slope, movement)
            trials += 1 if steps >= 0 else rules.MOST_TRIALS
            continue
        if steps >= 0:
            history[steps] = value
        steps, trials, objective = steps + 1, 0, value
        for j in range(width):
            theta[j], direction[j] = trial[j], gradient[j]
        if rules.escaping(movement, decrement, mean_weight):
            if rules.separates(movement, setback, _typical_move(columns, weights, step, vectors[SUMS], vectors[SPARE])):
                return SEPARATED, steps
            escaped = True
        if precise or not done:
            fill(factor, 0.0)
            add_hessian(X, curvature, tile, factor, space)
            for j in range(width):
                factor[j, j] += ridge[j]
                if factor[j, j] == 0.0 and steps == 0:
                    return COLLINEAR, steps
            pivot = cholesky(factor)
            if not pivot > (1e-14 if steps else rules.TRUSTED_PIVOT):
                break
        solve(factor, direction)
        decrement = 0.0
        for j in range(width):
            decrement += gradient[j] * direction[j]
            theta[j] -= direction[j] if done else 0.0
        if done:
            # Heavy rows, or an offset, can bury the evidence of separation in rounding.
            if mean_weight and ((escaped and weights.size) or (offset.size and _any_certain(curvature, weights))):
                break
            for j in range(width):
                step[j] = optimality.ridge_pull(ridge[j], trial[j], 0.0)
            proved = pivot > rules.TRUSTED_PIVOT and optimality.holds(columns, curvature, weights, gradient, step, tol)
            return (CONVERGED if proved else UNDECIDED), steps
        length = rules.first_length(objective, decrement)
    return UNDECIDED, steps


minimise = kernel(iterate)
