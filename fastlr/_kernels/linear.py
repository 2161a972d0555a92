"""Margins and gradient sums for a block of rows. The parameters are `p` slopes and then an intercept, if any."""

from fastlr._kernels import Floats, Matrix
from fastlr._kernels.rows import PLAIN, add, columns, dot
from fastlr._machine.jit import inner
from fastlr._machine.lanes import WIDTH, Lanes, first, item, load, maximum, splat, store, total, where

_CERTAIN = 15.0  # a margin beyond which a row has next to no loss left


@inner
def margins(
    X: Matrix, shift: Floats | None, start: int, count: int, theta: Floats, last_use: bool, out: Floats
) -> None:
    """`out = block @ slopes + intercept`. `last_use` says that no scores follow."""
    p = columns(X)
    intercept = item(theta, p) if theta.size > p else 0.0
    for i in range(0, count, WIDTH):
        store(out, i, WIDTH, intercept)
    dot(X, shift, start, count, theta, last_use, out)


@inner
def add_scores(X: Matrix, shift: Floats | None, start: int, count: int, residuals: Floats, out: Floats) -> None:
    """`out += residuals @ [block, 1]`."""
    add_sums(X, shift, start, count, residuals, PLAIN, out)


@inner
def add_sums(X: Matrix, shift: Floats | None, start: int, count: int, factors: Floats, form: int, out: Floats) -> None:
    """`out += factors @ [block, 1]`, with the block's values `PLAIN`, `ABSOLUTE` or `SQUARED`."""
    add(X, shift, start, count, factors, form, out)
    p = columns(X)
    if out.size > p:
        sums = splat(0.0)
        for i in range(0, count, WIDTH):
            sums += load(factors, i, WIDTH)
        out[p] += total(sums)


@inner
def row_weights(weights: Floats, at: int, count: int) -> Lanes:
    """The weights of up to `count` rows: ones if there are none, and zero in the padding."""
    return load(weights, at, count) if weights.size else where(first(count), 1.0, 0.0)


@inner
def counted_move(lead: Lanes, move: Lanes) -> Lanes:
    """Measure a `move` that brought a margin to `lead`. Both are positive in the direction of the row's label.

    Far from zero the unit grows, as rounding does. A row that was certain may move any distance, as an outlier must:
    that counts as 1 at most, unless it lands on the wrong side.
    """
    before = lead - move
    unit = 1.0 / (1.0 + 0.02 * abs(before))
    move, least = move * unit, -maximum(-lead * unit, 1.0)
    return where(before > _CERTAIN, maximum(least, -maximum(-1.0, -move)), move)
