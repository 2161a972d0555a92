"""A shift for each column, which keeps the digits of values far from zero. `columns` is X transposed."""

from fastlr._kernels import Floats
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import WIDTH, item, load, store

PROBES = 9


@inner
def _median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@inner
def centre_columns(columns: Floats, weights: Floats, shift: Floats) -> None:
    """Subtract from each column a middling value of its own, and record it in `shift`.

    Unlike a mean, that ignores outliers, and leaves a constant column exactly zero. Some row must have weight.
    """
    p, n = columns.shape
    for j in range(p):
        first = second = third = low = middle = high = 0.0
        for probe in range(PROBES):  # the median of three medians of three
            i = probe * n // PROBES
            while weights.size and not item(weights, i) > 0.0:
                i = i + 1 if i + 1 < n else 0
            first, second, third = second, third, item(columns, j * n + i)
            if probe % 3 == 2:
                low, middle, high = middle, high, _median(first, second, third)
        shift[j] = _median(low, middle, high)
        for i in range(0, n, WIDTH):
            store(columns, j * n + i, n - i, load(columns, j * n + i, n - i) - item(shift, j))


centre = kernel(centre_columns)
