"""What solvers ask of a block of rows, where no kernel is needed.

A *measure* is a function of a `Block`, whose results `Data` adds up. Bind its other arguments with `partial`, so that
Dask can send it to a worker. Parameters here are for the block's columns, which are shifted.
"""

import numpy as np

from fastlr._data import Block
from fastlr._kernels import Floats
from fastlr._kernels.small import firth
from fastlr._models.families import NEVER

_CERTAIN = 22.0  # a lead that leaves its rival a probability under 1e-9
_CLEAR_MOVE = 1e-3  # a separating Newton step moves the nearest rows by about 1, and the unseparated ones by rounding


def margins(block: Block, theta: Floats) -> Floats:
    """The rows' margins, with shape `(outputs, rows)`."""
    found = theta @ block.columns
    found += block.offset
    return found


def firth_terms(block: Block, *, theta: Floats, root: Floats) -> Floats:
    """A bound on the Hessian of Firth's penalty, and in a last row its gradient, both whitened by `root`."""
    margin, whitened = margins(block, theta)[0], root.T @ block.columns
    firth.row_terms(whitened, margin, block.weights, terms := np.empty((3, margin.size)))
    gradient = whitened @ terms[0]
    # The bound only steers, so it leaves out the rows whose curvature it would barely change: on large data, most.
    rows = np.flatnonzero(terms[1] > 1e-3)
    whitened = whitened[:, rows] * np.sqrt(terms[2, rows])
    return np.vstack([whitened @ whitened.T, gradient])


def _leads(block: Block, theta: Floats, direction: Floats) -> list[Floats]:
    """How far each row's own class is ahead of every class at `theta`, and how much it gains along the direction."""
    return [block.family.leads(block.y, each) for each in (margins(block, theta), direction @ block.columns)]


def without_separated(block: Block, *, theta: Floats, direction: Floats) -> Floats:
    """The weights, and under them the offsets, once the classes that a separating step leaves behind are ruled out."""
    leads, gains = _leads(block, theta, direction)
    behind = gains > _CLEAR_MOVE * (1 + 0.02 * np.abs(leads))
    return np.vstack(block.family.ruling_out(behind, block.weights, block.offset))


def open_choices(block: Block) -> Floats:
    """The number of rows with weight that have more than one class open to them, and of all their rival classes."""
    rivals = np.where(block.weights > 0, block.family.classes - 1 - (block.offset == NEVER).sum(axis=0), 0)
    return np.array([np.count_nonzero(rivals), rivals.sum()], np.float64)


def evened(block: Block) -> Floats:
    """Weights and offsets that keep only which rows count, and which classes are open to them."""
    offset = np.broadcast_to(np.where(block.offset == NEVER, NEVER, 0.0), (block.family.outputs, block.y.size))
    return np.vstack([np.sign(block.weights), offset])


def unevenness(block: Block) -> Floats:
    """The sum of the reciprocals of the weights, and the number of offsets that `evened` would change."""
    counted = block.weights > 0
    offsets = (block.offset != 0) & (block.offset != NEVER) & counted
    return np.array([(1 / block.weights[counted]).sum(), np.count_nonzero(offsets)])


def distances(block: Block, *, theta: Floats, direction: Floats, tolerance: float) -> Floats:
    """How far along a separating direction each of its rows becomes certain, as the sum of the 16th powers."""
    leads, gains = _leads(block, theta, direction)
    moved = (gains > tolerance) & (leads < _CERTAIN) & (block.weights > 0)
    return np.asarray((((_CERTAIN - leads[moved]) / gains[moved]) ** 16).sum())
