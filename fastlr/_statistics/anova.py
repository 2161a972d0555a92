"""A test of each term, given all the others except the interactions that it is part of."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from fastlr._inputs.clusters import TooFewUnitsError
from fastlr._solvers.smooth import maximum_likelihood
from fastlr._statistics.hypotheses import COLLINEAR, Hypotheses, Test
from fastlr._statistics.profile import Profiles
from fastlr._statistics.rows import FittedRows
from fastlr._statistics.terms import Term, containing

Dropped = Callable[[tuple[int, ...]], Test]  # tests the whole model against that without some columns

_UNFINISHED = "the fit without it did not converge"


def each_term(terms: list[Term], dropped: Dropped) -> list[Test]:
    """A term's statistic is what dropping it adds to that of dropping its interactions."""
    dropped, found = cache(dropped), []
    for term in terms:
        above = containing(term, terms)
        both, base = dropped(tuple(sorted([*term.columns, *above]))), dropped(tuple(above)) if above else Test(0.0, 0)
        reason = both.reason or (base.reason if base.df else "") or COLLINEAR * (both.df == base.df)
        statistic = math.nan if reason else max(both.statistic - (base.statistic if base.df else 0), 0.0)
        found.append(Test(statistic, both.df - base.df, reason))
    return found


def by_likelihood(rows: FittedRows, columns: tuple[int, ...]) -> Test:
    """Fit the model again without the columns."""
    data = rows.problem.data.subset(np.setdiff1d(np.arange(rows.problem.data.n_columns), columns))
    if not data.width:
        return Test(2 * (rows.null_loss() - rows.estimate.loss), rows.estimate.rank)
    smaller = maximum_likelihood(data)[0]
    statistic, df = 2 * (smaller.loss - rows.estimate.loss), rows.estimate.rank - smaller.rank
    return Test(statistic, df, _UNFINISHED * (not smaller.converged))


def by_penalised_likelihood(profiles: Profiles, hypotheses: Hypotheses, columns: tuple[int, ...]) -> Test:
    """Hold the columns' parameters at zero, under the whole model's penalty."""
    parameters = hypotheses.of_columns(columns).argmax(axis=1).tolist()
    if hypotheses.is_shadowed(columns) or not parameters:
        return Test(math.nan, len(parameters), COLLINEAR)
    statistic = profiles.ratio_statistic(parameters)
    return Test(statistic, len(parameters), _UNFINISHED * math.isnan(statistic))


def by_wald(hypotheses: Hypotheses, columns: tuple[int, ...]) -> Test:
    """One term that is too wide for the clusters does not keep the others from being tested."""
    try:
        return hypotheses.test_columns(columns)
    except TooFewUnitsError:
        return Test(math.nan, len(hypotheses.of_columns(columns)), "there are too few clusters for a joint test")
