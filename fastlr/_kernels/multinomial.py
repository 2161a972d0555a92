"""The softmax loss. Parameters, and the work arrays for a block of rows, have one row for each class."""

import math

from fastlr._kernels import Floats, Matrix, Vectors
from fastlr._kernels.classes import add_class_scores, class_margins
from fastlr._kernels.linear import counted_move, row_weights
from fastlr._kernels.parts import collect, combined_loss, record_loss, span
from fastlr._kernels.rows import block_rows
from fastlr._kernels.scalar import exp_negative, log1p_unit
from fastlr._machine.board import PARTS, Team, own, share
from fastlr._machine.jit import inner, kernel, subroutine
from fastlr._machine.lanes import STRIDE, WIDTH, Lanes, largest, load, maximum, root, splat, store, total, where

# The flag says whether there was a step. An empty one would not have theta's order, and so would be compiled for apart.
Model = tuple[Floats, Floats, bool]
Sums = tuple[Lanes, Lanes, Lanes]  # the loss, the movement and the setback


@inner
def highest(z: Floats, i: int) -> Lanes:
    top = splat(-math.inf)
    for k in range(z.shape[0]):
        top = maximum(load(z, k * STRIDE + i, WIDTH), top)
    return top


@inner
def log1p(x: Lanes) -> Lanes:
    """log(1 + x) for x ≥ 0, by taking square roots of 1 + x until it is at most 2."""
    factor = 1.0
    while largest(x) > 1.0:
        x, factor = x / (1.0 + root(1.0 + x)), 2.0 * factor
    return factor * log1p_unit(x)


@inner
def _labelled(z: Floats, i: int, label: Lanes) -> Lanes:
    """Each row's value for its own class."""
    value = splat(0.0)
    for k in range(z.shape[0]):
        value = where(label == k, load(z, k * STRIDE + i, WIDTH), value)
    return value


@subroutine
def _block(top: int, count: int, rows: Vectors, stepped: bool, work: Vectors, out: Vectors, found: Sums) -> Sums:
    """Turn a block's margins into its residuals, in place. Return what was `found` before, with its own."""
    (y, weights), (z, moves), (curvature, chances), (loss, movement, setback) = rows, work, out, found
    classes = len(z)
    for i in range(0, count, WIDTH):
        label, weight = load(y, top + i, count - i), row_weights(weights, top + i, count - i)
        counted, mine, peak = weight > 0.0, _labelled(z, i, label), highest(z, i)
        if stepped:
            own_move = _labelled(moves, i, label)
            for k in range(classes):
                lead = mine - load(z, k * STRIDE + i, WIDTH)
                move = where(counted, counted_move(lead, own_move - load(moves, k * STRIDE + i, WIDTH)), 0.0)
                movement, setback = maximum(abs(move), movement), maximum(-move, setback)
        # The other classes are summed apart from the row's own, so that a tiny loss keeps its digits.
        others = splat(0.0)
        for k in range(classes):
            e = exp_negative(where(counted, load(z, k * STRIDE + i, WIDTH) - peak, 0.0))
            others += where(label == k, 0.0, e)
            store(z, k * STRIDE + i, WIDTH, e)
        e_own = _labelled(z, i, label)
        loss += weight * (where(counted, peak - mine, 0.0) + log1p(others + (e_own - 1.0)))
        inverse = 1.0 / (others + e_own)
        for k in range(classes):
            e = load(z, k * STRIDE + i, WIDTH)
            store(z, k * STRIDE + i, WIDTH, weight * inverse * where(label == k, -others, e))
            if curvature.size:
                rest = where(label == k, others, others + e_own - e)
                store(curvature, k * y.size + top + i, count - i, weight * (e * inverse) * (rest * inverse))
            if chances.size:
                store(chances, k * y.size + top + i, count - i, e * inverse)
    return loss, movement, setback


@inner
def _sweep_part(
    part: int,
    parts: Floats,
    X: Matrix,
    shift: Floats | None,
    start: int,
    rows: Vectors,
    model: Model,
    out: Vectors,
    work: Floats,
) -> None:
    (y, weights, offset), (theta, step, stepped), (whole_gradient, curvature, chances) = rows, model, out
    block, (begin, end) = block_rows(X), span(y.size, part, parts)
    gradient, z, moves = own(whole_gradient, part, parts), work[part, 0], work[part, 1]
    found = splat(0.0), splat(0.0), splat(0.0)
    for top in range(begin, end, block):
        count = min(block, end - top)
        class_margins(X, shift, start + top, count, theta, offset, top, z)
        if stepped:
            class_margins(X, shift, start + top, count, step, offset[:0], top, moves)
        found = _block(top, count, (y, weights), stepped, (z, moves), (curvature, chances), found)
        add_class_scores(X, shift, start + top, count, z, gradient)
    loss, movement, setback = found
    record_loss((total(loss), largest(movement), largest(setback)), part, parts)


@kernel
def evaluate(
    team: Team, X: Matrix, shift: Floats | None, start: int, rows: Vectors, model: Model, out: Vectors, work: Floats
) -> tuple[float, float, float]:
    """Return the loss, movement and setback, as `binary.sweep` does. A margin is a row's own class's less another's.

    The tuples are `(y, weights, offset)`, `(theta, step, stepped)` and `(gradient, curvature, probabilities)`, and `y`
    holds class numbers. `work` has shape `(parts, 2, classes, STRIDE)`.
    """
    share(team, _sweep_part, (X, shift, start, rows, model, out, work))
    gradient, _, _ = out
    collect(gradient, team[PARTS])
    return combined_loss(team[PARTS])
