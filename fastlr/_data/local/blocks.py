"""Local rows as dense blocks, for work that is done once in NumPy and needs no kernel of its own."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from fastlr._data import Block, Measure, blas
from fastlr._data.local.design import Piece
from fastlr._kernels import ABSENT, Floats, aligned, gram
from fastlr._machine.lanes import WIDTH

if TYPE_CHECKING:
    from fastlr._data.local.data import LocalData

Result = TypeVar("Result")

_ELEMENTS = 2**17  # few enough for the cache, and enough that NumPy's calls are a small share
_LEAST_ROWS = 256


def _block(data: "LocalData", piece: Piece, rows: slice, extra: Floats) -> Block:
    weights, count = data.row_weights(rows), rows.stop - rows.start
    tile = aligned(data.width, count + -count % WIDTH + WIDTH)
    gram.tile_of(piece.X, data.kernel_shift, piece.start + rows.start - piece.rows.start, np.sign(weights), tile)
    offset = data.offset.reshape(-1, data.outputs)[rows].T if data.offset.size else np.zeros((data.outputs, 1))
    return Block(tile[:, :count], data.y[rows], weights, offset, extra[rows], data.family)


def _map(data: "LocalData", visit: Callable[[Iterator[Block]], Result], extra: Floats, floats: int = 0) -> list[Result]:
    """Give `visit` the blocks of each chunk, on the threads. `floats` is about the size of what it returns."""
    size = data.n_rows if data.family.grouped else max(_LEAST_ROWS, _ELEMENTS // (data.width * data.outputs + 4))

    def blocks(pieces: Iterator[Piece]) -> Iterator[Block]:
        for piece in pieces:
            for top in range(piece.rows.start, piece.rows.stop, size):
                yield _block(data, piece, slice(top, min(top + size, piece.rows.stop)), extra)

    work = 4 * data.n_rows * (data.width + 12) * data.outputs
    with blas.one_thread(data.width * data.outputs, data.n_rows):
        return data.design.map_chunks(lambda pieces: visit(blocks(pieces)), work, floats)


def sum_blocks(data: "LocalData", measure: Measure, extra: Floats) -> Floats:
    parts = _map(data, lambda blocks: sum(map(measure, blocks)), extra, (data.width * data.outputs) ** 2)
    return np.asarray(sum(parts))


def sum_groups(data: "LocalData", measure: Measure, groups: Floats, shape: tuple[int, int]) -> Floats:
    def visit(blocks: Iterator[Block]) -> Floats:
        out = np.zeros(shape)
        for block in blocks:
            gram.add_by_group(np.ascontiguousarray(measure(block)), block.extra, out)
        return out

    return np.asarray(sum(_map(data, visit, groups, shape[0] * shape[1])))


def by_row(data: "LocalData", measure: Measure) -> Floats:
    """The measures of all the rows, along the last axis."""
    chunks = _map(data, lambda blocks: list(map(measure, blocks)), ABSENT)
    return np.concatenate([part for chunk in chunks for part in chunk], axis=-1)
