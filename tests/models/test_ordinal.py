"""`ordinal_logit`, against R and against its likelihood in many digits."""

import warnings

import mpmath as mp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.special import expit, logit

import fastlr
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._models import ordinal
from fastlr._solvers import plan
from tests.oracles.likelihoods import level_probabilities, ordinal_fit

FORMULA = "rating ~ x + g"
NAMES = ["poor", "fair", "good", "fine", "best"]


def design(d):
    return np.column_stack([d.x, d.g == "b", d.g == "c"])


def parameters(fit):
    return np.append(fit.coef, fit.thresholds)


def errors(fit):
    return np.append(fit.std_err, fit.threshold_std_err)


def assert_optimal(fit, X, y, rtol=1e-6, **rows):
    value, step, std_err = ordinal_fit(X, y, fit.coef.tolist(), fit.thresholds.tolist(), **rows)
    assert fit.converged
    assert_allclose(step / std_err, 0, atol=rtol)
    assert_allclose(errors(fit), std_err, rtol=10 * rtol)
    assert_allclose(fit.log_likelihood, value, rtol=1e-9)


R_CASES = {
    "ordinal": {},
    "ordinal_counted": {"weights": "count"},
    "ordinal_offset": {"offset": "shift"},
    "ordinal_HC0": {"cov": "HC0"},
    "ordinal_HC1": {"cov": "HC1"},
    "ordinal_cluster": {"groups": "firm"},
    "ordinal_two_way": {"groups": ["firm", "year"]},
    "ordinal_strata": {"weights": "w", "strata": "stratum"},
}


@pytest.mark.parametrize("name", R_CASES)
def test_against_clm(d, from_r, route, name):
    fit, theirs = fastlr.ordinal_logit(FORMULA, data=d, **R_CASES[name]), from_r[name]
    assert fit.terms == ["x", "g[b]", "g[c]"]
    assert_allclose(parameters(fit), np.roll(theirs["coef"], 3), rtol=1e-7)
    assert_allclose(errors(fit), np.roll(np.sqrt(np.diag(theirs["cov"])), 3), rtol=1e-7)
    assert_allclose(fit.cov, np.array(theirs["cov"])[4:, 4:], rtol=1e-6)
    for figure in {"log_likelihood", "aic", "null_deviance"} & theirs.keys() if name != "ordinal_strata" else ():
        assert_allclose(getattr(fit, figure), theirs[figure], rtol=1e-9)


def test_predictions_and_tests_against_clm(d, from_r):
    fit, theirs = fastlr.ordinal_logit(FORMULA, data=d), from_r["ordinal"]
    new = pd.DataFrame({"x": [-2, 0, 3], "g": ["a", "b", "c"]})
    assert_allclose(fit.predict(new), theirs["predicted"]["fit"], rtol=1e-7)
    limits = np.stack([theirs["predicted"]["lwr"], theirs["predicted"]["upr"]], axis=-1)
    assert_allclose(fit.predict_interval(new), limits, rtol=1e-6)
    assert_allclose(fit.predict(new, scale="link"), design(new) @ fit.coef)
    assert_allclose(fit.anova()["statistic"], theirs["dropped"], rtol=1e-7)
    assert_allclose(fit.lr_test(fastlr.ordinal_logit("rating ~ x", data=d))[:2], [theirs["dropped"][1], 2], rtol=1e-7)
    assert_allclose((fit.residuals() ** 2).sum(), fit.deviance)
    assert fit.thresholds["2|3"] == fit.summary()["coef"][4]
    for limit in fit.conf_int(method="profile")[0]:
        held = fastlr.ordinal_logit("rating ~ g", data=d, offset=limit * d.x)
        assert_allclose(held.deviance - fit.deviance, 3.841459, rtol=1e-5)


