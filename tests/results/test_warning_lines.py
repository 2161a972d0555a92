"""Every warning of the estimators and paths points to the line that called them."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest

from fastlr import LogisticRegression, LogisticRegressionCV, logistic_path
from tests.oracles.lasso import problem

VALUES, Y = problem(60, 2)
FRAME = pd.DataFrame(VALUES, columns=["a", "b"])
REVERSED = pd.Series(Y)[::-1]
MODELS = [LogisticRegression(), LogisticRegressionCV([1.0]), LogisticRegressionCV([1.0], scoring="roc_auc")]


def assert_warns_here(message, call, *arguments, **options):
    with pytest.warns(Warning, match=message) as caught:
        call(*arguments, **options)
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "predict_log_proba", "decision_function", "score", "loss"]
)
def test_predictions(model, method):
    call, y = getattr(model.fit(FRAME, Y), method), [Y] * (method in ("score", "loss"))
    assert_warns_here("another order", call, FRAME, *y, offset=REVERSED)
    assert_warns_here("valid feature names", call, VALUES, *y)
    assert_warns_here("valid feature names", call, da.from_array(VALUES, 30), *y)
    if y:
        assert_warns_here("another order", call, FRAME, REVERSED)
    model.fit(VALUES, Y)
    assert_warns_here("without feature names", call, FRAME, *y)


@pytest.mark.parametrize("model", MODELS[:2])
def test_inputs_to_fit(model):
    assert_warns_here("another order", model.fit, FRAME, REVERSED)
    for y in (Y[:, None], Y[:, None].tolist(), pd.DataFrame(Y)):
        assert_warns_here("column-vector y", model.fit, VALUES, y)


def test_a_column_of_labels_on_dask():
    assert_warns_here("column-vector y", MODELS[0].fit, da.from_array(VALUES, 30), da.from_array(Y[:, None], 30))


@pytest.mark.parametrize(
    ("message", "X", "max_iter"),
    [("separated", np.c_[VALUES, Y], 1000), ("collinear", np.c_[VALUES, VALUES], 1000), ("converge", VALUES, 1)],
)
def test_findings(message, X, max_iter):
    assert_warns_here(message, LogisticRegression(np.inf, max_iter=max_iter).fit, X, Y)
    assert_warns_here(message, LogisticRegressionCV([np.inf], max_iter=max_iter).fit, X, Y)
    assert_warns_here(message, logistic_path, X, Y, Cs=[np.inf], max_iter=max_iter)


def test_a_paths_predictions():
    assert_warns_here("valid feature names", logistic_path(FRAME, Y, Cs=2).predict_proba, VALUES)
