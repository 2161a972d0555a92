"""A ridge or unpenalised fit that predicts as well as any could, even where the classes are separated."""

from dataclasses import replace
from functools import partial

from fastlr._data import Data, measures
from fastlr._kernels import Floats
from fastlr._solvers import choose
from fastlr._solvers.estimate import for_outputs
from fastlr._solvers.objective import Settings, Solution
from fastlr._solvers.shifts import shifted


def solve(data: Data, ridge: Floats, settings: Settings, start: Floats | None = None) -> Solution:
    """As `choose.solve`, with finite parameters that stand for the limit of a separated fit."""
    return choose.solve(data, ridge, settings._replace(finish=_finish), start)


def _finish(data: Data, solution: Solution) -> None:
    """Fit the rows that remain in doubt, and go along the separating direction until the others are certain."""
    from fastlr._solvers import limit  # it imports SciPy's LAPACK, which a small fit should not wait for

    estimate, _ = limit.follow(data, replace(solution).unshift(data.shift))
    assert estimate.direction is not None
    theta, direction = shifted(estimate.theta, data.shift), shifted(estimate.direction, data.shift)
    powers = data.sum_blocks(
        partial(measures.distances, theta=theta, direction=direction, tolerance=estimate.tolerance)
    )
    theta = for_outputs(theta + powers ** (1 / 16) * direction)
    solution.theta = data.family.centred(theta)
    solution.history.append(data.evaluate(theta).loss)
