import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, metrics
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import fastlr

COLUMNS = ["x", "age", "count"]


def _estimator(model, y, X=lambda rows: rows[COLUMNS]):
    def case(rows):
        fitted = clone(model).fit(X(rows), y(rows))
        return fitted.to_sklearn(), X(rows), dict(zip(fitted.classes_, fitted.predict_proba(X(rows)).T, strict=True))

    return case


def _logit(fitting, X=lambda rows: rows[COLUMNS]):
    def case(rows):
        fit = fitting(rows)
        chances = fit.predict(X(rows)).T
        chances = [1 - chances, chances] if chances.ndim == 1 else chances
        return fit.to_sklearn(), X(rows), dict(zip(fit.classes.tolist() or [0, 1], chances, strict=True))

    return case


def _array(rows):
    return rows[COLUMNS].to_numpy()


def _words(rows):
    return rows.y.map({0: "no", 1: "yes"})


CASES = {
    "two classes": _estimator(fastlr.LogisticRegression(), lambda rows: rows.y),
    "text labels": _estimator(fastlr.LogisticRegression(), _words, _array),
    "boolean labels": _estimator(fastlr.LogisticRegression(), lambda rows: rows.y > 0),
    "softmax": _estimator(fastlr.LogisticRegression(), lambda rows: rows.town),
    "absent class": _estimator(fastlr.LogisticRegression(class_weight={1: 0}), lambda rows: rows.three),
    "no intercept": _estimator(fastlr.LogisticRegression(fit_intercept=False), lambda rows: rows.y),
    "lasso": _estimator(fastlr.LogisticRegression(0.02, l1_ratio=1), lambda rows: rows.three),
    "search": _estimator(fastlr.LogisticRegressionCV(Cs=[0.1, 10], cv=2), lambda rows: rows.y),
    "logit": _logit(lambda rows: fastlr.logit(rows[COLUMNS], rows.y)),
    "logit of an array": _logit(lambda rows: fastlr.logit(_array(rows), rows.three), _array),
    "first label is the event": _logit(lambda rows: fastlr.logit(rows[COLUMNS], _words(rows), event="no")),
    "last class is the reference": _logit(lambda rows: fastlr.logit(rows[COLUMNS], rows.town, reference="York")),
    "ordered labels": _logit(lambda rows: fastlr.logit(rows[COLUMNS], pd.Categorical(rows.three, [2, 0, 1]))),
    "trials": _logit(lambda rows: fastlr.logit(rows[COLUMNS], rows.y, trials=rows["rank"])),
    "formula": _logit(
        lambda rows: fastlr.logit("y ~ age + smokes + I(x)", data=rows), lambda rows: rows[["age", "smokes", "x"]]
    ),
    "formula with no intercept": _logit(lambda rows: fastlr.logit("three ~ 0 + x + age + count", data=rows)),
}


@pytest.fixture(params=CASES)
def case(request, frame):
    """The exported model, its X, and fastlr's probabilities in the order of its classes."""
    exported, X, by_class = CASES[request.param](frame)
    assert exported.classes_.tolist() == sorted(by_class)
    return exported, X, np.column_stack([by_class[label] for label in exported.classes_])


def test_scikit_learn_predicts_the_same(case):
    exported, X, expected = case
    assert type(exported) is linear_model.LogisticRegression
    np.testing.assert_allclose(exported.predict_proba(X), expected, rtol=1e-10, atol=1e-15)
    assert exported.score(X, exported.classes_[expected.argmax(axis=1)]) == 1
    assert list(getattr(exported, "feature_names_in_", [])) == list(getattr(X, "columns", []))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_onnx_predicts_the_same(case, dtype):
    skl2onnx, onnxruntime = pytest.importorskip("skl2onnx"), pytest.importorskip("onnxruntime")
    exported, X, expected = case
    rows = np.asarray(X, dtype)
    graph = skl2onnx.to_onnx(exported, rows[:1], options={"zipmap": False})
    labels, found = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": rows})
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)
    assert labels.tolist() == exported.predict(X).tolist()


def test_skops_loads_it_with_nothing_trusted(case):
    io = pytest.importorskip("skops.io")
    exported, X, expected = case
    np.testing.assert_allclose(io.loads(io.dumps(exported)).predict_proba(X), expected, rtol=0, atol=1e-12)


