"""Prediction and plain descent

`predict_proba` with 20 columns, and `solver="gd"` beside the same class written in vectorised NumPy.
"""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import linear_model
from sklearn.preprocessing import minmax_scale

import fastlr
from benchmarks.peers import installed_version
from benchmarks.problems import gaussian
from benchmarks.results import OURS, Job, Target
from benchmarks.vectorised import GradientDescentClassifier
from examples.two_clusters import draw_clusters

SKLEARN = "scikit-learn"


@pytest.mark.parametrize("contender", [OURS, SKLEARN])
@pytest.mark.parametrize(("rows", "ratio"), [(1, 15), (1_000_000, 2.5)])
def test_predict_proba(enter, rows, ratio, contender):
    job = Job(f"`predict_proba`, {rows:,} × 20", [Target(ratio, [SKLEARN])], headline=f"predict_proba, {rows:,} × 20")
    training = gaussian(5_000, 20)
    model = (fastlr if contender == OURS else linear_model).LogisticRegression().fit(training.X, training.y)
    X = np.random.default_rng(1).standard_normal((rows, 20))
    scores = X @ model.coef_[0] + model.intercept_
    entry = enter(job, contender)
    entry.result.version = installed_version(SKLEARN)
    assert_allclose(entry.time(model.predict_proba, X), expit(np.c_[-scores, scores]), atol=1e-14)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # 500 steps stop short of the optimum.
@pytest.mark.parametrize("contender", [OURS, "NumPy"])
def test_gradient_descent_class(enter, contender):
    X, y = (array[: int(700 * 0.7)] for array in draw_clusters())
    X = minmax_scale(X)
    settings = {"learning_rate": 0.1, "max_iter": 500, "random_state": 272}
    ours = functools.partial(fastlr.LogisticRegression, C=np.inf, solver="gd")
    timed, other = (ours, GradientDescentClassifier) if contender == OURS else (GradientDescentClassifier, ours)
    entry = enter(Job('fit with `solver="gd"`, two clusters, 500 steps'), contender)
    model, expected = entry.time(lambda: timed(**settings).fit(X, y)), other(**settings).fit(X, y)
    assert_allclose(np.c_[model.coef_, model.intercept_], np.c_[expected.coef_, expected.intercept_], rtol=1e-9)
