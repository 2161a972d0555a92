"""Small dense two-class data, on which a pass with its Hessian is one call of a kernel."""

from typing import Any

import numpy as np

from fastlr._data import Curvature, Evaluation
from fastlr._data.local.data import LocalData
from fastlr._kernels import ABSENT, Floats, aligned
from fastlr._kernels.parts import team_for
from fastlr._kernels.small import means
from fastlr._machine.board import PARTS
from fastlr._machine.lanes import STRIDE
from fastlr._machine.threads import team

_NO_HESSIAN = np.empty((0, 0))


class OneCallData(LocalData):
    """`LocalData` that keeps the work arrays of its passes, so only one thread may use it."""

    def __init__(self, data: LocalData) -> None:
        super().__init__(data.design, data.y, data.weights, data.offset, intercept=data.intercept, shift=data.shift)
        self.totals = data.totals
        self._work, width = data.cost(Curvature.FULL), data.width
        self._parts = team_for(self._work, width * width, width * STRIDE // 8)[PARTS]
        self._rows = (self.design.matrix, self.kernel_shift)
        self._space = np.empty(data.n_rows), aligned(len(self._parts), width, STRIDE)

    def evaluate(
        self,
        theta: Floats,
        step: Floats | None = None,
        curvature: Curvature = Curvature.NONE,
        *,
        every: int = 1,
        basis: Floats | None = None,
        **options: Any,
    ) -> Evaluation:
        if curvature not in (Curvature.NONE, Curvature.FULL) or every > 1 or basis is not None or options:
            return super().evaluate(theta, step, curvature, every=every, basis=basis, **options)
        gradient = np.zeros(theta.shape)
        hessian = _NO_HESSIAN if curvature is Curvature.NONE else np.zeros((self.width, self.width))
        vectors = (self.y, self.weights, self.offset), (theta[0], ABSENT if step is None else step[0])
        loss, movement, setback = means.sums(
            team(self._parts, self._work), *self._rows, *vectors, gradient[0], *self._space, hessian
        )
        return Evaluation(loss, gradient, movement, setback, hessian)
