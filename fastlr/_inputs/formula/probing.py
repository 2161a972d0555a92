"""Whether an expression's value for a row depends on the other rows, as a rank or a group's mean does.

Any function may be called in a formula, so this is found by trial: the value must be the same on parts of the rows.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd  # formulaic has imported it already
from numpy.typing import NDArray

from fastlr._data import Indices
from fastlr._inputs.columns import ALL, Frame

_SPREAD = 6  # rows that are tried from all over the frame
_MOST_TIED = 100
_ROUNDING = 1e-6  # a function may work in float32, and round a batch in another way


def depends_on_others(evaluate: Callable[[Any], Any], sources: Frame) -> bool:
    """`evaluate(rows)` is the value on some rows of the columns that it reads, which are its `sources`."""
    whole = _table(evaluate(ALL))
    sizes = np.abs(whole[np.isfinite(whole)]) if whole.dtype != object else np.empty(0)
    floor = _ROUNDING * float(np.median(sizes)) if sizes.size else 0
    try:
        parts = _parts(whole, map(_table, sources.values()))
        with warnings.catch_warnings(action="ignore"):  # such as of the median of one missing value
            return not all(_agree(_table(evaluate(rows)), whole[rows], _ROUNDING, floor) for rows in parts)
    except ValueError:  # it has no value without the others
        return True


def same(one: Any, other: Any, rounding: float = 0.0) -> bool:
    """Whether two columns hold the same values, whatever their types."""
    return _agree(_table(one), _table(other), rounding, rounding)


def _parts(whole: NDArray[Any], sources: Iterable[NDArray[Any]]) -> Iterator[Indices]:
    """Rows out of order, rows that share a value and, each alone, the rows that clipping or filling would change."""
    spread = np.unique(np.linspace(0, len(whole) - 1, _SPREAD).astype(np.intp))
    codes = pd.factorize(whole[:, 0], use_na_sentinel=False)[0]
    alone = {*spread, codes.argmax()}
    for table in (whole, *sources):
        alone.add((missing := pd.isna(table[:, 0])).argmax())
        if table.dtype != object and not missing.all():
            alone |= {np.nanargmin(table[:, 0]), np.nanargmax(table[:, 0])}
    yield spread[::-1]
    yield np.flatnonzero(codes == 0)[:_MOST_TIED]
    yield from np.array(sorted(alone))[:, None]


def _table(value: Any) -> NDArray[Any]:
    """The value as a matrix, of floats if it holds numbers and otherwise of objects."""
    if hasattr(value, "iloc") and value.dtype.kind in "biuf":
        value = value.to_numpy(np.float64, na_value=np.nan)
    array = np.atleast_1d(value)
    return array.astype(np.float64 if array.dtype.kind in "biuf" else object).reshape(len(array), -1)


def _agree(one: NDArray[Any], other: NDArray[Any], share: float, floor: float) -> bool:
    if one.shape != other.shape or not np.array_equal(known := pd.notna(one), pd.notna(other)):
        return False
    if one.dtype == object or other.dtype == object:
        return bool((one[known] == other[known]).all())
    return np.allclose(one[known], other[known], share, floor)
