"""The likelihood of each group's labels, given its number of cases."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels import ABSENT, Floats, Vectors, conditional
from fastlr._machine.lanes import WIDTH
from fastlr._models.families import Binary, Rows, Teams

_NO_PRODUCTS = np.empty((0, 0))


@dataclass(frozen=True)
class Conditional(Binary):
    """Two classes, with no intercept. It is given whole groups, in the form that `_kernels.conditional` describes."""

    kind, grouped, newton_only = "conditional", True, True

    def starts(self, y: Floats) -> NDArray[np.intp]:
        """The first row of each group, which is a case that follows a control."""
        return np.append(0, np.flatnonzero(y[1:] > y[:-1]) + 1)

    def sweep(self, teams: Teams, rows: Rows, model: Vectors, out: Vectors) -> tuple[float, float, float]:
        """In place of probabilities, it fills the products whose product with X is the Hessian."""
        return _run(rows, (model[0][0], model[1][0]), (out[0][0], out[1][0], out[2]))[0]

    def misses(self, rows: Rows, theta: Floats) -> Floats:
        """Each row's probability of the label that it does not have."""
        return _run(rows, (theta[0], ABSENT), (ABSENT, ABSENT, _NO_PRODUCTS))[1][conditional.MISSES, :-WIDTH]

    def leads(self, y: Floats, margins: Floats) -> Floats:
        """A case leads its group's highest control, and a control trails its lowest case."""
        starts, margin = self.starts(y), margins[0]
        sizes = np.diff(starts, append=y.size)
        lowest = np.minimum.reduceat(np.where(y > 0, margin, np.inf), starts).repeat(sizes)
        highest = np.maximum.reduceat(np.where(y > 0, -np.inf, margin), starts).repeat(sizes)
        return np.where(y > 0, margin - highest, lowest - margin) * self.class_shares(1 - y)


CONDITIONAL = Conditional()


def _run(rows: Rows, model: Vectors, out: Vectors) -> tuple[tuple[float, float, float], Floats]:
    X, _, start, vectors = rows
    n, p = vectors[0].size, X.shape[1]
    work, sums = np.empty((5, n + WIDTH)), np.empty((2 * WIDTH, p + -p % WIDTH))
    return conditional.evaluate(X[start : start + n], vectors, model, out, work, sums), work
