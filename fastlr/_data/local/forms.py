"""Designs that are held by columns. Their `X` is a copy in the usual form, made only for a route that needs one."""

from collections.abc import Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Indices
from fastlr._data.local.design import ROW_WORK, SPARSE_WORK, Design, read_only
from fastlr._kernels import Floats, Frame, aligned, tables
from fastlr._machine.threads import parallel_map

TABLE_ELEMENTS = 2**17  # fewer are gathered into an array, which spares compiling kernels for a frame's columns


class FrameColumns(Design):
    """A frame's numeric columns. Kernels read them `in_place`, or else in converted pieces."""

    def __init__(self, columns: Sequence[NDArray[Any]], in_place: bool = True) -> None:
        self.columns = [np.require(x, x.dtype if x.dtype in tables.TYPES else float, ("C", "A")) for x in columns]
        self.n, self.p, self.sparse = len(columns[0]), len(columns), False
        self.stored, self.work = self.n * self.p, self.n * (self.p + ROW_WORK)
        places = np.array([(each.ctypes.data, tables.TYPES.index(each.dtype)) for each in self.columns], np.int64)
        self._table = Frame(places[:, 0].copy(), places[:, 1].copy(), np.zeros(self.p, np.int64), self.p)
        self.matrix = self._table if in_place else None

    def __reduce__(self) -> tuple[Any, ...]:
        return FrameColumns, (self.columns, self.matrix is not None)  # a copy's columns have other addresses

    def protect(self) -> None:
        self.columns = list(map(read_only, self.columns))

    def by_rows(self) -> Design:
        return FrameColumns(self.columns, in_place=False)

    @cached_property
    def X(self) -> Floats:
        values = np.empty((self.p, self.n))
        parallel_map(lambda j: np.copyto(values[j], self.columns[j]), range(self.p))
        return values.T

    def converted(self, rows: slice) -> Floats:
        tables.copy_rows(self._table, rows.start, values := aligned(self.p, rows.stop - rows.start))
        return values.T

    def rows(self, rows: Indices) -> Design:
        return Design(np.array([column[rows] for column in self.columns], np.float64).T)


class SparseColumns(Design):
    """A CSC matrix of floats whose indices have been checked."""

    def __init__(self, X: Any) -> None:
        (self.n, self.p), self.sparse, self.stored, self._given = X.shape, True, int(X.indptr[-1]), X
        self.work = self.stored * SPARSE_WORK + ROW_WORK * self.n
        # SciPy's own transpose takes longer than a small product.
        parts = {"data": X.data, "indices": X.indices, "indptr": X.indptr}
        self.transposed = Design(SimpleNamespace(**parts, shape=(self.p, self.n)))

    def protect(self) -> None:
        """Fits read only `X`, which is a copy."""

    @cached_property
    def X(self) -> Any:
        return self._given.tocsr()

    @cached_property
    def matrix(self) -> Any:
        return Design(self.X).matrix

    def margins(self, coef: Floats) -> Floats:
        """`coef @ X.T`."""
        return self.transposed.products(coef)
