"""`logit` and its result's methods are beside statsmodels', and Firth's fit beside firthmodels'. For them large is
60,001 × 23.
"""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import fastlr
from benchmarks.grid.cells import cells, compete
from benchmarks.grid.corners import FORMS, SOFTMAX, UNPENALISED, dense
from benchmarks.peers import installed_version

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]  # some corners are separated

LARGE = (60_001, 23)
SOME = ["C order", "float32", "CSR", "pandas", "Polars", "one column", "nearly separable"]


def design(corner):
    return np.c_[np.ones(len(corner.problem.y)), dense(corner.X)]


def our_fit(corner, **options):
    problem = corner.problem
    vectors = {"weights": problem.weights, "weight_type": "frequency", "offset": problem.offset}
    return fastlr.logit(corner.X, problem.y, **vectors, **options)


def their_fit(corner, **options):
    problem = corner.problem
    if problem.weights is not None:
        return sm.GLM(problem.y, design(corner), sm.families.Binomial(), freq_weights=problem.weights).fit()
    if problem.classes > 2:
        return sm.MNLogit(problem.y, design(corner)).fit(disp=False, tol=1e-4, **options)
    return sm.Logit(problem.y, design(corner), offset=problem.offset).fit(disp=False, tol=1e-4, **options)


@cells(["logit"], UNPENALISED, "statsmodels", LARGE)
def test_logit(enter, cell):
    entry, corner = enter(cell.job, cell.contender), cell.corner
    finite = np.isfinite(our_fit(corner).std_err)
    compete(entry, cell, lambda: our_fit(corner).std_err[finite], lambda: their_fit(corner).bse.T[finite], rtol=1e-5)


@cells(["logit(cov='HC0')", "logit(cov='cluster')"], SOME, "statsmodels", LARGE)
def test_robust(enter, cell):
    entry, corner, cov = enter(cell.job, cell.contender), cell.corner, cell.call.split("'")[1]
    groups = {"groups": np.arange(cell.shape[0]) % 200} if cov == "cluster" else {}
    compete(
        entry,
        cell,
        lambda: our_fit(corner, cov=cov, **groups).std_err,
        lambda: their_fit(corner, cov_type=cov, cov_kwds=groups).bse,
        rtol=1e-2,  # statsmodels has a further small-sample factor for clusters
    )


@cells(["logit(formula)"], ["pandas", "Polars"], "statsmodels", LARGE)
def test_formula(enter, cell):
    entry, X, y = enter(cell.job, cell.contender), cell.corner.X, cell.corner.problem.y
    table, formula = X.assign(y=y) if cell.name == "pandas" else X.with_columns(y=y), f"y ~ {' + '.join(X.columns)}"

    def theirs():
        return smf.logit(formula, {name: table[name].to_numpy() for name in table.columns}).fit(disp=False).bse

    compete(entry, cell, lambda: fastlr.logit(formula, data=table).std_err, theirs, rtol=1e-6)


@cells(["logit(firth=True)"], [*SOME, "one event in 10,000", "rare dummies"], "firthmodels", LARGE)
def test_firth(enter, cell):
    entry, corner = enter(cell.job, cell.contender), cell.corner
    installed_version("firthmodels")
    from firthmodels import FirthLogisticRegression

    def theirs():
        return FirthLogisticRegression(backend="numba", max_iter=500).fit(dense(corner.X), corner.problem.y).coef_

    compete(entry, cell, lambda: our_fit(corner, firth=True).coef[1:], theirs, rtol=1e-3, atol=1e-3)


@cells(["fit.predict", "fit.predict_interval"], FORMS, "statsmodels", LARGE)
def test_predictions(enter, cell):
    entry, corner = enter(cell.job, cell.contender), cell.corner
    ours, theirs = getattr(our_fit(corner), cell.call.removeprefix("fit.")), their_fit(corner)
    peer = theirs.predict if cell.call == "fit.predict" else lambda X: theirs.get_prediction(X).conf_int()
    compete(entry, cell, lambda: ours(corner.X), lambda: peer(design(corner)), atol=1e-6)


@cells(["fit.marginal_effects"], [*SOME, SOFTMAX], "statsmodels", (12_001, 23))
def test_marginal_effects(enter, cell):
    entry, ours, theirs = enter(cell.job, cell.contender), our_fit(cell.corner), their_fit(cell.corner)
    errors = (lambda: ours.marginal_effects()["std_err"]), lambda: theirs.get_margeff().margeff_se.T
    compete(entry, cell, *errors, rtol=1e-4)
