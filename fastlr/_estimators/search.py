"""The search for C: every fold's path at every `l1_ratio`, taken forward together until the best score is found."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Indices
from fastlr._estimators.folds import Fold
from fastlr._estimators.paths import Paths
from fastlr._estimators.scoring import Scorer
from fastlr._kernels import ABSENT, Floats
from fastlr._machine import threads
from fastlr._solvers.objective import Solution

Place = tuple[int, int]  # of a ratio, and of a C in its grid

_THREADED_WORK = 300_000  # in a pass. Below it a fit is mostly Python, and threads would queue for the GIL.
_FIRST_STRETCH = 10  # values of C that are always tried
_MOST_PAUSED = 24  # paths that keep their solvers between stretches. More would hold too much memory.
_PAST_THE_BEST = 3  # the least factor in C by which a search passes its best score
_LEAST_GAIN = 1e-6  # for which a grid goes on, as a share of the scores' size
_MOST_EXTENSIONS = 12  # at each end of a grid, of about a factor of ten each


@dataclass(eq=False)
class Trail:
    """One path, as far as it has gone. That on all rows has no held-out rows, and so no scores."""

    paths: Paths
    l1_ratio: float
    test: Indices | None = None
    solutions: list[Solution] = field(default_factory=list)
    coefficients: list[Floats] = field(default_factory=list)  # with the intercept as the last column
    scores: list[float] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)  # on the held-out rows
    latest: Floats = field(default_factory=lambda: ABSENT)  # the parameters of the latest fit

    def training_loss(self) -> float:
        data = self.paths.problem.data
        return data.evaluate(self.latest).loss / data.totals.weight


class Search:
    """The folds' parameters are dropped once they are scored, unless `keep` is set. `report` is told of each fit."""

    def __init__(
        self,
        whole: Paths,
        folds: list[Fold | None],
        ratios: list[float],
        scorer: Scorer,
        keep: bool,
        report: Callable[[int], object],
    ) -> None:
        def trails(paths: Paths, test: Indices | None = None) -> list[Trail]:
            paths = replace(paths, settings=paths.settings._replace(report=report))
            return [Trail(paths, ratio, test) for ratio in ratios]

        self.scorer, self.keep, self.n_folds = scorer, keep, len(folds)
        self.likelihood: Scorer | None = None  # for the held-out loss, where the search needs it
        self.whole, self.folds = trails(whole), {number: trails(*fold) for number, fold in enumerate(folds) if fold}
        self.Cs = np.empty((len(ratios), 0))
        self.scores = np.empty((len(folds), *self.Cs.shape))  # NaN for a fold that cannot be scored

    @property
    def trails(self) -> list[Trail]:
        return list(itertools.chain(self.whole, *self.folds.values()))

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
        self._add(grids, lambda trail, which: trail.paths.fit(grids[which], trail.l1_ratio), first)

    def explore(self, grids: Floats) -> None:
        """Follow geometric grids until the scores turn, and beyond either end while they improve towards it."""
        self.likelihood = self.scorer.of_likelihood()
        self._follow(grids)
        if grids.shape[1] == 1:
            return
        steps = np.minimum(grids[:, 1:2] / grids[:, :1], 10)
        factors = steps ** np.arange(1, round(1 / math.log10(steps.max())) + 1)
        span = factors.shape[1] // 2 + 2
        for _ in range(_MOST_EXTENSIONS):
            if not _improving(self.means, span).any() or self._turned(self._overfitting()):
                break
            self.try_all(self.Cs[:, -1:] * factors)
        for _ in range(_MOST_EXTENSIONS):
            if not _improving(self.means[:, ::-1], span).any():
                break
            self.try_all(self.Cs[:, :1] / factors[:, ::-1], first=True)

    def _follow(self, grids: Floats) -> None:
        """Take the grids a stretch at a time. A look at the scores has a cost, so few come before the turn."""
        count, pauses = grids.shape[1], len(self.trails) <= _MOST_PAUSED
        solvers: dict[Trail, Iterator[Solution]] = {}

        def advance(trail: Trail, which: int) -> list[Solution]:
            solver = solvers.get(trail) or trail.paths.follow(grids[which, done:], trail.l1_ratio)
            if pauses:
                solvers[trail] = solver
            return list(itertools.islice(solver, stretch))

        stretch = max(_FIRST_STRETCH, count // 5)
        while (done := self.Cs.shape[1]) < count:
            self._add(grids[:, done : done + stretch], advance)
            if self._turned(overfitting := self._overfitting()):
                return
            stretch = max(count // (20 if overfitting > 0.5 else 5), 1)

    def _overfitting(self) -> float:
        """The latest gap between held-out and training loss, over the best held-out loss; the least for any ratio."""
        shares = []
        for trails in zip(*self.folds.values(), strict=True):
            held_out = np.mean([trail.losses for trail in trails], axis=0)
            gap = held_out[-1] - np.mean([trail.training_loss() for trail in trails])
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

    def _add(self, Cs: Floats, fit: Callable[[Trail, int], list[Solution]], first: bool = False) -> None:
        trails, data, at = self.trails, self.whole[0].paths.problem.local, 0 if first else self.Cs.shape[1]
        available = threads.get_num_threads()
        at_once = 1 if data.design.work * data.outputs <= _THREADED_WORK else min(available, len(trails))

        def run(number: int) -> None:
            trail = trails[number]
            with threads.at_most(available // at_once):
                solutions = fit(trail, number % len(Cs))
                trail.solutions[at:at] = solutions if trail.test is None else self._score(trail, solutions, at)

        if at_once > 1:
            threads.parallel_map(run, range(len(trails)))
        else:
            list(map(run, range(len(trails))))
        self.Cs = np.hstack([Cs, self.Cs] if first else [self.Cs, Cs])
        self.scores = np.full((self.n_folds, *self.Cs.shape), np.nan)
        self.scores[list(self.folds)] = [[trail.scores for trail in fold] for fold in self.folds.values()]
        for fold in self.scored or self.folds:
            if not np.isfinite(self.scores[fold]).all():
                raise ValueError(
                    f"scoring={self.scorer.scoring!r} has no finite value on fold {fold}, whose held-out rows may lack "
                    'a class. Use a stratified cv with fewer folds, or scoring="neg_log_loss".'
                )

    def _score(self, trail: Trail, solutions: list[Solution], at: int) -> list[Solution]:
        """Record a fold's new fits at this place on its path, and return their findings without their parameters."""
        assert trail.test is not None
        models, trail.latest = trail.paths.coefficients(solutions), solutions[-1].theta
        trail.scores[at:at] = scores = self.scorer(trail.test, *models)
        if likelihood := self.likelihood:
            trail.losses[at:at] = -(scores if likelihood is self.scorer else likelihood(trail.test, *models))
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
        places = [common or choice(self.Cs, self.scores[number]) for number in self.scored]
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


def choice(Cs: Floats, scores: Floats, errors: Floats | None = None) -> Place:
    """The place of the strongest penalty that has the best score, or one within its `errors` of the best."""

    def strongest(score: float) -> int:
        return int(min(np.flatnonzero(scores[which] >= score), key=lambda at: Cs[which, at]))

    which = int(scores.max(axis=1).argmax())
    best = strongest(scores[which].max())
    return which, best if errors is None else strongest(scores[which, best] - errors[which, best])
