"""Rows in chunks that Dask holds or can make, and the round: one visit to every chunk, merged into one result."""

import functools
import operator
import uuid
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeVar

import dask
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, List, Task, TaskRef

from fastlr._machine import threads

Result = TypeVar("Result")
Annotations = dict[str, dict[Any, Any]]  # from `dask.annotate`: for each kind, such as retries, its value by task

_MOST_MERGED = 32  # results at one node of the tree
_MERGED_FLOATS = 2**23  # and the most that they should hold between them
_INLINE_FLOATS = 2**13  # a larger request passes through the scheduler once, and not once for each chunk


class Chunks(NamedTuple):
    """A task graph, and for each chunk of rows its blocks: X, then y and the like, as references or constants."""

    graph: dict[Any, Any]
    blocks: list[tuple[Any, ...]]
    annotations: Annotations | None = None

    def reduce(
        self, visit: Callable[..., Result], merge: Callable[[Sequence[Result]], Result], floats: int = 0
    ) -> Result:
        """`visit(*blocks)` for every chunk, merged in order. A request or a result holds about that many `floats`.

        The tree's shape depends on the problem alone, so the rounding does not depend on the cluster.
        """
        graph = dict(self.graph)
        request: Any = visit
        if floats > _INLINE_FLOATS:
            request = TaskRef(f"fastlr-request-{uuid.uuid4().hex}")
            graph[request.key] = DataNode(request.key, visit)
        keys = _add(graph, "visit", [(request, *blocks) for blocks in self.blocks])
        fan = min(max(_MERGED_FLOATS // (floats + 1), 2), _MOST_MERGED)
        while len(keys) > fan:
            groups = [List(*map(TaskRef, keys[i : i + fan])) for i in range(0, len(keys), fan)]
            keys = _add(graph, "merge", [(merge, group) for group in groups])
        results = _get(annotated(graph, self.annotations), keys)
        with np.errstate(all="ignore"):
            return merge(results)

    def coded(self, code: Callable[..., Any], keep: bool) -> "Chunks":
        """The chunks of X and `code(*blocks)`. If that is to be kept, it is computed once, beside its block of X."""
        graph = dict(self.graph)
        keys = _add(graph, "code", [(code, *blocks) for blocks in self.blocks])
        if keep:
            # A cluster gives futures at once, and a local scheduler values.
            results = _get(annotated(graph, self.annotations), keys, sync=False)
            graph = {key: node for key, node in graph.items() if not isinstance(node, Task)}  # X needs no task
            for key, result in zip(keys, results, strict=True):
                graph[key] = result if isinstance(result, TaskRef) else DataNode(key, result)
        pairs = zip(self.blocks, keys, strict=True)
        return Chunks(graph, [(blocks[0], TaskRef(key)) for blocks, key in pairs], self.annotations)

    def beside(self, other: "Chunks") -> "Chunks":
        """These chunks, each with the last block of the other's too. Both must be cut into the same rows."""
        pairs = zip(self.blocks, other.blocks, strict=True)
        return Chunks(self.graph | other.graph, [(*own, theirs[-1]) for own, theirs in pairs], self.annotations)


def added(parts: Sequence[Any]) -> Any:
    """The sum of arrays, or the concatenation of lists."""
    return functools.reduce(operator.add, parts)


def annotated(graph: dict[Any, Any], annotations: Annotations | None) -> Any:
    """The graph in a form that carries its annotations to the scheduler, which a plain dict cannot."""
    if not annotations:
        return graph
    lookups = {kind: values.get for kind, values in annotations.items()}
    name = f"fastlr-{uuid.uuid4().hex}"
    return HighLevelGraph({name: MaterializedLayer(graph, dask.get_annotations() | lookups)}, {name: set()})


def _add(graph: dict[Any, Any], name: str, tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
    token = uuid.uuid4().hex
    keys = [(f"fastlr-{name}-{token}", i) for i in range(len(tasks))]
    graph.update({key: Task(key, run_alone, *task) for key, task in zip(keys, tasks, strict=True)})
    return keys


def _get(graph: Any, keys: list[Any], **options: Any) -> Any:
    get = get_scheduler() or dask.threaded.get
    # Dask's own threads would finish their chunks after Ctrl-C. A cluster's are not this call's to stop.
    with threads.stop_together() if get is dask.threaded.get else nullcontext():
        return get(graph, keys, num_workers=dask.config.get("num_workers", threads.get_num_threads()), **options)


def run_alone(function: Callable[..., Result], *arguments: Any) -> Result:
    """Run a task on one thread, since Dask already runs one task for each core."""
    with threads.at_most(1), threads.serial_blas(), np.errstate(all="ignore"):
        return function(*arguments)
