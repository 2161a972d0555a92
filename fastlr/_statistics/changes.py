"""What a change to a column of the frame does to the design: the formula is run again on the fitted rows."""

import warnings
from collections import Counter
from copy import copy, deepcopy
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastlr._data import Indices
from fastlr._inputs import columns
from fastlr._inputs.coding import MOST_IN_COVARIANCE, Coding, Slots, Values
from fastlr._inputs.columns import Categories, Frame, UnknownLevelError
from fastlr._kernels import Floats
from fastlr._statistics import derivatives
from fastlr._statistics.terms import with_variables

if TYPE_CHECKING:
    from fastlr._inputs.formula.design import ModelFrame

Setting = dict[int, Any]  # new values for some of the variables, by number. One value stands for every row's.


class Change(NamedTuple):
    """New values for some of the design's columns and an addition to the offset, or the derivatives of both."""

    slots: Slots
    offset: Any = 0.0


class Variables(NamedTuple):
    """What it takes to run a formula again on its fitted rows. The named offsets follow the variables."""

    values: list[Any]  # None for one that is a column on its own, which the design holds
    reads: list[list[Any]]  # the frame's columns that each one reads
    columns: dict[Any, Any]  # those that expressions read


def kept_variables(model_frame: "ModelFrame") -> Variables | None:
    """The formula's variables, or None if each term is simply one column of the frame."""
    coding, frame = model_frame.coding, Frame(model_frame.data)
    variables = coding.variables + coding.named_offsets(False)
    reads = [coding.expressions[each.name].sources if each.column is None else [each.column] for each in variables]
    uses = Counter(name for names in reads for name in names)
    joint = {v for term in coding.terms if len(term) > 1 for v, _ in term}
    joint.update(range(len(coding.variables), len(variables)))  # the design does not hold the offsets
    alone = [each.column is not None and uses[each.column] == 1 and v not in joint for v, each in enumerate(variables)]
    if all(alone):
        return None
    read = {name for each, names in zip(variables, reads, strict=True) if each.column is None for name in names}
    values = [None if plain else deepcopy(own) for plain, own in zip(alone, model_frame.values, strict=True)]
    return Variables(values, reads, {name: frame.for_arithmetic(name, model_frame.rows).copy() for name in read})


def dated_columns(model_frame: "ModelFrame") -> dict[Any, Any]:
    """An empty series like each column of dates or durations that the formula reads as a number of days."""
    coding, frame = model_frame.coding, Frame(model_frame.data)
    names = {each.column for each in coding.variables if each.levels is None and each.column is not None}
    names.update(*(each.sources for each in coding.expressions.values()))
    return {name: frame.for_arithmetic(name, []) for name in names if columns.is_dated(frame[name], name)}


