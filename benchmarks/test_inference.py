"""Inference

`logit` with its standard errors, at every contender's default tolerance, which is checked to give the same errors to
three digits. The formula is for late arrivals among the flights, with five numbers and three categories. Firth's fits
include the profile interval of every coefficient.
"""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlr
from benchmarks.peers import installed_version
from benchmarks.problems import flights_table, gaussian
from benchmarks.results import OURS, Job, Target

FORMULA = "late ~ day + sched_dep_time + sched_arr_time + dep_delay + distance + C(month) + carrier + origin"
problem = functools.lru_cache(maxsize=1)(gaussian)
flights = functools.cache(flights_table)


def glum_errors(X, y=None, **options):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="binomial", alpha=0, robust=False, **options).fit(X, y)
    y = X["late"] if y is None else y
    return model.std_errors(X, y, dispersion=1.0)


def statsmodels_errors(X, y):
    from statsmodels.discrete.discrete_model import Logit

    return Logit(y, X).fit(disp=False).bse


@pytest.mark.parametrize("contender", [OURS, "statsmodels", "glum"])
@pytest.mark.parametrize(("rows", "columns", "ratio"), [(1_000, 10, 5), (1_000_000, 20, 10)])
def test_standard_errors(enter, rows, columns, ratio, contender):
    shape = f"{rows:,} × {columns}"
    entry = enter(Job(f"`logit` with errors, {shape}", [Target(ratio)], headline=f"logit, {shape}"), contender)
    data = problem(rows, columns, correlation=0.5)
    design = np.c_[np.ones(rows), data.X]
    if contender == OURS:
        errors = entry.time(lambda: fastlr.logit(data.X, data.y).std_err)
    else:
        entry.result.version = installed_version(contender)
        errors = entry.time(*((glum_errors, data.X) if contender == "glum" else (statsmodels_errors, design)), data.y)
    chances = fastlr.logit(data.X, data.y).predict(data.X)
    expected = np.sqrt(np.diag(np.linalg.inv(design.T * (chances * (1 - chances)) @ design)))
    assert_allclose(errors, expected * (np.sqrt(rows / (rows - columns - 1)) if contender == "glum" else 1), rtol=1e-4)


# The peers warn of the flights that left very late.
@pytest.mark.filterwarnings("ignore:overflow encountered in exp", "ignore:Sigmoid function too close")
@pytest.mark.parametrize("contender", [OURS, "glum", "statsmodels"])
def test_formula(enter, contender):
    table = flights()
    entry = enter(
        Job(f"`logit` from a formula, {len(table):,} flights", [Target(5)], headline="logit, formula"), contender
    )
    if contender == OURS:
        errors = entry.time(lambda: fastlr.logit(FORMULA, data=table).std_err)
    elif contender == "glum":
        entry.result.version = installed_version(contender)
        errors = entry.time(lambda: glum_errors(table, formula=FORMULA, drop_first=True))
    else:
        entry.result.version = installed_version(contender)
        from statsmodels.formula.api import logit

        errors = entry.time(lambda: logit(FORMULA, table).fit(disp=False).bse)
    assert_allclose(np.sort(errors), np.sort(fastlr.logit(FORMULA, data=table).std_err), rtol=5e-4)


@pytest.mark.parametrize("contender", [OURS, "firthmodels"])
@pytest.mark.parametrize(("rows", "columns"), [(80, 3), (1_000, 10), (3_000, 70), (20_000, 15), (400_000, 15)])
def test_firth(enter, rows, columns, contender):
    entry = enter(Job(f"Firth with profile intervals, {rows:,} × {columns}", [Target(5)]), contender)
    data = problem(rows, columns, correlation=0.5)
    # The last column is a rare exposure that only events have.
    X = np.c_[data.X[:, 1:], (np.arange(rows) % (rows // 16) == 0) * data.y]

    def ours():
        return fastlr.logit(X, data.y, firth=True).conf_int(method="profile")

    def theirs():
        from firthmodels import FirthLogisticRegression

        return np.roll(FirthLogisticRegression(backend="numba").fit(X, data.y).conf_int(method="pl"), 1, axis=0)

    if contender != OURS:
        entry.result.version = installed_version(contender)
    assert_allclose(entry.time(ours if contender == OURS else theirs), ours(), atol=2e-3)
