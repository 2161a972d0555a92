"""Inference

`logit` with its standard errors, at every contender's default tolerance, which is checked to give the same errors to
three digits. The formula is for late arrivals among the flights, with five numbers and three categories. Firth's fits
include the profile interval of every coefficient. Effects and influence are timed after the fit. HC3 errors include
it, and statsmodels' are made from its scores and leverages.
"""

import functools
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import fastlr
from benchmarks.harness import best_time, peak_memory, timed
from benchmarks.peers import installed_version
from benchmarks.problems import flights_table, gaussian
from benchmarks.results import OURS, Job, Target

FORMULA = "late ~ day + sched_dep_time + sched_arr_time + dep_delay + distance + C(month) + carrier + origin"
LARGE = 1_000_000
problem = functools.lru_cache(maxsize=1)(gaussian)
flights = functools.cache(flights_table)


def glum_errors(X, y=None, **options):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="binomial", alpha=0, robust=False, **options).fit(X, y)
    y = X["late"] if y is None else y
    return model.std_errors(X, y, dispersion=1.0)


def statsmodels_errors(X, y):
    from statsmodels.discrete.discrete_model import Logit

    return Logit(y, X).fit(disp=False).bse


@pytest.mark.parametrize("contender", [OURS, "statsmodels", "glum"])
@pytest.mark.parametrize(("rows", "columns", "ratio"), [(1_000, 10, 5), (1_000_000, 20, 10)])
def test_standard_errors(enter, rows, columns, ratio, contender):
    shape = f"{rows:,} × {columns}"
    entry = enter(Job(f"`logit` with errors, {shape}", [Target(ratio)], headline=f"logit, {shape}"), contender)
    data = problem(rows, columns, correlation=0.5)
    design = np.c_[np.ones(rows), data.X]
    if contender == OURS:
        errors = entry.time(lambda: fastlr.logit(data.X, data.y).std_err)
    else:
        entry.result.version = installed_version(contender)
        errors = entry.time(*((glum_errors, data.X) if contender == "glum" else (statsmodels_errors, design)), data.y)
    chances = fastlr.logit(data.X, data.y).predict(data.X)
    expected = np.sqrt(np.diag(np.linalg.inv(design.T * (chances * (1 - chances)) @ design)))
    assert_allclose(errors, expected * (np.sqrt(rows / (rows - columns - 1)) if contender == "glum" else 1), rtol=1e-4)


# The peers warn of the flights that left very late.
@pytest.mark.filterwarnings("ignore:overflow encountered in exp", "ignore:Sigmoid function too close")
@pytest.mark.parametrize("contender", [OURS, "glum", "statsmodels"])
def test_formula(enter, contender):
    table = flights()
    entry = enter(
        Job(f"`logit` from a formula, {len(table):,} flights", [Target(5)], headline="logit, formula"), contender
    )
    if contender == OURS:
        errors = entry.time(lambda: fastlr.logit(FORMULA, data=table).std_err)
    elif contender == "glum":
        entry.result.version = installed_version(contender)
        errors = entry.time(lambda: glum_errors(table, formula=FORMULA, drop_first=True))
    else:
        entry.result.version = installed_version(contender)
        from statsmodels.formula.api import logit

        errors = entry.time(lambda: logit(FORMULA, table).fit(disp=False).bse)
    assert_allclose(np.sort(errors), np.sort(fastlr.logit(FORMULA, data=table).std_err), rtol=5e-4)


