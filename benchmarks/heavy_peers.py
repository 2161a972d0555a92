"""Time a peer to the gap in about one run, where a search over its tolerances would take many minutes."""

import contextlib
import math
import multiprocessing
import signal
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import scipy.optimize
import sklearn.utils.optimize
from scipy.optimize import OptimizeResult
from sklearn.linear_model import LogisticRegression

from benchmarks.calibration import GAP, time_limit
from benchmarks.harness import SLOW, Entry, timed
from benchmarks.optimum import gap, optimum
from benchmarks.peers import PEERS, Fit
from benchmarks.problems import Array, Problem, Solution
from benchmarks.threads import allowed_threads, on_threads

TRIAL = 1.5
"""Seconds for which a solver runs on one thread, and on all, to see which gets further."""


class Iterate(NamedTuple):
    """How far a solver had come."""

    number: int
    seconds: float
    solution: Solution


def time_scikit_learn(entry: Entry, problem: Problem, solver: str | None, dtype: type, limit: float) -> None:
    """Time `solver` to its first iterate within the gap or, given no solver, scikit-learn's defaults to their end."""
    options = {"solver": solver, "tol": 0, "max_iter": 10**6} if solver else {}
    fit = partial(LogisticRegression(C=problem.C, **options).fit, problem.X.astype(dtype, copy=False), problem.y)
    # The solver's own value of the objective is free, and says when the real gap is worth computing.
    near = optimum(problem) * (1 + GAP + 16 * float(np.finfo(dtype).eps)) / len(problem.y) if solver else -math.inf
    run = partial(_follow, fit, problem, near)

    def lag() -> tuple[bool, int, float]:
        last, stopped = run(TRIAL)
        return stopped, -last.number * stopped, last.seconds

    with on_threads(entry.choose_threads(lag)):
        last, stopped = run(limit)
        if not stopped and last.seconds < SLOW:
            last = min(last, run(limit)[0], key=lambda iterate: iterate.seconds)
    result, reached = entry.result, gap(problem, last.solution)
    if solver and not stopped and reached > GAP:
        result.note = f"falls short, at a gap of {reached:.0e}"
    else:
        result.seconds, result.stopped = limit if stopped else last.seconds, stopped
        result.gap = reached if stopped or not solver else None


class _GapReachedError(Exception):
    """Ends a fit from within its solver."""


def _follow(fit: Callable[[], object], problem: Problem, near: float, limit: float) -> tuple[Iterate, bool]:
    """The last iterate of a fit that is ended at the gap, and whether the time limit came first."""
    rows = 1 if problem.classes == 2 else problem.classes
    last = Iterate(0, 0.0, (np.zeros((rows, problem.X.shape[1])), np.zeros(rows)))
    line_search = sklearn.utils.optimize._line_search_wolfe12
    minimize: Callable[..., Any] = scipy.optimize.minimize

    def watch(value: float, parameters: Callable[[], Array]) -> None:
        nonlocal last
        left = signal.setitimer(signal.ITIMER_REAL, 0)[0]  # The limit's timer is the clock, and it pauses here.
        table = parameters().reshape(rows, -1, order="F")
        last = Iterate(last.number + 1, limit - left, (table[:, :-1], table[:, -1]))
        if value <= near and gap(problem, last.solution) <= GAP:
            raise _GapReachedError
        signal.setitimer(signal.ITIMER_REAL, max(left, 1e-6))

    def newton_step(loss: Any, gradient: Any, start: Array, direction: Array, *args: Any, **options: Any) -> Any:
        found = line_search(loss, gradient, start, direction, *args, **options)
        length, value = found[0], found[3]
        watch(value, lambda: (start + length * direction).astype(start.dtype))
        return found

    def lbfgs_step(intermediate_result: OptimizeResult) -> None:
        watch(intermediate_result.fun, intermediate_result.x.copy)

    with (
        mock.patch("sklearn.utils.optimize._line_search_wolfe12", newton_step),
        mock.patch("scipy.optimize.minimize", lambda *args, **kw: minimize(*args, **kw | {"callback": lbfgs_step})),
    ):
        try:
            with contextlib.suppress(_GapReachedError), time_limit(limit):
                fit()
        except TimeoutError:
            return last, True
    assert last.number, "scikit-learn's solvers no longer call the functions that are watched"
    return last, False


def time_by_tolerance(entry: Entry, problem: Problem, loose: float, limit: float) -> None:
    """Time a peer that shows no iterates, tightening from a `loose` tolerance that is far from reaching the gap.

    It runs in a process of its own, since a loop in C can only be stopped by ending its process.
    """
    result, tol = entry.result, loose
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(_prepare, (entry.contender, replace(problem, X=problem.X.astype(np.float64, copy=False))))

        def fit() -> tuple[Solution, float]:
            return pool.apply_async(_fit, (tol, allowed_threads())).get(limit)

        try:
            solution, seconds = entry.on_better_threads(fit)
            with on_threads(result.threads):
                while (reached := gap(problem, solution)) > GAP:
                    result.gap = reached
                    if tol < 1e-12:
                        result.gap, result.note = None, f"falls short, at a gap of {reached:.0e}"
                        return
                    # The gap goes as the square of the tolerance. Aim short, so as not to charge for needless digits.
                    tol *= min(3 * math.sqrt(GAP / reached), 1 / 3)
                    solution, seconds = fit()
            result.seconds, result.gap, result.note = seconds, None, f"tol {tol:.0e}"
        except multiprocessing.TimeoutError:
            result.seconds, result.stopped = limit, True


_prepared: list[Fit] = []  # In the peer's process, so that X is sent only once.


def _prepare(peer: str, problem: Problem) -> None:
    _prepared.append(PEERS[peer].adapter(problem))


def _fit(tol: float, threads: int) -> tuple[Solution, float]:
    with on_threads(threads):
        return timed(_prepared[0], tol)
