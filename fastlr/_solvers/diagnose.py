"""Why there is no single optimum: collinear columns, or separated classes."""

import math
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from fastlr._data import Data, Indices, relations, stacked_triangle
from fastlr._kernels import Floats, rules
from fastlr._solvers.objective import Objective, Point

_EPS = np.finfo(np.float64).eps
_NEGLIGIBLE = 1e-6  # a column with less than this share in a relation is not named
_MOST_REPEATS = 6
_MANY_COLUMNS = 100  # from here, taking them one at a time is slow


def dependent_columns(
    triangle: Floats, shift: Floats | None, intercept: bool, errors: Floats | None = None
) -> dict[int, list[int]]:
    """Each column that is a combination of earlier ones, with those. The intercept, stored last, counts as first.

    Columns that were themselves computed come with the norms of their `errors`.
    """
    width = len(triangle)
    order = np.roll(np.arange(width), int(intercept))
    triangle = triangle[:, order]
    norms = np.linalg.norm(triangle, axis=0)
    # A shifted column's stored values have rounding of their own.
    by_gram = width >= _MANY_COLUMNS and shift is None and errors is None
    if by_gram and (found := relations.from_gram(sparse.csr_array(triangle), triangle.T @ triangle)):
        return {int(order[j]): order[others].tolist() for j, others in partners(found[1], norms, None).items()}
    triangle = stacked_triangle([triangle])
    levels = np.zeros(width) if shift is None else np.append(0.0, shift)
    # What rounding may leave of an exact relation: ours, on the shifted columns, and that of the values as stored.
    noise = _EPS * (1000 * norms + 4 * np.abs(levels) * norms[0]) + (0 if errors is None else errors[order])
    doubtful = np.abs(triangle.diagonal()) <= 1e-4 * norms + noise
    if not doubtful.any():
        return {}
    # Gram-Schmidt from the first doubtful column on, passing over the dependent ones.
    kept = list(range(int(doubtful.argmax())))
    directions, factor = np.eye(width), triangle.copy()
    dependent = {}
    for j in range(len(kept), width):
        rank, rest, parts = len(kept), triangle[:, j], np.zeros(len(kept))
        for _ in range(2):  # the second round restores orthogonality
            parts += (part := directions[:rank] @ rest)
            rest = rest - part @ directions[:rank]
        size, shares = np.linalg.norm(rest), np.zeros(rank)
        if rank and size <= 1e-4 * norms[j] + noise[j]:
            shares = solve_triangular(factor[:rank, :rank], parts, check_finite=False)
        if size > noise[j] + np.abs(shares) @ noise[kept]:
            directions[rank], factor[:rank, rank], factor[rank, rank] = rest / size, parts, size
            kept.append(j)
            continue
        if intercept:  # its share for the columns as the user gave them
            shares[0] += levels[j] - shares @ levels[kept]
        threshold = _NEGLIGIBLE * norms[j] + 100 * (noise[j] + np.abs(shares) @ noise[kept])
        dependent[int(order[j])] = order[kept][np.abs(shares) * norms[kept] > threshold].tolist()
    return dependent


def partners(found: relations.Relations, norms: Floats, shift: Floats | None) -> dict[int, list[int]]:
    """Each dependent column, with the others in its relation. With a `shift`, the last column is the intercept."""
    null, named = found.null.sorted_indices(), {}
    for j, start, end in zip(found.dependent.tolist(), null.indptr, null.indptr[1:], strict=False):
        columns, shares, least = null.indices[start:end], null.data[start:end], _NEGLIGIBLE * norms[j]
        taking_part = (np.abs(shares) * norms[columns] > least) & (columns != j)
        if shift is None:
            named[j] = columns[taking_part].tolist()
            continue
        slopes = columns < shift.size
        levels = np.append(-shares[slopes] * shift[columns[slopes]], shares[~slopes])
        constant = abs(levels.sum()) > least / norms[-1] + 1e-9 * np.abs(levels).sum()
        named[j] = [shift.size] * int(constant) + columns[taking_part & slopes].tolist()
    return named


def whitening(triangle: Floats, kept: Indices) -> Floats:
    """The combinations of the kept columns that are orthonormal."""
    basis = np.zeros((len(triangle), kept.size))
    basis[kept] = solve_triangular(stacked_triangle([triangle[:, kept]]), np.eye(kept.size), check_finite=False)
    return basis


