"""A fitted expression as a `Recipe`, which can be saved.

A name is known by the object that it meant in the fit, never by its spelling, since the caller may have a `log` or an
`np` of their own. Whatever reads no column is evaluated now, and becomes a constant.
"""

import ast
import datetime
import warnings
from typing import Any

import numpy as np
import pandas as pd  # formulaic has imported it already
from formulaic.utils.code import format_expr

from fastlr._inputs import caller
from fastlr._inputs.columns import Frame
from fastlr._inputs.formula import gaps, probing
from fastlr._inputs.formula.expressions import Columns, Expression
from fastlr._inputs.formula.operations import LEARNT, OPERATIONS, TRANSFORMS
from fastlr._inputs.formula.quoting import Quoting
from fastlr._inputs.formula.recipes import Recipe, Steps
from fastlr._inputs.formula.transforms import FUNCTIONS, Offset

_OPERATORS: dict[type[ast.AST], str] = (
    {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"}
    | {ast.Pow: "pow", ast.BitAnd: "and_", ast.BitOr: "or_", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}
    | {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
)
_NAMES = {id(operation.function): name for name, operation in OPERATIONS.items()}
# What these say of their first argument is already in the model's coding.
_WRAPPERS = {id(FUNCTIONS[name]) for name in ("I", "C", "factor", "relevel", "offset")}
_ROUNDING = 1e-9  # NumPy's functions can round a copy of a column in another way


def recipes(expressions: dict[str, Expression]) -> dict[str, Recipe]:
    """The recipe for each expression that has one, with a warning for each that has none."""
    found = {}
    for text, expression in expressions.items():
        try:
            with warnings.catch_warnings(action="ignore"):  # the fit has given them already
                found[text] = _Translation(expression).recipe()
        except (ValueError, RecursionError) as error:
            caller.warn(
                f"The term {text} cannot be saved: {error}. So once it is loaded, this fit will predict from a design "
                "matrix, but not from a frame. Make the term a column of the frame and fit again, or use pickle."
            )
    return found


class _Translation:
    def __init__(self, expression: Expression) -> None:
        self.expression, self.given = expression, Columns(Frame(expression.fitted or {}))
        self.quoting = Quoting(expression.text, self.given)

    def recipe(self) -> Recipe:
        expression = self.expression
        parts = [part for part in map(self._parsed, expression.gaps.parts) if not self._is_summary(part)]
        steps = self._steps(self._parsed(expression.code))
        of_parts = [self._steps(part) for part in parts if self._varies(part)]
        recipe = Recipe(expression.text, steps, expression.gaps.columns, of_parts, dict(expression.kinds))
        if not probing.same(recipe._find(self.given).data, expression.value, _ROUNDING):
            raise ValueError("it no longer has the values that were fitted, so something that it uses has changed")
        return recipe

    def _parsed(self, code: str) -> ast.expr:
        return ast.parse(self.quoting.unquoted(code), mode="eval").body

    def _steps(self, node: ast.expr) -> Steps:
        if not self._varies(node):
            value = self._value(node)
            return [["constant", _plain(value.data if isinstance(value, Offset) else value)]]
        match node:
            case ast.Name(name):
                return [["column", self.quoting.label(name)]]
            case ast.Call(ast.Name("Q"), [ast.Constant(label)]):
                return [["column", label]]
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return self._applied(_OPERATORS[type(op)], [left, right], {})
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return self._applied(_OPERATORS[type(op)], [operand], {})
            case ast.Attribute():
                name, owner = _member(node)
                return self._applied(name, [owner], {})
            case ast.Call() if self._is_summary(node):
                return self._steps(node.args[1])
            case ast.Call() if all(each.arg for each in node.keywords):
                return self._call(node, {str(each.arg): each.value for each in node.keywords})
        raise self._unlisted(node)

    def _call(self, node: ast.Call, options: dict[str, ast.expr]) -> Steps:
        if isinstance(node.func, ast.Attribute) and self._varies(node.func):
            name, owner = _member(node.func)
            return self._applied(f"{name}()", [owner, *node.args], options)
        function = None if self._varies(node.func) else self._value(node.func)
        if id(function) in _WRAPPERS and node.args:
            return self._steps(node.args[0])
        if id(function) not in _NAMES:
            raise self._unlisted(node.func)
        name = _NAMES[id(function)]
        if name == "hashed":  # its contrasts are in the coding too
            return self._applied(name, node.args[:2], {key: options[key] for key in options.keys() - {"contrasts"}})
        if name not in TRANSFORMS:
            return self._applied(name, node.args, options)
        options |= dict(zip(TRANSFORMS[name].split(), node.args[1:], strict=False))
        options = {key: value for key, value in options.items() if key not in LEARNT}
        state = {key: _plain(value) for key, value in self.expression.state.get(format_expr(node), {}).items()}
        *steps, (_, count, keywords) = self._applied(name, node.args[:1], options)
        return [*steps, ["constant", state], [name, count + 1, [*keywords, "_state"]]]

    def _applied(self, name: str, arguments: list[ast.expr], options: dict[str, ast.expr]) -> Steps:
        every = [*arguments, *options.values()]
        return [*(step for each in every for step in self._steps(each)), [name, len(every), list(options)]]

    def _varies(self, node: ast.AST) -> bool:
        """Whether it reads a column, other than through a summary that the fit remembers."""
        if isinstance(node, ast.Call) and self._is_summary(node):
            return ast.literal_eval(node.args[0]) not in self.expression.summaries and self._varies(node.args[1])
        if isinstance(node, ast.Name):
            return node.id == "Q" or self.quoting.label(node.id) in self.given
        return any(map(self._varies, ast.iter_child_nodes(node)))

    def _is_summary(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Call) and gaps.function(node) == "_remembered"

    def _value(self, node: ast.expr) -> Any:
        return self.expression._run(ast.unparse(node), self.given)

    def _unlisted(self, node: ast.expr) -> ValueError:
        code = self.quoting.requoted(ast.unparse(node))
        return ValueError(f"{code} is code of your own, or otherwise not among the operations that a file may hold")


def _member(node: ast.Attribute) -> tuple[str, ast.expr]:
    """The name of an attribute, such as `.clip` or `.dt.year`, and the column that it belongs to."""
    if isinstance(node.value, ast.Attribute) and node.value.attr in ("dt", "str"):
        return f".{node.value.attr}.{node.attr}", node.value.value
    return f".{node.attr}", node.value


def _plain(value: Any) -> Any:
    """A copy of a constant, in Python's own types where it has them. A `Recipe` refuses any that is not plain."""
    if type(value) is dict:
        return {_plain(key): _plain(each) for key, each in value.items()}
    if isinstance(value, np.ndarray | np.generic) and value.ndim < 2 and value.dtype.kind not in "mM":
        return value.tolist()
    if type(value) in (list, set, range, tuple):
        return (tuple if type(value) is tuple else list)(map(_plain, value))
    if type(value) in (datetime.datetime, pd.Timestamp) and value.tzinfo:
        return value.astimezone(datetime.UTC)  # its own zone may have no name
    return value.__name__ if isinstance(value, type) else value  # as in astype(float)
