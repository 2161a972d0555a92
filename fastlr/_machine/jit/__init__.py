"""The decorators that compile functions, and the choice of how they do it.

On a release of Numba that fastlr was tested with, `internal` reaches into Numba to compile, load and call faster. On
any other, `public` does the same jobs through Numba's public API. Nothing outside this package depends on the release.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

TESTED_RELEASES = ("0.61.", "0.62.", "0.63.", "0.64.", "0.65.", "0.66.", "0.67.", "0.68.")
USES_INTERNALS = numba.__version__.startswith(TESTED_RELEASES)

if USES_INTERNALS:
    from fastlr._machine.jit import internal as route
else:
    from fastlr._machine.jit import public as route  # type: ignore[no-redef]

Function = TypeVar("Function", bound=Callable[..., Any])
by_address, compiler_lock = route.by_address, route.compiler_lock


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: on first use, cached on disk, and run without the GIL.

    It treats a read-only array as a writable one, so that one machine code serves both.
    """
    return cast(Function, route.kernel(function))


def inner(function: Function) -> Function:
    """Let kernels call a function, which is inlined into them. It stays plain Python for everyone else."""
    return chosen_by_type(lambda *_: function)(function)


def subroutine(function: Function) -> Function:
    """Like `inner`, for a large function. It is compiled and cached by itself, and all its callers share that code."""
    return chosen_by_type(lambda *_: function, inline=False)(function)


def chosen_by_type(choose: Callable[..., Callable[..., Any]], inline: bool = True) -> Callable[[Function], Function]:
    """Let kernels call a function whose body is the one that `choose` picks from the arguments' Numba types."""

    def register(function: Function) -> Function:
        route.overload(function, choose, inline)
        return function

    return register
