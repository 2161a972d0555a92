"""Average marginal effects, as a table."""

import math

import numpy as np

from fastlr._results import reports
from fastlr._results.logit import LogitResult
from fastlr._results.messages import listed
from fastlr._results.table import Table
from fastlr._statistics import wald
from fastlr._statistics.effects import DERIVATIVE, marginal_effects


def effect_table(fit: LogitResult, discrete: bool, level: float) -> Table:
    covariance = fit._covariance
    effects = marginal_effects(fit._require_source("marginal_effects"), fit._coding, covariance, discrete)
    values, std_err = effects.values.T, effects.std_err.T
    with np.errstate(all="ignore"):
        z = values / std_err
    columns = {"effect": values, "std_err": std_err, "z": z, **reports.p_values(z, covariance.df)}
    columns |= reports.limits(wald.interval(values, std_err, level, covariance.df))
    columns["kind"] = np.array(effects.kinds * len(values), object)
    heading = [reports.event_line(fit)] if len(values) == 1 else []
    title = "Average marginal effects on the probability"
    notes = reports.notes_of(fit, level, "wald")
    rows = list(zip(effects.names, effects.kinds, np.abs(values).sum(axis=0).tolist(), strict=True))
    if unknown := [name for name, _, size in rows if math.isnan(size)]:
        notes.append(f"Not determined, as with collinear terms, empty cells or separation: {listed(unknown)}.")
    if flat := [name for name, kind, size in rows if kind == DERIVATIVE and size == 0]:
        notes.append(f"Only in steps, which add nothing to a derivative: {listed(flat)}.")
    return reports.table(fit, effects.names, fit.classes, columns, title, heading, notes)
