"""Wald's tests, contrasts, and the test of each term."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastlr
from tests.oracles.study import CASES, R, fitted, rows


@pytest.mark.parametrize("case", CASES)
def test_match_r(case):
    fit, expected = fitted(case), R[case]
    assert fit.wald_test("g")[:2] == pytest.approx((expected["wald_term"], 2), rel=1e-6)
    assert fit.wald_test("g[b] = g[c], 2 * x = 1")[:2] == pytest.approx((expected["wald_constraints"], 2), rel=1e-6)
    table = fit.contrast("t + t:log(age) * 3.5")
    assert_allclose([*table["estimate"], *table["std_err"]], expected["contrast"], rtol=1e-6)
    table = fit.anova()
    assert table["df"].tolist() == [1, 1, 1, 2, 1]
    assert_allclose(table["statistic"], expected["lr_anova" if fit.cov_type == "model" else "wald_anova"], rtol=1e-6)
    if fit.cov_type == "model":
        assert_allclose(table["statistic"][[0, 3, 4]], expected["drop1"], rtol=1e-6)
    assert fit.wald_test("x").p_value == pytest.approx(fit.p_value["x"])
    assert_allclose(fit.contrast("x")["or_low"], fit.odds_ratios()["low"][1])


def test_few_clusters():
    statistic, _, p_value = fitted("survey").wald_test(["g", "x"])
    assert p_value == pytest.approx(stats.f.sf(statistic * 18 / (20 * 3), 3, 18))
    fit = fastlr.logit("y ~ x + C(n)", data=rows().assign(n=lambda d: d.age % 6), groups="region")
    with pytest.raises(ValueError, match="5 constraints needs as many degrees of freedom"):
        fit.wald_test("C(n)")
    assert np.isnan(fit.anova()["p_value"]).tolist() == [False, True]
    assert "too few clusters" in fit.anova().notes[-1]
    with pytest.warns(UserWarning, match="no estimate of the error"):
        fit = fastlr.logit("y ~ x + I(site == 1)", data=rows(), groups="site")
    with pytest.warns(UserWarning, match="no residual"):
        assert np.isnan(fit.wald_test(np.eye(3)[1:]).statistic)


@pytest.mark.parametrize(
    ("text", "row", "target"),
    [
        ("x = -1", {"x": 1}, -1),
        ("-x + 2e-1*t - 3 = t/4 - 1", {"x": -1, "t": -0.05}, 2),
        ("(g[b] + g[c]) / 2 - -x * -2", {"g[b]": 0.5, "g[c]": 0.5, "x": -2}, 0),
        ("x + x - (t - x) = 1 + 1", {"x": 3, "t": -1}, 2),
        ("`log(age)` + 2 * (Intercept + 1)", {"log(age)": 1, "Intercept": 2}, -2),
        ("log(age) : t", {"t:log(age)": 1}, 0),
    ],
)
def test_algebra(text, row, target):
    fit = fitted("plain")
    expected = sum(fit.coef[name] * factor for name, factor in row.items()) - target
    assert_allclose(fit.contrast(text)["estimate"], expected)
    assert fit.wald_test(text).statistic == pytest.approx(fit.contrast(text)["z"][0] ** 2)


@pytest.mark.parametrize(
    ("text", "row", "target"),
    [
        ("smoke + age:smoke * 30", {"smoke[True]": 1, "smoke[True]:age": 30}, 0),
        ("2 * I(x**2) - C(region)[2] == 1", {"I(x ** 2)": 2, "region[2]": -1}, 1),
        ("x - age", {"x": 1, "age": -1}, 0),
        ("`x`-`age`", {"x": 1, "age": -1}, 0),
        ("`x-age` + x-age", {"x-age": 2}, 0),
        ("x = 1", {"x": 1}, 1),
        ("1 * `1` - 1e-1 * x:`1`", {"1": 1, "1:x": -0.1}, 0),
        ("1", {"1": 1}, 0),
    ],
)
def test_spellings_of_names(text, row, target):
    d = rows().rename(columns={"o": "1", "w": "x-age"}).assign(smoke=lambda d: d.t > 0)
    fit = fastlr.logit("y ~ `1` * x + smoke * age + I(x**2) + C(region) + `x-age`", data=d)
    expected = sum(fit.coef[name] * factor for name, factor in row.items()) - target
    assert_allclose(fit.contrast(text)["estimate"], [expected])


def test_errors_name_what_is_unknown():
    d = rows().dropna()
    numbered = fastlr.logit(pd.DataFrame(d[["x", "t"]].to_numpy()), d.y.to_numpy())
    assert numbered.wald_test("`1` = 0") == pytest.approx(numbered.wald_test([0, 0, 1]))
    with pytest.raises(ValueError, match="needs backticks"):
        numbered.wald_test("1 = 0")
    with pytest.raises(ValueError, match=r"has no 'g\[a\]'"):
        fitted("plain").contrast("g[b] - g[a]")
    with pytest.raises(ValueError, match=r"\[bus\] is the reference class"):
        fastlr.logit("three ~ x", data=d).contrast("[car]x - [bus]x")


def test_a_matrix_with_names_must_follow_the_coefficients():
    fit = fitted("plain")
    matrix = pd.DataFrame(np.eye(7)[1:2], columns=fit.terms)
    for same in (matrix, matrix.iloc[0], pd.Series(["x"]), np.array(["x"])):
        assert fit.wald_test(same) == pytest.approx(fit.wald_test("x"))
    for other in (matrix.iloc[:, ::-1], matrix.iloc[0, ::-1], {"x": 1}):
        with pytest.raises(ValueError, match=r"order of fit\.terms"):
            fit.wald_test(other)


def test_matrices_and_repeated_constraints():
    fit = fitted("HC3")
    for other in (np.eye(7)[4:6], "g[b], g[c], g[b] = g[c]", ["g", "g[b]"]):
        assert fit.wald_test(other) == pytest.approx(fit.wald_test("g"))
    splines = fastlr.logit("y ~ bs(age, df=4) + x", data=rows())
    assert splines.wald_test("bs(age, df=4), x") == pytest.approx(splines.wald_test(np.eye(6)[1:]))


@pytest.mark.parametrize("bad", ["sex", "x = ", "x * t", "x = t = 0", "g + x", "x - x", "x,", "", "x / 0", "x t", "(x"])
def test_errors_list_the_coefficients(bad):
    with pytest.raises(ValueError, match=r"The coefficients are 'Intercept', 'x'.*Whole terms are 'g'"):
        fitted("plain").wald_test(bad)


def test_bad_matrices_and_contradictions():
    for bad, message in [(np.eye(3), "each of the 7"), (np.zeros(7), "all zero"), ("x = 0, 2 * x = 1", "contradict")]:
        with pytest.raises(ValueError, match=message):
            fitted("plain").wald_test(bad)


def test_softmax():
    fit = fastlr.logit("three ~ x + g", data=rows())
    coef, cov = fit.coef[:, 2:].ravel(), fit.cov[:, 2:, :, 2:].reshape(4, 4)
    assert fit.wald_test("g")[:2] == pytest.approx((coef @ np.linalg.solve(cov, coef), 4))
    assert_allclose(fit.contrast("2 * x")["std_err"], 2 * fit.std_err["x"])
    assert_allclose(fit.contrast("[rail]x - [car]x")["estimate"], np.diff(fit.coef["x"]))
    smaller = fastlr.logit("three ~ x", data=rows())
    assert [fit.anova()[name][1] for name in ("statistic", "df", "p_value")] == pytest.approx(fit.lr_test(smaller))
    with pytest.raises(ValueError, match="needs its class"):
        fit.contrast("[rail]x - x")


@pytest.mark.parametrize(
    ("call", "formula", "usual", "places"),
    [
        *(
            (partial(fastlr.logit, **options), *case)
            for options in ({}, {"cov": "HC0"}, {"firth": True})
            for case in [
                ("y ~ 0 + g * h + x", "y ~ g * h + x", [0, 1, 2, 3]),
                ("y ~ x:g + x:h", "y ~ x + x:g + x:h", [1, 2]),
                ("y ~ g + C(t):g + C(t):h", "y ~ g + C(t) + C(t):g + C(t):h", [None, 2, None]),
            ]
        ),
        (fastlr.logit, "three ~ 0 + g + h", "three ~ g + h", [0, 1]),
        (partial(fastlr.logit, cov="HC0"), "three ~ 0 + g + h", "three ~ g + h", [0, 1]),
        (fastlr.ordinal_logit, "k ~ x:g + x:h", "k ~ x + x:g + x:h", [1, 2]),
        (partial(fastlr.conditional_logit, groups="site"), "y ~ x:g + x:h", "y ~ x + x:g + x:h", [1, 2]),
    ],
)
def test_anova_where_another_term_leans_on_the_one_dropped(call, formula, usual, places):
    d, own = rows(), [k for k, place in enumerate(places) if place is not None]
    d["h"] = pd.Categorical(d.age % 3)
    flipped = d.assign(h=d.h.cat.reorder_categories([2, 0, 1]), g=pd.Categorical(d.g, ["b", "c", "a"]))
    expected = call(usual, data=d).anova()
    found, other = (call(formula, data=each).anova() for each in (d, flipped))
    for name in ("statistic", "df"):
        assert_allclose(found[name], other[name], rtol=1e-6)
        assert_allclose(np.take(found[name], own), np.take(expected[name], [places[k] for k in own]), rtol=1e-6)


@pytest.mark.filterwarnings("ignore::fastlr.CollinearityWarning")
@pytest.mark.parametrize(
    ("right", "options"), [("g + h | site", {}), ("g * h", {}), ("g * h", {"cov": "HC0"}), ("g * h", {"firth": True})]
)
def test_anova_without_an_intercept_and_with_a_collinear_column(right, options):
    d = rows().assign(h=lambda d: (d.age % 3).astype(str)).query("g != 'b' or h != '1'")
    found, expected = (fastlr.logit(f"y ~ {first} + {right}", data=d, **options).anova() for first in (0, 1))
    assert_allclose(found["statistic"], expected["statistic"], rtol=1e-6, equal_nan=False)
    assert_allclose(found["df"], expected["df"])


def test_anova_without_an_intercept_matches_r():
    fit = fastlr.logit("y ~ 0 + g + C(t) + offset(o)", data=rows().dropna())
    assert_allclose(fit.anova()["statistic"], R["no_intercept"], rtol=1e-6)


def test_firth():
    fit, smaller = (fastlr.logit(formula, data=rows(), firth=True) for formula in ("y ~ x + g", "y ~ x"))
    assert_allclose(fit.anova()["p_value"], [fit.p_value["x"], fit.lr_test(smaller).p_value], rtol=1e-6)


@pytest.mark.parametrize("cov", ["model", "HC0"])
def test_collinear_terms(cov):
    d = rows().assign(twice=lambda d: 2 * d.x)
    with pytest.warns(fastlr.CollinearityWarning):
        fit = fastlr.logit("y ~ x + twice + g", data=d, cov=cov)
    clean = fastlr.logit("y ~ x + g", data=d, cov=cov)
    assert_allclose(fit.anova()["statistic"], [np.nan, np.nan, clean.anova()["statistic"][1]])
    assert "collinear with other terms: x and twice" in fit.anova().notes[-1]
    assert_allclose(fit.contrast("twice, x + 2 * twice")["std_err"], [np.nan, clean.std_err["x"]])
    assert_allclose(fit.vif()["vif"], [np.nan, np.nan, clean.vif()["vif"][1]])


def test_separated_terms(tmp_path):
    d = rows().dropna()
    d.loc[d.g == "a", "y"] = 0
    with pytest.warns(fastlr.SeparationWarning):
        fit = fastlr.logit("y ~ x + g", data=d)
    rest = fastlr.logit("y ~ x + g", data=d[d.g != "a"])
    fastlr.save(fit, tmp_path / "fit.json")
    for each in (fit, fastlr.load(tmp_path / "fit.json")):
        assert_allclose(each.contrast("g[b], g[c] - g[b]")["z"], [np.nan, rest.z["g[c]"]], rtol=1e-6)
    with pytest.warns(UserWarning, match="collinear or infinite"):
        assert np.isnan(fit.wald_test("g").p_value)
    assert fit.anova()["statistic"][1] == pytest.approx(fit.lr_test(fastlr.logit("y ~ x", data=d)).statistic)
