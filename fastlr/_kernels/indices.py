"""Whether a compressed sparse matrix is safe to read."""

from typing import Any

from numba import uint64

from fastlr._kernels import Floats
from fastlr._kernels.parts import span, summed
from fastlr._machine.board import PARTS, Team, share
from fastlr._machine.jit import inner, kernel


@inner
def _check_part(part: int, parts: Floats, indices: Any, indptr: Any, extent: int) -> None:
    low = high = indptr[0]
    for k in range(*span(indices.size, part, parts)):
        low, high = min(low, indices[uint64(k)]), max(high, indices[uint64(k)])
    falls = False
    for i in range(*span(indptr.size - 1, part, parts)):
        falls |= indptr[uint64(i + 1)] < indptr[uint64(i)]
    parts[part, 0] = falls or low < 0 or high >= extent


@kernel
def in_range(team: Team, indices: Any, indptr: Any, extent: int) -> bool:
    """Whether every index is under `extent`, and `indptr`, which must not be empty, rises from 0 and stays in them."""
    share(team, _check_part, (indices, indptr, extent))
    return summed(team[PARTS], 0) == 0.0 and indptr[0] == 0 and indptr[indptr.size - 1] <= indices.size
