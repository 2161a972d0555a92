"""Data that is cheap to copy into the form that the kernels read fastest, for a solver that will take many passes."""

import numpy as np

from fastlr._data import Curvature, Data, Evaluation
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._kernels import ABSENT, Floats, aligned
from fastlr._kernels.parts import SHARED_WORK, team_for
from fastlr._kernels.small import means
from fastlr._machine.lanes import STRIDE
from fastlr._machine.threads import team
from fastlr._models.families import BINARY

_FEW_ELEMENTS = 2**17
_MOST_ELEMENTS = 2**22  # 32 MB
_MOST_WIDTH = 160
_NO_HESSIAN = np.empty((0, 0))


def centred_for(passes: int, data: Data) -> Data:
    """`data.centred()`, on a copy of X in Fortran order if about so many passes repay one."""
    if not isinstance(data, LocalData) or data.shift is not None:
        return data.centred()
    design, elements = data.design, data.n_rows * data.n_columns
    dense_enough = design.stored > elements / 10 or data.width < 32
    if not (dense_enough and elements <= (_MOST_ELEMENTS if passes >= 20 else _FEW_ELEMENTS)):
        return data.centred()
    if elements <= _FEW_ELEMENTS or design.matrix is not design.X:
        X = design.X.toarray(order="F") if design.sparse else design.X
        data = data.on(Design(np.asfortranarray(X, np.float64)))
    return quickened(data.centred())


def quickened(data: Data) -> Data:
    """The same data with less Python in each pass, if it is dense and small enough for that to show."""
    if not (isinstance(data, LocalData) and isinstance(data.design.matrix, np.ndarray) and data.family == BINARY):
        return data
    return _Quick(data) if data.width < _MOST_WIDTH and data.cost(Curvature.FULL) < SHARED_WORK else data


class _Quick(LocalData):
    """A pass is one call on work arrays that it keeps, so only one thread may use it."""

    def __init__(self, data: LocalData) -> None:
        super().__init__(data.design, data.y, data.weights, data.offset, intercept=data.intercept, shift=data.shift)
        self.totals = data.totals
        self._work, width = data.cost(Curvature.FULL), data.width
        self._room = team_for(self._work, width * width, width * STRIDE // 8)[2]
        self._rows = (self.design.matrix, np.zeros(width) if data.shift is None else data.shift)
        self._space = np.empty(data.n_rows), aligned(len(self._room), width, STRIDE)

    def evaluate(
        self,
        theta: Floats,
        step: Floats | None = None,
        curvature: Curvature = Curvature.NONE,
        *,
        every: int = 1,
        basis: Floats | None = None,
        with_gradient: bool = True,
    ) -> Evaluation:
        if curvature not in (Curvature.NONE, Curvature.FULL) or every > 1 or basis is not None:
            return super().evaluate(theta, step, curvature, every=every, basis=basis, with_gradient=with_gradient)
        gradient = np.zeros(theta.shape)
        hessian = _NO_HESSIAN if curvature is Curvature.NONE else np.zeros((self.width, self.width))
        vectors = (self.y, self.weights, self.offset), (theta[0], ABSENT if step is None else step[0])
        loss, movement, setback = means.sums(
            team(self._room, self._work), *self._rows, *vectors, gradient[0], *self._space, hessian
        )
        return Evaluation(loss, gradient, movement, setback, hessian)
