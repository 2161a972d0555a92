"""Sparse fits without a penalty name every relation and all separation, and predict as well as any could."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastlr
from fastlr._data.local import data as local
from fastlr._data.local.design import Design
from fastlr._solvers import diagnose, plan
from fastlr._solvers.plan import Route
from tests.oracles import categories, optimum


def one_hot(*codes):
    codes = [np.unique(code, return_inverse=True)[1] for code in codes]
    return sparse.hstack([sparse.eye_array(code.max() + 1, format="csr")[code] for code in codes], "csr")


def long_tailed(seed, n, levels, classes=2):
    random = np.random.default_rng(seed)
    X = one_hot(*((levels ** random.random((3, n))).astype(int)))
    return X, (X @ random.normal(size=(X.shape[1], classes)) / 2 + random.gumbel(size=(n, classes))).argmax(axis=1)


def solved(X, y, *rest, **options):
    """The model, its solver's solution and the kinds of warning."""
    model = fastlr.LogisticRegression(np.inf, **options)
    solution, warned = categories.recorded(model.fit, X, y, *rest)
    return model, solution, warned


@pytest.mark.parametrize("seed", range(40))
def test_trial(seed):
    categories.trial(seed)


@pytest.mark.parametrize("order", ["children first", "parents first", "shuffled"])
def test_every_nested_level_is_named_among_many_columns(order):
    random = np.random.default_rng(0)
    child, other = (20_000 ** random.random(40_000)).astype(int), random.integers(5, size=40_000)
    parent, y = random.integers(300, size=20_000)[child], 1 * (random.random(child.size) < 0.3)
    X = one_hot(parent, child, other) if order == "parents first" else one_hot(child, parent, other)
    X = X[:, random.permutation(X.shape[1])] if order == "shuffled" else X
    model, solution, warned = solved(X, y)
    assert X.shape[1] > 4000
    assert warned == {fastlr.CollinearityWarning, fastlr.SeparationWarning}
    assert len(solution.dependent) == np.unique(parent).size + 2
    assert not model.coef_[:, list(solution.dependent)].any()
    # With every level's events fitted, no fit has less loss.
    assert_allclose(X.T @ model.predict_proba(X)[:, 1] / X.sum(axis=0), X.T @ y / X.sum(axis=0), atol=1e-7)
    events, sizes = (X.T @ each for each in (y, np.ones(y.size)))
    pure = np.flatnonzero((events == 0) | (events == sizes))
    assert set(pure) <= set(solution.blamed)


def many_numbers():
    random, n, p = np.random.default_rng(0), 30_000, 4200
    X = sparse.random_array((n, p), density=10 / p, format="csr", rng=random, data_sampler=random.standard_normal)
    return random, X, 1 * (random.random(n) < 0.5)


def test_a_relation_among_all_of_many_columns_is_named():
    random, X, y = many_numbers()
    X = sparse.hstack([X, (X @ random.uniform(1, 2, X.shape[1]))[:, None]], "csr")
    model, solution, warned = solved(X, y)
    assert warned == {fastlr.CollinearityWarning}
    assert solution.dependent == {4200: list(range(4200))}
    assert optimum.newton_step(optimum.Problem(X[:, :-1], y), without_last(model)) < 1e-6


def without_last(model):
    assert not model.coef_[:, -1].any()
    model.coef_ = model.coef_[:, :-1]
    return model


def test_separation_that_needs_all_of_many_columns_is_named():
    random, X, y = many_numbers()
    last = X @ random.uniform(1, 2, X.shape[1])
    last[:3] += 2 * y[:3] - 1
    X = sparse.hstack([X, last[:, None]], "csr")
    model, solution, warned = solved(X, y)
    assert warned == {fastlr.SeparationWarning}
    assert solution.blamed == list(range(4201))
    assert_allclose(model.predict_proba(X[:3])[:, 1], y[:3], atol=1e-8)


def test_collinearity_is_named_beside_separation_in_dense_columns_with_many_classes():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1500, 90)), np.arange(1500) % 50
    X[:, 0], X[:, -1] = y == 3, X[:, 1:-1].sum(axis=1)
    model, solution, warned = solved(X, y)
    assert warned == {fastlr.CollinearityWarning, fastlr.SeparationWarning}
    assert solution.dependent == {89: list(range(1, 89))}
    assert not model.coef_[:, -1].any()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_estimator_agrees_with_the_dense_route(classes, intercept):
    X, y = long_tailed(0, 2000, 60, classes)
    weights = np.random.default_rng(0).integers(3, size=y.size) * 1.0
    model, solution, warned = solved(sparse.csc_array(X, dtype=np.float32), y, weights, fit_intercept=intercept)
    dense, reference, expected = solved(X.toarray(), y, weights, fit_intercept=intercept)
    assert solution.route == (Route.UNPENALISED,) != reference.route
    assert (warned, solution.dependent) == (expected, reference.dependent)
    assert_allclose(model.predict_proba(X[weights > 0]), dense.predict_proba(X[weights > 0]), atol=1e-6)


