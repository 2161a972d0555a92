"""Margins and probabilities for new rows. Each kernel returns whether every margin was finite.

A `model` is `(coef, intercept, offset)`. X may be a piece of the data, so `rows` says which rows of `out` to fill.
`work` has shape `(parts, rows of coef, STRIDE)`.
"""

from fastlr._kernels import Floats, Matrix, Vectors
from fastlr._kernels.classes import class_margins
from fastlr._kernels.linear import margins
from fastlr._kernels.multinomial import highest, log1p
from fastlr._kernels.parts import span, summed
from fastlr._kernels.rows import block_rows
from fastlr._kernels.scalar import exp_negative, log1p_unit
from fastlr._machine.board import PARTS, Team, share
from fastlr._machine.jit import chosen_by_type, inner, kernel
from fastlr._machine.lanes import STRIDE, WIDTH, Lanes, first, item, load, splat, store, total, where, zipped

MARGINS, LIKELIEST, PROBABILITIES, LOG_PROBABILITIES = range(4)

Rows = tuple[int, int, int]  # where they start in X, where they start in `out`, and their number


def _one_model(X: Matrix, start: int, count: int, coef: Floats, z: Floats) -> None:
    margins(X, None, start, count, coef, True, z[0])


def _several_models(X: Matrix, start: int, count: int, coef: Floats, z: Floats) -> None:
    class_margins(X, None, start, count, coef, z[0, :0], 0, z)


@chosen_by_type(lambda X, start, count, coef, z: _one_model if coef.ndim == 1 else _several_models)
def _slopes(X: Matrix, start: int, count: int, coef: Floats, z: Floats) -> None:
    """`z = coef @ block.T`."""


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


@inner
def _binary_part(
    part: int, parts: Floats, X: Matrix, rows: Rows, model: Vectors, kind: int, work: Floats, out: Floats
) -> None:
    (start, at, size), (coef, intercept, offset), (models, n, columns) = rows, model, out.shape
    (begin, end), block, z, nan_sum = span(size, part, parts), block_rows(X), work[part], splat(0.0)
    for top in range(begin, end, block):
        count = min(block, end - top)
        _slopes(X, start + top, count, coef, z)
        for k in range(models):
            for i in range(0, count, WIDTH):
                row, left = at + top + i, count - i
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
    parts[part, 0] = total(nan_sum)


@kernel
def binary(team: Team, X: Matrix, rows: Rows, model: Vectors, kind: int, work: Floats, out: Floats) -> bool:
    """`coef` is a vector, or has a row for each model. `out` has shape (models, rows, 2), or 1 for the event alone."""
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


@inner
def _softmax_part(
    part: int, parts: Floats, X: Matrix, rows: Rows, model: Vectors, kind: int, work: Floats, out: Floats
) -> None:
    (start, at, size), (coef, intercept, offset) = rows, model
    (begin, end), block, z, nan_sum = span(size, part, parts), block_rows(X), work[part], splat(0.0)
    for top in range(begin, end, block):
        count = min(block, end - top)
        class_margins(X, None, start + top, count, coef, offset, at + top, z)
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
        for k in range(out.shape[1]):
            for i in range(count):
                out[at + top + i, k] = item(z, k * STRIDE + i)
    parts[part, 0] = total(nan_sum)


@kernel
def softmax(team: Team, X: Matrix, rows: Rows, model: Vectors, kind: int, work: Floats, out: Floats) -> bool:
    share(team, _softmax_part, (X, rows, model, kind, work, out))
    return summed(team[PARTS], 0) == 0.0
