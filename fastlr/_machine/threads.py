"""One thread pool: `parallel_map` gives it Python functions that release the GIL, and `team` the parts of a kernel."""

import atexit
import functools
import operator
import os
import time
from _thread import LockType, allocate_lock
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import numba

from fastlr._machine import blas, forks, jit
from fastlr._machine.board import Team
from fastlr._machine.pool import Pool, drain

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 1024
_WAKING_WORK = 500_000  # less work ends before a helper wakes, so it wakes one only if more calls are likely
_SHORT_GAP = 1e-3  # calls that come within this many seconds of each other suggest more to come
_WAIT = 0.1  # seconds at a time, since Ctrl-C does not end a wait for a lock on Windows
_count = 0  # the number of threads, or 0 until it is set or first needed
_cap = ContextVar("fastlr_thread_cap", default=_MOST_THREADS)
_errors: ContextVar[tuple[list[BaseException], ...]] = ContextVar("fastlr_errors", default=())  # see `stop_together`


class Cancelled(BaseException):
    """Unwinds work whose result is no longer wanted. The user sees the error that caused it, and never this one."""


def _after_fork() -> None:
    """A child lacks the helpers, and must not inherit the locks that they may hold."""
    global _pool
    _pool = Pool()
    blas.forget_holders()
    forks.release_locks()


_pool = Pool()
atexit.register(lambda: _pool.close())
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(before=forks.take_locks, after_in_parent=forks.release_locks, after_in_child=_after_fork)


def set_num_threads(n: int) -> None:
    """Use up to `n` threads from now on. Results do not depend on the number."""
    global _count
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"n must be a whole number of threads, not {n!r}.")
    if n < 1:
        raise ValueError(f"n must be at least 1 thread, not {n}.")
    _count = operator.index(n)


def get_num_threads() -> int:
    """The most threads that a call will use.

    It starts at `NUMBA_NUM_THREADS` if that is set. Otherwise it is the number of cores that the process may use,
    within any CPU quota of its container, and no more than `OMP_NUM_THREADS`.
    """
    global _count
    if not _count:
        default = _default_count()
        _count = _count or default  # another thread may have set it meanwhile
    return min(_count, _cap.get())


def _default_count() -> int:
    if "NUMBA_NUM_THREADS" in os.environ:  # joblib sets this in its workers, so that they do not oversubscribe
        return max(numba.config.NUMBA_NUM_THREADS, 1)  # type: ignore[attr-defined]
    from joblib import cpu_count  # it would add a tenth to the time of `import fastlr`

    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # it may list nested levels
    return min(cpu_count(), (outermost.isdecimal() and int(outermost)) or _MOST_THREADS)


@contextmanager
def at_most(threads: int) -> Iterator[None]:
    """Cap the threads of calls made from this thread."""
    token = _cap.set(min(threads, _cap.get()))
    try:
        yield
    finally:
        _cap.reset(token)


def team(parts: Any, work: float) -> Team:
    """Wake helpers for a kernel that will `share` one part for each row of `parts`. `work` is in units of 0.2 ns."""
    stop_if_cancelled()
    pool, helpers = _pool, min(_count or get_num_threads(), _cap.get(), len(parts)) - 1
    if helpers and jit.USES_INTERNALS:
        now = time.perf_counter()
        if work > _WAKING_WORK or now - pool.last_post < _SHORT_GAP:
            pool.wake(helpers, _count - 1)
        pool.last_post = now
    return pool.address, helpers, parts


@contextmanager
def stop_together() -> Iterator[list[BaseException]]:
    """Once an error leaves this block or is added to the list, all threads with its context stop at their next pass."""
    errors: list[BaseException] = []
    token = _errors.set((*_errors.get(), errors))
    try:
        yield errors
    except BaseException as error:
        errors.append(error)
        raise
    finally:
        _errors.reset(token)


def stop_if_cancelled() -> None:
    """Raise `Cancelled` if the call that this thread works for has failed or been interrupted."""
    if any(_errors.get()):
        raise Cancelled


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[function(item) for item in items]`, shared between the caller and the pool.

    The caller works too, so calls may nest. An error on any thread stops the others at their next pass, and is raised
    when they have stopped. Ctrl-C stops them too, but does not wait for them.
    """
    results: list[Any] = [None] * len(items)

    def answer(index: int) -> None:
        stop_if_cancelled()
        results[index] = function(items[index])

    work = functools.partial(drain, deque(range(len(items))), answer)
    if len(items) > 1 and (threads := min(get_num_threads(), len(items))) > 1:
        _run_together(work, threads)
    else:
        work()
    return results


def _run_together(work: Callable[[], None], threads: int) -> None:
    """Call `work` here, and on any helpers that begin before it ends here, up to that many threads in all."""
    pool, locks = _pool, [allocate_lock() for _ in range(threads - 1)]

    def assist(lock: LockType) -> None:
        if lock.acquire(blocking=False):  # otherwise the caller has finished
            try:
                with blas.serial() if blas.is_serial.get() else nullcontext():
                    work()
            except BaseException as error:
                errors.append(error)
            finally:
                lock.release()

    with stop_together() as errors:
        # The context carries the thread cap, the errors and NumPy's error state.
        jobs = [functools.partial(copy_context().run, assist, lock) for lock in locks]
        try:
            pool.jobs += jobs
            pool.calls[0] += 1
            pool.wake(threads - 1, _count - 1)
            work()
        except (Exception, Cancelled) as error:
            errors.append(error)
        finally:
            for job in jobs:
                with suppress(ValueError, IndexError):  # a helper has it, or has just changed the queue
                    pool.jobs.remove(job)
        for lock in locks:
            while not lock.acquire(timeout=_WAIT):
                pass
    if errors:
        raise errors[0]


def serial_blas() -> AbstractContextManager[None]:
    """Keep BLAS on its calling thread. Its own threads spin after each call, and would compete with the pool."""
    stop_if_cancelled()
    return blas.serial()
