"""The kernels are beside vectorised NumPy and SciPy, in float64. The descent takes 10 steps. For the sigmoids,
which get X itself, large is 60,001 × 37.
"""

import numpy as np
import pytest
from scipy import sparse, special

import fastlr
from benchmarks import vectorised
from benchmarks.grid.cells import cells, compete
from benchmarks.grid.corners import FORMS, dense

pytestmark = pytest.mark.long

KERNELS = ["log_loss", "gradient", "loss_and_gradient", "hessian", "gradient_descent"]
SCIPY = {"sigmoid": special.expit, "log_sigmoid": special.log_expit}


@cells(KERNELS, [*FORMS, "weights", "one column", "two columns"], "NumPy")
def test_kernel(enter, cell):
    entry, X, problem = enter(cell.job, cell.contender), cell.corner.X, cell.corner.problem
    y, theta = problem.y.astype(float), np.random.default_rng(1).standard_normal(X.shape[1]) / np.sqrt(X.shape[1])
    options = (10, 0.05) if cell.call == "gradient_descent" else ()

    def call(module, X):
        return getattr(module, cell.call)(theta, X, y, *options, weights=problem.weights)

    def theirs():
        return call(vectorised, X if sparse.issparse(X) else dense(X))

    compete(entry, cell, lambda: call(fastlr, X), theirs, rtol=1e-9, atol=1e-13)


@cells(SCIPY, [name for name in FORMS if name not in ("CSR", "CSC")], lambda _: ["NumPy", "SciPy"], (60_001, 37))
def test_elementwise(enter, cell):
    entry, z = enter(cell.job, cell.contender), cell.corner.X
    peer = SCIPY[cell.call] if cell.contender == "SciPy" else getattr(vectorised, cell.call)
    compete(entry, cell, lambda: getattr(fastlr, cell.call)(z), lambda: peer(np.asarray(z)), rtol=1e-6)
