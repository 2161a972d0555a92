"""All that a saved formula may do: a fixed list of operations, and limits on their arguments.

Each operation works row by row, changes nothing, and takes bounded time and memory for a row. The names are part of the
saved format.
"""

import datetime
import operator
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd  # formulaic has imported it already

from fastlr._inputs.formula.transforms import FUNCTIONS

MOST_KNOTS = 1000
MOST_DEGREE = 50
MOST_LETTERS = 200
_TIMES = (datetime.date, datetime.datetime, datetime.timedelta, pd.Timestamp, pd.Timedelta)
_TIMES_IN_NUMPY = (np.datetime64, np.timedelta64)


class Operation(NamedTuple):
    function: Callable[..., Any]
    parameters: str  # their names, in order. Any other, such as `out` or `inplace`, is refused.
    takes_text: bool = False  # and Python's own integers. A product or a power of those could fill the memory.


def _operators(names: str, parameters: str, takes_text: bool = False) -> dict[str, Operation]:
    return {name: Operation(getattr(operator, name), parameters, takes_text) for name in names.split()}


def _in_numpy(names: str, parameters: str) -> dict[str, Operation]:
    return {f"np.{name}": Operation(getattr(np, name), parameters) for name in names.split()}


def _methods(names: str, parameters: str = "", takes_text: bool = True) -> dict[str, Operation]:
    """Methods of a pandas series, which becomes their first parameter."""

    def call(name: str, /, x: Any, *arguments: Any, **options: Any) -> Any:
        return operator.attrgetter(name)(x)(*arguments, **options)

    return {f".{name}()": Operation(partial(call, name), f"x {parameters}", takes_text) for name in names.split()}


# These are called with the `_state` that they learnt, and without the arguments that told them how to learn it.
LEARNT = {"df", "knots", "lower_bound", "upper_bound", "constraints", "center", "scale", "rescale", "ddof"}
_CUBIC = "df knots lower_bound upper_bound constraints cyclic extrapolation"
TRANSFORMS = {
    "center": "",
    "scale": "center scale ddof",
    "standardize": "center rescale ddof",
    "poly": "degree raw",
    "bs": "df knots degree include_intercept lower_bound upper_bound extrapolation",
    "ns": "df knots include_intercept lower_bound upper_bound",
    **dict.fromkeys(("cc", "cr", "cs"), _CUBIC),
}
_DATE_PARTS = ("year", "quarter", "month", "day", "dayofyear", "dayofweek", "weekday", "hour", "minute", "days")

OPERATIONS: dict[str, Operation] = {
    **_operators("add eq ne lt le gt ge and_ or_", "x y", takes_text=True),
    **_operators("sub mul truediv floordiv mod pow", "x y"),
    **_operators("neg pos invert", "x"),
    **_in_numpy("log log2 log10 log1p exp exp2 expm1 sqrt cbrt square abs sign floor ceil trunc isnan", "x"),
    **_in_numpy("sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh isfinite logical_not", "x"),
    **_in_numpy("power minimum maximum fmin fmax hypot arctan2 logical_and logical_or", "x y"),
    "np.clip": Operation(np.clip, "a a_min a_max min max"),
    "np.round": Operation(np.round, "a decimals"),
    "np.where": Operation(np.where, "condition x y", takes_text=True),
    "pd.cut": Operation(pd.cut, "x bins right labels retbins precision include_lowest", takes_text=True),
    "abs": Operation(abs, "x"),
    "round": Operation(round, "number ndigits"),
    "log": Operation(FUNCTIONS["log"], "x base"),
    "exp10": Operation(FUNCTIONS["exp10"], "x"),
    "hashed": Operation(FUNCTIONS["hashed"], "data levels", takes_text=True),
    **{name: Operation(FUNCTIONS[name], f"x {parameters} _state") for name, parameters in TRANSFORMS.items()},
    **_methods("abs isna isnull notna notnull str.lower str.upper str.strip str.len dt.total_seconds"),
    **_methods("eq ne lt le gt ge", "other"),
    **_methods("str.startswith str.endswith", "pat na"),
    **_methods("str.contains", "pat case flags na regex"),
    **_methods("pow", "other", takes_text=False),
    **_methods("round", "decimals", takes_text=False),
    **_methods("clip", "lower upper"),
    **_methods("between", "left right inclusive"),
    **_methods("fillna", "value"),
    **_methods("isin", "values"),
    **_methods("map", "mapping"),
    **_methods("astype", "dtype"),
    **{f".dt.{name}": Operation(operator.attrgetter(f"dt.{name}"), "x", takes_text=True) for name in _DATE_PARTS},
}


def is_scalar(value: Any) -> bool:
    """Whether it is a single plain value of a modest size."""
    if type(value) is int:
        return abs(value) < 2**63
    if type(value) is str:
        return len(value) <= MOST_LETTERS
    return value is None or type(value) in (bool, float, *_TIMES, *_TIMES_IN_NUMPY)


def _is_list(value: Any) -> bool:
    return type(value) in (list, tuple) and all(map(is_scalar, value))


def _is_mapping(value: Any) -> bool:
    return type(value) is dict and _is_list([*value, *value.values()])


def _is_state(state: Any) -> bool:
    def suits(key: str, value: Any) -> bool:
        if key == "constraints" and type(value) is np.ndarray:
            return value.dtype.kind in "iuf" and value.ndim == 2 and max(value.shape) <= MOST_KNOTS
        return is_scalar(value) or ((_is_list(value) or _is_mapping(value)) and len(value) <= MOST_KNOTS)

    return type(state) is dict and all(map(suits, state, state.values()))


def _is_pattern(value: Any) -> bool:
    """A regular expression with no groups or repeats cannot backtrack for long."""
    return _is_list(value) or (type(value) is str and is_scalar(value) and not re.search(r"[(*+?{]", value))


def _within(low: int, high: int) -> Callable[[Any], bool]:
    return lambda value: type(value) is int and low <= value <= high


# The parameters that must be constants, and what each may be. Any other takes a column or a scalar.
CONSTANTS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(LEARNT, lambda value: False),
    **dict.fromkeys(("decimals", "ndigits", "precision"), _within(-400, 400)),
    "degree": _within(0, MOST_DEGREE),
    "flags": _within(0, 0),
    "bins": _is_list,
    "values": _is_list,
    "labels": lambda value: value is None or value is False or _is_list(value),
    "mapping": _is_mapping,
    "pat": _is_pattern,
    "dtype": lambda value: (
        is_scalar(value) and value in ("bool", "int", "int64", "float", "float64", "str", "category")
    ),
    "_state": _is_state,
}
