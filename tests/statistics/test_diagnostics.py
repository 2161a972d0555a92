"""The fitted rows: their predictions, residuals and influence, and measures of the whole fit."""

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics

import fastlr
from tests.oracles.study import RIGHT, R, fitted, rows

NEED_ROWS = ("predict", "predict_interval", "design_matrix", "residuals", "influence", "diagnostics", "margins")


def measures(fit):
    return fit.diagnostics().to_frame()["value"]


@pytest.mark.parametrize("case", ["plain", "frequency", "trials", "quasi"])
def test_rows_match_r(case):
    fit, expected = fitted(case), R[case]
    found = {kind: fit.residuals(kind) for kind in ("deviance", "pearson", "response")}
    found |= {"link": fit.predict(scale="link")} | {
        name: fit.influence()[name] for name in ("leverage", "cooks_distance")
    }
    for name, values in found.items():
        assert_allclose(values[::12], expected[name], rtol=1e-6, err_msg=name)
    assert np.square(fit.residuals()).sum() == pytest.approx(fit.deviance)
    if case != "frequency":  # whose degrees of freedom count the repeats
        assert measures(fit)["dispersion"] == pytest.approx(expected["dispersion"], rel=1e-6)


@pytest.mark.parametrize("case", ["plain", "frequency", "trials", "quasi", "survey"])
def test_vif_matches_car(case):
    assert_allclose(fitted(case).vif()["vif"], R[case]["vif"], rtol=1e-6)


def test_measures():
    d, expected = rows().dropna(), R["measures"]
    assert measures(fitted("plain"))["hosmer_lemeshow"] == pytest.approx(expected["hosmer_lemeshow"], rel=1e-6)
    fit = fastlr.logit("y ~ x + t * log(age) + g", data=d)
    for name in ("nagelkerke_r2", "brier_score"):
        assert measures(fit)[name] == pytest.approx(expected[name], rel=1e-6)
    assert measures(fit)["auc"] == pytest.approx(metrics.roc_auc_score(d.y, fit.predict()))
    assert measures(fit)["mcfadden_r2"] == pytest.approx(1 - fit.deviance / fit.null_deviance)
    fit = fastlr.logit("three ~ x + g", data=d)
    assert measures(fit)["auc"] == pytest.approx(metrics.roc_auc_score(d.three, fit.predict(), multi_class="ovr"))
    assert measures(fit)["brier_score"] == pytest.approx(metrics.brier_score_loss(d.three, fit.predict()))
    assert measures(fit)["hosmer_lemeshow_df"] == 16
    assert np.isnan(measures(fitted("survey"))["hosmer_lemeshow_p_value"])


def test_counts_measure_as_their_single_trials():
    d = rows()
    single = d.loc[d.index.repeat(d.n)]
    single = single.assign(y=single.groupby(level=0).cumcount() < single.k)
    expected = measures(fastlr.logit("y" + RIGHT, data=single)).drop("dispersion")
    assert_allclose(measures(fitted("trials")).drop("dispersion"), expected)


def test_dropped_and_weightless_rows():
    d = rows().sample(frac=1, random_state=1)
    d.iloc[:5, d.columns.get_loc("count")] = 0
    used = (d.x.notna() & (d["count"] > 0)).to_numpy()
    clean = fastlr.logit("y ~ x + age", data=d[used], weights="count", offset="o")
    X = d[["x", "age"]].fillna(9).to_numpy()
    for fit in (
        fastlr.logit("y ~ x + age", data=d, weights="count", offset="o"),
        *(fastlr.logit(form, d.y, weights=d["count"] * used, offset=d.o) for form in (X, sparse.csr_array(X))),
    ):
        assert_array_equal(fit.rows, used)
        assert_array_equal(fit.influence()["row"], np.flatnonzero(used))
        assert_allclose(fit.predict(), clean.predict(d[used]))
        assert_allclose(fit.predict_interval(), clean.predict_interval(d[used]))
        assert_allclose(fit.design_matrix() @ fit.coef + d.o[used], fit.predict(scale="link"))
        assert_allclose(fit.residuals(), clean.residuals())
        assert_allclose(fit.influence()["cooks_distance"], clean.influence()["cooks_distance"])
    assert_array_equal(np.isnan(clean.design_matrix(d)).all(axis=1), d.x.isna())
    assert_array_equal(np.isnan(clean.predict(d, scale="link")), d.x.isna())
    with pytest.raises(TypeError, match="offset goes with X_new"):
        clean.predict(offset=0)


