"""Two classes on wide sparse X, such as text, by coordinate ascent on the dual.

At the optimum the slopes are `-C * (weights * residuals) @ X`. So each row in turn sets its own residual to agree with
its margin, and moves the slopes to match. Rows that share few columns barely disturb each other, so this takes fewer
passes than L-BFGS, and does no work on whole vectors of parameters.

The intercept needs residuals that sum to zero, which the method of multipliers brings about. The columns are centred,
without a copy, so that the intercept hardly disturbs the slopes.
"""

from collections.abc import Iterator

import numpy as np

from fastlr._data.local.data import LocalData
from fastlr._data.local.prediction import MARGINS, predictions
from fastlr._kernels import ABSENT, Floats, dual
from fastlr._machine.threads import stop_if_cancelled
from fastlr._solvers import optimality, plan
from fastlr._solvers.new_rows import NewRows
from fastlr._solvers.objective import Objective, Settings, Solution
from fastlr._solvers.recent import RecentFits

_GIVE = 20  # of the intercept, over the inverse of its curvature. A sweep then leaves about a twentieth of its error.


class DualAscent:
    """Fits on the same rows, each with one ridge for all the slopes. Raises `NotFiniteError`.

    Slopes do not give away their residuals, so a fit can start only from this one's own recent fits.
    """

    def __init__(self, data: LocalData) -> None:
        self.data, self.design, self.recent = data, data.design.in_usual_types(), RecentFits()
        self.weights = data.row_weights()
        self.new_rows = NewRows(data)
        self.means, self.overlaps = np.zeros(data.n_columns), np.zeros(data.n_rows)
        if data.intercept:
            means = self.design.products(self.weights[None] / data.totals.weight)
            overlaps = predictions(data.family, self.design, means, np.zeros(1), ABSENT, MARGINS)
            self.means, self.overlaps = means[0], overlaps.ravel()

    def minimise(self, objective: Objective, settings: Settings) -> Solution:
        """Fit, or stop as soon as other routes would be faster. The sweeps count as one step, if they did any good."""
        data, p, strength, null = self.data, self.data.n_columns, float(objective.ridge[0]), objective.null()
        # The state is the kernel's `theta` and then C times the residuals, which the slopes are linear in.
        if (state := self.recent.start(strength)) is None:
            (state := np.zeros(p + 2 + data.n_rows))[: data.width] = null[0]
        theta, residuals, errors = state[: p + 2], strength * state[p + 2 :], list[float]()
        for error in self._sweeps(1 / strength, residuals, theta):
            errors.append(error * max(len(errors) / 15, 1))  # slow sweeps leave more of the error that they meet
            if errors[-1] <= settings.tol or not plan.dual_goes_on(errors, settings.tol):
                break
        point = objective.at(np.append(theta[:p] + theta[-1] * self.means, theta[p : data.width])[None])
        converged = errors[-1] <= settings.tol and optimality.holds(objective, point, settings.tol)
        if converged:
            self.recent.add(strength, np.append(theta, residuals / strength))
        elif not point.value < objective.at(null).value:
            return Solution(null, False, [], route=(plan.Route.DUAL,))
        settings.report(1)
        return Solution(point.theta, converged, [point.value], route=(plan.Route.DUAL,))

    def _sweeps(self, C: float, residuals: Floats, theta: Floats) -> Iterator[float]:
        """Improve both arrays in place, and after each sweep yield about the most that a probability is off."""
        data, weights, curvature = self.data, self.weights, self.data.totals.weight / 4
        rows, centre = (data.y, weights, data.offset, self.overlaps), C * float(self.means @ self.means)
        order, random = np.flatnonzero(weights), np.random.default_rng(0)
        terms = self.new_rows.terms(theta)
        while True:
            stop_if_cancelled()
            random.shuffle(order)  # in any fixed order, the common columns take hundreds of sweeps to settle
            give = data.intercept * _GIVE / curvature
            theta[-2] -= give * theta[-1] / C
            worst, summed, curvature = dual.sweep(self.design.matrix, order, rows, C, give + centre, residuals, theta)
            curvature = max(curvature, 1e-300)
            # Near separation all the residuals are small, and the slopes need them to be right in proportion.
            relative = summed / (weights @ np.abs(residuals))
            before, terms = terms, self.new_rows.terms(theta)
            unseen = self.new_rows.move(terms, terms - before)
            yield float(np.max([worst, relative / 2, unseen, data.intercept * abs(theta[-1]) / C / curvature / 4]))
