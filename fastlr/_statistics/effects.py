"""Average marginal effects. Each belongs to a column of the user's data: it is changed, and the formula run again."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastlr._data import Block, Data
from fastlr._data.local.data import LocalData
from fastlr._inputs.columns import Categories
from fastlr._kernels import Floats
from fastlr._statistics import derivatives, probabilities
from fastlr._statistics.changes import Change, Setting, is_dummy, reference_first
from fastlr._statistics.counterfactuals import Counterfactuals, delta_method, differences_by_chunk
from fastlr._statistics.covariance import Covariance
from fastlr._statistics.cuts import at_each_cut, by_level
from fastlr._statistics.populations import Population
from fastlr._statistics.rows import FittedRows

DIFFERENCE, DERIVATIVE = "difference", "derivative"
_FIRST_ROWS = 64


class Effect(NamedTuple):
    name: str
    kind: str
    sums: Floats  # for each output, the effect's weighted sum over the rows and then its gradient by the parameters


class MarginalEffects:
    """Finds a fit's effects in any population. Which kind each one is depends on the fitted rows alone."""

    def __init__(self, covariance: Covariance, discrete: bool) -> None:
        self.covariance, self.discrete, self.dummies = covariance, discrete, cache(_dummies_among)

    def of(self, population: Population) -> tuple[list[Effect], Floats, Floats]:
        """The effects, their means and the errors of those. The arrays have a row for each output."""
        dummies, data = partial(self.dummies, population.fitted), population.data
        if data.family.kind == "ordinal":
            by_cut = [self._effects(each, dummies) for each in at_each_cut(population)]
            found = min(by_cut, key=len)  # a cut that is certain makes a derivative look like one that has only steps
            listed = {each[:2] for each in found}
            sums = by_level([_sums([x for x in own if x[:2] in listed], data) for own in by_cut], 0.0)
        else:
            sums = _sums(found := self._effects(population, dummies), data)
        means = sums / (data.totals.weight if population.is_determined() else np.nan)
        return found, *delta_method(means, population, self.covariance)

    def _effects(self, population: Population, dummies: Callable[[tuple[int, ...]], list[int]]) -> list[Effect]:
        if self.discrete and (coding := population.fitted.problem.coding) and coding.variables:
            return list(_FrameEffects(population, dummies).effects())
        columns = list(range(population.data.n_columns))
        by_column = _by_design_column(population, columns, dummies(tuple(columns)) if self.discrete else [])
        return [by_column[j] for j in sorted(by_column)]


def _sums(found: list[Effect], data: Data) -> Floats:
    shape = 0, data.outputs, 1 + data.outputs * data.width
    return np.array([each.sums for each in found]) if found else np.empty(shape)


def _dummies_among(fitted: FittedRows, columns: tuple[int, ...]) -> list[int]:
    data = fitted.problem.data
    if isinstance(data, LocalData):
        if data.design.sparse and len(columns) < data.n_columns:
            return [columns[k] for k in _dummies(data.subset(np.array(columns)))]
        # A few rows rule out most columns of numbers, and then no pass is needed.
        others = data.take(np.arange(min(data.n_rows, _FIRST_ROWS))).sum_blocks(_others_and_ones)[0]
        if others[list(columns)].all():
            return []
    return sorted(set(_dummies(data)).intersection(columns))


def _dummies(data: Data) -> list[int]:
    """The columns that hold both 0 and 1, and nothing else."""
    others, ones = data.sum_blocks(_others_and_ones)[:, : data.n_columns]
    return np.flatnonzero((others == 0) & (ones > 0) & (ones < data.totals.rows)).tolist()


