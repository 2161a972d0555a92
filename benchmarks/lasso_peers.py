"""Adapters for the peers' lasso fits, paths and cross-validation, for two classes.

glmnet runs in R and adelie in a Python of its own. Each reports the time of its call alone.
"""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from benchmarks.peers import Fit
from benchmarks.problems import Array, Problem, Solution

TimedPath = Callable[[float], tuple[list[Solution], float]]

_GLMNET = """
suppressMessages(library(glmnet))
a <- commandArgs(TRUE); setwd(a[1]); tol <- as.numeric(a[2]); alpha <- as.numeric(a[3])
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
y <- numbers("y"); x <- matrix(numbers("X"), length(y)); lambda <- numbers("lambda"); folds <- numbers("folds")
glmnet.control(fdev = 0, devmax = 1)  # or it would stop short of the last values
run <- function(rows, columns, lambda) {
  options <- list(x[rows, columns], y[rows], family = "binomial", alpha = alpha, lambda = lambda, standardize = FALSE,
                  thresh = tol, maxit = 1e7)
  start <- Sys.time()
  fit <- if (length(folds)) do.call(cv.glmnet, c(options, list(foldid = folds[rows])))$glmnet.fit
         else do.call(glmnet, options)
  c(as.numeric(Sys.time() - start, units = "secs"), as.matrix(coef(fit)))
}
invisible(run(seq_along(y), 1:2, lambda[1:2]))  # R loads code on first use
writeBin(run(seq_along(y), seq_len(ncol(x)), lambda), "result")
"""

_ADELIE = """
import os, sys, time
import adelie, numpy as np
os.chdir(sys.argv[1])
y, lambdas, tol = np.fromfile("y"), np.fromfile("lambda"), float(sys.argv[2])
X = np.fromfile("X").reshape(-1, y.size).T
times = []
for threads in (os.cpu_count(), 1):  # it is often faster on one
    start = time.perf_counter()
    state = adelie.grpnet(X, adelie.glm.binomial(y), lmda_path=lambdas, tol=tol, irls_tol=tol, early_exit=False,
                          n_threads=threads, progress_bar=False)
    times.append(time.perf_counter() - start)
np.append(min(times), np.c_[state.intercepts, state.betas.toarray()]).tofile("result")
"""


def skglm(problem: Problem) -> Fit:
    from skglm import SparseLogisticRegression

    X = sparse.csc_matrix(problem.X) if sparse.issparse(problem.X) else np.asfortranarray(problem.X)

    def fit(tol: float) -> Solution:
        alpha = 1 / (problem.C * len(problem.y))
        try:
            model = SparseLogisticRegression(alpha=alpha, tol=tol, max_iter=100).fit(X, problem.y)
        except SystemError as error:  # what Numba makes of the calibration's time limit
            raise TimeoutError from error
        return model.coef_, np.atleast_1d(model.intercept_)

    return fit


def glmnet_version() -> str:
    command = ["Rscript", "-e", 'cat(format(packageVersion("glmnet")))']
    if not (version := shutil.which("Rscript") and subprocess.run(command, capture_output=True, text=True).stdout):
        pytest.skip("R's glmnet is not installed")
    return f"glmnet {version}"


def adelie_version() -> str:
    if "FASTLR_ADELIE_PYTHON" not in os.environ:
        pytest.skip("FASTLR_ADELIE_PYTHON does not name a Python that has adelie")
    script = "from importlib.metadata import version; print(version('adelie'))"
    return f"adelie {subprocess.check_output([os.environ['FASTLR_ADELIE_PYTHON'], '-c', script], text=True).strip()}"


def glmnet(problem: Problem, Cs: Array, folder: Path, l1_ratio: float = 1.0, folds: Array | None = None) -> TimedPath:
    """With each row's fold number, from 1, it is `cv.glmnet`."""
    (folder / "script").write_text(_GLMNET)
    np.asarray([] if folds is None else folds, np.float64).tofile(folder / "folds")
    return _elsewhere("Rscript", problem, Cs, folder, l1_ratio)


def adelie(problem: Problem, Cs: Array, folder: Path) -> TimedPath:
    (folder / "script").write_text(_ADELIE)
    return _elsewhere(os.environ["FASTLR_ADELIE_PYTHON"], problem, Cs, folder, 1.0)


def _elsewhere(program: str, problem: Problem, Cs: Array, folder: Path, l1_ratio: float) -> TimedPath:
    for name, values in {"X": problem.X.T, "y": problem.y, "lambda": 1 / (Cs * len(problem.y))}.items():
        np.ascontiguousarray(values, np.float64).tofile(folder / name)

    def fit(tol: float) -> tuple[list[Solution], float]:
        command = [program, str(folder / "script"), str(folder), str(tol), str(l1_ratio)]
        if subprocess.run(command, capture_output=True).returncode:
            return [], np.nan  # at an extreme tolerance; an empty path has no gap
        result = np.fromfile(folder / "result")
        return [(row[1:], row[:1]) for row in result[1:].reshape(-1, problem.X.shape[1] + 1)], result[0]

    return fit
