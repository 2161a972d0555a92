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

T = TypeVar("T")

BUDGET = 0.2
"""Seconds to spend on the rounds of a quick contender. The grid's many cells each get a fifth of that."""


class Entry:
    """A contender's place in a job. Tests get one from the `enter` fixture, and time it once."""

    def __init__(self, benchmark: BenchmarkFixture, job: Job, contender: str) -> None:
        self.benchmark, self.job, self.contender = benchmark, job, contender
        self.result, self.budget = Result(), BUDGET / 5 if job.cell else BUDGET

    def time(self, call: Callable[..., T], *args: Any) -> T:
        """Time `call(*args)`, and return its answer for the test to check."""
        call = partial(call, *args)
        answer, seconds = _once(call)
        if self.contender == OURS or seconds < self.budget:
            _, seconds = _once(call)  # The first call may have compiled.
        self._time_rounds(call, seconds)
        return answer

    def time_to_gap(self, fit: Callable[[float], T], gap: Callable[[T], float], problem: str, version: str) -> None:
        """Time a peer's `fit(tol)` at the loosest tolerance whose answer has a `gap` within GAP.

        The tolerance is remembered for this `problem` and `version`, and checked on every run.
        """

        seconds = math.nan

        def gap_at(tol: float) -> float:
            nonlocal seconds
            answer, seconds = _once(partial(fit, tol))
            return gap(answer)

        tol = self.calibrate(gap_at, problem, version)
        self._time_rounds(partial(fit, tol), seconds)

    def time_elsewhere(self, call: Callable[[], tuple[T, float]], rounds: int = 2) -> T:
        """Take the time that `call` reports for work in another process. It returns (answer, seconds)."""
        _wait_for_idle_threads()
        runs = [call() for _ in range(rounds)]
        self.result.seconds = min(seconds for _, seconds in runs)
        return runs[0][0]

    def calibrate(self, gap_at: Callable[[float], float], problem: str, version: str, start_up: float = 0) -> float:
        """The loosest tolerance that reaches GAP, just tried. A peer that has none is noted as such and skipped.

        Each try is allowed `start_up` seconds more, for a peer in another process.
        """

        def search() -> float | str:
            gap_at(TOLERANCES[0])  # Compilation must not count against the patience.
            fastest = self.job.fastest()
            return loosest_tolerance(gap_at, patience=start_up + (max(1, 4 * fastest[1]) if fastest else 60))

        self.result.version = version
        for afresh in (False, True):
            tol = remember(f"{problem}, {self.contender}, {version}", search, afresh=afresh)
            if isinstance(tol, str):
                self.result.note = tol
                pytest.skip(f"{self.contender}: {tol}")
            # A threaded peer's sums vary from run to run, and may need a notch more than the search found.
            for tried in [tighter for tighter in TOLERANCES if tighter <= tol][: 3 if afresh else 1]:
                if gap_at(tried) <= GAP:
                    self.result.note = f"tol {tried:.0e}"
                    return tried
        pytest.fail(f"{self.contender} does not reach the gap reliably at a tolerance of {tol}")

    def figure(self, name: str, value: float, unit: str = "", limit: float | None = None) -> None:
        """Record a plain figure, such as peak memory or a count of passes."""
        self.result.figures[name] = Figure(float(value), unit, limit)

    def _time_rounds(self, call: Callable[[], object], seconds: float) -> None:
        """Keep the best of as many rounds as the budget allows, for a call that takes about `seconds`."""
        iterations = math.ceil(1e-3 / seconds)
        rounds = max(round(self.budget / (seconds * iterations)), 5 if seconds < self.budget else 2)
        _wait_for_idle_threads()
        self.benchmark.pedantic(call, rounds=rounds, iterations=iterations)
        self.result.seconds = self.benchmark.stats["min"] if self.benchmark.enabled else seconds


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
    return min(_once(call)[1] for _ in range(5))


def _once(call: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def _wait_for_idle_threads() -> None:
    """BLAS and OpenMP threads spin for a while after a call, and would take cores from the next contender."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.002:
            return
