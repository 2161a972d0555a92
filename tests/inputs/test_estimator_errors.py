"""Bad input gets an error that names the cause, and leaves a fitted model as it was."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

from fastlr import LogisticRegression

X = np.random.default_rng(0).standard_normal((30, 3))
y = np.arange(30) % 2
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def changed(array, at, value):
    array = np.array(array, np.result_type(array, np.array(value)))
    array[at] = value
    return array


def damaged(part, at, value, container=sparse.csr_array):
    matrix = container(X)
    getattr(matrix, part)[at] = value
    return matrix


def assert_refused(model, match, *arguments, **keywords):
    before = pickle.dumps(model)
    with pytest.raises((ValueError, TypeError), match=match):
        model.fit(*arguments, **keywords)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("given", "match"),
    [
        ({"X": FRAME.replace(X[4, 1], np.nan)}, r"NaN at row 4, column 1 \('b'\)"),
        ({"X": pl.DataFrame({"a": [1.0, None] * 15})}, r"NaN at row 1, column 0 \('a'\)"),
        ({"X": pd.DataFrame({"a": pd.array([1, None] * 15)})}, "NaN at row 1, column 0"),
        ({"X": FRAME.assign(c=pd.Timestamp(0))}, "Column 'c' of X must be numeric"),
        ({"X": pl.DataFrame({"a": [[1]] * 30})}, "Column 'a' of X must be numeric"),
        ({"X": X[:, 0]}, "2-dimensional"),
        ({"X": X[:0], "y": y[:0]}, "empty"),
        ({"X": X + 1j}, "Complex"),
        ({"X": X * 1e200}, "overflow"),
        ({"X": np.ma.masked_less(X, 0)}, "masked"),
        ({"X": damaged("indices", 5, 3)}, "malformed"),
        ({"X": damaged("indices", 5, -1)}, "malformed"),
        ({"X": damaged("indptr", 5, 10**6)}, "malformed"),
        ({"X": damaged("indices", 5, 30, sparse.csc_array)}, "malformed"),
        ({"X": damaged("col", 5, 3, sparse.coo_array)}, "malformed"),
        ({"y": np.ones(30)}, "only one class"),
        ({"y": X[:, 0]}, "continuous"),
        ({"y": changed(y, 3, 0.5)}, "continuous"),
        ({"y": changed(y, 3, np.nan)}, "NaN at position 3"),
        ({"y": changed(y, 3, np.inf)}, "infinity at position 3"),
        ({"y": ["a", "b", None] * 10}, "missing label .* position 2"),
        ({"y": ["a", "b", np.nan] * 10}, "missing label .* position 2"),
        ({"y": np.array(["a", 1] * 15, object)}, "mixes int and str"),
        ({"y": y[1:]}, "30 rows and 29 labels"),
        ({"y": np.eye(2)[y]}, "one-hot"),
        ({"sample_weight": np.zeros(30)}, "all zero"),
        ({"sample_weight": y}, "only one class with any weight"),
        ({"sample_weight": changed(y, 3, -1)}, "sample_weight is -1 at position 3"),
        ({"sample_weight": changed(y, 3, np.nan)}, "sample_weight contains NaN"),
        ({"sample_weight": np.ones(29)}, "needs 30 values"),
        ({"offset": changed(y, 3, np.inf)}, "offset contains infinity"),
        ({"offset": y, "y": np.arange(30) % 3}, "one column for each class"),
    ],
)
def test_bad_data(given, match):
    assert_refused(LogisticRegression().fit(FRAME, y), match, **({"X": X, "y": y} | given))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("C", value) for value in (0, -1.0, np.nan, "1", None)),
        ("l1_ratio", 1.5),
        ("fit_intercept", "no"),
        ("class_weight", "even"),
        ("class_weight", {0: -1}),
        ("class_weight", {"0": 2}),
        ("solver", "newton"),
        ("tol", -1.0),
        ("max_iter", 2.5),
        ("max_iter", -1),
        ("warm_start", "yes"),
        ("learning_rate", 0),
        ("random_state", "seed"),
        ("penalty", "none"),
        ("n_jobs", 0),
        ("verbose", -1),
    ],
)
def test_bad_parameter(name, value):
    assert_refused(LogisticRegression().fit(FRAME, y).set_params(**{name: value}), name, X, y)


@pytest.mark.parametrize("shape", [(30, 3), (40_000, 8), (30, 400)])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("value", "word", "weight"), [(np.nan, "NaN", 1), (-np.inf, "infinity", 1), (np.nan, "NaN", 0)]
)
def test_non_finite_X_is_located_on_every_route(shape, container, classes, value, word, weight):
    clean, labels, row = np.random.default_rng(0).standard_normal(shape), np.arange(shape[0]) % classes, shape[0] - 2
    bad, match = container(changed(clean, (row, 2), value)), f"{word} at row {row}, column 2"
    model = LogisticRegression().fit(clean, labels)
    assert_refused(model, match, bad, labels, changed(np.ones(shape[0]), row, weight))
    with pytest.raises(ValueError, match=match):
        model.predict(bad)


def test_changed_columns_at_prediction():
    model = LogisticRegression().fit(FRAME, y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(FRAME[["b", "a", "c"]])
    with pytest.raises(ValueError, match="unseen at fit time:\n- d"):
        model.predict(pl.DataFrame(X, ["a", "b", "d"]))
    with pytest.warns(UserWarning, match="does not have valid feature names") as caught:
        model.predict(X)
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="X has 2 features, but LogisticRegression is expecting 3"):
        model.fit(X, y).predict(X[:, :2])


def test_unfitted_model_and_unknown_labels():
    with pytest.raises(NotFittedError):
        LogisticRegression().predict(X)
    model = LogisticRegression().fit(X, y)
    with pytest.raises(ValueError, match="2, which is not one of the fitted classes"):
        model.loss(X, y + 1)
    with pytest.raises(ValueError, match="the fitted classes are"):
        model.score(X, y.astype(str))
