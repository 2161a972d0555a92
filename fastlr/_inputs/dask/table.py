"""X and its companions, such as y, cut into the same chunks of rows."""

import functools
import itertools
import math
import uuid
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import dask
import dask.array
import numpy as np
from dask.base import collections_to_expr
from dask.core import flatten
from dask.task_spec import Alias, List, Task, TaskRef

from fastlr._inputs import matrices, numbers
from fastlr._inputs.dask.chunks import Annotations, Chunks, Result, added
from fastlr._inputs.errors import after_rows


class _Column(NamedTuple):
    """One argument's blocks, and their numbers of rows if those are known."""

    keys: list[Any]
    lengths: tuple[int, ...] | None


class _Checked(NamedTuple):
    """What a checked round finds in consecutive chunks."""

    lengths: list[tuple[int, ...]]  # of each chunk's blocks
    results: list[Any]  # one, unless the chunks are all empty
    error: tuple[int, Exception] | None = None  # the first, after that many rows


class Table:
    """The arguments of a call as one task graph, with a block of each in every chunk.

    X is a Dask array or frame. A companion is one too, or is in memory, a number or None.
    """

    def __init__(self, X: Any, **companions: Any) -> None:
        if not hasattr(X, "ndim"):
            raise TypeError(f"X must be a Dask array or frame, not a {type(X).__name__}. Convert it to one.")
        if X.ndim != 2:
            matrices.require_matrix((math.nan,) if _is_frame(X) else X.shape)
        if not _is_frame(X) and math.isnan(X.shape[1]):
            raise ValueError("X has an unknown number of columns. Call X.compute_chunk_sizes() first.")
        self.n_columns = len(X.columns) if _is_frame(X) else X.shape[1]
        self._arguments = {"X": X, **companions}
        self._graph: dict[Any, Any] = {}
        self._annotations: Annotations = {}
        self._realigned = False
        self._columns: dict[str, _Column] = {}
        self._add({name: value for name, value in self._arguments.items() if numbers.is_dask(value)})
        self.held = all(_is_held(self._graph, key) for key in self._columns["X"].keys)
        self._local = {
            name: _local_array(value, name)
            for name, value in companions.items()
            if not (value is None or isinstance(value, Real) or name in self._columns)
        }
        columns = self._columns.values()
        if all(column.lengths for column in columns):
            self._align()
        elif self._local or len({len(column.keys) for column in columns}) > 1:
            self.measure()

    @property
    def lengths(self) -> tuple[int, ...] | None:
        """The rows in each chunk, if they are known yet."""
        return self._columns["X"].lengths

    @property
    def n_rows(self) -> int:
        """The number of rows, or 0 while it is unknown."""
        return sum(self.lengths or ())

    def chunks(self, keep_empty: bool = False) -> Chunks:
        """The chunks, each with its blocks in the order of the arguments."""
        count = len(self._columns["X"].keys)
        blocks = [
            map(TaskRef, self._columns[name].keys) if name in self._columns else [value] * count
            for name, value in self._arguments.items()
        ]
        wanted = [True] * count if keep_empty or self.lengths is None else self.lengths
        return Chunks(self._graph, list(itertools.compress(zip(*blocks, strict=True), wanted)), self._annotations)

    def reduce(self, visit: Callable[..., Result], merge: Callable[[Sequence[Result]], Result], floats: int) -> Result:
        """Run a round that may be the first. It learns the chunks' lengths, and reports bad input as for the whole."""
        has_rows, labels = [name in self._columns for name in self._arguments], _labels(self._arguments["X"])
        request = functools.partial(_checked, visit, has_rows, labels)
        outcome = self.chunks(keep_empty=True).reduce(request, functools.partial(_merged, merge), floats)
        names = [name for name in self._arguments if name in self._columns]
        for name, lengths in zip(names, zip(*outcome.lengths, strict=True), strict=True):
            self._columns[name] = self._columns[name]._replace(lengths=lengths)
        if len({column.lengths for column in self._columns.values()}) > 1:
            if self._realigned:
                raise ValueError("The chunks' lengths change each time that they are computed. Persist them first.")
            self._realigned = True
            self._align()
            return self.reduce(visit, merge, floats)
        if outcome.error:
            raise after_rows(*outcome.error)
        matrices.require_matrix((self.n_rows, self.n_columns))
        return outcome.results[0]

    def _add(self, collections: dict[str, Any]) -> None:
        """Frames are optimised together, so that they share one read of a file and one shuffle of the rows."""
        for frames in (True, False):
            group = {name: value for name, value in collections.items() if _is_frame(value) == frames}
            if not group:
                continue
            whole_rows = [value if frames else _whole_rows(value, name) for name, value in group.items()]
            with dask.config.set({"optimization.tune.active": False}):  # it would merge the user's partitions
                expression = collections_to_expr(whole_rows).optimize()
            # `from_delayed` files aliases under keys that are not their own, and fusion would then lose them.
            for key, node in expression.__dask_graph__().items():
                self._graph[key] = Alias(key, node.target) if isinstance(node, Alias) else node
            for kind, values in expression.__dask_annotations__().items():
                self._annotations.setdefault(kind, {}).update(values)
            # Optimising leaves persisted blocks out, and it is their futures that keep them on the workers.
            for value in whole_rows:
                nodes = value.__dask_graph__().values()
                self._graph.update({node.key: node for node in nodes if isinstance(node, TaskRef)})
            for name, value, keys in zip(group, whole_rows, expression.__dask_keys__(), strict=True):
                known = not frames and not math.isnan(value.shape[0])
                self._columns[name] = _Column(list(flatten(keys)), value.chunks[0] if known else None)

    def measure(self) -> None:
        """Learn every unknown length, in one round, and cut the companions to match."""
        unknown = {name: column for name, column in self._columns.items() if column.lengths is None}
        blocks = itertools.zip_longest(*(map(TaskRef, column.keys) for column in unknown.values()))
        found = Chunks(self._graph, list(blocks), self._annotations).reduce(_lengths, added)
        for (name, column), lengths in zip(unknown.items(), zip(*found, strict=True), strict=True):
            self._columns[name] = column._replace(lengths=lengths[: len(column.keys)])
        self._align()

    def _align(self) -> None:
        """Cut the companions as X is cut. X itself never moves."""
        lengths = self.lengths
        assert lengths is not None
        sizes = {name: sum(column.lengths or ()) for name, column in self._columns.items()}
        for name, size in (sizes | {name: len(array) for name, array in self._local.items()}).items():
            if size != sum(lengths):
                raise ValueError(
                    f"X and {name} have inconsistent numbers of samples: {sum(lengths)} rows and {size} "
                    f"{'labels' if name == 'y' else 'values'}. Give each row one."
                )
        while self._local:  # persisted, so that they travel once and not in every round
            name, array = self._local.popitem()
            cut = dask.array.from_array(array, (lengths, *array.shape[1:]), name=False, asarray=False)
            self._add({name: cut.persist()})
        for name, column in self._columns.items():
            if column.lengths != lengths:
                self._columns[name] = self._recut(column, name, lengths)

    def _recut(self, column: _Column, name: str, lengths: tuple[int, ...]) -> _Column:
        """Add the tasks that cut an argument into blocks of these lengths."""
        token, keys = uuid.uuid4().hex, []
        edges = np.cumsum([0, *(column.lengths or ())])
        for i, (top, end) in enumerate(itertools.pairwise(np.cumsum([0, *lengths]))):
            first = min(int(np.searchsorted(edges, top, "right")), len(column.keys)) - 1
            parts = []
            for j in range(first, max(int(np.searchsorted(edges, end)), first + 1)):
                key, rows = (f"fastlr-cut-{token}", i, j), slice(max(top - edges[j], 0), end - edges[j])
                self._graph[key] = Task(key, _cut, TaskRef(column.keys[j]), name, rows)
                parts.append(TaskRef(key))
            keys.append((f"fastlr-join-{token}", i))
            self._graph[keys[-1]] = Task(keys[-1], np.concatenate, List(*parts))
        return _Column(keys, lengths)


