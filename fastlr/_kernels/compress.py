"""The two passes that turn dense X into CSR."""

from typing import Any

from numba import uint64

from fastlr._kernels import Matrix
from fastlr._machine.jit import kernel


@kernel
def count_nonzero(X: Matrix, start: int, counts: Any) -> None:
    for i in range(counts.size):
        count, row = 0, uint64(start + i)
        for j in range(X.shape[1]):
            count += X[row, uint64(j)] != 0
        counts[i] = count


@kernel
def copy_nonzero(X: Matrix, start: int, indptr: Any, data: Any, indices: Any) -> None:
    """Fill each row's entries. All values are written and the zeros overwritten, to save a branch."""
    for i in range(indptr.size - 1):
        at, end, row = uint64(indptr[i]), uint64(indptr[i + 1]), uint64(start + i)
        for j in range(X.shape[1]):
            if at == end:
                break
            value = X[row, uint64(j)]
            data[at], indices[at] = value, j
            at += uint64(value != 0)
