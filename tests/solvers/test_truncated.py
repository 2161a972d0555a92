"""Truncated Newton reaches the optimum, on small problems that it is made to take and on those that it is meant for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model

import fastlr
from fastlr._solvers import plan
from fastlr._solvers.plan import Route
from fastlr._solvers.truncated.dense_softmax import DenseSoftmax
from fastlr._solvers.truncated.sparse_softmax import SparseSoftmax
from tests.oracles import optimum
from tests.oracles.documents import documents
from tests.oracles.optimum import Problem
from tests.oracles.routes import ROUTES


def embeddings(n, p, classes, dtype=np.float32):
    random = np.random.default_rng(0)
    y = np.r_[np.arange(classes), random.integers(classes, size=n - classes)]
    X = (0.5 * random.normal(size=(classes, p))[y] + random.normal(size=(n, p)) + 1) / (1 + np.arange(p) / 5)
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(dtype), y


def clicks(n, classes):
    """One-hot categories with long tails, of which the first is nested in the second, among many empty columns."""
    random = np.random.default_rng(0)
    child = (6000 ** random.random(n)).astype(int)
    codes = np.column_stack([child, 6000 + random.integers(300, size=6000)[child], 6300 + random.integers(7, size=n)])
    X = sparse.csr_array((np.ones(codes.size), 9 * codes.ravel(), np.arange(n + 1) * 3), (n, 60_000))
    return X, (0.5 * (X @ random.normal(size=(60_000, classes))) + random.gumbel(size=(n, classes))).argmax(axis=1)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("route", [name for name in ROUTES if name.startswith("text") or name == "rare_dummies_large"])
def test_awkward_problems(route, classes, routes):
    problem = ROUTES[route](2, classes)
    with plan.without(Route.COMPILED, Route.WIDE, Route.DUAL, Route.LBFGS):
        optimum.check(problem, *problem.fit())
    assert routes[-1][0] is Route.TRUNCATED_NEWTON


@pytest.mark.parametrize("C", [0.01, 1, 1e4])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csc_array])
def test_many_classes(form, C, routes):
    X, y = embeddings(1500, 37, 41)
    problem = Problem(form(X), y, C)
    optimum.check(problem, *problem.fit())
    assert routes == [(Route.TRUNCATED_NEWTON,)]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_weights_and_offsets(form, intercept, routes):
    (X, y), random = embeddings(900, 20, 17, np.float64), np.random.default_rng(1)
    weights = 10 ** random.uniform(-2, 2, 900) * ((np.arange(900) < 17) | (random.random(900) < 0.8))
    problem = Problem(form(X), y, 10.0, intercept=intercept, weights=weights, offset=3 * random.normal(size=(900, 17)))
    optimum.check(problem, *problem.fit())
    assert routes == [(Route.TRUNCATED_NEWTON,)]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("C", [0.01, 1, 1e4])
def test_nested_categories_converge(classes, C, routes):
    problem = Problem(*clicks(4000, classes), C)
    model, caught = problem.fit()
    optimum.check(problem, model, caught)
    assert model.n_iter_[0] < 150
    assert not model.coef_[:, problem.X.sum(axis=0) == 0].any()
    assert C < 100 or routes[-1][-1] is Route.TRUNCATED_NEWTON


@pytest.mark.parametrize("C", [0.01, 100])
def test_hashed_keys_start_on_this_route(C, routes):
    X, y = clicks(20_000, 2)
    hashes = np.random.default_rng(0).integers(2**16, size=60_000)
    problem = Problem(sparse.csr_array((X.data, hashes[X.indices], X.indptr), (20_000, 2**16)), y, C)
    optimum.check(problem, *problem.fit())
    assert routes == [(Route.TRUNCATED_NEWTON,)]


def test_new_rows_with_more_parameters_than_rows_but_fewer_columns(routes):
    X, random = documents(6000, 1400, 2, 15)[0], np.random.default_rng(0)
    y = (10 * X[:3000] @ random.normal(size=(1400, 4)) + random.gumbel(size=(3000, 4))).argmax(1)
    model = fastlr.LogisticRegression(1e4).fit(X[:3000], y)
    assert routes == [(Route.TRUNCATED_NEWTON,)]
    right = linear_model.LogisticRegression(C=1e4, solver="newton-cg", tol=1e-14, max_iter=1000).fit(X[:3000], y)
    assert_allclose(model.predict_proba(X), right.predict_proba(X), rtol=0, atol=2e-6)


@pytest.mark.parametrize("classes", [40, 60, 77])
def test_many_classes_under_a_strong_ridge_take_few_steps(classes, routes):
    """All rows then have nearly the same probabilities, and must not all draw their classes at the same intervals."""
    random = np.random.default_rng(0)
    y = random.choice(classes, 3000, p=random.dirichlet(np.full(classes, 20)))
    problem = Problem((random.normal(size=(3000, 30)) + random.normal(size=(classes, 30))[y] + 1) / 8, y, 1e-3)
    model, caught = problem.fit()
    optimum.check(problem, model, caught)
    assert routes[0] == (Route.TRUNCATED_NEWTON,)
    assert model.n_iter_[0] <= 7


def test_words_in_many_classes_take_few_products(monkeypatch):
    products, product = [], SparseSoftmax.product
    monkeypatch.setattr(SparseSoftmax, "product", lambda *arguments: products.append(1) or product(*arguments))
    problem = Problem(*documents(2000, 8000, 20), 10.0)
    optimum.check(problem, *problem.fit())
    assert 0 < len(products) < 40


@pytest.mark.parametrize(("scale", "weight"), [(1e-25, 1), (1e-15, 1), (1, 1e-30), (1e22, 1), (1, 1e30)])
def test_the_units_of_words_and_weights_change_nothing(scale, weight, routes):
    X, y = documents(600, 150, 9, 6)
    X = sparse.hstack([X, 1e5 * (np.arange(600) > 2)[:, None] + np.sin(np.arange(600))[:, None]], "csr")
    model, caught = Problem(X * scale, y, 1 / (scale**2 * weight), np.full(600, weight)).fit()
    assert routes == [(Route.TRUNCATED_NEWTON,)]
    model.coef_ *= scale
    optimum.check(Problem(X, y, 1.0), model, caught)


@pytest.mark.parametrize("classes", [2, 5])
def test_merged_columns_keep_their_own_penalties(classes):
    """A column may have only one row that counts, and also a stored zero or a row without weight."""
    random = np.random.default_rng(0)
    X, y = sparse.random_array((300, 60_000), density=2e-4, format="csr", rng=0), np.arange(300) % classes
    factors, weights = 10 ** random.uniform(-1, 1, 60_000), 1.0 * (np.arange(300) % 7 > 0)
    X = sparse.csr_array((np.r_[0, X.data], np.r_[X.indices[-1], X.indices], np.r_[0, 0, X.indptr[2:] + 1]), X.shape)
    model = fastlr.LogisticRegression(5, penalty_factor=factors).fit(X, y, weights)
    residuals = (model.predict_proba(X) - np.eye(classes)[y])[:, -len(model.coef_) :] * weights[:, None]
    assert_allclose(model.coef_, -5 * (residuals.T @ X) / factors, atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_path_shares_its_copies_and_equals_single_fits(form):
    X, y = embeddings(800, 30, 20)
    path = fastlr.logistic_path(form(X), y, Cs=[0.01, 0.1, 1, 30, 1000], l1_ratio=0, standardize=False)
    for C, chances in zip(path.Cs, path.predict_proba(X), strict=True):
        assert_allclose(chances, fastlr.LogisticRegression(C, tol=1e-9).fit(X, y).predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_number_of_threads_changes_no_digit(form):
    X, y = embeddings(5000, 100, 30)
    models = [fastlr.LogisticRegression(n_jobs=jobs).fit(form(X), y) for jobs in (1, 2)]
    assert_array_equal(models[0].coef_, models[1].coef_)


@pytest.mark.parametrize("weight", [0, 1])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_nan_is_located(form, weight):
    X, y = embeddings(900, 40, 20)
    X[800, 7] = np.nan
    with pytest.raises(ValueError, match="NaN at row 800, column 7"):
        fastlr.LogisticRegression().fit(form(X), y, np.where(np.arange(900) == 800, weight, 1))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_weight_that_float32_cannot_hold(form, routes):
    X, y = embeddings(1500, 100, 17)
    problem = Problem(form(X), y, 100.0, weights=np.where(np.arange(1500) == 50, 1e-60, 1))
    optimum.check(problem, *problem.fit())
    assert routes == [(Route.TRUNCATED_NEWTON,)]


def test_a_failed_hessian_product_is_not_convergence(monkeypatch, routes):
    X, y = embeddings(900, 20, 17)
    model = fastlr.LogisticRegression(10, warm_start=True).fit(X, y)
    monkeypatch.setattr(DenseSoftmax, "product", lambda self, vector: (np.nan * vector, 0.0))
    model.set_params(C=10.005).fit(X, y)
    assert routes[-1][0] is Route.TRUNCATED_NEWTON
    assert optimum.newton_step(Problem(X, y, 10.005), model) < 2e-6


@pytest.mark.parametrize("intercept", [True, False])
def test_offsets_that_leave_no_loss(intercept):
    X, y = embeddings(900, 20, 17)
    model = fastlr.LogisticRegression(fit_intercept=intercept).fit(X, y, offset=1000 * np.eye(17)[y])
    assert_allclose(model.coef_, 0, atol=1e-12)


def test_a_lone_entry_whose_square_underflows():
    X, y = clicks(1000, 2)
    tiny = sparse.csr_array(([1e-170], ([np.flatnonzero(X @ (X.sum(axis=0) == 1) == 0)[0]], [1])), X.shape)
    models = [fastlr.LogisticRegression().fit(each, y) for each in (X, X + tiny)]
    assert_allclose(models[1].coef_, models[0].coef_, atol=1e-5)


def test_a_sparse_entry_whose_square_overflows_is_refused():
    X, y = clicks(4000, 20)
    X.data[2] = 1e200
    with pytest.raises(ValueError, match="products overflow"):
        fastlr.LogisticRegression().fit(X, y)