def separates(data: Data, theta: Floats, direction: Floats, typical_move: float = math.inf) -> bool:
    """Whether a direction that led to `theta` improved some rows and worsened none, which proves separation.

    A worsening counts as rounding if it is tiny beside the `typical_move`. Pass 0 to allow none.
    """
    along = data.evaluate(theta, direction)
    return along.movement > (0.01 if typical_move else 0) and rules.separates(
        along.movement, along.setback, typical_move
    )


class SeparationTest:
    """Looks for proof, among a solver's steps, that the objective falls for ever in some direction."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    @cached_property
    def typical(self) -> Floats:
        return self.objective.data.magnitudes().typical

    def proof(self, point: Point, step: Floats, decrement: float) -> Floats | None:
        """A separating direction, if the unpenalised part of the `step` that led to the point is one."""
        objective = self.objective
        if objective.penalised:
            return None
        # On many rows, rounding would hide the direction before the gain fell to a small share of one row's weight.
        if rules.escaping(point.movement, decrement, max(objective.mean_weight, 100 * point.value)):
            sizes = np.pad(self.typical, (0, step.shape[1] - self.typical.size), "edge")  # for further intercepts
            direction, typical_move = self._unpenalised(step), float((np.abs(step) @ sizes).max())
            if rules.separates(point.movement, point.setback, typical_move) and (
                not objective.ridge.any() or separates(objective.data, point.theta, direction, typical_move)
            ):
                return direction
        return None

    def followed(self, point: Point, direction: Floats) -> Floats:
        """The parameters at which a separating step, repeated, has taken its rows to certainty."""
        for _ in range(_MOST_REPEATS):
            fall = -float(np.vdot(point.gradient, direction)) / self.objective.light_weight
            if not fall > 1e-10 or point.value <= 1e-7 * self.objective.light_weight:
                break
            # Each repeat leaves about 1 / e of the nearest rows' loss.
            point = self.objective.at(point.theta + math.log(1e11 * fall) * direction)
        return point.theta

    def complete(self, point: Point) -> Floats | None:
        """The point's unpenalised part, if that gives every row its own label and the point has next to no loss."""
        objective = self.objective
        if objective.penalised or point.value > 1e-7 * objective.mean_weight:
            return None
        if point.value > 1e-7 * objective.light_weight:
            return None
        direction = self._unpenalised(point.theta)
        return direction if separates(objective.data, point.theta, direction, 0) else None

    def _unpenalised(self, parameters: Floats) -> Floats:
        return np.asarray(parameters * (self.objective.ridge == 0))

    def columns(self, direction: Floats) -> list[int]:
        """The columns of X that a direction uses, those that it relies on most coming first."""
        data, sizes = self.objective.data, self.typical
        slopes = np.ptp(data.family.by_class(direction), axis=0)
        shares = slopes * sizes
        if data.intercept:  # sparse columns may not have been centred, and their level separates nothing
            means, squares = data.moments() / data.totals.weight
            sizes = np.fmin(sizes, np.sqrt(np.abs(squares - means**2)))
        order = np.argsort(-(slopes * sizes)[: data.n_columns], kind="stable")
        return order[shares[order] > _NEGLIGIBLE * shares.max()].tolist()


def lone_separators(objective: Objective) -> Floats | None:
    """A direction along the unpenalised columns that are of one sign, and zero in every row of some class.

    It takes three passes and no Hessian, so it serves where there are too many columns for Newton's method.
    """
    data = objective.data
    zero = np.zeros((data.outputs, data.width))
    sums, squares = data.moments()
    # At zero all classes are equally likely, so the gradient gives each column's sum over the rows of each class.
    own = data.family.by_class(sums / data.family.classes - objective.at(zero).gradient)
    own[0] = sums - own[1:].sum(axis=0)
    absent = (np.abs(own) <= 1e-12 * np.abs(sums)) & (sums != 0) & (objective.ridge == 0)
    direction = -np.divide(sums, squares, out=zero[0].copy(), where=squares > 0) * absent
    direction = data.family.by_output(direction)
    return direction if separates(data, zero, direction, 0) else None
