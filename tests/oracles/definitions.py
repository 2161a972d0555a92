"""The loss and its derivatives in plain NumPy and SciPy, and problems to try them on."""

import numpy as np
from scipy.special import expit, log_expit


def problem(n, p, dtype=np.float64, order="C", seed=0):
    """Return theta, X and y, with margins of a few units whatever the number of columns."""
    random = np.random.default_rng([seed, n, p])
    X = random.standard_normal((n, p)).astype(dtype, order=order)
    theta = random.standard_normal(p) * 2 / np.sqrt(p)
    return theta, X, (random.random(n) < expit(X @ theta / 2)).astype(float)


def derivatives(theta, X, y, weights=None, l2=0.0):
    """Return the loss, its gradient and its Hessian."""
    X = np.asarray(X, dtype=float)
    share = np.ones(len(y)) if weights is None else np.asarray(weights, dtype=float)
    share = share / share.sum()
    z = X @ theta
    loss = -share @ (y * log_expit(z) + (1 - y) * log_expit(-z)) + np.sum(l2 * theta**2) / 2
    gradient = (share * ((1 - y) * expit(z) - y * expit(-z))) @ X + l2 * theta
    hessian = X.T * (share * expit(z) * expit(-z)) @ X + l2 * np.eye(len(theta))
    return loss, gradient, hessian


def descent(theta, X, y, steps, rate, **options):
    costs = []
    for _ in range(steps):
        theta = theta - rate * derivatives(theta, X, y, **options)[1]
        costs.append(derivatives(theta, X, y, **options)[0])
    return theta, np.array(costs)
