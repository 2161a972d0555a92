"""The Python in a formula. formulaic runs it, and remembers what `scale`, `poly` and the splines learn."""

import ast
import copy
import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from inspect import ismodule
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np
import pandas as pd  # formulaic has imported it already
from formulaic.parser.types import Factor
from formulaic.utils.layered_mapping import LayeredMapping
from formulaic.utils.stateful_transforms import stateful_eval

from fastlr._inputs import columns, series
from fastlr._inputs.columns import ALL, Frame
from fastlr._inputs.formula import gaps, probing, scopes
from fastlr._inputs.formula.gaps import Gaps
from fastlr._inputs.formula.quoting import Quoting
from fastlr._inputs.formula.transforms import FUNCTIONS, MARKS, Category, Counts, Offset

# For each of NumPy's kinds of type, one that can hold a missing value. Any other kind is held as objects.
_WITH_GAPS = {"b": "boolean", "i": "float64", "f": "float64", "M": "datetime64[us]", "m": "timedelta64[us]"}


class Evaluated(NamedTuple):
    """An expression's value, and what the formula says that it is for."""

    data: Any
    column: Any = None  # the frame's column, if the data is just that
    suffixes: list[str] | None = None  # the names of its columns, if it has several
    mark: Category | Offset | Counts | None = None  # if it was inside C(), offset() or cbind()


class Columns(Frame):
    """Some rows of a frame, as pandas series. It notes which columns are `used`."""

    def __init__(self, frame: Frame, rows: Any = ALL) -> None:
        self.frame, self.names, self.rows = frame, frame.names, rows
        self.used: dict[Any, Any] = {}

    def __getitem__(self, name: Any) -> Any:
        if name not in self.used:
            self.used[name] = self.frame.for_arithmetic(name, self.rows)
        return self.used[name]


class _Remembering(ast.NodeTransformer):
    """Turns each summary, such as `x.mean()`, into `_remembered(key, x.mean())`. A `date(...)` is kept likewise."""

    count = 0

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if gaps.function(node).removeprefix("nan") not in {*gaps.SUMMARIES, "date", "fromisoformat"}:
            return node
        self.count += 1
        return ast.Call(ast.Name("_remembered"), [ast.Constant(self.count), node], [])


class Computed(ABC):
    """A variable that is computed from columns: by an `Expression` in a fit, and by a `Recipe` once that is loaded."""

    text: str
    code: Any  # as `_run` takes it
    sources: list[Any]  # the columns that it reads
    gaps: Gaps
    kinds: Mapping[Any, str] = {}  # of its columns' types in the fit, as NumPy's letters

    def __call__(self, frame: Frame) -> Any:
        """The value on new rows, which is missing for those that are incomplete."""
        frame.require(self.sources)
        given = self._complete(frame, ALL)
        if given.rows is not ALL and not given.rows.any():
            return np.full(given.rows.size, np.nan)
        for name in self.kinds.keys() - self.gaps.columns:
            # A column with no values, as in one row from JSON, has no type to show what `fillna` should make of it.
            if (column := given[name]).ndim == 1 and column.dtype in (object, float) and column.isna().all():
                given.used[name] = pd.Series(np.nan, column.index, _WITH_GAPS.get(self.kinds[name], object))
        if not self._holds_on(given):
            raise ValueError(
                f"The term {self.text} depends on more than its own row, like a rank, a lag or a group's mean, so it "
                "holds only for the fitted rows as they were. Make it a column of the frame, and fit again."
            )
        return self._with_gaps(self._find(given), given).data

    def _complete(self, frame: Frame, rows: Any) -> Columns:
        """The columns, on those of the rows that have every value that the expression needs."""
        absent = np.any([columns.absent(frame[name], name) for name in self.gaps.columns], axis=0)
        return Columns(frame, (~absent if rows is ALL else rows & ~absent) if absent.any() else rows)

    def _with_gaps(self, found: Evaluated, given: Columns) -> Evaluated:
        """Extend a value on the given rows to all the frame's. It is missing wherever one of its inputs is."""
        if found.column is not None:
            return found._replace(data=given.frame[found.column])
        shape = np.shape(found.data)[:1]
        known = np.ones(shape, bool)
        for code in self.gaps.parts:
            part = self._run(code, given)
            if isinstance(part, pd.Series | np.ndarray) and shape and part.shape[:1] == shape:
                known &= ~columns.absent(part, self.text)
        if not shape or (given.rows is ALL and known.all()):
            return found
        places = np.where(known, np.arange(shape[0]), -1)
        if given.rows is not ALL:
            if shape[0] != given.rows.sum():
                raise ValueError(f"{self.text} does not have one value for each row.")
            places = np.where(given.rows, places[np.cumsum(given.rows) - 1], -1)
        mark = Counts(*(_taken(part, places) for part in found.mark)) if type(found.mark) is Counts else found.mark
        return found._replace(data=_taken(found.data, places), mark=mark)

    def _find(self, given: Columns) -> Evaluated:
        """Run it, and note whether its value is marked, or is simply one of the frame's columns."""
        for name in set(self.sources) & MARKS.keys():
            if f"{name}({name})" == self.text:
                return Evaluated(given.frame[name], name, mark=MARKS[name](None))
        data = self._run(self.code, given)
        self.sources = list(given.used)
        if getattr(getattr(data, "__formulaic_metadata__", None), "kind", None) is Factor.Kind.CATEGORICAL:
            data = Category(data.__wrapped__)
        mark = data if isinstance(data, Category | Offset | Counts) else None
        data = data if mark is None else mark[0]
        for name, column in given.used.items():
            if data is column and not isinstance(mark, Counts):
                return Evaluated(given.frame[name], name, mark=mark)
        return Evaluated(*_unpacked(data), mark=mark)

    def _holds_on(self, given: Columns) -> bool:
        """Whether it means the same on these rows as it did in the fit."""
        return True

    @abstractmethod
    def _run(self, code: Any, given: Columns) -> Any:
        """The value of its code, or of a part of it."""


