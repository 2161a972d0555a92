"""A table that is mostly dummies is far quicker to fit as a sparse matrix."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design, Piece
from fastlr._data.local.forms import FrameColumns
from fastlr._data.local.sampling import spread_over
from fastlr._kernels import compress


def compressed(data: LocalData, most_share: float) -> LocalData:
    """The same dense data on a sparse copy of X, if that takes no more than this share of X's bytes."""
    design = data.design
    probes = design.rows(spread_over(design.n, 1 + 20_000 // design.p)).X
    itemsize = 8 if isinstance(design, FrameColumns) else design.X.itemsize
    most_entries = most_share * design.stored * itemsize / (probes.itemsize + 4)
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
