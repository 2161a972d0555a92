"""Where L-BFGS's passes come from. They are rough where that is faster, for as long as it does no harm."""

import numpy as np

from fastlr._data.local.data import LocalData
from fastlr._data.local.rough import RoughData
from fastlr._kernels import Floats
from fastlr._solvers import plan
from fastlr._solvers.copies import with_rough_hessians
from fastlr._solvers.factors import HEAVY
from fastlr._solvers.objective import Objective, Point, Solution

_ROUGH_PIVOT = 1e-4  # a smaller one could be the rounding of float32
_PROGRESS = 30  # by which steps may shrink between anchors. With more, a correction would outweigh the gradient.


class Passes:
    """The objective's passes, whose Hessians may be from float32 products, and which may read a rough copy of X.

    Values in the solution's history that came from that copy are mended at the next exact pass.
    """

    def __init__(self, objective: Objective, solution: Solution) -> None:
        self.objective, self.exact = objective, Objective(with_rough_hessians(objective.data), objective.ridge)
        self.solution, self.history = solution, solution.history
        self.may_copy = objective.penalised and plan.has_rough_passes(objective.data)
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
            self.rough, self.may_copy, pull = RoughData(data), False, ridge * point.theta
            self.rough.anchor(point.theta, point.value - float(np.vdot(pull, point.theta)) / 2, point.gradient - pull)
            self.anchor_steps, self.anchor_size = len(self.history), size
            self.solution.route += (plan.Route.ROUGH_PASSES,)

    def has_strayed(self, size: float, final: bool) -> bool:
        """Whether a step of this size should start from an exact pass, as one must that is meant to be `final`."""
        if self.rough and len(self.history) == self.anchor_steps:
            if size > self.anchor_size / 2:  # the copy no longer leads anywhere
                self.rough = None
            self.anchor_size = size
            return False
        return bool(self.rough) and (final or size * _PROGRESS < self.anchor_size)

    def corrected(self, point: Point, last: bool = False) -> Point:
        """The same point from an exact pass. It becomes the anchor, unless this is to be the `last` of the copy."""
        found = self.exact.data.evaluate(point.theta)
        if self.rough and not last:
            self.rough.anchor(point.theta, found.loss, found.gradient.copy())
        point = self.exact.penalising(point.theta, found)
        if self.rough:
            values = self.history[self.anchor_steps - 1 :]
            mended = np.interp(values[1:], [values[-1], values[0]], [point.value, values[0]])
            self.history[self.anchor_steps :] = [*mended[:-1].tolist(), point.value][: mended.size]
        self.rough, self.anchor_steps = None if last else self.rough, len(self.history)
        return point
