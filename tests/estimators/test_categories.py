"""Text and categorical columns, against scikit-learn's one-hot encoding and the conditions for an optimum."""

import enum
import pickle
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import OneHotEncoder

import fastlr
from fastlr import LogisticRegression
from fastlr._data.local import coded
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._data.local.one_hot import as_categories
from fastlr._inputs import coding
from fastlr._inputs.dask.chunks import Chunks
from fastlr._solvers.objective import Objective
from fastlr._solvers.plan import Route
from fastlr._solvers.truncated.two_classes import TwoClasses


def shops(n=600, count=40, classes=2, seed=0, strays=0.0):
    """Long-tailed shops within regions, a text column with gaps, and numbers between them."""
    random = np.random.default_rng(seed)
    shop = (count ** random.random(n)).astype(int)
    region = np.where(random.random(n) < strays, random.integers(count // 5, size=n), shop % (count // 5))
    X = pd.DataFrame(
        {
            "x": random.normal(size=n),
            "shop": pd.Categorical(shop),
            "visits": random.poisson(1, n),
            "region": pd.Series(region).map("r{}".format),
            "tier": pd.Series(random.choice(np.array(["gold", "tin", "lead", None]), n), dtype="str"),
        }
    )
    margin = X.x + random.normal(size=count)[shop] + 0.5 * X.tier.isna() + random.logistic(size=n)
    return X, np.digitize(margin, [1.0, -0.5][: classes - 1])


def one_hot(X, fitted=None):
    def block(name):
        if X[name].dtype.kind in "if":
            return sparse.csr_array(X[[name]].to_numpy(float))
        return (
            OneHotEncoder(handle_unknown="ignore").fit((X if fitted is None else fitted)[[name]]).transform(X[[name]])
        )

    return sparse.csr_array(sparse.hstack(list(map(block, X))))


def assert_same(model, expected):
    assert_allclose(model.coef_, expected.coef_, atol=2e-5)
    assert_allclose(model.intercept_, expected.intercept_, atol=2e-5)


def newton_error(model, matrix, y, weights=1.0):
    """The most that an exact Newton step would change a probability."""
    A = sparse.hstack([matrix, np.ones((len(y), int(model.fit_intercept)))], "csr")
    theta = np.append(model.coef_, model.intercept_)[: A.shape[1]]
    ridge, chances = (np.arange(A.shape[1]) < matrix.shape[1]) / model.C, special.expit(A @ theta)
    spread = chances * (1 - chances)
    hessian = (A.T @ sparse.diags_array(weights * spread) @ A).toarray() + np.diag(ridge)
    return np.abs(spread * (A @ np.linalg.solve(hessian, A.T @ (weights * (chances - y)) + ridge * theta))).max()


@pytest.fixture(params=["codes", "copied"])
def layout(request, monkeypatch):
    """Small frames as codes, which large ones are, and as the CSR copy that they usually get."""
    if request.param == "codes":
        monkeypatch.setattr(coded, "TABLE_ELEMENTS", 0)


@pytest.fixture
def products(monkeypatch):
    """A list that gains an item for each Hessian product."""
    taken, product = [], TwoClasses.product
    monkeypatch.setattr(TwoClasses, "product", lambda *given: taken.append(1) or product(*given))
    return taken


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"fit_intercept": False}, {"l1_ratio": 0.5}, {"bounds": (-0.3, 0.5)}, {"class_weight": "balanced"}],
    ids=str,
)
@pytest.mark.parametrize("size", [(600, 40), (3000, 600)])
def test_fit_is_the_one_hot_fit(layout, size, options, classes):
    X, y = shops(*size, classes)
    model, matrix = LogisticRegression(tol=1e-8, **options).fit(X, y), one_hot(X)
    assert_same(model, expected := LogisticRegression(tol=1e-8, **options).fit(matrix, y))
    assert_allclose(model.predict_proba(X), expected.predict_proba(matrix), atol=1e-6)


