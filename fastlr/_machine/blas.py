"""Holding BLAS to one thread. Some libraries have one limit for the whole process, and others one for each thread."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

is_serial = ContextVar("fastlr_serial_blas", default=False)
lock = threading.Lock()
_holders: set[object] = set()
_shared_counts: list[tuple[Any, int]] = []  # for the last holder to restore


@contextmanager
def serial() -> Iterator[None]:
    """Limit BLAS for this thread. A limit that all threads share lasts until the last of them has left."""
    (shared, per_thread, _), holder = _libraries(), object()
    own_counts: list[tuple[Any, int]] = []
    token = is_serial.set(True)
    try:
        with lock:
            _holders.add(holder)
            _lower(per_thread, own_counts)
            if len(_holders) == 1:
                _lower(shared, _shared_counts)
        yield
    finally:
        is_serial.reset(token)
        with lock:
            _holders.discard(holder)
            if not _holders:
                _restore(_shared_counts)
            _restore(own_counts)


def forget_holders() -> None:
    """Lift the shared limit in a forked child, which lacks the threads that would have done so."""
    _holders.clear()
    _restore(_shared_counts)


def _lower(libraries: list[Any], counts: list[tuple[Any, int]]) -> None:
    """Limit each library that has several threads, and note in `counts` how many it had."""
    for library in libraries:
        if (count := library.num_threads or 1) > 1:
            counts.append((library, count))
            _set(library, 1)


def _restore(counts: list[tuple[Any, int]]) -> None:
    while counts:
        _set(*counts.pop())


def _set(library: Any, count: int) -> None:
    # threadpoolctl obeys only the thread that last set a shared limit, until that thread leaves a block such as this.
    with _libraries()[2]:
        library.set_num_threads(count)


@functools.cache
def _libraries() -> tuple[list[Any], list[Any], Any]:
    """The libraries whose limit is shared, the others, and a limit on none of them.

    If one of the others shares its limit after all, the limit may end early, but is never left in place.
    """
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, and the controller sees only loaded ones)
    from threadpoolctl import ThreadpoolController

    controller = ThreadpoolController().select(user_api="blas")
    every = controller.lib_controllers
    shared = [each for each in every if each.internal_api == "openblas" and each.threading_layer != "openmp"]
    return shared, [each for each in every if each not in shared], controller.select(user_api=[]).limit()
