"""Every choice between routes, with its threshold. A choice changes the time that a fit takes, never its answer.

Work is counted as `Data.cost` counts it, in units of about 0.2 ns. The figures are fitted to timings.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from fastlr._data import Curvature, Data
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import dense_gram_work
from fastlr._data.local.forms import FrameColumns
from fastlr._data.local.sampling import spread_over
from fastlr._kernels import Floats, gram
from fastlr._kernels.parts import SHARED_WORK
from fastlr._models.families import BINARY, Softmax


class Route(Enum):
    """A stage of a fit. A `Solution` lists those that it went through."""

    COMPILED = auto()  # a small two-class fit, or a batch of them, in one call of a kernel
    WIDE = auto()  # the reduction of X to as many columns as it has rows
    LBFGS = auto()
    ROUGH_PASSES = auto()  # of L-BFGS, over a bfloat16 copy of X
    NEWTON = auto()
    UNPENALISED = auto()  # sparse columns, whose rank and separation are settled before the fit
    TRUNCATED_NEWTON = auto()
    DUAL = auto()  # coordinate ascent on the dual
    PROXIMAL_LBFGS = auto()
    PROXIMAL_NEWTON = auto()
    DESCENT = auto()


_barred: ContextVar[tuple[Route, ...]] = ContextVar("fastlr_barred_routes", default=())


@contextmanager
def without(*routes: Route) -> Iterator[None]:
    """Make fits take other routes than these, so that a test can reach those with small data.

    A route that has no alternative for the problem at hand is still taken.
    """
    token = _barred.set((*_barred.get(), *routes))
    try:
        yield
    finally:
        _barred.reset(token)


def _allows(route: Route) -> bool:
    return route not in _barred.get()


# Compiled fits. They save Python's share of each step, but use one thread and a dense copy of X.

_MOST_COMPILED_WORK = 530_000  # for a step
_MOST_COMPILED_WIDTH = 160  # from here the general solvers' BLAS and few Hessians win
_MOST_COMPILED_LEVELS = 40  # of an ordinal outcome, whose Hessian is dense there


def _can_compile(data: Data) -> bool:
    return isinstance(data, LocalData) and data.family == BINARY and _allows(Route.COMPILED)


def compiles(data: Data, rough: bool = False) -> bool:
    """Whether a ridge fit takes a millisecond or so. A `rough` one takes fewer steps, and so may be larger."""
    work = max(dense_gram_work(data.n_rows, data.width) + 10 * data.n_rows, data.width**3 / 15)
    if data.family.kind == "ordinal":  # an offset could hide that one of a row's two cuts is separated
        plain = isinstance(data, LocalData) and not data.offset.size and data.family.classes <= _MOST_COMPILED_LEVELS
        return work < _MOST_COMPILED_WORK and plain and _allows(Route.COMPILED)
    return work < _MOST_COMPILED_WORK * (3 if rough else 1) and _can_compile(data)


def compiles_firth(data: Data) -> bool:
    """Whether the copies of X that a compiled Firth fit or profile works on stay in the cache."""
    return dense_gram_work(data.n_rows, data.width) < 4e6 and _can_compile(data)


def compiles_batch(rows: Any, width: int, copied: bool = False) -> Any:
    """Whether the kernels take a batch's fits of so many rows. They take more if X must be `copied` anyway."""
    return (rows * width <= (2**24 if copied else 2**21)) & (width < _MOST_COMPILED_WIDTH and _allows(Route.COMPILED))


def compiles_descent(data: Data) -> bool:
    """Whether Python's share of a step would show. A frame that is read in place is too long for that."""
    if not isinstance(data, LocalData) or isinstance(data.design, FrameColumns):
        return False
    return data.design.work < SHARED_WORK and _can_compile(data)


def batch_work(rows: Any, width: int) -> Any:
    """The work of one step of one fit in a batch."""
    return dense_gram_work(rows + width + 24, width)


def block_work(total: float) -> float:
    """The work to give one block of a batch's fits: enough to repay a call, and little enough to answer Ctrl-C."""
    return min(max(total / 8, 2.7e5), 1.3e7)


