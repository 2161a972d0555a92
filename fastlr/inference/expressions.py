"""The Python in a formula. formulaic runs it, and remembers what `scale`, `poly` and the splines learn."""

import ast
import copy
import importlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from operator import length_hint
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd  # formulaic has imported it already
from formulaic.transforms import TRANSFORMS
from formulaic.utils.code import sanitize_variable_names
from formulaic.utils.layered_mapping import LayeredMapping
from formulaic.utils.stateful_transforms import stateful_eval

from fastlr.inference import columns, probing
from fastlr.inference.columns import ALL, Frame

_SUMMARIES = {"mean", "average", "median", "std", "var", "min", "max", "ptp", "sum", "quantile", "percentile"}
_FOR_MISSING = {"isna", "isnull", "isnan", "isfinite", "notna", "notnull", "fillna", "nan_to_num"}


class Category(NamedTuple):
    """`C(data, contrasts, levels=...)`"""

    data: Any
    contrasts: Any = None
    levels: Any = None


class Offset(NamedTuple):
    """`offset(data)`"""

    data: Any


class Counts(NamedTuple):
    """`cbind(successes, failures)`"""

    successes: Any
    failures: Any


class Found(NamedTuple):
    """An expression's value."""

    data: Any
    column: Any = None  # the frame's column, if the data is just that
    suffixes: list[str] | None = None
    mark: Category | Offset | Counts | None = None


class _Columns(Mapping[str, Any]):
    """Some rows of a frame, as pandas series or arrays, which NumPy's functions take."""

    def __init__(self, frame: Frame, rows: Any = ALL) -> None:
        self.frame, self.rows = frame, rows
        self.used: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self.used:
            column = columns.for_arithmetic(self.frame[name])
            self.used[name] = column if self.rows is ALL else columns.take(column, self.rows, name)
        return self.used[name]

    def __contains__(self, name: object) -> bool:
        return name in self.frame

    def __iter__(self) -> Iterator[str]:
        return iter(self.frame)

    def __len__(self) -> int:
        return len(self.frame)


class _Remembering(ast.NodeTransformer):
    """Turns each summary, such as `x.mean()`, into `_remembered(key, x.mean())`, and restores quoted names."""

    def __init__(self, aliases: Mapping[str, str]) -> None:
        self.aliases, self.count = aliases, 0

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Name(f"`{self.aliases[node.id]}`") if self.aliases.get(node.id, node.id) != node.id else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if _function(node).removeprefix("nan") not in _SUMMARIES:
            return node
        self.count += 1
        return ast.Call(ast.Name("_remembered"), [ast.Constant(self.count), node], [])


