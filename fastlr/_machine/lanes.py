"""Eight float64 lanes as a Numba type, so that a kernel can say which loop is the vector loop.

LLVM splits the vector to suit the processor: one AVX-512 register, two AVX2, four NEON. A square is eight rows of
lanes, a half is four, and a band is the taller of the two that leaves registers to spare. All of these broadcast with
numbers in arithmetic. Positions in arrays are flat, and nothing checks them.
"""

import functools
import inspect
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable


def _target_features() -> str:
    given = config.CPU_FEATURES  # type: ignore[attr-defined]
    try:
        return str(binding.get_host_cpu_features().flatten() if given is None else given)
    except RuntimeError:  # LLVM cannot tell on every platform
        return ""


WIDTH, HALF = 8, 4
HEIGHT = WIDTH if "+avx512f" in _target_features() else HALF  # of a band, which fills half of the registers at most
Lanes: TypeAlias = Any  # a value of the type below, which exists only in compiled code

_I32, _I64, _F64 = ir.IntType(32), ir.IntType(64), ir.DoubleType()
_VECTOR = ir.VectorType(_F64, WIDTH)


class _Vector(types.Type):
    def __init__(self, name: str, layout: ir.Type) -> None:
        super().__init__(name)
        self.layout = layout


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.layout)


_lanes = _Vector("Lanes", _VECTOR)
_square = _Vector("Square", ir.ArrayType(_VECTOR, WIDTH))
_half = _Vector("Half", ir.ArrayType(_VECTOR, HALF))
_band = _square if HEIGHT == WIDTH else _half
_mask = _Vector("Mask", ir.VectorType(ir.IntType(1), WIDTH))
_vector_of_floats = types.Array(types.float64, 1, "C")


def _stacked(kinds: Iterable[types.Type]) -> Any:
    """The type of the square or half among some operands, if there is one."""
    return next((kind for kind in kinds if kind in (_square, _half)), None)


class _Value(NamedTuple):
    """An argument of an instruction: its Numba type and its LLVM value."""

    type: Any
    value: Any


