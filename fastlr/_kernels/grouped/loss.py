"""The two-class loss of rows with effects, at one value of those or averaged over a normal distribution."""

import math

from fastlr._kernels import Floats, Vectors
from fastlr._kernels.grouped import Codes, Places
from fastlr._kernels.linear import counted_move, margins, row_weights
from fastlr._kernels.scalar import exp_negative, log1p_unit
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import (
    SCRATCH,
    WIDTH,
    Lanes,
    compounded,
    first,
    item,
    largest,
    load,
    maximum,
    scratch,
    splat,
    store,
    total,
    where,
)

LEAST_CURVATURE = 1e-30  # for each unit of weight, so that no level's is zero


@inner
def _terms(label: Lanes, margin: Lanes, e: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The loss less `log1p(e)`, the residual and the curvature, where `e` is `exp(-|margin|)`."""
    inverse, positive = 1.0 / (1.0 + e), margin >= 0.0
    other, miss = e * inverse, where(positive, 1.0, 0.0) - label
    return miss * margin, where(positive, other, -other) - miss, other * inverse


@inner
def _products(codes: Codes, X: Floats, top: int, count: int, theta: Floats, out: Floats) -> None:
    """What the slopes and then the effects in `theta` add to the margins of a block of rows."""
    effects = theta[X.shape[1] :]
    margins(X, None, top, count, theta[: X.shape[1]], True, out)
    for k in range(len(codes)):
        own = codes[k, top : top + count]
        for i in range(count):
            out[i] += effects[own[i]]


@kernel
def evaluate(
    begin: int, end: int, codes: Codes, X: Floats, rows: Vectors, model: Vectors, out: Vectors
) -> tuple[float, float, float, float]:
    """Return the loss of these rows, its slope along the step, and the movement and setback of `binary.sweep`.

    The tuples are `(y, weights, offset)`, `(theta, step)` and `(residuals, curvatures)`. Every row has weight.
    """
    (y, weights, offset), (theta, step), (residuals, curvatures) = rows, model, out
    z, exps, moves = scratch(), scratch(), scratch()
    loss, slope, movement, setback = 0.0, splat(0.0), splat(0.0), splat(0.0)
    for top in range(begin, end, SCRATCH):
        count = min(SCRATCH, end - top)
        _products(codes, X, top, count, theta, z)
        if step.size:
            _products(codes, X, top, count, step, moves)
        for i in range(0, count, WIDTH):
            margin = where(first(count - i), load(z, i, WIDTH), 0.0)
            if offset.size:
                margin += load(offset, top + i, count - i)
            store(z, i, WIDTH, margin)
            store(exps, i, WIDTH, exp_negative(margin))
        summed, product_less_one = splat(0.0), splat(0.0)
        for i in range(0, count, WIDTH):
            label, weight = load(y, top + i, count - i), row_weights(weights, top + i, count - i)
            margin, e = load(z, i, WIDTH), load(exps, i, WIDTH)
            linear, residual, curvature = _terms(label, margin, e)
            if weights.size:
                summed += weight * (linear + log1p_unit(e))
            else:
                summed += linear
                product_less_one += weight * e * (1.0 + product_less_one)
            store(residuals, top + i, count - i, weight * residual)
            store(curvatures, top + i, count - i, weight * maximum(LEAST_CURVATURE, curvature))
            if step.size:
                move = where(first(count - i), load(moves, i, WIDTH), 0.0)
                slope -= weight * residual * move
                side = where(label == 1.0, 1.0, where(label == 0.0, -1.0, where(move > 0.0, -1.0, 1.0)))
                move = counted_move(side * margin, side * move)
                movement, setback = maximum(abs(move), movement), maximum(-move, setback)
        loss += total(summed) + math.log1p(compounded(product_less_one))
    return loss, total(slope), largest(movement), largest(setback)


@kernel
def integrate(
    first_group: int, end_group: int, starts: Places, rows: Vectors, model: Vectors, rule: Vectors, out: Vectors
) -> None:
    """Average each group's likelihood over its effect, by adaptive quadrature. The lanes run across the nodes.

    `rows` is `(y, weights, margins without the effect)`, and `model` each group's `(mode, spread, ridge)`. `rule` has
    standard normal nodes and the logs of their weights, in whole lanes. `out` receives each row's expected residual,
    and for each group: minus the log of the sum, and the expectations of z, z², its residual and its residual times z.
    """
    (y, weights, base), (modes, spreads, ridges), (nodes, logs), (expected, moments) = rows, model, rule, out
    shares = scratch()
    for g in range(first_group, end_group):
        highest = splat(-math.inf)
        for k in range(0, nodes.size, WIDTH):
            z = load(nodes, k, WIDTH)
            effect = modes[g] + spreads[g] * z
            share = load(logs, k, WIDTH) + 0.5 * (z * z - ridges[g] * effect * effect)
            for i in range(starts[g], starts[g + 1]):
                margin = item(base, i) + effect
                e = exp_negative(margin)
                loss = _terms(splat(item(y, i)), margin, e)[0] + log1p_unit(e)
                share -= (item(weights, i) if weights.size else 1.0) * loss
            store(shares, k, WIDTH, share)
            highest = maximum(share, highest)
        peak, mass = largest(highest), splat(0.0)
        for k in range(0, nodes.size, WIDTH):
            share = exp_negative(load(shares, k, WIDTH) - peak)
            store(shares, k, WIDTH, share)
            mass += share
        scale, mean, square, pull, spread_pull = 1.0 / total(mass), splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        for i in range(starts[g], starts[g + 1]):
            own, weight = splat(0.0), scale * (item(weights, i) if weights.size else 1.0)
            for k in range(0, nodes.size, WIDTH):
                z = load(nodes, k, WIDTH)
                margin = item(base, i) + modes[g] + spreads[g] * z
                part = weight * load(shares, k, WIDTH) * _terms(splat(item(y, i)), margin, exp_negative(margin))[1]
                own, spread_pull = own + part, spread_pull + part * z
            expected[i], pull = total(own), pull + own
        for k in range(0, nodes.size, WIDTH):
            z, share = load(nodes, k, WIDTH), scale * load(shares, k, WIDTH)
            mean, square = mean + share * z, square + share * z * z
        moments[0, g], moments[1, g], moments[2, g] = math.log(scale) - peak, total(mean), total(square)
        moments[3, g], moments[4, g] = total(pull), total(spread_pull)
