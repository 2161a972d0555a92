"""Everything that a classifier is fitted on, as one data object."""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from fastlr._data import Data
from fastlr._data.local.data import LocalData
from fastlr._inputs import labels, matrices, numbers
from fastlr._inputs.features import feature_names
from fastlr._kernels import Floats
from fastlr._models.families import Softmax, family_for

_NEVER = -1e30  # the intercept of a class with no weight, whose optimum is minus infinity
MOST_COEFFICIENTS = 10**9  # 8 GB, and a fit holds many arrays of their size

Rows = TypeVar("Rows", bound=Data)


class Training(NamedTuple, Generic[Rows]):
    data: Rows
    classes: labels.Labels
    names: list[str] | None
    present: Any = slice(None)  # which outputs the data has: with an intercept, a class without weight is left out

    def coefficients(self, theta: Floats) -> tuple[Floats, Floats]:
        """`coef_` and `intercept_`."""
        p = self.data.n_columns
        coef, intercept = theta[:, :p].copy(), theta[:, p].copy() if self.data.intercept else np.zeros(len(theta))
        if isinstance(self.present, slice):
            return coef, intercept
        all_coef, all_intercepts = np.zeros((self.classes.size, p)), np.full(self.classes.size, _NEVER)
        all_coef[self.present], all_intercepts[self.present] = coef, intercept
        return all_coef, all_intercepts


def training(
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
    *,
    class_weight: Any = None,
    intercept: bool = True,
    whole_shape: tuple[int, int] | None = None,
) -> Training[LocalData]:
    """Check the arguments and code the labels. Where X only stands for larger data, `whole_shape` is that data's."""
    design = matrices.design(X)
    classes, codes = labels.encode(labels.label_vector(y, design.n))
    if classes.size < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}. A fit needs rows of at least 2 classes.")
    outputs = 1 if classes.size == 2 else classes.size
    rows, columns = whole_shape or (design.n, design.p)
    labels.require_few_classes(classes.size, rows)
    if outputs * columns > MOST_COEFFICIENTS:
        raise ValueError(
            f"The {columns:,} columns of X and the {classes.size:,} classes of y need {outputs * columns:,} "
            f"coefficients, but the limit is {MOST_COEFFICIENTS:,}. Use fewer columns or classes."
        )
    weights = numbers.row_weights(sample_weight, "sample_weight", design.n)
    weights = labels.with_class_weights(weights, class_weight, classes, codes)
    offset = numbers.row_offsets(offset, design.n, outputs)
    data = LocalData(design, codes, weights, offset, family=family_for(max(outputs, 2)), intercept=intercept)
    names = None if type(X) is np.ndarray else feature_names(X)
    if not weights.size or (present := data.totals.classes > 0).all():
        return Training(data, classes, names)
    if present.sum() < 2:
        raise ValueError(
            f"Only one class, {classes[present].tolist()[0]!r}, has any weight. A fit needs rows of at least 2 classes "
            "with weights above zero."
        )
    if not intercept:
        return Training(data, classes, names)
    codes = np.maximum(np.cumsum(present) - 1.0, 0)[codes.astype(np.intp)]
    offset = offset.reshape(-1, outputs)[:, present].ravel()
    data = LocalData(design, codes, weights, offset, family=Softmax(int(present.sum())), intercept=True)
    return Training(data, classes, names, present)
