"""The tables of a result of `logit`, with their headings and notes."""

import itertools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fastlr._inputs.errors import listed
from fastlr._kernels import Floats
from fastlr._results.table import Table
from fastlr._statistics import wald

if TYPE_CHECKING:
    from fastlr._results.logit import LogitResult

Columns = dict[str, Floats]

WEIGHTS: dict[str | None, str] = {
    "frequency": "; the weights are read as frequencies",
    "sampling": "; the weights are read as sampling weights",
    "trials": "; the weights are read as numbers of trials",
}
_TITLES = {"ordinal": "Ordinal logistic", "conditional": "Conditional logistic"}
_MOST_SHOWN_LEVELS = 20
_OVERDISPERSED = 1.2  # the errors are then a tenth too small


def summary(fit: "LogitResult", level: float) -> Table:
    wald.require_level(level)
    method = fit._default_method(level)
    columns = {"coef": fit.coef, "std_err": fit.std_err, "z": fit.z, **_p_values(fit._signed_roots(method), fit.df_t)}
    heading = [
        event_line(fit),
        _observations(fit),
        f"Log-likelihood {fit.log_likelihood:.2f}, AIC {fit.aic:.2f}, BIC {fit.bic:.2f}",
        f"Deviance {fit.deviance:.2f} on {fit.df_resid:,.10g} degrees of freedom (null {fit.null_deviance:.2f})",
    ]
    title = _TITLES.get(fit._estimate.family.kind, "Firth's logistic" if fit.firth else "Logistic") + " regression"
    title += f": {fit._coding.formula}" if fit._coding.formula else ""
    columns |= _limits(fit.conf_int(level, method))
    table = _table(fit, columns, title, heading, notes(fit, level, method) + _overdispersion(fit))
    if fit._effects:
        table.notes += fit._effects.notes
    elif _is_ordinal(fit):
        _add_thresholds(table, fit, level)
    elif fit._response.ordered and fit.classes.size > 2:
        table.notes.append(f"{fit._response.name} is ordered, which this model ignores. ordinal_logit uses the order.")
    return table


def _is_ordinal(fit: "LogitResult") -> bool:
    return fit._estimate.family.kind == "ordinal"


def _has_ordered_levels(fit: "LogitResult") -> bool:
    """An ordinal fit of only two levels is reported as any other fit of two classes."""
    return _is_ordinal(fit) and fit.classes.size > 2


def _add_thresholds(table: Table, fit: "LogitResult", level: float) -> None:
    if fit.classes.size > _MOST_SHOWN_LEVELS:
        table.notes.append(f"The {fit.classes.size - 1:,} thresholds are in fit.thresholds.")
        if fit._kind == "many levels" and fit.cov_type != "model":
            table.notes.append("With so many levels only the slopes have robust errors, and the thresholds' read NaN.")
        return
    values, std_err = np.asarray(fit.thresholds), np.asarray(fit.threshold_std_err)
    rows = {"term": np.array(threshold_names(fit), object), "coef": values}
    for name, own in (rows | wald_columns(values, std_err, level, fit.df_t)).items():
        table.columns[name] = np.append(table[name], own)
    table.notes.append("A row that names two levels is the threshold between them.")


def odds_ratios(fit: "LogitResult", level: float, method: str | None) -> Table:
    wald.require_level(level)
    method = fit._default_method(level) if method is None else method
    with np.errstate(over="ignore"):
        columns = {"odds_ratio": np.exp(fit.coef), **_limits(np.exp(fit.conf_int(level, method)))}
    columns |= _p_values(fit._signed_roots(method), fit.df_t)
    return _table(fit, columns, "Odds ratios", [event_line(fit)], notes(fit, level, method))


def wald_columns(values: Floats, std_err: Floats, level: float, df: float) -> Columns:
    """The columns that follow any estimate: its error, its test against zero and its interval."""
    with np.errstate(all="ignore"):
        z, limits = values / std_err, wald.interval(values, std_err, level, df)
    return {"std_err": std_err, "z": z, **_p_values(z, df), **_limits(limits)}


def reasons(names: list[str], causes: list[str]) -> list[str]:
    """A note for each cause of NaN, with the rows that have it. A row without one has an empty cause."""
    rows = {cause: [name for name, own in zip(names, causes, strict=True) if own == cause] for cause in set(causes)}
    return [f"NaN, since {cause}: {listed(list(dict.fromkeys(rows[cause])))}." for cause in sorted(rows) if cause]


def _p_values(z: Floats, df: float) -> Columns:
    return {"p_value": wald.p_value(z, df), "log_p_value": wald.log_p_value(z, df)}


def _limits(intervals: Floats) -> Columns:
    return {"low": intervals[..., 0], "high": intervals[..., 1]}


def _table(fit: "LogitResult", columns: Columns, title: str, heading: list[str], notes: list[str]) -> Table:
    """A row for each coefficient."""
    names = row_names(fit.terms, () if _is_ordinal(fit) else fit.classes[1:])
    flat = {name: values.ravel() for name, values in columns.items()}
    return Table(names | flat, title, heading, notes, len(names), event(fit))


def event(fit: "LogitResult") -> dict[str, Any]:
    """An exported table loses its heading, so this says how its signs are to be read."""
    labels = class_labels(fit)
    if _has_ordered_levels(fit):
        return {"event": event_name(fit)}
    return {"reference": labels[0]} if len(labels) > 2 else {"event": labels[-1] if labels else fit._response.name}


