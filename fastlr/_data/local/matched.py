"""The rows of a conditional fit, in the order and form that `_kernels.conditional` reads."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from fastlr._data import Indices
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design, Piece, Result
from fastlr._data.local.sampling import spread_over
from fastlr._kernels import Floats, conditional
from fastlr._machine.threads import stop_if_cancelled
from fastlr._models.conditional import CONDITIONAL

_PIECE_ELEMENTS = 2**18  # few enough to stay near the cache, and enough to repay the steps in Python
_ROW_WORK = 60


class Groups(Design):
    """A design whose chunks and pieces hold whole groups. `edges` has each group's first row, and then the end."""

    def __init__(self, X: Floats, edges: Indices) -> None:
        super().__init__(X)
        self.edges = edges

    def map_chunks(
        self, visit: Callable[[Iterator[Piece]], Result], work: float, floats: int = 0, shares: bool = False
    ) -> list[Result]:
        """A kernel's own parts would cut through groups."""
        return super().map_chunks(visit, work, floats)

    def pieces(self, begin: int, end: int) -> Iterator[Piece]:
        """The groups that begin among these rows."""
        tops = np.append(np.arange(begin, end, max(_PIECE_ELEMENTS // (self.p + 8), 256)), end)
        edges = self.edges[np.searchsorted(self.edges, tops)].tolist()
        for top, stop in itertools.pairwise(edges):
            stop_if_cancelled()
            if top < stop:
                yield Piece(self.matrix, top, slice(top, stop))

    def pass_work(self, outputs: int) -> float:
        return 2 * self.stored + _ROW_WORK * self.n


class MatchedData(LocalData):
    """Rows that `arranged` has put in order. `rows` has their places among those that were given."""

    def __init__(self, X: Floats, y: Floats, weights: Floats, offset: Floats, rows: Indices) -> None:
        super().__init__(Groups(X, np.append(CONDITIONAL.starts(y), y.size)), y, weights, offset, family=CONDITIONAL)
        self.rows = rows

    def misses(self, theta: Floats) -> Floats:
        """Each row's probability of the label that it does not have."""

        def visit(pieces: Iterator[Piece]) -> list[Floats]:
            return [CONDITIONAL.misses(self.kernel_rows(piece), theta) for piece in pieces]

        chunks = self.design.map_chunks(visit, self._pass_work)
        return np.concatenate([each for chunk in chunks for each in chunk]).clip(0, 1)

    def independent(self, theta: Floats) -> LocalData:
        """Rows of two classes that have the same probabilities at `theta`, and so the same scores."""
        misses = self.misses(theta).clip(1e-300, 1 - 1e-16)
        offset = (np.log(misses) - np.log1p(-misses)) * (1 - 2 * self.y) - self.design.X @ theta[0]
        return LocalData(Design(self.design.X), self.y, self.weights, offset)

    def sample(self, rows: int) -> LocalData:
        """Whole groups."""
        sizes = np.diff(CONDITIONAL.starts(self.y), append=self.n_rows)
        chosen = np.zeros(sizes.size, bool)
        chosen[spread_over(sizes.size, max(sizes.size * rows // self.n_rows, 1))] = True
        which = np.flatnonzero(chosen.repeat(sizes))
        y, weights, offset = self.vectors_of(which)
        return MatchedData(self.design.X[which], y, weights * (self.n_rows / y.size), offset.ravel(), self.rows[which])

    def _like(self, design: Design, y: Floats, weights: Floats, offset: Floats, shift: Floats | None) -> LocalData:
        """A row without weight leaves its group, and may leave it uninformative."""
        if weights.size and not weights.all():
            groups = (np.diff(y, prepend=0) > 0).astype(np.intp).cumsum()
            if (weights := weights * (class_totals(groups, y, weights).min(axis=0) > 0)[groups]).any():
                fewer = arranged(LocalData(design, y, weights, offset), groups, weights > 0)
                fewer.rows = self.rows[fewer.rows]
                return fewer
        return MatchedData(design.X, y, weights, offset, self.rows)


def class_totals(groups: Indices, y: Floats, weights: Floats) -> np.ndarray:
    """The weight of each group's controls, and then of its cases. A group is informative if it has both."""
    return np.bincount(2 * groups + (y > 0), weights if weights.size else None, 2 * groups.max() + 2).reshape(-1, 2).T


def arranged(data: LocalData, groups: Indices, kept: np.ndarray) -> MatchedData:
    """A copy of the `kept` rows, among which every group must be informative. X must be dense, and of float64."""
    keys = (2 * groups + (data.y == 0)).astype(np.int64, copy=False) << 32 | np.arange(kept.size)
    rows = (np.sort(keys[kept]) & (2**32 - 1)).astype(np.intp, copy=False)  # much quicker than a stable argsort
    y, weights, offset = (each[rows] if each.size else each for each in (data.y, data.weights, data.offset))
    if offset.size:
        offset -= offset[starts := CONDITIONAL.starts(y)].repeat(np.diff(starts, append=y.size))
    matched = MatchedData(X := np.empty((rows.size, data.n_columns)), y, weights, offset, rows)

    def copy(pieces: Iterator[Piece]) -> None:
        for piece in pieces:
            conditional.differences(data.design.X, rows[piece.rows], y[piece.rows], X[piece.rows])

    matched.design.map_chunks(copy, 8 * X.size)
    return matched
