"""The columns to name when the classes are separated."""

import numpy as np

from fastlr._data import Data, measures
from fastlr._kernels import Floats
from fastlr._solvers import diagnose, newton
from fastlr._solvers.objective import Objective, Settings

_MOST_SUFFICIENT = 5


def columns(objective: Objective, direction: Floats) -> list[int]:
    """The columns of a separating direction. Complete separation uses them all, so look for a few that suffice."""
    used, even = diagnose.SeparationTest(objective).columns(direction), _evened(objective.data, objective.ridge)
    return fewest(even.data, used) if _is_complete(even, 4 * direction) else sorted(used)


def fewest(data: Data, used: list[int]) -> list[int]:
    """The first few of the columns, if they separate every row as all of them do."""
    for count in range(1, min(len(used), _MOST_SUFFICIENT + 1)):
        part = data.subset(np.array(used[:count]))
        fewer = _evened(part, np.zeros(part.width))
        if _is_complete(fewer, newton.minimise(fewer, fewer.null(), Settings(max_iter=100)).theta):
            return sorted(used[:count])
    return sorted(used)


def _evened(data: Data, ridge: Floats) -> Objective:
    objective = Objective(data, ridge)
    return objective if objective.even else Objective(data.reweighted(measures.evened), ridge)


def _is_complete(objective: Objective, theta: Floats) -> bool:
    return objective.at(theta).value < 1e-6 * objective.mean_weight
