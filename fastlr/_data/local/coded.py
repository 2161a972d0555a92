"""Designs with categories, which are held as a code for each row and stand for a column of ones for each level."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Indices
from fastlr._data.local.design import ROW_WORK, SPARSE_WORK, Design, Piece
from fastlr._data.local.forms import TABLE_ELEMENTS, FrameColumns
from fastlr._kernels import Floats, aligned, categories
from fastlr._machine.lanes import STRIDE
from fastlr._machine.threads import parallel_map


def code_type(levels: int) -> np.dtype[Any]:
    """The narrowest type for the codes of so many levels."""
    return np.min_scalar_type(-max(levels, 1))


class CodedColumns(FrameColumns):
    """Variables that each hold numbers, if they have 0 `levels`, or else codes that are from -1 to their last level.

    To solvers it is a sparse design. Its `X` is a CSR copy, made only for a route that needs one.
    """

    categorical = True

    def __init__(self, columns: Sequence[NDArray[Any]], levels: Sequence[int]) -> None:
        pairs = zip(columns, levels, strict=True)
        super().__init__([x.astype(code_type(k)) if k and x.dtype.char not in "bhi" else x for x, k in pairs])
        self.levels = np.array(levels, np.int64)
        self.firsts = np.cumsum([0, *np.maximum(self.levels, 1)])  # each variable's first column, and then the end
        self.p, self.sparse = int(self.firsts[-1]), True
        self.matrix = self._table = self._table._replace(levels=self.levels, n_columns=self.p)
        ones = sum(int(np.count_nonzero(self.columns[v] >= 0)) for v in np.flatnonzero(self.levels))
        self.stored = ones + self.n * len(self.numbers)
        self.work = self.n * (len(self.numbers) + SPARSE_WORK * int(np.count_nonzero(self.levels)) + ROW_WORK)

    def __reduce__(self) -> tuple[Any, ...]:
        return CodedColumns, (self.columns, self.levels)

    @property
    def numbers(self) -> dict[int, NDArray[Any]]:
        """The variables that hold numbers, by their columns in X."""
        return {int(self.firsts[v]): self.columns[v] for v in np.flatnonzero(self.levels == 0)}

    @cached_property
    def X(self) -> Any:
        return self._sparse_rows(0, self.n, self.stored)

    def _sparse_rows(self, begin: int, end: int, most_entries: int) -> Any:
        from scipy import sparse

        index = np.int32 if most_entries < 2**31 else np.int64
        data, indices = np.empty(most_entries + 1), np.empty(most_entries + 1, index)
        indptr, tile = np.zeros(end - begin + 1, index), aligned(len(self.columns), STRIDE)
        for piece in self.pieces(begin, end):
            starts = indptr[piece.start - begin : piece.rows.stop - begin + 1]
            categories.copy_entries(self._table, piece.start, tile, starts, indices, data)
        parts: Any = data[: indptr[-1]], indices[: indptr[-1]], indptr
        X = sparse.csr_array(parts, (end - begin, self.p))
        X.has_canonical_format = True
        return X

    def unless_small(self) -> Design:
        """This design, or its CSR copy if that is small, which spares compiling kernels for a frame's columns."""
        return self if self.stored > TABLE_ELEMENTS else self.by_rows()

    def canonical(self) -> Design:
        return self

    def by_rows(self) -> Design:
        return Design(self.X)

    def rows(self, rows: Indices) -> Design:
        return CodedColumns([column[rows] for column in self.columns], self.levels.tolist()).by_rows()

    def take(self, chosen: Indices) -> Design:
        """Some columns, which must be in order. They are CSR if they leave most rows of the categories empty."""
        edges = np.searchsorted(chosen, self.firsts)
        kept, counts = np.flatnonzero(np.diff(edges)), np.diff(edges)

        def variable(v: int) -> NDArray[Any]:
            if not self.levels[v] or counts[v] == self.levels[v]:
                return self.columns[v]
            codes = np.full(self.levels[v] + 1, -1, code_type(counts[v]))
            codes[chosen[edges[v] : edges[v + 1]] - self.firsts[v]] = np.arange(counts[v])
            return np.asarray(codes[self.columns[v]])

        part = CodedColumns(parallel_map(variable, kept.tolist()), (counts * (self.levels > 0))[kept].tolist())
        return part if 2 * part.stored > part.n * kept.size else part.by_rows()

    def half_gram(self, piece: Piece, shift: Floats | None, weights: Floats, out: Floats) -> None:
        if piece.X is self._table and self._by_entries(len(out)):
            X = self._sparse_rows(piece.start, piece.start + weights.size, weights.size * len(self.columns))
            piece = piece._replace(X=Design(X).matrix, start=0)
        super().half_gram(piece, shift, weights, out)

    def first_non_finite(self) -> tuple[int, int, float] | None:
        numbers = self.numbers
        found = FrameColumns(list(numbers.values())).first_non_finite() if numbers else None
        return found and (found[0], list(numbers)[found[1]], found[2])
