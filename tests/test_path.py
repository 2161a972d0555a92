import json

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastlr
from fastlr import logistic_path, plot
from tests.oracles.lasso import chances, problem, violation


def test_every_glmnet_model(shared_data):
    models = json.loads((shared_data / "reference" / "saheart.json").read_text())["models"].values()
    table = pd.read_csv(shared_data / "reference" / "saheart.csv")
    table["famhist"] = table["famhist"] == "Present"
    models = [model for model in models if model["kind"] == "glmnet"]
    assert len(models) == 6
    for model in models:
        factors = model["penalty_factor"] and np.divide(model["penalty_factor"], np.mean(model["penalty_factor"]))
        X, y, expected = table[model["predictors"]], table[model["response"]], np.array(model["coef"])
        Cs = 1 / (len(y) * np.array(model["lambda"]))
        options = {"l1_ratio": model["alpha"], "penalty_factor": factors}
        path = logistic_path(X, y, Cs=Cs, standardize=model["standardize"], **options)
        assert_allclose(np.c_[path.intercept, path.coef], expected, rtol=0, atol=1e-5)
        assert_array_equal(path.coef == 0, expected[:, 1:] == 0)
        for C, row in zip(Cs, expected, strict=True) if not model["standardize"] else ():
            single = fastlr.LogisticRegression(C, **options).fit(X, y)
            assert_allclose(np.append(single.intercept_, single.coef_), row, rtol=0, atol=1e-5)
            assert_array_equal(single.coef_[0] == 0, row[1:] == 0)


@pytest.mark.parametrize("l1_ratio", [1, 0.3, 0])
@pytest.mark.parametrize(
    ("shape", "density", "standardize"),
    [((400, 12, 2), None, False), ((80, 700, 2), None, True), ((60, 300, 3), None, False), ((300, 900, 2), 0.05, True)],
)
def test_every_value_is_optimal(shape, density, standardize, l1_ratio):
    (n, p, classes), random = shape, np.random.default_rng(0)
    X, y = problem(*shape, density=density)
    X = X if density else (X + 20) * np.geomspace(0.3, 3, p)
    weights, factors = random.exponential(size=n) * (np.arange(n) % 9 < 8), random.uniform(0.5, 2, p)
    offset = random.normal(size=(n, classes) if classes > 2 else n)
    options = {"sample_weight": weights, "offset": offset, "penalty_factor": factors, "standardize": standardize}
    path = logistic_path(X, y, Cs=40, l1_ratio=l1_ratio, **options)
    dense = X.toarray() if density else X
    scales = np.sqrt(np.cov(dense.T, aweights=weights, bias=True).diagonal()) if standardize else 1.0
    given = {"weights": weights, "offset": offset, "factors": factors, "scales": scales}
    assert path.converged.all()
    assert path.coef.shape == ((40, p) if classes == 2 else (40, classes, p)) == (*path.intercept.shape, p)
    for C, coef, intercept, found in zip(
        path.Cs, path.coef, path.intercept, path.predict_proba(X, offset), strict=True
    ):
        assert violation(dense, y, coef, intercept, C, l1_ratio, **given) < (1e-6 if l1_ratio else 1e-5)
        assert_allclose(found, chances(dense, coef, intercept, offset), atol=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"l1_ratio": 0.2}, {"fit_intercept": False}, {"bounds": (None, 0)}, {"penalty_factor": [0, 1, 2, 1, 1]}],
)
def test_the_grid_starts_where_the_first_column_enters(classes, options):
    X, y = problem(200, 5, classes)
    options = options | {"offset": np.random.default_rng(0).normal(size=(200, classes if classes > 2 else 1))}
    path = logistic_path(X, y, Cs=7, min_ratio=0.001, **options)
    assert_allclose(path.Cs, path.Cs[0] * np.geomspace(1, 1000, 7))
    assert path.n_nonzero[0] == ("penalty_factor" in options)
    assert logistic_path(X, y, Cs=[path.Cs[0] * 1.0001], **options).n_nonzero[0] == path.n_nonzero[0] + 1


