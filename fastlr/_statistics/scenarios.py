"""What `at` and `by` ask for: the columns that they name, the values to give those, and the populations that result."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastlr._data import Indices
from fastlr._inputs import clusters, columns, pairing
from fastlr._inputs.coding import Values
from fastlr._inputs.columns import Categories
from fastlr._inputs.errors import quoted
from fastlr._statistics.changes import Changes, Setting, is_dummy, reference_first
from fastlr._statistics.populations import Population

MOST_SCENARIOS = 5000
FEW_VALUES = 10

Labels = list[tuple[str, Any]]  # the names and values that describe a population


class Column(NamedTuple):
    """A column of the data that the model reads, or a variable of its formula."""

    name: Any
    users: list[int]  # the variables that change with it
    values: Values  # on the fitted rows
    reference: int
    direct: bool  # whether it is its one variable, so that no expression need be run
    dated: Any = None  # an empty series like it, if its numbers stand for dates or durations

    def parsed(self, given: Any) -> list[Any]:
        """The levels or numbers that the user gave, of which there may be one."""
        values = list(given) if np.iterable(given) and not isinstance(given, str | bytes) else [given]
        if not values:
            raise ValueError(f"at has no value for {self.name!r}. Give it one or more.")
        if isinstance(self.values, Categories):
            return [self._level(value, self.values.levels) for value in values]
        if self.dated is not None:
            from fastlr._inputs import series

            values = [
                x if isinstance(x, Real) and not isinstance(x, np.timedelta64) else series.days_of(x, self.dated)
                for x in values
            ]
        for value in values:
            if not (isinstance(value, Real | np.bool_) and np.isfinite(float(value))):
                raise ValueError(f"at has {value!r} for {self.name!r}, which holds numbers. Pass finite numbers.")
        return list(map(float, values))

    def typical(self, weights: Any) -> list[Any]:
        """Every level with the reference first, or a number's values if they are few, or else five of its quantiles."""
        if isinstance(x := self.values, Categories):
            return [x.levels[k] for k in reference_first(len(x.levels), self.reference)]
        known = ~np.isnan(x)
        if (values := np.unique(x[known])).size > FEW_VALUES:
            values = np.quantile(x[known], np.arange(5) / 4, weights=weights[known], method="inverted_cdf")
        return list(np.unique(values).tolist())

    def label(self, value: Any) -> Any:
        """A value as a table shows it."""
        if isinstance(self.values, Categories):
            return value
        if self.dated is not None:
            from fastlr._inputs import series

            return series.from_days(value, self.dated)
        return int(value) if float(value).is_integer() and abs(value) < 2**53 else value

    def held(self, value: Any, changes: Changes) -> tuple[Setting, Changes]:
        """The variables that change when every row has this value, and the rows as they then are."""
        x = self.values
        code = x.levels.index(value) if isinstance(x, Categories) else 0
        if self.direct:
            one = Categories(x.levels, np.array([code])) if isinstance(x, Categories) else np.array([value])
            new = {self.users[0]: one}
            return new, changes.with_values(new)
        changes.require_changeable(self.name)
        row = (x.codes == code).argmax() if isinstance(x, Categories) else np.nanargmin(np.abs(x - value))
        number = None if isinstance(x, Categories) or x[row] == value else value
        if (found := changes.as_in_row(self.name, row, number)) is None:
            raise ValueError(
                f"The model cannot be run with {self.name} = {self.label(value)!r}: a term that uses it is "
                "then missing or infinite, or has a level that the fit did not. Choose another value with at=."
            )
        return found, changes.with_values(found, changes.filled(self.name, row, number))

    def _level(self, value: Any, levels: list[Any]) -> Any:
        for each in (value, str(value)) if np.ndim(value) == 0 else ():
            if each in levels:
                return levels[levels.index(each)]
        raise ValueError(f"{self.name!r} has no level {value!r}. Its levels are {quoted(levels)}.")


