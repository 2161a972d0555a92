"""Newton's method for a small two-class problem, whole in one call.

It settles the plain cases, and leaves the ill-conditioned ones to `_solvers.newton`. `columns` is X transposed, in
C order and float64, so that one machine code serves every input.
"""

import math

import numpy as np

from fastlr._jit import inner, kernel, subroutine
from fastlr._kernels import Floats, aligned, rules
from fastlr._kernels.binary import sweep
from fastlr._kernels.gram import add_magnitudes, add_upper
from fastlr._lanes import STRIDE, WIDTH, item, load, store

CONVERGED, SEPARATED, COLLINEAR, UNDECIDED = range(4)
PROBES = 9

Work = tuple[Floats, Floats, Floats, Floats]


def workspace(rows: int, width: int) -> Work:
    """Parameter-sized vectors, the Hessian's Cholesky factor, a tile, and the rows' curvatures."""
    return np.empty((7, width)), np.empty((width, width)), aligned(width, STRIDE), np.empty(rows)


@inner
def _median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@inner
def centre_columns(columns: Floats, weights: Floats, shift: Floats) -> None:
    """Subtract from each column a middling value of its own, and record it in `shift`.

    Unlike a mean, that ignores outliers, and leaves a constant column exactly zero. Some row must have weight.
    """
    p, n = columns.shape
    for j in range(p):
        first = second = third = low = middle = high = 0.0
        for probe in range(PROBES):  # the median of three medians of three
            i = probe * n // PROBES
            while weights.size and not item(weights, i) > 0.0:
                i = i + 1 if i + 1 < n else 0
            first, second, third = second, third, item(columns, j * n + i)
            if probe % 3 == 2:
                low, middle, high = middle, high, _median(first, second, third)
        shift[j] = _median(low, middle, high)
        for i in range(0, n, WIDTH):
            store(columns, j * n + i, n - i, load(columns, j * n + i, n - i) - item(shift, j))


centre = kernel(centre_columns)


@subroutine
def cholesky(upper: Floats) -> float:
    """Factor an upper triangle in place as `U.T @ U`. Return the least pivot, as a share of its diagonal entry."""
    size, least = upper.shape[0], 1.0
    for j in range(size):
        diagonal = item(upper, j * size + j)
        for k in range(j, size, WIDTH):
            row = load(upper, j * size + k, size - k)
            for i in range(j):
                row -= item(upper, i * size + j) * load(upper, i * size + k, size - k)
            store(upper, j * size + k, size - k, row)
        pivot = item(upper, j * size + j)
        if not pivot > 0.0:
            return 0.0
        least = min(least, pivot / diagonal)
        for k in range(j, size, WIDTH):
            store(upper, j * size + k, size - k, load(upper, j * size + k, size - k) / math.sqrt(pivot))
    return least


@inner
def solve_lower(upper: Floats, x: Floats) -> None:
    """Overwrite `x` with `inv(U.T) @ x`."""
    size = x.size
    for j in range(size):
        value = item(x, j)
        for i in range(j):
            value -= item(upper, i * size + j) * item(x, i)
        x[j] = value / item(upper, j * size + j)


@subroutine
def solve(upper: Floats, x: Floats) -> None:
    """Overwrite `x` with `inv(U.T @ U) @ x`."""
    size = x.size
    solve_lower(upper, x)
    for j in range(size - 1, -1, -1):
        value = item(x, j)
        for k in range(j + 1, size):
            value -= item(upper, j * size + k) * item(x, k)
        x[j] = value / item(upper, j * size + j)


@inner
def fill(array: Floats, value: float) -> None:
    for i in range(0, array.size, WIDTH):
        store(array, i, array.size - i, value)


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
    work: Work,
) -> tuple[int, int]:
    """Improve `theta` for up to `history.size` steps, recording the objective. Return the outcome and the steps taken.

    On convergence the workspace holds a factor of the Hessian: at the optimum if `precise`, else a step before.
    `mean_weight` is zero if the penalty rules separation out.
    """
    vectors, factor, tile, curvature = work
    gradient, direction, step, trial = vectors[0], vectors[1], vectors[2], vectors[3]
    X, width = columns.T, theta.size
    fill(direction, 0.0)
    steps, trials, length, decrement, objective, pivot = -1, 0, 0.0, 0.0, math.inf, 1.0
    while steps < history.size and trials < rules.MOST_TRIALS:
        for j in range(width):
            step[j] = -length * direction[j]
            trial[j] = theta[j] + step[j]
            gradient[j] = 0.0
        value, movement, setback = sweep(X, None, 0, y, weights, offset, trial, step, gradient, curvature)
        slope = 0.0
        for j in range(width):
            value += 0.5 * ridge[j] * trial[j] * trial[j]
            gradient[j] += ridge[j] * trial[j]
            slope += gradient[j] * step[j]
        done = length == 1.0 and rules.settled(movement, tol) and value < math.inf
        if not (done or rules.accepts(objective, value, -length * decrement, slope)):
            length *= rules.shorter(objective, value, -length * decrement, slope)
            trials += 1 if steps >= 0 else rules.MOST_TRIALS
            continue
        if steps >= 0:
            history[steps] = value
        steps, trials, objective = steps + 1, 0, value
        for j in range(width):
            theta[j], direction[j] = trial[j], gradient[j]
        if rules.escaping(movement, decrement, mean_weight) and rules.separates(
            movement, setback, _typical_move(columns, weights, step, vectors[4], vectors[5])
        ):
            return SEPARATED, steps
        if precise or not done:
            fill(factor, 0.0)
            add_upper(X, None, 0, curvature, tile, factor)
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
            return (CONVERGED if pivot > rules.TRUSTED_PIVOT else UNDECIDED), steps
        length = rules.first_length(objective, decrement)
    return UNDECIDED, steps


minimise = kernel(iterate)
