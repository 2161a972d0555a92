"""Exact conversion between Python values and strict JSON.

None, booleans, integers, finite floats, strings and lists stand for themselves. Any other value becomes an object whose
"type" says how to read it: as an array, as one of the `forms`, or as a *record* of a kind in the `schema`. A file can
name nothing else, so reading one runs no code from it.
"""

import inspect
import math
import pkgutil
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._format.forms import FORMS
from fastlr._format.schema import KINDS, MODELS, Kind
from fastlr._inputs.numbers import is_sparse


class UnknownNameError(Exception):
    """An intact file names a kind or a field that this version lacks."""


def encode(value: Any) -> Any:
    """Return the value as JSON data."""
    if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
        return value
    if type(value) is list:
        return list(map(encode, value))
    if type(value).__name__ in KINDS:  # a record may also be a mapping, or an array
        return encode_record(value)
    value = dict(value) if isinstance(value, Mapping) else value
    for name, form in FORMS.items():
        if form.suits(value):
            return {"type": name, "value": encode(form.plain(value))}
    if isinstance(value, np.generic):
        return _encode_array(np.asarray(value)) | {"type": "scalar"}
    if is_sparse(value):  # Zeros and all, so that there are no indices to distrust.
        return _encode_array(value.toarray()) | {"type": "sparse"}
    return _encode_array(np.asarray(value)) if hasattr(value, "__array__") else encode_record(value)


def decode(data: Any) -> Any:
    """Undo `encode`."""
    match data:
        case list():
            return list(map(decode, data))
        case {"type": "array"}:
            return _decode_array(data)
        case {"type": "scalar", "shape": []}:
            return _decode_array(data)[()]
        case {"type": "sparse"}:
            from scipy.sparse import csr_array

            return csr_array(_decode_array(data))
        case {"type": str(name), "value": plain} if name in FORMS:
            return FORMS[name].build(decode(plain))
        case dict():
            return decode_record(data)
    return data


def _encode_array(array: NDArray[Any]) -> dict[str, Any]:
    flat, kind = array.ravel(), array.dtype.kind
    if kind in "cV" or array.dtype.char == "g":
        raise TypeError(f"Cannot save an array of {array.dtype}. Convert it to float64 or to strings.")
    values = (flat.astype(np.int64) if kind in "mM" else flat).tolist()
    if kind in "SO" or (kind == "f" and not np.isfinite(flat).all()):
        values = encode(values)
    return {"type": "array", "dtype": "T" if kind == "T" else array.dtype.str, "shape": [*array.shape], "value": values}


def _decode_array(data: dict[str, Any]) -> NDArray[Any]:
    dtype, values = np.dtype(data["dtype"]), data["value"]
    if dtype.kind == "O":  # np.array would unpack labels that are tuples.
        return np.fromiter(decode(values), dtype).reshape(data["shape"])
    return np.array([decode(v) if type(v) is dict else v for v in values], dtype).reshape(data["shape"])


def encode_record(value: Any) -> dict[str, Any]:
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


def decode_record(record: dict[str, Any]) -> Any:
    kind = KINDS.get(record["type"])
    if kind is None:
        raise UnknownNameError(f"a {record['type']!r}")
    if unknown := record["arguments"].keys() - set(_fields(kind)):
        raise UnknownNameError(f"the argument {min(unknown)!r}")
    # A field that was added after the file was written takes its default.
    arguments = {name: decode(field) for name, field in record["arguments"].items()}
    value = kind.build(pkgutil.resolve_name(kind.where), **arguments)
    for name, field in record["fitted"].items():
        if not _is_fitted_attribute(name):
            raise ValueError(f"{name!r} is not a fitted attribute")
        setattr(value, name, decode(field))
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
            fields[name] = encode(value)
        except TypeError as error:
            raise TypeError(f"{name}: {error}") from None
    return fields
