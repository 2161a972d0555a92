"""A classifier's categories: each level that a frame's column holds has a coefficient, and is matched by its value.

`Levels` has an entry for each column of the frame. It is None for numbers, and otherwise an array of the column's
sorted values as Python's objects, which ends with None if some were missing.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Indices
from fastlr._data.local.coded import CodedColumns, code_type
from fastlr._data.local.design import Design
from fastlr._inputs import columns, frames, labels, matrices, numbers
from fastlr._machine.threads import parallel_map

Objects = NDArray[np.object_]
Levels = list[Objects | None]

_FEW_ROWS = 32  # which Python codes sooner than a frame's library can hand over its columns
_LONG = 50_000  # rows, from which the threads share the columns
_FEW_LEVELS = 20  # which may be doses, say, however few rows each has
_FRACTIONS = (float, Decimal)


def read(X: Any) -> tuple[Design, Levels | None]:
    """The design for a fit, and its levels if X is a frame with text or categorical columns."""
    frames.require_eager(X)
    if not hasattr(X, "columns") or frames.is_numeric(X):
        return matrices.design(X), None
    matrices.require_matrix(X.shape)
    given = columns.labelled(X)
    found = _by_column(lambda j: _Column(*given[j]) if columns.is_category(given[j][1]) else None, X.shape)
    if not any(found):
        return matrices.design(X), None
    levels = [column and column.levels() for column in found]
    require_categories(levels, [label for label, _ in given], len(X))
    return _coded(given, found, levels).unless_small(), levels


def of_chunk(X: Any, also: Collection[int] = ()) -> Levels:
    """The levels in part of a frame. Those columns are `also` categories, though here they may look like numbers."""
    given = enumerate(columns.labelled(X))
    return [_Column(*each).levels() if j in also or columns.is_category(each[1]) else None for j, each in given]


def merged(parts: Sequence[Objects], label: Any) -> Objects:
    """One column's levels in several chunks."""
    values = set().union(*parts)
    return np.append(_sorted(list(values - {None}), label)[0], np.full(int(None in values), None))


