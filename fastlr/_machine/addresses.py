"""Code and data that a kernel reaches by a plain address."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock

from fastlr._machine.jit import specialise, translate

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic  # callers omit its first argument

_I64 = ir.IntType(64)
_ENTRY = ir.FunctionType(ir.VoidType(), [_I64, _I64])


def by_address(callee: Any, signature: Any) -> tuple[Callable[[], int], Callable[..., Any]]:
    """Let a kernel call a large one's own machine code, where inlining would compile it all again.

    Python gets the address from the first function, and passes it in. The kernel gives that to the second, along with
    a tuple of the arguments.
    """

    @functools.cache
    @global_compiler_lock
    def address() -> int:
        compiled = specialise(callee.py_func, signature.args)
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
    translated = translate(function.typing_key, (types.int64, *map(types.unliteral, arguments)), True)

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


@intrinsic
def floats_at(_: Any, address: Any) -> Any:
    """The float64s from there on, for `lanes.load`: the array has no size."""
    floats = types.Array(types.float64, 1, "C")

    def lower(context: Any, builder: Any, _: Any, given: list[Any]) -> Any:
        array = context.make_array(floats)(context, builder)
        array.data = builder.inttoptr(given[0], array.data.type)
        return array._getvalue()

    return floats(address), lower