def test_it_unpickles_in_a_process_without_fastlr(frame):
    cases = [CASES[name](frame) for name in ("softmax", "search", "first label is the event")]
    script = """
import pickle, sys
sys.modules["fastlr"] = sys.modules["numba"] = None
for model, X, by_class in pickle.load(sys.stdin.buffer):
    assert abs(model.predict_proba(X)[:, 0] - by_class[model.classes_[0]]).max() < 1e-12
    print("same")
"""
    run = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(cases), capture_output=True)
    assert run.stdout.split() == [b"same"] * 3, run.stderr.decode()


def test_scorers_read_the_classes_rightly_whichever_is_the_event(frame):
    fit = fastlr.logit(frame[COLUMNS], _words(frame), event="no")
    score = metrics.get_scorer("neg_log_loss")(fit.to_sklearn(), frame[COLUMNS], _words(frame))
    assert score == pytest.approx(fit.log_likelihood / len(frame))


@pytest.mark.parametrize(
    "model",
    [
        fastlr.LogisticRegression(alpha=30, class_weight={0: 3}, fit_intercept=False),
        fastlr.LogisticRegression(0.05, l1_ratio=0.5, class_weight="balanced"),
        fastlr.LogisticRegressionCV(Cs=[0.01, 0.02], cv=2, standardize=False),
    ],
)
def test_its_parameters_describe_the_same_fit(frame, model):
    X = (frame[COLUMNS] - frame[COLUMNS].mean()) / frame[COLUMNS].std()
    again = clone(model.fit(X, frame.y).to_sklearn()).set_params(tol=1e-8, max_iter=1000, random_state=0)
    np.testing.assert_allclose(again.fit(X, frame.y).coef_, model.coef_, atol=1e-4)


def test_it_shares_no_array_and_takes_a_sparsified_or_loaded_model(frame, tmp_path):
    model = fastlr.LogisticRegression().fit(frame[COLUMNS], frame.y)
    exported = model.to_sklearn()
    for name in ("coef_", "intercept_", "classes_", "feature_names_in_"):
        assert not np.shares_memory(getattr(exported, name), getattr(model, name))
    for each in (model.sparsify(), fastlr.logit("y ~ x + age", data=frame)):
        fastlr.save(each, tmp_path / "model.json")
        np.testing.assert_array_equal(fastlr.load(tmp_path / "model.json").to_sklearn().coef_, each.to_sklearn().coef_)
    np.testing.assert_array_equal(model.to_sklearn().coef_, exported.coef_)


@pytest.mark.filterwarnings("ignore::fastlr.SeparationWarning", "ignore::fastlr.CollinearityWarning")
@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ x + offset(age / 100)", {}, "offset"),
        ("y ~ x", {"offset": "count"}, "offset"),
        ("y ~ x", {"offset": 0.5}, "offset"),
        ("y ~ x + log(age)", {}, r"term log\(age\) is not a plain column"),
        ("y ~ x * age", {}, "term x:age is not"),
        ("y ~ x + C(rank)", {}, r"term rank\[2\] is not"),
        ("y ~ 0 + smokes", {}, r"term smokes\[False\] is not"),
        ("y ~ C(smokes, Treatment(True))", {}, r"term smokes\[False\] is not"),
        ("y ~ C(smokes, Sum)", {}, "is not a plain column"),
        ("y ~ 1", {}, "only an intercept"),
        ("y ~ x + twice", {}, "collinearity leaves twice"),
        ("y ~ x + sure", {}, "separation leaves sure infinite"),
    ],
)
def test_what_cannot_be_carried_is_refused(frame, formula, options, cause):
    fit = fastlr.logit(formula, data=frame.assign(twice=2 * frame.x, sure=frame.y * (frame.age > 60)), **options)
    with pytest.raises(ValueError, match=f"cannot hold this model, because .*{cause}"):
        fit.to_sklearn()


def test_an_estimator_must_be_fitted_finite_and_without_an_offset(frame):
    model = fastlr.LogisticRegression()
    with pytest.raises(NotFittedError):
        model.to_sklearn()
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.fit(frame[COLUMNS], frame.y, offset=frame.x).to_sklearn()
    model.fit(frame[COLUMNS], frame.y).coef_[0, 0] = np.inf
    with pytest.raises(ValueError, match="coef_"):
        model.to_sklearn()
