"""What inference asks of a block of rows. Bind the other arguments with `partial`, so that a measure can travel.

Parameters here are contrasts: a row for each class after the first, whose own margin is zero. Like the blocks' columns
they are shifted. A `root` has a row for each of them, flattened.
"""

from typing import NamedTuple

import numpy as np

from fastlr._data import Block
from fastlr._kernels import Floats
from fastlr._kernels.small import firth

NEVER = -1e30  # the offset that rules a class out for a row
_CLEAR_MOVE = 1e-3  # a separating Newton step moves the nearest rows by about 1, and the unseparated ones by rounding


class Predictor(NamedTuple):
    """The limit of `theta + t * direction` as t grows. A move under the `tolerance` is rounding."""

    theta: Floats
    direction: Floats | None = None
    tolerance: float = 0.0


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


def _shares(block: Block, classes: int) -> Floats:
    """The share of each row that each class has."""
    return np.array([1 - block.y, block.y]) if len(block.offset) == 1 else block.y == np.arange(classes)[:, None]


def _scores(block: Block, theta: Floats, root: Floats, scale: Floats) -> Floats:
    residuals = (_shares(block, len(theta) + 1) - softmax(margins(block, theta)))[1:] * scale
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
        moves = _moves(block, theta, root)
        moves = np.hstack([*(moves - (chances * moves).sum(axis=0)) * np.sqrt(chances * block.weights)])
    tags = np.resize((block.extra + np.pi) ** 1.5 % 1, moves.shape[1])
    return np.array([part @ part.T for part in (moves, moves * np.sqrt(tags), moves * tags)])


def _moves(block: Block, theta: Floats, root: Floats) -> Floats:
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
    own = _shares(block, len(found)).argmax(axis=0), np.arange(block.y.size)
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


def limiting_margins(block: Block, predictor: Predictor) -> Floats:
    """Of every class, with `NEVER` for those that the predictor's direction leaves behind."""
    found = margins(block, predictor.theta)
    if predictor.direction is not None:
        moves = with_first(predictor.direction @ block.columns)
        found[moves < moves.max(axis=0) - predictor.tolerance] = NEVER
    return found


def probabilities(block: Block, predictor: Predictor) -> Floats:
    return softmax(limiting_margins(block, predictor))


def sensitivities(chances: Floats) -> Floats:
    """The derivatives of each class's probability by the margins of the classes after the first."""
    return chances[:, None] * (np.eye(len(chances))[:, 1:, None] - chances[1:])


def rates(chances: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    """How fast the probabilities change as the margins do at these `slopes`, and those rates' own sensitivities."""
    rate = chances * (slopes - (chances * slopes).sum(axis=0))
    return rate, rate[:, None] * (np.eye(len(chances))[:, 1:, None] - chances[1:]) - chances[:, None] * rate[1:]


def with_gradient(values: Floats, derivatives: Floats, block: Block) -> Floats:
    """For each class, the weighted sum of a value and then its gradient, from its derivatives by the margins."""
    gradient = (derivatives * block.weights).reshape(-1, block.y.size) @ block.columns.T
    return np.column_stack([values @ block.weights, gradient.reshape(len(values), -1)])


def mean_chances(block: Block, *, predictor: Predictor) -> Floats:
    """`with_gradient` for the probabilities."""
    chances = probabilities(block, predictor)
    return with_gradient(chances, sensitivities(chances), block)


def column_effects(block: Block, *, predictor: Predictor, shift: Floats, categories: list[range]) -> Floats:
    """`with_gradient` for the effect of each column: its derivative or, in a category, its level less the reference."""
    chances, (contrasts, width) = probabilities(block, predictor), predictor.theta.shape
    effects, own = np.empty((shift.size, contrasts + 1, 1 + contrasts * width)), sensitivities(chances) @ block.weights
    for j in set(range(shift.size)).difference(*categories):
        effects[j] = with_gradient(*rates(chances, with_first(predictor.theta[:, j, None])), block)
        effects[j, :, 1 + j :: width] += own
    for category in categories:
        everyone = block._replace(columns=block.columns.copy())
        everyone.columns[category] = -shift[category, None]
        reference = mean_chances(everyone, predictor=predictor)
        for j in category:
            everyone.columns[j] += 1
            effects[j] = mean_chances(everyone, predictor=predictor) - reference
            everyone.columns[j] -= 1
    return effects


def log_odds(block: Block, *, predictor: Predictor, root: Floats) -> Floats:
    """The event's or each class's log-odds against the rest, and their standard errors: NaN if it is certain."""
    found = limiting_margins(block, predictor)
    if len(found) == 2:  # a fifth of the work of the general case
        spread = root.T @ block.columns
        event = np.array([found[1] - found[0], np.sqrt(np.einsum("ji,ji->i", spread, spread))])
        return np.where(np.abs(event[0]) > -NEVER / 2, np.nan, event)[:, None]
    spread = _moves(block, predictor.theta, root)
    out = np.empty((2, *found.shape))
    for k in range(len(found)):
        rest = np.delete(np.arange(len(found)), k)
        out[0, k] = found[k] - np.logaddexp.reduce(found[rest])
        out[1, k] = np.linalg.norm(spread[k] - np.einsum("ki,kji->ji", softmax(found[rest]), spread[rest]), axis=0)
    return np.where((np.abs(out[0]) > -NEVER / 2) | (found == NEVER), np.nan, out)
