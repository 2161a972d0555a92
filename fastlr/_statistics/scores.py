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

_FULL_LEVERAGE = 1 - 1e-8  # a row with more has a parameter to itself, and only rounding for a residual


def _chances(block: Block, theta: Floats) -> Floats:
    """Every class's probability."""
    return block.family.class_probabilities(margins(block, theta))


def _residuals(block: Block, chances: Floats) -> Floats:
    """The loss's derivatives by the margins of the outputs that are estimated."""
    return block.family.residuals(chances, block.y)[block.family.estimated]


def _whitened(block: Block, residuals: Floats, root: Floats) -> Floats:
    products = (residuals[:, None] * block.columns).reshape(-1, block.y.size)
    return by_estimated_output(block, root).reshape(len(products), -1).T @ products


def scores(block: Block, *, theta: Floats, root: Floats) -> Floats:
    """The weighted and whitened scores, with a column for each row."""
    return _whitened(block, _residuals(block, _chances(block, theta)) * -block.weights, root)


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
    chances = _chances(block, theta)
    residuals = _residuals(block, chances)
    if leveraged:
        moves = by_estimated_output(block, root).mT @ block.columns * np.sqrt(sizes)
        residuals = _left_out(block, residuals, chances, moves)[0]
    whitened = _whitened(block, residuals * np.sqrt(block.weights * sizes), root)
    return whitened @ whitened.T


def _left_out(block: Block, residuals: Floats, chances: Floats, moves: Floats) -> tuple[Floats, Floats]:
    """The residuals over 1 less the leverage, and that leverage. They are zero for a row with a parameter to itself.

    With three or more classes the leverage is a matrix for each row, whose trace is returned.
    """
    if block.family == BINARY:
        leverage = chances.prod(axis=0) * np.einsum("ji,ji->i", moves[0], moves[0])
        return residuals / np.where(leverage < _FULL_LEVERAGE, 1 - leverage, np.inf), leverage
    spread, own = np.einsum("aji,bji->iab", moves, moves), chances[block.family.estimated].T[:, :, None]
    leverage = own * (spread - own.mT @ spread)
    rest, traces = np.eye(len(residuals)) - leverage, np.einsum("iaa->i", leverage)
    if (full := np.flatnonzero(traces >= _FULL_LEVERAGE)).size:
        full = full[np.abs(np.linalg.eigvals(leverage[full])).max(axis=1) >= _FULL_LEVERAGE]
        rest[full], residuals[:, full] = np.eye(len(residuals)), 0
    return np.linalg.solve(rest, residuals.T[:, :, None])[:, :, 0].T, traces


def influence(block: Block, *, theta: Floats, root: Floats) -> Floats:
    """Each row's leverage, and the squared length of the whitened step that leaving it out would cause."""
    chances, sizes = _chances(block, theta), np.sqrt(block.weights)
    moves = by_estimated_output(block, root).mT @ block.columns * sizes
    residuals, leverage = _left_out(block, _residuals(block, chances), chances, moves)
    steps = np.einsum("ai,aji->ji", residuals * sizes, moves)
    squares = np.einsum("ji,ji->i", steps, steps)
    return np.array([leverage, np.where((squares == 0) & (leverage >= _FULL_LEVERAGE), np.nan, squares)])


def pearson(block: Block, *, theta: Floats) -> Floats:
    """Pearson's statistic, as an array of one. A class that a row cannot have adds nothing."""
    chances = _chances(block, theta)
    terms = (block.family.class_shares(block.y) - chances) ** 2 * block.weights / np.maximum(chances, 1e-300)
    return np.array([terms.sum()])


def tagged_information(block: Block, *, theta: Floats, root: Floats, tags: Floats) -> Floats:
    """The whitened information, times the powers 0, 1 and 2 of the tag that each row's `extra` picks."""
    chances, moves = _chances(block, theta)[:, None], root.reshape(*theta.shape, -1).mT @ block.columns
    if block.family == BINARY:
        moves = moves[0] * np.sqrt(chances.prod(axis=0) * block.weights)
    else:
        moves = np.hstack([*(moves - (chances * moves).sum(axis=0)) * np.sqrt(chances * block.weights)])
    own = np.resize(tags[block.extra.astype(np.intp)], moves.shape[1])
    return np.array([part @ part.T for part in (moves, moves * np.sqrt(own), moves * own)])
