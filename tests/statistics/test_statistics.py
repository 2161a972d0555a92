"""Against statsmodels, mpmath and plain optimisation, on generated data."""

import subprocess
import sys

import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, stats
from scipy.special import expit, log_expit, log_softmax, softmax

import fastlr
from tests.oracles.definitions import problem


def ones_first(X):
    return np.c_[np.ones(len(X)), X]


def penalised_loss(theta, X, y, weights=1.0, offset=0.0, firth=True):
    z = X @ theta + offset
    loss = -np.sum(weights * (y * log_expit(z) + (1 - y) * log_expit(-z)))
    return loss - firth * np.linalg.slogdet(X.T * (weights * expit(z) * expit(-z)) @ X)[1] / 2


def least_with(objective, start, j, value):
    rest = np.delete(start, j)
    return optimize.minimize(lambda t: objective(np.insert(t, j, value)), rest, jac="3-point", tol=1e-9).fun


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("rows", [200, 40_000])
def test_statsmodels(rows, intercept):
    _, X, y = problem(rows, 4)
    X, offset, groups = X + 1, np.sin(np.arange(rows)), np.arange(rows) % 37
    design = ones_first(X) if intercept else X
    model = sm.GLM(y, design, sm.families.Binomial(), offset=offset)
    fit, theirs = fastlr.logit(X, y, offset=offset, intercept=intercept), model.fit(tol=1e-13)
    assert_allclose(fit.coef, theirs.params, rtol=1e-7)
    assert_allclose(fit.cov, theirs.cov_params(), rtol=1e-6)
    assert_allclose([fit.log_likelihood, fit.aic, fit.bic], [theirs.llf, theirs.aic, theirs.bic_llf])
    assert_allclose(
        fit.null_deviance,
        theirs.null_deviance if intercept else 2 * penalised_loss(0 * fit.coef, X, y, 1, offset, False),
    )
    expected = theirs.get_prediction(design[:9], offset=offset[:9])
    assert_allclose(fit.predict(X[:9], offset[:9]), expected.predicted, rtol=1e-7)
    assert_allclose(fit.predict_interval(X[:9], offset[:9], 0.9), expected.conf_int(alpha=0.1), rtol=1e-6)
    k = design.shape[1]
    for options, robust, scale in [
        ({"cov": "HC0"}, {"cov_type": "HC0"}, 1),
        ({"cov": "HC1"}, {"cov_type": "HC0"}, rows / (rows - k)),
        (
            {"cov": "cluster", "groups": groups},
            {"cov_type": "cluster", "cov_kwds": {"groups": groups}},
            (rows - k) / (rows - 1),
        ),
    ]:
        ours = fastlr.logit(X, y, offset=offset, intercept=intercept, **options)
        assert_allclose(ours.cov, model.fit(tol=1e-13, **robust).cov_params() * scale, rtol=1e-6, atol=1e-12)


def test_multinomial_as_statsmodels(frame):
    X, y = frame[["x", "age"]].to_numpy(), frame["three"].to_numpy()
    model = sm.MNLogit(y, ones_first(X))
    fit, theirs = fastlr.logit(X, y), model.fit(disp=False, tol=1e-12)
    assert_allclose([fit.coef, fit.std_err], [theirs.params.T, theirs.bse.T], rtol=1e-7)
    assert_allclose(fit.cov.reshape(6, 6), theirs.cov_params(), rtol=1e-6)
    assert_allclose(fit.predict(X), theirs.predict(), rtol=1e-7)
    assert_allclose(fit.null_deviance, -2 * theirs.llnull)
    effects, expected = fit.marginal_effects(), theirs.get_margeff()
    assert_allclose(effects["effect"], expected.margeff.T.ravel(), rtol=1e-6)
    assert_allclose(effects["std_err"], expected.margeff_se.T.ravel(), rtol=1e-5)
    robust = model.fit(disp=False, tol=1e-12, cov_type="HC0")
    assert_allclose(fastlr.logit(X, y, cov="HC0").std_err, robust.bse.T, rtol=1e-6)

    def log_odds(theta):
        chances = softmax(np.r_[0, theta.reshape(2, 3) @ np.r_[1, X[0]]])
        return np.log(chances / (1 - chances))

    jacobian = optimize.approx_fprime(fit.coef.ravel(), log_odds, 1e-8)
    reach = stats.norm.isf(0.025) * np.sqrt(np.diag(jacobian @ theirs.cov_params() @ jacobian.T))
    assert_allclose(
        fit.predict_interval(X[:1])[0], expit(log_odds(fit.coef)[:, None] + np.c_[-reach, reach]), rtol=1e-5
    )

    def loss(theta):
        return -log_softmax(np.c_[np.zeros(400), ones_first(X) @ theta.reshape(2, 3).T], 1)[np.arange(400), y].sum()

    for limit in fit.conf_int(method="profile")[1, 1]:
        rise = least_with(loss, fit.coef.ravel(), 4, limit) + fit.log_likelihood
        assert_allclose(2 * rise, stats.chi2.isf(0.05, 1), rtol=1e-6)


