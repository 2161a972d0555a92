"""The coordinates that Newton's equations are written in. They leave out the directions that change no probability."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy.linalg import solve_triangular

from fastlr._data import Indices, stacked_triangle
from fastlr._data.local.hessians import Bordered
from fastlr._kernels import Floats, rules
from fastlr._kernels.ordinal import DIAGONAL, NEXT
from fastlr._models.ordinal import Ordinal
from fastlr._solvers import diagnose
from fastlr._solvers.factors import Chain, Whole, triangle_from_gram
from fastlr._solvers.objective import Objective, Point

_STEERING_PIVOT = 1e-12


class Coordinates(Protocol):
    """How to solve Newton's equations. A `floor` is added to every row's curvature, for each unit of its weight."""

    basis: Floats | None  # as `Data.evaluate` takes it
    dependent: dict[int, list[int]]

    def moves(self, step: Floats) -> Floats:
        """Values whose squares sum to the curvature that a floor of 1 gives the step."""

    def factor(self, point: Point, floor: float) -> Whole: ...

    def step(self, factor: Whole, gradient: Floats) -> Floats: ...

    def root(self, factor: Whole) -> Floats:
        """A root of the covariance of the flattened parameters."""

    def examine(self) -> None:
        """Leave out any columns that depend on others. It is called once a factor has lost digits."""

    def least_pivot(self, for_errors: bool) -> float:
        """The least Cholesky pivot that is good enough for a step, or for standard errors."""

    def orthogonalise(self, theta: Floats) -> bool:
        """Choose a `basis` that suits the curvature at `theta`, and return whether there is a new one."""


class Columns:
    """The independent columns, made orthogonal if need be."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.ridge = objective, objective.ridge[: objective.data.width]
        self.kept: Indices = np.arange(objective.data.width)
        self.basis: Floats | None = None
        self.dependent: dict[int, list[int]] = {}
        self._examined = False

    @cached_property
    def _from_gram(self) -> Floats | None:
        return triangle_from_gram(self.objective.data.gram(), self.ridge)

    @property
    def _sound(self) -> bool:
        """Whether the columns are so far from dependent that their Gram matrix shows it."""
        return self._from_gram is not None

    @cached_property
    def triangle(self) -> Floats:
        """R from the QR of the weighted columns and the ridge."""
        return self._weighted_triangle(None) if self._from_gram is None else self._from_gram

    def moves(self, step: Floats) -> Floats:
        return self.objective.data.family.centred(step) @ self.triangle.T

    def factor(self, point: Point, floor: float) -> Whole:
        hessian, penalty = point.hessian, self.ridge
        if self.basis is not None:
            penalty = self.basis.T @ (penalty[:, None] * self.basis)
        elif self.dependent:
            flat = (np.arange(len(point.theta))[:, None] * penalty.size + self.kept).ravel()
            hessian, penalty = hessian[np.ix_(flat, flat)], penalty[self.kept]
        if floor:
            columns = self.triangle[:, self.kept] if self.basis is None else self.triangle @ self.basis
            penalty = (np.diag(penalty) if penalty.ndim == 1 else penalty) + floor * (columns.T @ columns)
        return Whole(hessian, penalty)

    def step(self, factor: Whole, gradient: Floats) -> Floats:
        if self.basis is not None:
            return -factor.solve(gradient @ self.basis) @ self.basis.T
        if not self.dependent:
            return -factor.solve(gradient)
        step = np.zeros_like(gradient)
        if self.kept.size:
            step[:, self.kept] = -factor.solve(gradient[:, self.kept])
        return step

    def root(self, factor: Whole) -> Floats:
        if not self.kept.size:
            return np.zeros((self.objective.size, 0))
        data, root = self.objective.data, factor.root()
        basis = np.eye(data.width)[:, self.kept] if self.basis is None else self.basis
        return (basis @ root.reshape(data.outputs, self.kept.size, -1)).reshape(data.outputs * data.width, -1)

    def examine(self) -> None:
        if not (self._examined or self._sound):
            data = self.objective.data
            self.dependent = diagnose.dependent_columns(self.triangle, data.shift, data.intercept)
            self.kept = np.setdiff1d(self.kept, list(self.dependent))
        self._examined = True

    def least_pivot(self, for_errors: bool) -> float:
        # With sound columns, the cause of a small pivot is rows near certainty, and a few digits are enough for a step.
        return _STEERING_PIVOT if self._sound and not for_errors else rules.TRUSTED_PIVOT

    def orthogonalise(self, theta: Floats) -> bool:
        # A column can lose all of its curvature, when its rows' probabilities round to 0 or 1.
        triangle = stacked_triangle([self._weighted_triangle(theta)[:, self.kept], 1e-14 * self.triangle[:, self.kept]])
        self.basis = np.zeros((self.ridge.size, self.kept.size))
        self.basis[self.kept] = solve_triangular(triangle, np.eye(self.kept.size), check_finite=False)
        return True

    def _weighted_triangle(self, theta: Floats | None) -> Floats:
        return stacked_triangle([self.objective.data.triangle(theta), np.diag(np.sqrt(self.ridge))])


