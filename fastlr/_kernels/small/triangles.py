"""Cholesky's factor of a small matrix, and the solves with it."""

import math

from fastlr._kernels import Floats
from fastlr._machine.jit import inner, subroutine
from fastlr._machine.lanes import WIDTH, item, load, store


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