def _by_design_column(population: Population, columns: list[int], dummies: list[int]) -> dict[int, Effect]:
    """The effects of columns of the design that each change on their own, from one pass over the rows."""
    data, estimate, coding = population.centred, population.fitted.estimate, population.changes.coding
    numbers = sorted(set(columns).difference(dummies))
    if not columns:
        return {}
    if population.fixed:  # the gradients need each level's sum, which a block of rows does not know
        ask, sizes = Counterfactuals(population), data.magnitudes().typical
        found = {j: Effect(coding.names[j], DERIVATIVE, ask.derivative(Change([(j, 1.0)]), sizes[j])) for j in numbers}
        return found | {j: _of_dummy(ask, j) for j in dummies}
    # A derivative is linear in its column's coefficients, so those for a basis of them give all the others.
    own = estimate.theta[:, numbers].T
    units = np.eye(data.outputs)[data.family.estimated]
    basis, shares = (units, own @ units.T) if len(own) >= len(units) else (own, np.eye(len(own)))
    shift = np.zeros(data.n_columns) if data.shift is None else data.shift
    measure = partial(probabilities.column_effects, basis=basis, dummies=dummies, shift=shift)
    every = data.sum_blocks(partial(measure, estimate=estimate.shifted(data.shift)))
    direct, rates, differences = every[0], every[1 : 1 + len(basis)], every[1 + len(basis) :]
    slopes = np.einsum("jb,bkg->jkg", shares, rates)
    for j, sums in zip(numbers, slopes, strict=True):
        sums[:, 1 + j :: data.width] += direct[:, 1 :: data.width]
    found = {j: Effect(coding.names[j], DERIVATIVE, sums) for j, sums in zip(numbers, slopes, strict=True)}
    found |= {j: Effect(coding.names[j], DIFFERENCE, sums) for j, sums in zip(dummies, differences, strict=True)}
    for j in found.keys() & set(estimate.unbounded_columns).union(estimate.dependent, *estimate.dependent.values()):
        found[j].sums[:] = np.nan
    return found


def _of_dummy(counterfactuals: Counterfactuals, j: int) -> Effect:
    (sums,) = counterfactuals.differences([j], Change([(j, 0.0)]), [Change([(j, 1.0)])])
    return Effect(counterfactuals.changes.coding.names[j], DIFFERENCE, sums)


