"""Labels of any type as whole numbers. Classes, categories, clusters and groups are all numbered by `distinct`."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastlr._inputs import numbers
from fastlr._inputs.errors import RowError
from fastlr._kernels import Floats

Labels = NDArray[Any]

# Time and memory grow with the rows times the classes, so IDs passed as y would exhaust the machine.
MOST_CLASSES = 100_000
MOST_LONE_CLASSES = 10_000  # where they average under two rows each


class ContinuousError(ValueError):
    """y holds numbers that are not whole, where class labels are needed."""


class ProportionsError(ContinuousError):
    """y is continuous but lies from 0 to 1, so a call that takes proportions can read them."""


class Encoded(NamedTuple):
    """The classes of y, and each row's number among them."""

    classes: Labels
    codes: Floats


def distinct(values: Labels, name: str, code_type: Any = np.intp) -> tuple[Labels, NDArray[Any]]:
    """A vector's distinct values, sorted, and each row's number among them. Missing values count as one, the last.

    Sorting a long vector would take longer than a fit, so the usual kinds of label avoid it.
    """
    kind = values.dtype.kind
    if kind in "biuf" and values.size:
        low, high = values.item(values.argmin()), values.item(values.argmax())
        ends = np.array((low, high), values.dtype)
        if high - low == 1 and kind != "f":
            return ends, (values == high if low else values).astype(code_type)
        if low < high and np.count_nonzero(second := values == high) + np.count_nonzero(values == low) == values.size:
            return ends, second.astype(code_type)
        if -(2**53) < low <= high < min(low + values.size, 2**53):
            whole = values.astype(np.intp, copy=False)
            if kind != "f" or (whole == values).all():
                (seen := np.zeros(int(high - low) + 1, bool))[whole := whole - int(low)] = True
                codes = whole.astype(code_type, copy=False) if seen.all() else (seen.cumsum(dtype=code_type) - 1)[whole]
                return (np.flatnonzero(seen) + int(low)).astype(ends.dtype), codes
    elif kind in "SU":
        found = np.unique(values[:: values.size // 256 + 1])
        if found.size == 2 and ((second := values == found[1]) | (values == found[0])).all():
            return found, second.astype(code_type)
    if kind in "OSUT":
        return _by_hashing(values, name, code_type)
    found, codes = np.unique(values, return_inverse=True)
    return found, codes.astype(code_type, copy=False)


def _by_hashing(values: Labels, name: str, code_type: Any) -> tuple[Labels, NDArray[Any]]:
    items = values.tolist()
    try:
        seen = set(items)
    except TypeError as error:
        raise ValueError(f"{name} must hold numbers or text, not collections ({error}).") from None
    known, missing = list(itertools.filterfalse(is_missing, seen)), list(filter(is_missing, seen))
    try:
        known.sort()
    except TypeError:
        kinds = " and ".join(sorted({type(item).__name__ for item in known}))
        raise ValueError(f"{name} mixes {kinds}. Convert its values to one type.") from None
    code_of = {item: code for code, item in enumerate(known)}
    codes = np.fromiter(map(code_of.get, items, itertools.repeat(len(known))), code_type, len(items))
    return np.fromiter(known + missing[:1], object).astype(values.dtype), codes


def is_missing(item: Any) -> bool:
    """Whether one value is None, NaN, NaT or pandas' NA."""
    return item is None or type(item).__name__ == "NAType" or (not isinstance(item, np.ndarray) and item != item)


def label_vector(y: Any, rows: int) -> Labels:
    """y as an array with one label for each row."""
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None. Pass one label for each row of X.")
    if type(y) is not np.ndarray:
        if numbers.is_sparse(y):
            raise ValueError("y is sparse, but must be a dense vector of labels. Pass y.toarray().ravel().")
        given, y = y, numbers.as_array(y, "y")
        if y.dtype.kind == "U" and (y == "nan").any():  # NumPy spells out a NaN that is among text
            y = np.asarray(given, object)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.ndim != 1:
        raise ValueError(f"y should be a 1d array of labels, but has shape {y.shape}. For one-hot y, pass y.argmax(1).")
    if y.size != rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {rows} rows and {y.size} labels. Give each row one."
        )
    return y


def encode(y: Labels) -> Encoded:
    """The sorted classes of a vector of labels. None may be missing, and any numbers must be whole."""
    kind = y.dtype.kind
    if kind == "c":
        raise ValueError("Complex data not supported: y must hold class labels.")
    if kind == "f":  # a few rows show most continuous y, before it is sorted
        require_whole(y[:: y.size // 8 + 1], y)
    classes, codes = distinct(y, "y", np.float64)
    if kind in "OmMT" and is_missing(classes[-1]):
        at = codes.argmax()
        raise RowError(f"y contains a missing label ({y[at]}, like NaN) at position", at, ". Drop that row.")
    if kind == "O" and isinstance(classes[0], int | float | np.number | np.bool_):
        classes = np.array(classes.tolist())
    if classes.dtype.kind == "f":
        require_whole(classes, y)
    return Encoded(classes, codes)


def require_whole(some: Labels, y: Labels) -> None:
    """Refuse y as labels unless these of its values are whole numbers."""
    if all(value % 1 == 0 for value in some.tolist()):
        return
    y = numbers.require_finite(y.astype(np.float64), "y")
    raise (ProportionsError if y.min() >= 0 and y.max() <= 1 else ContinuousError)(
        f"Unknown label type: continuous. y holds values such as {y[(y != np.rint(y)).argmax()]:g}, but must hold "
        "class labels. Bin it or, for proportions, use fastlr.logit with trials."
    )


def require_few_classes(count: int, rows: float = np.inf) -> None:
    """Refuse a y that has more classes than a model can take. The number of `rows` may not be known yet."""
    if count > MOST_CLASSES:
        found = f"over {MOST_CLASSES:,} classes, which is the limit"
    elif count > MOST_LONE_CLASSES and count > rows / 2:
        found = (
            f"{count:,} classes in {rows:,} rows, but over {MOST_LONE_CLASSES:,} classes need 2 rows each on average"
        )
    else:
        return
    raise ValueError(
        f"y has {found}. If it holds IDs or amounts, pass the column of class labels. Otherwise merge the rare classes."
    )


def positions(y: Labels, classes: Labels) -> Floats:
    """Each label's number among known classes. Only an ordinal fit has any that are fractions."""
    seen, codes = distinct(y, "y") if classes.dtype.kind == "f" and (classes % 1).any() else encode(y)
    known = {label: float(number) for number, label in enumerate(classes.tolist())}
    if unseen := [label for label in seen.tolist() if label not in known]:
        raise ValueError(f"y holds {unseen[0]!r}, which is not one of the fitted classes {classes.tolist()}.")
    return np.array([known[label] for label in seen.tolist()])[codes.astype(np.intp)]


def matches(y: Labels, predicted: Labels, classes: Labels) -> NDArray[np.bool_]:
    """Where the labels equal the predictions. A label that the model never saw is a miss, unless none could match."""
    seen, _ = encode(y)
    if isinstance(seen[0], str) != isinstance(classes[0], str):
        raise ValueError(
            f"y holds {seen.tolist()[0]!r}, but the fitted classes are {classes.tolist()}. Use those labels."
        )
    return y == predicted
