"""An infinite penalty factor leaves its column out."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastlr
from fastlr import LogisticRegression, LogisticRegressionCV, logistic_path
from tests.oracles.lasso import problem

FACTORS = np.array([np.inf, 1, 0.5, np.inf, 2])
KEPT = np.isfinite(FACTORS)
FORMS = {"dense": np.asarray, "csc": sparse.csc_array, "frame": pd.DataFrame, "dask": lambda X: da.from_array(X, 70)}


def assert_left_out(coef, expected):
    assert not coef[..., ~KEPT].any()
    assert_allclose(coef[..., KEPT], expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:Descent did not converge")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"l1_ratio": 1}, {"l1_ratio": 0.5}, {"C": np.inf}, {"bounds": (0, 1)}, {"solver": "gd", "max_iter": 5}],
)
def test_the_fit_is_that_without_the_column(options, classes):
    X, y = problem(150, 5, classes)
    X[:, 3] = y  # it would separate the classes
    expected = LogisticRegression(penalty_factor=FACTORS[KEPT], **options).fit(X[:, KEPT], y)
    model = LogisticRegression(penalty_factor=FACTORS, **options).fit(X, y)
    assert_left_out(model.coef_, expected.coef_)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X[:, KEPT]), atol=1e-6)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_form_of_X_and_a_warm_start(form):
    X, y = problem(150, 5)
    expected = LogisticRegression(penalty_factor=FACTORS[KEPT]).fit(X[:, KEPT], y)
    model = LogisticRegression(warm_start=True).fit(X, y).set_params(penalty_factor=FACTORS)
    assert_left_out(model.fit(form(X), y).coef_, expected.coef_)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_paths_and_cross_validation(l1_ratio, tmp_path):
    X, y = problem(150, 5, 3)
    calls = [(X, FACTORS), (X[:, KEPT], FACTORS[KEPT])]
    path, expected = (
        logistic_path(X, y, Cs=5, l1_ratio=l1_ratio, penalty_factor=f, standardize=True) for X, f in calls
    )
    assert_left_out(path.coef, expected.coef)
    assert path.feature_names is None
    model, expected = (LogisticRegressionCV(5, l1_ratios=l1_ratio, penalty_factor=f).fit(X, y) for X, f in calls)
    assert_allclose(model.scores_, expected.scores_, atol=1e-6)
    assert_left_out(model.coefs_paths_[..., :-1], expected.coefs_paths_[..., :-1])
    fastlr.save(model, tmp_path / "model.json")
    assert_left_out(fastlr.load(tmp_path / "model.json").coef_, expected.coef_)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("classes", [2, 3])
def test_with_every_column_left_out_the_intercept_remains(classes, l1_ratio, form):
    (X, y), options = problem(150, 5, classes), {"penalty_factor": np.full(5, np.inf)}
    for model in (
        LogisticRegression(l1_ratio=l1_ratio, **options).fit(form(X), y),
        LogisticRegressionCV(3, l1_ratios=l1_ratio, standardize=True, **options).fit(form(X), y),
        logistic_path(form(X), y, l1_ratio=l1_ratio, Cs=3, **options),
    ):
        assert_allclose(model.predict_proba(X) - np.bincount(y) / 150, 0, atol=1e-6)


@pytest.mark.parametrize("names", [None, list("abcde")])
def test_warnings_name_the_columns_of_X(names):
    X, y = problem(150, 5)
    X[:, 4] = X[:, 2]
    message = "column 4 is a combination of column 2" if names is None else "column 'e' is a combination of column 'c'"
    with pytest.warns(fastlr.CollinearityWarning, match=message):
        LogisticRegression(np.inf, penalty_factor=FACTORS).fit(pd.DataFrame(X, columns=names), y)
