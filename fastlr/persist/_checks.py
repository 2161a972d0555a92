"""Whether each kind of saved object's arrays agree with one another. Each check raises ValueError if not."""

import pkgutil
from types import SimpleNamespace
from typing import Any

import numpy as np


def _require_array(owner: Any, name: str, *shape: int | None, floats: bool = True) -> tuple[int, ...]:
    """Check that an attribute is an array of this shape, where None stands for any length, and return its shape."""
    array: Any = getattr(owner, name, None)
    array = array.toarray() if name == "coef_" and hasattr(array, "toarray") else array  # after `sparsify`
    if not isinstance(array, np.ndarray) or (floats and array.dtype not in (np.float32, np.float64)):
        raise ValueError(f"{name} is not an array{' of floats' if floats else ''}")
    if array.ndim != len(shape) or any(want not in (None, got) for want, got in zip(shape, array.shape, strict=True)):
        raise ValueError(f"{name} has shape {array.shape}, which does not suit the rest of the model")
    return array.shape


def check_classifier(model: Any) -> None:
    if not hasattr(model, "coef_"):
        raise ValueError("the model is not fitted")
    (classes,) = _require_array(model, "classes_", None, floats=False)
    features = model.n_features_in_
    if classes < 2 or not isinstance(features, int | np.integer):
        raise ValueError(f"the model has {classes} classes and {features!r} features")
    rows = 1 if classes == 2 else classes
    _require_array(model, "coef_", rows, int(features))
    _require_array(model, "intercept_", rows)
    if hasattr(model, "feature_names_in_"):
        _require_array(model, "feature_names_in_", int(features), floats=False)


def check_logit(fit: Any) -> None:
    estimate, coding = fit._estimate, fit._coding
    contrasts, width = _require_array(fit._response, "totals", None)[0] - 1, len(coding.names) + coding.intercept
    _require_array(estimate, "theta", contrasts, width)
    _require_array(estimate, "root", contrasts * width, None)
    if estimate.direction is not None:
        _require_array(estimate, "direction", contrasts, width)
    for name in ("_robust_root", "_unseen_root", "_excess_root"):
        if getattr(fit, name) is not None:
            _require_array(fit, name, contrasts * width, None)
    if fit._ratio_statistics is not None:
        _require_array(fit, "_ratio_statistics", contrasts * width)
    _require_limits(fit._profile_limits, contrasts * width)
    if contrasts < 1 or estimate.theta.dtype != np.float64 or type(coding.intercept) is not bool:
        raise ValueError("the estimate does not suit the model")
    if not (
        set(estimate.unbounded) <= set(range(contrasts * width)) and estimate.dependent.keys() <= set(range(width))
    ):
        raise ValueError("the separated or collinear terms are not the model's")
    coding.check()
    if coding.estimability is not None:
        _check_estimability(coding.estimability, estimate)


def _check_estimability(found: Any, estimate: Any) -> None:
    contrasts, width = estimate.theta.shape
    _require_array(found, "aliases", width, 2)
    if found.free is None and found.edges is None:
        return
    _require_array(found, "edges", None, _require_array(found, "free", contrasts, len(found.columns), None)[-1])
    if estimate.direction is None or not set(found.columns) <= set(range(width)):
        raise ValueError("the separated terms are not the model's")


def _require_limits(by_level: Any, *shape: int) -> None:
    for limits in (by_level or {}).values():
        _require_array(SimpleNamespace(profile_limits=limits), "profile_limits", *shape, 2)


def checked_by_owner(part: Any) -> None:
    pass


def check_path(path: Any) -> None:
    (count,), (classes,) = _require_array(path, "Cs", None), _require_array(path, "classes", None, floats=False)
    leading = (count,) if classes == 2 else (count, classes)
    columns = _require_array(path, "coef", *leading, None)[-1]
    _require_array(path, "intercept", *leading)
    _require_array(path, "converged", count, floats=False)
    _require_array(path, "n_iter", count, floats=False)
    if path.feature_names is not None and len(path.feature_names) != columns:
        raise ValueError(f"the path has {len(path.feature_names)} names for {columns} columns")


def check_cross_validated(model: Any) -> None:
    check_classifier(model)
    grid = _require_array(model, "Cs_", *_require_array(model, "l1_ratios_", None), None)
    _require_array(model, "scores_", None, *grid)
    _require_array(model, "mean_scores_", *grid)
    _require_array(model, "std_errors_", *grid)
    check_path(model.path_)


def check_many(many: Any) -> None:
    (fits,) = _require_array(many, "n_obs", None)
    each = many.estimate.shape if hasattr(many, "estimate") else (len(many.terms),) * bool(many.terms)
    for name in ("coef", "std_err"):
        _require_array(many, name, fits, *each)
    for name in ("status", "firth", "labels"):
        _require_array(many, name, fits, floats=False)
    if many.event is not None:
        _require_array(many, "event", fits, floats=False)
    if many.df_t is not None:
        _require_array(many, "df_t", fits)
    profiled = many._corrected(fits).size, max(len(many.terms), 1)
    if many._ratio_statistics is not None:
        _require_array(many, "_ratio_statistics", *profiled)
    _require_limits(many._profile_limits, *profiled)
    if not fits or many.status.dtype != np.uint8 or many.status.max() > max(pkgutil.resolve_name("fastlr:Status")):
        raise ValueError("status does not hold values of Status")


def check_bootstrap(many: Any) -> None:
    leading = (classes,) if (classes := _require_array(many, "classes", None, floats=False)[0]) else ()
    _require_array(many, "acceleration", *_require_array(many, "estimate", *leading, len(many.terms)))
    check_many(many)
