"""The mean probabilities of a population's rows, if some columns of their design were different.

Each result has a row for the event, or for each of several classes: the weighted sum over the rows, and then its
gradient by the flattened parameters, for centred columns, and by any fixed effects. It is NaN if the data do not
determine it.

A *slot* is a column's number with a value for it. `by_margin` is a result's weighted derivative by each row's margins.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from fastlr._data import Data
from fastlr._inputs.coding import Slots
from fastlr._inputs.problem import Problem
from fastlr._kernels import Floats
from fastlr._machine.threads import parallel_map, serial_blas
from fastlr._solvers.shifts import shifted_root
from fastlr._statistics.changes import Change, Setting
from fastlr._statistics.covariance import Covariance
from fastlr._statistics.populations import Population, replaced
from fastlr._statistics.probabilities import margins_of, rate_sensitivities, rates, ruled_out, sensitivities
from fastlr._statistics.rows import FittedRows

_SLOPE_SLACK = 1e-3  # numerical slopes keep the design's relations less closely than its values do

_Find = Callable[[Floats], Iterable[tuple[Floats, Floats]]]


class Counterfactuals:
    """Once the other columns are summed, a change costs a few passes over the rows, however wide the design is."""

    def __init__(self, population: Population) -> None:
        data, self.changes, self.estimate = population.local, population.changes, population.fitted.estimate
        self.estimability, self.shift = population.estimability, population.centred.shift
        self.family, self.theta = data.family, self.estimate.theta
        rows = np.flatnonzero(data.weights) if data.weights.size and not data.weights.all() else slice(None)
        self.X = data.design.X if isinstance(rows, slice) else data.design.X[rows]
        self.weights = population.weights[rows]
        self.offset = data.offset.reshape(data.n_rows, -1)[rows].T if data.offset.size else 0.0
        self.population, self.levels = population, sum(population.fixed.factors.sizes) if population.fixed else 0
        self.unknown = np.full((data.outputs, 1 + self.theta.size + self.levels), np.nan)

    def differences(
        self, columns: list[int], reference: Change | None, others: Iterable[Change | None]
    ) -> Iterator[Floats]:
        """The change from the `reference` to each of the others. All replace these columns. None is one that failed."""
        found = self._totals(columns, reference, others)
        first = next(found)
        return (each - first for each in found)

    def totals(self, columns: list[int], settings: list[Setting]) -> Floats:
        """The result under each setting. All give new values to these columns."""
        found, pending = np.empty((len(settings), *self.unknown.shape)), list(range(len(settings)))
        while pending:  # each round settles those that differ from its first by something that has an estimate
            first, rest = self.changes.of_setting(settings[pending[0]]), pending[1:]
            apart = [] if self.estimability is None else [k for k in rest if self._differs(settings[k], first)]
            alike = sorted(set(rest).difference(apart))
            others = (self.changes.of_setting(settings[k]) for k in alike)
            found[[pending[0], *alike]], pending = list(self._totals(columns, first, others)), apart
        return found

    def _differs(self, setting: Setting, reference: Change) -> bool:
        return self._is_open(self.changes.of_setting(setting).slots, reference.slots, 1)

    def _totals(
        self, columns: list[int], reference: Change | None, others: Iterable[Change | None]
    ) -> Iterator[Floats]:
        """The result for the `reference`, and then for each of the others, if it differs by what has an estimate."""
        kept = ~np.isin(np.arange(self.theta.shape[1]), columns)
        base = margins_of(self.X, self.theta * kept) + self.offset
        if reference is not None and self.estimability is not None:
            whole = replaced(self.X, columns, reference.slots)
            base += ruled_out(self.estimate, whole)
            reference = reference if self.population.determines(whole) else None

        def through_rest(moves: Floats) -> Iterator[tuple[Floats, Floats]]:
            """Each class's result but for its gradient through the slots, and its derivatives by the rows' margins."""
            chances = self.family.probabilities(base + moves)
            for k in range(len(chances)):
                by_margin = sensitivities(self.family, chances, slice(k, k + 1))[0] * self.weights
                yield self._summed(chances[k], by_margin, kept), by_margin

        def total(change: Change) -> Floats:
            parts = find(self._moves(change))
            return np.array([sums + self._through(change.slots, by_margin) for sums, by_margin in parts])

        find: _Find = through_rest
        if reference is not None and self._moves(reference).size == 1:
            others = list(others)
            find = _interpolated(find, [self._moves(each).item() for each in [reference, *others] if each is not None])
        yield self.unknown if reference is None else total(reference)
        for change in others:
            if change is None or reference is None or self._is_open(change.slots, reference.slots, 1):
                yield self.unknown
            else:
                yield total(change)

    def derivative(self, slopes: Change, spread: float) -> Floats:
        """The derivative by a quantity, given the design's `slopes` by it. `spread` is a large change in it."""
        if self._is_open(slopes.slots, [], spread * _SLOPE_SLACK):
            return self.unknown
        margins = margins_of(self.X, self.theta) + self.offset + ruled_out(self.estimate, self.X)
        chances = self.family.probabilities(margins)
        rate, found = rates(chances, self._moves(slopes)), np.empty(self.unknown.shape)
        for k in range(len(chances)):
            own = slice(k, k + 1)
            direct = self._through(slopes.slots, sensitivities(self.family, chances, own)[0] * self.weights)
            by_margin = rate_sensitivities(self.family, chances, rate, own)[0] * self.weights
            found[k] = self._summed(rate[k], by_margin) + direct
        return found

    def _moves(self, change: Change) -> Floats:
        """What a change adds to the margins."""
        return np.asarray(_products(change.slots, self.theta) + np.transpose(change.offset))

    def _through(self, slots: Slots, by_margin: Floats) -> Floats:
        """The part of a class's result that the slots hold, from its weighted derivatives by the rows' margins."""
        whole = np.zeros(self.theta.shape)
        gradient = whole[self.family.estimated]
        for at, value in slots:
            if np.size(at) > 1:
                gradient += [np.bincount(at, each * value, self.theta.shape[1]) for each in by_margin]
            elif np.size(value) > 1:
                gradient[:, np.ravel(at)[0]] += by_margin @ value
            else:
                gradient[:, np.ravel(at)[0]] += by_margin.sum(axis=1) * value
        return np.concatenate([[0], whole.ravel(), np.zeros(self.levels)])

    def _summed(self, values: Floats, by_margin: Floats, kept: Any = True) -> Floats:
        """A class's result, with its gradient through the columns that the mask has `kept`."""
        whole = np.zeros(self.theta.shape)
        gradient = whole[self.family.estimated]
        gradient[:, : self.X.shape[1]] = (self.X.T @ by_margin.T).T
        gradient[:, self.X.shape[1] :] = by_margin.sum(axis=1, keepdims=True)
        gradient *= kept
        if self.shift is not None:
            gradient[:, :-1] -= gradient[:, -1:] * self.shift
        fixed = self.population.fixed
        levels = fixed.by_level(self.population.weighted_places, by_margin[0]) if fixed else np.empty(0)
        return np.concatenate([[values @ self.weights], whole.ravel(), levels])

    def _is_open(self, slots: Slots, less: Slots, scale: float) -> bool:
        """Whether the difference between two sets of slots acts through parameters that have no estimate."""
        if self.estimability is None:
            return False
        probes = self.estimability.probes()
        return bool((scale * np.abs(_products(slots, probes) - _products(less, probes)) > 1).any())


