"""Whether a saved object's arrays agree with one another, as kernels assume. Each check raises ValueError if not."""

from typing import Any

import numpy as np

from fastlr._inputs.levels import sizes
from fastlr._models.conditional import CONDITIONAL
from fastlr._models.families import family_for
from fastlr._models.ordinal import Ordinal


def _array(name: str, array: Any, *shape: int | None, floats: bool = True) -> tuple[int, ...]:
    """Require an array of this shape, where None stands for any length, and return its shape."""
    if not isinstance(array, np.ndarray) or (floats and array.dtype not in (np.float32, np.float64)):
        raise ValueError(f"{name} is not an array{' of floats' if floats else ''}")
    if array.ndim != len(shape) or any(want not in (None, got) for want, got in zip(shape, array.shape, strict=True)):
        raise ValueError(f"{name} has shape {array.shape}, which does not suit the rest of the model")
    return array.shape


def _attribute(owner: Any, name: str, *shape: int | None, floats: bool = True) -> tuple[int, ...]:
    return _array(name, getattr(owner, name, None), *shape, floats=floats)


def _optional(owner: Any, name: str, *shape: int | None, floats: bool = True) -> None:
    if getattr(owner, name, None) is not None:
        _attribute(owner, name, *shape, floats=floats)


def _profiles(result: Any, *shape: int) -> None:
    _optional(result, "_profile_statistics", *shape)
    for limits in (result._profile_limits or {}).values():
        _array("profile_limits", limits, *shape, 2)


def _columns(levels: Any, features: int) -> int:
    """How many coefficients so many features have, given their levels."""
    if levels is None:
        return features
    if len(levels) != features or not all(
        own is None or _array("levels", own, None, floats=False)[0] for own in levels
    ):
        raise ValueError("the levels do not suit the features")
    return sum(sizes(levels))


def classifier(model: Any) -> None:
    if not hasattr(model, "coef_"):
        raise ValueError("the model is not fitted")
    (classes,), features = _attribute(model, "classes_", None, floats=False), model.n_features_in_
    if classes < 2 or not isinstance(features, int | np.integer):
        raise ValueError(f"the model has {classes} classes and {features!r} features")
    coef = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_  # after `sparsify`
    outputs, _ = _array("coef_", coef, family_for(classes).outputs, _columns(model.levels_, int(features)))
    _attribute(model, "intercept_", outputs)
    _optional(model, "feature_names_in_", int(features), floats=False)


def path(fits: Any) -> None:
    (count,), (classes,) = _attribute(fits, "Cs", None), _attribute(fits, "classes", None, floats=False)
    leading = (count,) if classes == 2 else (count, classes)
    columns = _attribute(fits, "coef", *leading, None)[-1]
    _attribute(fits, "intercept", *leading)
    _attribute(fits, "converged", count, floats=False)
    _attribute(fits, "n_iter", count, floats=False)
    named = fits.levels if fits.feature_names is None else fits.feature_names
    if named is not None and _columns(fits.levels, len(named)) != columns:
        raise ValueError(f"the path has {len(named)} names for {columns} columns")


def cross_validated(model: Any) -> None:
    classifier(model)
    grid = _attribute(model, "Cs_", *_attribute(model, "l1_ratios_", None), None)
    _attribute(model, "scores_", None, *grid)
    _attribute(model, "mean_scores_", *grid)
    _attribute(model, "std_errors_", *grid)
    path(model.path_)


def logit(fit: Any) -> None:
    estimate, coding, (classes,) = fit._estimate, fit._coding, _attribute(fit._response, "totals", None)
    family, others = estimate.family, [] if coding.intercept else [Ordinal(classes), *[CONDITIONAL] * (classes == 2)]
    if classes < 2 or family not in [family_for(classes), *others] or type(coding.intercept) is not bool:
        raise ValueError("the estimate does not suit the model")
    intercepts = family.intercepts if family.kind == "ordinal" else coding.intercept
    outputs, width = _attribute(estimate, "theta", family.outputs, len(coding.names) + intercepts)
    if estimate.theta.dtype != np.float64:
        raise ValueError("theta is not an array of float64")
    _attribute(estimate, "root", outputs * width, None)
    _optional(estimate, "direction", outputs, width)
    for name in ("robust", "unseen", "excess"):
        _optional(fit._covariance, name, outputs * width, None)
    if not (set(estimate.unbounded) <= set(range(outputs * width)) and estimate.dependent.keys() <= set(range(width))):
        raise ValueError("the separated or collinear terms are not the model's")
    _profiles(fit, *fit.coef.shape)
    coding.check()
    if fit._effects is not None:
        fit._effects.check(width)
    if (found := fit._estimability) is None:
        return
    _attribute(found, "aliases", width, 2)
    if found.free is not None or found.edges is not None:
        _attribute(found, "edges", None, _attribute(found, "free", outputs, len(found.columns), None)[-1])
        if estimate.direction is None or not set(found.columns) <= set(range(width)):
            raise ValueError("the separated terms are not the model's")


def recipes(coding: Any) -> None:
    """They are called to predict, so a file must not put anything else that can be called in their place."""
    if any(type(each).__name__ != "Recipe" for each in coding.recipes.values()):
        raise ValueError("a term's recipe is something else")


def many(result: Any, each: tuple[int, ...] | None = None) -> None:
    """`each` is the shape of one fit's coefficients, unless the terms give it."""
    from fastlr._results.many import Status

    (fits,) = _attribute(result, "n_obs", None)
    for name in ("coef", "std_err"):
        _attribute(result, name, fits, *(each or (len(result.terms),) * bool(result.terms)))
    for name in ("status", "firth", "labels"):
        _attribute(result, name, fits, floats=False)
    _optional(result, "event", fits, floats=False)
    _optional(result, "df_t", fits)
    _profiles(result, result._corrected.size, max(len(result.terms), 1))
    if not fits or result.status.dtype != np.uint8 or result.status.max() > max(Status):
        raise ValueError("status does not hold values of Status")


def bootstrap(result: Any) -> None:
    leading = (classes,) if (classes := _attribute(result, "classes", None, floats=False)[0]) else ()
    many(result, _attribute(result, "acceleration", *_attribute(result, "estimate", *leading, len(result.terms))))
