"""Fixed-step gradient descent on the penalised mean loss."""

from typing import NamedTuple

import numpy as np

from fastlr._data import Data
from fastlr._data.local import LocalData
from fastlr._kernels import Floats, descent

_SLICE_WORK = 5e7  # a few hundredths of a second, after which Python can answer Ctrl-C
_FUSED_WORK = 800_000  # above this a pass goes to the threads
_NARROW = 16  # with fewer columns than this, the lanes are better spent on rows
_EIGENVALUE_WIDTH = 2000


class Descent(NamedTuple):
    theta: Floats
    costs: Floats  # at the start, and after each update
    gradient: Floats  # at the end

    @property
    def rose(self) -> bool:
        """Whether the cost ever grew by more than rounding, which a safe rate never lets it do."""
        return not (self.costs[1:] <= self.costs[:-1] * (1 + 1e-9)).all()


def descend(data: Data, theta: Floats, l2: Floats, steps: int, rate: float, tol: float) -> Descent:
    """Take up to `steps` steps, stopping once no slope is as steep as `tol` or the cost is not finite."""
    theta, costs = theta.copy(), np.empty(steps + 1)
    flat, gradient = theta.reshape(-1), np.zeros(theta.size)
    state = (flat, gradient, l2.reshape(-1), 1 / data.totals.weight, rate, tol, costs)
    if isinstance(data, LocalData) and data.outputs == 1 and data.design.work < _FUSED_WORK:
        design = data.design
        X = design.matrix if design.sparse else np.asarray(design.X, np.float64, "F" if design.p < _NARROW else "C")
        length = int(_SLICE_WORK / (design.work + 20 * data.width + 500))
        for first in range(0, steps + 1, length + 1):
            last = min(first + length + 1, steps + 1)
            if (end := descent.descend(X, data.y, data.weights, data.offset, *state, first, last)) < last:
                break
    else:
        for end in range(steps + 1):
            found = data.evaluate(theta)
            gradient[:] = found.gradient.ravel()
            if not descent.advance(found.loss, *state, end):
                break
    return Descent(theta, costs[: end + 1], gradient)


def safe_rate(data: Data, l2: Floats) -> float:
    """One over the most that the cost can curve anywhere. At this rate every step lowers it."""
    if data.width <= _EIGENVALUE_WIDTH:
        gram = data.gram()
        largest = np.linalg.eigvalsh(gram)[-1] if np.isfinite(gram).all() else np.inf
    else:
        largest = data.moments()[1].sum()
    steepest = largest / data.totals.weight / (4 if data.outputs == 1 else 2) + l2.max()
    return float(1 / steepest) if steepest > 0 else 1.0
