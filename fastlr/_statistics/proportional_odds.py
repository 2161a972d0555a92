"""The score test of an ordinal fit against one in which some columns have a slope for each threshold."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fastlr._data import Block
from fastlr._kernels import Floats
from fastlr._models.families import BINARY
from fastlr._models.ordinal import Ordinal
from fastlr._statistics.rows import FittedRows


def score_test(rows: FittedRows, columns: Sequence[int]) -> tuple[float, int]:
    """The statistic, from the expected information, and its degrees of freedom. No column may be collinear."""
    data = rows.data
    cuts, estimate = data.family.intercepts, rows.estimate.shifted(data.shift)
    # Orthogonal columns lose no digits. The first few span the ones and the tested columns.
    order = [data.n_columns, *columns]
    order += [j for j in range(data.n_columns) if j not in order and j not in estimate.dependent]
    width, orthogonal = len(order), np.zeros((len(order), data.width))
    orthogonal[:, order] = np.linalg.inv(np.linalg.qr(data.triangle()[:, order], "r")).T
    sums, at = data.sum_blocks(partial(_sums, theta=estimate.theta[0], orthogonal=orthogonal)), np.arange(cuts)
    information = np.zeros((cuts, width, cuts, width))
    information[at, :, at] = sums[:, 1 : 1 + width]
    information[at[1:], :, at[:-1]] = information[at[:-1], :, at[1:]] = sums[:-1, 1 + width :]
    # The larger model's parameters: one for each cut and tested column, and one for each other column.
    each, shared = np.hsplit(np.eye(width), [1 + len(columns)])
    basis = np.hstack([np.kron(np.eye(cuts), each), np.tile(shared, (cuts, 1))])
    score, information = sums[:, 0].ravel() @ basis, basis.T @ information.reshape(len(basis), -1) @ basis
    scales = information.diagonal() ** -0.5
    statistic = score * scales @ np.linalg.solve(information * scales * scales[:, None], score * scales)
    return float(statistic), (cuts - 1) * len(columns)


def _sums(block: Block, *, theta: Floats, orthogonal: Floats) -> Floats:
    """For each cut's own slopes and intercept: their scores, their information, and that with the next cut's."""
    family, X = block.family, orthogonal @ block.columns
    assert isinstance(family, Ordinal)
    margins, cuts = family.margins_and_cuts(theta, block.columns, block.offset)
    places, residuals, _ = family.sides(block.y, margins, cuts)
    log_odds = margins + cuts[:, None]
    densities = BINARY.class_probabilities(log_odds).reshape(2, *log_odds.shape).prod(axis=0)
    chances, found = np.maximum(family.level_probabilities(log_odds), 1e-300), []
    for k, density in enumerate(densities):
        own = density * (density / chances[k] + density / chances[k + 1])
        with_next = -density * (densities[k + 1] / chances[k + 1]) if k + 1 < cuts.size else 0 * density
        score = X @ (-block.weights * (residuals * (places == k)).sum(axis=0))
        found.append(np.vstack([score, *(X * (block.weights * each) @ X.T for each in (own, with_next))]))
    return np.array(found)
