"""The loss of each group's labels, given its number of cases.

A group's rows are consecutive, its cases come first, and it has both kinds. X is row-major float64, and is measured
from each group's first row. A row's *miss* is the probability that it would have had the other label.

With one case the likelihood is a softmax. With more, add to the margins a constant under which independent rows would
have about that many cases. The likelihood is then theirs, over the chance that they have just so many. That chance is
a Fourier coefficient of a product over the rows, which at most 32 nodes give to the last digit. So the time is in
proportion to the rows, however many are cases, and nothing overflows.
"""

import math

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from fastlr._kernels import Floats, Matrix, Vectors
from fastlr._kernels.linear import add_scores, counted_move, margins, row_weights
from fastlr._kernels.rows import add_row_totals, block_rows
from fastlr._kernels.scalar import exp_negative, log1p_unit
from fastlr._kernels.vectors import add_scaled, fill
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import (
    HEIGHT,
    WIDTH,
    Lanes,
    first,
    item,
    largest,
    load,
    load_band,
    maximum,
    scratch,
    splat,
    store,
    total,
    where,
)

# The rows of `work`, each with a float for each row of data and a lane to spare.
MARGINS, MOVES, MISSES, BENDS, FLIPS = range(5)
ROUNDING = 1e-14  # values that differ by less than this share are the same
_NEGLECTED = 40.0  # minus the log of the largest term that the Fourier sum leaves out
_NODES = 32  # at most. Their cosines, sines, weights and the two parts of the product each have a stretch of `nodes`.
_SINES, _WEIGHTS, _REAL, _IMAGINARY = range(_NODES, 5 * _NODES, _NODES)
_Group = tuple[int, int, int]  # its first row, its first control, and its end


@inner
def _extremes(values: Floats, begin: int, end: int) -> tuple[float, float]:
    low = high = item(values, begin)
    for i in range(begin + 1, end):
        low, high = min(low, item(values, i)), max(high, item(values, i))
    return low, high


@inner
def _one_case(group: _Group, peak: float, work: Floats) -> float:
    """Find the misses, and return the loss. `peak` is the highest margin."""
    (begin, _, end), z, misses, bends = group, work[MARGINS], work[MISSES], work[BENDS]
    sums = splat(0.0)
    for i in range(begin, end, WIDTH):
        e = exp_negative(where(first(end - i), load(z, i, WIDTH) - peak, 0.0))
        store(misses, i, WIDTH, e)
        sums += where(first(begin + 1 - i), 0.0, where(first(end - i), e, 0.0))
    own, others = item(misses, begin), total(sums)
    for i in range(begin, end, WIDTH):
        miss = where(first(begin + 1 - i), others, load(misses, i, WIDTH)) * (1.0 / (own + others))
        store(misses, i, WIDTH, miss)
        store(bends, i, WIDTH, miss)
    return peak - item(z, begin) + math.log1p(others + (own - 1.0))


@inner
def _leads(z: Floats, group: _Group, i: int, constant: float) -> Lanes:
    margin = where(first(group[2] - i), load(z, i, WIDTH) + constant, 0.0)
    return where(first(group[1] - i), margin, -margin)


@inner
def _balance(group: _Group, constant: float, work: Floats) -> tuple[float, float]:
    """Improve the constant by guarded Newton steps. Return it and the variance of the number of cases under it.

    It leaves in `FLIPS` the misses of independent rows.
    """
    (begin, controls, end), z = group, work[MARGINS]
    lowest, highest = _extremes(z, begin, end)
    low, high, variance = -highest - 50.0, 50.0 - lowest, 0.0
    for _ in range(2000):
        excesses, variances = splat(0.0), splat(0.0)
        for i in range(begin, end, WIDTH):
            lead = _leads(z, group, i, constant)
            e = exp_negative(lead)
            inverse = where(first(end - i), 1.0 / (1.0 + e), 0.0)
            flip = where(lead < 0.0, inverse, e * inverse)
            store(work[FLIPS], i, WIDTH, flip)
            excesses += where(first(controls - i), -flip, flip)
            variances += e * inverse * inverse
        excess, variance = total(excesses), total(variances)
        if not excess * excess > 0.1 + variance:
            break
        low, high = (low, constant) if excess > 0.0 else (constant, high)
        constant -= excess / variance
        constant = constant if low < constant < high else 0.5 * (low + high)
    return constant, variance