def test_lasso_and_no_penalty_predict_as_the_one_hot_fit(layout):
    X, y = shops(3000, 600)
    model, expected = (LogisticRegression(l1_ratio=1, tol=1e-8).fit(each, y) for each in (X, one_hot(X)))
    assert_allclose(model.predict_proba(X), expected.predict_proba(one_hot(X)), atol=1e-6)
    X, y = shops(3000, 20)
    with pytest.warns(fastlr.CollinearityWarning, match=r"shop\[19\]"):
        model = LogisticRegression(np.inf).fit(X, y)
    expected = fastlr.logit("y ~ x + visits + shop + C(tier.fillna('none'))", data=X.assign(y=y))
    assert_allclose(model.predict_proba(X)[:, 1], expected.predict(X), atol=1e-6)


def test_paths_and_cross_validation(layout):
    X, y = shops(1500, 200)
    options = {"Cs": 5, "l1_ratio": 0.5, "standardize": True, "tol": 1e-8}
    path, expected = fastlr.logistic_path(X, y, **options), fastlr.logistic_path(one_hot(X), y, **options)
    assert_allclose(path.predict_proba(X), expected.predict_proba(one_hot(X)), atol=1e-6)
    assert path.feature_names == list(X)
    assert path.terms[:2] == ["x", "shop[1]"]
    options = {"Cs": [0.1, 1], "cv": 3, "scoring": "roc_auc"}
    model, expected = (fastlr.LogisticRegressionCV(**options).fit(each, y) for each in (X, one_hot(X)))
    assert_allclose(model.scores_, expected.scores_, atol=1e-4)
    assert model.score(X, y) == pytest.approx(expected.score(one_hot(X), y), abs=1e-4)
    assert model.path_.terms == model.terms_.tolist()


def test_names():
    X = pd.DataFrame({"town": ["York", None, "Ely", "York"], "age": [1, 2, 3, 4]})
    X["size"] = pd.Categorical(["S", "L", "S", "L"], ["S", "M", "L"])
    model = LogisticRegression().fit(X, [0, 1, 0, 1])
    assert model.terms_.tolist() == ["town[Ely]", "town[York]", "town[<missing>]", "age", "size[L]", "size[S]"]
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (3, list(X))
    model.fit(X[["age"]].to_numpy(), [0, 1, 0, 1])
    assert (model.terms_.tolist(), model.levels_) == (["x0"], None)


def as_text(X):
    return X.assign(shop=X.shop.map("s{}".format).astype("str"))


def reordered(X):
    """Categoricals in an order of their own, with a level that no row has."""
    text = X.select_dtypes(exclude="number")
    return X.assign(**{k: pd.Categorical(x, ["unused", *x.dropna().unique()[::-1]]) for k, x in text.items()})


