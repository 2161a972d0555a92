"""Warnings that point to the user's line, however deep in fastlr they arise."""

import inspect
import warnings


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn in the name of the nearest caller outside fastlr."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "fastlr":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
