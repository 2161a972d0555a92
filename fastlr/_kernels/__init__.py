"""Compiled loops over plain arrays. They check nothing and allocate nothing: callers do both.

An optional vector, such as the weights, is an empty array when absent, so that one machine code serves both cases.
"""

import ctypes
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Vectors: TypeAlias = tuple[Floats, ...]
# A contiguous float array in either order, a CSR matrix as (data, indices, indptr, p), or a frame as in `tables`.
Matrix: TypeAlias = Any

ABSENT: Floats = np.empty(0)


def aligned(*shape: int) -> Floats:
    """An unset work array that starts on a cache line. A vector that straddles two takes twice as long to load."""
    buffer = np.empty(8 * math.prod(shape) + 64, np.uint8)
    return np.ndarray(shape, np.float64, buffer, -ctypes.addressof(ctypes.c_char.from_buffer(buffer.data)) % 64)