def test_two_levels_are_logit(d, route):
    ours, plain = (call("event ~ x + g", data=d, groups="firm") for call in (fastlr.ordinal_logit, fastlr.logit))
    assert_allclose(parameters(ours), np.roll(plain.coef, -1) * [1, 1, 1, -1], rtol=1e-9)
    assert_allclose(errors(ours), np.roll(plain.std_err, -1), rtol=1e-8)
    assert_allclose(ours.predict_interval(d), plain.predict_interval(d), rtol=1e-8)
    assert_allclose(ours.marginal_effects()["std_err"], plain.marginal_effects()["std_err"], rtol=1e-8)
    assert_allclose(ours.margins("g")["estimate"], plain.margins("g")["estimate"], rtol=1e-8)


def test_every_ordered_type_gives_the_same_fit(d):
    X, text = design(d), np.array(NAMES)[d.rating - 1]
    expected, ordered = parameters(fastlr.ordinal_logit(X, d.rating)), pd.Categorical(text, ["none", *NAMES], True)
    enum, shuffled = pl.Series(text, dtype=pl.Enum(NAMES)), pd.Categorical(d.rating, [3, 1, 5, 2, 4])
    for y in (ordered, pd.Series(ordered), enum, pa.array(ordered), shuffled, d.rating / 7, d.rating.tolist()):
        assert_allclose(parameters(fastlr.ordinal_logit(X, y)), expected)
        assert_allclose(parameters(fastlr.ordinal_logit("y ~ x + g", data={"y": y, "x": d.x, "g": d.g})), expected)
    listed = fastlr.ordinal_logit("C(y, levels=NAMES) ~ x + g", data=d.assign(y=text))
    assert_allclose(parameters(listed), expected)
    assert listed.classes.tolist() == NAMES
    assert fastlr.ordinal_logit("y ~ x", data=d.assign(y=d.rating / 2)).classes.tolist() == [0.5, 1, 1.5, 2, 2.5]
    for form in (np.asfortranarray(X), sparse.csr_array(X), sparse.csc_array(X), pl.DataFrame(X), d[["x", "g"]]):
        assert_allclose(parameters(fastlr.ordinal_logit(form, d.rating)), expected)
    assert "ordinal_logit" in str(fastlr.logit(X, enum).summary())
    assert "ordinal_logit" in str(fastlr.logit("y ~ x", data=d.assign(y=ordered)).summary())
    assert "ordinal_logit" not in str(fastlr.logit(X, text).summary())


def test_bad_input_is_refused(d):
    X, text = design(d), np.array(NAMES)[d.rating - 1]
    for y in (text, pd.Series(text), pd.Categorical(text, NAMES), pl.Series(text, dtype=pl.Categorical)):
        with pytest.raises(ValueError, match="text with no order"):
            fastlr.ordinal_logit(X, y)
        with pytest.raises(ValueError, match="text with no order"):
            fastlr.ordinal_logit("y ~ x", data={"y": y, "x": d.x})
    for message, arguments, options in [
        ("only one class", (X, np.ones(len(d))), {}),
        ("NaN", (X, d.rating.where(d.x > 0)), {}),
        ("NaN", (np.where(X > 2, np.nan, X), d.rating), {}),
        ("not counts", (X, d[["rating", "count"]]), {}),
        ("level 3 of y has under", (X, d.rating), {"weights": np.where(d.rating == 3, 1e-14, 1)}),
        ("takes no", ("rating ~ x + (1 | firm)",), {"data": d}),
        ("thresholds", ("rating ~ 0 + x",), {"data": d}),
        ("cov must be", (X, d.rating), {"cov": "HC3"}),
    ]:
        with pytest.raises(ValueError, match=message):
            fastlr.ordinal_logit(*arguments, **options)


@pytest.mark.parametrize("level", [1, 3, 5])
def test_a_level_without_weight_is_left_out(d, level):
    kept = d.rating != level
    fit = fastlr.ordinal_logit(design(d), d.rating, weights=kept * 1.0, offset=d["shift"], groups=d.firm)
    expected = fastlr.ordinal_logit(FORMULA, data=d[kept], offset="shift", groups="firm")
    assert level not in fit.classes
    assert_allclose([parameters(fit), errors(fit)], [parameters(expected), errors(expected)])
    assert_allclose(fit.predict(), expected.predict())


