"""Copies of some columns of a design."""

from collections.abc import Iterator

import numpy as np

from fastlr._data import Indices
from fastlr._data.local.coded import CodedColumns
from fastlr._data.local.design import Design, Piece
from fastlr._data.local.forms import FrameColumns
from fastlr._kernels import columns

_GATHER_WORK = 8  # for an element, which is a cache line of its own


def take_columns(design: Design, chosen: Indices) -> Design:
    """A copy in the same layout, so that the same machine code reads it."""
    if isinstance(design, CodedColumns) and chosen.size and (np.diff(chosen) > 0).all():
        return design.take(chosen)
    if isinstance(design, FrameColumns) and chosen.size and not design.sparse:
        return Design(FrameColumns([design.columns[j] for j in chosen]).X)
    X = design.X
    if design.sparse and (np.diff(chosen) > 0).all():
        return take_sparse(Design(X), chosen)  # its kernels read only CSR
    if design.sparse or design.matrix is None or not X.flags.c_contiguous:
        return Design(X[:, chosen])
    out, chosen = np.empty((design.n, chosen.size), X.dtype), np.arange(design.p)[chosen]

    def visit(pieces: Iterator[Piece]) -> None:
        for piece in pieces:
            columns.gather(piece.X, piece.start, chosen, out[piece.rows])

    design.map_chunks(visit, _GATHER_WORK * out.size)
    return Design(out)


def take_sparse(design: Design, chosen: Indices) -> Design:
    """Distinct columns of CSR. Unless they are in order, neither are the copy's entries."""
    X, index = design.X, design.X.indptr.dtype
    places, indptr = np.full(design.p, -1, index), np.zeros(design.n + 1, index)
    places[chosen] = np.arange(chosen.size)

    def count(pieces: Iterator[Piece]) -> None:
        for piece in pieces:
            columns.count_kept(piece.X, piece.start, places, indptr[1:][piece.rows])

    def copy(pieces: Iterator[Piece]) -> None:
        for piece in pieces:
            entries = slice(indptr[piece.rows.start], indptr[piece.rows.stop])
            columns.copy_kept(piece.X, piece.start, piece.rows.stop, places, part.data[entries], part.indices[entries])

    design.map_chunks(count, design.work)
    part = type(X)((design.n, chosen.size))
    part.indptr = indptr.cumsum(out=indptr)
    part.data, part.indices = np.empty(indptr[-1], X.dtype), np.empty(indptr[-1], index)
    design.map_chunks(copy, design.work)
    return Design(part)
