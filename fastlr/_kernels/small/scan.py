"""Preparing a scan's columns for their fits. Each column is a row of `block`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels import Floats
from fastlr._kernels.centring import centre_columns
from fastlr._kernels.linear import add_scores, margins, row_weights
from fastlr._kernels.small import newton
from fastlr._kernels.vectors import copy, fill, short_dot
from fastlr._machine.addresses import element
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import SCRATCH, WIDTH, largest, load, maximum, scratch, splat, store, total, where

_FARTHEST = 2.0  # the most that a start may move a margin through the scanned column
_FLOAT, _SIGNED = ord("f"), ord("i")

Stored = tuple[int, int, int]  # a contiguous array's address, the `ord` of its dtype's kind, and its item size


@inner
def _value(data: Stored, at: int) -> float:
    """An element of an array of any real type, so that one machine code serves them all."""
    address, kind, size = data
    if kind == _FLOAT:
        return element(address, np.float64, at) if size == 8 else element(address, np.float32, at)
    if size == 8:
        return element(address, np.int64, at) if kind == _SIGNED else element(address, np.uint64, at)
    if size == 4:
        return element(address, np.int32, at) if kind == _SIGNED else element(address, np.uint32, at)
    if size == 2:
        return element(address, np.int16, at) if kind == _SIGNED else element(address, np.uint16, at)
    return element(address, np.int8, at) if kind == _SIGNED else element(address, np.uint8, at)


@kernel
def spread_rows(data: Stored, indices: NDArray[Any], indptr: NDArray[Any], first: int, block: Floats) -> None:
    """Add to the block the columns from `first` of a CSR matrix with sorted indices."""
    for row in range(block.shape[1]):
        at, beyond = indptr[row] + 0, indptr[row + 1] + 0
        while at < beyond:
            middle = (at + beyond) // 2
            at, beyond = (middle + 1, beyond) if indices[middle] < first else (at, middle)
        while at < indptr[row + 1] and indices[at] < first + len(block):
            block[indices[at] - first, row] += _value(data, at)
            at += 1


@inner
def _inspect(g: Floats, y: Floats, weights: Floats, own_weights: Floats) -> tuple[bool, bool]:
    """Turn NaN into zero without weight. Return whether any row has weight, and whether `g` alone separates."""
    top_event = top_other = under_event = under_other = splat(-math.inf)
    for i in range(0, g.size, WIDTH):
        x, weight = load(g, i, g.size - i), row_weights(weights, i, g.size - i)
        if own_weights.size:
            x, weight = where(x == x, x, 0.0), where(x == x, weight, 0.0)
            store(g, i, g.size - i, x)
            store(own_weights, i, g.size - i, weight)
        event = weight * load(y, i, g.size - i)
        top_event = maximum(where(event > 0.0, x, -math.inf), top_event)
        under_event = maximum(where(event > 0.0, -x, -math.inf), under_event)
        top_other = maximum(where(event < weight, x, -math.inf), top_other)
        under_other = maximum(where(event < weight, -x, -math.inf), under_other)
    events, others = (-largest(under_event), largest(top_event)), (-largest(under_other), largest(top_other))
    low, high = min(events[0], others[0]), max(events[1], others[1])
    return low <= high, low < high and (events[1] <= others[0] or others[1] <= events[0])


@inner
def _scores(X: Floats, g: Floats, weights: Floats, null: Floats, step: Floats, slope: float, out: Floats) -> float:
    """The scores after a move from the null model, to second order: the covariates' in `out`, and that of `g`."""
    n, z, score = g.size, scratch(), splat(0.0)
    fill(out, 0.0)
    for top in range(0, n, SCRATCH):
        count = min(SCRATCH, n - top)
        margins(X, None, top, count, step, False, z)
        for i in range(0, count, WIDTH):
            at, x = top + i, load(g, top + i, count - i)
            move = load(z, i, WIDTH) + slope * x
            bend = load(null, n + at, count - i) + move * load(null, 2 * n + at, count - i)
            residual = where(row_weights(weights, at, count - i) > 0.0, load(null, at, count - i) - move * bend, 0.0)
            store(z, i, WIDTH, residual)
            score += residual * x
        add_scores(X, None, top, count, z, out)
    return total(score)


@inner
def _project(X: Floats, g: Floats, weights: Floats, null: Floats, out: Floats) -> tuple[float, float, float]:
    """Put `g`'s curvatures with the covariates in `out`. Return that with itself, its score and its largest size."""
    z, squares, score, reach = scratch(), splat(0.0), splat(0.0), splat(0.0)
    fill(out, 0.0)
    for top in range(0, g.size, SCRATCH):
        count = min(SCRATCH, g.size - top)
        for i in range(0, count, WIDTH):
            x = where(row_weights(weights, top + i, count - i) > 0.0, load(g, top + i, count - i), 0.0)
            weighted = x * load(null, g.size + top + i, count - i)
            store(z, i, WIDTH, weighted)
            squares, reach = squares + weighted * x, maximum(abs(x), reach)
            score += x * load(null, top + i, count - i)
        add_scores(X, None, top, count, z, out)
    return total(squares), total(score), largest(reach)


@kernel
def prepare(
    block: Floats,
    covariates: Floats,
    y: Floats,
    weights: Floats,
    null: Floats,
    information: float,
    theta: Floats,
    own_weights: Floats,
    starts: Floats,
    outcomes: NDArray[Any],
    work: Floats,
) -> None:
    """Centre each column, mark it if it separates the classes alone, and find its start.

    `theta` is the model of the covariates alone, whose Hessian must be `information` times the identity. `null` holds
    its rows' residuals, curvatures, and half the curvatures' slopes. Two steps from it on its own Hessian cost less
    than one of Newton's, and for a weak effect they leave only one to take. `own_weights` has empty rows unless the
    block has NaN.
    """
    p, X = len(covariates), covariates.T
    shares, step, scores = work[0], work[1], work[2]
    for k in range(len(block)):
        g, start = block[k], starts[k]
        used = own_weights[k] if own_weights.size else weights
        any_rows, separates = _inspect(g, y, weights, own_weights[k])
        if separates:
            outcomes[k] = newton.SEPARATED
        if any_rows:
            centre_columns(block[k : k + 1], used, shares)
        squares, score, reach = _project(X, g, used, null, shares)
        rest, slope = squares - short_dot(shares, shares) / information, 0.0
        fill(step, 0.0)
        fill(scores, 0.0)
        for steps in range(2 if rest > 1e-6 * squares else 0):
            if steps or own_weights.size:  # on all the rows, the covariates' scores start at zero
                score = _scores(X, g, used, null, step, slope, scores)
            change = (score - short_dot(shares, scores) / information) / rest
            far = not abs(slope + change) * reach < _FARTHEST
            if far:
                change = math.copysign(_FARTHEST / reach, change) - slope
            slope += change
            for j in range(p + 1):
                step[j] += (scores[j] - change * shares[j]) / information
            if far:
                break
        copy(theta, start)
        for j in range(p):
            start[j] += step[j]
        start[p], start[p + 1] = slope, theta[p] + step[p]
