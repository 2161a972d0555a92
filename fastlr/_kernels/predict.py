"""Margins and probabilities for new rows. Each kernel returns whether every margin was finite.

A `model` is `(coef, intercept, offset)`. X may be a piece of the data, so `rows` says which rows of `out` to fill.
`work` has shape `(parts, rows of coef, STRIDE)`, and `out` has shape `(models, rows, classes)`, or a last axis of 1 for
the event's margin or the likeliest class.
"""

from fastlr._kernels import Floats, Matrix, Vectors
from fastlr._kernels.classes import class_margins
from fastlr._kernels.linear import margins
from fastlr._kernels.multinomial import highest, log1p
from fastlr._kernels.parts import span, summed
from fastlr._kernels.rows import block_rows
from fastlr._kernels.scalar import exp_negative, log1p_unit
from fastlr._machine.board import PARTS, Team, share
from fastlr._machine.jit import inner, kernel, subroutine
from fastlr._machine.lanes import STRIDE, WIDTH, Lanes, first, item, load, splat, store, total, where, zipped

MARGINS, LIKELIEST, PROBABILITIES, LOG_PROBABILITIES = range(4)

Rows = tuple[int, int, int]  # where they start in X, where they start in `out`, and their number


@inner
def _both_classes(kind: int, margin: Lanes) -> tuple[Lanes, Lanes]:
    if kind == MARGINS:
        return -margin, margin
    if kind == LIKELIEST:
        return margin, where(margin > 0.0, 1.0, 0.0)
    e = exp_negative(margin)
    nearer = 1.0 / (1.0 + e) if kind == PROBABILITIES else -log1p_unit(e)
    other = e * nearer if kind == PROBABILITIES else nearer - abs(margin)
    return where(margin > 0.0, other, nearer), where(margin > 0.0, nearer, other)


@subroutine
def _two_classes(kind: int, z: Floats, top: int, count: int, intercept: Floats, offset: Floats, out: Floats) -> float:
    """Fill `count` rows of `out` from `top`, for each model whose slopes gave a row of `z`. Return NaN or zero."""
    (models, n, columns), nan_sum = out.shape, splat(0.0)
    for k in range(models):
        for i in range(0, count, WIDTH):
            row, left = top + i, count - i
            margin = load(z, k * STRIDE + i, WIDTH) + item(intercept, k)
            if offset.size:
                margin += load(offset, row, left)
            nan_sum += where(first(left), margin * 0.0, 0.0)
            against, event = _both_classes(kind, margin)
            if columns == 1:
                store(out, k * n + row, left, event)
            else:
                store(out, 2 * (k * n + row), 2 * left, zipped(against, event, 0))
                store(out, 2 * (k * n + row) + WIDTH, 2 * left - WIDTH, zipped(against, event, 1))
    return total(nan_sum)


@inner
def _binary_part(
    part: int, parts: Floats, X: Matrix, rows: Rows, model: Vectors, kind: int, work: Floats, out: Floats
) -> None:
    (start, at, size), (coef, intercept, offset) = rows, model
    (begin, end), block, z, nan_sum = span(size, part, parts), block_rows(X), work[part], 0.0
    for top in range(begin, end, block):
        count = min(block, end - top)
        margins(X, None, start + top, count, coef, True, z[0])
        nan_sum += _two_classes(kind, z, at + top, count, intercept, offset, out)
    parts[part, 0] = nan_sum


@kernel
def binary(team: Team, X: Matrix, rows: Rows, model: Vectors, kind: int, work: Floats, out: Floats) -> bool:
    """One model of two classes, whose `coef` is a vector."""
    share(team, _binary_part, (X, rows, model, kind, work, out))
    return summed(team[PARTS], 0) == 0.0


@inner
def _normalise(kind: int, z: Floats, i: int) -> None:
    """The likeliest class is left out of the sum, so that the log of a probability near 1 keeps its digits."""
    peak, others, peaks = highest(z, i), splat(0.0), splat(0.0)
    for k in range(len(z)):
        below = load(z, k * STRIDE + i, WIDTH) - peak
        e = exp_negative(below)
        others, peaks = others + where(below < 0.0, e, 0.0), peaks + where(below < 0.0, 0.0, 1.0)
        store(z, k * STRIDE + i, WIDTH, e if kind == PROBABILITIES else below)
    norm = 1.0 / (peaks + others) if kind == PROBABILITIES else log1p(others + (peaks - 1.0))
    for k in range(len(z)):
        value = load(z, k * STRIDE + i, WIDTH)
        store(z, k * STRIDE + i, WIDTH, value * norm if kind == PROBABILITIES else value - norm)


@subroutine
def _many_classes(kind: int, z: Floats, top: int, count: int, intercept: Floats, out: Floats) -> float:
    """As `_two_classes`, for one model whose classes each gave a row of `z`."""
    nan_sum = splat(0.0)
    for i in range(0, count, WIDTH):
        for k in range(len(z)):
            margin = where(first(count - i), load(z, k * STRIDE + i, WIDTH) + item(intercept, k), 0.0)
            nan_sum += margin * 0.0
            store(z, k * STRIDE + i, WIDTH, margin)
        if kind == LIKELIEST:
            peak, likeliest = highest(z, i), splat(0.0)
            for k in range(len(z) - 1, -1, -1):
                likeliest = where(load(z, k * STRIDE + i, WIDTH) == peak, k, likeliest)
            store(z, i, WIDTH, likeliest)
        elif kind != MARGINS:
            _normalise(kind, z, i)
    for k in range(out.shape[2]):
        for i in range(count):
            out[0, top + i, k] = item(z, k * STRIDE + i)
    return total(nan_sum)


@inner
def _several_part(
    part: int, parts: Floats, X: Matrix, rows: Rows, model: Vectors, kind: int, work: Floats, out: Floats
) -> None:
    (start, at, size), (coef, intercept, offset), softmax = rows, model, len(out) == 1
    (begin, end), block, z, nan_sum = span(size, part, parts), block_rows(X), work[part], 0.0
    for top in range(begin, end, block):
        count = min(block, end - top)
        class_margins(X, None, start + top, count, coef, offset[: offset.size * softmax], at + top, z)
        if softmax:
            nan_sum += _many_classes(kind, z, at + top, count, intercept, out)
        else:
            nan_sum += _two_classes(kind, z, at + top, count, intercept, offset, out)
    parts[part, 0] = nan_sum


@kernel
def several(team: Team, X: Matrix, rows: Rows, model: Vectors, kind: int, work: Floats, out: Floats) -> bool:
    """`coef` has several rows: those of one softmax model, or one for each of several models of two classes."""
    share(team, _several_part, (X, rows, model, kind, work, out))
    return summed(team[PARTS], 0) == 0.0
