"""Average marginal effects, as a table."""

import numpy as np

from fastlr._outputs import wald
from fastlr._tables import Table
from fastlr.inference import reports
from fastlr.inference.effects import marginal_effects
from fastlr.inference.result import LogitResult


def effect_table(fit: LogitResult, discrete: bool, level: float) -> Table:
    covariance = fit._covariance
    effects = marginal_effects(fit._require_source("marginal_effects"), fit._coding, covariance, discrete)
    shown = 1 if len(fit._estimate.theta) == 1 else slice(None)
    values, std_err = effects.values.T[shown], effects.std_err.T[shown]
    with np.errstate(all="ignore"):
        z = values / std_err
    columns = {"effect": values, "std_err": std_err, "z": z, **reports.p_values(z, covariance.df)}
    columns |= reports.limits(wald.interval(values, std_err, level, covariance.df))
    heading = [reports.event_line(fit)] if shown == 1 else []
    title = "Average marginal effects on the probability"
    return reports.table(fit, effects.names, fit.classes, columns, title, heading, reports.notes_of(fit, level, "wald"))
