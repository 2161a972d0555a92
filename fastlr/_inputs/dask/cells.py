"""Clusters and strata on Dask. Chunks know a cell (see `clusters.py`) by its labels, or a record if it has several."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fastlr._data import Block, Indices
from fastlr._inputs import clusters
from fastlr._inputs.dask.table import Table
from fastlr._inputs.labels import Labels
from fastlr._inputs.problem import Problem
from fastlr._kernels import ABSENT, Floats

MOST_GROUP_VALUES = 50_000_000  # cells times columns: their scores come back in one array


def with_weight(groupings: list[str], blocks: Sequence[Any], weights: Floats, n: int) -> Labels:
    """The cells that have weight in a chunk of n rows, which has a block for each of the `groupings`."""
    if not groupings:
        return ABSENT
    cells, codes = _of_chunk(groupings, blocks, n)
    return cells[np.bincount(codes, weights if weights.size else None) > 0]


def merged(parts: Sequence[Labels], n_columns: int) -> Labels:
    """The sorted cells of several chunks."""
    cells = np.unique(np.concatenate(parts))
    if cells.size * (n_columns + 1) > MOST_GROUP_VALUES:
        raise ValueError(
            f"groups has at least {cells.size:,} clusters, but on Dask the clusters times the terms are limited to "
            f"{MOST_GROUP_VALUES:,}. Use coarser clusters or, if each row is its own, cov='HC1'."
        )
    return cells


def set_clusters(problem: Problem, table: Table, groupings: list[str], cells: Labels) -> None:
    """Give the problem its clusters and strata. The `groupings` name the table's last blocks."""
    own = table.chunks().coded(partial(_own_numbers, groupings, cells), keep=False)
    overall = table.chunks().coded(partial(_numbers, groupings, cells), keep=False)
    by = [cells[name] for name in groupings] if len(groupings) > 1 else [cells]
    if groupings[-1] != "strata":
        layout = clusters.unstratified(by)
    else:
        sizes = problem.data.sum_groups(_has_weight, own, (cells.size, 1))[:, 0] if len(groupings) == 1 else None
        layout = clusters.stratified(by[-1], sizes)
    problem.set_clusters(layout, own, overall)


def _has_weight(block: Block) -> Floats:
    return np.sign(block.weights)[None]


def _numbers(groupings: list[str], every: Labels, X: Any, *blocks: Any) -> Floats:
    """Each row's number among all the cells with weight. A row without weight may have any."""
    cells, codes = _of_chunk(groupings, blocks[-len(groupings) :], X.shape[0])
    return np.minimum(np.searchsorted(every, cells), every.size - 1.0)[codes]


def _own_numbers(groupings: list[str], every: Labels, *blocks: Any) -> tuple[Floats, Floats]:
    """The distinct `_numbers` of a chunk, and each row's place among them."""
    found, codes = np.unique(_numbers(groupings, every, *blocks), return_inverse=True)
    return found, codes.astype(np.float64)


def _of_chunk(groupings: list[str], blocks: Sequence[Any], n: int) -> tuple[Labels, Indices]:
    """A chunk's distinct cells, and each row's number among them."""
    found = clusters.read(dict(zip(groupings, blocks, strict=True)), n)
    codes, levels = clusters.cells([each.codes for each in found], ABSENT)
    parts = [np.array(each.levels)[own] for each, own in zip(found, levels, strict=True)]
    fields = [(name, part.dtype) for name, part in zip(groupings, parts, strict=True)]
    return parts[0] if len(parts) == 1 else np.asarray(np.rec.fromarrays(parts, fields)), codes
