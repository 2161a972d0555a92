"""`LogisticRegressionCV`: the penalty chosen by cross-validation."""

import itertools
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastlr._classifier import ConvergenceWarning, LinearClassifier
from fastlr._data import NotFiniteError
from fastlr._inputs import labels, numbers, penalties
from fastlr._kernels import Floats
from fastlr._machine import threads
from fastlr._outputs import messages
from fastlr._solvers.objective import Settings, Solution
from fastlr._tuning.folds import Fold, Scorer, split
from fastlr._tuning.paths import Paths, checked_Cs, checked_min_ratio
from fastlr.estimator import EXACT_SOLVERS
from fastlr.path import path_of

_THREADED_WORK = 300_000  # in a pass. Below it a fit is mostly Python, and threads would queue for the GIL.


class LogisticRegressionCV(LinearClassifier):
    """`LogisticRegression` at the C and `l1_ratio` that score best on held-out rows.

    `Cs`, `min_ratio` and `standardize` are as for `logistic_path`. All folds use the grid of the whole data, but each
    is standardised on its own rows. Other parameters that are not listed, and the methods that predict and score, are
    as for `LogisticRegression`.

    Parameters
    ----------
    l1_ratios : float or list of floats
        Each from 0 for ridge to 1 for the lasso.
    cv : int, splitter or list of (train, test)
        A number means that many stratified folds, unshuffled.
    scoring : str or callable
        A scikit-learn scorer, or its name. Higher is better.
    rule : "best" or "1se"
        `"1se"` takes the strongest penalty whose mean score is within one standard error of the best, at the best
        `l1_ratio`.
    penalty : str
        For code written for scikit-learn: `"l1"` and `"l2"` override `l1_ratios`. `solver` and `random_state` are
        accepted for the same reason, and change nothing.
    verbose : int
        Above 0, a progress bar counts the fits.

    Attributes
    ----------
    C_, l1_ratio_ : float
        The choice.
    coef_, intercept_, classes_, n_iter_, converged_, n_features_in_, feature_names_in_
        As for `LogisticRegression`, fitted to all rows at that choice.
    l1_ratios_ : array of shape (ratios,)
    Cs_ : array of shape (ratios, k)
        The grid for each of them.
    scores_ : array of shape (folds, ratios, k)
    mean_scores_, std_errors_ : arrays of shape (ratios, k)
        The mean over the folds, and its standard error.
    path_ : LogisticPath
        The path on all rows, at `l1_ratio_`.
    """

    def __init__(
        self,
        Cs: int | ArrayLike = 100,
        *,
        l1_ratios: ArrayLike | None = (0.0,),
        cv: Any = 5,
        scoring: Any = "neg_log_loss",
        rule: str = "best",
        min_ratio: float | None = None,
        standardize: bool = False,
        penalty_factor: ArrayLike | None = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        penalty: str = "auto",
        solver: str = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.min_ratio = min_ratio
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.penalty = penalty
        self.solver = solver
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose the penalty, and fit all rows with it.

        `sample_weight` and `offset` apply to the fits and to the scores. `groups` goes to the splitter.
        """
        ratios, wanted, min_ratio, settings = self._checked_parameters()
        fitted_on = self._training(X, y, sample_weight, offset, groups=groups)
        data, shape = fitted_on.data, penalties.shape(fitted_on, self.penalty_factor, self.bounds)
        codes = labels.encode(labels.label_vector(y, data.n_rows))[1].astype(np.intp)
        weights = numbers.row_weights(sample_weight, "sample_weight", data.n_rows)
        offsets = numbers.row_offsets(offset, data.n_rows, 1 if data.outputs == 1 else fitted_on.classes.size)
        scorer = Scorer(self.scoring, fitted_on, codes, weights, offsets)
        with self._threads():
            folds = split(self.cv, fitted_on, codes, weights, groups)
        fits = len(ratios) * (len(folds) + 1) * (wanted if isinstance(wanted, int) else wanted.size)
        try:
            with self._threads(), threads.serial_blas(), messages.progress(self.verbose, "fit", fits) as report:
                paths = Paths(fitted_on, shape, bool(self.standardize), settings._replace(report=report))
                scales = paths.scales(data)
                grids = np.array([paths.grid(wanted, ratio, min_ratio, scales) for ratio in ratios])
                solutions, scores = _cross_validate(paths, folds, scorer, ratios, grids)
        except NotFiniteError:
            messages.raise_not_finite(data, fitted_on.names)
        for fold in np.flatnonzero(~np.isfinite(scores).all(axis=(1, 2)))[:1]:
            raise ValueError(
                f"scoring={self.scoring!r} has no finite value on fold {fold}, whose held-out rows may lack a class. "
                'Use a stratified cv with fewer folds, or scoring="neg_log_loss".'
            )
        means = scores.mean(axis=0)
        errors = scores.std(axis=0) / np.sqrt(max(len(folds) - 1, 1))
        which, at = _choice(grids, means, errors, self.rule)
        everything = [solution for path in solutions for solution in path]
        for message, category in paths.findings(everything, np.resize(grids, len(everything)), ConvergenceWarning):
            warnings.warn(message, category, stacklevel=2)
        self._adopt(fitted_on, solutions[which][at].theta)
        self.C_, self.l1_ratio_ = float(grids[which, at]), ratios[which]
        self.Cs_, self.l1_ratios_ = grids, np.array(ratios)
        self.scores_, self.mean_scores_, self.std_errors_ = scores, means, errors
        self.path_ = path_of(paths, solutions[which], grids[which], ratios[which])
        self.converged_, self.n_iter_ = bool(self.path_.converged[at]), self.path_.n_iter[at : at + 1].copy()
        return self

    def _checked_parameters(self) -> tuple[list[float], int | Floats, float | None, Settings]:
        numbers.choice(self.rule, "rule", ("best", "1se"))
        numbers.flag(self.standardize, "standardize")
        numbers.choice(self.solver, "solver", EXACT_SOLVERS)
        numbers.choice(self.penalty, "penalty", ("auto", "l2", "l1", "elasticnet"))
        given = 1 if self.penalty == "l1" else 0 if self.penalty == "l2" or self.l1_ratios is None else self.l1_ratios
        ratios = [penalties.ratio(ratio, "Each of l1_ratios") for ratio in np.ravel(given).tolist()]
        if not ratios:
            raise ValueError("l1_ratios is empty. Pass [0] for ridge, [1] for the lasso, or several values to try.")
        tol = numbers.positive_number(self.tol, "tol", zero=True)
        settings = Settings(tol, numbers.whole_number(self.max_iter, "max_iter"))
        return ratios, checked_Cs(self.Cs), checked_min_ratio(self.min_ratio), settings


def _cross_validate(
    paths: Paths, folds: list[Fold], scorer: Scorer, ratios: list[float], grids: Floats
) -> tuple[list[list[Solution]], Floats]:
    """The paths, first on all rows and then on each fold, for each ratio in turn; and the folds' scores."""
    whole, available = paths.fitted_on.data, threads.get_num_threads()
    jobs = list(itertools.product([None, *folds], range(len(ratios))))
    small = whole.design.work * whole.outputs <= _THREADED_WORK
    at_once = 1 if small else min(available, len(jobs))
    # On small data two more digits cost next to nothing, and make weights and repeated rows agree to eight.
    final = paths._replace(settings=paths.settings._replace(tol=paths.settings.tol / 100)) if small else paths

    def run(job: tuple[Fold | None, int]) -> tuple[list[Solution], Floats | None]:
        fold, which = job
        data = whole if fold is None else fold.data(whole)
        with threads.at_most(available // at_once):
            solutions = (final if fold is None else paths).fit(data, grids[which], ratios[which], paths.scales(data))
            if fold is None:
                return solutions, None
            scores = scorer(fold.test, *paths.coefficients(solutions))
        for solution in solutions:  # only its findings are still needed
            solution.theta = np.empty(0)
        return solutions, scores

    results = threads.parallel_map(run, jobs) if at_once > 1 else list(map(run, jobs))
    solutions, scores = zip(*results, strict=True)
    return list(solutions), np.reshape(scores[len(ratios) :], (len(folds), *grids.shape))


def _choice(grids: Floats, means: Floats, errors: Floats, rule: str) -> tuple[int, int]:
    """Of the ratio and of C. Among equal scores, the strongest penalty wins."""

    def strongest(which: int, score: float) -> int:
        return int(min(np.flatnonzero(means[which] >= score), key=lambda at: grids[which, at]))

    which = int(means.max(axis=1).argmax())
    best = strongest(which, means[which].max())
    return which, strongest(which, means[which, best] - errors[which, best]) if rule == "1se" else best
