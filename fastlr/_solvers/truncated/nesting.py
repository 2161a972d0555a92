"""The part of a preconditioner that comes from knowing the categories.

Raising a level and lowering all the levels that lie within it, such as a region and its shops, changes no margin. Only
the ridge holds that direction, so a diagonal takes it for far stiffer than it is. A category's block of the Hessian is
diagonal, so the best such direction for each parent level, and its curvature, are known exactly. Every category lies
within the intercept. Nesting need not be perfect, since the rows that stray are counted.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastlr._data import Data, Indices
from fastlr._data.local.coded import CodedColumns
from fastlr._data.local.data import LocalData
from fastlr._data.local.sampling import spread_over
from fastlr._kernels import Floats, categories
from fastlr._machine.threads import parallel_map

_PROBES = 16_000  # rows
_MOST_STRAYS = 0.2  # as a share of those that unrelated categories would have
_LEAST_CURVATURE = 1e-11  # of a parent level's own, below which rounding decides it


class Nest(NamedTuple):
    """Two variables, and for each level of the child the parent's level that it lies within, or -1."""

    child: int
    parent: int
    choices: Indices


class Nesting:
    """The directions for `categorical` data: one for each level of each parent, and the children that it lowers."""

    def __init__(self, data: Data) -> None:
        levels, firsts, counts = data.reduce(_agreements, _added_counts)
        pairs = _nested_pairs(levels, *counts)
        votes = data.reduce(partial(_votes, pairs), _strongest, 2 * data.width) if pairs else []
        self.nests = [Nest(*pair, choices) for pair, (choices, _) in zip(pairs, votes, strict=True)]
        # For each family: its parents' columns, its children's, and each child's place among the parents.
        spans = [np.arange(first, first + count) for first, count in zip(firsts, levels, strict=False)]
        families = [(spans[parent], spans[child], choices) for child, parent, choices in self.nests]
        if data.intercept:
            families += [(np.array([data.n_columns]), span, np.zeros_like(span)) for span in spans if span.size]
        parents, children, choices = zip(*families, strict=True) if families else [(np.empty(0, np.intp),)] * 3
        tops = np.cumsum([0, *map(len, parents)])
        self.parents, self.children = np.concatenate(parents), np.concatenate(children)
        rows = np.concatenate([np.where(own < 0, -1, top + own) for top, own in zip(tops, choices, strict=False)])
        self.order = np.argsort(rows, kind="stable")[np.count_nonzero(rows < 0) :]
        starts = np.searchsorted(rows[self.order], np.arange(tops[-1] + 1))
        # A row for each parent level, with the share by which it lowers each child.
        parts: Any = np.zeros(self.order.size), self.children[self.order], starts
        self.shares = sparse.csr_array(parts, (self.parents.size, data.width))

    def update(self, diagonal: Floats, strays: Floats, ridge: Floats) -> None:
        """`diagonal` is that of the loss's Hessian, and `strays` is what `stray_curvatures` found at the same point."""
        children, parent = self.shares.indices, diagonal[self.parents]
        shared = diagonal[children] - np.pad(strays, (0, self.children.size - strays.size))[self.order]
        self.shares.data = shared * (shared / (own := (diagonal + ridge)[children]))
        left = np.maximum(parent - self.shares @ np.ones(diagonal.size), _LEAST_CURVATURE * parent)
        self.curvatures, self.shares.data = np.maximum(left + ridge[self.parents], 1e-300), shared / own

    def add(self, residual: Floats, out: Floats) -> None:
        """Add to `out` the best step along each direction, as if it were the only one."""
        steps = (residual[self.parents] - self.shares @ residual) / self.curvatures
        np.add.at(out, self.parents, steps)
        out -= steps @ self.shares


def stray_curvatures(nests: list[Nest], data: LocalData, curvatures: Floats) -> Floats:
    """For each level of each nest's child in turn, the curvature of its rows that lie outside its parent."""

    def of(nest: Nest) -> Floats:
        categories.add_strays(data.design.matrix, *nest, curvatures, out := np.zeros(nest.choices.size))
        return out

    return np.concatenate([np.empty(0), *parallel_map(of, nests)])


def _agreements(data: LocalData) -> tuple[Indices, Indices, Floats]:
    """The variables' levels and first columns, and two counts for each pair of them, from some of the rows.

    The first is how often a variable differs between two rows that share a level of the other. The second is how often
    it would if they were unrelated.
    """
    design = data.design
    assert isinstance(design, CodedColumns)
    rows, coded = spread_over(design.n, _PROBES), np.flatnonzero(design.levels > 1)
    codes, counts = np.array([design.columns[v][rows] for v in coded]), np.zeros((2, *[design.levels.size] * 2))
    for v, own in zip(coded, codes, strict=True):
        order = own.astype(design.columns[v].dtype).argsort(kind="stable")
        pairs = np.flatnonzero((own[order[1:]] == own[order[:-1]]) & (own[order[1:]] >= 0))
        pairs = pairs[:: pairs.size // 2000 + 1]
        first, second = codes[:, order[pairs]], codes[:, order[pairs + 1]]
        counts[:, v, coded] = (first != second).sum(axis=1), (first != np.roll(second, pairs.size // 2, 1)).sum(axis=1)
    return design.levels, design.firsts, counts


def _added_counts(parts: Sequence[tuple[Indices, Indices, Floats]]) -> tuple[Indices, Indices, Floats]:
    return *parts[0][:2], np.sum([counts for _, _, counts in parts], axis=0)


def _nested_pairs(levels: Indices, differing: Floats, by_chance: Floats) -> list[tuple[int, int]]:
    """The children and parents that are most nearly nested. Each pair costs a read, so there are two a variable."""
    ranks = levels.argsort(kind="stable").argsort()
    strays = np.where(ranks[:, None] > ranks, (differing + 1) / (by_chance + 1), 1.0)
    best = strays.argsort(axis=None, kind="stable")[: 2 * levels.size]
    return [divmod(int(at), levels.size) for at in best if strays.flat[at] < _MOST_STRAYS]


def _votes(pairs: list[tuple[int, int]], data: LocalData) -> list[Indices]:
    """For each pair, the parent's level that each of the child's lies within, and under it the lead in that vote."""

    def of(pair: tuple[int, int]) -> Indices:
        votes = np.zeros((2, data.design.matrix.levels[pair[0]]), np.intp)
        categories.vote(data.design.matrix, data.n_rows, *pair, *votes)
        return votes

    return parallel_map(of, pairs)


def _strongest(parts: Sequence[list[Indices]]) -> list[Indices]:
    stacks = map(np.array, zip(*parts, strict=True))
    return [np.take_along_axis(stack, stack[:, 1:].argmax(axis=0)[None], axis=0)[0] for stack in stacks]
