"""The leverages and whitened scores of a block of rows of two classes."""

from fastlr._kernels import Floats, Vectors
from fastlr._kernels.scalar import exp_negative
from fastlr._machine.jit import kernel
from fastlr._machine.lanes import SCRATCH, WIDTH, item, load, root, scratch, splat, store, where

FULL_LEVERAGE = 1 - 1e-8  # a row with more has a parameter to itself, and only rounding for a residual
TOGETHER = 4  # columns of the factor, whose sums stay in the registers


@kernel
def left_out(
    tile: Floats, stride: int, theta: Floats, lower: Floats, rows: Vectors, out: Vectors, scores: Floats
) -> None:
    """Find each row's leverage, and its score as it would be if its observation were left out.

    The block's columns begin at the start of `tile`, `stride` apart, and are padded to whole lanes. `lower` is a lower
    triangular root of the covariance, padded with zeros to a multiple of `TOGETHER` columns. `rows` is y, the weights,
    the size of each row's observation and the offset. `out` receives the leverages and the scores' squared lengths, and
    `scores`, unless it is empty, their whitened values. It has a row for each column of `lower`, in whole lanes.
    """
    (y, weights, sizes, offset), (leverages, lengths), (width, rank) = rows, out, lower.shape
    squares, factors, length = scratch(), scratch(), scores.shape[1]
    for top in range(0, y.size, SCRATCH):
        count = min(SCRATCH, y.size - top)
        for i in range(0, count, WIDTH):
            summed = splat(0.0)
            for k in range(0, rank, TOGETHER):
                a = b = c = d = splat(0.0)
                for j in range(k, width):
                    x, at = load(tile, j * stride + top + i, WIDTH), j * rank + k
                    a += x * item(lower, at)
                    b += x * item(lower, at + 1)
                    c += x * item(lower, at + 2)
                    d += x * item(lower, at + 3)
                summed += (a * a + b * b) + (c * c + d * d)
                if length:
                    store(scores, k * length + top + i, WIDTH, a)
                    store(scores, (k + 1) * length + top + i, WIDTH, b)
                    store(scores, (k + 2) * length + top + i, WIDTH, c)
                    store(scores, (k + 3) * length + top + i, WIDTH, d)
            store(squares, i, WIDTH, summed)
            store(factors, i, WIDTH, load(offset, top + i, count - i) if offset.size else splat(0.0))
        for j in range(width):
            for i in range(0, count, WIDTH):
                store(
                    factors,
                    i,
                    WIDTH,
                    load(factors, i, WIDTH) + load(tile, j * stride + top + i, WIDTH) * item(theta, j),
                )
        for i in range(0, count, WIDTH):
            margin, label, size = load(factors, i, WIDTH), load(y, top + i, count - i), load(sizes, top + i, count - i)
            e = exp_negative(margin)
            likelier = 1.0 / (1.0 + e)
            other, square = e * likelier, load(squares, i, WIDTH)
            residual = where(margin >= 0.0, (1.0 - label) - other, other - label)
            leverage = size * likelier * other * square
            factor = residual * root(size * load(weights, top + i, count - i)) / (1.0 - leverage)
            factor = where(leverage < FULL_LEVERAGE, factor, 0.0)
            store(factors, i, WIDTH, factor)
            store(leverages, top + i, count - i, leverage)
            store(lengths, top + i, count - i, factor * factor * square)
        for k in range(rank if length else 0):
            for i in range(0, count, WIDTH):
                at = k * length + top + i
                store(scores, at, WIDTH, load(scores, at, WIDTH) * load(factors, i, WIDTH))
