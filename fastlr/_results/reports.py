"""A result's tables."""

import math
from typing import Any

import numpy as np

from fastlr._kernels import Floats
from fastlr._results.logit import LogitResult
from fastlr._results.messages import listed
from fastlr._results.table import Table
from fastlr._statistics import wald

WEIGHTS: dict[str | None, str] = {
    "frequency": "; the weights are read as frequencies",
    "sampling": "; the weights are read as sampling weights",
    "trials": "; the weights are read as numbers of trials",
}


def summary(fit: LogitResult, level: float) -> Table:
    wald.critical_value(level)
    method = fit._usual_method(level)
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
    wald.critical_value(level)
    method = fit._usual_method(level) if method is None else method
    with np.errstate(over="ignore"):
        columns = {"odds_ratio": np.exp(fit.coef), **limits(np.exp(fit.conf_int(level, method)))}
    columns |= _tests(fit, method)
    return table(
        fit, fit.terms, fit.classes[1:], columns, "Odds ratios", [event_line(fit)], notes_of(fit, level, method)
    )


def _tests(fit: LogitResult, method: str) -> dict[str, Floats]:
    """The p-values that agree with the intervals."""
    return p_values(fit._signed_roots(method), fit.df_t)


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
    return Table(labels | flat, title, heading, notes, len(labels), _exported(fit, len(classes)))


def _exported(fit: LogitResult, classes: int) -> dict[str, Any]:
    """What an exported table with rows for so many classes must say for its signs to be read."""
    labels = _labels(fit)
    if len(labels) <= 2:
        return {"event": labels[-1] if labels else fit._response.name}
    return {"reference": labels[0]} if classes < len(labels) else {}


def _labels(fit: LogitResult) -> list[Any]:
    if fit.classes.dtype.kind in "mM":  # as a list, nanoseconds would be plain numbers
        return list(map(str, fit.classes))
    return [int(label) if isinstance(label, float) and label.is_integer() else label for label in fit.classes.tolist()]


def event_name(fit: LogitResult) -> str:
    """What a two-class fit models, such as "status = 'ill'", or else the class that the others are compared with."""
    name, labels = fit._response.name, _labels(fit)
    if not labels:
        return name if fit._response.fractional else f"a success in {name}"
    return f"{name} = {labels[1 if len(labels) == 2 else 0]!r}"


def event_line(fit: LogitResult) -> str:
    response, labels = fit._response, _labels(fit)
    if len(labels) > 2:
        return f"Each of {len(labels) - 1} classes against {event_name(fit)}"
    events, total = response.totals[1], response.totals.sum()
    if response.fractional:
        return f"Fractional outcome: {event_name(fit)} (mean {events / total:.4g})"
    share = f"{events:,.10g} of {total:,.10g}{'' if labels else ' trials'}"
    if response.weight_type == "sampling":
        share = f"{100 * events / total:.3g}% by weight"
    return f"Event: {event_name(fit)} ({share})" + (f", against {labels[0]!r}" if labels else "")


def _observations(fit: LogitResult) -> str:
    dropped = f", after dropping {fit.n_dropped:,} incomplete row{'s' * (fit.n_dropped != 1)}" * bool(fit.n_dropped)
    return f"{fit.n_obs:,.10g} observations{dropped}{WEIGHTS.get(fit.weight_type, '')}"


def _errors(fit: LogitResult) -> str:
    response, cov = fit._response, fit.cov_type
    strata = f" in {response.n_strata:,} strata" * bool(response.n_strata)
    if cov == "cluster" and response.n_ways > 1:
        return (
            f"Errors are clustered in {response.n_ways} ways, of which the coarsest has {response.n_groups:,} groups."
        )
    if cov == "cluster":
        return f"Errors are clustered, over {response.n_groups:,} groups{strata}."
    if cov == "survey":
        return f"Errors are those of a survey of {fit.n_obs:,} rows{strata}."
    if cov == "quasi":
        ratio = np.abs(fit._covariance.root).sum() / np.abs(fit._estimate.root).sum() if fit._estimate.root.size else 1
        return f"Errors are quasi-binomial, with a dispersion of {ratio**2:.4g}."
    return f"Errors are robust ({cov})."


def notes_of(fit: LogitResult, level: float, method: str) -> list[str]:
    kind = "Wald's" if method == "wald" else f"from the {'penalised ' * fit.firth}profile likelihood"
    kind += f", from Student's t on {fit.df_t:,.10g} degrees of freedom" * (fit.df_t < math.inf)
    notes = [f"{100 * level:.10g}% intervals and p-values are {kind}."]
    if fit.firth and fit._source is None and method == "wald":
        notes.append("Profiles need the data, which a loaded fit does not hold.")
    if fit.cov_type != "model":
        notes.append(_errors(fit))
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
