"""Which missing values make an expression's own value missing.

Python turns one into False, "nan" or a level of its own without a word. So a row is missing if any column that the
expression reads is, unless the expression looks for that column's gaps or fills them.
"""

import ast
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any, NamedTuple

from fastlr._inputs.formula import scopes

SUMMARIES = {"mean", "average", "median", "std", "var", "min", "max", "ptp", "sum", "quantile", "percentile"}
_TESTS = {"isna", "isnull", "isnan", "isnat", "isfinite", "notna", "notnull"}
_FILLS = {"fillna", "nan_to_num", "combine_first", "replace", "fmax", "fmin"}
_MOVES = {"shift", "lag", "roll", "diff", "pct_change", "rolling", "expanding", "ewm", "transform"}
_MOVES |= {"ffill", "bfill", "interpolate"}


class Gaps(NamedTuple):
    """A row's value is missing if that of any of these is."""

    columns: list[Any]  # rows that lack one of these are set aside before the expression is run
    parts: list[Any]  # code, which is run to find out


def find(tree: ast.AST, column_of: Callable[[ast.AST], Any], caller: Mapping[str, Any]) -> Gaps:
    """`column_of(node)` is the column that a node stands for, or None. `caller` holds the other names that it uses."""
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    tested = {column_of(node) for call in calls if function(call) in _TESTS for node in ast.walk(call)} - {None}

    def inputs(node: ast.AST) -> Iterator[ast.AST]:
        if column_of(node) is not None:
            yield from [node] * (column_of(node) not in tested)
        elif _is_callers(node, caller) or (isinstance(node, ast.Call) and _accounts_for_gaps(node, caller)):
            yield node
        elif isinstance(node, scopes.COMPREHENSION):  # its parts cannot be run alone, so take its columns
            if not _handles_gaps(node, caller):
                yield from (each for each in scopes.free_names(node) if column_of(each) not in {None, *tested})
        elif not (isinstance(node, ast.Call) and function(node) in _TESTS):
            children = list(ast.iter_child_nodes(node))
            if isinstance(node, ast.Call) and function(node) == "where" and len(node.args) == 3:
                # A branch that is only arithmetic passes on its gaps, and those that are not chosen do no harm.
                children = [node.args[0], *(each for each in node.args[1:] if not _is_arithmetic(each))]
                yield node
            elif isinstance(node, ast.Call):
                children = [getattr(node.func, "value", ast.Constant(0)), *node.args, *node.keywords]
            for child in children * (not isinstance(node, ast.Lambda)):
                yield from inputs(child)

    found, moves = list(inputs(tree)), any(function(call) in _MOVES for call in calls)  # a lag must see every row
    columns = [] if moves else [column for node in found if (column := column_of(node)) is not None]
    parts = [ast.unparse(node) for node in found if moves or column_of(node) is None]
    return Gaps(list(dict.fromkeys(columns)), list(dict.fromkeys(parts)))


def function(call: ast.Call) -> str:
    """The name of the function or method that is called."""
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _accounts_for_gaps(call: ast.Call, caller: Mapping[str, Any]) -> bool:
    """Whether a gap in what the call reads need not be one in the same row of what it returns."""
    name, keywords = function(call), {each.arg for each in call.keywords}
    if name in _FILLS | _MOVES or name.startswith("nan") or "na" in keywords or name == "_remembered":
        return name != "_remembered" or "axis" not in {each.arg for each in getattr(call.args[1], "keywords", ())}
    passed = [each for each in call.args if isinstance(each, ast.Lambda | ast.Name)] * (name in {"apply", "map"})
    return any(_handles_gaps(each, caller) for each in [ast.Name(name), *passed])


def _handles_gaps(code: ast.AST, caller: Mapping[str, Any]) -> bool:
    """Whether this code, or a function of the caller's that it names, looks for missing values or fills them."""
    names = {getattr(node, "attr", None) or getattr(node, "id", "") for node in ast.walk(code)}
    names.update(*[getattr(getattr(caller.get(str(name)), "__code__", None), "co_names", ()) for name in names])
    return not (_TESTS | _FILLS).isdisjoint(names - {"replace"})


def _is_callers(node: ast.AST, caller: Container[str]) -> bool:
    while isinstance(node, ast.Attribute) or (isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant)):
        node = node.value
    return isinstance(node, ast.Name) and node.id in caller


def _is_arithmetic(node: ast.AST) -> bool:
    return not any(isinstance(each, ast.Call | ast.Compare) for each in ast.walk(node))
