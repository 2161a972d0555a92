"""The factors of a fit's rows: as they were given, and sorted by the one that has the most levels."""

import itertools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from fastlr._data import Block, Indices, NotFiniteError
from fastlr._data.local.data import LocalData
from fastlr._kernels import Floats
from fastlr._kernels.grouped import Codes, Flags, means, sorting
from fastlr._machine.threads import parallel_map

Result = TypeVar("Result")

_CHUNK_ROWS = 16_384
_MOST_CHUNKS = 32
_MOVED = 2**16  # rows at a time


class Factors(NamedTuple):
    """Each row's level of each factor. The levels of all the factors are numbered in one sequence."""

    codes: Codes  # (factors, rows)
    sizes: list[int]

    @classmethod
    def of(cls, codes: list[Indices], sizes: list[int]) -> "Factors":
        """From codes that start at zero for each factor."""
        found = cls(np.empty((len(codes), codes[0].size), np.uint32), sizes)
        spans = found.spans
        parallel_map(lambda k: np.add(codes[k], spans[k].start, found.codes[k], casting="unsafe"), range(len(codes)))
        return found

    @property
    def spans(self) -> list[slice]:
        """The numbers of each factor's levels."""
        return list(itertools.starmap(slice, itertools.pairwise(itertools.accumulate(self.sizes, initial=0))))

    def tally(self, outcomes: Flags) -> tuple[Flags, Indices]:
        """The outcomes that each level holds, and its number of rows that are not left out."""
        seen, counts = np.zeros(sum(self.sizes), np.uint8), np.zeros(sum(self.sizes), np.intp)
        parallel_map(lambda codes: sorting.tally(codes, outcomes, seen, counts), list(self.codes))
        return seen, counts

    def summed(self, effects: Floats) -> Floats:
        """The sum of each row's effects."""
        found = effects.take(self.codes[0])
        for codes in self.codes[1:]:
            found += effects.take(codes)
        return found


def outcomes_of(data: LocalData) -> Flags:
    """Whether each row holds a failure, a success or both. One without weight holds neither."""
    outcomes = (data.y > 0).view(np.uint8) * np.uint8(sorting.SUCCESS) + (data.y < 1).view(np.uint8)
    return outcomes * (data.weights > 0) if data.weights.size else outcomes


class Groups:
    """The rows that have `outcomes`, sorted into groups, with the levels that they use numbered again.

    The other factors come first, the largest of them first of all. `counts` are those of `Factors.tally`.
    """

    def __init__(self, given: Factors, outcomes: Flags, counts: Indices) -> None:
        used = [span.start + np.flatnonzero(counts[span]) for span in given.spans]
        largest, *others = sorted(range(len(used)), key=lambda k: -used[k].size)
        self.order = [*others, largest]  # each factor's place among the given ones
        self.levels = np.concatenate([used[k] for k in self.order])  # each level's given number
        self.starts = np.append(0, np.cumsum(counts[used[largest]]))
        self.n, self.others = int(self.starts[-1]), self.levels.size - used[largest].size
        cursors, numbers = np.zeros(counts.size, np.intp), np.zeros(counts.size, np.uint32)
        cursors[used[largest]], numbers[self.levels] = self.starts[:-1], np.arange(self.levels.size)
        self.places = np.empty(outcomes.size, np.uint32)  # of the given rows. It is n for one that is left out.
        sorting.place(given.codes[largest], outcomes, cursors, self.n, self.places)
        self.codes = codes = np.empty((len(used), self.n), np.uint32)
        self.factors = Factors(codes, [used[k].size for k in self.order])
        moves = list(zip(self.order, codes, strict=True))
        parallel_map(lambda each: sorting.move_codes(given.codes[each[0]], numbers, self.places, each[1]), moves)
        # Each chunk has sums of its own for the other levels. Their number depends on the problem alone.
        most = min(self.n // _CHUNK_ROWS, _MOST_CHUNKS, max(self.n // (16 * self.others + 1), 2))
        chunks = 2 ** max(most.bit_length() - 1, 0)
        edges = np.unique(np.searchsorted(self.starts, np.arange(chunks + 1) * self.n // chunks))
        self.chunks = list(itertools.pairwise(edges.tolist()))

    def map(self, visit: Callable[[int, int], Result]) -> list[Result]:
        """Give `visit` the first group of each chunk and the one after its last, on the threads."""
        return parallel_map(lambda chunk: visit(*chunk), self.chunks)

    def sums(self, values: Floats) -> Floats:
        """Each group's sum of some values of the sorted rows."""
        out = np.empty(self.starts.size - 1)
        self.map(lambda first, end: means.sums(first, end, self.starts, values, out))
        return out

    def sorted(self, values: Floats) -> Floats:
        """A vector of the given rows as one of the sorted rows. An absent one stays so."""
        if not values.size:
            return values
        out, parts = np.empty((self.n, 1)), [np.s_[top : top + _MOVED] for top in range(0, values.size, _MOVED)]
        parallel_map(lambda rows: sorting.move_rows(values[None, rows], self.places[rows], out), parts)
        return out.ravel()

    def sorted_columns(self, data: LocalData, basis: Floats | None = None) -> Floats:
        """The sorted rows of `X - shift` or, with a basis, of `[X - shift, 1] @ basis`."""
        out = np.empty((self.n, data.n_columns if basis is None else basis.shape[1]))

        def move(block: Block) -> Floats:
            columns = block.columns[: data.n_columns] if basis is None else basis.T @ block.columns
            sorting.move_rows(columns := np.ascontiguousarray(columns), block.extra, out)  # type: ignore[arg-type]
            return np.asarray(columns.sum())

        with np.errstate(all="ignore"):
            if out.size and not np.isfinite(data.sum_blocks(move, self.places)):  # type: ignore[arg-type]
                raise NotFiniteError
        return out
