"""Compiled loops over plain arrays. They check nothing and allocate nothing: callers do both.

An optional vector, such as the weights, is an empty array when absent, so that one machine code serves both cases.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = Any  # a contiguous float array in either order, or a CSR matrix as (data, indices, indptr, p)

ABSENT: Floats = np.empty(0)


def aligned(rows: int, stride: int) -> Floats:
    """An unset work array that starts on a cache line. A vector that straddles two takes twice as long to load."""
    buffer = np.empty(rows * stride + 8)
    skip = -buffer.ctypes.data % 64 // 8
    return buffer[skip : skip + rows * stride].reshape(rows, stride)
