"""Cholesky's factor of a small matrix, and the solves with it."""

import math

from fastlr._kernels import Floats
from fastlr._kernels.vectors import add_scaled, dot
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
    """Overwrite `x` with `inv(U.T) @ x`, where U is the leading block of `upper` that matches `x`."""
    size, stride = x.size, upper.shape[1]
    for i in range(size):
        x[i] = value = item(x, i) / item(upper, i * stride + i)
        end = i + 1 + (-i - 1) % WIDTH  # whole lanes from here, so that each load meets the last row's store
        for k in range(i + 1, min(end, size)):
            x[k] = item(x, k) - value * item(upper, i * stride + k)
        add_scaled(-value, upper, i * stride + end, x, end, size - end)


@subroutine
def solve(upper: Floats, x: Floats) -> None:
    """Overwrite `x` with `inv(U.T @ U) @ x`."""
    size, stride = x.size, upper.shape[1]
    solve_lower(upper, x)
    for i in range(size - 1, -1, -1):
        end = i + 1 + (-i - 1) % WIDTH
        value = item(x, i) - (dot(upper, i * stride + end, x, end, size - end) if end < size else 0.0)
        for k in range(i + 1, min(end, size)):
            value -= item(x, k) * item(upper, i * stride + k)
        x[i] = value / item(upper, i * stride + i)
