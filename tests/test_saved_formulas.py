"""A loaded fit evaluates its formula from a fixed list of operations, and runs no code from the file."""

import builtins
import datetime
import inspect
import json
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fastlr
from fastlr._format import codec, files
from fastlr._inputs.formula.operations import OPERATIONS

pytestmark = pytest.mark.filterwarnings("ignore::fastlr.CollinearityWarning", "ignore::fastlr.SeparationWarning")

CUTOFF, KNOTS, SCORES, START = 45, np.array([35.0, 50.0]), {"Ely": 1, "Bath": 4, "York": 2}, datetime.date(2021, 1, 1)
FORMULAS = [
    "np.log(age) + bs(x, df=4, lower_bound=-9, upper_bound=9)",
    "ns(age, df=3):town + poly(x, 3) + poly(count, 2, raw=True)",
    "scale(x) + center(age) + standardize(np.log(count)) + scale(age**2, center=False)",
    "cr(age, df=3, constraints='center') + cc(x, df=3, constraints='center')",
    "cs(age, df=3, constraints='center', extrapolation='clip') + bs(x, 3, None, 2, extrapolation='clip')",
    "ns(age, knots=KNOTS) + ns(x, knots=x.quantile([0.3, 0.6]))",
    "I((x - x.mean()) / np.std(age)) + I(age > age.median()) + scale(age - age.min())",
    "I(-x**2 + 2**3 * age // 7 % 5 - (+count) / np.pi) + I(((age >= CUTOFF) & ~(x < 0)) | (town != 'Ely'))",
    "log(age, base=2) + sqrt(count) + abs(x) + round(x, 1) + exp10(x / 9) + np.round(age, -1) + np.clip(x, -1, None)",
    "C(age <= 40, Treatment(True)) + factor(count + 1) + relevel(town + '!', 'York!') + hashed(clinic, levels=3)",
    "pd.cut(age, [0, 40, 60, np.inf], labels=['young', 'old', 'older']) + pd.cut(x, range(-9, 10, 9))",
    "town.isin({'Ely'}) + age.between(30, 50) + x.clip(upper=count / 3) + x.pow(2) + I(x.abs().round())",
    "town.map(SCORES) + I((x > 0).astype(float)) + count.astype(str)",
    "x.fillna(age / 50) + x.isna() + np.where(smokes, age, 0) + np.where(age > 60, 'high', 'low')",
    "town.str.contains('E|B', na=False) + I(town.str.lower().str.startswith('b'))",
    "I(day.dt.month) + I((day - START).dt.days) + I(day > pd.Timestamp('2020-09-01')) + ns(day, df=2)",
    "log(`two words`) + scale(ph.ecog) + I(Q('two words') * ph.ecog)",
    "x + offset(log(count)) + offset(0.5) + offset(age / 100)",
]


@pytest.fixture
def rows(frame):
    random = np.random.default_rng(0)
    frame = frame.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 700, len(frame)), "D"))
    frame["two words"], frame["ph.ecog"] = random.uniform(1, 9, (2, len(frame)))
    for name in ("x", "age", "town"):
        frame[name] = frame[name].mask(random.random(len(frame)) < 0.05)
    return frame


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(fit):
        fastlr.save(fit, tmp_path / "fit.json")
        return fastlr.load(tmp_path / "fit.json")

    return reloaded


@pytest.mark.parametrize("terms", FORMULAS)
def test_a_loaded_fit_predicts_new_rows_as_the_fit_does(rows, reloaded, terms):
    fit, new = fastlr.logit(f"y ~ {terms}", data=rows[:300], weights=np.arange(300) % 9 > 0), rows[300:]
    loaded, expected = pickle.loads(pickle.dumps(reloaded(reloaded(fit)))), fit.predict(new)
    assert np.isfinite(expected).mean() > 0.7
    assert_allclose(loaded.predict(new), expected, rtol=1e-12)
    assert_allclose(loaded.predict(new[:1]), expected[:1], rtol=1e-12)
    assert_allclose(loaded.predict_interval(new), fit.predict_interval(new), rtol=1e-12)


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.DataFrame, dict])
@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_column_with_no_values_takes_its_fitted_type(rows, reloaded, hold, gap):
    rows["flag"] = (rows["count"] > 2).astype("boolean").mask(rows.age.isna())
    terms = "np.log(age.fillna(40)) + np.fmax(x, 1) + I(~flag.fillna(False) * 2) + town.str.startswith('B', na=True)"
    fit, new = fastlr.logit(f"y ~ {terms}", data=rows), hold({name: [gap] for name in ("age", "x", "flag", "town")})
    for each in (fit, reloaded(fit)):
        assert_allclose(each.predict(new), 1 / (1 + np.exp(-fit.coef @ [1, np.log(40), 1, 2, 1])))


