"""Dense X with hundreds or thousands of columns, where fits save work on their Hessians and Gram matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import linear_model
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

import fastlr
from fastlr._solvers.plan import Route
from fastlr._solvers.truncated import dense_softmax
from tests.oracles import optimum
from tests.oracles.routes import tall, wide


def exact(X, y, C=1.0):
    return linear_model.LogisticRegression(C=C, solver="newton-cholesky", tol=1e-13).fit(X, y)


@pytest.mark.parametrize(("correlation", "C"), [(0.5, 1.0), (0.999, 1e4), (1 - 1e-9, 1e6)])
def test_float32_hessians_hide_no_collinearity(correlation, C, routes):
    problem = tall(0, 2, 7000, 140, correlation, C=C)
    optimum.check(problem, *problem.fit())
    assert routes[0][0] == Route.LBFGS


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_a_column_that_float32_cannot_square(scale):
    problem = tall(0, 2, 7000, 140, 0.5)
    right = problem.fit()[0].predict_proba(problem.X)
    problem.X[:, 3] *= scale
    model, caught = problem.fit()
    assert not caught
    assert_allclose(model.predict_proba(problem.X), right, atol=1e-6)


@pytest.mark.parametrize(
    ("scales", "route"), [((-1, -1), Route.LBFGS), ((-2, -0.5), Route.LBFGS), ((-1, 0), Route.WIDE)]
)
def test_large_wide_data_is_reduced_only_if_passes_are_slow(scales, route, routes):
    """New rows show the directions that the training rows do not span, which only the ridge holds."""
    both = wide(0, 2, 1.0, scales, n=1500, p=2400)
    if route == Route.WIDE:
        both.X[:] = both.X.cumsum(axis=1)  # neighbours are then nearly collinear
    problem = both.rows(slice(1400))
    model, _ = problem.fit()
    assert routes[0][0] == Route.LBFGS
    assert (Route.WIDE in routes[0]) == (route == Route.WIDE)
    basis = np.linalg.qr(problem.X.T)[0]
    right = expit(exact(problem.X @ basis, problem.y).decision_function(both.X @ basis))
    assert_allclose(model.predict_proba(both.X)[:, 1], right, atol=1e-6)


def test_folds_that_reuse_hessians_have_the_right_scores():
    problem, folds = tall(0, 2, 4000, 130, 0.9), KFold(3)
    X, y = problem.X / problem.X.std(axis=0), problem.y
    model = fastlr.LogisticRegressionCV(cv=folds).fit(X, y)
    train, test = next(folds.split(X))
    right = [-log_loss(y[test], exact(X[train], y[train], C).predict_proba(X[test])) for C in model.Cs_[0]]
    assert_allclose(model.scores_[0, 0], right, atol=1e-4)


def test_adding_large_sums_as_they_come_changes_no_digit(monkeypatch, routes):
    problem = tall(0, 20, 4200, 100, 0.5, C=0.01)
    at_once = problem.fit()[0].coef_
    monkeypatch.setattr(dense_softmax, "_HELD_FLOATS", 0)
    assert_array_equal(problem.fit(n_jobs=1)[0].coef_, at_once)
    assert routes == [(Route.TRUNCATED_NEWTON,)] * 2
