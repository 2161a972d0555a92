"""Python in formulas, where its plain meaning would be silently wrong."""

import copy
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fastlr


def positive(x):
    return x > 0


def or_zero(value):
    return 0 if pd.isna(value) else value


@pytest.mark.parametrize("convert", [pd.DataFrame, pd.DataFrame.convert_dtypes, pl.from_pandas])
@pytest.mark.parametrize(
    "formula",
    [
        *("y ~ I(x > 0)", "y ~ C(x > 0)", "I(town == 'Ely') ~ age", "y ~ np.where(x > 0, age, 0)"),
        *("y ~ I(town.eq('Ely'))", "y ~ x.gt(0)", "y ~ town.str.contains('E')", "y ~ town.astype(str)"),
        *("y ~ np.greater(x, 0)", "y ~ positive(x)", "y ~ x.map(positive)", "y ~ town.map(len)", "y ~ I(Q('x').gt(0))"),
        *("y ~ I(age.fillna(0) * (x > 0))", "y ~ np.any([x > 0, age > 60], axis=0)", "y ~ hashed(town, 7)"),
        *("y ~ x.where(x > 0, 0)", "y ~ np.max([x > 0, age > 60], axis=0)", "y ~ ns(x, 3)", "y ~ I(x > np.median(x))"),
        *("y ~ I([v > 0 for v in x])", "y ~ I([v.replace('E', 'e') for v in town])", "y ~ x.apply(lambda v: v > 0)"),
    ],
)
def test_a_missing_value_is_not_false(frame, formula, convert):
    holed = frame.assign(x=frame.x.mask(frame.index < 30), town=frame.town.mask(frame.index < 30))
    fit = fastlr.logit(formula, data=convert(holed))
    assert fit.n_dropped == 30
    assert_allclose(fit.coef, fastlr.logit(formula, data=frame[30:]).coef)
    if formula.startswith("y"):
        assert_allclose(fit.predict(convert(holed)), [*[np.nan] * 30, *fit.predict(frame[30:])])
        assert np.isnan(fit.predict_interval(convert(holed[:1]))).all()


