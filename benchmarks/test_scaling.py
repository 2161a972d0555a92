"""Ten times the size

How time and peak memory grow from 100,000 rows of 37 columns to ten times the rows. The smaller input fits in the
processor's cache and the larger does not, which is why time may grow by up to twenty.
"""

from functools import partial

import numpy as np
import pytest
from scipy import sparse

import fastlr
from benchmarks.harness import best_time, peak_memory
from benchmarks.problems import gaussian
from benchmarks.results import OURS, Job

pytestmark = pytest.mark.long


def ridge(X, y, **options):
    return partial(fastlr.LogisticRegression(**options).fit, X, y)


CALLS = {
    "fit": ridge,
    "fit, sparse": lambda X, y: ridge(sparse.csr_array(X * (abs(X) > 1.4)), y),
    "fit, softmax": lambda X, y: ridge(X, y + 2 * (X[:, 0] + np.resize([-1, 0, 1], len(y)) > 0)),
    "fit, lasso": lambda X, y: ridge(X, y, l1_ratio=1, C=200 / len(y)),
    "`predict_proba`": lambda X, y: partial(ridge(X, y)().predict_proba, X),
    "`logit`, robust errors": lambda X, y: lambda: fastlr.logit(X, y, cov="HC1").std_err,
    "`logistic_path`": lambda X, y: partial(fastlr.logistic_path, X, y, Cs=20),
    "`logit_by`, 500 rows a group": lambda X, y: partial(fastlr.logit_by, X[:, :5], y, np.arange(len(y)) // 500),
    "`scan`": lambda X, y: partial(fastlr.scan, X[:, 3:], y, X[:, :3]),
}


@pytest.fixture(scope="module")
def problem():
    return gaussian(1_000_000, 37, correlation=0.6, seed=9)


@pytest.mark.parametrize("name", CALLS)
def test_growth(enter, problem, name):
    entry = enter(Job(f"{name}, 1,000,000 rows", listed=False), OURS)
    usual, tenfold = (CALLS[name](problem.X[:rows], problem.y[:rows]) for rows in (100_000, 1_000_000))
    assert entry.time(tenfold) is not None
    entry.figure("time", entry.result.seconds / best_time(usual), "times", limit=20)
    entry.figure("peak memory", peak_memory(tenfold) / peak_memory(usual), "times", limit=11)
