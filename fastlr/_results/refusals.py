"""What a result cannot give for some kinds of model, and what to do instead. It gives everything else."""

from fastlr._models.ordinal import MOST_DENSE_LEVELS

_SANDWICH = "For errors that do not trust the model, fit with {}."
_EXPORT = "scikit-learn has no such model. Keep the fit with fastlr.save."
_PSEUDO_R2 = "McFadden's pseudo-R² is 1 - deviance / null_deviance."
_NO_RISKS = (
    "Each group's intercept drops out of the fit, so it has odds ratios but no risks. Use odds_ratios or contrast, or "
    "predict for whole groups."
)
_ORDINAL = {
    "bootstrap": _SANDWICH.format("cov='HC0' or groups"),
    "to_sklearn": _EXPORT,
    "influence": "Use residuals, or fit logit to one side of a threshold, such as y > 2.",
    "diagnostics": f"Use proportional_odds_test and plot.calibration. {_PSEUDO_R2}",
}
_MERGE = "Merge levels, by rounding y for example."
_AS_TERM = "If the groups are few, write them as an ordinary term, as in C(group)."
_EFFECTS = {
    "bootstrap": f"For errors that do not trust the model, fit fixed effects with groups=. {_AS_TERM}",
    "to_sklearn": _EXPORT,
    "influence": f"Use residuals. {_AS_TERM}",
    "diagnostics": "The effects were fitted to these rows, and flatter every measure. Score predict on other rows.",
    "predict_interval": f"It would leave out the errors of the groups' effects. {_AS_TERM}",
    "plot.decision_boundary": "Each group has a boundary of its own. Draw a model without the effects.",
    **dict.fromkeys(("A profile interval", "A profile test"), "Use Wald's, or lr_test against a smaller fit."),
}
_UNCORRECTED = "Use the fit that it was corrected from."

# For each `LogitResult._kind`: what users call it, and the remedy for each call that it refuses.
REFUSED: dict[str, tuple[str, dict[str, str]]] = {
    "logit": ("a fit of logit", {}),
    "ordinal": ("a fit of ordinal_logit", _ORDINAL),
    "many levels": (
        f"a fit of ordinal_logit with over {MOST_DENSE_LEVELS} levels",
        _ORDINAL
        | dict.fromkeys(("margins", "marginal_effects", "proportional_odds_test", "residuals"), _MERGE)
        | dict.fromkeys(("plot.calibration", "plot.decision_boundary"), _MERGE)
        | dict.fromkeys(("A profile interval", "A profile test"), "Use Wald's, or anova."),
    ),
    "conditional": (
        "a fit of conditional_logit",
        {
            "bootstrap": _SANDWICH.format("cov='cluster'"),
            "to_sklearn": _EXPORT,
            "influence": "Look for groups whose events have a low probability in predict().",
            "residuals": "The response residuals are y[fit.rows] - fit.predict().",
            "diagnostics": _PSEUDO_R2,
            "design_matrix without X_new": "It keeps only differences within groups. Pass the data as X_new.",
            "scale='link'": "The log-odds have no level. For their differences, use design_matrix(X_new) @ coef.",
            "plot.calibration": "Its probabilities belong to whole groups. Compare y[fit.rows] with fit.predict().",
        }
        | dict.fromkeys(("margins", "marginal_effects", "predict_interval", "plot.decision_boundary"), _NO_RISKS),
    ),
    "fixed": (
        "a fit with fixed effects",
        _EFFECTS
        | {"at='mean'": "The effects have no finite mean. Give at a dict of values, to average over the groups."},
    ),
    "corrected": (
        "a bias-corrected fit",
        _EFFECTS | dict.fromkeys(("margins", "marginal_effects", "lr_test", "bias_corrected"), _UNCORRECTED),
    ),
    "random": (
        "a fit with random intercepts",
        _EFFECTS
        | dict.fromkeys(
            ("margins", "marginal_effects"),
            "For risks averaged over groups, fit without the intercepts and with groups=. For one group, use predict.",
        ),
    ),
}

# The calls that only some kinds have, with what fits those.
_ORDERED = (("ordinal", "many levels"), "ordinal_logit")
_FIXED = (("fixed", "corrected"), "fixed effects in logit, as in 'y ~ x | firm'")
_RANDOM = (("random",), "random intercepts in logit, as in 'y ~ x + (1 | school)'")
ONLY = {
    **dict.fromkeys(("thresholds", "threshold_std_err", "proportional_odds_test"), _ORDERED),
    **dict.fromkeys(("fixed_effects", "bias_corrected"), _FIXED),
    **dict.fromkeys(("random_effects", "random_sd", "variance_components"), _RANDOM),
    "n_uninformative": (("conditional",), "conditional_logit"),
    "predict with groups": (("conditional", *_FIXED[0], *_RANDOM[0]), "conditional_logit, or with effects for groups"),
}


class OtherModelError(TypeError, AttributeError):
    """The call belongs to another kind of model. It is an `AttributeError` so that `hasattr` works on properties."""


def check(kind: str, call: str) -> None:
    """Raise if this kind of model refuses the call."""
    model, remedies = REFUSED[kind]
    if call in ONLY and kind not in ONLY[call][0]:
        raise OtherModelError(f"{call} is not available for {model}. Fit with {ONLY[call][1]}.")
    if call in remedies:
        raise TypeError(f"{call} is not available for {model}. {remedies[call]}")
