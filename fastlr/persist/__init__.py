"""Save and load fitted models as versioned JSON.

A file can name only the classes in ``_KINDS`` and ``_ARGUMENTS`` and the values of ``_codec``, so loading runs no code
of its own. An object is stored as its constructor's arguments and its fitted attributes (such as ``coef_``), which
suits estimators and dataclasses alike. To add a kind, give it a row in ``_KINDS`` and a function in ``_checks``.
"""

import hashlib
import inspect
import json
import os
import pkgutil
import shutil
import tempfile
import zoneinfo
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from fastlr.persist import _checks, _codec

FORMAT_VERSION = 1


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to ``path`` as JSON. The file is replaced whole or, on any failure, not at all."""
    body = _encode_object(model)
    document = {"format": "fastlr", "version": FORMAT_VERSION, "sha256": _checksum(body), "model": body}
    try:
        _write_atomically(Path(path).resolve(), json.dumps(document, allow_nan=False) + "\n")
    except OSError as error:  # Name the user's file, not the temporary one.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that ``save`` wrote. A damaged, foreign or newer file raises ValueError."""
    content = Path(path).read_bytes()
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged or was not written by fastlr.save: it is not JSON ({error}).") from None
    if not isinstance(document, dict) or document.get("format") != "fastlr":
        raise ValueError(f"{path} was not written by fastlr.save.")
    version = document.get("version")
    if type(version) is int and version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, but this fastlr reads up to version {FORMAT_VERSION}. "
            "Load it with a newer fastlr."
        )
    try:
        if type(version) is not int or version < 1:
            raise ValueError(f"its format version is {version!r}")
        if document["sha256"] != _checksum(document["model"]):
            raise ValueError("its contents do not match its checksum")
        return _decode_object(document["model"])
    except _UnknownName as error:
        raise ValueError(f"{path} holds {error}, which this fastlr does not know. Load it with a newer one.") from None
    except zoneinfo.ZoneInfoNotFoundError as error:
        raise ValueError(f"{path} names a time zone that this system lacks ({error}). Install tzdata.") from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged: {cause}. Restore it from a copy, or save the model again.") from None


class _Kind(NamedTuple):
    where: str  # Imported only when met, so that a result without an estimator loads without scikit-learn.
    check: Callable[[Any], None]  # Raises ValueError unless the arrays agree: kernels have no bounds checks.


_KINDS = {
    "ManyFits": _Kind("fastlr._results.many:ManyFits", _checks.check_many),
    "Bootstrap": _Kind("fastlr._results.bootstrap:Bootstrap", _checks.check_bootstrap),
    "LogisticRegression": _Kind("fastlr.estimator:LogisticRegression", _checks.check_classifier),
    "LogitResult": _Kind("fastlr._results.logit:LogitResult", _checks.check_logit),
    "Estimate": _Kind("fastlr._solvers.estimate:Estimate", _checks.checked_by_owner),
    "Response": _Kind("fastlr._inputs.problem:Response", _checks.checked_by_owner),
    "Coding": _Kind("fastlr._inputs.coding:Coding", _checks.checked_by_owner),
    "Variable": _Kind("fastlr._inputs.coding:Variable", _checks.checked_by_owner),
    "Estimability": _Kind("fastlr._statistics.estimability:Estimability", _checks.checked_by_owner),
    "LogisticRegressionCV": _Kind("fastlr.cv:LogisticRegressionCV", _checks.check_cross_validated),
    "LogisticPath": _Kind("fastlr.path:LogisticPath", _checks.check_path),
}


# Arguments of the above that are wholly described by their own arguments.
_ARGUMENTS = {
    name: _Kind(f"sklearn.model_selection:{name}", _checks.checked_by_owner)
    for name in (
        *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit", "PredefinedSplit"),
        *("ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit", "LeaveOneOut", "LeaveOneGroupOut"),
        *("RepeatedKFold", "RepeatedStratifiedKFold", "LeavePOut", "LeavePGroupsOut"),
    )
}


class _UnknownName(Exception):  # noqa: N818
    """An intact file names a class or an argument that this version lacks."""


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _encode_object(value: Any) -> dict[str, Any]:
    cls = type(value)
    kind = (_KINDS | _ARGUMENTS).get(cls.__name__)
    if kind is None or cls is not pkgutil.resolve_name(kind.where):
        models = ", ".join(name for name, other in _KINDS.items() if other.check is not _checks.checked_by_owner)
        raise TypeError(
            f"Cannot save a {cls.__module__}.{cls.__qualname__}: fastlr.save writes fastlr's own {models} "
            "and plain values within. Use pickle for anything else."
        )
    try:
        kind.check(value)
    except ValueError as error:
        raise ValueError(f"Cannot save this {cls.__name__}: {error}. Fit it first.") from None
    if hasattr(value, "_before_saving"):
        value._before_saving()
    fitted = {name: field for name, field in vars(value).items() if _is_fitted_attribute(name)}
    return {"type": cls.__name__, "arguments": _encode_fields(_arguments(value)), "fitted": _encode_fields(fitted)}


def _arguments(value: Any) -> dict[str, Any]:
    arguments = dict(getattr(value, "cvargs", {}))  # A repeated splitter keeps n_splits there.
    for name in inspect.signature(type(value)).parameters:
        if hasattr(value, name):
            arguments[name] = getattr(value, name)
        elif (part := getattr(value, f"_{name}", None)) is not None:
            arguments[name] = part  # None is left out, so that a fastlr that lacks the argument can load the file
    return arguments


def _encode_fields(values: dict[str, Any]) -> dict[str, Any]:
    fields = {}
    for name, value in values.items():
        try:
            fields[name] = _codec.encode(value, _encode_object)
        except TypeError as error:
            raise TypeError(f"{name}: {error}") from None
    return fields


def _decode_object(data: dict[str, Any]) -> Any:
    kind = (_KINDS | _ARGUMENTS).get(data["type"])
    if kind is None:
        raise _UnknownName(f"a {data['type']!r}")
    cls = pkgutil.resolve_name(kind.where)
    if unknown := data["arguments"].keys() - inspect.signature(cls).parameters.keys():
        raise _UnknownName(f"the argument {min(unknown)!r}")
    # Through the constructor, so that arguments added since the file was written take their defaults.
    value = cls(**{name: _codec.decode(field, _decode_object) for name, field in data["arguments"].items()})
    for name, field in data["fitted"].items():
        if not _is_fitted_attribute(name):
            raise ValueError(f"{name!r} is not a fitted attribute")
        setattr(value, name, _codec.decode(field, _decode_object))
    kind.check(value)
    return value


def _checksum(body: Any) -> str:
    """Hash the values, not the bytes, so that indenting the file or sorting its keys does no harm."""
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _write_atomically(path: Path, text: str) -> None:
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file. Pass the name of the file to write.")
    # In a folder of its own the draft gets ordinary permissions, where a temporary file would be private.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".fastlr-") as folder:
        draft = Path(folder, "draft")
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
