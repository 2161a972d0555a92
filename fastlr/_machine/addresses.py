"""Code and data that a kernel reaches by a plain address."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic  # callers omit its first argument

ENTRY = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 2)  # the type of a function that `run` can call


@intrinsic
def run(_: Any, function: Any, number: Any, arguments: Any) -> Any:
    """Call `function(number, *arguments)`, given the addresses of the function and of the arguments."""

    def lower(context: Any, builder: Any, _: Any, values: list[Any]) -> Any:
        builder.call(builder.inttoptr(values[0], ENTRY.as_pointer()), values[1:])
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64), lower


@intrinsic
def element(_: Any, address: Any, kind: Any, at: Any) -> Any:
    """Read element `at` of the array that starts at the address and holds the NumPy type `kind`."""

    def lower(context: Any, builder: Any, _: Any, given: list[Any]) -> Any:
        start = builder.inttoptr(given[0], context.get_data_type(kind.instance_type).as_pointer())
        return builder.load(builder.gep(start, [given[2]]))

    return kind.instance_type(address, kind, types.int64), lower


@intrinsic
def floats_at(_: Any, address: Any) -> Any:
    """View the memory from the address as float64s. The array has no size, so only `lanes.load` can read it."""
    floats = types.Array(types.float64, 1, "C")

    def lower(context: Any, builder: Any, _: Any, given: list[Any]) -> Any:
        array = context.make_array(floats)(context, builder)
        array.data = builder.inttoptr(given[0], array.data.type)
        return array._getvalue()

    return floats(address), lower
