"""Many fits in one call

Every contender gives coefficients, standard errors and p-values. The statsmodels loop is `Logit(...).fit()` on arrays
prepared beforehand; in the scans it is timed on 100 columns and scaled up. PLINK 2 runs `--glm no-firth` in float32,
from its own binary files in the page cache to its text report. Its start-up, timed on one column, is taken off.
"""

import functools
import shutil
import subprocess
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import fastlr
from benchmarks.harness import best_time, peak_memory, timed
from benchmarks.peers import installed_version
from benchmarks.results import OURS, Job, Target
from benchmarks.threads import allowed_threads, on_threads

LOOP, PLINK = "statsmodels loop", "PLINK 2"
ROWS, COLUMNS, PART = 6_000, 20_000, 100


def draw(rng, margins):
    return (margins > rng.logistic(size=margins.shape)).astype(np.int64)


def loop(problems):
    fits = (sm.Logit(y, X).fit(disp=0) for X, y in problems)
    return np.array([(fit.params, fit.bse, fit.pvalues) for fit in fits]).swapaxes(0, 1)


def numbers(many):
    return np.array([many.coef, many.std_err, many.p_value])


def compete(entry, ours, theirs):
    """Time one of the two, and check it against the other."""
    entry.result.version = "" if entry.contender == OURS else installed_version("statsmodels")
    timed, other = (ours, theirs) if entry.contender == OURS else (theirs, ours)
    assert_allclose(entry.time(timed), other(), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("contender", [OURS, LOOP])
def test_many(enter, contender):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((500, 5))
    Y, design = draw(rng, X @ rng.normal(0, 0.5, (5, 1000)) - 0.3), sm.add_constant(X)
    job = Job("`logit_many`, 500 × 5, 1,000 responses", [Target(40)], headline="logit_many, 1,000 responses")
    compete(enter(job, contender), lambda: numbers(fastlr.logit_many(X, Y)), lambda: loop((design, y) for y in Y.T))


@pytest.mark.parametrize("contender", [OURS, LOOP])
def test_bootstrap(enter, contender):
    rng = np.random.default_rng(2)
    X = rng.standard_normal((500, 5))
    y, design = draw(rng, X @ rng.normal(0, 0.5, 5) - 0.3), sm.add_constant(X)
    entry = enter(Job("`bootstrap`, 500 × 5, 1,000 resamples", [Target(40)]), contender)
    if contender == OURS:
        found = entry.time(lambda: numbers(fastlr.logit(X, y).bootstrap(1000, 0)))
    else:
        found = entry.time(lambda: loop((design[rows], y[rows]) for rows in rng.integers(500, size=(1000, 500))))
    assert_allclose(found[0].std(axis=0), sm.Logit(y, design).fit(disp=0, cov_type="HC0").bse, rtol=0.12)


@pytest.mark.parametrize("contender", [OURS, LOOP])
def test_by(enter, contender):
    rng = np.random.default_rng(3)
    X, groups = rng.standard_normal((125_000, 5)), rng.integers(500, size=125_000)
    y, design = draw(rng, np.vecdot(X, rng.normal(0, 0.5, (500, 5))[groups]) - 0.3), sm.add_constant(X)

    def theirs():
        parts = np.split(np.argsort(groups), np.cumsum(np.bincount(groups))[:-1])
        return loop((design[rows], y[rows]) for rows in parts)

    job = Job("`logit_by`, 500 shuffled groups of about 250 × 5", [Target(30)], headline="logit_by, 500 groups")
    compete(enter(job, contender), lambda: numbers(fastlr.logit_by(X, y, groups)), theirs)


@functools.lru_cache(maxsize=1)
def study(kind):
    """Genotypes in C order, labels and covariates. A hundredth of the "missing" genotypes are NaN."""
    rng = np.random.default_rng(4)
    count = COLUMNS if kind == "common" else COLUMNS // 5
    frequencies = np.geomspace(1e-4, 5e-3, count) if kind == "rare" else rng.uniform(0.05, 0.5, count)
    G = np.empty((ROWS, count), np.float32 if kind == "missing" else np.int8)
    rng.shuffle(frequencies)
    for row in G:
        row[:] = (rng.random((2, count), np.float32) < frequencies).sum(axis=0)
        if kind == "missing":
            row[rng.random(count) < 0.01] = np.nan
    covariates = np.column_stack([rng.normal(55, 8, ROWS), rng.integers(2, size=ROWS), rng.standard_normal((ROWS, 7))])
    margins = (covariates - covariates.mean(axis=0)) / covariates.std(axis=0) @ rng.normal(0, 0.3, 9)
    return G, draw(rng, margins + 0.2 * np.nansum(G[:, :5], axis=1) - 1), covariates


def scanned(G, y, covariates):
    with warnings.catch_warnings(action="ignore", category=fastlr.SeparationWarning):
        return numbers(fastlr.scan(G, y, covariates))


def scan_loop(G, y, covariates):
    design = sm.add_constant(covariates)
    known = ((g, np.flatnonzero(g == g) if G.dtype.kind == "f" else slice(None)) for g in G.T)
    return loop((np.column_stack([design, g])[rows], y[rows]) for g, rows in known)[:, :, -1]


def plink(folder, G, y, covariates):
    """Write the study as PLINK's files, and return a call that scans it and gives the results and the seconds."""
    folder.mkdir()
    codes = np.array([3, 2, 0, 1], np.uint8)[np.nan_to_num(G.T, nan=3).astype(np.uint8)].reshape(-1, 4)
    (folder / "g.bed").write_bytes(b"\x6c\x1b\x01" + (codes @ np.array([1, 4, 16, 64], np.uint8)).tobytes())
    (folder / "g.bim").write_text("".join(f"1 v{j} 0 {j + 1} A C\n" for j in range(G.shape[1])))
    (folder / "g.fam").write_text("".join(f"0 s{i} 0 0 0 {label + 1}\n" for i, label in enumerate(y)))
    standard = pd.DataFrame((covariates - covariates.mean(axis=0)) / covariates.std(axis=0))
    standard.add_prefix("c").add_prefix("s", axis=0).to_csv(folder / "c.txt", sep=" ", index_label="#IID")
    command = "plink2 --bfile g --covar c.txt --glm no-firth hide-covar omit-ref cols=beta,se,p --out g"

    def run():
        words = f"{command} --memory 1000 --threads {allowed_threads()}".split()
        _, seconds = timed(lambda: subprocess.run(words, cwd=folder, check=True, capture_output=True))
        return pd.read_table(folder / "g.PHENO1.glm.logistic")[["BETA", "SE", "P"]].to_numpy().T, seconds

    return run


SCANS = {
    "common": Job(
        "`scan`, 6,000 rows, 9 covariates, 20,000 int8 columns",
        [Target(40, [LOOP]), Target(3, [PLINK])],
        headline="scan of 20,000 columns",
    ),
    "missing": Job("`scan`, 4,000 float32 columns with 1% NaN", [Target(2)]),
    "rare": Job("`scan`, 4,000 rare columns, many of them separated or all zero", [Target(2)]),
}


@pytest.mark.parametrize(
    ("kind", "contender"),
    [(kind, who) for kind in SCANS for who in (OURS, PLINK, LOOP) if (kind, who) != ("rare", LOOP)],
)
def test_scan(enter, kind, contender, tmp_path):
    entry, (G, y, covariates) = enter(SCANS[kind], contender), study(kind)
    part = scanned(G[:, :PART], y, covariates)
    fine = np.isfinite(part[0])
    if contender == OURS:
        found = entry.time(scanned, G, y, covariates)
        assert_allclose(found[:, :PART][:, fine], scan_loop(G[:, :PART][:, fine], y, covariates), rtol=1e-6)
    elif contender == LOOP:
        assert_allclose(entry.time(scan_loop, G[:, :PART], y, covariates), part, rtol=1e-6)
        entry.result.seconds *= G.shape[1] / PART
        entry.result.note = f"scaled from {PART} columns"
    else:
        if not shutil.which("plink2"):
            pytest.skip("plink2 is not installed")
        entry.result.version = " ".join(subprocess.check_output(["plink2", "--version"], text=True).split()[:2])
        found = entry.time_elsewhere(plink(tmp_path / "all", G, y, covariates), threaded=True)
        start_up = plink(tmp_path / "one", G[:, :PART][:, fine][:, :1], y, covariates)
        entry.result.seconds -= min(start_up()[1] for _ in range(3))
        assert np.nanmedian(np.abs(found[:, :PART] / part - 1), axis=1).max() < 1e-3


FORMS = {
    "int8": np.array,
    "float64": lambda G: G.astype(float),
    "float64 in Fortran order": lambda G: np.asfortranarray(G, float),
    "CSR": sparse.csr_array,
    "CSC": sparse.csc_array,
}


@pytest.mark.parametrize("form", FORMS)
def test_scan_memory(enter, form):
    """It must not grow from 1,000 columns, results aside. One thread, as the peak of several varies."""
    entry, (G, y, covariates) = enter(Job(f"`scan` of 4,000 rare columns as {form}", listed=False), OURS), study("rare")
    held = FORMS[form]
    few, many = (functools.partial(scanned, held(G[:, :count]), y, covariates) for count in (1000, 4000))
    few()
    entry.result.seconds = best_time(many)
    with on_threads(1):
        entry.figure("peak memory", peak_memory(many) / 1e6, "MB", limit=(peak_memory(few) + 64 * 3000) / 1e6)
