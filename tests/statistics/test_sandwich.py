"""Robust errors along directions in which the fit leaves no residual."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import assume, given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import null_space
from scipy.special import expit

import fastlr
from fastlr import plot

pytestmark = pytest.mark.filterwarnings("ignore:cov=.* has no estimate")


@pytest.mark.parametrize("response", ["y", "three"])
@pytest.mark.parametrize("weight", [1, 1e-30, 1e6])
def test_clusters_as_the_only_factor(frame, response, weight):
    with pytest.warns(UserWarning, match=r"error of Intercept, town\[Ely\] and town\[York\].* single cluster"):
        fit = fastlr.logit(f"{response} ~ town", data=frame, weights=weight, cov="cluster", groups="town")
    assert_allclose(fit.coef, fastlr.logit(f"{response} ~ town", data=frame).coef)
    for values in (fit.p_value, fit.cov, fit.conf_int(), fit.predict_interval(frame), fit.marginal_effects()["z"]):
        assert np.isnan(values).all()
    assert "no residual" in str(fit.summary())
    assert "  no interval" in {text.get_text() for text in plot.odds_ratios(fit, ax=Figure().gca()).texts}


@given(st.integers(0, 2**20), st.integers(2, 9), st.integers(1, 8), st.sampled_from([0, 1, 2, 9]), st.booleans())
def test_an_error_needs_more_than_one_cluster(seed, clusters, slopes, dummies, between):
    random, groups = np.random.default_rng(seed), np.arange(600) % clusters
    own = groups[:, None] == np.arange(min(dummies, clusters - 1))
    X = np.c_[random.normal(size=(600, slopes)) + random.normal(size=slopes), own]
    X = np.c_[X, random.normal(size=clusters)[groups]] if between and own.shape[1] < clusters - 1 else X
    y, design = random.random(600) < expit(X[:, 0] / 2), sm.add_constant(X)
    fit, model = fastlr.logit(X, y, cov="cluster", groups=groups), sm.Logit(y, design)
    theirs = model.fit(disp=False, tol=1e-12, cov_type="cluster", cov_kwds={"groups": groups})

    # The directions that are lost with any one cluster, and their share of each variance.
    lost = np.hstack([null_space(design[groups != g], 1e-10) for g in range(clusters)])
    information = -model.hessian(theirs.params)
    share = np.diag(lost @ np.linalg.pinv(lost.T @ information @ lost) @ lost.T) / np.diag(np.linalg.inv(information))
    assume(not np.isclose(share, 0.1).any())
    expected = theirs.bse * np.sqrt((600 - design.shape[1]) / 599)
    assert_allclose(fit.std_err, np.where(share > 0.1, np.nan, expected), rtol=1e-5)
    assert np.isfinite(fit.std_err[1 : slopes + 1]).all()


def test_the_rest_keep_their_errors(frame, tmp_path):
    frame = frame.assign(treated=1.0 * (frame.clinic == 3), twin=frame.x, sure=frame.y * (frame.age > 68))
    with pytest.warns(UserWarning, match="error of treated, so|separated|collinear") as caught:
        fit = fastlr.logit("y ~ x + treated + twin + sure", data=frame, cov="cluster", groups="clinic")
    assert len(caught) == 3
    assert_array_equal(np.isnan(fit.cov), ~np.outer(*[[True, True, False, False, False]] * 2))
    assert_array_equal(np.isnan(fit.marginal_effects()["std_err"]), [True] * 4)  # x cannot change without its twin
    fastlr.save(fit, tmp_path / "fit.json")
    for each in (fit, fastlr.load(tmp_path / "fit.json")):
        assert_array_equal(np.isnan(each.predict_interval(frame)[:, 0]), frame.treated + frame.sure > 0)


def test_scores_that_cancel_in_every_cluster():
    pairs = pd.DataFrame({"y": [0, 1] * 20, "pair": np.arange(40) // 2})
    assert np.isnan(fastlr.logit("y ~ 1", data=pairs, cov="cluster", groups="pair").std_err)


def test_a_row_of_trials_with_its_own_term():
    X, y, trials = np.c_[[0, 1, 2, 3, 4], [0, 0, 0, 0, 1]], np.array([3, 9, 8, 15, 6]), 20
    with pytest.warns(UserWarning, match="error of Intercept, x0 and x1.* single row"):
        assert np.isnan(fastlr.logit(X[2:], y[2:], trials=trials, cov="HC0").std_err).all()
    fit, rest = fastlr.logit(X, y, trials=trials, cov="HC0"), fastlr.logit(X[:4, 0], y[:4], trials=trials, cov="HC0")
    assert_allclose(fit.std_err, [*rest.std_err, np.nan])


def test_on_dask(frame):
    frame = frame.sort_values("town")
    X, y, groups = np.c_[frame.x, frame.age, frame.town == "York"], frame.y.to_numpy(), frame.town.to_numpy(str)
    fit, expected = (fastlr.logit(rows, y, cov="cluster", groups=groups) for rows in (da.from_array(X, (90, 3)), X))
    assert np.isnan(fit.std_err).tolist() == [False, False, False, True]
    assert_allclose(fit.std_err, expected.std_err, rtol=1e-6)
    assert_allclose(fit.predict_interval(da.from_array(X)).compute(), expected.predict_interval(X), rtol=1e-6)
