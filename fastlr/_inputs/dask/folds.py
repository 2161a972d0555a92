"""The folds of scikit-learn's unshuffled `StratifiedKFold`, as weights on chunks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Indices
from fastlr._data.local.coded import code_type
from fastlr._data.local.data import LocalData
from fastlr._inputs.dask.chunks import Chunks, added
from fastlr._inputs.dask.data import DaskData
from fastlr._inputs.dask.summary import SAMPLE_VALUES, Sample, shiftable_columns, stacked
from fastlr._kernels import Floats

Build = Callable[..., LocalData]

_MOST_SAMPLES = 5  # of the usual size. More folds than this have smaller ones.


def stratified(data: DaskData, count: int) -> list[tuple[DaskData, DaskData]]:
    """For each of so many folds, the data with weight only on its training rows, and only on its held-out ones."""
    by_chunk, seen = zip(*data.reduce(_classes, added), strict=True)
    tops = np.cumsum([np.zeros_like(by_chunk[0]), *by_chunk], axis=0)
    sizes, order = tops[-1], list(dict.fromkeys(added(seen)))
    if count > sizes.max():
        raise ValueError(f"cv={count} is more than the number of rows in any class. Use fewer folds.")
    # The rows are dealt to the folds in turn, class after class in order of appearance. That only sets how many of a
    # class each fold gets: it then takes them in one run.
    starts = np.zeros_like(sizes)
    starts[order] = np.cumsum(sizes[order]) - sizes[order]
    ends = np.cumsum(
        sizes[:, None] // count + ((np.arange(count) - starts[:, None]) % count < sizes[:, None] % count), 1
    )
    own_tops = Chunks({}, [(top,) for top in tops[:-1]])
    chunks = data.chunks.beside(own_tops).coded(partial(_with_folds, data.build, ends), data.held)

    def part(fold: int, held_out: bool) -> DaskData:
        found = replace(data, chunks=chunks, build=partial(_part, data.build, fold, held_out))
        found.sum_totals()
        return found

    def resampled(train: DaskData) -> DaskData:
        """The sample sets the columns' centres, so held-out rows that lie far from the rest must not be in it."""
        if not train.totals.rows:  # the caller refuses it
            return train
        values = SAMPLE_VALUES * min(_MOST_SAMPLES / count, 1)
        ask = partial(_sample, values / data.n_rows)
        (X, y, weights, offset), shiftable = train.reduce(ask, _merged, int(values / len(data.lengths)))
        return replace(train, local_sample=data.build(X, (y, weights, offset.ravel(), None)), shiftable=shiftable)

    return [(resampled(part(fold, False)), part(fold, True)) for fold in range(count)]


def _sample(values_a_row: float, data: LocalData) -> tuple[Sample, Floats]:
    whole = Sample(data.design.X, data.y, data.weights, data.offset.reshape(data.n_rows, -1))
    return whole.thinned("labels", values_a_row * data.n_rows), shiftable_columns(data.design, data.weights)


def _merged(parts: Sequence[tuple[Sample, Floats]]) -> tuple[Sample, Floats]:
    samples, shiftable = zip(*parts, strict=True)
    return stacked(samples, "labels"), np.min(shiftable, axis=0)


def _classes(data: LocalData) -> list[tuple[Indices, list[int]]]:
    """A chunk's number of rows in each class, and its classes in order of appearance."""
    codes = data.y.astype(np.intp)
    present, firsts = np.unique(codes, return_index=True)
    return [(np.bincount(codes, minlength=data.family.classes), present[firsts.argsort()].tolist())]


def _with_folds(build: Build, ends: Indices, X: Any, vectors: Any, tops: Indices) -> tuple[Any, NDArray[Any]]:
    """A chunk's vectors, and each row's fold. `tops` counts the rows of each class in earlier chunks."""
    codes = build(X, vectors).y.astype(np.intp)
    runs = np.diff(np.clip(ends - tops[:, None], 0, np.bincount(codes, minlength=len(ends))[:, None]), prepend=0)
    folds = np.empty(codes.size, code_type(ends.shape[1]))
    folds[codes.argsort(kind="stable")] = np.indices(runs.shape)[1].repeat(runs.ravel())
    return vectors, folds


def _part(build: Build, fold: int, held_out: bool, X: Any, numbered: tuple[Any, NDArray[Any]]) -> LocalData:
    data = build(X, numbered[0])
    return data.with_weights(data.row_weights() * ((numbered[1] == fold) == held_out))
