"""A fitted model as scikit-learn's own `LogisticRegression`, which other libraries know how to export."""

import datetime
import importlib.util
from collections.abc import Sequence
from numbers import Number
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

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
    if len(set(labels)) < len(labels):
        refuse("some of its columns share a name", "Rename them, and fit again")
    known = {j: _encoder_levels(own, labels[j]) for j, own in enumerate(levels) if own is not None}
    gaps = [j for j, own in enumerate(levels) if own is not None and own[-1] is None]
    # The encoder tells kinds of missing value apart. So an idle scaler casts numbers to floats, and among objects an
    # imputer leaves only NaN and None, which share a coefficient.
    filled, cast = [j for j in gaps if known[j].dtype == object], [j for j in gaps if known[j].dtype != object]
    to_nan = SimpleImputer(strategy="constant", fill_value=np.nan, keep_empty_features=True)
    whole, numeric = [j for j in known if j not in gaps], [j for j in range(len(levels)) if j not in known]

    def encoder(chosen: list[int]) -> OneHotEncoder:
        return OneHotEncoder(categories=[known[j] for j in chosen], handle_unknown="ignore")

    parts = [
        ("categories", encoder(whole), whole),
        ("filled", make_pipeline(to_nan, encoder(filled)), filled),
        ("cast", make_pipeline(StandardScaler(with_mean=False, with_std=False), encoder(cast)), cast),
        ("numbers", "passthrough", numeric),
    ]
    columns = ColumnTransformer([(name, step, [labels[j] for j in own]) for name, step, own in parts if own])
    # Fitting to any row sets it up, since it is told the levels.
    library = importlib.import_module("pandas" if importlib.util.find_spec("pandas") else "polars")
    columns.fit(library.DataFrame({label: known[j][:1] if j in known else [0.0] for j, label in enumerate(labels)}))
    spans = [np.r_[firsts[j] : firsts[j + 1], [firsts[j + 1] - 1] * (j in filled)] for *_, own in parts for j in own]
    order = np.concatenate(spans).astype(np.intp)
    return Pipeline([("columns", columns), ("model", fitted(model, classes, coef[:, order], intercept, None))])


def _encoder_levels(levels: NDArray[Any], label: Any) -> NDArray[Any]:
    """Levels in the type that `OneHotEncoder` reads their column as. A gap is NaN, and among objects None too."""
    remedy = "Convert them to text, and fit again"
    if isinstance(levels[0], datetime.date | datetime.timedelta):
        refuse(f"the levels of {label!r} are dates or durations", remedy)
    if isinstance(levels[0], bytes | tuple):
        refuse(f"the levels of {label!r} are of type {type(levels[0]).__name__}", remedy)
    if not isinstance(levels[0], int | float):
        return np.append(levels, np.nan) if levels[-1] is None else levels
    values = [np.nan if level is None else level for level in levels]
    if any(abs(value) >= 2**53 for value in values):  # it reads a column with a gap as floats
        refuse(f"the levels of {label!r} are too large for floats to tell apart", remedy)
    return np.array(values)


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
