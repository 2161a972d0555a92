"""Arithmetic on rows whose length is a multiple of `SINGLES`. Float32 rows stay in float32, at twice the speed."""

from fastlr._kernels import Floats
from fastlr._machine.jit import inner
from fastlr._machine.lanes import (
    SINGLES,
    WIDTH,
    folded,
    load,
    load_singles,
    multiply_add,
    splat_singles,
    store,
    store_singles,
    total,
)


@inner
def dot_rows(a: Floats, i: int, b: Floats, j: int) -> float:
    """`a[i] @ b[j]`, for float32."""
    width, even, odd = a.shape[1], splat_singles(0.0), splat_singles(0.0)
    for at in range(0, width, SINGLES):
        even, odd = odd, multiply_add(load_singles(a, i * width + at), load_singles(b, j * width + at), even)
    return total(folded(even) + folded(odd))


@inner
def add_row(factor: float, a: Floats, i: int, out: Floats, j: int) -> None:
    """`out[j] += factor * a[i]`, for arrays of one type."""
    width = a.shape[1]
    source, target = i * width, j * width
    if a.itemsize == 4:
        factors = splat_singles(factor)
        for at in range(0, width, SINGLES):
            sums = multiply_add(factors, load_singles(a, source + at), load_singles(out, target + at))
            store_singles(out, target + at, sums)
    else:
        for at in range(0, width, WIDTH):
            store(out, target + at, WIDTH, load(out, target + at, WIDTH) + factor * load(a, source + at, WIDTH))


@inner
def add_squared_row(factor: float, a: Floats, i: int, out: Floats, j: int) -> None:
    """`out[j] += factor * a[i] ** 2`, for float32."""
    width, factors, zeros = a.shape[1], splat_singles(factor), splat_singles(0.0)
    for at in range(0, width, SINGLES):
        x = load_singles(a, i * width + at)
        sums = multiply_add(multiply_add(factors, x, zeros), x, load_singles(out, j * width + at))
        store_singles(out, j * width + at, sums)
