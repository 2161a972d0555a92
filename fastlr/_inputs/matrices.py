"""X: arrays, sparse matrices and data frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._data.design import Design
from fastlr._inputs.numbers import is_sparse, real_array, require_in_memory, spelled
from fastlr._threads import parallel_map

_THREADED_ROWS = 50_000  # from here, copying a column takes longer than fetching it


def design(X: Any, name: str = "X") -> Design:
    """X with its shape and any indices checked. Its values are not: a pass shows whether `require_finite` is needed."""
    if type(X) is not np.ndarray or X.dtype.kind not in "biuf":
        require_in_memory(X, name)
        X = _csr(X, name) if is_sparse(X) else _frame_values(X, name) if hasattr(X, "columns") else real_array(X, name)
    require_matrix(X.shape, name)
    return Design(X)


def require_matrix(shape: tuple[float, ...], name: str = "X") -> None:
    if len(shape) != 2:
        raise ValueError(
            f"{name} must be 2-dimensional, rows by columns, but has shape {shape}. Reshape your data with "
            f"{name}.reshape(-1, 1) if it is one column, or {name}.reshape(1, -1) if it is one row."
        )
    if 0 in shape:
        lacking = "sample" if shape[0] == 0 else "feature"
        raise ValueError(f"{name} is empty: it has 0 {lacking}(s) (shape={shape}) while a minimum of 1 is required.")


def column_names(X: Any) -> list[Any] | None:
    """A frame's column labels."""
    return list(getattr(X, "column_names", X.columns)) if hasattr(X, "columns") else None


def require_finite(X: Design, names: Sequence[Any] | None = None, name: str = "X") -> None:
    if found := X.first_non_finite():
        row, column, value = found
        where = f"row {row}, column {column}" + ("" if names is None else f" ({names[column]!r})")
        raise ValueError(f"{name} contains {spelled(value)} at {where}. Drop that row, or impute a finite value.")


def _frame_values(frame: Any, name: str) -> Any:
    if hasattr(frame, "iloc"):
        return _pandas_values(frame, name)
    import narwhals

    table = narwhals.from_native(frame, eager_only=True)
    if len(set(getattr(frame, "dtypes", ()))) == 1 and (values := table.to_numpy()).dtype.kind in "biuf":
        return values  # reading the schema takes longer than a small fit
    schema = table.schema
    for column, dtype in schema.items():
        if not (dtype.is_numeric() or dtype == narwhals.Boolean):
            raise _not_numeric(name, column, dtype)
    if len(set(schema.dtypes())) > 1 or any(dtype.is_decimal() for dtype in schema.dtypes()):
        table = table.select(narwhals.all().cast(narwhals.Float64))
    return real_array(table.to_numpy(), name)


def _pandas_values(frame: Any, name: str) -> Any:
    """Not through narwhals, which refuses repeated labels and takes longer than a small fit."""
    dtypes = frame.dtypes.tolist()
    kinds = set(dtypes)
    if kinds and all(hasattr(dtype, "fill_value") for dtype in kinds):
        if all(dtype.fill_value == 0 for dtype in kinds):
            return _csr(frame.sparse.to_coo(), name)
    elif len(kinds) == 1 and isinstance(dtypes[0], np.dtype) and dtypes[0].kind in "biuf":
        return frame.to_numpy()
    values = np.empty(frame.shape, order="F")
    if len(values) > _THREADED_ROWS and all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in kinds):
        columns = [column.to_numpy() for _, column in frame.items()]
        parallel_map(lambda j: np.copyto(values[:, j], columns[j]), range(len(columns)))
        return values
    if all(dtype.kind in "biuf" for dtype in kinds):
        return frame.to_numpy(np.float64, na_value=np.nan) if kinds else values
    for j, dtype in enumerate(dtypes):
        if dtype.kind not in "biuf" and dtype != np.dtype(object):
            raise _not_numeric(name, frame.columns[j], dtype)
        values[:, j] = real_array(frame.iloc[:, j], f"Column {frame.columns[j]!r} of {name}")
    return values


def _not_numeric(name: str, column: Any, dtype: Any) -> ValueError:
    return ValueError(
        f"Column {column!r} of {name} must be numeric, but has type {dtype}. Encode it as numbers first, for example "
        "with one column for each category."
    )


def _csr(X: Any, name: str) -> Any:
    """A CSR matrix of floats that is safe to read. SciPy's own conversions trust the indices, so they come second."""
    if X.ndim != 2:
        return X
    check_sparse(X, name)
    if X.format != "csr":
        X = X.tocsr()
        _check_compressed(X, name)
    index = np.int32 if X.indices.dtype == X.indptr.dtype == np.int32 else np.int64
    wanted = (np.float32 if X.dtype == np.float32 else np.float64, index, index)
    parts = (X.data, X.indices, X.indptr)
    clean = tuple(np.ascontiguousarray(part, dtype) for part, dtype in zip(parts, wanted, strict=True))
    if any(new is not old for new, old in zip(clean, parts, strict=True)):
        X = type(X)(X.shape)
        X.data, X.indices, X.indptr = clean
    return X


def check_sparse(X: Any, name: str) -> None:
    """That a sparse matrix holds real numbers, at positions within its shape."""
    real_array(np.empty(0, X.dtype), name)
    if X.format == "coo":
        for axis, positions in enumerate(X.coords):
            _check_positions(positions, X.data.shape, X.shape[axis], name)
    elif X.format in ("csr", "csc", "bsr"):
        _check_compressed(X, name)


def _check_compressed(X: Any, name: str) -> None:
    height, width = getattr(X, "blocksize", (1, 1))
    lines, extent = X.shape[::-1] if X.format == "csc" else (X.shape[0] // height, X.shape[1] // width)
    indptr = X.indptr
    if indptr.shape != (lines + 1,) or indptr.dtype.kind not in "iu":
        raise _malformed(name, f"its indptr should be {lines + 1} integers")
    if indptr[0] != 0 or indptr[-1] > X.indices.size or (indptr[1:] < indptr[:-1]).any():
        raise _malformed(name, "its indptr should rise from 0 to the number of stored values")
    _check_positions(X.indices, X.data.shape[:1] if X.format == "bsr" else X.data.shape, extent, name)


def _check_positions(positions: NDArray[Any], shape: tuple[int, ...], extent: int, name: str) -> None:
    if positions.shape != shape or positions.ndim != 1 or positions.dtype.kind not in "iu":
        raise _malformed(name, "its indices should be integers, one for each stored value")
    # Seen as unsigned, a negative index is a huge one, so one read finds both.
    limit = min(extent, np.iinfo(positions.dtype).max + 1)
    if positions.size and positions.view(positions.dtype.str.replace("i", "u")).max() >= limit:
        raise _malformed(name, f"its indices should be from 0 to {extent - 1}")


def _malformed(name: str, cause: str) -> ValueError:
    return ValueError(f"{name} is a malformed sparse matrix: {cause}. Rebuild it from its values and their positions.")
