"""Dask

Two worker processes of one thread each, on the same machine as the scheduler and the client. The arrays are persisted
in 16 chunks. dask-ml's `newton` takes no penalty, but with so many rows its answer is within the gap of the ridge's.
Its tolerance is found on one chunk and checked on the whole, and it is timed once.
The Parquet files are read again in every round, from the system's file cache where they fit in it.
"""

import os
import pickle
import signal
import threading
from contextlib import contextmanager
from functools import partial
from unittest import mock

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, wait
from scipy.special import expit

import fastlr
from benchmarks.calibration import GAP
from benchmarks.harness import best_time, timed
from benchmarks.peers import installed_version
from benchmarks.results import OURS, Job, Target
from fastlr._data import Curvature
from fastlr._inputs import reader
from fastlr._inputs.arguments import Options, Vectors
from fastlr._inputs.dask.chunks import Chunks

pytestmark = pytest.mark.long

ROWS, COLUMNS, CHUNKS = 6_000_000, 40, 16
WORKER_LIMIT, FILE_ROWS = 750e6, 60_000
FIT = Job(f"fit on Dask, {ROWS:,} × {COLUMNS}", [Target(10)], headline=f"fit on Dask, {ROWS:,} × {COLUMNS}")


def cluster(memory_limit=None):
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    return Client(n_workers=2, threads_per_worker=1, memory_limit=memory_limit, **local)


def counted_rounds():
    return mock.patch.object(Chunks, "reduce", autospec=True, side_effect=Chunks.reduce)


def part(seed, rows):
    """Correlated columns, and labels from one model for all seeds."""
    X = np.random.default_rng(seed).uniform(-1.7, 1.7, (rows, COLUMNS))
    X[:, 1:] += 0.6 * X[:, :-1]
    margins = X @ np.random.default_rng(COLUMNS).normal(0, 0.3, COLUMNS) - 0.5
    return X, (margins > np.random.default_rng([seed, 1]).logistic(size=rows)).astype(np.int64)


def gap(parts, model):
    """The ridge objective's relative height above its optimum, by Newton's decrement in plain NumPy."""
    theta, pull = np.append(model.coef_, model.intercept_), np.append(model.coef_, 0)
    value, gradient, hessians = pull @ pull / 2, pull.copy(), []
    for X, y in parts:
        margins = X @ theta[:-1] + theta[-1]
        chances = expit(margins)
        value += np.logaddexp(0, margins).sum() - margins @ y
        gradient += np.append((chances - y) @ X, (chances - y).sum())
        some = np.c_[X[::50], np.ones(len(X[::50]))]
        hessians.append(50 * (some.T * (chances * (1 - chances))[::50]) @ some)
    return gradient @ np.linalg.solve(sum(hessians), gradient) / 2 / value


def in_chunks(client, chunks, rows):
    parts = client.map(part, range(chunks), rows=rows)
    X, y = (
        da.concatenate([da.from_delayed(client.submit(pick, p, i), shape, dtype) for p in parts]).persist()
        for i, shape, dtype in [(0, (rows, COLUMNS), float), (1, (rows,), int)]
    )
    wait([X, y])
    return X, y


def pick(pair, index):
    return pair[index]


