"""Newton's method with exact Hessians, for any data. It is the route that diagnoses, and the last resort."""

import functools

import numpy as np
from scipy.linalg import solve_triangular

from fastlr._data import Curvature, stacked_triangle
from fastlr._kernels import Floats, rules
from fastlr._solvers import diagnose
from fastlr._solvers.factors import Whole
from fastlr._solvers.line_search import search
from fastlr._solvers.objective import Objective, Point, Settings, Solution

_STEERING_PIVOT = 1e-12
_FRESH = 5e-7  # a Hessian from before a movement this small still serves for standard errors


class _Basis:
    """The columns that Newton's equations are written in: the independent ones, made orthogonal if need be."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.kept = np.arange(objective.data.width)
        self.dependent: dict[int, list[int]] | None = None  # until the rank has been in doubt
        self.matrix: Floats | None = None  # from orthogonal columns to the data's
        self.sound = False  # whether the Gram matrix has shown the rank, in far less time than a QR of every row

    def factor(self, point: Point, damping: float = 0.0) -> Whole:
        ridge, outputs = self.objective.ridge, len(point.theta)
        if self.matrix is not None:
            return Whole(point.hessian, self.matrix.T @ (ridge[:, None] * self.matrix), damping)
        if not self.dependent:
            return Whole(point.hessian, ridge, damping)
        flat = (np.arange(outputs)[:, None] * ridge.size + self.kept).ravel()
        return Whole(point.hessian[np.ix_(flat, flat)], ridge[self.kept], damping)

    def find_dependent(self) -> None:
        data = self.objective.data
        self.sound = Whole(data.gram(), self.objective.ridge).pivot > 100 * rules.TRUSTED_PIVOT
        if self.sound:
            self.dependent = {}
            return
        self.dependent = diagnose.dependent_columns(self._triangle(None), data.shift, data.intercept)
        self.kept = np.setdiff1d(self.kept, list(self.dependent))

    def orthogonalise(self, theta: Floats) -> None:
        triangle = stacked_triangle([self._triangle(theta)[:, self.kept]])
        # A column can lose all of its curvature, when its rows' probabilities round to 0 or 1.
        floor = 1e-15 * np.linalg.norm(triangle, axis=0)
        pivots = triangle.diagonal()
        np.fill_diagonal(triangle, np.where(np.abs(pivots) > floor, pivots, np.where(floor > 0, floor, 1)))
        self.matrix = np.zeros((theta.shape[1], self.kept.size))
        self.matrix[self.kept] = solve_triangular(triangle, np.eye(self.kept.size), check_finite=False)

    def _triangle(self, theta: Floats | None) -> Floats:
        return stacked_triangle([self.objective.data.triangle(theta), np.diag(np.sqrt(self.objective.ridge))])

    def step(self, factor: Whole, gradient: Floats) -> Floats:
        if self.matrix is not None:
            return -factor.solve(gradient @ self.matrix) @ self.matrix.T
        if not self.dependent:
            return -factor.solve(gradient)
        step = np.zeros_like(gradient)
        step[:, self.kept] = -factor.solve(gradient[:, self.kept])
        return step

    def root(self, factor: Whole) -> Floats:
        data, root = self.objective.data, factor.root()
        matrix = np.eye(data.width)[:, self.kept] if self.matrix is None else self.matrix
        return (matrix @ root.reshape(data.outputs, self.kept.size, -1)).reshape(self.objective.size, -1)


def minimise(objective: Objective, theta: Floats, settings: Settings, near: bool = False) -> Solution:
    """Run from `theta`, which may be known to be `near` the optimum."""
    basis, separation = _Basis(objective), diagnose.SeparationTest(objective)
    point, factor = _factored(basis, objective.start(theta, Curvature.FULL), first=True)
    solution = Solution(point.theta, False, [])

    def settles(trial: Point) -> bool:
        return rules.settled(trial.movement, settings.tol)

    while basis.kept.size and len(solution.history) < settings.max_iter:
        direction = basis.step(factor, point.gradient)
        decrement = -float(np.vdot(point.gradient, direction))
        # The step that is likely to be the last needs no Hessian.
        curvature = Curvature.NONE if near else Curvature.FULL
        found = search(
            functools.partial(objective.at, curvature=curvature, basis=basis.matrix), point, direction, settles
        )
        if found is None:
            break
        point, length = found
        solution.theta = point.theta
        solution.history.append(point.value)
        settings.report(1)
        solution.converged = length == 1 and settles(point)
        if not solution.converged:
            solution.separation = separation.proof(point, step := length * direction, decrement)
            if solution.separation is step:
                solution.theta = point.theta + separation.steps_left(decrement) * step
            if solution.separation is not None:
                break
        for_errors = solution.converged and settings.precise
        if not solution.converged or (for_errors and (point.movement > _FRESH or factor.pivot < rules.TRUSTED_PIVOT)):
            near = rules.settled(point.movement**2, settings.tol) and not settings.precise
            if not point.hessian.size:
                point = objective.at(point.theta, None, Curvature.FULL, basis=basis.matrix)
            point, factor = _factored(basis, point, for_errors)
        if solution.converged:
            solution.theta = point.theta + basis.step(factor, point.gradient)
            break
    solution.converged |= not basis.kept.size
    solution.dependent = basis.dependent or {}
    if settings.precise and basis.kept.size:
        solution.root = basis.root(factor)
    return solution


def _factored(basis: _Basis, point: Point, for_errors: bool = False, first: bool = False) -> tuple[Point, Whole]:
    """A usable factor of the Hessian, by ever stronger means, and the point that it belongs to."""
    objective, factor = basis.objective, basis.factor(point)
    if factor.pivot < rules.TRUSTED_PIVOT and basis.dependent is None:
        basis.find_dependent()
        too_far = first and basis.sound and factor.pivot < _STEERING_PIVOT  # along a separating direction
        if too_far or point.theta[:, list(basis.dependent or ())].any():
            point = objective.at(objective.null(), None, Curvature.FULL)
        factor = basis.factor(point)
    # With sound columns the cause is rows near certainty, as under separation, and a few digits are enough for a step.
    if factor.pivot < (_STEERING_PIVOT if basis.sound and not for_errors else rules.TRUSTED_PIVOT):
        basis.orthogonalise(point.theta)
        point = objective.at(point.theta, None, Curvature.FULL, basis=basis.matrix)
        factor = basis.factor(point)
    for damping in (1e-13, 1e-9, 1e-5, 1.0):
        if factor.pivot < 1e-15:
            factor = basis.factor(point, damping)
    return point, factor
