"""Arithmetic on whole arrays, or on stretches of them. Positions are flat."""

from fastlr._kernels import Floats
from fastlr._machine.jit import inner
from fastlr._machine.lanes import WIDTH, load, splat, store, total


@inner
def dot(a: Floats, a_at: int, b: Floats, b_at: int, count: int) -> float:
    even, odd = splat(0.0), splat(0.0)
    for i in range(0, count, WIDTH):
        even, odd = odd, even + load(a, a_at + i, count - i) * load(b, b_at + i, count - i)
    return total(even + odd)


@inner
def add_scaled(factor: float, a: Floats, a_at: int, out: Floats, out_at: int, count: int) -> None:
    for i in range(0, count, WIDTH):
        store(out, out_at + i, count - i, load(out, out_at + i, count - i) + factor * load(a, a_at + i, count - i))


@inner
def short_dot(a: Floats, b: Floats) -> float:
    """The dot product of two short vectors. Unlike `dot`, it also runs as plain Python."""
    result = 0.0
    for j in range(a.size):
        result += a[j] * b[j]
    return result


@inner
def fill(array: Floats, value: float) -> None:
    for i in range(0, array.size, WIDTH):
        store(array, i, array.size - i, value)


@inner
def copy(source: Floats, out: Floats) -> None:
    for i in range(0, source.size, WIDTH):
        store(out, i, source.size - i, load(source, i, source.size - i))