@pytest.mark.parametrize("response", ["y", "three"])
@pytest.mark.parametrize("cov", ["model", "HC1", "cluster"])
def test_weights_repeat_rows(frame, cov, response):
    frame.loc[frame.clinic < 3, "count"] = 0
    options = {"cov": cov, "groups": "clinic" if cov == "cluster" else None, "weight_type": "frequency"}
    weighted = fastlr.logit(f"{response} ~ x + town", data=frame, weights="count", **options)
    repeated = fastlr.logit(f"{response} ~ x + town", data=frame.loc[frame.index.repeat(frame["count"])], **options)
    for name in ("coef", "std_err", "n_obs", "bic", "deviance", "null_deviance"):
        assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-7, err_msg=name)
    assert_allclose(weighted.marginal_effects()["std_err"], repeated.marginal_effects()["std_err"], rtol=1e-7)


def test_trials(frame):
    trials = frame["count"].to_numpy() + 2
    y = np.random.default_rng(0).binomial(trials, expit(frame.x))
    model = sm.GLM(np.c_[y, trials - y], ones_first(frame.x), sm.families.Binomial())
    fit, theirs = fastlr.logit(frame.x, y, trials=trials), model.fit(tol=1e-13)
    assert_allclose([fit.coef, fit.std_err], [theirs.params, theirs.bse], rtol=1e-7)
    assert_allclose(
        [fit.log_likelihood, fit.deviance, fit.null_deviance], [theirs.llf, theirs.deviance, theirs.null_deviance]
    )
    scores = (y - trials * fit.predict(frame.x))[:, None] * ones_first(frame.x)
    assert_allclose(fastlr.logit(frame.x, y, trials=trials, cov="HC0").cov, fit.cov @ scores.T @ scores @ fit.cov)
    assert_allclose(fastlr.logit("cbind(s, t - s) ~ x", data=frame.assign(s=y, t=trials)).coef, fit.coef)


@pytest.mark.parametrize("firth", [False, True])
def test_profiles_by_their_definition(route, firth):
    _, X, y = problem(40, 2)
    weights, offset = np.arange(40) % 3, np.cos(np.arange(40))
    fit = fastlr.logit(X, y, weights=weights, offset=offset, firth=firth)

    def objective(theta):
        return penalised_loss(theta, ones_first(X), y, weights, offset, firth)

    best = optimize.minimize(objective, np.zeros(3), jac="3-point", tol=1e-10)
    assert_allclose(fit.coef, best.x, atol=1e-6)
    assert_allclose(fit.penalised_log_likelihood, -best.fun)
    for j, limits in enumerate(fit.conf_int(0.9, "profile")):
        rises = [2 * (least_with(objective, best.x, j, value) - best.fun) for value in [*limits, 0]]
        assert_allclose(rises, [*[stats.chi2.isf(0.1, 1)] * 2, fit.profile_statistics()[j]], rtol=1e-6)
    smaller = fastlr.logit(X[:, 1:], y, weights=weights, offset=offset, firth=firth)
    assert_allclose(fit.lr_test(smaller).statistic, fit.profile_statistics()[1], rtol=1e-6)


