"""A skewed column can give Firth's objective several maxima. Every route must report the highest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import expit

import fastlr


def objective(theta, A, y):
    margin = A @ theta
    information = (A.T * (expit(margin) * expit(-margin))) @ A
    return (np.logaddexp(0, margin) - y * margin).sum() - np.linalg.slogdet(information + 1e-300)[1] / 2


def skewed(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(40, 2))
    X[:, 0] = np.exp(2 * X[:, 0])
    return X, (X.sum(axis=1) - 1 > random.logistic(size=40)).astype(int)


@pytest.mark.usefixtures("route")
def test_the_highest_maximum_is_found():
    for seed in range(12):  # with 5, Newton's steps from zero end 3.6 lower
        X, y = skewed(seed)
        A, fit = np.c_[np.ones(40), X], fastlr.logit(X, y, firth=True)
        starts = [np.zeros(3), np.array([-1.0, 1, 1]), np.array([-3.0, 3, 3])]
        values = [optimize.minimize(objective, start, args=(A, y)).fun for start in starts]
        assert -fit.penalised_log_likelihood == pytest.approx(objective(fit.coef, A, y))
        assert -fit.penalised_log_likelihood <= min(values) + 1e-6


def test_many_fits_find_the_same_maxima():
    samples = list(map(skewed, range(12)))
    singles = [fastlr.logit(X, y, firth=True) for X, y in samples]
    X, y = map(np.concatenate, zip(*samples, strict=True))
    many = fastlr.logit_by(X, y, np.arange(12).repeat(40), firth=True)
    assert_allclose(many.coef, [fit.coef for fit in singles], rtol=1e-6)
    assert_allclose(many.std_err, [fit.std_err for fit in singles], rtol=1e-6)
    scanned = [fastlr.scan(X[:, 0], y, X[:, 1], firth=True).coef[0] for X, y in samples]
    assert_allclose(scanned, many.coef[:, 1], rtol=1e-6)
