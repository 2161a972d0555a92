"""Products with the exact Hessian, from curvatures that a pass has stored.

For softmax, X is sparse, and the dense arrays have a padded row of classes for each of its rows or columns. X and its
transpose are both read by rows, so every thread writes rows of its own.
"""

from numba import uint64

from fastlr._kernels import Floats, Matrix
from fastlr._kernels.linear import add_scores, margins, row_weights
from fastlr._kernels.parts import collect, span
from fastlr._kernels.rows import block_rows, by_layout
from fastlr._kernels.truncated.padded import add_row, multiply_row
from fastlr._machine.board import PARTS, Team, own, share
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import (
    WIDTH,
    first,
    item,
    largest,
    load,
    maximum,
    prefetch,
    scratch,
    splat,
    store,
    total,
    where,
)

Rows = tuple[Floats, Floats]  # their curvatures and weights

_AHEAD = 320  # entries, which are asked of the cache before they are needed


@inner
def _by_blocks(X: Matrix, shift: Floats | None, start: int, rows: Rows, vector: Floats, out: Floats) -> float:
    (curvature, weights), moves, block, change = rows, scratch(), block_rows(X), splat(0.0)
    for top in range(0, curvature.size, block):
        count = min(block, curvature.size - top)
        margins(X, shift, start + top, count, vector, False, moves)
        for i in range(0, count, WIDTH):
            weight = row_weights(weights, top + i, count - i)
            factor = where(weight > 0.0, load(moves, i, WIDTH) * load(curvature, top + i, count - i), 0.0)
            change = maximum(abs(factor) / weight, change)
            store(moves, i, WIDTH, factor)
        add_scores(X, shift, start + top, count, moves, out)
    return largest(change)


def _by_sparse_rows(X: Matrix, shift: Floats | None, start: int, rows: Rows, vector: Floats, out: Floats) -> float:
    """Rows of middling length are quickest if each is used twice at once, so that reads and writes overlap."""
    (data, indices, indptr, p), (curvature, weights) = X, rows
    if not WIDTH * curvature.size <= indptr[start + curvature.size] - indptr[start] <= 3 * WIDTH * curvature.size:
        return _by_blocks(X, shift, start, rows, vector, out)
    intercept, change, summed = item(vector, p) if vector.size > p else 0.0, 0.0, 0.0
    for i in range(curvature.size):
        weight = item(weights, i) if weights.size else 1.0
        if weight > 0.0:
            begin, end, move = uint64(indptr[uint64(start + i)]), uint64(indptr[uint64(start + i + 1)]), intercept
            ahead = indptr[uint64(start + i)] + _AHEAD
            prefetch(data, ahead)
            prefetch(data, ahead + WIDTH)
            prefetch(indices, ahead)
            for at in range(begin, end):
                move += (data[at] - item(shift, indices[at])) * item(vector, indices[at])
            factor = move * item(curvature, i)
            summed += factor
            if abs(factor) > change * weight:
                change = abs(factor) / weight
            for at in range(begin, end):
                out[indices[at]] += (data[at] - item(shift, indices[at])) * factor
    if out.size > p:
        out[p] += summed
    return change


@by_layout(_by_blocks, _by_blocks, _by_sparse_rows, _by_blocks)
def _product(X: Matrix, shift: Floats | None, start: int, rows: Rows, vector: Floats, out: Floats) -> float:
    raise NotImplementedError


@inner
def _two_class_part(
    part: int, parts: Floats, X: Matrix, shift: Floats | None, start: int, rows: Rows, vector: Floats, out: Floats
) -> None:
    begin, end = span(rows[0].size, part, parts)
    own_rows = rows[0][begin:end], rows[1][begin:end]
    parts[part, 0] = _product(X, shift, start + begin, own_rows, vector, own(out, part, parts))


@kernel
def two_class_product(
    team: Team, X: Matrix, shift: Floats | None, start: int, rows: Rows, vector: Floats, out: Floats
) -> float:
    """Add the Hessian times the vector to `out`, and return the most that the vector changes a probability.

    `rows` holds the curvatures and the weights of the rows from `start`.
    """
    share(team, _two_class_part, (X, shift, start, rows, vector, out))
    collect(out, team[PARTS])
    change = 0.0
    for part in range(len(team[PARTS])):
        change = max(change, team[PARTS][part, 0])
    return change


@kernel
def multiply(X: Matrix, begin: int, end: int, dense: Floats, scales: Floats, addend: Floats, out: Floats) -> None:
    """Set these rows of `out` to `X @ dense`, plus each row of `addend` times its scale, if there are `scales`."""
    for i in range(begin, end):
        multiply_row(X, i, dense, out)
        if scales.size:
            add_row(scales[i], addend, i, out, i)


@kernel
def residual_changes(
    X: Matrix, begin: int, end: int, rows: tuple[Floats, Floats, Floats], scale: float, vector: Floats, out: Floats
) -> float:
    """Set these rows of `out` to the change in their residuals along the vector, and return the most for unit weight.

    `rows` holds y, the weights and the residuals. The last are multiplied by `scale`, and give the curvature.
    """
    (y, weights, residuals), width, change = rows, out.shape[1], 0.0
    for i in range(begin, end):
        multiply_row(X, i, vector, out)
        at, label, sums, most = i * width, int(y[i]), splat(0.0), splat(0.0)
        mine = item(out, at + label)
        for k in range(at, at + width, WIDTH):
            sums += load(residuals, k, WIDTH) * (load(out, k, WIDTH) - mine)
        mean = scale * total(sums) / weights[i]
        for k in range(at, at + width, WIDTH):
            changes = scale * load(residuals, k, WIDTH) * (load(out, k, WIDTH) - (mine + mean))
            changes -= where(first(at + label - k), 0.0, where(first(at + label - k + 1), weights[i] * mean, 0.0))
            store(out, k, WIDTH, changes)
            most = maximum(abs(changes), most)
        change = max(change, largest(most) / weights[i])
    return change


@kernel
def divide(
    begin: int, end: int, classes: int, inverse: Floats, means: Floats, residual: Floats, out: Floats, moved: Floats
) -> None:
    """Set these rows of `out` to `inverse * residual` for columns centred on their `means`, less its mean over classes.

    The last row is the intercept's. What the centring takes from it is added to `moved`.
    """
    width = out.shape[1]
    for at in range(begin * width, end * width, width):
        sums = splat(0.0)
        for k in range(0, width, WIDTH):
            centre, level = load(means, at + k, WIDTH), load(residual, out.size - width + k, WIDTH)
            value = load(inverse, at + k, WIDTH) * (load(residual, at + k, WIDTH) - centre * level)
            store(out, at + k, WIDTH, value)
            store(moved, k, WIDTH, load(moved, k, WIDTH) + centre * value)
            sums += value
        mean = total(sums) / classes
        for k in range(0, width, WIDTH):
            store(out, at + k, WIDTH, where(first(classes - k), load(out, at + k, WIDTH) - mean, 0.0))
