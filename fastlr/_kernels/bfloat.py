"""The two-class pass on a bfloat16 copy of dense X, which has three digits and a quarter of float64's bytes.

A row of the copy is `half` words, typed as float32. Word `j` has column `j` in its high 16 bits, and column `half + j`
in its low ones. X has at least `half` columns. Zeros pad the copy to whole vectors of words, and whole lanes of rows.
"""

from typing import Any

import numpy as np
from numba import uint64

from fastlr._kernels import Floats, Matrix, Vectors
from fastlr._kernels.binary import block_loss
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import (
    SINGLES,
    WIDTH,
    bfloats,
    folded,
    largest,
    load,
    load_singles,
    multiply_add,
    prefetch,
    scratch,
    splat,
    splat_singles,
    store,
    store_singles,
    total,
    where,
)

_BAND = 4  # rows whose sums stay in registers
_NEGLIGIBLE = 1e-25  # a smaller factor could give subnormal products, which are very slow on some processors


@inner
def _rounded(X: Matrix, shift: Floats, i: int, j: int) -> Any:
    return (np.float32(X[uint64(i), uint64(j)] - shift[uint64(j)]).view(np.uint32) + 0x8000) >> 16


@kernel
def pack(X: Matrix, shift: Floats, start: int, out: Any) -> None:
    """Copy the rows of `X - shift` from `start`. `out` views the copy as unsigned integers."""
    half = out.shape[1]
    for i in range(len(out)):
        for j in range(half):
            out[i, j] = _rounded(X, shift, start + i, j) << 16
        for j in range(X.shape[1] - half):
            out[i, j] |= _rounded(X, shift, start + i, half + j)


@inner
def _dot(X: Any, at: int, high: Any, low: Any, sums: Any) -> Any:
    x = load_singles(X, at)
    prefetch(X, at + WIDTH * X.shape[1])
    return multiply_add(bfloats(x, False), high, multiply_add(bfloats(x, True), low, sums))


@inner
def _margins(X: Any, top: int, theta: Any, out: Floats) -> None:
    """Find the margins of one lane of rows. `theta` is float32, with the intercept after the padding."""
    half = X.shape[1]
    for i in range(0, WIDTH, _BAND):
        a = b = c = d = splat_singles(0.0)
        for j in range(0, half, SINGLES):
            at, high, low = (top + i) * half + j, load_singles(theta, j), load_singles(theta, half + j)
            a, b = _dot(X, at, high, low, a), _dot(X, at + half, high, low, b)
            c, d = _dot(X, at + 2 * half, high, low, c), _dot(X, at + 3 * half, high, low, d)
        for k, sums in enumerate((a, b, c, d)):
            out[i + k] = total(folded(sums)) + theta[2 * half]


@inner
def _add(X: Any, top: int, factors: Floats, squared: bool, out: Any) -> None:
    """Add one lane of rows, or their squares, times their factors."""
    half, zero, given = X.shape[1], splat_singles(0.0), load(factors, 0, WIDTH)
    store(factors, 0, WIDTH, where(abs(given) < _NEGLIGIBLE, 0.0, given))
    for i in range(0, WIDTH, _BAND):
        f = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        for j in range(0, half, SINGLES):
            highs, lows = load_singles(out, j), load_singles(out, half + j)
            for k in range(_BAND):
                x, factor = load_singles(X, (top + i + k) * half + j), splat_singles(f[k])
                high, low = bfloats(x, False), bfloats(x, True)
                highs = multiply_add(multiply_add(high, high, zero) if squared else high, factor, highs)
                lows = multiply_add(multiply_add(low, low, zero) if squared else low, factor, lows)
            store_singles(out, j, highs)
            store_singles(out, half + j, lows)
    out[2 * half] += total(given)


@kernel
def sweep(X: Any, start: int, rows: Vectors, model: Any, margins: Floats, sums: Any) -> tuple[float, float]:
    """Return the loss and movement of the rows from `start`, and write their margins, without the offset.

    `rows` and `model` are as in `binary.sweep`, except that the step is the second row of `model`, if there is one.
    The rows of `sums` take the gradient, and then, if there are three, the columns' curvature-weighted moments.
    """
    z, exps, moves, curvatures = scratch(), scratch(), scratch(), scratch()
    loss, extremes, wanted = 0.0, (splat(0.0), splat(0.0), splat(0.0)), (len(model) > 1, True)
    for top in range(0, margins.size, WIDTH):
        count = min(WIDTH, margins.size - top)
        for k in range(len(model)):
            _margins(X, start + top, model[k], moves if k else z)
        store(margins, top, count, load(z, 0, WIDTH))
        store(curvatures, 0, WIDTH, 0.0)
        these = rows[0][top : top + count], rows[1][top : top + count], rows[2][top : top + count]
        found, extremes = block_loss(0, count, these, wanted, (z, exps, moves), curvatures, extremes)
        loss += found
        for k in range(len(sums)):
            _add(X, start + top, curvatures if k else z, k == 2, sums[k])
    return loss, largest(extremes[0])
