"""Exact conversion between Python values and strict JSON.

None, booleans, integers, finite floats, strings and lists stand for themselves. Any other value becomes an
object whose "type" field says how to read it.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._format import labels, scorers
from fastlr._inputs.numbers import is_sparse

_TWISTER_WORDS = 624


def encode(value: Any, other: Callable[[Any], Any]) -> Any:
    """Return ``value`` as JSON data. ``other`` encodes the objects that this module does not know."""
    if isinstance(value, np.generic):  # Before the built-in types, since np.float64 is a float.
        return _encode_array(np.asarray(value), other) | {"type": "scalar"}
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return value if math.isfinite(value) else {"type": "float", "value": repr(value)}
    if name := labels.name_of(value):
        return {"type": name, "value": encode(labels.FORMS[name].plain(value), other)}
    if type(value) is range:
        return {"type": "range", "value": [value.start, value.stop, value.step]}
    if type(value) is list:
        return [encode(item, other) for item in value]
    if type(value) is tuple:
        return {"type": "tuple", "value": encode(list(value), other)}
    if isinstance(value, Mapping):  # As pairs, since JSON would turn the keys into strings.
        return {"type": "dict", "value": [encode(list(pair), other) for pair in value.items()]}
    if isinstance(value, np.random.RandomState) and value.get_state(legacy=False)["bit_generator"] == "MT19937":
        return {"type": "RandomState", "value": encode(list(value.get_state()), other)}
    if scorers.is_scorer(value):
        return {"type": "scorer", "value": encode(scorers.plain(value), other)}
    if is_sparse(value):  # Zeros and all, so that there are no indices to distrust.
        return _encode_array(value.toarray(), other) | {"type": "sparse"}
    if hasattr(value, "__array__"):
        return _encode_array(np.asarray(value), other)
    return other(value)


def decode(data: Any, other: Callable[[Any], Any]) -> Any:
    """Undo ``encode``. ``other`` decodes the objects whose type this module does not know."""
    match data:
        case list():
            return [decode(item, other) for item in data]
        case {"type": "array"}:
            return _decode_array(data, other)
        case {"type": "scalar", "shape": []}:
            return _decode_array(data, other)[()]
        case {"type": "float", "value": str(text)}:
            return float(text)
        case {"type": "sparse"}:
            from scipy.sparse import csr_array

            return csr_array(_decode_array(data, other))
        case {"type": str(name), "value": plain} if name in labels.FORMS:
            return labels.FORMS[name].build(decode(plain, other))
        case {"type": "scorer", "value": list(parts)}:
            return scorers.build(*decode(parts, other))
        case {"type": "range", "value": list(limits)}:
            return range(*limits)
        case {"type": "tuple", "value": list(items)}:
            return tuple(decode(items, other))
        case {"type": "dict", "value": list(pairs)}:
            return dict(decode(pairs, other))
        case {"type": "RandomState", "value": list(state)}:
            return _random_state(*decode(state, other))
        case dict():
            return other(data)
    return data


def _encode_array(array: NDArray[Any], other: Callable[[Any], Any]) -> dict[str, Any]:
    flat, kind = array.ravel(), array.dtype.kind
    if kind in "cV" or array.dtype.char == "g":
        raise TypeError(f"Cannot save an array of {array.dtype}. Convert it to float64 or to strings.")
    values = (flat.astype(np.int64) if kind in "mM" else flat).tolist()
    if kind in "SO" or (kind == "f" and not np.isfinite(flat).all()):
        values = encode(values, other)
    return {"type": "array", "dtype": "T" if kind == "T" else array.dtype.str, "shape": [*array.shape], "value": values}


def _decode_array(data: dict[str, Any], other: Callable[[Any], Any]) -> NDArray[Any]:
    dtype, values = np.dtype(data["dtype"]), data["value"]
    if dtype.kind == "O":  # np.array would unpack labels that are tuples.
        return np.fromiter(decode(values, other), dtype).reshape(data["shape"])
    return np.array([decode(v, other) if type(v) is dict else v for v in values], dtype).reshape(data["shape"])


def _random_state(name: str, words: Any, position: int, has_normal: int, normal: float) -> np.random.RandomState:
    if not 0 <= position <= _TWISTER_WORDS:  # NumPy would read outside its state without a word.
        raise ValueError(f"the random state's position is {position}")
    random = np.random.RandomState()
    random.set_state((name, words, position, has_normal, normal))
    return random
