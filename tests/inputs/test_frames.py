"""Formulas and frames, tables, and saved fits."""

import json
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.special import expit

import fastlr
from fastlr._format import files

KINDS = {"pandas": lambda table: table, "polars": pl.from_pandas, "dict": lambda table: table.to_dict("list")}


@pytest.fixture(params=KINDS)
def convert(request):
    return KINDS[request.param]


def halved(x):
    return x / 2


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "x + town + smokes + C(rank)",
        "0 + town + x + C(rank)",
        "town * C(rank) + x * smokes",
        "town / x",
        "x:age + x:town",
        "np.log(age) + I(x**2) + halved(x) + C(x > 0)",
        "bs(age, df=4) + center(x)",
        "C(town, Sum) + C(rank, Treatment(2))",
        "C(clinic) + x",
    ],
)
def test_formulas_as_statsmodels(frame, convert, terms):
    fit = fastlr.logit(f"y ~ {terms}", data=convert(frame))
    theirs = smf.logit(f"y ~ {terms}", frame).fit(disp=False)
    assert_allclose(np.sort(np.abs(fit.z)), np.sort(np.abs(theirs.tvalues)), rtol=1e-6, atol=1e-9)
    assert_allclose(fit.predict(convert(frame[5:8])), theirs.predict()[5:8], rtol=1e-7)


def test_names_follow_r(frame):
    terms = fastlr.logit("y ~ town * C(rank) + smokes", data=frame).terms
    assert terms[:7] == [
        "Intercept",
        "town[Ely]",
        "town[York]",
        "rank[2]",
        "rank[3]",
        "smokes[True]",
        "town[Ely]:rank[2]",
    ]
    assert terms[7] == "town[York]:rank[2]"
    assert fastlr.logit("y ~ .", data=frame[["x", "y", "count"]], weights="count").terms == ["Intercept", "x"]
    odd = frame.rename(columns={"x": "a b", "rank": "C", "age": "offset"})
    fit = fastlr.logit("y ~ `a b` + C(C) + I(`a b`**2) + Q('count') + offset(offset)", data=odd.assign(offset=0.0))
    assert fit.terms[:4] == ["Intercept", "a b", "C[2]", "C[3]"]


def test_a_frame_is_coded_like_a_formula(frame, convert):
    fit = fastlr.logit(convert(frame[["x", "town"]]), frame.y.map({0: "no", 1: "yes"}))
    expected = fastlr.logit("y ~ x + town", data=frame)
    assert fit.terms == expected.terms
    assert_allclose(fit.predict(convert(frame[frame.town == "York"])), expected.predict(frame[frame.town == "York"]))
    assert "Event: y = 'yes'" in str(fit.summary())
    with pytest.raises(ValueError, match="'town' has the level 'Hull'"):
        fit.predict(convert(frame.assign(town="Hull")))
    with pytest.raises(ValueError, match="no column 'x'"):
        fit.predict(convert(frame[["town"]]))


def test_numeric_columns_are_found_by_name(frame, convert):
    fit = fastlr.logit(convert(frame[["x", "age", "smokes"]]), frame.y)
    assert_allclose(
        fit.predict(convert(frame[["smokes", "town", "age", "x"]])),
        fit.predict(frame[["x", "age", "smokes"]].to_numpy(float)),
    )


@pytest.mark.parametrize("polars", [False, True])
def test_categorical_types_keep_their_order(frame, polars):
    towns, labels = ["York", "Hull", "Ely", "Bath"], ["well", "ill"]
    frame["y"] = frame.y.map(dict(enumerate(labels)))
    if polars:
        data = pl.from_pandas(frame).cast({"town": pl.Enum(towns), "y": pl.Enum(labels)})
        assert fastlr.logit("y ~ town", data=data.cast({"town": pl.Categorical})).terms[1] == "town[Ely]"
    else:
        data = frame.astype({"town": pd.CategoricalDtype(towns), "y": pd.CategoricalDtype(labels)})
    for fit in (fastlr.logit("y ~ town", data=data), fastlr.logit(data[["town"]], data["y"])):
        assert (fit.terms, fit.classes.tolist()) == (["Intercept", "town[Ely]", "town[Bath]"], labels)
        assert_allclose(fit.predict({"town": ["York"]}), (frame.y[frame.town == "York"] == "ill").mean())


