"""A matrix in local memory, as the kernels read it: in chunks for the threads, and in pieces for the cache."""

import copy
import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastlr._data import Indices
from fastlr._kernels import Csr, Floats, Matrix, aligned, columns, gram
from fastlr._kernels.parts import SHARED_WORK, team_for
from fastlr._machine.board import PARTS, Team
from fastlr._machine.lanes import HEIGHT, STRIDE, WIDTH
from fastlr._machine.threads import parallel_map, serial_blas, stop_if_cancelled

Result = TypeVar("Result")

# Work is counted in elements of X read by a pass for the loss and gradient, about 0.2 ns each.
ROW_WORK = 12  # for a row's exp and log
SPARSE_WORK = 5  # for a stored entry
_SHARED_FROM = 150_000  # smaller X has often just been converted, and is slow to reach from another core
_THREADED_WORK = 500_000  # less than this is not worth a trip to the pool
_CHUNK_WORK = 1_500_000
_HEAD_START = 100_000
_MOST_CHUNKS = 64
_PIECE_ELEMENTS = 2**20  # in the last-level cache for a second use
_CONVERTED_ELEMENTS = 2**17  # in the second-level cache
# From here BLAS forms a Gram matrix faster than our kernel, the copy into tiles included. The kernel suits AVX-512.
_BLAS_WIDTH = 1024 if HEIGHT == 8 else 256
_BLAS_TILE_WIDTH = 160  # and from here, if the tile exists
_TILE_ROWS = 1024  # enough for BLAS to reach its speed
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_UNSIGNED = {4: np.dtype(np.uint32), 8: np.dtype(np.uint64)}


def dense_gram_work(rows: Any, width: int) -> Any:
    """The work of a Gram matrix or Hessian of dense columns, for a number of rows or an array of them."""
    return rows * width * (width + 24) / 15


def read_only(array: Any) -> Any:
    """A view through which nothing can be written."""
    (view := array.view()).setflags(False)
    return view


class Piece(NamedTuple):
    """Consecutive rows: they begin at row `start` of `X`, and are `rows` of the whole."""

    X: Matrix
    start: int
    rows: slice
    share: float = 0.0  # of the whole's work, if the other threads are free to help with it

    def team(self, work: float, sums: int = 0, scratch: int = 0) -> Team:
        """Choose the threads for this piece's share of a kernel that takes that much `work` on all the rows."""
        work *= self.share
        return team_for(work if work > _SHARED_FROM else 0, sums, scratch)

    def tiles(self, shift: Floats | None, weights: Floats, width: int) -> Iterator[tuple[slice, Floats]]:
        """`[X - shift, 1].T * sqrt(weights)` for the first `weights.size` rows, a strip at a time.

        Each tile comes with its rows in the piece, and is overwritten by the next.
        """
        strip = min(_TILE_ROWS, weights.size) // WIDTH * WIDTH + WIDTH  # as `pieces` rounds
        tile = aligned(width, strip + WIDTH)
        for top in range(0, weights.size, strip):
            rows = slice(top, min(top + strip, weights.size))
            gram.tile_of(self.X, shift, self.start + top, weights[rows], tile)
            yield rows, tile[:, : rows.stop - top]


def self_product(tile: Floats) -> Floats:
    """Return `tile @ tile.T`, by our kernel where that is faster than BLAS."""
    width, rows = tile.shape
    if width >= _BLAS_TILE_WIDTH or width == 1 or rows == 1 or not tile.flags.c_contiguous:
        return tile @ tile.T
    _add_upper(Piece(tile.T, 0, slice(rows)), None, np.ones(rows), 0, upper := np.zeros((width, width)))
    return _mirrored(upper)


