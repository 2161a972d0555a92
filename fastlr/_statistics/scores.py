"""Each row's score, which is the gradient of its log-likelihood, and the sums over rows that robust errors need.

These are functions of a `Block`, for `Data` to add up. Scores are *whitened*: multiplied by a `root` of the model's
covariance, so that their products add up to about the identity if the model holds.
"""

import numpy as np

from fastlr._data import Block
from fastlr._data.measures import margins
from fastlr._kernels import Floats
from fastlr._models.families import BINARY
from fastlr._models.ordinal import Ordinal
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


def _by_side(block: Block, theta: Floats, root: Floats) -> tuple[Floats, Floats, Floats]:
    """For the cuts below and above ordinal rows: the whitened moves of the log-odds, the residuals and curvatures."""
    family = block.family
    assert isinstance(family, Ordinal)
    own, cuts = family.margins_and_cuts(theta[0], block.columns, block.offset)
    places, residuals, curvatures = family.sides(block.y, own, cuts)
    p = len(block.columns) - 1
    return root[:p].T @ block.columns[:p] + root[p + places].mT, residuals[:, None], curvatures[:, None]


def _gradients(block: Block, theta: Floats, root: Floats, factors: Floats) -> Floats:
    """The whitened gradient of each row's loss, times its factor."""
    if isinstance(block.family, Ordinal):
        moves, residuals, _ = _by_side(block, theta, root)
        return np.asarray((moves * (np.where(factors, residuals, 0) * factors)).sum(axis=0))
    return whiten(block, margin_residuals(block, class_chances(block, theta)) * factors, root)


def scores(block: Block, *, theta: Floats, root: Floats) -> Floats:
    """The weighted and whitened scores, with a column for each row."""
    return _gradients(block, theta, root, -block.weights)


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
    own = _gradients(block, theta, root, np.sqrt(block.weights * observation_sizes(block, whole_rows)))
    return own @ own.T


def pearson(block: Block, *, theta: Floats) -> Floats:
    """Pearson's statistic, as an array of one. A class that a row cannot have adds nothing."""
    chances = class_chances(block, theta)
    terms = (block.family.class_shares(block.y) - chances) ** 2 * block.weights / np.maximum(chances, 1e-300)
    return np.array([terms.sum()])


def tagged_information(block: Block, *, theta: Floats, root: Floats, tags: Floats) -> Floats:
    """The whitened information, times the powers 0, 1 and 2 of the tag that each row's `extra` picks."""
    moves = _information_root(block, theta, root)
    own = np.resize(tags[block.extra.astype(np.intp)], moves.shape[1])
    return np.array([part @ part.T for part in (moves, moves * np.sqrt(own), moves * own)])


def _information_root(block: Block, theta: Floats, root: Floats) -> Floats:
    """Columns whose products add up to the whitened information. They run through the rows one or more times.

    An ordinal model's leaves out the gaps between cuts, which no row has to itself.
    """
    if isinstance(block.family, Ordinal):
        moves, _, curvatures = _by_side(block, theta, root)
        return np.hstack([*moves * np.sqrt(curvatures * block.weights)])
    chances, moves = class_chances(block, theta)[:, None], root.reshape(*theta.shape, -1).mT @ block.columns
    if block.family == BINARY:
        return np.asarray(moves[0] * np.sqrt(chances.prod(axis=0) * block.weights))
    return np.hstack([*(moves - (chances * moves).sum(axis=0)) * np.sqrt(chances * block.weights)])
