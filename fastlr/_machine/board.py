"""How a kernel shares its work with the pool's threads without Python: it posts the parts on a board that they watch.

A trip through Python costs some 50 µs in locks and sleeps, which is longer than many passes. A post costs under one.
"""

import sys
from typing import Any, TypeAlias

from llvmlite import ir
from numba import int64, void
from numba.core import cgutils

from fastlr._machine.addresses import bound, intrinsic, run
from fastlr._machine.jit import inner, kernel

Team: TypeAlias = tuple[int, int, Any]  # the board's address, how many helpers may join in, and a row for each part

NOTES = 8  # floats at the start of a part's row, before its sums
# The board's words. Python counts up the last to call the helpers away.
_IN_USE, _FUNCTION, _ARGUMENTS, _SEATS, _WAITING, _LAST, _DONE, CALLS = range(8)
_PATIENCE = 2000  # looks at an empty board before a helper sleeps: half a millisecond, if it has a core to itself
_EAGER_LOOKS = 2_000_000  # as long, without a pause: on a busy machine, giving way would lose the caller its turn
_I64 = ir.IntType(64)


def _word(builder: ir.IRBuilder, board: Any, word: Any) -> Any:
    return builder.gep(builder.inttoptr(board, _I64.as_pointer()), [word])


@intrinsic
def _read(_: Any, board: Any, word: Any) -> Any:
    return int64(int64, int64), lambda _, builder, __, given: builder.load_atomic(_word(builder, *given), "acquire", 8)


def _atomic(operation: str) -> Any:
    """An intrinsic that changes a word, and returns what it held."""

    def lower(_: Any, builder: ir.IRBuilder, __: Any, given: list[Any]) -> Any:
        return builder.atomic_rmw(operation, _word(builder, *given[:2]), given[2], "acq_rel")

    return intrinsic(lambda _, board, word, value: (int64(int64, int64, int64), lower))


_add, _swap = _atomic("add"), _atomic("xchg")


@intrinsic
def _give_way(_: Any) -> Any:
    """Let any other thread have this core, so that waiting costs a busy machine nothing."""

    def lower(context: Any, builder: ir.IRBuilder, *_: Any) -> Any:
        name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), name), [])
        return context.get_dummy_value()

    return void(), lower


@inner
def _post(team: Team, function: int, arguments: int) -> None:
    board, helpers, parts = team[0], team[1], len(team[2])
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
        looks = 0
        while _read(board, _DONE) < parts - taken:
            looks += 1
            if looks > _EAGER_LOOKS:
                _give_way()
        _swap(board, _IN_USE, 0)


@inner
def share(team: Team, function: Any, arguments: tuple[Any, ...]) -> None:
    """Call the `inner` function as `function(part, room, *arguments)` for each part, on whichever threads are free."""
    address, stored = bound(function, (team[2], *arguments))
    _post(team, address, stored)


@intrinsic
def own(_: Any, out: Any, part: Any, room: Any) -> Any:
    """Where a part adds what belongs in `out`: the first there, and the others to zeros in their rows of `room`."""

    def lower(context: Any, builder: ir.IRBuilder, _: Any, given: list[Any]) -> Any:
        sums, rows = (
            context.make_array(out)(context, builder, given[0]),
            context.make_array(room)(context, builder, given[2]),
        )
        with builder.if_then(builder.icmp_signed(">", given[1], _I64(0))):
            row = builder.mul(given[1], builder.extract_value(rows.shape, 1))
            sums.data = builder.gep(rows.data, [builder.add(row, _I64(NOTES))])
            cgutils.memset(builder, sums.data, builder.mul(sums.nitems, sums.itemsize), 0)
        return sums._getvalue()

    return out(out, int64, room), lower


@kernel
def serve(board: int, calls: int) -> bool:
    """Do posted parts until none has come for a while, or else return True when Python's count of `calls` moves."""
    looks = 0
    while looks < _PATIENCE:
        if _read(board, CALLS) != calls:
            return True
        if _read(board, _WAITING) > 0 and _add(board, _SEATS, -1) > 0:
            while _add(board, _WAITING, -1) > 0:
                run(_read(board, _FUNCTION), _add(board, _LAST, -1), _read(board, _ARGUMENTS))
                _add(board, _DONE, 1)
            looks = 0
        looks += 1
        _give_way()
    return False
