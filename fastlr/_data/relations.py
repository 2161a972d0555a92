"""The rank of sparse columns from their Gram matrix, with each relation among them confirmed on the rows.

A Gram matrix has half the digits of a QR factor, so it can show that a column is independent, but only suggest that
one is not. The rows have all the digits, and a product with them takes time in proportion to their nonzeros.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, solve_triangular
from scipy.linalg.lapack import dpotrf

from fastlr._data import Indices
from fastlr._kernels import Floats, rules
from fastlr._machine.threads import stop_if_cancelled

Sparse = Any  # a SciPy sparse array

ROUNDING = 1000 * np.finfo(np.float64).eps  # what may be left of an exact relation, as a share of its terms
_SOUND_PIVOT = 100 * rules.TRUSTED_PIVOT
_PANEL = 128


class Relations(NamedTuple):
    """The columns that are combinations of earlier ones."""

    dependent: Indices
    # A row for each, whose product with every row of X is zero. It is 1 at its own column and 0 at the others.
    null: Sparse


def column_norms(matrix: Sparse) -> Floats:
    return np.asarray(np.sqrt(matrix.power(2).sum(axis=0)))


def from_gram(rows: Sparse, gram: Floats) -> tuple[Floats, Relations] | None:
    """R from the QR of the rows, and their relations. It is None if a column is nearly, but not quite, dependent."""
    if not np.isfinite(norms := np.sqrt(gram.diagonal())).all():
        return None
    triangle = _cholesky(gram)
    kept, dependent = np.flatnonzero(triangle.diagonal()), np.flatnonzero(triangle.diagonal() == 0)
    if not dependent.size:
        return triangle, Relations(dependent, sparse.csr_array((0, len(gram))))
    factor, null = triangle[np.ix_(kept, kept)], np.zeros((len(gram), dependent.size))
    null[dependent, np.arange(dependent.size)] = 1
    null[kept] = -solve_triangular(factor, triangle[np.ix_(kept, dependent)], check_finite=False)
    for _ in range(3):
        terms = np.abs(null) * norms[:, None]
        null[(terms < 1e-9 * terms.max(axis=0)) | (np.arange(len(gram))[:, None] > dependent)] = 0
        left = rows @ (found := sparse.csr_array(null))
        inexact = np.flatnonzero(column_norms(left) > ROUNDING / 10 * terms.sum(axis=0))
        if not inexact.size:
            triangle[:, dependent] -= np.asarray(triangle @ found)
            return triangle, Relations(dependent, found.T.tocsr())
        errors = (rows.T @ left[:, inexact]).toarray()[kept]
        null[np.ix_(kept, inexact)] -= cho_solve((factor, False), errors, check_finite=False)
    return None


def _cholesky(gram: Floats) -> Floats:
    """The upper factor, with a row of zeros for each column whose pivot is not sound."""
    triangle, least = np.zeros(gram.shape), _SOUND_PIVOT * gram.diagonal()
    for top in range(0, len(gram), _PANEL):
        stop_if_cancelled()
        panel = slice(top, top + _PANEL)
        rest = gram[panel, top:] - triangle[:top, panel].T @ triangle[:top, top:]
        kept = _sound_columns(rest[:, : len(rest)], least[panel])
        if kept.size:
            corner = dpotrf(rest[np.ix_(kept, kept)])[0]
            solved = solve_triangular(corner, rest[kept], trans="T", check_finite=False)
            triangle[top + kept, top:] = solved * (np.arange(rest.shape[1]) >= kept[:, None])
    return triangle


def _sound_columns(block: Floats, least: Floats) -> Indices:
    kept = np.flatnonzero(block.diagonal() > least)
    while kept.size:
        factor, failed = dpotrf(block[np.ix_(kept, kept)])
        unsound = factor.diagonal() ** 2 <= least[kept]
        if failed:
            unsound[failed - 1] = True
        if not unsound.any():
            break
        kept = np.delete(kept, unsound.argmax())
    return kept
