"""The matrix that a scan runs over, read a block of columns at a time."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Indices
from fastlr._inputs import matrices, numbers
from fastlr._inputs.compressed import check_sparse
from fastlr._kernels import Floats, aligned
from fastlr._kernels.small.scan import spread_rows

_READ_IN_PLACE = set(map(np.dtype, "?fd" + np.typecodes["AllInteger"]))  # the types of CSR
_KEPT_ELEMENTS = 2**23  # 64 MB


def _is_plain(array: NDArray[Any]) -> bool:
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


class Columns:
    """G is never copied whole, unless it is a frame of mixed types or a sparse matrix with no order to read it by."""

    def __init__(self, G: Any) -> None:
        numbers.require_in_memory(G, "G")
        G = G.to_frame() if hasattr(G, "to_frame") else G
        names = matrices.column_names(G)
        if names is not None:
            G = matrices.design(G, "G").X
        if numbers.is_sparse(G):
            if G.ndim != 2:
                raise ValueError(f"G is sparse with shape {G.shape}, but needs two dimensions: rows by fits.")
            check_sparse(G, "G")
            readable = G.format == "csr" and G.has_sorted_indices and G.dtype in _READ_IN_PLACE
            G = G if readable and all(map(_is_plain, (G.data, G.indices, G.indptr))) else G.tocsc()
        elif isinstance(G, np.ndarray) or not (hasattr(G, "shape") and isinstance(getattr(G, "dtype", 0), np.dtype)):
            G = numbers.real_array(G, "G")
        else:  # an array on disk, such as HDF5's or Zarr's
            numbers.real_array(np.empty(0, G.dtype), "G")
        self.G: Any = np.asarray(G)[:, None] if len(G.shape) == 1 else G
        if len(self.G.shape) != 2 or 0 in G.shape:
            raise ValueError(f"G has shape {G.shape}, but needs a row for each label and a column for each fit.")
        self.n, self.count = self.G.shape
        self.labels = np.arange(self.count) if names is None else np.fromiter(names, object)
        self.rows: Indices | None = None  # those to read, if not all

    def read(self, which: range) -> tuple[Floats, bool]:
        """These columns as the rows of a new array, and whether they hold NaN."""
        G, block = self.G, aligned(len(which), self.n)
        if not numbers.is_sparse(G):
            part = np.asarray(G[:, which.start : which.stop])
            # Rows that lie far apart are gathered first: a transpose would visit each once for every column.
            block[:] = (part if part.flags.f_contiguous else np.ascontiguousarray(part)).T
        elif G.format == "csr":
            block.fill(0)
            data = G.data.ctypes.data, ord(G.dtype.kind), G.dtype.itemsize
            spread_rows(data, G.indices, G.indptr, which.start, block)
        else:
            G[:, which.start : which.stop].astype(np.float64).toarray(out=block.T)
        if self.rows is not None:
            block = block.take(self.rows, 1, aligned(len(which), self.rows.size), "clip")
        if G.dtype.kind != "f" or np.isfinite(block).all():
            return block, False
        if (infinite := np.isinf(block)).any():
            column, row = np.argwhere(infinite)[0]
            row = row if self.rows is None else self.rows[row]
            label = self.labels[which.start + column : which.stop].tolist()[0]
            raise ValueError(f"G contains infinity at row {row}, column {label!r}. Use NaN to leave that value out.")
        return block, True

    def keep(self, wanted: NDArray[np.bool_], blocks: Sequence[range]) -> Callable[[int], Floats]:
        """A function that gives a wanted column later: from a copy if they are few, or else from G if unchanged."""
        few = np.count_nonzero(wanted) * self.n <= _KEPT_ELEMENTS
        kept: dict[int, Any] = {}  # each column, or its checksum
        for which in blocks:
            if (own := np.flatnonzero(wanted[which.start : which.stop])).size:
                found = self.read(which)[0][own]
                kept.update(zip((own + which.start).tolist(), found if few else map(zlib.crc32, found), strict=True))

        def read_again(k: int) -> Floats:
            column = self.read(range(k, k + 1))[0][0]
            if zlib.crc32(column) != kept[k]:
                raise RuntimeError(
                    "G has changed since the scan, which did not copy it because it is large. The estimates stand, but "
                    "Firth's p-values and intervals need it again. Scan again, and ask for those before changing G."
                )
            return column

        return kept.__getitem__ if few else read_again
