"""A row of zero weight, or of zero trials, is a row removed."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import fastlr

KINDS = {"pandas": pd.DataFrame, "polars": pl.from_pandas, "dict": lambda table: table.to_dict("list")}


@pytest.fixture(params=["Bath", "York"], ids=["reference", "other level"])
def frame(frame, request):
    return frame.assign(w=frame["count"] * ((frame.town != request.param) & (frame.age < 65)))


def assert_same(fit, removed, rows):
    assert fit.terms == removed.terms
    for ask in ("summary", "marginal_effects"):
        assert str(getattr(fit, ask)()) == str(getattr(removed, ask)())
    assert_allclose(fit.cov, removed.cov, rtol=1e-6, atol=1e-12)
    assert_allclose(fit.predict_interval(rows), removed.predict_interval(rows), rtol=1e-6)
    assert_allclose(fit.bootstrap(3, 0).coef, removed.bootstrap(3, 0).coef, rtol=1e-6)


@pytest.mark.parametrize("convert", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("options", [{}, {"firth": True}, {"cov": "cluster", "groups": "clinic"}], ids=str)
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x * town",
        "y ~ 0 + C(town) + bs(age, df=4)",
        "y ~ C(town, Sum) + scale(age) + I(age > np.median(age))",
        "y ~ pd.cut(age, [0, np.median(age), 99], labels=['young', 'old']) + Q('town')",
        "y ~ np.log(65 - age) + I(x > np.median(x))",
    ],
)
def test_formulas(frame, convert, formula, options):
    kept = convert(frame[frame.w > 0])
    assert_same(*(fastlr.logit(formula, data=rows, weights="w", **options) for rows in (convert(frame), kept)), kept)


@pytest.mark.parametrize("convert", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize(("y", "count"), [("y", "weights"), ("three", "weights"), ("some", "trials")])
def test_frames(frame, convert, y, count):
    frame = frame.assign(some=frame.y * frame.w, three=frame.three.mask(frame.w == 0, -1))
    both = frame, frame[frame.w > 0]
    fits = [fastlr.logit(convert(rows[["x", "town"]]), rows[y], **{count: rows.w}) for rows in both]
    assert_same(*fits, convert(both[1]))


def test_as_statsmodels_without_the_rows(frame):
    expected = smf.logit("y ~ town + x", frame.loc[frame.index.repeat(frame.w)]).fit(disp=False).params
    X, options = frame[["town", "x"]].astype({"town": "category"}), {"weights": frame.w}
    for fit in (
        fastlr.logit(X, frame.y, **options),
        fastlr.logit("y ~ town + x", data=frame, **options),
        fastlr.logit("cbind(y * w, w - y * w) ~ town + x", data=frame),
        fastlr.logit_many(X, frame.y, **options),
        fastlr.logit_by(X, frame.y, np.zeros(400), **options),
    ):
        assert_allclose(fit.coef.ravel(), expected, rtol=1e-6)
    assert_allclose(fastlr.scan(X.x, frame.y, X.town, **options).coef, expected["x"], rtol=1e-6)


def test_levels_need_not_list_the_weightless(frame):
    towns = sorted(set(frame.town[frame.w > 0]), reverse=True)
    fit = fastlr.logit("C(y, levels=[1, 0]) ~ C(town, levels=towns)", data=frame, weights="w")
    usual = fastlr.logit("y ~ town", data=frame, weights="w")
    assert (fit.terms[1], fit.classes.tolist()) == (f"town[{towns[1]}]", [1, 0])
    assert_allclose(fit.coef[1], usual.coef[1])


def test_huge_values_without_weight_change_nothing(frame):
    X, kept = frame[["x", "age"]].where(frame.w > 0, 1e200), frame[frame.w > 0]
    fit, removed = (
        fastlr.logit(x, rows.y, weights=rows.w, weight_type="frequency", cov="HC1")
        for x, rows in ((X, frame), (X[frame.w > 0], kept))
    )
    assert_same(fit, removed, kept)


@pytest.mark.parametrize("term", ["scale(x * outside)", "scale(x * held['age'])", "scale(held['both'])"])
def test_terms_may_read_the_callers_arrays(frame, term):
    outside = frame.age
    held = {"age": outside.to_numpy(), "both": (frame.x * outside).to_numpy()}
    fit = fastlr.logit(f"y ~ {term}", data=frame, weights="w")
    assert_allclose(fit.z[1], fastlr.logit(held["both"], frame.y, weights=frame.w).z[1])


@pytest.mark.parametrize("X", ["y ~ scale(x)", None])
def test_bad_weights_are_still_named(frame, X):
    arguments = (X, frame) if X else (frame[["x", "town"]], frame.y)
    for weights, message in [(frame.w[1:], "weights has"), (0 * frame.w, "all zero"), (frame.town, "must be numeric")]:
        with pytest.raises(ValueError, match=message):
            fastlr.logit(*arguments, weights=weights)


@pytest.mark.parametrize("term", ["I(x.shift())", "I(x.diff() / x.std())", "I(x.shift() - x.mean())"])
def test_a_lag_does_not_skip_rows_without_weight(frame, term):
    lagged = frame.x.diff() if "diff" in term else frame.x.shift()
    fit = fastlr.logit(f"y ~ {term}", data=frame, weights="w")
    assert_allclose(fit.z[1], fastlr.logit("y ~ lagged", data=frame.assign(lagged=lagged), weights="w").z[1])


def test_the_fitted_frame_can_be_predicted_through_a_rank(frame):
    fit, plain = (fastlr.logit(f"y ~ {x}", data=frame.assign(r=frame.x.rank()), weights="w") for x in ("x.rank()", "r"))
    assert_allclose(fit.predict(frame), plain.predict(frame.assign(r=frame.x.rank())))


def test_no_trials_in_cbind_is_no_weight(frame):
    frame = frame.assign(s=frame.y * (frame.w > 0), f=(2 - frame.y) * (frame.w > 0))
    fit, removed = (fastlr.logit("cbind(s, f) ~ scale(x)", data=rows) for rows in (frame, frame[frame.w > 0]))
    assert_allclose(fit.coef, removed.coef)
