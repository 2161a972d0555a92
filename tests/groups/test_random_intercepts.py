"""Random intercepts against lme4, and against likelihoods that are worked out here by other means."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, logsumexp
from scipy.stats import chi2

from fastlr import CollinearityWarning, ConvergenceWarning, SeparationWarning, logit
from fastlr._machine import threads

GRID = np.linspace(-9, 9, 601)


def by_grid(theta, X, y, group, weights=1.0, offset=0.0, grid=GRID):
    """Minus the log-likelihood of one factor, by the trapezoid rule on a fixed grid."""
    margins = (X @ theta[:-1] + offset)[:, None] + theta[-1] * grid
    logs = np.zeros((group.max() + 1, grid.size))
    np.add.at(logs, group, np.reshape(weights, (-1, 1)) * (y[:, None] * margins - np.logaddexp(0, margins)))
    return -(logsumexp(logs - grid**2 / 2, axis=1) - logsumexp(-(grid**2) / 2)).sum()


def by_laplace(theta, X, y, codes, weights=1.0):
    """Minus the log-likelihood by Laplace's method, with dense matrices."""
    p = X.shape[1]
    Z = np.hstack([sd * (each[:, None] == np.unique(each)) for sd, each in zip(theta[p:], codes, strict=True)])
    modes = np.zeros(Z.shape[1])
    for _ in range(500):
        chances = expit(margins := X @ theta[:p] + Z @ modes)
        hessian = Z.T * (weights * chances * (1 - chances)) @ Z + np.eye(modes.size)
        step = np.linalg.solve(hessian, Z.T @ (weights * (y - chances)) - modes)
        if (size := np.abs(Z @ step).max()) < 1e-12:
            break
        modes += step / max(size, 1)
    loss = (weights * (np.logaddexp(0, margins) - y * margins)).sum()
    return loss + (modes @ modes + np.linalg.slogdet(hessian)[1]) / 2


def assert_optimal(fit, loss, errors=True):
    """The fit has the loss's value, is at its minimum, and has the errors that its Hessian gives."""
    theta = np.r_[fit.coef, list(fit.random_sd.values())]
    assert fit.converged
    assert -fit.log_likelihood == pytest.approx(loss(theta), abs=2e-3)
    steps = np.diag(np.r_[fit.std_err / 300, np.full(len(fit.random_sd), 2e-3)])
    gradient = np.array([loss(theta + a) - loss(theta - a) for a in steps]) / 2

    def second(a, b):
        return (loss(theta + a + b) - loss(theta + a - b) - loss(theta - a + b) + loss(theta - a - b)) / 4

    hessian = np.array(
        [[second(a, b) if errors or i == j else 0 for j, b in enumerate(steps)] for i, a in enumerate(steps)]
    )
    assert np.linalg.eigvalsh(hessian)[0] > 0
    assert gradient @ np.linalg.solve(hessian, gradient) < 1e-6
    if errors:
        assert_allclose(fit.std_err, (np.sqrt(np.linalg.inv(hessian).diagonal()) @ steps)[: fit.coef.size], rtol=3e-4)


