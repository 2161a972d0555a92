"""The slowest corners

Forms of X, options and awkward data, at 3,001 × 13 (small) and 150,001 × 37 (large), with the worst ratio first. Here
every contender gets X in the same form, except liblinear, which gets CSR untimed. Fits are to a gap of 1e-8.
"""

from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from threadpoolctl import threadpool_limits

import fastlr
from benchmarks import peers
from benchmarks.calibration import GAP, remember
from benchmarks.corners import CORNERS, FORMS, load
from benchmarks.results import OURS, Job, Target

pytestmark = pytest.mark.long

LBFGS, CHOLESKY, NEWTON_CG = "scikit-learn lbfgs", "scikit-learn newton-cholesky", "scikit-learn newton-cg"
INTELEX, LIBLINEAR, GLUM = "intelex lbfgs", "liblinear-multicore", "glum"
RIVALS = {
    "CSR": [LBFGS, CHOLESKY, LIBLINEAR],
    "CSC": [LBFGS, CHOLESKY],
    "weights": [CHOLESKY, LBFGS],
    "offsets": [GLUM],
    "softmax, 6 classes, sparse and wide": [NEWTON_CG, LBFGS],
    "lasso": [GLUM, LIBLINEAR],
}
SETTINGS = [("small", 2), ("large", 2), ("large", 1)]


@contextmanager
def on_threads(count):
    before = fastlr.get_num_threads()
    fastlr.set_num_threads(count)
    try:
        with threadpool_limits(count):
            yield
    finally:  # a peer that never reaches the gap leaves by a skip
        fastlr.set_num_threads(before)


def job(call, name, size, threads):
    return Job(f"{call}, {name}, {size}" + ", one thread" * (threads == 1), [Target(2)], corner=True)


def our_fit(corner, **options):
    problem = corner.problem
    model = fastlr.LogisticRegression(problem.C, l1_ratio=corner.l1_ratio, **options)
    return model.fit(corner.X, problem.y, problem.weights, problem.offset)


def peer_fit(corner, contender, threads):
    problem = corner.problem
    if contender == LIBLINEAR:
        return peers.liblinear(problem, lasso=bool(corner.l1_ratio), threads=threads)
    if contender == GLUM:
        return peers.glum(problem, corner.l1_ratio)
    module, solver = ("sklearnex" if contender == INTELEX else "sklearn"), contender.split()[-1]
    return peers.scikit_learn(module, solver, problem, corner.X, threads)


def gap(corner, solution):
    problem = corner.problem

    def optimum():
        # The lower of two, so that neither side's error can pass for the other's.
        ours = our_fit(corner, tol=1e-10)
        check = GLUM if corner.l1_ratio or problem.offset is not None else NEWTON_CG
        found = [(ours.coef_, ours.intercept_), peer_fit(replace(corner, X=problem.X), check, 2)(1e-10)]
        return min(problem.objective(solution, corner.l1_ratio) for solution in found)

    best = remember(f"optimum, {problem.fingerprint}, {corner.l1_ratio}", optimum)
    return abs(problem.objective(solution, corner.l1_ratio) / best - 1)


@pytest.mark.filterwarnings("ignore:::sklearn", "ignore:::glum", "ignore:::scipy")
@pytest.mark.parametrize(
    ("name", "size", "threads", "contender"),
    [
        (name, size, threads, contender)
        for name in CORNERS
        for size, threads in SETTINGS
        for contender in [OURS, *RIVALS.get(name, [CHOLESKY, LBFGS, INTELEX])]
    ],
)
def test_fit(enter, name, size, threads, contender):
    entry, corner = enter(job("fit", name, size, threads), contender), load(name, size)
    if contender == OURS:
        with on_threads(threads):
            model = entry.time(our_fit, corner)
        assert gap(corner, (model.coef_, model.intercept_)) <= GAP
        return
    version, fit = peers.installed_version(peers.PEERS[contender].package), peer_fit(corner, contender, threads)
    with on_threads(threads):
        entry.time_to_gap(fit, partial(gap, corner), f"{name}, {corner.problem.fingerprint}", version)


@pytest.mark.parametrize("contender", [OURS, "scikit-learn"])
@pytest.mark.parametrize("size", ["small", "large"])
@pytest.mark.parametrize("name", [*FORMS, "softmax, 4 classes"])
def test_predict_proba(enter, name, size, contender):
    entry, corner = enter(job("`predict_proba`", name, size, 2), contender), load(name, size)
    ours, theirs = our_fit(corner), linear_model.LogisticRegression()
    vars(theirs).update({key: value for key, value in vars(ours).items() if key.endswith("_")})
    found = entry.time((ours if contender == OURS else theirs).predict_proba, corner.X)
    assert_allclose(found, (theirs if contender == OURS else ours).predict_proba(corner.X), atol=1e-12)


@pytest.mark.parametrize("contender", [OURS, "statsmodels"])
@pytest.mark.parametrize("size", ["small", "large"])
@pytest.mark.parametrize("name", FORMS)
def test_logit(enter, name, size, contender):
    from statsmodels.discrete.discrete_model import Logit

    entry, corner = enter(job("`logit`", name, size, 2), contender), load(name, size)
    y = corner.problem.y

    def theirs():
        X = corner.X.toarray() if sparse.issparse(corner.X) else np.asarray(corner.X, np.float64)
        return Logit(y, np.c_[np.ones(len(y)), X]).fit(disp=False, tol=1e-4).bse

    def ours():
        return fastlr.logit(corner.X, y).std_err

    timed, other = (ours, theirs) if contender == OURS else (theirs, ours)
    assert_allclose(entry.time(timed), other(), rtol=1e-6)
