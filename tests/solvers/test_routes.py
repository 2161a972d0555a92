"""Each large-data route reaches the optimum, or says why there is none."""

import functools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model

import fastlr
from fastlr._solvers.plan import Route
from tests.oracles import optimum
from tests.oracles.hard_cases import named
from tests.oracles.kinds import Draw
from tests.oracles.optimum import Problem
from tests.oracles.routes import ROUTES, wide

# The problems that were shaped for one route in particular.
STAGES = {
    ("tall_ridge", 2): (Route.LBFGS,),
    ("tall_ridge", 3): (Route.LBFGS,),
    ("tall_unpenalised", 2): (Route.LBFGS, Route.NEWTON),
    ("tall_many_columns", 3): (Route.TRUNCATED_NEWTON,),
    ("rare_dummies_separated", 3): (Route.LBFGS, Route.NEWTON),
    ("text_plain", 2): (Route.DUAL,),
    ("text_plain", 3): (Route.TRUNCATED_NEWTON,),
    ("text_weak", 2): (Route.DUAL, Route.LBFGS, Route.TRUNCATED_NEWTON),
    ("wide_plain", 2): (Route.WIDE, Route.COMPILED),
    ("wide_plain", 3): (Route.WIDE, Route.LBFGS),
    ("wide_unscaled", 2): (Route.WIDE, Route.NEWTON),
}

each_number_of_classes = pytest.mark.parametrize("classes", [2, 3])


@each_number_of_classes
@pytest.mark.parametrize("route", ROUTES)
def test_route(route, classes, routes):
    problem = ROUTES[route](1, classes)
    optimum.check(problem, *problem.fit())
    if expected := STAGES.get((route, classes)):
        assert routes == [expected]


@each_number_of_classes
@pytest.mark.parametrize("route", ["tall_ridge", "tall_many_columns", "text_unscaled", "wide_plain"])
def test_the_number_of_threads_changes_no_digit(route, classes):
    problem, threads = ROUTES[route](0, classes), fastlr.get_num_threads()
    fastlr.set_num_threads(5)
    try:
        models = [problem.fit(n_jobs=jobs)[0] for jobs in (1, 2, -1)]
        chances = [model.predict_proba(problem.X) for model in models]
    finally:
        fastlr.set_num_threads(threads)
    for other in chances[1:]:
        assert_array_equal(other, chances[0])


@each_number_of_classes
@pytest.mark.parametrize("scales", [(0, 0), (-9, 9)])
@pytest.mark.parametrize("spread", [0, 6])
@pytest.mark.parametrize("seed", range(3))
def test_wide_data_without_a_penalty_fits_every_distinct_row(classes, scales, spread, seed):
    problem = wide(seed, classes, np.inf, scales, twins=True, weigh=lambda d: d.power(0, spread, d.n))
    model, caught = problem.fit()
    assert [type(warning) for warning in caught] == [fastlr.CollinearityWarning, fastlr.SeparationWarning]
    same = (problem.X[:, :1] == problem.X[:, 0]) * problem.weights
    shares = same @ np.eye(classes)[problem.y] / same.sum(axis=1, keepdims=True)
    assert_allclose(model.predict_proba(problem.X), shares, atol=1e-6)


@functools.cache
def many_parameters():
    """Too many for a Hessian, with rows enough that the optimum exists."""
    d, p, per_row = Draw(0, 30_000), 4100, 12
    rows = np.arange(d.n * per_row) // per_row
    X = sparse.csr_array((d.random.standard_normal(rows.size), (rows, d.random.integers(p, size=rows.size))), (d.n, p))
    return d, X, d.labels(d.scores(X, 5.0))


def test_many_parameters_without_a_penalty():
    problem = Problem(*many_parameters()[1:])
    optimum.check(problem, *problem.fit())


def test_collinearity_is_named_among_many_parameters():
    d, X, y = many_parameters()
    problem = Problem(sparse.hstack([d.dummies(3).T, X], "csr"), y, dependent=(0, 1, 2))
    model, caught = problem.fit()
    optimum.check(problem, model, caught)
    assert model.coef_[0, 2] == 0


