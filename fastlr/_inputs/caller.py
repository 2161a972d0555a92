"""The user's code that called fastlr: its line, for warnings, and its variables, for formulas."""

import inspect
import sys
import warnings
from collections import ChainMap
from collections.abc import Mapping
from typing import Any


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn in the name of the nearest caller outside fastlr."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "fastlr":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def variables(depth: int) -> Mapping[str, Any]:
    """The variables of the code that is so many calls above the function that asks."""
    frame = sys._getframe(depth + 1)
    return ChainMap(dict(frame.f_locals), frame.f_globals)
