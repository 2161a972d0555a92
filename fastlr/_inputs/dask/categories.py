"""The levels of a Dask frame's categories. Each chunk may list its own in any order, so they are merged by value."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from fastlr._data.local.design import Design
from fastlr._inputs import columns, frames, levels, matrices
from fastlr._inputs.coding import Coding
from fastlr._inputs.dask import terms
from fastlr._inputs.dask.table import Table, made_up_row, native
from fastlr._inputs.levels import Levels

Known = Levels | Coding | None  # the categories of the whole, for a classifier or for `logit`, if it has any
_Found = tuple[Levels, set[int]]  # and the columns that are numbers in some chunk


def is_numeric(X: Any) -> bool:
    """Whether X's types alone show that it has no categories."""
    return not hasattr(X, "columns") or frames.is_numeric(made_up_row(X))


def find(X: Any, table: Table) -> Levels | None:
    """The levels, if X is a frame that has any. That takes a round."""
    if is_numeric(X):
        return None
    merge = partial(_merged, list(X.columns))
    found, numeric = table.reduce(partial(_visit, ()), merge, 0)
    if doubtful := {j for j in numeric if found[j] is not None}:  # text that looks like numbers in only some chunks
        found, _ = table.reduce(partial(_visit, doubtful), merge, 0)
    levels.require_categories(found, list(X.columns), table.n_rows)
    return None if all(own is None for own in found) else found


def design_of(known: Known, block: Any, weights: Any, trials: Any) -> Design:
    """A chunk's design, given the levels of the whole."""
    if isinstance(known, Coding):
        return terms.design(known, block, weights, trials)
    if known is not None:
        return levels.coded(block, known)
    try:
        return matrices.design(native(block))
    except ValueError:
        for label, column in columns.labelled(block) if hasattr(block, "columns") else ():
            if columns.is_category(column):
                raise ValueError(
                    f"Column {label!r} of X has a type of numbers in X.dtypes, but holds text or categories in some "
                    "partition. Convert its values to one type, with X.astype."
                ) from None
        raise


def _visit(also: Collection[int], X: Any, *others: Any) -> _Found:
    found = levels.of_chunk(X, also)
    return found, {j for j, own in enumerate(found) if own is None}


def _merged(names: list[Any], parts: Sequence[_Found]) -> _Found:
    found, numeric = zip(*parts, strict=True)
    by_column = ([own for own in each if own is not None] for each in zip(*found, strict=True))
    whole = [levels.merged(own, name) if own else None for own, name in zip(by_column, names, strict=True)]
    return whole, set().union(*numeric)