@pytest.mark.parametrize(
    ("name", "formula", "nodes"),
    [
        ("laplace", "y ~ x + treated + (1 | worker)", 1),
        ("quadrature", "y ~ x + treated + (1 | worker)", None),
        ("crossed", "y ~ (1 | worker) + x + (1|firm) + treated + (1 | year)", None),
        ("nested", "y ~ x + treated + (1 | team/worker)", None),
        ("counts", "cbind(successes, trials - successes) ~ x + treated + offset(exposure) + (1|worker) + (1|firm)", 1),
    ],
)
def test_it_equals_glmer(panel, from_r, name, formula, nodes):
    fit, expected = logit(formula, data=panel, quadrature=nodes), from_r[name]
    assert_allclose(fit.coef, expected["coef"], atol=1e-4)
    assert_allclose(fit.std_err, expected["std_err"], rtol=1e-3)
    names = {":".join(reversed(name.split(":"))): sd for name, sd in expected["sd"].items()}
    assert fit.random_sd == pytest.approx(names, abs=1e-4)
    assert -1e-5 < fit.log_likelihood - expected["log_likelihood"] < 1e-3
    assert_allclose(fit.random_effects[next(iter(names))].estimates[:5], expected["first_effects"], atol=1e-3)
    assert_allclose(fit.predict(panel)[:5], expected["first_predictions"], atol=1e-4)
    assert fit.aic == pytest.approx(2 * (3 + len(names) - fit.log_likelihood))
    if name == "laplace":
        table = fit.variance_components()
        assert_allclose([table["low"], table["high"]], np.transpose(expected["intervals"]), rtol=1e-3)


def clustered(seed, groups, size, sd, intercept=0.0):
    random = np.random.default_rng(seed)
    group = np.arange(groups).repeat(size)
    x = random.normal(size=group.size)
    y = intercept + x + sd * random.normal(size=groups)[group] > random.logistic(size=group.size)
    return np.c_[np.ones(x.size), x], 1.0 * y, group


