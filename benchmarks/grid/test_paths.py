"""Paths, which are the lasso's, and five-fold cross-validation have 10 values of C, each to a gap of 1e-8. For them
large is 30,001 × 37. glmnet and adelie get X in their own form, untimed.
"""

import functools
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import StratifiedKFold

import fastlr
from benchmarks import lasso_peers
from benchmarks.calibration import GAP, remember
from benchmarks.grid.cells import cells
from benchmarks.grid.corners import CORNERS, SOFTMAX, WIDE_SOFTMAX
from benchmarks.peers import installed_version
from benchmarks.results import OURS
from benchmarks.threads import allowed_threads, on_threads

pytestmark = pytest.mark.long

LARGE = (30_001, 37)
GLMNET, ADELIE, CV_GLMNET = "glmnet", "adelie", "cv.glmnet"
LBFGS, CHOLESKY = "scikit-learn lbfgs", "scikit-learn newton-cholesky"
NAMES = [name for name in CORNERS if name != "lasso"]
FOLDED = [name for name in NAMES if name != "one event in 10,000"]  # three events cannot fill five folds
UNFIT = ("one column", WIDE_SOFTMAX)  # cv.glmnet refuses the first, and takes minutes over the second


def path(problem, X, l1_ratio, **options):
    return fastlr.logistic_path(
        X, problem.y, l1_ratio=l1_ratio, sample_weight=problem.weights, offset=problem.offset, **options
    )


def grid(problem, l1_ratio):
    """The usual one or, for a corner with a C of its own, one that reaches that C."""
    usual = path(problem, problem.X, 1, Cs=10).Cs * (1 if l1_ratio else np.geomspace(0.1, 100, 10))
    return np.geomspace(min(usual[0], problem.C), max(usual[-1], problem.C), 10) if problem.C != 1 else usual


def pairs(found):
    return list(zip(found.coef, found.intercept, strict=True))


def gap(problem, Cs, l1_ratio, solutions):
    """Against fastlr's own tight path, on either side, so that a peer that does better shows as a failure too."""

    def values(solutions):
        return [replace(problem, C=C).objective(each, l1_ratio) for C, each in zip(Cs, solutions, strict=True)]

    key = f"optima, {problem.fingerprint}, {Cs[0]:.6g} to {Cs[-1]:.6g}, {l1_ratio}"
    best = remember(key, lambda: values(pairs(path(problem, problem.X, l1_ratio, Cs=Cs, tol=1e-10))))
    return np.abs(np.divide(values(solutions), best) - 1).max() if len(solutions) == len(Cs) else math.inf


TIMED = {}


def time_elsewhere(entry, cell, folder, Cs, l1_ratio, folds=None):
    """Corners that differ only in form are one problem to these peers, and glmnet has no threads."""
    problem, adelie = cell.corner.problem, cell.contender == ADELIE
    problem = replace(problem, X=sparse.csr_matrix(problem.X)) if sparse.issparse(cell.corner.X) else problem
    name = f"path, {problem.fingerprint}, {l1_ratio}"
    key = name, cell.contender, adelie and cell.threads
    if key not in TIMED:
        version = lasso_peers.adelie_version() if adelie else lasso_peers.glmnet_version()
        peer = functools.partial(lasso_peers.glmnet, l1_ratio=l1_ratio, folds=folds)
        fit = (lasso_peers.adelie if adelie else peer)(problem, Cs, folder)
        with on_threads(cell.threads):
            lasso_peers.time_to_gap(entry, fit, functools.partial(gap, problem, Cs, l1_ratio), name, version)
    entry.result = TIMED.setdefault(key, entry.result)


def path_rivals(name):
    return [GLMNET] if name in (SOFTMAX, WIDE_SOFTMAX) else [ADELIE] if name == "one column" else [GLMNET, ADELIE]


@cells(["logistic_path"], NAMES, path_rivals, LARGE)
def test_path(enter, cell, tmp_path):
    entry, problem = enter(cell.job, cell.contender), cell.corner.problem
    Cs = grid(problem, 1)
    if cell.contender == OURS:
        with on_threads(cell.threads):
            found = entry.time(lambda: path(problem, cell.corner.X, 1, Cs=Cs))
        assert gap(problem, Cs, 1, pairs(found)) <= GAP
    else:
        time_elsewhere(entry, cell, tmp_path, Cs, 1)


def cross_validate(enter, cell, folder, l1_ratio):
    entry, X, problem = enter(cell.job, cell.contender), cell.corner.X, cell.corner.problem
    Cs, y = grid(problem, l1_ratio), problem.y
    common = {"Cs": Cs, "l1_ratios": [l1_ratio], "cv": 5, "scoring": "neg_log_loss"}
    folds = list(StratifiedKFold().split(y, y))
    if cell.contender == OURS:
        with on_threads(cell.threads):
            model = entry.time(fastlr.LogisticRegressionCV(**common).fit, X, y, problem.weights, problem.offset)
        assert gap(problem, Cs, l1_ratio, pairs(model.path_)) <= GAP
    elif cell.contender == CV_GLMNET:
        numbers = sum(k * np.isin(np.arange(len(y)), test) for k, (_, test) in enumerate(folds, 1))
        time_elsewhere(entry, cell, folder, Cs, l1_ratio, numbers)
    else:
        rows, solver = folds[0][0], cell.contender.split()[1]
        weights = None if problem.weights is None else problem.weights[rows]
        first_fold = replace(problem, X=problem.X[rows], y=y[rows], weights=weights)

        def fit(tol):
            options = {"solver": solver, "tol": tol, "max_iter": 1000, "use_legacy_attributes": False}
            return linear_model.LogisticRegressionCV(**common, **options, n_jobs=allowed_threads()).fit(
                X, y, problem.weights
            )

        def gap_of(model):
            return gap(first_fold, Cs, l1_ratio, [(each[:, :-1], each[:, -1]) for each in model.coefs_paths_[0, 0]])

        with on_threads(cell.threads):
            name = f"cross-validation, {cell.name}, {problem.fingerprint}"
            entry.time_to_gap(fit, gap_of, name, installed_version("scikit-learn"))


@cells(["LogisticRegressionCV(l1_ratios=1)"], [name for name in FOLDED if name not in UNFIT], CV_GLMNET, LARGE)
def test_lasso_cross_validation(enter, cell, tmp_path):
    cross_validate(enter, cell, tmp_path, 1)


def ridge_rivals(name):
    return {"offsets": [CV_GLMNET], WIDE_SOFTMAX: ["scikit-learn newton-cg"]}.get(name, [CHOLESKY, LBFGS])


@cells(["LogisticRegressionCV"], FOLDED, ridge_rivals, LARGE)
def test_ridge_cross_validation(enter, cell, tmp_path):
    cross_validate(enter, cell, tmp_path, 0)
