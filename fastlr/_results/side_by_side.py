"""What the `maketables` package reads from a result, to put several models side by side."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastlr._results import diagnostics, reports

if TYPE_CHECKING:
    from fastlr._results.logit import LogitResult

_STATISTICS = {
    "N": "n_obs",
    "ll": "log_likelihood",
    "aic": "aic",
    "bic": "bic",
    "deviance": "deviance",
    "df_resid": "df_resid",
}


def coefficients(fit: "LogitResult") -> Any:
    """The summary under the names that `maketables` expects, with each coefficient's odds ratio."""
    import pandas as pd

    table = fit.summary()
    names = {"b": "coef", "se": "std_err", "t": "z", "p": "p_value", "ci95l": "low", "ci95u": "high"}
    terms = table["term"].tolist()
    if "class" in table.columns:
        terms = [f"[{label}]{term}" for label in reports.class_labels(fit)[1:] for term in fit.terms]
    frame = pd.DataFrame({theirs: table[ours] for theirs, ours in names.items()}, pd.Index(terms, name="Coefficient"))
    with np.errstate(over="ignore"):
        return frame.assign(odds=np.exp(frame["b"]), lower=np.exp(frame["ci95l"]), upper=np.exp(frame["ci95u"]))


def statistic(fit: "LogitResult", key: str) -> Any:
    """The statistic that `maketables` has this key for, or None for one that has no meaning here."""
    if key == "pseudo_r2":
        return diagnostics.pseudo_r_squared(fit)["mcfadden_r2"]
    if key == "se_type":
        return fit.cov_type
    if key == "n_clusters":
        return fit._response.n_groups or None
    return getattr(fit, _STATISTICS[key]) if key in _STATISTICS else None
