"""A batch of small two-class fits in one call, each by the iteration that a single fit takes.

A batch is `(values, spans, responses, weights, offset, last, starts, readouts)`. Fit `k` has the rows `spans[k]`, and
its columns are one stretch of `values`, laid out as for `newton`. `last`, if present, replaces the last of them. It
begins at `starts[k]`, or at the null model if those are absent, and reports `readouts[k] @ theta`. An array with a
single row serves every fit.
"""

import math
from typing import Any

from numba import boolean, float64, int64, types
from numpy.typing import NDArray

from fastlr._kernels import Floats
from fastlr._kernels.centring import centre_columns
from fastlr._kernels.linear import row_weights
from fastlr._kernels.small import firth, newton
from fastlr._kernels.small.newton import COLLINEAR, CONVERGED, UNDECIDED
from fastlr._kernels.small.triangles import cholesky, solve_lower
from fastlr._kernels.vectors import copy, fill, short_dot
from fastlr._machine.addresses import by_address
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import WIDTH, item, load, splat, total, where

ONE_CLASS, TOO_FEW_ROWS = 4, 5  # after Newton's outcomes
_ROUNDING = 500 * 2.0**-52  # half of what `_solvers.diagnose` allows an exact relation

Batch = tuple[Any, ...]
Fits = tuple[Any, ...]  # coefficients, standard errors, outcomes, summed weights, and whether Firth's

_VECTOR, _MATRIX = float64[::1], float64[:, ::1]
_PROBLEM, _WORK = (_MATRIX, _VECTOR, _VECTOR, _VECTOR), types.Tuple([_MATRIX, _MATRIX, _MATRIX, _VECTOR])
_EXTRA = types.Tuple([_MATRIX, _MATRIX, float64[:, :, ::1]])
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
    fits[3][fit] = events + others
    if rows < theta.size:
        fits[2][fit] = TOO_FEW_ROWS
    elif not (events > 0.0 and others > 0.0):
        fits[2][fit] = ONE_CLASS
    fill(theta, 0.0)
    if theta.size > len(columns):
        theta[len(columns)] = math.log(events / others) - total(offsets) / (events + others)
    copy(batch[6][fit % len(batch[6])], theta)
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
def _finish(batch: Batch, problem: Any, fit: int, outcome: int, theta: Floats, work: newton.Work, fits: Fits) -> None:
    factor, vector = work[1], work[0][0]
    if outcome == CONVERGED:
        readout = batch[7][fit % len(batch[7])]
        for term in range(len(readout)):
            copy(readout[term], vector)
            fits[0][fit, term] = short_dot(vector, theta)
            solve_lower(factor, vector)
            fits[1][fit, term] = math.sqrt(short_dot(vector, vector))
    elif outcome != newton.SEPARATED:
        if outcome == COLLINEAR:  # a column may have lost its curvature, or underflowed, without being zero
            cholesky(factor)
        outcome = COLLINEAR if _dependent(problem[0], problem[2], factor, vector) else UNDECIDED
    fits[2][fit] = outcome


@kernel
def fit_each(
    batch: Batch,
    p: int,
    corrected: bool,
    address: int,
    tol: float,
    theta: Floats,
    history: Floats,
    work: newton.Work,
    extra: firth.Work,
    fits: Fits,
) -> None:
    """Run the fits whose outcome is `UNDECIDED`. Those that keep it need more care.

    If `corrected`, they are those marked for Firth's correction, and `address` is `firth_address()`. Otherwise it is
    `newton_address()`.
    """
    ridge = work[0][6]
    fill(ridge, 0.0)
    for fit in range(len(fits[2])):
        if fits[4][fit] != corrected:
            continue
        columns, y, weights, offset = problem = _problem(batch, p, fit)
        mean_weight = _begin(batch, problem, fit, theta, fits)
        if fits[2][fit] != UNDECIDED:
            continue
        own = work[0], work[1], work[2], work[3][: y.size]
        if corrected:
            outcome = _firth(address, (columns, y, weights, offset, True, y[:0], tol, theta, own, extra))[0]
        else:
            outcome = _newton(
                address, (columns, y, weights, offset, ridge, mean_weight, tol, True, theta, history, own)
            )[0]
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
