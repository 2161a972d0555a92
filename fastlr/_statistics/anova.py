"""A test of each term, given all the others except the interactions that it is part of."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from fastlr._inputs.clusters import TooFewUnitsError
from fastlr._inputs.coding import Coding
from fastlr._kernels import Floats
from fastlr._solvers.smooth import maximum_likelihood
from fastlr._statistics.hypotheses import COLLINEAR, Hypotheses, Test
from fastlr._statistics.profile import Profiles
from fastlr._statistics.rows import FittedRows
from fastlr._statistics.terms import Smaller, containing, model_terms, without

Dropped = Callable[[Smaller], Test]  # tests the whole model against that without some terms

_UNFINISHED = "the fit without it did not converge"


def each_term(coding: Coding, test: Dropped) -> list[Test]:
    """A term's statistic is what dropping it adds to that of dropping its interactions."""
    terms, dropped, found = model_terms(coding), cache(lambda columns: test(without(coding, columns))), []
    for term in terms:
        above = containing(term, terms)
        both, base = dropped(tuple(sorted([*term.columns, *above]))), dropped(tuple(above)) if above else Test(0.0, 0)
        reason = both.reason or (base.reason if base.df else "") or COLLINEAR * (both.df == base.df)
        statistic = math.nan if reason else max(both.statistic - (base.statistic if base.df else 0), 0.0)
        found.append(Test(statistic, both.df - base.df, reason))
    return found


def by_likelihood(rows: FittedRows, model: Smaller) -> Test:
    """Fit the smaller model."""
    whole = rows.problem.data
    kept = np.setdiff1d(np.arange(whole.n_columns), model.zeroed)
    data = whole.subset(kept) if model.sums is None else whole.times(model.sums[:, kept])
    if not data.width:
        return Test(2 * (rows.null_loss() - rows.estimate.loss), rows.estimate.rank)
    smaller = maximum_likelihood(data)[0]
    statistic, df = 2 * (smaller.loss - rows.estimate.loss), rows.estimate.rank - smaller.rank
    return Test(statistic, df, _UNFINISHED * (not smaller.converged))


def by_penalised_likelihood(profiles: Profiles, hypotheses: Hypotheses, model: Smaller) -> Test:
    """Hold the parameters to the smaller model, under the whole model's penalty."""
    matrix, collinear = _constraints(hypotheses, model)
    if collinear:
        return Test(math.nan, len(matrix), COLLINEAR)
    statistic = profiles.combined_statistic(matrix)
    return Test(statistic, len(matrix), _UNFINISHED * math.isnan(statistic))


def by_wald(hypotheses: Hypotheses, model: Smaller) -> Test:
    """One term that is too wide for the clusters does not keep the others from being tested."""
    matrix, collinear = _constraints(hypotheses, model)
    try:
        return Test(math.nan, len(matrix), COLLINEAR) if collinear else hypotheses.test(matrix, np.zeros(len(matrix)))
    except TooFewUnitsError:
        return Test(math.nan, len(matrix), "there are too few clusters for a joint test")


def _constraints(hypotheses: Hypotheses, model: Smaller) -> tuple[Floats, bool]:
    """The combinations of the parameters that are zero in the smaller model, and whether collinearity spoils them."""
    estimate, shadowed = hypotheses.estimate, hypotheses.is_shadowed(model.columns)
    if model.sums is None:
        return (matrix := hypotheses.of_columns(model.zeroed)), shadowed or not len(matrix)
    # A collinear column that is part of a sum keeps its constraint, since what is open may cancel out of that.
    alone = model.sums.sum(axis=0) + model.sums.sum(axis=1) == 2
    left_out = {j: partners for j, partners in estimate.dependent.items() if j >= alone.size or alone[j]}
    matrix = hypotheses._replace(estimate=replace(estimate, dependent=left_out)).of_columns(model.zeroed)
    slopes = matrix.reshape(-1, estimate.theta.shape[1])[:, : alone.size]
    slopes[:] = slopes @ model.differences
    return matrix, shadowed or (left_out != estimate.dependent and bool(np.isnan(hypotheses.values(matrix)[0]).any()))
