"""The Python in a formula. formulaic runs it, and remembers what `scale`, `poly` and the splines learn."""

import ast
import copy
import importlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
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
from fastlr._inputs.formula import gaps, probing
from fastlr._inputs.formula.gaps import Gaps
from fastlr._inputs.formula.quoting import Quoting
from fastlr._inputs.formula.transforms import FUNCTIONS, MARKS, Category, Counts, Offset


class Found(NamedTuple):
    """An expression's value, and what the formula says that it is for."""

    data: Any
    column: Any = None  # the frame's column, if the data is just that
    suffixes: list[str] | None = None  # the names of its columns, if it has several
    mark: Category | Offset | Counts | None = None  # if it was inside C(), offset() or cbind()


class _Columns(Mapping[Any, Any]):
    """Some rows of a frame, as pandas series."""

    def __init__(self, frame: Frame, rows: Any = ALL) -> None:
        self.frame, self.rows = frame, rows
        self.used: dict[Any, Any] = {}

    def __getitem__(self, name: Any) -> Any:
        if name not in self.used:
            self.used[name] = self.frame.for_arithmetic(name, self.rows)
        return self.used[name]

    def __contains__(self, name: object) -> bool:
        return name in self.frame

    def __iter__(self) -> Iterator[Any]:
        return iter(self.frame)

    def __len__(self) -> int:
        return len(self.frame)


class _Remembering(ast.NodeTransformer):
    """Turns each summary, such as `x.mean()`, into `_remembered(key, x.mean())`. A `date(...)` is kept likewise."""

    count = 0

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if gaps.function(node).removeprefix("nan") not in {*gaps.SUMMARIES, "date", "fromisoformat"}:
            return node
        self.count += 1
        return ast.Call(ast.Name("_remembered"), [ast.Constant(self.count), node], [])


def _remembered(summaries: dict[int, Any], key: int, value: Any) -> Any:
    if not pd.api.types.is_scalar(value) or pd.isna(value):
        return summaries.get(key, value)
    return summaries.setdefault(key, value)


