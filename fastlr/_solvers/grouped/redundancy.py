"""The changes to fixed effects that move no row, which decide their degrees of freedom and what they can predict.

Where two factors' levels are connected, one's effects can all rise while the other's fall. That is all there is for two
factors. Three can have other relations, such as that of age, period and cohort, and those are found by probing.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from fastlr._data import Indices
from fastlr._kernels import Floats
from fastlr._kernels.grouped import Codes, sorting
from fastlr._machine.lanes import WIDTH
from fastlr._solvers.grouped.elimination import Elimination, new_table
from fastlr._solvers.grouped.groups import Groups

CLEAR = 1e-4  # a probe that began with entries of about 1 has found a relation if this much of it is left
MOST_PROBED = 800  # relations. Any more are counted as parameters, though predictions still allow for them.
_FADED = 1e-7  # about the chance that one probe misses a relation
_UNEVEN = 1e-6
_HELD = 1e30  # as a ridge on a change, for each row


class Redundancy(NamedTuple):
    references: Indices  # levels whose effects can all be held at zero, and without which none is redundant
    aliases: Floats  # (levels, 2): random changes that move no row
    links: list[tuple[slice, slice, Codes]]  # two factors' levels, and the first's reference for each level of both

    @property
    def rank(self) -> int:
        return len(self.aliases) - self.references.size

    def normalised(self, effects: Floats) -> Floats:
        """Effects that give the same margins, and are zero at the references of connected pairs of factors."""
        effects = effects.copy()
        for own, partner, references in reversed(self.links):
            effects[partner] += effects[references[partner]]
            effects[own] -= effects[references[own]]
        return effects

    def ridges(self, groups: Groups) -> Floats:
        """The ridges on the other levels that hold the references where they are."""
        ridges = np.zeros(groups.others)
        ridges[self.references] = _HELD * groups.n
        return ridges


def find(elimination: Elimination, tried: Floats) -> Redundancy:
    """`tried` has a column for each probe that a fit has made, if any. Where those fade, no more are needed."""
    groups = elimination.groups
    random, spans, levels = np.random.default_rng(0), groups.factors.spans, groups.levels.size
    links, references = [], [np.arange(0)]
    for k, own in enumerate(spans[:-1]):
        # Of the larger factors, pair it with the one that leaves the most separate parts.
        pairs = [(_connected(groups, k, j), spans[j]) for j in (-1, *range(k))]
        lowest, partner = max(pairs, key=lambda pair: _firsts(pair[0], own).size)
        references.append(firsts := _firsts(lowest, own))
        by_part = np.zeros(levels, np.uint32)
        by_part[lowest[firsts]] = firsts
        links.append((own, partner, by_part[lowest]))
    found = Redundancy(np.concatenate(references), np.zeros((levels, 2)), links)
    for alias in found.aliases.T:
        alias[found.references] = random.normal(size=found.references.size)
        alias -= found.normalised(alias)
    if len(spans) <= 2 or (tried.size and all(np.abs(found.normalised(each)).max() < _FADED for each in tried.T[:2])):
        return found
    return _probed(found, elimination, random)


def _connected(groups: Groups, k: int, j: int) -> Indices:
    sorting.connect(groups.codes[k], groups.codes[j], lowest := np.arange(groups.levels.size, dtype=np.uint32))
    return lowest.astype(np.intp)


def _firsts(lowest: Indices, own: slice) -> Indices:
    """A factor's first level in each connected part."""
    return own.start + np.unique(lowest[own], return_index=True)[1]


def _probed(found: Redundancy, elimination: Elimination, random: np.random.Generator) -> Redundancy:
    """Random effects, less their fit to their own margins, are relations. More are tried until some are to spare."""
    groups, curvatures = elimination.groups, elimination.curvatures
    # Beside heavy rows, or the damping from heavier ones, the lightest would seem to tie no levels together.
    if curvatures.min() < _UNEVEN * max(curvatures.mean(), elimination.mean_curvature):
        elimination = Elimination(groups, elimination.shape)
        elimination.weigh(np.ones(groups.n))
    aliases, probes = found.aliases, [_probe(found, elimination, random)]
    if np.abs(probes[0][: groups.others]).max() < CLEAR:
        return found
    aliases, probes[0] = aliases + probes[0][:, :2], probes[0][: groups.others]
    while True:
        triangle, pivots = qr(np.hstack(probes).T, mode="r", pivoting=True)
        rank = int(np.count_nonzero(np.abs(triangle.diagonal()) > CLEAR))
        if rank < len(triangle) or len(triangle) >= MOST_PROBED:
            return Redundancy(np.append(found.references, pivots[:rank]), aliases, found.links)
        probes += [_probe(found, elimination, random)[: groups.others].copy() for _ in probes]


def _probe(found: Redundancy, elimination: Elimination, random: np.random.Generator) -> Floats:
    """A few random relations, in columns, without the part that is already `found`."""
    groups, table = elimination.groups, new_table(len(found.aliases), 0)
    table[0, : groups.others] = random.normal(size=(groups.others, WIDTH))
    left, no_columns = table[0, :, 1:], np.empty((groups.n, 0))  # the first lane, which fits a constant, is not needed
    for _ in range(3):  # a barely connected part is slow to fade
        elimination.regress(no_columns, elimination.curvatures, table, lambda norms: 0 * norms + 3e-7 * norms.max())
        for relation in left.T:
            relation[:] = found.normalised(relation)
        if np.abs(left[: groups.others]).max() < CLEAR:
            break
    return left
