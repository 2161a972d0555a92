"""The `measures` behind robust errors: each row's score, and the sums of their products."""

import numpy as np

from fastlr._data import Block
from fastlr._data.measures import class_moves, margins, shares, softmax
from fastlr._kernels import Floats


def _scores(block: Block, theta: Floats, root: Floats, scale: Floats) -> Floats:
    residuals = (shares(block, len(theta) + 1) - softmax(margins(block, theta)))[1:] * scale
    return root.T @ (residuals[:, None] * block.columns).reshape(len(root), -1)


def scores(block: Block, *, theta: Floats, root: Floats) -> Floats:
    """Each row's weighted score, whitened by `root`."""
    return _scores(block, theta, root, block.weights)


def score_products(block: Block, *, theta: Floats, root: Floats) -> Floats:
    """The whitened middle of the sandwich. `extra` holds any trials: they score as one, where repeats do not."""
    whitened = _scores(block, theta, root, np.sqrt(block.weights * block.extra if block.extra.size else block.weights))
    return whitened @ whitened.T


def tagged_information(block: Block, *, theta: Floats, root: Floats) -> Floats:
    """The whitened information, times the powers 0, 1 and 2 of an irregular tag for each number in `extra`."""
    chances = softmax(margins(block, theta))[:, None]
    if len(theta) == 1:
        moves = root.T @ block.columns * np.sqrt(chances.prod(axis=0) * block.weights)
    else:
        moves = class_moves(block, theta, root)
        moves = np.hstack([*(moves - (chances * moves).sum(axis=0)) * np.sqrt(chances * block.weights)])
    tags = np.resize((block.extra + np.pi) ** 1.5 % 1, moves.shape[1])
    return np.array([part @ part.T for part in (moves, moves * np.sqrt(tags), moves * tags)])
