"""The optimality conditions of a penalised fit, in plain NumPy, and problems to try them on."""

import numpy as np
from scipy import sparse
from scipy.special import softmax


def problem(n, p, classes=2, *, correlation=0.5, density=None, seed=0):
    """Return X and y. Every class occurs, and a few columns carry the signal."""
    random = np.random.default_rng([seed, n, p])
    X = random.standard_normal((n, p)) * np.sqrt(1 - correlation) + np.sqrt(correlation) * random.normal(size=(n, 1))
    if density:
        X *= random.random((n, p)) < density
    scores = X[:, :8] @ random.standard_normal((min(p, 8), classes))
    y = np.argmax(scores + random.gumbel(size=scores.shape), axis=1)
    y[:classes] = np.arange(classes)
    return (sparse.csr_array(X) if density else X), y


def chances(X, coef, intercept, offset=None):
    """A column for each class."""
    scores = X @ np.atleast_2d(coef).T + intercept
    if offset is not None:
        scores = scores + np.reshape(offset, scores.shape)
    return softmax(np.c_[0 * scores, scores] if scores.shape[1] == 1 else scores, axis=1)


def violation(
    X, y, coef, intercept, C, l1_ratio, *, weights=None, offset=None, factors=1.0, scales=1.0, bounds=None, ones=True
):
    """The largest feasible downhill slope of the objective, as the shift in all probabilities that would explain it."""
    X, coef = X.toarray() if sparse.issparse(X) else np.asarray(X, float), np.atleast_2d(coef)
    weights = np.ones(len(y)) if weights is None else weights
    found = chances(X, coef, intercept, offset)
    residuals = ((found - np.eye(found.shape[1])[y]) * weights[:, None])[:, -len(coef) :]
    centred = X - np.average(X, axis=0, weights=weights) if ones else X
    slopes = residuals.T @ centred + (1 - l1_ratio) / C * factors * scales**2 * coef
    l1 = l1_ratio / C * factors * scales
    lower, upper = (-np.inf, np.inf) if bounds is None else bounds
    assert (coef >= lower).all()
    assert (coef <= upper).all()
    up = np.where(coef < upper, slopes + np.where(coef >= 0, l1, -l1), 0)
    down = np.where(coef > lower, -slopes + np.where(coef <= 0, l1, -l1), 0)
    worst = (-np.minimum(up, down) / (weights @ np.abs(centred) + 1e-6 * l1 + 1e-300)).max()
    return max(worst, np.abs(residuals.sum(axis=0)).max() / weights.sum() if ones else 0.0)
