"""An unpenalised or Firth fit with its covariance, in the terms that inference uses."""

from dataclasses import dataclass, field

import numpy as np

from fastlr._data import Data, stacked_triangle
from fastlr._data.measures import with_first
from fastlr._kernels import Floats
from fastlr._machine.threads import serial_blas
from fastlr._solvers.choose import solve
from fastlr._solvers.objective import Settings, Solution

PRECISE = Settings(tol=1e-10, precise=True)


@dataclass
class Estimate:
    """Parameters are contrasts for X as given: a row for each class after the first, with the intercept last."""

    theta: Floats  # finite: zero for a collinear column, and arbitrary along what separation leaves open
    root: Floats  # of full column rank; `root @ root.T` is the inverse information of the flattened parameters
    loss: float
    converged: bool = True
    dependent: dict[int, list[int]] = field(default_factory=dict)  # as in `Solution`
    penalty: float | None = None  # Firth's
    # Under separation the estimate is the limit of `theta + t * direction`, and the rest describes that limit.
    direction: Floats | None = None
    tolerance: float = 0.0  # a margin that `direction` moves by less than this stays where it is
    unbounded: list[int] = field(default_factory=list)  # the flattened parameters that the limit leaves open
    blamed: list[int] = field(default_factory=list)  # the columns that separate
    separated: int = 0  # the rows whose label is predicted with certainty

    @property
    def rank(self) -> int:
        """The number of parameters, less the collinear ones."""
        return self.theta.size - len(self.theta) * len(self.dependent)


def maximum_likelihood(data: Data) -> tuple[Estimate, Data]:
    """The estimate, and the rows that its finite part rests on: all of them, unless some are separated."""
    solution = solve(data, np.zeros(data.width), PRECISE)
    if solution.separation is None:
        return from_solution(solution, data), data
    from fastlr._solvers import limit  # it imports SciPy's LAPACK

    with serial_blas():
        return limit.follow(data.centred(), solution)


def from_solution(solution: Solution, data: Data) -> Estimate:
    root = np.zeros((solution.theta.size, 0)) if solution.root is None else solution.root
    if data.outputs > 1:
        # The classes' parameters sum to zero, and contrasts take away the variance that fixing their sum was given.
        root = contrasts(root.reshape(data.outputs, data.width, -1)).reshape((data.outputs - 1) * data.width, -1)
        kept = root.any(axis=1)
        square = stacked_triangle([root[kept].T]).T
        root = np.zeros((len(root), len(square)))
        root[kept] = square
    loss = solution.history[-1] if solution.history else data.evaluate(solution.theta).loss
    return Estimate(contrasts(solution.theta), root, loss, solution.converged, solution.dependent)


def contrasts(parameters: Floats) -> Floats:
    """From a row for each of the data's outputs."""
    return parameters if len(parameters) == 1 else parameters[1:] - parameters[0]


def for_outputs(parameters: Floats) -> Floats:
    """From contrasts."""
    return parameters if len(parameters) == 1 else with_first(parameters)