@inner
def _place_nodes(group: _Group, variance: float, placed: int, nodes: Floats) -> tuple[int, int]:
    """Return the number of points on the circle, and of those in its upper half that count. `placed` was the last."""
    begin, controls, end = group
    # Bernstein's inequality bounds the chance of a number of cases so far off that the points confuse it with this one.
    reach = 2.0 + _NEGLECTED / 3.0 + math.sqrt(_NEGLECTED * (_NEGLECTED / 9.0 + 2.0 * variance))
    points = max(min(max(controls - begin, end - controls) + 1, int(reach)), 2 * WIDTH - 1) | 1
    count = points // 2 + 1
    if variance > 0.5 * _NEGLECTED:  # the product is under exp(-variance * (1 - cosine))
        count = min(count, _NODES, 2 + int(points * math.acos(1.0 - _NEGLECTED / variance) / (2.0 * math.pi)))
    if points != placed:
        for k in range(_NODES):
            angle = 2.0 * math.pi * k / points
            nodes[k], nodes[_SINES + k] = math.cos(angle), math.sin(angle)
            nodes[_WEIGHTS + k] = (0.0 if 2 * k > points else 2.0 if k else 1.0) / points
    return points, count


@inner
def _flipped(flip: float, sign: float, cosine: Lanes, sine: Lanes) -> tuple[Lanes, Lanes]:
    """The share that a miss has in a row's factor of the product. It is complex."""
    real, imaginary = 1.0 - flip + flip * cosine, flip * sine
    scale = flip / (real * real + imaginary * imaginary)
    return scale * (flip + (1.0 - flip) * cosine), scale * (sign * (1.0 - flip)) * sine


@inner
def _chance(group: _Group, count: int, flips: Floats, nodes: Floats) -> float:
    """The chance that as many independent controls as cases miss. The nodes receive their weighted products."""
    (begin, controls, end), chance = group, 0.0
    for k in range(0, count, WIDTH):
        cosine, sine = load(nodes, k, WIDTH), load(nodes, _SINES + k, WIDTH)
        real, imaginary = load(nodes, _WEIGHTS + k, WIDTH), splat(0.0)
        for i in range(begin, end):
            flip = item(flips, i)
            a, b = 1.0 - flip + flip * cosine, (-flip if i < controls else flip) * sine
            real, imaginary = real * a - imaginary * b, real * b + imaginary * a
        store(nodes, _REAL + k, WIDTH, real)
        store(nodes, _IMAGINARY + k, WIDTH, imaginary)
        chance += total(real)
    return chance


@inner
def _add_nodes(
    X: Floats, group: _Group, k: int, chance: float, nodes: Floats, work: Floats, sums: Floats, products: Floats
) -> None:
    """Add the terms of a lane of nodes to the misses, the bends and any `products`."""
    (begin, controls, end), flips, p = group, work[FLIPS], X.shape[1] if products.size else 0
    cosine, sine, half = load(nodes, k, WIDTH), load(nodes, _SINES + k, WIDTH), sums.size // 2
    real, imaginary = load(nodes, _REAL + k, WIDTH) / chance, load(nodes, _IMAGINARY + k, WIDTH) / chance
    fill(sums, 0.0)
    for i in range(begin, end if p else 0):
        sign = -1.0 if i < controls else 1.0
        a, b = _flipped(item(flips, i), sign, cosine, sine)
        for j in range(p):
            x, at = sign * item(X, i * p + j), j * WIDTH
            store(sums, at, WIDTH, load(sums, at, WIDTH) + x * a)
            store(sums, half + at, WIDTH, load(sums, half + at, WIDTH) + x * b)
    for i in range(begin, end):
        sign = -1.0 if i < controls else 1.0
        a, b = _flipped(item(flips, i), sign, cosine, sine)
        c, d = real * a - imaginary * b, real * b + imaginary * a
        work[MISSES, uint64(i)] += total(c)
        work[BENDS, uint64(i)] += total(c * (1.0 - a) + d * b)
        for j in range(0, p, HEIGHT):
            band = load_band(sums, j * WIDTH, WIDTH, WIDTH, HEIGHT) * (sign * c)
            band -= load_band(sums, half + j * WIDTH, WIDTH, WIDTH, HEIGHT) * (sign * d)
            add_row_totals(band, HEIGHT, products, i * products.shape[1] + j)


@inner
def _independent_loss(group: _Group, constant: float, work: Floats) -> float:
    (begin, _, end), loss = group, splat(0.0)
    for i in range(begin, end, WIDTH):
        lead = _leads(work[MARGINS], group, i, constant)
        loss += where(first(end - i), maximum(-lead, 0.0) + log1p_unit(exp_negative(lead)), 0.0)
    return total(loss)


@inner
def _complete_products(X: Floats, group: _Group, weight: float, work: Floats, products: Floats) -> None:
    """Add each row's own term to its products, and take away its share in the square of the group's gradient."""
    (begin, controls, end), p, stride = group, X.shape[1], products.shape[1]
    for j in range(0, p, WIDTH):
        gradient = splat(0.0)
        for i in range(begin, end):
            miss = item(work[MISSES], i)
            gradient += (-miss if i < controls else miss) * load(X, i * p + j, p - j)
        for i in range(begin, end):
            miss, at = item(work[MISSES], i), i * stride + j
            own = item(work[BENDS], i) * load(X, i * p + j, p - j) - (-miss if i < controls else miss) * gradient
            store(products, at, WIDTH, weight * (load(products, at, WIDTH) + own))


