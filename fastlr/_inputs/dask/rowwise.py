"""A function of rows in memory, such as a model's prediction, applied to every chunk of Dask input."""

import functools
import itertools
import math
import uuid
from collections.abc import Callable
from typing import Any

import dask.array
import numpy as np
from dask.task_spec import Task
from numpy.typing import NDArray

from fastlr._inputs import numbers
from fastlr._inputs.dask.chunks import added, annotated, run_alone
from fastlr._inputs.dask.table import Table, made_up_row, native
from fastlr._inputs.errors import after_rows
from fastlr._kernels import Floats

Rowwise = Callable[..., NDArray[Any]]

_PLANS_QUERIES = hasattr(dask.array.Array, "expr")  # Dask's setting `array.query-planning` replaces the class


def lazily(function: Rowwise, X: Any, offset: Any, empty: NDArray[Any] | None = None) -> dask.array.Array:
    """`function(X, offset)` as a lazy array, with X's chunks of rows. `empty` is what it would give for no rows."""
    table = Table(X, offset=offset)
    if empty is None:  # a made-up row shows it, and raises now whatever the columns alone would raise later
        empty = function(made_up_row(X), None)[:0]
    if _PLANS_QUERIES and table.lengths is None:  # Dask could not then compute the result
        table.measure()
    name, (graph, blocks, annotations) = f"fastlr-predict-{uuid.uuid4().hex}", table.chunks(keep_empty=True)
    tops = [None] * len(blocks) if table.lengths is None else itertools.accumulate(table.lengths, initial=0)
    keys = [(name, i, *[0] * (empty.ndim - 1)) for i in range(len(blocks))]
    for i, (key, top, arguments) in enumerate(zip(keys, tops, blocks, strict=False)):
        graph[key] = Task(key, run_alone, _apply, function, empty, i, top, *arguments)
    chunks = (table.lengths or (math.nan,) * len(blocks), *((size,) for size in empty.shape[1:]))
    if _PLANS_QUERIES:  # its arrays are not built straight from a graph
        from dask.array._array_expr._collection import from_graph

        return from_graph(graph, empty, chunks, keys, name)
    return dask.array.Array(annotated(graph, annotations), name, chunks, meta=empty)


def mean(function: Rowwise, X: Any, y: Any, sample_weight: Any, offset: Any) -> float:
    """The weighted mean of `function(X, y, offset)`, in one round."""
    table = Table(X, y=y, sample_weight=sample_weight, offset=offset)
    total, weight = table.reduce(functools.partial(_sums, function), added, 2)
    numbers.require_total(weight, "sample_weight")
    return float(total / weight)


def _apply(function: Rowwise, empty: NDArray[Any], index: int, top: int | None, X: Any, offset: Any) -> NDArray[Any]:
    if np.ndim(offset) and len(offset) != X.shape[0]:
        raise ValueError(
            f"Chunk {index} has {X.shape[0]} rows in X and {len(offset)} in offset. Where the chunks' lengths are "
            "unknown and differ, pass arrays whose lengths are known: see Dask's compute_chunk_sizes."
        )
    try:
        return function(native(X), offset) if X.shape[0] else empty
    except ValueError as error:
        raise (ValueError(f"In chunk {index}, {error}") if top is None else after_rows(top, error)) from None


def _sums(function: Rowwise, X: Any, y: Any, sample_weight: Any, offset: Any) -> Floats:
    values = function(native(X), y, offset)
    weights = numbers.unsummed_weights(sample_weight, "sample_weight", values.size)
    return np.array([values @ weights, weights.sum()] if weights.size else [values.sum(), values.size], np.float64)
