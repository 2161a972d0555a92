"""The elastic-net penalty, with bounds."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastlr._kernels import Floats
from fastlr._kernels.penalised.penalty import L1, LOWER, RIDGE, UPPER


class Penalty:
    """`strength * sum(l1 * |theta| + ridge * theta**2 / 2)` for `lower <= theta <= upper`. Solvers give the strength.

    Each of the four has the parameters' shape, and only the bounds may differ between classes.
    """

    def __init__(self, terms: Floats, n_columns: int) -> None:
        self.terms, self.n_columns = np.ascontiguousarray(terms), n_columns
        self.table = self.terms.reshape(4, -1)
        self.l1, self.ridge, self.lower, self.upper = (self.terms[row] for row in (L1, RIDGE, LOWER, UPPER))

    @staticmethod
    def on(shape: tuple[int, int], n_columns: int, *values: ArrayLike) -> "Penalty":
        """Make one for parameters of this shape, from the slopes' `l1`, `ridge`, `lower` and `upper`."""
        terms = np.zeros((4, *shape))
        terms[LOWER], terms[UPPER] = -np.inf, np.inf
        for row, own in zip((L1, RIDGE, LOWER, UPPER), values, strict=True):
            terms[row, :, :n_columns] = own
        return Penalty(terms, n_columns)

    @cached_property
    def bounded(self) -> NDArray[np.bool_]:
        """For each column and the intercept, whether it has a bound."""
        return np.asarray(((self.lower > -np.inf) | (self.upper < np.inf)).any(axis=0))

    @cached_property
    def unpenalised(self) -> NDArray[np.bool_]:
        return np.asarray((self.l1[0] == 0) & (self.ridge[0] == 0))

    def positions(self, columns: NDArray[np.intp]) -> NDArray[np.intp]:
        """Where these columns and the intercept are, in a row of parameters."""
        return np.concatenate([columns, np.arange(self.n_columns, self.terms.shape[2])])

    def subset(self, columns: NDArray[np.intp]) -> "Penalty":
        return Penalty(self.terms.take(self.positions(columns), axis=2), columns.size)

    def pinned(self, which: NDArray[np.bool_], theta: Floats) -> "Penalty":
        """The same penalty with some columns held at their values in `theta`."""
        terms = self.terms.copy()
        terms[LOWER][:, which] = terms[UPPER][:, which] = theta[:, which]
        return Penalty(terms, self.n_columns)

    def bounds_alone(self) -> "Penalty":
        terms = self.terms.copy()
        terms[[L1, RIDGE]] = 0
        return Penalty(terms, self.n_columns)

    def clip(self, theta: Floats) -> Floats:
        return np.minimum(np.maximum(theta, self.lower), self.upper)

    def thresholds(self, gradient: Floats) -> Floats:
        """For each column that is at zero, the strength below which the loss's `gradient` would move it."""
        rising, falling = self._reciprocals
        pulls = np.maximum(gradient * rising, gradient * falling) if self.bounded.any() else np.abs(gradient * falling)
        return pulls.max(axis=-2)[..., : self.n_columns]

    @cached_property
    def _reciprocals(self) -> tuple[Floats, Floats]:
        inverse = np.divide(1, self.l1, out=np.zeros_like(self.l1), where=self.l1 > 0)
        return -inverse * (self.upper > 0), inverse * (self.lower < 0)
