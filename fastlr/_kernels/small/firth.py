"""Firth's fit of a small two-class problem, whole in one call: it minimises `loss - log(det(information)) / 2`.

`columns` is X transposed, in C order. With leverages `h`, `tilt = 1 - 2 p` and `v = p (1 - p)`, the penalty's gradient
is `-X.T @ (h * tilt) / 2`. With the hat matrix `H`, the objective's Hessian is

    X.T @ diag((weights + h) v) @ X  -  (tilt * X).T @ (diag(h) - H * H) @ (tilt * X) / 2

The first part is positive definite and bounds the whole, so its steps are safe, and on most data they converge fast.
The second takes `width` times the work, and joins in once they do not.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlr._kernels import Floats, aligned, optimality, rules
from fastlr._kernels.binary import sweep
from fastlr._kernels.gram import add_upper, fill_tile
from fastlr._kernels.linear import add_scores, margins
from fastlr._kernels.scalar import exp_negative
from fastlr._kernels.small import newton
from fastlr._kernels.small.newton import COLLINEAR, CONVERGED, DIRECTION, GRADIENT, SPARE, SUMS, TRIAL, UNDECIDED
from fastlr._kernels.small.triangles import cholesky, solve, solve_lower
from fastlr._kernels.vectors import add_scaled, copy, fill, short_dot
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import WIDTH, Lanes, item, load, load_square, splat, store, store_square, where

TOL = 1e-8  # in standard errors
TANGENT = newton.STEP  # the row of the workspace's vectors that holds it
LONG_STEP = 4.0  # a decrement beyond which it is worth measuring how far a step moves the margins
_MOST_STEPS = 200
_SLOW = 1e-2  # a step that leaves more than this share of the decrement
_STRONG_PULL = 0.5  # in standard errors: second minima were seen only beyond 0.65
_NEAR = 0.3  # in standard errors, of the loss's own minimum, which may lie at infinity


class Workspace(NamedTuple):
    """What a fit needs beyond `newton.Workspace`, in the notation above."""

    whitened: Floats  # the weighted columns, transformed so that their Gram matrix is the identity
    tilts: Floats
    excess: Floats  # h tilt² / 2
    scores: Floats  # any one number for each row
    bound: Floats  # the first part of the Hessian
    hessian: Floats


def workspace(rows: int, width: int) -> Workspace:
    stride = rows + -rows % WIDTH + WIDTH
    return Workspace(aligned(width, stride), *aligned(3, stride), *np.empty((2, width, width)))


@inner
def _whiten(factor: Floats, n: int, tile: Floats) -> None:
    """`tile[:, :n] = inv(factor.T) @ tile[:, :n]`."""
    width, stride = tile.shape
    for i in range(0, n, WIDTH * WIDTH):
        lines = (n - i + WIDTH - 1) // WIDTH
        for j in range(width):
            z = load_square(tile, j * stride + i, WIDTH, WIDTH, lines)
            for k in range(j):
                z -= load_square(tile, k * stride + i, WIDTH, WIDTH, lines) * splat(item(factor, k * width + j))
            store_square(tile, j * stride + i, WIDTH, lines, z * splat(1.0 / item(factor, j * width + j)))


@inner
def _tilt_and_variance(margin: Lanes) -> tuple[Lanes, Lanes]:
    e = exp_negative(margin)
    inverse = 1.0 / (1.0 + e)
    return where(margin >= 0.0, e - 1.0, 1.0 - e) * inverse, e * inverse * inverse


@inner
def _squared_lengths(tile: Floats, i: int, count: int) -> Lanes:
    sums = splat(0.0)
    for j in range(tile.shape[0]):
        z = load(tile, j * tile.shape[1] + i, count)
        sums += z * z
    return sums


@kernel
def row_terms(whitened: Floats, margin: Floats, weights: Floats, out: Floats) -> None:
    """Write three rows to `out`, for fits too large for `iterate`: the penalty's score, `h / weights`, and `h v`."""
    n = margin.size
    for i in range(0, n, WIDTH):
        tilt, variance = _tilt_and_variance(load(margin, i, n - i))
        unit_leverage = variance * _squared_lengths(whitened, i, n - i)
        leverage = unit_leverage * load(weights, i, n - i)
        store(out, i, n - i, -0.5 * leverage * tilt)
        store(out, n + i, n - i, unit_leverage)
        store(out, 2 * n + i, n - i, leverage * variance)


