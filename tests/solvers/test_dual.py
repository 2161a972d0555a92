"""Coordinate ascent on the dual reaches the optimum of wide sparse data, or hands over to a route that does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

import fastlr
from fastlr._solvers import plan
from fastlr._solvers.plan import Route
from tests.oracles import optimum
from tests.oracles.documents import documents
from tests.oracles.optimum import Problem

N = 1500


def exact(X, y, C):
    return linear_model.LogisticRegression(C=C, solver="newton-cg", tol=1e-13, max_iter=1000).fit(X, y)


@pytest.mark.parametrize("C", [1, 30, 1e4, 1e7])
def test_new_rows_are_predicted_as_at_the_optimum(C, routes):
    """They show the directions that only the ridge holds."""
    X, y = documents(2 * N, 20_000, 2)
    model = fastlr.LogisticRegression(C).fit(X[:N], y[:N])
    assert routes == [(Route.DUAL,)]
    assert_allclose(model.predict_proba(X), exact(X[:N], y[:N], C).predict_proba(X), atol=2e-6)
    objective = model.loss(X[:N], y[:N]) + np.square(model.coef_).sum() / (2 * C * N)
    assert_allclose(model.loss_curve_, [objective])


@pytest.mark.parametrize("route", [Route.DUAL, Route.TRUNCATED_NEWTON])
def test_new_rows_of_uneven_lengths(route, routes):
    """The fitted rows are all but certain, so they settle long before the slopes do."""
    (X, y), random = documents(2 * N, 20_000, 2, 80), np.random.default_rng(0)
    X = sparse.diags_array(10 ** random.uniform(-2, 1, 2 * N)) @ X.sign()
    y = y[:N] ^ (random.random(N) < 0.2)
    model = fastlr.LogisticRegression(600, fit_intercept=False)
    with plan.without(*{Route.DUAL, Route.LBFGS} - {route}):
        model.fit(X[:N], y)
    assert routes == [(route,)]
    right = linear_model.LogisticRegression(C=600, fit_intercept=False, solver="newton-cg", tol=1e-15, max_iter=1000)
    assert_allclose(model.predict_proba(X), right.fit(X[:N], y).predict_proba(X), rtol=0, atol=2e-6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("dtype", "index"), [(np.float64, np.int32), (np.float32, np.int64)])
def test_weights_offsets_and_empty_rows(dtype, index, intercept, routes):
    (X, y), random = documents(N, 20_000, 2), np.random.default_rng(1)
    X = X[np.arange(N)].astype(dtype)
    X.data[: X.indptr[5]] = 0
    X.eliminate_zeros()
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    weights = 10 ** random.uniform(-1, 1, N) * (random.random(N) < 0.8)
    problem = Problem(X, y, 3.0, weights, 2 * random.normal(size=N), intercept)
    optimum.check(problem, *problem.fit())
    assert routes == [(Route.DUAL,)]


def test_a_rare_class(routes):
    problem = Problem(documents(N, 20_000, 2)[0], 1 * (np.arange(N) < 3), 10.0)
    optimum.check(problem, *problem.fit())
    assert routes[0][0] is Route.DUAL


def test_entries_that_are_stored_twice(routes):
    X, y = documents(N, 20_000, 2)
    problem = Problem(X, y, 100.0)
    parts = sparse.csr_array((X.data.repeat(4) / 4, X.indices.repeat(4), 4 * X.indptr), X.shape)
    optimum.check(problem, *problem.fit(lambda _: parts))


def test_twin_rows_with_other_labels_are_handed_over(routes):
    X, y = documents(N, 20_000, 2)
    problem = Problem(sparse.vstack([X, X[:300]], "csr"), np.append(y, 1 - y[:300]), 1e4)
    optimum.check(problem, *problem.fit())
    assert routes[0][0] is Route.DUAL
    assert routes[0][-1] is not Route.DUAL


@pytest.mark.parametrize("weight", [0, 1])
def test_a_nan_is_located(weight):
    X, y = documents(N, 20_000, 2)
    X.data[X.indptr[800]] = np.nan
    with pytest.raises(ValueError, match="NaN at row 800"):
        fastlr.LogisticRegression(10).fit(X, y, np.where(np.arange(N) == 800, weight, 1))


@pytest.mark.parametrize("intercept", [True, False])
def test_offsets_that_leave_no_loss(intercept):
    X, y = documents(N, 20_000, 2)
    model = fastlr.LogisticRegression(10, fit_intercept=intercept).fit(X, y, offset=2000.0 * y - 1000)
    assert_allclose(model.coef_, 0, atol=1e-12)


def test_too_few_steps_are_warned_of():
    with pytest.warns(fastlr.ConvergenceWarning):
        assert fastlr.LogisticRegression(10, max_iter=3).fit(*documents(N, 20_000, 2)).n_iter_ == 3


def test_a_search_has_the_right_scores_and_path_on_any_threads():
    (X, y), folds = documents(N, 20_000, 2), KFold(3)
    y = y ^ (np.arange(N) % 7 == 0)
    one, two = (fastlr.LogisticRegressionCV(cv=folds, n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    assert_array_equal(one.scores_, two.scores_)
    assert_array_equal(one.coef_, two.coef_)
    train, test = next(folds.split(X))
    for C, score, chances in zip(one.Cs_[0], one.scores_[0, 0], one.path_.predict_proba(X), strict=True):
        assert score == pytest.approx(-log_loss(y[test], exact(X[train], y[train], C).predict_proba(X[test])), abs=5e-4)
        assert_allclose(chances, exact(X, y, C).predict_proba(X), atol=2e-6)
