"""Arrays whose last axis can be indexed by the terms' names."""

from typing import Any

import numpy as np

from fastlr._inputs.errors import quoted
from fastlr._kernels import Floats


class NamedArray(np.ndarray[Any, np.dtype[np.float64]]):
    """An array that also takes a name, or a list of names, as its last index.

    Arithmetic keeps the names, and sorting, slicing and copying drop them. As in a pandas series, a name stays with its
    place when values are assigned, which is how NumPy shuffles an array in place.
    """

    names: list[str] | None = None  # views and copies fall back on this

    def __getitem__(self, index: Any) -> Any:
        plain = np.asarray(self)
        if isinstance(index, int | np.integer) and self.ndim > 1 and not isinstance(index, bool):  # one class's
            return named(plain[index], self.names)
        return plain[self._numbered(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        np.asarray(self)[self._numbered(index)] = value

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        out, own = options.get("out", ()), [each for each in inputs if isinstance(each, NamedArray)]
        options = {key: tuple(map(_plain, out)) if key == "out" else _plain(each) for key, each in options.items()}
        found = getattr(ufunc, method)(*map(_plain, inputs), **options)
        if len(out) == 1:
            return out[0]
        elementwise = method == "__call__" and ufunc.signature is None and type(found) is np.ndarray
        alike = elementwise and found.shape == self.shape and all(each.names == self.names for each in own)
        return named(found, self.names) if alike else found

    def sort(self, *arguments: Any, **options: Any) -> None:
        self.names = None
        super().sort(*arguments, **options)

    def partition(self, *arguments: Any, **options: Any) -> None:
        self.names = None
        super().partition(*arguments, **options)

    def round(self, decimals: Any = 0, out: Any = None) -> Any:
        return named(np.asarray(self).round(decimals), self.names) if out is None else super().round(decimals, out)

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (np.asarray(self), self.names)

    def __deepcopy__(self, memo: Any) -> Any:
        return named(np.array(self), self.names)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def _numbered(self, index: Any) -> Any:
        *leading, last = index if isinstance(index, tuple) and index else (index,)
        if isinstance(last, str):
            last = self._place(last)
        elif np.ndim(last) == 1 and len(last) and all(isinstance(each, str) for each in last):
            last = list(map(self._place, last))
        else:
            return index
        return (*leading, last) if leading or self.ndim == 1 else (..., last)

    def _place(self, name: str) -> int:
        if self.names is None:
            raise KeyError(f"This array was rearranged or copied, so it has no names. Look up {name!r} before that.")
        if (count := self.names.count(name)) != 1:
            raise KeyError(f"The fit has {count or 'no'} terms {name!r}. It has {quoted(self.names)}.")
        return self.names.index(name)


def named(values: Floats, names: list[str] | None) -> Floats:
    """The values with a name for each place along their last axis, or as they are if there are no names."""
    if names is None:
        return values
    array = values.view(NamedArray)
    array.names = names
    return array


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, NamedArray) else value