def test_firth_reports_one_test_everywhere(tmp_path):
    _, X, y = problem(40, 2)
    fit = fastlr.logit(X, y, firth=True)
    fastlr.save(fit, tmp_path / "fit.json")
    loaded, table = fastlr.load(tmp_path / "fit.json"), fastlr.logit(X, y, firth=True).summary()
    for each in (fit, loaded):
        assert_allclose([each.p_value, np.exp(each.log_p_value)], [stats.chi2.sf(fit.profile_statistics(), 1)] * 2)
        assert_array_equal([each.p_value, *each.conf_int().T], [table["p_value"], table["low"], table["high"]])
        assert str(each.summary()) == str(table)
    with pytest.warns(UserWarning, match="no profile intervals at level=0.9"):
        assert_array_equal(loaded.conf_int(0.9), fit.conf_int(0.9, "wald"))


@given(st.lists(st.integers(0, 30), min_size=4, max_size=4))
def test_firth_adds_a_half_to_each_cell(cells):
    a, b, c, d = np.add(cells, [1, 0, 0, 1])
    fit = fastlr.logit([[0], [0], [1], [1]], [0, 1, 0, 1], weights=[a, b, c, d], firth=True)
    assert_allclose(np.cumsum(fit.coef), np.log([(b + 0.5) / (a + 0.5), (d + 0.5) / (c + 0.5)]), atol=1e-7)


@given(st.integers(0, 2**20), st.integers(8, 90), st.integers(1, 7), st.sampled_from([0.5, 3, 50]))
def test_firth_solves_its_score_equations(seed, n, p, signal):
    random = np.random.default_rng(seed)
    X = random.standard_t(3, (n, p))
    y = np.r_[0, 1, X[2:] @ random.normal(size=p) * signal > random.logistic(size=n - 2)]
    fit = fastlr.logit(X, y, firth=True)
    design, chance = ones_first(X), fit.predict(X)
    leverage = chance * (1 - chance) * np.einsum("ij,jk,ik->i", design, fit.cov, design)
    assert_allclose((y - chance + leverage * (0.5 - chance)) @ design * fit.std_err, 0, atol=1e-6)
    assert np.isfinite(fit.conf_int(method="profile")).all()


def test_shifted_columns_keep_their_digits():
    _, X, y = problem(300, 2)
    X = np.round(X * 64)
    near, far = (fastlr.logit(np.add(X, [shift, 0]), y, cov="HC0") for shift in (0, 1.7e9))
    assert_allclose(far.std_err[1:], near.std_err[1:], rtol=1e-7)
    assert_allclose(far.predict_interval(np.add(X, [1.7e9, 0])), near.predict_interval(X), rtol=1e-6)
    assert_allclose(far.marginal_effects()["std_err"], near.marginal_effects()["std_err"], rtol=1e-6)
    near, far = (fastlr.logit(np.add(X, [shift, 0]), y, firth=True).conf_int(method="profile") for shift in (0, 1.7e9))
    assert_allclose(far[1:], near[1:], rtol=1e-6)


@pytest.mark.parametrize("weight", [10, 1e4])
def test_small_p_values(weight):
    _, X, y = problem(500, 1)
    fit = fastlr.logit(X, y, weights=np.full(500, weight))
    exact = mpmath.erfc(abs(fit.z[1]) / mpmath.sqrt(2))
    assert exact < 1e-30
    assert_allclose([fit.p_value[1], fit.log_p_value[1]], [float(exact), float(mpmath.log(exact))], rtol=1e-10)
    assert mpmath.nstr(exact, 2, strip_zeros=False) in str(fit.summary())


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, np.float32, np.int16, sparse.csr_array, sparse.csc_matrix, np.ndarray.tolist]
)
def test_layouts(convert):
    _, X, y = problem(300, 3)
    X = np.round(X * 3)
    fit, expected = (fastlr.logit(given, y, cov="HC0") for given in (convert(X), X))
    assert_allclose(fit.cov, expected.cov, rtol=1e-7)
    assert_allclose(fit.predict_interval(convert(X)), expected.predict_interval(X), rtol=1e-7)


