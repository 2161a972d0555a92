"""The two-class loss."""

import math

from fastlr._kernels import Floats, Matrix, Vectors
from fastlr._kernels.linear import add_scores, counted_move, margins, row_weights
from fastlr._kernels.parts import collect, combined_loss, record_loss, span
from fastlr._kernels.rows import block_rows
from fastlr._kernels.scalar import exp_negative, log1p_unit
from fastlr._machine.board import PARTS, Team, own, share
from fastlr._machine.jit import inner, kernel, subroutine
from fastlr._machine.lanes import (
    WIDTH,
    Lanes,
    compounded,
    first,
    largest,
    load,
    maximum,
    scratch,
    splat,
    store,
    total,
    where,
)

Extremes = tuple[Lanes, Lanes, Lanes]  # of the movement, of the setback, and of how far an input is out of its range


@inner
def block_loss(
    top: int, count: int, rows: Vectors, wanted: tuple[bool, bool], work: Vectors, curvature: Floats, extremes: Extremes
) -> tuple[float, Extremes]:
    """Turn a block's margins into its residuals, in place. Return its loss, and the `extremes` with its own."""
    (y, weights, offset), (z, exps, moves), (movement, setback, invalid) = rows, work, extremes
    stepped, scored = wanted
    summed, product_less_one = splat(0.0), splat(0.0)
    for i in range(0, count, WIDTH):
        margin, weight = load(z, i, WIDTH), row_weights(weights, top + i, count - i)
        if offset.size:
            margin += load(offset, top + i, count - i)
        if weights.size and not scored:  # the gradient would have shown a NaN in a row without weight
            summed += where(first(count - i), 0.0 * margin, 0.0)
        margin = where(weight > 0.0, margin, 0.0)  # a row without weight may hold anything
        store(z, i, WIDTH, margin)
        store(exps, i, WIDTH, exp_negative(margin))
    for i in range(0, count, WIDTH):  # two short loops overlap their steps better than one long one
        label, weight = load(y, top + i, count - i), row_weights(weights, top + i, count - i)
        margin, e = load(z, i, WIDTH), load(exps, i, WIDTH)
        # Work from the nearer label and the chance of the other one, which keeps its digits however small it is.
        inverse, positive = 1.0 / (1.0 + e), margin >= 0.0
        other, miss = e * inverse, where(positive, 1.0, 0.0) - label
        summed += weight * (miss * margin)
        invalid = maximum(label * label - label, invalid)
        if weights.size:
            invalid = maximum(-weight, invalid)
            summed += weight * log1p_unit(e)
        else:  # a sum of logs is the log of a product, so one log serves the block
            product_less_one += weight * e * (1.0 + product_less_one)
        store(z, i, WIDTH, weight * (miss - where(positive, other, -other)))
        if curvature.size:
            store(curvature, top + i, count - i, weight * other * inverse)
        if stepped:
            move = where(weight > 0.0, load(moves, i, WIDTH), 0.0)
            # A row with some of each label has something to lose whichever way it moves.
            side = where(label == 1.0, 1.0, where(label == 0.0, -1.0, where(move > 0.0, -1.0, 1.0)))
            move = counted_move(side * margin, side * move)
            movement, setback = maximum(abs(move), movement), maximum(-move, setback)
    return total(summed) + math.log1p(compounded(product_less_one)), (movement, setback, invalid)


@inner
def sweep(
    X: Matrix,
    shift: Floats | None,
    start: int,
    y: Floats,
    weights: Floats,
    offset: Floats,
    theta: Floats,
    step: Floats,
    gradient: Floats,
    curvature: Floats,
) -> tuple[float, float, float]:
    """Read the rows of X from `start` once, and return their summed loss, the movement and the setback.

    The movement is the most that `step`, the one that led to `theta`, changed a margin, as `counted_move` has it. The
    setback is the most that it did so in the wrong direction for the row's label. If they are present, `gradient` is
    added to, and `curvature` receives each row's second derivative. A label outside [0, 1] or a negative weight makes
    the loss NaN, which checks them for less than another read would cost.
    """
    z, exps, moves, block = scratch(), scratch(), scratch(), block_rows(X)
    loss, extremes, wanted = 0.0, (splat(0.0), splat(0.0), splat(0.0)), (step.size > 0, gradient.size > 0)
    for top in range(0, y.size, block):
        count = min(block, y.size - top)
        margins(X, shift, start + top, count, theta, gradient.size == 0, z)
        if step.size:
            margins(X, shift, start + top, count, step, False, moves)
        found = block_loss(top, count, (y, weights, offset), wanted, (z, exps, moves), curvature, extremes)
        loss, extremes = loss + found[0], found[1]
        if gradient.size:
            add_scores(X, shift, start + top, count, z, gradient)
    movement, setback, invalid = extremes
    return math.nan if largest(invalid) > 0.0 else loss, largest(movement), largest(setback)


@subroutine
def _sweep_part(
    part: int, parts: Floats, X: Matrix, shift: Floats | None, start: int, rows: Vectors, model: Vectors, out: Vectors
) -> None:
    (y, weights, offset), (theta, step), (gradient, curvature) = rows, model, out
    top, end = span(y.size, part, parts)
    y, weights, offset, curvature = y[top:end], weights[top:end], offset[top:end], curvature[top:end]
    found = sweep(X, shift, start + top, y, weights, offset, theta, step, own(gradient, part, parts), curvature)
    record_loss(found, part, parts)


@inner
def shared_sweep(
    team: Team | None, X: Matrix, shift: Floats | None, start: int, rows: Vectors, model: Vectors, out: Vectors
) -> tuple[float, float, float]:
    """Run `sweep` on the threads. The tuples are `(y, weights, offset)`, `(theta, step)` and `(gradient, curvature)`.

    With no team it compiles to `sweep` alone, which is quicker for a few rows.
    """
    (y, weights, offset), (theta, step), (gradient, curvature) = rows, model, out
    if team is None:
        return sweep(X, shift, start, y, weights, offset, theta, step, gradient, curvature)
    share(team, _sweep_part, (X, shift, start, rows, model, out))
    collect(gradient, team[PARTS])
    return combined_loss(team[PARTS])


evaluate = kernel(shared_sweep)