def _add_upper(piece: Piece, shift: Floats | None, weights: Floats, work: float, out: Floats) -> None:
    team = piece.team(work, out.size, len(out) * STRIDE // 4)
    gram.upper(team, piece.X, shift, piece.start, weights, aligned(len(team[PARTS]), len(out), STRIDE), out)


def _mirrored(uppers: Floats) -> Floats:
    return np.where(on_or_below(uppers.shape[-1]), uppers.mT, uppers)


@functools.lru_cache(4)
def on_or_below(width: int) -> Any:
    return np.tri(width, dtype=bool)


class Design:
    """A dense array of any real type and layout, or a CSR matrix of floats whose indices have been checked."""

    categorical = False  # whether it knows which columns are the levels of a category
    gram_type: Any = np.float64  # of the products of dense tiles

    def __init__(self, X: Any) -> None:
        self.n, self.p = X.shape
        self.sparse = not isinstance(X, np.ndarray)
        self.matrix: Matrix = None  # stays None if the kernels cannot read X in place
        if self.sparse:
            self.matrix = Csr(X.data, X.indices.view(_UNSIGNED[X.indices.itemsize]), X.indptr, self.p)
        elif X.dtype in _FLOATS and X.flags.forc:  # aligned or not: arrays that came over a network seldom are
            self.matrix = X
        elif X.size <= _CONVERTED_ELEMENTS:
            self.matrix = X = X.astype(np.float64)
        self.X = X
        self.stored: int = X.indptr.item(-1) if self.sparse else X.size
        self.work = self.stored * (SPARSE_WORK if self.sparse else 1) + ROW_WORK * self.n

    def protect(self) -> None:
        """Hold only read-only views of X, which may be the user's own, so that a write is an error and not a loss."""
        if not self.sparse:
            self.X = X = read_only(self.X) if self.X.flags.writeable else self.X
            self.matrix = None if self.matrix is None else X
        elif self.X.data.flags.writeable:
            self.X = X = copy.copy(self.X)
            X.data, X.indices, X.indptr = map(read_only, (X.data, X.indices, X.indptr))

    def map_chunks(
        self, visit: Callable[[Iterator[Piece]], Result], work: float, floats: int = 0, shares: bool = False
    ) -> list[Result]:
        """Give `visit` the pieces of each chunk, on the threads. It takes `work` in all, and holds that many `floats`.

        If `visit` `shares` its work through the pieces' teams, all but large data is one piece. The chunks depend on
        the problem alone, so sums over them do not depend on the number of threads.
        """
        if work < (SHARED_WORK if shares else _THREADED_WORK) and self.matrix is not None:
            return [visit(iter([Piece(self.matrix, 0, slice(0, self.n), 1.0)]))]
        if work < _THREADED_WORK or self.n < 4 * WIDTH:
            return [visit(self.pieces(0, self.n))]
        most = min(work / _CHUNK_WORK, _MOST_CHUNKS, self.stored / (32 * floats + 1), self.n / WIDTH)
        chunks = 2 ** int(math.log2(max(most, 2)))
        # The caller takes the first chunk. If that outlasts a thread's waking, the caller need not sleep and wake too.
        lead = _HEAD_START / work if chunks == 2 else 0
        edges = [0, *(int(self.n * (k / chunks + lead)) // WIDTH * WIDTH for k in range(1, chunks)), self.n]
        return parallel_map(lambda k: visit(self.pieces(edges[k], edges[k + 1])), range(chunks))

    def total(
        self, add: Callable[[Piece, Floats], None], shape: tuple[int, ...], work: float, shares: bool = True
    ) -> Floats:
        """The sum that `add(piece, out)` builds over all the pieces."""

        def visit(pieces: Iterator[Piece]) -> Floats:
            out = np.zeros(shape)
            for piece in pieces:
                add(piece, out)
            return out

        return functools.reduce(operator.iadd, self.map_chunks(visit, work, math.prod(shape), shares))

    def pieces(self, begin: int, end: int) -> Iterator[Piece]:
        """The rows from `begin` to `end`, in pieces that fit in the cache."""
        per_row = self.stored // max(self.n, 1) + WIDTH
        size = (_CONVERTED_ELEMENTS if self.matrix is None else _PIECE_ELEMENTS) // per_row
        size = max(size, min(_TILE_ROWS, 4 * _PIECE_ELEMENTS // per_row))
        size += WIDTH - size % WIDTH
        for top in range(begin, end, size):
            stop_if_cancelled()
            rows = slice(top, min(top + size, end))
            if self.matrix is None:
                yield Piece(self.converted(rows), 0, rows)
            else:
                yield Piece(self.matrix, top, rows)

    def canonical(self) -> "Design":
        """The same X with each sparse entry stored once, as it must be to be shifted or squared."""
        if not self.sparse or self.X.has_canonical_format:
            return self
        (X := self.X.copy()).sum_duplicates()
        return Design(X)

    def in_usual_types(self) -> "Design":
        """The same X with float64 values and int32 indices if it is CSR, for the kernels that sparse X seldom needs.

        Those are then compiled once, and not for each pair of types.
        """
        X = self.matrix
        if (
            not isinstance(X, Csr)
            or max(self.stored, self.p) >= 2**31
            or (X.data.itemsize, X.indptr.itemsize) == (8, 4)
        ):
            return self
        X = copy.copy(self.X)
        X.data = X.data.astype(np.float64, copy=False)
        X.indices, X.indptr = X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int32, copy=False)
        return Design(X)

    def by_rows(self) -> "Design":
        """The same X, for kernels that take many columns of a row at once, as those for several outputs do."""
        return self.in_usual_types() if self.sparse and not self._repays_laying_out() else self

    def converted(self, rows: slice) -> Floats:
        """Some dense rows as the kernels read them."""
        return self.X[rows].astype(np.float64)

    def laid_out(self, parameters: Floats) -> Floats:
        """The parameters in the order that the kernels read fastest: for sparse X, a column's classes side by side."""
        return np.asfortranarray(parameters) if len(parameters) > 1 and self._repays_laying_out() else parameters

    def _repays_laying_out(self) -> bool:
        return self.sparse and self.stored > 4 * self.p

    def products(self, factors: Floats, shift: Floats | None = None, width: int = 0) -> Floats:
        """`factors @ (X - shift)`, followed by zeros up to the `width`."""
        padded = np.zeros((len(factors), self.n + WIDTH))  # only the last piece can end within a lane
        padded[:, : self.n], work = factors, self.work * (0.5 + len(factors) / 8)

        def add(piece: Piece, out: Floats) -> None:
            top, count = piece.rows.start, piece.rows.stop - piece.rows.start
            columns.add_products(piece.team(work, out.size), piece.X, shift, piece.start, count, padded, top, out)

        return self.total(add, (len(factors), max(width, self.p)), work)

    def pass_work(self, outputs: int) -> float:
        """The work of a pass. Classes share the reading of dense X, and large X is slow to come from memory."""
        if self.sparse:
            return self.work * (1 if outputs == 1 else 1 + outputs / 4)
        return max(
            self.stored * (0.6 + 0.4 * outputs) + ROW_WORK * self.n * outputs, 2 * self.stored * (self.stored > 2**22)
        )

    def gram_work(self, width: int) -> float:
        """The work of a Gram matrix, beyond reading X."""
        return min(self._gram_works(width))

    def _gram_works(self, width: int) -> tuple[float, float]:
        """The work of a Gram matrix from dense tiles, and of one from the stored entries."""
        entries = 1.5 * self.stored * (self.stored / max(self.n, 1) + 8) if self.sparse else math.inf
        return dense_gram_work(self.n, width), entries

    def add_moments(self, piece: Piece, shift: Floats | None, weights: Floats, out: Floats) -> None:
        gram.moments(piece.team(self.work, out.size), piece.X, shift, piece.start, weights, out)

    def half_gram(self, piece: Piece, shift: Floats | None, weights: Floats, out: Floats) -> None:
        """Add the weighted Gram matrix of the piece's first rows to `out`, in the form that `whole_gram` completes."""
        width = len(out)
        if self._by_entries(width):
            gram.sparse_half(piece.team(self.gram_work(width), out.size), piece.X, shift, piece.start, weights, out)
        elif not self._by_blas(width):
            _add_upper(piece, shift, weights, self.gram_work(width), out)
        else:
            with serial_blas():
                for _, tile in piece.tiles(shift, weights, width):
                    product = (low := tile.astype(self.gram_type, copy=False)) @ low.T
                    out += product if np.isfinite(product.trace()) else tile @ tile.T

    def whole_gram(self, halves: Floats) -> Floats:
        width = halves.shape[-1]
        if self._by_entries(width):
            return halves + halves.mT
        return halves if self._by_blas(width) else _mirrored(halves)

    def _by_blas(self, width: int) -> bool:
        return width >= _BLAS_WIDTH or self.gram_type == np.float32

    def _by_entries(self, width: int) -> bool:
        tiles, entries = self._gram_works(width)
        return entries < tiles

    def rows(self, rows: Indices) -> "Design":
        """A copy of some rows, in a form that the kernels read in place."""
        X = self.X
        if self.sparse or not (X.flags.forc and X.flags.aligned):  # `take` would first copy the whole
            X = X[rows]
        else:
            X = X.take(rows, axis=0) if X.flags.c_contiguous else X.T.take(rows, axis=1).T
        return Design(X if X.dtype in _FLOATS else X.astype(np.float64))

    def thinned(self, piece: Piece, weights: Floats, every: int) -> tuple[Piece, Indices | slice, Floats]:
        """At most one in `every` of a piece's rows, their places in it, and weights that make them stand for all."""
        if every == 1:
            return piece, slice(None), weights
        chosen, raised = np.empty(weights.size, np.intp), np.empty(weights.size)
        count = gram.thin(weights, max(weights.sum() * every / weights.size, 1e-300), chosen, raised)
        X, share = self.rows(piece.rows.start + chosen[:count]).matrix, piece.share * count / weights.size
        return Piece(X, 0, piece.rows, share), chosen[:count], raised[:count]

    def first_non_finite(self) -> tuple[int, int, float] | None:
        if self.sparse:
            for at in np.flatnonzero(~np.isfinite(self.X.data[: self.stored]))[:1]:
                return int(np.searchsorted(self.X.indptr, at, "right") - 1), int(self.X.indices[at]), self.X.data[at]
            return None
        for piece in self.pieces(0, self.n):
            block = piece.X if self.matrix is None else self.converted(piece.rows)
            if not (finite := np.isfinite(block)).all():
                row, column = np.unravel_index(finite.argmin(), finite.shape)
                return int(piece.rows.start + row), int(column), block[row, column]
        return None
