"""y: class labels of any type, and class weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._inputs import numbers
from fastlr._kernels import Floats

Labels = NDArray[Any]

# Time and memory grow with the rows times the classes, so IDs passed as y would exhaust the machine.
MOST_CLASSES = 100_000
MOST_LONE_CLASSES = 10_000  # where they average under two rows each


def label_vector(y: Any, rows: int) -> Labels:
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None. Pass one label for each row of X.")
    if numbers.is_sparse(y):
        raise ValueError("y is sparse, but must be a dense vector of labels. Pass y.toarray().ravel().")
    numbers.require_in_memory(y, "y")
    numbers.require_unmasked(y, "y")
    given, y = y, np.asarray(y)
    if y.dtype.kind == "U" and given is not y and (y == "nan").any():  # NumPy spells out a NaN that is among text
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


def encode(y: Labels) -> tuple[Labels, Floats]:
    """The sorted classes, and each label's number among them."""
    kind = y.dtype.kind
    if kind in "biuf":
        # Sorting a long y would take longer than the fit, and most have two values, or a few small ones.
        classes = np.array([y[y.argmin()], y[y.argmax()]])
        low, high = classes.tolist()
        if kind == "f":
            _require_whole(classes, y)
        if high - low == 1 and kind != "f":
            return classes, (y == high if low else y).astype(np.float64)
        if low < high and np.count_nonzero(second := y == high) + np.count_nonzero(y == low) == y.size:
            return classes, second.astype(np.float64)
        if kind == "f":
            _require_whole(y, y)
        if low >= 0 and high < 2**16:
            whole = y.astype(np.intp, copy=False)
            seen = np.bincount(whole) > 0
            return np.flatnonzero(seen).astype(y.dtype), (np.cumsum(seen, dtype=np.float64) - 1)[whole]
    elif kind == "c":
        raise ValueError("Complex data not supported: y must hold class labels.")
    elif kind == "O":
        return _encode_objects(y)
    elif kind in "mM" and np.isnat(y).any():
        raise _missing(int(np.isnat(y).argmax()), "NaT")
    classes = np.unique(y[:: y.size // 256 + 1])
    if classes.size == 2 and ((second := y == classes[1]) | (y == classes[0])).all():
        return classes, second.astype(np.float64)
    classes = np.unique(y)
    return classes, np.searchsorted(classes, y).astype(np.float64)


def require_few_classes(count: int, rows: float = np.inf) -> None:
    """Refuse a y that has more classes than a model can take. The `rows` may not be known yet."""
    if count > MOST_CLASSES:
        found = f"over {MOST_CLASSES:,} classes, which is the limit"
    elif count > max(MOST_LONE_CLASSES, rows / 2):
        found = (
            f"{count:,} classes in {rows:,} rows, but over {MOST_LONE_CLASSES:,} classes need 2 rows each on average"
        )
    else:
        return
    raise ValueError(
        f"y has {found}. If it holds IDs or amounts, pass the column of class labels. Otherwise merge the rare classes."
    )


def _require_whole(values: Labels, y: Labels) -> None:
    if not all(map(float.is_integer, values.tolist())) if values.size <= 2 else (values != np.rint(values)).any():
        numbers.require_finite(y, "y")
        raise ValueError(
            f"Unknown label type: continuous. y holds values such as {y[(y != np.rint(y)).argmax()]:g}, but must hold "
            "class labels. Bin it or, for proportions, use fastlr.logit with trials."
        )


def _encode_objects(y: Labels) -> tuple[Labels, Floats]:
    labels = y.tolist()
    try:
        distinct = set(labels)
    except TypeError as error:
        raise ValueError(f"Unknown label type: y must hold numbers or text, not collections ({error}).") from None
    for label in distinct:
        if label is None or type(label).__name__ == "NAType" or label != label:
            raise _missing(next(i for i, other in enumerate(labels) if other is label), label)
    try:
        ordered = sorted(distinct)
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in distinct}))
        raise ValueError(f"Unknown label type: y mixes {kinds}. Convert the labels to one type.") from None
    if isinstance(ordered[0], int | float | np.number | np.bool_):
        return encode(np.array(labels))
    position = {label: float(number) for number, label in enumerate(ordered)}
    return np.array(ordered, object), np.fromiter(map(position.__getitem__, labels), np.float64, y.size)


def _missing(at: int, label: Any) -> ValueError:
    return ValueError(f"y contains a missing label ({label}, like NaN) at position {at}. Drop that row.")


def positions(y: Labels, classes: Labels) -> Floats:
    """Each label's number among known classes."""
    seen, codes = encode(y)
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


def with_class_weights(weights: Floats, class_weight: Any, classes: Labels, codes: Floats) -> Floats:
    """The rows' weights times their classes'."""
    if class_weight is None:
        return weights
    whole = codes.astype(np.intp)
    if isinstance(class_weight, str) and class_weight == "balanced":
        sums = np.bincount(whole, weights if weights.size else None, classes.size)
        factors = np.divide(sums.sum() / np.count_nonzero(sums), sums, out=np.zeros(sums.size), where=sums > 0)
    elif isinstance(class_weight, Mapping):
        known = set(names := classes.tolist())
        # A fold may lack a class, so a stray key is an error only if some class went without.
        if (strays := [key for key in class_weight if key not in known]) and any(n not in class_weight for n in names):
            raise ValueError(f"class_weight names {strays}, which y does not hold. Its classes are {names}.")
        factors = np.array([numbers.positive_number(class_weight.get(n, 1), "class_weight", zero=True) for n in names])
    else:
        raise ValueError(f"class_weight must be None, 'balanced' or a dict of weights by class, not {class_weight!r}.")
    combined = factors[whole] * weights if weights.size else factors[whole]
    return numbers.row_weights(combined, "class_weight times sample_weight", codes.size)
