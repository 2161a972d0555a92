"""Start-up

The whole life of a fresh Python process that imports a library and makes one call, on 200 × 3 unless it says.
An empty cache is met once for each installation, and never after `fastlr.precompile()`.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from benchmarks.results import OURS, Job, Target

pytestmark = pytest.mark.long

DATA = """
import numpy as np
rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
y = (X[:, 0] > rng.logistic(size=200)).astype(int)

def long_frame():
    import pandas
    return pandas.DataFrame(np.tile(X, (1000, 1))).astype({2: int})

def wide_sparse():
    from scipy import sparse
    return sparse.hstack([X, sparse.random_array((200, 9000), density=0.01, rng=0)], format="csr")
"""
LOGIT = "import fastlr; print(fastlr.logit(X, y).p_value[1] < 0.01)"
ESTIMATOR = "from {} import LogisticRegression; print(LogisticRegression().fit(X, y).coef_[0, 0] > 0.5)"
STATSMODELS = """
from statsmodels.discrete.discrete_model import Logit
print(Logit(y, np.c_[np.ones(200), X]).fit(disp=False).pvalues[1] < 0.01)
"""
# Each gives one slope for the first column, which is about 1.
FIRST_CALLS = {
    "gradient_descent": "gradient_descent(np.zeros(3), X, y, 100)[0][0]",
    "LogisticRegression": "LogisticRegression().fit(X, y).coef_[0, 0]",
    "LogisticRegression, 200,000 rows": "LogisticRegression().fit(np.tile(X, (1000, 1)), np.tile(y, 1000)).coef_[0, 0]",
    "LogisticRegression, long frame": "LogisticRegression().fit(long_frame(), np.tile(y, 1000)).coef_[0, 0]",
    "LogisticRegression, wide sparse": "LogisticRegression().fit(wide_sparse(), y).coef_[0, 0]",
    "LogisticRegression, wide sparse lasso": "LogisticRegression(30, l1_ratio=1).fit(wide_sparse(), y).coef_[0, 0]",
    "LogisticRegression, softmax": "LogisticRegression().fit(X, y * rng.integers(1, 3, 200)).coef_[1:, 0].sum() + 0.5",
    "LogisticRegression, lasso": "LogisticRegression(l1_ratio=1).fit(X, y).coef_[0, 0]",
    "LogisticRegressionCV": "LogisticRegressionCV().fit(X, y).coef_[0, 0]",
    "logistic_path": "logistic_path(X, y).coef[-1, 0]",
    "logit, Firth with profile intervals": "logit(X, y, firth=True).conf_int(method='profile')[1, 1]",
    "logit_many": "logit_many(X, y[:, None]).coef[0, 1]",
    "logit_by": "logit_by(X, y, np.arange(200) % 2).coef[0, 1]",
    "scan": "scan(X, y).coef[0]",
    "scan, Firth": "scan(X, y, firth=True).coef[0]",
}


def run(code, **environment):
    start = time.perf_counter()
    command, root = [sys.executable, "-c", DATA + code], Path(__file__).parents[1]
    done = subprocess.run(command, capture_output=True, text=True, cwd=root, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip(), time.perf_counter() - start


@pytest.mark.parametrize(
    ("name", "code", "limit"),
    [("logit", LOGIT, 5)]
    + [(name, f"import fastlr; print(fastlr.{call} > 0.3)", 10) for name, call in FIRST_CALLS.items()],
    ids=["logit", *FIRST_CALLS],
)
def test_empty_cache(enter, tmp_path, name, code, limit):
    entry = enter(Job(f"empty cache: {name}"), OURS)
    assert entry.time_elsewhere(lambda: run(code, NUMBA_CACHE_DIR=str(tmp_path)), rounds=1) == "True"
    entry.figure("time", entry.result.seconds, "s", limit=limit)


@pytest.mark.parametrize(
    ("name", "ratio", "contender", "code"),
    [
        ("logit", 1.3, OURS, LOGIT),
        ("logit", 1.3, "statsmodels", STATSMODELS),
        ("LogisticRegression", 0.667, OURS, ESTIMATOR.format("fastlr")),
        ("LogisticRegression", 0.667, "scikit-learn", ESTIMATOR.format("sklearn.linear_model")),
    ],
    ids=lambda value: str(value)[:20],
)
def test_warm_cache(enter, name, ratio, contender, code):
    entry = enter(Job(f"warm cache: {name}", [Target(ratio)]), contender)
    assert entry.time_elsewhere(lambda: run(code), rounds=6) == "True"
