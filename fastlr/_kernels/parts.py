"""Cutting a kernel's rows into parts, which threads may run in any order.

Each part writes to its own row of an array called `parts`: a few scalars, and then its sums. The parts depend on the
problem alone, and their results are added in order, so the number of threads changes nothing.
"""

import numpy as np

from fastlr._kernels import Floats, Matrix
from fastlr._kernels.vectors import add_scaled
from fastlr._machine.board import SCALARS, Team
from fastlr._machine.jit import inner
from fastlr._machine.lanes import WIDTH, item
from fastlr._machine.threads import team

SHARED_WORK = 10_000_000  # two milliseconds on one thread. Beyond it, Python's threads take chunks of rows.
_PART_WORK = 30_000
_MOST_PARTS = 16
_F64 = np.dtype(np.float64)


def team_for(work: float, sums: int = 0, scratch: int = 0, times: int = 1) -> Team:
    """Choose the parts and the helpers for a kernel that will share some `work`, that many `times`.

    A unit of work is the time to read one element of X, about 0.2 ns. `sums` and `scratch` count each part's floats.
    """
    if work < 2 * _PART_WORK + 8 * sums:
        return 0, 0, np.empty((1, SCALARS))
    parts = 2 ** min(int(work // (_PART_WORK + 40 * (sums + scratch))) | 2, _MOST_PARTS).bit_length() // 2
    return team(np.empty((parts, 3 * SCALARS + sums)), work * times)  # the gap keeps the parts' cache lines apart


def team_if_any(X: Matrix, work: int, sums: int, times: int = 1) -> Team | None:
    """Like `team_for`, but None if the work is too small to share, which some kernels have a quicker form for.

    That form saves a fraction of a microsecond and has machine code of its own, so only float64 arrays get it.
    """
    return None if work < 2 * _PART_WORK and getattr(X, "dtype", None) is _F64 else team_for(work, sums, 0, times)


@inner
def span(size: int, part: int, parts: Floats) -> tuple[int, int]:
    """Return where a part begins and ends among `size` rows. All but the last hold whole lanes."""
    lanes = (size + WIDTH - 1) // WIDTH
    return WIDTH * (lanes * part // len(parts)), min(WIDTH * (lanes * (part + 1) // len(parts)), size)


@inner
def collect(out: Floats, parts: Floats) -> None:
    """Add to `out` the sums that the parts have kept in their rows."""
    for part in range(1, len(parts)):
        add_scaled(1.0, parts, part * parts.shape[1] + SCALARS, out, 0, out.size)


@inner
def record_loss(found: tuple[float, float, float], part: int, parts: Floats) -> None:
    """Keep a part's loss, movement and setback, for `combined_loss`."""
    parts[part, 0], parts[part, 1], parts[part, 2] = found


@inner
def summed(parts: Floats, which: int) -> float:
    """Add up one of the scalars over all the parts."""
    result = 0.0
    for part in range(len(parts)):
        result += item(parts, part * parts.shape[1] + which)
    return result


@inner
def combined_loss(parts: Floats) -> tuple[float, float, float]:
    movement = setback = 0.0
    for part in range(len(parts)):
        movement, setback = max(movement, parts[part, 1]), max(setback, parts[part, 2])
    return summed(parts, 0), movement, setback