class Expression(Computed):
    """One expression, with what it learns from the fitted rows. The terms of a formula share formulaic's `state`."""

    def __init__(self, text: str, frame: Frame, caller: Mapping[str, Any], state: dict[str, Any]) -> None:
        quoting = Quoting(text, frame)
        tree = ast.parse(quoting.code, mode="eval")
        nodes = list(ast.walk(tree))
        if any(isinstance(node, ast.BitXor) for node in nodes):
            raise ValueError(f"{text} has ^, which in Python is not a power. Write ** (or != for exclusive or).")
        called = {node.func for node in nodes if isinstance(node, ast.Call)}

        def column_of(node: ast.AST) -> Any:
            if isinstance(node, ast.Call) and gaps.function(node) == "Q" and node.args:
                name = getattr(node.args[0], "value", None)
            else:
                name = quoting.label(node.id) if isinstance(node, ast.Name) and node not in called else None
            return name if name in frame else None

        self.sources = list(dict.fromkeys(name for name in map(column_of, nodes) if name is not None))  # its columns
        others = [node for node in nodes if isinstance(node, ast.Name) and column_of(node) is None]
        self.context = {  # what it uses of the caller's variables
            node.id: caller[node.id]
            for node in others
            if node.id in caller and (node not in called or (callable(caller[node.id]) and node.id not in MARKS))
        }
        self.names, rewriter = {node.id for node in others}, _Remembering()
        if not any(isinstance(node, ast.Lambda | ast.comprehension) for node in nodes):  # there one has many values
            tree = rewriter.visit(tree)
        self.text, self.code, self.state = text, ast.unparse(tree) if rewriter.count else text, state
        self.gaps = gaps.find(tree, column_of, {k: x for k, x in self.context.items() if not ismodule(x)})
        self.summaries: dict[int, Any] = {}  # their values on the fitted rows
        self.fitted: dict[Any, Any] | None = None  # copies of the columns that it was fitted on
        self.value: Any = None  # its value on those

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, str]]:
        """A module, such as the caller's `np`, cannot be pickled, so it goes by name."""
        modules = {name: each.__name__ for name, each in self.context.items() if ismodule(each)}
        return vars(self) | {"context": self.context | modules}, modules

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, str]]) -> None:
        vars(self).update(state[0])
        self.context |= {name: importlib.import_module(module) for name, module in state[1].items()}

    def learn(self, frame: Frame, weightless: Any) -> Evaluated:
        """The value on the rows to be fitted. What it learns comes from those that are not `weightless`."""
        used = list(map((FUNCTIONS | self.context).get, self.names))
        learns = self.code != self.text or any(hasattr(each, "__is_stateful_transform__") for each in used)
        before = copy.deepcopy(self.state)
        # An array of the caller's has a value for every row, so an expression that reads one must see them all.
        if weightless is not None and learns and weightless.size not in map(length_hint, used):
            with suppress(ValueError):
                found = self._learn_on(frame, ~weightless)
                if self.fitted is None or not self._depends_on_others(self.fitted):
                    return found  # unless it is such as a lag, which must not skip those rows
            self._forget(before)
        if self.gaps.columns:
            with suppress(ValueError):
                return self._learn_on(frame, ALL)
            # For the same reason, it may be unable to do without the incomplete rows.
            self._forget(before)
            self.gaps = Gaps([], [*self.gaps.parts, *map(Quoting(self.text, frame).identifier, self.gaps.columns)])
        return self._learn_on(frame, ALL)

    def _forget(self, earlier_state: dict[str, Any]) -> None:
        self.summaries = {}
        self.state.clear()
        self.state.update(copy.deepcopy(earlier_state))

    def _learn_on(self, frame: Frame, rows: Any) -> Evaluated:
        """Evaluate it on the complete ones among these rows, and remember what it learns from them."""
        given = self._complete(frame, rows)
        if self.code != self.text and given.rows is not rows and len(self.sources) > 1:
            # One column's mean must not depend on the gaps in another. A summary that gaps spoil is not remembered.
            state, self.state = self.state, {}
            with suppress(ValueError):
                self._find(Columns(frame, rows))
            self.state = state
        found = self._find(given)
        self.value = found.data if found.column is None else None
        if found.column is not None or np.isscalar(found.data):
            return found
        self.fitted = {name: column.copy() for name, column in given.used.items()}
        self.kinds = {name: column.dtype.kind for name, column in given.used.items()}
        return self._with_gaps(found, given)

    @cached_property
    def is_dependent(self) -> bool:
        """Whether a row's value depends on the other rows."""
        return self.fitted is not None and self._depends_on_others(self.fitted)

    def _holds_on(self, given: Columns) -> bool:
        if self.is_dependent:
            return all(
                name in given and probing.same(given[name], column) for name, column in (self.fitted or {}).items()
            )
        # The fitted rows may have had no gap, to show how it fills one.
        own = {name: given[name] for name in self.sources}
        return not (any(pd.isna(column).any() for column in own.values()) and self._depends_on_others(own))

    def _depends_on_others(self, sources: dict[Any, Any]) -> bool:
        frame = Frame(sources)
        return probing.depends_on_others(lambda rows: self._find(Columns(frame, rows)).data, frame)

    def _run(self, code: str, given: Columns) -> Any:
        sources, quoting = self.sources, Quoting(self.text, given)
        # A column of dates is read as timestamps, which no date equals, unless the code turns them back.
        dates = (lambda value: value) if ".dt.date" in self.text else series.as_timestamps
        # A column named like a function, such as `offset` or `scale`, hides it only where it is used as a value.
        names = {name: dates(each) for name, each in (FUNCTIONS | self.context).items() if name not in sources}
        names |= {name: given[label] for name, label in quoting.labels.items() if label in given}
        if "Q" not in sources:
            names["Q"] = given.__getitem__
        names["_remembered"] = lambda key, value: dates(self._remembered(key, value))
        try:
            with np.errstate(all="ignore"):  # NaN counts as missing, and infinity is reported by name
                scope = LayeredMapping(names, LayeredMapping(given, name="data"))
                return stateful_eval(scopes.closed(quoting.unquoted(code), scope), scope, None, self.state, None)
        except Exception as error:
            cause = quoting.requoted(f"{type(error).__name__}: {error}")
            raise ValueError(f"Cannot evaluate {self.text} in the formula: {cause}") from error

    def _remembered(self, key: int, value: Any) -> Any:
        if not pd.api.types.is_scalar(value) or pd.isna(value):
            return self.summaries.get(key, value)
        return self.summaries.setdefault(key, value)


def _taken(values: Any, places: Any) -> Any:
    """The values in these places, and a missing one for each -1."""
    if hasattr(values, "factorize"):
        return pd.Series(values).array.take(places, allow_fill=True)
    values = np.asarray(values)
    values = values.astype(object) if values.dtype.kind in "SUT" else values
    return pd.api.extensions.take(values, places, allow_fill=True)


def _unpacked(data: Any) -> tuple[Any, None, list[str] | None]:
    """The value as a vector, or as a matrix with its columns' names, in the order of `Evaluated`'s fields."""
    names = getattr(getattr(data, "__formulaic_metadata__", None), "column_names", None)
    data = getattr(data, "__wrapped__", data)
    if isinstance(data, dict):
        names = [name for name in data if not str(name).startswith("__")]
        data = np.column_stack([data[name] for name in names])
    if len(getattr(data, "shape", ())) != 2:
        return data, None, None
    names = names or list(getattr(data, "columns", range(np.shape(data)[1])))
    return np.asarray(data, np.float64), None, list(map(str, names))
