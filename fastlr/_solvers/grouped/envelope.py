"""The Schur complement in an order that keeps its Cholesky factor small, and that factor's uses.

A barely connected graph, on which conjugate gradients are slow, has a narrow envelope. So has a nesting of factors.
"""

import functools
import itertools
import math
import operator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dpotri
from scipy.sparse.csgraph import reverse_cuthill_mckee

from fastlr._data import Indices
from fastlr._kernels import Floats
from fastlr._kernels.grouped import Codes, envelope, schur
from fastlr._machine.threads import parallel_map, stop_if_cancelled
from fastlr._solvers.grouped.groups import Groups

MOST_DENSE = 5000  # levels
_SEARCH_TIME = 10  # for each row
_SLICE_TIME = 1e8  # between looks for Ctrl-C. Times here are rough nanoseconds.


class Envelope(NamedTuple):
    """The shape of the matrix, as `_kernels/grouped/envelope.py` describes it. A dense one is a whole square."""

    positions: Codes  # each level's row
    firsts: Indices
    bases: Indices
    time: float  # to factorise it
    dense: bool

    @property
    def size(self) -> int:
        return int(self.bases[-1]) + self.bases.size if self.bases.size else 0

    @property
    def diagonal(self) -> Indices:
        """Where each level's entry on the diagonal is."""
        return self.bases[self.positions] + self.positions

    def fits(self, rows: int) -> bool:
        """Whether its time and memory are within the limit, or small beside those of so many rows."""
        return self.size <= max(MOST_DENSE**2, 4 * rows) and self.time <= max(_dense(MOST_DENSE).time, 1e3 * rows)

    def slices(self, time: float) -> list[tuple[int, int]]:
        """Its rows in runs, for work that takes this long on all of them."""
        edges = np.linspace(0, self.bases.size, 2 + int(time / _SLICE_TIME))
        return list(itertools.pairwise(edges.astype(int).tolist()))


def _dense(size: int) -> Envelope:
    rows = np.arange(size)
    return Envelope(rows.astype(np.uint32), 0 * rows, size * rows, size**3 / 100 + 2 * size**2, True)


def is_small(groups: Groups) -> bool:
    """Whether a dense factor takes less time than the search for a better order would."""
    return _dense(groups.others).time <= _SEARCH_TIME * groups.n


def planned(groups: Groups) -> Envelope:
    """The quickest of a few orders. Small factors, such as years, often touch everything, and so go last."""
    best = _dense(groups.others)
    for factors in range(1, len(groups.codes)):
        if best.time > _SEARCH_TIME * groups.n:
            best = min(best, _banded(groups, factors), key=lambda each: each.time)
    return best


def _banded(groups: Groups, factors: int) -> Envelope:
    """The envelope when the levels of the first few factors are in reverse Cuthill-McKee order."""
    codes, count, rows = groups.codes, sum(groups.factors.sizes[:factors]), np.arange(groups.others)
    hubs = codes[0, groups.starts[:-1]].repeat(np.diff(groups.starts))  # links to one level stand for a group's all
    linked = codes[:factors] != hubs
    ends: Any = np.broadcast_to(hubs, linked.shape)[linked], codes[:factors][linked]
    graph = sparse.csr_array((np.ones(ends[0].size, bool), ends), (count, count))
    positions, firsts = rows.astype(np.uint32), rows.copy()
    positions[reverse_cuthill_mckee(graph)] = rows[:count]
    schur.reach(groups.starts, codes, positions, firsts)
    lengths = rows - firsts + 1
    before = np.cumsum(lengths) - lengths
    products = np.minimum(lengths**2 / 2, before - before[firsts]).sum()
    return Envelope(positions, firsts, before - firsts, float(products / 4 + 12 * lengths.sum()), False)


def workspace(groups: Groups) -> tuple[Floats, Codes, Codes]:
    """The `work` of the kernels in `schur`."""
    return np.empty(groups.others), np.empty(groups.others, np.uint32), np.zeros(groups.others, np.uint32)


class Cholesky:
    """The factor of the Schur complement, for a `ridge` on the groups and an addition to the others' `diagonal`."""

    def __init__(self, groups: Groups, shape: Envelope, curvatures: Floats, ridge: float, diagonal: Floats) -> None:
        self.groups, self.shape, self.ridge, size = groups, shape, ridge, groups.others
        self.factor = self._assembled(curvatures, diagonal)
        if shape.dense and size:
            if not dpotrf(self.factor.reshape(size, size).T, clean=0, overwrite_a=1)[1]:
                return
            self.factor = self._assembled(curvatures, diagonal)  # rounding made a pivot negative
        least = np.empty(size)
        least[shape.positions] = diagonal
        for begin, end in shape.slices(shape.time):
            stop_if_cancelled()
            envelope.factorise(begin, end, shape.firsts, shape.bases, least, self.factor)

    def _assembled(self, curvatures: Floats, diagonal: Floats) -> Floats:
        groups, shape, model = self.groups, self.shape, (curvatures, self.ridge)

        def visit(chunks: list[tuple[int, int]]) -> Floats:
            matrix, work = np.zeros(shape.size), workspace(groups)
            for chunk in chunks if groups.others else ():
                stop_if_cancelled()
                schur.assemble(*chunk, groups.starts, groups.codes, model, (shape.positions, shape.bases), work, matrix)
            return matrix

        count = min(len(groups.chunks), 1 + 2 * groups.n // (shape.size + 1))  # each thread needs a matrix of its own
        matrix = functools.reduce(operator.iadd, parallel_map(visit, [groups.chunks[k::count] for k in range(count)]))
        matrix[shape.diagonal] += diagonal
        return matrix

    def solved(self, table: Floats) -> Floats:
        """The inverse times a table of the other levels."""
        ordered = np.empty(table.shape)
        ordered[:, self.shape.positions] = table
        for block in ordered:
            envelope.solve(self.shape.firsts, self.shape.bases, self.factor, block)
        return ordered.take(self.shape.positions, axis=1)

    def log_pivots(self) -> Floats:
        """A term of the log determinant for each of the other levels."""
        return 2 * np.log(self.factor[self.shape.diagonal])

    def variances(self, curvatures: Floats) -> Floats:
        """For each factor and row, the covariance of that effect with the sum of the row's effects."""
        groups, shape, parts = self.groups, self.shape, np.empty(self.groups.codes.shape)
        model, places = (curvatures, self.ridge, self._inverse()), (shape.positions, shape.bases)

        def visit(first: int, end: int) -> None:
            out = np.empty(groups.others), parts
            schur.variances(first, end, groups.starts, groups.codes, model, places, workspace(groups), out)

        groups.map(visit)
        return parts

    def _inverse(self) -> Floats:
        shape, size = self.shape, math.isqrt(self.factor.size)
        if shape.dense and size:
            return np.asarray(dpotri(self.factor.reshape(size, size).T)[0].T.ravel())
        inverse = np.zeros(self.factor.size)
        for begin, end in reversed(shape.slices(2 * shape.time)):
            stop_if_cancelled()
            envelope.invert(begin, end, shape.firsts, shape.bases, self.factor, inverse)
        return inverse
