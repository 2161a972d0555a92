"""Data frames whose columns are all numbers, and such columns of other frames."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._inputs.numbers import real_array

_LONG = 20_000  # rows. From here, copying a column takes longer than fetching it.


def require_eager(value: Any) -> None:
    if hasattr(type(value), "collect") and hasattr(type(value), "explain"):
        raise TypeError("The frame is lazy, but its rows are needed. Pass frame.collect().")


def as_narwhals(frame: Any) -> Any:
    """A frame of any library behind narwhals' one interface."""
    import narwhals

    if type(frame).__name__ == "RecordBatch":  # narwhals knows only Arrow's tables
        frame = sys.modules["pyarrow"].Table.from_batches([frame])
    return narwhals.from_native(frame, eager_only=True)


def is_numeric(frame: Any) -> bool:
    """Whether every column's type is one of numbers or booleans."""
    if hasattr(frame, "iloc"):
        return all(dtype.kind in "biuf" for dtype in frame.dtypes.tolist())
    kinds = set(getattr(frame, "dtypes", [None]))  # Polars' own types answer far sooner than narwhals
    return all(hasattr(kind, "is_numeric") and kind.is_numeric() for kind in kinds) or _is_numeric_in_narwhals(frame)


def values(frame: Any, name: str) -> Any:
    """An array, a sparse matrix, or a list of columns where gathering them would be a large copy."""
    return _pandas_values(frame, name) if hasattr(frame, "iloc") else _other_values(frame, name)


def _pandas_values(frame: Any, name: str) -> Any:
    """This avoids narwhals, which refuses repeated labels and takes longer than a small fit."""
    dtypes = frame.dtypes.tolist()
    kinds = set(dtypes)
    if kinds and all(getattr(dtype, "fill_value", None) == 0 for dtype in kinds):
        return (frame if len(kinds) == 1 else frame.astype(type(dtypes[0])(float, 0))).sparse.to_coo()
    plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in kinds)
    if not kinds or (plain and (len(frame) < _LONG or (len(kinds) == 1 and _is_one_block(frame)))):
        return frame.to_numpy(None if len(kinds) == 1 else np.float64)
    if len(frame) < _LONG and all(dtype.kind in "biuf" for dtype in kinds):
        return frame.to_numpy(np.float64, na_value=np.nan)
    return [numeric_column(column, label, name) for label, column in frame.items()]


def _is_one_block(frame: Any) -> bool:
    """Whether `to_numpy` gives a view. A frame that was built column by column would be copied."""
    first = frame.iloc[:1]
    return bool(np.may_share_memory(first.to_numpy(), first.to_numpy()))


def numeric_column(column: Any, label: Any, name: str) -> NDArray[Any]:
    """A pandas series, a narwhals one or an array as an array of numbers, which is a view if it can be."""
    if hasattr(column, "to_native"):
        if not _holds_numbers(column):
            raise _not_numeric(name, label, column.dtype)
        return real_array(within_numpy(column).to_numpy(), name)
    dtype = column.dtype
    if dtype.kind in "biuf":
        return np.asarray(column) if isinstance(dtype, np.dtype) else column.to_numpy(np.float64, na_value=np.nan)
    if dtype != np.dtype(object) and not str(dtype).startswith("decimal"):
        raise _not_numeric(name, label, dtype)
    return real_array(column, f"Column {label!r} of {name}")


def _other_values(frame: Any, name: str) -> Any:
    kinds = set(getattr(frame, "dtypes", ()))
    alike = len(kinds) == 1 and hasattr(frame, "to_numpy") and "Int128" not in str(kinds)
    if alike and len(frame) < _LONG and (array := frame.to_numpy()).dtype.kind in "biuf":
        return array  # even reading the schema takes longer than a small fit
    found = [numeric_column(column, column.name, name) for column in as_narwhals(frame).iter_columns()]
    return found or np.empty((len(frame), 0))


def _is_numeric_in_narwhals(frame: Any) -> bool:
    """One column of each type is enough to look at."""
    table = as_narwhals(frame)
    examples = dict(zip(getattr(frame, "dtypes", table.columns), table.columns, strict=True))
    return all(_holds_numbers(table[label]) for label in examples.values())


def _holds_numbers(column: Any) -> bool:
    """Whether a narwhals series has a type of numbers or booleans."""
    import narwhals

    return bool(column.dtype.is_numeric() or column.dtype == narwhals.Boolean)


def within_numpy(column: Any) -> Any:
    """A narwhals series, as floats if NumPy has no type for its numbers."""
    import narwhals

    beyond = column.dtype in (narwhals.Decimal, narwhals.Int128, narwhals.UInt128)
    return column.cast(narwhals.Float64) if beyond else column


def _not_numeric(name: str, column: Any, dtype: Any) -> ValueError:
    return ValueError(
        f"Column {column!r} of {name} must be numeric, but has type {dtype}. Encode it as numbers first, for example "
        "with one column for each category."
    )