def native(block: Any) -> Any:
    """A block of X as the rest of `_inputs` knows it: SciPy's sparse matrix in place of PyData's."""
    return block.to_scipy_sparse() if hasattr(block, "to_scipy_sparse") else block


def as_matrix(X: Any) -> Any:
    """X, with a vector as one column."""
    return X if getattr(X, "ndim", 2) != 1 else X.to_frame() if _is_frame(X) else X[:, None]


def made_up_row(X: Any) -> Any:
    """A row in memory with X's columns, for checks that need no values."""
    if not _is_frame(X):
        return np.zeros((1, X.shape[1]))
    row = X._meta_nonempty.iloc[:1].copy()
    row.iloc[0, [str(dtype) == "category" for dtype in row.dtypes]] = None  # Dask's own level may be of another type
    row.iloc[0, [str(dtype) == "object" for dtype in row.dtypes]] = "0"  # this passes for text and for a number
    return row


def _is_frame(collection: Any) -> bool:
    return hasattr(collection, "map_partitions")


def _is_held(graph: dict[Any, Any], key: Any) -> bool:
    """Whether a block is in memory already, and needs no task to make it."""
    node = graph[key]
    if isinstance(node, Alias):
        return _is_held(graph, node.target)
    return not isinstance(node, Task | tuple | str)


