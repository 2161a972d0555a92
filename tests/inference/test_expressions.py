"""Python in formulas, where its plain meaning would be silently wrong."""

import copy
import pickle
from decimal import Decimal

import numpy as np  # noqa: F401 (formulas use it)
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fastlr


@pytest.mark.parametrize("convert", [pd.DataFrame, pd.DataFrame.convert_dtypes, pl.from_pandas])
@pytest.mark.parametrize(
    "formula",
    ["y ~ I(x > 0)", "y ~ C(x > 0)", "I(town == 'Ely') ~ age", "y ~ np.where(x > 0, age, 0)"],
)
def test_a_missing_value_is_not_false(frame, formula, convert):
    holed = frame.assign(x=frame.x.mask(frame.index < 30), town=frame.town.mask(frame.index < 30))
    fit = fastlr.logit(formula, data=convert(holed))
    assert fit.n_dropped == 30
    assert_allclose(fit.coef, fastlr.logit(formula, data=frame[30:]).coef)
    if formula.startswith("y"):
        with pytest.raises(ValueError, match="'x' has a missing value"):
            fit.predict(convert(holed))


def test_an_expression_may_deal_with_missing_values_itself(frame):
    holed = frame.assign(x=frame.x.mask(frame.index < 30))
    fit = fastlr.logit("y ~ I(x.fillna(1) > 0) + x.fillna(x.mean())", data=holed)
    assert fit.n_dropped == 0
    assert_allclose(fit.predict(holed[:3]), fit.predict(holed)[:3])
    assert fastlr.logit("y ~ I(x - x.mean())", data=pl.from_pandas(holed)).n_dropped == 30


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
