"""What a saved file holds: each kind of record, its fields, and how those map to and from an object.

The names here are the format. If a class changes, keep them, and give its kind a `read` and a `build` that translate.
Older versions refuse a field that they do not know, so one can be added, with a default. Raise `VERSION`, and add an
upgrade, if a field changes its meaning or if an estimator gains a fitted attribute that its predictions depend on.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from fastlr._format import checks

VERSION = 2


class Kind(NamedTuple):
    """Besides its fields, an estimator's record holds its public fitted attributes, such as `coef_`."""

    where: str  # the class. It is imported only when met, so that a result of `logit` loads without scikit-learn.
    fields: str | None  # their names, or None for the arguments of another library's class
    check: Callable[[Any], None] = lambda value: None  # raises ValueError unless the object's arrays agree
    read: Callable[[Any], dict[str, Any]] = lambda value: {}  # the fields that are not attributes of the same name
    build: Callable[..., Any] = operator.call  # the object, from its class and the fields


def _read_logit(fit: Any) -> dict[str, Any]:
    fit._keep_profiles()
    return {
        "estimate": fit._estimate,
        "coding": fit._coding,
        "response": fit._response,
        "robust_root": fit._covariance.robust,
        "unseen_root": fit._covariance.unseen,
        "excess_root": fit._covariance.excess,
        "estimability": fit._estimability,
        "dispersion": fit._dispersion,
        "effects": fit._effects,
        "profile_statistics": fit._profile_statistics,
        "profile_limits": fit._profile_limits,
    }


def _build_logit(cls: Any, estimate: Any, coding: Any, response: Any, cov_type: str, **fields: Any) -> Any:
    from fastlr._statistics.covariance import Covariance

    roots = map(fields.get, ("robust_root", "unseen_root", "excess_root"))
    fit = cls(estimate, coding, response, Covariance.of(cov_type, estimate, response, *roots), None)
    fit._null_deviance, fit._estimability = fields["null_deviance"], fields.get("estimability")
    fit._profile_statistics, fit._profile_limits = fields.get("profile_statistics"), fields.get("profile_limits", {})
    fit._dispersion = None if fields.get("dispersion") is None else float(fields["dispersion"])
    fit._effects = fields.get("effects")
    return fit


def _read_coding(coding: Any) -> dict[str, Any]:
    if not coding.expressions:
        return {}
    from fastlr._inputs.formula.translation import recipes

    used = [each.name for each in coding.variables + coding.offsets if each.column is None]
    return {"recipes": recipes({name: coding.expressions[name] for name in used})}


def _read_many(many: Any) -> dict[str, Any]:
    many._keep_profiles()
    return {"profile_statistics": many._profile_statistics, "profile_limits": many._profile_limits}


def _build_many(cls: Any, profile_statistics: Any = None, profile_limits: Any = None, **fields: Any) -> Any:
    return cls(**fields, _profile_statistics=profile_statistics, _profile_limits=profile_limits)


_ESTIMATOR = (
    "fit_intercept class_weight solver tol max_iter random_state penalty penalty_factor bounds n_jobs verbose dual "
    "intercept_scaling"
)
_MANY = (
    "coef std_err status n_obs firth terms labels unit event cov_type weight_type df_t profile_statistics "
    "profile_limits n_dropped"
)

MODELS = {
    "LogisticRegression": Kind(
        "fastlr:LogisticRegression", f"{_ESTIMATOR} C alpha l1_ratio warm_start learning_rate", checks.classifier
    ),
    "LogisticRegressionCV": Kind(
        "fastlr:LogisticRegressionCV",
        f"{_ESTIMATOR} Cs alphas l1_ratios cv scoring rule refit min_ratio standardize use_legacy_attributes",
        checks.cross_validated,
    ),
    "LogisticPath": Kind(
        "fastlr:LogisticPath",
        "Cs coef intercept classes l1_ratio converged n_iter feature_names has_offset levels",
        checks.path,
    ),
    "LogitResult": Kind(
        "fastlr:LogitResult",
        "estimate coding response cov_type robust_root unseen_root excess_root null_deviance estimability "
        "profile_statistics profile_limits dispersion effects",
        checks.logit,
        _read_logit,
        _build_logit,
    ),
    "ManyFits": Kind("fastlr:ManyFits", _MANY, checks.many, _read_many, _build_many),
    "Bootstrap": Kind(
        "fastlr:Bootstrap", f"{_MANY} estimate acceleration classes", checks.bootstrap, _read_many, _build_many
    ),
}

# The check of a result of `logit` covers these, which are its parts.
_PARTS = {
    "Estimate": Kind(
        "fastlr._solvers.estimate:Estimate",
        "family theta root loss converged dependent penalty direction tolerance unbounded blamed separated absorbed",
    ),
    "Binary": Kind("fastlr._models.families:Binary", ""),
    "Softmax": Kind("fastlr._models.families:Softmax", "classes"),
    "Ordinal": Kind("fastlr._models.ordinal:Ordinal", "classes"),
    "Conditional": Kind("fastlr._models.conditional:Conditional", ""),
    "Response": Kind(
        "fastlr._inputs.problem:Response",
        "classes totals n_obs saturated_loss log_choices n_groups name dropped weight_type fractional n_strata n_ways "
        "ordered n_sets n_uninformative",
    ),
    "Coding": Kind(
        "fastlr._inputs.coding:Coding",
        "names intercept variables terms offsets formula offset_column needs_offset recipes",
        checks.recipes,
        _read_coding,
    ),
    "Recipe": Kind("fastlr._inputs.formula.recipes:Recipe", "text steps needed parts kinds"),
    "Variable": Kind("fastlr._inputs.coding:Variable", "name column levels reference contrasts suffixes"),
    "Estimability": Kind("fastlr._statistics.estimability:Estimability", "aliases columns free edges clear"),
    "Effects": Kind("fastlr._results.group_effects:Effects", "kind factors notes aliases sd nodes limits"),
    "GroupEffects": Kind("fastlr._results.group_effects:GroupEffects", "name levels estimates columns"),
}

# These may be an estimator's `cv`. A repeated splitter keeps `n_splits` in `cvargs`.
_SPLITTERS = {
    name: Kind(f"sklearn.model_selection:{name}", None, read=lambda splitter: getattr(splitter, "cvargs", {}))
    for name in (
        *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit", "PredefinedSplit"),
        *("ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit", "LeaveOneOut", "LeaveOneGroupOut"),
        *("RepeatedKFold", "RepeatedStratifiedKFold", "LeavePOut", "LeavePGroupsOut"),
    )
}

KINDS = MODELS | _PARTS | _SPLITTERS


def upgrade_from_1(record: dict[str, Any]) -> None:
    """Change a record of format 1, in place. Its estimate names no family, and has no rows for the first class."""
    if record["type"] != "LogitResult":
        return
    fit, estimate = record["arguments"], record["arguments"]["estimate"]["arguments"]
    contrasts, width = estimate["theta"]["shape"]
    if contrasts == 1:
        estimate["family"] = {"type": "Binary", "arguments": {}, "fitted": {}}
        return
    estimate["family"] = {"type": "Softmax", "arguments": {"classes": contrasts + 1}, "fitted": {}}
    estimate["unbounded"] = [width + parameter for parameter in estimate["unbounded"]]
    arrays = estimate["theta"], estimate["root"], estimate["direction"], fit.get("robust_root"), fit.get("unseen_root")
    for array in filter(None, arrays):
        array["value"][:0] = [0.0] * (len(array["value"]) // contrasts)
        array["shape"][0] += array["shape"][0] // contrasts
