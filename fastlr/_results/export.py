"""A fitted model as scikit-learn's own `LogisticRegression`, which other libraries know how to export."""

import importlib.util
from collections.abc import Sequence
from numbers import Number
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

from fastlr._inputs import numbers
from fastlr._inputs.coding import Coding
from fastlr._inputs.errors import listed
from fastlr._inputs.levels import Levels, sizes
from fastlr._kernels import Floats

if TYPE_CHECKING:
    from fastlr._results.logit import LogitResult


def unfitted(strength: float, l1_ratio: float, fit_intercept: bool, class_weight: Any = None) -> LogisticRegression:
    """scikit-learn's estimator with this penalty."""
    model = LogisticRegression(C=1 / strength if strength else np.inf, fit_intercept=fit_intercept)
    if l1_ratio:
        model.set_params(l1_ratio=l1_ratio, solver="saga")
        if getattr(model, "penalty", None) == "l2":  # before scikit-learn 1.8, `l1_ratio` needs this to count
            model.set_params(penalty="elasticnet")
    return model.set_params(class_weight=class_weight if isinstance(class_weight, str | None) else dict(class_weight))


def fitted(
    model: LogisticRegression, classes: NDArray[Any], coef: Floats, intercept: Floats, names: Sequence[str] | None
) -> LogisticRegression:
    """The model with its own copies of these attributes. For two classes `coef` has one row, that of the second."""
    numbers.require_finite(np.append(coef, intercept), "coef_ or intercept_")
    model.coef_, model.intercept_ = np.array(coef, np.float64, order="C"), np.array(intercept, np.float64)
    model.classes_, model.n_features_in_, model.n_iter_ = np.array(classes), coef.shape[1], np.zeros(1, np.int32)
    if names is not None:
        model.feature_names_in_ = np.array(names, object)
    return model


def pipeline(
    model: LogisticRegression,
    classes: NDArray[Any],
    coef: Floats,
    intercept: Floats,
    names: Sequence[str] | None,
    levels: Levels,
) -> Pipeline:
    """The `fitted` model behind an encoder of these levels. Its columns are the levels, and then the numbers."""
    labels, firsts = list(range(len(levels)) if names is None else names), np.cumsum([0, *sizes(levels)])
    coded = {j: _encoder_levels(own) for j, own in enumerate(levels) if own is not None}
    numeric = [j for j in range(len(levels)) if j not in coded]
    encoder = OneHotEncoder(categories=list(coded.values()), handle_unknown="ignore")
    parts = [("categories", encoder, coded), ("numbers", "passthrough", numeric)]
    columns = ColumnTransformer([(name, step, [labels[j] for j in own]) for name, step, own in parts if own])
    # Fitting to any row sets it up, since it is told the levels.
    library = importlib.import_module("pandas" if importlib.util.find_spec("pandas") else "polars")
    columns.fit(library.DataFrame({label: coded[j][:1] if j in coded else [0.0] for j, label in enumerate(labels)}))
    order = [np.minimum(firsts[j] + np.arange(own.size), firsts[j + 1] - 1) for j, own in coded.items()]
    model = fitted(model, classes, coef[:, np.concatenate([*order, firsts[numeric]])], intercept, None)
    return Pipeline([("columns", columns), ("model", model)])


def _encoder_levels(levels: NDArray[Any]) -> NDArray[Any]:
    """Levels as `OneHotEncoder` takes them. Among objects it tells None from NaN, so a missing value is both."""
    known, lacking = (levels[:-1], [np.nan]) if levels[-1] is None else (levels, [])
    if known.size and all(isinstance(level, int | float) for level in known):
        return np.array([*known, *lacking])
    return np.fromiter([*levels, *lacking], object)


def require_no_offset(has_offset: bool) -> None:
    if has_offset:
        refuse("it was fitted with an offset", "Fit it without one, or keep it with fastlr.save")


def refuse(cause: str, remedy: str) -> NoReturn:
    raise ValueError(f"scikit-learn's LogisticRegression cannot hold this model, because {cause}. {remedy}.")


def from_logit(fit: "LogitResult") -> LogisticRegression:
    estimate, coding = fit._estimate, fit._coding
    require_no_offset(coding.needs_offset or bool(coding.named_offsets(False)))
    names = _feature_names(coding)
    if estimate.direction is not None:
        refuse(f"separation leaves {listed(fit.infinite_terms)} infinite", "Fit it with firth=True")
    if estimate.dependent:
        collinear = listed([[*coding.names, "Intercept"][j] for j in estimate.dependent])
        refuse(f"collinearity leaves {collinear} without an estimate", "Leave that out, and fit again")
    classes = fit.classes if fit.classes.size else np.arange(2)
    if classes.dtype == object and all(isinstance(label, Number) for label in classes):
        classes = np.array(classes.tolist())  # scikit-learn's metrics refuse numbers that are held as objects
    # Its metrics also take the classes to be sorted, whichever is the event or the reference here.
    order, family, p = np.argsort(classes), estimate.family, len(coding.names)
    theta = family.by_output(family.by_class(estimate.theta)[order])
    intercept = theta[:, p] if coding.intercept else np.zeros(len(theta))
    return fitted(unfitted(0.0, 0.0, coding.intercept), classes[order], theta[:, :p], intercept, names)


def _feature_names(coding: Coding) -> list[str] | None:
    """The frame's column for each coefficient, or None if they go by position. Any other kind of term is refused."""
    if not coding.names:
        refuse("it has only an intercept", "Use its one probability as a constant")
    columns = []
    for term, span in zip(coding.terms, coding.spans(), strict=True):
        variable = coding.variables[term[0][0]]
        is_flag = variable.levels == [False, True] and term[0][1] and not variable.reference
        if len(term) > 1 or variable.column is None or variable.suffixes or not (variable.levels is None or is_flag):
            refuse(
                f"its term {coding.names[span[0]]} is not a plain column of numbers",
                "Make each term such a column and fit again, or keep the model with fastlr.save",
            )
        columns.append(variable.column)
    named = coding.formula or (columns and all(isinstance(column, str) for column in columns))
    return list(map(str, columns)) if named else None
