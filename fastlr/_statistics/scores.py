"""Each row's score, which is the gradient of its log-likelihood, and the sums over rows that robust errors need.

These are functions of a `Block`, for `Data` to add up. Scores are *whitened*: multiplied by a `root` of the model's
covariance, so that their products add up to about the identity if the model holds.
"""

import numpy as np

from fastlr._data import Block
from fastlr._data.measures import margins
from fastlr._kernels import Floats
from fastlr._models.families import BINARY
from fastlr._statistics.probabilities import by_estimated_output


def class_chances(block: Block, theta: Floats) -> Floats:
    """Every class's probability."""
    return block.family.class_probabilities(margins(block, theta))


def margin_residuals(block: Block, chances: Floats) -> Floats:
    """The loss's derivatives by the margins of the outputs that are estimated."""
    return block.family.residuals(chances, block.y)[block.family.estimated]


def whiten(block: Block, residuals: Floats, root: Floats) -> Floats:
    products = (residuals[:, None] * block.columns).reshape(-1, block.y.size)
    return by_estimated_output(block, root).reshape(len(products), -1).T @ products


def scores(block: Block, *, theta: Floats, root: Floats) -> Floats:
    """The weighted and whitened scores, with a column for each row."""
    return whiten(block, margin_residuals(block, class_chances(block, theta)) * -block.weights, root)


def scaled_products(block: Block, *, theta: Floats, root: Floats, factors: Floats) -> Floats:
    """The products of the `scores`, each times the factor that its row's `extra` picks."""
    whitened = scores(block, theta=theta, root=root) * np.sqrt(factors)[block.extra.astype(np.intp)]
    return whitened @ whitened.T


def observation_sizes(block: Block, whole_rows: bool) -> Floats:
    """The weight of one of each row's observations.

    With `whole_rows` each row is one. Otherwise a weight counts repeats, and `extra` holds any trials, which score as
    one.
    """
    return block.weights if whole_rows else block.extra if block.extra.size else np.ones(block.y.size)


def score_products(block: Block, *, theta: Floats, root: Floats, whole_rows: bool) -> Floats:
    """The whitened middle of the sandwich, summed over observations."""
    factors = np.sqrt(block.weights * observation_sizes(block, whole_rows))
    own = whiten(block, margin_residuals(block, class_chances(block, theta)) * factors, root)
    return own @ own.T


def pearson(block: Block, *, theta: Floats) -> Floats:
    """Pearson's statistic, as an array of one. A class that a row cannot have adds nothing."""
    chances = class_chances(block, theta)
    terms = (block.family.class_shares(block.y) - chances) ** 2 * block.weights / np.maximum(chances, 1e-300)
    return np.array([terms.sum()])


def tagged_information(block: Block, *, theta: Floats, root: Floats, tags: Floats) -> Floats:
    """The whitened information, times the powers 0, 1 and 2 of the tag that each row's `extra` picks."""
    chances, moves = class_chances(block, theta)[:, None], root.reshape(*theta.shape, -1).mT @ block.columns
    if block.family == BINARY:
        moves = moves[0] * np.sqrt(chances.prod(axis=0) * block.weights)
    else:
        moves = np.hstack([*(moves - (chances * moves).sum(axis=0)) * np.sqrt(chances * block.weights)])
    own = np.resize(tags[block.extra.astype(np.intp)], moves.shape[1])
    return np.array([part @ part.T for part in (moves, moves * np.sqrt(own), moves * own)])
