"""What a formula makes of its response, its columns' names and types, and the vectors that go with it."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from formulaic import transforms
from numpy.testing import assert_allclose, assert_array_equal

import fastlr
from fastlr._inputs.arguments import Vectors
from fastlr._inputs.formula import design

KINDS = {
    "pandas": pd.DataFrame,
    "nullable": pd.DataFrame.convert_dtypes,
    "objects": lambda table: table.astype(object),
    "pandas on Arrow": lambda table: pa.Table.from_pandas(table).to_pandas(types_mapper=pd.ArrowDtype),
    "Arrow": pa.Table.from_pandas,
    "Polars": pl.from_pandas,
    "lists": lambda table: table.to_dict("list"),
    "series and arrays": lambda table: {name: x.to_numpy() for name, x in table.items()} | {"x": table.x[::1]},
}


@pytest.mark.parametrize("form", ["names", "vectors", "frame"])
def test_several_groups_and_strata_follow_the_kept_rows(frame, form):
    frame = frame[["y", "x", "clinic", "rank", "town"]].assign(town=frame.town.mask(frame.index < 3))
    frame["rank"] = frame["rank"].mask(frame.index == 9)
    groups = {"names": ["clinic", "rank"], "vectors": [frame.clinic, frame["rank"]], "frame": frame[["clinic", "rank"]]}
    given = Vectors(None, groups=groups[form], strata="town")
    reading = design.read("y ~ ." if form == "names" else "y ~ x", frame, True, given, {})
    assert (reading.coding.names, reading.dropped) == (["x"], 4)
    for found, name in zip([*reading.vectors.groups, reading.vectors.strata], frame.columns[2:], strict=True):
        assert_array_equal(np.array(found.levels)[found.codes], frame.dropna()[name])


def test_the_response_has_the_reference_that_it_names(frame):
    fit = fastlr.logit("C(y, Treatment(1)) ~ x", data=frame)
    assert_allclose(fit.coef, -fastlr.logit("y ~ x", data=frame).coef)
    assert fastlr.logit("C(town, Treatment('York')) ~ x", data=frame).classes.tolist() == ["York", "Bath", "Ely"]
    with pytest.raises(ValueError, match="the response"):
        fastlr.logit("C(town, Treatment('Hull')) ~ x", data=frame)


@pytest.mark.parametrize(
    "name", ["1", "0", 0, 7.5, "class", "None", "ph.ecog", "a b", "a_b", "µ", ".", "~", "e", "it's"]
)
def test_a_column_may_have_any_name(frame, name):
    frame = frame[["y", "age", "x"]]
    odd = frame.rename(columns={"age": name, "x": "a-b"})
    for terms in (".", ". - {0}", "{0} * {1}", "np.exp({0} / 50) + I({0} * scale({0}) * {1})", "C({0} > 40) + {1}"):
        fit = fastlr.logit("y ~ " + terms.format(f"`{name}`", "`a-b`"), data=odd)
        plain = fastlr.logit("y ~ " + terms.format("age", "x"), data=frame)
        assert_allclose(fit.coef, plain.coef)
        assert_allclose(pickle.loads(pickle.dumps(fit)).predict(odd[:3]), plain.predict(frame[:3]))
        assert_allclose(fit.marginal_effects()["effect"], plain.marginal_effects()["effect"])
    assert fastlr.logit("y ~ .", data=odd).terms == ["Intercept", str(name), "a-b"]


@pytest.mark.parametrize(
    ("ours", "usual"),
    [
        ("y ~ factor(rank) + sqrt(age)", "y ~ C(rank) + np.sqrt(age)"),
        ("y ~ as.factor(rank) + factor(count, levels=c(3, 1, 2))", "y ~ C(rank) + C(count, levels=[3, 1, 2])"),
        (
            "y ~ relevel(factor(rank), ref=2) + relevel(town, 'Ely')",
            "y ~ C(rank, Treatment(2)) + C(town, Treatment('Ely'))",
        ),
        ("relevel(town, ref='York') ~ x", "C(town, levels=['York', 'Bath', 'Ely']) ~ x"),
        ("y ~ C(ph.ecog) + I(x * ph.ecog.abs())", "y ~ C(rank) + I(x * rank)"),
        ("(town == 'Ely') ~ x", "I(town == 'Ely') ~ x"),
        ('town == "Ely" ~ x', "I(town == 'Ely') ~ x"),
        ("1 - y ~ x", "I(1 - y) ~ x"),
        ("{~smokes} ~ x", "I(~smokes) ~ x"),
    ],
)
def test_spellings_from_r(frame, ours, usual):
    frame["ph.ecog"] = frame["rank"]
    fit, expected = fastlr.logit(ours, data=frame), fastlr.logit(usual, data=frame)
    assert_allclose(fit.coef, expected.coef)
    assert_allclose(fit.predict(frame[:3]), expected.predict(frame[:3]))


@pytest.mark.parametrize("response", ["cbind(a, `b c`)", "a.gt(`b c`)", "I(Q('b c') < a.abs())", "(a > `b c`)"])
def test_a_dot_leaves_out_what_the_response_is_made_from(frame, response):
    table = pd.DataFrame({"a": frame["rank"], "x": frame.x, "b c": frame["count"]})
    assert fastlr.logit(f"{response} ~ .", data=table).terms == ["Intercept", "x"]


@pytest.mark.parametrize("convert", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize(
    "term",
    [
        *("I(x / x.std())", "I(x - x.median())", "I(day.dt.month)", "day", "ns(day, 2)", "I(day >= '2021-04-01')"),
        *("I(day >= start)", "I(day == datetime.date(2021, 3, 3))", "I((day - day.min()).dt.days)", "I(stamp.dt.hour)"),
        *("town.str.len()", "I(rank % 2 * x)", "I(~smokes)", "C(town + smokes.astype(str))", "hashed(clinic, 4)"),
        "I(x - x.groupby(town).transform('mean'))",
    ],
)
def test_a_formula_means_the_same_on_every_frame(frame, convert, term):
    start, day = datetime.date(2021, 4, 1), pd.Timestamp("2021-03-01") + pd.to_timedelta(frame.clinic * 2, "D")  # noqa: F841
    whole = frame.assign(day=day, stamp=(day + pd.to_timedelta(frame["rank"], "h")).dt.tz_localize("Asia/Tokyo"))
    holed = whole.assign(**{name: whole[name].mask(whole.index % 50 == k) for k, name in enumerate(whole.columns[:6])})
    holed = holed.astype({"smokes": "boolean"}).assign(day=day.mask(whole.index == 9)).set_axis(whole.index + 5)
    for table in (whole, holed):
        fit, expected = fastlr.logit(f"y ~ {term}", data=convert(table)), fastlr.logit(f"y ~ {term}", data=table)
        assert (fit.terms, fit.n_obs) == (expected.terms, expected.n_obs)
        assert_allclose(fit.coef, expected.coef)
        assert_allclose(expected.predict(convert(table)), expected.predict(table))
        assert_allclose(fit.marginal_effects()["effect"], expected.marginal_effects()["effect"], rtol=1e-6)


@pytest.mark.parametrize("convert", [KINDS["Arrow"], KINDS["pandas on Arrow"]])
def test_arrows_dictionaries_are_categories_in_their_order(frame, convert):
    risk = pd.Categorical.from_codes(frame.y, ["low", "high"], ordered=True)
    table = pd.DataFrame({"risk": risk, "site": pd.Categorical(frame["rank"], [3, 1, 2]), "x": frame.x})
    expected, arrow = fastlr.logit("risk ~ site + x", data=table), convert(table)
    for fit in (fastlr.logit("risk ~ .", data=arrow), fastlr.logit(convert(table[["site", "x"]]), arrow["risk"])):
        assert (fit.terms, fit.classes.tolist()) == (["Intercept", "site[1]", "site[2]", "x"], ["low", "high"])
        assert_allclose(fit.predict(arrow), expected.predict(table))


@pytest.mark.parametrize("function", ["hashed", "transforms.hashed"])
def test_hashed_values_are_levels(frame, function):
    fit = fastlr.logit(f"y ~ {function}(clinic, levels=4)", data=frame)
    expected = fastlr.logit("y ~ C(v)", data=frame.assign(v=np.asarray(transforms.hashed(frame.clinic, 4))))
    assert_allclose(fit.coef, expected.coef)
    assert np.isfinite(fit.predict({"clinic": [99]}))


DATES = {
    "date": lambda day: day.dt.date,
    "datetime": lambda day: list(pd.DatetimeIndex(day).to_pydatetime()),
    "seconds": lambda day: day.to_numpy("datetime64[s]"),
    "nanoseconds": lambda day: day.astype("datetime64[ns]"),
    "zoned": lambda day: day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "Polars": lambda day: pl.from_pandas(day).cast(pl.Date),
    "Arrow": lambda day: pa.array(day.dt.date),
    "duration": lambda day: day - pd.Timestamp(0),
}


@pytest.mark.parametrize("unit", ["ms", "ns"])
@pytest.mark.parametrize("kind", ["nanoseconds", "zoned", "duration"])
def test_times_are_the_same_levels_in_any_frame(frame, kind, unit):
    day = DATES[kind](pd.to_datetime(18_700 + frame.age.round() % 3, unit="D")).dt.as_unit(unit)
    table = pd.DataFrame({"y": frame.y, "day": day})
    expected = fastlr.logit("y ~ C(day)", data=table)
    assert expected.terms[1:] == [f"day[{level}]" for level in sorted(set(day))[1:]]
    for other in (pl.from_pandas(table), pa.table(table), {name: table[name].to_numpy() for name in table}):
        assert fastlr.logit("y ~ C(day)", data=other).terms == expected.terms
        assert_allclose(expected.predict(other), expected.predict(table))


@pytest.mark.parametrize("convert", DATES.values(), ids=DATES)
def test_a_date_is_a_trend_in_days(frame, convert):
    days = 18_700 + frame.age.round()
    X = {"day": convert(pd.to_datetime(days, unit="D"))}
    for terms in ("poly(day, 2)", "day"):
        fit, expected = (fastlr.logit(f"y ~ {terms}", data={"y": frame.y} | each) for each in (X, {"day": days}))
        assert_allclose(fit.coef, expected.coef)
        assert_allclose(fit.marginal_effects()["effect"], expected.marginal_effects()["effect"], rtol=1e-6)
    table = pd.DataFrame({"day": list(X["day"].to_pylist() if hasattr(X["day"], "to_pylist") else X["day"])})
    assert_allclose(fastlr.logit(table, frame.y).predict(table), expected.predict({"day": days}))
