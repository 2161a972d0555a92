"""Separated and collinear fits. A linear programme says which labels can be predicted perfectly."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize

import fastlr


def leads(X, y, classes):
    """The lead of each row's class over each rival, as a linear function of the contrasts."""
    own, rival = np.nonzero(y[:, None] != np.arange(classes))
    signs = (np.eye(classes)[y[own]] - np.eye(classes)[rival])[:, 1:]
    return own, rival, (signs[:, :, None] * np.c_[np.ones(len(y)), X][own, None]).reshape(own.size, -1)


def separable(A):
    m, k = A.shape
    bounds = [(None, None)] * k + [(0, 1)] * m
    return (
        optimize.linprog(np.r_[np.zeros(k), -np.ones(m)], np.c_[-A, np.eye(m)], np.zeros(m), bounds=bounds).x[k:] > 0.5
    )


def check_limit(seed, n, p, classes):
    random = np.random.default_rng(seed)
    X = np.c_[random.integers(-2, 3, n), random.random((n, p)) < 0.2].astype(float)
    y = np.argmax(X @ random.normal(0, 2, (p + 1, classes)) + random.gumbel(size=(n, classes)), axis=1)
    y[:classes], X[-p - 2 :] = range(classes), np.eye(p + 2)[:, 1:]  # every class, and full rank
    own, rival, A = leads(X, y, classes)
    ruled_out = separable(A)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = fastlr.logit(X, y)
    assert [warning.category for warning in caught] == [fastlr.SeparationWarning] * int(ruled_out.any())
    free = linalg.null_space(np.vstack([A[~ruled_out], 0 * A[:1]]))
    assert_array_equal(np.isinf(fit.coef).ravel(), (np.abs(free) > 1e-9).any(axis=1))
    assert_array_equal(np.isnan(fit.p_value), np.isinf(fit.coef))

    chances = fit.predict(X) if classes > 2 else np.c_[1 - fit.predict(X), fit.predict(X)]
    assert_array_equal(chances[own, rival] == 0, ruled_out)
    design = np.c_[np.ones(n), X]
    assert_allclose((np.eye(classes)[y] - chances).T @ design, 0, atol=1e-6)
    assert_allclose(fit.log_likelihood, np.log(chances[np.arange(n), y]).sum(), atol=1e-7)
    information = sum(
        np.kron(np.diag(c) - np.outer(c, c), np.outer(x, x)) for c, x in zip(chances[:, 1:], design, strict=True)
    )
    finite = np.isfinite(fit.coef).ravel()
    assert_allclose(fit.std_err.ravel()[finite] ** 2, np.diag(linalg.pinvh(information, 1e-11))[finite], rtol=1e-5)


@settings(max_examples=100)
@given(st.integers(0, 2**20), st.integers(12, 70), st.integers(1, 5), st.sampled_from([2, 2, 3, 4]))
def test_the_limit_is_that_of_a_linear_programme(seed, n, p, classes):
    check_limit(seed, n, p, classes)


@pytest.mark.parametrize("options", [{}, {"cov": "HC0"}])
def test_a_separated_level_leaves_the_others_as_without_it(frame, options):
    frame.loc[frame.town == "York", "y"] = 1
    with pytest.warns(fastlr.SeparationWarning, match=r"town\[York\].*firth=True"):
        fit = fastlr.logit("y ~ x + town", data=frame, **options)
    rest = frame[frame.town != "York"]
    expected = fastlr.logit("y ~ x + town", data=rest, **options)
    assert_allclose(fit.coef, [*expected.coef, np.inf])
    assert_allclose(fit.std_err, [*expected.std_err, np.nan])
    assert_allclose(fit.predict_interval(rest), expected.predict_interval(rest))
    assert np.isnan(fit.predict_interval(frame[frame.town == "York"])).all()
    effects = fit.marginal_effects()["effect"]
    assert_allclose(effects[[0, 2]], [expected.marginal_effects()["effect"][0] * len(rest) / len(frame), np.nan])
    assert "Separated, with infinite coefficients: town[York]" in str(fit.summary())
    if not options:
        assert_allclose(fit.conf_int(method="profile")[:3], expected.conf_int(method="profile"), rtol=1e-6)


def test_a_separated_reference_level(frame):
    frame.loc[frame.town == "Bath", "y"] = 0
    with pytest.warns(fastlr.SeparationWarning):
        fit = fastlr.logit("y ~ x + town", data=frame)
    rest = frame[frame.town != "Bath"]
    expected = fastlr.logit("y ~ x + town", data=rest)
    assert_allclose(fit.coef, [-np.inf, expected.coef[1], np.inf, np.inf])
    assert_allclose(fit.predict(rest), expected.predict(rest))


def test_complete_separation_on_timestamps():
    seconds = 1.7e9 + np.arange(40.0)
    with pytest.warns(fastlr.SeparationWarning):
        fit = fastlr.logit(seconds, seconds > seconds[24], cov="HC0")
    assert fit.coef.tolist() == [-np.inf, np.inf]
    assert_array_equal(fit.predict(seconds), seconds > seconds[24])
    assert (fit.deviance, fit.n_separated) == (0, 40)
    assert "inf" in str(fit.summary())


@pytest.mark.parametrize(("response", "firth"), [("y", False), ("y", True), ("three", False)])
def test_a_collinear_term_is_left_out(frame, response, firth):
    frame["total"] = frame.x + frame.age
    with pytest.warns(fastlr.CollinearityWarning, match="'total' is a combination of columns 'x' and 'age'"):
        fit = fastlr.logit(f"{response} ~ x + age + total + rank", data=frame, firth=firth)
    expected = fastlr.logit(f"{response} ~ x + age + rank", data=frame, firth=firth)
    for name in ("coef", "std_err"):
        assert_allclose(getattr(fit, name), np.insert(getattr(expected, name), 3, np.nan, -1), rtol=1e-6)
    profile = np.insert(expected.conf_int(method="profile"), 3, np.nan, -2)
    assert_allclose(fit.conf_int(method="profile"), profile, rtol=1e-5)
    assert_allclose([fit.aic, fit.penalised_log_likelihood], [expected.aic, expected.penalised_log_likelihood])
    assert_allclose(fit.predict(frame), expected.predict(frame), rtol=1e-6)


def test_collinear_and_separated(frame):
    frame.loc[frame.town == "York", "y"] = 0
    with pytest.warns(fastlr.SeparationWarning), pytest.warns(fastlr.CollinearityWarning):
        fit = fastlr.logit("y ~ x + I(2 * x) + town", data=frame)
    expected = fastlr.logit("y ~ x + town", data=frame[frame.town != "York"]).coef
    assert_allclose(fit.coef, [*expected[:2], np.nan, expected[2], -np.inf])
