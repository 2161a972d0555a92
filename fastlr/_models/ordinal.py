"""The proportional-odds likelihood."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels import Floats, Vectors, ordinal
from fastlr._models.families import BINARY, Family, Rows, Teams

MOST_DENSE_LEVELS = 200  # with more, the covariance of every pair of thresholds would cost more than the fit


@dataclass(frozen=True)
class Ordinal(Family):
    """One margin, and in place of the intercept a *cut* for each level but the last. `y` is each row's level's number.

    A cut is minus a threshold: with the margin, it gives the log-odds of being above that level. X must be row-major
    float64, and the data must have an intercept.
    """

    classes: int
    kind, newton_only = "ordinal", True
    outputs, redundant, most_curvature = 1, False, 0.5
    estimated = slice(None)

    @cached_property
    def intercepts(self) -> int:  # type: ignore[override]
        return self.classes - 1

    @property
    def many_levels(self) -> bool:
        """Whether the covariance holds only for the slopes and neighbouring cuts."""
        return self.classes > MOST_DENSE_LEVELS

    def null_intercepts(self, class_weights: Floats, offset: Floats) -> Floats:
        below, above = class_weights[:-1].cumsum(), class_weights[:0:-1].cumsum()[::-1]
        return np.asarray(np.log(above / below) - offset[0] / (below[0] + above[0]))

    def sweep(self, teams: Teams, rows: Rows, model: Vectors, out: Vectors) -> tuple[float, float, float]:
        """In place of probabilities, it adds to the border of the Hessian."""
        X, shift, start, vectors = rows
        sums = np.empty(ordinal.sums_shape(self.classes, X.shape[1]))
        assert shift is not None  # dense X has zeros for none
        flat = (model[0][0], model[1][0]), (out[0][0], out[1][0], out[2])
        return ordinal.evaluate(teams(sums.size, 0), X, shift, start, vectors, *flat, sums)

    def level_probabilities(self, log_odds: Floats) -> Floats:
        """The probability of each level, from the log-odds of being above each. Both have a column for each row."""
        below, above = BINARY.class_probabilities(log_odds).reshape(2, *log_odds.shape)
        within = np.abs(np.expm1(np.minimum(np.diff(log_odds, axis=0), 0)))
        return np.concatenate([below[:1], above[:-1] * below[1:] * within, above[-1:]])

    def margins_and_cuts(self, theta: Floats, columns: Floats, offset: Floats) -> tuple[Floats, Floats]:
        """The rows' margins, for a block's `columns` and `offset`, and the cuts among the flat parameters."""
        return theta[: -self.intercepts] @ columns[:-1] + offset[0], theta[-self.intercepts :]

    def sides(self, y: Floats, margins: Floats, cuts: Floats) -> tuple[NDArray[np.intp], Floats, Floats]:
        """The cuts below and above each row, the loss's derivatives by them, and their two-class curvatures."""
        levels = y.astype(np.intp)
        places, exists = np.array([levels - 1, levels]).clip(0, cuts.size - 1), np.array([y > 0, y < cuts.size])
        below, above = BINARY.class_probabilities(margins + cuts[places]).reshape(2, 2, -1) * exists
        with np.errstate(all="ignore"):
            pull = np.concatenate([[0], 1 / np.expm1(-np.diff(cuts)), [0]])[levels]
        return places, np.array([-below[0] - pull, above[1] + pull]), below * above
