"""Which rows to keep, where each goes among the sorted ones, and which levels the rows connect."""

from fastlr._kernels import Floats
from fastlr._kernels.grouped import Codes, Flags, Places
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import prefetch

FAILURE, SUCCESS, BOTH = 1, 2, 3  # the outcomes that a row or a level holds. A row that is left out holds 0.
_AHEAD = 16  # rows, whose places are fetched before they are written


@kernel
def tally(codes: Codes, outcomes: Flags, seen: Flags, counts: Places) -> None:
    """Add one factor's rows to the outcomes that each level has `seen`, and to its count."""
    for i in range(codes.size):
        seen[codes[i]] |= outcomes[i]
        counts[codes[i]] += outcomes[i] > 0


@kernel
def leave_out(codes: Codes, seen: Flags, outcomes: Flags) -> None:
    """Leave out the rows whose level of one factor has only one outcome."""
    for i in range(codes.size):
        outcomes[i] *= seen[codes[i]] == BOTH


@kernel
def place(codes: Codes, outcomes: Flags, cursors: Places, spare: int, places: Codes) -> None:
    """Give each row the next place of its level, or the `spare` one if it is left out."""
    for i in range(codes.size):
        kept = outcomes[i] > 0
        places[i] = cursors[codes[i]] if kept else spare
        cursors[codes[i]] += kept


@kernel
def move_codes(codes: Codes, numbers: Codes, places: Codes, out: Codes) -> None:
    """Put each row's new number in its place, unless that is past the end."""
    for i in range(codes.size):
        prefetch(out, places[min(i + _AHEAD, codes.size - 1)])
        if places[i] < out.size:
            out[places[i]] = numbers[codes[i]]


@kernel
def move_rows(columns: Floats, places: Codes, out: Floats) -> None:
    """Put each row of `columns.T` in its place, unless that is past the end."""
    for i in range(places.size):
        ahead = places[min(i + _AHEAD, places.size - 1)] * len(columns)
        prefetch(out, ahead)
        prefetch(out, ahead + len(columns) - 1)
        if places[i] < len(out):
            for j in range(len(columns)):
                out[places[i], j] = columns[j, i]


@inner
def _root(parents: Codes, level: int) -> int:
    while parents[level] != level:
        parents[level] = parents[parents[level]]
        level = parents[level]
    return level


@kernel
def connect(first: Codes, second: Codes, parents: Codes) -> None:
    """Replace each level's own number in `parents` by the lowest that rows connect it to, through two factors."""
    for i in range(first.size):
        if parents[first[i]] != parents[second[i]]:
            a, b = _root(parents, first[i]), _root(parents, second[i])
            parents[first[i]] = parents[second[i]] = parents[max(a, b)] = min(a, b)
    for level in range(parents.size):
        parents[level] = parents[parents[level]]
