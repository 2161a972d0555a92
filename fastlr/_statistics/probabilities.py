"""A fitted model's probabilities for some rows, and their derivatives.

Margins and probabilities have a row for each of the family's outputs: the event alone, or each of several classes.
Derivatives are taken only by the margins of the outputs that are estimated, since the others have no variance.
"""

from typing import Any

import numpy as np

from fastlr._data import Block
from fastlr._data.measures import margins
from fastlr._kernels import Floats
from fastlr._models.families import NEVER, Family
from fastlr._solvers.estimate import Estimate

_ALL = slice(None)
_ELEMENTS = 2**17  # few enough for the cache


def margins_of(X: Any, theta: Floats) -> Floats:
    """The products of a dense or sparse X with each row of parameters, whose last is any intercept."""
    found: Floats = (X @ theta[:, : X.shape[1]].T).T
    return found + theta[:, -1:] if theta.shape[1] > X.shape[1] else found


def ruled_out(estimate: Estimate, X: Any) -> Any:
    """What separation adds to the margins of these rows: an offset that rules out the classes that it leaves behind."""
    if estimate.direction is None:
        return 0.0
    moves = estimate.family.by_class(margins_of(X, estimate.direction))
    return estimate.family.by_output(np.where(moves < moves.max(axis=0) - estimate.tolerance, NEVER, 0.0))


def by_estimated_output(block: Block, root: Floats) -> Floats:
    """The rows of a covariance's root that are not pinned, with shape `(estimated outputs, width, rank)`."""
    return root.reshape(block.family.outputs, len(block.columns), root.shape[1])[block.family.estimated]


def sensitivities(family: Family, chances: Floats, outputs: slice = _ALL, scale: Floats | None = None) -> Floats:
    """The derivatives of these outputs' probabilities by the margins. A `scale` replaces their leading factor."""
    same = np.eye(family.outputs)[outputs, family.estimated, None]
    return (chances if scale is None else scale)[outputs, None] * (same - chances[family.estimated])


def rates(chances: Floats, slopes: Floats) -> Floats:
    """How fast the probabilities change when their margins change at these `slopes`."""
    return np.asarray(chances * (slopes - (chances * slopes).sum(axis=0)))


def rate_sensitivities(family: Family, chances: Floats, rates: Floats, outputs: slice = _ALL) -> Floats:
    """The derivatives of these outputs' `rates` by the margins."""
    return sensitivities(family, chances, outputs, rates) - chances[outputs, None] * rates[family.estimated]


def limiting_margins(block: Block, estimate: Estimate) -> Floats:
    found = margins(block, estimate.theta)
    if estimate.direction is not None:
        found += ruled_out(estimate, block.columns.T)
    return found


def column_effects(block: Block, *, estimate: Estimate, basis: Floats, dummies: list[int], shift: Floats) -> Floats:
    """The weighted sums from which the effects of single columns follow. Each is followed by its gradient.

    The first holds only the probabilities' `sensitivities`, where a gradient has the first column. Then come their
    `rates` along each row of the `basis`, and their differences as each of the `dummies` goes from 0 to 1.
    """
    family, (outputs, width), weights, n = estimate.family, estimate.theta.shape, block.weights, block.y.size
    found = limiting_margins(block, estimate)
    chances = family.probabilities(found)
    sums = np.zeros((1 + len(basis) + len(dummies), outputs, 1 + outputs * width))
    values, gradients = sums[..., 0], sums[..., 1:].reshape(-1, outputs, outputs, width)[:, :, family.estimated]
    gradients[0, ..., 0] = sensitivities(family, chances) @ weights
    for k, slopes in enumerate(basis, 1):
        rate = rates(chances, slopes[:, None])
        by_margin = (rate_sensitivities(family, chances, rate) * weights).reshape(-1, n)
        values[k], gradients[k] = rate @ weights, (by_margin @ block.columns.T).reshape(outputs, -1, width)
    step = max(_ELEMENTS // (outputs * gradients.shape[2] * n), 1)
    for top in range(0, len(dummies), step):
        part = dummies[top : top + step]
        own, theta = slice(first := 1 + len(basis) + top, first + len(part)), estimate.theta[:, part, None]
        without = found[:, None] - theta * (block.columns[part] + shift[part, None])
        ends = [family.probabilities(each.reshape(outputs, -1)) for each in (without, without + theta)]
        low, high = (sensitivities(family, each).reshape(-1, len(part), n) * weights for each in ends)
        gradient = ((high - low).reshape(-1, n) @ block.columns.T).reshape(-1, len(part), width)
        gradient[:, range(len(part)), part] = high.sum(axis=-1) * (1 - shift[part]) + low.sum(axis=-1) * shift[part]
        values[own] = ((ends[1] - ends[0]).reshape(outputs, -1, n) @ weights).T
        gradients[own] = gradient.swapaxes(0, 1).reshape(len(part), outputs, -1, width)
    return sums
