"""The proportional-odds loss. The parameters are the slopes and then a *cut* for each level but the last.

A cut is minus a threshold, so `margin + cut` is the log-odds of being above that level. For the log-odds `a` and `b` on
either side of a row's level, its probability is `sigmoid(a) * sigmoid(-b) * (1 - exp(b - a))`. So the loss is that of
two rows of two classes, plus a term for the gap between the cuts that is the same for the whole level. Nothing cancels,
however far out a row is.
"""

import math

from numba import uint64

from fastlr._kernels import Floats, Vectors
from fastlr._kernels.linear import counted_move, row_weights
from fastlr._kernels.parts import collect, combined_loss, record_loss, span
from fastlr._kernels.rows import PLAIN, add, block_rows, dot
from fastlr._kernels.scalar import exp_negative, log1p_unit
from fastlr._kernels.vectors import fill
from fastlr._machine.board import PARTS, Team, own, share
from fastlr._machine.jit import inner, kernel, subroutine
from fastlr._machine.lanes import WIDTH, item, largest, load, maximum, scratch, splat, store, total, where

# `sums` has a row for each cut, which holds these and, from `WIDTH` on, its rows' curvatures times X. A last row holds
# the slopes' gradient there.
_GRADIENT, _CURVATURE, _WEIGHT_ABOVE = range(3)
# The `border` of the Hessian has a row for each cut: its entries for `[X, 1]`, and then for itself and the next cut.
DIAGONAL, NEXT = -2, -1


def sums_shape(cuts: int, columns: int) -> tuple[int, int]:
    return cuts + 1, WIDTH + columns + -columns % WIDTH


@subroutine
def add_rows(
    X: Floats, shift: Floats, start: int, rows: Vectors, model: Vectors, curvature: Floats, sums: Floats
) -> tuple[float, float, float]:
    """Add the two-class rows to the `sums`, and return their loss, movement and setback."""
    (y, weights, offset), (theta, step), p, cuts = rows, model, X.shape[1], len(sums) - 1
    z, moves, residuals, curvatures = scratch(), scratch(), scratch(), scratch()
    leads, gains, block, stride = scratch(), scratch(), block_rows(X), sums.shape[1]
    loss, movement, setback = splat(0.0), splat(0.0), splat(0.0)
    for top in range(0, y.size, block):
        count = min(block, y.size - top)
        for i in range(0, count, WIDTH):
            store(z, i, WIDTH, load(offset, top + i, count - i) if offset.size else splat(0.0))
            store(moves, i, WIDTH, 0.0)
            store(residuals, i, WIDTH, 0.0)
            store(curvatures, i, WIDTH, 0.0)
        dot(X, shift, start + top, count, theta, False, z)
        if step.size:
            dot(X, shift, start + top, count, step, False, moves)
        for below in range(2):  # the cut above each row, and then the one below it
            sign, outermost = 2.0 * below - 1.0, 0.0 if below else cuts
            for i in range(count):
                at = p + min(max(int(item(y, top + i)) - below, 0), cuts - 1)
                leads[uint64(i)], gains[uint64(i)] = item(theta, at), item(step, at) if step.size else 0.0
            for i in range(0, count, WIDTH):
                weight = where(load(y, top + i, count - i) == outermost, 0.0, row_weights(weights, top + i, count - i))
                lead = where(weight > 0.0, sign * (load(z, i, WIDTH) + load(leads, i, WIDTH)), 0.0)
                gain = where(weight > 0.0, sign * (load(moves, i, WIDTH) + load(gains, i, WIDTH)), 0.0)
                gain, e = counted_move(lead, gain), exp_negative(lead)
                movement, setback = maximum(abs(gain), movement), maximum(-gain, setback)
                inverse = 1.0 / (1.0 + e)
                loss += weight * (maximum(-lead, 0.0) + log1p_unit(e))
                residual, bend = (
                    -sign * weight * where(lead < 0.0, inverse, e * inverse),
                    weight * e * inverse * inverse,
                )
                store(leads, i, WIDTH, residual)
                store(gains, i, WIDTH, bend)
                store(residuals, i, WIDTH, load(residuals, i, WIDTH) + residual)
                store(curvatures, i, WIDTH, load(curvatures, i, WIDTH) + bend)
            for i in range(count):
                cut = int(item(y, top + i)) - below
                weight = (item(weights, top + i) if weights.size else 1.0) if below and cut >= 0 else 0.0
                cut, bend = min(max(cut, 0), cuts - 1), item(gains, i)
                sums[uint64(cut), _GRADIENT] += item(leads, i)
                sums[uint64(cut), _CURVATURE] += bend
                sums[uint64(cut), _WEIGHT_ABOVE] += weight
                for j in range(0, p if curvature.size else 0, WIDTH):
                    x, at = load(X, (start + top + i) * p + j, p - j) - load(shift, j, p - j), cut * stride + WIDTH + j
                    store(sums, at, WIDTH, load(sums, at, WIDTH) + bend * x)
        add(X, shift, start + top, count, residuals, PLAIN, sums[cuts, WIDTH:])
        for i in range(0, count if curvature.size else 0, WIDTH):
            store(curvature, top + i, count - i, load(curvatures, i, WIDTH))
    return total(loss), largest(movement), largest(setback)


