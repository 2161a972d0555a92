"""Ordinal and conditional fits

Each time includes the standard errors, and each peer is set to give the slopes to six digits. R's times are those of
its call alone, on a frame that it has already read.
"""

import shutil
import subprocess
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlr
from benchmarks.grouped_problems import matched, panel, ratings
from benchmarks.harness import best_time, peak_memory
from benchmarks.peers import installed_version
from benchmarks.results import OURS, Job, Target

# It is given a package, a call that leaves `coef` and `cov`, the number of rounds, and the frame's columns.
SCRIPT = """
given <- commandArgs(TRUE); suppressMessages(library(given[1], character.only = TRUE)); names <- given[-(1:3)]
d <- setNames(as.data.frame(matrix(readBin("frame", "double", file.size("frame") / 8), ncol = length(names))), names)
slopes <- grep("^x", names, value = TRUE); call <- parse(text = given[2])
seconds <- replicate(as.integer(given[3]), {
  start <- Sys.time(); eval(call, globalenv()); as.numeric(Sys.time() - start, units = "secs")
})
writeBin(c(min(seconds), coef(fit)[slopes], sqrt(diag(cov))[slopes]), "result")
"""
ORM = "fit <- orm(reformulate(slopes, 'y'), d, eps = 1e-5); cov <- vcov(fit)"
CLOGIT = "fit <- clogit(reformulate(c(slopes, 'strata({})'), 'y'), d); cov <- vcov(fit)"


def in_r(entry, package, call, frame, folder):
    """Time an R call, and return its slopes and their errors."""
    ask = ["Rscript", "-e", f'cat(format(packageVersion("{package}")))']
    if not shutil.which("Rscript") or (found := subprocess.run(ask, capture_output=True, text=True)).returncode:
        pytest.skip(f"R's {package} is not installed")
    entry.result.version = f"{package} {found.stdout}"
    frame.to_numpy(np.float64).T.tofile(folder / "frame")
    (folder / "script").write_text(SCRIPT)

    def run():
        rounds = 10 if len(frame) < 10_000 else 2
        subprocess.run(["Rscript", "script", package, call, str(rounds), *frame.columns], cwd=folder, check=True)
        seconds, *values = np.fromfile(folder / "result")
        return np.reshape(values, (2, -1)), seconds

    return entry.time_elsewhere(run, rounds=1)


def ordinal(frame):
    X, y = frame.filter(like="x").to_numpy(), frame.y.to_numpy()
    return lambda: ((fit := fastlr.ordinal_logit(X, y)).coef, fit.std_err)


def conditional(frame, groups):
    X = frame.filter(like="x")
    return lambda: ((fit := fastlr.conditional_logit(X, frame.y, groups=frame[groups])).coef, fit.std_err)


def edi(X, y):
    from edi_kernels import fast_ordinal_regression

    fit = fast_ordinal_regression(X, y, optimization_alg="newton_raphson")
    return fit["b"], np.sqrt(np.diag(fit["vcov"]))[-X.shape[1] :]


def assert_agree(found, expected):
    assert_allclose(found[0], expected[0], rtol=0, atol=1e-6)
    assert_allclose(found[1], expected[1], rtol=1e-4)


@pytest.mark.parametrize("contender", [OURS, "edi-kernels", "rms::orm"])
@pytest.mark.parametrize(("rows", "columns", "ratio"), [(1_000, 5, 5), (200_000, 20, 15)])
def test_ordinal(enter, tmp_path, rows, columns, ratio, contender):
    entry = enter(Job(f"`ordinal_logit`, 5 levels, {rows:,} × {columns}", [Target(ratio)]), contender)
    ours = ordinal(frame := ratings(rows, columns))
    if contender == OURS:
        found = entry.time(ours)
    elif contender == "edi-kernels":
        entry.result.version = installed_version(contender)
        found = entry.time(edi, np.asfortranarray(frame.filter(like="x")), frame.y.to_numpy(np.float64))
    else:
        found = in_r(entry, "rms", ORM, frame, tmp_path)
    assert_agree(found, ours())


@pytest.mark.parametrize("contender", [OURS, "rms::orm"])
def test_many_levels(enter, tmp_path, contender):
    entry = enter(Job("`ordinal_logit`, 5,000 levels, 50,000 × 10", [Target(2)]), contender)
    ours = ordinal(frame := ratings(50_000, 10, levels=5_000))
    assert_agree(entry.time(ours) if contender == OURS else in_r(entry, "rms", ORM, frame, tmp_path), ours())


CONDITIONAL = {
    "50,000 matched sets of 5, 10 columns": (partial(matched, 50_000), "set"),
    "20,000 people seen 10 times, 5 columns": (partial(panel, 200_000), "worker"),
}


@pytest.mark.parametrize("contender", [OURS, "survival::clogit"])
@pytest.mark.parametrize("name", CONDITIONAL)
def test_conditional(enter, tmp_path, name, contender):
    entry, (make, groups) = enter(Job(f"`conditional_logit`, {name}", [Target(30)]), contender), CONDITIONAL[name]
    ours = conditional(frame := make(), groups)
    found = entry.time(ours) if contender == OURS else in_r(entry, "survival", CLOGIT.format(groups), frame, tmp_path)
    assert_agree(found, ours())


GROWING = {
    "`ordinal_logit`, 5 levels": lambda rows: ordinal(ratings(rows)),
    "`ordinal_logit`, a level for every 10 rows": lambda rows: ordinal(ratings(rows, 5, levels=rows // 10)),
    "`conditional_logit`, groups of 10": lambda rows: conditional(panel(rows), "worker"),
    "`conditional_logit`, 10 groups": lambda rows: conditional(panel(rows), "year"),
}


@pytest.mark.long
@pytest.mark.parametrize("name", GROWING)
def test_growth(enter, name):
    entry = enter(Job(f"{name}, 1,000,000 rows against a tenth", listed=False), OURS)
    usual, tenfold = GROWING[name](100_000), GROWING[name](1_000_000)
    assert np.isfinite(entry.time(tenfold)).all()
    entry.figure("time", entry.result.seconds / best_time(usual), "times", limit=20)
    entry.figure("peak memory", peak_memory(tenfold) / peak_memory(usual), "times", limit=11)
