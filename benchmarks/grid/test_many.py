"""The calls for many fits are beside a loop over statsmodels' fits. Each makes just 8, the harder case for a batch, and
for them large is 40,001 × 13.
"""

import numpy as np
import pytest
import statsmodels.api as sm

import fastlr
from benchmarks.grid.cells import cells, compete
from benchmarks.grid.corners import SOFTMAX, UNPENALISED, dense

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]  # some corners are separated

FITS, LARGE = 8, (40_001, 13)
BINARY = [name for name in UNPENALISED if name != SOFTMAX]


def errors(problem, X, y, rows=slice(None)):
    """statsmodels' standard errors for some rows. X has its column of ones."""
    try:
        if problem.weights is not None:
            return sm.GLM(y[rows], X[rows], sm.families.Binomial(), freq_weights=problem.weights[rows]).fit().bse
        offset = None if problem.offset is None else problem.offset[rows]
        return sm.Logit(y[rows], X[rows], offset=offset).fit(disp=False, tol=1e-4).bse
    except np.linalg.LinAlgError:
        return np.full(X.shape[1], np.nan)


def with_ones(X):
    return sm.add_constant(dense(X), has_constant="add")


def race(enter, cell, ours, theirs):
    """Both make every fit, and are compared on those that have an optimum."""
    entry, problem = enter(cell.job, cell.contender), cell.corner.problem
    options = {"weights": problem.weights, "weight_type": "frequency", "offset": problem.offset}
    fine = ours(**options).converged
    compete(entry, cell, lambda: ours(**options).std_err[fine], lambda: np.array(theirs())[fine], rtol=1e-5)


@cells(["logit_many"], BINARY, "statsmodels", LARGE)
def test_many(enter, cell):
    X, problem = cell.corner.X, cell.corner.problem
    Y = np.where(np.random.default_rng(2).random((len(problem.y), FITS)) < 0.9, problem.y[:, None], 0)

    def theirs():
        design = with_ones(X)
        return [errors(problem, design, y) for y in Y.T]

    race(enter, cell, lambda **options: fastlr.logit_many(X, Y, **options), theirs)


@cells(["logit_by"], BINARY, "statsmodels", LARGE)
def test_by(enter, cell):
    X, problem = cell.corner.X, cell.corner.problem
    groups = np.random.default_rng(2).integers(FITS, size=len(problem.y))

    def theirs():
        design = with_ones(X)
        return [errors(problem, design, problem.y, groups == group) for group in range(FITS)]

    race(enter, cell, lambda **options: fastlr.logit_by(X, problem.y, groups, **options), theirs)


@cells(["scan"], BINARY, "statsmodels", LARGE)
def test_scan(enter, cell):
    """Here the corner is G, and there is a fit for each of its columns."""
    G, problem = cell.corner.X, cell.corner.problem
    covariates = np.random.default_rng(2).standard_normal((len(problem.y), 3))

    def theirs():
        design = with_ones(covariates)
        return [errors(problem, np.c_[design, g], problem.y)[-1] for g in dense(G).T]

    race(enter, cell, lambda **options: fastlr.scan(G, problem.y, covariates, **options), theirs)


@cells(["fit.bootstrap"], [name for name in BINARY if "rare" not in name and "event" not in name], "statsmodels", LARGE)
def test_bootstrap(enter, cell):
    entry, X, problem = enter(cell.job, cell.contender), cell.corner.X, cell.corner.problem
    fit, n = fastlr.logit(X, problem.y, weights=problem.weights, offset=problem.offset), len(problem.y)

    def theirs():
        design, resamples = with_ones(X), np.random.default_rng(2).integers(n, size=(FITS, n))
        return np.median([errors(problem, design, problem.y, rows) for rows in resamples], axis=0)

    compete(entry, cell, lambda: np.median(fit.bootstrap(FITS, 2).std_err, axis=0), theirs, rtol=0.3)