HOLDERS = {
    "objects": lambda X: X.astype({"shop": object, "tier": object}),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow in pandas": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": reordered,
    "polars": pl.from_pandas,
    "polars categorical": lambda X: pl.from_pandas(X).cast({pl.String: pl.Categorical}),
    "polars enum": lambda X: pl.from_pandas(X).cast({"tier": pl.Enum(["tin", "iron", "lead", "gold"])}),
    "arrow": lambda X: pa.Table.from_pandas(reordered(X), preserve_index=False),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_levels_are_matched_by_value(layout, hold):
    X, y = shops()
    X, new = as_text(X), as_text(shops(count=80, seed=1)[0])
    model, expected = LogisticRegression().fit(hold(X), y), LogisticRegression().fit(X, y)
    assert_array_equal(model.terms_, expected.terms_)
    assert_same(model, expected)
    margins = one_hot(new, X) @ expected.coef_[0] + expected.intercept_
    for rows in (1, 20, 600):
        assert_allclose(expected.decision_function(hold(new)[:rows]), margins[:rows], atol=1e-12)


@pytest.mark.parametrize("rows", [1, 50])
def test_new_rows(rows):
    X, y = shops()
    model = LogisticRegression().fit(X, y)
    coef = dict(zip(model.terms_, model.coef_[0], strict=True))
    new = pd.DataFrame({"x": [2.0], "shop": 3, "visits": 0, "region": None, "tier": np.nan}).iloc[[0] * rows]
    expected = 2 * coef["x"] + coef["shop[3]"] + coef["tier[<missing>]"] + model.intercept_[0]
    for each in (new, new.astype({"shop": float}), pl.from_pandas(new)):
        assert_allclose(model.decision_function(each), expected)
    with pytest.warns(UserWarning, match="feature names"):
        assert_allclose(model.decision_function(new.to_numpy().tolist()), expected)
    for change, message in [
        ({"shop": "3"}, "'shop' of X holds values such as '3'"),
        ({"x": "2"}, "'x' of X must be numeric"),
        ({"visits": np.nan}, r"NaN at row 0, column \d+ \('visits'\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(new.assign(**change))
    with pytest.raises(ValueError, match="is expecting 5 features"), pytest.warns(UserWarning, match="feature names"):
        model.predict(one_hot(X))


def test_objects_that_convert_to_floats_stay_numbers():
    X, y = shops()
    expected = LogisticRegression().fit(X, y)
    for column in (X.x.astype(object), X.x.map(repr).astype(object)):
        assert_same(LogisticRegression().fit(X.assign(x=column), y), expected)


def test_bad_columns(layout):
    X, y = shops()
    for column, message in [
        (X.x.astype("category"), "'x' of X is a category with 600 levels"),
        (X.x.astype("str"), "convert it to floats"),
        (X.x.astype(object).where(X.index > 0, "n/a"), "mixes float and str"),
        (pd.Categorical.from_codes(X.visits - 2, range(9), validate=False), "codes that its categories lack"),
        (X.x.where(X.index != 7), r"NaN at row 7, column 0 \('x'\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            LogisticRegression().fit(X.assign(x=column), y)


def test_penalty_factors_and_bounds_by_column_or_by_term(layout):
    X, y = shops(2000, 300)
    sizes = [1 if x.dtype.kind in "if" else x.nunique(dropna=False) for _, x in X.items()]
    factors, upper = pd.Series([0, 2, 1, np.inf, 0.5], list(X)), [None, 0.2, None, None, 0.1]
    by_term = {"penalty_factor": factors.to_numpy().repeat(sizes), "bounds": (None, np.repeat(upper, sizes).tolist())}
    expected = LogisticRegression(tol=1e-8, **by_term).fit(one_hot(X), y)
    assert_same(LogisticRegression(tol=1e-8, **by_term).fit(X, y), expected)
    assert_same(LogisticRegression(tol=1e-8, penalty_factor=factors[::-1], bounds=(None, upper)).fit(X, y), expected)
    with pytest.raises(ValueError, match="or else 5, one for each column of X"):
        LogisticRegression(penalty_factor=[1, 2]).fit(X, y)


@pytest.mark.parametrize("classes", [2, 3])
def test_saving_and_exporting(tmp_path, classes):
    X, y = shops(classes=classes)
    new = shops(count=80, seed=1)[0]
    X, new = (each.assign(band=pd.cut(each.x, [-1, 0, 1]), lot=each.shop.where(each.x < 1)) for each in (X, new))
    for model in (fastlr.logistic_path(X, y, Cs=3), LogisticRegression().fit(X, y)):
        fastlr.save(model, file := tmp_path / "model.json")
        for twin in (fastlr.load(file), pickle.loads(pickle.dumps(model))):
            assert_array_equal(twin.predict_proba(new), model.predict_proba(new))
    exported = model.to_sklearn()
    assert b"fastlr" not in pickle.dumps(exported)
    for tier in (
        new.tier,
        new.tier.astype("string").astype(object).fillna(np.nan),
        new.tier.astype(object).where(new.tier.notna(), None),
    ):
        assert_allclose(exported.predict_proba(new.assign(tier=tier)), model.predict_proba(new))
    model.levels_[1] = model.levels_[1][1:]
    with pytest.raises(ValueError, match="does not suit"):
        fastlr.save(model, file)


def test_exporting_from_polars_and_refusing_dates():
    X, y = shops()
    frame = pl.from_pandas(as_text(X))
    model = LogisticRegression().fit(frame, y)
    assert_allclose(model.to_sklearn().predict_proba(frame), model.predict_proba(frame))
    with pytest.raises(ValueError, match="levels of 'visits' are dates"):
        model.fit(X.assign(visits=pd.to_datetime(X.visits, unit="D").astype("category")), y).to_sklearn()


@pytest.mark.parametrize(
    "values",
    [["a", "b"], [3, 7], [False, True], [0.1, 0.2], list(pd.period_range("2020", periods=2, freq="Y"))],
    ids=str,
)
def test_an_exported_model_knows_every_missing_value(values):
    codes = np.arange(90) % 3 - 1
    X = pd.DataFrame({"g": pd.Categorical.from_codes(codes, values), "x": np.sin(np.arange(90))})
    model = LogisticRegression().fit(X, X.x + codes > 0)
    exported, (_, last, gap, _) = model.to_sklearn(), model.coef_[0] + model.intercept_
    assert b"NA" not in pickle.dumps(exported, 0).split()  # which skops, and so MLflow, cannot load
    assert_allclose(exported.predict_proba(X), model.predict_proba(X))
    for missing in (None, np.nan):
        new = pd.DataFrame({"g": pd.Series([missing, values[1]], dtype=object), "x": 0.0})
        assert_allclose(exported.decision_function(new), [gap, last])
        assert_allclose(exported.decision_function(new[:1].infer_objects()), [gap])


def test_what_an_encoder_would_confuse_is_not_exported():
    for values, message in [([2**60, 2**60 + 1], "too large"), ([0, np.inf], "too large"), ([b"a", b"b"], "bytes")]:
        with pytest.raises(ValueError, match=message):
            LogisticRegression().fit(pd.DataFrame({"g": pd.Categorical(values)}), [0, 1]).to_sklearn()
    with pytest.raises(ValueError, match="share a name"):
        LogisticRegression().fit(pd.DataFrame([["a", 1], ["b", 2]], columns=["g", "g"]), [0, 1]).to_sklearn()


@pytest.mark.parametrize("rows", [4, 40])
@pytest.mark.parametrize("fitted", [np.float32, float, Decimal])
@pytest.mark.parametrize("given", [np.float32, float, Decimal])
def test_a_fraction_is_the_same_level_in_any_precision(fitted, given, rows):
    def doses(kind, texts):
        return pd.DataFrame({"dose": pd.Series(list(map(kind, texts.split()))).astype("category")})

    model = LogisticRegression(fit_intercept=False).fit(doses(fitted, "0.1 0.2 0.3 0.3"), [0, 1, 1, 1])
    margins = model.decision_function(doses(given, "0.3 0.2 0.1 0.1001 " * (rows // 4)))
    assert_allclose(margins[:4], [*model.coef_[0, ::-1], 0])


@pytest.mark.parametrize("values", [[0.1, 0.1 + 1e-12, 0.1 + 2e-12], [1.0, 2.0**30, 2.0**30 + 1]])
def test_levels_that_float32_would_confuse_are_matched_exactly(values):
    model = LogisticRegression(fit_intercept=False).fit(pd.DataFrame({"g": pd.Categorical(values[:2])}), [0, 1])
    assert_allclose(model.decision_function(pd.DataFrame({"g": values})), [*model.coef_[0], 0])


def test_errors_for_other_holders():
    X, y = shops()
    with pytest.raises(TypeError, match="is a dict"), pytest.warns(UserWarning, match="feature names"):
        LogisticRegression().fit(X, y).predict(X.iloc[0].to_dict())
    colours = list(enum.Enum("Colour", "red blue"))
    with pytest.raises(ValueError, match="holds values of type Colour"):
        LogisticRegression().fit(pd.DataFrame({"g": pd.Categorical(colours, colours)}), [0, 1])


def test_a_fit_may_leave_out_every_column(layout):
    X, y = shops()
    model = LogisticRegression(penalty_factor=[np.inf] * 5).fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1], y.mean(), atol=1e-6)


def test_the_null_model_of_logit_on_codes_keeps_its_offset(monkeypatch):
    X, y = shops(8000, 20)
    monkeypatch.setattr(coding, "TABLE_ELEMENTS", 0)
    fit, null = (fastlr.logit(f"y ~ {terms} + offset(x)", data=X.assign(y=y)) for terms in ("shop", "1"))
    assert fit._rows.problem.data.categorical
    assert fit.null_deviance == pytest.approx(null.deviance)


def test_the_plot_of_a_path_names_the_levels():
    X, y = shops()
    path = fastlr.logistic_path(X[["tier", "x"]], y, Cs=[0.1, 1], l1_ratio=0)
    ax = fastlr.plot.path(path, ax=Figure().subplots())
    ends = {line.get_label(): line.get_ydata()[-1] for line in ax.lines[1:]}
    names = ["tier[gold]", "tier[lead]", "tier[tin]", "tier[<missing>]", "x"]
    assert ends == dict(zip(names, path.coef[path.Cs.argmax()], strict=True))


def test_scikit_learns_tools():
    X, y = shops()
    search = GridSearchCV(LogisticRegression(), {"C": [1e-3, 1]}, cv=2, scoring="neg_log_loss").fit(X, y)
    model = search.best_estimator_
    assert model.C == 1
    importances = permutation_importance(model, X, y, n_repeats=2, random_state=0, scoring="neg_log_loss")
    assert importances.importances_mean[1] > 5 * abs(importances.importances_mean[2])
    found = partial_dependence(model, X, ["region"], categorical_features=["region"])
    first = X.assign(region=found.grid_values[0][0])
    assert found.average[0, 0] == pytest.approx(model.predict_proba(first)[:, 1].mean())
    assert CalibratedClassifierCV(LogisticRegression(), cv=2).fit(X, y).score(X, y) > 0.6


@pytest.mark.parametrize("strays", [0, 0.02])
@pytest.mark.parametrize("C", [1, 1e4])
@pytest.mark.parametrize("encode", [lambda X: X, one_hot], ids=["frame", "csr"])
def test_nested_categories_take_few_products(products, routes, encode, C, strays):
    X, y = shops(40_000, 2000, strays=strays)
    model = LogisticRegression(C).fit(encode(X), y)
    assert routes == [(Route.TRUNCATED_NEWTON,)]
    assert len(products) < (60 if C == 1 else 200)
    assert newton_error(model, one_hot(X), y) < 3e-6


@pytest.mark.parametrize("seed", range(12))
def test_lopsided_fits_reach_the_optimum(layout, seed):
    random, (X, y) = np.random.default_rng(seed), shops(5000, 1500, seed=seed, strays=0.05 * (seed % 2))
    y = y * (random.random(y.size) < random.choice([0.02, 1]))
    weights = np.exp(random.normal(size=y.size) * random.choice([0, 3])) * (random.random(y.size) < 0.9)
    X["x"], intercept = X.x * 10.0 ** random.integers(-3, 4), bool(seed % 3)
    X["visits"] += intercept * random.choice([0, 1000])
    model = LogisticRegression(10.0 ** random.integers(-2, 4), fit_intercept=intercept).fit(X, y, weights)
    assert newton_error(model, one_hot(X)[weights > 0], y[weights > 0], weights[weights > 0]) < 1e-5


def test_categories_are_found_in_a_sparse_matrix():
    X, y = shops(2000, 300)
    matrix = one_hot(X)
    for given in (matrix, matrix[:, np.r_[0, 2 : matrix.shape[1] - 1]]):  # whole, and with some levels dropped
        design = as_categories(LocalData(Design(given), y * 1.0)).design
        assert (design.levels > 0).tolist() == [False, True, False, True, True]
        assert not (given != design.X).nnz
    repeated = sparse.csr_array((matrix.data.repeat(2), matrix.indices.repeat(2), 2 * matrix.indptr), matrix.shape)
    for given in (repeated, sparse.random_array((2000, 300), density=0.02, format="csr", rng=0).sign()):
        assert not as_categories(LocalData(Design(given), y * 1.0)).categorical


@pytest.mark.parametrize("count", [1, 7, 8, 63, 64, 128, 129, 40_000])
def test_codes_of_every_width_against_numpy(count):
    random = np.random.default_rng(count)
    codes, x, y = random.integers(-1, count, 777), random.normal(size=777), random.integers(2, size=777) * 1.0
    data, theta = LocalData(coded.CodedColumns([codes, x], [count, 0]), y), random.normal(size=count + 1)
    residuals = special.expit(theta[codes] * (codes >= 0) + theta[-1] * x) - y
    expected = np.append(np.bincount(codes + 1, residuals, count + 1)[1:], residuals @ x)
    assert_allclose(data.evaluate(theta[None]).gradient[0], expected, atol=1e-12)


@pytest.mark.parametrize("length", [3, 12, 40])
def test_sparse_products_for_rows_of_any_length(length):
    random = np.random.default_rng(length)
    matrix, weights = (
        sparse.random_array((500, 90), density=length / 90, format="csr", rng=random),
        random.poisson(1, 500),
    )
    data = LocalData(Design(matrix), np.arange(500) % 2.0, weights * 1.0, intercept=True)
    system, vector = TwoClasses(Objective(data, np.zeros(91)), data), random.normal(size=91)
    system.evaluate(np.zeros(91), 0.0, False)
    A, (product, change) = np.c_[matrix.toarray(), np.ones(500)], system.product(vector)
    assert_allclose(product, A.T @ (weights / 4 * (A @ vector)))
    assert change == pytest.approx(np.abs(A @ vector)[weights > 0].max() / 4)


def test_a_large_fit_makes_no_sparse_copy_and_ignores_the_threads(monkeypatch):
    X, y = shops(300_000, 6000)
    copy = coded.CodedColumns._sparse_rows
    monkeypatch.setattr(coded.CodedColumns, "X", property(lambda x: x.n < 1e5 and copy(x, 0, x.n, x.stored)))
    one, two = (LogisticRegression(n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    assert one.converged_
    assert_array_equal(one.decision_function(X), two.decision_function(X))


@pytest.mark.parametrize("formula", ["y ~ shop + tier", "y ~ 0 + x + shop:tier", "y ~ x * shop"])
def test_logit_on_codes(monkeypatch, formula):
    X, y = shops(8000, 12)
    data = X.assign(y=y)
    expected = fastlr.logit(formula, data=data, cov="HC1")
    monkeypatch.setattr(coding, "TABLE_ELEMENTS", 0)
    fit = fastlr.logit(formula, data=data, cov="HC1")
    data.loc[:, "x"] = 0.0
    assert fit._rows.problem.data.categorical == ("*" not in formula)
    assert_allclose([fit.coef, fit.std_err], [expected.coef, expected.std_err], atol=1e-7)
    assert_allclose(fit.predict(X), expected.predict(X), atol=1e-9)


def partitions(X, y):
    """Each partition numbers its own levels, as after `astype("category")`."""
    parts = [X.iloc[rows].assign(y=y[rows]) for rows in np.split(np.arange(len(X)), [7, 7, len(X) // 2])]
    parts = [part.assign(shop=part.shop.cat.set_categories(part.shop.unique().tolist())) for part in parts]
    frame = dd.from_map(lambda k: parts[k], range(4), meta=parts[0][:0], enforce_metadata=False)
    return frame[list(X)], frame.y


@pytest.mark.parametrize(("classes", "options"), [(2, {}), (3, {}), (2, {"l1_ratio": 0.5})])
def test_dask(classes, options):
    X, y = shops(classes=classes)
    lazy, expected = partitions(X, y), LogisticRegression(tol=1e-8, **options).fit(X, y)
    model = LogisticRegression(tol=1e-8, **options).fit(*lazy)
    assert_array_equal(model.terms_, expected.terms_)
    assert_same(model, expected)
    unknown = lazy[0].assign(shop=lazy[0].shop.cat.as_unknown())
    assert_allclose(model.predict_proba(unknown).compute(), expected.predict_proba(X), atol=1e-6)
    assert model.score(*lazy) == expected.score(X, y)


def test_many_levels_on_dask_take_few_rounds(monkeypatch):
    rounds, reduce = [], Chunks.reduce
    monkeypatch.setattr(Chunks, "reduce", lambda *given: rounds.append(1) or reduce(*given))
    X, y = shops(40_000, 2000, strays=0.02)
    X["visits"] += 10_000
    model = LogisticRegression().fit(*dask.persist(*partitions(X, y)))
    assert len(rounds) < 90
    assert newton_error(model, one_hot(X), y) < 3e-6


def test_dask_judges_a_column_by_all_its_partitions():
    X, y = shops()
    X["tier"] = pd.Series(np.where(X.index < 400, X.visits.astype(str), "many"), dtype=object)
    X["visits"] = X.visits.astype(object)
    with dask.config.set({"dataframe.convert-string": False}):
        assert_array_equal(LogisticRegression().fit(*partitions(X, y)).terms_, LogisticRegression().fit(X, y).terms_)
    with pytest.raises(ValueError, match="convert it to floats"):
        LogisticRegression().fit(*partitions(X.assign(x=X.x.astype("str"), visits=0), y))
