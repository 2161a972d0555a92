"""Predictions from coefficients. The estimators, paths, cross-validation and results of `logit` all come here."""

import numpy as np

from fastlr._data import NotFiniteError
from fastlr._data.local.design import Design
from fastlr._data.local.prediction import LIKELIEST, LOG_PROBABILITIES, MARGINS, PROBABILITIES, predictions
from fastlr._inputs import levels, numbers
from fastlr._kernels import Floats
from fastlr._models.families import Family
from fastlr._results import messages

__all__ = ["LIKELIEST", "LOG_PROBABILITIES", "MARGINS", "NEEDS_OFFSET", "PROBABILITIES", "predict"]

NEEDS_OFFSET = (
    "This model was fitted with an offset, so it needs one for these rows too. Pass offset=, or offset=0 if none is "
    "meant."
)


def predict(
    family: Family,
    coef: Floats,
    intercept: Floats,
    design: Design,
    offset: Floats,
    kind: int,
    names: messages.Names = None,
    model: str = "the model",
    known: levels.Levels | None = None,
) -> Floats:
    """For each row of the design, its margins, its likeliest class, or its classes' probabilities or their logs.

    `coef` has shape `(outputs, columns)`. For several models it has a leading axis, and so has the result. `offset` is
    as `numbers.row_offsets` gives it. The features' `names`, their `known` levels and the `model` are for errors.
    """
    # Users can set the coefficients by hand, and the kernels trust their shapes.
    coef, intercept = np.ascontiguousarray(coef, np.float64), np.ascontiguousarray(intercept, np.float64)
    shape = coef.shape
    if shape[-2] != family.outputs or intercept.shape != shape[:-1]:
        raise ValueError(
            f"coef_ has shape {shape} and intercept_ {intercept.shape}, but for {family.classes} classes they need "
            f"({family.outputs}, p) and ({family.outputs},). Set them and classes_ to agree."
        )
    if design.p != shape[-1]:
        raise ValueError(
            f"X has {design.p} features, but {model} is expecting {shape[-1]} features as input. Pass the columns that "
            "it was fitted on."
        )
    try:
        return predictions(family, design, coef, intercept, offset, kind)
    except NotFiniteError:
        numbers.require_finite(np.append(coef, intercept), "coef_ or intercept_")
        messages.raise_not_finite(design, names if known is None else levels.terms(names, known))
