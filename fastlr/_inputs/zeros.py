"""Rows of no weight, or of no trials, which must leave no trace on how a frame is coded."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._inputs import columns, numbers


def weightless(weights: Any, trials: Any) -> NDArray[np.bool_] | None:
    """A mask of those rows, unless it is none or all of them. Bad weights or trials get their errors elsewhere."""
    counts = {"weights": weights, "trials": trials}
    zeros = [numbers.real_array(x, name).ravel() == 0 for name, x in counts.items() if not isinstance(x, Real | None)]
    if len({each.size for each in zeros}) != 1:
        return None
    marked = np.asarray(np.any(zeros, axis=0))
    return marked if marked.any() and not marked.all() else None


def without_their_levels(X: Any, weights: Any, trials: Any = None) -> Any:
    """X, in which such rows are copies of one with weight, if it is a frame that may have categories."""
    if type(X) is np.ndarray or (weights is None and trials is None):
        return X
    X = X.to_frame() if hasattr(X, "to_frame") else X
    if not columns.is_frame(X) or (marked := weightless(weights, trials)) is None:
        return X
    frame = columns.Frame(X)
    if (hasattr(X, "columns") and frame.is_numeric()) or any(np.shape(x)[:1] != marked.shape for x in frame.values()):
        return X
    rows = np.where(marked, marked.argmin(), np.arange(marked.size))
    return {name: columns.take(column, rows, f"Column {name!r} of X") for name, column in frame.items()}
