"""The way in: the system that suits an objective, kept for a path of fits on the same rows."""

from fastlr._data.local.data import LocalData
from fastlr._kernels import Floats
from fastlr._models.families import BINARY
from fastlr._solvers.new_rows import NewRows
from fastlr._solvers.objective import Objective, Settings, Solution
from fastlr._solvers.truncated import newton
from fastlr._solvers.truncated.dense_softmax import DenseSoftmax
from fastlr._solvers.truncated.sparse_softmax import SparseSoftmax
from fastlr._solvers.truncated.two_classes import TwoClasses


class TruncatedNewton:
    """For an objective whose every slope has a ridge. Only two classes may be on Dask. Raises `NotFiniteError`."""

    def __init__(self, objective: Objective) -> None:
        data, self.new_rows = objective.data, NewRows(objective.data)
        if data.family == BINARY:
            self.system: newton.System = TwoClasses(objective, data)
        else:
            assert isinstance(data, LocalData)
            self.system = (SparseSoftmax if data.design.sparse else DenseSoftmax)(objective, data)

    def minimise(self, ridge: Floats, theta: Floats, settings: Settings, near: bool = False) -> Solution:
        """Fit under a ridge that is the objective's or a multiple of it, and no weaker."""
        self.system.objective = Objective(self.system.objective.data, ridge)
        return newton.minimise(self.system, theta, settings, near, self.new_rows)
