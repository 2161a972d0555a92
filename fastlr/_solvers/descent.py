"""Fixed-step gradient descent on the penalised mean loss."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlr._data import Data, NotFiniteError
from fastlr._data.local.data import LocalData
from fastlr._kernels import ABSENT, Floats, descent
from fastlr._kernels.parts import team_if_any
from fastlr._solvers import plan

_SLICE_WORK = 5e7  # a few hundredths of a second, after which Python can answer Ctrl-C
_NARROW = 16  # with fewer columns than this, the lanes are better spent on rows
_COPY_STEPS = 20  # which repay a copy in that order
_EIGENVALUE_WIDTH = 2000


class Descent(NamedTuple):
    theta: Floats
    costs: Floats  # at the start, and after each update
    gradient: Floats  # at the end, if it was asked for
    rate: float
    safe_rate: float | None  # given if the cost ever rose


def descend(
    data: Data,
    theta: Floats,
    l2: Floats,
    steps: int,
    rate: float | None,
    tol: float,
    report: Callable[[int], object] = lambda steps: None,
    with_gradient: bool = True,
) -> Descent:
    """Take up to `steps` steps, stopping once no slope is as steep as `tol` or the cost overflows."""
    rate = _safe_rate(data, l2) if rate is None else float(rate)
    theta, costs, gradient = theta.copy(), np.empty(steps + 1), np.zeros(theta.shape)
    state = (theta.reshape(-1), gradient.reshape(-1), l2.reshape(-1), 1 / _total_weight(data), rate, tol, costs)
    if isinstance(data, LocalData) and plan.compiles_descent(data):
        design, X = data.design, data.design.matrix
        if X is None or (design.p < _NARROW and steps > _COPY_STEPS and not design.sparse):
            X = np.asarray(design.X, np.float64, "F" if design.p < _NARROW else "C")
        length = int(_SLICE_WORK / (design.work + 20 * data.width + 500)) + 1
        for first in range(0, steps + 1, length):
            last = min(first + length, steps + 1)
            end = descent.descend(
                team_if_any(X, design.work, data.width, last - first),
                X,
                data.y,
                data.weights,
                data.offset,
                *state,
                first,
                last,
            )
            report(end - first)
            if end < last:
                break
    else:
        for end in range(steps + 1):
            if end == steps > 0 and not with_gradient and isinstance(data, LocalData):
                loss = data.evaluate(theta, with_gradient=False).loss
            else:
                loss, gradient[:], *_ = data.evaluate(theta)
            if not descent.advance(loss, *state, end):
                break
            report(1)
    costs = costs[: end + 1]
    if end == 0 and not (np.isfinite(costs[0]) and np.isfinite(gradient).all()):
        raise NotFiniteError
    with np.errstate(over="ignore"):
        fell = (costs[1:] <= costs[:-1] * (1 + 1e-9)).all()
    return Descent(theta, costs, gradient if with_gradient else ABSENT, rate, None if fell else _safe_rate(data, l2))


def _total_weight(data: Data) -> float:
    """`totals` would read the labels, which local data leaves for its first pass to check."""
    if isinstance(data, LocalData):
        return float(data.weights.sum() if data.weights.size else data.n_rows)
    return data.totals.weight


def _safe_rate(data: Data, l2: Floats) -> float:
    """One over the most that the cost can curve anywhere. At this rate every step lowers it."""
    with np.errstate(all="ignore"):
        squares = data.gram() if data.width <= _EIGENVALUE_WIDTH else data.moments()[1]
        if not np.isfinite(squares.sum()):
            raise NotFiniteError
    largest = np.linalg.eigvalsh(squares)[-1] if squares.ndim == 2 else squares.sum()
    steepest = largest / _total_weight(data) * data.family.most_curvature + l2.max()
    return float(1 / steepest) if steepest > 1e-300 else 1.0