def test_a_formula_drops_incomplete_rows(frame, convert):
    frame = frame.astype({"y": float, "rank": float}).set_axis(np.arange(400) % 7)
    for row, column in enumerate(["x", "town", "y", "rank", "age"]):
        frame.iloc[10 * row, frame.columns.get_loc(column)] = np.nan

    def fit(table):
        vectors = {"weights": table["count"].to_numpy(), "offset": table["count"] / 9, "groups": table.clinic.tolist()}
        return fastlr.logit("y ~ x + town + C(rank) + poly(age, 2)", data=convert(table), cov="cluster", **vectors)

    found, expected = fit(frame), fit(frame.dropna())
    assert (found.terms, found.n_obs) == (expected.terms, expected.n_obs)
    assert_allclose(found.predict_interval(frame.dropna(), 0), expected.predict_interval(frame.dropna(), 0))
    assert "after dropping 5 incomplete rows" in str(found.summary())
    for columns in (["x", "count"], ["town", "count"]):
        with pytest.raises(ValueError, match=f"'{columns[0]}'"):
            fastlr.logit(convert(frame[columns]), frame.smokes)
    unknown = np.isnan(found.predict(convert(frame), offset=(frame["count"] / 9).mask(np.arange(400) == 50)))
    assert np.flatnonzero(unknown).tolist() == [0, 10, 30, 40, 50]
    with pytest.raises(ValueError, match="'town' has a missing value"):
        fastlr.logit(frame.dropna()[["town"]], frame.dropna().y).predict(convert(frame))


def test_named_offsets_apply_to_new_rows(frame):
    expected = fastlr.logit(frame[["age"]], frame.y, offset=frame.x).predict(frame, frame.x)
    for fit in (fastlr.logit("y ~ age + offset(x)", data=frame), fastlr.logit("y ~ age", data=frame, offset="x")):
        assert_allclose(fit.predict(frame), expected)
        with pytest.raises(ValueError, match="Pass offset="):
            fit.predict(frame[["age"]].to_numpy())
    assert_allclose(fit.predict(frame, offset=frame.x), expected)
    constant, plain = (fastlr.logit(formula, data=frame) for formula in ("y ~ age + offset(log(2))", "y ~ age"))
    assert_allclose(constant.predict(frame), plain.predict(frame))


def test_an_offset_must_not_be_forgotten(frame):
    X, offset = frame[["x"]].to_numpy(), frame.age / 50
    fit = fastlr.logit(X, frame.y, offset=offset)
    for ask in (fit.predict, fit.predict_interval, fastlr.logit("y ~ x", data=frame, offset=0.5).predict):
        for rows in (X, da.from_array(X)):
            with pytest.raises(ValueError, match="offset=0"):
                ask(rows)
    for rows in (X, da.from_array(X)):
        assert_allclose(fit.predict(rows, offset=0), expit(fit.coef[0] + fit.coef[1] * frame.x))
    several = fastlr.logit(X, frame.three, offset=np.c_[offset, frame.x, -offset])
    for rows in (X, da.from_array(X)):
        assert_allclose(several.predict_interval(rows, offset=0), several.predict_interval(X, np.zeros((400, 3))))


def test_effects_go_through_every_term(frame):
    fit = fastlr.logit("y ~ x * town + age + I(age**2)", data=frame)

    def mean(theta, **changes):
        t = frame.assign(**changes)
        ely, york = t.town == "Ely", t.town == "York"
        return expit(np.c_[np.ones(400), t.x, ely, york, t.age, t.age**2, t.x * ely, t.x * york] @ theta).mean()

    def effects(theta):
        x, age = (
            (mean(theta, **{v: frame[v] + 1e-3}) - mean(theta, **{v: frame[v] - 1e-3})) / 2e-3 for v in ("x", "age")
        )
        return np.array([x, *(mean(theta, town=town) - mean(theta, town="Bath") for town in ("Ely", "York")), age])

    table, jacobian = fit.marginal_effects(), approx_fprime(fit.coef, effects, 1e-6 * fit.std_err)
    assert table["term"].tolist() == ["x", "town[Ely]", "town[York]", "age"]
    assert_allclose(table["effect"], effects(fit.coef), rtol=1e-5)
    assert_allclose(table["std_err"], np.sqrt(np.diag(jacobian @ fit.cov @ jacobian.T)), rtol=1e-3)
    assert fit.marginal_effects(discrete=False)["term"].tolist() == fit.terms[1:]


@pytest.mark.parametrize("terms", ["0 + town + x", "C(town, Sum) + x"])
def test_effects_do_not_depend_on_the_coding(frame, terms):
    found, expected = (fastlr.logit(f"three ~ {each}", data=frame).marginal_effects() for each in (terms, "town + x"))
    assert_allclose([found["effect"], found["std_err"]], [expected["effect"], expected["std_err"]], rtol=1e-6)


