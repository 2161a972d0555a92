"""What a change to a column of the frame does to the design: the formula is run again on the fitted rows."""

import warnings
from collections import Counter
from copy import deepcopy
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastlr._inputs import columns
from fastlr._inputs.coding import MOST_PARAMETERS, Coding, Values
from fastlr._inputs.columns import Categories, Frame, UnknownLevelError
from fastlr._kernels import Floats
from fastlr._statistics import derivatives
from fastlr._statistics.counterfactuals import Change

if TYPE_CHECKING:
    from fastlr._inputs.formula.design import ModelFrame

Setting = dict[int, Any]  # new values for some of the variables, by number. One value stands for every row's.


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
    alone = [each.column is not None and uses[each.column] == 1 and v not in joint for v, each in enumerate(variables)]
    if all(alone):
        return None
    read = {name for each, names in zip(variables, reads, strict=True) if each.column is None for name in names}
    values = [None if plain else deepcopy(own) for plain, own in zip(alone, model_frame.values, strict=True)]
    return Variables(values, reads, {name: frame.for_arithmetic(name, model_frame.rows).copy() for name in read})


class Changes:
    """A fit's formula and the columns that it read. Without those, each variable stands for itself."""

    def __init__(self, coding: Coding, kept: Variables | None) -> None:
        self.coding, count = coding, len(coding.variables)
        self.variables = coding.variables + coding.named_offsets(False)
        self.values, self.reads, self.columns = kept or Variables([None] * count, [[]] * count, {})
        self.users: dict[Any, list[int]] = {}  # the variables and offsets that read each column
        for v, names in enumerate(self.reads):
            for name in names:
                self.users.setdefault(name, []).append(v)
        self.terms: list[list[Any]] = [[] for _ in self.variables]  # each variable's, with their spans
        for term, span in zip(coding.terms, coding.spans(), strict=True):
            for v, _ in term:
                self.terms[v].append((term, span))

    def can_change(self, name: Any) -> bool:
        """Whether the formula can be run on other values of a column, and there are few enough to list."""
        expressions = [each.name for v in self.users[name] if (each := self.variables[v]).column is None]
        if any(self.coding.expressions[text].is_dependent for text in expressions):
            return False
        try:
            values, _ = self.read(name)
        except (TypeError, ValueError):  # such as lists
            return False
        return len(values.levels) <= MOST_PARAMETERS if isinstance(values, Categories) else values.ndim == 1

    def read(self, name: Any) -> tuple[Values, int]:
        """A column's values, as categories if any term takes it so, and its reference level."""
        direct = [v for v in self.users[name] if self.variables[v].column is not None]
        if direct := sorted(direct, key=lambda v: self.variables[v].levels is None):
            return self.values[direct[0]], self.variables[direct[0]].reference
        return columns.read(self.columns[name], name, booleans_as_levels=True), 0

    def as_in_row(self, name: Any, row: Any) -> Setting | None:
        """The variables that change if every row has this one's value in a column, or None if the fit has no such."""
        changed: Setting = {}
        for v in self.users[name]:
            own = self.values[v]
            if self.reads[v] == [name]:
                changed[v] = own._replace(codes=own.codes[[row]]) if isinstance(own, Categories) else own[[row]]
                continue
            column = self.columns[name]
            try:
                changed[v] = self._run(v, name, column.iloc[np.full(len(column), row)].set_axis(column.index))
            except UnknownLevelError:
                return None
            if columns.missing(changed[v]).any():
                return None
        return changed

    def slopes(self, v: int, name: Any, x: Floats) -> Floats:
        """A numeric variable's derivatives by a column, whose values are x."""
        from fastlr._inputs import series

        if self.variables[v].column is not None:
            return np.ones(1)
        column = self.columns[name]
        # Whole dates move by a day, since a formula may well count whole days.
        whole = column.dtype.kind in "mM" and not (x % 1 > 0).any()
        return derivatives.slopes(lambda at: np.asarray(self._run(v, name, series.moved(column, x, at))), x, whole)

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
        return Change(self.coding.slots(self._with(new), terms), offset)

    def of_slopes(self, slopes: Setting) -> Change:
        """The design's derivative, by the product rule, from those of some variables."""
        slots = [slot for v in slopes for slot in self.coding.slots(self._with({v: slopes[v]}), self.terms[v])]
        return Change(slots, sum(slopes[v] for v in slopes if not self.terms[v]))

    def _with(self, new: Setting) -> list[Any]:
        return [new.get(v, own) for v, own in enumerate(self.values)]
