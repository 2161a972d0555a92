"""Arithmetic on rows whose length is a multiple of `SINGLES`. Float32 rows stay in float32, at twice the speed."""

from numba import uint64

from fastlr._kernels import Floats, Matrix
from fastlr._machine.jit import inner
from fastlr._machine.lanes import (
    SINGLES,
    WIDTH,
    folded,
    item,
    load,
    load_singles,
    multiply_add,
    splat,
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
def multiply_row(X: Matrix, i: int, dense: Floats, out: Floats) -> None:
    """`out[i] = X[i] @ dense`, for sparse X. The sums stay in registers, and five of float32 take ten of AVX2's."""
    (data, indices, indptr, _), width = X, dense.shape[1]
    if dense.itemsize == 8:
        for k in range(0, width, WIDTH):
            sums = splat(0.0)
            for at in range(indptr[i], indptr[i + 1]):
                sums += item(data, at) * load(dense, width * indices[uint64(at)] + k, WIDTH)
            store(out, i * width + k, WIDTH, sums)
        return
    for k in range(0, width, 5 * SINGLES):
        count = min(5, (width - k) // SINGLES)
        a = b = c = d = e = splat_singles(0.0)
        for at in range(indptr[i], indptr[i + 1]):
            x, top = splat_singles(item(data, at)), width * indices[uint64(at)] + k
            a = multiply_add(x, load_singles(dense, top), a)
            b = multiply_add(x, load_singles(dense, top + SINGLES), b) if count > 1 else b
            c = multiply_add(x, load_singles(dense, top + 2 * SINGLES), c) if count > 2 else c
            d = multiply_add(x, load_singles(dense, top + 3 * SINGLES), d) if count > 3 else d
            e = multiply_add(x, load_singles(dense, top + 4 * SINGLES), e) if count > 4 else e
        for group in range(count):
            store_singles(out, i * width + k + group * SINGLES, a)
            a, b, c, d = b, c, d, e


@inner
def add_squared_row(factor: float, a: Floats, i: int, out: Floats, j: int) -> None:
    """`out[j] += factor * a[i] ** 2`, for float32."""
    width, factors, zeros = a.shape[1], splat_singles(factor), splat_singles(0.0)
    for at in range(0, width, SINGLES):
        x = load_singles(a, i * width + at)
        sums = multiply_add(multiply_add(factors, x, zeros), x, load_singles(out, j * width + at))
        store_singles(out, j * width + at, sums)
