"""Marginal effects, against R's and against predictions for rows that were changed."""

import json
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax

import fastlr
from fastlr._statistics import counterfactuals

pytestmark = pytest.mark.filterwarnings("ignore::fastlr.SeparationWarning", "ignore::fastlr.CollinearityWarning")

FROM_R = json.loads((Path(__file__).parents[1] / "fixtures" / "effects.json").read_text())


@pytest.fixture
def rows():
    """Those of fixtures/effects.R."""
    i = np.arange(1, 301)
    d = pd.DataFrame({"x": 2 * np.sin(i), "age": 30 + i * 7 % 41, "t": 1 * (i % 5 < 2)})
    d["g"] = np.array(["a", "b", "c"])[i * i % 7 % 3]
    return d.assign(y=1 * (0.5 * d.x + 0.04 * (d.age - 50) + d.t + 2.5 * np.cos(i * i) > 0.5))


@pytest.mark.parametrize("formula", FROM_R["effects"])
def test_as_marginaleffects(rows, formula):
    found, theirs = fastlr.logit(formula, data=rows).marginal_effects().to_frame(), FROM_R["effects"][formula]
    assert sorted(found.index) == sorted(theirs["term"])
    for column in ("effect", "std_err"):
        assert_allclose(found[column][theirs["term"]], theirs[column], rtol=1e-6)
    assert found.kind.tolist() == ["derivative" if name in ("x", "age") else "difference" for name in found.index]


@pytest.mark.parametrize("term", FROM_R["bases"])
def test_splines_as_r(rows, term, recwarn):
    fit = fastlr.logit(f"y ~ {term}", data=rows)
    assert_allclose(fit.coef, FROM_R["bases"][term]["coef"], rtol=1e-6)
    assert_allclose(fit.predict({"age": [25, 50, 73]}), FROM_R["bases"][term]["predicted"], rtol=1e-6)
    assert_allclose(fit.marginal_effects()["effect"], FROM_R["bases"][term]["effect"], rtol=1e-6)
    assert ["bounds of 30 and 70" in str(each.message) for each in recwarn] == [True] * term.startswith("bs")


# Each factor's columns in the design, from the rows and the `fixed` ages, which decide the side of each step.
FACTORS = {
    "x": lambda d, fixed: d.x,
    "age": lambda d, fixed: d.age,
    "t": lambda d, fixed: d.t,
    "np.log(age)": lambda d, fixed: np.log(d.age),
    "I(x**2)": lambda d, fixed: d.x**2,
    "I(x * t + age / 50)": lambda d, fixed: d.x * d.t + d.age / 50,
    "np.maximum(age - 50, 0)": lambda d, fixed: np.maximum(d.age - 50, 0),
    "np.where(age >= 55, 1, 0)": lambda d, fixed: 1 * (fixed >= 55),
    "np.where(age > 30, age**2 / 99, 0)": lambda d, fixed: (fixed > 30) * d.age**2 / 99,
    "I((age >= 60) * (50 - age))": lambda d, fixed: (fixed >= 60) * (50 - d.age),
    "I((age == 40) + x)": lambda d, fixed: (fixed == 40) + d.x,
    "I((g == 'b') * x)": lambda d, fixed: (d.g == "b") * d.x,
    "g.map({'a': 0, 'b': 3, 'c': 1})": lambda d, fixed: d.g.map({"a": 0, "b": 3, "c": 1}),
}
CATEGORIES = {
    "g": lambda d, fixed: np.c_[d.g == "b", d.g == "c"],
    "C(t)": lambda d, fixed: d.t,
    "C(age > 45)": lambda d, fixed: fixed > 45,
}


