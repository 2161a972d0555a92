"""A linear model's two products, for a block of rows. Its parameters are `p` slopes and then an intercept, if any."""

from fastlr._kernels import Floats, Matrix
from fastlr._kernels.rows import add, columns, dot
from fastlr._machine.jit import inner
from fastlr._machine.lanes import WIDTH, Lanes, first, item, load, splat, store, total, where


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
    add(X, shift, start, count, residuals, False, out)
    p = columns(X)
    if out.size > p:
        sums = splat(0.0)
        for i in range(0, count, WIDTH):
            sums += load(residuals, i, WIDTH)
        out[p] += total(sums)


@inner
def row_weights(weights: Floats, at: int, count: int) -> Lanes:
    """The weights of up to `count` rows: ones if there are none, and zero in the padding."""
    return load(weights, at, count) if weights.size else where(first(count), 1.0, 0.0)


@inner
def leeway(margin: Lanes) -> Lanes:
    """The unit in which a margin's movement counts: 1 where it can matter, and more far out, where rounding does."""
    return 1.0 + 0.02 * abs(margin)
