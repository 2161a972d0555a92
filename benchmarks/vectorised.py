"""The kernels as a practised NumPy user would write them: whole-array operations, stable, with no needless pass."""

import numpy as np
from scipy.special import expit

from benchmarks.problems import Array


def _mean_loss(z: Array, y: Array) -> float:
    # NumPy vectorises exp and log1p, so this is quicker than logaddexp.
    return float((np.log1p(np.exp(-np.abs(z))).sum() + np.maximum(z, 0).sum() - y @ z) / len(y))


def _mean_gradient(z: Array, X: Array, y: Array) -> Array:
    slopes: Array = (sigmoid(z) - y) @ X / len(y)
    return slopes


def sigmoid(z: Array) -> Array:
    # Quicker than expit on long arrays, where NumPy's vectorised exp outweighs the extra passes.
    return expit(z) if z.size < 1000 else 1 / (1 + np.exp(-z))


def log_sigmoid(z: Array) -> Array:
    logs: Array = np.minimum(z, 0) - np.log1p(np.exp(-np.abs(z)))
    return logs


def log_loss(theta: Array, X: Array, y: Array) -> float:
    return _mean_loss(X @ theta, y)


def gradient(theta: Array, X: Array, y: Array) -> Array:
    return _mean_gradient(X @ theta, X, y)


def loss_and_gradient(theta: Array, X: Array, y: Array) -> tuple[float, Array]:
    z = X @ theta
    return _mean_loss(z, y), _mean_gradient(z, X, y)


def hessian(theta: Array, X: Array, y: Array) -> Array:
    p = sigmoid(X @ theta)
    weighted = X * np.sqrt(p * (1 - p))[:, None]
    gram: Array = weighted.T @ weighted / len(y)  # NumPy sees the symmetry, and does half the work.
    return gram


def gradient_descent(theta: Array, X: Array, y: Array, steps: int, rate: float) -> tuple[Array, Array]:
    costs, z = np.empty(steps), X @ theta
    for step in range(steps):
        theta = theta - rate * _mean_gradient(z, X, y)
        z = X @ theta
        costs[step] = _mean_loss(z, y)
    return theta, costs


class GradientDescentClassifier:
    """Fixed-step descent from a random start, recording the loss after each step."""

    def __init__(self, learning_rate: float, max_iter: int, random_state: int) -> None:
        self.learning_rate, self.max_iter, self.random_state = learning_rate, max_iter, random_state

    def fit(self, X: Array, y: Array) -> "GradientDescentClassifier":
        design = np.c_[X, np.ones(len(X))]
        start = np.random.RandomState(self.random_state).standard_normal(design.shape[1])
        theta, self.loss_curve_ = gradient_descent(start, design, y.astype(float), self.max_iter, self.learning_rate)
        self.coef_, self.intercept_ = theta[None, :-1], theta[-1:]
        return self
