"""Paths, cross-validation and the categories of `logit` give on Dask what the same rows give in memory."""

import itertools

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, StratifiedKFold

import fastlr
from fastlr import LogisticRegressionCV, logistic_path
from fastlr._inputs import reader
from fastlr._inputs.arguments import Options, Vectors
from fastlr._inputs.dask import folds
from fastlr._inputs.dask.chunks import added
from tests.inputs.test_dask import cut, problem, same_complaint

LENGTHS = (40, 0, 210, 150)
COLUMNS = ["x", "town", "size"]


def table(classes=2):
    """Sorted by town, so that partitions hold different levels. The first partition has no weight."""
    rng = np.random.default_rng(classes)
    town, size, x = np.sort(rng.integers(4, size=400)), rng.integers(3, size=400), rng.normal(size=400)
    margins = np.outer(x + town / 2 - size, np.linspace(0, 1, classes))
    return pd.DataFrame(
        {
            "x": 3 * x + 50,
            "town": np.array(["Oslo", "Rome", "Bern", "Graz"])[town],
            "size": pd.Categorical.from_codes(size + 1, ["unused", "small", "medium", "large"]),
            "y": np.array(["b", "c", "a"])[np.argmax(margins + rng.gumbel(size=margins.shape), axis=1)],
            "w": rng.poisson(2, 400) * (np.arange(400) >= 40),
            "o": rng.normal(size=400) / 3,
        }
    )


def partitioned(frame, each=lambda part: part):
    parts = [each(frame.iloc[top:end]) for top, end in itertools.pairwise(np.cumsum([0, *LENGTHS]))]
    return dd.from_delayed(list(map(dask.delayed, parts)), meta=parts[0].iloc[:0], verify_meta=False)


def arguments(frame, classes):
    offset = frame.o if classes == 2 else frame[["o"]].assign(p=0.0, q=-frame.o)
    return frame[COLUMNS], frame.y, frame.w, offset


@pytest.mark.parametrize(("classes", "l1_ratio"), [(2, 0), (2, 1), (3, 0.5)])
def test_path_on_a_frame(classes, l1_ratio):
    def fit(X, y, weights, offset):
        options = {"l1_ratio": l1_ratio, "Cs": 4, "standardize": True, "tol": 1e-9}
        path = logistic_path(X, y, sample_weight=weights, offset=offset, **options)
        return path, path.predict_proba(X, offset)

    frame = table(classes)
    (path, lazy), (expected, chances) = fit(*arguments(partitioned(frame), classes)), fit(*arguments(frame, classes))
    assert path.terms == expected.terms
    assert path.converged.all()
    assert_allclose(path.Cs, expected.Cs, rtol=1e-7)
    assert_allclose(lazy.compute(), chances, atol=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
def test_path_on_an_array(intercept):
    X, y = problem(400)
    X[:, 3] = 0.1
    options = {"Cs": 4, "standardize": True, "fit_intercept": intercept, "penalty_factor": [0, 1, np.inf, 1, 2]}
    path = logistic_path(cut(X, LENGTHS), y, bounds=(-3, None), tol=1e-9, **options)
    expected = logistic_path(X, y, bounds=(-3, None), tol=1e-9, **options)
    assert_allclose(path.coef, expected.coef, atol=1e-6)
    lazy = path.predict_proba(cut(X, LENGTHS))
    assert lazy.chunks == ((4,), LENGTHS, (2,))
    assert_allclose(lazy.compute(), expected.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(("seed", "count"), [(0, 2), (1, 5), (2, 7)])
def test_folds_are_scikit_learns(seed, count):
    y = np.random.default_rng(seed).choice(4, 400, p=[0.04, 0.6, 0.06, 0.3])
    X = np.arange(400.0)[:, None]
    data = reader.read(cut(X, LENGTHS), Vectors(y), Options(classifier=True)).data
    for parts, expected in zip(folds.stratified(data, count), StratifiedKFold(count).split(X, y), strict=True):
        for part, rows in zip(parts, expected, strict=True):
            assert_array_equal(np.flatnonzero(part.reduce(lambda chunk: chunk.weights.tolist(), added)), rows)


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (2, {"Cs": 3, "min_ratio": 0.01, "l1_ratios": [0.5], "standardize": True, "class_weight": "balanced"}),
        (3, {"Cs": [0.01, 1], "scoring": "accuracy", "refit": False, "penalty_factor": [1, 1, np.inf]}),
    ],
)
def test_cross_validation_on_a_frame(classes, options):
    frame = table(classes)
    lazy = arguments(partitioned(frame).persist(), classes)
    model = LogisticRegressionCV(cv=3, tol=1e-9, **options).fit(*lazy)
    expected = LogisticRegressionCV(cv=3, tol=1e-9, **options).fit(*arguments(frame, classes))
    assert_array_equal(model.terms_, expected.terms_)
    assert_allclose(model.scores_, expected.scores_, atol=1e-7)
    assert_allclose(model.C_, expected.C_)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert_allclose(model.score(*lazy), expected.score(*arguments(frame, classes)))


