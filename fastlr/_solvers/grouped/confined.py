"""Changes to the slopes and effects that move only one cluster of rows, such as a treatment that one firm has.

The fit makes such a change's score zero, so a sandwich misses its variance. The demeaned columns alone do not show it,
because taking the effects from a column spreads it over other clusters.
"""

import functools

import numpy as np

from fastlr._data import Indices
from fastlr._kernels import Floats
from fastlr._solvers.grouped.elimination import Demeaned, Elimination, new_table
from fastlr._solvers.grouped.newton import Newton

_FAINT = 1e-9  # a weight for rows that are all but left out
_KEPT = 1e-3  # a share of information that is far more than a rough solve could leave of none


def find(newton: Newton, root: Floats, ways: list[Indices], least: float) -> Floats:
    """The root of the part of a covariance of the slopes that comes from such changes.

    `root` is part of the model's. Each way numbers the clusters of the sorted rows from 1, with 0 for a row in none.
    A cluster with under the `least` share of the information, in every direction, is passed over.
    """
    groups, demeaned, parts = newton.groups, newton.demeaned, [root[:, :0]]

    def whitened(first: int, end: int) -> Floats:
        return demeaned.converted(slice(groups.starts[first], groups.starts[end])) @ root

    squares = np.concatenate(groups.map(lambda *chunk: np.einsum("ij,ij->i", own := whitened(*chunk), own)))
    for clusters in ways:
        shares = np.bincount(clusters, squares * newton.rows.curvatures)
        if (suspects := 1 + np.flatnonzero(shares[1:] > least)).size:
            parts += [root @ each for each in _among(newton, np.vstack(groups.map(whitened)), clusters, suspects)]
    return np.hstack(parts)


def _among(newton: Newton, columns: Floats, clusters: Indices, suspects: Indices) -> list[Floats]:
    """Give the suspects a faint weight. A change within them keeps that share of its information, and others far more.

    One solve clears all the suspects if the other rows determine every slope. Otherwise each half is tried.
    """
    groups, rows, p = newton.groups, newton.rows, columns.shape[1]
    scores = rows.residuals**2 / (rows.weights if rows.weights.size else 1)  # a gross misfit has no curvature
    weights = np.where(np.isin(clusters, suspects), _FAINT * rows.curvatures, np.maximum(rows.curvatures, scores))
    elimination, table = Elimination(groups, newton.elimination.shape), new_table(groups.levels.size, p)
    elimination.weigh(weights)
    for precision in (1e-5, 1e-12):
        elimination.regress(columns, np.zeros(groups.n), table, functools.partial(np.full_like, fill_value=precision))
        values, vectors = np.linalg.eigh(Demeaned(groups, columns, table).information(weights, weights)[0])
        if values[0] > _KEPT:
            return []
        if suspects.size > 1:
            return [each for half in np.array_split(suspects, 2) for each in _among(newton, columns, clusters, half)]
    confined = values < _FAINT / _KEPT
    return [vectors[:, confined] * np.sqrt(_FAINT / values[confined].clip(_FAINT))]
