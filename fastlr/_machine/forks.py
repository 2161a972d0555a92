"""Choosing the moment of a fork. The child has no other threads, so a lock that one of them holds is never released."""

# This has fork handlers too. If it were first imported while a fork waits, they would release a lock they never took.
import concurrent.futures.thread  # noqa: F401
import itertools
import sys
import time
import traceback
from types import FrameType

from fastlr._machine import blas
from fastlr._machine.jit import compiler_lock

# Python locks a module while it is imported, and until 3.12 a `cached_property` while it is computed.
_LOCKING_MODULES = ("importlib._bootstrap", "functools")


def take_locks() -> None:
    """Wait until no other thread is compiling, importing or setting BLAS's limit for fastlr, and keep it so."""
    while True:
        compiler_lock.acquire()
        blas.lock.acquire()
        if not any(_holds_pythons_lock(frame) for frame in sys._current_frames().values()):
            return
        release_locks()  # that thread may need them to finish
        time.sleep(0.005)


def release_locks() -> None:
    blas.lock.release()
    compiler_lock.release()


def _holds_pythons_lock(innermost: FrameType) -> bool:
    """Whether a thread is in one of the locking modules, by a call that came from fastlr."""
    modules = [str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(innermost)]
    if __name__ in modules:  # a thread that is forking cannot wait for itself
        return False
    callers = itertools.dropwhile(lambda module: module not in _LOCKING_MODULES, modules)
    return any(module.partition(".")[0] == "fastlr" for module in callers)