class _FrameEffects:
    """Decides which effects a fit to a frame has, and finds them."""

    def __init__(self, population: Population, dummies: Callable[[tuple[int, ...]], list[int]]) -> None:
        self.population, self.dummies = population, dummies
        self.changes, self.coding = population.changes, population.changes.coding

    @cached_property
    def counterfactuals(self) -> Counterfactuals:
        return Counterfactuals(self.population)

    def effects(self) -> Iterator[Effect]:
        """The effects, in the order in which the formula first uses each column."""
        own, done = self.changes, set()
        plain = {v: span[0] for v in range(len(self.coding.variables)) if (span := self._single_column(v))}
        found = self._of_plain(list(plain.values())) if plain else {}
        for v, variable in enumerate(self.coding.variables):
            names = [name for name in own.reads[v] if name not in done]
            done.update(names)
            alone = all(own.users[name] == [v] for name in own.reads[v])
            if v in plain:
                yield found[plain[v]]
            elif alone and (variable.column is not None or not names or not all(map(own.can_change, names))):
                yield from self._of_variable(v)
            else:
                effects = [effect for name in names for effect in self._of_column(name)]
                yield from effects
                # Such as bands of age: the derivative by age is zero, and the differences between them say the rest.
                if alone and not any(each.kind == DIFFERENCE or np.nan_to_num(each.sums).any() for each in effects):
                    yield from (each for each in self._of_variable(v) if not np.isnan(each.sums).any())

    def _single_column(self, v: int) -> range | None:
        """The design's column that is all there is to a column of the frame: its number, or a dummy for its level."""
        span = self.changes.terms[v][0][1]
        simple = self.changes.fitted.values[v] is None and self.coding.variables[v].contrasts is None
        return span if simple and len(span) == 1 else None

    def _of_plain(self, columns: list[int]) -> dict[int, Effect]:
        """The effects of columns of the design that are columns of the frame."""
        data, dummies = self.population.data, self.dummies(tuple(columns))
        if not (isinstance(data, LocalData) and data.design.sparse):
            return _by_design_column(self.population, columns, dummies)
        # Categories of many levels make a pass over dense rows slow, so it is spent only if there are many derivatives.
        numbers = [j for j in columns if j not in dummies]
        if self.population.estimability is None and len(numbers) * data.design.work < 2 * data.n_rows * data.width:
            slopes = {j: self.counterfactuals.derivative(Change([(j, 1.0)]), 1.0) for j in numbers}
            found = {j: Effect(self.coding.names[j], DERIVATIVE, sums) for j, sums in slopes.items()}
        else:
            found = _by_design_column(self.population, numbers, [])
        return found | {j: _of_dummy(self.counterfactuals, j) for j in dummies}

    def _of_variable(self, v: int) -> Iterator[Effect]:
        """The effects of a variable that is changed itself, and not through the columns that it is made from."""
        variable, values = self.coding.variables[v], self.changes.fitted.values[v]
        if (levels := variable.levels) is not None:
            order = reference_first(len(levels), variable.reference)
            settings = ({v: Categories(levels, np.array([k]))} for k in order)
            yield from self._differences(_labels(variable.name, levels, variable.reference), [v], settings)
        elif is_dummy(values):
            yield from self._differences([variable.name], [v], ({v: np.array([x])} for x in (0.0, 1.0)))
        else:
            for label, unit in zip(labels := variable.labels(False), np.eye(len(labels)), strict=True):
                yield self._derivative(label, {v: unit[None]}, 1.0 if values is None else derivatives.spread(values))

    def _of_column(self, name: Any) -> Iterator[Effect]:
        """The effects of a column of the frame, through every variable that reads it."""
        users = self.changes.users[name]
        self.changes.require_changeable(name, ", or pass discrete=False")
        x, reference = self.changes.read(name)
        if isinstance(x, Categories):
            codes, rows = np.unique(x.codes, return_index=True)
            levels, rows = x.levels, rows[codes >= 0]
            settings = (self.changes.as_in_row(name, rows[k]) for k in reference_first(len(levels), reference))
            yield from self._differences(_labels(name, levels, reference), users, settings)
        elif is_dummy(x):
            settings = (self.changes.as_in_row(name, (x == value).argmax()) for value in (0, 1))
            yield from self._differences([str(name)], users, settings)
        else:
            slopes = {v: self.changes.slopes(v, name, x) for v in users if self.changes.variables[v].levels is None}
            yield self._derivative(str(name), slopes, derivatives.spread(x))

    def _differences(self, labels: list[str], users: list[int], settings: Iterator[Setting | None]) -> Iterator[Effect]:
        """The changes from the first setting to each of the others. All give new values to the variables `users`."""
        each = (None if new is None else self.changes.of_setting(new) for new in settings)
        columns, population = self.changes.design_columns(users), self.population
        if isinstance(population.data, LocalData):
            sums = self.counterfactuals.differences(columns, next(each), each)
        else:
            sums = iter(differences_by_chunk(population, columns, list(each)))
        return (Effect(label, DIFFERENCE, own) for label, own in zip(labels, sums, strict=True))

    def _derivative(self, label: str, slopes: Setting, spread: float) -> Effect:
        return Effect(label, DERIVATIVE, self.counterfactuals.derivative(self.changes.of_slopes(slopes), spread))


def _others_and_ones(block: Block) -> Floats:
    """For each column, the number of values that are neither 0 nor 1, and the number of ones."""
    ones = np.count_nonzero(block.columns == 1, axis=1)
    return np.array([np.count_nonzero(block.columns != 0, axis=1) - ones, ones], np.float64)


def _labels(name: Any, levels: list[Any], reference: int) -> list[str]:
    return [f"{name}[{levels[k]}]" for k in reference_first(len(levels), reference)[1:]]