@pytest.mark.parametrize(("classes", "trials"), [(2, None), (2, 3), (3, None)])
def test_logit_agrees_with_the_dense_route(classes, trials):
    X, y = long_tailed(1, 2000, 80, classes)
    options = {"offset": np.zeros((y.size, 3)) if classes == 3 else np.linspace(-1, 1, y.size)}
    if trials:
        y, options["trials"] = y * np.random.default_rng(0).integers(1, 4, y.size), np.full(y.size, trials)
    with warnings.catch_warnings(action="ignore"):
        found, dense = (fastlr.logit(each, y, **options) for each in (X, X.toarray()))
    assert found.n_separated == dense.n_separated
    assert found.infinite_terms == dense.infinite_terms != []
    finite = np.isfinite(dense.coef)
    assert_array_equal(np.isfinite(found.coef), finite)
    assert_allclose(np.asarray(found.coef)[finite], np.asarray(dense.coef)[finite], atol=1e-7)
    assert_allclose(found.std_err, dense.std_err, rtol=1e-6)


def test_running_out_of_steps_is_reported():
    _, X, y = many_numbers()
    model, _, warned = solved(X, y, max_iter=2)
    assert (model.n_iter_, model.converged_) == (2, False)
    assert [issubclass(kind, fastlr.ConvergenceWarning) for kind in warned] == [True]


@pytest.mark.parametrize("gap", [0, 1e-9])
def test_the_triangle_of_sparse_rows_keeps_a_near_relation_apart_from_an_exact_one(gap, monkeypatch):
    X, y = long_tailed(2, 3000, 100)
    X = sparse.hstack([X, X[:, [0]] / 3 + X[:, [7]] * 0.7 + gap * sparse.eye_array(3000, 1)], "csr")
    rows = np.column_stack([X.toarray(), np.ones(3000)])
    if not gap:
        monkeypatch.setattr(local, "stacked_triangle", None)  # so that a QR of the rows would fail
    triangle = local.LocalData(Design(X), 1.0 * y, intercept=True).triangle()
    assert_allclose(triangle.T @ triangle, rows.T @ rows, atol=1e-9)
    dependent = diagnose.dependent_columns(triangle, None, True)
    assert dependent.get(X.shape[1] - 1) == (None if gap else [0, 7])
    assert len(dependent) == rows.shape[1] - np.linalg.matrix_rank(rows, 1e-11)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("outlier", [1e7, 1e9])
def test_an_outlier_beside_a_separated_level_hides_no_slope(outlier, classes):
    random, n = np.random.default_rng(0), 12_000
    level, x = random.integers(600 // classes, size=n), random.normal(size=n) * (random.random(n) < 0.5)
    y = (x[:, None] * np.arange(classes) + random.gumbel(size=(n, classes))).argmax(axis=1) * (level != 3)
    row = np.flatnonzero(y == classes - 1)[0]
    x[row] = outlier  # the other rows' slope makes this one certain, so it changes nothing
    X, others = sparse.hstack([one_hot(level)[:, 1:], x[:, None]], "csr"), np.arange(n) != row
    model, solution, warned = solved(X, y)
    assert Route.UNPENALISED in solution.route
    assert warned == {fastlr.SeparationWarning}
    assert_allclose(model.predict_proba(X), solved(X[others], y[others])[0].predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("spread", [1e4, 1e5])
@pytest.mark.parametrize("seed", range(3))
def test_timestamps_within_one_level(seed, spread):
    random, n = np.random.default_rng(seed), 4000
    level, times, y = random.integers(60, size=n), spread * random.normal(size=n), random.integers(2, size=n)
    chances = []
    for origin in 0, 1.7e9:  # the level's own coefficient takes up the origin
        X = sparse.hstack([one_hot(level)[:, 1:], ((level == 7) * (origin + times))[:, None]], "csr")
        with plan.without(Route.COMPILED, Route.NEWTON):
            model, solution, warned = solved(X, y)
        assert not warned
        assert solution.route == (Route.UNPENALISED,)
        chances.append(model.predict_proba(X))
    assert_allclose(*chances, atol=1e-6)
