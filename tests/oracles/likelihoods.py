"""The ordinal and conditional likelihoods from their definitions, in many digits or by listing every subset."""

import itertools

import mpmath as mp
import numpy as np
from scipy.special import expit, logsumexp


def level_probabilities(X, coef, thresholds, offset=0.0):
    at_most = expit(np.asarray(thresholds) - (X @ np.asarray(coef) + offset)[:, None])
    return np.diff(at_most, axis=1, prepend=0, append=1)


def ordinal_fit(X, y, coef, thresholds, weights=None, offset=None):
    """The log-likelihood, Newton's step and the standard errors, for the slopes and then the thresholds."""
    (n, p), cuts = X.shape, len(thresholds)
    weights, offset = np.ones(n) if weights is None else weights, np.zeros(n) if offset is None else offset
    with mp.workdps(400):
        value, gradient, information = 0, np.zeros(p + cuts, object), np.zeros((p + cuts,) * 2, object)
        for x, level, weight, shift in zip(X.tolist(), y, weights.tolist(), offset.tolist(), strict=True):
            margin, chance, first, second = mp.fdot(x, coef) + shift, mp.mpf(int(level == cuts)), 0, 0
            for k, sign in ((level, 1), (level - 1, -1)):
                if 0 <= k < cuts:
                    F = 1 / (1 + mp.exp(margin - thresholds[k]))
                    z = np.array([*(-mp.mpf(each) for each in x), *(np.arange(cuts) == k).astype(int).tolist()])
                    chance, first = chance + sign * F, first + z * (sign * F * (1 - F))
                    second = second + np.outer(z, z) * (sign * F * (1 - F) * (1 - 2 * F))
            value, gradient = value + weight * mp.log(chance), gradient + first * (weight / chance)
            information = information + (np.outer(first, first) / chance - second) * (weight / chance)
        cov = np.array((mp.matrix(information.tolist()) ** -1).tolist())
        return float(value), (cov @ gradient).astype(float), cov.diagonal().astype(float) ** 0.5


def conditional_derivatives(X, y, groups, coef, weights=None, offset=None):
    """By listing subsets: the log-likelihood, its gradient, the information, and each row's chance of an event."""
    margins, chances = X @ coef + (0 if offset is None else offset), np.zeros(len(y))
    value, gradient, information = 0.0, np.zeros(len(coef)), np.zeros((len(coef),) * 2)
    for label in np.unique(groups):
        rows = np.flatnonzero(groups == label)
        subsets = list(itertools.combinations(range(rows.size), int(y[rows].sum())))
        changes = np.array([np.isin(np.arange(rows.size), each) for each in subsets]) - 1.0 * y[rows]
        weight, logs, sums = 1 if weights is None else weights[rows[0]], changes @ margins[rows], changes @ X[rows]
        shares = np.exp(logs - logsumexp(logs))
        mean, chances[rows] = shares @ sums, y[rows] + shares @ changes
        value, gradient = value - weight * logsumexp(logs), gradient - weight * mean
        information += weight * (sums - mean).T * shares @ (sums - mean)
    return value, gradient, information, chances


def one_exposure(exposed_cases, cases, exposed, size, coef):
    """The log-likelihood, score and information of one group with a 0/1 column: Fisher's noncentral hypergeometric."""
    with mp.workdps(50):
        counts = range(max(0, cases - size + exposed), min(cases, exposed) + 1)
        terms = [mp.binomial(exposed, k) * mp.binomial(size - exposed, cases - k) * mp.exp(coef * k) for k in counts]
        whole = mp.fsum(terms)
        mean, square = (mp.fdot(terms, [k**power for k in counts]) / whole for power in (1, 2))
        return float(coef * exposed_cases - mp.log(whole)), float(exposed_cases - mean), float(square - mean**2)
