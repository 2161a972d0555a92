"""Dense copies of a design in float64, for the kernels that read nothing else."""

from collections.abc import Iterator

import numpy as np

from fastlr._data.local.design import Design, Piece

MOST_ELEMENTS = 2**28  # 2 GB, if they come from sparse X
_CACHED_ELEMENTS = 2**15  # few enough to transpose in the cache


def row_major(design: Design) -> Design:
    """A copy in row-major order."""
    if design.sparse:
        return Design(design.X.astype(np.float64).toarray("C"))
    if design.stored <= _CACHED_ELEMENTS:
        return Design(np.array(design.X, np.float64, order="C"))
    out, step = np.empty((design.n, design.p)), max(_CACHED_ELEMENTS // design.p, 64)

    def copy(pieces: Iterator[Piece]) -> None:
        for piece in pieces:
            for top in range(piece.rows.start, piece.rows.stop, step):
                rows = slice(top, min(top + step, piece.rows.stop))
                out[rows] = design.X[rows] if isinstance(design.matrix, np.ndarray) else design.converted(rows)

    design.map_chunks(copy, 4 * out.size)
    return Design(out)


def in_either_order(design: Design) -> Design:
    """The design itself if it is already a contiguous array of float64."""
    return design if isinstance(design.matrix, np.ndarray) and design.X.dtype == np.float64 else row_major(design)
