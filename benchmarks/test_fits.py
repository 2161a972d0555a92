"""Ridge and unpenalised fits

`LogisticRegression().fit`, to a gap of 1e-8. `C` is 1, except that the two smallest problems have no penalty.
"""

from functools import partial

import pytest

import fastlr
from benchmarks.calibration import GAP
from benchmarks.harness import best_time, peak_memory
from benchmarks.optimum import gap
from benchmarks.peers import PEERS, installed_version
from benchmarks.problems import load
from benchmarks.results import OURS, Job, Target

LBFGS, NEWTON_CG, CHOLESKY = (f"scikit-learn {solver}" for solver in ("lbfgs", "newton-cg", "newton-cholesky"))
INTELEX, INTELEX_CG, LIBLINEAR = "intelex lbfgs", "intelex newton-cg", "liblinear-multicore"

# For each problem: its description, the target, and the peers of the default run, the fastest first.
FITS = {
    "tiny": ("100 × 2", 5, ["statsmodels", CHOLESKY, LBFGS]),
    "small": ("1,000 × 10", 4, ["statsmodels", CHOLESKY, LBFGS]),
    "medium": ("20,000 × 30, correlated", 8, [INTELEX, CHOLESKY, LBFGS]),
    "tall": ("1,000,000 × 50, independent", 8, [INTELEX, LBFGS]),
    "unscaled": ("1,000,000 × 20, correlated and unscaled", 20, [CHOLESKY, LBFGS]),
    "broad": ("50,000 × 500, correlated", 6, [INTELEX, NEWTON_CG, LBFGS]),
    "wide": ("700 × 10,000", 5, [INTELEX, NEWTON_CG, LBFGS]),
    "leukemia": ("leukemia, 128 × 12,625", 10, [NEWTON_CG, INTELEX_CG]),
    "sparse": ("sparse 200,000 × 100,000", 8, [LIBLINEAR]),
    "imdb5k": ("imdb5k, sparse 5,000 × 22,190", 5, [LIBLINEAR, NEWTON_CG, LBFGS]),
    "softmax": ("40,000 × 70, 9 classes", 6, [INTELEX, NEWTON_CG, LBFGS]),
    "mnist5k": ("mnist5k / 255, 5,000 × 784, 10 classes", 5, [NEWTON_CG, LBFGS]),
    "letters": ("letters, 20,000 × 16 unscaled, 26 classes", 10, [CHOLESKY]),
    "adult": ("adult, 30,162 × 95 unscaled", 4, [LIBLINEAR, CHOLESKY, LBFGS]),
    "flights": ("flights, 327,346 × 33 unscaled", 8, [CHOLESKY, LIBLINEAR]),
    "routes": ("flights with destinations, 327,346 × 136 unscaled", 8, [CHOLESKY, LIBLINEAR]),
}
TALL = {"tall", "unscaled", "broad", "flights", "routes"}


def entries():
    for name, (_, _, quick) in FITS.items():
        for contender in dict.fromkeys([OURS, *quick, *PEERS]):
            marks = [] if contender in (OURS, *quick) else [pytest.mark.slow_peer]
            yield pytest.param(name, contender, marks=marks)


@pytest.mark.parametrize(("name", "contender"), list(entries()))
def test_fit(enter, name, contender):
    description, ratio, _ = FITS[name]
    job = Job(f"fit, {description}", [Target(ratio)], headline=f"fit, {description}")
    if contender == OURS:
        time_ours(enter(job, OURS), load(name), tall=name in TALL)
        return
    peer, problem = PEERS[contender], load(name)
    if not peer.takes(problem):
        pytest.skip(f"{contender} cannot pose this problem")
    entry, version = enter(job, contender), installed_version(peer.package)
    entry.time_to_gap(peer.adapter(problem), partial(gap, problem), problem.fingerprint, version)


def time_ours(entry, problem, tall):
    def fit():
        return fastlr.LogisticRegression(C=problem.C).fit(problem.X, problem.y)

    model = entry.time(fit)
    assert gap(problem, (model.coef_, model.intercept_)) <= GAP
    if tall:
        X = problem.X
        entry.figure("peak memory", peak_memory(fit) / 1e6, "MB", limit=(X.nbytes / 4 + 16 * len(X)) / 1e6)
        entry.figure("time", entry.result.seconds / best_time(partial(X.dot, model.coef_[0])), "reads of X")
