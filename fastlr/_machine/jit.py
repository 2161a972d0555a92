"""Compile policy: the flags and the disk cache for every compiled function."""

import functools
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags, compile_extra
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from fastlr._machine.cache import Cache

Function = TypeVar("Function", bound=Callable[..., Any])

# `contract` allows fused multiply-add and nothing else, so NaN and inf keep their meaning. Kernels never allocate,
# and without Numba's runtime they carry no reference counting, which halves the time to compile them.
_FLAGS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: on first use, cached on disk, and run without the GIL."""
    return cast(Function, _Kernel(function, targetoptions={"nopython": True}))


def inner(function: Function) -> Function:
    """Let kernels call a function. It stays plain Python for everyone else."""
    return chosen_by_type(lambda *_: function)(function)


def subroutine(function: Function) -> Function:
    """An `inner` function that is too large to compile again at each place that calls it."""
    return chosen_by_type(lambda *_: function, inline=False)(function)


def chosen_by_type(choose: Callable[..., Callable[..., Any]], inline: bool = True) -> Callable[[Function], Function]:
    """Let kernels call a function whose body is the one that `choose` picks from the arguments' Numba types."""

    def register(function: Function) -> Function:
        class Typing(AbstractTemplate):
            key = staticmethod(function)

            def generic(self, given: tuple[types.Type, ...], keywords: Any) -> Any:
                return translate(choose(*given), tuple(map(types.unliteral, given)), inline).signature

        def lower(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
            translated = translate(choose(*signature.args), signature.args, inline)
            context.add_linking_libs([translated.library])
            return context.call_internal(builder, translated.fndesc, signature, values)

        infer_global(function, types.Function(Typing))
        lower_builtin(function, types.VarArg(types.Any))(lower)
        return function

    return register


class _Draft(JITCodeLibrary):
    """LLVM code that only ever runs inside a kernel. Numba would optimise it and make machine code, all for nothing."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def translate(function: FunctionType, signature: tuple[types.Type, ...], inline: bool) -> Any:
    target, flags = CPUDispatcher.targetdescr, Flags()
    target.options.parse_as_flags(
        flags, {**_FLAGS, "nopython": True, "no_cpython_wrapper": True, "forceinline": inline}
    )
    cast(Any, flags).no_compile, context = True, target.target_context
    library = _Draft(context.codegen(), function.__qualname__)
    return compile_extra(target.typing_context, context, function, signature, None, flags, {}, library)


class _Kernel(CPUDispatcher):
    """Numba's dispatcher, with one machine code for read-only and writable arrays and one cache file for each code."""

    @global_compiler_lock
    def compile(self, given: tuple[types.Type, ...]) -> Any:
        if given not in self.overloads:
            signature = tuple(map(_writable, given))
            compiled = specialise(self.py_func, signature)
            self.add_overload(compiled._replace(signature=compiled.signature.return_type(*given)))
        return cast(Any, self.overloads[given]).entry_point


def _writable(given: Any) -> Any:
    if isinstance(given, types.BaseTuple):
        return types.Tuple([_writable(member) for member in cast(Any, given).types])
    return given.copy(readonly=False) if isinstance(given, types.Array) else given


@functools.cache
def specialise(function: FunctionType, signature: tuple[types.Type, ...]) -> Any:
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise RuntimeError(
            "fastlr does not support NUMBA_DISABLE_JIT, since its kernels use vector instructions that plain Python "
            "lacks. Unset that environment variable, or set it to 0."
        )
    # Numba names cache files after the function. It does not notice a changed callee, and processes that add different
    # entries to one file at the same time can swap them, so the name holds everything that the code depends on.
    processor = CPUDispatcher.targetdescr.target_context.codegen().magic_tuple()
    key = hashlib.sha256(repr((_IMPORTED_SOURCES, numba.__version__, signature, processor)).encode()).hexdigest()[:16]
    renamed = FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = f"{function.__name__}_{key}"
    dispatcher: Any = numba.njit(nogil=True, **_FLAGS)(renamed)
    # A process compiles for itself if no folder is writable, or if the package has changed under it. Some modules are
    # imported late, so its code may then be a mixture that matches neither the old key nor the new.
    with suppress(RuntimeError, OSError):
        if _sources() == _IMPORTED_SOURCES:
            dispatcher._cache = Cache(renamed)
    dispatcher.compile(signature)
    return dispatcher.overloads[signature]


def _sources() -> str:
    """A digest of the files from which kernels are compiled, as they are on disk now."""
    package = Path(__file__).parents[1]
    files = sorted([*package.glob("_machine/*.py"), *package.glob("_kernels/**/*.py")], key=str)
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


_IMPORTED_SOURCES = _sources()
