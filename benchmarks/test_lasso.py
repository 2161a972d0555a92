"""The lasso, paths and cross-validation

To a gap of 1e-8 at every value of C, against a lower bound from the dual problem. The first penalty is the weakest
that zeroes every coefficient. fastlr gets X in row order, and each peer in the layout that it works in. glmnet and
scikit-learn's `liblinear` solver have no threads of their own.
"""

import functools
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import entr, expit
from sklearn import linear_model
from sklearn.model_selection import PredefinedSplit

import fastlr
from benchmarks import lasso_peers, peers
from benchmarks.calibration import GAP, remember
from benchmarks.peers import installed_version
from benchmarks.problems import gaussian, stored, word_counts
from benchmarks.results import OURS, Job, Target
from benchmarks.threads import allowed_threads

pytestmark = pytest.mark.long

SKGLM, LIBLINEAR, GLMNET, ADELIE, CV_GLMNET = "skglm", "liblinear-multicore", "glmnet", "adelie", "cv.glmnet"
PROBLEMS = {
    "wide": ("1,000 × 10,000", lambda: gaussian(1_000, 10_000, seed=1)),
    "sparse": ("sparse 100,000 × 100,000", lambda: word_counts(100_000, 100_000, seed=1)),
    "tall": ("50,000 × 100", lambda: gaussian(50_000, 100, correlation=0.5, seed=1)),
    "leukemia": ("leukemia", lambda: stored("leukemia")),
    "medium": ("10,000 × 100", lambda: gaussian(10_000, 100, correlation=0.5, seed=1)),
}


@functools.lru_cache(maxsize=1)
def load(name):
    return PROBLEMS[name][1]()


def first_C(problem):
    return 1 / np.abs(problem.X.T @ (problem.y - problem.y.mean())).max()


def lower_bounds(problem, Cs, l1_ratio):
    """The dual objective bounds the optimum from below, whoever's residuals it is given."""
    path, bounds = fastlr.logistic_path(problem.X, problem.y, Cs=Cs, l1_ratio=l1_ratio, tol=1e-11), []
    for C, coef, intercept in zip(Cs, path.coef, path.intercept, strict=True):
        residuals = expit(problem.X @ coef + intercept) - problem.y
        assert abs(residuals.sum()) < 1e-6
        pulls = problem.X.T @ residuals
        chances = problem.y + residuals / (max(1, C * np.abs(pulls).max()) if l1_ratio else 1)
        bounds.append((entr(chances) + entr(1 - chances)).sum() - (0 if l1_ratio else C * pulls @ pulls / 2))
    return bounds


def gap(problem, Cs, l1_ratio, solutions):
    key = f"lower bounds, {problem.fingerprint}, {len(Cs)} to {Cs[-1]:g}, {l1_ratio}"
    bounds = remember(key, functools.partial(lower_bounds, problem, Cs, l1_ratio))
    if len(solutions) < len(Cs):
        return math.inf
    values = [replace(problem, C=C).objective(found, l1_ratio) for C, found in zip(Cs, solutions, strict=True)]
    return np.abs(np.divide(values, bounds) - 1).max()


def time_elsewhere(entry, fit, problem, Cs, l1_ratio, version):
    gap_of = functools.partial(gap, problem, Cs, l1_ratio)
    lasso_peers.time_to_gap(entry, fit, gap_of, f"{problem.fingerprint}, {entry.job.name}", version)


@pytest.mark.parametrize("contender", [OURS, LIBLINEAR, SKGLM])
@pytest.mark.parametrize(("name", "share"), [("wide", 0.3), ("wide", 0.05), ("sparse", 0.01)])
def test_one_fit(enter, name, share, contender):
    title = f"lasso, {PROBLEMS[name][0]}, at {share:.0%} of the first penalty"
    entry = enter(Job(title, [Target(3)], headline=f"lasso, {PROBLEMS[name][0]}" * (share < 0.1)), contender)
    problem = replace(load(name), C=first_C(load(name)) / share)

    def gap_of(solution):
        return gap(problem, [problem.C], 1.0, [solution])

    if contender == OURS:
        model = entry.time(lambda: fastlr.LogisticRegression(problem.C, l1_ratio=1).fit(problem.X, problem.y))
        assert gap_of((model.coef_, model.intercept_)) <= GAP
        entry.figure("nonzero coefficients", np.count_nonzero(model.coef_))
    else:
        version = installed_version(contender)
        fit = lasso_peers.skglm(problem) if contender == SKGLM else peers.liblinear(problem, lasso=True)
        entry.time_to_gap(fit, gap_of, f"lasso, {problem.fingerprint}", version)


