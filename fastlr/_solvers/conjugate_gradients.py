"""Preconditioned conjugate gradients, for a positive semidefinite matrix that is known only by its products."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import get_blas_funcs

from fastlr._kernels import Floats
from fastlr._machine.threads import stop_if_cancelled

Product = Callable[[Floats], Floats]


class Solved(NamedTuple):
    """The solution is the sum of the vectors that were given to `product`, each times its length."""

    solution: Floats
    lengths: list[float]
    square: float  # `solution @ product(solution)`
    size: float  # `residual @ precondition(residual)` at the end


def conjugate_gradients(
    product: Product, precondition: Product, target: Floats, most: int, share: float = 0.0, norm: float = 0.0
) -> Solved:
    """Solve `product(x) = target` in at `most` so many products. The vectors are flat, and all of the target's type.

    It stops once the residual is down to this `share` of the target, as the preconditioner measures both, or to this
    Euclidean `norm`, or at a direction without curvature. It overwrites the target and what `precondition` returns.
    """
    axpy, dot = get_blas_funcs(("axpy", "dot"), (target,))
    solution, residual, direction = np.zeros_like(target), target, precondition(target)
    size, square, lengths = dot(residual, direction), 0.0, list[float]()
    enough = share**2 * size
    while size > enough and len(lengths) < most and (not norm or dot(residual, residual) > norm**2):
        stop_if_cancelled()
        change = product(direction)
        if not (curvature := dot(direction, change)) > 0:
            break
        lengths.append(length := size / curvature)
        solution, residual = axpy(direction, solution, a=length), axpy(change, residual, a=-length)
        turn = precondition(residual)
        square, before, size = square + length * size, size, dot(residual, turn)
        direction = axpy(direction, turn, a=size / before)
    return Solved(solution, lengths, square, size)
