"""Time one contender at one job."""

import math
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from benchmarks.calibration import GAP, TOLERANCES, loosest_tolerance, remember
from benchmarks.results import OURS, Figure, Job, Result
from benchmarks.threads import allowed_threads, on_threads, wait_for_idle_threads

T = TypeVar("T")

BUDGET = 0.2
"""Seconds to spend on the rounds of a quick contender. The grid's many cells each get a fifth of that."""

SLOW = 2.0
"""A call that takes more seconds than this is timed once."""


class Entry:
    """A contender's place in a job. Tests get one from the `enter` fixture, and time it once."""

    def __init__(self, benchmark: BenchmarkFixture, job: Job, contender: str) -> None:
        self.benchmark, self.job, self.contender = benchmark, job, contender
        self.result, self.budget = Result(), BUDGET / 5 if job.cell else BUDGET

    def time(self, call: Callable[..., T], *args: Any, sample: Callable[[], object] | None = None) -> T:
        """Time `call(*args)`, and return its answer for the test to check.

        For a slow peer, a short `sample` of the same work can stand in for the warm-up and the choice of threads.
        """
        call = partial(call, *args)
        (sample or call)()  # The first call may compile.
        if sample:
            self.choose_threads(lambda: self._first_rounds(sample)[1])
        answer, seconds = self.on_better_threads(partial(self._first_rounds, call))
        self._more_rounds(call, seconds)
        return answer

    def time_to_gap(self, fit: Callable[[float], T], gap: Callable[[T], float], problem: str, version: str) -> None:
        """Time a peer's `fit(tol)` at the loosest tolerance whose answer has a `gap` within GAP."""
        fit(TOLERANCES[0])  # It may compile, or start its workers.
        found = self.calibrate(lambda tol: gap(fit(tol)), problem, version)
        # A threaded peer's sums vary from run to run, and may need a notch more than the search found.
        for tol in [tighter for tighter in TOLERANCES if tighter <= found][:3]:
            answer, seconds = self.on_better_threads(partial(self._first_rounds, partial(fit, tol)))
            if gap(answer) <= GAP:
                self.result.note = f"tol {tol:.0e}"
                self._more_rounds(partial(fit, tol), seconds)
                return
        pytest.fail(f"{self.contender} does not reach the gap reliably at a tolerance of {found}")

    def time_elsewhere(self, call: Callable[[], tuple[T, float]], rounds: int = 2, threaded: bool = False) -> T:
        """Take the time that `call` reports for work in another process. It returns (answer, seconds).

        A `threaded` call follows `allowed_threads`.
        """
        wait_for_idle_threads()
        answer, seconds = self.on_better_threads(call) if threaded else call()
        with on_threads(self.result.threads or allowed_threads()):
            for _ in range(rounds - 1 if seconds < SLOW or self.contender == OURS else 0):
                seconds = min(seconds, call()[1])
        self.result.seconds = seconds
        return answer

    def calibrate(self, gap_at: Callable[[float], float], problem: str, version: str, start_up: float = 0) -> float:
        """The loosest tolerance that reaches GAP, which is remembered for this `problem` and `version`.

        A peer that has none is noted as such and skipped. One in another process is allowed `start_up` seconds more.
        """

        def search() -> float | str:
            # On one thread, a peer that could win on any number takes at most that many times the fastest's time.
            fastest = self.job.fastest()
            patience = max(1, max(2, allowed_threads()) * fastest[1]) if fastest else 60
            with on_threads(1):
                return loosest_tolerance(gap_at, start_up + patience)

        self.result.version = version
        tol: float | str = remember(f"tolerance, {problem}, {self.contender}, {version}", search)
        if isinstance(tol, str):
            self.result.note = tol
            pytest.skip(f"{self.contender}: {tol}")
        return tol

    def choose_threads(self, cost: Callable[[], Any]) -> int:
        """Give a peer one thread or all, whichever has the lower `cost()`, and remember the choice between runs."""

        def cost_on(count: int) -> Any:
            with on_threads(count):
                wait_for_idle_threads()
                return cost()

        self.result.threads = most = allowed_threads()
        if self.contender != OURS and most > 1:
            key = f"threads of {most}, {self.job.name}, {self.contender}, {self.result.version}"
            self.result.threads = remember(key, lambda: min((most, 1), key=cost_on))
        return self.result.threads

    def on_better_threads(self, call: Callable[[], tuple[T, float]]) -> tuple[T, float]:
        """The answer and the seconds that `call` gives on the chosen threads. A run that made the choice counts."""
        runs: dict[int, tuple[T, float]] = {}
        count = self.choose_threads(lambda: runs.setdefault(allowed_threads(), call())[1])
        if count in runs:
            return runs[count]
        with on_threads(count):
            wait_for_idle_threads()
            return call()

    def figure(self, name: str, value: float, unit: str = "", limit: float | None = None, listed: bool = False) -> None:
        """Record a plain figure, such as peak memory or a count of passes."""
        self.result.figures[name] = Figure(float(value), unit, limit, listed)

    def _first_rounds(self, call: Callable[[], T]) -> tuple[T, float]:
        """The answer and the best time of one call, or of as many as fit in a quarter of the budget."""
        deadline = time.perf_counter() + self.budget / 4
        answer, seconds = timed(call)
        while time.perf_counter() < deadline:
            seconds = min(seconds, timed(call)[1])
        return answer, seconds

    def _more_rounds(self, call: Callable[[], object], seconds: float) -> None:
        """Keep the best of `seconds` and as many more rounds as the budget allows."""
        if seconds < SLOW and self.benchmark.enabled:
            iterations = math.ceil(1e-3 / seconds)
            rounds = max(round(self.budget / (seconds * iterations)), 4 if seconds < self.budget else 1)
            with on_threads(self.result.threads):
                self.benchmark.pedantic(call, rounds=rounds, iterations=iterations)
            seconds = min(seconds, self.benchmark.stats["min"])
        self.result.seconds = seconds


def peak_memory(call: Callable[[], object]) -> int:
    """The most bytes that `call` holds at once, as tracemalloc sees them: NumPy's and Numba's arrays included."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def best_time(call: Callable[[], object]) -> float:
    """The best of five timings, for a yardstick that is no contender."""
    return min(timed(call)[1] for _ in range(5))


def timed(call: Callable[..., T], *args: Any) -> tuple[T, float]:
    """The answer of one call, and its seconds."""
    start = time.perf_counter()
    return call(*args), time.perf_counter() - start
