"""Heavy jobs

Embeddings, text and clicks, with `C=1` unless a job says otherwise. Each is also timed against scikit-learn's defaults,
which stop short of the optimum. `LogisticRegressionCV()` runs at each library's defaults on four fifths of the rows,
and its loss is measured on the rest.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import fastlr
from benchmarks.calibration import GAP
from benchmarks.heavy_peers import time_by_tolerance, time_scikit_learn
from benchmarks.optimum import gap
from benchmarks.peers import PEERS, installed_version
from benchmarks.problems import load
from benchmarks.results import DEFAULTS, OURS, Job, Target

pytestmark = pytest.mark.long

NEWTON_CG, NEWTON_CG_32, LBFGS = "scikit-learn newton-cg", "scikit-learn newton-cg, float32", "scikit-learn lbfgs"
LIBLINEAR, INTELEX = "liblinear-multicore", "intelex lbfgs"
SOLVERS = {NEWTON_CG: ("newton-cg", np.float64), NEWTON_CG_32: ("newton-cg", np.float32), LBFGS: ("lbfgs", np.float64)}
LOOSE_TOLERANCES = {LIBLINEAR: 1e-2, INTELEX: 10.0}

DESCRIPTIONS = {
    "banking77": "banking77, float32 10,003 × 384, 77 classes",
    "embeddings": "generated embeddings, float32 30,000 × 512, 1,000 classes",
    "banking77_words": "banking77's words, sparse 10,003 × 23,608, 77 classes",
    "clicks": "generated clicks, one-hot, 1,000,000 rows",
    "hashed_flights": "flights, ten keys hashed to 2²⁰ columns",
    "mnist5k_raw": "mnist5k as raw pixels",
}
# For each problem and C: the targets against the fastest peer and against the defaults, and the peers of the default
# run, the fastest first. A job with no such peers takes minutes, and runs only with --slow-peers.
FITS = {
    ("banking77", 1): (4, 1.5, [NEWTON_CG_32, NEWTON_CG, LBFGS, INTELEX]),
    ("banking77", 100): (10, 2, [NEWTON_CG_32, NEWTON_CG]),
    ("banking77", 10_000): (5, None, [NEWTON_CG]),
    ("embeddings", 1): (5, 1.5, [NEWTON_CG_32]),
    ("embeddings", 10_000): (5, None, []),
    ("banking77_words", 10): (8, 5, [NEWTON_CG_32, NEWTON_CG]),
    ("banking77_words", 10_000): (5, None, []),
    ("clicks", 1): (15, 3, [NEWTON_CG]),
    ("clicks", 10_000): (5, None, []),
    ("hashed_flights", 1): (10, 3, [LIBLINEAR, NEWTON_CG]),
    ("hashed_flights", 10_000): (5, None, []),
    ("mnist5k_raw", 1): (5, None, [NEWTON_CG]),
}


def entries():
    for (name, C), (_, _, usual) in FITS.items():
        for contender in dict.fromkeys([OURS, DEFAULTS, *usual, *SOLVERS, *LOOSE_TOLERANCES]):
            marks = [] if usual and contender in (OURS, DEFAULTS, *usual) else [pytest.mark.slow_peer]
            yield pytest.param(name, C, contender, marks=marks, id=f"{name}-C{C}-{contender}")


@pytest.mark.parametrize(("name", "C", "contender"), list(entries()))
def test_fit(enter, pytestconfig, name, C, contender):
    problem, (over_peer, over_defaults, _) = replace(load(name), C=C), FITS[name, C]
    if contender in LOOSE_TOLERANCES and not PEERS[contender].takes(problem):
        pytest.skip(f"{contender} cannot pose this problem")
    title = f"fit, {DESCRIPTIONS[name]}" + f", C={C:,}" * (C != 1)
    targets = [Target(over_peer)] + ([Target(over_defaults, [DEFAULTS])] if over_defaults else [])
    entry, limit = enter(Job(title, targets, headline=title), contender), pytestconfig.getoption("--peer-limit")
    if contender == OURS:
        model = entry.time(lambda: fastlr.LogisticRegression(C).fit(problem.X, problem.y))
        assert gap(problem, (model.coef_, model.intercept_)) <= GAP
        return
    entry.result.version = installed_version(PEERS.get(contender, PEERS[LBFGS]).package)
    if contender == DEFAULTS:
        time_scikit_learn(entry, problem, None, problem.X.dtype.type, limit)
        return
    if (fastest := entry.job.fastest()) and not entry.job.results[fastest[0]].stopped:
        limit = min(limit, 1.2 * fastest[1])  # By then it has lost.
    if contender in SOLVERS:
        time_scikit_learn(entry, problem, *SOLVERS[contender], limit)
    else:
        time_by_tolerance(entry, problem, LOOSE_TOLERANCES[contender], limit)


@pytest.mark.parametrize("contender", [DEFAULTS, OURS])
@pytest.mark.parametrize("name", ["imdb5k", "digits", "banking77"])
def test_choosing_C(enter, name, contender):
    problem, title = load(name), f"LogisticRegressionCV(), {'scaled digits' if name == 'digits' else name}"
    entry = enter(Job(title, [Target(3, [DEFAULTS])], headline=title), contender)
    X, X_held, y, y_held = train_test_split(problem.X, problem.y, test_size=0.2, stratify=problem.y, random_state=0)
    if contender == OURS:
        model = entry.time(lambda: fastlr.LogisticRegressionCV().fit(X, y))
    else:
        entry.result.version = installed_version("scikit-learn")
        one_fit = partial(linear_model.LogisticRegression(tol=0, max_iter=20).fit, X, y)
        model = entry.time(linear_model.LogisticRegressionCV().fit, X, y, sample=one_fit)
    theirs = entry.job.results.get(DEFAULTS)
    as_good = 1.01 * theirs.figures["held-out loss"].value if theirs and theirs.figures else None
    entry.figure("held-out loss", log_loss(y_held, model.predict_proba(X_held)), limit=as_good, listed=True)