def test_a_ridge_grid_starts_as_if_the_ratio_were_a_thousandth():
    X, y = problem(100, 5)
    assert_allclose(logistic_path(X, y, l1_ratio=0, Cs=3).Cs, logistic_path(X, y, Cs=3).Cs / 1000)


def test_given_values_keep_their_order():
    X, y = problem(100, 5)
    Cs = [1, 0.01, np.inf, 1, 0.2]
    path = logistic_path(X, y, Cs=Cs)
    assert path.Cs.tolist() == Cs
    assert_allclose(path.coef, [fastlr.LogisticRegression(C, l1_ratio=1).fit(X, y).coef_[0] for C in Cs], atol=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_standardising_sparse_data_with_split_entries_and_constant_columns(fit_intercept):
    X, y = problem(200, 6, density=0.3)
    dense = np.c_[X.toarray() * np.geomspace(1e-4, 1e4, 6), np.full(200, 0.1), np.zeros(200)]
    X = sparse.csr_array(dense)
    halves = sparse.csr_array((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), X.shape)
    options = {"l1_ratio": 0.5, "Cs": 5, "fit_intercept": fit_intercept}
    scales = np.append(dense[:, :6].std(axis=0), [1, 1])
    path = logistic_path(halves, y, standardize=True, **options)
    assert_allclose(path.coef * scales, logistic_path(dense / scales, y, **options).coef, atol=1e-6)
    assert halves.nnz == 2 * X.nnz


def test_a_finding_is_given_once_for_the_whole_path():
    X, y = problem(100, 3)
    with pytest.warns(fastlr.SeparationWarning, match="column 3 .* 100 of 100 fits") as caught:
        path = logistic_path(np.c_[X, y * (np.arange(100) < 20)], y, penalty_factor=[1, 1, 1, 0])
    assert len(caught) == 1
    assert np.isfinite(path.coef).all()
    assert not path.converged.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": 0}, "Cs must be"),
        ({"Cs": 0.5}, "whole number of values or a list"),
        ({"Cs": []}, "whole number of values or a list"),
        ({"Cs": [1, -2]}, "above 0, but one is -2"),
        ({"Cs": [1, np.nan]}, "above 0, but one is nan"),
        ({"Cs": 10**6}, r"For one C, pass \[1000000\]"),
        ({"min_ratio": 1}, "between 0 and 1"),
        ({"l1_ratio": -1}, "l1_ratio must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        logistic_path(*problem(30, 2), **options)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_path_is_saved_and_drawn(tmp_path, classes):
    X, y = problem(100, 14, classes)
    X = pd.DataFrame(X, columns=[f"_$x_{{{j}$" for j in range(14)])
    path = logistic_path(X, np.array(["a", "b", "c"])[y], Cs=30, min_ratio=0.001)
    fastlr.save(path, tmp_path / "path.json")
    loaded = fastlr.load(tmp_path / "path.json")
    np.testing.assert_equal(vars(loaded), vars(path))
    assert "0 to 14 of 14 columns" in repr(loaded)
    with pytest.raises(ValueError, match="feature names should match"):
        loaded.predict_proba(X.iloc[:, ::-1])

    ax = plot.path(loaded)
    ax.figure.canvas.draw()
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    first = path.coef.reshape(30, -1, 14)[:, :, X.columns.get_loc(names[0])]
    assert len(names) == 10
    assert first[1].any()
    assert_array_equal(ax.lines[1].get_xydata(), np.c_[path.Cs, first[:, 0]])
    assert len(ax.collections[0].get_segments()) == 4 * first.shape[1]
    plt.close(ax.figure)


def test_factors_and_bounds_in_a_series_go_by_name():
    pd = pytest.importorskip("pandas")
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(100, 2)), columns=["a", "b"])
    y = X.a + X.b > random.logistic(size=100)
    named = {"penalty_factor": pd.Series({"b": 0, "a": 1}), "bounds": (None, pd.Series({"b": 0.1, "a": 9}))}
    placed = fastlr.logistic_path(X, y, Cs=3, penalty_factor=[1, 0], bounds=(None, [9, 0.1]))
    np.testing.assert_array_equal(fastlr.logistic_path(X, y, Cs=3, **named).coef, placed.coef)