@pytest.mark.parametrize("contender", [OURS, "firthmodels"])
@pytest.mark.parametrize(("rows", "columns"), [(80, 3), (1_000, 10), (3_000, 70), (20_000, 15), (400_000, 15)])
def test_firth(enter, rows, columns, contender):
    entry = enter(Job(f"Firth with profile intervals, {rows:,} × {columns}", [Target(5)]), contender)
    data = problem(rows, columns, correlation=0.5)
    # The last column is a rare exposure that only events have.
    X = np.c_[data.X[:, 1:], (np.arange(rows) % (rows // 16) == 0) * data.y]

    def ours():
        return fastlr.logit(X, data.y, firth=True).conf_int(method="profile")

    def theirs():
        from firthmodels import FirthLogisticRegression

        return np.roll(FirthLogisticRegression(backend="numba").fit(X, data.y).conf_int(method="pl"), 1, axis=0)

    if contender != OURS:
        entry.result.version = installed_version(contender)
    assert_allclose(entry.time(ours if contender == OURS else theirs), ours(), atol=2e-3)


@functools.lru_cache(maxsize=1)
def wide_category(rows):
    random = np.random.default_rng(0)
    x, codes = random.normal(size=rows), random.integers(0, 300, rows)
    y = x + random.normal(0, 0.5, 300)[codes] > random.logistic(size=rows)
    return pd.DataFrame({"x": x, "g": pd.Categorical(codes), "y": y})


@pytest.mark.parametrize("contender", [OURS])
@pytest.mark.parametrize("call", ["marginal_effects", "margins"])
def test_wide_category(enter, call, contender):
    table = wide_category(300_000)
    entry = enter(Job(f"`{call}`, {len(table):,} rows with a 300-level category"), contender)
    fit = fastlr.logit("y ~ x + g", data=table)
    risks = [fit.predict(table.assign(g=level)).mean() for level in (0, 299)]
    if call == "margins":
        assert_allclose(entry.time(fit.margins, "g")["estimate"][[0, -1]], risks)
    else:
        assert_allclose(entry.time(fit.marginal_effects)["effect"][-1], risks[1] - risks[0])
    fitting = best_time(lambda: fastlr.logit("y ~ x + g", data=table))
    entry.figure("time, in fits", entry.result.seconds / fitting, limit=5)


@pytest.mark.parametrize("contender", [OURS])
def test_intervals_of_many_classes(enter, contender):
    entry, random = enter(Job("`predict_interval`, 3,000 × 10 with 45 classes"), contender), np.random.default_rng(0)
    X, y = random.normal(size=(3000, 10)), random.integers(0, 45, 3000)
    fit = fastlr.logit(X, y)
    limits, chances = entry.time(fit.predict_interval, X), fit.predict(X)
    assert_allclose(special.logit(limits).mean(axis=-1), special.logit(chances))
    entry.figure("time, in fits", entry.result.seconds / best_time(lambda: fastlr.logit(X, y)), limit=5)


class Large:
    """The work after a fit of 1,000,000 × 20, with NumPy's answers to check it by."""

    def __init__(self):
        data = problem(LARGE, 20, correlation=0.5)
        self.X, self.y, self.fit = data.X, data.y, fastlr.logit(data.X, data.y)
        self.design, chances = np.c_[np.ones(LARGE), data.X], self.fit.predict()
        self.variances, self.residuals = chances * (1 - chances), data.y - chances
        self.leverage = self.variances * np.vecdot(self.design @ self.fit.cov, self.design)

    @functools.cached_property
    def theirs(self):
        return self.statsmodels_fit()

    def statsmodels_fit(self):
        from statsmodels.discrete.discrete_model import Logit

        return Logit(self.y, self.design).fit(disp=False)

    def time(self, enter, name, contender, calls, results=0):
        """Time a contender's call. `results` is the size in bytes of what fastlr returns."""
        entry = enter(Job(f"{name}, {LARGE:,} × 20", [Target(10)]), contender)
        if contender == OURS:
            entry.figure("memory beyond the results", (peak_memory(calls[OURS]) - results) / self.X.nbytes, "× X", 0.25)
            return entry.time(calls[OURS])
        entry.result.version = installed_version(contender)
        return entry.time_elsewhere(lambda: timed(calls[contender]), threaded=True)


@pytest.fixture(scope="module")
def large():
    return Large()


MARGINALEFFECTS = """\
file <- commandArgs(TRUE)[1]
values <- as.data.frame(matrix(readBin(file, "double", file.size(file) / 8), ncol = 21))
names(values) <- c("y", sprintf("x%02d", 1:20))
fit <- glm(y ~ ., binomial, values)
library(marginaleffects)
seconds <- system.time(found <- avg_slopes(fit))[["elapsed"]]
cat(seconds, found$std.error)
"""


@pytest.mark.slow_peer
@pytest.mark.parametrize("contender", [OURS, "marginaleffects"])
def test_marginal_effects_in_r(enter, contender, tmp_path):
    """R's marginaleffects is hundreds of times slower than statsmodels, so it gets fewer rows."""
    entry, data = (
        enter(Job("`marginal_effects`, 5,000 × 20", [Target(10)], listed=False), contender),
        gaussian(5000, 20),
    )
    fit = fastlr.logit(data.X, data.y)
    if contender == OURS:
        assert (entry.time(fit.marginal_effects)["std_err"] > 0).all()
        return
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    np.vstack([data.y, data.X.T]).astype(np.float64).tofile(tmp_path / "values")

    def run():
        command = ["Rscript", "-e", MARGINALEFFECTS, tmp_path / "values"]
        seconds, *errors = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
        return errors, seconds

    assert_allclose(entry.time_elsewhere(run, rounds=1), fit.marginal_effects()["std_err"], rtol=1e-2)


@pytest.mark.parametrize("contender", [OURS, "statsmodels"])
def test_marginal_effects(enter, large, contender):
    theirs = large.theirs if contender == "statsmodels" else None
    calls = {
        OURS: lambda: large.fit.marginal_effects()["std_err"],
        "statsmodels": lambda: theirs.get_margeff().margeff_se,
    }
    bends = (large.variances * (1 - 2 * (large.y - large.residuals))) @ large.design / LARGE
    gradients = np.outer(large.fit.coef[1:], bends) + large.variances.mean() * np.eye(21)[1:]
    expected = np.sqrt(np.vecdot(gradients @ large.fit.cov, gradients))
    assert_allclose(large.time(enter, "`marginal_effects`", contender, calls), expected, rtol=1e-2)


@pytest.mark.parametrize("contender", [OURS, "statsmodels"])
def test_influence(enter, large, contender):
    theirs = large.theirs if contender == "statsmodels" else None

    def ours():
        table = large.fit.influence()
        return table["leverage"], table["cooks_distance"]

    def statsmodels():
        found = theirs.get_influence()
        return found.hat_matrix_diag, found.cooks_distance[0]

    leverage, distance = large.time(
        enter, "`influence`", contender, {OURS: ours, "statsmodels": statsmodels}, 24 * LARGE
    )
    assert_allclose(leverage, large.leverage, rtol=1e-4)
    assert_allclose(distance, large.residuals**2 / large.variances * leverage / (1 - leverage) ** 2 / 21, rtol=1e-2)


@pytest.mark.parametrize("contender", [OURS, "statsmodels"])
def test_hc3(enter, large, contender):
    """statsmodels' own "HC3" is HC0 for this model, so its errors are made from its scores and leverages."""

    def errors(scores, leverage, cov):
        left_out = scores / (1 - leverage[:, None])
        return np.sqrt(np.diag(cov @ (left_out.T @ left_out) @ cov))

    def statsmodels():
        fit = large.statsmodels_fit()
        return errors(fit.model.score_obs(fit.params), fit.get_influence().hat_matrix_diag, fit.cov_params())

    calls = {OURS: lambda: fastlr.logit(large.X, large.y, cov="HC3").std_err, "statsmodels": statsmodels}
    expected = errors(large.design * large.residuals[:, None], large.leverage, large.fit.cov)
    assert_allclose(large.time(enter, "`logit` with HC3 errors", contender, calls), expected, rtol=1e-6)