class _Emitter:
    """Writes the pieces of LLVM code that several instructions need."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context, self.builder = context, builder

    def call(self, name: str, result: ir.Type, *arguments: Any, **flags: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, signature, name), arguments, **flags
        )

    def shuffle(self, first: Any, second: Any, order: list[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(_I32, len(order))(order))

    def shuffle_by(self, choice: _Value, a: _Value, b: _Value, order: Callable[[int], list[int]]) -> Any:
        """Shuffle in `order(choice)`, for a choice of 0 or 1. If it is a constant, LLVM drops the other order."""
        second = self.builder.icmp_signed("!=", self.integer(choice), _I64(0))
        return self.builder.select(second, *(self.shuffle(a.value, b.value, order(k)) for k in (1, 0)))

    def splat(self, scalar: Any) -> Any:
        first = self.builder.insert_element(ir.VectorType(scalar.type, WIDTH)(ir.Undefined), scalar, _I32(0))
        return self.shuffle(first, first, [0] * WIDTH)

    def lanes(self, given: _Value) -> Any:
        if isinstance(given.type, _Vector):
            return given.value
        return self.splat(self.context.cast(self.builder, given.value, given.type, types.float64))

    def rows(self, given: _Value) -> list[Any]:
        return cgutils.unpack_tuple(self.builder, given.value)

    def by_row(self, operation: Callable[..., Any], *operands: _Value) -> Any:
        """Apply an operation on lanes to each row, if any operand has rows."""
        if not (stacked := _stacked(each.type for each in operands)):
            return operation(*map(self.lanes, operands))
        rows = (self.rows(x) if x.type == stacked else [self.lanes(x)] * stacked.layout.count for x in operands)
        return self.square(list(map(operation, *rows)))

    def square(self, rows: list[Any]) -> Any:
        return cgutils.pack_array(self.builder, rows)

    def integer(self, given: _Value) -> Any:
        return self.context.cast(self.builder, given.value, given.type, types.int64)

    def address(self, array: _Value, at: _Value) -> Any:
        data = self.context.data_model_manager[array.type].get(self.builder, array.value, "data")
        return self.builder.gep(data, [self.integer(at)])

    def row_addresses(self, array: _Value, at: _Value, stride: _Value, rows: _Value, height: int) -> list[Any]:
        """Where the rows of a square or band start. Those past `rows` repeat the last."""
        addresses = [self.address(array, at)]
        for r in range(1, height):
            exists = self.builder.icmp_signed(">", self.integer(rows), _I64(r))
            addresses.append(
                self.builder.gep(addresses[-1], [self.builder.select(exists, self.integer(stride), _I64(0))])
            )
        return addresses

    def first(self, count: _Value) -> Any:
        positions = ir.VectorType(_I64, WIDTH)(list(range(WIDTH)))
        return self.builder.icmp_signed("<", positions, self.splat(self.integer(count)))

    def whole_or_part(self, count: _Value, whole: int = WIDTH) -> Any:
        """Branch on whether `count` fills the lanes, since Arm has no masked loads and stores, and AVX2's are slow."""
        return self.builder.if_else(self.builder.icmp_signed(">=", self.integer(count), _I64(whole)))

    def read(self, addresses: list[Any], count: _Value) -> list[Any]:
        """A vector of up to `count` floats from each address."""
        stored = ir.VectorType(addresses[0].type.pointee, WIDTH)
        vectors = self._either(
            count,
            WIDTH,
            lambda: [self.builder.load(self.builder.bitcast(at, stored.as_pointer()), align=1) for at in addresses],
            lambda: [self._masked(address, count) for address in addresses],
        )
        return [self.builder.fpext(vector, _VECTOR) for vector in vectors]

    def read_singly(self, address: Any, count: _Value, size: int) -> list[Any]:
        """That many scalars: up to `count` from the address, and then zeros."""

        def part() -> list[Any]:
            vector = self._masked(address, count)
            return [self.builder.extract_element(vector, _I32(lane)) for lane in range(size)]

        return self._either(
            count, size, lambda: [self.builder.load(self.builder.gep(address, [_I64(k)])) for k in range(size)], part
        )

    def _masked(self, address: Any, count: _Value) -> Any:
        stored = ir.VectorType(address.type.pointee, WIDTH)
        arguments = (self.builder.bitcast(address, stored.as_pointer()), _I32(1), self.first(count), stored(None))
        return self.call(f"llvm.masked.load.v8{stored.element.intrinsic_name}.p0", stored, *arguments)

    def _either(self, count: _Value, whole: int, *ways: Callable[[], list[Any]]) -> list[Any]:
        """The values from the first way if `count` reaches the `whole`, and otherwise from the second."""
        made = []
        with self.whole_or_part(count, whole) as branches:
            for branch, way in zip(branches, ways, strict=True):
                with branch:
                    made.append((way(), self.builder.block))
        results = [self.builder.phi(value.type) for value in made[0][0]]
        for values, block in made:
            for result, value in zip(results, values, strict=True):
                result.add_incoming(value, block)
        return results


