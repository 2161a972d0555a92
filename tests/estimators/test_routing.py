"""Offsets after a fit, and scikit-learn's metadata routing."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, metrics
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fastlr
from fastlr import LogisticRegression, LogisticRegressionCV
from tests.oracles.lasso import chances, problem

X, Y = problem(120, 4)
OFFSET, WEIGHTS, GROUPS = 2 * np.sin(np.arange(120)), 1.0 + np.arange(120) % 4, np.arange(120) % 7
CS = [0.05, 1.0]
FORGOTTEN = "fitted with an offset.*offset=0"


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


def with_copies(model, folder):
    fastlr.save(model, folder / "model.json")
    return model, fastlr.load(folder / "model.json"), pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("hold", [np.asarray, lambda values: da.from_array(values, 50)], ids=["memory", "dask"])
@pytest.mark.parametrize(
    "model", [LogisticRegression(), LogisticRegressionCV(CS), LogisticRegressionCV(CS, scoring="f1_macro")]
)
def test_a_forgotten_offset_is_an_error(tmp_path, model, hold, classes):
    X, y = problem(120, 4, classes)
    model.fit(X, y, offset=OFFSET if classes == 2 else np.outer(OFFSET, [0, 1, 2]))
    for each in with_copies(model, tmp_path):
        for method in ("predict", "predict_proba", "predict_log_proba", "decision_function", "score", "loss"):
            with pytest.raises(ValueError, match=FORGOTTEN):
                getattr(each, method)(hold(X), *[y] * (method in ("score", "loss")))
        assert_allclose(each.predict_proba(hold(X), offset=0), chances(X, model.coef_, model.intercept_))
        assert each.score(hold(X), y, offset=0) == pytest.approx(model.score(X, y, offset=0.0))
    assert_array_equal(model.fit(X, y, offset=0).predict_proba(X), model.fit(X, y).predict_proba(X))


def test_a_fit_on_dask_remembers_its_offset():
    X, y = problem(120, 4, 3)
    rows = da.from_array(X, 50)
    with pytest.raises(ValueError, match=FORGOTTEN):
        LogisticRegression().fit(rows, Y, offset=da.from_array(OFFSET, 50)).predict(X)
    assert_allclose(LogisticRegression().fit(rows, y, offset=0).loss(X, y), LogisticRegression().fit(X, y).loss(X, y))


def test_a_path_remembers_its_offset(tmp_path):
    X, y = problem(120, 4, 3)
    offset = np.outer(OFFSET, [0, 1, 2])
    for fitted in (
        fastlr.logistic_path(X, y, Cs=2, offset=offset),
        LogisticRegressionCV(CS).fit(X, y, None, offset).path_,
    ):
        for path in with_copies(fitted, tmp_path):
            with pytest.raises(ValueError, match=FORGOTTEN):
                path.predict_proba(X)
            assert_allclose(path.predict_proba(X, 0)[1], chances(X, path.coef[1], path.intercept[1]))


def test_score_gives_any_scorer_the_offset():
    model = LogisticRegressionCV(CS, scoring="roc_auc").fit(X, Y, offset=OFFSET)
    assert model.score(X, Y, offset=OFFSET) == metrics.roc_auc_score(Y, model.decision_function(X, OFFSET))


@pytest.mark.parametrize(("routed", "scoring"), [(False, None), (True, "neg_log_loss")])
def test_a_search_that_cannot_pass_the_offset_on_gives_no_score(routed, scoring):
    with config_context(enable_metadata_routing=routed), pytest.warns(UserWarning, match=FORGOTTEN):
        scores = cross_val_score(LogisticRegression(), X, Y, scoring=scoring, params={"offset": OFFSET})
    assert np.isnan(scores).all()


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("model", [LogisticRegression(), LogisticRegressionCV(CS, scoring="roc_auc")])
def test_routing_scores_the_model_that_was_fitted(model):
    expected = [
        model.fit(X[train], Y[train], offset=OFFSET[train]).score(X[test], Y[test], offset=OFFSET[test])
        for train, test in StratifiedKFold().split(X, Y)
    ]
    pipeline = make_pipeline(FunctionTransformer(), model)
    search = GridSearchCV(model, {"tol": [1e-6]}).fit(X, Y, offset=OFFSET)
    assert search.best_score_ == pytest.approx(np.mean(expected))
    assert_array_equal(pipeline.fit(X, Y, offset=OFFSET).predict(X, offset=OFFSET), model.predict(X, OFFSET))
    pytest.importorskip("sklearn", "1.8")  # earlier ones route nothing to a pipeline's own `score`
    assert_allclose(cross_val_score(pipeline, X, Y, params={"offset": OFFSET}), expected)


@pytest.mark.usefixtures("routing")
def test_groups_reach_the_splitter_through_a_pipeline():
    expected = LogisticRegressionCV(CS, cv=list(GroupKFold(3).split(X, Y, GROUPS))).fit(X, Y).scores_
    for model, name in (
        (LogisticRegressionCV(CS, cv=GroupKFold(3)), "groups"),
        (LogisticRegressionCV(CS, cv=GroupKFold(3)).set_fit_request(groups=True), "groups"),
        (LogisticRegressionCV(CS, cv=GroupKFold(3).set_split_request(groups="sites")), "sites"),
    ):
        make_pipeline(FunctionTransformer(), model).fit(X, Y, **{name: GROUPS})
        assert_array_equal(model.scores_, expected)


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize(
    ("asked", "used"), [(None, WEIGHTS), (True, WEIGHTS), (False, None), ("importance", GROUPS)], ids=lambda _: ""
)
def test_a_scorer_gets_the_weights_that_it_requests(asked, used):
    scorer = metrics.get_scorer("neg_log_loss").set_score_request(sample_weight=asked)
    given = {"sample_weight": WEIGHTS} | ({"importance": GROUPS} if asked == "importance" else {})
    model = LogisticRegressionCV([1.0], scoring=scorer).set_fit_request(sample_weight=True)
    make_pipeline(FunctionTransformer(), model).fit(X, Y, **given)
    for score, (train, test) in zip(model.scores_.ravel(), StratifiedKFold().split(X, Y), strict=True):
        fit = LogisticRegression().fit(X[train], Y[train], WEIGHTS[train])
        assert score == pytest.approx(-fit.loss(X[test], Y[test], None if used is None else used[test]), abs=1e-6)
    assert model.score(X, Y, **given) == pytest.approx(-model.loss(X, Y, used))


def test_other_metadata_is_cut_to_the_fold_and_must_be_requested():
    def profit(y, predicted, amounts):
        return amounts @ (y == predicted)

    with config_context(enable_metadata_routing=True):
        model = LogisticRegressionCV([1.0], scoring=metrics.make_scorer(profit).set_score_request(amounts=True))
        expected = cross_val_score(LogisticRegression(), X, Y, scoring=model.scoring, params={"amounts": WEIGHTS})
        assert_allclose(model.fit(X, Y, amounts=WEIGHTS).scores_.ravel(), expected)
        with pytest.raises(TypeError, match=r"unexpected argument.*costs"):
            model.fit(X, Y, amounts=WEIGHTS, costs=WEIGHTS)
    with pytest.raises(TypeError, match=r"'amounts'.*enable_metadata_routing"):
        model.fit(X, Y, amounts=WEIGHTS)
