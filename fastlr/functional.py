"""The loss, its derivatives and plain descent, as functions of `(theta, X, y)` that suit `scipy.optimize`.

`X` carries its own column of ones, if one is wanted. `y` holds values in [0, 1]. `weights` makes the mean a weighted
one. `l2`, a number or one for each coefficient, adds `sum(l2 * theta**2) / 2` to it. Inputs are never changed.
"""

from typing import Any

from numpy.typing import ArrayLike, NDArray

from fastlr._functional import losses
from fastlr._functional.sigmoids import elementwise
from fastlr._kernels import Floats


def sigmoid(z: ArrayLike, out: NDArray[Any] | None = None) -> Any:
    """`1 / (1 + exp(-z))`, within 2 units in the last place over the whole range.

    `z` may have any shape. float32 stays float32, and a scalar gives a scalar. `out` may be `z` itself.
    """
    return elementwise(False, z, out)


def log_sigmoid(z: ArrayLike, out: NDArray[Any] | None = None) -> Any:
    """`log(sigmoid(z))`, as accurate as `sigmoid` and with the same arguments."""
    return elementwise(True, z, out)


def log_loss(theta: ArrayLike, X: Any, y: ArrayLike, *, weights: ArrayLike | None = None, l2: ArrayLike = 0.0) -> float:
    """The mean of `-y log(h) - (1 - y) log(1 - h)`, where `h = sigmoid(X @ theta)`, plus the penalty."""
    return losses.loss_and_gradient(theta, X, y, weights, l2, False)[0]


def gradient(
    theta: ArrayLike, X: Any, y: ArrayLike, *, weights: ArrayLike | None = None, l2: ArrayLike = 0.0
) -> Floats:
    """The gradient of `log_loss`, with shape `(p,)`."""
    return losses.loss_and_gradient(theta, X, y, weights, l2, True)[1]


def loss_and_gradient(
    theta: ArrayLike, X: Any, y: ArrayLike, *, weights: ArrayLike | None = None, l2: ArrayLike = 0.0
) -> tuple[float, Floats]:
    """`log_loss` and `gradient` from one read of `X`, for `scipy.optimize.minimize(..., jac=True)`."""
    return losses.loss_and_gradient(theta, X, y, weights, l2, True)


def hessian(theta: ArrayLike, X: Any, y: ArrayLike, *, weights: ArrayLike | None = None, l2: ArrayLike = 0.0) -> Floats:
    """The second derivatives of `log_loss`, with shape `(p, p)`, for up to 20,000 columns."""
    return losses.hessian(theta, X, y, weights, l2)


def gradient_descent(
    theta: ArrayLike,
    X: Any,
    y: ArrayLike,
    steps: int,
    learning_rate: float | None = None,
    *,
    weights: ArrayLike | None = None,
    l2: ArrayLike = 0.0,
    tol: float = 0.0,
) -> tuple[Floats, Floats]:
    """Repeat `theta -= learning_rate * gradient(theta, X, y)`, and return the last `theta` and the costs.

    `costs[i]` is `log_loss` after update `i`. With no `learning_rate`, one is chosen at which the cost cannot rise; if
    it does rise at yours, a `ConvergenceWarning` gives that one. With `tol > 0`, the descent stops once every entry of
    the gradient is smaller than `tol`, and `costs` is shorter.
    """
    return losses.gradient_descent(theta, X, y, steps, learning_rate, weights, l2, tol)