PATH_TARGETS = {"wide": [Target(5)], "tall": [Target(5)], "leukemia": [Target(2)]}


@pytest.mark.parametrize("contender", [OURS, ADELIE, GLMNET])
@pytest.mark.parametrize("name", PATH_TARGETS)
def test_path(enter, tmp_path, name, contender):
    title = f"lasso path, {PROBLEMS[name][0]}"
    entry = enter(Job(f"{title}, 100 values down to 1%", PATH_TARGETS[name], headline=title), contender)
    problem = load(name)
    Cs = first_C(problem) * np.geomspace(1, 100, 100)
    if contender == OURS:
        path = entry.time(fastlr.logistic_path, problem.X, problem.y)
        assert gap(problem, Cs, 1.0, list(zip(path.coef, path.intercept, strict=True))) <= GAP
    else:
        version = lasso_peers.adelie_version() if contender == ADELIE else lasso_peers.glmnet_version()
        adapter = lasso_peers.adelie if contender == ADELIE else lasso_peers.glmnet
        time_elsewhere(entry, adapter(problem, Cs, tmp_path), problem, Cs, 1.0, version)


SOLVERS = {"ridge": ["lbfgs", "newton-cholesky"], "lasso": ["liblinear", "saga"]}


@pytest.mark.parametrize(
    ("kind", "contender"),
    [(kind, name) for kind in SOLVERS for name in (OURS, CV_GLMNET, *(f"scikit-learn {s}" for s in SOLVERS[kind]))],
)
def test_cross_validation(enter, tmp_path, kind, contender):
    title = f"five-fold {kind} cross-validation"
    targets = [Target(10, [f"scikit-learn {solver}" for solver in SOLVERS[kind]]), Target(3, [CV_GLMNET])]
    entry = enter(Job(f"{title}, {PROBLEMS['medium'][0]}, 20 values", targets, headline=title), contender)
    problem, l1_ratio = load("medium"), float(kind == "lasso")
    X, y, folds = problem.X, problem.y, np.arange(len(problem.y)) % 5
    Cs = first_C(problem) * (np.geomspace(1, 1000, 20) if l1_ratio else np.geomspace(0.01, 1000, 20))
    common = {"Cs": Cs, "l1_ratios": [l1_ratio], "cv": PredefinedSplit(folds), "scoring": "neg_log_loss"}
    if contender == OURS:
        path = entry.time(lambda: fastlr.LogisticRegressionCV(**common).fit(X, y)).path_
        assert gap(problem, Cs, l1_ratio, list(zip(path.coef, path.intercept, strict=True))) <= GAP
    elif contender == CV_GLMNET:
        version = lasso_peers.glmnet_version()
        fit = lasso_peers.glmnet(problem, Cs, tmp_path, l1_ratio, folds + 1)
        time_elsewhere(entry, fit, problem, Cs, l1_ratio, version)
    else:
        # liblinear penalises the intercept, but by next to nothing at this scaling.
        options = {"solver": contender.split()[1], "intercept_scaling": 1e4, "max_iter": 10_000, "random_state": 0}
        first_fold = replace(problem, X=X[folds != 0], y=y[folds != 0])

        def fit(tol):
            return linear_model.LogisticRegressionCV(
                **common, **options, tol=tol, n_jobs=allowed_threads(), use_legacy_attributes=False
            ).fit(X, y)

        def gap_of(model):
            return gap(first_fold, Cs, l1_ratio, [(row[:-1], row[-1:]) for row in model.coefs_paths_[0, 0, :, 0]])

        entry.time_to_gap(fit, gap_of, f"{title}, {problem.fingerprint}", installed_version("scikit-learn"))
