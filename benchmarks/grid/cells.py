"""A cell of the grid: one call, in one corner, at one size and on so many threads."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.grid.corners import Corner, load
from benchmarks.harness import Entry
from benchmarks.results import OURS, Job, Target
from benchmarks.threads import on_threads

SMALL, LARGE = (3_001, 13), (150_001, 37)


class Cell(NamedTuple):
    call: str
    name: str  # of the corner
    shape: tuple[int, int]
    threads: int
    contender: str

    @property
    def corner(self) -> Corner:
        return load(self.name, *self.shape)

    @property
    def job(self) -> Job:
        row = f"`{self.call}`, {self.name}"
        column = ("small" if self.shape == SMALL else "large") + ", one thread" * (self.threads == 1)
        return Job(f"{row}, {column}", [Target(2)], cell=[row, column], listed=False)


def cells(
    calls: Iterable[str],
    names: Iterable[str],
    rivals: Callable[[str], list[str]] | str,
    large: tuple[int, int] = LARGE,
) -> pytest.MarkDecorator:
    """Give a test each `cell`. `rivals` is one peer, or gives those for a corner's name."""
    found = [
        Cell(call, name, shape, threads, contender)
        for name, shape, call, threads in itertools.product(names, (SMALL, large), calls, (2, 1))
        for contender in [OURS, *([rivals] if isinstance(rivals, str) else rivals(name))]
    ]
    return pytest.mark.parametrize("cell", found, ids=lambda cell: f"{cell.job.name}: {cell.contender}")


def compete(entry: Entry, cell: Cell, ours: Callable[[], Any], theirs: Callable[[], Any], **closeness: Any) -> None:
    """Time one of the two, and check it against the other."""
    timed, other = (ours, theirs) if cell.contender == OURS else (theirs, ours)
    with on_threads(cell.threads):
        found = entry.time(timed)
    assert_allclose(_flat(found), _flat(other()), **closeness)


def _flat(answer: Any) -> Any:
    return np.concatenate([np.ravel(part) for part in answer]) if isinstance(answer, tuple) else np.ravel(answer)