@pytest.mark.parametrize("seed", range(12))
def test_lopsided_problems_reach_the_optimum(seed):
    """Rare levels, weights over many orders of magnitude, wide offsets, outliers and columns far from zero."""
    random, n, levels = np.random.default_rng(seed), 40, 3 + seed % 4
    X, offset = random.standard_t(2, (n, 2)), random.normal(size=n) * 6 if seed % 3 == 0 else None
    y = np.append(
        np.tile(np.arange(levels), 3), random.choice(levels, n - 3 * levels, p=random.dirichlet([0.2] * levels))
    )
    X = X * 10.0 ** random.integers(-4, 5, 2) + [0, 1e3 * (seed % 2)] * np.array([0, 1])
    weights = 10 ** random.uniform(-3, 3, n) if seed % 4 else np.where(y == 1, 2e-9, 1.0)
    assert_optimal(
        fastlr.ordinal_logit(X, y, weights=weights, offset=offset, cov="model"),
        X,
        y,
        1e-5,
        weights=weights,
        offset=offset,
    )


def test_far_tails_keep_their_digits(d, route):
    X, y = d.x.to_numpy()[:40, None].copy(), d.rating.to_numpy()[:40] - 1
    X[0], y[0] = 300, 4
    fit = fastlr.ordinal_logit(X, y)
    assert_optimal(fit, X, y)
    for x in (-200.0, 200.0):
        with mp.workdps(400):
            at_most = [0, *(1 / (1 + mp.exp(x * mp.mpf(fit.coef[0]) - each)) for each in fit.thresholds.tolist()), 1]
            assert_allclose(fit.predict([[x]])[0], np.diff(at_most).astype(float), rtol=1e-10)
    offset = np.where(np.arange(40) == 1, 600.0, 0)  # a row that is far from its level
    y[1] = 2
    assert_optimal(fastlr.ordinal_logit(X, y, offset=offset), X, y, offset=offset)


def test_a_step_that_crosses_thresholds_is_cut(monkeypatch):
    def sweep(*arguments):
        losses.append((found := original(*arguments))[0])
        return found

    random, losses, original = np.random.default_rng(0), [], ordinal.Ordinal.sweep
    monkeypatch.setattr(ordinal.Ordinal, "sweep", sweep)
    X, offset = random.normal(size=(40, 1)), random.normal(size=40) * 8
    y = np.append(random.choice([0, 2], 39), 1)
    data = LocalData(Design(X), y * 1.0, family=ordinal.Ordinal(3), intercept=True)
    assert data.evaluate(np.array([[0, 1.0, 1.5]])).loss == np.inf
    for seed in range(20):
        losses.clear()
        weights = 10 ** np.random.default_rng(seed).uniform(-3, 3, 40)
        fit = fastlr.ordinal_logit(X, y, offset=offset, weights=weights, cov="model")
        if np.inf in losses:
            return assert_optimal(fit, X, y, weights=weights, offset=offset)
    return pytest.fail("no step crossed")


def test_nearly_collinear_columns_keep_their_errors(d):
    X = np.vander(2000 + 5 * d.x, 4)[:, :3]
    raw, centred = fastlr.ordinal_logit(X, d.rating), fastlr.ordinal_logit(np.vander(5 * d.x, 4)[:, :3], d.rating)
    assert_allclose(
        [raw.coef[0], raw.std_err[0], raw.deviance], [centred.coef[0], centred.std_err[0], centred.deviance], rtol=1e-5
    )