class Scenarios:
    """The fitted rows, in memory, for each group of `by` and each combination of the values in `at`."""

    def __init__(self, whole: Population, at: Any = None, by: Any = None) -> None:
        if not (at is None or isinstance(at, Mapping) or (isinstance(at, str) and at == "mean")):
            raise ValueError(f"at must be 'mean', or a dict such as {{'age': [30, 50]}}, not {at!r}.")
        weights = whole.local.weights
        self.whole = whole = whole.among(np.flatnonzero(weights)) if weights.size and not weights.all() else whole
        self.at_means, self.by = isinstance(at, str), self._groupings(by)
        given = [(self.column(name), values) for name, values in (at.items() if isinstance(at, Mapping) else ())]
        self.at = [(column, column.parsed(values)) for column, values in given]
        self._require_apart([column for column, _ in given])

    def column(self, name: Any, advice: str = "") -> Column:
        """The column or variable of this name."""
        changes, variables = self.whole.changes, self.whole.changes.coding.variables
        if not isinstance(name, str | int):
            raise TypeError(f"A variable is named by text, such as 'age', not by a {type(name).__name__}.")
        dated = self.whole.fitted.dated.get(name)
        if any(changes.values[v] is not None for v in changes.users.get(name, ())):
            values, reference = changes.read(name)
            if isinstance(values, Categories) or values.ndim == 1:
                return Column(name, changes.users[name], values, reference, False, dated)
        free = [
            v
            for v, each in enumerate(variables)
            if (each.levels or each.suffixes is None) and all(changes.users[read] == [v] for read in changes.reads[v])
        ]
        if len(found := [v for v in free if variables[v].name == str(name)]) != 1:
            known = dict.fromkeys([*changes.users, *(variables[v].name for v in free)])
            raise ValueError(
                f"The model has {'more than one' if found else 'no'} variable {name!r}. It has "
                f"{quoted(known) or 'none'}.{advice}"
            )
        v = found[0]
        values = self._from_design(v) if changes.values[v] is None else changes.values[v]
        return Column(name, found, values, variables[v].reference, True, dated)

    def take_values(self, column: Column) -> list[Any]:
        """The values that `at` gives a column, which then no longer count among the scenarios, or else typical ones."""
        given = [values for each, values in self.at if each.name == column.name]
        self.at = [(each, values) for each, values in self.at if each.name != column.name]
        self._require_apart([column, *(each for each, _ in self.at)])
        return given[0] if given else column.typical(self.whole.weights)

    def require_slopes(self) -> None:
        """Refuse to hold a term such as log(age), since the derivative by age would need the age behind that value."""
        changes, held = self.whole.changes, [each for each, _ in self.at if not isinstance(each.values, Categories)]
        self._require_apart(held, changes.can_change)

    def _require_apart(self, held: list[Column], varies: Callable[[Any], bool] | None = None) -> None:
        """Refuse a term that is made from a column which `varies`, or else from another of those that are held."""
        changes, varies = self.whole.changes, varies or [each.name for each in held].__contains__
        for each in held:
            made = each.direct and changes.variables[each.users[0]].column is None
            for name in filter(varies, changes.reads[each.users[0]] if made else ()):
                raise ValueError(
                    f"{each.name!r} is made from {name!r}, so it cannot be held while that changes. Give values to "
                    f"{name!r} alone."
                )

    def __iter__(self) -> Iterator[tuple[Labels, Population]]:
        groups = self._groups()
        if (count := len(groups) * np.prod([float(len(values)) for _, values in self.at])) > MOST_SCENARIOS:
            raise ValueError(
                f"at and by make {count:,.0f} combinations, but the limit is {MOST_SCENARIOS:,}. Use fewer values, or "
                "cut a number into bands."
            )
        numbers = self._numbers() if self.at_means else []
        for labels, rows in groups:
            group = self.whole if rows is None else self.whole.among(rows)
            if self.at_means:
                own = columns.ALL if rows is None else rows
                means = [(each, _mean(np.asarray(each.values)[own], group.weights)) for each in numbers]
                yield labels, _holding(group, means).pooled()
                continue
            for held in itertools.product(*([(each, x) for x in values] for each, values in self.at)):
                yield labels + [(str(each.name), each.label(x)) for each, x in held], _holding(group, held)

    def _numbers(self) -> list[Column]:
        """The columns that must be set to their means before the design is averaged, since terms are made of them."""
        changes = self.whole.changes
        found = [
            Column(name, users, *changes.read(name), False)
            for name, users in changes.users.items()
            if any(changes.values[v] is not None and changes.variables[v].levels is None for v in users)
            and changes.can_change(name)
        ]
        return [each for each in found if not (isinstance(each.values, Categories) or is_dummy(each.values))]

    def _from_design(self, v: int) -> Values:
        """The values of a variable that is a term of its own, and that only the design holds."""
        changes, variable = self.whole.changes, self.whole.changes.variables[v]
        span = changes.terms[v][0][1]
        own = self.whole.local.subset(np.array(span)).design.X
        if variable.levels is None:
            return np.asarray(own @ np.ones(1))
        # Each level's row of the design has its own product with a random vector.
        every = Categories(variable.levels, np.arange(len(variable.levels)))
        probe = np.random.default_rng(0).random(span.stop)
        keys = np.asarray(sum(probe[at] * value for at, value in changes.of_setting({v: every}).slots))
        order = np.argsort(keys)
        between = (keys[order][1:] + keys[order][:-1]) / 2
        return every.take(order[np.searchsorted(between, own @ probe[span.start :])])

    def _groupings(self, by: Any) -> list[tuple[str, Categories]]:
        """Each fitted row's group, in each of the ways that `by` gives."""
        if by is None:
            return []
        lengths, found = (self.whole.fitted.used.size, self.whole.data.n_rows), []
        is_list = isinstance(by, list | tuple) and len(by) not in lengths and len(by) <= FEW_VALUES
        for each in by if is_list else [by] if isinstance(by, str) else clusters.ways_of(by):
            name, groups = self._by_column(each) if isinstance(each, str) else self._by_labels(each)
            if (lacking := columns.missing(groups)).any():
                raise ValueError(f"by has no label for {lacking.sum():,} of the fitted rows. Give those a group.")
            found.append((name, groups))
        return found

    def _by_column(self, name: str) -> tuple[str, Categories]:
        column = self.column(name, f" To group by another column, pass its values, as in by=frame[{name!r}].")
        levels, codes = x if isinstance(x := column.values, Categories) else columns.categories(x, name)
        return name, Categories(list(map(column.label, levels)), codes)

    def _by_labels(self, labels: Any) -> tuple[str, Categories]:
        """There may be a label for each of the user's rows, or only for each that was fitted."""
        groups, used = columns.categories(labels, "by"), self.whole.fitted.used
        for_all = groups.codes.size == used.size
        pairing.require_same_order({"the data": self.whole.fitted.labelled(for_all), "by": labels})
        if not for_all and groups.codes.size != self.whole.data.n_rows:
            raise ValueError(f"by has {groups.codes.size:,} labels, but needs {used.size:,}: one a row.")
        return str(getattr(labels, "name", None) or "group"), groups.take(used) if for_all else groups

    def _groups(self) -> list[tuple[Labels, Indices | None]]:
        if not self.by:
            return [([], None)]
        cells, codes = clusters.cells([groups.codes for _, groups in self.by], np.empty(0))
        rows = np.split(np.argsort(cells, stable=True), np.cumsum(np.bincount(cells))[:-1])
        return [
            ([(name, groups.levels[code[k]]) for (name, groups), code in zip(self.by, codes, strict=True)], own)
            for k, own in enumerate(rows)
        ]


def _mean(x: Any, weights: Any) -> float:
    known = ~np.isnan(x)  # a formula may fill in the others
    return float(np.average(x[known], weights=weights[known]))


def _holding(population: Population, values: Any) -> Population:
    """The population in which every row has these values, which come in pairs with their columns."""
    setting: Setting = {}
    changes = population.changes
    for column, value in values:
        new, changes = column.held(value, changes)
        setting |= new
    return population.with_values(changes, setting) if setting else population
