"""The `measures` of a fitted model: its probabilities, their errors, and how they change with the columns."""

from typing import NamedTuple

import numpy as np

from fastlr._data import Block
from fastlr._data.measures import NEVER, class_moves, margins, softmax, with_first
from fastlr._kernels import Floats


class Predictor(NamedTuple):
    """The limit of `theta + t * direction` as t grows. A move under the `tolerance` is rounding."""

    theta: Floats
    direction: Floats | None = None
    tolerance: float = 0.0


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
    spread = class_moves(block, predictor.theta, root)
    out = np.empty((2, *found.shape))
    for k in range(len(found)):
        rest = np.delete(np.arange(len(found)), k)
        out[0, k] = found[k] - np.logaddexp.reduce(found[rest])
        out[1, k] = np.linalg.norm(spread[k] - np.einsum("ki,kji->ji", softmax(found[rest]), spread[rest]), axis=0)
    return np.where((np.abs(out[0]) > -NEVER / 2) | (found == NEVER), np.nan, out)