def test_collinear_terms_are_named(d, route):
    with pytest.warns(fastlr.CollinearityWarning, match="'z' is a combination of the intercept and column 'x'"):
        fit = fastlr.ordinal_logit("rating ~ x + z + g", data=(d := d.assign(z=3 - 2 * d.x)), cov="HC1")
    plain = fastlr.ordinal_logit(FORMULA, data=d, cov="HC1")
    assert_allclose([parameters(fit), errors(fit)], np.insert([parameters(plain), errors(plain)], 1, np.nan, axis=1))
    assert_allclose(fit.predict(d), plain.predict(d))
    assert np.isnan(fit.predict(d.assign(z=100))).all()
    assert_allclose(fit.margins("g")["std_err"], plain.margins("g")["std_err"])


@pytest.mark.parametrize("options", [{}, {"offset": "shift", "weights": "w", "groups": "firm"}])
def test_a_separated_level_of_a_term_leaves_the_rest_at_their_limit(d, route, options):
    d = d.assign(rare=(d.rating == 5) & (d.year < 4))
    with pytest.warns(fastlr.SeparationWarning, match=r"column 'rare\[True\]'"):
        fit = fastlr.ordinal_logit("rating ~ x + g + rare", data=d, **options)
    rest = fastlr.ordinal_logit(FORMULA, data=d[~d.rare], **options)
    assert (fit.converged, fit.n_separated, fit.infinite_terms) == (True, d.rare.sum(), ["rare[True]"])
    assert_allclose(parameters(fit), np.insert(parameters(rest), 3, np.inf), rtol=1e-7)
    assert_allclose(errors(fit), np.insert(errors(rest), 3, np.nan), rtol=1e-6)
    assert_allclose(fit.predict(d)[~d.rare], rest.predict(), rtol=1e-6)
    assert_array_equal(fit.predict(d)[d.rare], np.eye(5)[[4] * d.rare.sum()])
    assert_allclose(fit.predict_interval(d[~d.rare]), rest.predict_interval(), rtol=1e-6)
    assert_allclose(fit.margins("rare")["estimate"][1::2], np.eye(5)[4])


def test_a_term_that_splits_the_levels_makes_thresholds_infinite(d):
    """The limit is two fits that share a slope: one to the levels on each side."""
    d = d.assign(high=1.0 * (d.rating > 2))
    with pytest.warns(fastlr.SeparationWarning, match="'high'"):
        fit = fastlr.ordinal_logit("rating ~ x + high", data=d)

    def chances(theta):
        parts = [
            level_probabilities(d[["x"]].to_numpy(), theta[:1], own)
            for own in (theta[1:2], theta[2] + np.array([0, np.exp(theta[3])]))
        ]
        return np.hstack(parts) * (d.high.to_numpy()[:, None] == [0, 0, 1, 1, 1])

    best = optimize.minimize(
        lambda t: -np.log(chances(t)[d.index, d.rating - 1]).sum(), np.zeros(4), jac="3-point", tol=1e-9
    )
    assert_allclose(parameters(fit), [best.x[0], np.inf, best.x[1], np.inf, np.inf, np.inf], rtol=1e-6)
    assert_allclose(fit.log_likelihood, -best.fun)
    assert_allclose(fit.predict(d), chances(best.x), atol=1e-6)
    assert np.isnan(fit.predict(d.assign(high=0.5))).any(axis=1).all()


@pytest.mark.parametrize("seed", range(30))
def test_separation_is_found_exactly_when_a_linear_program_finds_it(seed):
    random, n = np.random.default_rng(seed), 12
    X = np.column_stack([random.normal(size=n).round(1), np.arange(n) < 2])
    y = np.argsort(np.argsort(3 * X[:, 0] + random.logistic(size=n) * (seed % 3))) * 3 // n
    sides = [np.c_[X, np.eye(2)[(y - up).clip(0, 1)]][y != 2 * (1 - up)] * (2 * up - 1) for up in (0, 1)]
    gain = -optimize.linprog(-(A := np.vstack(sides)).sum(axis=0), -A, np.zeros(len(A)), bounds=(-1, 1)).fun
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = fastlr.ordinal_logit(X, y, weights=10 ** random.uniform(-2, 2, n) if seed % 2 else None, cov="model")
    assert [each.category for each in caught] == [fastlr.SeparationWarning] * int(gain > 1e-9)
    assert fit.converged
    assert_allclose((fit.residuals() ** 2).sum(), fit.deviance, atol=1e-8)
    assert_allclose(fit.predict(X), fit.predict())


