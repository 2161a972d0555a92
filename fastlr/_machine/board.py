"""How a kernel shares its work with the pool's threads without Python: it posts the parts on a board that they watch.

A trip through Python costs some 50 µs in locks and sleeps, which is longer than many passes. A post costs under one.
"""

import sys
from typing import Any, Final, TypeAlias

from llvmlite import ir
from numba import int64, void
from numba.core import cgutils

from fastlr._machine import jit
from fastlr._machine.addresses import intrinsic, run
from fastlr._machine.jit import chosen_by_type, kernel, subroutine

# The board's address, how many helpers may join in, and `parts`, an array with a row for each part's results. It is a
# plain tuple because a named one would add a microsecond to every call.
Team: TypeAlias = tuple[int, int, Any]
PARTS: Final = 2  # `team[PARTS]` is that array

SCALARS = 8  # a part's row begins with this many floats for scalar results, and the sums that it `own`s follow
# The board is an array of these words. Python raises the last, to call the helpers away to its own jobs.
_IN_USE, _FUNCTION, _ARGUMENTS, _SEATS, _WAITING, _LAST, _DONE, CALLS = range(8)
_POLLS_BEFORE_SLEEP = 2000  # by a helper that finds no work: half a millisecond, if it has a core to itself
_POLLS_BEFORE_YIELD = 2_000_000  # by the caller, for as long: on a busy machine, yielding would lose it its turn
_I64 = ir.IntType(64)


def _word(builder: ir.IRBuilder, board: Any, word: Any) -> Any:
    return builder.gep(builder.inttoptr(board, _I64.as_pointer()), [word])


@intrinsic
def _read(_: Any, board: Any, word: Any) -> Any:
    return int64(int64, int64), lambda _, builder, __, given: builder.load_atomic(_word(builder, *given), "acquire", 8)


def _atomic(operation: str) -> Any:
    """Make an intrinsic that changes a word of the board atomically, and returns what it held."""

    def lower(_: Any, builder: ir.IRBuilder, __: Any, given: list[Any]) -> Any:
        return builder.atomic_rmw(operation, _word(builder, *given[:2]), given[2], "acq_rel")

    return intrinsic(lambda _, board, word, value: (int64(int64, int64, int64), lower))


_add, _swap = _atomic("add"), _atomic("xchg")


@intrinsic
def _yield_core(_: Any) -> Any:
    """Let any other thread have this core, so that waiting costs a busy machine nothing."""

    def lower(context: Any, builder: ir.IRBuilder, *_: Any) -> Any:
        name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), name), [])
        return context.get_dummy_value()

    return void(), lower


@subroutine
def _post(board: int, helpers: int, parts: int, function: int, arguments: int) -> None:
    posted = helpers > 0 and _swap(board, _IN_USE, 1) == 0  # a second caller works alone
    if posted:
        _swap(board, _FUNCTION, function)
        _swap(board, _ARGUMENTS, arguments)
        _swap(board, _SEATS, helpers)
        _swap(board, _LAST, parts - 1)
        _swap(board, _DONE, 0)
        _swap(board, _WAITING, parts - 1)
    # The caller works up from the first part and helpers down from the last, so each meets the rows in its own cache.
    taken = 0
    while taken == 0 or (_add(board, _WAITING, -1) > 0 if posted else taken < parts):
        run(function, taken, arguments)
        taken += 1
    if posted:
        polls = 0
        while _read(board, _DONE) < parts - taken:
            polls += 1
            if polls > _POLLS_BEFORE_YIELD:
                _yield_core()
        _swap(board, _IN_USE, 0)


def _on_the_board(team: Team, function: Any, arguments: tuple[Any, ...]) -> None:
    board, helpers, parts = team
    _post(board, helpers, len(parts), *jit.route.bound(function, (parts, *arguments)))


def _in_turn(team: Team, function: Any, arguments: tuple[Any, ...]) -> None:
    """Numba's public API gives no address of a function that cached code may hold, so the caller runs every part."""
    for part in range(len(team[PARTS])):
        function(part, team[PARTS], *arguments)


@chosen_by_type(lambda *_: _on_the_board if jit.USES_INTERNALS else _in_turn)
def share(team: Team, function: Any, arguments: tuple[Any, ...]) -> None:
    """Call `function(part, parts, *arguments)` for each part, on whichever threads are free."""


@intrinsic
def own(_: Any, out: Any, part: Any, parts: Any) -> Any:
    """Return the array to which a part adds its share of `out`: `out` itself for the first, else zeros in its row."""

    def lower(context: Any, builder: ir.IRBuilder, _: Any, given: list[Any]) -> Any:
        sums, rows = (
            context.make_array(out)(context, builder, given[0]),
            context.make_array(parts)(context, builder, given[2]),
        )
        with builder.if_then(builder.icmp_signed(">", given[1], _I64(0))):
            row = builder.mul(given[1], builder.extract_value(rows.shape, 1))
            sums.data = builder.gep(rows.data, [builder.add(row, _I64(SCALARS))])
            cgutils.memset(builder, sums.data, builder.mul(sums.nitems, sums.itemsize), 0)
        sums.meminfo = sums.meminfo.type(None)  # it borrows the memory, so Numba must count no reference
        return sums._getvalue()

    return out(out, int64, parts), lower


@kernel
def serve(board: int, calls: int) -> bool:
    """Run the parts that are posted. Return True once the board's count differs from `calls`, or False once idle."""
    polls = 0
    while polls < _POLLS_BEFORE_SLEEP:
        if _read(board, CALLS) != calls:
            return True
        if _read(board, _WAITING) > 0 and _add(board, _SEATS, -1) > 0:
            while _add(board, _WAITING, -1) > 0:
                run(_read(board, _FUNCTION), _add(board, _LAST, -1), _read(board, _ARGUMENTS))
                _add(board, _DONE, 1)
            polls = 0
        polls += 1
        _yield_core()
    return False
