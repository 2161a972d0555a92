"""Leverages, HC3 errors and the intervals of many classes, against their definitions on lopsided data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlr


@pytest.mark.parametrize("seed", range(12))
def test_leverages_and_hc3(seed):
    """Widths on each side of the kernel's groups and of its limit, with rare events, huge weights and far columns."""
    random, p = np.random.default_rng(seed), [1, 2, 3, 4, 7, 20, 130][seed % 7]
    n = 60 * p + int(random.integers(300, 700))
    X, offset = random.normal(size=(n, p)), random.normal(size=n) * (seed % 2)
    y = X[:, 0] + offset - 3 * (seed % 3 == 0) > random.logistic(size=n)
    weights = random.lognormal(20, 1, n) * (random.random(n) > 0.05)
    far = X * 10.0 ** random.integers(-3, 4, p) + 1e7 * (np.arange(p) == 0) * (seed % 4 == 1)
    fit = fastlr.logit(far, y, weights=weights, weight_type="sampling", offset=offset, cov="HC3")

    used, chances = weights > 0, fit.predict()
    middles = np.append(0, far.mean(axis=0))
    design, weights = fit.design_matrix() - middles, weights[used] / weights[used].mean()
    basis, triangle = np.linalg.qr(design * np.sqrt(weights * chances * (1 - chances))[:, None])
    leverage = np.square(basis).sum(axis=1)
    steps = basis * (np.sqrt(weights / (chances * (1 - chances))) * (y[used] - chances) / (1 - leverage))[:, None]
    assert_allclose(fit.influence()["leverage"], leverage, rtol=1e-5)
    assert_allclose(fit.influence()["cooks_distance"], np.square(steps).sum(axis=1) / (p + 1), rtol=1e-5)
    assert_allclose(fit.std_err[1:], np.linalg.norm(np.linalg.solve(triangle, steps.T), axis=1)[1:], rtol=1e-5)


@pytest.mark.parametrize(("classes", "columns"), [(3, 4), (9, 2)])
@pytest.mark.parametrize("cov", ["model", "HC0"])
def test_intervals_of_several_classes(classes, columns, cov):
    random = np.random.default_rng(classes)
    X = random.normal(size=(900, columns))
    y = (X @ random.normal(size=(columns, classes)) + random.gumbel(size=(900, classes))).argmax(axis=1)
    fit, far = fastlr.logit(X, y, cov=cov), fastlr.logit(X + 1e6, y, cov=cov)
    new = np.vstack([X[:5], 12 * X[:5]])  # the last rows are all but certain
    limits = fit.predict_interval(new)
    for row, margins, found in zip(fit.design_matrix(new), fit.predict(new, scale="link"), limits, strict=True):
        for k in range(classes):
            rivals = np.exp(margins) * (np.arange(classes) != k)
            gradient = np.outer(((np.arange(classes) == k) - rivals / rivals.sum())[1:], row)
            reach = 1.959963984540054 * np.sqrt(np.einsum("aj,ajbk,bk", gradient, fit.cov, gradient))
            odds = margins[k] - np.log(rivals.sum()) + np.array([-reach, reach])
            assert_allclose(found[k], 1 / (1 + np.exp(-odds)), rtol=1e-8)
    assert_allclose(far.predict_interval(new + 1e6), limits, rtol=1e-4)


def test_threads_change_nothing():
    random, before = np.random.default_rng(0), fastlr.get_num_threads()
    X = random.normal(size=(40_000, 6))
    y, found = X[:, 0] > random.logistic(size=len(X)), []
    try:
        for threads in (1, 2):
            fastlr.set_num_threads(threads)
            fit = fastlr.logit(X, y, cov="HC3")
            found.append(np.r_[fit.std_err, fit.influence()["cooks_distance"], fit.margins("x0")["std_err"]])
    finally:
        fastlr.set_num_threads(before)
    assert_array_equal(*found)
