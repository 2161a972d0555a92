import numpy as np
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, metrics
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastlr
from fastlr import LogisticRegression, LogisticRegressionCV, plot
from tests.oracles.lasso import problem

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
    defaults = {"dual": False, "intercept_scaling": 1.0, "refit": True, "use_legacy_attributes": False}
    model = LogisticRegressionCV(CS, penalty="l1", solver="saga", random_state=0, **defaults).fit(X, y)
    assert_array_equal(model.scores_, LogisticRegressionCV(CS, l1_ratios=[1]).fit(X, y).scores_)


def test_alpha_is_the_reciprocal_of_C():
    X, y = problem(100, 5)
    by_alpha, by_C = LogisticRegressionCV(alphas=[49, 0, 2]).fit(X, y), LogisticRegressionCV([1 / 49, np.inf, 0.5])
    assert_array_equal(by_alpha.scores_, by_C.fit(X, y).scores_)
    assert by_alpha.alphas_.tolist() == [[49, 0, 2]]
    assert (by_alpha.alpha_, by_alpha.C_) == (by_C.alpha_, by_C.C_) == (2, 0.5)
    assert_array_equal(LogisticRegressionCV(alphas=7).fit(X, y).Cs_, LogisticRegressionCV(7).fit(X, y).Cs_)
    for alpha, C in ((4, 0.25), (0, np.inf)):
        assert_array_equal(LogisticRegression(alpha=alpha).fit(X, y).coef_, LogisticRegression(C).fit(X, y).coef_)
    with pytest.raises(ValueError, match="Both C=2 and alpha=2 are set"):
        LogisticRegression(2, alpha=2).fit(X, y)
    with pytest.raises(ValueError, match="needs an l1_ratio"):
        LogisticRegression(penalty="elasticnet", l1_ratio=None).fit(X, y)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize(("classes", "fit_intercept"), [(2, True), (2, False), (3, True)])
def test_attributes_agree_with_scikit_learn(refit, classes, fit_intercept):
    X, y = problem(120, 6, classes)
    options = {"Cs": [0.02, 0.3, 5.0], "l1_ratios": (0,), "scoring": "neg_log_loss", "use_legacy_attributes": False}
    options |= {"refit": refit, "fit_intercept": fit_intercept, "solver": "newton-cg", "tol": 1e-10}
    ours, theirs = (module.LogisticRegressionCV(**options).fit(X, y) for module in (fastlr, linear_model))
    for name in ("coefs_paths_", "scores_", "coef_", "intercept_", "C_", "l1_ratio_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-6, strict=True)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "accuracy", None, "roc_auc", "neg_brier_score"])
def test_score_uses_scoring(scoring):
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    model, weights = LogisticRegressionCV([0.01], scoring=scoring).fit(X, y), np.arange(len(y)) % 3
    expected = metrics.get_scorer(scoring or "accuracy")(model, X, y, sample_weight=weights)
    assert model.score(X, y, weights) == pytest.approx(expected)


def test_a_scorer_may_call_score():
    X, y = problem(100, 5)
    model = LogisticRegressionCV(CS, scoring=lambda model, X, y: model.score(X, y)).fit(X, y)
    assert model.score(X, y) == np.mean(model.predict(X) == y)


def test_a_model_pickled_before_the_later_arguments_is_whole():
    X, y = problem(100, 5)
    later = {"alpha", "alphas", "refit", "dual", "intercept_scaling", "use_legacy_attributes", "has_offset_"}
    for model in (LogisticRegression(2).fit(X, y), LogisticRegressionCV(CS).fit(X, y)):
        old = object.__new__(type(model))
        vars(old).update({name: value for name, value in vars(model).items() if name not in later})
        assert old.get_params() == model.get_params()
        assert_array_equal(old.predict_proba(X), model.predict_proba(X))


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
    one, two = (LogisticRegressionCV(12, l1_ratios=[0, 1], cv=3, n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.scores_, two.scores_)
    LogisticRegressionCV(4, l1_ratios=[0, 1], cv=3, min_ratio=0.1, verbose=1).fit(X, y)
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
        ({"penalty": "elasticnet"}, "needs l1_ratios"),
        ({"penalty": "elasticnet", "l1_ratios": None}, "needs l1_ratios"),
        ({"alphas": [1.0]}, "Both Cs and alphas"),
        ({"Cs": 100, "alphas": [1.0, -1.0]}, "alphas is -1 at position 1"),
        ({"use_legacy_attributes": True}, "use_legacy_attributes=True is not supported"),
        ({"dual": True}, "dual=True is not supported"),
        ({"intercept_scaling": 10}, "intercept_scaling=10 is not supported"),
    ],
)
def test_bad_arguments_are_named(options, message):
    model = LogisticRegressionCV(**{"Cs": 2} | options)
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