@pytest.mark.parametrize("columns", [["x"], ["x", "size"]])
def test_a_fold_is_not_centred_on_its_held_out_rows(columns):
    frame = table().sample(frac=1, random_state=0)
    frame["x"] += 1e10 * np.isin(np.arange(400), next(StratifiedKFold(2).split(frame, frame.y))[1])
    model, expected = (
        LogisticRegressionCV(cv=2, Cs=[0.1], standardize=True, tol=1e-9).fit(rows[columns], rows.y)
        for rows in (partitioned(frame).persist(), frame)
    )
    assert_allclose(model.coefs_paths_, expected.coefs_paths_, rtol=1e-6)
    assert_allclose(model.scores_, expected.scores_, rtol=1e-6)


def test_predictions_for_columns_of_objects():
    frame = table()[[*COLUMNS, "y"]].astype({"x": object, "town": object})
    model = LogisticRegressionCV(cv=2, Cs=[1.0]).fit(frame[COLUMNS], frame.y)
    with dask.config.set({"dataframe.convert-string": False}):
        assert_allclose(model.predict_proba(partitioned(frame[COLUMNS])).compute(), model.predict_proba(frame[COLUMNS]))


@pytest.mark.parametrize("columns", [["x", "o"], ["x", "o", "town"]])
@pytest.mark.parametrize("call", [fastlr.logit, logistic_path])
def test_partitions_with_their_columns_in_another_order(call, columns):
    frame = table()
    lazy = partitioned(frame[columns], lambda part: part.iloc[:, ::-1] if len(part) == 150 else part)
    with pytest.raises(ValueError, match=r"another order than X\.columns"):
        call(lazy, frame.y)
    mended = lazy.map_partitions(pd.DataFrame.reindex, columns=lazy.columns)
    assert_allclose(fastlr.logit(mended, frame.y).coef, fastlr.logit(frame[columns], frame.y).coef, atol=1e-6)


def test_the_default_search_on_an_array():
    X, y = problem(400)
    model = LogisticRegressionCV(cv=3).fit(cut(X, LENGTHS).persist(), y)
    expected = LogisticRegressionCV(cv=3).fit(X, y)
    assert_allclose(model.Cs_, expected.Cs_)
    assert_allclose(model.scores_, expected.scores_, atol=1e-3)
    assert_allclose(model.coef_, expected.coef_, atol=1e-5)


