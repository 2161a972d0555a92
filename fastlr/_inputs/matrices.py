"""A numeric X of any kind (an array, a sparse matrix or a data frame) as a design that the kernels can read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlr._data import Values
from fastlr._data.local.design import Design
from fastlr._data.local.forms import TABLE_ELEMENTS, FrameColumns
from fastlr._inputs import frames
from fastlr._inputs.compressed import sparse_design
from fastlr._inputs.errors import RowError
from fastlr._inputs.numbers import is_sparse, real_array, require_in_memory, spelled


def design(X: Any, name: str = "X") -> Design:
    """X with its shape and any indices checked. Its values are not: a pass shows whether `require_finite` is needed."""
    if type(X) is not np.ndarray or X.dtype.kind not in "biuf":
        require_in_memory(X, name)
        frames.require_eager(X)
        if hasattr(X, "columns") and isinstance(X := frames.values(X, name), list):
            require_matrix((len(X[0]), len(X)), name)
            return FrameColumns(X) if len(X) * len(X[0]) > TABLE_ELEMENTS else Design(np.array(X, np.float64).T)
        if is_sparse(X):
            require_matrix(X.shape, name)
            return sparse_design(X, name)
        X = real_array(X, name)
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
    frames.require_eager(X)
    if not hasattr(X, "columns"):
        return None
    names = X.column_names if hasattr(type(X), "column_names") else X.columns
    return list(names.tolist() if hasattr(names, "tolist") else names)


def require_finite(X: Values, names: Sequence[Any] | None = None, name: str = "X") -> None:
    if found := X.first_non_finite():
        row, column, value = found
        where = f", column {column}" + ("" if names is None else f" ({names[column]!r})")
        raise RowError(
            f"{name} contains {spelled(value)} at row", row, f"{where}. Drop that row, or impute a finite value."
        )
