"""A frame's columns, and other vectors, as numbers or as categories."""

import datetime
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Indices
from fastlr._inputs import frames, matrices, numbers
from fastlr._inputs.errors import listed
from fastlr._kernels import Floats

Rows = NDArray[np.bool_] | slice
ALL = slice(None)


class UnknownLevelError(ValueError):
    """New rows have a level that the fit did not."""


class Categories(NamedTuple):
    levels: list[Any]
    codes: Indices  # each row's level, or -1 if it is missing

    def among(self, rows: Rows) -> "Categories":
        """For these rows, which must be complete, with only the levels that they have."""
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.levels)) > 0
        if used.all():
            return Categories(self.levels, codes)
        return Categories([self.levels[k] for k in np.flatnonzero(used)], (np.cumsum(used) - 1)[codes])

    def coded_as(self, levels: list[Any], name: str) -> "Categories":
        """With these levels instead. A row with any other is an error."""
        known = {level: code for code, level in enumerate(levels)}
        lookup = np.array([*(known.get(level, -2) for level in self.levels), -1], np.intp)
        codes = lookup[self.codes]
        if codes.min(initial=0) == -2:
            raise UnknownLevelError(
                f"{name} has the level {self.levels[self.codes[codes.argmin()]]!r}, which the model does not know. Its "
                f"levels are {listed([repr(level) for level in levels])}. Drop or recode those rows."
            )
        return Categories(levels, codes)


class Frame(Mapping[Any, Any]):
    """The columns of a pandas frame or a dict as they are, of Arrow as pandas series, and of others as narwhals'."""

    def __init__(self, data: Any) -> None:
        numbers.require_in_memory(data, "The frame")
        self.given, self.names = data, list(data) if isinstance(data, Mapping) else matrices.column_names(data) or []

    @cached_property
    def _data(self) -> Any:
        given = self.given
        as_it_is = hasattr(given, "iloc") or isinstance(given, Mapping) or _is_arrow(given)
        return given if as_it_is else _narwhals().from_native(given, eager_only=True)

    def __getitem__(self, name: Any) -> Any:
        if name not in self.names:
            raise KeyError(name)
        if self.names.count(name) > 1:
            raise ValueError(f"The frame has more than one column named {name!r}. Rename them.")
        return _series(self._data[name], name) if _is_arrow(self.given) else self._data[name]

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[Any]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def column(self, name: Any) -> Any:
        if name not in self.names:
            raise ValueError(f"The frame has no column {name!r}. It has {listed(list(map(repr, self.names)))}.")
        return self[name]

    def for_arithmetic(self, name: Any, rows: Any = ALL) -> Any:
        """Some rows of a column, as the same pandas series whichever kind of frame holds it."""
        from fastlr._inputs import series

        # pandas pairs rows by their labels, so a dict's lists need those of its series.
        others = self.given.values() if isinstance(self.given, Mapping) else ()
        index = next((each.index for each in others if hasattr(each, "iloc")), None)
        column = series.widened(series.as_pandas(_series(self[name], repr(name)), index))
        if rows is ALL:
            return column
        column = getattr(column, "iloc", column)[rows]
        return column.astype(bool) if str(column.dtype) == "boolean" and not column.hasnans else column

    def is_numeric(self) -> bool:
        """Whether every column's type is one of numbers or booleans."""
        return frames.is_numeric(self.given)


def is_frame(value: Any) -> bool:
    frames.require_eager(value)
    return isinstance(value, Mapping) or hasattr(value, "columns")


