"""Compile policy: the flags and the disk cache for every compiled function."""

import functools
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags, compile_extra
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin

from fastlr._cache import Cache

Function = TypeVar("Function", bound=Callable[..., Any])

# `contract` allows fused multiply-add and nothing else, so NaN and inf keep their meaning. Kernels never allocate,
# and without Numba's runtime they carry no reference counting, which halves the time to compile them.
_FLAGS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_I64 = ir.IntType(64)
_ENTRY = ir.FunctionType(ir.VoidType(), [_I64, _I64])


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
                return _translate(choose(*given), tuple(map(types.unliteral, given)), inline).signature

        def lower(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
            translated = _translate(choose(*signature.args), signature.args, inline)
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
def _translate(function: FunctionType, signature: tuple[types.Type, ...], inline: bool) -> Any:
    target, flags = CPUDispatcher.targetdescr, Flags()
    target.options.parse_as_flags(
        flags, {**_FLAGS, "nopython": True, "no_cpython_wrapper": True, "forceinline": inline}
    )
    cast(Any, flags).no_compile, context = True, target.target_context
    library = _Draft(context.codegen(), function.__qualname__)
    return compile_extra(target.typing_context, context, function, signature, None, flags, {}, library)


def by_address(callee: Any, signature: Any) -> tuple[Callable[[], int], Callable[..., Any]]:
    """Let a kernel call a large one's own machine code, where inlining would compile it all again.

    Python gets the address from the first function, and passes it in. The kernel gives that to the second, along with
    a tuple of the arguments.
    """

    @functools.cache
    @global_compiler_lock
    def address() -> int:
        compiled = _specialise(callee.py_func, signature.args)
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
    """Two addresses with which any thread can `run` an `inner` function. They hold until the caller returns."""
    translated = _translate(function.typing_key, (types.int64, *map(types.unliteral, arguments)), True)

    def lower(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
        stored = cgutils.alloca_once_value(builder, values[1])
        entry = ir.Function(builder.module, _ENTRY, builder.module.get_unique_name("entry"))
        entry.linkage = "internal"
        entry.attributes.add("noinline")
        inside = ir.IRBuilder(entry.append_basic_block())
        given = cgutils.unpack_tuple(inside, inside.load(inside.inttoptr(entry.args[1], stored.type)))
        context.add_linking_libs([translated.library])
        callee, shape = context.declare_function(builder.module, translated.fndesc), translated.signature
        context.call_conv.call_function(inside, callee, shape.return_type, shape.args, [entry.args[0], *given])
        inside.ret_void()
        return context.make_tuple(
            builder, signature.return_type, [builder.ptrtoint(each, _I64) for each in (entry, stored)]
        )

    return types.UniTuple(types.int64, 2)(function, arguments), lower


@intrinsic
def run(_: Any, function: Any, number: Any, arguments: Any) -> Any:
    """`function(number, *arguments)`, from the addresses that `bound` gave."""

    def lower(context: Any, builder: Any, _: Any, values: list[Any]) -> Any:
        builder.call(builder.inttoptr(values[0], _ENTRY.as_pointer()), values[1:])
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64), lower


@intrinsic
def element(_: Any, address: Any, kind: Any, at: Any) -> Any:
    """From the array of that NumPy type which starts at the address."""

    def lower(context: Any, builder: Any, _: Any, given: list[Any]) -> Any:
        start = builder.inttoptr(given[0], context.get_data_type(kind.instance_type).as_pointer())
        return builder.load(builder.gep(start, [given[2]]))

    return kind.instance_type(address, kind, types.int64), lower


class _Kernel(CPUDispatcher):
    """Numba's dispatcher, with one machine code for read-only and writable arrays and one cache file for each code."""

    @global_compiler_lock
    def compile(self, given: tuple[types.Type, ...]) -> Any:
        if given not in self.overloads:
            signature = tuple(map(_writable, given))
            compiled = _specialise(self.py_func, signature)
            self.add_overload(compiled._replace(signature=compiled.signature.return_type(*given)))
        return cast(Any, self.overloads[given]).entry_point


def _writable(given: Any) -> Any:
    if isinstance(given, types.BaseTuple):
        return types.Tuple([_writable(member) for member in given.types])
    return given.copy(readonly=False) if isinstance(given, types.Array) else given


@functools.cache
def _specialise(function: FunctionType, signature: tuple[types.Type, ...]) -> Any:
    # Numba names cache files after the function. It does not notice a changed callee, and processes that add different
    # entries to one file at the same time can swap them, so the name holds everything that the code depends on.
    processor = CPUDispatcher.targetdescr.target_context.codegen().magic_tuple()
    key = hashlib.sha256(repr((_sources(), signature, processor)).encode()).hexdigest()[:16]
    renamed = FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = f"{function.__name__}_{key}"
    dispatcher: Any = numba.njit(nogil=True, **_FLAGS)(renamed)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        dispatcher._cache = Cache(renamed)
    dispatcher.compile(signature)
    return dispatcher.overloads[signature]


@functools.cache
def _sources() -> str:
    package = Path(__file__).parent
    files = [
        package / "_jit.py",
        package / "_lanes.py",
        package / "_board.py",
        *sorted(package.glob("_kernels/**/*.py")),
    ]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