def even_blocks(fits: int, rows: int, width: int, least: int = 1) -> list[range]:
    """The blocks for fits of one size. They depend on the problem alone, and not on the number of threads."""
    each = batch_work(rows, width)
    size = max(least, min(math.ceil(block_work(fits * each) / each), 2**19 // rows))
    return [range(first, min(first + size, fits)) for first in range(0, fits, size)]


# Copies of X in a form that is faster to read.

FEW_ELEMENTS = 2**17  # so small an X is always worth a copy
SPARSE_COPY_SHARE = 0.2  # of X's bytes, at the most


def tries_sparse_copy(data: LocalData) -> bool:
    """Whether to look at how much of a dense X is zeros."""
    return not data.design.sparse and 2**20 <= data.design.stored < 2**33 and data.n_rows > data.n_columns


def copies_dense(data: LocalData, passes: int) -> bool:
    """Whether about so many passes repay a dense copy of X."""
    elements = data.n_rows * data.n_columns
    dense_enough = data.design.stored > elements / 10 or data.width < 32
    return dense_enough and elements <= (2**22 if passes >= 20 else FEW_ELEMENTS)


def passes_in_one_call(data: LocalData) -> bool:
    """Whether a pass with its Hessian is so short that the Python around its kernels would show."""
    return data.family == BINARY and data.width < _MOST_COMPILED_WIDTH and data.cost(Curvature.FULL) < SHARED_WORK


def has_rough_hessians(data: LocalData) -> bool:
    """Whether X is wide enough for float32 BLAS to form L-BFGS's Hessians two or three times as fast."""
    return not data.design.sparse and data.width >= 128 and data.cost(Curvature.FULL) > SHARED_WORK


ROUGH_SPEED = 3  # of passes over a bfloat16 copy of X, with their corrections, beside exact ones
STEPS_FOR_ROUGH_COPY = 8  # that must remain, to repay that copy and its exact corrections


def has_rough_passes(data: Data) -> bool:
    """Whether reading X is most of a pass, and X is floats, so that a copy with fewer digits is small beside it."""
    if not (isinstance(data, LocalData) and data.family == BINARY and isinstance(data.design.matrix, np.ndarray)):
        return False
    return data.n_columns >= 200 and data.design.stored > 2**20 and _allows(Route.ROUGH_PASSES)


def reduces_wide(data: Data, ridge: Floats) -> bool:
    """Whether to reduce X to as many columns as it has rows. That needs the same ridge on every column."""
    if not isinstance(data, LocalData) or data.design.sparse or data.n_columns < max(1.5 * data.n_rows, 100):
        return False
    slopes = ridge[: data.n_columns]
    most = _MOST_DENSE_PARAMETERS - 1 if slopes[0] and data.outputs == 1 else MOST_PARAMETERS
    return data.n_rows <= most and slopes.min() == slopes.max() and _allows(Route.WIDE)


def passes_before_reducing(data: Data) -> int:
    """How long L-BFGS may try wide X as it is: as long as the reduction would take, if that is long enough to hope."""
    passes = int(1.5 * dense_gram_work(data.n_columns, data.n_rows) / data.cost(Curvature.NONE))
    return passes * (passes >= 60 and _allows(Route.LBFGS)) * (2 if has_rough_passes(data) else 1)


# Hessians.

MOST_PARAMETERS = 4000  # for a whole Hessian: 128 MB, and a second or so to factor it
_MOST_DENSE_PARAMETERS = 8200  # beside a dense X of at least half the Hessian's size
PROBED_ROWS = 1000  # for rare columns
_ROWS_PER_PARAMETER = 20  # for a sample's optimum or Hessian to be of use
_STEP_WORK = 300_000  # Python's share of a step
_RARE_ROWS = 50  # in which the rarest column should show
_CHEAP_HESSIAN = 12  # passes. A real Hessian saves so many on correlated columns that it is worth this at the start.


class Rung(NamedTuple):
    """A way to approximate the Hessian, and what it costs in passes."""

    curvature: Curvature
    every: int
    passes: float


def _work(data: Data, curvature: Curvature, every: int = 1) -> float:
    """The work to form and factor a Hessian, beyond that of a plain pass."""
    side = data.width * (data.outputs if curvature is Curvature.FULL else 1)
    factors = 0 if curvature is Curvature.MOMENTS else data.outputs * data.width * side * (side / 14 + 30)
    return data.cost(curvature, every) - data.cost(Curvature.NONE) + factors


def _step_work(data: Data) -> float:
    return data.cost(Curvature.NONE) + _STEP_WORK + 40 * data.outputs * data.width


def _has_room(data: Data, side: int, penalised: bool) -> bool:
    """Whether there is room for the Hessian's diagonal blocks of this `side`: one for each class, or the whole.

    Dense X gets more for each class's block, since its passes are dear, if the fit is `penalised` and so seldom
    needs a QR.
    """
    roomy = penalised and side == data.width and isinstance(data, LocalData) and not data.design.sparse
    beside = min(2 * data.n_rows * data.n_columns, _MOST_DENSE_PARAMETERS**2) if roomy else 0
    return data.outputs * data.width * side <= max(MOST_PARAMETERS**2, beside)


def hessian_fits(data: Data, penalised: bool = False) -> bool:
    """Whether there are few enough parameters for Newton's method."""
    return _has_room(data, data.outputs * data.width, penalised) and _allows(Route.NEWTON)


def hessian_passes(data: Data) -> float:
    """What it costs a proximal fit to form and factor the whole Hessian, in plain steps."""
    possible = data.outputs * data.width <= MOST_PARAMETERS and _allows(Route.PROXIMAL_NEWTON)
    return _work(data, Curvature.FULL) / _step_work(data) if possible else math.inf


def reuses_hessian(data: Data, tol: float) -> bool:
    """Whether a fit is rough enough to start on the last fit's Hessian, and that is small enough to keep."""
    return tol >= 1e-4 and data.outputs * data.width <= MOST_PARAMETERS / 2


def is_small(data: Data) -> bool:
    """Whether an exact Hessian costs little beside Python's share of a step."""
    return _work(data, Curvature.FULL) < 2 * _STEP_WORK and _allows(Route.NEWTON)


def is_remote(data: Data, ends_on_newton: bool) -> bool:
    """Whether an exact Hessian adds little to a pass, as it does when reaching the rows is the cost."""
    return _work(data, Curvature.FULL) < (0.5 if ends_on_newton else 0.2) * data.cost(Curvature.NONE)


def starting_rows(data: Data) -> int:
    """How many rows to fit first, for a start. It is 0 if there are too few to spare."""
    useful = max(_ROWS_PER_PARAMETER * data.outputs * data.width, 500)
    rows = max(data.totals.rows // 40, min(useful, data.totals.rows // 8))  # the cap bounds the memory
    return rows if 3 * rows >= useful else 0


def newton_starting_rows(data: Data) -> int:
    """The same for a family whose steps are all Newton's, so that only a close start saves any."""
    return data.n_rows // 16 if data.n_rows > max(2000 * data.width, 50_000) and data.family.classes <= 20 else 0


def ladder(data: Data, rarest: float, penalised: bool) -> list[Rung]:
    """Ever better approximate Hessians for L-BFGS, from the best one that is cheap.

    `rarest` is the fewest nonzero values that any column had among the probed rows.
    """
    size, rows = data.outputs * data.width, data.totals.rows
    one_pass = _step_work(data)
    for_rarest = 0 if rarest >= gram.ENOUGH_VALUES else _RARE_ROWS * PROBED_ROWS / (rarest + 0.25)
    rungs = [Rung(Curvature.MOMENTS, 1, _work(data, Curvature.MOMENTS) / one_pass)]
    kinds = {data.width: Curvature.BLOCKS, size: Curvature.FULL}  # with one output, the block is the whole
    for side, kind in kinds.items():
        if not _has_room(data, side, penalised):
            break
        # Most of a class's curvature lies in its own rows and their like, so its block needs few others.
        enough = max(_ROWS_PER_PARAMETER * side * (1.5 if side < size else 1), for_rarest)
        thinnest = max(rows / enough, size / side / 2.5, 1)
        # Aim at a quarter of a pass, but there is no gain in going far below Python's share of a step.
        every = max(1, int(min(_work(data, kind) / max(one_pass / 4, 2 * _STEP_WORK), thinnest)))
        for thinning in sorted({every, max(1, every // 4), 1}, reverse=True):
            rungs.append(Rung(kind, thinning, _work(data, kind, thinning) / one_pass))
    whole = [rung for rung in rungs if rung.curvature is Curvature.FULL]
    if whole and whole[0].passes < 2:
        return whole
    return rungs[1:] if len(rungs) > 1 and rungs[1].passes < _CHEAP_HESSIAN else rungs


# Sparse fits with unpenalised columns.

_MOST_PAIR_ENTRIES = 2**26  # 800 MB


def can_diagnose(data: LocalData) -> bool:
    """Whether the pairs of each row's own class and a rival fit in memory, or take little more than sparse X does."""
    entries = max(2 * (data.outputs - 1), 1) * (data.design.stored + data.n_rows)
    return not data.family.newton_only and (entries <= _MOST_PAIR_ENTRIES or (data.design.sparse and data.outputs == 1))


def diagnoses_first(data: Data) -> bool:
    """Whether to settle the rank and any separation by sparse products, which takes some hundreds of passes.

    Newton's method needs a few Hessians if there is an optimum. If not it needs dozens, and dense blocks of the rows
    too if those have offsets or uneven weights.
    """
    if not (isinstance(data, LocalData) and data.design.sparse) or is_small(data):
        return False
    if not can_diagnose(data):
        return False
    passes = _work(data, Curvature.FULL) / _step_work(data)
    if passes > 150 or not hessian_fits(data):
        return True
    return bool(passes > 5 or data.offset.size or data.weights.size) and _has_empty_cell(data)


def _has_empty_cell(data: LocalData) -> bool:
    """Whether some class lacks some column, which is how most separation and many relations show."""
    return not data.design.products(data.family.class_shares(data.y) * data.row_weights()).all()


def gram_fits(width: int) -> bool:
    """Whether there are few enough columns to take their rank from a Gram matrix."""
    return width <= MOST_PARAMETERS and _allows(Route.NEWTON)


def secants(size: int, pass_work: float = math.inf) -> int:
    """How many steps L-BFGS should remember. With many parameters, reading them rivals a pass."""
    return 20 if size < 10_000 else int(min(max(pass_work / (10 * size), 4), 10))


# Coordinate ascent on the dual.

_LEAST_LEVERAGE = 0.5  # C times a typical row's weight and squared length. Under it, L-BFGS takes fewer passes.
_MOST_SWEEPS_LEFT = 80
# All the sweeps count as one step, so a low `max_iter` would not bound them.
STEPS_FOR_DUAL = 100  # that it must allow


def dual_ridge(data: Data, ridge: Floats) -> float:
    """The ridge under which it is the fastest start. It uses one thread, so X must be too wide to keep many busy."""
    if not (isinstance(data, LocalData) and data.family == BINARY and data.design.sparse and _allows(Route.DUAL)):
        return 0.0
    slopes, wide = ridge[: data.n_columns], data.n_columns >= max(data.n_rows / 2, data.design.stored / 64)
    plain = not data.categorical and data.shift is None and slopes.min() == slopes.max()
    if not (wide and plain and _hessian_is_dear(data)):
        return 0.0
    values = data.design.X.data[: data.design.stored]
    least = max(_LEAST_LEVERAGE, values.size / 1e6)  # the longer L-BFGS's passes are, the better threads share them
    return float(values @ values) / data.n_rows * data.totals.weight / data.totals.rows / least


def dual_goes_on(errors: list[float], tol: float) -> bool:
    """Whether sweeps that left these errors will soon reach `tol`, at the rate of their later half."""
    if len(errors) < 8:
        return math.isfinite(errors[-1])
    half = len(errors) // 2
    rate = min(errors[-1] / errors[-1 - half], 1.0) ** (1 / half)
    return errors[-1] * rate**_MOST_SWEEPS_LEFT <= tol and len(errors) < 2 * _MOST_SWEEPS_LEFT


# Truncated Newton.

USUAL_PRODUCTS = 8  # that a step takes anyway under a good preconditioner. Only more call for an exact block.
_REMOTE_COLUMNS = 300  # in that block, whose Hessian every chunk on Dask sends back


def starts_truncated(data: Data) -> bool:
    """Whether a ridge fit should begin with truncated Newton, and not turn to it only if L-BFGS is slow."""
    if not may_truncate(data):
        return False
    if not _allows(Route.LBFGS):
        return True
    if data.categorical:
        return _hessian_is_dear(data)
    if isinstance(data, LocalData) and data.family == BINARY and data.design.sparse:
        return _hessian_is_dear(data) and _looks_hashed(data)
    # With rows to spare, a sample gives L-BFGS a good start and a good Hessian, and its passes suit few classes.
    suits_lbfgs = data.outputs < 16 and starting_rows(data) > 0
    return data.family != BINARY and not suits_lbfgs and _work(data, Curvature.FULL) > 1e7


def _looks_hashed(data: LocalData) -> bool:
    """Whether rows have the same number of ones, some in common columns. Such keys are as collinear as categories."""
    lengths = np.diff(data.design.X.indptr)
    if lengths.max() > lengths.mean() + 0.5:
        return False
    some = data.design.rows(spread_over(data.n_rows, 200)).X
    commonest = np.unique(some.indices, return_counts=True)[1].max(initial=0)
    return bool(commonest >= some.shape[0] / 20 and np.mean(abs(some.data) == 1) > 0.5)


def turns_to_truncated(data: Data) -> bool:
    """Whether a ridge fit on which L-BFGS's diagonal is slow should go on by truncated Newton, and not by Hessians."""
    if not (may_truncate(data) and isinstance(data, LocalData)):
        return False
    return _hessian_is_dear(data) if data.design.sparse else not hessian_fits(data, penalised=True)


def _hessian_is_dear(data: Data) -> bool:
    return not hessian_fits(data) or _work(data, Curvature.FULL) > 40 * _step_work(data)


def seeks_categories(data: LocalData) -> bool:
    """Whether to look for categories among the columns of a ridge fit, since truncated Newton gains from them."""
    return data.family == BINARY and data.design.sparse and not data.categorical and turns_to_truncated(data)


def truncated_steps(data: Data) -> int:
    """After so many steps truncated Newton is struggling, and the other routes take over."""
    return 80 if hessian_fits(data) else 300


def may_truncate(data: Data) -> bool:
    """Whether the arrays of truncated Newton are of a size with X and the parameters, and worth making."""
    if not _allows(Route.TRUNCATED_NEWTON):
        return False
    if not (isinstance(data, LocalData) and isinstance(data.family, Softmax)):
        return data.family == BINARY and (isinstance(data, LocalData) or data.categorical)
    if data.design.sparse:  # it keeps every row's probabilities
        return data.n_rows * data.outputs < 8 * (data.design.stored + data.width * data.outputs) + 2**24
    return data.n_columns <= min(300 * data.outputs, 4096)  # it finds the columns' principal axes


def merges_rare_columns(data: Data) -> bool:
    """Whether the work on the parameters of sparse X rivals a pass, so that it is worth a search for fewer."""
    return (
        isinstance(data, LocalData)
        and data.design.sparse
        and not data.categorical
        and 40 * data.outputs * data.width > max(data.cost(Curvature.NONE), 2e6)
    )


def chunks_with_sums(data: Data) -> int:
    """How many chunks of rows the threads should share, where each has its own sum for every parameter."""
    return _power_of_two(min(data.totals.rows / max(3 * data.outputs, 512), data.cost(Curvature.NONE) / 2e6, 8))


def chunks_without_sums(work: float) -> int:
    return _power_of_two(min(work / 5e5, 4 + work / 4e6, 32))


def _power_of_two(most: float) -> int:
    return int(2 ** int(math.log2(max(most, 1))))


def heavy_columns(data: Data, candidates: int, products: int) -> tuple[int, float]:
    """How many columns the exact block should have after so many Hessian products, and its cost, in products."""
    if not isinstance(data, LocalData):  # a round costs about the same whatever it finds
        return min(candidates, _REMOTE_COLUMNS) * (products > 0), 2.0
    outputs, count = data.outputs, min(candidates, MOST_PARAMETERS)
    product = data.design.work * (1 + outputs / 8) + 14 * outputs * data.width + _STEP_WORK

    def cost(count: int) -> float:
        forming = min(dense_gram_work(data.n_rows, count), data.design.gram_work(data.width) / 2) + _STEP_WORK
        return (2 * data.design.work + outputs * (forming + count**2 * (count / 14 + 30))) / product

    while count and (cost(count) > 2 + products / 2 or 16 * outputs * count**2 > product):
        count = int(count / 1.25)
    return count * (count >= min(candidates, 30)), cost(count)


# Proximal fits and paths.


def starts_on_hessian(passes: float, fits: int = 1) -> bool:
    """Whether a Hessian that costs so many `passes` is the best start for so many fits, which will share it."""
    return passes <= _CHEAP_HESSIAN + 40 * (fits - 1)


def proximal_starting_rows(data: Data) -> int:
    """As `starting_rows`, where a pass is long enough to be worth saving."""
    return starting_rows(data) if data.n_rows * data.width > 2e6 else 0


def shares_ridge_path(data: Data) -> bool:
    """Whether a ridge path is faster on one Hessian, updated along the way, than by separate fits."""
    return hessian_passes(data) <= 150 and not starts_truncated(data)