def _instruction(result: Any, symbol: Any = None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Let kernels call a function that emits LLVM code. They omit its first argument, and get the type `result`.

    With a `symbol`, such as `operator.add`, the function becomes the meaning of that operator on lanes and squares.
    """

    def register(emit: Callable[..., Any]) -> Callable[..., Any]:
        parameters = list(inspect.signature(emit).parameters.values())[1:]
        arity = len(parameters)

        def result_type(*arguments: types.Type) -> Any:
            if symbol and (stacked := _stacked(arguments)):
                return stacked
            return result if not symbol or _lanes in arguments else None

        result_type.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        type_callable(symbol or emit)(lambda _: result_type)

        def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> Any:
            emitted = emit(_Emitter(context, builder), *map(_Value, signature.args, values))
            return context.get_dummy_value() if result is types.void else emitted

        operands = (
            [(_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)] if arity == 2 else [(_Vector,)]
        )
        for kinds in operands if symbol else [(types.Any,) * arity]:
            lower_builtin(symbol or emit, *kinds)(lower)
        return emit

    return register


# Arithmetic


def _arithmetic(name: str, e: _Emitter, a: _Value, b: _Value) -> Any:
    return e.by_row(functools.partial(getattr(e.builder, name), flags=("contract",)), a, b)


def _comparison(relation: str, e: _Emitter, a: _Value, b: _Value) -> Any:
    return e.builder.fcmp_ordered(relation, e.lanes(a), e.lanes(b))


for _name, _symbols in {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub, operator.isub),
    "fmul": (operator.mul, operator.imul),
    "fdiv": (operator.truediv,),
}.items():
    for _symbol in _symbols:
        _instruction(_lanes, _symbol)(functools.partial(_arithmetic, _name))
for _name, _symbol in {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
}.items():
    _instruction(_mask, _symbol)(functools.partial(_comparison, _name))


@_instruction(_lanes, operator.neg)
def _negative(e: _Emitter, x: _Value) -> Any:
    return e.builder.fneg(x.value)


@_instruction(_lanes, abs)
def _absolute(e: _Emitter, x: _Value) -> Any:
    return e.by_row(functools.partial(e.call, "llvm.fabs.v8f64", _VECTOR), x)


@_instruction(_lanes)
def root(e: _Emitter, x: _Value) -> Any:
    """The square root."""
    return e.call("llvm.sqrt.v8f64", _VECTOR, x.value)


@_instruction(_lanes)
def splat(e: _Emitter, number: _Value) -> Any:
    """One number in every lane."""
    return e.lanes(number)


@_instruction(_lanes)
def where(e: _Emitter, mask: _Value, a: _Value, b: _Value) -> Any:
    return e.builder.select(mask.value, e.lanes(a), e.lanes(b))


@_instruction(_lanes)
def maximum(e: _Emitter, a: _Value, b: _Value) -> Any:
    """The larger in each lane; `b` if either is NaN."""
    return e.builder.select(_comparison(">", e, a, b), e.lanes(a), e.lanes(b))


@_instruction(_mask)
def first(e: _Emitter, count: _Value) -> Any:
    """True in the first `count` lanes."""
    return e.first(count)


@_instruction(_lanes)
def polynomial(e: _Emitter, x: _Value, coefficients: _Value) -> Any:
    """A polynomial from a tuple of coefficients, constant first, by Estrin's scheme, whose steps can overlap."""
    terms, power = [e.splat(c) for c in cgutils.unpack_tuple(e.builder, coefficients.value)], x.value
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        unpaired = terms[len(terms) // 2 * 2 :]
        terms = [e.call("llvm.fmuladd.v8f64", _VECTOR, high, power, low) for low, high in pairs] + unpaired
        power = e.builder.fmul(power, power)
    return terms[0]


@_instruction(_lanes)
def low_bits_as_exponent(e: _Emitter, x: _Value) -> Any:
    """The power of two whose exponent field is the low bits of `x`."""
    bits = e.builder.bitcast(x.value, ir.VectorType(_I64, WIDTH))
    return e.builder.bitcast(e.builder.shl(bits, e.splat(_I64(52))), _VECTOR)


# Across lanes. The order is fixed, so that every processor adds alike.


def _fold(e: _Emitter, x: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for half in (4, 2, 1):
        x = combine(e.shuffle(x, x, list(range(half))), e.shuffle(x, x, list(range(half, 2 * half))))
    return e.builder.extract_element(x, _I32(0))


@_instruction(types.float64)
def total(e: _Emitter, x: _Value) -> Any:
    return _fold(e, x.value, e.builder.fadd)


@_instruction(types.float64)
def largest(e: _Emitter, x: _Value) -> Any:
    return _fold(e, x.value, lambda a, b: e.builder.select(e.builder.fcmp_ordered(">", a, b), a, b))


@_instruction(types.float64)
def compounded(e: _Emitter, x: _Value) -> Any:
    """`prod(1 + x) - 1`, which keeps the digits of a tiny `x`."""
    return _fold(e, x.value, lambda a, b: e.builder.fadd(e.builder.fadd(a, b), e.builder.fmul(a, b)))


@_instruction(_lanes)
def zipped(e: _Emitter, a: _Value, b: _Value, half: _Value) -> Any:
    """The first or second half of `a[0], b[0], a[1], b[1], ...`."""
    return e.shuffle_by(half, a, b, lambda k: [4 * k + lane // 2 + WIDTH * (lane % 2) for lane in range(WIDTH)])


@_instruction(_lanes)
def unzipped(e: _Emitter, a: _Value, b: _Value, parity: _Value) -> Any:
    """The even or odd lanes of `a` and then of `b`."""
    return e.shuffle_by(parity, a, b, lambda k: list(range(k, 2 * WIDTH, 2)))


# Squares and bands


@_instruction(_band)
def zero_band(e: _Emitter) -> Any:
    return _band.layout(None)


@_instruction(_half)
def zero_half(e: _Emitter) -> Any:
    return _half.layout(None)


@_instruction(_lanes)
def row_totals(e: _Emitter, square: _Value) -> Any:
    """The total of each row and then zeros, at a third of the cost of eight `total`s."""
    vectors, even_pairs = e.rows(square), [0, 1, 4, 5, 8, 9, 12, 13]
    for low, step in (([0, 8, 2, 10, 4, 12, 6, 14], 1), (even_pairs, 2), (even_pairs, 2)):
        high = [lane + step for lane in low]
        pairs = zip(vectors[::2], vectors[1::2] or [_VECTOR(None)], strict=True)
        vectors = [e.builder.fadd(e.shuffle(a, b, low), e.shuffle(a, b, high)) for a, b in pairs]
    return vectors[0]


@_instruction(_lanes)
def column_totals(e: _Emitter, square: _Value) -> Any:
    add, rows = functools.partial(e.builder.fadd, flags=("contract",)), e.rows(square)
    return add(functools.reduce(add, rows[::2]), functools.reduce(add, rows[1::2]))


@_instruction(_square)
def transposed(e: _Emitter, square: _Value) -> Any:
    vectors = e.rows(square)
    for _ in range(3):
        pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
        vectors = [e.shuffle(a, b, list(range(parity, 2 * WIDTH, 2))) for parity in (0, 1) for a, b in pairs]
    return e.square(vectors)


# Memory

SCRATCH = 256
STRIDE = SCRATCH + WIDTH  # for stacked scratch rows; a power of two would put them all in the same cache sets


@_instruction(_vector_of_floats)
def scratch(e: _Emitter) -> Any:
    """An array of `SCRATCH` unset floats on the stack."""
    block = cgutils.alloca_once(e.builder, ir.ArrayType(_VECTOR, SCRATCH // WIDTH))
    array = e.context.make_array(_vector_of_floats)(e.context, e.builder)
    data = e.builder.bitcast(block, _F64.as_pointer())
    e.context.populate_array(array, data=data, shape=[_I64(SCRATCH)], strides=[_I64(8)], itemsize=_I64(8), meminfo=None)
    return array._getvalue()


@_instruction(_lanes)
def load(e: _Emitter, array: _Value, at: _Value, count: _Value) -> Any:
    """Up to `count` floats from position `at`. The other lanes are zero and are not read. `None` holds zeros."""
    return _VECTOR(None) if array.type == types.none else e.read([e.address(array, at)], count)[0]


def _loads(kind: _Vector) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The two ways to load a square, or a half."""
    height = kind.layout.count

    @_instruction(kind)
    def by_rows(e: _Emitter, array: _Value, at: _Value, count: _Value, stride: _Value, rows: _Value) -> Any:
        """A `load` from each of up to `rows` rows, `stride` apart. The other rows repeat the last."""
        return e.square(e.read(e.row_addresses(array, at, stride, rows, height), count))

    @_instruction(kind)
    def column(e: _Emitter, array: _Value, at: _Value, count: _Value) -> Any:
        """Up to `count` float64s from position `at`, each filling a row, and then rows of zeros. `None` holds zeros."""
        if array.type == types.none:
            return kind.layout(None)
        return e.square([e.splat(value) for value in e.read_singly(e.address(array, at), count, height)])

    return by_rows, column


load_square, load_column = _loads(_square)
load_half, load_half_column = _loads(_half)
load_band, load_band_column = _loads(_band)


@_instruction(types.void)
def store_square(e: _Emitter, array: _Value, at: _Value, stride: _Value, rows: _Value, square: _Value) -> None:
    """Write up to `rows` whole rows of float64s, `stride` apart."""
    places = zip(e.row_addresses(array, at, stride, rows, WIDTH), e.rows(square), strict=True)
    for address, row in reversed(list(places)):  # so that the last real row overwrites those after it
        e.builder.store(row, e.builder.bitcast(address, _VECTOR.as_pointer()), align=1)


@_instruction(types.void)
def store(e: _Emitter, array: _Value, at: _Value, count: _Value, x: _Value) -> None:
    """Write up to `count` lanes from position `at`."""
    stored = ir.VectorType(e.context.get_data_type(array.type.dtype), WIDTH)
    address = e.builder.bitcast(e.address(array, at), stored.as_pointer())
    value = e.builder.fptrunc(e.lanes(x), stored)
    with e.whole_or_part(count) as (whole, part):
        with whole:
            e.builder.store(value, address, align=1)
        with part:
            name = f"llvm.masked.store.v8{stored.element.intrinsic_name}.p0"
            e.call(name, ir.VoidType(), value, address, _I32(1), e.first(count))


@_instruction(types.float64)
def item(e: _Emitter, array: _Value, at: _Value) -> Any:
    """One element as a float, with no test for a negative index. `None` holds zeros."""
    if array.type == types.none:
        return _F64(0.0)
    return e.builder.fpext(e.builder.load(e.address(array, at)), _F64)


@_instruction(types.void)
def prefetch(e: _Emitter, array: _Value, at: _Value) -> None:
    """Ask for a position to be brought into the cache. One past the end is harmless."""
    address = e.builder.bitcast(e.address(array, at), ir.IntType(8).as_pointer())
    e.call("llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))


# Float32. Sixteen fill the registers that eight float64s do, for sums that need few digits.

SINGLES = 2 * WIDTH
_singles = _Vector("Singles", ir.VectorType(ir.FloatType(), SINGLES))


@_instruction(_singles)
def load_singles(e: _Emitter, array: _Value, at: _Value) -> Any:
    return e.builder.load(e.builder.bitcast(e.address(array, at), _singles.layout.as_pointer()), align=1)


@_instruction(types.void)
def store_singles(e: _Emitter, array: _Value, at: _Value, x: _Value) -> None:
    e.builder.store(x.value, e.builder.bitcast(e.address(array, at), _singles.layout.as_pointer()), align=1)


@_instruction(_singles)
def splat_singles(e: _Emitter, number: _Value) -> Any:
    lanes = e.splat(e.context.cast(e.builder, number.value, number.type, types.float32))
    return e.shuffle(lanes, lanes, [0] * SINGLES)


@_instruction(_singles)
def multiply_add(e: _Emitter, a: _Value, b: _Value, c: _Value) -> Any:
    """`a * b + c`, for singles."""
    return e.call("llvm.fmuladd.v16f32", _singles.layout, a.value, b.value, c.value)


@_instruction(_lanes)
def folded(e: _Emitter, x: _Value) -> Any:
    """Lanes that have the same total as the singles."""
    halves = (e.shuffle(x.value, x.value, list(range(first, first + WIDTH))) for first in (0, WIDTH))
    return e.builder.fpext(e.builder.fadd(*halves), _VECTOR)


@_instruction(_singles)
def bfloats(e: _Emitter, x: _Value, low: _Value) -> Any:
    """Take each single as two bfloat16s, and return the `low` ones or the high ones as singles."""
    words = ir.VectorType(_I32, SINGLES)
    bits = e.builder.bitcast(x.value, words)
    choices = e.builder.shl(bits, words([16] * SINGLES)), e.builder.and_(bits, words([-(2**16)] * SINGLES))
    return e.builder.bitcast(e.builder.select(low.value, *choices), _singles.layout)
