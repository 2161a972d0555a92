"""The columns that a classifier was fitted on, and whether new rows have them. The wording is scikit-learn's."""

from typing import Any, NamedTuple

from fastlr._inputs import caller
from fastlr._inputs.levels import Levels
from fastlr._inputs.matrices import column_names


class Features(NamedTuple):
    """The columns of X as the user gave it, before any category became a column for each of its levels."""

    names: list[Any] | None
    levels: Levels | None = None


def feature_names(X: Any) -> list[str] | None:
    """A frame's column labels, if they are text."""
    names = column_names(X)
    textual = [isinstance(name, str) for name in names or ()]
    if any(textual) and not all(textual):
        raise TypeError(
            "Feature names are only supported if all input features have string names, but X mixes text with other "
            "labels. Convert them with X.columns = X.columns.astype(str)."
        )
    return names if any(textual) else None


def require_same_names(given: list[str] | None, fitted: list[str] | None, model: str) -> None:
    if given == fitted:
        return
    if fitted is None:
        caller.warn(f"X has feature names, but {model} was fitted without feature names")
    elif given is None:
        caller.warn(f"X does not have valid feature names, but {model} was fitted with feature names")
    else:
        changes = _bullets("unseen at fit time", set(given) - set(fitted))
        changes += _bullets("seen at fit time, yet now missing", set(fitted) - set(given))
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            + (changes or "Feature names must be in the same order as they were in fit.\n")
            + "Pass X[model.feature_names_in_]."
        )


def _bullets(heading: str, names: set[str]) -> str:
    shown = sorted(names)[:5] + ["..."] * (len(names) > 5)
    return f"Feature names {heading}:\n" + "".join(f"- {name}\n" for name in shown) if names else ""