def test_small_inputs_may_change_afterwards():
    _, X, y = problem(300, 3)
    weights, offset = np.ones(300), np.zeros(300)
    fit, twin = fastlr.logit(X, y, weights=weights, offset=offset), fastlr.logit(X.copy(), y.copy())
    X[:], y[:], weights[:], offset[:], fit.coef[:] = 1, 1, 2, 3, 0
    assert_allclose(fit.conf_int(method="profile"), twin.conf_int(method="profile"))
    assert_allclose(fit.null_deviance, twin.null_deviance)


def test_a_changed_large_X_is_reported():
    _, X, y = problem(50_000, 3)
    fit = fastlr.logit(X, y)
    before = str(fit.summary())
    fit.marginal_effects()
    X[:, 1] *= 2
    assert str(fit.summary()) == before
    with pytest.raises(RuntimeError, match="X has changed"):
        fit.marginal_effects()


def test_threads_do_not_change_results():
    _, X, y = problem(100_000, 6)
    threads, found = fastlr.get_num_threads(), []
    try:
        for count in (1, 3):
            fastlr.set_num_threads(count)
            found.append(fastlr.logit(X, y, cov="cluster", groups=np.arange(100_000) % 99).cov)
    finally:
        fastlr.set_num_threads(threads)
    assert_array_equal(*found)


def test_arrays_import_nothing_heavy():
    script = (
        "import sys, fastlr; str(fastlr.logit([[1], [2], [3], [4]], [0, 1, 0, 1]).summary());"
        "print({'sklearn', 'pandas', 'scipy.stats', 'formulaic', 'narwhals'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


X4, Y4 = [[1.0], [2], [3], [4]], [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": [[1], [np.nan], [3], [4]]}, "NaN at row 1, column 0"),
        ({"X": [[1], [np.inf], [3], [4]], "firth": True}, "infinity at row 1, column 0"),
        ({"X": sparse.eye_array(4, 10**6)}, "1,000,000 columns"),
        ({"y": [1, 1, 1, 1]}, "only one class"),
        ({"y": [0, 1, 0]}, "4 rows and 3 labels"),
        ({"y": [0.2, 0.5, 0, 1]}, "trials"),
        ({"y": [0.2, 0.5, 0, 1], "trials": 10}, r"y \* trials"),
        ({"y": [0, 3, 0, 1], "trials": 2}, "y is 3 at position 1, but trials is 2"),
        ({"y": [0, 1, 2, 1], "firth": True}, "two classes"),
        ({"weights": [1, 0, 1, 0]}, "only one class with any weight"),
        ({"weights": [1, -1, 1, 1]}, "Negative"),
        ({"offset": [1, 2]}, "offset has shape"),
        ({"cov": "HC2"}, "cov must be one of"),
        ({"cov": "cluster"}, "needs groups"),
        ({"groups": [1, 1, 2, 2], "cov": "model"}, "cov='cluster'"),
        ({"cov": "cluster", "groups": [1, 1, 2]}, "groups has 3 labels"),
        ({"cov": "cluster", "groups": ["a", None, "b", "b"]}, "groups has a missing value"),
        ({"cov": "cluster", "groups": [1, 1, 1, 1]}, "only one cluster"),
        ({"cov": "HC0", "firth": True}, "Fisher"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        fastlr.logit(**{"X": X4, "y": Y4} | arguments)


def test_bad_requests(frame):
    fit, smaller = (fastlr.logit(formula, data=frame) for formula in ("y ~ age + smokes", "y ~ x"))
    for call, message in [
        (lambda: fit.conf_int(95), "between 0 and 1"),
        (lambda: fit.conf_int(method="exact"), "method must be"),
        (lambda: fit.predict(np.ones((2, 5))), "X has 5 columns"),
        (lambda: smaller.lr_test(fit), "on the larger"),
        (lambda: fit.lr_test(smaller), "not nested"),
        (lambda: fit.lr_test(fastlr.logit("y ~ age", data=frame[1:])), "same rows"),
        (lambda: fastlr.logit(X4, Y4, cov="HC0").conf_int(method="profile"), "trusts the likelihood"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