@inner
def _add_penalty(
    X: Floats, offset: Floats, theta: Floats, factor: Floats, curvature: Floats, gradient: Floats, extra: Workspace
) -> float:
    """Return the penalty and add its gradient. Add `h v` to the curvatures, and keep the tilts and `h tilt² / 2`."""
    whitened, tilts, excess, scores, _, _ = extra
    n, width = curvature.size, len(whitened)
    fill_tile(X, None, 0, curvature, whitened)
    _whiten(factor, n, whitened)
    margins(X, None, 0, n, theta, False, tilts)
    for i in range(0, n, WIDTH):
        leverage, own = _squared_lengths(whitened, i, WIDTH), load(curvature, i, n - i)
        margin = where(own > 0.0, load(tilts, i, WIDTH) + load(offset, i, offset.size - i), 0.0)
        tilt, variance = _tilt_and_variance(margin)
        store(tilts, i, WIDTH, tilt)
        store(scores, i, WIDTH, -0.5 * leverage * tilt)
        store(excess, i, WIDTH, 0.5 * leverage * tilt * tilt)
        store(curvature, i, n - i, own + leverage * variance)
    add_scores(X, None, 0, n, scores, gradient)
    penalty = 0.0
    for j in range(width):
        penalty -= math.log(item(factor, j * width + j))
    return penalty


@inner
def _add_outer(vector: Floats, scale: float, out: Floats) -> None:
    size = vector.size
    for j in range(size):
        add_scaled(scale * item(vector, j), vector, j, out, j * size + j, size - j)


@inner
def _add_hat_term(X: Floats, extra: Workspace, sums: Floats, out: Floats) -> None:
    """`out += (tilt * X).T @ (H * H) @ (tilt * X) / 2`, without forming H."""
    whitened, tilts, products = extra.whitened, extra.tilts, extra.scores
    n, (width, stride) = X.shape[0], whitened.shape
    for j in range(width):
        for k in range(j + 1):
            for i in range(0, n, WIDTH):
                pair = load(whitened, j * stride + i, WIDTH) * load(whitened, k * stride + i, WIDTH)
                store(products, i, WIDTH, pair * load(tilts, i, WIDTH))
            fill(sums, 0.0)
            add_scores(X, None, 0, n, products, sums)
            _add_outer(sums, 0.5 if j == k else 1.0, out)


@inner
def _gram(X: Floats, weights: Floats, tile: Floats, out: Floats) -> None:
    fill(out, 0.0)
    add_upper(X, None, 0, weights, tile, out)


@inner
def iterate(
    columns: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats,
    penalised: bool,
    held: Floats,
    tol: float,
    theta: Floats,
    work: newton.Workspace,
    extra: Workspace,
) -> tuple[int, int, float]:
    """Bring `theta` within `tol` standard errors of the optimum. Return the outcome, the steps and the objective.

    If `held` is present, `held @ theta` keeps its value, and the `TANGENT` is the optimum's change for a unit of it.
    Without `penalised` the objective is the loss alone, which serves ordinary profiles. On convergence Newton's
    workspace holds the factor of the information. `UNDECIDED` after -1 steps means that it was ill-conditioned at
    the start.
    """
    vectors, factor, tile, _ = work
    gradient, direction, tangent = vectors[GRADIENT], vectors[DIRECTION], vectors[TANGENT]
    trial, sums = vectors[TRIAL], vectors[SUMS]
    X, width, absent = columns.T, theta.size, y[:0]
    curvature, bound, hessian = work.curvature[: y.size], extra.bound, extra.hessian
    fill(direction, 0.0)
    steps, trials, slow, length, decrement, objective = -1, 0, 0, 0.0, math.inf, math.inf
    while steps < _MOST_STEPS and trials < rules.MOST_TRIALS:
        for j in range(width):
            sums[j] = -length * direction[j]
            trial[j], gradient[j] = theta[j] + sums[j], 0.0
        step = sums if length * decrement > LONG_STEP else absent
        loss, movement, _ = sweep(X, None, 0, y, weights, offset, trial, step, gradient, curvature)
        _gram(X, curvature, tile, factor)
        if steps < 0:
            for j in range(width):
                if factor[j, j] == 0.0:
                    return COLLINEAR, steps, loss
        value, usable = math.inf, cholesky(factor) > (rules.TRUSTED_PIVOT if steps < 0 else 1e-14)
        if usable:
            value = loss + (_add_penalty(X, offset, trial, factor, curvature, gradient, extra) if penalised else 0.0)
        if steps < 0 and not value < math.inf:
            break
        if steps >= 0:
            # The rules expect a positive objective, whose size tells its rounding.
            before, slope = loss + width, -length * short_dot(gradient, direction)
            after = before + (value - objective)
            if not (usable and rules.accepts(before, after, -length * decrement, slope, movement)):
                length *= rules.shorter(before, after, -length * decrement, slope, movement)
                trials += 1
                continue
        steps, trials, objective = steps + 1, 0, value
        for j in range(width):
            theta[j], direction[j], tangent[j] = trial[j], gradient[j], held[j] if held.size else 0.0
        chosen = factor
        if penalised:
            _gram(X, curvature, tile, bound)
            exact = slow > width // 8
            if exact:
                _gram(X, extra.excess[: y.size], tile, hessian)
                for i in range(0, hessian.size, WIDTH):
                    left = hessian.size - i
                    store(hessian, i, left, load(bound, i, left) - load(hessian, i, left))
                _add_hat_term(X, extra, sums, hessian)
                if held.size:  # curvature across the constraint changes no step, and keeps the whole positive
                    _add_outer(held, bound[0, 0] / short_dot(held, held), hessian)
                exact = cholesky(hessian) > 1e-14
            if not (exact or cholesky(bound) > 0.0):
                break
            chosen = hessian if exact else bound
        solve(chosen, direction)
        if held.size:
            solve(chosen, tangent)
            variance, drift = short_dot(held, tangent), short_dot(held, direction)
            for j in range(width):
                tangent[j] /= variance
                direction[j] -= drift * tangent[j]
        previous, decrement = decrement, short_dot(gradient, direction)
        if rules.arrived(decrement, tol, loss):
            add_scaled(-1.0, direction, 0, theta, 0, width)
            return CONVERGED, steps, objective - 0.5 * decrement
        slow += 1 if _SLOW * previous < decrement < 0.1 or steps > 12 else 0
        length = rules.first_length(loss + width, decrement)
    return UNDECIDED, steps, objective


