"""Ridge and unpenalised fits that go on to their limit where the classes are separated."""

from dataclasses import replace
from functools import partial

from fastlr._data import Data, measures
from fastlr._kernels import Floats
from fastlr._machine.threads import serial_blas
from fastlr._solvers import choose
from fastlr._solvers.estimate import PRECISE, Estimate, from_solution
from fastlr._solvers.objective import Settings, Solution, no_ridge


def maximum_likelihood(data: Data) -> tuple[Estimate, Data]:
    """The estimate, and the rows that its finite part rests on: all of them, unless some are separated."""
    solution = choose.solve(data, no_ridge(data), PRECISE)
    if solution.separation is None:
        return from_solution(solution, data), data
    # They import SciPy's LAPACK, which a small fit should not wait for.
    from fastlr._solvers import limit, ordinal_limit

    with serial_blas():
        if data.family.kind == "ordinal":
            return ordinal_limit.follow(data.centred(), solution, maximum_likelihood), data
        return limit.follow(data.centred(), solution)


def solve(data: Data, ridge: Floats, settings: Settings, start: Floats | None = None) -> Solution:
    """As `choose.solve`, but a separated fit gets finite parameters that predict as its limit does."""
    return choose.solve(data, ridge, settings._replace(finish=_finish), start)


def _finish(data: Data, solution: Solution) -> None:
    """Fit the rows that remain in doubt, and go along the separating direction until the others are certain."""
    from fastlr._solvers import limit

    estimate = limit.follow(data, replace(solution).unshift(data.shift))[0].shifted(data.shift)
    theta, direction = estimate.theta, estimate.direction
    assert direction is not None
    measure = partial(measures.distances, theta=theta, direction=direction, tolerance=estimate.tolerance)
    theta = theta + data.sum_blocks(measure) ** (1 / 16) * direction
    solution.theta = data.family.centred(theta)
    solution.history.append(data.evaluate(theta).loss)
