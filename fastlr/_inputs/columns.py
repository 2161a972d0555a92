"""A frame's columns, and other vectors, as numbers or as categories."""

import datetime
import itertools
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Indices
from fastlr._inputs import frames, labels, matrices, numbers
from fastlr._inputs.errors import RowError, quoted
from fastlr._kernels import Floats

Rows = NDArray[np.bool_] | slice
ALL = slice(None)


class UnknownLevelError(ValueError):
    """New rows have a level that the fit did not."""


class Categories(NamedTuple):
    """A column as its distinct values and each row's number among them."""

    levels: list[Any]
    codes: Indices  # each row's level, or -1 if it is missing

    def take(self, rows: Any) -> "Categories":
        """These rows, with all the levels."""
        return Categories(self.levels, self.codes[rows])

    def among(self, rows: Rows) -> "Categories":
        """These rows, which must be complete, with only the levels that they have."""
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.levels)) > 0
        if used.all():
            return Categories(self.levels, codes)
        return Categories([self.levels[k] for k in np.flatnonzero(used)], (np.cumsum(used) - 1)[codes])

    def coded_as(self, levels: list[Any], name: str) -> "Categories":
        """The same rows, numbered by these levels instead. A row with any other level is an error."""
        known = {level: code for code, level in enumerate(levels)}
        lookup = np.array([*(known.get(level, -2) for level in self.levels), -1], np.intp)
        codes = lookup[self.codes]
        if codes.min(initial=0) == -2:
            raise UnknownLevelError(
                f"{name} has the level {self.levels[self.codes[codes.argmin()]]!r}, which the model does not know. Its "
                f"levels are {quoted(levels)}. Drop or recode those rows."
            )
        return Categories(levels, codes)

    def as_numbers_if_possible(self) -> "Floats | Categories":
        """Each row's level as a float, or NaN if it is missing, unless some level is not a number."""
        if all(isinstance(level, Number) for level in self.levels):
            return np.array([*self.levels, np.nan], np.float64)[self.codes]
        return self


class Frame(Mapping[Any, Any]):
    """A data frame of any library, or a dict, as a mapping from names to columns."""

    def __init__(self, data: Any) -> None:
        numbers.require_in_memory(data, "The frame")
        self.given, self.names = data, list(data) if isinstance(data, Mapping) else matrices.column_names(data) or []

    @cached_property
    def _data(self) -> Any:
        given = self.given
        as_it_is = hasattr(given, "iloc") or isinstance(given, Mapping) or _is_arrow(given)
        return given if as_it_is else frames.as_narwhals(given)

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

    @property
    def n_rows(self) -> int:
        """The length of the first column."""
        return len(self[self.names[0]])

    def column(self, name: Any) -> Any:
        """A column that the user asked for, with an error that lists the others if it is not there."""
        if name not in self.names:
            raise ValueError(f"The frame has no column {name!r}. It has {quoted(self.names)}.")
        return self[name]

    def require(self, names: Iterable[Any]) -> None:
        """Refuse a frame that lacks any of these columns."""
        for name in names:
            self.column(name)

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
    return found if has_order(column) or flags else found.as_numbers_if_possible()


def is_dated(column: Any, name: str) -> bool:
    """Whether it holds dates, times or durations, in a type of their own or as Python's objects."""
    column = _series(column, name)
    if _is_narwhals(column) or column.dtype != object:
        return _kind(column) in "mM"
    first = next(itertools.filterfalse(labels.is_missing, np.asarray(column).flat), None)
    return isinstance(first, datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64)


def with_timestamps(column: Any, name: str) -> Any:
    """The column, with any dates as pandas holds them. As levels, NumPy's nanoseconds would be whole numbers."""
    if hasattr(column, "iloc") or not is_dated(column, name):
        return column
    from fastlr._inputs import series

    return series.as_pandas(_series(column, name)).array


def labelled(X: Any) -> list[tuple[Any, Any]]:
    """The label and the values of each column of a frame or an array. The labels need not differ."""
    pairs = enumerate(X.T) if isinstance(X, np.ndarray) else X.items() if hasattr(X, "iloc") else Frame(X).items()
    return [(label, _series(column, f"Column {label!r} of X")) for label, column in pairs]


def is_category(column: Any) -> bool:
    """Whether a `labelled` column holds text or has a categorical type. Objects that convert to floats are numbers."""
    if _is_narwhals(column):
        return column.dtype in (_narwhals().String, _narwhals().Categorical, _narwhals().Enum)
    if column.dtype != object:
        return has_order(column) or column.dtype.type is str
    values = np.asarray(column)
    try:
        for some in (values[:100], values):
            numbers.real_array(some, "X")
    except (TypeError, ValueError):
        return any(isinstance(value, str) for value in values)
    return False


def categories(column: Any, name: str) -> Categories:
    """Any column's distinct values: in its own order if it has one, and otherwise sorted."""
    column = _series(column, name)
    return _distinct(_series(with_timestamps(column, name), name) if _has_clock(column) else column, name)


def as_format_1_names(column: Any, name: str) -> Categories:
    """A frame's own column of dates or times, with the levels that saved files of format 1 hold for it."""
    return _distinct(np.asarray(column), name)


