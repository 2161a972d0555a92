"""Which pairs some direction puts ahead while it sets none back. The others are *tied*: no such direction moves them.

Neither weights nor offsets have a say in that, so only the pairs' matrix is read.
"""

from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fastlr._data import Indices
from fastlr._data.local.sparse_rows import magnitudes
from fastlr._data.relations import Sparse, column_norms
from fastlr._kernels import Floats
from fastlr._machine.threads import stop_if_cancelled
from fastlr._solvers.unpenalised.steps import Terms, descend, scaled

CERTAIN = 22.0  # a lead that leaves the rival a probability under 1e-9
_MOST_LONE_STAGES = 50
_MOST_STEPS = 300
_TIED_WEIGHT = 30.0  # any would do, but a large one ties more of the other pairs in each round


class Stage(NamedTuple):
    """A direction that puts some pairs ahead, and moves no tied pair, nor any of a later stage."""

    pairs: Indices
    direction: Floats
    lone: bool  # whether each of its parameters does so alone


def find(matrix: Sparse) -> tuple[list[Stage], Indices] | None:
    """The stages and the tied pairs, or None if rounding or slow progress leaves them undecided."""
    stages: list[Stage] = []
    left = np.arange(matrix.shape[0])
    while len(stages) < _MOST_LONE_STAGES:
        stop_if_cancelled()
        ahead, behind = (np.bincount(matrix.indices, side * matrix.data > 0, matrix.shape[1]) for side in (1, -1))
        if not (direction := np.sign(ahead) - np.sign(behind)).any():
            break
        moved = matrix @ direction > 0
        stages.append(Stage(left[moved], direction, True))
        matrix, left = matrix[~moved], left[~moved]
    if (found := _combination(matrix)) is None:
        return None
    tied, direction = found
    return stages + [Stage(left[~tied], direction, False)] * int(not tied.all()), left[tied]


def lifted(matrix: Sparse, stages: list[Stage], theta: Floats, offset: Floats) -> Floats:
    """`theta`, moved along each stage's direction until its pairs are certain."""
    for stage in reversed(stages):
        rows = matrix[stage.pairs]
        needs = np.maximum(CERTAIN - rows @ theta - offset[stage.pairs], 0) / (rows @ stage.direction)
        lengths = np.full(theta.size, 0.0 if stage.lone else needs.max())
        np.maximum.at(lengths, rows.indices, needs.repeat(np.diff(rows.indptr)))
        theta = theta + lengths * stage.direction
    return theta


def _combination(matrix: Sparse) -> tuple[Any, Floats] | None:
    """Which pairs are tied, and one direction that puts all the others ahead.

    It seeks, by least squares, leads of 0 for the pairs that are known to be tied, and of at least 1 for the others. At
    the best attempt the shortfalls balance every column, so a direction that set no pair back could not move any pair
    that falls short. Those are tied too, and the search goes on until none falls short.
    """
    tied, direction = np.diff(matrix.indptr) == 0, np.zeros(matrix.shape[1])
    if tied.all():
        return tied, direction
    matrix, norms = _balanced(matrix)
    steps = 0
    while not tied.all():
        weights, no_ridge = np.where(tied, _TIED_WEIGHT, 1.0), np.zeros(direction.size)
        states = descend(matrix, partial(_shortfall, tied, weights), direction, no_ridge, weights)
        for state in islice(states, _MOST_STEPS - steps):
            steps, direction, pulls = steps + 1, state.theta, state.terms.pulls
            lead, rounding = state.leads[~tied].min(), 1e-15 * float(np.linalg.norm(direction))
            if min(lead, 1) * 1e-11 + rounding > np.abs(state.leads[tied]).max(initial=0) and lead > 1e7 * rounding:
                return tied, direction / norms
            most = pulls[~tied].max()
            if most > 1e-6 and state.slope < max(1e-8 * most, 10 * _TIED_WEIGHT * rounding):
                tied = tied | (pulls > most / 100)
                break
        else:
            return None
    return tied, direction


def _shortfall(tied: Any, weights: Floats, leads: Floats) -> Terms:
    short = np.where(tied, -leads, np.maximum(1 - leads, 0))
    pulls = weights * short
    return Terms(float(pulls @ short) / 2, pulls, weights * (tied | (short > 0)))


def _balanced(matrix: Sparse) -> tuple[Sparse, Floats]:
    """The matrix with rows of like sizes, so that no outlier hides a column, and columns divided by their norms."""
    typical, counts = magnitudes(matrix).typical, np.diff(matrix.indptr)
    matrix = scaled(matrix, typical)
    matrix.data /= np.sqrt(matrix.power(2).sum(axis=1)).repeat(counts)
    norms = column_norms(matrix)
    norms[norms == 0] = 1
    return scaled(matrix, norms), norms * typical
