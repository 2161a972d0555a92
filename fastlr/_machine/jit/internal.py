"""Compiling with Numba's internals, which compiles, loads and calls faster than `public` does.

This is the only module that uses them, and it is imported only on the releases that it was tested with.
"""

import functools
import gc
import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import caching, cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags, compile_extra
from numba.core.compiler_lock import global_compiler_lock as compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from fastlr._machine.addresses import ENTRY, intrinsic
from fastlr._machine.jit.common import FLAGS, compile_or_load, renamed_for_cache, sources_unchanged

# Kernels never allocate. Without Numba's runtime they count no references, which halves the time to compile them.
_FLAGS: dict[str, Any] = {**FLAGS, "_nrt": False, "no_cfunc_wrapper": True}
# The first adds a `del` for each variable, which serves only to count references. The rest are for features of Numba
# that kernels do without: reports of types, closures, `with`, Numba's own inlining, array expressions and `literally`.
_NEEDLESS_PASSES = {
    "IRLegalization",
    "AnnotateTypes",
    "InlineClosureLikes",
    "MakeFunctionToJitFunction",
    "WithLifting",
    "InlineInlinables",
    "InlineOverloads",
    "NopythonRewrites",
    "FindLiterallyCalls",
    "LiteralUnroll",
}
_definitions: dict[str, Callable[[], str]] = {}  # for each subroutine's symbol, the call that defines it


class _Dispatcher(CPUDispatcher):
    """Numba's dispatcher, with one machine code for read-only and writable arrays and one cache file for each code."""

    def _compilation_chain_init_hook(self) -> None:
        """Numba would search every installed package for its extensions, and import those."""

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
def _compile(function: FunctionType, signature: tuple[types.Type, ...], for_python: bool = True) -> Any:
    renamed = _renamed(function, signature, for_python)
    options: dict[str, Any] = {"nogil": True, "no_cpython_wrapper": not for_python, "pipeline_class": _Compiler}
    dispatcher: Any = numba.njit(**options, **_FLAGS)(renamed)
    with suppress(RuntimeError, OSError):  # if no folder is writable, the process compiles for itself
        if sources_unchanged():
            dispatcher._cache = _Cache(renamed)
    compile_or_load(dispatcher, signature)
    return dispatcher.overloads[signature]


def _renamed(function: FunctionType, *settings: Any) -> FunctionType:
    return renamed_for_cache(function, *settings, CPUDispatcher.targetdescr.target_context.codegen().magic_tuple())


def _address(compiled: Any) -> int:
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


# Numba's compiler, less what kernels have no use for


class _Library(JITCodeLibrary):
    """A kernel's LLVM code."""

    def add_linking_library(self, library: Any) -> None:
        if library is not rtsys.library:
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        """The code that unpacks Python's arguments needs only the optimisation that the whole kernel gets later."""
        if module.name == "wrapper":
            module.data_layout = self._codegen._data_layout
        else:
            super()._optimize_functions(module)


class _Inlined(_Library):
    """LLVM code that only ever runs inside a kernel. Numba would optimise it and make machine code, all for nothing."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(Compiler):
    def define_pipelines(self) -> list[Any]:
        state, (pipeline,) = self.state, super().define_pipelines()
        kind = _Inlined if state.flags.no_compile else _Library
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipeline.passes = [each for each in pipeline.passes if each[0].__name__ not in _NEEDLESS_PASSES]
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        """Python's collector would search the compiler's many objects over and over, so it waits until the end."""
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


# Functions that kernels call


def overload(function: Any, choose: Any, inline: bool) -> None:
    """As Numba's own `overload`, but the body is optimised only once: inside the kernel, or else by itself."""

    def body(given: tuple[types.Type, ...]) -> Any:
        return _translate(choose(*given), given) if inline else _compile(choose(*given), given, False)

    class Typing(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, given: tuple[types.Type, ...], keywords: Any) -> Any:
            return body(tuple(map(types.unliteral, given))).signature

    def lower(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
        compiled, convention, shape = body(signature.args), context.call_conv, (signature.return_type, signature.args)
        if inline:
            context.add_linking_libs([compiled.library])
            callee = context.declare_function(builder.module, compiled.fndesc)
        else:
            symbol = _define(choose(*signature.args), signature.args)
            callee = cgutils.get_or_insert_function(builder.module, convention.get_function_type(*shape), symbol)
        return convention.call_function(builder, callee, *shape, values)[1]  # kernels raise nothing

    infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(lower)


@functools.cache
def _translate(function: FunctionType, signature: tuple[types.Type, ...]) -> Any:
    target, flags = CPUDispatcher.targetdescr, Flags()
    target.options.parse_as_flags(flags, {**_FLAGS, "nopython": True, "no_cpython_wrapper": True, "forceinline": True})
    cast(Any, flags).no_compile = True
    contexts = target.typing_context, target.target_context
    return compile_extra(*contexts, function, signature, None, flags, {}, pipeline_class=_Compiler)


def _define(function: FunctionType, signature: tuple[types.Type, ...]) -> str:
    """Give a subroutine's machine code a symbol by which kernels call it, and which is the same in every process."""
    symbol = _renamed(function, signature).__qualname__
    binding.add_symbol(symbol, _address(_compile(function, signature, False)))
    _definitions[symbol] = functools.partial(_define, function, signature)
    return symbol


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
        return _address(compiled)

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
def bound(typing_context: Any, function: Any, arguments: Any) -> Any:
    """The addresses of a function and its arguments, for `run`. They are valid until the caller returns."""
    shape = function.get_call_type(typing_context, (types.int64, *arguments), {})

    def lower(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
        stored = cgutils.alloca_once_value(builder, values[1])
        entry = ir.Function(builder.module, ENTRY, builder.module.get_unique_name("entry"))
        entry.linkage = "internal"
        entry.attributes.add("noinline")
        inside = ir.IRBuilder(entry.append_basic_block())
        given = cgutils.unpack_tuple(inside, inside.load(inside.inttoptr(entry.args[1], stored.type)))
        context.get_function(function, shape)(inside, [entry.args[0], *given])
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
        """The entry names the subroutines that the code calls, and Numba defines those before it loads the code."""
        called = [
            _definitions[each.name] for each in compiled.library._final_module.functions if each.name in _definitions
        ]
        with suppress(OSError):  # a read-only or full disk costs the next process time, and no more
            super().save_overload(signature, compiled._replace(reload_init=called))
