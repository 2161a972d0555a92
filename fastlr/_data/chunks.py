"""Rows in chunks that Dask holds or can make, and the round: one visit to every chunk, merged into one result."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import dask
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.task_spec import DataNode, List, Task, TaskRef

from fastlr import _threads

Result = TypeVar("Result")

_MOST_MERGED = 32  # results at one node of the tree
_MERGED_FLOATS = 2**23  # and the most that they should hold between them
_INLINE_FLOATS = 2**13  # a larger request passes through the scheduler once, and not once for each chunk


class Chunks(NamedTuple):
    """A task graph, and for each chunk of rows its blocks: X, then y and the like, as references or constants."""

    graph: dict[Any, Any]
    blocks: list[tuple[Any, ...]]

    def reduce(
        self, visit: Callable[..., Result], merge: Callable[[Sequence[Result]], Result], floats: int = 0
    ) -> Result:
        """`visit(*blocks)` for every chunk, merged in order. A request or a result holds about that many `floats`.

        The tree's shape depends on the problem alone, so the rounding does not depend on the cluster.
        """
        token, graph = uuid.uuid4().hex, dict(self.graph)

        def add(name: str, tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
            keys = [(f"fastlr-{name}-{token}", len(graph) + i) for i in range(len(tasks))]
            graph.update({key: Task(key, run_alone, *task) for key, task in zip(keys, tasks, strict=True)})
            return keys

        request: Any = visit
        if floats > _INLINE_FLOATS:
            request = TaskRef(f"fastlr-request-{token}")
            graph[request.key] = DataNode(request.key, visit)
        keys = add("visit", [(request, *blocks) for blocks in self.blocks])
        fan = min(max(_MERGED_FLOATS // (floats + 1), 2), _MOST_MERGED)
        while len(keys) > fan:
            keys = add("merge", [(merge, List(*map(TaskRef, keys[i : i + fan]))) for i in range(0, len(keys), fan)])
        get = get_scheduler() or dask.threaded.get
        results = get(graph, keys, num_workers=dask.config.get("num_workers", _threads.get_num_threads()))
        with np.errstate(all="ignore"):
            return merge(results)


def run_alone(function: Callable[..., Result], *arguments: Any) -> Result:
    """Run a task on one thread, since Dask already runs one task for each core."""
    with _threads.at_most(1), _threads.serial_blas(), np.errstate(all="ignore"):
        return function(*arguments)