def _function(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _remembered(summaries: dict[int, Any], key: int, value: Any) -> Any:
    return summaries.setdefault(key, value) if pd.api.types.is_scalar(value) else summaries.get(key, value)


class Expressions:
    """Evaluates a formula's expressions, at the fit and afterwards."""

    def __init__(self) -> None:
        self.context: dict[str, Any] = {}  # what they use of the caller's variables
        self.state: dict[str, Any] = {}
        self.sources: dict[str, list[str]] = {}  # the columns that each one reads
        # For those that hold summaries: the code to run instead, and the summaries' values on the fitted rows.
        self.remembering: dict[str, tuple[str, dict[int, Any]]] = {}
        self.complete_only: set[str] = set()  # those in which a missing value would pass for False, or spoil a summary
        self.fitted: dict[str, dict[str, Any]] = {}  # copies of the columns that each one was fitted on
        self.dependent: dict[str, bool] = {}  # whether a row's value depends on the others, found on first need

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, str]]:
        """A module, such as the caller's `np`, cannot be pickled, so it goes by name."""
        modules = {name: each.__name__ for name, each in self.context.items() if isinstance(each, ModuleType)}
        return vars(self) | {"context": self.context | modules}, modules

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, str]]) -> None:
        vars(self).update({"fitted": {}, "dependent": {}} | state[0])  # the pickles of version 0.1.0 lack these
        self.context |= {name: importlib.import_module(module) for name, module in state[1].items()}

    def learn(self, expression: str, frame: Frame, caller: Mapping[str, Any], weightless: Any) -> Found:
        """The value on the rows to be fitted. What it learns comes from those that are not `weightless`."""
        aliases: dict[str, str] = {}
        tree = ast.parse(sanitize_variable_names(expression, {}, aliases).strip(), mode="eval")
        called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
        sources, learns, lengths = [], False, set()
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                name = aliases.get(node.id, node.id)
                if name in frame and node not in called:
                    sources.append(name)
                elif name in caller and (node not in called or (callable(caller[name]) and name not in _OURS)):
                    self.context[name] = caller[name]
                    lengths.add(length_hint(caller[name]))
                learns |= hasattr(self.context.get(name, TRANSFORMS.get(name)), "__is_stateful_transform__")
        self.sources[expression] = sources
        self._examine(expression, tree, aliases, all(hasattr(frame[name], "iloc") for name in sources))
        # One missing value would spoil what a transform learns for every row.
        absent = [columns.absent(frame[name], name) for name in sources if learns or expression in self.complete_only]
        # An array of the caller's has a value for every row, so an expression that reads one must see them all.
        if weightless is not None and (learns or expression in self.remembering) and weightless.size not in lengths:
            before = copy.deepcopy((self.state, self.remembering))
            with suppress(ValueError):
                found = self._learn_without(expression, frame, [*absent, weightless])
                # A lag must not skip those rows.
                if found.column is not None or not self._depends_on_others(expression, self.fitted[expression]):
                    return found
            self.state, self.remembering = before
        return self._learn_without(expression, frame, absent)

    def _learn_without(self, expression: str, frame: Frame, absent: list[Any]) -> Found:
        given = _Columns(frame, ~np.any(absent, axis=0) if np.any(absent) else ALL)
        found = self._find(expression, given)
        if found.column is not None:
            return found
        self.fitted[expression] = {name: column.copy() for name, column in given.used.items()}
        if given.rows is ALL:
            return found
        mark = Counts(*(_spread(part, given.rows) for part in found.mark)) if type(found.mark) is Counts else found.mark
        return found._replace(data=_spread(found.data, given.rows), mark=mark)

    def bind(self, frame: Frame, plain: list[Any]) -> None:
        """An expression that reads no column, such as the caller's array, holds for the rows that the others read."""
        for own in [own for own in self.fitted.values() if not own]:
            names = {*plain, *(name for names in self.sources.values() for name in names)}
            own |= {name: columns.for_arithmetic(frame[name]).copy() for name in names}

    def _examine(self, expression: str, tree: ast.Expression, aliases: Mapping[str, str], in_pandas: bool) -> None:
        """Guard against what Python would get wrong without a word."""
        nodes = list(ast.walk(tree))
        if any(isinstance(node, ast.BitXor) for node in nodes):
            raise ValueError(f"{expression} has ^, which in Python is not a power. Write ** (or != for exclusive or).")
        functions = {_function(node) for node in nodes if isinstance(node, ast.Call)}
        compares = any(isinstance(node, ast.Compare) for node in nodes) or functions & {"isin", "between", "digitize"}
        spoiled = functions & _SUMMARIES and not in_pandas  # whose summaries skip what is missing
        if (compares or spoiled) and not functions & _FOR_MISSING:
            self.complete_only.add(expression)
        # A summary within a loop has many values.
        if not any(isinstance(node, ast.Lambda | ast.comprehension) for node in nodes):
            code = (rewriter := _Remembering(aliases)).visit(tree)
            if rewriter.count:
                self.remembering[expression] = ast.unparse(code), {}

    def __call__(self, expression: str, frame: Frame) -> Any:
        """The value on new rows."""
        for name in self.sources[expression]:
            column = frame.column(name)
            if expression in self.complete_only:
                columns.require_complete(columns.categories(column, name), f"Column {name!r}")
        given = _Columns(frame)
        if not self._holds_on(expression, given):
            raise ValueError(
                f"The term {expression} depends on more than its own row, like a rank, a lag or a group's mean, so it "
                "holds only for the fitted rows as they were. Make it a column of the frame, and fit again."
            )
        return self._find(expression, given).data

    def _holds_on(self, expression: str, given: _Columns) -> bool:
        if (fitted := self.fitted.get(expression)) is not None:
            if expression not in self.dependent:
                self.dependent[expression] = self._depends_on_others(expression, fitted)
            if self.dependent[expression]:
                return all(name in given and probing.same(given[name], column) for name, column in fitted.items())
        # The fitted rows may have had no gap, to show how it fills one.
        own = {name: given[name] for name in self.sources[expression]}
        return not (any(pd.isna(column).any() for column in own.values()) and self._depends_on_others(expression, own))

    def _depends_on_others(self, expression: str, sources: dict[str, Any]) -> bool:
        frame = Frame(sources)
        return probing.depends_on_others(lambda rows: self._find(expression, _Columns(frame, rows)).data, frame)

    def _find(self, expression: str, given: _Columns) -> Found:
        frame = given.frame
        # A column named like a function, such as `offset` or `scale`, hides it only where it is used as a value.
        functions = {name: f for name, f in {**TRANSFORMS, **_OURS}.items() if name not in self.sources[expression]}
        code, summaries = self.remembering.get(expression, (expression, {}))
        functions["_remembered"] = partial(_remembered, summaries)
        scope = LayeredMapping(self.context, functions, LayeredMapping(given, name="data"))
        for name in set(self.sources[expression]) & _OURS.keys():
            if f"{name}({name})" == expression:
                return Found(frame[name], name, mark=_OURS[name](None))
        try:
            with np.errstate(all="ignore"):  # NaN counts as missing, and infinity is reported by name
                data = stateful_eval(code, scope, None, self.state, None)
        except Exception as error:
            raise ValueError(f"Cannot evaluate {expression} in the formula: {type(error).__name__}: {error}") from error
        self.sources[expression] = list(given.used)
        mark = data if isinstance(data, Category | Offset | Counts) else None
        data = data if mark is None else mark[0]
        for name, column in given.used.items():
            if data is column:
                return Found(frame[name], name, mark=mark)
        return Found(*_unpacked(data), mark=mark)


def _spread(values: Any, rows: Any) -> Any:
    """From the values on the marked rows to all the rows, with the others missing."""
    if np.shape(values)[:1] != (rows.sum(),):  # it did not come from them
        return values
    values = pd.Series(values).values if hasattr(values, "factorize") else np.asarray(values)
    return pd.api.extensions.take(values, np.where(rows, np.cumsum(rows) - 1, -1), allow_fill=True)


def _unpacked(data: Any) -> tuple[Any, None, list[str] | None]:
    """As a vector, or as a matrix with its columns' names."""
    names = getattr(getattr(data, "__formulaic_metadata__", None), "column_names", None)
    data = getattr(data, "__wrapped__", data)
    if isinstance(data, dict):
        names = [name for name in data if not str(name).startswith("__")]
        data = np.column_stack([data[name] for name in names])
    if len(getattr(data, "shape", ())) != 2:
        return data, None, None
    names = names or list(getattr(data, "columns", range(np.shape(data)[1])))
    return np.asarray(data, np.float64), None, list(map(str, names))


_OURS: dict[str, Any] = {"C": Category, "offset": Offset, "cbind": Counts}
