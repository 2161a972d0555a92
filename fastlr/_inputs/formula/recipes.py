"""An expression as a saved file holds it: steps from the fixed list of `operations`, which are data and not code.

The steps are in postfix order, so that nothing nests. Each is one of these:

    ["column", label]         puts a column of the frame on a stack
    ["constant", value]       puts a plain value on it
    [name, count, keywords]   replaces the top `count` with an operation's result. The last go by those `keywords`.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from fastlr._inputs.columns import Frame
from fastlr._inputs.formula.expressions import Computed
from fastlr._inputs.formula.gaps import Gaps
from fastlr._inputs.formula.operations import CONSTANTS, OPERATIONS, TRANSFORMS, is_scalar

MOST_STEPS = 500
_COMPUTED = object()  # stands for a column while steps are checked

Steps = list[list[Any]]


class Recipe(Computed):
    """The steps for an expression's value. It is missing where a `needed` column or one of the `parts` is.

    Steps that break the list or its limits raise ValueError here, before any is run.
    """

    def __init__(self, text: str, steps: Steps, needed: list[Any], parts: list[Steps], kinds: dict[Any, str]) -> None:
        self.text, self.steps, self.needed, self.parts, self.kinds = text, steps, needed, parts, dict(kinds)
        self.code, self.gaps, self.sources = steps, Gaps(needed, parts), list(needed)
        for each in (steps, *parts):
            if len(each) > MOST_STEPS:
                raise ValueError(f"a term has more than {MOST_STEPS} steps")
            value = _followed(each, lambda _: _COMPUTED, _check)
            if not (value is _COMPUTED or is_scalar(value)):
                raise ValueError("a term holds values from outside the frame")
            self.sources += [step[1] for step in each if step[0] == "column"]

    def _run(self, code: Steps, given: Frame) -> Any:
        try:
            with np.errstate(all="ignore"):
                return _followed(code, given.__getitem__, _apply)
        except Exception as error:
            raise ValueError(f"Cannot evaluate {self.text} in the formula: {type(error).__name__}: {error}") from error


def _followed(
    steps: Steps, column: Callable[[Any], Any], apply: Callable[[str, list[Any], dict[str, Any]], Any]
) -> Any:
    stack: list[Any] = []
    for step in steps:
        match step:
            case ["column", label]:
                stack.append(column(label))
            case ["constant", value]:
                stack.append(value)
            case [str(name), int(count), list(keywords)] if len(keywords) < count <= len(stack):
                start, middle = len(stack) - count, len(stack) - len(keywords)
                stack[start:] = [apply(name, stack[start:middle], dict(zip(keywords, stack[middle:], strict=True)))]
            case _:
                raise ValueError("a term has a malformed step")
    if len(stack) != 1:
        raise ValueError("a term's steps do not give one value")
    return stack[0]


def _check(name: str, arguments: list[Any], options: dict[str, Any]) -> object:
    if name not in OPERATIONS:
        raise ValueError(f"{name} is not among the operations that a saved formula may use")
    parameters = OPERATIONS[name].parameters.split()
    given = dict(zip(parameters, arguments, strict=False))
    if len(arguments) > len(parameters) or not options.keys() <= set(parameters) - given.keys():
        raise ValueError(f"{name} has an argument that a saved formula may not pass")
    for parameter, value in (given | options).items():
        if not (CONSTANTS[parameter](value) if parameter in CONSTANTS else value is _COMPUTED or is_scalar(value)):
            raise ValueError(f"the {parameter} of {name} is not a value that a saved formula may hold")
    # Arithmetic on constants alone would be Python's, which has no limit on the size of a power.
    if not any(value is _COMPUTED for value in (given | options).values()):
        raise ValueError(f"{name} reads no column")
    if name in TRANSFORMS and "_state" not in options:
        raise ValueError(f"{name} lacks what it learnt")
    return _COMPUTED


def _apply(name: str, arguments: list[Any], options: dict[str, Any]) -> Any:
    function, parameters, takes_text = OPERATIONS[name]
    for parameter, value in (dict(zip(parameters.split(), arguments, strict=False)) | options).items():
        if parameter in CONSTANTS or value is None or (parameter == "extrapolation" and is_scalar(value)):
            continue
        if not is_scalar(value) and getattr(value, "ndim", None) != 1:  # a matrix could be broadcast to rows × rows
            raise TypeError(f"{name} takes only single columns")
        if not takes_text and (type(value) is str or (not is_scalar(value) and value.dtype.kind not in "biufmM")):
            raise TypeError(f"{name} takes numbers, not text or other objects")
    if name not in TRANSFORMS:
        return function(*arguments, **options)
    state = copy.copy(options["_state"])
    result = function(*arguments, **options | {"_state": state})
    if state.keys() != options["_state"].keys():  # it has learnt from the new rows, and so means something else
        raise LookupError(f"the file lacks some of what {name} learnt")
    return result