def test_an_id_column_is_refused(convert):
    table = pd.DataFrame({"patient": [f"p{i}" for i in range(30_000)], "y": np.arange(30_000) % 2})
    with pytest.raises(ValueError, match="'patient' is a category with 30,000 levels"):
        fastlr.logit("y ~ patient", data=convert(table))
    with pytest.raises(ValueError, match="'patient' is a category"):
        fastlr.logit(convert(table[["patient"]]), table.y)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ height", "no column 'height'"),
        ("y ~ log(height)", "Cannot evaluate log.*height"),
        ("x + age", "one response"),
        ("y ~ x | age", "each row would be a group of its own"),
        ("y | age ~ x", "one response"),
        ("y ~ (x", "Cannot read"),
        ("y ~ x.abs().pow(2)", r"inside I\(\)"),
        ("y ~ 0", "no terms"),
        ("y ~ log(rank - 1)", r"infinity.*log\(rank - 1\)"),
        ("y ~ C(age > 0)", "only one level"),
        ("day ~ x", "response holds dates"),
        ("y ~ x + offset(day)", "offset must be numeric"),
        ("y + smokes ~ x", "one response"),
        ("y ~ (x > 0)", r"inside I\(\)"),
        ("y ~ log(`no such`)", r"log\(`no such`\)"),
        ("y ~ ns(x, knots=[9])", "between the bounds"),
    ],
)
def test_bad_formulas(frame, formula, message):
    with pytest.raises(ValueError, match=message):
        fastlr.logit(formula, data=frame.assign(day=pd.Timestamp("2020-01-01")))


def test_tables(frame):
    frame["town"] = frame.town.replace("York", "<b>&")
    fit = fastlr.logit("y ~ x + C(town, Treatment('Bath'))", data=frame)
    table = fit.odds_ratios(0.9)
    assert_allclose(
        table.to_frame().loc["x", ["odds_ratio", "low", "high"]], np.exp([fit.coef[1], *fit.conf_int(0.9)[1]])
    )
    assert table.to_frame("polars")["term"].to_list() == fit.terms
    assert "town[&lt;b&gt;&amp;]" in table._repr_html_()
    assert "<b>" not in fit.summary()._repr_html_()
    several = fastlr.logit("three ~ x", data=frame)
    assert several.summary().to_frame().loc[(2, "x"), "coef"] == several.coef[1, 1]


def reloaded(fit, folder):
    fastlr.save(fit, folder / "fit.json")
    return fastlr.load(folder / "fit.json")


@pytest.mark.filterwarnings("ignore::fastlr.SeparationWarning", "ignore::fastlr.CollinearityWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x * town + C(rank, Sum) + smokes + offset(x)", {"cov": "cluster", "groups": "clinic"}),
        ("three ~ band + x", {}),
        ("y ~ x + same + sure", {}),
    ],
)
def test_saved_fits(frame, tmp_path, formula, options):
    frame = frame.assign(band=pd.cut(frame.age, 3), same=frame.x, sure=frame.y * (frame.clinic == 1))
    fit = fastlr.logit(formula, data=frame, **options)
    for loaded in (reloaded(reloaded(fit, tmp_path), tmp_path), pickle.loads(pickle.dumps(fit))):
        assert str(loaded.summary()) == str(fit.summary())
        assert_array_equal(loaded.cov, fit.cov)
        assert_array_equal(loaded.predict(frame), fit.predict(frame))
        assert_array_equal(loaded.predict_interval(frame), fit.predict_interval(frame))


def test_a_loaded_fit_takes_a_design_and_has_no_data(frame, tmp_path):
    fit = fastlr.logit("y ~ np.log(age)", data=frame, firth=True)
    loaded = reloaded(fit, tmp_path)
    assert_allclose(loaded.predict(np.log(frame[["age"]].to_numpy())), fit.predict(frame))
    assert "penalised profile likelihood" in str(loaded.summary())
    for call in (loaded.marginal_effects, lambda: loaded.conf_int(0.9, "profile")):
        with pytest.raises(ValueError, match="loaded fit does not hold"):
            call()


@pytest.mark.parametrize(
    "edit",
    [lambda coding: coding["names"].pop(), lambda coding: coding["variables"][0]["arguments"]["levels"].append("Hull")],
)
def test_a_file_whose_parts_disagree_is_refused(frame, tmp_path, edit):
    fastlr.save(fastlr.logit("y ~ town", data=frame), path := tmp_path / "fit.json")
    document = json.loads(path.read_text())
    edit(document["model"]["arguments"]["coding"]["arguments"])
    path.write_text(json.dumps(document | {"sha256": files.checksum(document["model"])}))
    with pytest.raises(ValueError, match="is damaged"):
        fastlr.load(path)
