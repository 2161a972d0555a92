"""Rows are paired by position. That is in doubt where pandas indexes hold the same labels in different orders."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastlr._inputs import caller

_UNINDEXED = frozenset({np.ndarray, type(None)})


def require_same_order(arguments: Mapping[str, Any]) -> None:
    """Refuse arguments whose pairing is in doubt. Their keys are the names that the user knows them by."""
    if message := _doubt(arguments):
        raise ValueError(message)


def warn_of_order(arguments: Mapping[str, Any]) -> None:
    """The estimators only warn, since scikit-learn's own permutation test gives them a shuffled series."""
    if message := _doubt(arguments):
        caller.warn(message)


def index_of(value: Any) -> Any:
    """Its pandas index, or None. A list's `index` is not one, and nor is Dask's."""
    return index if hasattr(index := getattr(value, "index", None), "is_") else None


def _doubt(arguments: Mapping[str, Any]) -> str | None:
    """What to tell the user, if two of the arguments have the same labels in different orders."""
    if _UNINDEXED.issuperset(map(type, arguments.values())):  # a small fit would notice the rest
        return None
    distinct: dict[str, Any] = {}
    for name, index in _indexes(arguments):
        for first, other in distinct.items():
            if index.is_(other) or ((alike := _kind(index) == _kind(other)) and index.equals(other)):
                break
            if alike and _same_labels(index, other):
                return (
                    f"The index of {name} has the same labels as that of {first} in another order, but rows are paired "
                    "by position. To pair them by label, reorder one with .loc[other.index]. If the positions are "
                    "right, pass one without its index, with .to_numpy()."
                )
        else:
            distinct[name] = index
    return None


def _indexes(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in arguments.items():
        if type(value) is dict:  # of columns
            yield from _indexes({f"{name}[{key!r}]": column for key, column in value.items()})
        elif (index := index_of(value)) is not None:
            yield name, index


def _kind(index: Any) -> tuple[int, int, str]:
    """Indexes of different kinds cannot hold the same labels, and may be slow to compare."""
    return len(index), index.nlevels, "number" if index.dtype.kind in "iuf" else index.inferred_type


def _same_labels(one: Any, other: Any) -> bool:
    # Either test tells most unrelated labels apart without hashing them all.
    whole = one.dtype.kind == other.dtype.kind == "i"
    related = one.array.sum() == other.array.sum() if whole else one.isin(other[:1]).any()
    return bool(related and one.symmetric_difference(other, sort=False).empty)
