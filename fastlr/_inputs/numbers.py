"""Checks of numbers, and of vectors of them. Each takes the argument's name, for its error."""

import math
import sys
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._inputs.errors import RowError
from fastlr._kernels import ABSENT, Floats


def whole_number(value: Any, name: str, least: int = 0) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def positive_number(value: Any, name: str, *, zero: bool = False, infinite: bool = False) -> float:
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, Real)):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    value = float(value)
    if not (value > 0 or (zero and value == 0)) or (value == math.inf and not infinite):
        wanted = ("" if infinite else "finite and ") + ("at least 0" if zero else "above 0")
        raise ValueError(f"{name} must be {wanted}, not {value}.")
    return value


def flag(value: Any, name: str) -> bool:
    if type(value) not in (bool, np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def choice(value: Any, name: str, options: tuple[str | None, ...]) -> None:
    if not (value is None or isinstance(value, str)) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")


def is_sparse(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # if it was never imported, this is not one of its matrices
    return sparse is not None and sparse.issparse(value)


def is_dask(value: Any) -> bool:
    return "dask" in sys.modules and type(value).__module__.startswith("dask.")


def require_in_memory(value: Any, name: str) -> None:
    if is_dask(value):
        raise TypeError(
            f"{name} is a Dask collection, but must be in memory here. If it is small enough, call its compute(). "
            "The estimators, logistic_path and logit take Dask input, if X is a Dask array or frame."
        )


def require_unmasked(value: Any, name: str) -> None:
    if hasattr(value, "filled") and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries. Drop those rows, or fill them in with {name}.filled(value).")


def as_array(value: Any, name: str) -> NDArray[Any]:
    """Anything in memory as a plain array of its own type, copied only if it was none."""
    require_in_memory(value, name)
    require_unmasked(value, name)
    if type(value).__module__.startswith("polars"):  # NumPy has no type for its 128-bit integers
        if hasattr(value, "columns") and "Int128" in str(value.dtypes):
            value = value.rows()
        elif "Int128" in str(getattr(value, "dtype", "")):
            value = value.to_list()
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: all its rows must have the same length.") from error


def real_array(value: Any, name: str) -> NDArray[Any]:
    """A plain array of booleans, integers or floats, copied only if it was none. Missing values become NaN."""
    if is_sparse(value):
        raise TypeError(f"{name} is sparse, but must be dense here. Pass {name}.toarray().")
    array = value if type(value) is np.ndarray else as_array(value, name)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has type {array.dtype}. Pass real numbers.")
    if array.dtype.kind != "O" or value is None:
        held = "None" if value is None else "text" if array.dtype.kind in "SUT" else f"values of type {array.dtype}"
        raise ValueError(f"{name} must be numeric, but holds {held}. Convert or encode it as numbers first.")
    if pandas := sys.modules.get("pandas"):
        array = np.where(pandas.isna(array), np.nan, array)
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must be numeric ({error}). Convert or encode it as numbers first.") from None


def vector(value: Any, name: str, size: int, each: str = "row of X") -> Floats:
    """Contiguous float64 values, one for each of something. A single row or column will do."""
    array = value if type(value) is np.ndarray and value.dtype.kind in "biuf" else real_array(value, name)
    if array.size != size or array.ndim > 2 or (array.ndim == 2 and 1 not in array.shape):
        raise ValueError(f"{name} has shape {array.shape}, but needs {size} values, one for each {each}.")
    return np.ascontiguousarray(array.reshape(size), np.float64)


def _for_each_row(value: Any, name: str, rows: int) -> Floats:
    """A vector, or one number that stands for every row's."""
    is_number = type(value) is not np.ndarray and isinstance(value, Real)
    return np.full(rows, float(value)) if is_number else vector(value, name, rows)


def require_finite(values: Floats, name: str) -> Floats:
    if not np.isfinite(values).all():
        at = tuple(np.argwhere(~np.isfinite(values))[0])
        raise RowError(
            f"{name} contains {spelled(values[at])} at position", at[0], ". Replace it with a finite number."
        )
    return values


def require_within(values: Floats, name: str, high: float, advice: str) -> Floats:
    """The vector, if all its values are finite and from 0 to `high`."""
    if not (values.item(values.argmin()) >= 0 and values.item(values.argmax()) <= min(high, sys.float_info.max)):
        at = int(np.argmax((require_finite(values, name) < 0) | (values > high)))
        raise RowError(f"{name} is {values[at]:g} at position", at, f". {advice}")
    return values


def spelled(non_finite: float) -> str:
    return "NaN" if math.isnan(non_finite) else "infinity"


def unsummed_weights(value: Any, name: str, rows: int) -> Floats:
    """Weights for a part of the rows, which may all be zero."""
    if value is None:
        return ABSENT
    weights = _for_each_row(value, name, rows)
    return require_within(weights, name, math.inf, "Negative weights have no meaning: use 0 to leave a row out.")


def row_weights(value: Any, name: str, rows: int) -> Floats:
    """Weights for all the rows, or an empty vector if there are none."""
    weights = unsummed_weights(value, name, rows)
    if weights.size:
        with np.errstate(over="ignore"):
            require_total(weights.sum(), name)
    return weights


def require_total(total: float, name: str) -> None:
    """Refuse weights whose sum is zero, or so extreme that a fit's products would overflow or vanish."""
    if total == 0:
        raise ValueError(f"{name} is all zero, which leaves no rows. At least one weight must be above zero.")
    if not 1e-150 < total < 1e150:
        raise ValueError(f"{name} sums to {total:g}, beyond the range of 1e-150 to 1e150. Rescale it.")


def is_offset(value: Any) -> bool:
    """Whether an `offset` argument holds one. The number 0 says that none is meant."""
    return value is not None and not (isinstance(value, Real) and value == 0)


def row_offsets(value: Any, rows: int, outputs: int = 1) -> Floats:
    """The offset, flat and row by row. It has a column for each of the model's outputs."""
    if value is None:
        return ABSENT
    if not is_offset(value):
        return np.zeros(rows * outputs)
    if outputs == 1:
        return require_finite(_for_each_row(value, "offset", rows), "offset")
    offset = real_array(value, "offset")
    if offset.shape != (rows, outputs):
        raise ValueError(f"offset has shape {offset.shape}, but needs {(rows, outputs)}: one column for each class.")
    return require_finite(np.ascontiguousarray(offset, np.float64), "offset").ravel()
