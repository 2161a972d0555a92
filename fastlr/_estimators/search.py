"""The search for C: every fold's path at every `l1_ratio`, taken forward together until the best score is found."""

import bisect
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline, make_interp_spline

from fastlr._data.local.data import LocalData
from fastlr._estimators.folds import Fold
from fastlr._estimators.paths import Fitter, Paths
from fastlr._estimators.scoring import DaskScorer, Scorer
from fastlr._kernels import ABSENT, Floats
from fastlr._machine import threads
from fastlr._solvers.objective import Solution

Place = tuple[int, int]  # of a ratio, and of a C in its grid

_THREADED_WORK = 300_000  # in a pass. Below it a fit is mostly Python, and threads would queue for the GIL.
_THREADED_ROUGH_WORK = 800_000  # the same for the short fits of a search in strides
_FIRST_STRETCH = 10  # values of C that are always tried
_MOST_PAUSED = 24  # paths that keep their solvers between stretches. More would hold too much memory.
_PAST_THE_BEST = 3  # the least factor in C by which a search passes its best score
_LEAST_GAIN = 1e-6  # for which a grid goes on, as a share of the scores' size
_WORTH_A_FIT = 5e-4  # the gain for which a value near the best is tried, as a share of the best score
_MOST_EXTENSIONS = 12  # at each end of a grid, of about a factor of ten each


@dataclass(eq=False)
class Trail:
    """One path, as far as it has gone. That on all rows has no held-out rows, and so no scores."""

    paths: Paths
    l1_ratio: float
    test: Any = None  # as a `Fold` has them
    solutions: list[Solution] = field(default_factory=list)
    coefficients: list[Floats] = field(default_factory=list)  # with the intercept as the last column
    scores: list[float] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)  # on the held-out rows
    training_loss: float = math.nan  # under the weakest penalty so far


