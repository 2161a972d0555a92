"""The `measures` behind robust errors: each row's score, and the sums of their products."""

import numpy as np

from fastlr._data import Block
from fastlr._data.measures import class_moves, margins, shares, softmax
from fastlr._kernels import Floats

_FULL_LEVERAGE = 1 - 1e-8  # a row with more has a parameter to itself, and only rounding for a residual


def _whitened(block: Block, residuals: Floats, root: Floats) -> Floats:
    return root.T @ (residuals[:, None] * block.columns).reshape(len(root), -1)


def _residuals(block: Block, chances: Floats) -> Floats:
    """Of the classes after the first."""
    return (shares(block, len(chances)) - chances)[1:]


def presence(block: Block) -> Floats:
    """1 for each row that has weight."""
    return np.sign(block.weights)[None]


def scores(block: Block, *, theta: Floats, root: Floats) -> Floats:
    """Each row's weighted score, whitened by `root`."""
    return _whitened(block, _residuals(block, softmax(margins(block, theta))) * block.weights, root)


def scaled_products(block: Block, *, theta: Floats, root: Floats, factors: Floats) -> Floats:
    """The products of the `scores`, each times the factor that its row's `extra` picks."""
    whitened = scores(block, theta=theta, root=root) * np.sqrt(factors)[block.extra.astype(np.intp)]
    return whitened @ whitened.T


def score_products(block: Block, *, theta: Floats, root: Floats, whole_rows: bool, leveraged: bool) -> Floats:
    """The whitened middle of the sandwich, summed over observations.

    With `whole_rows` each row is one. Otherwise a weight counts repeats, and `extra` holds any trials, which score as
    one. `leveraged` takes each residual as it would be if its observation were left out.
    """
    sizes = block.weights if whole_rows else block.extra if block.extra.size else np.ones(1)
    chances = softmax(margins(block, theta))
    residuals = _residuals(block, chances)
    if leveraged:
        residuals = _left_out(residuals, chances, class_moves(block, theta, root)[1:] * np.sqrt(sizes))
    whitened = _whitened(block, residuals * np.sqrt(block.weights * sizes), root)
    return whitened @ whitened.T


def _left_out(residuals: Floats, chances: Floats, moves: Floats) -> Floats:
    """The residuals over 1 less the leverage, which with three or more classes is a matrix for each row."""
    if len(residuals) == 1:
        leverage = chances.prod(axis=0) * np.einsum("ji,ji->i", moves[0], moves[0])
        return residuals / np.where(leverage < _FULL_LEVERAGE, 1 - leverage, np.inf)
    spread, later = np.einsum("aji,bji->iab", moves, moves), chances[1:].T[:, :, None]
    leverage = later * (spread - later.mT @ spread)
    return np.linalg.solve(np.eye(len(residuals)) - leverage, residuals.T[:, :, None])[:, :, 0].T


def pearson(block: Block, *, theta: Floats) -> Floats:
    """Pearson's statistic, as an array of one. A class that a row cannot have adds nothing."""
    chances = softmax(margins(block, theta))
    terms = (shares(block, len(chances)) - chances) ** 2 * block.weights / np.maximum(chances, 1e-300)
    return np.array([terms.sum()])


def tagged_information(block: Block, *, theta: Floats, root: Floats, tags: Floats) -> Floats:
    """The whitened information, times the powers 0, 1 and 2 of the tag that each row's `extra` picks."""
    chances = softmax(margins(block, theta))[:, None]
    if len(theta) == 1:
        moves = root.T @ block.columns * np.sqrt(chances.prod(axis=0) * block.weights)
    else:
        moves = class_moves(block, theta, root)
        moves = np.hstack([*(moves - (chances * moves).sum(axis=0)) * np.sqrt(chances * block.weights)])
    own = np.resize(tags[block.extra.astype(np.intp)], moves.shape[1])
    return np.array([part @ part.T for part in (moves, moves * np.sqrt(own), moves * own)])
