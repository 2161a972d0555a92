"""Fixed effects against R, and against the fit that has a dummy for each level."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import expit

import fastlr
from fastlr import CollinearityWarning, SeparationWarning, logit
from fastlr._machine import threads


def with_both_outcomes(frame, factors, share=None):
    """The rows that remain once levels of one outcome are dropped, repeatedly."""
    share = frame.y if share is None else share
    while True:
        means = [share.groupby(frame[name]).transform("mean") for name in factors]
        if (kept := np.all([(each > 0) & (each < 1) for each in means], axis=0)).all():
            return frame
        frame, share = frame[kept], share[kept]


def by_dummies(formula, frame, **options):
    terms, factors = formula.split("|")
    with warnings.catch_warnings(action="ignore"):  # the dummies may be redundant, or have no robust error
        return logit(terms + "".join(f" + C({name})" for name in factors.split("+")), data=frame, **options)


def assert_same_slopes(fit, dummies, rtol=1e-7):
    own = [dummies.terms.index(term) for term in fit.terms]
    assert fit.converged
    assert_allclose(fit.coef, dummies.coef[own], rtol=rtol, atol=1e-9)
    assert_allclose(fit.std_err, dummies.std_err[own], rtol=rtol)


@pytest.mark.parametrize(
    ("name", "factors", "options"),
    [
        ("one", "worker", {}),
        ("three", "worker + year + firm", {}),
        ("interacted", "team^year + firm", {}),
        ("robust", "worker + year", {"cov": "HC1"}),
        ("clustered", "worker + year", {"groups": "worker"}),
        ("two_way", "worker + year", {"groups": ["team", "firm"]}),
        ("weighted", "worker + firm", {"groups": "team", "weights": "w", "offset": "exposure"}),
    ],
)
def test_it_equals_fixest(panel, from_r, name, factors, options):
    fit, expected = logit(f"y ~ x + treated | {factors}", data=panel, **options), from_r[name]
    assert_allclose(fit.coef, expected["coef"], rtol=1e-6)
    assert_allclose(fit.std_err, expected["std_err"], rtol=1e-6)
    assert fit.log_likelihood == pytest.approx(expected["log_likelihood"], rel=1e-9)
    assert "weights" in options or fit.n_obs == expected["n_obs"]


@pytest.mark.parametrize(("name", "factors"), [("corrected_one", "worker"), ("corrected_two", "year + worker")])
def test_the_correction_equals_alpaca(panel, from_r, name, factors):
    fit = logit(f"y ~ x + treated | {factors}", data=panel)
    before, corrected = fit.coef.copy(), fit.bias_corrected()
    assert_allclose(corrected.coef, from_r[name]["coef"], rtol=1e-6)
    assert_allclose(corrected.std_err, from_r[name]["std_err"], rtol=1e-6)
    assert_array_equal(fit.coef, before)
    assert "bias_corrected()" in repr(fit.summary())
    assert "corrected for the bias" in repr(corrected.summary())
    assert_allclose(corrected.residuals("response").reshape(-1, 6).sum(axis=1), 0, atol=1e-9)


def test_the_correction_counts_nested_factors_and_repeated_rows_once(panel):
    def corrected(factors, frame=panel, **options):
        return logit(f"y ~ x | {factors}", data=frame, **options).bias_corrected().coef

    assert_allclose(corrected("team + worker"), corrected("worker"))
    assert_allclose(corrected("worker", weights="w"), corrected("worker", panel.loc[panel.index.repeat(panel.w)]))
    with pytest.raises(ValueError, match="has 3 factors"):
        corrected("worker + year + firm")
    with pytest.raises(ValueError, match="sampling weights"):
        corrected("worker", weights="w", weight_type="sampling")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cov": "HC0"},
        {"cov": "HC1", "weights": "w", "weight_type": "frequency"},
        {"cov": "HC3", "offset": "exposure"},
        {"cov": "HC3", "weights": "w", "weight_type": "frequency"},
        {"cov": "HC3", "weights": "w", "weight_type": "sampling"},
        {"cov": "HC3", "trials": "trials"},
        {"cov": "quasi", "trials": "trials"},
        {"trials": "trials", "weights": "w"},
        {"weights": "w", "weight_type": "sampling"},
        {"weights": "w", "weight_type": "sampling", "cov": "model"},
        {"weights": "w", "weight_type": "sampling", "trials": "trials"},
        {"groups": "team"},
    ],
    ids=str,
)
def test_it_equals_the_dummies_on_the_rows_that_it_keeps(panel, options):
    panel["y"] = panel.successes if "trials" in options else panel.y
    formula, factors = "y ~ x * treated + np.square(x) | worker + year + firm", ["worker", "year", "firm"]
    kept = with_both_outcomes(panel, factors, panel.y / panel.trials if "trials" in options else None)
    fit, dummies = logit(formula, data=panel, **options), by_dummies(formula, kept, **options)
    assert_same_slopes(fit, dummies)
    assert fit.n_separated == len(panel) - len(kept) > 0
    assert (fit.n_obs, fit.df_resid, fit.df_t) == (dummies.n_obs, dummies.df_resid, dummies.df_t)
    assert_allclose(fit.predict(kept), dummies.predict(kept), rtol=1e-7)
    for name in ("log_likelihood", "deviance", "null_deviance", "aic", "bic"):
        assert getattr(fit, name) == pytest.approx(getattr(dummies, name), rel=1e-9)
    assert f"{dummies.n_obs:,} observations" in repr(fit.summary())


@pytest.mark.parametrize("clusters", [None, "worker"])
def test_a_survey_keeps_the_design_of_all_its_rows(panel, clusters):
    options = {"strata": "team", "weights": "w", "groups": clusters}
    assert_same_slopes(logit("y ~ x | worker", data=panel, **options), by_dummies("y ~ x | worker", panel, **options))


@pytest.mark.parametrize("options", [{}, {"cov": "HC0"}, {"weights": "w", "offset": "exposure"}], ids=str)
@pytest.mark.parametrize("terms", ["x + treated", "x * treated + np.square(x) + C(w)"])
def test_margins_allow_for_the_effects_and_count_dropped_groups(panel, terms, options):
    formula = f"y ~ {terms} | worker + year"
    fit, dummies = logit(formula, data=panel, **options), by_dummies(formula, panel, **options)
    calls = [
        lambda f: f.marginal_effects(),
        lambda f: f.marginal_effects(discrete=False),
        lambda f: f.marginal_effects(at={"x": [-1, 1]}, by=panel.firm > 7),
        lambda f: f.margins("treated"),
        lambda f: f.margins("x", at={"x": np.linspace(-1, 1, 40)}, compare="ratio"),
    ]
    for call in calls[:: 1 if terms == "x + treated" else 3]:
        ours, theirs = call(fit), call(dummies)
        same = np.isin(theirs["term"], ours["term"]) if "term" in ours.columns else slice(None)
        for name in ("effect" if "effect" in ours.columns else "estimate", "std_err"):
            assert np.isfinite(ours[name]).all()
            assert_allclose(ours[name], theirs[name][same], rtol=1e-6)


def test_effects_and_predictions(panel):
    fit = logit("y ~ x + treated | year + worker", data=panel)
    year, worker = fit.fixed_effects.values()
    means = panel.groupby("worker").y.mean()
    assert year[1] == 0
    assert [level for level, effect in worker.items() if effect == np.inf] == list(means.index[means == 1])
    margins = panel[["x", "treated"]] @ np.array(fit.coef) + panel.year.map(year) + panel.worker.map(worker)
    assert_allclose(fit.predict(scale="link"), margins)
    assert_allclose(fit.predict(panel), expit(margins))
    assert_array_equal(worker.to_frame()["effect"], np.asarray(worker))
    new = pd.DataFrame({"x": 0, "treated": 0, "year": [2, 99, np.nan], "worker": means.index[means == 0.5][0]})
    assert_allclose(fit.predict(new), [expit(year[2] + worker[new.worker[0]]), np.nan, np.nan])
    assert f"{(means % 1 == 0).sum()} levels of worker, with {6 * (means % 1 == 0).sum()} rows" in repr(fit.summary())
    with pytest.raises(KeyError, match="year has no level 99"):
        year[99]


@pytest.mark.parametrize("factors", ["worker + part", "team + worker", "age + year + cohort", "a + b + c + year"])
def test_redundant_effects_have_no_degrees_of_freedom_and_no_new_predictions(panel, factors):
    panel["part"], panel["cohort"] = panel.firm % 3 + 3 * (panel.team % 4), panel.team % 9
    panel["age"], panel["y"] = panel.year - panel.cohort, panel.successes.clip(1, panel.trials - 1)
    i, j = panel.team % 6, panel.firm % 5
    panel["a"], panel["b"], panel["c"] = 10 * i + j, 10 * i + panel.w, 10 * j + panel.w
    formula = f"y ~ x | {factors}"
    fit, dummies = logit(formula, data=panel, trials="trials"), by_dummies(formula, panel, trials="trials")
    assert_same_slopes(fit, dummies)
    assert fit.df_resid == dummies.df_resid
    first = factors.split()[0]
    mixed = panel.assign(**{first: np.where(panel.index % 2, np.roll(panel[first], 3), panel[first])})
    assert_allclose(fit.predict(mixed), expected := dummies.predict(mixed), rtol=1e-6)
    assert 0 < np.isnan(expected).sum() < len(mixed)
    robust = {"trials": "trials", "cov": "HC3"}
    assert_same_slopes(logit(formula, data=panel, **robust), by_dummies(formula, panel, **robust))


@pytest.mark.parametrize("columns", [6, 7, 8, 9, 15, 16])
@pytest.mark.parametrize("factors", ["age + year + cohort", "age + year + cohort + firm", "team + year + firm"])
def test_columns_can_leave_any_number_of_lanes_for_the_probes(panel, factors, columns):
    names = [f"x{j}" for j in range(columns)]
    panel[names] = np.random.default_rng(0).normal(size=(len(panel), columns)) + np.c_[panel.x]
    panel["cohort"], panel["y"] = panel.team % 9, panel.successes.clip(1, panel.trials - 1)
    panel["age"], formula = panel.year - panel.cohort, f"y ~ {' + '.join(names)} | {factors}"
    options = {"trials": "trials", "offset": "exposure", "cov": "HC1"}
    fit, dummies = logit(formula, data=panel, **options), by_dummies(formula, panel, **options)
    assert_same_slopes(fit, dummies)
    assert fit.df_resid == dummies.df_resid


@pytest.mark.parametrize("groups", ["team", "block", ["team", "firm"]], ids=str)
def test_a_treatment_of_one_cluster_has_no_clustered_error(panel, groups):
    panel["policy"], panel["block"] = 1.0 * ((panel.team == 3) & (panel.year > 3)), panel.team % 4
    formula = "y ~ x + policy | team + year"
    with pytest.warns(UserWarning, match="no estimate of the error of policy"):
        fit = logit(formula, data=panel, groups=groups)
    assert_same_slopes(fit, by_dummies(formula, with_both_outcomes(panel, ["team"]), groups=groups))
    assert_array_equal(np.isnan(fit.std_err), [False, True])
    assert_array_equal(np.isnan(fit.marginal_effects()["std_err"]), [False, True])
    panel["policy"] += (panel.team == 4) & (panel.year > 2)
    assert np.isfinite(logit(formula, data=panel, groups=groups).std_err).all()


@pytest.mark.parametrize("cov", ["HC0", "HC1", "HC3"])
def test_a_slope_that_fits_one_row_of_trials_has_no_robust_error(panel, cov):
    panel["y"], panel["own"] = panel.successes.clip(1, panel.trials - 1), 1.0 * (panel.index == 5)
    formula, options = "y ~ x + own | worker + year", {"trials": "trials", "cov": cov}
    with pytest.warns(UserWarning, match="no estimate of the error of own"):
        fit = logit(formula, data=panel, **options)
    assert_same_slopes(fit, by_dummies(formula, panel, **options))
    assert_array_equal(np.isnan(fit.std_err), [False, True])


def test_absorbed_and_collinear_slopes_are_named(panel):
    panel["born"] = 1e9 + panel.worker**2 / 7
    panel["age"], panel["mixed"] = panel.year - panel.worker / 3, 2 * panel.x + np.sqrt(panel.worker)
    with pytest.warns(CollinearityWarning) as caught:
        fit = logit("y ~ born + x + age + mixed + treated | worker + year", data=panel)
    assert "absorb columns 'born' and 'age'" in str(caught[0].message)
    assert "column 'mixed' is a combination of column 'x'" in str(caught[1].message)
    plain = logit("y ~ x + treated | worker + year", data=panel)
    assert_allclose(fit.coef, [np.nan, plain.coef[0], np.nan, np.nan, plain.coef[1]])
    assert_allclose(fit.std_err[[1, 4]], plain.std_err)
    assert_allclose(fit.predict(panel), plain.predict(panel), atol=1e-8)
    uncertain = panel[plain.predict(panel) % 1 > 0]
    assert np.isnan(fit.predict(uncertain.assign(age=uncertain.age + 1))).all()
    effects = fit.marginal_effects()
    assert_allclose(effects["std_err"], [np.nan] * 4 + [plain.marginal_effects()["std_err"][1]], rtol=1e-6)


@pytest.mark.parametrize("scale", [10, 1e5])
def test_a_slope_that_is_nearly_absorbed_keeps_its_digits(panel, scale):
    panel["nearly"] = panel.worker + panel.x / scale
    fit, plain = (logit(f"y ~ {name} + treated | worker + firm", data=panel) for name in ("nearly", "x"))
    assert_allclose([fit.coef, fit.std_err], np.array([plain.coef, plain.std_err]) * [scale, 1], rtol=1e-6)


def test_a_slope_that_separates_is_named(panel):
    panel["leak"] = -1.0 * ((panel.y == 1) & (panel.firm == 3)) + panel.worker
    with pytest.warns(SeparationWarning, match="column 'leak'"):
        fit = logit("y ~ x + leak | worker + year", data=panel)
    rest = logit("y ~ x | worker + year", data=panel[panel.leak == panel.worker])
    assert_allclose([fit.coef, fit.std_err], [[rest.coef[0], -np.inf], [rest.std_err[0], np.nan]])
    assert_array_equal(fit.predict()[panel.leak != panel.worker], 1)
    with pytest.warns(SeparationWarning, match="'leak'"):
        fit = logit("y ~ leak | worker", data=panel.assign(leak=panel.y + panel.worker), cov="HC1")
    assert (fit.coef[0], fit.n_separated) == (np.inf, len(panel))
    assert "leak" in repr(fit.summary())


def test_a_slope_that_separates_every_row_has_no_marginal_effect(panel):
    panel["y"] = panel.x > panel.groupby("worker").x.transform("median")
    with pytest.warns(SeparationWarning):
        fit = logit("y ~ x | worker", data=panel)
    assert fit.coef["x"] == np.inf
    assert np.isnan(fit.marginal_effects().to_frame().iloc[0, :2].to_numpy(float)).all()
    assert np.isnan(fit.margins("x", at={"x": [-5, 5]})["estimate"]).all()


def test_a_long_chain_of_levels_is_dropped_whole(panel):
    """Each row of the chain leaves the next one alone in its level."""
    k = np.arange(301)
    chain = pd.DataFrame({"worker": 1000 + (k + 1) // 2, "firm": 1000 + k // 2, "y": k % 2, "x": np.sin(k)})
    fit, rest = (logit("y ~ x | worker + firm", data=each, cov="HC1") for each in (pd.concat([panel, chain]), panel))
    assert_same_slopes(fit, rest)
    assert (fit.n_obs, fit.df_resid, fit.n_separated) == (rest.n_obs, rest.df_resid, rest.n_separated + k.size)
    assert (fit.fixed_effects["worker"][1050], fit.fixed_effects["firm"][1050]) == (-np.inf, np.inf)


@pytest.mark.parametrize("size", [10, 500])
def test_an_offset_that_the_model_can_cancel_only_moves_its_parameters(panel, size):
    formula = "y ~ x + treated | worker + firm"
    fit, plain = logit(formula, data=panel, offset=size * (panel.firm + panel.x)), logit(formula, data=panel)
    assert_allclose(fit.coef + np.array([size, 0]), plain.coef, rtol=1e-7)
    assert_allclose(fit.std_err, plain.std_err, rtol=1e-6)


def test_effects_alone_can_separate_rows_of_levels_with_both_outcomes(panel):
    """Two sets of firms are tied only by workers who succeed in one and fail in the other."""
    panel["firm"] += 100 * (panel.team > 10)
    bridges = pd.DataFrame({"worker": [500, 500, 501, 501], "firm": [1, 101, 2, 102], "y": [1, 0, 1, 0]})
    fit = logit("y ~ x | worker + firm", data=pd.concat([panel, bridges.assign(x=[0.3, 1, -2, 0])]))
    rest = logit("y ~ x | worker + firm", data=panel)
    assert_allclose([fit.coef, fit.std_err], [rest.coef, rest.std_err])
    assert fit.converged
    assert fit.n_separated == rest.n_separated + 4
    assert "4 more rows" in repr(fit.summary())


def separated_rows(design, y):
    """By a linear programme: the most rows that one direction can improve while it worsens none."""
    signed, (n, p) = design * (2 * y - 1)[:, None], design.shape
    bounds = [(None, None)] * p + [(0, 1)] * n
    gains = linprog(np.r_[np.zeros(p), -np.ones(n)], np.c_[-signed, np.eye(n)], np.zeros(n), bounds=bounds).x[p:]
    return gains > 0.5


def lopsided(seed):
    """Rare events, rare levels, a rare exposure, wide offsets or very uneven weights."""
    random = np.random.default_rng(seed)
    n, sizes = random.integers(60, 260), random.integers(2, [40, 14, 6])[: 1 + seed % 3]
    codes = [(size ** random.random(n)).astype(int) for size in sizes + 1]
    X = np.c_[random.standard_t(3, n), random.random(n) < random.choice([0.04, 0.5])]
    offset = random.normal(size=n) * random.choice([0, 4])
    margins = X @ [1, 1] + offset + sum(random.normal(size=50)[each] for each in codes) - random.choice([0, 2.5])
    weights = np.round(10 ** (random.random(n) * random.choice([0, 0, 3])))
    return X, 1.0 * (margins > random.logistic(size=n)), codes, weights, offset


@pytest.mark.parametrize("seed", range(45))
def test_lopsided_fits_are_at_the_optimum_of_the_rows_that_are_not_separated(seed):
    X, y, codes, weights, offset = lopsided(seed)
    design = np.column_stack([X, *(each[:, None] == np.unique(each) for each in codes)])
    tied = ~separated_rows(design, y)
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = logit(X, y, fixed_effects=codes, weights=weights, offset=offset)
    assert all(each.category in (SeparationWarning, CollinearityWarning) for each in caught)
    assert fit.converged
    assert_array_equal(np.isfinite(margins := fit.predict(scale="link")), tied)
    design, y, weights, margins = design[tied], y[tied], weights[tied], margins[tied]
    scale = np.sqrt(weights * expit(margins) * expit(-margins))
    inverse = np.linalg.pinv(design * scale[:, None], 1e-12)
    step, known = inverse @ (weights * (y * expit(-margins) - (1 - y) * expit(margins)) / scale), np.isfinite(fit.coef)
    errors = np.linalg.norm(inverse[:2], axis=1)
    assert (np.abs(step[:2]) < 1e-6 * errors)[known].all()
    assert_allclose(fit.std_err[known], errors[known], rtol=1e-5)
    ranks = [np.linalg.matrix_rank(np.delete(design, j, axis=1)) if tied.any() else 0 for j in ([], 0, 1)]
    assert_array_equal(known, np.array(ranks[1:]) < ranks[0])


def steep(seed, n=600):
    """Slopes so large that the rows are separated, or nearly so, under three factors."""
    random = np.random.default_rng(seed)
    X, codes = random.standard_t(2, (n, 6)), [random.integers(size, size=n) for size in (60, 8, 6)]
    y = 1.0 * (X @ random.normal(0, 3, 6) + random.normal(size=60)[codes[0]] > random.logistic(size=n))
    return X, y, codes, np.column_stack([X, *(each[:, None] == np.unique(each) for each in codes)])


@pytest.mark.parametrize("seed", [0, 1, 26, 43, 48])
def test_steep_fits_find_the_separated_rows_and_the_degrees_of_freedom(seed):
    X, y, codes, design = steep(seed)
    with warnings.catch_warnings(action="ignore", category=SeparationWarning):
        fit = logit(X, y, fixed_effects=codes)
    assert fit.converged
    assert fit.n_separated == separated_rows(design, y).sum()
    kept = with_both_outcomes(pd.DataFrame(dict(enumerate(codes))).assign(y=y), range(3)).index
    assert fit.df_resid == kept.size - np.linalg.matrix_rank(design[kept])


@pytest.mark.parametrize("seed", [7, 47])
def test_weights_that_differ_by_millions_do_not_stall_the_steps(seed):
    X, y, codes, _, _ = lopsided(seed)
    weights = np.round(10 ** (7 * np.random.default_rng(seed).random(y.size)))
    design = np.column_stack([X, *(each[:, None] == np.unique(each)[1:] for each in codes)])
    with warnings.catch_warnings(action="ignore"):
        fit, dummies = logit(X, y, fixed_effects=codes, weights=weights), logit(design, y, weights=weights)
    assert fit.converged
    assert_allclose([fit.coef, fit.std_err], [dummies.coef[1:3], dummies.std_err[1:3]], rtol=1e-6)


@pytest.mark.parametrize("cov", ["model", "HC0"])
def test_a_long_last_step_leaves_the_errors_exact(cov):
    """Among many rows, the last step may be too long to use the curvatures from before it."""
    random, worker = np.random.default_rng(0), np.arange(200_000) // 10
    X = random.normal(size=(worker.size, 2))
    y = 0.2 * X[:, 0] + random.normal(size=20_000)[worker] > random.logistic(size=worker.size)
    fit = logit(X, y, fixed_effects=worker, cov=cov)
    assert fit._rows.fit.newton._lagging
    kept = fit.predict() % 1 > 0
    X, y, chances = X[kept].reshape(-1, 10, 2), y[kept], fit.predict()[kept]
    curvatures = (chances * (1 - chances)).reshape(-1, 10, 1)
    X = (X - (X * curvatures).sum(1, keepdims=True) / curvatures.sum(1, keepdims=True)).reshape(-1, 2)
    inverse = np.linalg.inv(X.T * curvatures.ravel() @ X)
    expected = inverse if cov == "model" else inverse @ (X.T * (y - chances) ** 2 @ X) @ inverse
    assert_allclose(fit.std_err, np.sqrt(expected.diagonal()), rtol=1e-11)


def ring(n, firms, seed=0):
    """Workers who seldom move, and only to a neighbouring firm."""
    random = np.random.default_rng(seed)
    moves = (random.random((n // 10, 10)) < 0.1).cumsum(axis=1)
    firm = ((random.integers(firms, size=(n // 10, 1)) + moves) % firms).ravel()
    X = random.normal(size=(n, 9)) + np.sin(firm / firms * 2 * np.pi)[:, None]
    return X, X[:, 0] > random.logistic(size=n), [np.arange(n) // 10, firm, np.arange(n) % 10]


def test_a_barely_connected_graph_is_solved_on_any_number_of_threads():
    X, y, codes = ring(70_000, 700)
    fit = logit(X, y, fixed_effects=codes)
    assert not fit._rows.fit.newton.elimination.cholesky.shape.dense
    with threads.at_most(1):
        alone = logit(X, y, fixed_effects=codes)
    assert_array_equal([fit.coef, fit.std_err], [alone.coef, alone.std_err])
    chances = fit.predict()
    dummies = sparse.hstack([sparse.csr_array((np.ones(y.size), (np.arange(y.size), each))) for each in codes], "csr")
    assert np.abs((y - chances) @ sparse.hstack([dummies, X])).max() < 1e-8
    curvatures = chances * (1 - chances)
    sums, hessian = dummies.T @ (X * curvatures[:, None]), dummies.T @ sparse.diags_array(curvatures) @ dummies
    factor = sparse.linalg.splu(sparse.csc_array(hessian + 1e-11 * sparse.eye_array(len(sums))), "NATURAL", 0)
    assert_allclose(fit.cov, np.linalg.inv(X.T * curvatures @ X - sums.T @ factor.solve(sums)), rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("groups", ["| g", "+ (1 | g)"])
def test_a_large_frame_is_read_in_place_and_a_change_to_it_is_noticed(groups):
    X, y, codes = ring(40_000, 10)
    frame = pd.DataFrame(X, columns=list("abcdefhij")).assign(y=y, g=codes[1])
    fit = logit(f"y ~ . {groups}", data=frame)
    copied = logit(X, y, **{"fixed_effects" if groups[0] == "|" else "random_effects": codes[1]})
    assert_allclose([fit.coef, fit.std_err], [copied.coef, copied.std_err], rtol=1e-6)
    assert_allclose(fit.predict(), expected := fit.predict(frame))
    original = frame.copy()
    frame.loc[:999, "a"] = 0.0
    assert_array_equal(fit.predict(original), expected)
    with pytest.raises(RuntimeError, match="has changed"):
        fit.residuals()


def test_every_way_of_giving_the_factors_agrees(panel):
    expected, X = logit("y ~ x + treated | worker + year", data=panel), panel[["x", "treated"]]
    text = panel.assign(worker="w" + panel.worker.astype(str), year=pd.Categorical(panel.year, range(9)))
    labels = [panel.worker.to_numpy(), panel.year.tolist()]
    fits = {
        "names": logit("y ~ x + treated", data=text, fixed_effects=["worker", "year"]),
        "dot": logit("y ~ . | C(worker) + `year`", data=panel[["y", "x", "treated", "worker", "year"]]),
        "polars": logit("y ~ x + treated | worker + year", data=pl.DataFrame(panel.to_dict("list"))),
        "frame": logit(X, panel.y, fixed_effects=panel[["worker", "year"]], intercept=False),
        "arrays": logit(X.to_numpy(), panel.y, fixed_effects=labels),
        "sparse": logit(sparse.csr_array(X.to_numpy()), panel.y, fixed_effects=np.column_stack(labels) / 4),
    }
    for fit in fits.values():
        assert_allclose([fit.coef, fit.std_err], [expected.coef, expected.std_err])
    assert_allclose(fits["frame"].predict(panel), expected.predict())
    assert_allclose(fits["arrays"].predict(X.to_numpy(), groups=labels), expected.predict())
    with pytest.raises(ValueError, match="as groups="):
        logit(X, panel.y, fixed_effects=panel.worker // 2).predict(panel)


def test_incomplete_and_weightless_rows_are_left_out(panel):
    panel["firm"], panel["w"] = panel.firm.where(panel.index % 7 > 0), panel.w - 1
    rest = panel.dropna().query("w > 0")
    expected = logit("y ~ x | firm + team", data=rest, weights="w")
    fit = logit("y ~ x | firm + team", data=panel, weights="w")
    assert fit.n_dropped == (panel.firm.isna() & (panel.w > 0)).sum()
    full = panel.dropna()
    for each in (fit, logit(full.x, full.y, weights=full.w, fixed_effects=[full.firm, full.team])):
        assert_allclose([each.coef, each.std_err], [expected.coef, expected.std_err])
        assert_allclose(each.predict(), expected.predict())
        assert_allclose(each.marginal_effects()["std_err"], expected.marginal_effects()["std_err"])


def test_a_bar_inside_a_call_is_still_pythons(panel):
    panel["a|b"] = (panel.x > 0) | (panel.treated == 1)
    expected = logit("y ~ `a|b`", data=panel).coef
    for term in ("I((x > 0) | (treated == 1))", "{(x > 0) | (treated == 1)}", "C((x > 0) | (treated == 1))"):
        assert_allclose(logit(f"y ~ {term}", data=panel).coef, expected)
    assert (
        logit("y ~ I((x > 0) | (treated == 1)) | firm", data=panel).coef == logit("y ~ `a|b` | firm", data=panel).coef
    )


def test_likelihood_ratios(panel):
    def fit(formula):
        return logit(f"y ~ {formula}", data=panel)

    larger, dummies = fit("x + treated | firm + year"), fit("x + treated + C(firm) + C(year)")
    for ours, theirs in [
        ("x | firm + year", "x + C(firm) + C(year)"),
        ("1 | firm", "C(firm)"),
        ("x + year", "x + year"),
    ]:
        assert_allclose(larger.lr_test(fit(ours)), dummies.lr_test(fit(theirs)), rtol=1e-7)
    for other in ("x | w", "exposure | firm", "x + offset(exposure) | firm"):
        with pytest.raises(ValueError, match="not nested"):
            larger.lr_test(fit(other))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: logit("y ~ treated | x", data=d.assign(x=d.x + d.index / 7)), "fractions, nearly all different"),
        (lambda d: logit(d.x, d.y, fixed_effects=np.arange(len(d))), "No rows are left"),
        (lambda d: logit(d.x, d.y, fixed_effects=d.firm.where(d.firm > 1)), "missing value"),
        (lambda d: logit(d.x, d.y, fixed_effects=d.firm.to_numpy()[1:]), "719 labels"),
        (lambda d: logit(d.x, d.y, fixed_effects="firm"), "Pass its labels"),
        (lambda d: logit(d.x.where(d.index > 0), d.y, fixed_effects=d.firm), "NaN"),
        (lambda d: logit("y ~ x | nowhere", data=d), "no column 'nowhere'"),
        (lambda d: logit("y ~ x | firm[x]", data=d), "must be a column"),
        (lambda d: logit("y ~ x | firm | year", data=d), "two bars"),
        (lambda d: logit("y ~ x | firm", data=d, fixed_effects="year"), "Give the groups once"),
        (lambda d: logit("y ~ x | firm", data=d, firth=True), "bias_corrected"),
        (lambda d: logit("w ~ x | firm", data=d), "need two classes"),
        (lambda d: logit("y ~ x | firm", data=d, quadrature=3), "is for random intercepts"),
    ],
)
def test_bad_input_is_named(panel, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(panel)


def test_dask_is_refused(panel):
    X = pytest.importorskip("dask.array").from_array(panel[["x"]].to_numpy())
    with pytest.raises(TypeError, match="compute"):
        fastlr.logit(X, panel.y, fixed_effects=panel.firm)
    with pytest.raises(TypeError, match="Dask"):
        logit(panel[["x"]], panel.y, fixed_effects=panel.firm).predict(X, groups=panel.firm)
