"""Fits on Dask as it may be installed and configured."""

import threading

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, get_worker
from numpy.testing import assert_allclose

import fastlr
from fastlr._inputs.dask.chunks import Chunks
from fastlr._machine.threads import Cancelled
from tests.machine.test_processes import run
from tests.oracles import definitions

SAME_AS_IN_MEMORY = """
import dask.array as da, dask.dataframe as dd, numpy as np, pandas as pd, fastlr
from numpy.testing import assert_allclose
from fastlr._inputs.dask.table import Table

random = np.random.default_rng(0)
X = random.normal(size=(900, 4))
y = X[:, 0] > random.logistic(size=900)
expected, errors = fastlr.LogisticRegression(tol=1e-10).fit(X, y), fastlr.logit(X, y, cov="HC1").std_err
rows, labels = da.from_array(X, (400, 4)), da.from_array(y, 250)
assert Table(rows.persist()).held and not Table(rows + 0).held
frame, split = dd.from_pandas(pd.DataFrame(X), 3), da.from_array(X, (400, 3)) + 0
for lazy, given in [(rows, labels), (rows.persist(), y), (split, labels.persist()), (frame, y)]:
    model = fastlr.LogisticRegression().fit(lazy, given)
    assert isinstance(chances := model.predict_proba(lazy), da.Array)
    assert_allclose(chances.compute(), expected.predict_proba(X), atol=1e-6)
    assert_allclose((chances * 2).sum().compute(), 1800)
    assert_allclose([model.score(lazy, given), model.predict(lazy).sum().compute()],
                    [expected.score(X, y), expected.predict(X).sum()])
    assert_allclose(fastlr.logit(lazy, given, cov="HC1").std_err, errors)
"""


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with Client(
        n_workers=2, threads_per_worker=1, processes=False, protocol="tcp", set_as_default=False, **local
    ) as client:
        yield client


def test_the_local_scheduler_does_not_need_distributed():
    run("import sys; sys.modules['distributed'] = None" + SAME_AS_IN_MEMORY)


def test_array_query_planning():
    run(SAME_AS_IN_MEMORY, DASK_ARRAY__QUERY_PLANNING="True")


reads = []  # the workers are threads of this process, so they all add to it


def read_at_the_second_try(block):
    reads.append(get_worker().name)
    if len(reads) % 2:
        raise OSError("The file server is busy.")
    return block


@pytest.mark.parametrize("worker", [0, 1])
def test_annotations_reach_the_scheduler(client, worker):
    _, X, y = definitions.problem(900, 4)
    expected, rows = fastlr.LogisticRegression(tol=1e-10).fit(X, y), da.from_array(X, (400, 4))
    reads.clear()
    with dask.config.set({"optimization.fuse.active": False, "scheduler": client}):
        with dask.annotate(retries=999, workers=[worker]):
            rows = rows.map_blocks(read_at_the_second_try, meta=X[:0])
        model = fastlr.LogisticRegression().fit(rows, y)
        assert_allclose(model.predict_proba(rows).compute(), expected.predict_proba(X), atol=1e-6)
        assert model.score(rows, y) == pytest.approx(expected.score(X, y))
        assert_allclose(fastlr.logit(rows, y, cov="cluster", groups=np.arange(900) % 30).coef, fastlr.logit(X, y).coef)
    assert set(reads) == {worker}


def test_annotated_arrays_on_the_local_scheduler():
    _, X, y = definitions.problem(900, 4)
    with dask.config.set({"optimization.fuse.active": False}), dask.annotate(retries=2):
        rows = da.from_array(X, (400, 4)) + 0
        chances = fastlr.LogisticRegression().fit(rows, y).predict_proba(rows).compute()
    assert_allclose(chances, fastlr.LogisticRegression(tol=1e-10).fit(X, y).predict_proba(X), atol=1e-6)


def test_a_result_keeps_scattered_blocks_on_the_workers(client):
    _, X, y = definitions.problem(900, 4)
    with dask.config.set(scheduler=client):
        futures = client.scatter(np.split(X, 3))
        rows = da.concatenate([da.from_delayed(future, (300, 4), float) for future in futures])
        fit = fastlr.logit(rows, y)
        del rows, futures
        assert_allclose(fit.conf_int(method="profile"), fastlr.logit(X, y).conf_int(method="profile"), rtol=1e-6)


def test_ctrl_c_stops_the_local_schedulers_tasks():
    problem, stopped, both_at_work = definitions.problem(40_000, 9), threading.Event(), threading.Barrier(2, timeout=60)

    def visit(interrupts):
        both_at_work.wait()
        if interrupts:
            raise KeyboardInterrupt
        try:
            for _ in range(100_000):
                fastlr.gradient(*problem)
        except Cancelled:
            stopped.set()

    if not hasattr(dask.threaded, "ContextAwareThreadPoolExecutor"):
        pytest.skip("this Dask does not pass the caller's context to its threads")
    with dask.config.set(num_workers=2), pytest.raises(KeyboardInterrupt):
        Chunks({}, [(False,), (True,)]).reduce(visit, list)
    assert stopped.wait(60)