def test_cross_validation_refusals():
    X, y = problem(400)
    for options, given, message in [
        ({"cv": KFold(3)}, {}, "whole number of folds.*logistic_path"),
        ({}, {"groups": y}, "with no groups"),
        ({"scoring": "roc_auc"}, {}, '"neg_log_loss" or "accuracy"'),
        ({"cv": 300}, {}, "Use fewer folds"),
        ({}, {"sample_weight": np.arange(400) > 200}, "fold 0 all have zero weight"),
        ({}, {"sample_weight": np.arange(400) < 20}, "no weight in the training rows of fold 0"),
        ({}, {"y": np.append(2, y[1:])}, "class 2 has no weight in the training rows of fold 0"),
        ({"class_weight": {2: 0}}, {"y": np.arange(400) % 3}, "class 2 has no weight in any row"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            LogisticRegressionCV(**options).fit(cut(X, LENGTHS), **({"y": y} | given))


@pytest.mark.parametrize(("classes", "intercept"), [(2, True), (2, False), (3, True)])
def test_logit_with_categories(classes, intercept):
    def fit(X, y, weights, offset):
        return fastlr.logit(
            X, y, weights=weights, offset=offset, intercept=intercept, cov="HC1", weight_type="sampling"
        )

    frame = table(classes)
    new = frame[COLUMNS].copy()
    frame.loc[frame.w == 0, ["town", "size"]] = ["Aachen", None]  # rows without weight add no level
    found, expected = fit(*arguments(partitioned(frame), classes)), fit(*arguments(frame, classes))
    assert found.terms == expected.terms
    assert_allclose(found.coef, expected.coef, atol=1e-7)
    assert_allclose(found.std_err, expected.std_err, rtol=1e-6)
    pd.testing.assert_frame_equal(found.marginal_effects().to_frame(), expected.marginal_effects().to_frame())
    assert_allclose(found.predict(partitioned(new), offset=0).compute(), expected.predict(new, offset=0), atol=1e-7)


def test_logit_where_partitions_list_their_own_levels():
    lazy = partitioned(table(), lambda part: part.astype({"town": "category"})).persist()
    lazy["town"] = lazy.town.cat.as_unknown()
    frame = lazy.compute()
    found, expected = fastlr.logit(lazy[COLUMNS], lazy.y), fastlr.logit(frame[COLUMNS], frame.y)
    assert found.terms == expected.terms
    assert str(found.summary()) == str(expected.summary())
    for method in ("marginal_effects", "anova"):
        pd.testing.assert_frame_equal(getattr(found, method)().to_frame(), getattr(expected, method)().to_frame())


def test_logit_where_only_some_partitions_list_their_levels():
    frame = table()
    lazy = partitioned(
        frame[["x", "town"]], lambda part: part.astype({"town": "category"}) if len(part) == 150 else part
    )
    found, expected = fastlr.logit(lazy, frame.y), fastlr.logit(frame[["x", "town"]], frame.y)
    assert found.terms == expected.terms
    assert_allclose(found.coef, expected.coef, atol=1e-6)


@pytest.mark.parametrize("fit", [fastlr.logit, lambda X, y: fastlr.LogisticRegression().fit(X, y)])
@pytest.mark.parametrize("dtype", [None, object])
@pytest.mark.parametrize("numbers_first", [True, False])
def test_a_column_of_numbers_in_one_partition_and_text_in_another(fit, dtype, numbers_first):
    def retyped(part):
        town = np.arange(len(part)) % 3 if (len(part) == LENGTHS[0]) == numbers_first else part.town
        return part.assign(town=pd.Series(town, part.index, dtype))

    frame = table()
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = partitioned(frame[["x", "town"]], retyped)
    with pytest.raises(ValueError, match=r"Column 'town' of X (mixes|has a type of numbers in X.dtypes).* Convert"):
        fit(lazy, frame.y)


def test_anova_without_an_intercept():
    lazy, frame = partitioned(table()).persist(), table()
    found = fastlr.logit(lazy[["town", "size"]], lazy.y, intercept=False).anova()
    assert_allclose(found["statistic"], fastlr.logit(frame[["town", "size"]], frame.y).anova()["statistic"], rtol=1e-6)


def test_logit_with_a_level_that_separates():
    frame = table()
    frame.loc[frame.town == "Graz", "y"] = "b"
    fits = []
    for rows in (partitioned(frame), frame):
        with pytest.warns(Warning, match="Graz"):
            fits.append(fastlr.logit(rows[["x", "size", "town"]], rows.y).marginal_effects().to_frame())
    pd.testing.assert_frame_equal(*fits, rtol=1e-4)


def test_logit_refuses_gaps_and_identifiers():
    frame = table()
    frame.loc[300, "town"] = None
    lazy = partitioned(frame)
    same_complaint(fastlr.logit, (frame[COLUMNS], frame.y), (lazy[COLUMNS], lazy.y))
    lazy = dd.from_pandas(pd.DataFrame({"id": np.arange(12_000).astype(str), "y": np.arange(12_000) % 2}), 2)
    with pytest.raises(ValueError, match=r"'id' is a category with .* levels"):
        fastlr.logit(lazy[["id"]], lazy.y)
