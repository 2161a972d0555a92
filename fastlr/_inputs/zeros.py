"""Rows of no weight, or of no trials, which must leave no trace on how a frame is coded."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._inputs import columns, numbers
from fastlr._inputs.columns import Frame


def weightless(weights: Any, trials: Any) -> NDArray[np.bool_] | None:
    """A mask of those rows, unless it is none or all of them. Bad weights or trials get their errors elsewhere."""
    counts = {"weights": weights, "trials": trials}
    zeros = [numbers.real_array(x, name).ravel() == 0 for name, x in counts.items() if not isinstance(x, Real | None)]
    if len({each.size for each in zeros}) != 1:
        return None
    marked = np.asarray(np.any(zeros, axis=0))
    return marked if marked.any() and not marked.all() else None


def without_their_levels(frame: Frame, weights: Any, trials: Any) -> Frame:
    """The frame with those rows replaced by copies of one that has weight, so that they add no level to a category."""
    marked = weightless(weights, trials)
    if marked is None or any(np.shape(column)[:1] != marked.shape for column in frame.values()):
        return frame
    rows = np.where(marked, marked.argmin(), np.arange(marked.size))
    return Frame({name: columns.take(column, rows, f"Column {name!r} of X") for name, column in frame.items()})
