"""Which Hessians are worth their cost. The figures are fitted to timings, and change only the route."""

import math
from typing import NamedTuple

from fastlr._data import Curvature, Data
from fastlr._kernels import gram

MOST_PARAMETERS = 4000  # for a whole Hessian: 128 MB, and a second or so to factor it
PROBED_ROWS = 1000  # for rare columns
ROWS_PER_PARAMETER = 20  # for a sample's optimum or Hessian to be of use
_SAMPLED = 40  # one row in this many starts a fit
_STEP_WORK = 300_000  # Python's share of a step, in the units of `Data.cost`
_RARE_ROWS = 50  # in which the rarest column should show
_FIRST_PASSES = 12  # a real Hessian saves so many passes on correlated columns that it is worth this many at the start


class Rung(NamedTuple):
    """A way to approximate the Hessian, and what it costs in passes."""

    curvature: Curvature
    every: int
    passes: float


def _work(data: Data, curvature: Curvature, every: int = 1) -> float:
    """To form and factor a Hessian, beyond a plain pass."""
    side = data.width * (data.outputs if curvature is Curvature.FULL else 1)
    factors = 0 if curvature is Curvature.MOMENTS else data.outputs * data.width * side * (side / 14 + 30)
    return data.cost(curvature, every) - data.cost(Curvature.NONE) + factors


def _step_work(data: Data) -> float:
    return data.cost(Curvature.NONE) + _STEP_WORK + 40 * data.outputs * data.width


def hessian_passes(data: Data) -> float:
    """What it costs to form and factor the whole Hessian, in plain steps."""
    return _work(data, Curvature.FULL) / _step_work(data) if data.outputs * data.width <= MOST_PARAMETERS else math.inf


def starting_rows(data: Data) -> int:
    """How many rows to fit first, for a start; 0 if there are too few to spare."""
    useful = max(ROWS_PER_PARAMETER * data.outputs * data.width, 500)
    rows = max(data.totals.rows // _SAMPLED, min(useful, data.totals.rows // 8))  # the cap bounds the memory
    return rows if 3 * rows >= useful else 0


def is_small(data: Data) -> bool:
    """Whether an exact Hessian costs little beside Python's share of a step."""
    return _work(data, Curvature.FULL) < 2 * _STEP_WORK


def is_remote(data: Data, share: float) -> bool:
    """Whether an exact Hessian adds under that share to a pass, as it does when reaching the rows is the cost."""
    return _work(data, Curvature.FULL) < share * data.cost(Curvature.NONE)


def ladder(data: Data, rarest: float) -> list[Rung]:
    """Ever better approximate Hessians, from the best one that is cheap.

    `rarest` is the fewest nonzero values that any column had among the probed rows.
    """
    size, rows = data.outputs * data.width, data.totals.rows
    one_pass = _step_work(data)
    for_rarest = 0 if rarest >= gram.ENOUGH_VALUES else _RARE_ROWS * PROBED_ROWS / (rarest + 0.25)
    rungs = [Rung(Curvature.MOMENTS, 1, _work(data, Curvature.MOMENTS) / one_pass)]
    for kind, side in ((Curvature.BLOCKS, data.width), (Curvature.FULL, size))[data.outputs == 1 :]:
        if size * side > MOST_PARAMETERS**2:
            break
        # Most of a class's curvature lies in its own rows and their like, so its block needs few others.
        thinnest = max(
            rows / max(ROWS_PER_PARAMETER * side * (1.5 if side < size else 1), for_rarest), size / side / 2.5, 1
        )
        # Aim at a quarter of a pass, but there is no gain in going far below Python's share of a step.
        every = max(1, int(min(_work(data, kind) / max(one_pass / 4, 2 * _STEP_WORK), thinnest)))
        for thinning in sorted({every, max(1, every // 4), 1}, reverse=True):
            rungs.append(Rung(kind, thinning, _work(data, kind, thinning) / one_pass))
    whole = [rung for rung in rungs if rung.curvature is Curvature.FULL]
    if whole and whole[0].passes < 2:
        return whole
    return rungs[1:] if len(rungs) > 1 and rungs[1].passes < _FIRST_PASSES else rungs
