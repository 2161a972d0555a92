"""Sparse columns that a ridge fit can do without: those that are empty, and those that have only one row.

The coefficients of a row's own columns are in proportion to their values, so one column can stand for them all.
"""

import numpy as np
from scipy import sparse

from fastlr._data import Indices, NotFiniteError
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._data.local.subsets import take_sparse
from fastlr._data.relations import Sparse
from fastlr._kernels import Floats
from fastlr._solvers.objective import Objective


class Merger:
    """The same problem on fewer columns. The merged ones come last, and all have the greatest ridge of any column."""

    def __init__(self, objective: Objective, data: LocalData) -> None:
        X, p, ridge = sparse.csr_array(data.design.canonical().X), data.n_columns, objective.ridge
        if not np.isfinite(X.data.sum()):
            raise NotFiniteError
        counted = X.data != 0
        if data.weights.size:
            counted &= (data.weights > 0).repeat(np.diff(X.indptr))
        counts = np.bincount(X.indices if counted.all() else X.indices[counted], minlength=p)
        if data.shift is not None:
            counts[data.shift != 0] = 2
        kept, lone = np.flatnonzero(counts > 1), np.flatnonzero(counted & (counts == 1).take(X.indices))
        kept = kept[np.argsort(-counts[kept], kind="stable")]  # the commonest then share a few lines of the cache
        rows, columns, merged_ridge = X.indptr.searchsorted(lone, "right"), X.indices[lone], ridge.max()
        _, firsts, groups = np.unique(rows, return_index=True, return_inverse=True)
        scales = np.sqrt(merged_ridge / ridge[columns])
        values = scales * X.data[lone]
        norms = np.hypot.reduceat(np.abs(values), firsts)  # their squares could underflow
        entries = np.r_[np.ones(kept.size), values / norms[groups] * scales]
        places = np.array([np.r_[kept, columns], np.r_[np.arange(kept.size), kept.size + groups]], X.indices.dtype)
        # A problem needs one column, so with none to keep there is an empty one.
        self.basis = sparse.csr_array((entries, tuple(places)), (p, max(kept.size + norms.size, 1)))
        self.data, self.ridge = data, ridge
        own = np.append(ridge[kept], np.full(self.basis.shape[1] - kept.size, merged_ridge))
        reduced = _merged(X, kept, columns[firsts].astype(np.intp), norms) if kept.size + norms.size else X @ self.basis
        shift = None if data.shift is None else data.shift @ self.basis
        self.objective = Objective(data.on(Design(reduced), shift), np.append(own, ridge[p:]))

    def reduce(self, theta: Floats) -> Floats:
        """Return the parameters for the fewer columns that are nearest to these."""
        p, own = self.data.n_columns, self.objective.ridge[: self.basis.shape[1]]
        return np.hstack([theta[:, :p] * self.ridge[:p] @ self.basis / own, theta[:, p:]])

    def expand(self, theta: Floats) -> Floats:
        """Return the parameters for all the columns."""
        slopes, intercept = np.hsplit(theta, [self.basis.shape[1]])
        return np.ascontiguousarray(np.hstack([(self.basis @ slopes.T).T, intercept]))


def _merged(X: Sparse, kept: Indices, firsts: Indices, norms: Floats) -> Sparse:
    """The kept columns, and then the first of each row's own columns, with the norm of them all as its value."""
    merged = take_sparse(Design(X), np.append(kept, firsts)).X
    merged.data, own = merged.data.astype(np.float64, copy=False), np.flatnonzero(merged.indices >= kept.size)
    merged.data[own] = norms[merged.indices[own] - kept.size] * (merged.data[own] != 0)
    return merged
