"""Wald's tests and linear combinations in the user's terms, and the table that tests each term."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastlr._inputs import caller
from fastlr._inputs.errors import listed
from fastlr._kernels import Floats
from fastlr._results import reports
from fastlr._results.table import Table
from fastlr._statistics import constraints, hypotheses, wald
from fastlr._statistics.hypotheses import Test
from fastlr._statistics.terms import Term, model_terms

if TYPE_CHECKING:
    from fastlr._results.logit import LogitResult


class WaldTest(NamedTuple):
    statistic: float
    df: int
    p_value: float


def wald_test(fit: "LogitResult", hypothesis: Any) -> WaldTest:
    given, tester = reader(fit).read(hypothesis), fit._hypotheses
    columns = [j for each in given if each.term for j in each.term.columns]
    others = [each for each in given if not each.term]
    if not others or tester.is_shadowed(columns):
        found = tester.test_columns(columns)
    else:
        whole = tester.of_columns(columns)
        targets = [0.0] * len(whole) + [each.target for each in others for _ in each.rows]
        found = tester.test(np.vstack([whole, *(_on_parameters(fit, each.rows) for each in others)]), np.array(targets))
    if found.reason:
        caller.warn(f"The test of {listed([each.text for each in given])} reads NaN, since {found.reason}.")
    return WaldTest(found.statistic, found.df, hypotheses.p_value(found.statistic, found.df, fit._covariance))


def contrast(fit: "LogitResult", combinations: Any, level: float) -> Table:
    wald.require_level(level)
    own = reader(fit)
    given = [part for each in own.read(combinations) for part in (own.columns_of(each.term) if each.term else [each])]
    names = np.array([each.text for each in given for _ in each.rows], object)
    labels = {"contrast": names}
    if any(len(each.rows) > 1 for each in given):
        classes = [label for each in given for label in (own.classes if len(each.rows) > 1 else [""])]
        labels = {"class": np.array(classes if "" not in classes else list(map(str, classes)), object)} | labels
    values, std_err = fit._hypotheses.values(_on_parameters(fit, np.vstack([each.rows for each in given])))
    values -= [each.target for each in given for _ in each.rows]
    columns = {"estimate": values, **reports.wald_columns(values, std_err, level, fit.df_t)}
    with np.errstate(over="ignore"):
        columns |= {"odds_ratio": np.exp(values)} | {f"or_{name}": np.exp(columns[name]) for name in ("low", "high")}
    notes = reports.notes(fit, level, "wald")
    reasons = np.where(np.isnan(values), hypotheses.OPEN, np.where(np.isnan(std_err), hypotheses.NO_ERROR, ""))
    notes += reports.reasons(names.tolist(), reasons.tolist())
    heading = [reports.event_line(fit)]
    return Table(labels | columns, "Combinations of the log-odds", heading, notes, len(labels), reports.event(fit))


def anova(fit: "LogitResult") -> Table:
    from fastlr._statistics import anova

    terms, tester, covariance = require_terms(fit, "anova"), fit._hypotheses, fit._covariance
    if fit.cov_type != "model" or fit._effects:
        kind, dropped = "Wald tests", partial(anova.by_wald, tester)
    elif fit.firth:
        kind = "Penalised likelihood-ratio tests"
        dropped = partial(anova.by_penalised_likelihood, fit._profiles("anova"), tester)
    else:
        kind, dropped = "Likelihood-ratio tests", partial(anova.by_likelihood, fit._require_rows("anova"))
    found = anova.each_term(fit._coding, dropped)
    columns = by_term(terms, found, "statistic")
    columns["p_value"] = np.array([hypotheses.p_value(each.statistic, each.df, covariance) for each in found])
    notes = ["Each term is tested given all the others, except the interactions that it is part of."]
    notes += reports.errors_note(fit)
    notes += ["The statistics are chi-square, and the p-values from F."] * (fit.df_t < math.inf)
    notes += reports.reasons([term.name for term in terms], [each.reason for each in found])
    return Table(columns, f"{kind} of each term", [reports.event_line(fit)], notes)


def reader(fit: "LogitResult") -> constraints.Reader:
    classes = reports.class_labels(fit)[1:] if fit.coef.ndim > 1 else []
    return constraints.Reader(fit.terms, model_terms(fit._coding), classes)


def require_terms(fit: "LogitResult", purpose: str) -> list[Term]:
    if not (terms := model_terms(fit._coding)):
        raise ValueError(f"{purpose} has a row for each term, but the model has only an intercept.")
    return terms


def by_term(terms: list[Term], found: list[Test], name: str) -> dict[str, Any]:
    """The columns that begin a table with a statistic for each term."""
    names = np.array([term.name for term in terms], object)
    return {"term": names, name: np.array([each.statistic for each in found]), "df": [each.df for each in found]}


def _on_parameters(fit: "LogitResult", rows: Floats) -> Floats:
    """Combinations of the flattened `coef`, as combinations of the solvers' parameters."""
    matrix = np.zeros((len(rows), fit._estimate.theta.size))
    matrix[:, fit._parameter_numbers().ravel()] = rows
    return matrix
