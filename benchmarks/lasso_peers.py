"""Adapters for the peers' lasso fits, paths and cross-validation.

glmnet runs in R and adelie in a Python of its own. Each reports the time of its call alone.
"""

import atexit
import functools
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from scipy import sparse

from benchmarks.calibration import GAP
from benchmarks.harness import Entry
from benchmarks.peers import Fit
from benchmarks.problems import Array, Problem, Solution
from benchmarks.threads import allowed_threads

TimedPath = Callable[[float], tuple[list[Solution], float]]

# Each script serves one line after another: a folder of raw doubles, a tolerance, the L1 share and the threads.
_GLMNET = """
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1, pmin = 1e-300)  # or it would stop short of the last values, and clip probabilities
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
run <- function(tol, alpha) {
  y <- numbers("y"); folds <- numbers("folds"); weights <- numbers("weights"); offset <- numbers("offset")
  shape <- numbers("shape")
  x <- if (length(numbers("indptr"))) sparseMatrix(i = numbers("indices"), p = numbers("indptr"), x = numbers("X"),
                                                   dims = shape, index1 = FALSE) else matrix(numbers("X"), shape[1])
  options <- list(x, y, family = if (max(y) > 1) "multinomial" else "binomial", alpha = alpha, thresh = tol,
                  lambda = numbers("lambda"), standardize = FALSE, maxit = 1e7)
  if (length(weights)) options$weights <- weights
  if (length(offset)) options$offset <- offset
  start <- Sys.time()
  fit <- if (length(folds)) do.call(cv.glmnet, c(options, list(foldid = folds)))$glmnet.fit
         else do.call(glmnet, options)
  c(as.numeric(Sys.time() - start, units = "secs"), as.matrix(do.call(rbind, c(coef(fit)))))
}
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  a <- strsplit(line, "\\t")[[1]]; setwd(a[1])
  writeBin(tryCatch(run(as.numeric(a[2]), as.numeric(a[3])), error = function(e) NaN), "result")
  cat("done\\n")
}
"""

_ADELIE = """
import os, sys, time
import adelie, numpy as np
for line in sys.stdin:
    folder, tol, _, threads = line.split("\\t")
    os.chdir(folder)
    y, weights, offset, lambdas = map(np.fromfile, ("y", "weights", "offset", "lambda"))
    X = np.fromfile("X").reshape(-1, y.size).T
    try:
        start = time.perf_counter()
        loss = adelie.glm.binomial(y, weights=weights / weights.sum() if weights.size else None)
        state = adelie.grpnet(X, loss, offsets=offset if offset.size else None, lmda_path=lambdas, tol=float(tol),
                              irls_tol=float(tol), early_exit=False, n_threads=int(threads), progress_bar=False)
        np.append(time.perf_counter() - start, np.c_[state.intercepts, state.betas.toarray()]).tofile("result")
    except Exception:
        np.array([np.nan]).tofile("result")
    print("done", flush=True)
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

    fit(1e-3)  # It compiles now, since a time limit that interrupted the compiler could leave LLVM's lock held.
    return fit


@functools.cache
def glmnet_version() -> str:
    command = ["Rscript", "-e", 'cat(format(packageVersion("glmnet")))']
    if not (version := shutil.which("Rscript") and subprocess.run(command, capture_output=True, text=True).stdout):
        pytest.skip("R's glmnet is not installed")
    return f"glmnet {version}"


@functools.cache
def adelie_version() -> str:
    if "FASTLR_ADELIE_PYTHON" not in os.environ:
        pytest.skip("FASTLR_ADELIE_PYTHON does not name a Python that has adelie")
    script = "from importlib.metadata import version; print(version('adelie'))"
    return f"adelie {subprocess.check_output([os.environ['FASTLR_ADELIE_PYTHON'], '-c', script], text=True).strip()}"


def glmnet(problem: Problem, Cs: Array, folder: Path, l1_ratio: float = 1.0, folds: Array | None = None) -> TimedPath:
    """With each row's fold number, from 1, it is `cv.glmnet`."""
    X = problem.X.tocsc() if isinstance(problem.X, sparse.csr_matrix) else None
    parts = {"X": problem.X.T if X is None else X.data, "shape": problem.X.shape, "folds": folds}
    parts |= {name: getattr(X, name, None) for name in ("indices", "indptr")}
    return _elsewhere("Rscript", _GLMNET, problem, Cs, folder, l1_ratio, parts)


def adelie(problem: Problem, Cs: Array, folder: Path) -> TimedPath:
    X = problem.X.toarray() if isinstance(problem.X, sparse.csr_matrix) else problem.X
    return _elsewhere(os.environ["FASTLR_ADELIE_PYTHON"], _ADELIE, problem, Cs, folder, 1.0, {"X": X.T})


_servers: dict[str, subprocess.Popen[str]] = {}  # starting one takes longer than most fits


@atexit.register
def _stop_servers() -> None:
    for server in _servers.values():
        server.communicate()


def _elsewhere(
    program: str, script: str, problem: Problem, Cs: Array, folder: Path, l1_ratio: float, parts: dict[str, Any]
) -> TimedPath:
    total = len(problem.y) if problem.weights is None else problem.weights.sum()
    parts |= {"y": problem.y, "weights": problem.weights, "offset": problem.offset, "lambda": 1 / (Cs * total)}
    for name, values in parts.items():
        np.ascontiguousarray([] if values is None else values, np.float64).tofile(folder / name)
    (folder / "script").write_text(script)

    def fit(tol: float) -> tuple[list[Solution], float]:
        server = _servers.pop(program, None) or subprocess.Popen(
            [program, folder / "script"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        assert server.stdin
        assert server.stdout
        try:
            print(folder, tol, l1_ratio, allowed_threads(), sep="\t", file=server.stdin, flush=True)
            next(line for line in server.stdout if line == "done\n")
        except BaseException:  # such as the calibration's time limit
            with server:
                server.kill()
            raise
        _servers[program], result = server, np.fromfile(folder / "result")
        # At an extreme tolerance there may be no fits, and an empty path has no gap.
        fits = result[1:].reshape(-1, 1 if problem.classes == 2 else problem.classes, problem.X.shape[1] + 1)
        return [(fit[:, 1:], fit[:, 0]) for fit in fits], result[0]

    return fit


def time_to_gap(
    entry: Entry, fit: TimedPath, gap: Callable[[list[Solution]], float], problem: str, version: str
) -> None:
    """`Entry.time_to_gap` for these peers, whose tolerances are on squared steps and so lie lower than the others'."""
    tol = entry.calibrate(lambda tol: gap(fit(tol * 1e-6)[0]), problem, version, start_up=10) * 1e-6
    entry.result.note = f"tol {tol:.0e}"
    assert gap(entry.time_elsewhere(functools.partial(fit, tol), threaded=entry.contender == "adelie")) <= GAP