def read(column: Any, name: str, booleans_as_levels: bool = False) -> Floats | Categories:
    """Categories for text or a categorical type, and otherwise floats, with NaN where one is missing.

    Dates, times and durations are counted in days.
    """
    column = _series(column, name)
    kind = _kind(column)
    if kind in "iuf" or (kind == "b" and not booleans_as_levels):
        return _floats(column)
    if kind == "c":
        raise ValueError(f"{name} has type {column.dtype}. Convert it to real numbers.")
    if is_dated(column, name):
        from fastlr._inputs import series

        if (dates := series.as_pandas(column)).dtype.kind in "mM":
            return series.days(dates)
    found = categories(column, name)
    flags = booleans_as_levels and all(isinstance(level, bool) for level in found.levels)
    if not (has_order(column) or flags) and all(isinstance(level, Number) for level in found.levels):
        return np.array([*found.levels, np.nan], np.float64)[found.codes]
    return found


def is_dated(column: Any, name: str) -> bool:
    """Whether it holds dates, times or durations, in a type of their own or as Python's objects."""
    column = _series(column, name)
    if _is_narwhals(column) or column.dtype != object:
        return _kind(column) in "mM"
    first = next(filter(_is_known, np.asarray(column).flat), None)
    return isinstance(first, datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64)


def categories(column: Any, name: str) -> Categories:
    """Any column's distinct values: in its own order if it has one, and otherwise sorted."""
    column = _series(column, name)
    ordered = has_order(column)
    if isinstance(column, np.ndarray) or (_is_narwhals(column) and _kind(column) in "fM"):
        levels, codes = _distinct(np.asarray(column), name)
    elif _is_narwhals(column):
        levels = list(column.dtype.categories) if ordered else column.drop_nulls().unique().to_list()
        column = column.cast(_narwhals().String) if levels and isinstance(levels[0], str) else column
        codes = column.replace_strict(levels, range(len(levels)), return_dtype=_narwhals().Int64).fill_null(-1)
    elif ordered:
        levels, codes = column.array.categories.tolist(), column.array.codes
    else:
        codes, distinct = column.factorize()
        levels = distinct.tolist()
    codes = np.asarray(codes, np.intp)
    if not ordered:
        try:
            order = sorted(range(len(levels)), key=levels.__getitem__)
        except TypeError:
            kinds = " and ".join(sorted({type(level).__name__ for level in levels}))
            raise ValueError(f"{name} mixes {kinds}. Convert its values to one type.") from None
        if order != list(range(len(order))):
            levels, codes = [levels[k] for k in order], np.append(np.argsort(order), -1)[codes]
    return Categories([_plain(level) for level in levels], codes)


def as_levels(y: Any) -> Any:
    """Labels as `logit` names them: those of a categorical are plain, so that an interval, say, is text."""
    if not has_order(y := alone(y)):
        return y
    levels, codes = categories(y, "y")
    return np.array([*levels, None], object)[codes]


def has_order(column: Any) -> bool:
    """Whether its type lists its levels: a pandas categorical, a Polars enum or an Arrow dictionary."""
    return type(getattr(column, "dtype", None)).__name__ in ("CategoricalDtype", "Enum") or _is_dictionary(column)


def missing(values: Floats | Categories) -> NDArray[np.bool_]:
    if isinstance(values, Categories):
        return values.codes < 0
    return np.isnan(values) if values.ndim == 1 else np.asarray(np.isnan(values).any(axis=1))


def absent(column: Any, name: str) -> NDArray[np.bool_]:
    """Which rows of a column of any type are missing."""
    column = _series(column, name)
    if _is_narwhals(column):
        return missing(_floats(column)) if _kind(column) == "f" else np.asarray(column.is_null().to_numpy())
    import pandas

    lacking = np.asarray(pandas.isna(column))
    return np.asarray(lacking.any(axis=tuple(range(1, lacking.ndim))))


def take(column: Any, rows: Any, name: str) -> Any:
    """Some rows, by position, of a column of any type."""
    return getattr(column := _series(column, name), "iloc", column)[rows]


def alone(value: Any) -> Any:
    """A frame's only column, which keeps its type and name. Anything else is returned as it is."""
    if hasattr(value, "dtypes") and not numbers.is_dask(value) and is_frame(value):
        return value[value.columns[0]] if len(value.columns) == 1 else value
    return value


