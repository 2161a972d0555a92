"""Sparse rows as one SciPy matrix, for the work that follows their nonzeros and has no kernel."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from fastlr._data import Magnitudes, relations
from fastlr._data.relations import Sparse
from fastlr._kernels import Floats

if TYPE_CHECKING:
    from fastlr._data.local.data import LocalData


def weighted(data: "LocalData", factors: Floats) -> Sparse:
    """A copy of `[X - shift, 1] * factors[:, None]` in CSR that stores no zero, and each other entry once."""
    X = sparse.csr_array(data.design.canonical().X, dtype=np.float64, copy=True)
    if data.shift is not None:
        X.data -= data.shift[X.indices]  # only columns that every row stores have one
    if data.intercept:
        X = sparse.hstack([X, sparse.csr_array(np.ones((data.n_rows, 1)))], "csr")
    by_entry = factors.repeat(np.diff(X.indptr))
    X.data = np.where(by_entry == 0, 0.0, X.data * by_entry)  # a row without weight may hold anything
    X.eliminate_zeros()
    return X


def magnitudes(X: Sparse) -> Magnitudes:
    """The tally of all the entries of a CSR matrix that stores no zero."""
    logs, counts = (np.bincount(X.indices, each, X.shape[1]) for each in (np.log(np.abs(X.data)), None))
    return Magnitudes(logs.astype(np.float64), counts.astype(np.float64))


def triangle(data: "LocalData", weights: Floats) -> Floats | None:
    """R from the QR of the weighted rows, if their Gram matrix suffices to find it."""
    rows = weighted(data, np.sqrt(weights))
    found = relations.from_gram(rows, (rows.T @ rows).toarray())
    return None if found is None else found[0]
