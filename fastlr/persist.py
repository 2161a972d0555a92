"""Save and load fitted models, as JSON that holds no code."""

import os
from importlib import import_module
from typing import Any

from fastlr._format import files


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to ``path`` as JSON. The file is replaced whole or, on any failure, not at all.

    If a formula calls something that a file cannot hold, such as a function of your own, there is a warning, and the
    loaded fit predicts only from a design matrix.
    """
    files.write(model, path)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that ``save`` wrote. A damaged, foreign or newer file raises ValueError."""
    model = files.read(path)
    # A first prediction would wait for these: Numba needs one to tell an array's type, and the other counts the cores.
    import_module("numpy.ma")
    import_module("joblib")
    return model
