"""The rows of a fit with fixed or random effects, and the errors that allow for fixed ones.

Given its effects, such a fit is an ordinary one with an offset. Once its columns are also demeaned under the
curvatures, its scores are those of the slopes in a fit with a dummy for each level, so the ordinary sandwiches serve.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import null_space, solve_triangular

from fastlr._data import Indices
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._inputs import clusters
from fastlr._inputs.problem import Problem
from fastlr._kernels import ABSENT, Floats
from fastlr._models.families import NEVER
from fastlr._solvers.estimate import Estimate
from fastlr._solvers.grouped import confined, envelope
from fastlr._solvers.grouped.elimination import Elimination
from fastlr._solvers.grouped.fixed import FixedFit, kept_rows
from fastlr._solvers.grouped.groups import Factors
from fastlr._solvers.grouped.newton import Newton
from fastlr._solvers.grouped.random import RandomFit
from fastlr._statistics import covariance
from fastlr._statistics.covariance import Covariance
from fastlr._statistics.rows import FittedRows

_EXACT = 1e-10  # a squared residual, as a share of its variance


def centred(data: LocalData) -> LocalData:
    """The rows with a shift, which fixed effects absorb as an intercept would."""
    whole = LocalData(data.design, data.y, data.weights, data.offset, intercept=True)
    whole.totals = data.totals
    return whole.centred()


def _with_offset(problem: Problem, effects: Floats) -> Problem:
    data = problem.local
    offset = effects + data.offset if data.offset.size else effects
    return replace(problem, data=LocalData(data.design, data.y, data.weights, offset, intercept=data.intercept))


class RandomRows(FittedRows):
    """The offset of its `problem` includes the effects' modes. `plain` has the rows and their fit without those."""

    def __init__(self, plain: FittedRows, factors: Factors, fit: RandomFit) -> None:
        self.plain, self.factors, self.fit = plain, factors, fit
        super().__init__(_with_offset(plain.problem, factors.summed(fit.effects)), plain.remaining, fit.estimate)

    def changed(self) -> bool:
        return self.plain.changed()

    def null_loss(self) -> float:
        return self.plain.null_loss()