class Expressions:
    """Evaluates a formula's expressions, at the fit and afterwards."""

    def __init__(self) -> None:
        self.context: dict[str, Any] = {}  # what they use of the caller's variables
        self.state: dict[str, Any] = {}
        self.sources: dict[str, list[Any]] = {}  # the columns that each one reads
        # For those that hold summaries: the code to run instead, and the summaries' values on the fitted rows.
        self.remembering: dict[str, tuple[str, dict[int, Any]]] = {}
        self.gaps: dict[str, Gaps] = {}
        self.fitted: dict[str, dict[Any, Any]] = {}  # copies of the columns that each one was fitted on
        self.dependent: dict[str, bool] = {}  # whether a row's value depends on the others, found on first need

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, str]]:
        """A module, such as the caller's `np`, cannot be pickled, so it goes by name."""
        modules = {name: each.__name__ for name, each in self.context.items() if ismodule(each)}
        return vars(self) | {"context": self.context | modules}, modules

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, str]]) -> None:
        vars(self).update(state[0])
        self.context |= {name: importlib.import_module(module) for name, module in state[1].items()}

    def learn(self, expression: str, frame: Frame, caller: Mapping[str, Any], weightless: Any) -> Found:
        """The value on the rows to be fitted. What it learns comes from those that are not `weightless`."""
        used = self._examine(expression, frame, caller)
        learns = expression in self.remembering or any(hasattr(each, "__is_stateful_transform__") for each in used)
        before = copy.deepcopy((self.state, self.remembering))
        # An array of the caller's has a value for every row, so an expression that reads one must see them all.
        lengths = {length_hint(each) for each in used}
        if weightless is not None and learns and weightless.size not in lengths:
            with suppress(ValueError):
                found = self._learn_on(expression, frame, ~weightless)
                if found.column is not None or not self._depends_on_others(expression, self.fitted[expression]):
                    return found  # unless it is such as a lag, which must not skip those rows
            self.state, self.remembering = copy.deepcopy(before)
        if (own := self.gaps[expression]).columns:
            with suppress(ValueError):
                return self._learn_on(expression, frame, ALL)
            # For the same reason, it may be unable to do without the incomplete rows.
            self.state, self.remembering = before
            self.gaps[expression] = Gaps([], [*own.parts, *map(Quoting(expression, frame).identifier, own.columns)])
        return self._learn_on(expression, frame, ALL)

    def _examine(self, expression: str, frame: Frame, caller: Mapping[str, Any]) -> list[Any]:
        """Note what the code reads, summarises and does with missing values. Return the other things that it names."""
        quoting = Quoting(expression, frame)
        tree = ast.parse(quoting.code, mode="eval")
        nodes = list(ast.walk(tree))
        if any(isinstance(node, ast.BitXor) for node in nodes):
            raise ValueError(f"{expression} has ^, which in Python is not a power. Write ** (or != for exclusive or).")
        called = {node.func for node in nodes if isinstance(node, ast.Call)}

        def column_of(node: ast.AST) -> Any:
            if isinstance(node, ast.Call) and gaps.function(node) == "Q" and node.args:
                name = getattr(node.args[0], "value", None)
            else:
                name = quoting.label(node.id) if isinstance(node, ast.Name) and node not in called else None
            return name if name in frame else None

        self.sources[expression] = list(dict.fromkeys(name for name in map(column_of, nodes) if name is not None))
        others = [node for node in nodes if isinstance(node, ast.Name) and column_of(node) is None]
        theirs = {
            node.id: caller[node.id]
            for node in others
            if node.id in caller and (node not in called or (callable(caller[node.id]) and node.id not in MARKS))
        }
        self.context |= theirs
        if not any(isinstance(node, ast.Lambda | ast.comprehension) for node in nodes):  # there one has many values
            tree = (rewriter := _Remembering()).visit(tree)
            if rewriter.count:
                self.remembering[expression] = ast.unparse(tree), {}
        self.gaps[expression] = gaps.find(tree, column_of, {k: x for k, x in theirs.items() if not ismodule(x)})
        return [theirs.get(node.id, FUNCTIONS.get(node.id)) for node in others]

    def _learn_on(self, expression: str, frame: Frame, rows: Any) -> Found:
        """Evaluate the expression on the complete ones among these rows, and remember what it learns from them."""
        given = self._complete(expression, frame, rows)
        if expression in self.remembering and given.rows is not rows and len(self.sources[expression]) > 1:
            # One column's mean must not depend on the gaps in another. A summary that gaps spoil is not remembered.
            state, self.state = self.state, {}
            with suppress(ValueError):
                self._find(expression, _Columns(frame, rows))
            self.state = state
        found = self._find(expression, given)
        if found.column is not None or np.isscalar(found.data):
            return found
        self.fitted[expression] = {name: column.copy() for name, column in given.used.items()}
        return self._with_gaps(expression, found, given)

    def bind(self, frame: Frame, plain: list[Any]) -> None:
        """An expression that reads no column, such as the caller's array, holds for the rows that the others read."""
        for own in [own for own in self.fitted.values() if not own]:
            names = {*plain, *(name for names in self.sources.values() for name in names)}
            own |= {name: frame.for_arithmetic(name).copy() for name in names}

    def __call__(self, expression: str, frame: Frame) -> Any:
        """The value on new rows, which is missing for those that are incomplete."""
        for name in self.sources[expression]:
            frame.column(name)
        given = self._complete(expression, frame, ALL)
        if given.rows is not ALL and not given.rows.any():
            return np.full(given.rows.size, np.nan)
        if not self._holds_on(expression, given):
            raise ValueError(
                f"The term {expression} depends on more than its own row, like a rank, a lag or a group's mean, so it "
                "holds only for the fitted rows as they were. Make it a column of the frame, and fit again."
            )
        return self._with_gaps(expression, self._find(expression, given), given).data

    def is_dependent(self, expression: str) -> bool:
        """Whether a row's value depends on the other rows."""
        if expression not in self.dependent and expression in self.fitted:
            self.dependent[expression] = self._depends_on_others(expression, self.fitted[expression])
        return self.dependent.get(expression, False)

    def _complete(self, expression: str, frame: Frame, rows: Any) -> _Columns:
        """The columns, on those of the rows that have every value that the expression needs."""
        absent = np.any([columns.absent(frame[name], name) for name in self.gaps[expression].columns], axis=0)
        return _Columns(frame, (~absent if rows is ALL else rows & ~absent) if absent.any() else rows)

    def _with_gaps(self, expression: str, found: Found, given: _Columns) -> Found:
        """Extend a value on the given rows to all the frame's. It is missing wherever one of its inputs is."""
        if found.column is not None:
            return found._replace(data=given.frame[found.column])
        shape = np.shape(found.data)[:1]
        known = np.ones(shape, bool)
        for code in self.gaps[expression].parts:
            part = self._run(expression, code, given)
            if isinstance(part, pd.Series | np.ndarray) and shape and part.shape[:1] == shape:
                known &= ~columns.absent(part, code)
        if not shape or (given.rows is ALL and known.all()):
            return found
        places = np.where(known, np.arange(shape[0]), -1)
        if given.rows is not ALL:
            if shape[0] != given.rows.sum():
                raise ValueError(f"{expression} does not have one value for each row.")
            places = np.where(given.rows, places[np.cumsum(given.rows) - 1], -1)
        mark = Counts(*(_taken(part, places) for part in found.mark)) if type(found.mark) is Counts else found.mark
        return found._replace(data=_taken(found.data, places), mark=mark)

    def _holds_on(self, expression: str, given: _Columns) -> bool:
        """Whether the expression means the same on these rows as it did in the fit."""
        if self.is_dependent(expression):
            fitted = self.fitted[expression]
            return all(name in given and probing.same(given[name], column) for name, column in fitted.items())
        # The fitted rows may have had no gap, to show how it fills one.
        own = {name: given[name] for name in self.sources[expression]}
        return not (any(pd.isna(column).any() for column in own.values()) and self._depends_on_others(expression, own))

    def _depends_on_others(self, expression: str, sources: dict[Any, Any]) -> bool:
        frame = Frame(sources)
        return probing.depends_on_others(lambda rows: self._find(expression, _Columns(frame, rows)).data, frame)

    def _find(self, expression: str, given: _Columns) -> Found:
        """Run the expression, and note whether its value is marked, or is simply one of the frame's columns."""
        for name in set(self.sources[expression]) & MARKS.keys():
            if f"{name}({name})" == expression:
                return Found(given.frame[name], name, mark=MARKS[name](None))
        data = self._run(expression, self.remembering.get(expression, (expression,))[0], given)
        self.sources[expression] = list(given.used)
        if getattr(getattr(data, "__formulaic_metadata__", None), "kind", None) is Factor.Kind.CATEGORICAL:
            data = Category(data.__wrapped__)
        mark = data if isinstance(data, Category | Offset | Counts) else None
        data = data if mark is None else mark[0]
        for name, column in given.used.items():
            if data is column and not isinstance(mark, Counts):
                return Found(given.frame[name], name, mark=mark)
        return Found(*_unpacked(data), mark=mark)

    def _run(self, expression: str, code: str, given: _Columns) -> Any:
        """The value of the expression's code, or of a part of it."""
        sources, quoting = self.sources[expression], Quoting(expression, given)
        remember = partial(_remembered, self.remembering.get(expression, ("", {}))[1])
        # A column of dates is read as timestamps, which no date equals, unless the code turns them back.
        dates = (lambda value: value) if ".dt.date" in expression else series.as_timestamps
        # A column named like a function, such as `offset` or `scale`, hides it only where it is used as a value.
        names = {name: dates(each) for name, each in (FUNCTIONS | self.context).items() if name not in sources}
        names |= {name: given[label] for name, label in quoting.labels.items() if label in given}
        if "Q" not in sources:
            names["Q"] = given.__getitem__
        names["_remembered"] = lambda key, value: dates(remember(key, value))
        try:
            with np.errstate(all="ignore"):  # NaN counts as missing, and infinity is reported by name
                scope = LayeredMapping(names, LayeredMapping(given, name="data"))
                return stateful_eval(quoting.unquoted(code), scope, None, self.state, None)
        except Exception as error:
            cause = quoting.requoted(f"{type(error).__name__}: {error}")
            raise ValueError(f"Cannot evaluate {expression} in the formula: {cause}") from error


def _taken(values: Any, places: Any) -> Any:
    """The values in these places, and a missing one for each -1."""
    values = pd.Series(values).array if hasattr(values, "factorize") else np.asarray(values)
    values = values.astype(object) if isinstance(values, np.ndarray) and values.dtype.kind in "SUT" else values
    return pd.api.extensions.take(values, places, allow_fill=True)


def _unpacked(data: Any) -> tuple[Any, None, list[str] | None]:
    """The value as a vector, or as a matrix with its columns' names, in the order of `Found`'s fields."""
    names = getattr(getattr(data, "__formulaic_metadata__", None), "column_names", None)
    data = getattr(data, "__wrapped__", data)
    if isinstance(data, dict):
        names = [name for name in data if not str(name).startswith("__")]
        data = np.column_stack([data[name] for name in names])
    if len(getattr(data, "shape", ())) != 2:
        return data, None, None
    names = names or list(getattr(data, "columns", range(np.shape(data)[1])))
    return np.asarray(data, np.float64), None, list(map(str, names))
