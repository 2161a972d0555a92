"""Fits along a path, each on the few columns that may be nonzero, and then checked against all the others."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Data, Indices
from fastlr._data.local.gradients import first_gradient, gradients
from fastlr._kernels import Floats
from fastlr._kernels.penalised.penalty import SLACK
from fastlr._models.penalty import Penalty
from fastlr._solvers import plan
from fastlr._solvers.copies import with_short_passes
from fastlr._solvers.objective import Settings, Solution
from fastlr._solvers.proximal.newton import ProxNewton

Mask = NDArray[np.bool_]

_SPARE = 48  # columns beyond the nonzero ones, at the least
_MOST_SHARE = 0.7  # of the columns, for a working set to be worth its copy
_STRETCH = 8  # strengths that share a working set and a check, at the most
_NEAR = 0.6  # the least ratio of the last of those strengths to the one before them
_ROUGH = 0.5  # the tolerance of a fit that lacks as many columns as it uses


def follow(data: Data, penalty: Penalty, strengths: Floats, theta: Floats, settings: Settings) -> Iterator[Solution]:
    """The optimum at each of the falling `strengths`, starting from `theta`, which must be within the bounds."""
    little_to_screen = data.n_columns * _MOST_SHARE < _SPARE or 2 * np.count_nonzero(penalty.l1[0]) <= data.n_columns
    if little_to_screen or plan.starts_on_hessian(plan.hessian_passes(data)):
        solver = ProxNewton(data, penalty, theta, len(strengths))
        return (solver.minimise(strength, settings) for strength in strengths.tolist())
    return _Screened(data, penalty, theta, settings).follow(strengths)


class _Screened:
    def __init__(self, data: Data, penalty: Penalty, theta: Floats, settings: Settings) -> None:
        self.data, self.penalty, self.theta, self.settings = data, penalty, theta, settings
        self.always = penalty.l1[0, : data.n_columns] == 0
        self.gradient = first_gradient(data, theta)
        self.trend: Floats | None = None  # the gradient's derivative in the strength
        self.solved = np.inf  # the strength at which `theta` is the optimum

    def follow(self, strengths: Floats) -> Iterator[Solution]:
        done, suspects = 0, np.zeros(self.data.n_columns, bool)
        while done < len(strengths):
            stretch = strengths[done : done + _STRETCH]
            stretch = stretch[stretch >= _NEAR * self.solved]
            solutions = self._stretch(stretch, suspects) if len(stretch) > 1 else []
            for solution in solutions or [self._single(float(strengths[done]), suspects)]:
                done += 1
                yield solution

    def _stretch(self, strengths: Floats, suspects: Mask) -> list[Solution]:
        """The solutions at the first of these strengths, up to one that needed another column, which is a suspect."""
        ahead = self.gradient if self.trend is None else self.gradient + self.trend * (strengths[-1] - self.solved)
        scores = self.penalty.thresholds(ahead) / strengths[-1]
        used, wanting = self._counts(scores)
        scores += 0.5 * self.penalty.thresholds(self.gradient) / self.solved
        columns = self._choose(scores, suspects, _SPARE + used // 8 + min(2 * wanting, used + 4 * _SPARE))
        solutions, found, missed = self._solve(columns, strengths, self.settings)
        suspects[:] = missed.any(axis=0)
        count = int(np.append(missed.any(axis=1), True).argmax())
        if count:
            first, strength = (found[count - 3], strengths[count - 3]) if count > 2 else (self.gradient, self.solved)
            self.theta, self.gradient, self.solved = solutions[count - 1].theta, found[count - 1], strengths[count - 1]
            self.trend = (self.gradient - first) / (self.solved - strength) if self.solved < strength else None
        return solutions[:count]

    def _single(self, strength: float, suspects: Mask) -> Solution:
        """Grow the working set on rough fits, until nearly all of its columns are known."""
        history: list[float] = []
        suspects[:], rough, rounds = False, True, 0
        while True:
            scores = self.penalty.thresholds(self.gradient) / strength
            used, wanting = self._counts(scores)
            rough = rough and wanting > 0.1 * used + 8 and rounds < 12
            spare = min(max(used, self._first_size()), 2 * wanting + _SPARE + used // 8)
            columns = self._choose(scores, suspects, spare)
            tol = max(min(_ROUGH * wanting / (used + 1), 1.0), 0.03, self.settings.tol) if rough else self.settings.tol
            settings = self.settings._replace(tol=tol, max_iter=max(self.settings.max_iter - len(history), 0))
            (solution,), (self.gradient,), missed = self._solve(columns, np.array([strength]), settings)
            self.theta, history, rounds = solution.theta, history + solution.history, rounds + 1
            if len(history) >= self.settings.max_iter or not (rough or missed.any()):
                solution.history, solution.converged = history, solution.converged and not (rough or missed.any())
                self.solved, self.trend, suspects[:] = strength, None, False
                return solution
            if not rough:  # from here the set only grows, so that rounding cannot make it cycle
                suspects[columns] = True

    def _first_size(self) -> int:
        """As many columns as make a pass over them cheap beside one over all, if there are rows enough to use them."""
        return max(_SPARE, min(self.data.n_columns // 8, self.data.totals.rows // 2))

    def _used(self) -> Mask:
        return self.always | self.theta[:, : self.data.n_columns].any(axis=0)

    def _counts(self, scores: Floats) -> tuple[int, int]:
        """Count the columns in use, and the others that would move."""
        used = self._used()
        return int(np.count_nonzero(used)), int(np.count_nonzero((scores > 1) & ~used))

    def _choose(self, scores: Floats, suspects: Mask, spare: int) -> Indices:
        """The columns in use, the suspects, and the best of the rest."""
        kept = self._used() | suspects
        count = spare + np.count_nonzero(kept)
        if count > _MOST_SHARE * scores.size:
            return np.arange(scores.size)
        return np.sort(np.argpartition(np.where(kept, -np.inf, -scores), count)[:count])

    def _solve(self, columns: Indices, strengths: Floats, settings: Settings) -> tuple[list[Solution], Floats, Mask]:
        """For each strength: the fit on these columns, the gradient over all, and those left out that would move."""
        data, positions = self.data, self.penalty.positions(columns)
        part = data if columns.size == data.n_columns else with_short_passes(data.subset(columns))
        start = self.theta.take(positions, axis=1)
        solver = ProxNewton(part, self.penalty.subset(columns), start, len(strengths))
        solutions = [solver.minimise(strength, settings) for strength in strengths.tolist()]
        found = gradients(data, part, positions, [solution.theta for solution in solutions])
        missed = self.penalty.thresholds(found) > strengths[:, None] * (1 + SLACK)
        missed[:, columns] = False
        for solution in solutions:
            solution.theta = self._spread(solution.theta, positions)
            if solution.separation is not None:
                solution.separation = self._spread(solution.separation, positions)
        return solutions, found, missed

    def _spread(self, values: Floats, positions: Indices) -> Floats:
        whole = np.zeros(self.theta.shape)
        whole[:, positions] = values
        return whole
