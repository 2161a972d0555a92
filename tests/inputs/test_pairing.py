"""Pandas arguments whose indexes disagree with their positions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, permutation_test_score

import fastlr
from fastlr import plot
from tests.oracles.definitions import problem

ROWS = np.arange(120)
_, VALUES, LABELS = problem(120, 2)
FRAME = pd.DataFrame(VALUES, columns=["a", "b"]).assign(y=LABELS, w=1 + ROWS % 3, o=np.sin(ROWS), g=ROWS % 4)
X = FRAME[["a", "b"]]
SHUFFLED = np.random.default_rng(0).permutation(120)
MESSAGE = "same labels as that of .* in another order"

REFUSING = {
    "logit": lambda y, w, o, g: fastlr.logit(X, y, weights=w, offset=o, cov="cluster", groups=g),
    "trials": lambda y, w: fastlr.logit(X, y, trials=w),
    "array": lambda y, w: fastlr.logit(VALUES, y, weights=w),
    "dict": lambda a, b, y: fastlr.logit({"a": a, "b": b}, y),
    "formula": lambda w, o, g: fastlr.logit("y ~ a", data=FRAME, weights=w, offset=o, cov="cluster", groups=g),
    "formula on a dict": lambda a, y, w: fastlr.logit("y ~ a", data={"a": a, "y": y, "w": w}, weights="w"),
    "caller's series": lambda o: fastlr.logit("y ~ a + offset(o)", data=FRAME[["y", "a"]]),
    "predict": lambda o: fastlr.logit(X, LABELS).predict(X, o),
    "logit_many": lambda y, w, o: fastlr.logit_many(X, y.to_frame(), weights=w, offset=o),
    "logit_by": lambda y, w, o, g: fastlr.logit_by(X, y, g, weights=w, offset=o),
    "scan": lambda b, y, w, o: fastlr.scan(X[["a"]], y, b, weights=w, offset=o),
    "path": lambda y, w, o: fastlr.logistic_path(X, y, Cs=2, sample_weight=w, offset=o).predict_proba(X, o),
    "boundary": lambda y: plot.decision_boundary([0, 1, 1], X, y, ax=Figure().gca()),
    "calibration": lambda y, w: plot.calibration(fastlr.logit(X, LABELS), X, y, weights=w, ax=Figure().gca()),
}
WARNING = {
    "fit": lambda y, w, o: fastlr.LogisticRegression().fit(X, y, w, o).coef_,
    "cv": lambda y, w, o, g: fastlr.LogisticRegressionCV(2, cv=GroupKFold(2)).fit(X, y, w, o, g).coef_,
    "loss": lambda y, w, o: fastlr.LogisticRegression().fit(X, LABELS).loss(X, y, w, o),
}


def each_shuffled(call):
    """Arguments that are in order, and then the same with each in turn reordered."""
    ordered = {name: FRAME[name].copy() for name in call.__code__.co_varnames}
    call(**ordered)
    return [ordered | {name: column.iloc[SHUFFLED]} for name, column in ordered.items()]


@pytest.mark.parametrize("call", REFUSING.values(), ids=REFUSING)
def test_another_order_is_refused(call):
    for arguments in each_shuffled(call):
        with pytest.raises(ValueError, match=MESSAGE):
            call(**arguments)


@pytest.mark.parametrize("call", WARNING.values(), ids=WARNING)
def test_estimators_warn_and_pair_by_position(call):
    for arguments in each_shuffled(call):
        with pytest.warns(UserWarning, match=MESSAGE):
            found = call(**arguments)
        assert_allclose(found, call(**{name: column.to_numpy() for name, column in arguments.items()}))


def test_scikit_learns_permutation_test_still_runs():
    options = {"groups": FRAME.g, "cv": GroupKFold(2), "n_permutations": 3}
    with pytest.warns(UserWarning, match=MESSAGE):
        found = permutation_test_score(fastlr.LogisticRegression(), X, FRAME.y, **options)
    assert_allclose(found[1], permutation_test_score(fastlr.LogisticRegression(), VALUES, LABELS, **options)[1])


INDEXES = {
    "numbers": pd.RangeIndex(120),
    "others": pd.Index(SHUFFLED + 7),
    "same sum": pd.Index(2 * SHUFFLED - 59 - SHUFFLED % 2),
    "repeated": pd.Index(ROWS // 2),
    "text": pd.Index(ROWS.astype(str)),
    "mixed": pd.Index([None, "a", *range(118)]),
    "dates": pd.date_range("2020-01-01", periods=120),
    "intervals": pd.interval_range(0, 120),
    "levels": pd.MultiIndex.from_arrays([SHUFFLED // 10, SHUFFLED % 10]),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_only_the_same_labels_are_in_doubt(index):
    rows, y = X.set_axis(index), FRAME.y.set_axis(index)
    with pytest.raises(ValueError, match="index of y has the same labels as that of X"):
        fastlr.logit(rows, y.iloc[SHUFFLED])
    expected = sm.Logit(LABELS, sm.add_constant(VALUES)).fit(disp=False).params
    for other in INDEXES.values():
        assert_allclose(fastlr.logit(rows, y.set_axis(other.take(ROWS))).coef, expected)