def _distinct(column: Any, name: str) -> Categories:
    levels, codes = factorized(column, name)
    if not (has_order(column) or _sorts_as_array(column)):
        levels, ranks = labels.distinct(np.fromiter(levels.tolist(), object), name)
        codes = np.append(ranks, -1)[codes]
    values = levels.tolist() if levels.dtype.kind in "biu" else list(map(plain, levels.tolist()))
    return Categories(values, codes.astype(np.intp, copy=False))


def factorized(column: Any, name: str) -> tuple[Any, NDArray[Any]]:
    """A series' or an array's distinct values, and each row's number among them or -1 if it is missing.

    The values are an array or a pandas index, and include all that an ordered type lists. The numbers come from the
    column's own library, which holds them already or hashes text quickly.
    """
    if _sorts_as_array(column):
        if (column := np.asarray(column)).ndim != 1:
            raise ValueError(f"{name} must have one value for each row, but has shape {column.shape}.")
        levels, codes = labels.distinct(column, name)
        if levels.size and labels.is_missing(levels[-1]):
            return levels[:-1], np.where(codes == levels.size - 1, -1, codes)
        return levels, codes
    if _is_narwhals(column):
        return _narwhals_factorized(column)
    return (column.array.categories, column.array.codes) if has_order(column) else column.factorize()[::-1]


def _has_clock(column: Any) -> bool:
    """Whether a narwhals series or an array holds times or durations that are finer than days."""
    if _is_narwhals(column):
        return _kind(column) == "M" and column.dtype != _narwhals().Date
    return isinstance(column, np.ndarray) and _kind(column) in "mM" and np.datetime_data(column.dtype)[0] not in "YMWD"


def _sorts_as_array(column: Any) -> bool:
    if _is_narwhals(column):
        return _kind(column) in "fM"
    return isinstance(column, np.ndarray) or (isinstance(column.dtype, np.dtype) and column.dtype.kind in "biu")


def _narwhals_factorized(column: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    narwhals, native = _narwhals(), column.to_native()
    if has_order(column):
        levels = list(column.dtype.categories)
    elif column.null_count() == len(column):
        return np.empty(0, object), np.full(len(column), -1, np.int8)
    else:
        levels = (found := column.unique().drop_nulls()).to_list()
    if not hasattr(native, "to_physical") or column.dtype not in (narwhals.String, narwhals.Categorical, narwhals.Enum):
        codes = column.replace_strict(levels, range(len(levels)), return_dtype=narwhals.Int32).fill_null(-1)
    elif column.dtype == narwhals.Categorical:  # it shares its codes with other columns
        places = np.full((own := _physical(found.to_native())).max() + 2, -1, np.int32)
        places[own] = np.arange(own.size)
        codes = places[_physical(native)]
    else:
        codes = _physical(native if has_order(column) else column.cast(narwhals.Enum(levels)).to_native())
    return np.fromiter(levels, object), np.asarray(codes)


def _physical(column: Any) -> NDArray[np.int32]:
    """The codes of a Polars categorical, with -1 where it is null."""
    return np.asarray(column.to_physical().cast(int).fill_null(-1), np.int32)


def as_levels(y: Any) -> Any:
    """Labels as `logit` names them: those of a categorical are plain, so that an interval, say, is text."""
    if not has_order(y := alone(y)):
        return y
    levels, codes = categories(y, "y")
    return np.array([*levels, None], object)[codes]


def has_order(column: Any) -> bool:
    """Whether its type lists its levels: a pandas categorical, a Polars enum or an Arrow dictionary."""
    return type(getattr(column, "dtype", None)).__name__ in ("CategoricalDtype", "Enum") or _is_dictionary(column)


def is_ordered(column: Any) -> bool:
    """Whether its type also says that its levels rise, as an ordered categorical and a Polars enum do."""
    if not has_order(column):
        return False
    kind = column.type if _is_arrow(column) else column.dtype
    return bool(getattr(getattr(kind, "pyarrow_dtype", kind), "ordered", True))


def missing(values: Floats | Categories) -> NDArray[np.bool_]:
    """Which rows are missing, in a column that has been read."""
    if isinstance(values, Categories):
        return values.codes < 0
    return np.isnan(values) if values.ndim == 1 else np.asarray(np.isnan(values).any(axis=1))


def length(values: Floats | Categories) -> int:
    """The number of rows in a column that has been read."""
    return len(values.codes if isinstance(values, Categories) else values)


def absent(column: Any, name: str) -> NDArray[np.bool_]:
    """Which rows are missing, in a column of any type that has not been read."""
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
        advice = ". Drop that row or impute a value. When fitting, a formula drops such rows for you."
        raise RowError(f"{name} has a missing value (NaN) at row", lacking.argmax(), advice)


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


def _series(column: Any, name: str) -> Any:
    """Any column as a pandas series, a narwhals one or an array."""
    numbers.require_in_memory(column, name)
    if hasattr(column, "columns"):
        column = numbers.as_array(column, name)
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
    plain = isinstance(column.dtype, np.dtype)
    return np.asarray(column, np.float64) if plain else column.to_numpy(np.float64, na_value=np.nan)


def plain(level: Any) -> Any:
    """A level as a value that can be saved, and that reads the same whichever type a frame gave it."""
    level = level.item() if isinstance(level, np.generic) else level
    level = float(level) if isinstance(level, Decimal) else level
    if isinstance(level, float) and level.is_integer():
        return int(level)
    return level if isinstance(level, Number | str | bytes) else str(level)
