"""Where an automatic grid ends, and folds that lack a class."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold

from fastlr import LogisticRegression, LogisticRegressionCV, logistic_path
from fastlr._estimators import tuning
from tests.oracles.lasso import problem

pytestmark = pytest.mark.filterwarnings("ignore:The least populated class")

CS = [0.01, 1.0]


def best_on_a_long_grid(model, X, y):
    Cs = np.geomspace(model.Cs_[0, 0] / 1e3, model.Cs_[0, -1] * 1e4, 150)
    return LogisticRegressionCV(Cs, l1_ratios=model.l1_ratios, scoring=model.scoring).fit(X, y).mean_scores_.max()


@pytest.mark.parametrize(("count", "l1_ratio", "gap"), [(100, 0, 1e-3), (10, 0, 1e-3), (100, 1, 5e-3), (30, 0.5, 5e-3)])
def test_the_grid_goes_on_while_its_weak_end_wins(count, l1_ratio, gap):
    random = np.random.default_rng(0)
    common, spare = random.normal(size=(2, 2000))
    X, y = np.c_[common, common + gap * spare], common + 2 * spare > random.logistic(size=2000)
    model = LogisticRegressionCV(count, l1_ratios=l1_ratio).fit(X, y)
    assert model.Cs_[0, -1] > 2 * logistic_path(X, y, Cs=2, l1_ratio=l1_ratio, min_ratio=None).Cs[-1]
    assert model.loss(X, y) < LogisticRegression(np.inf).fit(X, y).loss(X, y) + 1e-3


def test_the_grid_goes_on_while_its_strong_end_wins():
    random = np.random.default_rng(0)
    X, y = 1e7 * random.normal(size=(100, 20)), np.arange(100) % 2
    model = LogisticRegressionCV().fit(X, y)
    assert model.mean_scores_.max() > -np.log(2) - 1e-4
    assert (np.diff(model.Cs_) > 0).all()
    assert_allclose(model.scores_, LogisticRegressionCV(model.Cs_[0]).fit(X, y).scores_, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"scoring": "accuracy"}, {"class_weight": {0: 3}}, {"cv": 12}])
def test_the_search_stops_once_the_scores_have_turned(options):
    X, y = problem(150, 60, 3)
    model = LogisticRegressionCV(l1_ratios=[0, 1], **options).fit(X, y)
    k = model.Cs_.shape[1]
    assert k < 100
    assert model.scores_.shape[1:] == model.coefs_paths_.shape[1:3] == model.mean_scores_.shape == (2, k)
    assert_array_equal(model.path_.Cs, model.Cs_[int(model.l1_ratio_)])
    Cs = logistic_path(X, y, min_ratio=None, class_weight=model.class_weight).Cs
    whole = LogisticRegressionCV(Cs, l1_ratios=1, **options).fit(X, y)
    assert_allclose(model.scores_[:, 1], whole.scores_[:, 0, :k], atol=1e-4)
    assert whole.mean_scores_.argmax() < k


def test_a_dip_does_not_end_the_search():
    """Noise in large units is overfitted long before the one useful column, in small units, comes into play."""
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 21))
    y = 3 * X[:, 0] > random.logistic(size=300)
    X *= [1] + [300] * 20
    model = LogisticRegressionCV().fit(X, y)
    means = model.mean_scores_[0]
    assert means[: means.argmax()].min() < means[0] - 0.02
    assert means.max() > best_on_a_long_grid(model, X, y) - 1e-3


@pytest.mark.parametrize(("l1_ratio", "unit"), [(0, 1e-5), (0.5, 1e-5), (1, 1e-6)])
def test_level_scores_do_not_end_the_search_before_a_small_column_is_in_play(l1_ratio, unit):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 5))
    y = random.logistic(size=300) < X @ [2, 1, 1, 0, 0]
    X[:, 0] *= unit
    model = LogisticRegressionCV(l1_ratios=l1_ratio).fit(X, y)
    assert model.loss(X, y) < LogisticRegression(np.inf).fit(X, y).loss(X, y) + 0.01


@pytest.mark.parametrize("seed", range(12))
def test_the_search_finds_as_good_a_score_as_a_long_grid(seed):
    random = np.random.default_rng(seed)
    n, p = random.choice([40, 200]), random.choice([3, 10, 40])
    X, y = problem(n, p, 2 + seed % 2, seed=seed)
    X *= 10 ** (random.uniform(-2, 2, p) + random.uniform(-3, 3))
    model = LogisticRegressionCV().fit(X, y)
    assert model.mean_scores_.max() > best_on_a_long_grid(model, X, y) - 1e-3


@pytest.mark.parametrize(
    ("shape", "density", "options"),
    [
        ((300, 20, 2), None, {"penalty_factor": [0] + [1] * 19}),
        ((60, 200, 3), None, {"standardize": True}),
        ((600, 60, 12), None, {}),
        ((400, 5000, 2), 0.01, {}),
        ((100, 10, 2), None, {"cv": 25}),
    ],
)
def test_a_ridge_search_tries_few_values_and_scores_them_rightly(shape, density, options):
    X, y = problem(*shape, density=density)
    model = LogisticRegressionCV(**options).fit(X, y)
    assert model.Cs_.size < 15
    assert (np.diff(model.Cs_) > 0).all()
    exact = LogisticRegressionCV(model.Cs_[0], tol=1e-8, **options).fit(X, y)
    assert_allclose(model.mean_scores_, exact.mean_scores_, atol=5e-4)
    assert_allclose(model.path_.predict_proba(X), exact.path_.predict_proba(X), atol=2e-6)
    assert_allclose(model.predict_proba(X), exact.predict_proba(X), atol=2e-6)


@pytest.mark.parametrize("options", [{"refit": False}, {"tol": 1e-10}])
def test_a_ridge_search_fits_its_folds_closely_where_that_is_wanted(options):
    X, y = problem(600, 60, 12)
    model = LogisticRegressionCV(**options).fit(X, y)
    assert_allclose(model.coefs_paths_, LogisticRegressionCV(model.Cs_[0], tol=1e-9).fit(X, y).coefs_paths_, atol=1e-4)


def test_a_ridge_search_finds_the_whole_grids_choice_within_one_standard_error():
    X, y = problem(300, 30)
    model = LogisticRegressionCV(rule="1se").fit(X, y)
    best = model.mean_scores_.argmax()
    whole = LogisticRegressionCV(logistic_path(X, y, l1_ratio=0, min_ratio=None).Cs).fit(X, y)
    within = whole.mean_scores_ >= (model.mean_scores_ - model.std_errors_)[0, best]
    assert pytest.approx(whole.Cs_[within].min()) == model.C_ < model.Cs_[0, best]


def test_a_ridge_search_does_not_depend_on_the_threads():
    X, y = problem(600, 60, 12)
    one, two = (LogisticRegressionCV(n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.scores_, two.scores_)
    assert_array_equal(one.coef_, two.coef_)


def test_a_min_ratio_fixes_the_grid():
    X, y = problem(150, 60, 3)
    model = LogisticRegressionCV(l1_ratios=1, min_ratio=1e-3).fit(X, y)
    assert_array_equal(model.Cs_[0], logistic_path(X, y, min_ratio=1e-3).Cs)


def test_only_an_automatic_grid_drops_large_paths(monkeypatch):
    X, y = problem(100, 5)
    monkeypatch.setattr(tuning, "_MOST_COEFFICIENTS", 10)
    assert LogisticRegressionCV(5).fit(X, y).coefs_paths_ is None
    assert LogisticRegressionCV(CS).fit(X, y).coefs_paths_.shape == (5, 1, 2, 1, 6)


def with_a_rare_class(classes, rows):
    X, y = problem(150, 4, classes - 1) if classes > 2 else (problem(150, 4)[0], np.zeros(150, int))
    y[np.arange(rows) * 40 + 20] = classes - 1
    return X, np.array(["d", "c", "b", "a"])[y]


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_rows_of_a_class_that_a_fold_never_saw_are_not_scored(fit_intercept):
    X, y = with_a_rare_class(4, 1)
    options = {"fit_intercept": fit_intercept, "bounds": (-0.5, [1, 2, 3, 4])}
    model = LogisticRegressionCV(CS, **options).fit(X, y)
    for scores, (train, test) in zip(model.scores_[:, 0], StratifiedKFold().split(X, y), strict=True):
        test, weights = test[y[test] != "a"], np.bincount(train, minlength=150)
        fits = [LogisticRegression(C, **options).fit(X, y, weights) for C in CS]
        assert_allclose(scores, [-fit.loss(X[test], y[test]) for fit in fits], atol=1e-6)
    assert_allclose(model.coef_, LogisticRegression(model.C_, **options).fit(X, y).coef_, atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning", "ignore:y_pred contains classes")
@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("classes", [3, 4])
@pytest.mark.parametrize(
    "scoring",
    [
        *("accuracy", "balanced_accuracy", "f1_macro", "matthews_corrcoef", "top_k_accuracy", "neg_brier_score"),
        *("d2_log_loss_score", "roc_auc_ovr", "roc_auc_ovr_weighted", "roc_auc_ovo", "average_precision"),
    ],
)
def test_a_rare_class_is_fitted_with_any_scorer(scoring, classes, rows):
    X, y = with_a_rare_class(classes, rows)
    model = LogisticRegressionCV(CS, scoring=scoring).fit(X, y)
    assert np.isfinite(model.scores_).all()
    assert model.predict_proba(X).shape == (150, classes)


def test_scorers_that_lack_a_class_give_the_right_values():
    X, y = with_a_rare_class(4, 1)
    own, general = (LogisticRegressionCV(CS, scoring=s) for s in ("neg_log_loss", metrics.get_scorer("neg_log_loss")))
    assert_allclose(general.fit(X, y).scores_, own.fit(X, y).scores_)
    ranked = LogisticRegressionCV([1.0], scoring="roc_auc_ovr").fit(X, y)
    for score, (train, test) in zip(ranked.scores_.ravel(), StratifiedKFold().split(X, y), strict=True):
        test, fit = test[y[test] != "a"], LogisticRegression().fit(X[train], y[train])
        chances = dict(zip(fit.classes_, fit.predict_proba(X[test]).T, strict=True))
        assert score == pytest.approx(np.mean([metrics.roc_auc_score(y[test] == c, chances[c]) for c in "bcd"]))


@pytest.mark.filterwarnings("ignore:Only one class is present")
@pytest.mark.parametrize(("scoring", "rows", "unscored"), [("neg_log_loss", 1, 1), ("roc_auc", 3, 2)])
def test_a_fold_that_cannot_be_scored_is_left_out(scoring, rows, unscored):
    model = LogisticRegressionCV(scoring=scoring).fit(*with_a_rare_class(2, rows))
    assert np.isnan(model.scores_).any(axis=(1, 2)).sum() == unscored
    assert_allclose(model.mean_scores_, np.nanmean(model.scores_, axis=0))


def test_a_rare_class_keeps_its_chance_without_a_refit():
    X, y = with_a_rare_class(4, 1)
    assert 1e-3 < LogisticRegressionCV(CS, refit=False).fit(X, y).predict_proba(X)[:, 0].mean() < 0.02


def test_a_class_without_weight_does_not_swamp_the_scores():
    X, y = problem(150, 4, 4)
    folds = list(StratifiedKFold().split(X, y))
    without = [tuple(rows[y[rows] != 3] for rows in fold) for fold in folds]
    model = LogisticRegressionCV(CS, cv=folds, class_weight={3: 0}).fit(X, y)
    assert_allclose(model.scores_, LogisticRegressionCV(CS, cv=without).fit(X, y).scores_, atol=1e-6)