class Cuts(Columns):
    """The columns, and the several intercepts of an ordinal model, in time that is in proportion to their number.

    The column of ones moves them all. Their moves against the best-determined one are eliminated.
    """

    def moves(self, step: Floats) -> Floats:
        p = self.objective.data.n_columns
        together = np.append(step[0, :p], step[0, p + self.chain.fixed])
        return np.append(self.triangle @ together, (step[0, p:] - together[-1]) * np.sqrt(self._weights))

    @cached_property
    def _weights(self) -> Floats:
        classes = self.objective.data.totals.classes
        return classes[1:] + classes[:-1]

    def factor(self, point: Point, floor: float) -> Whole:
        square, border = Bordered.parts(point.hessian, self.objective.data)
        diagonal = border[:, DIAGONAL] + floor * self._weights if floor else border[:, DIAGONAL]
        self.chain = Chain(diagonal, border[:-1, NEXT], int(border[:, DIAGONAL - 1].argmax()))
        across = border[:, :DIAGONAL]
        self.following = solved = self.chain.solve(across)  # how the intercepts fall as each column's parameter rises
        if self.basis is not None:
            across, solved = across @ self.basis, solved @ self.basis
        factor = super().factor(point._replace(hessian=square - across.T @ solved), floor)
        factor.pivot *= self.chain.sound
        return factor

    def step(self, factor: Whole, gradient: Floats) -> Floats:
        p = self.objective.data.n_columns
        own, together = gradient[0, p:], gradient[:, : p + 1].copy()
        together[0, p] = own.sum()
        together = super().step(factor, together - own @ self.following)[0]
        return np.concatenate([together[:p], together[p] - self.chain.solve(own) - self.following @ together])[None]

    def root(self, factor: Whole) -> Floats:
        family, together = self.objective.data.family, super().root(factor)
        assert isinstance(family, Ordinal)
        own = self.chain.neighbours_root() if family.many_levels else self.chain.root()
        root = np.zeros((self.objective.size, together.shape[1] + own.shape[1]))
        root[:, : together.shape[1]] = np.concatenate([together[:-1], together[-1] - self.following @ together])
        root[len(together) - 1 :, together.shape[1] :] = own
        return root


def coordinates_for(objective: Objective) -> Columns:
    return Cuts(objective) if objective.data.family.intercepts > 1 else Columns(objective)


class Subspace:
    """Some combinations of the flattened parameters, one in each column, under which the Hessian is of a modest size.

    It is for what separated rows leave determined, where no set of columns describes that. There is no penalty.
    """

    def __init__(self, parameters: Floats, hessian: Callable[[Point], Floats]) -> None:
        self.parameters, self.hessian = parameters, hessian
        self.basis: Any = None
        self.dependent: dict[int, list[int]] = {}

    def moves(self, step: Floats) -> Floats:
        return np.asarray(np.linalg.lstsq(self.parameters, step.ravel())[0])

    def factor(self, point: Point, floor: float) -> Whole:
        return Whole(
            self.parameters.T @ self.hessian(point) @ self.parameters, np.full(self.parameters.shape[1], floor)
        )

    def step(self, factor: Whole, gradient: Floats) -> Floats:
        solved = factor.solve(gradient.reshape(1, -1) @ self.parameters)
        return -(solved @ self.parameters.T).reshape(gradient.shape)

    def root(self, factor: Whole) -> Floats:
        return self.parameters @ factor.root()

    def examine(self) -> None:
        pass

    def least_pivot(self, for_errors: bool) -> float:
        return _STEERING_PIVOT

    def orthogonalise(self, theta: Floats) -> bool:
        return False


class Contrasts(Subspace):
    """Some combinations of the contrasts with the first class, for softmax rows that have ruled out some classes.

    Each of `combinations` is a column, with an entry for each contrast and column of the `basis`.
    """

    def __init__(self, objective: Objective, basis: Floats, combinations: Floats) -> None:
        data, after_first = objective.data, slice(basis.shape[1], None)
        parameters = np.zeros((objective.size, combinations.shape[1]))
        parameters[data.width :] = np.kron(np.eye(data.outputs - 1), basis) @ combinations
        super().__init__(parameters, lambda point: point.hessian[after_first, after_first])
        self.objective, self.basis, self.combinations = objective, basis, combinations

    @cached_property
    def triangle(self) -> Floats:
        return self.objective.data.triangle()

    def moves(self, step: Floats) -> Floats:
        return self.objective.data.family.centred(step) @ self.triangle.T

    def factor(self, point: Point, floor: float) -> Whole:
        hessian = self.hessian(point)
        if floor:
            columns, classes = self.triangle @ self.basis, len(point.theta)
            hessian = hessian + floor * np.kron(np.eye(classes - 1) - 1 / classes, columns.T @ columns)
        return Whole(self.combinations.T @ hessian @ self.combinations, np.zeros(self.combinations.shape[1]))
