"""Fixed effects and random intercepts

Each time is from a data frame and a formula, and includes the standard errors. The panels have workers who are seen for
ten years, and five columns. Random intercepts use Laplace's method, as the peers do. InstEval is lme4's 73,421 ratings.
"""

import functools
import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastlr
from benchmarks.grouped_problems import panel
from benchmarks.harness import best_time, peak_memory
from benchmarks.peers import installed_version
from benchmarks.problems import flights_table
from benchmarks.results import OURS, Job, Target
from benchmarks.threads import allowed_threads

SLOPES = "y ~ x0 + x1 + x2 + x3 + x4"
panel = functools.lru_cache(1)(panel)


@functools.lru_cache(1)
def flights():
    table = flights_table()
    return table[["late", "distance", "hour", "tailnum", "dest"]].assign(day=32 * table["month"] + table["day"])


@functools.lru_cache(1)
def inst_eval():
    script = 'data(InstEval, package = "lme4"); write.csv(InstEval, row.names = FALSE)'
    text = shutil.which("Rscript") and subprocess.run(["Rscript", "-e", script], capture_output=True, text=True).stdout
    if not text:
        pytest.skip("InstEval needs R and its lme4 package")
    return (table := pd.read_csv(io.StringIO(text))).assign(y=(table["y"] > 3).astype(int))


def ours(formula, frame, **options):
    return (fit := fastlr.logit(formula, data=frame, **options)).coef, fit.std_err


def fereg(formula, frame):
    from fereg import feglm, ssc

    fit = feglm(formula, frame, "logit", vcov="iid", ssc=ssc(k_adj=False), nthreads=allowed_threads())
    return fit.coef(), fit.se()


def glmm(formula, frame):
    import glmm

    return (fit := glmm.fit(frame, formula, "binomial")).beta, fit.se


def gpboost(frame, slopes, factors):
    from gpboost import GPModel

    model = GPModel("bernoulli_logit", frame[factors].to_numpy(), num_parallel_threads=allowed_threads())
    model.fit(frame["y"].to_numpy(np.float64), np.c_[np.ones(len(frame)), frame[slopes]])
    return model.get_coef(std_err=True, format_pandas=False)


FIXED = {
    "1,000,000 rows, by worker and year": (lambda: panel(1_000_000), f"{SLOPES} | worker + year", 5),
    "1,000,000 rows, by worker, year and firm": (lambda: panel(1_000_000), f"{SLOPES} | worker + year + firm", 3),
    "200,000 rows, with firms barely connected": (
        lambda: panel(200_000, mobility=0.1),
        f"{SLOPES} | worker + year + firm",
        2,
    ),
    "the flights, by aircraft, destination and day": (flights, "late ~ distance + hour | tailnum + dest + day", 2),
}


@pytest.mark.parametrize("contender", [OURS, "fereg"])
@pytest.mark.parametrize("name", FIXED)
def test_fixed_effects(enter, name, contender):
    make, formula, ratio = FIXED[name]
    entry, frame = enter(Job(f"Fixed effects, {name}", [Target(ratio)]), contender), make()
    if contender != OURS:
        entry.result.version = installed_version(contender)
    coef, std_err = entry.time(ours if contender == OURS else fereg, formula, frame)
    expected = ours(formula, frame)
    assert_allclose(coef, expected[0], rtol=1e-6)
    assert_allclose(std_err, expected[1], rtol=1e-3)


RANDOM = {
    "100,000 rows, by worker": (lambda: panel(100_000), [f"x{j}" for j in range(5)], ["worker"], Target(8)),
    "InstEval, students crossed with lecturers": (
        inst_eval,
        ["service", "studage", "lectage"],
        ["s", "d"],
        Target(3, ["GPBoost"]),
    ),
}


@pytest.mark.parametrize(
    ("name", "contender"),
    [(name, each) for name in RANDOM for each in (OURS, "glmm", "GPBoost") if each != "glmm" or "worker" in name],
)
def test_random_intercepts(enter, name, contender):
    make, slopes, factors, target = RANDOM[name]
    entry, frame = enter(Job(f"Random intercepts, {name}", [target]), contender), make()
    formula = "y ~ " + " + ".join([*slopes, *(f"(1 | {factor})" for factor in factors)])
    laplace = functools.partial(ours, formula, frame, quadrature=1)
    if contender != OURS:
        entry.result.version = installed_version(contender.lower())
    calls = {OURS: laplace, "glmm": lambda: glmm(formula, frame), "GPBoost": lambda: gpboost(frame, slopes, factors)}
    (coef, std_err), expected = entry.time(calls[contender]), laplace()
    assert_allclose((coef - expected[0]) / expected[1], 0, atol=0.3)  # GPBoost stops this far from the optimum
    assert_allclose(std_err, expected[1], rtol=0.1)


GROWING = {
    "Fixed effects of worker and year": (f"{SLOPES} | worker + year", 10_000_000, {}),
    "Fixed effects of worker, year and firm": (f"{SLOPES} | worker + year + firm", 10_000_000, {}),
    "Fixed effects with firms barely connected": (f"{SLOPES} | worker + year + firm", 2_000_000, {"mobility": 0.1}),
    "Random intercepts by quadrature": (f"{SLOPES} + (1 | worker)", 1_000_000, {}),
}


@pytest.mark.long
@pytest.mark.parametrize("name", GROWING)
def test_growth(enter, name):
    formula, rows, options = GROWING[name]
    entry = enter(Job(f"{name}, {rows:,} rows against a tenth", listed=False), OURS)
    usual, tenfold = (functools.partial(ours, formula, panel(size, **options)) for size in (rows // 10, rows))
    assert np.isfinite(entry.time(tenfold)).all()
    entry.figure("time", entry.result.seconds / best_time(usual), "times", limit=20)
    entry.figure("peak memory", (peak := peak_memory(tenfold)) / peak_memory(usual), "times", limit=11)
    size = panel(rows, **options).memory_usage().sum()
    entry.figure(
        "peak memory against the frame", peak / size, "times", limit=2 if "|" in formula.split("(")[0] else None
    )
