"""The `measures` of a fitted model: its probabilities, their errors, and how they change with the columns."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Block
from fastlr._data.measures import margins, softmax, with_first
from fastlr._kernels import Floats
from fastlr._models.families import NEVER

_ALL = slice(None)
_ELEMENTS = 2**17  # few enough for the cache


class Predictor(NamedTuple):
    """The limit of `theta + t * direction` as t grows. A move under the `tolerance` is rounding."""

    theta: Floats
    direction: Floats | None = None
    tolerance: float = 0.0


def left_behind(moves: Floats, tolerance: float) -> NDArray[np.bool_]:
    """The classes that a separating direction rules out, from how it moves every class's margin."""
    return np.asarray(moves < moves.max(axis=0) - tolerance)


def limiting_margins(block: Block, predictor: Predictor) -> Floats:
    """Of every class, with `NEVER` for those that the predictor's direction leaves behind."""
    found = margins(block, predictor.theta)
    if predictor.direction is not None:
        found[left_behind(with_first(predictor.direction @ block.columns), predictor.tolerance)] = NEVER
    return found


def probabilities(block: Block, predictor: Predictor) -> Floats:
    return softmax(limiting_margins(block, predictor))


def reported(every: Floats) -> Floats:
    """From every class's margins to those of the classes that are reported: the event alone, or all of several."""
    return every[1:] - every[:1] if len(every) == 2 else every


def chances(found: Floats) -> Floats:
    """The reported classes' probabilities, from their margins."""
    if len(found) > 1:
        return softmax(found)
    with np.errstate(over="ignore"):
        odds = np.exp(against := -found, out=against)  # in place, since a long array is slow to allocate
    return np.reciprocal(np.add(odds, 1, out=odds), out=odds)


def sensitivities(values: Floats, chances: Floats, classes: slice = _ALL) -> Floats:
    """With `chances` as the `values`, these classes' derivatives by the margins of the classes after the first."""
    later = _later(chances)
    return values[classes, None] * (np.eye(len(later) + 1)[-len(chances) :][classes, 1:, None] - later)


def rates(chances: Floats, slopes: Floats) -> Floats:
    """How fast the probabilities change as their margins do at these `slopes`."""
    return np.asarray(chances * (slopes - (chances * slopes).sum(axis=0)))


def rate_sensitivities(rates: Floats, chances: Floats, classes: slice = _ALL) -> Floats:
    """The derivatives of these classes' `rates` by the margins of the classes after the first."""
    return sensitivities(rates, chances, classes) - chances[classes, None] * _later(rates)


def _later(values: Floats) -> Floats:
    return values if len(values) == 1 else values[1:]


def ones_and_others(block: Block) -> Floats:
    """For each column that is not shifted, the number of values that are neither 0 nor 1, and the number of ones."""
    ones = np.count_nonzero(block.columns == 1, axis=1)
    return np.array([np.count_nonzero(block.columns != 0, axis=1) - ones, ones], np.float64)


def column_effects(block: Block, *, predictor: Predictor, basis: Floats, dummies: list[int], shift: Floats) -> Floats:
    """The weighted sums from which the columns' effects follow, with a row for each reported class.

    First come the probabilities' sensitivities. Then, each followed by its gradient, come their rates of change as the
    contrasts move along each row of the `basis`, and their differences as each of the `dummies` goes from 0 to 1.
    """
    found, (contrasts, width) = reported(limiting_margins(block, predictor)), predictor.theta.shape
    now, weights, n = chances(found), block.weights, block.y.size
    sums = np.zeros((1 + len(basis) + len(dummies), len(found), 1 + contrasts * width))
    sums[0, :, :contrasts] = sensitivities(now, now) @ weights
    for own, slopes in zip(sums[1:], basis, strict=False):
        rate = rates(now, reported(with_first(slopes[:, None])))
        own[:, 0] = rate @ weights
        own[:, 1:] = ((rate_sensitivities(rate, now) * weights).reshape(-1, n) @ block.columns.T).reshape(len(own), -1)
    step = max(_ELEMENTS // (len(found) * contrasts * n), 1)
    for top in range(0, len(dummies), step):
        part, out = dummies[top : top + step], sums[1 + len(basis) + top :][:step]
        theta = reported(with_first(predictor.theta[:, part, None]))
        without = found[:, None] - theta * (block.columns[part] + shift[part, None])
        ends = [chances(each.reshape(len(found), -1)) for each in (without, without + theta)]
        low, high = (sensitivities(each, each).reshape(-1, len(part), n) * weights for each in ends)
        gradient = ((high - low).reshape(-1, n) @ block.columns.T).reshape(-1, len(part), width)
        gradient[:, range(len(part)), part] = high.sum(axis=-1) * (1 - shift[part]) + low.sum(axis=-1) * shift[part]
        out[..., 0] = ((ends[1] - ends[0]).reshape(len(found), -1, n) @ weights).T
        out[..., 1:] = gradient.swapaxes(0, 1).reshape(len(part), len(found), -1)
    return sums


def log_odds(block: Block, *, predictor: Predictor, root: Floats) -> Floats:
    """The event's or each class's log-odds against the rest, and their standard errors: NaN if it is certain."""
    found = limiting_margins(block, predictor)
    if len(found) == 2:  # a fifth of the work of the general case
        spread = root.T @ block.columns
        event = np.array([found[1] - found[0], np.sqrt(np.einsum("ji,ji->i", spread, spread))])
        return np.where(np.abs(event[0]) > -NEVER / 2, np.nan, event)[:, None]
    # Each class's log-odds are its margin less the others', in the shares that those have without it.
    rivals = np.where(np.eye(len(found), dtype=bool)[..., None], -np.inf, found[:, None])
    top = rivals.max(axis=0)
    totals = (shares := np.exp(rivals - top)).sum(axis=0)
    gradients = np.ascontiguousarray((np.eye(len(found))[..., None] - shares / totals)[1:].T)
    spread = gradients @ (block.columns.T @ root.reshape(*predictor.theta.shape, -1)).swapaxes(0, 1)
    out = np.array([found - top - np.log(totals), np.sqrt(np.vecdot(spread, spread)).T])
    return np.where((np.abs(out[0]) > -NEVER / 2) | (found == NEVER), np.nan, out)
