"""The softmax loss from margins that matrix products have made. The lanes run along a row's classes.

Arrays have a row for each row of data, and are padded beyond the classes to whole lanes.
"""

import math
from typing import Any

from fastlr._kernels import Floats
from fastlr._kernels.scalar import exp_negative, short_exp_negative
from fastlr._kernels.truncated.padded import add_row, add_squared_row, dot_rows
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import (
    SINGLES,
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

_GOLDEN, _SILVER = 0.6180339887498949, 0.4142135623730951  # whose multiples spread evenly, and independently
_MOST_STRETCH = 0.25

# For each row: the number of its classes that were kept, those classes with its own first, and their shares of its
# weight. See `sample_classes`.
Kept = tuple[Any, Any, Any]


@kernel
def to_residuals(z: Floats, classes: int, y: Floats, weights: Floats, offset: Floats) -> float:
    """Replace the margins `z` by the derivatives of each row's weighted loss, and return the sum of those losses."""
    loss, stride, short = 0.0, z.shape[1], z.itemsize == 4
    least = 1e-20 if short else 1e-200  # smaller residuals would slow the products, as subnormal numbers
    for i in range(y.size):
        at, own, peaks = i * stride, int(y[i]), splat(-math.inf)
        for k in range(0, classes, WIDTH):
            margins = load(z, at + k, WIDTH)
            if offset.size:
                margins += load(offset, i * classes + k, classes - k)
                store(z, at + k, WIDTH, margins)
            peaks = maximum(where(first(classes - k), margins, -math.inf), peaks)
        # The other classes are summed apart from the row's own, so that a tiny loss keeps its digits.
        peak, mine, sums = largest(peaks), item(z, at + own), splat(0.0)
        for k in range(0, stride, WIDTH):
            below = load(z, at + k, WIDTH) - peak
            e = short_exp_negative(below) if short else exp_negative(below)
            e = where(first(own - k), e, where(first(own - k + 1), 0.0, e))
            e = where(first(classes - k), where(e < least, 0.0, e), 0.0)
            store(z, at + k, WIDTH, e)
            sums += e
        others, e_own = total(sums), 1.0 if mine == peak else math.exp(mine - peak)
        loss += weights[i] * (peak - mine + math.log1p(others + (e_own - 1.0)))
        scale = weights[i] / (others + e_own)
        for k in range(0, classes, WIDTH):
            store(z, at + k, WIDTH, scale * load(z, at + k, WIDTH))
        z[i, own] = -scale * others
    return loss


@kernel
def sample_classes(
    residuals: Floats, rows: tuple[Floats, Floats, Floats], draws: int, boost: float, start: int, kept: Kept
) -> None:
    """Choose a few classes to carry each row's curvature. The rows are those from `start` in `kept`.

    `rows` holds y, the weights and the floors. A row's threshold is its rivals' probability over the number of `draws`,
    or its floor if that is more, stretched a little. A class that is over it is kept as it is. The others are drawn in
    proportion to their probabilities, and given the threshold. Then the share `boost` of every rival's goes to the
    row's own class.
    """
    (y, weights, floors), (counts, classes, shares) = rows, kept
    stride, scale = residuals.shape[1], 1.0 - boost
    for i in range(y.size):
        row, own, count = start + i, int(y[i]), 1
        rivals = -item(residuals, i * stride + own)
        # Even chances are drawn at even intervals. Were those the same in every row, a pattern could hide between them.
        stretch = 1.0 + _MOST_STRETCH * (row * _SILVER - math.floor(row * _SILVER))
        threshold = stretch * max(rivals / draws, floors[i] * weights[i])
        drawn = threshold * (row * _GOLDEN - math.floor(row * _GOLDEN))
        classes[row, 0], shares[row, 0] = own, max(weights[i] - scale * rivals, 0.0)
        for top in range(0, stride, WIDTH):
            together = total(maximum(load(residuals, i * stride + top, WIDTH), 0.0))
            if drawn + together < threshold:
                drawn += together
                continue
            for k in range(top, top + WIDTH):
                share = max(item(residuals, i * stride + k), 0.0)
                drawn += share if share < threshold else 0.0
                if (share >= threshold or drawn >= threshold) and share > 0.0 and count < classes.shape[1]:
                    drawn -= threshold if share < threshold else 0.0
                    classes[row, count], shares[row, count] = k, scale * max(share, threshold)
                    count += 1
        counts[row] = count


@inner
def _rivals_share(shares: Any, row: int, count: int) -> float:
    result = 0.0
    for slot in range(1, count):
        result += shares[row, slot]
    return result


@kernel
def sampled_product(X: Floats, kept: Kept, begin: int, end: int, vector: Floats, out: Floats) -> float:
    """Add the Hessian of these rows, times a `vector` with a row for each class, to `out`.

    Return the most that the vector changes a probability, to first order.
    """
    (counts, classes, shares), moves, change = kept, scratch(), 0.0
    for i in range(begin, end):
        count = counts[i]
        if count < 2:
            continue
        for at in range(0, X.shape[1], SINGLES):
            prefetch(X, (i + 1) * X.shape[1] + at)
        own, mean = dot_rows(X, i, vector, classes[i, 0]), 0.0
        weight = shares[i, 0] + _rivals_share(shares, i, count)
        moves[0] = 0.0
        for slot in range(1, count):
            moves[slot] = dot_rows(X, i, vector, classes[i, slot]) - own
            mean += shares[i, slot] * moves[slot]
        mean, most = mean / weight, 0.0
        for slot in range(count):
            factor = shares[i, slot] * (moves[slot] - mean)
            add_row(factor, X, i, out, classes[i, slot])
            most = max(most, abs(factor))
        change = max(change, most / weight)
    return change


@kernel
def sampled_moments(X: Floats, kept: Kept, begin: int, end: int, out: Floats) -> None:
    """For each class, add the sums of these rows and of their squares under its curvature to two rows of `out`."""
    counts, classes, shares = kept
    for i in range(begin, end):
        rivals = _rivals_share(shares, i, counts[i])
        for slot in range(counts[i] if counts[i] > 1 else 0):
            share, weight = shares[i, slot], shares[i, 0] + rivals
            curvature = share * (weight - share if slot else rivals) / weight
            add_row(curvature, X, i, out, 2 * classes[i, slot])
            add_squared_row(curvature, X, i, out, 2 * classes[i, slot] + 1)
