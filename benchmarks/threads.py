"""Hold every library to a number of threads."""

import contextlib
import time
from collections.abc import Iterator

from threadpoolctl import threadpool_limits

import fastlr


def allowed_threads() -> int:
    """The number in force, for a peer that takes it as an option."""
    return fastlr.get_num_threads()


@contextlib.contextmanager
def on_threads(count: int) -> Iterator[None]:
    """Limit fastlr, BLAS, OpenMP and whatever reads `allowed_threads`."""
    before = allowed_threads()
    fastlr.set_num_threads(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        fastlr.set_num_threads(before)


def wait_for_idle_threads() -> None:
    """BLAS and OpenMP threads spin for a while after a call, and would take cores from the next contender."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.002:
            return
