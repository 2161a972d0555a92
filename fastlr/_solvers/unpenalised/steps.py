"""Newton's method for a convex loss of `matrix @ theta`, with each step found by conjugate gradients.

Collinear columns do it no harm, since no gradient has a part along a direction that changes no product.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastlr._data.relations import Sparse
from fastlr._kernels import Floats
from fastlr._solvers.conjugate_gradients import Product, conjugate_gradients
from fastlr._solvers.line_search import backtrack

_MOST_PRODUCTS = 200  # for one step
_MOST_IDLE_STEPS = 12
_FIRST_FLOOR, _LEAST_FLOOR = 1e-2, 1e-12


class Terms(NamedTuple):
    """A loss and its derivatives by the rows' products."""

    value: float
    pulls: Floats  # minus the first derivatives
    curvatures: Floats
    across: Product | None = None  # the product with the second derivatives between rows, if there are any


class State(NamedTuple):
    theta: Floats
    leads: Floats  # `matrix @ theta`
    terms: Terms  # with the ridge in its value
    slope: float  # the norm of the gradient


def scaled(matrix: Sparse, columns: Floats) -> Sparse:
    """A CSR matrix with each column divided by its entry."""
    return sparse.csr_array((matrix.data / columns[matrix.indices], matrix.indices, matrix.indptr), matrix.shape)


def descend(
    matrix: Sparse, loss: Callable[[Floats], Terms], theta: Floats, ridge: Floats, weights: Floats
) -> Iterator[State]:
    """The start, and the state after each step, until rounding hides any progress.

    Every row's curvature gets a floor, for each unit of its weight, which fades for as long as whole steps succeed.
    """
    transposed, squares, floor = matrix.T, matrix.power(2).T, _FIRST_FLOOR

    def product(curvatures: Floats, across: Product | None, vector: Floats) -> Floats:
        moves = matrix @ vector
        changes = curvatures * moves if across is None else curvatures * moves + across(moves)
        return np.asarray(transposed @ changes + ridge * vector)

    def at(theta: Floats, leads: Floats) -> Terms:
        terms = loss(leads)
        return terms._replace(value=terms.value + float(ridge @ theta**2) / 2)

    def attempt(state: State, step: Floats, moves: Floats, length: float) -> tuple[Terms, float, float, float]:
        terms = at(reached := state.theta + length * step, state.leads + length * moves)
        return terms, terms.value, length * float((ridge * reached) @ step - terms.pulls @ moves), 0.0

    terms, least_value, least_slope, idle = at(theta, leads := matrix @ theta), np.inf, np.inf, 0
    while idle < _MOST_IDLE_STEPS:
        downhill = transposed @ terms.pulls - ridge * theta
        yield (state := State(theta, leads, terms, float(np.linalg.norm(downhill))))
        idle = 0 if terms.value < (1 - 1e-9) * least_value or state.slope < 0.9 * least_slope else idle + 1
        least_value, least_slope = min(least_value, terms.value), min(least_slope, state.slope)
        curvatures = terms.curvatures + floor * weights
        divided = partial(np.multiply, 1 / np.maximum(squares @ curvatures + ridge, 1e-300))
        hessian = partial(product, curvatures, terms.across)
        step = conjugate_gradients(hessian, divided, downhill.copy(), _MOST_PRODUCTS, norm=state.slope / 10).solution
        moves = matrix @ step
        if (found := backtrack(partial(attempt, state, step, moves), terms.value, float(downhill @ step))) is None:
            return
        terms, length = found
        theta, leads = theta + length * step, leads + length * moves
        floor = max(floor / 10, _LEAST_FLOOR) if length == 1 else min(floor * 2 / length, 1.0)
