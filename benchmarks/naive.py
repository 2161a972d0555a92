"""Textbook logistic regression on ``np.matrix``: the baseline of the benchmarks and an oracle for the tests.

It is neither slowed nor improved, so its cost turns NaN once a probability rounds to 0 or 1.
``theta`` and ``y`` may have any shape of the right size. Matrices are used as they are, without a copy.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def _matrices(theta: ArrayLike, X: ArrayLike, y: ArrayLike) -> tuple[np.matrix, np.matrix, np.matrix]:
    """Return theta as a row, X, and y as a column."""
    theta, X, y = np.asmatrix(theta), np.asmatrix(X), np.asmatrix(y)
    return theta if theta.shape[0] == 1 else theta.T, X, y if y.shape[1] == 1 else y.T


def sigmoid(z: Any) -> Any:
    return 1 / (1 + np.exp(-z))


def cost(theta: ArrayLike, X: ArrayLike, y: ArrayLike) -> float:
    theta, X, y = _matrices(theta, X, y)
    positive = np.multiply(-y, np.log(sigmoid(X * theta.T)))
    negative = np.multiply(1 - y, np.log(1 - sigmoid(X * theta.T)))
    return float(np.sum(positive - negative) / len(X))


def gradient(theta: ArrayLike, X: ArrayLike, y: ArrayLike) -> NDArray[np.float64]:
    theta, X, y = _matrices(theta, X, y)
    error = sigmoid(X * theta.T) - y
    slopes = np.zeros(theta.size)
    for j in range(theta.size):
        slopes[j] = np.sum(np.multiply(error, X[:, j])) / len(X)
    return slopes


def descent(
    theta: ArrayLike, X: ArrayLike, y: ArrayLike, steps: int, rate: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the final theta, of shape (p,), and the cost after each step."""
    theta, X, y = _matrices(np.array(theta, dtype=float), X, y)
    costs = np.zeros(steps)
    for step in range(steps):
        error = sigmoid(X * theta.T) - y
        for j in range(theta.size):
            theta[0, j] -= rate * np.sum(np.multiply(error, X[:, j])) / len(X)
        costs[step] = cost(theta, X, y)
    return np.asarray(theta).ravel(), costs
