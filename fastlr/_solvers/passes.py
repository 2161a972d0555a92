"""Where L-BFGS's passes come from. They are rough where that is faster, for as long as it does no harm."""

import numpy as np

from fastlr._data.local.data import LocalData
from fastlr._data.local.rough import RoughData
from fastlr._kernels import ABSENT, Floats
from fastlr._solvers import plan
from fastlr._solvers.copies import with_rough_hessians
from fastlr._solvers.factors import HEAVY
from fastlr._solvers.objective import Objective, Point, Solution

_ROUGH_PIVOT = 1e-4  # a smaller one could be the rounding of float32
_PROGRESS = 30  # by which steps may shrink between anchors. With more, a correction would outweigh the gradient.
_FALL = 4  # likewise for the objective. Near separation it falls on and on, and the errors stay as they were.


class Passes:
    """The objective's passes, whose Hessians may be from float32 products, and which may read a rough copy of X.

    Values in the solution's history that came from that copy are mended at the next exact pass.
    """

    anchor: Point  # from the last exact pass

    def __init__(self, objective: Objective, solution: Solution) -> None:
        self.objective, self.exact = objective, Objective(with_rough_hessians(objective.data), objective.ridge)
        self.solution, self.history = solution, solution.history
        self.may_copy = objective.penalised and plan.has_rough_passes(objective.data) and objective.suits_float32
        self.rough: RoughData | None = None
        self.anchor_steps, self.anchor_size = 0, np.inf  # the steps that led to the anchor, and the size of the next

    def at(self, theta: Floats, step: Floats | None, rung: plan.Rung) -> Point:
        data = self.rough or self.exact.data
        return self.exact.penalising(theta, data.evaluate(theta, step, rung.curvature, every=rung.every))

    def distrusts(self, point: Point, pivot: float) -> bool:
        """Whether a Hessian with this least pivot must be formed again, as all will then be, in float64."""
        if self.exact.data is self.objective.data or pivot >= _ROUGH_PIVOT:
            return False
        if self.rough:
            self.corrected(point, last=True)
        self.exact = self.objective
        return True

    def try_copy(self, point: Point, squares: Floats, size: float) -> None:
        """Turn to a rough copy, if the ridge outweighs what its errors add to the Hessian's diagonal `squares`."""
        data, ridge = self.exact.data, self.exact.ridge
        if self.may_copy and (squares < HEAVY * ridge)[: data.n_columns].all():
            assert isinstance(data, LocalData)
            self.rough, self.may_copy, self.anchor_size = RoughData(data), False, size
            self._anchor_at(point._replace(hessian=ABSENT))
            self.solution.route += (plan.Route.ROUGH_PASSES,)

    def _anchor_at(self, point: Point) -> None:
        assert self.rough
        self.anchor, self.anchor_steps, pull = point, len(self.history), self.exact.ridge * point.theta
        self.rough.anchor(point.theta, point.value - float(np.vdot(pull, point.theta)) / 2, point.gradient - pull)

    def has_strayed(self, point: Point, size: float, final: bool) -> bool:
        """Whether a step of this size should start from an exact pass, as one must that is meant to be `final`."""
        if not self.rough:
            return False
        if len(self.history) == self.anchor_steps:
            if size > self.anchor_size / 2:  # the copy no longer leads anywhere
                self.rough = None
            self.anchor_size = size
            return False
        return final or size * _PROGRESS < self.anchor_size or point.value * _FALL < self.anchor.value

    def corrected(self, point: Point, last: bool = False) -> Point:
        """The same point from an exact pass. It becomes the anchor, unless this is to be the `last` of the copy.

        If it is worse than the anchor, the steps since then are undone and the copy is dropped.
        """
        point = self.exact.at(point.theta)
        if not point.value <= self.anchor.value * (1 + 1e-9):
            del self.history[self.anchor_steps :]
            self.rough, self.solution.theta = None, self.anchor.theta
            return self.anchor
        values = self.history[self.anchor_steps - 1 :]
        mended = np.interp(values[1:], [values[-1], values[0]], [point.value, values[0]])
        self.history[self.anchor_steps :] = [*mended[:-1].tolist(), point.value][: mended.size]
        if 2 * point.value < self.anchor.value:  # that is progress, even if the steps have not shrunk
            self.anchor_size = np.inf
        if last:
            self.rough = None
        else:
            self._anchor_at(point)
        return point
