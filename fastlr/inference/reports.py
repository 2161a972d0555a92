"""A result's tables."""

import math
from typing import Any

import numpy as np

from fastlr._kernels import Floats
from fastlr._outputs import wald
from fastlr._outputs.messages import listed
from fastlr._tables import Table
from fastlr.inference.result import LogitResult


def summary(fit: LogitResult, level: float) -> Table:
    method = _usual_method(fit)
    columns = {"coef": fit.coef, "std_err": fit.std_err, "z": fit.z, **_tests(fit, method)}
    heading = [
        event_line(fit),
        _observations(fit),
        f"Log-likelihood {fit.log_likelihood:.2f}, AIC {fit.aic:.2f}, BIC {fit.bic:.2f}",
        f"Deviance {fit.deviance:.2f} on {fit.df_resid:,.10g} degrees of freedom (null {fit.null_deviance:.2f})",
    ]
    title = ("Firth's logistic" if fit.firth else "Logistic") + " regression"
    title += f": {fit._coding.formula}" if fit._coding.formula else ""
    columns |= limits(fit.conf_int(level, method))
    return table(fit, fit.terms, fit.classes[1:], columns, title, heading, notes_of(fit, level, method))


def odds_ratios(fit: LogitResult, level: float, method: str | None) -> Table:
    method = _usual_method(fit) if method is None else method
    with np.errstate(over="ignore"):
        columns = {"odds_ratio": np.exp(fit.coef), **limits(np.exp(fit.conf_int(level, method)))}
    columns |= _tests(fit, method)
    return table(
        fit, fit.terms, fit.classes[1:], columns, "Odds ratios", [event_line(fit)], notes_of(fit, level, method)
    )


def _usual_method(fit: LogitResult) -> str:
    return "profile" if fit.firth and fit._source else "wald"


def _tests(fit: LogitResult, method: str) -> dict[str, Floats]:
    """The p-values that agree with the intervals."""
    return p_values(np.sqrt(fit.profile_statistics()) if method == "profile" else fit.z)


def p_values(z: Floats, df: float = math.inf) -> dict[str, Floats]:
    return {"p_value": wald.p_value(z, df), "log_p_value": wald.log_p_value(z, df)}


def limits(intervals: Floats) -> dict[str, Floats]:
    return {"low": intervals[..., 0], "high": intervals[..., 1]}


def table(
    fit: LogitResult,
    terms: list[str],
    classes: Any,
    columns: dict[str, Floats],
    title: str,
    heading: list[str],
    notes: list[str],
) -> Table:
    labels: dict[str, Any] = {"term": np.array(terms, object)}
    if len(fit._estimate.theta) > 1:
        labels = {"class": np.repeat(classes, len(terms)), "term": np.tile(labels["term"], len(classes))}
    flat = {name: values.ravel() for name, values in columns.items()}
    return Table(labels | flat, title, heading, notes, len(labels))


def event_line(fit: LogitResult) -> str:
    name, totals = fit._response.name, fit._response.totals
    classes = [int(label) if isinstance(label, float) else label for label in fit.classes.tolist()]
    if not classes:
        return f"Event: a success in {name} ({totals[1]:,.10g} of {totals.sum():,.10g} trials)"
    if len(classes) == 2:
        return f"Event: {name} = {classes[1]!r} ({totals[1]:,.10g} of {totals.sum():,.10g}), against {classes[0]!r}"
    return f"Each of {len(classes) - 1} classes against {name} = {classes[0]!r}"


def _observations(fit: LogitResult) -> str:
    dropped = f", after dropping {fit.n_dropped:,} incomplete row{'s' * (fit.n_dropped != 1)}" * bool(fit.n_dropped)
    return f"{fit.n_obs:,.10g} observations{dropped}"


def notes_of(fit: LogitResult, level: float, method: str) -> list[str]:
    kind = "Wald's" if method == "wald" else f"from the {'penalised ' * fit.firth}profile likelihood"
    notes = [f"{100 * level:.10g}% intervals and p-values are {kind}."]
    if fit.firth and fit._source is None:
        notes.append("Profiles need the data, which a loaded fit does not hold.")
    if fit.cov_type == "cluster":
        notes.append(f"Errors are clustered, over {fit._response.n_groups:,} groups.")
    elif fit.cov_type != "model":
        notes.append(f"Errors are robust ({fit.cov_type}).")
    if references := [
        f"{each.name} = {each.levels[each.reference]!r}"
        for v, each in enumerate(fit._coding.variables)
        if each.levels is not None and each.contrasts is None and any((v, True) in term for term in fit._coding.terms)
    ]:
        notes.append(f"Reference levels: {listed(references)}.")
    if fit._estimate.dependent:
        notes.append(f"Collinear, and left out: {listed([fit._coding.names[j] for j in fit._estimate.dependent])}.")
    if fit.infinite_terms:
        notes.append(f"Separated, with infinite coefficients: {listed(fit.infinite_terms)}.")
    if terms := fit._without_errors():
        notes.append(f"With no residual to estimate an error from: {listed(terms)}.")
    if not fit.converged:
        notes.append("The fit did not converge.")
    return notes