@settings(max_examples=40)
@given(st.integers(0, 2**20), st.sampled_from([2, 2, 3]), st.booleans())
def test_generated_formulas(seed, classes, weighted):
    random, n = np.random.default_rng(seed), 500
    d = pd.DataFrame({"x": random.normal(size=n), "age": random.integers(30, 70, n), "t": random.integers(0, 2, n)})
    d = d.assign(g=random.choice(list("abc"), n), y=random.integers(0, classes, n), w=1 + weighted * (np.arange(n) % 3))
    numbers, category = random.choice(list(FACTORS), 3, replace=False), random.choice(list(CATEGORIES))
    offset = " + offset(age / 40 - t)" * (classes == 2 and weighted)
    formula = f"y ~ {' + '.join(numbers)} + {category} + {numbers[0]}:{category}{offset}"
    fit = fastlr.logit(formula, data=d, weights="w")
    if not np.isfinite(fit.coef).all():
        return

    def mean(theta, **changes):
        new = d.assign(**changes)
        own, levels = [np.c_[FACTORS[name](new, d.age)] for name in numbers], np.c_[CATEGORIES[category](new, d.age)]
        margins = np.hstack([np.ones((n, 1)), *own, levels, own[0] * levels]) @ theta.reshape(classes - 1, -1).T
        margins = margins + np.c_[new.age / 40 - new.t] * bool(offset)
        return np.average(softmax(np.c_[np.zeros(n), margins], axis=1), axis=0, weights=d.w)[classes == 2 :]

    def effect(theta, term):
        if term in ("x", "age"):
            return (mean(theta, **{term: d[term] + 1e-4}) - mean(theta, **{term: d[term] - 1e-4})) / 2e-4
        return mean(theta, t=1) - mean(theta, t=0) if term[0] == "t" else mean(theta, g=term[2]) - mean(theta, g="a")

    table, theta = fit.marginal_effects(), fit.coef.ravel()
    along = 1e-3 * np.linalg.cholesky(fit.cov.reshape(theta.size, -1)).T
    for term in {"x", "age", "t", "t[1]", "g[b]", "g[c]"}.intersection(table["term"]):
        own = table["term"] == term
        assert_allclose(table["effect"][own], effect(theta, term), rtol=1e-4, atol=1e-8)
        if term in table["term"][[0, -1]]:
            moves = [(effect(theta + each, term) - effect(theta - each, term)) / 2e-3 for each in along]
            assert_allclose(table["std_err"][own], np.linalg.norm(moves, axis=0), rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("response", ["y", "three"])
def test_a_dummy_gets_a_difference_however_it_is_stored(frame, response):
    frame["ones"] = 1.0 * (frame.age < 60)  # most of which are 1, so that it is centred
    X, y, weights = frame[["smokes", "x", "ones"]], frame[response], frame["count"] - 1
    array = X.to_numpy(float)
    fits = [
        fastlr.logit(each, y, weights=weights) for each in (X, array, sparse.csr_array(array), da.from_array(array))
    ]
    for terms in ("smokes + x + ones", "I(1 * smokes) + x + I(2 * ones)", "C(smokes, Sum) + x + C(ones)"):
        fits.append(fastlr.logit(f"{response} ~ {terms}", data=frame, weights=weights))
    risks = [np.average(fits[0].predict(X.assign(smokes=value)), axis=0, weights=weights) for value in (0, 1)]
    tables = [fit.marginal_effects() for fit in fits]
    for table in tables:
        assert table["kind"].tolist()[:3] == ["difference", "derivative", "difference"]
        assert_allclose(table["effect"][::3], risks[1] - risks[0], rtol=1e-6)
        assert_allclose([table["effect"], table["std_err"]], [tables[0]["effect"], tables[0]["std_err"]], rtol=1e-6)
    assert set(fits[0].marginal_effects(discrete=False)["kind"]) == {"derivative"}


@pytest.mark.parametrize(
    ("term", "slope"),
    [
        ("np.log(v + 1e-3)", lambda v: 1 / (v + 1e-3)),
        ("np.log1p(v)", lambda v: 1 / (1 + v)),
        ("I(v**1.5)", lambda v: 1.5 * v**0.5),
        ("np.sqrt(v)", lambda v: np.nan * v),  # which is vertical at zero
        ("np.where(v > 0, np.log(v), 0)", lambda v: 1 / v.where(v > 0, np.inf)),
        ("I(v.mask(v > 9).fillna(0))", lambda v: v <= 9),
        ("bs(v, degree=1, extrapolation='raise')", lambda v: 1 / v.max()),
    ],
)
def test_a_skewed_column_with_zeros(frame, term, slope):
    frame["v"] = np.exp(2 * frame.x) * (frame["rank"] > 1)
    fit = fastlr.logit(f"y ~ {term}", data=frame)
    chances = fit.predict(frame)
    expected = np.mean(np.asarray(fit.coef[1] * chances * (1 - chances) * slope(frame.v)))
    assert_allclose(fit.marginal_effects()["effect"][0], expected, rtol=1e-4)


@pytest.mark.parametrize("term", ["pd.cut(age, [0, 40, 55, 99])", "np.where(age > 40, 1, 0)", "pd.qcut(age, 3)"])
def test_bands_keep_their_differences(frame, term):
    found = fastlr.logit(f"y ~ x + {term}", data=frame).marginal_effects().to_frame()
    expected = fastlr.logit(
        "y ~ x + band", data=frame.assign(band=eval(term, globals(), dict(frame)))
    ).marginal_effects()
    assert_allclose(found.effect.drop("age", errors="ignore"), expected["effect"])
    assert found.effect.get("age") == (None if "qcut" in term else 0)


@pytest.mark.parametrize("terms", ["x * smokes + C(site)", "0 + C(site) + x", "C(site, Sum) + offset(x)"])
def test_many_levels(terms, monkeypatch):
    random, n = np.random.default_rng(0), 6000
    d = pd.DataFrame({"x": random.normal(size=n), "smokes": random.random(n) < 0.5, "site": np.arange(n) % 60})
    d["y"] = d.x + np.cos(d.site) > random.logistic(size=n)
    fit = fastlr.logit(f"y ~ {terms}", data=d)
    risks = np.array([fit.predict(d.assign(site=level)).mean() for level in range(60)])
    found = fit.marginal_effects().to_frame().filter(like="site", axis=0)
    assert_allclose(found.effect, risks[1:] - risks[0], atol=1e-12)
    monkeypatch.setattr(counterfactuals, "_interpolated", lambda find, moves: find)  # a pass for each level
    assert_allclose(found.std_err, fit.marginal_effects().to_frame().std_err[found.index], rtol=1e-10)


@pytest.mark.parametrize("order", [["Bath", "Ely", "York"], ["York", "Ely", "Bath"], ["Ely", "York", "Bath"]])
def test_effects_beside_an_empty_cell(frame, order):
    table = frame[(frame.town != "York") | ~frame.smokes].astype({"town": pd.CategoricalDtype(order)})
    fit = fastlr.logit("y ~ town * smokes + x", data=table)
    risks = {town: fit.predict(table.assign(town=town)).mean() for town in ("Bath", "Ely")} | {"York": np.nan}
    chances, effects = fit.predict(table), fit.marginal_effects()
    slope = fit.coef[fit.terms.index("x")] * (chances * (1 - chances)).mean()
    assert_allclose(effects["effect"], [*(risks[town] - risks[order[0]] for town in order[1:]), np.nan, slope])
    assert_array_equal(np.isnan(effects["std_err"]), np.isnan(effects["effect"]))
    assert "Not determined" in str(effects)


def test_effects_under_collinearity(frame):
    frame["total"] = frame.x + frame.age
    for fit in (fastlr.logit(f"y ~ x + age + total + {last}", data=frame) for last in ("rank", "rank + x:rank")):
        assert np.isnan(fit.marginal_effects()["effect"]).tolist() == [True, True, True, False]
    for terms, usual in {"x + age + I(x + age)": "x + age", "age + bs(age, df=4)": "bs(age, df=4)"}.items():
        found, expected = (fastlr.logit(f"y ~ {each}", data=frame).marginal_effects() for each in (terms, usual))
        assert_allclose([found["effect"], found["std_err"]], [expected["effect"], expected["std_err"]], rtol=1e-6)


@pytest.mark.parametrize("response", ["y", "three"])
def test_effects_beside_a_separated_level(frame, response):
    frame.loc[frame.clinic < 2, response] = 1
    frame["sure"] = frame.clinic < 2
    found, expected = (
        fastlr.logit(f"{response} ~ x * town + {sure}C(rank) + smokes", data=rows).marginal_effects().to_frame()
        for sure, rows in (("sure + ", frame), ("", frame[~frame.sure]))
    )
    share = 1 - frame.sure.mean()
    assert_allclose(found.dropna()[["effect", "std_err"]], share * expected[["effect", "std_err"]], rtol=1e-6)


@pytest.mark.parametrize("decades", [9, 40])
@pytest.mark.parametrize(
    ("term", "slope"),
    [("np.log(p)", lambda p: 1 / p), ("np.sqrt(p)", lambda p: 0.5 / p**0.5), ("np.exp(p)", np.exp)],
)
def test_a_column_that_spans_many_decades(rows, decades, term, slope):
    rows = rows.assign(p=np.logspace(-decades, 0, len(rows)))
    fit = fastlr.logit(f"y ~ {term}", data=rows)
    chances = fit.predict(rows)
    expected = np.mean(chances * (1 - chances) * fit.coef[1] * slope(rows.p))
    assert_allclose(fit.marginal_effects()["effect"], [expected], rtol=1e-5)
