"""`LogisticRegression` with an L1 penalty, penalty factors and bounds."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer

import fastlr
from fastlr import LogisticRegression
from fastlr._solvers import plan
from tests.oracles import hard_cases
from tests.oracles.lasso import problem, violation


def lasso(C=1.0, **options):
    return LogisticRegression(C, l1_ratio=1, **options)


def assert_optimal(model, X, y, weights=None, offset=None):
    factors = 1.0 if model.penalty_factor is None else model.penalty_factor
    options = {"weights": weights, "offset": offset, "factors": factors, "bounds": model.bounds}
    assert model.converged_
    assert (
        violation(X, y, model.coef_, model.intercept_, model.C, model.l1_ratio, **options, ones=model.fit_intercept)
        < 1e-6
    )


@given(
    shape=st.sampled_from([(12, 3), (30, 150), (200, 1), (300, 25), (150, 400)]),
    classes=st.sampled_from([2, 3, 4]),
    density=st.sampled_from([None, 0.2]),
    C=st.sampled_from([0.01, 0.3, 20.0]),
    l1_ratio=st.sampled_from([1.0, 0.5, 0.0]),
    bounds=st.sampled_from([None, (0, np.inf), (-0.3, 0.2), (0.001, 1)]),
    extras=st.sets(st.sampled_from(["weights", "offset", "factors", "no intercept"])),
)
def test_fits_meet_the_optimality_conditions(shape, classes, density, C, l1_ratio, bounds, extras):
    (n, p), random = shape, np.random.default_rng(0)
    X, y = problem(n, p, classes, density=density)
    weights = random.exponential(size=n) * (np.arange(n) % 7 < 6) if "weights" in extras else None
    offset = random.normal(size=(n, classes) if classes > 2 else n) if "offset" in extras else None
    factors = random.uniform(0.2, 3, p) if "factors" in extras else None
    options = {"penalty_factor": factors, "bounds": bounds, "fit_intercept": "no intercept" not in extras}
    assert_optimal(
        LogisticRegression(C, l1_ratio=l1_ratio, **options).fit(X, y, weights, offset), X, y, weights, offset
    )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [1, 0.4])
def test_the_objective_and_the_zeros_are_scikit_learns(classes, l1_ratio):
    X, y = problem(200, 20, classes)
    ours = LogisticRegression(0.1, l1_ratio=l1_ratio).fit(X, y)
    options = {"solver": "saga", "tol": 1e-10, "max_iter": 100_000, "random_state": 0}
    theirs = linear_model.LogisticRegression(C=0.1, l1_ratio=l1_ratio, **options).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert 0 < np.count_nonzero(ours.coef_) < ours.coef_.size


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("bounds", [None, (-0.2, 0.3)])
def test_the_route_without_a_hessian_finds_the_same_optimum(classes, bounds, routes):
    X, y = problem(600, 300, classes, density=0.1)
    expected = LogisticRegression(0.5, l1_ratio=0.9, bounds=bounds).fit(X, y)
    with plan.without(plan.Route.PROXIMAL_NEWTON):
        model = LogisticRegression(0.5, l1_ratio=0.9, bounds=bounds).fit(X, y)
    assert_optimal(model, X, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=2e-6)
    assert_array_equal(model.coef_ == 0, expected.coef_ == 0)
    assert routes[1] == (plan.Route.PROXIMAL_LBFGS,)


def test_a_column_that_matters_only_beside_another_is_not_screened_out():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 3000))
    y = (X[:, 0] > 0.3 * random.logistic(size=300)).astype(int)
    X[:, -1] -= np.polyval(np.polyfit(y, X[:, -1], 1), y)  # no pull at all at the start
    X[:, 0] = 3 * (X[:, 0] + X[:, -1])
    model = lasso(0.1).fit(X, y)
    assert_optimal(model, X, y)
    assert model.coef_[0, -1] < -0.5


@pytest.mark.parametrize("C", [0.01, 1, 1e4])
def test_unscaled_and_duplicated_columns_converge(C):
    X, y = load_breast_cancer(return_X_y=True)
    plain = lasso(C).fit(X, y)
    doubled = np.c_[X, X, -X[:, :5], np.full(len(y), 7.0), np.zeros(len(y))]
    model = lasso(C).fit(doubled, y)
    assert_optimal(plain, X, y)
    assert_optimal(model, doubled, y)
    assert_allclose(model.predict_proba(doubled), plain.predict_proba(X), atol=1e-6)
    assert_allclose(np.abs(model.coef_).sum(), np.abs(plain.coef_).sum(), rtol=1e-5)
    assert not model.coef_[0, -2:].any()


def test_of_two_columns_that_differ_only_in_scale_the_larger_takes_all():
    X, y = problem(300, 4)
    model = lasso().fit(np.c_[X, X * 1.0001], y)
    assert not model.coef_[0, :4].any()
    assert_allclose(model.coef_[:, 4:], lasso().fit(X * 1.0001, y).coef_, atol=1e-6)


@pytest.mark.parametrize("kind", hard_cases.KINDS)
@pytest.mark.parametrize("C", [1, 1e4])
def test_hard_cases(shared_data, kind, C):
    case = hard_cases.load(shared_data, kind)
    X, y, weights, offset = case["X"], case["y"], case["sample_weight"], case["offset"]
    model, exact = (lasso(C, tol=tol).fit(X, y, weights, offset) for tol in (1e-6, 1e-11))
    found, expected = (hard_cases.probabilities(case, fit.intercept_, fit.coef_[0]) for fit in (model, exact))
    assert np.abs(found - expected).max() < 1e-6
    rows = hard_cases.counted(case)
    assert_optimal(model, X[rows], y[rows].astype(int), *(v if v is None else v[rows] for v in (weights, offset)))


@pytest.mark.parametrize("convert", [np.asfortranarray, np.float32, np.int16, sparse.csc_matrix, pd.DataFrame])
def test_every_kind_of_X_gives_the_same_fit(convert):
    X, y = problem(200, 900)
    X = np.rint(3 * X)
    expected = fastlr.logistic_path(X, y, Cs=20, min_ratio=0.2)
    assert_allclose(fastlr.logistic_path(convert(X), y, Cs=20, min_ratio=0.2).coef, expected.coef, atol=1e-6)
    assert_allclose(lasso(expected.Cs[-1]).fit(convert(X), y).coef_[0], expected.coef[-1], atol=1e-6)


def test_tall_data_starts_from_a_sample_and_ends_at_the_optimum():
    X, y = problem(120_000, 20)
    X[:, 9] = np.arange(len(y)) % 9973 == 5  # too rare for a sample
    order = np.argsort(y)
    assert_optimal(lasso(3).fit(X[order], y[order]), X, y)


def test_weights_count_as_repeats():
    X, y = problem(60, 90)
    repeats = np.arange(60) % 4
    repeated = lasso().fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    X[repeats == 0] = 1e100
    assert_allclose(lasso().fit(X, y, repeats).coef_, repeated.coef_, atol=1e-5)


def test_a_warm_start_saves_steps_and_penalty_overrides_the_ratio():
    X, y = problem(400, 30)
    model = LogisticRegression(penalty="l1", warm_start=True)
    cold = model.fit(X, y).n_iter_[0]
    assert model.fit(X, y).n_iter_[0] < cold
    assert_allclose(model.coef_, lasso().fit(X, y).coef_, atol=1e-6)
    assert_allclose(model.loss_curve_[-1], model.loss(X, y) + np.abs(model.coef_).sum() / len(y))


def test_bounds_hold_exactly_and_idle_ones_change_nothing():
    X, y = problem(300, 4)
    free = LogisticRegression(np.inf).fit(X, y).coef_[0]
    assert_array_equal(LogisticRegression(np.inf, bounds=(-99, None)).fit(X, y).coef_[0], free)
    lower, upper = [free[0] + 1, None, 0.7, None], [None, free[1] - 0.3, 0.7, None]
    model = LogisticRegression(np.inf, bounds=(lower, upper)).fit(X, y)
    assert model.coef_[0, :3].tolist() == [lower[0], upper[1], 0.7]
    rest = LogisticRegression(np.inf).fit(X[:, 3:], y, offset=X[:, :3] @ model.coef_[0, :3])
    assert_allclose(model.coef_[0, 3], rest.coef_[0, 0], atol=1e-6)


def test_each_class_may_have_its_own_bounds():
    X, y = problem(300, 4, 3)
    pinned = np.array([[0.0], [np.inf], [np.inf]]).repeat(4, axis=1)
    model = LogisticRegression(np.inf, bounds=(-pinned, pinned)).fit(X, y)
    assert not model.coef_[0].any()
    assert_allclose(model.predict_proba(X), LogisticRegression(np.inf).fit(X, y).predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_factor_of_zero_leaves_a_column_unpenalised(l1_ratio):
    X, y = problem(300, 4)
    model = LogisticRegression(1e-12, l1_ratio=l1_ratio, penalty_factor=[1, 0, 1, 0]).fit(X, y)
    assert_allclose(model.coef_[:, [1, 3]], LogisticRegression(np.inf).fit(X[:, [1, 3]], y).coef_, atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_unpenalised_columns_are_diagnosed(l1_ratio):
    X, y = problem(200, 4)
    model = LogisticRegression(l1_ratio=l1_ratio, penalty_factor=[1, 0, 1, 1, 0])
    with pytest.warns(fastlr.CollinearityWarning, match="column 4 is a combination of column 1.*penalty_factor"):
        model.fit(np.c_[X, 2 * X[:, 1]], y)
    assert model.coef_[0, 4] == 0
    rare = (y == 1) & (np.arange(200) < 30)
    with pytest.warns(fastlr.SeparationWarning, match="separated: column 4 predicts.*penalty_factor"):
        model.fit(np.c_[X, rare], y)
    rest = LogisticRegression(l1_ratio=l1_ratio, penalty_factor=[1, 0, 1, 1]).fit(X[~rare], y[~rare])
    assert not model.converged_
    assert_allclose(model.coef_[:, :4], rest.coef_, atol=1e-5)


def test_a_bound_stops_separation_only_on_its_own_side():
    X, y = problem(200, 3)
    X = np.c_[X, (y == 1) & (np.arange(200) < 30)]
    assert LogisticRegression(np.inf, bounds=(None, 4)).fit(X, y).coef_[0, 3] == 4
    with pytest.warns(fastlr.SeparationWarning, match="separated: column 3 predicts"):
        LogisticRegression(np.inf, bounds=(0, None)).fit(X, y)


def test_bounds_alone_on_more_columns_than_rows():
    X, y = problem(30, 200, correlation=0)
    assert_optimal(LogisticRegression(np.inf, bounds=(-0.01, 0.01)).fit(X, y), X, y)
    with pytest.warns(fastlr.SeparationWarning):
        assert LogisticRegression(np.inf, bounds=(0, None)).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("shape", [(200, 10), (100, 2000)])
def test_stopping_early_warns(shape):
    with pytest.warns(fastlr.ConvergenceWarning, match="max_iter=2 "):
        assert not lasso(max_iter=2).fit(*problem(*shape)).converged_


@pytest.mark.parametrize("shape", [(200, 10), (100, 2000)])
def test_nan_is_located(shape):
    X, y = problem(*shape)
    X[17, 9] = np.nan
    fits = (lasso().fit, fastlr.logistic_path, fastlr.LogisticRegressionCV([1, 2], standardize=True).fit)
    for fit in fits:
        with pytest.raises(ValueError, match="NaN at row 17, column 9"):
            fit(X, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (1, 0)}, "no value for column 0: its lower bound is 1 and its upper bound 0"),
        ({"bounds": ([0, 0, 3], 2)}, "no value for column 2"),
        ({"bounds": (np.inf, None)}, "no value for column 0"),
        ({"bounds": [(0, 1)] * 3}, r"must be a pair \(lower, upper\)"),
        ({"bounds": 1}, "must be a pair"),
        ({"bounds": ([0, 0], None)}, r"lower side of bounds has shape \(2,\)"),
        ({"bounds": (0, np.nan)}, "upper side of bounds contains NaN"),
        ({"penalty_factor": [1, -1, 1]}, "penalty_factor is -1 at position 1.*must not be negative"),
        ({"penalty_factor": [1, np.nan, 1]}, "penalty_factor contains NaN"),
        ({"penalty_factor": [1, np.inf, 1], "bounds": (1, 2)}, "holds column 1 at 0, which its bounds forbid"),
        ({"penalty_factor": [np.inf] * 3, "fit_intercept": False}, "leaves nothing to fit"),
        ({"penalty_factor": [1, 1]}, "needs 3 values, one for each column"),
        ({"l1_ratio": 1.5}, "l1_ratio must be from 0 to 1"),
        ({"l1_ratio": 1, "solver": "gd"}, "neither an L1 penalty nor bounds"),
    ],
)
def test_bad_arguments_are_named_and_leave_the_model_as_it_was(options, message):
    X, y = problem(50, 3)
    model = LogisticRegression().fit(X, y)
    coef = model.coef_
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X, y)
    assert model.coef_ is coef
