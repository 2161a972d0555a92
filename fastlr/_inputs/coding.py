"""How variables become the columns of a design, as in R. It holds only plain values, so it can be saved."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._data.local.coded import CodedColumns
from fastlr._data.local.design import Design
from fastlr._data.local.forms import TABLE_ELEMENTS, FrameColumns
from fastlr._inputs import columns, matrices
from fastlr._inputs.columns import Categories, Frame
from fastlr._kernels import ABSENT, Floats

MOST_IN_COVARIANCE = 5000  # parameters: 200 MB, and several times that while it is found
_SPARSE_FROM = 5  # columns for each value in a row

Values = Floats | Categories  # floats have a column for each of a variable's suffixes, if it has any
Slots = list[tuple[Any, Any]]  # pairs of a column's number and its value. Each is the same for all rows, or a vector.


@dataclass
class Variable:
    """A column of the frame or an expression of a formula, which holds numbers or is a category with `levels`."""

    name: str
    column: Any = None  # the frame's column that holds it, or None if it is an expression
    levels: list[Any] | None = None
    reference: int = 0
    contrasts: Floats | None = None  # a row for each level, unless levels are compared with the reference
    suffixes: list[str] | None = None  # for the columns of `contrasts`, or of numbers that come in several

    def labels(self, reduced: bool) -> list[str]:
        """The names of its columns. A `reduced` category leaves one dimension to the terms before it."""
        if self.levels is not None and not (reduced and self.contrasts is not None):
            return [f"{self.name}[{x}]" for k, x in enumerate(self.levels) if not (reduced and k == self.reference)]
        return [self.name] if self.suffixes is None else [f"{self.name}[{suffix}]" for suffix in self.suffixes]

    def size(self, reduced: bool) -> int:
        """The number of its columns."""
        if self.levels is not None and not (reduced and self.contrasts is not None):
            return len(self.levels) - reduced
        return 1 if self.suffixes is None else len(self.suffixes)

    def entries(self, values: Values, reduced: bool) -> Slots:
        """What each row holds in its columns."""
        if isinstance(values, Categories):
            if not reduced:
                return [(values.codes, 1.0)]
            if self.contrasts is None:
                place = np.arange(len(values.levels))
                place = np.maximum(place - (place >= self.reference), 0)
                return [(place[values.codes], values.codes != self.reference)]
            values = self.contrasts[values.codes]
        return list(enumerate(values.reshape(len(values), -1).T))


@dataclass
class Coding:
    """The terms of a model, and the variables that they are made of."""

    names: list[str]  # of the design's columns
    intercept: bool
    variables: list[Variable] = field(default_factory=list)  # none, if the fit was given the design itself
    terms: list[list[tuple[int, bool]]] = field(default_factory=list)  # products of variables, each reduced or not
    offsets: list[Variable] = field(default_factory=list)
    formula: str | None = None
    offset_column: str | None = None  # the one that `offset=` named
    needs_offset: bool = False  # whether `offset=` was an array or a number, so that predictions need one too
    recipes: dict[str, Any] = field(default_factory=dict)  # what a loaded fit has in place of its `expressions`

    def __post_init__(self) -> None:
        # Only the fit that read a formula can run its expressions. This is no field, so it is never saved or loaded.
        self.expressions: dict[str, Any] = {}

    @classmethod
    def of(cls, variables: list[Variable], products: Sequence[Sequence[int]], intercept: bool) -> "Coding":
        """The coding of some products of variables, the simplest first."""
        for variable in variables:
            if variable.levels is not None and len(variable.levels) < 2:
                raise ValueError(f"{variable.name!r} has only one level, {variable.levels[0]!r}. Leave it out.")
        coding = cls([], intercept, variables, _reductions(variables, products, intercept))
        coding.require_few_parameters(sum(coding._sizes()))
        for term in coding.terms:  # the first variable changes fastest
            labels = [variables[v].labels(reduced) for v, reduced in reversed(term)]
            coding.names += [":".join(reversed(parts)) for parts in itertools.product(*labels)]
        return coding

    @property
    def user_names(self) -> list[str] | None:
        """The names that messages give the columns, or None if the user knows them only by position."""
        return self.names if self.variables else None

    def require_few_parameters(self, n_columns: int, classes: int = 2) -> None:
        """Refuse a model whose covariance would be too large, and name the likely cause."""
        size = (n_columns + self.intercept) * (classes - 1)
        if size <= MOST_IN_COVARIANCE:
            return
        widest = max(self.variables, key=lambda variable: len(variable.levels or ()), default=Variable(""))
        if classes > n_columns:
            cause = f"y has {classes:,} classes. Check that it holds labels, and merge the rare ones."
        elif widest.levels and 2 * len(widest.levels) ** 2 > size:
            cause = (
                f"{widest.name!r} is a category with {len(widest.levels):,} levels. If it identifies rows or clusters, "
                "leave it out or pass it as groups; otherwise merge its rare levels."
            )
        else:
            cause = f"X has {n_columns:,} columns. Use fewer, or fit fastlr.LogisticRegression, which needs none."
        raise ValueError(
            f"The model has {size:,} parameters, but a covariance is limited to {MOST_IN_COVARIANCE:,}: {cause}"
        )

    def check(self) -> None:
        """Raise ValueError unless the parts agree, as those from a file may not."""
        for each in self.variables:
            count = len(each.levels or [None])
            shape = None if each.contrasts is None else (count, len(each.suffixes or ()))
            if each.reference not in range(count) or getattr(each.contrasts, "shape", None) != shape:
                raise ValueError(f"the levels of {each.name!r} do not suit its coding")
        if self.terms and (self.spans()[-1].stop != len(self.names) or not all(self.spans())):
            raise ValueError("the terms do not suit the columns")

    def spans(self) -> list[range]:
        """Each term's columns."""
        return list(itertools.starmap(range, itertools.pairwise(itertools.accumulate(self._sizes(), initial=0))))

    def _sizes(self) -> list[int]:
        return [math.prod(self.variables[v].size(reduced) for v, reduced in term) for term in self.terms]

    def layout(self, values: Sequence[Values], rows: int, borrow: bool = False) -> Design:
        """The design for each variable's values. A large, sparse one is held as codes, unless a level has a slope.

        A large one of plain columns may `borrow` them, for a fit that makes a copy of its own.
        """
        by_term = [(self.slots(values, [term]), term[1]) for term in zip(self.terms, self.spans(), strict=True)]
        slots = [slot for own, _ in by_term for slot in own]
        if borrow and rows * len(slots) > TABLE_ELEMENTS and all(isinstance(at, int) for at, _ in slots):
            return FrameColumns([x for _, x in sorted(slots, key=lambda slot: slot[0])])
        is_large = len(self.names) > _SPARSE_FROM * len(slots) and rows * len(slots) > TABLE_ELEMENTS
        if not (is_large and all(_has_codes(own) for own, _ in by_term)):
            return Design(assembled(slots, rows, len(self.names)))
        return self.as_codes([own if isinstance(own, Categories) else np.array(own) for own in values])

    def as_codes(self, values: Sequence[Values]) -> CodedColumns:
        """The design as codes, which no level with a slope may be in. It may share numbers with the `values`."""
        variables = [
            (np.ascontiguousarray(x), 0) if isinstance(at, int) else (np.where(x, at - span.start, -1), len(span))
            for term, span in zip(self.terms, self.spans(), strict=True)
            for at, x in self.slots(values, [(term, span)])
        ]
        return CodedColumns(*zip(*variables, strict=True))

    def slots(self, values: Sequence[Values], terms: Iterable[tuple[list[tuple[int, bool]], range]]) -> Slots:
        """What each row holds in the columns of some terms, which come with their spans."""
        slots: Slots = []
        for term, span in terms:
            own: Slots = []
            stride = 1
            for v, reduced in term:
                entries = self.variables[v].entries(values[v], reduced)
                own = [(at + stride * j, a * b) for j, b in entries for at, a in own] if own else entries
                stride *= self.variables[v].size(reduced)
            slots += [(span.start + at, value) for at, value in own]
        return slots

    def named_offsets(self, replaced: bool) -> list[Variable]:
        """The offsets to read from a frame. That which `offset=` named is `replaced` if `predict` is given one."""
        return self.offsets + [Variable(name, name) for name in [self.offset_column] if name and not replaced]

    def design(self, X: Any, offsets: list[Variable]) -> tuple[Design, Floats, NDArray[np.bool_] | None]:
        """The design for new rows, and the sum of these offsets if X is a frame that holds them.

        A formula also takes incomplete rows. They hold stand-ins, and are marked in a mask, which is otherwise None.
        """
        if not (columns.is_frame(X) and (self.variables or self.formula)):
            return self._as_given(X), ABSENT, None
        frame = Frame(X)
        sources = [variable.column for variable in self.variables]
        if self.formula is None and hasattr(X, "columns") and frame.names == sources == self.names:
            with suppress(TypeError, ValueError):  # as for a column of dates. Any other fault is met again below.
                return matrices.design(X), ABSENT, None
        if not self.expressions and frame.names[frame.names[:1] == ["Intercept"] :] == self.names and None in sources:
            return self._as_given(X), ABSENT, None
        variables = self.variables + offsets
        values = [self.values(variable, frame) for variable in variables]
        named = {each.name: own for each, own in zip(variables, values, strict=True)}
        rows = same_length(named or {"X": np.asarray(frame[frame.names[0]])})
        incomplete = np.any([columns.missing(own) for own in values], axis=0)
        if incomplete.any():
            for variable, own in zip(variables, values, strict=True) if self.formula is None else ():
                columns.require_complete(own, f"Column {variable.column!r}")
            values = list(map(_with_stand_ins, values))
        parts = values[len(self.variables) :]
        offset = np.sum(parts, axis=0) if parts else ABSENT
        return self.layout(values, rows), offset, incomplete if incomplete.any() else None

    def _as_given(self, X: Any) -> Design:
        """The design of an X that has a column for each of the model's, so that nothing needs coding."""
        p = len(self.names)
        design = matrices.design(np.reshape(X, (-1, 1)) if p == 1 and np.ndim(X) == 1 else X)
        if design.p == p + 1 and self.intercept and self.formula and not design.sparse and (design.X[:, 0] == 1).all():
            return Design(design.X[:, 1:])
        if design.p != p:
            raise ValueError(
                f"X has {design.p} columns, but the model has {p} besides any intercept. Pass a column for each of its "
                f"terms{', or a frame like the one that it was fitted on' * bool(self.variables)}."
            )
        return design

    def values(self, variable: Variable, frame: Frame) -> Values:
        """A variable's values on new rows, coded as in the fit."""
        name = repr(variable.name) if variable.column is None else f"Column {variable.column!r}"
        if variable.column is not None:
            column = frame.column(variable.column)
        elif variable.name in (computed := self.expressions or self.recipes):
            column = computed[variable.name](frame)
            column = np.full(frame.n_rows, column) if np.isscalar(column) else column  # as in offset(1)
        else:
            raise ValueError(
                f"The term {variable.name} is code, which a loaded fit never runs. Pass a design matrix instead of a "
                "frame: an array with a column for each of fit.terms after the intercept."
            )
        if variable.levels is not None:
            found, known = columns.categories(column, name), set(variable.levels)
            if variable.column is not None and known.isdisjoint(found.levels) and columns.is_dated(column, name):
                renamed = columns.as_format_1_names(frame.given[variable.column], name)
                found = found if known.isdisjoint(renamed.levels) else renamed
            return found.coded_as(variable.levels, name)
        values, size = columns.read(column, name), variable.size(False)
        values = values.as_numbers_if_possible() if isinstance(values, Categories) else values
        if columns.missing(values).all():  # and so of no particular type or shape
            return np.full((columns.length(values), *[size] * (size > 1)), np.nan)
        if isinstance(values, Categories):
            raise ValueError(f"{name} held numbers in the fit, but now holds {values.levels[0]!r}. Convert it.")
        if values.size != len(values) * size:
            raise ValueError(f"{name} has shape {values.shape}, but had {size} column(s) in the fit.")
        return values


