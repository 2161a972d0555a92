"""A batch of small two-class fits in one call, each by the iteration that a single fit takes."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import boolean, float64, int64, typeof, types
from numpy.typing import NDArray

from fastlr._kernels import Floats
from fastlr._kernels.centring import centre_columns
from fastlr._kernels.linear import row_weights
from fastlr._kernels.small import firth, newton
from fastlr._kernels.small.newton import COLLINEAR, CONVERGED, UNDECIDED, Workspace
from fastlr._kernels.small.triangles import cholesky, solve_lower
from fastlr._kernels.vectors import copy, fill, short_dot
from fastlr._machine.jit import by_address, inner, kernel
from fastlr._machine.lanes import WIDTH, item, load, splat, total, where

ONE_CLASS, TOO_FEW_ROWS = 4, 5  # these follow the outcomes that `newton` numbers
_ROUNDING = 500 * 2.0**-52  # half of what `_solvers.diagnose` allows an exact relation


class Batch(NamedTuple):
    """The data of some fits. But for `values` and `offset`, an array has a row for each fit, or one for them all."""

    values: Floats  # for each span of rows in turn, its columns one after another
    spans: NDArray[np.intp]  # where a fit's rows begin and end
    responses: Floats
    weights: Floats
    offset: Floats
    last: Floats  # if present, it replaces a fit's last column
    starts: Floats  # if absent, fits start at the null model
    readouts: Floats  # a fit reports `readout @ theta`


class Fits(NamedTuple):
    """The results, with a row for each fit. Only one that has converged has coefficients and errors."""

    coef: Floats
    std_err: Floats
    outcomes: NDArray[np.uint8]
    n_obs: Floats
    firth: NDArray[np.bool_]

    @classmethod
    def unset(cls, fits: int, terms: int) -> "Fits":
        coef = np.full((fits, terms), np.nan)
        return cls(coef, coef.copy(), np.full(fits, UNDECIDED, np.uint8), np.zeros(fits), np.zeros(fits, bool))

    def part(self, which: range) -> "Fits":
        return Fits._make(array[which.start : which.stop] for array in self)


_VECTOR, _WORK, _EXTRA = float64[::1], typeof(newton.workspace(1, 1)), typeof(firth.workspace(1, 1))
_PROBLEM = float64[:, ::1], _VECTOR, _VECTOR, _VECTOR
newton_address, _newton = by_address(
    newton.minimise, types.UniTuple(int64, 2)(*_PROBLEM, _VECTOR, float64, float64, boolean, _VECTOR, _VECTOR, _WORK)
)
firth_address, _firth = by_address(
    firth.minimise, types.Tuple([int64, int64, float64])(*_PROBLEM, boolean, _VECTOR, float64, _VECTOR, _WORK, _EXTRA)
)


@inner
def _problem(batch: Batch, p: int, fit: int) -> tuple[Floats, Floats, Floats, Floats]:
    values, spans, responses, weights, offset, last, _, _ = batch
    low, high = spans[fit % len(spans), 0], spans[fit % len(spans), 1]
    if last.size:
        copy(last[fit], values[(p - 1) * high :])
    columns = values[p * low : p * high].reshape((p, high - low))
    return columns, responses[fit % len(responses)][low:high], weights[fit % len(weights)][low:high], offset[low:high]


@inner
def _begin(batch: Batch, problem: Any, fit: int, theta: Floats, fits: Fits) -> float:
    """Set the start, and the outcome of a fit that cannot be attempted. Return the mean weight of a row."""
    columns, y, weights, offset = problem
    counts = hits = misses = offsets = splat(0.0)
    for i in range(0, y.size, WIDTH):
        label, weight = load(y, i, y.size - i), row_weights(weights, i, y.size - i)
        counts += where(weight > 0.0, 1.0, 0.0)
        hits += weight * label
        misses += weight * (1.0 - label)
        if offset.size:
            offsets += weight * load(offset, i, y.size - i)
    rows, events, others = total(counts), total(hits), total(misses)
    fits.n_obs[fit] = events + others
    if rows < theta.size:
        fits.outcomes[fit] = TOO_FEW_ROWS
    elif not (events > 0.0 and others > 0.0):
        fits.outcomes[fit] = ONE_CLASS
    fill(theta, 0.0)
    if theta.size > len(columns):
        theta[len(columns)] = math.log(events / others) - total(offsets) / (events + others)
    copy(batch.starts[fit % len(batch.starts)], theta)
    return (events + others) / rows


@inner
def _dependent(columns: Floats, weights: Floats, factor: Floats, relation: Floats) -> bool:
    """Whether the first column to fail in a Cholesky factor is, on the rows themselves, a combination of others."""
    (p, n), width = columns.shape, relation.size
    j = 0
    while j < width:
        above = 0.0
        for i in range(j):
            above += item(factor, i * width + j) * item(factor, i * width + j)
        if not item(factor, j * width + j) > 1e-5 * math.sqrt(above):
            break
        j += 1
    if j == width:
        return False
    fill(relation, 0.0)
    relation[j] = 1.0
    for i in range(j - 1, -1, -1):
        for k in range(i + 1, j + 1):
            relation[i] -= item(factor, i * width + k) * item(relation, k) / item(factor, i * width + i)
    left, sizes = splat(0.0), splat(0.0)
    for i in range(0, n, WIDTH):
        rest = splat(item(relation, p) if width > p else 0.0)
        size, weight = abs(rest), row_weights(weights, i, n - i)
        for k in range(p):
            part = load(columns, k * n + i, n - i) * item(relation, k)
            rest, size = rest + part, size + abs(part)
        left += weight * rest * rest
        sizes += weight * size * size
    return total(left) <= _ROUNDING * _ROUNDING * total(sizes) < math.inf


@inner
def _finish(batch: Batch, problem: Any, fit: int, outcome: int, theta: Floats, work: Workspace, fits: Fits) -> None:
    (columns, _, weights, _), factor, vector = problem, work.factor, work.vectors[newton.SPARE]
    if outcome == CONVERGED:
        readout = batch.readouts[fit % len(batch.readouts)]
        for term in range(len(readout)):
            copy(readout[term], vector)
            fits.coef[fit, term] = short_dot(vector, theta)
            solve_lower(factor, vector)
            fits.std_err[fit, term] = math.sqrt(short_dot(vector, vector))
    elif outcome != newton.SEPARATED:
        if outcome == COLLINEAR:  # a column may have lost its curvature, or underflowed, without being zero
            cholesky(factor)
        outcome = COLLINEAR if _dependent(columns, weights, factor, vector) else UNDECIDED
    fits.outcomes[fit] = outcome


@kernel
def fit_each(
    batch: Batch,
    p: int,
    corrected: bool,
    address: int,
    tol: float,
    theta: Floats,
    history: Floats,
    work: Workspace,
    extra: firth.Workspace,
    fits: Fits,
) -> None:
    """Run the fits whose outcome is `UNDECIDED`. Those that keep it are left for the general solvers.

    If `corrected`, they are those marked for Firth's correction, and `address` is `firth_address()`. Otherwise it is
    `newton_address()`.
    """
    ridge = work.vectors[newton.RIDGE]
    fill(ridge, 0.0)
    for fit in range(len(fits.outcomes)):
        if fits.firth[fit] != corrected:
            continue
        _, y, _, _ = problem = _problem(batch, p, fit)
        mean_weight = _begin(batch, problem, fit, theta, fits)
        if fits.outcomes[fit] != UNDECIDED:
            continue
        own = Workspace(work.vectors, work.factor, work.tile, work.curvature[: y.size])
        if corrected:
            outcome, _, _ = _firth(address, (*problem, True, y[:0], tol, theta, own, extra))
        else:
            outcome, _ = _newton(address, (*problem, ridge, mean_weight, tol, True, theta, history, own))
        _finish(batch, problem, fit, outcome, theta, work, fits)


@kernel
def pack_groups(X: Floats, spans: NDArray[Any], values: Floats, shifts: Floats) -> None:
    """Lay out the columns of each span of X's rows in `values`, less their `shifts`. Every row must have weight."""
    p = X.shape[1]
    for group in range(len(spans)):
        low, n = spans[group, 0], spans[group, 1] - spans[group, 0]
        columns = values[p * low : p * (low + n)].reshape((p, n))
        for j in range(p):
            for i in range(n):
                columns[j, i] = item(X, (low + i) * p + j)
        if n:
            centre_columns(columns, values[:0], shifts[group])
