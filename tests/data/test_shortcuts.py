"""Forms of X that take a faster way than a plain array, and must arrive at the same place."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax

import fastlr
from fastlr._data.local.compress import compressed
from fastlr._inputs import reader
from fastlr._inputs.arguments import Options, Vectors


@pytest.fixture(scope="module")
def dummies():
    random = np.random.default_rng(0)
    X = np.c_[random.normal(2000, 3, 20_001).round(), np.eye(70)[random.integers(70, size=20_001)][:, 1:]]
    return X, (X[:, 0] / 3 - 667 + X[:, 1:] @ random.normal(size=69) > random.logistic(size=len(X))).astype(int)


@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f8", "F"), ("f4", "C")])
def test_a_table_of_dummies_is_fitted_as_sparse(dummies, dtype, order):
    X, y = dummies
    given = np.asarray(X, dtype, order)
    assert_allclose(
        compressed(reader.read(given, Vectors(y), Options(classifier=True)).data, 0.2).design.X.toarray(), X, rtol=0
    )
    fit, design = fastlr.logit(given, y), np.c_[np.ones(len(X)), X]
    chances = expit(design @ fit.coef)
    centred = np.c_[np.ones(len(X)), X - X.mean(axis=0)]
    covariance = np.linalg.inv(centred.T @ (centred * (chances * (1 - chances))[:, None]))
    assert np.abs(covariance @ centred.T @ (y - chances)).max() < 1e-8
    assert_allclose(fit.std_err[1:], np.sqrt(covariance.diagonal())[1:], rtol=1e-6)


def test_a_nan_among_dummies_is_located(dummies):
    X = dummies[0].copy()
    X[19_999, 7] = np.nan
    with pytest.raises(ValueError, match="NaN at row 19999, column 7"):
        fastlr.LogisticRegression().fit(X, dummies[1])


@pytest.mark.parametrize("classes", [3, 8, 11])
def test_sparse_softmax_balances_every_column(classes):
    X = sparse.random_array((2003, 90), density=0.1, format="csr", rng=0)
    y = np.random.default_rng(0).integers(classes, size=2003)
    model = fastlr.LogisticRegression().fit(X, y)
    residuals = softmax(X @ model.coef_.T + model.intercept_, axis=1) - np.eye(classes)[y]
    assert np.abs(residuals.T @ X + model.coef_).max() < 1e-4


@pytest.mark.parametrize("classes", [2, 3])
def test_prediction_on_csc(classes):
    X = sparse.random_array((50, 9), density=0.4, format="csc", rng=0)
    model = fastlr.LogisticRegression().fit(X, np.arange(50) % classes)
    assert_allclose(model.predict_proba(X), model.predict_proba(X.toarray()), rtol=1e-13)
    X.data[-1] = np.inf
    with pytest.raises(ValueError, match=f"infinity at row {X.indices[-1]}, column 8"):
        model.predict(X)
    X.indices[-1] = 50
    with pytest.raises(ValueError, match="malformed"):
        model.predict(X)


def test_a_long_frame_of_mixed_types():
    counts = np.arange(60_000)
    frame, y = pd.DataFrame({"count": counts % 9, "level": np.sin(counts), "flag": counts % 5 == 0}), counts % 2
    assert fastlr.log_loss([0.1, 2, -1], frame, y) == pytest.approx(
        fastlr.log_loss([0.1, 2, -1], frame.to_numpy(float), y)
    )