def require_categories(levels: Levels, names: Sequence[Any], rows: int) -> None:
    """Refuse a category that is evidently a measurement."""
    for name, own in zip(names, levels, strict=True):
        many = own is not None and own.size > max(rows / 2, _FEW_LEVELS)
        if own is not None and many and np.mean(list(map(_is_fractional, own[:: own.size // 50 + 1]))) > 0.5:
            raise ValueError(
                f"Column {name!r} of X is a category with {own.size:,} levels in {rows:,} rows, and they are numbers "
                f"such as {own[own.size // 2]!r}. If it is a measurement, convert it to floats. Otherwise bin it."
            )


def _is_fractional(level: Any) -> bool:
    try:
        return float(level) % 1 > 0
    except (TypeError, ValueError, OverflowError):
        return False


def sizes(levels: Levels) -> list[int]:
    """How many coefficients each column has."""
    return [1 if own is None else own.size for own in levels]


def terms(names: Sequence[Any] | None, levels: Levels) -> list[str]:
    """A name for each coefficient, such as `age` or `city[Oslo]`. Columns without names are `x0`, `x1` and so on."""
    found: list[str] = []
    for name, own in zip([f"x{j}" for j in range(len(levels))] if names is None else names, levels, strict=True):
        found += [name] if own is None else [f"{name}[{'<missing>' if x is None else x}]" for x in own.tolist()]
    return found


def design(X: Any, levels: Levels | None, model: str) -> Design:
    """The design for new rows, which may also be an array or lists. A level that the `model` lacks adds nothing."""
    if levels is None:
        return matrices.design(X)
    numbers.require_in_memory(X, "X")
    frames.require_eager(X)
    if isinstance(X, Mapping):
        raise TypeError("X is a dict, but must be a frame or a list of rows. For one row, pass pandas.DataFrame([X]).")
    if not hasattr(X, "columns") and not numbers.is_sparse(X):
        numbers.require_unmasked(X, "X")
        X = np.asarray(X, object)
    matrices.require_matrix(X.shape)
    if X.shape[1] != len(levels) or numbers.is_sparse(X):
        raise ValueError(
            f"X has {X.shape[1]} features{' in a sparse matrix' * numbers.is_sparse(X)}, but {model} is expecting "
            f"{len(levels)} features as input. Pass the columns that it was fitted on, with no category encoded."
        )
    return (len(X) <= _FEW_ROWS and _of_few_rows(X, levels)) or coded(X, levels).unless_small()


def coded(X: Any, levels: Levels) -> CodedColumns:
    """X as numbers and as codes for these levels."""
    given = columns.labelled(X)
    return _coded(given, _by_column(lambda j: None if levels[j] is None else _Column(*given[j]), X.shape), levels)


def _coded(given: list[tuple[Any, Any]], found: list["_Column | None"], levels: Levels) -> CodedColumns:
    def variable(j: int) -> NDArray[Any]:
        column, own = found[j], levels[j]
        return frames.numeric_column(given[j][1], given[j][0], "X") if own is None or not column else column.coded(own)

    counts = [0 if own is None else own.size for own in levels]
    return CodedColumns(_by_column(variable, (len(given[0][1]), len(given))), counts)


def _by_column(function: Callable[[int], Any], shape: tuple[int, int]) -> list[Any]:
    return parallel_map(function, range(shape[1])) if shape[0] > _LONG else list(map(function, range(shape[1])))


class _Column:
    """A category as its own library numbers it, with the sorted `values` that its rows hold and their `places`."""

    def __init__(self, label: Any, column: Any) -> None:
        values, self.codes = columns.factorized(column, f"Column {label!r} of X")
        if self.codes.min() < -1 or self.codes.max() >= len(values):
            raise ValueError(f"Column {label!r} of X has codes that its categories lack. Rebuild it from its values.")
        used = np.zeros(len(values) + 1, bool)
        used[self.codes] = True
        self.label, self.count, self.lacks_some, places = label, len(values), bool(used[-1]), np.flatnonzero(used[:-1])
        self.values, order = _sorted(values[places].tolist(), label)
        self.places = places[order]

    def levels(self) -> Objects:
        return np.append(self.values, np.full(int(self.lacks_some), None))

    def coded(self, levels: Objects) -> NDArray[Any]:
        """Each row's place among these levels, or -1. The column's own codes serve if they are the same."""
        known = levels[:-1] if levels[-1] is None else levels
        lookup = np.full(self.count + 1, -1, code_type(levels.size))
        if self.lacks_some and known.size < levels.size:
            lookup[-1] = known.size
        if np.array_equal(known, self.values):
            lookup[self.places] = np.arange(known.size)
        elif known.size:
            keys, values = _comparable(known, self.values)
            try:
                places = np.minimum(keys.searchsorted(values), known.size - 1)
            except TypeError:
                raise ValueError(
                    f"Column {self.label!r} of X holds values such as {self.values[0]!r}, but its levels in the fit "
                    f"were such as {known[0]!r}. Convert it to their type."
                ) from None
            lookup[self.places] = np.where(keys[places] == values, places, -1)
        unchanged = lookup[-1] < 0 and np.array_equal(lookup[self.places], self.places)
        return self.codes if unchanged and self.codes.itemsize <= lookup.itemsize else lookup[self.codes]


def _comparable(known: Objects, values: Objects) -> tuple[NDArray[Any], NDArray[Any]]:
    """Fractions as float32, if that tells the known ones apart, so that 0.1 is the same level in any type."""
    if isinstance(known[0], _FRACTIONS) and values.size and isinstance(values[0], _FRACTIONS):
        with np.errstate(over="ignore"):
            keys = known.astype(np.float32)
            if (keys[1:] > keys[:-1]).all() and any(map(_is_fractional, known)):
                return keys, values.astype(np.float32)
    return known, values


def _sorted(values: list[Any], label: Any) -> tuple[Objects, Indices]:
    """The values in order, and where each came from."""
    try:
        order = np.array(sorted(range(len(values)), key=values.__getitem__), np.intp)
    except TypeError:
        kinds = sorted({type(value).__name__ for value in values})
        cause = f"mixes {' and '.join(kinds)}" if len(kinds) > 1 else f"holds values of type {kinds[0]}"
        raise ValueError(
            f"Column {label!r} of X {cause}, so its levels cannot be sorted. Convert them all to text or to numbers."
        ) from None
    return np.fromiter(values, object, len(values))[order], order


def _of_few_rows(X: Any, levels: Levels) -> Design | None:
    """The design, a value at a time, unless some value is of a type that needs the checks of the usual way."""
    from scipy import sparse

    if hasattr(X, "iloc"):  # `to_numpy` would convert all of a categorical's levels
        rows = list(zip(*(column.tolist() for _, column in X.items()), strict=True))
    elif isinstance(X, np.ndarray) or hasattr(X, "rows"):
        rows = X.tolist() if isinstance(X, np.ndarray) else X.rows()
    else:
        return None
    data, indices, starts = [], [], [0]
    for row in rows:
        first = 0
        for value, own in zip(row, levels, strict=True):
            try:
                place = 0 if own is None else _place(own, value)
            except (TypeError, ValueError):
                return None
            if own is None and not isinstance(value, int | float):
                return None
            if place is None and isinstance(value, _FRACTIONS):  # it may be a level in another precision
                return None
            if place is not None:
                data.append(value if own is None else 1.0)
                indices.append(first + place)
            first += 1 if own is None else own.size
        starts.append(len(data))
    parts = np.array(data, np.float64), np.array(indices, np.int32), np.array(starts, np.int32)
    return Design(sparse.csr_array(parts, (len(rows), first)))


def _place(levels: Objects, value: Any) -> int | None:
    known = levels.size - (levels[-1] is None)
    if labels.is_missing(value):
        return known if known < levels.size else None
    place = bisect_left(levels, value, hi=known)
    return place if place < known and levels[place] == value else None
