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
from fastlr._machine.lanes import (
    SCRATCH,
    WIDTH,
    compounded,
    item,
    largest,
    load,
    maximum,
    scratch,
    splat,
    store,
    total,
    where,
)

# `sums` has a row for each level. Its first lane holds these, for the cuts above and below the level's rows. Then come
# X times the curvatures above, and times those below. A last row holds the slopes' gradient.
_RESIDUALS, _CURVATURES, _WEIGHT = 0, 2, 4
# The `border` of the Hessian has a row for each cut: its entries for `[X, 1]`, and then for itself and the next cut.
DIAGONAL, NEXT = -2, -1
_HALF = SCRATCH // 2  # a scratch array holds a block's values for the cuts above, and then for those below


def sums_shape(levels: int, columns: int) -> tuple[int, int]:
    return levels + 1, WIDTH + 2 * (columns + -columns % WIDTH)


@inner
def _gather(y: Floats, top: int, count: int, parameters: Floats, p: int, margins: Floats, sides: Floats) -> None:
    """The rows' leads over the cuts above them and then, from `_HALF` on, over those below."""
    for i in range(count):
        at, margin = p + int(item(y, top + i)), item(margins, i)
        sides[uint64(i)] = -(margin + item(parameters, min(at, parameters.size - 1)))
        sides[uint64(_HALF + i)] = margin + item(parameters, max(at - 1, p))


@subroutine
def add_rows(
    X: Floats, shift: Floats, start: int, rows: Vectors, model: Vectors, curvature: Floats, sums: Floats
) -> tuple[float, float, float]:
    """Add the two-class rows to the `sums`, and return their loss, movement and setback."""
    (y, weights, offset), (theta, step), p, (levels, stride) = rows, model, X.shape[1], sums.shape
    z, leads, gains, block, levels = scratch(), scratch(), scratch(), min(block_rows(X), _HALF), levels - 1
    loss, movement, setback = 0.0, splat(0.0), splat(0.0)
    for top in range(0, y.size, block):
        count, summed, product_less_one = min(block, y.size - top), splat(0.0), splat(0.0)
        for which in range(2 if step.size else 1):
            for i in range(0, count, WIDTH):
                store(z, i, WIDTH, load(offset, top + i, count - i) if offset.size and not which else splat(0.0))
            dot(X, shift, start + top, count, step if which else theta, False, z)
            _gather(y, top, count, step if which else theta, p, z, gains if which else leads)
        for below in range(2):
            for i in range(0, count, WIDTH):
                outermost, at = load(y, top + i, count - i) == (0 if below else levels - 1), below * _HALF + i
                weight = where(outermost, 0.0, row_weights(weights, top + i, count - i))
                lead = where(weight > 0.0, load(leads, at, WIDTH), 0.0)
                if step.size:
                    gain = counted_move(lead, where(weight > 0.0, load(gains, at, WIDTH), 0.0))
                    movement, setback = maximum(abs(gain), movement), maximum(-gain, setback)
                store(leads, at, WIDTH, lead)
                store(z, at, WIDTH, weight)
                store(gains, at, WIDTH, exp_negative(lead))
            for at in range(below * _HALF, below * _HALF + count, WIDTH):
                lead, weight, e = load(leads, at, WIDTH), load(z, at, WIDTH), load(gains, at, WIDTH)
                summed += weight * maximum(-lead, 0.0)
                if weights.size:
                    summed += weight * log1p_unit(e)
                else:  # a sum of logs is the log of a product, so one log serves the block
                    product_less_one += weight * e * (1.0 + product_less_one)
                inverse = 1.0 / (1.0 + e)
                store(leads, at, WIDTH, (1.0 - 2.0 * below) * weight * where(lead < 0.0, inverse, e * inverse))
                store(gains, at, WIDTH, weight * e * inverse * inverse)
        loss += total(summed) + math.log1p(compounded(product_less_one))
        for i in range(count):
            level, above, below = uint64(item(y, top + i)), item(gains, i), item(gains, _HALF + i)
            sums[level, _RESIDUALS] += item(leads, i)
            sums[level, _RESIDUALS + 1] += item(leads, _HALF + i)
            sums[level, _CURVATURES] += above
            sums[level, _CURVATURES + 1] += below
            sums[level, _WEIGHT] += item(weights, top + i) if weights.size else 1.0
        for j in range(0, p if curvature.size else 0, WIDTH):
            centre, apart = load(shift, j, p - j), (stride - WIDTH) // 2
            for i in range(count):
                x, at = load(X, (start + top + i) * p + j, p - j) - centre, int(item(y, top + i)) * stride + WIDTH + j
                store(sums, at, WIDTH, load(sums, at, WIDTH) + item(gains, i) * x)
                store(sums, at + apart, WIDTH, load(sums, at + apart, WIDTH) + item(gains, _HALF + i) * x)
        for i in range(0, count, WIDTH):
            store(z, i, WIDTH, load(leads, i, WIDTH) + load(leads, _HALF + i, WIDTH))
            if curvature.size:
                store(curvature, top + i, count - i, load(gains, i, WIDTH) + load(gains, _HALF + i, WIDTH))
        add(X, shift, start + top, count, z, PLAIN, sums[levels])
    return loss, largest(movement), largest(setback)


@subroutine
def add_gaps(sums: Floats, model: Vectors, gradient: Floats, border: Floats) -> tuple[float, float]:
    """Add the `sums` and the gaps' terms to the derivatives. Return the gaps' loss, and the most that one has moved.

    The loss is infinite if two cuts have crossed.
    """
    (theta, step), cuts, apart = model, len(sums) - 2, (sums.shape[1] - WIDTH) // 2
    p, loss, movement, pull, bend = theta.size - cuts, 0.0, 0.0, 0.0, 0.0
    for j in range(p if gradient.size else 0):
        gradient[j] += sums[cuts + 1, j]
    for k in range(cuts):
        last_pull, last_bend, pull, bend, weight = pull, bend, 0.0, 0.0, sums[k + 1, _WEIGHT]
        if k + 1 < cuts and weight > 0.0:
            gap = theta[p + k] - theta[p + k + 1]
            if gap <= 0.0:
                return math.inf, 0.0
            odds = 1.0 / math.expm1(gap)
            loss, pull, bend = loss + weight * math.log1p(odds), weight * odds, weight * odds * (1.0 + odds)
            if step.size:  # a narrow gap's move counts as a share of it
                movement = max(movement, min(abs(step[p + k] - step[p + k + 1]) * odds, 1.0))
        if gradient.size:
            gradient[p + k] += sums[k, _RESIDUALS] + sums[k + 1, _RESIDUALS + 1] + (last_pull - pull)
        if border.size:
            for j in range(p):
                border[k, j] += sums[k, WIDTH + j] + sums[k + 1, WIDTH + apart + j]
            curved = sums[k, _CURVATURES] + sums[k + 1, _CURVATURES + 1]
            border[k, p] += curved
            border[k, DIAGONAL] += curved + last_bend + bend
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

    The tuples are `(y, weights, offset)`, `(theta, step)` and `(gradient, curvature, border)`, and `y` holds the
    levels' numbers. The border needs the curvature. `sums` is work space of the `sums_shape`.
    """
    gradient, curvature, border = out
    fill(sums, 0.0)
    share(team, _sweep_part, (X, shift, start, rows, model, curvature, sums))
    collect(sums, team[PARTS])
    loss, movement, setback = combined_loss(team[PARTS])
    gaps_loss, gaps_movement = add_gaps(sums, model, gradient, border)
    return loss + gaps_loss, max(movement, gaps_movement), setback