def test_a_part_of_a_date_needs_brackets(rows):
    with pytest.raises(ValueError, match=r"write I\(day.dt.year\)"):
        fastlr.logit("y ~ day.dt.year", data=rows)


def test_it_matches_arithmetic_by_hand_on_any_frame_and_evaluates_no_python(frame, tmp_path, monkeypatch):
    fit = fastlr.logit("y ~ np.log(age) + scale(x) + I(count > 2) + exp10(x / 9)", data=frame)
    fastlr.save(fit, tmp_path / "fit.json")
    new = {"age": np.array([30.0, 90.0]), "x": np.array([-4.0, 0.5]), "count": np.array([3, 1])}
    scaled = (new["x"] - frame.x.mean()) / frame.x.std()
    margins = fit.coef @ [np.ones(2), np.log(new["age"]), scaled, new["count"] > 2, 10 ** (new["x"] / 9)]
    frames = [new, pd.DataFrame(new), pl.DataFrame(new)]
    predict = inspect.unwrap(fastlr.LogitResult.predict)  # the suite's own wrapper uses `eval`
    predict(fit, frames[-1])  # and so may imports
    with monkeypatch.context() as patch:
        for name in ("eval", "exec", "compile"):
            patch.delattr(builtins, name)
        found = [predict(files.read(tmp_path / "fit.json"), each) for each in frames]
    assert_allclose(found, [1 / (1 + np.exp(-margins))] * 3)


@pytest.mark.parametrize("name", [name for name in OPERATIONS if isinstance(OPERATIONS[name].function, np.ufunc)])
def test_each_of_numpys_functions_survives(frame, reloaded, name):
    arguments = ", ".join(["age / 80", "x"][: OPERATIONS[name].function.nin])
    fit = fastlr.logit(f"y ~ I(1.0 * {name}({arguments}))", data=frame[:60])
    assert_allclose(reloaded(fit).predict(frame[60:70]), fit.predict(frame[60:70]), rtol=1e-12)


def test_names_keep_the_meaning_that_they_had_in_the_fit(frame, reloaded):
    log, sqrt, k = np.log10, np.square, 3  # noqa: F841
    fit = fastlr.logit("y ~ log(age) + sqrt(x) + I(count >= k)", data=frame)
    log, k = np.log, 1  # noqa: F841
    margins = fit.coef @ [np.ones(len(frame)), np.log10(frame.age), frame.x**2, frame["count"] >= 3]
    assert_allclose(reloaded(fit).predict(frame.assign(k=2)), 1 / (1 + np.exp(-margins)))


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("log(age)", "log is code of your own"),
        ("np.log(age)", "np.log is code of your own"),
        ("age.rank()", r"\.rank\(\) is not among"),
        ("age.apply(lambda v: v**2)", r"\.apply\(\)"),
        ("I(age * outside)", "is not a value"),
        ("I(outside)", "values from outside the frame"),
        ("pd.cut(age, 2)", "bins of pd.cut"),
        ("town.str.contains('l+l*y')", "pat of .str.contains"),
        ("I(age > limits['age'])", "no longer has the values that were fitted"),
    ],
)
def test_saving_anything_else_warns_and_the_loaded_fit_takes_a_design(frame, reloaded, term, cause):
    def log(values):
        return values**0.5

    np, limits, outside = SimpleNamespace(log=log), {"age": 40}, frame.clinic.to_numpy()  # noqa: F841
    fit = fastlr.logit(f"y ~ I(x**2) + {term}", data=frame)
    limits["age"] = 50
    with pytest.warns(UserWarning, match=f"cannot be saved: .*{cause}.*design matrix") as caught:
        loaded = reloaded(fit)
    assert [each.filename for each in caught] == [__file__]
    with pytest.raises(ValueError, match=r"is code.*design matrix"):
        loaded.predict(frame)
    assert_allclose(loaded.predict(frame[["x", "count"]].to_numpy()), fit.predict(frame[["x", "count"]].to_numpy()))


