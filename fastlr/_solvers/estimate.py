"""An unpenalised or Firth fit with its covariance, which is what inference starts from."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from fastlr._data import Data, Indices, stacked_triangle
from fastlr._kernels import Floats
from fastlr._models.families import BINARY, Family
from fastlr._solvers.objective import Settings, Solution
from fastlr._solvers.shifts import shifted, shifted_root

PRECISE = Settings(tol=1e-10, precise=True)


class LargeLimitError(ArithmeticError):
    """A fit is separated, and too large to take to its limit. It holds the columns to blame, and the fit's size."""


@dataclass
class Estimate:
    """Parameters have the solvers' shape, `(outputs, width)`. Under softmax the first class's are pinned at zero.

    Where parameters are numbered, as they are by the rows of `root`, it is in flattened order, with the pinned ones.
    """

    family: Family
    theta: Floats  # finite: zero for a collinear column, and arbitrary along what separation leaves open
    root: Floats  # of full column rank; `root @ root.T` is the inverse information
    loss: float
    converged: bool = True
    dependent: dict[int, list[int]] = field(default_factory=dict)  # each collinear column, and those that it repeats
    penalty: float | None = None  # the value of Firth's penalty, if the fit has it
    # Under separation the estimate is the limit of `theta + t * direction`, and the rest describes that limit.
    direction: Floats | None = None
    tolerance: float = 0.0  # a margin that `direction` moves by less than this stays where it is
    unbounded: list[int] = field(default_factory=list)  # the parameters that the limit leaves open
    blamed: list[int] = field(default_factory=list)  # the columns that separate
    separated: int = 0  # the number of rows whose label is predicted with certainty
    absorbed: int = 0  # the parameters that are not in `theta`: fixed effects that are not redundant, or variances

    @property
    def rank(self) -> int:
        """The number of parameters that are neither pinned nor collinear."""
        outputs, width = self.theta[self.family.estimated].shape
        return outputs * (width - len(self.dependent)) + self.absorbed

    @property
    def finite(self) -> list[int]:
        """The numbers of the parameters that have a finite estimate."""
        estimated = estimated_parameters(self.family, self.theta.shape[1], self.dependent)
        return sorted(set(estimated.tolist()).difference(self.unbounded))

    @property
    def unbounded_columns(self) -> list[int]:
        """The columns, with the intercept's as the last, in which some output's parameter is `unbounded`."""
        return sorted({parameter % self.theta.shape[1] for parameter in self.unbounded})

    def finite_only(self, values: Floats) -> Floats:
        """Put NaN, in place, in the values of the parameters that are collinear or infinite."""
        if self.unbounded:
            values[self.unbounded] = np.nan
        for column in self.dependent:
            values[column :: self.theta.shape[1]] = np.nan
        return values

    def limiting_values(self) -> Floats:
        """The flattened parameters, with NaN where they are collinear and infinity where they are unbounded."""
        values = self.finite_only(self.theta.flatten())
        if self.direction is not None:
            values[self.unbounded] = np.where(self.direction.ravel()[self.unbounded] < 0, -np.inf, np.inf)
        return values

    def shifted(self, shift: Floats | None) -> "Estimate":
        """The same fit for the columns `X - shift`."""
        direction = None if self.direction is None else shifted(self.direction, shift)
        root = shifted_root(self.root, shift, len(self.theta))
        return replace(self, theta=shifted(self.theta, shift), root=root, direction=direction)

    def at_cut(self, k: int | None, p: int) -> "Estimate":
        """Two classes, with an ordinal fit's p slopes and its cut k, or else zero, as the intercept. It has no root."""

        def own(values: Floats) -> Floats:
            return np.append(values[0, :p], 0.0 if k is None else values[0, p + k])[None]

        direction = None if self.direction is None else own(self.direction)
        return replace(self, family=BINARY, theta=own(self.theta), root=np.zeros((p + 1, 0)), direction=direction)


def estimated_parameters(family: Family, width: int, left_out: Iterable[int] = ()) -> Indices:
    """The numbers of the parameters that are not pinned, and do not belong to the columns that are left out."""
    numbers = np.arange(family.outputs * width).reshape(family.outputs, width)[family.estimated]
    return (np.delete(numbers, columns, axis=1) if (columns := list(left_out)) else numbers).ravel()


def from_solution(solution: Solution, data: Data) -> Estimate:
    """The estimate for a precise solution that is not separated."""
    family = data.family
    root = np.zeros((solution.theta.size, 0)) if solution.root is None else solution.root
    if family.redundant:
        # The solver gave some variance to the sum of the classes' parameters. Pinning takes it away, and some rank too.
        root = family.pinned(root.reshape(data.outputs, data.width, -1)).reshape(root.shape)
        kept = root.any(axis=1)
        square = stacked_triangle([root[kept].T]).T
        root = np.zeros((len(root), len(square)))
        root[kept] = square
    loss = solution.history[-1] if solution.history else data.evaluate(solution.theta).loss
    return Estimate(family, family.pinned(solution.theta), root, loss, solution.converged, solution.dependent)
