"""Objects as records, which hold the name of a kind in `schema` and the values of its fields.

A record can name nothing outside the schema, so reading one runs no code from the file.
"""

import inspect
import pkgutil
from typing import Any

from fastlr._format import codec
from fastlr._format.schema import KINDS, MODELS, Kind


class UnknownNameError(Exception):
    """An intact file names a kind or a field that this version lacks."""


def encode(value: Any) -> dict[str, Any]:
    cls = type(value)
    kind = KINDS.get(cls.__name__)
    if kind is None or cls is not pkgutil.resolve_name(kind.where):
        raise TypeError(
            f"Cannot save a {cls.__module__}.{cls.__qualname__}: fastlr.save writes fastlr's own {', '.join(MODELS)} "
            "and plain values within. Use pickle for anything else."
        )
    try:
        kind.check(value)
    except ValueError as error:
        raise ValueError(f"Cannot save this {cls.__name__}: {error}. Fit it first.") from None
    special = kind.read(value)
    arguments = {name: special[name] if name in special else getattr(value, name) for name in _fields(kind)}
    fitted = {name: field for name, field in vars(value).items() if _is_fitted_attribute(name)}
    return {"type": cls.__name__, "arguments": _encode_fields(arguments), "fitted": _encode_fields(fitted)}


def decode(record: dict[str, Any]) -> Any:
    kind = KINDS.get(record["type"])
    if kind is None:
        raise UnknownNameError(f"a {record['type']!r}")
    if unknown := record["arguments"].keys() - set(_fields(kind)):
        raise UnknownNameError(f"the argument {min(unknown)!r}")
    # A field that was added after the file was written takes its default.
    arguments = {name: codec.decode(field, decode) for name, field in record["arguments"].items()}
    value = kind.build(pkgutil.resolve_name(kind.where), **arguments)
    for name, field in record["fitted"].items():
        if not _is_fitted_attribute(name):
            raise ValueError(f"{name!r} is not a fitted attribute")
        setattr(value, name, codec.decode(field, decode))
    kind.check(value)
    return value


def _fields(kind: Kind) -> list[str]:
    if kind.fields is None:
        return list(inspect.signature(pkgutil.resolve_name(kind.where)).parameters)
    return kind.fields.split()


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _encode_fields(values: dict[str, Any]) -> dict[str, Any]:
    fields = {}
    for name, value in values.items():
        try:
            fields[name] = codec.encode(value, encode)
        except TypeError as error:
            raise TypeError(f"{name}: {error}") from None
    return fields
