"""Margins and probabilities for new rows."""

from fastlr._board import Team, share
from fastlr._jit import inner, kernel
from fastlr._kernels import Floats, Matrix, Vectors
from fastlr._kernels.classes import class_margins
from fastlr._kernels.multinomial import highest, log1p
from fastlr._kernels.parts import span, summed
from fastlr._kernels.rows import block_rows
from fastlr._kernels.scalar import exp_negative
from fastlr._lanes import STRIDE, WIDTH, first, item, load, splat, store, total, where

MARGINS, PROBABILITIES, LOG_PROBABILITIES = range(3)


@inner
def _predict_part(
    part: int, room: Floats, X: Matrix, start: int, model: Vectors, kind: int, work: Floats, out: Floats
) -> None:
    (coef, intercept, offset), (rows, classes), z = model, out.shape, work[part]
    reference, block, poison = classes - coef.shape[0], block_rows(X), splat(0.0)
    begin, end = span(rows, part, room)
    for top in range(begin, end, block):
        count = min(block, end - top)
        class_margins(X, None, start + top, count, coef, offset, top, z[reference:])
        for i in range(0, count, WIDTH):
            store(z, i, WIDTH * reference, 0.0)
            for k in range(reference, classes):
                margin = load(z, k * STRIDE + i, WIDTH) + item(intercept, k - reference)
                poison += where(first(count - i), margin * 0.0, 0.0)
                store(z, k * STRIDE + i, WIDTH, where(first(count - i), margin, 0.0))
            if kind == MARGINS:
                continue
            # The likeliest class is left out of the sum, so that the log of a probability near 1 keeps its digits.
            peak, others, peaks = highest(z, i), splat(0.0), splat(0.0)
            for k in range(classes):
                below = load(z, k * STRIDE + i, WIDTH) - peak
                e = exp_negative(below)
                others, peaks = others + where(below < 0.0, e, 0.0), peaks + where(below < 0.0, 0.0, 1.0)
                store(z, k * STRIDE + i, WIDTH, e if kind == PROBABILITIES else below)
            norm = 1.0 / (peaks + others) if kind == PROBABILITIES else log1p(others + (peaks - 1.0))
            for k in range(classes):
                value = load(z, k * STRIDE + i, WIDTH)
                store(z, k * STRIDE + i, WIDTH, value * norm if kind == PROBABILITIES else value - norm)
        for k in range(classes):
            for i in range(count):
                out[top + i, k] = item(z, k * STRIDE + i)
    room[part, 0] = total(poison)


@kernel
def predict(team: Team, X: Matrix, start: int, model: Vectors, kind: int, work: Floats, out: Floats) -> bool:
    """Fill `out`, a row for each row of X from `start`, and return whether every margin was finite.

    The `model` is `(coef, intercept, offset)`. With one row of `coef` and two columns of `out`, the first class has a
    margin of zero. `work` has, for each part, `STRIDE` floats for each column of `out`.
    """
    share(team, _predict_part, (X, start, model, kind, work, out))
    return summed(team[2], 0) == 0.0
