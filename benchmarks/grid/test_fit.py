"""`fit` is to a gap of 1e-8. liblinear gets CSR, untimed."""

from dataclasses import replace
from functools import partial

import pytest

import fastlr
from benchmarks import peers
from benchmarks.calibration import GAP, remember
from benchmarks.grid.cells import cells
from benchmarks.grid.corners import CORNERS, WIDE_SOFTMAX
from benchmarks.results import OURS
from benchmarks.threads import on_threads

pytestmark = pytest.mark.long

LBFGS, CHOLESKY, NEWTON_CG = "scikit-learn lbfgs", "scikit-learn newton-cholesky", "scikit-learn newton-cg"
INTELEX, LIBLINEAR, GLUM = "intelex lbfgs", "liblinear-multicore", "glum"
RIVALS = {
    "CSR": [LBFGS, CHOLESKY, LIBLINEAR],
    "CSC": [LBFGS, CHOLESKY],
    "weights": [CHOLESKY, LBFGS],
    "offsets": [GLUM],
    WIDE_SOFTMAX: [NEWTON_CG, LBFGS],
    "lasso": [GLUM, LIBLINEAR],
}


def our_fit(corner, **options):
    problem = corner.problem
    model = fastlr.LogisticRegression(problem.C, l1_ratio=corner.l1_ratio, **options)
    return model.fit(corner.X, problem.y, problem.weights, problem.offset)


def peer_fit(corner, contender):
    problem = corner.problem
    if contender == LIBLINEAR:
        return peers.liblinear(problem, lasso=bool(corner.l1_ratio))
    if contender == GLUM:
        return peers.glum(problem, corner.l1_ratio)
    module, solver = ("sklearnex" if contender == INTELEX else "sklearn"), contender.split()[-1]
    return peers.scikit_learn(module, solver, problem, corner.X)


def gap(corner, solution):
    problem = corner.problem

    def optimum():
        # The lower of two, so that neither side's error can pass for the other's.
        ours = our_fit(corner, tol=1e-10)
        check = GLUM if corner.l1_ratio or problem.offset is not None else NEWTON_CG
        found = [(ours.coef_, ours.intercept_), peer_fit(replace(corner, X=problem.X), check)(1e-10)]
        return min(problem.objective(solution, corner.l1_ratio) for solution in found)

    best = remember(f"optimum, {problem.fingerprint}, {corner.l1_ratio}", optimum)
    return abs(problem.objective(solution, corner.l1_ratio) / best - 1)


@pytest.mark.filterwarnings("ignore:::sklearn", "ignore:::glum", "ignore:::scipy")
@cells(["fit"], CORNERS, lambda name: RIVALS.get(name, [CHOLESKY, LBFGS, INTELEX]))
def test_fit(enter, cell):
    entry, corner = enter(cell.job, cell.contender), cell.corner
    if cell.contender == OURS:
        with on_threads(cell.threads):
            model = entry.time(our_fit, corner)
        assert gap(corner, (model.coef_, model.intercept_)) <= GAP
        return
    version = peers.installed_version(peers.PEERS[cell.contender].package)
    fit = peer_fit(corner, cell.contender)
    with on_threads(cell.threads):
        entry.time_to_gap(fit, partial(gap, corner), f"{cell.name}, {corner.problem.fingerprint}", version)
