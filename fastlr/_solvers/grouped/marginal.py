"""The likelihood of random intercepts, averaged over their effects, with its exact gradient.

Laplace's method needs the effects' modes and the log determinant of their Hessian there. Adaptive quadrature, for one
factor, places its nodes by the same two. Both move with the parameters, and one more solve accounts for that.
"""

import copy
import functools
from typing import NamedTuple

import numpy as np
from scipy.special import roots_hermitenorm

from fastlr._data.local.data import LocalData
from fastlr._kernels import ABSENT, Floats, Vectors
from fastlr._kernels.grouped import loss
from fastlr._machine.lanes import WIDTH
from fastlr._solvers.grouped.elimination import Demeaned, Elimination, lane, lanes, new_table
from fastlr._solvers.grouped.groups import Groups
from fastlr._solvers.grouped.likelihood import Likelihood, Point, forcing
from fastlr._solvers.grouped.one_factor import laplace_hessian

_MOST_STEPS = 100
_LEAST_SD = 1e-6  # of a factor's `scale`. Below it the loss is a parabola, to rounding.
_MOST_HERMITE = 64  # nodes
_REACH = 3.7  # whose sinh is 20 of a group's spreads


class State(NamedTuple):
    """The parameters `x` are the slopes of the columns, and then each factor's standard deviation, of either sign."""

    x: Floats
    nodes: int
    value: float
    gradient: Floats
    modes: Floats
    elimination: Elimination  # with the curvatures at the modes


class _Terms(NamedTuple):
    """The loss, and its derivatives while the modes are held where they are."""

    value: float
    residuals: Floats  # minus those by the rows' margins
    shares: Floats  # those by the rows' curvatures
    pulls: Floats  # those by the modes, plus each level's sum of the residuals there
    by_log_sd: Floats


