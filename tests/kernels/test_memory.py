"""Kernels stay inside their arrays and leave large ones where they are."""

import ctypes
import mmap
import os
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastlr
from tests.oracles import definitions

pytestmark = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def protect(pages, access):
    """Allow no access to these bytes (""), or reading ("r"), or writing too ("rw")."""
    where = ctypes.c_void_p(pages.ctypes.data), ctypes.c_size_t(len(pages))
    if os.name == "nt":
        before = ctypes.byref(ctypes.c_ulong())
        assert ctypes.windll.kernel32.VirtualProtect(*where, {"": 1, "r": 2, "rw": 4}[access], before)
    else:
        assert ctypes.CDLL(None).mprotect(*where, {"": 0, "r": 1, "rw": 3}[access]) == 0


def guarded(array, side, writable=False):
    """Copy an array against a page that nobody may touch, so that one stray byte kills the test run."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    offset = page if side == "start" else page + room - array.nbytes
    copy = np.ndarray(array.shape, array.dtype, memory, offset, order="F" if np.isfortran(array) else "C")
    copy[...] = array
    protect(memory, "")
    protect(memory[page:-page], "rw" if writable else "r")
    return copy


def every_result(theta, X, y, weights, l2):
    options = {"weights": weights, "l2": l2}
    return [
        fastlr.log_loss(theta, X, y),
        fastlr.gradient(theta, X, y),
        *fastlr.loss_and_gradient(theta, X, y, **options),
        fastlr.hessian(theta, X, y, **options),
        *fastlr.gradient_descent(theta, X, y, 2, **options),
    ]


@pytest.mark.parametrize("side", ["start", "end"])
def test_sigmoids_stay_inside_their_arrays(dtype, side):
    for n in [*range(1, 70), 1_000_003]:
        z = np.linspace(-9, 9, n, dtype=dtype)
        for function in (fastlr.sigmoid, fastlr.log_sigmoid):
            out = guarded(np.zeros_like(z), side, writable=True)
            np.testing.assert_array_equal(function(guarded(z, side), out=out), function(z))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("side", ["start", "end"])
def test_passes_stay_inside_their_arrays_and_write_to_none(dtype, order, side):
    small = [(n, p) for n in (1, 2, 3, 5, 9, 17, 35, 259) for p in (1, 2, 3, 7, 9, 17, 33)]
    for n, p in [*small, (150_001, 3), (20_003, 41)]:  # Small arrays may be copied first; large ones never are.
        arrays = [*definitions.problem(n, p, dtype, order), np.linspace(1, 2, n), np.linspace(0, 1, p)]
        results = every_result(*(guarded(array, side) for array in arrays))
        for result, expected in zip(results, every_result(*arrays), strict=True):
            np.testing.assert_allclose(result, expected, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("order", "CF")
def test_large_X_is_read_in_place(dtype, order, tmp_path):
    theta, X, y = definitions.problem(400_000, 24, dtype, order)
    np.save(tmp_path / "X.npy", X)
    X, weights = np.load(tmp_path / "X.npy", mmap_mode="r"), np.ones(len(y))
    every_result(theta, X, y, weights, 0.1)  # Compiling allocates too.
    tracemalloc.start()
    try:
        every_result(theta, X, y, weights, 0.1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 2


@pytest.mark.parametrize("side", ["start", "end"])
def test_sparse_rows_and_frames_stay_inside_their_arrays(dtype, side):
    for n, p, density in [(1, 1, 1), (9, 5, 0.3), (300, 40, 0.1), (35, 90, 0.9), (30_003, 9, 0.2)]:
        theta, X, y = definitions.problem(n, p, dtype)
        X = X * (np.random.default_rng(0).random(X.shape) < density)
        stored = sparse.csr_array(X)
        stored.data, stored.indices, stored.indptr = (
            guarded(a, side) for a in (stored.data, stored.indices, stored.indptr)
        )
        frame = pd.DataFrame({j: guarded(column, side) for j, column in enumerate(X.T)}, copy=False)
        expected = every_result(theta, X, y, y + 1, 0.1)
        for form in (stored, frame):
            for result, plain in zip(every_result(theta, form, y, y + 1, 0.1), expected, strict=True):
                np.testing.assert_allclose(result, plain, rtol=1e-10, atol=1e-14)
