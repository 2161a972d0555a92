"""Labelled rows on Dask. Each operation is one round, in which every chunk answers as a `LocalData`.

Workers hold no state of ours, only results of tasks, so Dask can redo whatever a lost one held.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Curvature, Evaluation, Indices, Magnitudes, Measure, Totals, stacked_triangle
from fastlr._data.local.centring import centring
from fastlr._data.local.data import LocalData
from fastlr._inputs.dask.chunks import Chunks, Result, added
from fastlr._kernels import ABSENT, Floats

# In the units of `_data.local.design`, and as if on one core.
_ROUND_WORK = 1e8  # the trips to the scheduler and back
_TASK_WORK = 5e6  # to schedule a chunk
_MAKING_WORK = 20  # to read or compute an element that is not held in memory
_SAMPLE_MARGIN = 4

Step = Callable[[LocalData], LocalData]


@dataclass(eq=False)
class DaskData:
    """`Data` over chunks, none of them empty, that a first round has checked, measured and sampled."""

    chunks: Chunks
    build: Callable[..., LocalData]  # from a chunk's two blocks: X, and its vectors
    lengths: tuple[int, ...]
    totals: Totals
    local_sample: LocalData  # some rows that stand for all, of a bounded size
    shiftable: Floats  # 1 for each column that may be shifted in every chunk, and otherwise 0
    held: bool  # whether X is in the workers' memory, or must be made again for each round
    categorical: bool = False
    steps: tuple[Step, ...] = ()  # what is then done to each chunk, and has been done to the sample

    def __post_init__(self) -> None:
        sample = self.local_sample
        self.n_columns, self.width, self.shift = sample.n_columns, sample.width, sample.shift
        self.family, self.outputs, self.intercept = sample.family, sample.outputs, sample.intercept
        self.n_rows = sum(self.lengths)

    def reduce(
        self,
        ask: Callable[..., Result],
        merge: Callable[[Sequence[Result]], Result],
        floats: int = 0,
        extra: Chunks | None = None,
    ) -> Result:
        """One round: every chunk's `ask(data)` or `ask(data, extra)`, of about that many `floats`, merged in order."""
        chunks = self.chunks if extra is None else self.chunks.beside(extra)
        return chunks.reduce(functools.partial(_answer, self.build, self.steps, ask), merge, floats)

    def cost(self, curvature: Curvature, every: int = 1) -> float:
        making = 0 if self.held else _MAKING_WORK * self.local_sample.design.stored
        work = (self.local_sample.cost(curvature, every) + making) * self.n_rows / self.local_sample.n_rows
        traffic = _MAKING_WORK * self._floats(curvature, self.width)
        return work + _ROUND_WORK + (_TASK_WORK + traffic) * len(self.chunks.blocks)

    def _floats(self, curvature: Curvature, width: int) -> int:
        """The size of one chunk's `Evaluation`."""
        size = self.outputs * width
        return size * {Curvature.NONE: 1, Curvature.MOMENTS: 3, Curvature.BLOCKS: width}.get(curvature, size)

    def evaluate(
        self,
        theta: Floats,
        step: Floats | None = None,
        curvature: Curvature = Curvature.NONE,
        *,
        every: int = 1,
        basis: Floats | None = None,
    ) -> Evaluation:
        ask = methodcaller("evaluate", theta, step, curvature, every=every, basis=basis)
        return self.reduce(ask, Evaluation.merge, self._floats(curvature, self.width))

    def term_sums(self, theta: Floats, demands: Floats) -> Floats:
        """The sample stands for the rows, with a margin for its error. A round is spent only if that falls short."""
        sums = self.local_sample.term_sums(theta, _SAMPLE_MARGIN * demands) / _SAMPLE_MARGIN
        ask = methodcaller("term_sums", theta, demands)
        return sums if (sums >= demands).all() else self.reduce(ask, added, theta.size)

    def gram(self) -> Floats:
        return self.reduce(LocalData.gram, added, self.width**2)

    def moments(self) -> Floats:
        return self.reduce(LocalData.moments, added, 2 * self.width)

    def triangle(self, theta: Floats | None = None) -> Floats:
        return self.reduce(methodcaller("triangle", theta), stacked_triangle, self.width**2)

    def magnitudes(self) -> Magnitudes:
        return self.reduce(LocalData.magnitudes, _added_fields, 2 * self.width)

    def sum_blocks(self, measure: Measure, extra: Chunks | Floats = ABSENT) -> Floats:
        if not isinstance(extra, Chunks):
            extra = Chunks({}, [(part,) for part in np.split(extra, np.cumsum(self.lengths[:-1], dtype=np.intp))])
        return self.reduce(functools.partial(_sum_blocks, measure), added, (self.outputs * self.width) ** 2, extra)

    def sum_groups(self, measure: Measure, groups: Chunks, shape: tuple[int, int]) -> Floats:
        """Each chunk names and numbers its own groups, so that only their sums travel. Those without weight stay in."""
        floats = min(shape[0], max(self.lengths)) * shape[1]
        return self.reduce(functools.partial(_sum_groups, measure, shape[1]), _by_name, floats, groups)[1]

    def reweighted(self, measure: Measure) -> "DaskData":
        data = self._then(methodcaller("reweighted", measure))
        data.sum_totals()
        if ((data.local_sample.totals.classes > 0) != (data.totals.classes > 0)).any():
            data.local_sample = self.local_sample  # it only gives a start, and must have every class that the whole has
        return data

    def sum_totals(self) -> None:
        """Bring the totals up to date with new weights."""
        self.totals = self.reduce(operator.attrgetter("totals"), _added_fields)

    def with_intercept(self) -> "DaskData":
        return self._then(LocalData.with_intercept)

    def centred(self) -> "DaskData":
        if not self.intercept or self.shift is not None:
            return self
        _, shift = centring(self.local_sample.design, self.local_sample.weights)
        if shift is None or not self.shiftable.any():
            return self
        return self._then(functools.partial(_shifted, shift * self.shiftable))

    def sample(self, rows: int) -> LocalData:
        """The sample is drawn from that of the first round, so it takes no round, and is never larger than that."""
        return self.local_sample.sample(rows)

    def subset(self, columns: Indices) -> "DaskData":
        part = self._then(methodcaller("subset", columns))  # a chunk may hold its part as CSR
        return dataclasses.replace(part, shiftable=self.shiftable[columns], categorical=False)

    def times(self, matrix: Any) -> "DaskData":
        shiftable = (abs(matrix).T @ (1 - self.shiftable) == 0).astype(np.float64)
        return dataclasses.replace(self._then(methodcaller("times", matrix)), shiftable=shiftable, categorical=False)

    def _then(self, step: Step) -> "DaskData":
        """The data that results from one more step on each chunk."""
        return dataclasses.replace(self, steps=(*self.steps, step), local_sample=step(self.local_sample))

    def first_non_finite(self) -> tuple[int, int, float] | None:
        by_chunk = enumerate(self.reduce(_first_non_finite, added))
        return next(((sum(self.lengths[:k]) + found[0], *found[1:]) for k, found in by_chunk if found), None)


