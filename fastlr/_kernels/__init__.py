"""Compiled loops over plain arrays. They check nothing and allocate nothing: callers do both.

An optional vector, such as the weights, is an empty array when absent, so that one machine code serves both cases.
"""

import ctypes
import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Vectors: TypeAlias = tuple[Floats, ...]
Matrix: TypeAlias = Any  # a contiguous float array in either order, a `Csr` or a `Frame`

ABSENT: Floats = np.empty(0)


class Csr(NamedTuple):
    """Kernels read its fields by name, so that a `Frame` in its place fails to compile instead of being misread."""

    data: Any
    indices: Any  # unsigned, so that indexing with them needs no test for a negative
    indptr: Any
    n_columns: int


class Frame(NamedTuple):
    """Variables that each have their own memory. One of numbers is a column of X, and a category is one a level."""

    addresses: NDArray[np.int64]
    kinds: NDArray[np.int64]  # the places of their dtypes in `tables.TYPES`
    levels: NDArray[np.int64]  # 0 for numbers. A category holds each row's level as a code, or -1 for none.
    n_columns: int


def aligned(*shape: int) -> Floats:
    """An unset work array that starts on a cache line. A vector that straddles two takes twice as long to load."""
    buffer = np.empty(8 * math.prod(shape) + 64, np.uint8)
    return np.ndarray(shape, np.float64, buffer, -ctypes.addressof(ctypes.c_char.from_buffer(buffer.data)) % 64)
