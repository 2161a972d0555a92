"""What inference asks of a block of rows. Bind the other arguments with `partial`, so that a measure can travel.

Parameters here are contrasts: a row for each class after the first, whose own margin is zero. Like the blocks' columns
they are shifted. A `root` has a row for each of them, flattened.
"""

import numpy as np

from fastlr._data import Block
from fastlr._kernels import Floats
from fastlr._kernels.small import firth
from fastlr._models.families import NEVER

_CERTAIN = 22.0  # a lead that leaves its rival a probability under 1e-9
_CLEAR_MOVE = 1e-3  # a separating Newton step moves the nearest rows by about 1, and the unseparated ones by rounding


def softmax(margins: Floats) -> Floats:
    chances = np.exp(margins - margins.max(axis=0))
    return np.asarray(chances / chances.sum(axis=0))


def with_first(contrasts: Floats) -> Floats:
    """With a row of zeros for the first class."""
    return np.concatenate([np.zeros((1, *contrasts.shape[1:])), contrasts])


def margins(block: Block, theta: Floats) -> Floats:
    """Of every class."""
    found = with_first(theta @ block.columns)
    found[-len(block.offset) :] += block.offset
    return found


def shares(block: Block, classes: int) -> Floats:
    """The share of each row that each class has."""
    return np.array([1 - block.y, block.y]) if len(block.offset) == 1 else block.y == np.arange(classes)[:, None]


def class_moves(block: Block, theta: Floats, root: Floats) -> Floats:
    """Of every class's margin, along each column of `root`."""
    return with_first(root.reshape(*theta.shape, -1).mT @ block.columns)


def firth_terms(block: Block, *, theta: Floats, root: Floats) -> Floats:
    """Whitened by the information's `root`: the bound on the penalty's Hessian, and in a last row its gradient."""
    margin, whitened = (theta @ block.columns + block.offset)[0], root.T @ block.columns
    firth.row_terms(whitened, margin, block.weights, terms := np.empty((3, margin.size)))
    gradient = whitened @ terms[0]
    # The bound only steers, so it leaves out the rows whose curvature it would barely change: on large data, most.
    rows = np.flatnonzero(terms[1] > 1e-3)
    whitened = whitened[:, rows] * np.sqrt(terms[2, rows])
    return np.vstack([whitened @ whitened.T, gradient])


def without_separated(block: Block, *, theta: Floats, direction: Floats) -> Floats:
    """The weights, and under them the offsets, once a separating step's rows have reached their limits.

    With two classes such a row has no more to say. With more, it rules out the classes that the step leaves behind.
    """
    found, moves = margins(block, theta), with_first(direction @ block.columns)
    own = shares(block, len(found)).argmax(axis=0), np.arange(block.y.size)
    behind = moves[own] - moves > _CLEAR_MOVE * (1 + 0.02 * np.abs(found[own] - found))
    if len(block.offset) == 1:
        return np.vstack([block.weights * ~behind.any(axis=0), np.broadcast_to(block.offset, (1, block.y.size))])
    return np.vstack([block.weights, np.where(behind, NEVER, block.offset)])


def open_choices(block: Block) -> Floats:
    """The number of rows with weight that have more than one class open to them, and of all their rival classes."""
    rivals = np.where(block.weights > 0, max(len(block.offset), 2) - 1 - (block.offset == NEVER).sum(axis=0), 0)
    return np.array([np.count_nonzero(rivals), rivals.sum()], np.float64)


def evened(block: Block) -> Floats:
    """Weights and offsets that keep only which rows count, and which classes are open to them."""
    offset = np.broadcast_to(np.where(block.offset == NEVER, NEVER, 0.0), (len(block.offset), block.y.size))
    return np.vstack([np.sign(block.weights), offset])


def unevenness(block: Block) -> Floats:
    """The sum of the reciprocals of the weights, and the number of offsets that `evened` would change."""
    counted = block.weights > 0
    offsets = (block.offset != 0) & (block.offset != NEVER) & counted
    return np.array([(1 / block.weights[counted]).sum(), np.count_nonzero(offsets)])


def distances(block: Block, *, theta: Floats, direction: Floats, tolerance: float) -> Floats:
    """How far along a separating direction each of its rows becomes certain, as the sum of the 16th powers."""
    found, moves = margins(block, theta), with_first(direction @ block.columns)
    own = shares(block, len(found)).argmax(axis=0), np.arange(block.y.size)
    gains, lacking = moves[own] - moves, _CERTAIN - (found[own] - found)
    moved = (gains > tolerance) & (lacking > 0) & (block.weights > 0)
    return np.asarray(((lacking[moved] / gains[moved]) ** 16).sum())