def differences_by_chunk(population: Population, columns: list[int], settings: list[Change | None]) -> Floats:
    """`Counterfactuals.differences` from the first setting, in one round. Each setting is the same for all rows."""
    estimate, response = population.fitted.estimate, population.fitted.problem.response
    estimability, changes = population.estimability, population.changes

    def ask(data: Data) -> Floats:  # it must not refer to the population, whose rows would then be sent with it
        if not data.totals.rows:
            return np.zeros((len(settings) - 1, data.outputs, 1 + estimate.theta.size))
        own = Population(FittedRows(Problem(data, response), data, estimate), estimability, data, changes)
        own.centred = data  # it has the shift of the whole, and must not choose its own if that is none
        return np.array(list(Counterfactuals(own).differences(columns, settings[0], settings[1:])))

    return population.centred.reduce(ask, partial(np.sum, axis=0), len(settings) * estimate.theta.size)


def delta_method(means: Floats, population: Population, covariance: Covariance) -> tuple[Floats, Floats]:
    """The values of some results, and their errors, with a row for each class and a column for each result."""
    gradients, shift, outputs = means[..., 1:], population.centred.shift, population.data.outputs
    if fixed := population.fixed:
        with serial_blas():
            return means[..., 0].T, np.array([[fixed.error(covariance.kind, each) for each in gradients[:, 0]]])
    std_err = covariance.errors(lambda root: np.linalg.norm(gradients @ shifted_root(root, shift, outputs), axis=-1))
    return means[..., 0].T, np.where(np.isnan(means).any(axis=-1), np.nan, std_err).T


def _interpolated(find: _Find, moves: list[float]) -> _Find:
    """The same function for these moves, each common to all the rows, from fewer passes if there are many.

    The logistic function has no pole within pi of the real line. That says how many of Chebyshev's points give such
    sums to 14 digits: about 20 for a category whose levels span 2 in log-odds, however many they are.
    """
    middle, reach = (max(moves) + min(moves)) / 2, max(np.ptp(moves) / 2, 1e-3)
    count = 2 + int(33 / np.arcsinh(np.pi / reach))
    if count >= len(moves):
        return find

    def at(x: float) -> Floats:
        ((sums, by_margin),) = find(np.array(middle + reach * x))
        return np.append(sums, by_margin.sum())

    points, degrees = chebyshev.chebpts1(count), np.arange(count)
    series = chebyshev.chebfit(points, parallel_map(at, points.tolist()), count - 1)

    def between(move: Floats) -> Iterator[tuple[Floats, Floats]]:
        found = np.cos(degrees * math.acos(min(max((move.item() - middle) / reach, -1), 1))) @ series
        yield found[:-1], found[None, -1:]

    return between


def _products(slots: Slots, theta: Floats) -> Floats:
    """The slots times each row of parameters. There is one column if every row of the design has the same."""
    return sum((theta[:, np.ravel(at)] * value for at, value in slots), np.zeros((len(theta), 1)))