def require_complete(values: Floats | Categories, name: str) -> None:
    if (lacking := missing(values)).any():
        raise ValueError(
            f"{name} has a missing value (NaN) at row {lacking.argmax()}. Drop that row or impute a value. When "
            "fitting, a formula drops such rows for you."
        )


def _narwhals() -> Any:
    import narwhals

    return narwhals


def _is_narwhals(column: Any) -> bool:
    return hasattr(column, "to_native")


def _is_arrow(value: Any) -> bool:
    return type(value).__module__.startswith("pyarrow")


def _is_dictionary(column: Any) -> bool:
    """Whether it is Arrow's kind of category, on its own or in a pandas series."""
    kind = getattr(column, "type", None) if _is_arrow(column) else getattr(column, "dtype", None)
    return hasattr(getattr(kind, "pyarrow_dtype", kind), "index_type") and not numbers.is_dask(column)


def _is_known(item: Any) -> bool:
    return not (item is None or type(item).__name__ == "NAType" or (not isinstance(item, np.ndarray) and item != item))


def _series(column: Any, name: str) -> Any:
    """A pandas series, a narwhals one or an array."""
    numbers.require_in_memory(column, name)
    if hasattr(column, "columns"):
        column = np.asarray(column)
    if _is_arrow(column) or _is_dictionary(column):
        from fastlr._inputs import series

        return series.from_arrow(column)
    if hasattr(column, "iloc") or _is_narwhals(column):
        return column
    if type(column).__module__.startswith("polars"):
        return _narwhals().from_native(column, series_only=True)
    if hasattr(column, "factorize"):  # a pandas index or extension array
        import pandas

        return pandas.Series(column)
    numbers.require_unmasked(column, name)
    array = np.asarray(column)
    if not array.ndim:
        raise ValueError(f"{name} is a single value, but needs one for each row. For one row, pass a list of one.")
    if array.shape[1:] == (1,):
        return array[:, 0]
    # Among text in a list, NumPy would turn NaN into "nan".
    return np.array(column, object) if array.dtype.kind == "U" and isinstance(column, list | tuple) else array


def _kind(column: Any) -> str:
    """NumPy's letter for the type, with "O" for text and categories."""
    if not _is_narwhals(column):
        return str(column.dtype.kind)
    dtype = column.dtype
    if dtype.is_numeric():
        return "i" if dtype.is_integer() else "f"
    return "b" if dtype == _narwhals().Boolean else "M" if dtype.is_temporal() and dtype != _narwhals().Time else "O"


def _floats(column: Any) -> Floats:
    if _is_narwhals(column):
        return np.asarray(column.cast(_narwhals().Float64).to_numpy())
    return column.to_numpy(np.float64, na_value=np.nan) if hasattr(column, "iloc") else np.asarray(column, np.float64)


def _distinct(values: NDArray[Any], name: str) -> tuple[list[Any], Any]:
    if values.ndim != 1:
        raise ValueError(f"{name} must have one value for each row, but has shape {values.shape}.")
    if values.dtype.kind not in "OU":  # text is quicker to hash than to sort
        levels, codes = np.unique(values, return_inverse=True)
        if levels.dtype.kind in "fmM" and levels.size and np.isnan(levels[-1]):
            return levels[:-1].tolist(), np.where(codes == levels.size - 1, -1, codes)
        return levels.tolist(), codes
    items = values.tolist()
    known = list(filter(_is_known, set(items)))
    lookup = {level: code for code, level in enumerate(known)}
    return known, [lookup.get(item, -1) for item in items]


def _plain(level: Any) -> Any:
    """A level as a value that can be saved, and that reads the same whichever type a frame gave it."""
    level = level.item() if isinstance(level, np.generic) else level
    level = float(level) if isinstance(level, Decimal) else level
    if isinstance(level, float) and level.is_integer():
        return int(level)
    return level if isinstance(level, Number | str | bytes) else str(level)