@pytest.mark.parametrize(("size", "sd", "intercept"), [(2, 3, 0), (3, 6, 0), (8, 1.5, -4), (40, 0.5, 1)])
def test_the_default_has_enough_nodes(size, sd, intercept):
    X, y, group = clustered(1, 400 // size + 30, size, sd, intercept)
    fit = logit(X[:, 1], y, random_effects=group)
    assert_optimal(fit, lambda theta: by_grid(theta, X, y, group))
    finest = logit(X[:, 1], y, random_effects=group, quadrature=256)
    assert_allclose(fit.coef, finest.coef, atol=1e-4 * fit.std_err.min())


@pytest.mark.parametrize("seed", range(12))
def test_lopsided_fits_are_optimal(seed):
    """Rare events, rare levels and uneven weights, with one factor or several."""
    random = np.random.default_rng(seed)
    codes = [(size ** random.random(150)).astype(int) for size in (30, 8, 4)[: 1 + seed % 3]]
    X, weights = np.c_[np.ones(150), random.standard_t(3, 150)], np.round(10 ** (random.random(150) * (seed % 2) * 3))
    margins = X @ [-2 * (seed % 4 == 0), 1] + sum(random.normal(size=30)[each] for each in codes) * (seed % 5) / 3
    y = 1.0 * (margins > random.logistic(size=150))
    fit = logit(X[:, 1], y, weights=weights, random_effects=codes, quadrature=1)
    assert_optimal(fit, lambda theta: by_laplace(theta, X, y, codes, weights), errors=seed < 3)


@pytest.mark.parametrize(("columns", "sd"), [(1, 0.05), (5, 1), (6, 3), (7, 0.3), (8, 1), (15, 1)])
def test_the_exact_hessian_of_one_factor_equals_differences_of_the_gradient(columns, sd):
    random, group = np.random.default_rng(columns), np.arange(300) // 10
    X, trials, offset = random.normal(size=(300, columns)), random.integers(1, 50, 300), random.normal(size=300)
    y = random.binomial(trials, expit(X[:, 0] + offset - 3 + sd * random.normal(size=30)[group]))
    fit = logit(X, y, trials=trials, offset=offset, random_effects=group, quadrature=1)._rows.fit
    state = fit.marginal.at(fit.state.x + 0.1, 1, fit.state)
    ahead, behind = (
        np.array([fit.marginal.at(state.x + step, 1, state).gradient for step in size * np.eye(columns + 2)])
        for size in (1e-5, -1e-5)
    )
    assert_allclose(fit.marginal.laplace_hessian(state), (ahead - behind) / 2e-5, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("factors", "nodes"), [(1, 1), (1, None), (2, None)])
def test_billions_of_trials_make_the_effects_a_normal_sample(factors, nodes):
    random, codes = np.random.default_rng(0), np.divmod(np.arange(96) // 2, 6)[:factors]
    effects, x = [random.normal(size=each.max() + 1) for each in codes], random.normal(size=96)
    trials = np.full(96, 10**9)
    y = random.binomial(trials, expit(x + sum(own[each] for own, each in zip(effects, codes, strict=True))))
    fit = logit(x, y, trials=trials, random_effects=list(codes), quadrature=nodes)
    assert fit.converged
    assert fit.coef[0] == pytest.approx(sum(map(np.mean, effects)), abs=1e-3)
    assert fit.std_err[0] ** 2 == pytest.approx(
        sum(sd**2 / own.size for sd, own in zip(fit.random_sd.values(), effects, strict=True)), rel=1e-3
    )
    if factors == 1:
        assert fit.random_sd["f0"] == pytest.approx(effects[0].std(), rel=1e-3)


def test_a_long_nesting_takes_a_sparse_factor():
    X, y, pupil = clustered(2, 200, 3, 1)
    codes = [pupil, pupil // 2, pupil // 8]
    y = np.where(np.random.default_rng(0).random(y.size) < 0.25, codes[1] % 2 * (codes[2] % 3 > 0), y)
    fit = logit(X[:, 1], y, random_effects=codes)
    assert not fit._rows.fit.state.elimination.shape.dense
    assert_optimal(fit, lambda theta: by_laplace(theta, X, y, codes), errors=False)


def test_a_variance_of_zero_is_a_result():
    X, y, group = clustered(0, 60, 6, 0)
    group = np.argsort(np.argsort(y, stable=True)) % 60  # every group has about the same share of events
    plain = logit(X[:, 1], y)
    for nodes in (None, 1):
        fit = logit(X[:, 1], y, random_effects={"g": group}, quadrature=nodes)
        assert fit.converged
        assert fit.random_sd == {"g": 0}
        assert not np.any(fit.random_effects["g"])
        assert_allclose([fit.coef, fit.std_err], [plain.coef, plain.std_err], rtol=1e-4)
        assert fit.lr_test(plain).p_value == pytest.approx(1, abs=1e-4)
    table = logit(X[:, 1], y, random_effects=group).variance_components(0.9)
    at_limit = minimize(lambda slopes: by_grid(np.r_[slopes, table["high"]], X, y, group), plain.coef).fun
    assert table["low"] == 0
    assert 2 * (at_limit + plain.log_likelihood) == pytest.approx(chi2.ppf(0.9, 1), abs=2e-3)


def test_weights_repeat_rows_within_their_group(panel):
    panel["w"] -= 1
    fit = logit(panel.x, panel.y, weights=panel.w, offset=panel.exposure, random_effects=panel.worker)
    repeated = logit("y ~ x + offset(exposure) + (1 | worker)", data=panel.loc[panel.index.repeat(panel.w)])
    assert_allclose([fit.coef, fit.std_err], [repeated.coef, repeated.std_err], rtol=1e-4)
    assert fit.log_likelihood == pytest.approx(repeated.log_likelihood, abs=2e-3)


def test_an_unseen_group_is_a_typical_one(panel):
    fit = logit("y ~ x + (1 | worker) + (1 | firm)", data=panel)
    new = pd.DataFrame({"x": 0.0, "worker": [3, 999, 999, np.nan], "firm": [2, 2, 999, 2]})
    worker, firm = fit.random_effects["worker"][3], fit.random_effects["firm"][2]
    assert_allclose(fit.predict(new, scale="link") - fit.coef[0], [worker + firm, firm, 0, np.nan], atol=1e-12)
    assert_allclose(fit.predict(), fit.predict(panel))


def test_collinear_and_separating_terms_are_named(panel):
    panel["twice"], panel["leak"], panel["late"] = 2 * panel.x, (panel.y == 1) & (panel.firm == 3), panel.x + 1e9
    with pytest.warns(CollinearityWarning, match="'twice'"), pytest.warns(SeparationWarning, match="leak"):
        fit = logit("y ~ x + twice + leak + (1 | worker)", data=panel)
    rest = logit("y ~ x + (1 | worker)", data=panel[~panel.leak])
    assert (fit.coef["leak[True]"], np.isnan(fit.coef["twice"])) == (np.inf, True)
    assert_allclose(
        [fit.coef[["Intercept", "x"]], fit.std_err[["Intercept", "x"]]], [rest.coef, rest.std_err], rtol=1e-4
    )
    assert_array_equal(fit.predict(panel[panel.leak]), 1)
    far = logit("y ~ late + (1 | worker)", data=panel[~panel.leak])
    assert_allclose([far.coef[1], far.std_err[1]], [rest.coef[1], rest.std_err[1]], rtol=1e-4)


def test_a_variance_that_grows_without_bound_does_not_converge():
    """Within each group, x orders the outcomes perfectly."""
    random, group = np.random.default_rng(0), np.arange(200) // 10
    x = random.normal(size=200)
    with pytest.warns(ConvergenceWarning, match="variance is huge"):
        logit(x, x > random.normal(size=20)[group], random_effects=group)


def test_a_huge_variance_is_integrated_precisely():
    random, group = np.random.default_rng(0), np.arange(400) // 10
    x = random.normal(size=400)
    y = x + 15 * random.normal(size=40)[group] > random.logistic(size=400)
    fit, X = logit(x, y, random_effects=group), np.column_stack([np.ones(400), x])
    assert fit.random_sd["f0"] > 20
    assert_optimal(fit, lambda theta: by_grid(theta, X, y, group, grid=np.linspace(-7, 7, 801)), errors=False)


def test_an_interval_far_above_the_estimate_has_enough_nodes():
    x, group = np.random.default_rng(0).normal(size=9), np.arange(9) // 3
    y, X = np.array([1, 1, 1, 0, 1, 0, 1, 0, 0]), np.column_stack([np.ones(9), x])
    fit = logit(x, y, random_effects=group)
    high = fit.variance_components()["high"][0]
    profile = minimize(lambda theta: by_grid(np.append(theta, high), X, y, group), np.asarray(fit.coef)).fun
    assert 2 * (profile + fit.log_likelihood) == pytest.approx(chi2.ppf(0.95, 1), abs=2e-3)


def test_labels_of_new_rows_match_in_any_type(panel):
    day = pd.to_datetime(panel.worker, unit="D").astype("datetime64[ns]")
    for forms in (
        [panel.worker, panel.worker.astype(str), panel.worker.astype(float)],
        [panel.worker / 10, (panel.worker / 10).astype(np.float32)],
        [day, day.dt.date, day.astype(str), day.to_numpy(), pl.Series(day.to_numpy())],
    ):
        for fitted in forms:
            fit = logit(panel[["x"]], panel.y, random_effects=fitted, quadrature=1)
            for new in forms:
                assert_allclose(fit.predict(panel[["x"]], groups=new), fit.predict())
    effects = logit("y ~ x + (1 | day:treated)", data=panel.assign(day=day)).random_effects["day:treated"]
    first = panel.treated[0]
    assert effects[day[0], first] == effects[day.to_numpy()[0], first] == effects[day[0].date(), first] != 0


def test_groups_of_new_rows_are_found_by_name(panel):
    fit = logit("y ~ x", data=panel, random_effects=["worker", "firm"])
    for groups in ([panel.firm, panel.worker], ["worker", "firm"], [panel.worker.to_numpy(), panel.firm.to_numpy()]):
        assert_allclose(fit.predict(panel, groups=groups), fit.predict())
    one = logit(panel[["x"]], panel.y, random_effects=panel.firm.map("firm {}".format))
    assert one.predict(panel[["x"]].to_numpy()[:1], groups=[f"firm {panel.firm[0]}"]) == pytest.approx(one.predict()[0])


@pytest.mark.parametrize(
    ("terms", "expected"),
    [(". + (1 | firm) - treated", ["Intercept", "x"]), ("(1 | firm) - 1 + x", ["x"]), ("x + (1 | firm) - 1", ["x"])],
)
def test_terms_can_be_removed_after_an_intercept(panel, terms, expected):
    assert logit(f"y ~ {terms}", data=panel[["y", "x", "treated", "firm"]]).terms == expected


def test_likelihood_ratios(panel):
    def fit(terms, **options):
        return logit(f"y ~ {terms}", data=panel, **options)

    larger, one = fit("x + (1 | worker) + (1 | year)"), fit("x + (1 | worker)", quadrature=1)
    statistic, df, p_value = larger.lr_test(one)
    assert (statistic, df) == (2 * (larger.log_likelihood - one.log_likelihood), 1)
    assert p_value == pytest.approx(chi2.sf(statistic, 1) / 2)
    statistic, df, p_value = one.lr_test(fit("(1 | worker)", quadrature=1))
    assert p_value == pytest.approx(chi2.sf(statistic, 1), rel=1e-9, abs=0)
    for terms, message in [("x + (1 | worker)", "quadrature=1"), ("x", "several"), ("x | firm", "larger one")]:
        with pytest.raises(ValueError, match=message):
            larger.lr_test(fit(terms))
    with pytest.raises(ValueError, match="not nested"):
        larger.lr_test(fit("x + (1 | firm)", quadrature=1))
    with pytest.raises(ValueError, match="the same quadrature"):
        fit("x + (1 | worker)").lr_test(fit("(1 | worker)", quadrature=2))


def test_results_do_not_depend_on_the_threads():
    X, y, group = clustered(3, 4_000, 10, 1)
    for codes in ([group], [group, np.arange(y.size) % 7]):
        fit = logit(X[:, 1], y, random_effects=codes)
        with threads.at_most(1):
            alone = logit(X[:, 1], y, random_effects=codes)
        assert_array_equal([fit.coef, fit.std_err], [alone.coef, alone.std_err])


def test_a_huge_crossing_is_refused():
    random = np.random.default_rng(0)
    with pytest.raises(ValueError, match="Use fixed effects"), warnings.catch_warnings(action="ignore"):
        logit(
            random.random(90_000),
            random.random(90_000) < 0.5,
            random_effects=list(random.integers(9000, size=(2, 90_000))),
        )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + (x | worker)", {}, "random slopes are not supported"),
        ("y ~ x + (1 + x || worker)", {}, "random slopes are not supported"),
        ("y ~ x + (1 | worker) | year", {}, "both fixed effects and random"),
        ("y ~ x + (1 | worker:year)", {}, "No level of 'worker:year' has both outcomes"),
        ("y ~ x + (1 | worker) + (1 | team:worker)", {}, "make the same groups"),
        ("y ~ x + (1 | same)", {}, "only one level"),
        ("y ~ I(y + 0) + (1 | worker)", {}, "separated"),
        ("y ~ x + (1 | worker)", {"groups": "team"}, "errors from the likelihood"),
        ("y ~ x + (1 | worker)", {"weights": "w", "weight_type": "sampling", "cov": "model"}, "sampling weights"),
        ("y ~ x + (1 | worker)", {"firth": True}, "firth"),
        ("y ~ x + (1 | worker)", {"quadrature": 257}, "from 1 to 256"),
        ("y ~ x + (1 | worker) + (1 | firm)", {"quadrature": 5}, "for one factor"),
        ("w ~ x + (1 | worker)", {}, "need two classes"),
    ],
)
def test_bad_input_is_named(panel, formula, options, message):
    with pytest.raises(ValueError, match=message):
        logit(formula, data=panel.assign(same=1), **options)
