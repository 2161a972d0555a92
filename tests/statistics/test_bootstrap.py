"""The bootstrap, against refits of its own resamples, the sandwich, and SciPy's intervals."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import logit

import fastlr
from fastlr._machine.threads import at_most
from fastlr._statistics.resampling import Units

N = 240
RANDOM = np.random.default_rng(3)
X = RANDOM.normal(size=(N, 2)) * [1, 30] + [0, 100]
y = (X[:, 0] - 0.5 > RANDOM.logistic(size=N)).astype(int)
GROUPS, TRIALS, REPEATS = RANDOM.integers(40, size=N), RANDOM.integers(0, 6, N), RANDOM.integers(0, 4, N)
CASES = {
    "plain": (X, y, {}),
    "no intercept": (X, y, {"intercept": False}),
    "sparse": (sparse.csr_array(X), y, {}),
    "offset": (X, y, {"offset": RANDOM.normal(size=N)}),
    "whole weights": (X, y, {"weights": REPEATS}),
    "large weights": (X, y, {"weights": 50 * REPEATS}),
    "fractional weights": (X, y, {"weights": REPEATS * RANDOM.random(N)}),
    "whole sampling weights": (X, y, {"weights": 50 * REPEATS, "weight_type": "sampling"}),
    "fractional frequencies": (X, y, {"weights": 2.5 * REPEATS, "weight_type": "frequency"}),
    "strata": (X, y, {"weights": REPEATS, "strata": y}),
    "pairs of clusters": (X, y, {"groups": GROUPS % 2, "strata": GROUPS // 2}),
    "trials": (X, RANDOM.binomial(TRIALS, 0.2 + 0.4 * y), {"trials": TRIALS, "weights": REPEATS}),
    "clusters": (X, y, {"cov": "cluster", "groups": GROUPS, "weights": REPEATS}),
    "firth": (X, y, {"firth": True}),
    "three classes": (X, y + (RANDOM.random(N) < 0.4), {}),
    "collinear": (np.column_stack([X[:, 0], 2 * X[:, 0], X[:, 1]]), y, {}),
}


def fitted(X, y, options):
    with warnings.catch_warnings(action="ignore", category=fastlr.CollinearityWarning):
        return fastlr.logit(X, y, **options)


@pytest.fixture
def drawn(monkeypatch):
    """The weights of each resample."""
    seen, resample = [], Units.resample

    def spy(*arguments):
        seen.extend(weights := resample(*arguments))
        return weights

    monkeypatch.setattr(Units, "resample", spy)
    with at_most(1):
        yield seen


@pytest.mark.parametrize("case", CASES)
def test_each_resample_equals_logit(case, route, drawn):
    X, y, options = CASES[case]
    boot = fitted(X, y, options).bootstrap(4, seed=1)
    assert len(drawn) == len(boot) == 4
    for k, weights in enumerate(drawn):
        weights = weights / np.maximum(options.get("trials", 1), 1)
        as_given = {"weights": weights, "weight_type": "frequency", "cov": "model", "groups": None, "strata": None}
        refit = fitted(X, y, options | as_given)
        for name in ("coef", "std_err", "z", *["n_obs"] * (boot.weight_type != "sampling")):
            assert_allclose(getattr(boot, name)[k], getattr(refit, name), rtol=1e-6, atol=1e-9)
    assert boot.conf_int(method="bca").shape == (*refit.coef.shape, 2)
    assert len(boot.to_frame()) == 4 * refit.coef.size
    assert "4 converged" in repr(boot)


@pytest.mark.parametrize("case", [case for case in CASES if case not in ("firth", "collinear", "three classes")])
def test_spread_is_the_sandwichs(case):
    X, y, options = CASES[case]
    robust = {"cov": "HC0", "weight_type": "sampling" if case == "fractional weights" else "frequency"}
    fit = fitted(X, y, options if options.keys() & {"groups", "strata"} else robust | options)
    assert_allclose(fit.bootstrap(4000, 0).summary()["std_err"], fit.std_err, rtol=0.09)


def test_sampling_weights_draw_rows_at_any_scale():
    boots = [fastlr.logit(X, y, weights=REPEATS * scale, weight_type="sampling").bootstrap(9, 0) for scale in (1, 1e-7)]
    assert_allclose(boots[0].coef, boots[1].coef, rtol=1e-7)
    assert_array_equal(boots[0].n_obs, np.count_nonzero(REPEATS))
    assert "sampling weights" in repr(boots[0])


def test_clusters_are_drawn_whole(drawn):
    fastlr.logit(X, y, cov="cluster", groups=GROUPS).bootstrap(5, 0)
    for weights in drawn:
        counts = pd.Series(weights).groupby(GROUPS)
        assert (counts.nunique() == 1).all()
        assert counts.first().sum() == 40


def test_whole_weights_stand_for_repeated_rows(drawn):
    weighted = fastlr.logit(X, y, weights=REPEATS).bootstrap(5, 0)
    assert all(weights.sum() == REPEATS.sum() and not weights[REPEATS == 0].any() for weights in drawn)
    repeated = fastlr.logit(X.repeat(REPEATS, axis=0), y.repeat(REPEATS)).bootstrap(5, 0)
    assert_allclose(weighted.acceleration, repeated.acceleration, rtol=1e-7)


@pytest.mark.parametrize("case", ["plain", "clusters", "three classes"])
def test_acceleration_is_the_skewness_of_numerical_influences(case):
    X, y, options = CASES[case]
    units, weights = options.get("groups", np.arange(N)), options.get("weights", np.ones(N))
    fit = fitted(X, y, options)
    nudged = [fastlr.logit(X, y, weights=weights * (1 + 1e-4 * (units == unit))).coef for unit in np.unique(units)]
    influence = np.array(nudged) - fit.coef
    expected = (influence**3).sum(axis=0) / (6 * (influence**2).sum(axis=0) ** 1.5)
    assert_allclose(fit.bootstrap(2, 0).acceleration, expected, atol=1e-5)


@pytest.mark.parametrize("method", ["percentile", "bca"])
def test_intervals_equal_scipys_on_the_same_resamples(method):
    boot = fastlr.logit(X, y).bootstrap(3000, 0)
    earlier = type("Earlier", (), {"bootstrap_distribution": boot.coef.T})
    peer = stats.bootstrap(
        (np.arange(N),),
        lambda rows: fastlr.logit(X[rows], y[rows]).coef,
        n_resamples=0,
        vectorized=False,
        confidence_level=0.9,
        method=method,
        bootstrap_result=earlier,
    )
    # SciPy's acceleration is the jackknife's, of which ours is the limit.
    errors = (boot.conf_int(0.9, method) - np.transpose(peer.confidence_interval)) / peer.standard_error[:, None]
    assert np.abs(errors).max() < (0.01 if method == "bca" else 1e-9)


def test_a_seed_repeats_at_any_thread_count():
    fit = fastlr.logit(X, y)
    with at_most(1):
        alone = fit.bootstrap(700, seed=5)
    assert_array_equal(fit.bootstrap(700, seed=5).coef, alone.coef)
    assert_array_equal(fit.bootstrap(700, seed=np.random.default_rng(5)).coef, alone.coef)
    assert len(np.unique([alone.coef, fit.bootstrap(700, seed=6).coef, fit.bootstrap(700).coef])) == 3 * alone.coef.size


def test_separated_resamples_count_at_their_limits(drawn, tmp_path):
    rare = np.zeros(N)
    rare[[*np.flatnonzero(y)[:1], *np.flatnonzero(1 - y)[:2]]] = 1
    with pytest.warns(fastlr.SeparationWarning, match="of 300 fits .* separated and .* collinear") as caught:
        boot = fastlr.logit(np.column_stack([X, rare]), y).bootstrap(300, 0)
    assert [warning.filename for warning in caught] == [__file__]
    assert 0 < boot.n_failed == boot.counts[fastlr.Status.COLLINEAR]
    for k in np.flatnonzero(boot.status == fastlr.Status.SEPARATED)[:5]:
        with pytest.warns(fastlr.SeparationWarning):
            assert_allclose(boot.coef[k], fastlr.logit(np.column_stack([X, rare]), y, weights=drawn[k]).coef)
    fastlr.save(boot, tmp_path / "boot.json")
    for each in (boot, fastlr.load(tmp_path / "boot.json")):
        assert_array_equal([each.conf_int()[3], each.conf_int(method="bca")[3]], [[-np.inf, np.inf]] * 2)
        assert_allclose(each.conf_int()[:3], np.nanquantile(boot.coef[:, :3], [0.025, 0.975], axis=0).T)
        assert each.summary()["std_err"][3] == np.inf


def test_quantiles_of_a_rare_event_are_the_binomials():
    with pytest.warns(fastlr.SeparationWarning, match="with one class"):
        boot = fastlr.logit("y ~ 1", data={"y": np.arange(100) < 2}).bootstrap(4000, 0)
    for level in (0.95, 0.6):
        assert_allclose(boot.conf_int(level)[0], logit(np.divide(stats.binom.interval(level, 100, 0.02), 100)))


def test_what_cannot_be_resampled_is_refused():
    with pytest.warns(fastlr.SeparationWarning):
        separated = fastlr.logit(X, X[:, 0] > 0)
    fit = fastlr.logit(X, y)
    for call, message in [
        (lambda: separated.bootstrap(10), "firth=True"),
        (lambda: fastlr.logit(X, y, groups=[GROUPS, np.arange(N)]).bootstrap(10), "one kind of cluster"),
        (lambda: fit.bootstrap(0), "resamples must be at least 1"),
        (lambda: fit.bootstrap(10**12), "too many"),
        (lambda: fit.bootstrap(10, seed=-1), "seed must be"),
        (lambda: fit.bootstrap(10).conf_int(method="wald"), "method must be"),
        (lambda: fit.bootstrap(10).conf_int(95), "level must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
