"""A column of any kind of frame as a pandas series, so that an expression means the same on all of them."""

import datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastlr._inputs.frames import within_numpy
from fastlr._kernels import Floats


def as_pandas(column: Any, index: Any = None) -> Any:
    """A series in the type that pandas would read its values as. A matrix stays an array.

    The column is a pandas series, a narwhals one or an array. Those that have no index are given this one.
    """
    if hasattr(column, "to_native"):
        column = _from_narwhals(column)
    elif hasattr(column, "iloc"):
        index = column.index
        if isinstance(column.dtype, pd.ArrowDtype):
            column = from_arrow(column)
    elif column.ndim != 1:
        return column
    column = _inferred(column if hasattr(column, "iloc") else pd.Series(column, copy=False))
    return column if index is None or index is column.index or len(index) != len(column) else column.set_axis(index)


def from_arrow(column: Any) -> Any:
    """Arrow's array, alone or in a series, in pandas' own types. A dictionary becomes a categorical in its order."""
    import pyarrow

    found = (column if hasattr(column, "to_pandas") else pyarrow.array(column)).to_pandas(date_as_object=False)
    return found.set_axis(column.index) if hasattr(column, "iloc") else found


def widened(column: Any) -> Any:
    """A series or an array whose numbers have 64 bits: the square of an age overflows int8."""
    dtype = column.dtype
    if dtype.kind not in "iuf" or (dtype.kind != "u" and getattr(dtype, "itemsize", 0) == 8):
        return column
    wide = "float64" if dtype.kind == "f" else "int64"
    if dtype.kind == "u" and dtype.itemsize == 8 and (column >= 2**63).any():
        return column
    return column.astype(wide if isinstance(dtype, np.dtype) else wide.capitalize())


def days(column: Any) -> Floats:
    """A series of dates or times as days since 1970, or one of durations as days."""
    values: NDArray[Any] = (column.dt.tz_convert(None) if hasattr(column.dtype, "tz") else column).to_numpy()
    since = values - np.datetime64(0, "D") if values.dtype.kind == "M" else values
    return np.asarray(since / np.timedelta64(1, "D"))


def days_of(value: Any, like: Any) -> float:
    """What `days` makes of a value for a series `like` this one. A time without a zone is in that of the series."""
    found = pd.Timedelta(value) if like.dtype.kind == "m" else pd.Timestamp(value)
    if getattr(found, "tz", True) is None:
        found = found.tz_localize(getattr(like.dtype, "tz", None))
    return float(days(pd.Series([found]))[0])


def from_days(value: float, like: Any) -> Any:
    """The inverse of `days_of`, to the microsecond."""
    microseconds = round(value * 86_400e6)
    if like.dtype.kind == "m":
        return pd.Timedelta(microseconds, "us")
    return pd.Timestamp(microseconds, unit="us", tz=getattr(like.dtype, "tz", None))


def moved(column: Any, old: Floats, new: Floats) -> Any:
    """A series like this one, whose values as numbers or days are `old`, but with the `new` ones."""
    if column.dtype.kind in "mM":
        return column + pd.to_timedelta(new - old, "D").as_unit("us")
    return pd.Series(new, column.index)


def as_timestamps(value: Any) -> Any:
    """A date, or a list of them, in the form that pandas compares with a column. Anything else is returned as it is."""
    if type(value) in (list, tuple, set) and value and all(type(each) is datetime.date for each in value):
        return type(value)(map(pd.Timestamp, value))
    return pd.Timestamp(value) if type(value) is datetime.date else value


def _from_narwhals(column: Any) -> Any:
    import narwhals

    dtype = column.dtype
    if dtype == narwhals.Enum:
        return pd.Series(pd.Categorical(column.to_numpy(), list(dtype.categories), ordered=True))
    values = within_numpy(column).to_numpy()
    found = pd.Series(values if values.ndim == 1 else list(values), copy=False)
    zone = getattr(dtype, "time_zone", None)
    return found.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else found


def _inferred(column: Any) -> Any:
    """Python's own numbers, booleans and dates in the types that arithmetic works on."""
    kind = pd.api.types.infer_dtype(column) if column.dtype == object else None
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        return pd.to_numeric(column)
    if kind == "boolean":
        return column.astype("boolean" if column.hasnans else bool)
    if kind in ("timedelta", "timedelta64"):
        return pd.to_timedelta(column)
    if kind in ("date", "datetime", "datetime64"):
        if (column := column.infer_objects()).dtype != object:
            return column
        zoned = getattr(column.dropna().iloc[0], "tzinfo", None)
        return pd.to_datetime(column, utc=True) if zoned else column.astype("datetime64[us]")
    return column
