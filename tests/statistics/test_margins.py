"""Adjusted risks, and effects at given values or within groups."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import fastlr
from tests.oracles.study import CASES, RIGHT, R, fitted, rows


def agrees(table, expected, column="estimate", where=slice(None)):
    assert_allclose(table[column][where], expected["estimate"], rtol=1e-6)
    assert_allclose(table["std_err"][where], expected["std_err"], rtol=1e-6)


def same(first, second):
    for name in ("estimate" if "estimate" in first.columns else "effect", "std_err"):
        assert_allclose(first[name], second[name], rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("case", CASES)
def test_margins_match_marginaleffects(case):
    fit, expected = fitted(case), R[case]
    agrees(fit.margins("g"), expected["risks"])
    agrees(fit.margins("age", at={"age": [35.5, 60], "t": 1}), expected["risks_at"])
    agrees(fit.margins("t", by="g"), expected["risks_by"])
    agrees(fit.margins("g", compare="difference"), expected["difference"])
    for kind in ("ratio", "odds_ratio"):
        table = fit.margins("t", compare=kind)
        agrees({"estimate": np.log(table["estimate"]), "std_err": table["std_err"] / table["estimate"]}, expected[kind])
        assert_allclose(table["low"] * table["high"], table["estimate"] ** 2)
    table = fit.marginal_effects(by="g")
    agrees(table, expected["slopes_by"], "effect", table["term"] == "age")
    table = fit.marginal_effects(at={"age": 40, "g": "b"})
    agrees(table, expected["slopes_at"], "effect", table["term"] == "age")


@pytest.mark.parametrize("response", ["y", "three"])
@pytest.mark.parametrize(
    "right",
    [
        "x + age + t + g",
        "x * g + bs(age, df=4) + t",
        "scale(age) * t + C(g, Sum) + I(x * age) + x",
        "C(t) + I(t * x) + I(age > 50) + I(age * (g == 'b')) + g",
    ],
)
def test_margins_are_means_of_predictions(response, right):
    d = rows().sample(frac=1, random_state=0)
    d.loc[d.index[:7], "w"] = 0
    fit = fastlr.logit(f"{response} ~ {right}", data=d, weights="w")
    used = d[fit.rows]
    table = fit.margins("g", at={"age": [41.5, 66], "t": 0}, by=d.region).to_frame().reset_index()
    assert len(table) == 4 * 2 * 3 * (3 if response == "three" else 1)
    for row in table.to_dict("records")[::5]:
        own = used[used.region == row["region"]].assign(g=row["g"], age=row["age"], t=0)
        risk = np.average(fit.predict(own), axis=0, weights=own.w)
        assert row["estimate"] == pytest.approx(risk[list(fit.classes).index(row["class"])] if risk.ndim else risk)
    effects = fit.marginal_effects(at={"age": 41.5, "x": 0.3}, by="g")
    own = used[used.g == "b"].assign(x=0.3)
    high, low = (np.average(fit.predict(own.assign(age=41.5 + h)), axis=0, weights=own.w) for h in (1e-4, -1e-4))
    assert_allclose(effects["effect"][(effects["g"] == "b") & (effects["term"] == "age")], (high - low) / 2e-4, 1e-5)


def test_softmax_errors_match_the_numerical_delta_method():
    d = rows().dropna()
    fit = fastlr.logit("three ~ x * t + g", data=d, cov="HC0")
    designs = [fit.design_matrix(d.assign(t=t)) for t in (0, 1)]

    def ratios(coef):
        odds = [np.exp(np.c_[np.zeros(len(X)), X @ coef.reshape(2, -1).T]) for X in designs]
        low, high = ((each / each.sum(axis=1, keepdims=True)).mean(axis=0) for each in odds)
        return high / low

    coef = fit.coef.ravel()
    slopes = np.array([ratios(coef + h) - ratios(coef - h) for h in 1e-6 * np.eye(coef.size)]).T / 2e-6
    errors = np.sqrt(np.diag(slopes @ fit.cov.reshape(coef.size, -1) @ slopes.T))
    agrees(fit.margins("t", compare="ratio"), {"estimate": ratios(coef), "std_err": errors})


def test_at_the_means():
    d = rows().dropna()
    fit = fastlr.logit("y ~ x + age + t", data=d)
    theirs = sm.Logit(d.y, fit.design_matrix()).fit(disp=False, tol=1e-12).get_margeff("mean", dummy=True)
    agrees(fit.marginal_effects(at="mean"), {"estimate": theirs.margeff, "std_err": theirs.margeff_se}, "effect")
    # The mean age goes through the log, and a category is held at its shares.
    fit, used = fitted("frequency"), d.loc[d.index.repeat(d["count"])]
    for t, risk in enumerate(fit.margins("t", at="mean")["estimate"]):
        margin = fit.predict(used.assign(age=used.age.mean(), t=t), scale="link").mean()
        assert risk == pytest.approx(1 / (1 + np.exp(-margin)))
    table, margin = fit.marginal_effects(at="mean"), fit.predict(used.assign(age=used.age.mean()), scale="link").mean()
    slope = (fit.coef["log(age)"] + fit.coef["t:log(age)"] * used.t.mean()) / used.age.mean()
    assert_allclose(table["effect"][table["term"] == "age"], slope / (2 + 2 * np.cosh(margin)), rtol=1e-6)


def test_frequency_weights_are_repeated_rows():
    d = rows()
    fit, repeated = fitted("frequency"), fastlr.logit("y" + RIGHT, data=d.loc[d.index.repeat(d["count"])])
    for call in (lambda f: f.margins("age", by="g"), lambda f: f.marginal_effects(at="mean", by="t")):
        same(call(fit), call(repeated))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_arrays_with_weightless_rows(form):
    d = rows()
    X, weights = d[["x", "age", "t"]].fillna(0).to_numpy(), d["count"] * d.x.notna()
    fit = fastlr.logit(form(X), d.y, weights=weights, offset=d.o)
    x, age, t = fit.terms[1:]
    expected = fastlr.logit("y ~ x + age + t", data=d, weights="count", offset="o")
    same(fit.margins(age, at={x: 1}, by=t), expected.margins("age", at={"x": 1}, by="t"))
    same(fit.marginal_effects(at={t: 1}, by=d.g), expected.marginal_effects(at={"t": 1}, by=d.g))
    same(fit.marginal_effects(at="mean"), expected.marginal_effects(at="mean"))


def test_many_levels_dates_and_offsets():
    random, n = np.random.default_rng(0), 4000
    d = pd.DataFrame({"g": random.integers(0, 60, n), "z": random.normal(size=n), "y": random.integers(0, 2, n)})
    d = d.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 700, n), "D"), time=1 + d.g % 3)
    fit = fastlr.logit("y ~ C(g, Treatment(7)) + z + day + C(day.dt.month > 6) + offset(log(time))", data=d)
    table = fit.margins("g", at={"day": "2021-08-03", "time": 1, "z": 0.5})
    assert list(table.columns)[:4] == ["day", "time", "z", "g"]
    assert table["g"][0] == 7
    for k in (0, 1, 59):
        new = d.assign(g=table["g"][k], day=pd.Timestamp("2021-08-03"), time=1, z=0.5)
        assert table["estimate"][k] == pytest.approx(fit.predict(new).mean())
    assert_allclose(fit.margins(by="g")["estimate"], d.groupby("g").y.mean())
    assert fit.margins("z", compare="difference").to_frame().index.name == "z_"


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_plain_date_stays_a_date(zone):
    d = rows().assign(day=lambda d: pd.Timestamp("2020-01-01", tz=zone) + pd.to_timedelta(d.age, "D"))
    fit, day = fastlr.logit("y ~ day", data=d), pd.Timestamp("2020-02-10", tz=zone)
    table = fit.margins("day", at={"day": "2020-02-10"})
    assert table["day"].tolist() == [day]
    assert_allclose(table["estimate"], fit.predict(pd.DataFrame({"day": [day]})))
    assert fit.margins(by="day")["day"][0] == fit.margins("day")["day"][0] == d.day.min()


def test_groups_in_another_order_than_a_frame():
    d = rows().dropna()
    with pytest.raises(ValueError, match="another order"):
        fastlr.logit(d[["x", "age"]], d.y).margins(by=d.g[::-1])


def test_complete_separation_leaves_no_errors():
    with pytest.warns(fastlr.SeparationWarning):
        fit = fastlr.logit("I(x > 0) ~ x + t", data=rows())
    assert np.isnan([*fit.margins("t")["std_err"], *fit.marginal_effects()["std_err"]]).all()


def test_what_the_data_do_not_determine():
    d = rows().dropna()
    d.loc[d.g == "a", "y"] = 0
    with pytest.warns(fastlr.SeparationWarning):
        fit = fastlr.logit("y ~ x + g", data=d)
    table, rest = fit.margins("g"), fastlr.logit("y ~ x + g", data=d[d.g != "a"])
    assert_allclose(table["estimate"], [0, *(rest.predict(d.assign(g=g)).mean() for g in "bc")], atol=1e-12)
    assert np.isnan(table["std_err"]).tolist() == [True, False, False]
    assert "g = a" in table.notes[-1]
    d = rows().query("g != 'c' or t == 0")
    with pytest.warns(fastlr.CollinearityWarning):
        fit = fastlr.logit("y ~ x + g * t", data=d)
    assert np.isnan(fit.margins("g")["estimate"]).tolist() == [False, False, True]
    assert np.isfinite(fit.margins("g", at={"t": 0})["std_err"]).all()
    assert np.isnan(fit.marginal_effects(at={"t": 1})["effect"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variable": "sex"}, "no variable 'sex'. It has 'x', 't', 'age', 'g'"),
        ({"at": {"g": "d"}}, "no level 'd'. Its levels are 'a', 'b' and 'c'"),
        ({"at": {"age": "old"}}, "holds numbers"),
        ({"at": {"age": 0}}, "cannot be run with age = 0"),
        ({"at": {"age": []}}, "no value"),
        ({"at": "median"}, "at must be"),
        ({"by": "site"}, r"by=frame\['site'\]"),
        ({"by": np.arange(50)}, "has 50 labels"),
        ({"by": rows().g[::-1]}, "another order"),
        ({"by": rows().dropna().g[::-1]}, "another order"),
        ({"variable": "g", "compare": "quotient"}, "compare"),
        ({"compare": "ratio"}, "two or more values"),
        ({"at": {"age": range(1, 101), "x": range(100)}}, "10,000 combinations"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fitted("plain").margins(**options)


def test_a_level_that_no_fitted_row_has_gets_no_risk():
    d = rows()
    d["g"] = d.g.where(d.x.notna(), "0").astype("category")
    fit = fastlr.logit("y ~ x + I(g == 'b')", data=d)
    table = fit.margins("g")
    assert table["g"].tolist() == ["a", "b", "c"]
    assert_allclose(table["estimate"], [fit.predict(d[fit.rows].assign(g=level)).mean() for level in "abc"])
    with pytest.raises(ValueError, match="no level '0'"):
        fit.margins(at={"g": "0"})
    fit = fastlr.logit("y ~ x + I(g.fillna('a') == 'b')", data=(d := d.assign(g=d.g.where(d.age > 35))))
    risks = np.array([fit.predict(d[fit.rows].assign(g=level)).mean() for level in "abc"])
    assert_allclose(fit.margins("g")["estimate"], risks)
    assert_allclose(fit.marginal_effects()["effect"][1:], risks[1:] - risks[0], atol=1e-12)


def test_a_term_is_not_held_while_its_column_changes():
    fit, held = fitted("plain"), {"log(age)": np.log(40)}
    assert_allclose(fit.margins("t", held)["estimate"], fit.margins("t", {"age": 40})["estimate"])
    for variable, at in [("age", held), ("log(age)", {"age": 40}), ("t", held | {"age": 60})]:
        with pytest.raises(ValueError, match="is made from 'age'"):
            fit.margins(variable, at)
    with pytest.raises(ValueError, match="is made from 'age'"):
        fit.marginal_effects(at=held)


def test_a_note_names_just_the_rows_that_are_not_determined():
    d = rows().query("g != 'c' or t == 0")
    with pytest.warns(fastlr.CollinearityWarning):
        table = fastlr.logit("y ~ g * t", data=d).margins("g", by="t")
    assert np.isnan(table["estimate"]).tolist() == [False] * 5 + [True]
    assert table.notes[-1].endswith(": g = c (t = 1).")