def row_names(terms: list[str], classes: Any) -> dict[str, Any]:
    """The columns that name a row for each term or, if there are several classes, for each term of each."""
    names = np.array(terms, object)
    if len(classes) < 2:
        return {"term": names}
    return {"class": np.repeat(classes, len(terms)), "term": np.tile(names, len(classes))}


def class_labels(fit: "LogitResult") -> list[Any]:
    if fit.classes.dtype.kind in "mM":  # as a list, nanoseconds would be plain numbers
        return list(map(str, fit.classes))
    return [int(label) if isinstance(label, float) and label.is_integer() else label for label in fit.classes.tolist()]


def threshold_names(fit: "LogitResult") -> list[str]:
    return [f"{lower}|{upper}" for lower, upper in itertools.pairwise(class_labels(fit))]


def event_name(fit: "LogitResult") -> str:
    """What a two-class fit models, such as "status = 'ill'", or else the class that the others are compared with."""
    name, labels = fit._response.name, class_labels(fit)
    if _has_ordered_levels(fit):
        return f"a higher {name}"
    if not labels:
        return name if fit._response.fractional else f"a success in {name}"
    return f"{name} = {labels[1 if len(labels) == 2 else 0]!r}"


def event_line(fit: "LogitResult") -> str:
    response, labels = fit._response, class_labels(fit)
    if _has_ordered_levels(fit):
        shown = labels if len(labels) < 8 else [*labels[:2], ..., labels[-1]]
        levels = " < ".join("..." if label is ... else repr(label) for label in shown)
        return f"Odds of {event_name(fit)}, which has {len(labels):,} levels: {levels}"
    if len(labels) > 2:
        return f"Each of {len(labels) - 1} classes against {event_name(fit)}"
    events, total = response.totals[1], response.totals.sum()
    if response.fractional:
        return f"Fractional outcome: {event_name(fit)} (mean {events / total:.4g})"
    share = f"{events:,.10g} of {total:,.10g}{'' if labels else ' trials'}"
    if response.weight_type == "sampling":
        share = f"{100 * events / total:.3g}% by weight"
    return f"Event: {event_name(fit)} ({share})" + (f", against {labels[0]!r}" if labels else "")


def _overdispersion(fit: "LogitResult") -> list[str]:
    """A note if counts vary more than the model's errors assume, by more than chance and enough to matter."""
    ratio, df = fit._dispersion, fit.df_resid
    if ratio is None or ratio < _OVERDISPERSED or wald.chi_square_p_value(ratio * df, df) > 0.01:
        return []
    return [
        f"The counts are overdispersed: Pearson's statistic is {ratio:.3g} times its degrees of freedom, so these "
        "errors are too small. Use cov='quasi'."
    ]


def _observations(fit: "LogitResult") -> str:
    dropped = f", after dropping {fit.n_dropped:,} incomplete row{'s' * (fit.n_dropped != 1)}" * bool(fit.n_dropped)
    if sets := fit._response.n_sets:
        others = f" (and {fit.n_uninformative:,} left out for having only one class)" * bool(fit.n_uninformative)
        dropped = f" in {sets:,} group{'s' * (sets != 1)}{others}{dropped}"
    return f"{fit.n_obs:,.10g} observations{dropped}{WEIGHTS.get(fit.weight_type, '')}"


def errors_note(fit: "LogitResult") -> list[str]:
    """A note that says where the errors come from, unless they are the model's."""
    return [] if fit.cov_type == "model" else [_errors_line(fit)]


def _errors_line(fit: "LogitResult") -> str:
    response, cov, groups = fit._response, fit.cov_type, f"{fit._response.n_groups:,} groups"
    strata = f" in {response.n_strata:,} strata" * bool(response.n_strata)
    if cov == "cluster" and response.n_ways > 1:
        return f"Errors are clustered in {response.n_ways} ways, of which the coarsest has {groups}."
    if cov == "cluster":
        return f"Errors are clustered, over {groups}{strata}."
    if cov == "survey":
        return f"Errors are those of a survey of {fit.n_obs:,} rows{strata}."
    if cov == "quasi":
        ratio = np.abs(fit._covariance.root).sum() / np.abs(fit._estimate.root).sum() if fit._estimate.root.size else 1
        return f"Errors are quasi-binomial, with a dispersion of {ratio**2:.4g}."
    return f"Errors are robust ({cov})."


def notes(fit: "LogitResult", level: float, method: str) -> list[str]:
    kind = "Wald's" if method == "wald" else f"from the {'penalised ' * fit.firth}profile likelihood"
    kind += f", from Student's t on {fit.df_t:,.10g} degrees of freedom" * (fit.df_t < math.inf)
    notes = [f"{100 * level:.10g}% intervals and p-values are {kind}."]
    if fit.firth and fit._rows is None and method == "wald":
        notes.append("Profiles need the data, which a loaded fit does not hold.")
    notes += errors_note(fit)
    if references := [
        f"{each.name} = {each.levels[each.reference]!r}"
        for v, each in enumerate(fit._coding.variables)
        if each.levels is not None and each.contrasts is None and any((v, True) in term for term in fit._coding.terms)
    ]:
        notes.append(f"Reference levels: {listed(references)}.")
    if fit._estimate.dependent:
        cause = "Constant or collinear within groups" if fit._kind == "conditional" else "Collinear"
        notes.append(f"{cause}, and left out: {listed([fit._coding.names[j] for j in fit._estimate.dependent])}.")
    if fit.infinite_terms:
        notes.append(f"Separated, with infinite coefficients: {listed(fit.infinite_terms)}.")
    if terms := fit._without_errors():
        notes.append(f"With no residual to estimate an error from: {listed(terms)}.")
    if not fit.converged:
        notes.append("The fit did not converge.")
    return notes
