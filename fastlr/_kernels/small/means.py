"""The unweighted mean loss and its derivatives, each whole in one call, for data so small that calls are the cost.

The loss that they return is not finite if any input is not, or if a label is outside [0, 1].
"""

import math

from fastlr._jit import inner, kernel
from fastlr._kernels import Floats, Matrix
from fastlr._kernels.binary import sweep
from fastlr._kernels.gram import add_upper
from fastlr._lanes import WIDTH, load, splat, total, where


@inner
def _are_labels(y: Floats) -> bool:
    """Whether every value is in [0, 1]. NaN is not."""
    strays = splat(0.0)
    for i in range(0, y.size, WIDTH):
        label = load(y, i, y.size - i)
        strays += where(label >= 0.0, where(label <= 1.0, 0.0, 1.0), 1.0)
    return total(strays) == 0.0


are_labels = kernel(_are_labels)


@kernel
def loss_and_gradient(X: Matrix, y: Floats, theta: Floats, gradient: Floats) -> float:
    absent = y[:0]
    loss, _, _ = sweep(X, None, 0, y, absent, absent, theta, absent, gradient, absent)
    for j in range(gradient.size):
        gradient[j] /= y.size
    return loss / y.size if _are_labels(y) else math.nan


@kernel
def loss_and_hessian(X: Matrix, y: Floats, theta: Floats, curvature: Floats, tile: Floats, hessian: Floats) -> float:
    absent = y[:0]
    loss, _, _ = sweep(X, None, 0, y, absent, absent, theta, absent, absent, curvature)
    add_upper(X, None, 0, curvature, tile, hessian)
    for j in range(theta.size):
        loss += 0.0 * hessian[j, j]  # NaN if it overflowed
        for k in range(j, theta.size):
            hessian[j, k] = hessian[k, j] = hessian[j, k] / y.size
    return loss / y.size if _are_labels(y) else math.nan
