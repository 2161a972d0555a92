"""The last resort where rounding has kept Newton's method from showing whether there is an optimum.

That happens when many rows are all but certain, and some but not all of them are separated. The sparse route's test
looks at no probabilities, so it can still tell.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._solvers import newton, plan
from fastlr._solvers.coordinates import Coordinates, coordinates_for
from fastlr._solvers.objective import Objective, Settings, Solution
from fastlr._solvers.shifts import shifted, undone
from fastlr._solvers.unpenalised import route as unpenalised


def settled(
    objective: Objective,
    solution: Solution,
    settings: Settings,
    coordinates: Callable[[Objective], Coordinates] = coordinates_for,
) -> Solution:
    """The same solution, unless it stopped in doubt and the doubt can be removed. Both are for the shifted columns."""
    data, settings = objective.data, settings.after(solution)
    if solution.converged or solution.separation is not None or objective.penalised or settings.max_iter <= 0:
        return solution
    if not (isinstance(data, LocalData) and plan.can_diagnose(data)):
        return solution
    copy = Objective(data.on(Design(sparse.csr_array(data.design.X, dtype=np.float64))).centred(), objective.ridge)
    if unpenalised.has_optimum(copy):
        return newton.to_optimum(objective, coordinates(objective), solution.theta, settings).after(solution)
    found = unpenalised.minimise(copy, shifted(shifted(solution.theta, undone(data.shift)), copy.data.shift), settings)
    return found.unshift(copy.data.shift).unshift(undone(data.shift)).after(solution) if found else solution
