"""One adapter for each peer's ridge fit.

An adapter takes a problem, and returns a function that fits it at a given tolerance. Only that function is timed.
"""

import importlib.metadata
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pytest
from scipy import sparse

from benchmarks.problems import Problem, Solution
from benchmarks.threads import allowed_threads

Fit = Callable[[float], Solution]


def installed_version(package: str) -> str:
    """The package's name and version. Skips the benchmark if it is not installed."""
    try:
        return f"{package} {importlib.metadata.version(package)}"
    except importlib.metadata.PackageNotFoundError:
        pytest.skip(f"{package} is not installed")


def _max_iter(problem: Problem) -> int:
    """Iterations enough for several seconds: a solver that loops in C cannot be interrupted."""
    return max(500, 10_000_000_000 // (problem.X.size * (problem.classes - 1)))


def scikit_learn(module: str, solver: str, problem: Problem, X: Any = None) -> Fit:
    """`X` may give the problem's X in another form."""
    estimator = importlib.import_module(f"{module}.linear_model").LogisticRegression
    max_iter = _max_iter(problem)

    def fit(tol: float) -> Solution:
        threads = allowed_threads() if module == "sklearnex" else None
        model = estimator(C=problem.C, solver=solver, tol=tol, max_iter=max_iter, n_jobs=threads)
        model.fit(problem.X if X is None else X, problem.y, problem.weights)
        return model.coef_, model.intercept_

    return fit


def _statsmodels(problem: Problem) -> Fit:
    from statsmodels.discrete.discrete_model import Logit

    design = np.c_[np.ones(len(problem.y)), problem.X]

    def fit(tol: float) -> Solution:
        params = Logit(problem.y, design).fit(tol=tol, disp=False).params
        return params[1:], params[:1]

    return fit


def glum(problem: Problem, l1_ratio: float = 0.0) -> Fit:
    from glum import GeneralizedLinearRegressor

    def fit(tol: float) -> Solution:
        alpha = 1 / (problem.C * len(problem.y))
        model = GeneralizedLinearRegressor(family="binomial", alpha=alpha, l1_ratio=l1_ratio, gradient_tol=tol)
        model.fit(problem.X, problem.y, offset=problem.offset)
        return model.coef_, model.intercept_

    return fit


def liblinear(problem: Problem, lasso: bool = False) -> Fit:
    from liblinear.liblinearutil import train

    X = sparse.csr_matrix(problem.X)  # It would convert a dense array row by row, in Python.

    def fit(tol: float) -> Solution:
        # -R leaves the intercept unpenalised.
        options = f"-q -s {6 if lasso else 0} -B 1 -R -c {problem.C} -e {tol} -m {allowed_threads()}"
        model = train(problem.y, X, options)
        weights = np.ctypeslib.as_array(model.w, (X.shape[1] + 1,)) * (1 if model.label[0] == 1 else -1)
        return weights[:-1], weights[-1:]

    return fit


def _hessian_fits(problem: Problem) -> bool:
    return problem.X.shape[1] * problem.classes < 10_000


@dataclass(frozen=True)
class Peer:
    """The package that provides a peer, its adapter, and which problems it can pose."""

    package: str
    adapter: Callable[[Problem], Fit]
    takes: Callable[[Problem], bool] = lambda _: True


# scikit-learn's "liblinear" is absent: it penalises the intercept, so it solves another problem.
PEERS = {
    "scikit-learn lbfgs": Peer("scikit-learn", partial(scikit_learn, "sklearn", "lbfgs")),
    "scikit-learn newton-cg": Peer("scikit-learn", partial(scikit_learn, "sklearn", "newton-cg")),
    "scikit-learn newton-cholesky": Peer(
        "scikit-learn", partial(scikit_learn, "sklearn", "newton-cholesky"), _hessian_fits
    ),
    "scikit-learn sag": Peer("scikit-learn", partial(scikit_learn, "sklearn", "sag")),
    "scikit-learn saga": Peer("scikit-learn", partial(scikit_learn, "sklearn", "saga")),
    "intelex lbfgs": Peer("scikit-learn-intelex", partial(scikit_learn, "sklearnex", "lbfgs")),
    "intelex newton-cg": Peer("scikit-learn-intelex", partial(scikit_learn, "sklearnex", "newton-cg")),
    "statsmodels": Peer("statsmodels", _statsmodels, lambda p: p.classes == 2 and math.isinf(p.C)),
    "glum": Peer("glum", glum, lambda p: p.classes == 2 and _hessian_fits(p)),
    "liblinear-multicore": Peer("liblinear-multicore", liblinear, lambda p: p.classes == 2 and math.isfinite(p.C)),
}
