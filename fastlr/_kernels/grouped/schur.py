"""The entries of the Schur complement, which is the Hessian of the other levels once the groups are eliminated.

It is held as an envelope (see `envelope.py`), in which each level has one of the `positions`. `work` is
`(sums, levels, slots)`, with room for each of the other levels. The first two list a group's distinct levels, and the
last has each level's slot in that list.
"""

from typing import Any

from numba import uint64

from fastlr._kernels import Floats
from fastlr._kernels.grouped import Codes, Places
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import item


@inner
def _gather(g: int, starts: Places, codes: Codes, curvatures: Floats, work: Any) -> tuple[int, float]:
    """List a group's distinct levels, and sum its curvatures for each. Return their number, and its whole curvature."""
    (sums, levels, slots), count, weight = work, 0, 0.0
    for k in range(len(codes) - 1):
        for i in range(starts[g], starts[g + 1]):
            level = codes[k, uint64(i)]
            if slots[level] < count and levels[slots[level]] == level:  # otherwise the slot is an earlier group's
                sums[slots[level]] += item(curvatures, i)
            else:
                sums[uint64(count)], levels[uint64(count)], slots[level] = item(curvatures, i), level, count
                count += 1
    for i in range(starts[g], starts[g + 1]):
        weight += item(curvatures, i)
    return count, weight


@inner
def _entry(bases: Places, a: int, b: int) -> int:
    return uint64(bases[max(a, b)] + min(a, b))


@kernel
def diagonal(
    first_group: int,
    end_group: int,
    starts: Places,
    codes: Codes,
    curvatures: Floats,
    ridge: float,
    work: Any,
    out: Any,
) -> float:
    """Add the diagonals before and after the elimination to `out`. Return how many pairs of levels `assemble` adds."""
    (sums, levels, _), pairs = work, 0.0
    for g in range(first_group, end_group):
        count, weight = _gather(g, starts, codes, curvatures, work)
        pairs, inverse = pairs + 0.5 * count * count, 1.0 / (weight + ridge)
        for a in range(count):
            own = sums[a]
            out[0, levels[a]] += own
            out[1, levels[a]] += own * max(1.0 - own * inverse, 0.0)
    return pairs


@kernel
def reach(starts: Places, codes: Codes, positions: Codes, firsts: Places) -> None:
    """Lower the first column of each row of the envelope to the least position that shares a group with it."""
    for g in range(starts.size - 1):
        least = positions.size
        for k in range(len(codes) - 1):
            for i in range(starts[g], starts[g + 1]):
                least = min(least, positions[codes[k, i]])
        for k in range(len(codes) - 1):
            for i in range(starts[g], starts[g + 1]):
                firsts[positions[codes[k, i]]] = min(firsts[positions[codes[k, i]]], least)


@kernel
def assemble(
    first_group: int, end_group: int, starts: Places, codes: Codes, model: Any, shape: Any, work: Any, out: Floats
) -> None:
    """Add these groups' part to the envelope. `model` is `(curvatures, ridge)`, and `shape` is `(positions, bases)`."""
    (curvatures, ridge), (positions, bases), (sums, levels, _) = model, shape, work
    for g in range(first_group, end_group):
        count, weight = _gather(g, starts, codes, curvatures, work)
        for a in range(count):
            levels[a] = row = positions[levels[a]]
            share = sums[a] / (weight + ridge)
            out[_entry(bases, row, row)] += sums[a] * (1.0 - share)
            for b in range(a):
                out[_entry(bases, row, levels[b])] -= share * sums[b]
    for k in range(len(codes) - 1):
        for other in range(k):
            for i in range(uint64(starts[first_group]), uint64(starts[end_group])):
                out[_entry(bases, positions[codes[k, i]], positions[codes[other, i]])] += curvatures[i]


@kernel
def variances(
    first_group: int, end_group: int, starts: Places, codes: Codes, model: Any, shape: Any, work: Any, out: Any
) -> None:
    """Find the covariance of each of a row's effects with their sum, under the inverse of all the effects' Hessian.

    `model` is `(curvatures, ridge, the inverse on the envelope)`. `out` is a work vector, with room for each of the
    other levels, and the result, which has the shape of `codes`.
    """
    (curvatures, ridge, inverse), (positions, bases), (sums, levels, slots), (shared, parts) = model, shape, work, out
    others = len(codes) - 1
    for g in range(first_group, end_group):
        count, weight = _gather(g, starts, codes, curvatures, work)
        own = 1.0 / (weight + ridge)  # the variance of the group's effect, given the others
        for a in range(count):
            levels[a] = row = positions[levels[a]]
            found, share = inverse[_entry(bases, row, row)] * sums[a], own * sums[a]
            for b in range(a):
                entry = inverse[_entry(bases, row, levels[b])]
                found += entry * sums[b]
                shared[b] += entry * share
            shared[a] = own * found
        variance = own
        for a in range(count):
            variance += own * sums[a] * shared[a]
        for i in range(starts[g], starts[g + 1]):
            parts[others, i] = variance
            for k in range(others):
                parts[others, i] -= shared[slots[codes[k, i]]]
                parts[k, i] = -shared[slots[codes[k, i]]]
                for other in range(others):
                    parts[k, i] += inverse[_entry(bases, positions[codes[k, i]], positions[codes[other, i]])]
