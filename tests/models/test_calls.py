"""Every call on an ordinal or conditional fit answers, or is refused with a remedy, also after saving or pickling."""

import pickle
import warnings

import dask.array as da
import numpy as np
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_equal
from scipy.stats import chi2

import fastlr
from fastlr._results import refusals

FITS = {
    "logit": lambda terms, d, **options: fastlr.logit(f"rating ~ {terms}", data=d, **options),
    "ordinal": lambda terms, d, **options: fastlr.ordinal_logit(f"rating ~ {terms}", data=d, **options),
    "many levels": lambda terms, d, **options: fastlr.ordinal_logit(f"fine ~ {terms}", data=d, **options),
    "conditional": lambda terms, d, **options: fastlr.conditional_logit(
        f"event ~ {terms}", data=d, groups="person", **options
    ),
}
NEW = ["ordinal", "many levels", "conditional"]


@pytest.fixture
def d(d):
    yield d.assign(fine=d.rating + np.random.default_rng(0).random(len(d)))
    plt.close("all")


def calls(kind, d):
    """Each public call, by the name under which it can be refused."""
    y = d[{"conditional": "event", "many levels": "fine"}.get(kind, "rating")]
    arguments = {"wald_test": ["x"], "contrast": ["x + w"], "bootstrap": [5], "margins": ["x"]}
    arguments["lr_test"] = [FITS[kind]("x", d)]

    def plain(name):
        return lambda fit: found(*arguments.get(name, [])) if callable(found := getattr(fit, name)) else found

    documented = (name for name, member in vars(fastlr.LogitResult).items() if name[0] != "_" and member.__doc__)
    return {name: plain(name) for name in documented} | {
        "design_matrix": lambda fit: fit.design_matrix(d),
        "design_matrix without X_new": lambda fit: fit.design_matrix(),
        "A profile interval": lambda fit: fit.conf_int(method="profile"),
        "profile_statistics": None,
        "A profile test": lambda fit: fit.profile_statistics(),
        "scale='link'": lambda fit: fit.predict(d, scale="link"),
        "predict with groups": lambda fit: fit.predict(d, groups="set"),
        "plot.odds_ratios": fastlr.plot.odds_ratios,
        "plot.margins": lambda fit: fastlr.plot.margins(fit, "x"),
        "plot.calibration": lambda fit: fastlr.plot.calibration(fit, d, y),
        "plot.decision_boundary": lambda fit: fastlr.plot.decision_boundary(fit, d[["x", "w"]], y),
    }


@pytest.mark.parametrize("kind", NEW)
def test_each_call_answers_or_is_refused(d, kind):
    fit, remedies, every = FITS[kind]("x + w", d), refusals.REFUSED[kind][1], calls(kind, d)
    refused = {*remedies, *(name for name, (kinds, _) in refusals.ONLY.items() if kind not in kinds)}
    assert refused <= every.keys()
    assert {f"plot.{name}" for name in fastlr.plot.__all__} - every.keys() == {"plot.cost_history", "plot.path"}
    for name, call in every.items():
        if name in refused or (name == "plot.margins" and "margins" in refused):
            with pytest.raises(TypeError, match=r"is not available for a fit of \w+_logit.*\. \w.+\.$"):
                call(fit)
        elif call:
            assert call(fit) is not None, name


def test_logit_refuses_what_belongs_to_the_others(d):
    fit = FITS["logit"]("x", d)
    assert not hasattr(fit, "thresholds")
    with pytest.raises(TypeError, match="Fit with ordinal_logit"):
        fit.proportional_odds_test()
    with pytest.raises(ValueError, match="different kinds of model"):
        fit.lr_test(FITS["ordinal"]("x", d))


@pytest.mark.parametrize("kind", NEW)
def test_what_follows_from_the_slopes_and_their_covariance(d, kind):
    fit = FITS[kind]("x + w + g", d, cov="cluster" if kind == "conditional" else "HC0")
    coef, cov = np.array(fit.coef), fit.cov
    assert_allclose(fit.std_err, np.sqrt(cov.diagonal()))
    assert_allclose(fit.wald_test("g").statistic, coef[2:] @ np.linalg.solve(cov[2:, 2:], coef[2:]))
    assert_allclose(fit.anova()["statistic"][:2], fit.z[:2] ** 2)
    assert_allclose(fit.contrast("x - w")["std_err"], np.sqrt(cov[0, 0] + cov[1, 1] - 2 * cov[0, 1]))
    assert_allclose(fit.vif()["vif"][:2], (cov.diagonal() * np.linalg.inv(cov).diagonal())[:2])
    assert_allclose(fit.odds_ratios()["odds_ratio"], np.exp(coef))
    assert_allclose(fit.design_matrix(d), np.c_[d.x, d.w, d.g == "b", d.g == "c"])
    assert_allclose(fastlr.plot.odds_ratios(fit).lines[1].get_xdata(), np.exp(coef))
    parameters = 4 + (0 if kind == "conditional" else fit.thresholds.size)
    assert_allclose([fit.aic, fit.df_resid], [fit.deviance + 2 * parameters, fit.rows.sum() - parameters])
    larger, smaller = FITS[kind]("x + w", d), FITS[kind]("x", d)
    assert_allclose(larger.lr_test(smaller).p_value, chi2.sf(smaller.deviance - larger.deviance, 1))


@pytest.mark.parametrize("terms", ["x + g", "x + I(2 * x) + rare"])
@pytest.mark.parametrize("kind", NEW)
def test_a_fit_survives_saving_and_pickling(d, tmp_path, kind, terms):
    d = d.assign(rare=1.0 * (d.fine > 5.8))
    with warnings.catch_warnings(action="ignore"):
        fit = FITS[kind](terms, d, cov="cluster" if kind == "conditional" else "HC0")
    assert fit.infinite_terms == ["rare"] * ("rare" in terms)
    fastlr.save(fit, tmp_path / "fit.json")
    options = {"groups": "set"} if kind == "conditional" else {}
    for copy in (fastlr.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert str(copy.summary()) == str(fit.summary())
        assert_equal(copy.predict(d, **options), fit.predict(d, **options))
        if kind != "conditional":
            assert_equal([copy.thresholds, copy.threshold_std_err], [fit.thresholds, fit.threshold_std_err])
            assert_equal(copy.predict_interval(d[:5]), fit.predict_interval(d[:5]))


def test_dask_is_refused(d):
    X, y = d[["x", "w"]].to_numpy(), d.event.to_numpy()
    for fit, options in ((fastlr.ordinal_logit, {}), (fastlr.conditional_logit, {"groups": d.person})):
        with pytest.raises(TypeError, match="in memory"):
            fit(da.from_array(X), da.from_array(y), **options)
        with pytest.raises(TypeError, match=r"(?i)compute"):
            fit(X, y, **options).predict(da.from_array(X), **options)
