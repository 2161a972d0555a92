"""Each public call, on each kind of fit with effects, is either checked or refused with a remedy."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import fastlr
from fastlr import LogitResult, logit, plot
from fastlr._results import refusals

KINDS = {
    "fixed": lambda d: logit("y ~ x + treated | worker + team:year", data=d),
    "corrected": lambda d: logit("y ~ x + treated | worker + year", data=d).bias_corrected(),
    "random": lambda d: logit("y ~ x + treated + (1 | worker) + (1 | team:year)", data=d),
}
REFUSED_BY_ALL = {
    "bootstrap": lambda f, d: f.bootstrap(10),
    "to_sklearn": lambda f, d: f.to_sklearn(),
    "influence": lambda f, d: f.influence(),
    "diagnostics": lambda f, d: f.diagnostics(),
    "predict_interval": lambda f, d: f.predict_interval(d),
    "profile_statistics": lambda f, d: f.profile_statistics(),
    "conf_int": lambda f, d: f.conf_int(method="profile"),
    "decision_boundary": lambda f, d: plot.decision_boundary(f, d[["x", "treated"]]),
}
# The other files test these where they are given.
GIVEN_BY_SOME = {
    "margins": (lambda f: f.margins("treated"), ["fixed"]),
    "marginal_effects": (lambda f: f.marginal_effects(), ["fixed"]),
    "plot.margins": (lambda f: plot.margins(f, "x"), ["fixed"]),
    "at": (lambda f: f.marginal_effects(at="mean"), []),
    "bias_corrected": (lambda f: f.bias_corrected(), ["fixed"]),
    "lr_test": (lambda f: f.lr_test(f), ["fixed", "random"]),
    "fixed_effects": (lambda f: f.fixed_effects, ["fixed", "corrected"]),
    "random_effects": (lambda f: f.random_effects, ["random"]),
    "random_sd": (lambda f: f.random_sd, ["random"]),
    "variance_components": (lambda f: f.variance_components(), ["random"]),
}
VALUES = ["terms", "classes", "infinite_terms", "coef", "std_err", "cov", "z", "p_value", "log_p_value", "df_resid"]
VALUES += ["log_likelihood", "penalised_log_likelihood", "deviance", "null_deviance", "aic", "bic"]
CHECKED_BELOW = ["rows", "summary", "odds_ratios", "wald_test", "contrast", "anova", "vif", "residuals", "predict"]
CHECKED_BELOW += ["design_matrix"]


@pytest.fixture(params=KINDS)
def fit(request, panel):
    yield KINDS[request.param](panel)
    plt.close("all")


def test_no_public_member_is_overlooked(fit):
    known = {*REFUSED_BY_ALL, *GIVEN_BY_SOME, *VALUES, *CHECKED_BELOW, *refusals.ONLY}
    others = [name for name in vars(LogitResult) if not name.startswith("_") and name not in known]
    assert [name for name in others if hasattr(fit, name)] == []
    assert set(plot.__all__) <= {"calibration", "cost_history", "decision_boundary", "margins", "odds_ratios", "path"}


def test_refusals_name_a_remedy(fit, panel):
    calls = [lambda f, call=call: call(f, panel) for call in REFUSED_BY_ALL.values()]
    calls += [call for call, kinds in GIVEN_BY_SOME.values() if fit._kind not in kinds]
    for call in calls:
        with pytest.raises(TypeError, match=r"is not available for .*\. \w+ .*\.$"):
            call(fit)


def test_an_ordinary_fit_has_no_effects(panel):
    fit = logit("y ~ x", data=panel)
    assert not any(hasattr(fit, name) for name in ("fixed_effects", "random_effects", "random_sd"))
    with pytest.raises(TypeError, match="Fit with"):
        fit.predict(panel, groups=panel.firm)


def test_what_is_given_follows_from_the_estimates(fit, panel):
    coef, cov = np.array(fit.coef)[-2:], fit.cov[-2:, -2:]
    effects = fit.random_effects if fit._kind == "random" else fit.fixed_effects
    margins = fit.design_matrix() @ np.array(fit.coef)
    for name, each in effects.items():
        keys = panel[name.split(":")].itertuples(False, None)
        with np.errstate(invalid="ignore"):
            margins += [each[key if ":" in name else key[0]] for key in keys]
    known = np.isfinite(margins)
    assert fit.rows.all()
    assert_allclose(fit.predict()[known], expit(margins[known]))
    assert_array_equal(fit.predict()[~known], panel.y[~known])
    assert_allclose(fit.residuals("response"), panel.y - fit.predict(), atol=1e-12)
    if fit._kind != "random":
        assert np.square(fit.residuals()).sum() == pytest.approx(fit.deviance)
    assert fit.wald_test("x = 0, treated = 0").statistic == pytest.approx(coef @ np.linalg.solve(cov, coef))
    assert fit.contrast("x + treated")["std_err"] == pytest.approx(np.sqrt(cov.sum()))
    assert fit.anova().title.startswith("Wald")
    assert_allclose(fit.anova()["statistic"], coef**2 / cov.diagonal())
    assert_allclose(fit.vif()["vif"], 1 / (1 - cov[0, 1] ** 2 / cov.diagonal().prod()))
    assert_allclose(np.log(fit.odds_ratios()["high"]), fit.summary()["high"])
    assert [label.get_text() for label in plot.odds_ratios(fit).get_yticklabels()] == ["x", "treated"]
    if fit._kind == "fixed":
        assert plot.margins(fit, "x").has_data()
    assert plot.calibration(fit, panel[known], panel.y[known]).has_data()


def test_saved_and_pickled_fits_are_whole(fit, panel, tmp_path):
    fastlr.save(fit, tmp_path / "fit.json")
    for other in (fastlr.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        for name in VALUES:
            assert_array_equal(getattr(other, name), getattr(fit, name))
        assert repr(other.summary()) == repr(fit.summary())
        assert_array_equal(other.predict(mixed := panel.assign(year=panel.year % 7 + 1)), fit.predict(mixed))
        if fit._kind == "random":
            assert repr(other.variance_components()) == repr(fit.variance_components())
            assert other.random_effects == fit.random_effects
        with pytest.raises(TypeError, match="not available"):
            other.to_sklearn()


def test_effects_that_do_not_suit_their_levels_fail_the_check_of_saved_fits(fit, tmp_path):
    fit._effects.factors[0].levels.pop()
    with pytest.raises(ValueError, match="do not suit"):
        fastlr.save(fit, tmp_path / "fit.json")
