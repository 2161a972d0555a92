"""Compiling with Numba's internals, which compiles, loads and calls faster than `public` does.

This is the only module that uses them, and it is imported only on the releases that it was tested with.
"""

import functools
import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import caching, cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags, compile_extra
from numba.core.compiler_lock import global_compiler_lock as compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from fastlr._machine.addresses import ENTRY, intrinsic
from fastlr._machine.jit.common import FLAGS, renamed_for_cache, sources_unchanged

# Kernels never allocate. Without Numba's runtime they count no references, which halves the time to compile them.
_FLAGS: dict[str, Any] = {**FLAGS, "_nrt": False, "no_cfunc_wrapper": True}


class _Dispatcher(CPUDispatcher):
    """Numba's dispatcher, with one machine code for read-only and writable arrays and one cache file for each code."""

    @compiler_lock
    def compile(self, given: tuple[types.Type, ...]) -> Any:
        if given not in self.overloads:
            compiled = _compile(self.py_func, tuple(map(_writable, given)))
            self.add_overload(compiled._replace(signature=compiled.signature.return_type(*given)))
        return cast(Any, self.overloads[given]).entry_point


def kernel(function: Any) -> Any:
    return _Dispatcher(function, targetoptions={"nopython": True})


def _writable(given: Any) -> Any:
    if isinstance(given, types.BaseTuple):
        members = [_writable(member) for member in cast(Any, given).types]
        return types.BaseTuple.from_types(members, getattr(given, "instance_class", None))
    return given.copy(readonly=False) if isinstance(given, types.Array) else given


@functools.cache
def _compile(function: FunctionType, signature: tuple[types.Type, ...]) -> Any:
    renamed = renamed_for_cache(function, signature, CPUDispatcher.targetdescr.target_context.codegen().magic_tuple())
    dispatcher: Any = numba.njit(nogil=True, **_FLAGS)(renamed)
    with suppress(RuntimeError, OSError):  # if no folder is writable, the process compiles for itself
        if sources_unchanged():
            dispatcher._cache = _Cache(renamed)
    dispatcher.compile(signature)
    return dispatcher.overloads[signature]


# Functions that kernels call


