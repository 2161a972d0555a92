"""A table that is mostly dummies is far quicker to fit as a sparse matrix."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fastlr._data import Data
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design, Piece
from fastlr._data.local.forms import FrameColumns
from fastlr._data.local.sampling import spread_over
from fastlr._kernels import compress

_LEAST_ELEMENTS = 2**20
_MOST_SHARE = 0.2  # of X's bytes, for the copy


def compressed(data: Data) -> Data:
    """The same data on a sparse copy of X, if that is small."""
    if not isinstance(data, LocalData) or data.shift is not None:
        return data
    design = data.design
    if design.sparse or not _LEAST_ELEMENTS <= design.stored < 2**33:
        return data
    probes = design.rows(spread_over(design.n, 1 + 20_000 // design.p)).X
    itemsize = 8 if isinstance(design, FrameColumns) else design.X.itemsize
    most_entries = _MOST_SHARE * design.stored * itemsize / (probes.itemsize + 4)
    if np.count_nonzero(probes) / probes.size > most_entries / design.stored:
        return data
    design, indptr = design.by_rows(), np.zeros(design.n + 1, np.int32)

    def count(pieces: Iterator[Piece]) -> None:
        for piece in pieces:
            compress.count_nonzero(piece.X, piece.start, indptr[1:][piece.rows])

    def copy(pieces: Iterator[Piece]) -> None:
        for piece in pieces:
            compress.copy_nonzero(piece.X, piece.start, indptr[piece.rows.start : piece.rows.stop + 1], values, indices)

    design.map_chunks(count, design.work)
    if (entries := int(indptr.sum(dtype=np.int64))) > most_entries:
        return data
    np.cumsum(indptr, out=indptr)
    values, indices = np.zeros(entries, probes.dtype), np.zeros(entries, np.int32)
    design.map_chunks(copy, 2 * design.work)
    matrix = sparse.csr_array((values, indices, indptr), (design.n, design.p))
    matrix.has_canonical_format = True
    return data.on(Design(matrix))
