"""Recognising categories in a CSR matrix, such as one from an encoder: runs of columns that hold a single 1 a row."""

from collections.abc import Iterator

import numpy as np

from fastlr._data import Indices
from fastlr._data.local.coded import CodedColumns, code_type
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design, Piece
from fastlr._data.local.sampling import spread_over
from fastlr._kernels import Floats, categories

_PROBED_ENTRIES = 8000  # which rule out most other matrices
_MOST_VARIABLES = 500


def as_categories(data: LocalData) -> LocalData:
    """The same sparse data on a copy of X as codes and numbers, if that has about as many values as X stores."""
    design = data.design
    most = int(min(1.5 * design.stored / design.n + 2, _MOST_VARIABLES))
    if np.diff(design.X.indptr).max() > most:  # a row has at most one entry for each variable
        return data
    some = design.rows(spread_over(design.n, _PROBED_ENTRIES // most)).X
    used, places = np.unique(some.indices, return_inverse=True)  # a wide matrix has far more columns than these use
    probes = Design(
        type(some)((some.data, places.astype(some.indptr.dtype), some.indptr), (some.shape[0], used.size + 1))
    )
    found = _variables(probes, None, most) and _variables(design, data.shift, most)
    if not (found and found[1].any()):
        return data
    firsts, levels = found
    coded = levels > 0
    homes = np.where(coded, coded.cumsum() - 1, -(~coded).cumsum()).astype(np.int16).repeat(np.maximum(levels, 1))
    codes, numbers = np.full((coded.sum(), design.n), -1, np.int32), np.zeros(((~coded).sum(), design.n))

    def copy(pieces: Iterator[Piece]) -> None:
        for piece in pieces:
            categories.split_entries(piece.X, piece.start, piece.rows.stop, homes, firsts[coded], codes, numbers)

    design.map_chunks(copy, design.work)
    variables = zip(homes[firsts].tolist(), levels.tolist(), strict=True)
    columns = [codes[home].astype(code_type(count)) if count else numbers[~home] for home, count in variables]
    return data.on(CodedColumns(columns, levels.tolist()), data.shift)


def _variables(design: Design, shift: Floats | None, most: int) -> tuple[Indices, Indices] | None:
    """Each variable's first column and its number of levels, which is 0 for numbers, unless there are too many."""

    def visit(pieces: Iterator[Piece]) -> tuple[bool, Indices]:
        previous = np.full(design.p, -1, np.intp)
        return all(categories.survey(piece.X, piece.start, piece.rows.stop, previous) for piece in pieces), previous

    in_order, parts = zip(*design.map_chunks(visit, design.work, design.p), strict=True)
    if not all(in_order):
        return None
    previous, columns = np.max(parts, axis=0), np.arange(design.p)
    numeric = (previous == columns) | (shift is not None and shift != 0)
    # A category ends before the first column that shares a row with one of its own, or that holds numbers.
    reach, edges = np.maximum.accumulate(np.where(numeric, columns, previous)), [0]
    while edges[-1] < design.p:
        if len(edges) > most:
            return None
        edges.append(max(int(reach.searchsorted(edges[-1])), edges[-1] + 1))
    firsts = np.array(edges[:-1])
    return firsts, np.diff(edges) * ~numeric[firsts]