def overload(function: Any, choose: Any, inline: bool) -> None:
    """As Numba's own `overload`, but the body is optimised only once, inside the kernel that calls it."""

    class Typing(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, given: tuple[types.Type, ...], keywords: Any) -> Any:
            return _translate(choose(*given), tuple(map(types.unliteral, given)), inline).signature

    def lower(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
        translated = _translate(choose(*signature.args), signature.args, inline)
        context.add_linking_libs([translated.library])
        return context.call_internal(builder, translated.fndesc, signature, values)

    infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(lower)


class _Unoptimised(JITCodeLibrary):
    """LLVM code that only ever runs inside a kernel. Numba would optimise it and make machine code, all for nothing."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def _translate(function: FunctionType, signature: tuple[types.Type, ...], inline: bool) -> Any:
    target, flags = CPUDispatcher.targetdescr, Flags()
    target.options.parse_as_flags(
        flags, {**_FLAGS, "nopython": True, "no_cpython_wrapper": True, "forceinline": inline}
    )
    cast(Any, flags).no_compile, context = True, target.target_context
    library = _Unoptimised(context.codegen(), function.__qualname__)
    return compile_extra(target.typing_context, context, function, signature, None, flags, {}, library)


def by_address(callee: Any, signature: Any) -> tuple[Callable[[], int], Callable[..., Any]]:
    """Let a kernel call a large one's own machine code, where inlining would compile it all again.

    Python gets the address from the first function, and passes it in. The kernel gives that to the second, along with
    a tuple of the arguments.
    """

    @functools.cache
    @compiler_lock
    def address() -> int:
        compiled = _compile(callee.py_func, signature.args)
        assert compiled.signature == signature, compiled.signature
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))

    @intrinsic
    def call(_: Any, at: types.Type, given: Any) -> Any:
        def lower(context: Any, builder: Any, _: Any, values: list[Any]) -> Any:
            pairs = zip(cgutils.unpack_tuple(builder, values[1]), given, signature.args, strict=True)
            arguments = [context.cast(builder, *pair) for pair in pairs]
            convention, shape = context.call_conv, (signature.return_type, signature.args)
            function = builder.inttoptr(values[0], convention.get_function_type(*shape).as_pointer())
            return convention.call_function(builder, function, *shape, arguments)[1]  # kernels raise nothing

        return signature.return_type(at, given), lower

    return address, call


@intrinsic
def bound(_: Any, function: Any, arguments: Any) -> Any:
    """The addresses of an `inner` function and its arguments, for `run`. They are valid until the caller returns."""
    translated = _translate(function.typing_key, (types.int64, *map(types.unliteral, arguments)), True)

    def lower(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
        stored = cgutils.alloca_once_value(builder, values[1])
        entry = ir.Function(builder.module, ENTRY, builder.module.get_unique_name("entry"))
        entry.linkage = "internal"
        entry.attributes.add("noinline")
        inside = ir.IRBuilder(entry.append_basic_block())
        given = cgutils.unpack_tuple(inside, inside.load(inside.inttoptr(entry.args[1], stored.type)))
        context.add_linking_libs([translated.library])
        callee, shape = context.declare_function(builder.module, translated.fndesc), translated.signature
        context.call_conv.call_function(inside, callee, shape.return_type, shape.args, [entry.args[0], *given])
        inside.ret_void()
        addresses = [builder.ptrtoint(each, ir.IntType(64)) for each in (entry, stored)]
        return context.make_tuple(builder, signature.return_type, addresses)

    return types.UniTuple(types.int64, 2)(function, arguments), lower


# The disk cache


def _also_read_only(locator: Any) -> Any:
    """Numba passes over a folder that it cannot write to, even one that already holds the kernel."""

    class Locator(locator):
        def __init__(self, function: Any, source: str) -> None:
            super().__init__(function, source)
            self.pattern = f"*.{function.__qualname__}-*.nbc"

        def ensure_cache_path(self) -> None:
            try:
                super().ensure_cache_path()
            except OSError:
                if not any(Path(self.get_cache_path()).glob(self.pattern)):
                    raise

    return Locator


class _Files(caching.CompileResultCacheImpl):
    # NUMBA_CACHE_DIR, `__pycache__` and the user's cache. The names of their classes differ between releases.
    _locator_classes = tuple(map(_also_read_only, caching.CompileResultCacheImpl._locator_classes[:3]))  # type: ignore[assignment]


class _Entry(caching.IndexDataCacheFile):
    """One kernel's file, which begins with a digest of the rest, since damaged machine code would crash the process.

    It needs no index beside it. A file that fails the check counts as absent, and is compiled and written again.
    """

    def __init__(self, folder: str, name: str) -> None:
        super().__init__(folder, name, None)
        self.path = Path(folder, f"{name}.nbc")

    def save(self, key: Any, data: Any) -> None:
        content = self._dump((key, data))
        with self._open_for_write(self.path) as file:
            file.write(hashlib.sha256(content).digest() + content)
        caching._cache_log("[cache] data saved to %r", str(self.path))

    def load(self, key: Any) -> Any:
        stored = self.path.read_bytes()
        digest, content = stored[:32], stored[32:]
        if digest != hashlib.sha256(content).digest():
            return None
        saved_key, data = pickle.loads(content)
        caching._cache_log("[cache] data loaded from %r", str(self.path))
        return data if saved_key == key else None


class _Cache(caching.FunctionCache):
    """It verifies its entries, loads them sooner, and reads a folder that another user filled."""

    _impl_class = _Files

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _Entry(self.cache_path, self._impl.filename_base)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all of its compiler's tables, which a cached kernel does not need."""
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a read-only or full disk costs the next process time, and no more
            super().save_overload(signature, compiled)
