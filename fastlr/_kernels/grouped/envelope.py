"""Cholesky's method for a symmetric matrix that is held as an envelope, outside which its factor is zero too.

Row `i` is held from column `firsts[i]` to the diagonal, and its entry in column `j` is at `bases[i] + j`.
"""

import math

from fastlr._kernels import Floats
from fastlr._kernels.grouped import Places
from fastlr._kernels.vectors import add_scaled, dot
from fastlr._machine.jit import kernel
from fastlr._machine.lanes import WIDTH, item, load, store


@kernel
def factorise(begin: int, end: int, firsts: Places, bases: Places, least: Floats, matrix: Floats) -> None:
    """Replace some rows by those of the lower factor. Rounding may not take a pivot below its `least`."""
    for i in range(begin, end):
        for j in range(firsts[i], i + 1):
            low = max(firsts[i], firsts[j])
            left = matrix[bases[i] + j] - dot(matrix, bases[i] + low, matrix, bases[j] + low, j - low)
            matrix[bases[i] + j] = left / matrix[bases[j] + j] if j < i else math.sqrt(max(left, least[i]))


@kernel
def solve(firsts: Places, bases: Places, factor: Floats, lanes: Floats) -> None:
    """Solve in place for eight right-hand sides, with shape `(rows, WIDTH)`."""
    for i in range(firsts.size):
        even, odd = load(lanes, WIDTH * i, WIDTH), 0.0 * load(lanes, WIDTH * i, WIDTH)
        for j in range(firsts[i], i):
            even, odd = odd, even - item(factor, bases[i] + j) * load(lanes, WIDTH * j, WIDTH)
        store(lanes, WIDTH * i, WIDTH, (even + odd) / item(factor, bases[i] + i))
    for i in range(firsts.size - 1, -1, -1):
        solved = load(lanes, WIDTH * i, WIDTH) / item(factor, bases[i] + i)
        store(lanes, WIDTH * i, WIDTH, solved)
        for j in range(firsts[i], i):
            store(lanes, WIDTH * j, WIDTH, load(lanes, WIDTH * j, WIDTH) - item(factor, bases[i] + j) * solved)


@kernel
def invert(begin: int, end: int, firsts: Places, bases: Places, factor: Floats, out: Floats) -> None:
    """Find some rows of the inverse, within the envelope. `out` starts at zero, and the last rows must come first.

    The inverse is the derivative of the log determinant, so this is `factorise` differentiated in reverse.
    """
    for i in range(end - 1, begin - 1, -1):
        out[bases[i] + i] += 1.0 / factor[bases[i] + i]
        for j in range(i, firsts[i] - 1, -1):
            low, found = max(firsts[i], firsts[j]), out[bases[i] + j] / factor[bases[j] + j]
            add_scaled(-found, factor, bases[j] + low, out, bases[i] + low, j - low)
            if j < i:
                add_scaled(-found, factor, bases[i] + low, out, bases[j] + low, j - low + 1)
            out[bases[i] + j] = found
