"""From an estimate's flattened parameters to the coefficients that a result reports."""

import numpy as np

from fastlr._kernels import Floats
from fastlr._solvers.estimate import Estimate, estimated_parameters


def arranged(estimate: Estimate, intercept: bool, values: Floats) -> Floats:
    """Values with a row for each parameter, in the shape of `coef`: the intercept first, and nothing that is pinned."""
    values = values.reshape(estimate.theta.shape + values.shape[1:])[estimate.family.estimated]
    if intercept:
        values = np.concatenate([values[:, -1:], values[:, :-1]], axis=1)
    return estimate.family.squeezed(values)


def finite(estimate: Estimate) -> list[int]:
    """The numbers of the parameters that have a finite estimate."""
    estimated = estimated_parameters(estimate.family, estimate.theta.shape[1], estimate.dependent)
    return sorted(set(estimated.tolist()).difference(estimate.unbounded))


def finite_only(estimate: Estimate, values: Floats) -> Floats:
    """Put NaN, in place, in the values of the parameters that are collinear or infinite."""
    if estimate.unbounded:
        values[estimate.unbounded] = np.nan
    for column in estimate.dependent:
        values[column :: estimate.theta.shape[1]] = np.nan
    return values


def limiting_values(estimate: Estimate) -> Floats:
    """The parameters, with NaN for those that are collinear and infinity for those that separation leaves open."""
    values = finite_only(estimate, estimate.theta.flatten())
    if estimate.direction is not None:
        values[estimate.unbounded] = np.where(estimate.direction.ravel()[estimate.unbounded] < 0, -np.inf, np.inf)
    return values