@inner
def _setback(group: _Group, constant: float, work: Floats) -> float:
    """The most that a control gained on a case. The margins and moves become leads and gains over the other kind."""
    (begin, controls, end), z, moves = group, work[MARGINS], work[MOVES]
    setback = _extremes(moves, controls, end)[1] - _extremes(moves, begin, controls)[0]
    moved, weight = 0.0, 0.0  # a row that is certain has no say in how far the group as a whole has moved
    for i in range(begin, end):
        doubt = abs(item(work[MISSES], i) * (1.0 - item(work[MISSES], i))) + 1e-300
        moved, weight = moved + doubt * item(moves, i), weight + doubt
    for i in range(begin, end):
        side = 2.0 if i < controls else -2.0
        z[uint64(i)], moves[uint64(i)] = side * (item(z, i) + constant), side * (item(moves, i) - moved / weight)
    return setback


@kernel
def evaluate(
    X: Floats, rows: Vectors, model: Vectors, out: Vectors, work: Floats, sums: Floats
) -> tuple[float, float, float]:
    """Return the loss, movement and setback of whole groups, as `binary.sweep` does.

    The tuples are `(y, weights, offset)`, `(theta, step)` and `(gradient, curvature, products)`. The Hessian is
    `X.T @ products`, which must be zeros, with its rows padded to whole lanes. `sums` is work space of 16 such rows.
    """
    (y, weights, offset), (theta, step), (gradient, curvature, products) = rows, model, out
    n, block, z, misses, nodes = y.size, block_rows(X), work[MARGINS], work[MISSES], scratch()
    for which in range(2 if step.size else 1):
        for top in range(0, n, block):
            margins(X, None, top, min(block, n - top), step if which else theta, False, work[which, top:])
    add_scaled(1.0, offset, 0, z, 0, offset.size)
    loss, setback, end, points = 0.0, 0.0, 0, 0
    while end < n:
        begin = controls = end
        while controls < n and item(y, controls) == 1.0:
            controls += 1
        end = controls + 1
        while end < n and item(y, end) == 0.0:
            end += 1
        group, weight = (begin, controls, end), item(weights, begin) if weights.size else 1.0
        weakest, strongest = _extremes(z, begin, controls)[0], _extremes(z, controls, end)[1]
        constant = -0.5 * (weakest + strongest)
        if controls == begin + 1:
            loss += weight * _one_case(group, max(weakest, strongest), work)
        else:
            constant, variance = _balance(group, constant, work)
            if not variance < math.inf:
                return math.nan, 0.0, 0.0
            points, count = _place_nodes(group, variance, points, nodes)
            chance = _chance(group, count, work[FLIPS], nodes)
            loss += (
                weight * (_independent_loss(group, constant, work) + math.log(chance)) if chance > 1e-9 else math.inf
            )
            for i in range(begin, end, WIDTH):
                store(misses, i, WIDTH, 0.0)
                store(work[BENDS], i, WIDTH, 0.0)
            for k in range(0, count, WIDTH):
                _add_nodes(X, group, k, chance, nodes, work, sums, products)
        if products.size:
            _complete_products(X, group, weight, work, products)
        if step.size:
            setback = max(setback, _setback(group, constant, work))
    movement, residuals = splat(0.0), scratch()
    for top in range(0, n, block):
        count = min(block, n - top)
        for i in range(top, top + count, WIDTH):
            weight, miss = row_weights(weights, i, n - i), load(misses, i, n - i)
            store(residuals, i - top, WIDTH, weight * where(load(y, i, n - i) == 1.0, -miss, miss))
            if curvature.size:
                store(curvature, i, n - i, weight * maximum(miss * (1.0 - miss), 0.0))
            if step.size:
                movement = maximum(abs(counted_move(load(z, i, n - i), load(work[MOVES], i, n - i))), movement)
        if gradient.size:
            add_scores(X, None, top, count, residuals, gradient)
    return 0.0 if loss < 0.0 else loss, largest(movement), setback


@kernel
def differences(X: Matrix, rows: NDArray[np.intp], y: Floats, out: Floats) -> None:
    """Copy these rows of a dense X, each less the first of its group. A difference that is mere rounding becomes 0."""
    base = 0
    for i in range(rows.size):
        if i == 0 or y[i] > y[i - 1]:
            base = rows[i]
        for j in range(X.shape[1]):
            level = X[uint64(base), uint64(j)]
            change = X[uint64(rows[i]), uint64(j)] - level
            out[uint64(i), uint64(j)] = 0.0 if abs(change) < ROUNDING * abs(level) else change
