"""The clusters and strata of a fit's rows.

A cell is the rows that agree in every column of `groups` and `strata`. Scores are summed by cell in one pass over the
rows, and the sums for each cluster and stratum follow from those.
"""

from typing import Any, NamedTuple

import numpy as np

from fastlr._data import Indices
from fastlr._inputs import columns, numbers
from fastlr._inputs.columns import Categories
from fastlr._inputs.labels import Labels, distinct
from fastlr._kernels import ABSENT, Floats

_MOST_WAYS = 8  # the work doubles with each
_NONE: Indices = np.empty(0, np.intp)


class Clusters(NamedTuple):
    """The cluster and the stratum of each cell."""

    ways: list[Indices]  # for each way of clustering, each cell's cluster
    strata: Indices = _NONE  # each cell's stratum
    sizes: Indices = _NONE  # the number of clusters in each stratum or, without clusters, of rows
    repeats: Floats = ABSENT  # if each cell stands for several separate clusters, their number

    @property
    def fewest(self) -> int:
        """The number of clusters in the way that has the fewest, or 0 without clusters."""
        if self.repeats.size:
            return max(round(self.repeats.sum()), self.repeats.size)
        return min((int(way.max()) + 1 for way in self.ways), default=0)


class Nested(NamedTuple):
    """The labels of a conditional fit's groups, and of the clusters that hold them, under their arguments' names."""

    groups: Any
    cluster: Any


class TooFewUnitsError(ValueError):
    """There are too few rows or clusters to estimate a variance from."""


def named(groups: Any, strata: Any, name: str = "groups") -> dict[str, Any]:
    """Each column of `groups`, and then the strata, by the names that errors give them."""
    ways = ways_of(groups)
    if len(ways) > _MOST_WAYS:
        raise ValueError(
            f"{name} has {len(ways):,} columns, but can have {_MOST_WAYS}, each with a label for each row."
        )
    if len(ways) > 1 and strata is not None:
        raise ValueError(f"strata goes with one column of {name}. In a survey, pass the first-stage clusters alone.")
    found = by_name(groups, ways, name)
    return found if strata is None else found | {"strata": strata}


def by_name(groups: Any, ways: Any, name: str = "groups") -> dict[str, Any]:
    """The `ways` that `groups` holds, by the names that errors give them."""
    if isinstance(groups, Nested):
        return groups._asdict()
    return {f"{name}[{k}]" if len(ways) > 1 else name: way for k, way in enumerate(ways)}


def ways_of(groups: Any) -> list[Any]:
    """The labels for each way of clustering."""
    if groups is None:
        return []
    if isinstance(groups, Categories) or getattr(groups, "ndim", None) == 1:
        return [groups]
    if isinstance(groups, list | tuple):
        return list(groups) if groups and (isinstance(groups[0], Categories) or np.ndim(groups[0])) else [groups]
    if columns.is_frame(groups):
        frame = groups if numbers.is_dask(groups) else columns.Frame(groups)
        return [frame[name] for name in frame]
    return [groups[:, k] for k in range(groups.shape[1])] if getattr(groups, "ndim", 1) == 2 else [groups]


def read(labels: dict[str, Any], n: int, complete: bool = True) -> list[Categories]:
    """Read the columns that `named` gives, which by default must be `complete`."""
    found = []
    for name, column in labels.items():
        if isinstance(column, str):
            raise ValueError(
                f"{name} is a single value, {column!r}, but needs one for each row. It can name a column only with a "
                f"formula. Pass the column itself, as in frame[{column!r}]."
            )
        found.append(each := column if isinstance(column, Categories) else columns.categories(column, name))
        if each.codes.size != n:
            raise ValueError(f"{name} has {each.codes.size} labels, but needs {n}, one for each row of X.")
        if complete:
            columns.require_complete(each, name)
    return found


def cells(codes: list[Indices], weights: Floats) -> tuple[Indices, list[Indices]]:
    """Each row's number among the cells that have weight, and each such cell's code in every column."""
    cell = codes[0]
    for other in codes[1:]:
        cell = renumbered(cell * (int(other.max()) + 1) + other)
    examples = np.full(int(cell.max()) + 1, -1)
    rows = np.flatnonzero(weights) if weights.size else np.arange(cell.size)
    examples[cell[rows] if weights.size else cell] = rows
    if not (used := examples >= 0).all():
        cell, examples = np.maximum(np.cumsum(used) - 1, 0)[cell], examples[used]
    return cell, [each[examples] for each in codes]


def renumbered(labels: Any) -> Indices:
    """Each label's place among the distinct ones."""
    return distinct(labels, "groups")[1]


def unstratified(labels: list[Any]) -> Clusters:
    """The clusters of cells that have these labels, with a vector for each way of clustering."""
    found = Clusters([np.arange(labels[0].size)] if len(labels) == 1 else list(map(renumbered, labels)))
    if found.fewest < 2:
        raise TooFewUnitsError(
            "groups has only one cluster, but cluster errors need at least 2, and are best with dozens."
        )
    return found


def stratified(labels: Any, rows: Indices | Floats | None) -> Clusters:
    """The strata of cells that have these labels. Each cell is a cluster, or else a whole stratum of so many `rows`."""
    names, strata = distinct(labels, "strata")
    sizes = np.bincount(strata, rows).astype(np.intp)
    if sizes.min() < 2:
        raise TooFewUnitsError(
            f"The stratum {names.tolist()[sizes.argmin()]!r} has only one {'cluster' if rows is None else 'row'} with "
            "weight, so its variance has no estimate. Merge it with a similar stratum."
        )
    return Clusters([np.arange(strata.size)] if rows is None else [], strata, sizes)


def of_rows(codes: list[Indices], weights: Floats, strata: Labels | None) -> tuple[Floats, Clusters]:
    """Each row's cell, and the cells' clusters. If there are `strata`, the last of the `codes` number them."""
    cell, by_cell = cells(codes, weights)
    if strata is None:
        return cell.astype(np.float64), unstratified(by_cell)
    rows = np.bincount(cell[weights > 0] if weights.size else cell) if len(codes) == 1 else None
    return cell.astype(np.float64), stratified(strata[by_cell[-1]], rows)


def among(whole: Clusters, cell: Floats, weights: Floats) -> tuple[Floats, Clusters]:
    """What `of_rows` would give for some of the rows, from their cells in the whole and their weights."""
    has_strata, places = bool(whole.sizes.size), cell.astype(np.intp)
    codes = [renumbered(labels[places]) for labels in whole.ways + [whole.strata] * has_strata]
    return of_rows(codes, weights, np.arange(whole.sizes.size) if has_strata else None)