@pytest.mark.parametrize("rare_level", ["own column", "reference"])
def test_separation_is_named_among_many_parameters(rare_level):
    d, X, y = many_parameters()
    rare = np.arange(d.n) % 6000 == 7
    levels = rare[:, None] if rare_level == "own column" else d.dummies(3).T * ~rare[:, None]
    problem = Problem(sparse.hstack([1.0 * levels, X], "csr"), y | rare)
    model, caught = problem.fit()
    assert [type(warning) for warning in caught] == [fastlr.SeparationWarning]
    assert named(caught[0]) == set(range(levels.shape[1]))
    assert (model.predict_proba(problem.X[rare])[:, 1] > 1 - 1e-6).all()


@pytest.mark.parametrize("seed", [287, 352, 480, 763, 834])
def test_rare_dummies_do_not_end_a_fit_early(seed):
    """Draws on which an error hid from the stopping rule, and left probabilities off by up to 6e-6."""
    r = np.random.default_rng(seed)
    n, p, classes = int(10 ** r.uniform(3.3, 5.2)), int(10 ** r.uniform(0.5, 2.2)), r.choice([2, 2, 2, 3, 7])
    C, X = 10 ** r.uniform(-4, 3), r.standard_t(r.choice([3, 30]), size=(n, p))
    X[:, 1:] += r.choice([0, 1, 5]) * X[:, :1]
    dummies = int(r.choice([0, 0.5, 0.95]) * p)
    X[:, :dummies] = r.random((n, dummies)) < 10 ** r.uniform(-3.5, -1, dummies)
    scores = X @ r.normal(size=(p, classes))
    scores = scores / scores.std() * r.choice([0.5, 2, 8]) + r.gumbel(size=scores.shape)
    y = (scores + r.normal(size=classes) * r.choice([0, 2])).argmax(axis=1)
    X[:, dummies:] = (X[:, dummies:] + r.normal(size=p - dummies) * 5) * 10 ** r.uniform(-2, 3, p - dummies)
    weights = r.exponential(size=n) if r.random() < 0.3 else None
    with warnings.catch_warnings(action="ignore"):
        exact = linear_model.LogisticRegression(C=C, solver="newton-cholesky", tol=1e-13).fit(X, y, weights)
    found = fastlr.LogisticRegression(C).fit(X, y, weights)
    assert np.abs(found.predict_proba(X) - exact.predict_proba(X)).max() < 1e-6


def spread_columns(n, p, decades):
    """Dense columns with a long tail of principal axes, as embeddings have, in units that span so many `decades`."""
    r = np.random.default_rng(1)
    X = (r.standard_normal((n, 600)) / np.arange(1, 601) ** 0.5) @ r.standard_normal((600, p))
    scores = X @ r.standard_normal(p)
    return Problem(X * 10 ** r.uniform(0, decades, p), 1 * (2 * scores / scores.std() > r.logistic(size=n)), 1.0)


def largest_gradient(problem, model):
    """Of the objective, over the length of its column."""
    residuals = optimum.probabilities(problem, model)[:, 1] - problem.y
    slopes = (residuals @ problem.X + model.coef_[0] / problem.C) / np.linalg.norm(problem.X, axis=0)
    return max(np.abs(slopes).max(), abs(residuals.mean()))


def test_a_dense_ridge_fit_has_a_hessian_beyond_4000_columns(routes):
    problem = spread_columns(2800, 4100, 1)
    model, caught = problem.fit()
    assert not caught
    assert Route.TRUNCATED_NEWTON not in routes[0]
    assert largest_gradient(problem, model) < 1e-8


def test_waiting_for_a_dear_hessian_does_not_use_up_max_iter():
    problem = spread_columns(2000, 1500, 3)
    model, caught = problem.fit(max_iter=60)
    assert not caught
    assert largest_gradient(problem, model) < 1e-8