class TestPersisted:
    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        with cluster() as client:
            yield client

    @pytest.fixture(scope="class")
    @staticmethod
    def arrays(client):
        """On the workers, and in memory."""
        X, y = np.empty((CHUNKS, ROWS // CHUNKS, COLUMNS)), np.empty((CHUNKS, ROWS // CHUNKS), np.int64)
        for seed in range(CHUNKS):
            X[seed], y[seed] = part(seed, ROWS // CHUNKS)
        return in_chunks(client, CHUNKS, ROWS // CHUNKS), (X, y)

    def test_fit(self, enter, arrays):
        entry, (lazy, (X, y)) = enter(FIT, OURS), arrays
        fit = fastlr.LogisticRegression().fit
        assert gap(zip(X, y, strict=True), entry.time(fit, *lazy)) <= GAP
        in_memory = best_time(partial(fit, X.reshape(ROWS, COLUMNS), y.ravel()))
        entry.figure("time", entry.result.seconds / in_memory, "in-memory fits", limit=3)
        with counted_rounds() as rounds:
            fit(*lazy)
        entry.figure("rounds", rounds.call_count, limit=12)

    @pytest.mark.parametrize("solver", ["newton", pytest.param("lbfgs", marks=pytest.mark.slow_peer)])
    def test_dask_ml(self, enter, arrays, solver):
        entry, ((X, y), in_memory) = enter(FIT, f"dask-ml {solver}"), arrays
        parts, version = list(zip(*in_memory, strict=True)), installed_version("dask-ml")
        from dask_ml.linear_model import LogisticRegression

        def gap_on_one_chunk(tol):
            return gap(parts[:1], LogisticRegression(solver=solver, tol=tol).fit(X.blocks[0], y.blocks[0]))

        # The tolerance of lbfgs is on a gradient that is summed over the rows.
        tol = entry.calibrate(gap_on_one_chunk, FIT.name, version) * (CHUNKS if solver == "lbfgs" else 1)
        entry.result.note = f"tol {tol:.2g}"
        fit = LogisticRegression(solver=solver, tol=tol).fit
        assert gap(parts, entry.time_elsewhere(partial(timed, fit, X, y), rounds=1)) <= GAP

    def test_lost_worker(self, enter, client, arrays):
        entry, (lazy, (X, y)) = (
            enter(Job("the same, with a worker killed 0.2 s into the fit", listed=False), OURS),
            arrays,
        )
        pid = next(iter(client.run(os.getpid).values()))
        threading.Timer(0.2, os.kill, (pid, signal.SIGKILL)).start()
        model = entry.time_elsewhere(partial(timed, fastlr.LogisticRegression().fit, *lazy), rounds=1)
        assert not psutil.pid_exists(pid)
        expected = fastlr.LogisticRegression(tol=1e-10).fit(X.reshape(ROWS, COLUMNS), y.ravel())
        error = np.abs(model.predict_proba(X[0]) - expected.predict_proba(X[0])).max()
        entry.figure("largest error in a probability", error, limit=1e-6)
        assert error <= 1e-6


class TestRounds:
    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        with cluster() as client:
            yield client

    @pytest.mark.parametrize(("chunks", "rows"), [(2, 100), (1000, 100), (CHUNKS, ROWS // CHUNKS)])
    @pytest.mark.parametrize("curvature", [Curvature.NONE, Curvature.FULL])
    def test_round(self, enter, client, chunks, rows, curvature):
        wanted = "gradient" if curvature is Curvature.NONE else "Hessian"
        entry = enter(Job(f"a round for the {wanted}, {chunks:,} chunks of {rows:,} × {COLUMNS}", listed=False), OURS)
        X, y = in_chunks(client, chunks, rows)
        data = reader.read(X, Vectors(y), Options(classifier=True)).data.centred()
        evaluate = partial(data.evaluate, np.zeros((1, data.width)), None, curvature)
        assert entry.time(evaluate).loss == pytest.approx(chunks * rows * np.log(2))
        with counted_rounds() as rounds:
            answer = evaluate()
        entry.figure("request and answer", len(pickle.dumps((rounds.call_args.args[1], answer))) / 1e3, "kB a chunk")


@contextmanager
def peak_memory(client):
    """Gives a list whose one item is the most that any worker has held so far, in bytes."""
    workers, peak, done = list(map(psutil.Process, client.run(os.getpid).values())), [0], threading.Event()

    def watch():
        while not done.wait(0.005):
            peak[0] = max(peak[0], *(worker.memory_info().rss for worker in workers))

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def write_part(seed, folder):
    X, y = part(seed, FILE_ROWS)
    path = folder / f"{seed}.parquet"
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(path, compression=None, use_dictionary=False)
    return path


def test_larger_than_memory(enter, tmp_path):
    files = int(4 * 2 * WORKER_LIMIT / (8 * COLUMNS * FILE_ROWS)) + 1
    entry = enter(Job(f"fit from {files} Parquet files, {files * FILE_ROWS:,} × {COLUMNS}"), OURS)

    def fit(paths):
        table = dd.read_parquet(paths)
        return fastlr.LogisticRegression().fit(table.drop(columns="y"), table["y"])

    try:
        with cluster(WORKER_LIMIT) as client:
            paths = client.gather(client.map(write_part, range(files), folder=tmp_path))
            fit(paths[:2])  # It may compile.
            with peak_memory(client) as at_an_eighth:
                fit(paths[: files // 8])
            with peak_memory(client) as peak, counted_rounds() as rounds:
                model = entry.time_elsewhere(partial(timed, fit, paths), rounds=1)
        entry.figure("on disk", sum(path.stat().st_size for path in paths) / 1e9, "GB")
    finally:
        for path in tmp_path.iterdir():
            path.unlink()
    entry.figure("rounds", rounds.call_count, limit=12)
    entry.figure("a worker's peak memory", peak[0] / 1e6, "MB", limit=WORKER_LIMIT / 1e6)
    entry.figure("that peak", peak[0] / at_an_eighth[0], "times the peak on an eighth of the files", limit=1.2)
    assert gap((part(seed, FILE_ROWS) for seed in range(files)), model) <= GAP
