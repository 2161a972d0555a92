"""One thread pool: `parallel_map` gives it Python functions that release the GIL, and `team` the parts of a kernel."""

import atexit
import functools
import operator
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import numba

from fastlr._machine.board import Team
from fastlr._machine.pool import Pool, drain

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 1024
_WAKING_WORK = 500_000  # less is over before a helper wakes, so it rouses one only for the calls that follow
_IN_A_ROW = 1e-3  # seconds between calls that suggest more to come
# joblib sets this in its workers, so that they do not oversubscribe.
_count: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_cap = ContextVar("fastlr_thread_cap", default=_MOST_THREADS)


def _after_fork() -> None:
    """A child lacks the helpers, and must not inherit the locks that they may hold."""
    global _pool
    _pool, inherited = Pool(), _pool
    _restore_blas(inherited)


_pool = Pool()
atexit.register(lambda: _pool.close())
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


def team(room: Any, work: float) -> Team:
    """What a kernel needs to `share` its work: as many parts as its `room` has rows. `work` is in fifths of a ns."""
    pool, helpers = _pool, min(_count, _cap.get(), len(room)) - 1
    if helpers:
        now = time.perf_counter()
        if work > _WAKING_WORK or now - pool.last_post < _IN_A_ROW:
            pool.wake(helpers, _count - 1)
        pool.last_post = now
    return pool.address, helpers, room


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[function(item) for item in items]`, shared between the caller and the pool.

    The caller works too, so calls may nest. Ctrl-C is answered after the items in hand.
    """
    threads = min(get_num_threads(), len(items))
    if threads <= 1:
        return [function(item) for item in items]
    pool, waiting = _pool, deque(range(len(items)))
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []

    def answer(index: int) -> None:
        results[index] = function(items[index])

    def work(lock: threading.Lock) -> None:
        with lock:
            try:
                drain(waiting, answer)
            except BaseException as error:
                errors.append(error)
                waiting.clear()  # the other threads stop too

    locks = [threading.Lock() for _ in range(threads - 1)]
    # The context carries the thread cap and NumPy's error state.
    jobs = [functools.partial(copy_context().run, work, lock) for lock in locks]
    try:
        pool.jobs += jobs
        pool.calls[0] += 1
        pool.wake(threads - 1, _count - 1)
        drain(waiting, answer)
    finally:
        waiting.clear()
        for job, lock in zip(jobs, locks, strict=True):
            with lock, suppress(ValueError, IndexError):  # a helper has it, or has just changed the queue
                pool.jobs.remove(job)
    if errors:
        raise errors[0]
    return results


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on its calling thread. Its own threads spin after each call, and would compete with the pool."""
    pool, user = _pool, object()
    try:
        with pool.lock:
            pool.blas_users.add(user)
            if pool.blas_limit is None:
                with _unclaimed():
                    pool.blas_limit = _blas().limit(limits=1)
        yield
    finally:
        with pool.lock:
            pool.blas_users.discard(user)
            if not pool.blas_users:
                _restore_blas(pool)


def _restore_blas(pool: Pool) -> None:
    if pool.blas_limit is not None:
        with _unclaimed():
            pool.blas_limit.restore_original_limits()
        pool.blas_limit = None


@functools.cache
def _unclaimed() -> Any:
    """A limit on nothing. threadpoolctl obeys only the thread that last set a limit, until that leaves such a block."""
    return _blas().select(user_api=[]).limit()


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, and the controller sees only loaded ones)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
