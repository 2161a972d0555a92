"""A kernel's rows in parts, for the threads. The parts depend on the problem alone, and their sums are added in order.

Each part has a row of the `room`: a few notes, and then its own sums, though the first part adds to the caller's.
"""

import numpy as np

from fastlr._kernels import Floats
from fastlr._kernels.vectors import add_scaled
from fastlr._machine.board import NOTES, Team
from fastlr._machine.jit import inner
from fastlr._machine.lanes import WIDTH, item
from fastlr._machine.threads import team

SHARED_WORK = 10_000_000  # two milliseconds on one thread. Beyond it, Python's threads take chunks of rows.
_PART_WORK = 30_000
_MOST_PARTS = 16


def team_for(work: float, sums: int = 0, scratch: int = 0, times: int = 1) -> Team:
    """For that much work, as `_data.design` counts it, where each part holds so many floats of sums and of scratch.

    The kernel may share such work several `times`.
    """
    if work < 2 * _PART_WORK + 8 * sums:
        return 0, 0, np.empty((1, NOTES))
    parts = 2 ** min(int(work // (_PART_WORK + 40 * (sums + scratch))) | 2, _MOST_PARTS).bit_length() // 2
    return team(np.empty((parts, 3 * NOTES + sums)), work * times)  # the gap keeps the parts' cache lines apart


def team_if_any(work: int, sums: int, times: int = 1) -> Team | None:
    """For a kernel that has a quicker form for rows too few to share."""
    return None if work < 2 * _PART_WORK else team_for(work, sums, 0, times)


@inner
def span(size: int, part: int, room: Floats) -> tuple[int, int]:
    """Where a part of so many rows begins and ends. All but the last hold whole lanes."""
    lanes = (size + WIDTH - 1) // WIDTH
    return WIDTH * (lanes * part // len(room)), min(WIDTH * (lanes * (part + 1) // len(room)), size)


@inner
def collect(out: Floats, room: Floats) -> None:
    for part in range(1, len(room)):
        add_scaled(1.0, room, part * room.shape[1] + NOTES, out, 0, out.size)


@inner
def note(found: tuple[float, float, float], part: int, room: Floats) -> None:
    """Keep a part's sum, and two of its maxima."""
    room[part, 0], room[part, 1], room[part, 2] = found


@inner
def summed(room: Floats, which: int) -> float:
    """One of the notes, over all the parts."""
    result = 0.0
    for part in range(len(room)):
        result += item(room, part * room.shape[1] + which)
    return result


@inner
def noted(room: Floats) -> tuple[float, float, float]:
    first = second = 0.0
    for part in range(len(room)):
        first, second = max(first, room[part, 1]), max(second, room[part, 2])
    return summed(room, 0), first, second
