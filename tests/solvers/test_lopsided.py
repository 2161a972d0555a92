"""Rare events, rare levels, huge weights and wide offsets: the fit is right, or says that no optimum exists."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastlr
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._models.families import family_for
from fastlr._solvers import optimality
from fastlr._solvers.objective import Objective
from tests import unchanged
from tests.oracles import lopsided


@pytest.mark.parametrize("name", lopsided.TRIALS)
@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_trial(name, seed):
    lopsided.run(name, seed)


@pytest.mark.parametrize(
    ("name", "seed"),
    [("table_as_weights", 770), ("separation", 7), ("truncated_newton", 64), ("levels_with_offsets", 0)]
    + [("steep_crossed_levels", seed) for seed in (15, 76, 368, 437, 1186)],
)
def test_draws_that_need_care(name, seed):
    lopsided.run(name, seed)


@pytest.mark.parametrize(
    "fit",
    [
        fastlr.logit,
        lambda X, y: fastlr.logit_many(X, y[:, None]),
        lambda X, y: fastlr.logit_by(X, y, np.zeros(y.size)),
        lambda X, y: fastlr.scan(X, y),
        lambda X, y: fastlr.LogisticRegression(np.inf).fit(X, y),
        lambda X, y: fastlr.LogisticRegression(np.inf, bounds=(0, None)).fit(X, y),
    ],
)
@pytest.mark.parametrize("n", [10_000, 100_000])
def test_a_few_exposed_rows_with_a_rare_event_are_separated(fit, n):
    X, y = np.zeros((n, 1)), np.zeros(n)
    X[:3], y[:13] = 1, 1
    with pytest.warns(fastlr.SeparationWarning):
        fit(X, y)


def test_the_lasso_fits_a_rare_column_that_predicts_a_rare_event():
    model = fastlr.LogisticRegression(100, l1_ratio=1).fit([[0], [0], [1]], [0, 1, 1], [66318, 875, 5])
    assert_allclose(model.predict_proba([[1]])[0, 1], 1 - 1 / (5 * 100), atol=1e-6)


@pytest.mark.parametrize("C", [1e2, 1e4, 1e6])
def test_a_column_with_a_ridge_is_not_blamed_for_separation(C):
    X, y = np.random.default_rng(0).normal(size=(30, 200)) * 100, np.arange(30) % 2
    X[:, 1] += 500 * y
    assert fastlr.LogisticRegression(C, penalty_factor=np.r_[0, np.ones(199)]).fit(X, y).converged_
    with pytest.warns(fastlr.SeparationWarning, match="column 1 predicts"):
        fastlr.LogisticRegression(C, penalty_factor=np.r_[1, 0, np.ones(198)]).fit(X, y)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_test_of_optimality_sees_one_light_column_that_is_off(layout, classes):
    X, y = lopsided.rare_rows(np.random.default_rng(1), 20_000, 9, classes)
    rare = np.count_nonzero(X, axis=0).argmin()
    model = fastlr.LogisticRegression(10, tol=1e-10).fit(X, y)
    data = LocalData(Design(layout(X)), y * 1.0, family=family_for(classes), intercept=True)
    objective, theta = Objective(data, np.r_[np.full(9, 0.1), 0]), np.column_stack([model.coef_, model.intercept_])
    assert optimality.holds(objective, objective.at(theta), 1e-6)
    for error in (0.02, 900):
        assert not optimality.holds(objective, objective.at(theta + error * np.eye(1, 10, rare)), 1e-6)


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, pd.DataFrame])
def test_a_wide_unpenalised_fit_leaves_X_alone(convert):
    X, y = np.random.default_rng(0).normal(size=(40, 200)) * 5, np.arange(40) % 2
    given = convert(X.copy())
    with pytest.warns((fastlr.SeparationWarning, fastlr.CollinearityWarning)):
        fastlr.LogisticRegression(np.inf, fit_intercept=False).fit(given, y)
    with pytest.warns((fastlr.SeparationWarning, fastlr.CollinearityWarning)):
        fastlr.logistic_path(given, y, Cs=[np.inf], fit_intercept=False)
    assert_array_equal(given, X)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_solvers_cannot_write_to_what_the_user_owns(layout):
    X, vector = layout(np.eye(3)), np.ones(3)
    data = LocalData(Design(X), vector, vector, vector)
    held = data.design.X
    arrays = [held.data, held.indices, held.indptr] if sparse.issparse(held) else [held, data.design.matrix]
    assert not any(each.flags.writeable for each in [*arrays, data.y, data.weights, data.offset])
    assert vector.flags.writeable
    assert (X.data if sparse.issparse(X) else X).flags.writeable


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_the_suite_notices_a_changed_input(convert):
    def spoil(X):
        (X.data if sparse.issparse(X) else X)[0] = 7

    with pytest.raises(AssertionError, match="changed its input"):
        unchanged.watched(spoil)(convert(np.eye(2)))


@pytest.mark.parametrize("outlier", [1e8, 1e12])
def test_an_outlier_does_not_pin_a_slope_beside_a_separated_level(outlier):
    random = np.random.default_rng(2)
    level, x = random.integers(20, size=1500), random.normal(size=1500) * (random.random(1500) < 0.5)
    X, y = np.c_[np.eye(20)[level][:, 1:], x], (-0.4 * x > random.logistic(size=1500)) & (level != 3)
    row = np.flatnonzero((level == 5) & ~y)[0]
    others = (level != 3) & (np.arange(1500) != row)
    right = fastlr.logit(np.delete(X, 2, axis=1)[others], y[others]).coef[-1]
    X[row, -1] = outlier
    with pytest.warns(fastlr.SeparationWarning):
        assert_allclose(fastlr.LogisticRegression(np.inf).fit(X, y).coef_[0, -1], right, atol=1e-5)
    with pytest.warns(fastlr.SeparationWarning):
        assert_allclose(fastlr.logit(X, y).coef[-1], right, atol=1e-5)
