"""Averages for each level of an ordinal fit.

Being above one level is an event of two classes, with the fit's slopes and that level's cut as its intercept. A level's
probability is the difference between two such events', and so are its means and effects.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fastlr._data.local.data import LocalData
from fastlr._kernels import Floats
from fastlr._statistics.populations import Population
from fastlr._statistics.rows import FittedRows


def at_each_cut(population: Population) -> Iterator[Population]:
    """The same rows under each of those events."""
    fitted, data, known = population.fitted, population.local, population.estimability
    rows = LocalData(data.design, np.sign(data.y), data.weights, data.offset, intercept=True)
    for k in range(data.family.intercepts):
        own = FittedRows(fitted.problem, fitted.remaining, fitted.estimate.at_cut(k, data.n_columns))
        yield replace(population, fitted=own, data=rows, estimability=known and known.at_cut(k, data.n_columns))


def by_level(by_cut: Sequence[Floats], whole: float) -> Floats:
    """Results for each level, or for the higher of two, from those for each cut. All levels' values add up to `whole`.

    Each cut's have shape `(results, 1, 1 + width)`: a value and then its gradient, whose last entry is by that cut.
    """
    cuts, (count, _, size) = len(by_cut), by_cut[0].shape
    above = np.zeros((count, cuts + 2, size - 1 + cuts))
    above[:, 0, 0] = whole
    for k, own in enumerate(by_cut):
        above[:, k + 1, : size - 1], above[:, k + 1, size - 1 + k] = own[:, 0, :-1], own[:, 0, -1]
    return (above[:, :-1] - above[:, 1:])[:, int(cuts == 1) :]