def _whole_rows(array: Any, name: str) -> Any:
    if not getattr(array, "ndim", 0):
        raise TypeError(f"{name} is a lazy value with no rows. Pass a Dask array or frame, or {name}.compute().")
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1)) if math.prod(array.numblocks[1:]) > 1 else array


def _local_array(value: Any, name: str) -> Any:
    array = numbers.as_array(value, name)
    if not array.ndim:
        raise ValueError(f"{name} must have a value for each row of X, but is {value!r}.")
    return array


def _cut(block: Any, name: str, rows: slice) -> Any:
    return _local_array(block, name)[rows].copy()


def _lengths(*blocks: Any) -> list[tuple[int, ...]]:
    return [tuple(0 if block is None else block.shape[0] for block in blocks)]


def _labels(X: Any) -> list[Any]:
    return list(getattr(X, "columns", ()))


def _require_same_order(own: list[Any], labels: list[Any]) -> None:
    """Dask can be told not to check this, and its `compute` then matches the columns by name."""
    if own != labels and set(own) == set(labels):
        raise ValueError(
            "A partition of X has its columns in another order than X.columns. Put them in one order, with "
            "X.map_partitions(pandas.DataFrame.reindex, columns=X.columns)."
        )


def _checked(visit: Callable[..., Any], has_rows: list[bool], labels: list[Any], *blocks: Any) -> _Checked:
    """Errors travel as results, so that the first in the order of the rows is raised, and not the first to arrive."""
    lengths = _lengths(*itertools.compress(blocks, has_rows))
    if len(set(lengths[0])) > 1 or not lengths[0][0]:
        return _Checked(lengths, [])
    try:
        _require_same_order(_labels(blocks[0]), labels)
        return _Checked(lengths, [visit(*blocks)])
    except (TypeError, ValueError) as error:
        return _Checked(lengths, [], (0, error))


def _merged(merge: Callable[[Sequence[Any]], Any], outcomes: Sequence[_Checked]) -> _Checked:
    rows, error = 0, None
    for outcome in outcomes:
        if outcome.error and not error:
            error = (rows + outcome.error[0], outcome.error[1])
        rows += sum(lengths[0] for lengths in outcome.lengths)
    lengths = added([outcome.lengths for outcome in outcomes])
    results = added([outcome.results for outcome in outcomes])
    try:
        return _Checked(lengths, [merge(results)] if results and not error else [], error)
    except (TypeError, ValueError) as clash:
        return _Checked(lengths, [], (0, clash))