class FixedRows(FittedRows):
    """The offset of its `problem` includes the effects, and makes the rows that were set aside certain.

    `given` is the problem as it was read. `counted` has the response and clusters of the rows that were not dropped.
    """

    has_fixed_effects = True

    def __init__(self, given: Problem, factors: Factors, fit: FixedFit) -> None:
        self.given, self.factors, self.fit = given, factors, fit
        self.counted = given if np.count_nonzero(fit.kept) == given.data.totals.rows else _among(given, fit)
        super().__init__(replace(given, borrowed=False), given.data, fit.estimate)
        del self.problem, self.remaining  # few fits need the rows again, so those are made on request
        self.borrowed = given.borrowed
        self._unseen: Floats | None = None  # that of the fit's covariance, for the solver's slopes

    @cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        effects, newton = NEVER * (1 - 2 * self.given.local.y), self.fit.newton
        if newton is not None:
            finite = np.where(np.isfinite(self.fit.effects), self.fit.effects, 0)
            np.copyto(effects, self.factors.summed(finite), where=newton.groups.places < newton.groups.n)
        return _with_offset(self.counted, effects)

    @cached_property
    def remaining(self) -> LocalData:  # type: ignore[override]
        return self.problem.local

    def null_loss(self) -> float:
        """That of the rows that were not dropped, with an intercept for the effects."""
        data = self.given.local
        y, weights, offset = data.vectors_of(np.flatnonzero(self.fit.kept))
        kept = LocalData(Design(np.empty((y.size, 0))), y, weights, offset.ravel(), intercept=True)
        return FittedRows(replace(self.given, data=kept, borrowed=False), kept, self.estimate).null_loss()

    def covariance(self, cov: str) -> Covariance:
        """The slopes'. Its roots are found for the solver's columns, and then turned into those of X."""
        estimate, newton, response = self.estimate, self.fit.newton, self.counted.response
        if cov == "model" or newton is None or newton.root is None or (not newton.root.size and cov != "quasi"):
            return Covariance.of(cov, estimate, response)
        found = self._sandwich(cov, self._newton.demeaned, newton.root)
        self._unseen = found.unseen if cov == "quasi" else self._with_confined(newton.root, found.unseen)
        roots = (None if root is None else newton.basis @ root for root in (found.robust, self._unseen, found.excess))
        return Covariance.of(cov, estimate, response, *roots)

    def by_level(self, places: Any, values: Floats) -> Floats:
        """Each level's sum of the values of some of the rows."""
        levels = sum(self.factors.sizes)
        return np.asarray(sum(np.bincount(codes[places], values, levels) for codes in self.factors.codes))

    def error(self, cov: str, gradient: Floats) -> float:
        """The error of a quantity that has these derivatives by the slopes, and then by every level's effect.

        The direction in which the effects bear on it is one more column, which is orthogonal to the demeaned ones.
        """
        newton, (by_slopes, by_levels) = self.fit.newton, np.split(gradient, [self.estimate.theta.size])
        if newton is None or newton.root is None or not np.isfinite(gradient).all():
            return math.nan
        column, gradient = self._newton.direction(by_slopes, by_levels[newton.groups.levels])
        information, root = float(column**2 @ newton.rows.curvatures), np.pad(newton.root, (0, 1))
        if cov == "model":
            return math.sqrt(np.square(gradient @ newton.root).sum() + information)
        columns = np.column_stack([self._newton.demeaned.whole(), column])
        root[-1, -1] = max(information, 1e-300) ** -0.5
        gradient, found = np.append(gradient, information), self._sandwich(cov, Design(columns), root)
        # Only the slopes' variance can be unseen. Within a cluster that is a level, its effect rightly has no score.
        found = found._replace(unseen=None if self._unseen is None else np.pad(self._unseen, [(0, 1), (0, 0)]))
        return float(found.errors(lambda root: np.linalg.norm(gradient @ root, axis=-1)))

    @cached_property
    def _newton(self) -> Newton:
        assert self.fit.newton
        return self.fit.newton.caught_up()

    def _with_confined(self, root: Floats, unseen: Floats | None) -> Floats | None:
        """What the sandwich of the demeaned columns leaves `unseen`, and what one with the dummies would too."""
        problem, rows, known = self._sorted, self._newton.rows, root[:, :0] if unseen is None else unseen
        if problem.clusters and problem.clusters.ways:
            ways = [(way + 1)[problem.groups.astype(np.intp)] for way in problem.clusters.ways]
        else:  # the rows that are fitted exactly have no scores, so they are as one cluster
            squares = rows.residuals**2 * (problem.trials if problem.trials.size else 1)
            exact = squares < _EXACT * rows.curvatures * (rows.weights if rows.weights.size else 1)
            ways = [exact.astype(np.intp)] if exact.any() else []
        if ways and (rest := root @ null_space(solve_triangular(root, known).T)).size:
            known = np.hstack([known, confined.find(self._newton, rest, ways, covariance.MOST_UNSEEN)])
        return known if known.size else unseen

    def _sandwich(self, cov: str, design: Design, root: Floats) -> Covariance:
        problem = self._sorted
        if cov == "HC3":  # a row's score is its residual times its columns, so the columns can bear the factor
            design, cov = Design(design.converted(slice(0, design.n)) * self._inflation[:, None]), "HC0"
        rank = self.estimate.rank - design.p
        estimate = Estimate(problem.data.family, np.zeros((1, design.p)), root, 0.0, absorbed=rank)
        return covariance.find(cov, estimate, problem, problem.local.on(design))

    @cached_property
    def _sorted(self) -> Problem:
        """The rows as the solver has them, with their margins as the offset, and no columns."""
        assert self.fit.newton
        problem, rows, order = self.counted, self.fit.newton.rows, self.fit.newton.groups.sorted
        data = LocalData(Design(rows.X[:, :0]), rows.y, rows.weights, self.fit.newton.margins())
        cells = None if problem.groups is None else order(problem.groups)
        return replace(problem, data=data, trials=order(problem.trials), groups=cells, group_numbers=cells)

    @cached_property
    def _inflation(self) -> Floats:
        """1 over 1 less the leverage of each observation, or 0 for one that has a parameter to itself."""
        newton, redundancy, problem = self._newton, self.fit.redundancy, self._sorted
        assert redundancy and newton.root is not None  # noqa: PT018
        groups, rows = newton.groups, newton.rows
        elimination = Elimination(groups, newton.elimination.shape)
        if not elimination.planned().fits(groups.n):
            raise ValueError(
                f"cov='HC3' needs each row's leverage, which is limited to about {envelope.MOST_DENSE:,} crossed "
                f"levels beyond the largest factor's. This model has {groups.others:,}. Use cov='HC1', or groups."
            )
        elimination.weigh(rows.curvatures, 0.0, redundancy.ridges(groups))
        spread = newton.demeaned.whole() @ newton.root
        leverage = rows.curvatures * (
            elimination.factorised().variances(rows.curvatures).sum(0) + np.vecdot(spread, spread)
        )
        if rows.weights.size and not problem.response.rows_are_observations:
            leverage *= (problem.trials if problem.trials.size else 1) / rows.weights
        return 1 / np.where(leverage < 1 - 1e-8, 1 - leverage, np.inf)


