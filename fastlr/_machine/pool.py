"""The helper threads.

Threads, locks and queues are all bound at import, so that they are of one kind whenever gevent patches them. A
`threading.Thread` would follow a later patch, and as a greenlet would block the whole process on a real queue.
"""

import operator
from _thread import allocate_lock, start_new_thread
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from typing import TypeVar

import numpy as np

from fastlr._machine.board import CALLS, serve

Item = TypeVar("Item")


class _Helper:
    def __init__(self, pool: "Pool") -> None:
        self.bell: SimpleQueue[bool] = SimpleQueue()  # True to wake it, False to end it
        self.awake = self.busy = False
        self.alive = allocate_lock()
        self.alive.acquire()
        start_new_thread(self._run, (pool,))

    def _run(self, pool: "Pool") -> None:
        try:
            self._live(pool)
        finally:
            self.alive.release()

    def _live(self, pool: "Pool") -> None:
        while self.bell.get():
            called = self.awake = True
            while called and not pool.closing:
                calls, self.busy = pool.calls[0], True
                drain(pool.jobs, operator.call)
                self.busy = False
                called = serve(pool.address, calls)
            self.awake = False
            if pool.jobs:  # one came after the last look, from a caller who took this helper to be awake
                self.bell.put(True)


class Pool:
    """Threads that take Python's jobs from a queue, and between those watch the board for a kernel's.

    Nobody waits for a helper that has not begun, so one that comes late or never costs only time.
    """

    def __init__(self) -> None:
        board = np.zeros(CALLS + 1, np.int64)
        self.address, self.calls = board.ctypes.data, board[CALLS:].data
        self.jobs: deque[Callable[[], None]] = deque()
        self.helpers: list[_Helper] = []
        self.closing = False
        self.last_post = 0.0
        self.lock = allocate_lock()  # held while helpers are added

    def wake(self, count: int, most: int) -> None:
        """Wake `count` helpers that are not busy with Python's jobs, starting new ones up to `most` in all."""
        for number in range(most):
            if number == len(self.helpers):
                self._grow(number + 1)
            if not (helper := self.helpers[number]).busy:
                if not helper.awake:
                    helper.awake = True
                    helper.bell.put(True)
                if not (count := count - 1):
                    break

    def _grow(self, size: int) -> None:
        serve(self.address, -1)  # this compiles it and returns at once, so no helper is left compiling at exit
        with self.lock:
            self.helpers += [_Helper(self) for _ in range(size - len(self.helpers))]

    def close(self) -> None:
        self.closing = True
        self.calls[0] += 1
        for helper in self.helpers:
            helper.bell.put(False)
            helper.alive.acquire()


def drain(queue: deque[Item], take: Callable[[Item], object]) -> None:
    """Call `take` on each item of a queue, which other threads may be draining too."""
    while queue:
        try:
            item = queue.popleft()
        except IndexError:
            return
        take(item)
