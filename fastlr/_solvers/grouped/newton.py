"""Newton's method for slopes and fixed effects, on rows in which every level has both outcomes.

Each step fits the effects to the columns and to the residuals. What is left of the columns gives the slopes' step.
"""

import copy

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf

from fastlr._data.local.data import LocalData
from fastlr._kernels import ABSENT, Floats, rules
from fastlr._machine.lanes import WIDTH
from fastlr._solvers import diagnose
from fastlr._solvers.grouped import separation
from fastlr._solvers.grouped.elimination import (
    Demeaned,
    Elimination,
    column_norms,
    combined,
    lane,
    least_squares,
    new_table,
)
from fastlr._solvers.grouped.groups import Groups
from fastlr._solvers.grouped.likelihood import Likelihood, forcing

_MOST_STEPS = 100
_FAR = 0.5  # a step that moves a margin this much leaves short groups far from their best effects
_CURRENT = 1e-6  # a last step that moves no margin this much leaves the curvatures as good as they were
_CERTAIN = 1e-9  # a curvature, as a share of the largest weight
_ABSORBED = 1e-9  # of a column's spread


class Newton:
    """A fit of the sorted rows of centred `data`.

    Its slopes are for the columns `X @ basis`, which leaves out those that are `dependent`, and is otherwise the
    identity unless some nearly are.
    """

    def __init__(self, data: LocalData, groups: Groups) -> None:
        y, weights, offset = map(groups.sorted, (data.y, data.weights, data.offset))
        self.groups, self.rows = groups, Likelihood(groups, groups.sorted_columns(data), y, weights, ABSENT)
        self.elimination, self.basis = Elimination(groups), np.eye(data.n_columns)
        self.shift = np.zeros(data.n_columns) if data.shift is None else data.shift
        self.dependent: dict[int, list[int]] = {}
        self.aliases = np.broadcast_to(0.0, (data.n_columns + groups.levels.size, 2))  # theirs, as in `Estimability`
        self.point = self.rows.at(self._start())
        self.converged = self._lagging = False
        self.separation: separation.Proof | None = None
        self._examine_columns()
        if offset.size:  # only now, since a large one would leave rows without curvature, and columns seeming absorbed
            self._add_offset(offset)

    @property
    def demeaned(self) -> Demeaned:
        return Demeaned(self.groups, self.rows.X, self.table)

    @property
    def slopes(self) -> Floats:
        return self.basis @ self.point.theta[: self.basis.shape[1]]

    @property
    def effects(self) -> Floats:
        """For X as it was given."""
        effects = self.point.theta[self.basis.shape[1] :].copy()
        effects[self.groups.others :] -= self.shift @ self.slopes
        return effects

    def margins(self) -> Floats:
        return self.rows.products(self.point.theta) + (self.rows.offset if self.rows.offset.size else 0)

    def _start(self) -> Floats:
        """Each group's own log-odds."""
        rows, sums = self.rows, self.groups.sums
        if rows.weights.size:
            successes, failures = sums(rows.weights * rows.y), sums(rows.weights * (1 - rows.y))
        else:
            failures = np.maximum(np.diff(self.groups.starts) - (successes := sums(rows.y)), 1e-15)
        return np.append(np.zeros(rows.X.shape[1] + self.groups.others), np.log(successes / failures))

    def _start_table(self) -> None:
        """Its spare lanes hold `probes` for `redundancy`, which the steps' solves fit at no cost."""
        p, others = self.rows.X.shape[1], self.groups.others
        self.table = new_table(self.groups.levels.size, p)
        self.probes = self.table[-1, :, p % WIDTH + 1 :]
        self.probes[:others] = np.random.default_rng(0).normal(size=self.probes[:others].shape)

    def _add_offset(self, offset: Floats) -> None:
        """Start from the slopes and effects that cancel as much of it as they can."""
        rows, pulls = self.rows, -self.rows.curvatures * offset
        slopes = self._slopes_for(self.demeaned.information(rows.curvatures, pulls)[1])
        step = np.append(slopes, self._effects_for(pulls, ABSENT, 1e-5) - combined(self.table, slopes))
        rows.offset = offset
        self.point = rows.at(self.point.theta + step)
        self.refresh(False)

    def _examine_columns(self) -> None:
        """Solve for the first step, and leave out the columns that the effects and earlier columns account for."""
        rows, p = self.rows, self.rows.X.shape[1]
        self._start_table()
        self.elimination.weigh(rows.curvatures)
        norms = column_norms(rows.X, rows.curvatures)
        # Most columns keep far more of their norm than a rough solve could leave of one that is absorbed.
        for precision, least_kept in ((1e-5, 1 / 30), (1e-8, 1e-3)):
            self._regress(precision * norms)
            if (self._own_norms() > least_kept * norms).all():
                return
        for _ in range(2):
            self._regress(1e-14 * norms)
        triangle = LocalData(self.demeaned, rows.y, rows.curvatures).triangle()
        size = rows.curvatures.sum() ** 0.5
        noise = _ABSORBED * norms + 1e-15 * np.abs(self.shift) * size
        self.dependent = diagnose.dependent_columns(triangle, None, False, noise)
        self.basis = diagnose.whitening(triangle, np.setdiff1d(np.arange(p), list(self.dependent)))
        own = np.eye(p)[:, list(self.dependent)]
        null = own - self.basis @ ((triangle @ self.basis).T @ (triangle @ own))
        null = null / np.maximum(1e3 * noise / size @ np.abs(null), 1e-100)
        null = null @ np.random.default_rng(0).normal(size=(null.shape[1], 2))
        effects = combined(self.table, null)
        effects[self.groups.others :] += self.shift @ null
        self.aliases = np.vstack([null, -effects])
        rows.X = rows.X @ self.basis
        self._start_table()
        self.point = self.point._replace(theta=self.point.theta[len(self.dependent) :])
        self._regress(np.full(self.basis.shape[1], 1e-3))

    def _own_norms(self) -> Floats:
        """What is left of each column once the effects and all the other columns are fitted to it."""
        return np.zeros(len(self.gram)) if self.root is None else 1 / np.linalg.norm(self.root, axis=1)

    def _regress(self, floors: Floats, share: float = 0.0) -> None:
        """Fit the effects to each column until a `share`, or its floor, is left. Then find the slopes' information."""
        rows, p = self.rows, self.rows.X.shape[1]
        weight = self.point.value / 2  # about the whole curvature

        def enough(norms: Floats) -> Floats:
            step = forcing(norms[p], weight) + 1e-11 * weight**0.5
            return np.concatenate([np.maximum(floors, share * norms[:p]), [step], np.full(norms.size - p - 1, np.inf)])

        self._fall = self.elimination.regress(rows.X, rows.residuals, self.table, enough)
        self._lagging = False
        self._find_information()

    def _find_information(self) -> None:
        rows, p = self.rows, self.rows.X.shape[1]
        self.gram, self._scores = self.demeaned.information(rows.curvatures, rows.residuals)
        factor, failed = dpotrf(self.gram) if p else (self.gram, 0)
        self.root = None if failed else solve_triangular(factor, np.eye(p))  # of the inverse information

    def run(self, hold_slopes: bool = False) -> None:
        """Go on to the optimum, or until there is a proof of `separation`."""
        rows, precise, decrement = self.rows, False, np.inf
        unit = rows.weights.min() if rows.weights.size else 1.0
        # The last step may move no margin further than this, and leaves them within its square. Among many rows, the
        # furthest move is many times a typical one.
        arrived = min(max(1e-10 * self.groups.n, _CURRENT), 1e-4)
        for count in range(_MOST_STEPS):
            slopes = self._slopes_for(self._scores) * (not hold_slopes)
            step = np.append(slopes, combined(self.table, np.append(-slopes, 1)))
            decrement = self._fall + float(slopes @ self._scores)
            if not (count or hold_slopes or rows.offset.size):
                # From the groups' own log-odds, the step is a linear regression, which falls short by 1 - R².
                share = max(1 - decrement / (rows.weights.sum() if rows.weights.size else rows.y.size), 0.5)
                step, decrement = step / share, decrement / share
            self.point, length = rows.search(self.point, step, decrement)
            movement, setback = self.point.movement, self.point.setback
            if precise and (movement < arrived if length == 1 else not length):
                if movement > _CURRENT:  # no solve is needed, as the table's error counts only by its square
                    self._find_information()
                    self._lagging = True
                break
            # Each step carries a separated row about 1 further, whereas the moves of a row with an optimum fade.
            persistent = movement > 0.65 or rules.escaping(movement, decrement, unit)
            if not hold_slopes and persistent and setback < 1e-3 * movement:
                gains = (2 * rows.y - 1) * rows.products(step := length * step)
                tied = (gains <= max((setback * movement) ** 0.5, 1e-7)) | (rows.y % 1 > 0)
                if found := separation.near(rows, self.elimination.shape, step, tied):
                    self.separation = found
                    return
            if movement > _FAR:
                self._refit_groups()
            precise = movement**2 < 16 * arrived or decrement < 1e-12 * unit
            self.refresh(precise)
        self.converged = self.root is not None and (movement < arrived * length or decrement < 1e-10 * unit)
        # A separated row may have been carried so far that it no longer pulls on the steps.
        certain = rows.curvatures < _CERTAIN * (rows.weights.max() if rows.weights.size else 1.0)
        if not hold_slopes and certain.any():
            try:
                self.separation = separation.among(rows, self.elimination.shape, self.point.theta, certain)
            except separation.UndecidedError:
                self.converged = False

    def _refit_groups(self) -> None:
        """A step for each group alone. It needs no solve, and no test, since one of under 1.79 must lower the loss."""
        rows, sums, theta = self.rows, self.groups.sums, self.point.theta.copy()
        theta[rows.X.shape[1] + self.groups.others :] += (sums(rows.residuals) / sums(rows.curvatures)).clip(-1.5, 1.5)
        self.point = rows.at(theta)

    def _slopes_for(self, scores: Floats) -> Floats:
        return least_squares(self.gram, scores) if self.root is None else self.root @ (scores @ self.root)

    def refresh(self, precise: bool) -> None:
        """Solve again, for the curvatures at the present point."""
        self.elimination.weigh(self.rows.curvatures)
        self._regress(
            1e-9 * np.maximum(self._own_norms(), 1e-3 * np.sqrt(self.gram.diagonal())), 0.0 if precise else 0.03
        )

    def caught_up(self) -> "Newton":
        """The fit with its columns demeaned under the final curvatures, as scores and derivatives need them."""
        if not self._lagging:
            return self
        own = copy.copy(self)
        own.table, own.elimination = self.table.copy(), copy.copy(self.elimination)
        own.refresh(True)
        return own

    def correct_bias(self, factors: list[slice]) -> None:
        """Take from the slopes the leading bias that these factors' effects cause, and fit the effects again.

        This is the estimate of Fernández-Val and Weidner (2016), for predictors that are strictly exogenous.
        """
        if self._lagging:
            self.refresh(True)
        rows, shares = self.rows, np.zeros(self.groups.n)
        for codes, span in zip(self.groups.codes, self.groups.factors.spans, strict=True):
            if span in factors:
                shares += 0.5 / np.bincount(codes, rows.curvatures)[codes]
        pulls = self.demeaned.information(rows.curvatures, shares * rows.skews())[1]
        slopes = self._slopes_for(pulls)
        self.point = rows.at(self.point.theta + np.append(slopes, -combined(self.table, slopes)))
        self.refresh(False)
        self.run(hold_slopes=True)

    def direction(self, by_slopes: Floats, by_levels: Floats) -> tuple[Floats, Floats]:
        """For a quantity with these derivatives, return how the effects bear on it, and how the slopes do.

        The first is the margins of the effects that solve their equations for its derivatives. The second is its
        derivative by the solver's slopes, when the effects follow those.
        """
        gradient = (by_slopes - self.shift * by_levels[self.groups.others :].sum()) @ self.basis
        gradient -= (by_levels @ self.table).ravel()[: gradient.size]
        return self._fitted(np.zeros(self.groups.n), by_levels), gradient

    def spans(self, margins: Floats) -> bool:
        """Whether some slopes and effects give these margins."""
        weights, columns = self.rows.curvatures, self.demeaned.whole()
        left = margins - self._fitted(weights * margins, ABSENT)
        left -= columns @ least_squares(self.gram, weights * left @ columns)
        return bool(left**2 @ weights <= 1e-10 * (margins**2 @ weights))

    def _fitted(self, residuals: Floats, pulls: Floats) -> Floats:
        return self.groups.factors.summed(self._effects_for(residuals, pulls, 1e-9))

    def _effects_for(self, residuals: Floats, pulls: Floats, share: float) -> Floats:
        table = new_table(self.groups.levels.size, 0)
        self.elimination.regress(np.empty((self.groups.n, 0)), residuals, table, lambda norms: share * norms, pulls)
        return lane(table, 0)