def test_softmax():
    d = rows().dropna()
    fit = fastlr.logit("three ~ x + t", data=d, weights="count")
    chances, X, shares = fit.predict(), fit.design_matrix(), d.three.to_numpy()[:, None] == fit.classes
    assert_allclose(fit.predict(scale="link"), np.log(chances / chances[:, :1]), atol=1e-12)
    assert_allclose(fit.residuals("response"), shares - chances)
    assert np.square(fit.residuals()).sum() == pytest.approx(fit.deviance)
    assert np.square(fit.residuals("pearson")).sum() / (2 * fit.n_obs - 6) == pytest.approx(measures(fit)["dispersion"])
    table, information = fit.influence(), np.linalg.inv(fit.cov.reshape(6, 6))
    assert table["leverage"].sum() == pytest.approx(6)
    for i in (0, 100):
        p, weight = chances[i, 1:], d["count"].iloc[i]
        own = weight * np.kron(np.diag(p) - np.outer(p, p), np.outer(X[i], X[i]))
        step = np.linalg.solve(information - own, weight * np.kron(shares[i, 1:] - p, X[i]))
        assert table["cooks_distance"][i] == pytest.approx(step @ information @ step / 6)


def test_separated_rows_and_full_leverage():
    d = rows().dropna()
    d.loc[d.g == "a", "y"] = 0
    with pytest.warns(fastlr.SeparationWarning):
        fit = fastlr.logit("y ~ x + g", data=d)
    rest, certain = fastlr.logit("y ~ x + g", data=d[d.g != "a"]), (d.g == "a").to_numpy()
    assert_array_equal(fit.predict(scale="link")[certain], -np.inf)
    for call in (lambda f: f.residuals(), lambda f: f.residuals("pearson"), lambda f: f.influence()["leverage"]):
        assert_allclose(call(fit)[~certain], call(rest), rtol=1e-6)
        assert not call(fit)[certain].any()
    table = fastlr.logit(np.array([0, 0, 1.0]), [1, 2, 3], trials=5).influence()
    assert np.isnan(table["cooks_distance"]).tolist() == [False, False, True]


def test_summary_points_out_overdispersion(tmp_path):
    d = rows().assign(k=lambda d: 10 * d.k, n=lambda d: 10 * d.n)
    fit = fastlr.logit("k ~ x", data=d, trials="n")
    fastlr.save(fit, tmp_path / "fit.json")
    assert "overdispersed" in str(fit.summary())
    assert str(fastlr.load(tmp_path / "fit.json").summary()) == str(fit.summary())
    assert "overdispersed" not in str(fastlr.logit("k ~ x", data=d, trials="n", cov="quasi").summary())
    d["k"] = np.random.default_rng(0).binomial(d.n, 0.3)
    assert "overdispersed" not in str(fastlr.logit("k ~ x", data=d, trials="n").summary())


def test_fits_without_rows_in_memory(tmp_path):
    d = rows().dropna()
    X, y = d[["x", "age"]].to_numpy(), d.y.to_numpy()
    fit = fastlr.logit(X, y)
    fastlr.save(fit, tmp_path / "fit.json")
    loaded, lazy = fastlr.load(tmp_path / "fit.json"), fastlr.logit(*(dask.array.from_array(a, 120) for a in (X, y)))
    for other, message in ((loaded, "a loaded fit does not hold"), (lazy, "on Dask")):
        for name in NEED_ROWS:
            with pytest.raises(ValueError, match=message):
                getattr(other, name)()
        assert other.wald_test("x0, x1").statistic == pytest.approx(fit.wald_test("x0, x1").statistic)
        assert_allclose(other.vif()["vif"], fit.vif()["vif"])
        assert_allclose(other.design_matrix(X), fit.design_matrix())
    assert_allclose(lazy.anova()["statistic"], fit.anova()["statistic"])
    assert_allclose(lazy.predict(dask.array.from_array(X, 120), scale="link").compute(), fit.predict(scale="link"))
