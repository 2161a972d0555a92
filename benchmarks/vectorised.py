"""The kernels as a practised NumPy user would write them: whole-array operations, stable, with no needless pass."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from benchmarks.problems import Array


def _mean_loss(z: Array, y: Array, weights: Array | None) -> float:
    # NumPy vectorises exp and log1p, so this is quicker than logaddexp.
    if weights is None:
        return float((np.log1p(np.exp(-np.abs(z))).sum() + np.maximum(z, 0).sum() - y @ z) / len(y))
    return float(weights @ (np.log1p(np.exp(-np.abs(z))) + np.maximum(z, 0) - y * z) / weights.sum())


def _mean_gradient(z: Array, X: Array, y: Array, weights: Array | None) -> Array:
    residuals = sigmoid(z) - y
    slopes: Array = residuals @ X / len(y) if weights is None else (residuals * weights) @ X / weights.sum()
    return slopes


def sigmoid(z: Array) -> Array:
    # Quicker than expit on long arrays, where NumPy's vectorised exp outweighs the extra passes.
    return expit(z) if z.size < 1000 else 1 / (1 + np.exp(-z))


def log_sigmoid(z: Array) -> Array:
    logs: Array = np.minimum(z, 0) - np.log1p(np.exp(-np.abs(z)))
    return logs


def log_loss(theta: Array, X: Array, y: Array, weights: Array | None = None) -> float:
    return _mean_loss(X @ theta, y, weights)


def gradient(theta: Array, X: Array, y: Array, weights: Array | None = None) -> Array:
    return _mean_gradient(X @ theta, X, y, weights)


def loss_and_gradient(theta: Array, X: Array, y: Array, weights: Array | None = None) -> tuple[float, Array]:
    z = X @ theta
    return _mean_loss(z, y, weights), _mean_gradient(z, X, y, weights)


def hessian(theta: Array, X: Array, y: Array, weights: Array | None = None) -> Array:
    p = sigmoid(X @ theta)
    roots = np.sqrt(p * (1 - p) if weights is None else p * (1 - p) * weights)
    weighted: Any = sparse.diags_array(roots) @ X if sparse.issparse(X) else X * roots[:, None]
    gram = weighted.T @ weighted / (len(y) if weights is None else weights.sum())  # NumPy sees the symmetry
    return np.asarray(gram.toarray() if sparse.issparse(X) else gram)


def gradient_descent(
    theta: Array, X: Array, y: Array, steps: int, rate: float, weights: Array | None = None
) -> tuple[Array, Array]:
    costs, z = np.empty(steps), X @ theta
    for step in range(steps):
        theta = theta - rate * _mean_gradient(z, X, y, weights)
        z = X @ theta
        costs[step] = _mean_loss(z, y, weights)
    return theta, costs


class GradientDescentClassifier:
    """Fixed-step descent from a random start, recording the loss after each step."""

    def __init__(self, learning_rate: float, max_iter: int, random_state: int) -> None:
        self.learning_rate, self.max_iter, self.random_state = learning_rate, max_iter, random_state

    def fit(self, X: Array, y: Array, weights: Array | None = None) -> "GradientDescentClassifier":
        design = np.c_[X, np.ones(len(X))]
        start = np.random.RandomState(self.random_state).standard_normal(design.shape[1])
        theta, self.loss_curve_ = gradient_descent(start, design, y.astype(float), self.max_iter, self.learning_rate)
        self.coef_, self.intercept_ = theta[None, :-1], theta[-1:]
        return self