def test_a_frame_that_holds_the_design_is_still_taken_as_one(frame, reloaded):
    fit = fastlr.logit("y ~ np.log(age)", data=frame)
    assert_allclose(reloaded(fit).predict(pd.DataFrame({"np.log(age)": np.log(frame.age)})), fit.predict(frame))


@pytest.fixture
def altered(frame, tmp_path):
    """Load a file whose one term has had fields replaced, and whose checksum has been made to match."""

    def altered(whole=None, **fields):
        fastlr.save(fastlr.logit("y ~ np.log(age)", data=frame), path := tmp_path / "fit.json")
        document = json.loads(path.read_text())
        (entry,) = document["model"]["arguments"]["coding"]["arguments"]["recipes"]["value"]
        entry[1]["arguments"] |= {name: codec.encode(value) for name, value in fields.items()}
        entry[1] = whole or entry[1]
        path.write_text(json.dumps(document | {"sha256": files.checksum(document["model"])}))
        return fastlr.load(path)

    return altered


AGE = ["column", "age"]


def _call(name, *constants, **options):
    values = [["constant", value] for value in (*constants, *options.values())]
    return [AGE, *values, [name, 1 + len(values), list(options)]]


def _nested(depth):
    return [_nested(depth - 1)] if depth else 1


REFUSED = {
    "attribute": _call(".__class__"),
    "attribute of an accessor": _call(".dt.__init__.__globals__"),
    "method": _call(".to_csv()", "written.csv"),
    "import": _call("__import__"),
    "module's function": _call("np.save"),
    "eval": _call("eval"),
    "text as a step": ["__import__('os')"],
    "deep nesting": [AGE, *[["neg", 1, []]] * 10_000],
    "nested constant": _call(".isin()", _nested(100)),
    "power of constants": [["constant", 9], ["constant", 9**9], ["pow", 2, []]],
    "huge integer": _call("pow", 10**100),
    "huge df": _call("bs", df=10**9, _state={}),
    "huge degree": _call("poly", 10**9, True, _state={}),
    "computed degree": [AGE, AGE, ["constant", {}], ["poly", 3, ["_state"]]],
    "many knots": _call("ns", _state={"knots": list(range(5000))}),
    "many bins": _call("pd.cut", 10**10),
    "many decimals": _call("np.round", 2**31 - 1),
    "wide type": _call(".astype()", "U100000000"),
    "long text": _call("add", "a" * 10_000),
    "slow pattern": _call(".str.contains()", "(a+)+$"),
    "matrix": _call("add", np.ones((9, 1))),
    "no state": _call("scale"),
    "writing in place": [AGE, AGE, ["np.log", 2, []]],
    "inplace": _call(".fillna()", 0, inplace=True),
    "too few values": [AGE, ["add", 2, []]],
    "too many values": [AGE, AGE],
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_with_anything_outside_the_list_is_refused_on_load(altered, name):
    for fields in ({"steps": REFUSED[name]}, {"parts": [REFUSED[name]]}):
        with pytest.raises(ValueError, match=r"is damaged: .*(saved formula|a term|reads no column|what it learnt)"):
            altered(**fields)


def test_nothing_else_that_can_be_called_stands_in_for_a_term(altered):
    scorer = {"type": "scorer", "value": ["log_loss", True, "predict", {"type": "dict", "value": []}]}
    with pytest.raises(ValueError, match="recipe is something else"):
        altered(scorer)


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([["column", "town"], ["constant", 10**12], ["mul", 2, []]], "takes numbers"),
        ([["constant", "%999999999d"], AGE, ["mod", 2, []]], "takes numbers"),
        ([*_call("poly", 1, True, _state={}), AGE, ["add", 2, []]], "single columns"),
        (_call("scale", _state={"ddof": 1}), "lacks some of what scale learnt"),
    ],
)
def test_steps_that_would_fill_the_memory_or_learn_again_stop_at_once(altered, frame, steps, cause):
    with pytest.raises(ValueError, match=cause):
        altered(steps=steps).predict(frame)


def test_the_text_of_a_term_is_only_its_name(altered, frame):
    assert_allclose(altered(text="__import__('sys').exit()").predict(frame), altered().predict(frame))
