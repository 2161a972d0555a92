"""The mean loss of `(theta, X, y)`, its derivatives and its descent. `functional.py` describes the arguments."""

import math
from typing import Any, NoReturn

import numpy as np

from fastlr._data import Curvature, Evaluation, NotFiniteError
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import ROW_WORK
from fastlr._data.local.forms import FrameColumns, SparseColumns
from fastlr._data.local.gradients import by_columns
from fastlr._inputs import caller, matrices, numbers
from fastlr._kernels import ABSENT, Floats, aligned
from fastlr._kernels.parts import SHARED_WORK, team_if_any
from fastlr._kernels.small import means
from fastlr._machine.board import PARTS
from fastlr._machine.lanes import STRIDE
from fastlr._results import messages
from fastlr._solvers.descent import descend
from fastlr.exceptions import ConvergenceWarning

_F64, _F32 = np.dtype(np.float64), np.dtype(np.float32)
_MOST_STEPS = 10**9  # their costs take 8 GB
_MOST_HESSIAN_COLUMNS = 20_000  # 3.2 GB


def loss_and_gradient(theta: Any, X: Any, y: Any, weights: Any, l2: Any, with_gradient: bool) -> tuple[float, Floats]:
    """The gradient is empty unless it is asked for."""
    if _is_small_and_clean(theta, X, y, weights):
        given = ABSENT if weights is None else weights
        if found := _direct_loss(X, X.size + ROW_WORK * y.size, y, given, theta, with_gradient):
            return _penalised(*found, theta, _penalty(l2, theta.size)) if type(l2) is not float or l2 else found
    point, data, penalty = _checked(theta, X, y, weights, l2)
    design, found = data.design, None
    by_rows = not isinstance(design, FrameColumns | SparseColumns)
    if by_rows and design.matrix is not None and design.work < SHARED_WORK:
        found = _direct_loss(design.matrix, design.work, data.y, data.weights, point[0], with_gradient)
    if not found:
        evaluate = by_columns if isinstance(design, SparseColumns) else LocalData.evaluate
        mean = _mean(X, data, point, evaluate(data, point, with_gradient=with_gradient))
        found = mean.loss, mean.gradient.ravel()
    return _penalised(*found, point[0], penalty)


def hessian(theta: Any, X: Any, y: Any, weights: Any, l2: Any) -> Floats:
    if (result := _direct_hessian(theta, X, y, weights)) is not None:
        return result if type(l2) is float and l2 == 0.0 else _with_diagonal(result, _penalty(l2, len(result)))
    point, data, penalty = _checked(theta, X, y, weights, l2)
    if data.width > _MOST_HESSIAN_COLUMNS:
        raise ValueError(f"X has {data.width:,} columns, over the Hessian's limit of 20,000. Use the gradient alone.")
    converted = None if data.design.sparse else data.design.matrix
    if (result := _direct_hessian(point[0], converted, data.y, data.weights if data.weights.size else None)) is None:
        with np.errstate(all="ignore"):
            result = _mean(X, data, point, data.evaluate(point, None, Curvature.FULL)).hessian
    return _with_diagonal(result, penalty)


def gradient_descent(
    theta: Any, X: Any, y: Any, steps: Any, learning_rate: Any, weights: Any, l2: Any, tol: Any
) -> tuple[Floats, Floats]:
    steps, tol = numbers.whole_number(steps, "steps"), numbers.positive_number(tol, "tol", zero=True)
    if steps > _MOST_STEPS:
        raise ValueError(f"steps is {steps:,}, but the cost history holds at most {_MOST_STEPS:,}. Take fewer.")
    if learning_rate is not None:
        numbers.positive_number(learning_rate, "learning_rate")
    start, data, penalty = _checked(theta, X, y, weights, l2)
    try:
        run = descend(data, start, np.full(start.shape, penalty), steps, learning_rate, tol, with_gradient=False)
    except NotFiniteError:
        _raise_not_finite(X, data)
    if complaint := messages.descent_complaint(run):
        caller.warn(complaint, ConvergenceWarning)
    return run.theta[0], run.costs[1:]


