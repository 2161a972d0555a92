"""Categories

Generated clicks as a frame: four numbers, and eight long-tailed categories with up to 200,000 levels. A peer's time
includes `OneHotEncoder`'s. On Dask, two worker processes of one thread each hold four persisted partitions, and the
traffic is each round's pickled request and merged answer, counted once for each partition.
"""

import pickle
from functools import cache, partial
from unittest import mock

import dask
import dask.dataframe as dd
import numpy as np
import pytest

import fastlr
from benchmarks.calibration import GAP
from benchmarks.harness import best_time, peak_memory, timed
from benchmarks.heavy_peers import time_by_tolerance, time_scikit_learn
from benchmarks.optimum import gap
from benchmarks.peers import PEERS, installed_version
from benchmarks.problems import Problem, clicks_table, one_hot
from benchmarks.results import OURS, Job, Target
from benchmarks.test_dask import cluster
from fastlr._inputs.dask.chunks import Chunks

pytestmark = pytest.mark.long

ROWS, PARTITIONS = 1_000_000, 4
SLOW = pytest.mark.slow_peer
NEWTON_CG, LIBLINEAR = "scikit-learn newton-cg", "liblinear-multicore"
TITLE = f"fit, generated clicks as a frame, {ROWS:,} rows"

clicks = cache(clicks_table)


def fit(X, y):
    return fastlr.LogisticRegression().fit(X, y)


@pytest.mark.parametrize("contender", [OURS, NEWTON_CG, pytest.param(LIBLINEAR, marks=SLOW)])
def test_fit(enter, pytestconfig, contender):
    entry, (X, y) = enter(Job(TITLE, [Target(25)], headline=TITLE), contender), clicks(ROWS)
    matrix, encoding = timed(one_hot, X)
    problem, limit = Problem(matrix, y), pytestconfig.getoption("--peer-limit")
    if contender == OURS:
        model = entry.time(fit, X, y)
        assert gap(problem, (model.coef_, model.intercept_)) <= GAP
        return
    entry.result.version = installed_version(PEERS[LIBLINEAR].package if contender == LIBLINEAR else "scikit-learn")
    if contender == LIBLINEAR:
        time_by_tolerance(entry, problem, 1e-2, limit)
    else:
        time_scikit_learn(entry, problem, "newton-cg", np.float64, limit)
    if entry.result.seconds:
        entry.result.seconds += encoding


def test_text(enter):
    entry, (X, y) = enter(Job("the same, with the categories as text", listed=False), OURS), clicks(ROWS)
    categories = X.select_dtypes("category")
    text = X.assign(**{name: x.cat.rename_categories("k{}".format).astype("str") for name, x in categories.items()})
    assert entry.time(fit, text, y).loss_curve_[-1] == pytest.approx(fit(X, y).loss_curve_[-1], GAP)


@pytest.mark.parametrize("contender", [OURS, "scikit-learn"])
def test_one_row(enter, contender):
    entry, (X, y) = enter(Job("`predict_proba`, one row of that frame", [Target(2)]), contender), clicks(ROWS)
    model, row = fit(X, y), X[:1]
    predictor = model if contender == OURS else model.to_sklearn()
    assert entry.time(predictor.predict_proba, row) == pytest.approx(model.predict_proba(X[:100])[:1])


@SLOW
def test_ten_times_the_rows(enter):
    entry, (X, y) = enter(Job(f"fit, generated clicks as a frame, {10 * ROWS:,} rows"), OURS), clicks(10 * ROWS)
    tenth = best_time(partial(fit, *clicks(ROWS)))
    assert entry.time_elsewhere(partial(timed, fit, X, y)).converged_
    entry.figure("time", entry.result.seconds / tenth, "fits to a tenth of the rows", limit=12, listed=True)
    entry.figure("peak memory", peak_memory(partial(fit, X, y)) / X.memory_usage().sum(), "frames", 1, listed=True)


@pytest.mark.filterwarnings("ignore:Sending large graph")  # the frame goes to the workers once, before the timing
@pytest.mark.parametrize("rows", [ROWS, pytest.param(10 * ROWS, marks=SLOW)])
def test_dask(enter, rows):
    entry, (X, y) = enter(Job(f"fit on Dask, generated clicks as a frame, {rows:,} rows"), OURS), clicks(rows)
    traffic, reduce = [], Chunks.reduce

    def counted(chunks, visit, *others):
        answer = reduce(chunks, visit, *others)
        traffic.append(len(chunks.blocks) * len(pickle.dumps((visit, answer))))
        return answer

    with cluster():
        frame = dd.from_pandas(X.assign(y=y), PARTITIONS)
        lazy = dask.persist(frame[list(X)], frame.y)
        with mock.patch.object(Chunks, "reduce", counted):
            fit(*lazy)  # It may compile too.
        model = entry.time_elsewhere(partial(timed, fit, *lazy), rounds=1)
    entry.figure("rounds", len(traffic), listed=True)
    entry.figure("traffic", sum(traffic) / 1e6, "MB", listed=True)
    expected = fastlr.LogisticRegression(tol=1e-9).fit(X, y)
    error = np.abs(model.predict_proba(X) - expected.predict_proba(X)).max()
    entry.figure("largest error in a probability", error, limit=1e-6)
    assert error <= 1e-6