@inner
def _pull(X: Floats, work: newton.Workspace, extra: Workspace) -> float:
    """After `iterate`, about how many standard errors the penalty has moved the estimate."""
    whitened, tilts, scores, sums = extra.whitened, extra.tilts, extra.scores, work.vectors[SUMS]
    for i in range(0, len(X), WIDTH):
        store(scores, i, WIDTH, 0.5 * _squared_lengths(whitened, i, WIDTH) * load(tilts, i, WIDTH))
    fill(sums, 0.0)
    add_scores(X, None, 0, len(X), scores, sums)
    solve_lower(work.factor, sums)
    return math.sqrt(short_dot(sums, sums))


@inner
def _at_optimum(columns: Floats, weights: Floats, tol: float, work: newton.Workspace) -> bool:
    """The test of optimality, after `iterate`. The penalty's pull is in the curvatures."""
    gradient, pulls = work.vectors[GRADIENT], work.vectors[TRIAL]
    fill(pulls, 0.0)
    return optimality.holds(columns, work.curvature, weights, gradient, pulls, tol)


@kernel
def minimise(
    columns: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats,
    penalised: bool,
    held: Floats,
    tol: float,
    theta: Floats,
    work: newton.Workspace,
    extra: Workspace,
) -> tuple[int, int, float]:
    """As `iterate`, but a penalised fit with nothing held takes the lower of two minima.

    The penalty rewards keeping an outlying row uncertain, which can make a minimum at small slopes besides the one
    near the loss's own. So stage 0 fits from the start, 1 heads for the loss's minimum, 2 fits from there, and 3
    returns to the first if that was lower. The stages share one call, so that `iterate` is compiled once.
    """
    first, least, stage = work.vectors[SPARE], math.inf, 0
    while True:
        plain = stage == 1
        found = iterate(
            columns, y, weights, offset, penalised and not plain, held, _NEAR if plain else tol, theta, work, extra
        )
        outcome, steps, value = found
        converged = outcome == CONVERGED
        if converged and not (plain or held.size or _at_optimum(columns, weights, tol, work)):
            converged, found = False, (UNDECIDED, steps, value)
        if stage == 0:
            if held.size or not (penalised and converged) or _pull(columns.T, work, extra) < _STRONG_PULL:
                return found
            least = value
            copy(theta, first)
        elif stage > 1:
            if stage == 3 or (converged and value <= least + 1e-9):
                return found
            copy(first, theta)  # back to the first, for its factor
        stage += 1