@pytest.mark.parametrize("options", [{}, {"groups": "firm"}])
def test_many_levels_have_the_errors_of_the_whole_covariance(d, monkeypatch, options):
    d = d.assign(y=d.x + np.random.default_rng(0).logistic(size=len(d)))
    fit = fastlr.ordinal_logit("y ~ x + g", data=d, **options)
    with pytest.raises(TypeError, match="over 200 levels"):
        fit.margins("g")
    assert fit._estimate.root.shape[1] < 10
    intervals = fit.predict_interval(d[:3])
    monkeypatch.setattr(ordinal, "MOST_DENSE_LEVELS", 1000)
    whole = fastlr.ordinal_logit("y ~ x + g", data=d, **options)
    assert_allclose(fit.cov, whole.cov, rtol=1e-8)
    assert_allclose(fit.threshold_std_err, whole.threshold_std_err * (np.nan if options else 1), rtol=1e-8)
    assert_allclose(intervals, whole.predict_interval(d[:3]) * (np.nan if options else 1), rtol=1e-7)


def test_a_level_for_each_of_many_rows():
    random, n = np.random.default_rng(1), 20_000
    X = random.normal(size=(n, 2))
    y = X @ [1, -0.5] + random.logistic(size=n)
    fit, ranks = fastlr.ordinal_logit(X, y), np.argsort(np.argsort(y))
    edges = np.concatenate([[-np.inf], fit.thresholds, [np.inf]])
    low, high = (expit(edges[ranks + k] - X @ fit.coef) for k in (0, 1))
    assert fit.converged
    assert_allclose(X.T @ (low + high - 1), 0, atol=1e-6)  # the slopes' scores
    assert_allclose(fit.log_likelihood, np.log(high - low).sum())
    assert_allclose(fit.std_err, fastlr.ordinal_logit(X, ranks // 200).std_err, rtol=1e-3)
    with pytest.raises(ValueError, match="separated: column 2 predicts"):
        fastlr.ordinal_logit(np.c_[X, ranks == 0], y)


def test_results_do_not_depend_on_the_threads():
    random, found, threads = np.random.default_rng(2), [], fastlr.get_num_threads()
    X = random.normal(size=(120_000, 9))
    y = np.digitize(X[:, 0] + random.logistic(size=len(X)), [-2, 0, 1])
    for count in (1, 3):
        fastlr.set_num_threads(count)
        fits = fastlr.ordinal_logit(X, y), fastlr.ordinal_logit(X[:9000], y[:9000])
        found.append([[parameters(fit), errors(fit)] for fit in fits])
    fastlr.set_num_threads(threads)
    assert_array_equal(*found)
    low, high = (expit(np.r_[-np.inf, fits[0].thresholds, np.inf][y + k] - X @ fits[0].coef) for k in (0, 1))
    assert_allclose(X.T @ (low + high - 1), 0, atol=1e-7)


def jacobian(function, at):
    return np.stack([(function(at + step) - function(at - step)) / 2e-5 for step in 1e-5 * np.eye(at.size)], axis=-1)


@pytest.mark.parametrize("name", ["ordinal_offset", "ordinal_counted", "ordinal_cluster"])
def test_margins_and_effects_by_the_delta_method(d, from_r, name):
    fit, cov = fastlr.ordinal_logit(FORMULA, data=d, **R_CASES[name]), np.roll(from_r[name]["cov"], 3, (0, 1))
    weights, offset = (d["count"] if "counted" in name else None), d["shift"].to_numpy() * ("offset" in name)

    def mean(theta, **values):
        return np.average(level_probabilities(design(d.assign(**values)), theta[:3], theta[3:], offset), 0, weights)

    def effects(theta):
        slope = (mean(theta, x=d.x + 1e-4) - mean(theta, x=d.x - 1e-4)) / 2e-4
        return np.column_stack([slope, *(mean(theta, g=g) - mean(theta, g="a") for g in "bc")]).ravel()

    def risks(theta):
        return np.column_stack([mean(theta, g=g, x=1) for g in "abc"]).ravel()

    for table, column, function in (
        (fit.marginal_effects(), "effect", effects),
        (fit.margins("g", at={"x": 1}), "estimate", risks),
    ):
        slopes = jacobian(function, parameters(fit))
        assert table["class"].tolist() == np.repeat(fit.classes, 3).tolist()
        assert_allclose(table[column], function(parameters(fit)), rtol=1e-6)
        assert_allclose(table["std_err"], np.sqrt(np.diag(slopes @ cov @ slopes.T)), rtol=1e-4)
    by_level = risks(parameters(fit)).reshape(5, 3)
    ratios = fit.margins("g", at={"x": 1}, compare="odds_ratio")["estimate"]
    assert_allclose(ratios, np.exp(logit(by_level[:, 1:]) - logit(by_level[:, :1])).ravel())


@pytest.mark.parametrize(("term", "free"), [(None, [0, 1, 2]), ("g", [1, 2])])
def test_the_score_test_of_proportional_odds(d, term, free):
    X, fit = design(d), fastlr.ordinal_logit(FORMULA, data=d, weights="count", offset="shift")

    def logs(theta):
        own = X[:, free] @ np.c_[np.zeros(len(free)), theta[7:].reshape(-1, 3)]
        return np.log(level_probabilities(X, theta[:3], theta[3:7] + own, d["shift"].to_numpy()))

    slopes = jacobian(logs, theta := np.append(parameters(fit), np.zeros(3 * len(free))))
    score = d["count"] @ slopes[d.index, d.rating - 1]
    information = np.einsum("i,ik,ika,ikb", d["count"], np.exp(logs(theta)), slopes, slopes)
    expected = score @ np.linalg.solve(information, score), 3 * len(free)
    assert_allclose(fit.proportional_odds_test(term)[:2], expected, rtol=1e-6)
    with pytest.raises(ValueError, match="trusts the likelihood"):
        fastlr.ordinal_logit(FORMULA, data=d, cov="HC0").proportional_odds_test()


def test_the_score_test_keeps_its_digits_on_nearly_collinear_columns(d):
    near, plain = (fastlr.ordinal_logit(np.c_[d.x, other], d.rating) for other in (d.x + 1e-7 * d.w, d.w))
    assert_allclose(near.proportional_odds_test(), plain.proportional_odds_test(), rtol=1e-6)


@pytest.mark.parametrize("trouble", ["rare column", "rare level", "outliers", "weights"])
def test_a_start_from_a_sample_changes_no_result(monkeypatch, trouble):
    random, n = np.random.default_rng(0), 52_000
    X = random.standard_t(1 if trouble == "outliers" else 30, (n, 2))
    if trouble == "rare column":
        X[:, 1] = np.arange(n) % 5001 == 77
    y = np.digitize(X @ [1, -0.5] + random.logistic(size=n), [-1, 0, 3e-4 if trouble == "rare level" else 1])
    options = {"weights": 10 ** random.uniform(-4, 4, n) if trouble == "weights" else None, "cov": "model"}
    fit = fastlr.ordinal_logit(X, y, **options)
    monkeypatch.setattr(plan, "newton_starting_rows", lambda data: 0)
    plain = fastlr.ordinal_logit(X, y, **options)
    assert_allclose([parameters(fit), errors(fit)], [parameters(plain), errors(plain)], rtol=1e-6)
