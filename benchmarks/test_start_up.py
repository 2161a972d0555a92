"""Start-up

The whole life of a fresh Python process that imports a library and makes one call, on 200 × 3 unless it says.
An empty cache is met once for each installation, and never after `fastlr.precompile()`.
"""

import json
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


# Each is a kind of X for a first prediction, from an array of three columns.
INPUTS = {
    "array": "X",
    "float32 by columns": "np.asfortranarray(X, 'f4')",
    "strided integers": "X.astype('i2')[::2]",
    "CSR": "sparse.csr_matrix(X)",
    "float32 CSC": "sparse.csc_array(X.astype('f4'))",
    "pandas": "pandas.DataFrame(X)",
    "long mixed pandas": "pandas.DataFrame(np.tile(X, (300, 1))).astype({2: int})",
    "Polars": "polars.DataFrame(X)",
}
MODELS = {
    "estimator": ("LogisticRegression().fit(X, y)", "predict_proba"),
    "softmax": ("LogisticRegression().fit(X, np.arange(200) % 3)", "predict_proba"),
    "path": ("logistic_path(X, y, Cs=5)", "predict_proba"),
    "logit": ("logit(X, y)", "predict"),
}
FIRST_PREDICTION = """
import time, fastlr{imports}
model, given = fastlr.load({file!r}), {given}
start = time.perf_counter()
chances = model.{method}(given)
print([time.perf_counter() - start, int(((chances > 0) & (chances < 1)).all())])
"""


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


def precompiled(enter, kinds, limit, folder):
    """Time `precompile` on an empty cache in the folder."""
    entry, code = enter(Job(f"precompile({kinds})"), OURS), f"import fastlr; fastlr.precompile({kinds})"
    entry.time_elsewhere(lambda: run(code, NUMBA_CACHE_DIR=str(folder)), rounds=1)
    assert any(folder.rglob("*.nbc"))
    entry.figure("time", entry.result.seconds, "s", limit=limit)


def test_precompile(enter, tmp_path):
    precompiled(enter, "", 60, tmp_path)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A folder with the saved models, and a cache that only `precompile("predict")` has filled."""
    folder = tmp_path_factory.mktemp("server")
    saves = (f"fastlr.save(fastlr.{fit}, {str(folder / name)!r})" for name, (fit, _) in MODELS.items())
    run("; ".join(["import fastlr", *saves]))
    run("import fastlr; fastlr.precompile('predict')", NUMBA_CACHE_DIR=str(folder))
    return folder


def test_precompile_predictions(enter, tmp_path):
    precompiled(enter, '"predict"', 10, tmp_path)


def first_prediction(server, model, given):
    """The seconds that it takes in a fresh process, once that has loaded the model and holds the rows."""
    imports = "".join(f", {name}" for name in ("pandas", "polars") if name in given)
    imports += "; from scipy import sparse" * ("sparse" in given)
    code = FIRST_PREDICTION.format(imports=imports, file=str(server / model), given=given, method=MODELS[model][1])
    seconds, valid = json.loads(run(code, NUMBA_CACHE_DIR=str(server))[0])
    assert valid
    return seconds


@pytest.mark.parametrize("model", MODELS)
def test_first_prediction(enter, server, model):
    def slowest():
        return None, max(first_prediction(server, model, given) for given in INPUTS.values())

    entry = enter(Job(f"first prediction, on the slowest kind of X: {model}"), OURS)
    entry.time_elsewhere(slowest, rounds=1)
    entry.figure("time", 1000 * entry.result.seconds, "ms", limit=50)