class Changes:
    """A fit's formula and the columns that it read. Without those, each variable stands for itself.

    Its copies may have fewer rows or other values than the fit had, and remember those that were `fitted`.
    """

    def __init__(self, coding: Coding, kept: Variables | None) -> None:
        self.coding = coding = with_variables(coding)
        count = len(coding.variables)
        self.variables = coding.variables + coding.named_offsets(False)
        self.values, self.reads, self.columns = kept or Variables([None] * count, [[]] * count, {})
        self.fitted = Variables(self.values, self.reads, self.columns)
        self.shares: Floats | None = None  # if the rows are pooled into one, each one's part in it
        self.users: dict[Any, list[int]] = {}  # the variables and offsets that read each column
        for v, names in enumerate(self.reads):
            for name in names:
                self.users.setdefault(name, []).append(v)
        self.terms: list[list[Any]] = [[] for _ in self.variables]  # each variable's, with their spans
        for term, span in zip(coding.terms, coding.spans(), strict=True):
            for v, _ in term:
                self.terms[v].append((term, span))

    def among(self, rows: Indices) -> "Changes":
        """The same for some of the fitted rows."""
        other = copy(self)
        other.values = [None if own is None else _taken(own, rows) for own in self.values]
        other.columns = {name: getattr(column, "iloc", column)[rows] for name, column in self.columns.items()}
        return other

    def with_values(self, new: Setting, columns: dict[Any, Any] | None = None) -> "Changes":
        """The same once some variables, and the columns behind them, have new values."""
        other = copy(self)
        other.values, other.columns = self._with(new), self.columns | (columns or {})
        return other

    def pooled(self, shares: Floats) -> "Changes":
        """The same, but each change is given as its mean over the rows."""
        other = copy(self)
        other.shares = shares
        return other

    def require_changeable(self, name: Any, remedy: str = "") -> None:
        if not self.can_change(name):
            raise ValueError(
                f"The effect of {name!r} cannot be found, since a term that uses it holds only for the fitted rows as "
                f"they were, like a rank or a lag. Make it a column of the frame and fit again{remedy}."
            )

    def can_change(self, name: Any) -> bool:
        """Whether the formula can be run on other values of a column, and there are few enough to list."""
        expressions = [each.name for v in self.users[name] if (each := self.variables[v]).column is None]
        if any(self.coding.expressions[text].is_dependent for text in expressions):
            return False
        try:
            values, _ = self.read(name)
        except (TypeError, ValueError):  # such as lists
            return False
        return len(values.levels) <= MOST_IN_COVARIANCE if isinstance(values, Categories) else values.ndim == 1

    def read(self, name: Any) -> tuple[Values, int]:
        """A column's fitted values, as categories if any term takes it so, and its reference level."""
        direct = [v for v in self.users[name] if self.variables[v].column is not None]
        if direct := sorted(direct, key=lambda v: self.variables[v].levels is None):
            return self.fitted.values[direct[0]], self.variables[direct[0]].reference
        values = columns.read(self.fitted.columns[name], name, booleans_as_levels=True)
        if isinstance(values, Categories):  # a categorical may list levels that no fitted row has
            values = values.coded_as([values.levels[k] for k in np.unique(values.codes) if k >= 0], name)
        return values, 0

    def as_in_row(self, name: Any, row: Any, number: float | None = None) -> Setting | None:
        """The variables that change if every row has a fitted one's value in a column, or else this `number`.

        It is None if the fit has no such values.
        """
        changed: Setting = {}
        for v in self.users[name]:
            if self.reads[v] == [name] and number is None:
                changed[v] = _taken(self.fitted.values[v], [row])
            elif self.variables[v].column is not None:
                changed[v] = np.array([number])
            else:
                alone = self.reads[v] == [name]
                column = self._one(name, row, number) if alone else self.filled(name, row, number)[name]
                try:
                    changed[v] = own = self._run(v, name, column)
                except UnknownLevelError:
                    return None
                if columns.missing(own).any() or not (isinstance(own, Categories) or np.isfinite(own).all()):
                    return None
        return changed

    def filled(self, name: Any, row: Any, number: float | None) -> dict[Any, Any]:
        """The frame's column with one value in every row, under its name, if any expression reads it."""
        if name not in self.columns:
            return {}
        index = self.columns[name].index
        return {name: self._one(name, row, number).repeat(len(index)).set_axis(index)}

    def _one(self, name: Any, row: Any, number: float | None) -> Any:
        """A series of one value: a column's in a fitted row, or else this `number`."""
        from fastlr._inputs import series

        one = self.fitted.columns[name].iloc[[row]]
        return one if number is None else series.moved(one, np.asarray(columns.read(one, name)), np.array([number]))

    def slopes(self, v: int, name: Any, fitted: Floats) -> Floats:
        """A numeric variable's derivatives by a column, whose values on the fitted rows are given."""
        from fastlr._inputs import series

        if self.variables[v].column is not None:
            return np.ones(1)
        column = self.columns[name]
        x = np.asarray(columns.read(column, name))
        # Whole dates move by a day, since a formula may well count whole days.
        whole = column.dtype.kind in "mM" and not (fitted % 1 > 0).any()

        def function(at: Floats) -> Floats:
            return np.asarray(self._run(v, name, series.moved(column, x, at)))

        return derivatives.slopes(function, x, fitted, whole)

    def _run(self, v: int, name: Any, column: Any) -> Values:
        with warnings.catch_warnings(action="ignore"):  # such as of a spline just beyond its bounds
            return self.coding.values(self.variables[v], Frame(self.columns | {name: column}))

    def design_columns(self, users: list[int]) -> list[int]:
        """The design's columns that these variables have a part in."""
        return list(dict.fromkeys(j for v in users for _, span in self.terms[v] for j in span))

    def of_setting(self, new: Setting) -> Change:
        """The new values of the design's columns, when some variables take new values."""
        terms = {span: (term, span) for v in new for term, span in self.terms[v]}.values()
        offset = sum(new[v] - self.values[v] for v in new if not self.terms[v])
        return self._change(self.coding.slots(self._with(new), terms), offset)

    def of_slopes(self, slopes: Setting) -> Change:
        """The design's derivative, by the product rule, from those of some variables."""
        slots = [slot for v in slopes for slot in self.coding.slots(self._with({v: slopes[v]}), self.terms[v])]
        return self._change(slots, sum(slopes[v] for v in slopes if not self.terms[v]))

    def _change(self, slots: Slots, offset: Any) -> Change:
        if (shares := self.shares) is None:
            return Change(slots, offset)
        means = np.zeros(len(self.coding.names))
        for at, value in slots:
            means += np.bincount(np.broadcast_to(at, shares.shape), shares * value, means.size)
        mean_offset = (np.transpose(offset) * shares).sum(axis=-1, keepdims=True).T
        return Change([(j, means[j]) for j in np.flatnonzero(means).tolist()], mean_offset)

    def _with(self, new: Setting) -> list[Any]:
        return [new.get(v, own) for v, own in enumerate(self.values)]


def is_dummy(x: Any) -> bool:
    """Whether it holds both 0 and 1, and no other number."""
    return np.ndim(x) == 1 and (x == 0).any() and (x == 1).any() and bool(((x == 0) | (x == 1) | np.isnan(x)).all())


def reference_first(count: int, reference: int) -> list[int]:
    return [reference, *(k for k in range(count) if k != reference)]


def _taken(values: Values, rows: Any) -> Values:
    return values.take(rows) if isinstance(values, Categories) else values[rows]