def _answer(build: Callable[..., LocalData], steps: Sequence[Step], ask: Any, X: Any, vectors: Any, *extra: Any) -> Any:
    data = build(X, vectors)
    for step in steps:
        data = step(data)
    return ask(data, *extra)


def _shifted(shift: Floats, data: LocalData) -> LocalData:
    return data.on(data.design.canonical(), shift)


def _added_fields(parts: Sequence[Any]) -> Any:
    """The sum of named tuples, field by field."""
    return parts[0]._make(map(sum, zip(*parts, strict=True)))


def _sum_blocks(measure: Measure, data: LocalData, extra: Floats) -> Floats:
    return data.sum_blocks(measure, extra)


_Groups = tuple[NDArray[Any], Floats]  # the groups' names, and either each row's number among them or their sums


def _sum_groups(measure: Measure, size: int, data: LocalData, groups: _Groups) -> _Groups:
    names, codes = groups
    if codes.size != data.n_rows:
        raise ValueError(f"A chunk has {data.n_rows} rows and {codes.size} groups. Give each row one.")
    return names, data.sum_groups(measure, codes, (names.size, size))


def _by_name(parts: Sequence[_Groups]) -> _Groups:
    names = np.unique(np.concatenate([own for own, _ in parts]))
    sums = np.zeros((names.size, parts[0][1].shape[1]))
    for own, part in parts:
        sums[np.searchsorted(names, own)] += part
    return names, sums


def _first_non_finite(data: LocalData) -> list[Any]:
    return [data.first_non_finite()]