def _is_small_and_clean(theta: Any, X: Any, y: Any, weights: Any) -> bool:
    """Optimisers make thousands of calls on such arrays, where the general checks would take much of the time."""
    return (
        type(X) is type(y) is type(theta) is np.ndarray
        and y.dtype is theta.dtype is _F64
        and (X.dtype is _F64 or X.dtype is _F32)
        and y.shape + theta.shape == X.shape
        and y.strides == theta.strides == (8,)
        and 0 < X.size < SHARED_WORK - ROW_WORK * y.size
        and X.flags.forc
        and (weights is None or _is_small_and_clean(theta, X, weights, None))
    )


def _direct_loss(
    X: Any, work: int, y: Any, weights: Any, theta: Any, with_gradient: bool
) -> tuple[float, Floats] | None:
    """The loss and gradient from one call of a kernel, or None if the values need the general route or an error."""
    slopes = np.zeros(theta.size) if with_gradient else ABSENT
    loss = means.loss_and_gradient(team_if_any(X, work, theta.size), X, y, weights, theta, slopes)
    return (loss, slopes) if loss < math.inf else None


def _direct_hessian(theta: Any, X: Any, y: Any, weights: Any) -> Floats | None:
    """The Hessian from one call of a kernel, or None if the arguments need the general route or an error."""
    if not (_is_small_and_clean(theta, X, y, weights) and (work := X.size * (theta.size + 24) // 15) < SHARED_WORK):
        return None
    n, p = X.shape
    team, result = team_if_any(X, work + ROW_WORK * n, p * p + p * STRIDE // 8), np.zeros((p, p))
    space = np.empty(n), aligned(len(team[PARTS]), p, STRIDE) if team else np.empty((1, p, STRIDE))
    loss = means.loss_and_hessian(team, X, y, ABSENT if weights is None else weights, theta, *space, result)
    return result if loss < math.inf else None


def _mean(X: Any, data: LocalData, theta: Floats, found: Evaluation) -> Evaluation:
    """The means over the rows, from the sums that were `found`."""
    total = float(data.weights.sum()) if data.weights.size else data.n_rows
    if not _is_finite(found):  # a sum can overflow where the mean does not
        shares = data.row_weights() / total
        curvature = Curvature.FULL if found.hessian.size else Curvature.NONE
        found, total = LocalData(data.design, data.y, shares).evaluate(theta, None, curvature), 1
        if not _is_finite(found):
            _raise_not_finite(X, data)
    return Evaluation(found.loss / total, found.gradient / total, hessian=found.hessian / total)


def _raise_not_finite(X: Any, data: LocalData) -> NoReturn:
    """A pass makes the loss NaN for a label out of range, as it does for a NaN in X."""
    numbers.require_within(data.y, "y", 1, "Labels must be in [0, 1]: recode them.")
    messages.raise_not_finite(data, matrices.column_names(X))


def _is_finite(found: Evaluation) -> bool:
    derivatives = found.hessian if found.hessian.size else found.gradient
    return math.isfinite(found.loss) and bool(np.isfinite(derivatives).all())


def _with_diagonal(matrix: Floats, l2: Floats | float) -> Floats:
    matrix.flat[:: len(matrix) + 1] += l2
    return matrix


def _penalised(loss: float, slopes: Floats, theta: Floats, l2: Floats | float) -> tuple[float, Floats]:
    if type(l2) is float and not l2:
        return loss, slopes
    pull = l2 * theta
    return loss + float(pull @ theta) / 2, slopes + pull if slopes.size else slopes


def _checked(theta: Any, X: Any, y: Any, weights: Any, l2: Any) -> tuple[Floats, LocalData, Floats | float]:
    design = matrices.design(X)
    theta = numbers.require_finite(numbers.vector(theta, "theta", design.p, "column of X"), "theta")
    y = numbers.vector(y, "y", design.n)
    return theta[None], LocalData(design, y, numbers.row_weights(weights, "weights", design.n)), _penalty(l2, design.p)


def _penalty(l2: Any, columns: int) -> Floats | float:
    if type(l2) is float or np.ndim(l2) == 0:
        return numbers.positive_number(l2[()] if isinstance(l2, np.ndarray) else l2, "l2", zero=True)
    l2 = numbers.vector(l2, "l2", columns, "coefficient")
    return numbers.require_within(l2, "l2", math.inf, "A penalty cannot be negative: use 0 for none.")
