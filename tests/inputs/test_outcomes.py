"""The forms of y, and which class is the event."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fastlr
from fastlr import plot

LABELS = {
    "text": np.array(["ill", "well"]),
    "booleans": np.array([False, True]),
    "numbers": np.array([2, 7]),
    "dates": np.array(["2020-01-01", "2021-01-01"], "M8[ns]"),
    "intervals": pd.Categorical(pd.interval_range(0, 2), ordered=True),
}


@pytest.mark.parametrize("kind", LABELS)
def test_event_and_reference_choose_the_sign(frame, kind):
    labels, plain = LABELS[kind], fastlr.logit(frame.x, frame.y, offset=-frame.age / 50)
    y = labels[frame.y.to_numpy()]
    for X in (frame.x, da.from_array(frame.x.to_numpy(), 150))[: 1 if kind == "intervals" else 2]:
        for chosen in ({"event": labels[0]}, {"reference": labels[1]}, {"event": labels[0], "reference": labels[1]}):
            fit = fastlr.logit(X, y, offset=frame.age / 50, **chosen)
            assert_allclose([fit.coef, fit.std_err], [-plain.coef, plain.std_err], rtol=1e-7)
            assert_allclose(fit.null_deviance, plain.null_deviance)
            assert str(fit.classes[1]) == str(labels[0])
    assert_allclose(fastlr.logit(frame.x, y, offset=-frame.age / 50, event=labels[1]).coef, plain.coef)


def test_reference_among_three(frame):
    plain, fit = (fastlr.logit("three ~ x", data=frame, reference=reference) for reference in (None, 2))
    assert fit.classes.tolist() == [2, 0, 1]
    assert fit.classes.dtype.kind == plain.classes.dtype.kind == "i"
    assert_allclose(fit.coef, [-plain.coef[1], plain.coef[0] - plain.coef[1]], rtol=1e-7)
    assert_allclose(fit.predict(frame), plain.predict(frame)[:, [2, 0, 1]], rtol=1e-7)
    table = fit.summary().to_frame().reset_index()
    assert table[["class", "reference"]].to_numpy().tolist() == [[0, 2], [0, 2], [1, 2], [1, 2]]
    offset = np.outer(frame.age / 50, [0, 1, -1])
    expected = fastlr.logit(frame.x, np.array([1, 2, 0])[frame.three], offset=offset, weights=frame.age)
    for X in (frame.x, da.from_array(frame.x.to_numpy(), 150)):
        assert_allclose(fastlr.logit(X, frame.three, offset=offset, reference=2, weights=frame.age).cov, expected.cov)


def test_exports_and_plots_name_the_event(frame):
    frame = frame.assign(status=np.array(["well", "$ill$"])[frame.y])
    fit = fastlr.logit("status ~ x", data=frame, event="$ill$")
    for table in (fit.summary(), fit.odds_ratios(), fit.marginal_effects(), fit.bootstrap(3, 0).summary()):
        assert set(table.to_frame()["event"]) == set(table.to_frame("polars")["event"]) == {"$ill$"}
    for ax in (plot.odds_ratios(fit, ax=Figure().gca()), plot.calibration(fit, frame, frame.status, ax=Figure().gca())):
        assert "status = '$ill$'" in ax.get_xlabel()
        assert not ax.xaxis.label.get_parse_math()
    for many in (fastlr.scan(frame.x, frame.status), fastlr.logit_by(frame.x, frame.status, frame.town)):
        assert set(many.to_frame()["event"]) == {"well"}
    many = fastlr.logit_many(frame.x, frame[["status", "y"]])
    assert many.to_frame("polars")["event"].to_list() == ["well", "well", "1", "1"]


@pytest.mark.parametrize("response", ["y", "three"])
def test_a_fit_records_that_it_had_an_offset(frame, response):
    X, y = frame[["x", "age"]], frame[response]
    fit = fastlr.logit(X, y, offset=frame.x if response == "y" else np.outer(frame.x, [0, 1, 2]))
    assert fit._coding.needs_offset
    assert plot.decision_boundary(fit, X, y, ax=Figure().gca()).get_xlabel() == "x"
    assert_allclose(fastlr.logit(X, y, offset=0).predict(X), fastlr.logit(X, y).predict(X))


def test_every_way_to_give_counts(frame):
    trials = frame["count"].to_numpy() * 30
    k = np.random.default_rng(0).binomial(trials, 0.2 + 0.4 * frame.y)
    both, X = pd.DataFrame({"cases": k, "controls": trials - k}), frame[["x"]].to_numpy()
    expected, lazy = fastlr.logit(X, k, trials=trials), da.from_array(X, (150, 1))
    fits = [
        *(fastlr.logit(X, y) for y in (both, pl.from_pandas(both), both.to_numpy(np.uint8), both.to_numpy().tolist())),
        *(fastlr.logit(lazy, y) for y in (both, da.from_array(both.to_numpy(), 100))),
        *(fastlr.logit(rows, k / trials, weights=trials) for rows in (X, lazy)),
        fastlr.logit("I(k / n) ~ x", data=frame.assign(k=k, n=trials), weights="n"),
    ]
    for fit in fits:
        for name in ("coef", "std_err", "log_likelihood", "deviance", "null_deviance", "n_obs", "bic"):
            assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-8, err_msg=name)
    assert "a success in cases" in str(fits[0].summary())
    assert "read as numbers of trials" in str(fits[-1].summary())
    assert_allclose(fits[-1].bootstrap(5, 0).coef, expected.bootstrap(5, 0).coef, rtol=1e-7)


def test_a_fractional_outcome_with_frequencies(frame):
    frame = frame.assign(share=frame.age / 100)
    fit = fastlr.logit("share ~ x", data=frame, weights="count", weight_type="frequency", cov="HC1")
    repeated = fastlr.logit("share ~ x", data=frame.loc[frame.index.repeat(frame["count"])], cov="HC1")
    for name in ("coef", "std_err", "log_likelihood", "deviance", "n_obs"):
        assert_allclose(getattr(fit, name), getattr(repeated, name), rtol=1e-8, err_msg=name)
    assert "Fractional outcome: share (mean 0.4" in str(fit.summary())


def test_swapped_arguments(frame):
    for y in (frame.y, frame.y.to_numpy(), frame.y.tolist(), frame.y.map({0: "no", 1: "yes"})):
        for X in (frame[["x", "age", "town"]], frame[["x", "age"]], frame[["rank", "count"]].to_numpy(), frame.x):
            with pytest.raises(ValueError, match=r"write logit\(X, y\)"):
                fastlr.logit(y, X)
    assert fastlr.logit([0, 1], [[10, 20], [20, 10]]).coef == pytest.approx(np.log([0.5, 4]))


@pytest.mark.parametrize(
    ("y", "arguments", "message"),
    [
        ([0, 1, 0, 1], {"event": "1"}, "event is '1', but y has no such class.* 0 and 1"),
        ([0, 1, 0, 1], {"event": 1, "reference": 1}, "both 1"),
        ([0, 1, 2, 1], {"event": 1}, "reference="),
        ([0, 1, 2, 1], {"reference": 2, "weights": [1, 1, 0, 1]}, "no such class with any weight"),
        ([0, 1, 2, 1], {"event": 1, "trials": 2}, "counts or proportions"),
        ([0.2, 0.5, 0, 1], {}, "pass those numbers as weights.*cov='HC0'"),
        ([0.2, 1.5, 0, 1], {"cov": "HC0"}, "continuous"),
        ([0.2, np.nan, 0, 1], {"cov": "HC0"}, "NaN at position 1"),
        ([[1, 2], [3, -1], [1, 1], [0, 2]], {}, "cannot be negative.*successes and failures"),
        ([[1, 2], [3, 1], [1, 1], [0, 2]], {"trials": 5}, "Leave trials= out"),
        (np.eye(4), {}, "y has 4 columns"),
    ],
)
def test_bad_responses(y, arguments, message):
    with pytest.raises(ValueError, match=message):
        fastlr.logit([[1.0], [2], [3], [4]], y, **arguments)