def rescaled(problem: Problem, factors: Factors) -> Problem:
    """The problem with sampling weights whose mean is 1 on the rows that fixed effects keep, which `n_obs` counts."""
    data, response = problem.local, replace(problem.response)
    if not (kept := np.flatnonzero(kept_rows(data, factors))).size:
        return problem
    scale = kept.size / float(_repeats(problem, kept).sum())
    for name in ("totals", "saturated_loss", "log_choices"):
        setattr(response, name, scale * getattr(response, name))
    return replace(problem, data=LocalData(data.design, data.y, scale * data.weights, data.offset), response=response)


def _repeats(problem: Problem, rows: Indices) -> Floats:
    """Some rows' weights, without their trials."""
    weights = problem.local.vectors_of(rows)[1]
    return weights / np.maximum(problem.trials[rows], 1) if problem.trials.size else weights


def _among(problem: Problem, fit: FixedFit) -> Problem:
    """The problem with the response and clusters of the kept rows. A survey keeps its design, as for any subgroup."""
    data, dropped, response = problem.local, np.flatnonzero(~fit.kept), replace(problem.response)
    y, weights, _ = data.vectors_of(dropped)
    response.totals = response.totals - data.family.class_weights(y, weights)
    repeats = _repeats(problem, dropped)
    response.n_obs -= float(np.count_nonzero(weights) if response.rows_are_observations else repeats.sum())
    counted = replace(problem, response=response)
    if problem.clusters and not problem.clusters.sizes.size:
        cells, layout = clusters.among(problem.clusters, problem.groups, fit.kept.astype(np.float64))
        counted.set_clusters(layout, cells, cells)
    return counted


def is_nested(larger: FixedRows, smaller: FittedRows) -> bool:
    """Whether the smaller model's margins, for random parameters, are among the larger's. Both have the same rows."""
    random, newton = np.random.default_rng(0), larger.fit.newton
    data = (smaller.given if isinstance(smaller, FixedRows) else smaller.problem).local
    ours = larger.given.local
    if newton is None or data.n_rows != ours.n_rows or not np.array_equal(data.y, ours.y):
        return False
    sizes = (data := centred(data)).magnitudes().typical
    margins = newton.groups.sorted_columns(data, (random.normal(size=sizes.size) / sizes)[:, None])[:, 0]
    parts = [each.offset * sign for each, sign in ((data, 1), (ours, -1))]
    parts.append(
        smaller.factors.summed(random.normal(size=sum(smaller.factors.sizes)))
        if isinstance(smaller, FixedRows)
        else ABSENT
    )
    margins += sum(newton.groups.sorted(part) for part in parts if part.size)
    return newton.spans(margins)