class Search:
    """The folds' parameters are dropped once they are scored, unless `keep` is set. `report` is told of each fit."""

    def __init__(
        self,
        whole: Paths,
        folds: list[Fold | None],
        ratios: list[float],
        scorer: Scorer | DaskScorer,
        keep: bool,
        report: Callable[[int], object],
    ) -> None:
        def trails(paths: Paths, test: Any = None) -> list[Trail]:
            paths = replace(paths, settings=paths.settings._replace(report=report))
            return [Trail(paths, ratio, test) for ratio in ratios]

        self.scorer, self.keep, self.n_folds = scorer, keep, len(folds)
        self.likelihood: Scorer | DaskScorer | None = None  # for the held-out loss, where the search needs it
        self.whole, self.folds = trails(whole), {number: trails(*fold) for number, fold in enumerate(folds) if fold}
        self.trails = list(itertools.chain(self.whole, *self.folds.values()))
        self.fitters: dict[Trail, Fitter] = {}
        data = whole.problem.data  # on Dask, the work in this process is small
        self.work = data.design.work * data.outputs if isinstance(data, LocalData) else 0
        self.is_small = self.in_turn = self.work <= _THREADED_WORK
        self.Cs = np.empty((len(ratios), 0))
        self.scores = np.empty((len(folds), *self.Cs.shape))  # NaN for a fold that cannot be scored

    @property
    def scored(self) -> list[int]:
        """The numbers of the folds that have scores."""
        return np.flatnonzero(~np.isnan(self.scores).all(axis=(1, 2))).tolist()

    @property
    def means(self) -> Floats:
        return np.asarray(self.scores[self.scored].mean(axis=0))

    @property
    def errors(self) -> Floats:
        scores = self.scores[self.scored]
        return np.asarray(scores.std(axis=0) / math.sqrt(max(len(scores) - 1, 1)))

    def try_all(self, grids: Floats, first: bool = False) -> None:
        """Fit and score a row of `grids` for each ratio. They go after the values tried so far, or `first`."""
        self._add(grids, lambda trail, Cs: trail.paths.fit(Cs, trail.l1_ratio), 0 if first else self.Cs.shape[1])

    def choice(self, one_error: bool) -> Place:
        """The place of the best mean score, or of the strongest penalty within one standard error of it."""
        return _choice(self.Cs, self.means, self.errors if one_error else None)

    def explore(self, grids: Floats) -> None:
        """Follow geometric grids until the scores turn, and beyond either end while they improve towards it."""
        self.likelihood, count = self.scorer.of_likelihood(), grids.shape[1]
        stretch = max(_FIRST_STRETCH, count // 5)  # a look at the scores has a cost, so few come before the turn
        planned = dict(zip(self.trails, itertools.cycle(grids)))

        def begin(trail: Trail) -> Fitter:
            return trail.paths.follow(planned[trail][done:], trail.l1_ratio)

        while (done := self.Cs.shape[1]) < count:
            self._resume(grids[:, done : done + stretch], begin, done)
            if self._turned(overfitting := self._overfitting()):
                break
            stretch = max(count // (20 if overfitting > 0.5 else 5), 1)
        if count == 1:
            return
        steps = np.minimum(grids[:, 1:2] / grids[:, :1], 10)
        factors = steps ** np.arange(1, round(1 / math.log10(steps.max())) + 1)
        span = factors.shape[1] // 2 + 2
        for _ in range(_MOST_EXTENSIONS):
            if not self._unfinished(span) or self._turned(self._overfitting()):
                break
            self.try_all(self.Cs[:, -1:] * factors)
        for _ in range(_MOST_EXTENSIONS):
            if not _improving(self.means[:, ::-1], span).any():
                break
            self.try_all(self.Cs[:, :1] / factors[:, ::-1], first=True)

    def stride(self, grid: Floats, tol: float, one_error: bool) -> None:
        """As `explore`, for one ridge without bounds, whose scores are so smooth that most of the grid can be skipped.

        The folds are fitted to `tol`. The strides are long until overfitting shows that the best score is near.
        """
        self.likelihood, step, reach = self.scorer.of_likelihood(), min(grid[1] / grid[0], 10), 100 * grid[-1]
        self.in_turn = self.work <= _THREADED_ROUGH_WORK
        tried: list[int] = []  # in steps from the start of the grid

        def steps(factor: float) -> int:
            return max(round(math.log(factor, step)), 1)

        def begin(trail: Trail) -> Fitter:
            return trail.paths.ridge_fits(reach, trail.paths.settings.tol if trail.test is None else tol)

        def visit(point: int) -> None:
            nonlocal reach
            if (C := grid[0] * step**point) > reach:  # a fitter's set-up depends on its weakest penalty
                self.fitters, reach = {}, 1e4 * C
            tried.insert(at := bisect.bisect(tried, point), point)
            self._resume(np.array([[C]]), begin, at)

        visit(0)
        while not self._turned(overfitting := self._overfitting()):
            beyond = math.log10(self.Cs[0, -1] / grid[-1])
            if beyond > _MOST_EXTENSIONS or (beyond > -1e-9 and not self._unfinished(2)):
                break
            visit(tried[-1] + steps(100 if overfitting < 0.02 else 10 if overfitting < 0.7 else 4))
        while _improving(self.means[:, ::-1], 2).any() and tried[0] > -_MOST_EXTENSIONS * steps(10):
            visit(tried[0] - steps(10))
        while (point := _most_promising(tried, self.means[0])) is not None:
            visit(point)
        while one_error and (at := self.choice(True)[1]) and tried[at] > tried[at - 1] + 1:
            visit((tried[at - 1] + tried[at]) // 2)

    def _resume(self, Cs: Floats, begin: Callable[[Trail], Fitter], at: int) -> None:
        """Add these values of C by each trail's fitter. A trail that has none will `begin` one."""

        def fit(trail: Trail, Cs: Floats) -> list[Solution]:
            with np.errstate(all="ignore"):
                fitter = self.fitters.get(trail) or begin(trail)
                solutions = fitter(Cs)
            if len(self.trails) <= _MOST_PAUSED:
                self.fitters[trail] = fitter
            trail.paths.settings.report(Cs.size)
            return solutions

        self._add(Cs, fit, at)

    def _unfinished(self, span: int) -> bool:
        """Whether the scores still rise, or may be level only because columns in small units are not yet in play."""
        return bool(_improving(self.means, span).any()) or any(
            C * trail.paths.strength_for_small_columns(trail.l1_ratio) < 1
            for trail, C in zip(self.whole, self.Cs[:, -1].tolist(), strict=True)
        )

    def _overfitting(self) -> float:
        """The latest gap between held-out and training loss, over the best held-out loss; the least for any ratio."""
        shares = []
        for trails in zip(*self.folds.values(), strict=True):
            held_out = np.mean([trail.losses for trail in trails], axis=0)
            gap = held_out[-1] - np.mean([trail.training_loss for trail in trails])
            shares.append(gap / max(held_out.min(), 1e-300))
        return float(min(shares))

    def _turned(self, overfitting: float) -> bool:
        """Whether, at every ratio, the best score is well behind and a weaker penalty can only overfit more.

        A dip in the scores does not show that, since columns in small units come into play later than the others. But
        the gap between the held-out and the training loss widens as the penalty weakens, and the latter cannot fall
        below zero. So once the gap alone is more than the best held-out loss, no later fit should do better.
        """
        best = self.Cs[np.arange(len(self.Cs)), self.means.argmax(axis=1)]
        return overfitting > 1 and bool((self.Cs[:, -1] >= _PAST_THE_BEST * best).all())

    def _add(self, Cs: Floats, fit: Callable[[Trail, Floats], list[Solution]], at: int) -> None:
        trails, available = self.trails, threads.get_num_threads()
        at_once = 1 if self.in_turn else min(available, len(trails))

        def run(number: int) -> None:
            trail, own = trails[number], Cs[number % len(Cs)]
            with threads.at_most(available // at_once):
                solutions = fit(trail, own)
                trail.solutions[at:at] = solutions if trail.test is None else self._score(trail, own, solutions, at)

        if at_once > 1:
            threads.parallel_map(run, range(len(trails)))
        else:
            list(map(run, range(len(trails))))
        self.Cs = np.hstack([self.Cs[:, :at], Cs, self.Cs[:, at:]])
        self.scores = np.full((self.n_folds, *self.Cs.shape), np.nan)
        self.scores[list(self.folds)] = [[trail.scores for trail in fold] for fold in self.folds.values()]
        for fold in self.scored or self.folds:
            if not np.isfinite(self.scores[fold]).all():
                raise ValueError(
                    f"scoring={self.scorer.scoring!r} has no finite value on fold {fold}, whose held-out rows may lack "
                    'a class. Use a stratified cv with fewer folds, or scoring="neg_log_loss".'
                )

    def _score(self, trail: Trail, Cs: Floats, solutions: list[Solution], at: int) -> list[Solution]:
        """Record a fold's new fits at this place on its path, and return their findings without their parameters."""
        assert trail.test is not None
        models = trail.paths.coefficients(solutions)
        trail.scores[at:at] = scores = self.scorer(trail.test, *models)
        if likelihood := self.likelihood:
            trail.losses[at:at] = -(scores if likelihood is self.scorer else likelihood(trail.test, *models))
            if at == self.Cs.shape[1]:
                trail.training_loss = trail.paths.mean_loss(solutions[-1], Cs[-1], trail.l1_ratio)
        if self.keep:
            trail.coefficients[at:at] = np.dstack(models)
        return [replace(solution, theta=ABSENT) for solution in solutions]

    def coefficients(self) -> Floats:
        """Of every fold's fits: `(folds, ratios, k, outputs, columns)`, with any intercept as the last column."""
        some = next(iter(self.folds.values()))[0]
        found = np.full((*self.scores.shape, *some.coefficients[0].shape), np.nan)
        for number, fold in self.folds.items():
            found[number] = [trail.coefficients for trail in fold]
        return found if some.paths.problem.data.intercept else found[..., :-1]

    def averaged(self, common: Place | None) -> tuple[list[Place], list[Solution], tuple[Floats, Floats]]:
        """Each fold's best place, or the `common` one; the fits there; and their mean `coef_` and `intercept_`."""
        places = [common or _choice(self.Cs, self.scores[number]) for number in self.scored]
        trails = [self.folds[number][which] for number, (which, _) in zip(self.scored, places, strict=True)]
        fits = [trail.solutions[at] for trail, (_, at) in zip(trails, places, strict=True)]
        models = np.array([trail.coefficients[at] for trail, (_, at) in zip(trails, places, strict=True)])
        # A rare class is averaged over the folds that were trained on it, if there are any.
        trained = np.zeros((*models.shape[:2], 1), bool)
        for classes, trail in zip(trained, trails, strict=True):
            classes[trail.paths.problem.fitted_classes] = True
        mean = models.mean(axis=0, where=trained | ~trained.any(axis=0))
        return places, fits, (mean[:, :-1].copy(), mean[:, -1].copy())


def _improving(means: Floats, span: int) -> NDArray[np.bool_]:
    """For each ratio, whether the last score is the best of the last `span`, and clearly above the first of them."""
    last = means[:, -span:]
    return np.asarray((last[:, -1] == last.max(axis=1)) & (last[:, -1] - last[:, 0] > _LEAST_GAIN * abs(means).max()))


def _most_promising(points: list[int], means: Floats) -> int | None:
    """The untried point whose score could be highest, by a spline through the others, if it could beat them."""
    between = np.setdiff1d(np.arange(points[0], points[-1]), points)
    if not between.size:
        return None
    cubic = CubicSpline(points, means, bc_type="natural")(between)
    quadratic = make_interp_spline(points, means, min(2, len(points) - 1))(between)
    hopes = cubic + abs(cubic - quadratic)  # their difference stands for the error
    enough = _WORTH_A_FIT * max(abs(means.max()), abs(means[0]) / 10)  # the best may be next to zero
    return int(between[hopes.argmax()]) if hopes.max() > means.max() + enough else None


def _choice(Cs: Floats, scores: Floats, errors: Floats | None = None) -> Place:
    """The place of the strongest penalty that has the best score, or one within its `errors` of the best."""

    def strongest(score: float) -> int:
        return int(min(np.flatnonzero(scores[which] >= score), key=lambda at: Cs[which, at]))

    which = int(scores.max(axis=1).argmax())
    best = strongest(scores[which].max())
    return which, best if errors is None else strongest(scores[which, best] - errors[which, best])
