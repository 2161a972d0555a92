"""Rows that some slopes and effects predict with certainty, although every level has both outcomes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastlr._kernels import Floats
from fastlr._kernels.grouped.loss import LEAST_CURVATURE
from fastlr._solvers.grouped.elimination import Demeaned, Elimination, column_norms, combined, least_squares, new_table
from fastlr._solvers.grouped.envelope import Envelope
from fastlr._solvers.grouped.likelihood import Likelihood
from fastlr._solvers.unpenalised import separation

Mask = NDArray[np.bool_]


class UndecidedError(ArithmeticError):
    """Rounding or slow progress left it open whether some rows are separated."""


class Proof(NamedTuple):
    rows: Mask  # that are separated
    slopes: Floats  # of a direction that does so


def near(rows: Likelihood, shape: Envelope | None, step: Floats, tied: Mask) -> Proof | None:
    """A proof from one of Newton's steps, which come near a separating direction long before they reach it.

    The step's moves of the rows that seem `tied` are taken away. No other row may then lose, and some must gain.
    """
    step = _without_moves(rows, shape, step, tied)
    gains = (2 * rows.y - 1) * (moves := rows.products(step))
    rounding = max(np.abs(moves[tied]).max(initial=0), -gains.min(), 1e-11)
    if rounding > 1e-8 or not (separated := gains > 1e5 * rounding).any():
        return None
    return _proof(rows, separated, step)


def among(rows: Likelihood, shape: Envelope | None, theta: Floats, certain: Mask) -> Proof | None:
    """A proof for any of the rows that a fit's `theta` left all but `certain`.

    The other rows usually determine their margins. If not, `theta` may have gone so far that it is a proof itself.
    The last resort is the general test, on a dummy for each level.
    """
    groups, p = rows.groups, rows.X.shape[1]
    step = np.random.default_rng(0).normal(size=p + groups.levels.size)
    step[:p] /= np.maximum(column_norms(rows.X, np.full(groups.n, 1 / groups.n)), 1e-150)
    if np.abs(rows.products(_without_moves(rows, shape, step, ~certain))[certain]).max() < 1e-6:
        return None
    if proof := near(rows, shape, theta / separation.CERTAIN, ~certain | (rows.y % 1 > 0)):
        return proof
    places = groups.codes.T.ravel().astype(np.intp), np.arange(groups.n + 1) * len(groups.codes)
    matrix = sparse.hstack([sparse.csr_array(rows.X), sparse.csr_array((np.ones(groups.codes.size), *places))], "csr")
    # The fit has shown that no direction separates the other rows. Giving them both outcomes saves finding that again.
    successes, failures = np.flatnonzero((rows.y > 0) | ~certain), np.flatnonzero((rows.y < 1) | ~certain)
    found = separation.find(matrix := sparse.vstack([matrix[successes], -matrix[failures]], "csr"))
    if found is None:
        raise UndecidedError
    if not found[0]:
        return None
    separated = np.ones(groups.n, bool)
    separated[np.append(successes, failures)[found[1]]] = False
    return _proof(rows, separated, separation.lifted(matrix, found[0], 0 * step, np.zeros(matrix.shape[0])))


def _without_moves(rows: Likelihood, shape: Envelope | None, step: Floats, tied: Mask) -> Floats:
    """The step, less the slopes and effects that fit its moves of the `tied` rows."""
    groups, weights = rows.groups, tied.astype(np.float64)
    elimination, table = Elimination(groups, shape), new_table(groups.levels.size, rows.X.shape[1])
    elimination.weigh(np.maximum(weights, LEAST_CURVATURE))
    for _ in range(2):
        moves = weights * rows.products(step)
        elimination.regress(rows.X, moves, table, lambda left: 1e-8 * left + 1e-14)
        slopes = least_squares(
            *Demeaned(groups, rows.X, table).information(weights, moves), column_norms(rows.X, weights)
        )
        step = step - np.append(slopes, combined(table, np.append(-slopes, 1)))
    return step


def _proof(rows: Likelihood, separated: Mask, direction: Floats) -> Proof:
    slopes = direction[: rows.X.shape[1]]
    return Proof(separated, slopes * (np.abs(slopes) * np.abs(rows.X).max(axis=0) > 1e-7))