class Marginal:
    """The columns are `[X - shift, 1] @ basis`, and their slopes add to the parameters `theta`.

    The basis is a root of the covariance at `theta`, so the columns' information starts as the identity.
    """

    def __init__(self, data: LocalData, groups: Groups, theta: Floats, basis: Floats) -> None:
        self.groups, self.columns = groups, groups.sorted_columns(data, np.column_stack([basis, theta]))
        self.y, self.weights, self.offset = map(groups.sorted, (data.y, data.weights, data.offset))
        self.p, self.sizes = basis.shape[1], np.array(groups.factors.sizes)
        self._no_columns = np.empty((groups.n, 0))
        rows = self._rows(np.zeros(self.p), ABSENT)
        rows.at(np.zeros(groups.levels.size))
        self._weight = float(rows.curvatures.sum())
        self.scales = np.sqrt(self.sizes / self._weight)  # about the error of a level's effect, if that were fixed
        # What each level's residuals hold beyond chance gives a first estimate of the variance.
        excess = self._by_factor(self._by_level(rows.residuals) ** 2 / self._by_level(rows.curvatures) - 1)
        sd = np.sqrt(np.maximum(excess / self._weight, (self.scales / 2) ** 2)).clip(max=2)
        # Averaging over the effects adds about v / 2 times its skew to each row's mean, which the slopes make up for.
        self.guess = np.append(-min(sd @ sd, 1) / 2 * (rows.skews() @ self.columns)[:-1], sd)

    def at(self, x: Floats, nodes: int, near: State | None = None) -> State:
        """The search for the modes starts from those that are `near`, and with their preconditioner."""
        groups, sd = self.groups, self._sd(x)
        rows = self._rows(x[: self.p], (sd**-2).repeat(self.sizes))
        elimination = copy.copy(near.elimination) if near else Elimination(groups)
        point = self._modes(rows, elimination, near.modes if near else np.zeros(groups.levels.size))
        terms = self._laplace(rows, elimination, point) if nodes == 1 else self._quadrature(rows, point, nodes)
        changes = rows.skews()
        changes *= terms.shares
        changes -= rows.residuals
        table = new_table(groups.levels.size, 0)
        # Laplace's own derivative by the modes is zero but for their rounding, which this takes out of the gradient.
        elimination.regress(self._no_columns, changes, table, lambda norms: 1e-8 * norms, terms.pulls)
        adjoint = np.ascontiguousarray(lane(table, 0))
        changes -= rows.curvatures * groups.factors.summed(adjoint)
        if nodes > 1:
            changes += rows.residuals - terms.residuals
        by_log_sd = terms.by_log_sd + 2 * self._by_factor(rows.ridges * point.theta * adjoint)
        gradient = np.append((changes @ self.columns)[:-1], by_log_sd * x[self.p :] / sd**2)
        return State(x, nodes, float(terms.value), gradient, point.theta, elimination)

    def laplace_hessian(self, state: State) -> Floats:
        """For one factor."""
        (rows := self._rows(state.x[: self.p], ABSENT)).at(state.modes)
        hessian = laplace_hessian(rows, self.columns, state.modes, np.copysign(self._sd(state.x)[0], state.x[-1]))
        return np.delete(np.delete(hessian, self.p, 0), self.p, 1)  # the last column has no slope

    def first_hessian(self, state: State) -> Floats:
        """One to start from. For one factor that is Laplace's, if it is positive and takes a modest step."""
        if self.sizes.size == 1 and np.linalg.eigvalsh(hessian := self.laplace_hessian(state))[0] > 0:
            step = np.linalg.solve(hessian, state.gradient)
            if abs(step[-1]) < abs(state.x[-1]):
                return hessian
        return self._rough_hessian(state)

    def _rough_hessian(self, state: State) -> Floats:
        """What the Hessian would be if the rows were normal, and the factors had nothing to do with each other."""
        elimination, sd, p = copy.copy(state.elimination), state.x[self.p :], self.p
        table, curvatures = new_table(self.groups.levels.size, p + 1), elimination.curvatures
        elimination.regress(self.columns, np.zeros(self.groups.n), table, lambda norms: 1e-6 * norms)
        effects = lanes(table, p) / sd.repeat(self.sizes)[:, None]
        gram = Demeaned(self.groups, self.columns, table).information(curvatures, curvatures)[0]
        signals = self._by_level(curvatures) * (sd**2).repeat(self.sizes)
        hessian = np.diag(np.append(np.zeros(p), 2 * self._by_factor((signals / (1 + signals)) ** 2) / sd**2))
        hessian[:p, :p] = gram[:p, :p] + effects.T @ effects
        return hessian

    def _sd(self, x: Floats) -> Floats:
        return np.maximum(np.abs(x[self.p :]), _LEAST_SD * self.scales)

    def _rows(self, slopes: Floats, ridges: Floats) -> Likelihood:
        margins = self.columns @ np.append(slopes, 1)
        if self.offset.size:
            margins += self.offset
        return Likelihood(self.groups, self._no_columns, self.y, self.weights, margins, ridges)

    def _by_level(self, values: Floats) -> Floats:
        return np.asarray(sum(np.bincount(codes, values, self.groups.levels.size) for codes in self.groups.codes))

    def _by_factor(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.sizes.cumsum() - self.sizes)

    def _modes(self, rows: Likelihood, elimination: Elimination, start: Floats) -> Point:
        """Newton's method. It leaves the rows and the elimination with the curvatures at the modes."""
        point, table = rows.at(start), new_table(start.size, 0)
        ridges = float(rows.ridges[-1]), rows.ridges[: self.groups.others]
        # A step leaves the modes within the square of its moves. Among many, the furthest is far from typical.
        settled = min(max(1e-9 * self.groups.n, 1e-5), 1e-4)
        for _ in range(_MOST_STEPS):
            elimination.weigh(rows.curvatures, *ridges)
            enough, pulls = functools.partial(forcing, weight=self._weight), -rows.ridges * point.theta
            decrement = elimination.regress(self._no_columns, rows.residuals, table, enough, pulls)
            point, _ = rows.search(point, np.ascontiguousarray(lane(table, 0)), decrement)
            if point.movement < settled:
                break
        elimination.weigh(rows.curvatures, *ridges)
        return point

    def _laplace(self, rows: Likelihood, elimination: Elimination, point: Point) -> _Terms:
        cholesky, ridges = elimination.factorised(), rows.ridges
        logs = np.log1p(self.groups.sums(rows.curvatures) / ridges[-1]).sum()
        logs += (cholesky.log_pivots() - np.log(ridges[: self.groups.others])).sum()
        parts = cholesky.variances(rows.curvatures)
        by_log_sd = parts @ rows.curvatures - self._by_factor(ridges * point.theta**2)
        return _Terms(point.value + logs / 2, rows.residuals, parts.sum(axis=0) / 2, ridges * point.theta, by_log_sd)

    def _quadrature(self, rows: Likelihood, point: Point, nodes: int) -> _Terms:
        """The sums are arranged so that nothing cancels as the variance goes to zero."""
        groups, modes, ridge = self.groups, point.theta, rows.ridges[-1]
        curvatures = groups.sums(rows.curvatures)
        spreads, out = (curvatures + ridge) ** -0.5, (np.empty(groups.n), np.empty((5, modes.size)))
        vectors = (self.y, self.weights, rows.offset), (modes, spreads, rows.ridges), _rule(nodes), out
        groups.map(lambda first, end: loss.integrate(first, end, groups.starts, *vectors))
        residuals, (values, z, z_squared, residual, residual_z) = out
        pulls = ridge * (modes + spreads * z) - residual + groups.sums(rows.residuals)
        tilt = spreads**3 * (ridge * modes * z - residual_z)
        shares = (spreads**2 * (1 - ridge * spreads**2 * z_squared) - tilt) / 2
        by_log_sd = 2 * curvatures * shares + (ridge + curvatures) * tilt - ridge * modes * (modes + 2 * spreads * z)
        value = values.sum() + np.log1p(curvatures / ridge).sum() / 2
        return _Terms(value, residuals, shares.repeat(np.diff(groups.starts)), pulls, by_log_sd.sum(keepdims=True))


@functools.cache
def _rule(nodes: int) -> Vectors:
    """Standard normal nodes and the logs of their weights, with nodes of no weight to fill the lanes.

    A large variance puts a sharp edge near the mode of a group that has one outcome. Most of a long Gauss-Hermite rule
    is far out in the tails, so the trapezoid rule in asinh(z) takes its place.
    """
    if nodes <= _MOST_HERMITE:
        points, weights = roots_hermitenorm(nodes)
    else:
        points = np.sinh(np.linspace(-_REACH, _REACH, nodes))
        weights = np.hypot(1, points) * np.exp(-(points**2) / 2)
    spare = 0, -nodes % WIDTH
    return np.pad(points, spare), np.pad(np.log(weights / weights.sum()), spare, constant_values=-1e300)
