"""One thread pool for kernels that release the GIL."""

import functools
import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 1024
# joblib sets this in its workers, so that they do not oversubscribe.
_count: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_cap = ContextVar("fastlr_thread_cap", default=_MOST_THREADS)


class _Process:
    """What a forked child must not inherit: threads that it lacks, and locks that they may hold."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(_MOST_THREADS, "fastlr")  # threads start only when needed
        self.lock = threading.Lock()
        self.blas_users = 0
        self.blas_limit = ExitStack()


def _after_fork() -> None:
    global _process
    _process.blas_limit.close()
    _process = _Process()


_process = _Process()
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_after_fork)


def set_num_threads(n: int) -> None:
    """Use up to `n` threads from now on. Results do not depend on the number."""
    global _count
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"n must be a whole number of threads, not {n!r}.")
    if n < 1:
        raise ValueError(f"n must be at least 1 thread, not {n}.")
    _count = operator.index(n)


def get_num_threads() -> int:
    """The most threads that a call will use. It starts at Numba's `NUMBA_NUM_THREADS`."""
    return min(_count, _cap.get())


@contextmanager
def at_most(threads: int) -> Iterator[None]:
    """Cap the threads of calls made from this thread."""
    token = _cap.set(min(threads, _cap.get()))
    try:
        yield
    finally:
        _cap.reset(token)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[function(item) for item in items]`, shared between the caller and the pool.

    The caller works too, and never waits for a thread that has not started, so calls may nest. Ctrl-C is answered
    after the items in hand.
    """
    threads = min(get_num_threads(), len(items))
    if threads <= 1:
        return [function(item) for item in items]
    waiting = deque(range(len(items)))
    results: list[Any] = [None] * len(items)

    def work() -> None:
        try:
            while True:
                try:
                    index = waiting.popleft()
                except IndexError:
                    return
                results[index] = function(items[index])
        finally:
            waiting.clear()  # after an error, the other threads stop too

    # The context carries the thread cap and NumPy's error state.
    helpers = [_process.pool.submit(copy_context().run, work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on its calling thread. Its own threads spin after each call, and would compete with the pool."""
    process = _process
    with process.lock:
        if process.blas_users == 0:
            process.blas_limit.enter_context(_blas().limit(limits=1))
        process.blas_users += 1
    try:
        yield
    finally:
        with process.lock:
            process.blas_users -= 1
            if process.blas_users == 0:
                process.blas_limit.close()


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, and the controller sees only loaded ones)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
