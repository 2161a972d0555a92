"""The ridge-penalised objective, and what a solver makes of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastlr._data import Curvature, Data, Evaluation, NotFiniteError, measures
from fastlr._kernels import Floats
from fastlr._solvers.plan import Route
from fastlr._solvers.shifts import shifted, shifted_root


class Settings(NamedTuple):
    tol: float = 1e-6
    max_iter: int = 1000
    precise: bool = False  # whether the solution needs its covariance
    report: Callable[[int], object] = lambda steps: None  # told of steps as they are taken
    # Separation that was found on even rows says nothing of the others' fit. This completes it, for those who need it.
    finish: Callable[[Data, "Solution"], None] = lambda data, solution: None

    def after(self, earlier: "Solution") -> "Settings":
        """Return the settings for the stage that follows this one."""
        return self._replace(max_iter=self.max_iter - len(earlier.history))


ROUGH = Settings(tol=1e-2, max_iter=25)  # a sample's optimum is no nearer than this to the real one


@dataclass(slots=True)
class Solution:
    """Where a solver stopped. Arrays of parameters have the shape that `fastlr._data` describes."""

    theta: Floats
    converged: bool
    history: list[float]  # the objective after each step
    route: tuple[Route, ...] = field(default=(), kw_only=True)
    separation: Floats | None = None  # a direction in which the objective falls for ever
    blamed: list[int] = field(default_factory=list)  # the columns that separate the classes
    # Each column that was left out, and the earlier ones that it is a combination of; the intercept is `n_columns`.
    dependent: dict[int, list[int]] = field(default_factory=dict)
    root: Floats | None = None  # if precise, `root @ root.T` is the covariance of the flattened parameters

    def after(self, earlier: "Solution") -> "Solution":
        """Count, in place, the steps and the route of the stage that led to this one."""
        self.history[:0], self.route = earlier.history, tuple(dict.fromkeys(earlier.route + self.route))
        return self

    def unshift(self, shift: Floats | None) -> "Solution":
        """Change, in place, from the parameters for `X - shift` to those for X."""
        if shift is not None:
            back = -shift
            self.theta = shifted(self.theta, back)
            if self.separation is not None:
                self.separation = shifted(self.separation, back)
            if self.root is not None:
                self.root = shifted_root(self.root, back, len(self.theta))
        return self


class Point(NamedTuple):
    """An `Evaluation` with the penalty in its value and gradient. The Hessian is still that of the loss alone."""

    theta: Floats
    value: float
    gradient: Floats
    movement: float
    setback: float
    hessian: Floats


class Objective:
    """The summed loss plus `sum(ridge * theta**2) / 2`. `ridge` has an entry for each parameter of an output."""

    def __init__(self, data: Data, ridge: Floats) -> None:
        self.data, self.ridge = data, ridge
        self.size = data.outputs * ridge.size
        # Where every slope is penalised, there is always one optimum.
        self.penalised = np.count_nonzero(ridge) == data.n_columns

    @property
    def mean_weight(self) -> float:
        return self.data.totals.weight / self.data.totals.rows

    @property
    def light_weight(self) -> float:
        """The harmonic mean of the weights. However heavy some rows are, it stays near the weight of the light ones."""
        return self.data.totals.rows / self._unevenness[0]

    @property
    def even(self) -> bool:
        """Whether the rows have about the same weight, and no offsets."""
        return self.mean_weight < 100 * self.light_weight and not self._unevenness[1]

    @property
    def suits_float32(self) -> bool:
        """Whether sums over the rows are well within its range. A column that matters has the scale of its ridge."""
        slopes = self.ridge[: self.data.n_columns]
        return bool(1e-10 < self.mean_weight < 1e10 and slopes.min() > 1e-15 and slopes.max() < 1e15)

    @cached_property
    def _unevenness(self) -> list[float]:
        return self.data.subset(np.arange(self.data.n_columns)[:1]).sum_blocks(measures.unevenness).tolist()

    def at(
        self,
        theta: Floats,
        step: Floats | None = None,
        curvature: Curvature = Curvature.NONE,
        *,
        every: int = 1,
        basis: Floats | None = None,
    ) -> Point:
        return self.penalising(theta, self.data.evaluate(theta, step, curvature, every=every, basis=basis))

    def penalising(self, theta: Floats, evaluation: Evaluation) -> Point:
        """Add the penalty to an evaluation of the loss, whose gradient it changes in place."""
        loss, gradient, *rest = evaluation
        pull = self.ridge * theta
        gradient += pull
        return Point(theta, loss + float(np.vdot(pull, theta)) / 2, gradient, *rest)  # type: ignore[arg-type]

    def start(self, theta: Floats, curvature: Curvature, every: int = 1, basis: Floats | None = None) -> Point:
        """The first point. Its sums are also the check that X is finite."""
        point = self.at(theta, None, curvature, every=every, basis=basis)
        if not math.isfinite(point.value + point.gradient.sum() + point.hessian.sum()):
            raise NotFiniteError
        return point

    def null(self) -> Floats:
        """No slopes, and intercepts at the log-odds less the mean offset."""
        data, totals = self.data, self.data.totals
        theta = np.zeros((data.outputs, self.ridge.size))
        if data.intercept:
            theta[:, data.n_columns :].flat[:] = data.family.null_intercepts(totals.classes, totals.offset)
        return theta


def no_ridge(data: Data) -> Floats:
    """A ridge of zero for every parameter."""
    return np.zeros(data.n_columns + data.intercept * data.family.intercepts)


def beats_null(data: Data, theta: Floats) -> bool:
    """Whether a start has less loss than no slopes at all. One from other data may saturate every row, and stall."""
    totals = data.totals
    if data.intercept and not totals.offset.any():
        null = float(-totals.classes @ np.log(totals.classes / totals.weight))
    else:
        null = data.evaluate(Objective(data, np.zeros(data.width)).null()).loss
    with np.errstate(all="ignore"):
        return bool(data.evaluate(theta).loss < null)
