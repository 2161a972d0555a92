"""What a result of `logit` says of its fit to the rows: residuals, influence, collinearity and overall measures."""

import math
from typing import TYPE_CHECKING

import numpy as np

from fastlr._inputs import numbers
from fastlr._kernels import Floats
from fastlr._results import reports, term_tests
from fastlr._results.table import Table
from fastlr._statistics import goodness, inflation, leverage, wald

if TYPE_CHECKING:
    from fastlr._results.logit import LogitResult


def residuals(fit: "LogitResult", kind: str) -> Floats:
    numbers.choice(kind, "kind", goodness.RESIDUALS)
    return np.ascontiguousarray(goodness.residuals(kind, *_observed_and_fitted(fit, "residuals")))


def influence(fit: "LogitResult") -> Table:
    rows = fit._require_local_rows("influence")
    leverages, distance = leverage.influence(rows, goodness.dispersion(rows) if fit.cov_type == "quasi" else 1.0)
    notes = ["A row with a parameter to itself has a leverage of 1, and no distance."] * bool(np.isnan(distance.sum()))
    notes += ["Separated rows add nothing to the finite estimates, so both read 0 there."] * bool(fit.n_separated)
    columns = {"row": np.flatnonzero(rows.used), "leverage": leverages, "cooks_distance": distance}
    return Table(columns, "Influence of each row", notes=notes, most_printed=20)


def vif(fit: "LogitResult") -> Table:
    terms = term_tests.require_terms(fit, "vif")
    found = inflation.factors(terms, fit._hypotheses)
    columns = term_tests.by_term(terms, found, "vif")
    columns["std_err_factor"] = columns["vif"] ** (0.5 / np.maximum(columns["df"], 1))
    notes = ["std_err_factor is vif ** (1 / (2 * df)), which can be compared between terms of different widths."]
    notes += reports.errors_note(fit)
    notes += reports.reasons([term.name for term in terms], [each.reason for each in found])
    return Table(columns, "Variance inflation factors", notes=notes)


def diagnostics(fit: "LogitResult") -> Table:
    rows, observed = fit._require_local_rows("diagnostics"), _observed_and_fitted(fit, "diagnostics")
    found = pseudo_r_squared(fit) | {"auc": goodness.auc(*observed), "brier_score": goodness.brier_score(*observed)}
    statistic, df = goodness.hosmer_lemeshow(*observed)
    trusted = fit.cov_type == "model" and fit.weight_type != "sampling" and not fit._response.fractional
    found |= {"dispersion": goodness.dispersion(rows), "hosmer_lemeshow": statistic, "hosmer_lemeshow_df": df}
    found["hosmer_lemeshow_p_value"] = wald.chi_square_p_value(statistic, df) if trusted else math.nan
    notes = ["These describe the rows that were fitted, so they flatter the model's predictions for new ones."]
    if math.isnan(found["dispersion"]):
        notes.append("The fit leaves no residual to estimate the dispersion from.")
    elif fit.classes.size:
        notes.append("The dispersion says little where each row is a single trial.")
    if not df:
        notes.append("Hosmer and Lemeshow's test needs at least three distinct bands of risk.")
    elif not trusted:
        notes.append(
            "Hosmer and Lemeshow's p-value needs independent trials, with cov='model' and no sampling weights."
        )
    columns = {"measure": np.array(list(found), object), "value": np.array(list(found.values()), np.float64)}
    return Table(columns, "Goodness of fit", [reports.event_line(fit)], notes)


def pseudo_r_squared(fit: "LogitResult") -> dict[str, float]:
    null_loss = fit.null_deviance / 2 + fit._response.saturated_loss
    return goodness.pseudo_r_squared(fit._estimate.loss, null_loss, float(fit._response.totals.sum()))


def _observed_and_fitted(fit: "LogitResult", purpose: str) -> tuple[Floats, Floats, Floats]:
    """Each class's share of each fitted row, its probability there, and the rows' weights."""
    data = fit._require_local_rows(purpose).weighted()
    return data.family.class_shares(data.y), fit._model.fitted_chances(data).T, data.row_weights()