def assembled(slots: Slots, rows: int, n_columns: int) -> Any:
    """The matrix, dense or CSR, that holds these slots and is otherwise zero."""
    if n_columns <= _SPARSE_FROM * len(slots):
        X, every = np.zeros((rows, n_columns), order="F"), np.arange(rows)
        for at, value in slots:
            X[slice(None) if isinstance(at, int) else every, at] = value
        return X
    from scipy import sparse

    data, indices = np.empty((rows, len(slots))), np.empty((rows, len(slots)), np.int32)
    for k, (at, value) in enumerate(slots):
        indices[:, k], data[:, k] = at, value
    starts = np.arange(rows + 1, dtype=np.int32 if data.size < 2**31 else np.int64) * len(slots)
    parts: Any = data.ravel(), indices.ravel(), starts
    stored = sparse.csr_array(parts, (rows, n_columns))
    stored.eliminate_zeros()
    return stored


def _has_codes(slots: Slots) -> bool:
    """Whether a term's slots are plain columns, or else one slot that holds a 1 or nothing."""
    (at, value), *others = slots
    return isinstance(at, int) or (not others and bool(np.all((value == 0) | (value == 1))))


def _with_stand_ins(values: Values) -> Values:
    """The values with zero, or the first level, in place of those that are missing."""
    if isinstance(values, Categories):
        return values._replace(codes=np.maximum(values.codes, 0))
    return np.where(np.isnan(values), 0.0, values)


def _reductions(
    variables: list[Variable], products: Sequence[Sequence[int]], intercept: bool
) -> list[list[tuple[int, bool]]]:
    """R's rule: a category is reduced in a term if the rest of that term is already in the model."""
    numeric = {v for v, variable in enumerate(variables) if variable.levels is None}
    earlier: list[set[int]] = [set()] if intercept else []
    terms = []
    for product in products:
        terms.append([(v, v not in numeric and is_spanned(set(product) - {v}, earlier, numeric)) for v in product])
        earlier.append(set(product))
    return terms


def is_spanned(product: set[int], others: Iterable[set[int]], numeric: set[int]) -> bool:
    """Whether another product has this one's variables, and besides them only categories. Each is given by number."""
    return any(product <= other and product & numeric == other & numeric for other in others)


def same_length(values: Mapping[Any, Values]) -> int:
    """The number of rows, which must be the same for all these variables."""
    (first, rows), *others = ((name, columns.length(each)) for name, each in values.items())
    for name, length in others:
        if length != rows:
            raise ValueError(f"{name} has {length} values, but {first} has {rows}. Give each one for every row.")
    if not rows:
        raise ValueError("The frame has no rows.")
    return rows
