import numpy as np
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastlr
from fastlr import LogisticRegression, LogisticRegressionCV, plot
from tests.lasso_oracle import problem

CS = [0.3, 0.02, 5.0]


@parametrize_with_checks(
    [LogisticRegressionCV(), LogisticRegressionCV(5, l1_ratios=[1]), LogisticRegression(l1_ratio=0.5)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "accuracy", "roc_auc_ovr", "f1_macro"])
@pytest.mark.parametrize(("shape", "density"), [((120, 6, 2), None), ((90, 200, 3), None), ((120, 30, 2), 0.3)])
def test_scores_are_those_of_separate_fits(scoring, shape, density):
    X, y = problem(*shape, density=density)
    y = np.array(["a", "b", "c"])[y]
    model = LogisticRegressionCV(CS, l1_ratios=[0, 0.7], cv=3, scoring=scoring).fit(X, y)
    separate = [[LogisticRegression(C, l1_ratio=ratio) for C in CS] for ratio in (0, 0.7)]
    expected = np.array([[cross_val_score(each, X, y, cv=3, scoring=scoring) for each in row] for row in separate])
    assert_allclose(model.scores_, np.moveaxis(expected, 2, 0), atol=1e-5)
    which, at = [0, 0.7].index(model.l1_ratio_), CS.index(model.C_)
    assert_allclose(expected[which, at].mean(), expected.mean(axis=2).max())
    assert_allclose(model.predict_proba(X), separate[which][at].fit(X, y).predict_proba(X), atol=2e-6)


def test_held_out_rows_stay_out_of_the_standardising():
    X, y = problem(90, 4)
    X[:30, 0] *= 20
    model = LogisticRegressionCV(CS, l1_ratios=0.5, cv=KFold(3), standardize=True).fit(X, y)
    pipelines = [make_pipeline(StandardScaler(), LogisticRegression(C, l1_ratio=0.5)) for C in CS]
    expected = [cross_val_score(pipeline, X, y, cv=KFold(3), scoring="neg_log_loss") for pipeline in pipelines]
    assert_allclose(model.scores_[:, 0].T, expected, atol=1e-5)


@pytest.mark.parametrize("scoring", ["neg_log_loss", metrics.get_scorer("neg_log_loss")])
@pytest.mark.parametrize("classes", [2, 3])
def test_weights_offsets_and_groups_reach_the_fits_and_the_scores(scoring, classes):
    (X, y), random = problem(150, 5, classes), np.random.default_rng(0)
    weights, offset = random.exponential(size=150), random.normal(size=(150, classes) if classes > 2 else 150)
    groups, options = random.integers(9, size=150), {"class_weight": {1: 3}, "bounds": (-1, 1)}
    model = LogisticRegressionCV(CS, l1_ratios=1, cv=GroupKFold(3), scoring=scoring, **options)
    model.fit(X, y, weights, offset, groups)
    for scores, (train, test) in zip(model.scores_[:, 0], GroupKFold(3).split(X, y, groups), strict=True):
        fits = [LogisticRegression(C, l1_ratio=1, **options) for C in CS]
        parts = [(X[rows], y[rows], weights[rows], offset[rows]) for rows in (train, test)]
        assert_allclose(scores, [-fit.fit(*parts[0]).loss(*parts[1]) for fit in fits], atol=1e-6)


def test_scikit_learns_arguments_are_accepted():
    X, y = problem(100, 5)
    model = LogisticRegressionCV(CS, penalty="l1", solver="saga", random_state=0).fit(X, y)
    assert_array_equal(model.scores_, LogisticRegressionCV(CS, l1_ratios=[1]).fit(X, y).scores_)


def test_the_one_standard_error_rule():
    X, y = problem(200, 30)
    best, simple = (LogisticRegressionCV(l1_ratios=1, rule=rule).fit(X, y) for rule in ("best", "1se"))
    scores = best.scores_[:, 0]
    means, top = scores.mean(axis=0), scores.mean(axis=0).argmax()
    within = means >= means[top] - scores[:, top].std(ddof=1) / np.sqrt(5)
    assert (best.Cs_[0, top], best.Cs_[0, within].min()) == (best.C_, simple.C_)
    assert np.count_nonzero(simple.coef_) < np.count_nonzero(best.coef_)
    assert_array_equal(simple.coef_[0], simple.path_.coef[within.argmax()])


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("units", [1e-4, 1, 1e4])
def test_the_default_grid_brackets_the_best_C_on_raw_columns(l1_ratio, units):
    X, y = load_breast_cancer(return_X_y=True)
    model = LogisticRegressionCV(30, l1_ratios=l1_ratio).fit(X * units, y)
    assert model.Cs_[0, 0] < model.C_ < model.Cs_[0, -1]


def test_threads_change_nothing_and_the_bar_counts_the_fits(capsys):
    X, y = problem(4000, 80)
    one, two = (LogisticRegressionCV(4, l1_ratios=[0, 1], cv=3, n_jobs=n, verbose=n - 1).fit(X, y) for n in (1, 2))
    assert_array_equal(one.scores_, two.scores_)
    assert "32/32" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:Only one class is present")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": KFold(2)}, "Fold 0 has no training rows of class 'no'.*stratified"),
        (
            {"cv": LeaveOneOut(), "scoring": "roc_auc"},
            "no finite value on fold 0, whose held-out rows may lack a class",
        ),
        ({"cv": [(range(30), [40])]}, "Fold 0 of cv must be a pair"),
        ({"cv": []}, "cv gave no folds"),
        ({"rule": "min"}, "rule must be one of"),
        ({"l1_ratios": [0, 2]}, "Each of l1_ratios must be from 0 to 1"),
        ({"l1_ratios": []}, "l1_ratios is empty"),
        ({"scoring": "likelihood"}, "scoring"),
    ],
)
def test_bad_arguments_are_named(options, message):
    model = LogisticRegressionCV(2, **options)
    with pytest.raises(ValueError, match=message):
        model.fit(problem(40, 2)[0], np.repeat(["no", "yes"], 20))
    assert not hasattr(model, "coef_")


def test_a_model_is_saved_and_drawn(tmp_path):
    X, y = problem(100, 5)
    folds = StratifiedKFold(3, shuffle=True, random_state=1)
    model = LogisticRegressionCV(8, l1_ratios=[0.5, 1], cv=folds, bounds=(None, [1, 2, 3, 4, np.inf])).fit(X, y)
    fastlr.save(model, tmp_path / "model.json")
    loaded = fastlr.load(tmp_path / "model.json")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_array_equal(loaded.path_.coef, model.path_.coef)

    ax = plot.path(loaded)
    assert_array_equal(ax.lines[1].get_xydata(), np.c_[model.Cs_[1], model.scores_[:, 1].mean(axis=0)])
    assert ax.lines[2].get_xdata()[0] == model.C_
    plt.close(ax.figure)
    assert_array_equal(loaded.fit(X, y).scores_, model.scores_)
    with pytest.raises(ValueError, match="or a fitted"):
        plot.path(LogisticRegressionCV())