def test_an_expression_may_deal_with_missing_values_itself(frame):
    holed = frame.assign(x=frame.x.mask(frame.index < 30))
    fit = fastlr.logit("y ~ I(x.fillna(1) > 0) + x.fillna(x.mean())", data=holed)
    assert fit.n_dropped == 0
    assert_allclose(fit.predict(holed[:3]), fit.predict(holed)[:3])
    assert fastlr.logit("y ~ I(x - x.mean())", data=pl.from_pandas(holed)).n_dropped == 30


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("scale(x.fillna(0))", lambda t: t.x.fillna(0)),
        ("np.where(np.isnan(x), 0, x)", lambda t: t.x.fillna(0)),
        ("I([0 if pd.isna(v) else v for v in x])", lambda t: t.x.fillna(0)),
        ("x.apply(lambda v: 0 if pd.isna(v) else v)", lambda t: t.x.fillna(0)),
        ("I([x * np.pi for x in age])", lambda t: t.age),
        ("I([x > 0 for x in x])", lambda t: np.sign(t.x)),
        ("I(sum(np.abs(x - k) for k in (0, 1)))", lambda t: t.x.abs() + (t.x - 1).abs()),
        ("x.map(or_zero)", lambda t: t.x.fillna(0)),
        ("I(x.isna() | (x > 0))", lambda t: 1 - (t.x <= 0)),
        ("town.str.contains('E', na=True)", lambda t: 1 * (t.town.fillna("Ely") == "Ely")),
        ("np.where(smokes, x, 0)", lambda t: t.x.where(t.smokes, 0)),
        ("I(x.shift() > 0)", lambda t: np.sign(t.x.shift())),
        ("I(x.fillna(x.shift(-20)) > 0)", lambda t: np.sign(t.x.fillna(t.x.shift(-20)))),
        ("I(age * x.std())", lambda t: t.age),
        ("I((age - age.mean()) * x)", lambda t: (t.age - t.age.mean()) * t.x),
        ("I((x > 0) * outside)", lambda t: (np.sign(t.x) + 1) * np.cos(np.arange(400))),
        ("I(gappy > 0)", lambda t: np.sign(t.x)),
    ],
)
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_only_the_gaps_that_reach_a_value_drop_its_row(frame, convert, term, expected):
    holed = frame.assign(x=frame.x.mask(frame.index // 30 == 1), town=frame.town.mask(frame.index < 9))
    outside, gappy = np.cos(np.arange(400)), holed.x.to_numpy()  # noqa: F841 (formulas use them)
    fit, plain = fastlr.logit(f"y ~ {term}", data=convert(holed)), fastlr.logit("y ~ v", data=holed.assign(v=expected))
    assert (fit.n_dropped, fit.z[1]) == pytest.approx((plain.n_dropped, plain.z[1]))
    assert_allclose(fit.predict(convert(holed)), plain.predict(holed.assign(v=expected)))


@pytest.mark.parametrize(
    "term",
    ["I(x - x.mean())", "I((`a b` - np.mean(`a b`)) / np.std(`a b`))", "I(x > np.median(x))", "scale(x / max(x))"],
)
def test_summaries_are_those_of_the_fitted_rows(frame, term):
    frame = frame.assign(**{"a b": frame.x})
    fit = fastlr.logit(f"y ~ {term}", data=frame)
    assert_allclose(fit.predict(frame[:1]), fit.predict(frame)[:1])
    assert fit.predict(frame).mean() == pytest.approx(frame.y.mean())


@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint64", "Int8", "UInt8", "float16"])
def test_narrow_types_do_not_overflow(frame, dtype):
    frame, formula = frame.assign(age=frame.age.round()), "y ~ age + I((age - 45) ** 2) + I(age**3)"
    fit, wide = fastlr.logit(formula, data=frame.astype({"age": dtype})), fastlr.logit(formula, data=frame)
    assert_allclose(fit.coef, wide.coef)
    assert_allclose(fit.marginal_effects()["effect"], wide.marginal_effects()["effect"])


@pytest.mark.parametrize(("base", "expected"), [("2", 2), ("base=10", 10), ("b", 3)])
def test_a_log_takes_a_base(frame, base, expected):
    fit, natural = (fastlr.logit(f"y ~ log(age{more})", data=frame.assign(b=3.0)) for more in (f", {base}", ""))
    assert_allclose(fit.coef, natural.coef * [1, np.log(expected)])


def test_a_caret_is_refused(frame):
    with pytest.raises(ValueError, match="not a power"):
        fastlr.logit("y ~ I(rank^2)", data=frame)


def test_a_formula_that_uses_a_module_pickles(frame):
    fit = fastlr.logit("y ~ np.log(age) * I(x - x.mean())", data=frame)
    for other in (pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit), fit):
        assert_allclose(other.predict(frame[:5]), fit.predict(frame)[:5])


def test_a_frame_of_one_column_keeps_its_order_of_labels(frame):
    y = pd.DataFrame({"y": pd.Categorical(frame.y, [1, 0])})
    assert_allclose(fastlr.logit(frame.x, y).coef, -fastlr.logit(frame.x, frame.y).coef)
    assert fastlr.logit_by(frame.x, y, frame[["town"]]).unit == "town"


def test_decimal_levels_are_saved(frame, tmp_path):
    frame = frame.assign(dose=[Decimal(rank) / 2 for rank in frame["rank"]])
    fastlr.save(fit := fastlr.logit("y ~ C(dose)", data=frame), tmp_path / "fit.json")
    assert_allclose(fastlr.load(tmp_path / "fit.json").predict(frame), fit.predict(frame))


def test_new_rows_that_are_not_rows_are_named(frame):
    fit = fastlr.logit("y ~ x + town", data=frame)
    with pytest.raises(ValueError, match="'x' is a single value"):
        fit.predict({"x": 1.0, "town": "Ely"})
    with pytest.raises(ValueError, match="no rows"):
        fit.predict(frame[:0])


def clipped(x):
    return np.minimum(x, np.quantile(x, 0.999))


def filled(x):
    return np.where(np.isnan(x), np.nanmean(x), x)


@pytest.mark.parametrize(
    "term",
    [
        "x.rank()",
        "x.cumsum()",
        "x.shift(1, fill_value=0)",
        "I(x.rolling(3, min_periods=1).mean())",
        "pd.qcut(x, 4)",
        "C(pd.qcut(x, 2, labels=False))",
        "pd.cut(x, 3)",
        "I(x - x.groupby(town).transform('mean'))",
        "town.map(town.value_counts())",
        "C(pd.Categorical(town).codes)",
        "clinic.duplicated()",
        "scale(np.argsort(x.to_numpy()))",
        "clipped(x)",
        "offset(x.rank() / 400)",
        "I(outside)",
        "I(x * outside)",
    ],
)
def test_a_term_that_depends_on_other_rows_predicts_only_those(frame, term):
    outside = np.cos(np.arange(400))  # noqa: F841 (formulas use it)
    fit = fastlr.logit(f"y ~ age + {term}", data=frame)
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        chances = each.predict(frame.copy())
        assert np.log(np.where(frame.y, chances, 1 - chances)).sum() == pytest.approx(fit.log_likelihood)
        for rows in (frame[:1], frame[:200], frame[::-1]):
            with pytest.raises(ValueError, match="depends on more than its own row"):
                each.predict(rows)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_gaps_filled_from_other_rows_are_refused(frame, convert):
    holed = frame.assign(x=frame.x.mask(frame.index == 77))
    whole, gappy = (fastlr.logit("y ~ filled(x)", data=convert(rows)) for rows in (frame, holed))
    assert_allclose(whole.predict(convert(frame[:3])), fastlr.logit(frame.x, frame.y).predict(frame.x[:3]))
    for fit in (whole, gappy):
        with pytest.raises(ValueError, match="depends on more than its own row"):
            fit.predict(convert(holed[70:80]))


def test_effects_cannot_move_a_rank(frame):
    fit = fastlr.logit("y ~ x + x.rank()", data=frame)
    assert len(fit.marginal_effects(discrete=False)) == 2
    with pytest.raises(ValueError, match="Make it a column"):
        fit.marginal_effects()


@pytest.mark.parametrize("convert", [pd.DataFrame, pd.DataFrame.convert_dtypes])
@pytest.mark.parametrize(
    "term",
    [
        "pd.cut(age, [0, 30, 50, 99])",
        "town.str[0]",
        "town.map({'Ely': 1, 'Bath': 2, 'York': 5})",
        "tags.map(len)",
        "I(day.dt.month)",
        "x.clip(x.quantile(0.1), x.quantile(0.9))",
        "gappy.fillna(gappy.median())",
        "np.exp(x.astype(np.float32))",
        "poly(x, 3) + cr(age, df=3, constraints='center')",
        "I(np.c_[x, age] @ np.array([[1, 2], [3, 4]]))",
        "C(rank > 1, Sum)",
        "Q('x')",
        "I((day - day.min()).dt.days)",
    ],
)
def test_a_function_of_each_row_predicts_any(frame, convert, term):
    frame = convert(frame).set_axis(np.arange(400) % 7)
    frame = frame.assign(tags=[[0] * k for k in frame["count"]], day=pd.date_range("2020", periods=400, tz="UTC"))
    frame["gappy"] = frame.x.mask(frame.clinic.to_numpy() == 3)
    fit = fastlr.logit(f"y ~ {term}", data=frame)
    assert_allclose(fit.predict(frame[::-3]), fit.predict(frame)[::-3], rtol=1e-6)
