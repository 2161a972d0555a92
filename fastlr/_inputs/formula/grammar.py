"""The text of a formula as its response and its terms. formulaic expands the terms."""

import ast
import functools
import re
from collections.abc import Container
from typing import Any, NamedTuple

import formulaic
from formulaic.errors import FormulaicError

from fastlr._inputs.formula.quoting import Quoting, outside_brackets


class Factor(NamedTuple):
    """A column, or some Python."""

    text: str
    column: Any = None


@functools.lru_cache(32)  # parsing takes as long as all the rest of a small fit, which a loop often repeats
def _expanded(right: str, available: tuple[str, ...]) -> list[list[tuple[str, str]]] | None:
    """The code and the kind of each term's factors, or None unless the right side is a plain sum of terms."""
    context = {"__formulaic_variables_available__": list(available)}
    terms = getattr(formulaic.Formula(f"__response__ ~ {right}", _context=context), "rhs", None)
    if not isinstance(terms, formulaic.SimpleFormula):
        return None
    return [[(each.expr, each.eval_method.value) for each in term.factors if each.expr != "1"] for term in terms]


class Formula:
    """A parsed formula. Its terms are read on request, once it is known which columns `.` must leave out."""

    def __init__(self, text: str, columns: list[Any]) -> None:
        self._text, self._columns, self._quoting = text, columns, Quoting(text, columns, columns)
        code = self._quoting.code
        for tilde in outside_brackets(code, "~"):
            if left := code[:tilde].strip():  # a tilde that comes first is Python's "not"
                self.response, self._right = self._response(left), code[tilde + 1 :]
                return
        raise self._misshapen()

    def terms(self, used: Container[Any]) -> list[list[Factor]]:
        """Each term's factors. The intercept has none. `.` stands for the columns that are not `used`."""
        available = tuple(self._quoting.identifier(name) for name in self._columns if name not in used)
        try:
            terms = _expanded(self._right, available)
        except (FormulaicError, SyntaxError) as error:
            raise self._unreadable(error) from error
        if terms is None:
            raise self._misshapen()
        if any(kind == "literal" for term in terms for _, kind in term):
            raise ValueError(f"The formula {self._text!r} has a number as a factor. Put arithmetic inside I().")
        return [[self._factor(code, kind == "lookup") for code, kind in term] for term in terms]

    def _response(self, code: str) -> Factor:
        """Read the left side. As in R, it is an expression, in which the operators have their ordinary meanings."""
        if re.fullmatch(r"[\w.]+", code):
            return self._factor(code, True)
        try:
            node = ast.parse(code[1:-1].strip() if code[0] == "{" else code, mode="eval").body
        except SyntaxError as error:
            raise self._unreadable(error) from error
        if isinstance(getattr(node, "op", None), ast.Add | ast.BitOr) and code[0] not in "({":  # may be meant as two
            raise self._misshapen()
        code = ast.unparse(node)
        return self._factor(f"({code})" if isinstance(node, ast.Compare) else code, isinstance(node, ast.Name))

    def _factor(self, code: str, is_column: bool) -> Factor:
        label = self._quoting.label(code)
        return Factor(str(label), label) if is_column else Factor(self._quoting.requoted(code))

    def _misshapen(self) -> ValueError:
        return ValueError(f"The formula {self._text!r} must have one response and then its terms, as in 'y ~ x1 + x2'.")

    def _unreadable(self, error: Exception) -> ValueError:
        return ValueError(
            f"Cannot read the formula {self._text!r}: {str(error).splitlines()[0].rstrip('.')}. Put Python such as "
            "x > 0 or x.abs().pow(2) inside I(), and an awkward name inside backticks."
        )