@subroutine
def add_gaps(sums: Floats, model: Vectors, gradient: Floats, border: Floats) -> tuple[float, float]:
    """Add the `sums` and the gaps' terms to the derivatives. Return the gaps' loss and the largest share that one moved.

    The loss is infinite if two cuts have crossed.
    """
    (theta, step), cuts = model, len(sums) - 1
    p, loss, movement, pull, bend = theta.size - cuts, 0.0, 0.0, 0.0, 0.0
    for j in range(p if gradient.size else 0):
        gradient[j] += sums[cuts, WIDTH + j]
    for k in range(cuts):
        last_pull, last_bend, pull, bend, weight = pull, bend, 0.0, 0.0, sums[k, _WEIGHT_ABOVE]
        if k + 1 < cuts and weight > 0.0:
            gap = theta[p + k] - theta[p + k + 1]
            if gap <= 0.0:
                return math.inf, 0.0
            odds = 1.0 / math.expm1(gap)
            loss, pull, bend = loss + weight * math.log1p(odds), weight * odds, weight * odds * (1.0 + odds)
            if step.size:
                movement = max(movement, min(abs(step[p + k] - step[p + k + 1]) * odds, 1.0))
        if gradient.size:
            gradient[p + k] += sums[k, _GRADIENT] + (last_pull - pull)
        if border.size:
            for j in range(p):
                border[k, j] += sums[k, WIDTH + j]
            border[k, p] += sums[k, _CURVATURE]
            border[k, DIAGONAL] += sums[k, _CURVATURE] + last_bend + bend
            border[k, NEXT] -= bend
    return loss, movement


@inner
def _sweep_part(
    part: int,
    parts: Floats,
    X: Floats,
    shift: Floats,
    start: int,
    rows: Vectors,
    model: Vectors,
    curvature: Floats,
    sums: Floats,
) -> None:
    y, weights, offset = rows
    top, end = span(y.size, part, parts)
    some = y[top:end], weights[top:end], offset[top:end]
    record_loss(add_rows(X, shift, start + top, some, model, curvature[top:end], own(sums, part, parts)), part, parts)


@kernel
def evaluate(
    team: Team, X: Floats, shift: Floats, start: int, rows: Vectors, model: Vectors, out: Vectors, sums: Floats
) -> tuple[float, float, float]:
    """Return the loss, movement and setback, as `binary.sweep` does, for an X of float64 in row-major order.

    The tuples are `(y, weights, offset)`, `(theta, step)` and `(gradient, curvature, border)`, and `y` holds the levels'
    numbers. The border needs the curvature. `sums` is work space of the `sums_shape`.
    """
    gradient, curvature, border = out
    fill(sums, 0.0)
    share(team, _sweep_part, (X, shift, start, rows, model, curvature, sums))
    collect(sums, team[PARTS])
    loss, movement, setback = combined_loss(team[PARTS])
    gaps_loss, gaps_movement = add_gaps(sums, model, gradient, border)
    return loss + gaps_loss, max(movement, gaps_movement), setback
