"""Fox and Monette's generalised variance inflation factors, which are the ordinary ones for a term of one column."""

import math

import numpy as np

from fastlr._statistics.hypotheses import COLLINEAR, OPEN, Hypotheses, Test
from fastlr._statistics.terms import Term

_SINGULAR = "the robust covariance is singular, as it is with too few clusters"


def factors(terms: list[Term], hypotheses: Hypotheses) -> list[Test]:
    """Each term's factor, as a `statistic`: the determinant of its block of the covariance, times the inverse's."""
    estimate, covariance, _ = hypotheses
    slopes = np.array(estimate.finite, np.intp)
    slopes = slopes[slopes % estimate.theta.shape[1] < terms[-1].columns.stop]
    columns = slopes % estimate.theta.shape[1]
    # In units of the model's errors, so that the columns' scales do not matter.
    errors = np.linalg.norm(covariance.model[slopes], axis=1, keepdims=True)
    units = (slopes[:, None] == np.arange(estimate.theta.size)) / errors
    values, vectors = np.linalg.eigh(covariance.of_combinations(units))
    singular = np.isnan(covariance.std_err()[slopes]).any() or not values.min(initial=1) > 1e-13 * values.max(initial=0)
    unbounded, found = set(estimate.unbounded_columns), []
    for term in terms:
        own = vectors[np.isin(columns, term.columns)]
        df = len(hypotheses.of_columns(term.columns))
        if hypotheses.is_shadowed(term.columns) or not df:
            found.append(Test(math.nan, df, COLLINEAR))
        elif singular:
            found.append(Test(math.nan, df, COLLINEAR if covariance.kind == "model" else _SINGULAR))
        elif not unbounded.isdisjoint(term.columns):
            found.append(Test(math.nan, df, OPEN))
        else:
            logs = [np.linalg.slogdet(own * values**power @ own.T)[1] for power in (1, -1)]
            found.append(Test(float(np.exp(sum(logs))), df))
    return found
