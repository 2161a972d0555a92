"""`LogisticRegressionCV`: the penalty chosen by cross-validation."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRouter

from fastlr._estimators import routing, tuning
from fastlr._estimators.classifier import LinearClassifier
from fastlr._estimators.folds import count_on_dask, rows_of
from fastlr._estimators.scoring import Candidate, checked_scoring, general_scorer, require_sum_over_rows
from fastlr._inputs import numbers, pairing
from fastlr._kernels import Floats
from fastlr.path import LogisticPath


class LogisticRegressionCV(LinearClassifier):
    """`LogisticRegression` at the C and `l1_ratio` that score best on held-out rows.

    `Cs`, `min_ratio` and `standardize` are as for `logistic_path`. All folds use the grid of the whole data, but each
    is standardised on its own rows. Other parameters that are not listed, and the methods that predict, are as for
    `LogisticRegression`.

    A count of `Cs` with no `min_ratio` is an automatic grid, and the count sets only its spacing: the search stops once
    the scores have clearly turned, and goes on past either end while they improve towards it. For a ridge it tries
    only about ten of the values, and fits the folds only as closely as their scores need.

    Parameters
    ----------
    alphas : int, array or None
        A count, or `1 / Cs`, as scikit-learn names them from 1.10. Give one or the other.
    l1_ratios : float or list of floats
        Each from 0 for ridge to 1 for the lasso.
    cv : int, splitter or list of (train, test)
        A number means that many stratified folds, unshuffled.
    scoring : str or callable
        A scikit-learn scorer, or its name. Higher is better. `score` uses it too.
    rule : "best" or "1se"
        `"1se"` takes the strongest penalty whose mean score is within one standard error of the best, at the best
        `l1_ratio`.
    refit : bool
        If false, the model is not the fit to all rows but the mean of the folds' fits, each at its own best score, or
        under `"1se"` at the common choice.
    penalty : str
        For code written for scikit-learn: `"l1"` and `"l2"` override `l1_ratios`, and `"elasticnet"` needs them.
        `solver`, `random_state` and `use_legacy_attributes=False` are accepted for the same reason, and change nothing.
    verbose : int
        Above 0, a progress bar counts the fits.

    Attributes
    ----------
    C_, alpha_, l1_ratio_ : float
        The choice, or with `refit=False` the mean of the folds' choices.
    coef_, intercept_, terms_, levels_, classes_, n_iter_, converged_, has_offset_, n_features_in_, feature_names_in_
        As for `LogisticRegression`, fitted to all rows at that choice.
    l1_ratios_ : array of shape (ratios,)
    Cs_, alphas_ : arrays of shape (ratios, k)
        The values that were tried for each of them.
    scores_ : array of shape (folds, ratios, k)
        NaN for a fold that could not be scored, which is left out of the mean.
    mean_scores_, std_errors_ : arrays of shape (ratios, k)
        The mean over the folds, and its standard error.
    coefs_paths_ : array of shape (folds, ratios, k, rows of `coef_`, p + 1), or None
        The folds' coefficients, with the intercept last if there is one. An automatic grid keeps them only if they
        would take under 64 MB.
    path_ : LogisticPath
        The path on all rows, at `l1_ratio_`.
    """

    # A pickle from before these existed falls back on the values here.
    alphas: int | ArrayLike | None = None
    refit = True
    use_legacy_attributes = False

    __metadata_request__fit = {"groups": False}  # noqa: RUF012  (it is for the splitter to ask for them)

    def __init__(
        self,
        Cs: int | ArrayLike = 100,
        *,
        alphas: int | ArrayLike | None = None,
        l1_ratios: ArrayLike | None = (0.0,),
        cv: Any = 5,
        scoring: Any = "neg_log_loss",
        rule: str = "best",
        refit: bool = True,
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
        dual: bool = False,
        intercept_scaling: float = 1.0,
        use_legacy_attributes: bool = False,
    ) -> None:
        self.Cs = Cs
        self.alphas = alphas
        self.l1_ratios = l1_ratios
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.refit = refit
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
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.use_legacy_attributes = use_legacy_attributes

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **metadata: Any,
    ) -> Self:
        """Choose the penalty, and fit all rows with it.

        `sample_weight` and `offset` apply to the fits and to the scores. `groups` goes to the splitter. Under
        scikit-learn's metadata routing, the splitter and the scorer get what they request, from `metadata` too.

        X may be a Dask array or frame, if `cv` is a number and `scoring` is `"neg_log_loss"` or `"accuracy"`.
        """
        parameters = tuning.checked_parameters(self)
        named = {"sample_weight": sample_weight, "offset": offset, "groups": groups}
        for_splitter, for_scorer = routing.routed(self, "fit", named, metadata)
        if n_folds := numbers.is_dask(X) and count_on_dask(self.cv, groups):
            require_sum_over_rows(checked_scoring(self.scoring))
        problem = self._read(X, y, sample_weight, offset, groups)
        with self._threads():
            rows = n_folds or rows_of(problem, y, offset)
            search, (which, at) = tuning.tune(self, parameters, problem, rows, for_splitter, for_scorer)
        paths, solutions = search.whole[which].paths, search.whole[which].solutions
        if self.refit:
            places, chosen = [(which, at)], [solutions[at]]
            model = paths.regulariser.coefficients(paths.problem, solutions[at].theta)
        else:
            places, chosen, model = search.averaged((which, at) if self.rule == "1se" else None)
        self._adopt(problem, *model)
        self.converged_ = all(solution.converged for solution in chosen)
        self.n_iter_ = np.array([max(len(solution.history) for solution in chosen)], np.int32)
        self.path_ = LogisticPath(**paths.fields(problem, solutions, search.Cs[which], parameters.l1_ratios[which]))
        self.scores_, self.mean_scores_, self.std_errors_ = search.scores, search.means, search.errors
        self.coefs_paths_ = search.coefficients() if search.keep else None
        self._adopt_penalty(search.Cs, parameters.alphas, np.array(parameters.l1_ratios), places)
        return self

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        **metadata: Any,
    ) -> float:
        """The score by `scoring`, so by default the negative of `loss`. `metadata` is as for `fit`."""
        scoring = checked_scoring(self.scoring)
        _, for_scorer = routing.routed(self, "score", {"sample_weight": sample_weight, "offset": offset}, metadata)
        if scoring == "neg_log_loss":
            return -self.loss(X, y, sample_weight, offset)
        if scoring == "accuracy":
            return super().score(X, y, sample_weight, offset)
        names = self._checked_names(X)
        pairing.warn_of_order({"X": X, "y": y, "sample_weight": sample_weight, "offset": offset})
        offset = np.asarray(offset) if hasattr(offset, "iloc") else offset  # its index must not warn a second time
        model = Candidate(self._offset(offset)).given(self.classes_, self.coef_, self.intercept_, names, self.levels_)
        with self._threads():
            return float(general_scorer(scoring, for_scorer)(model, X, y, **for_scorer))

    def get_metadata_routing(self) -> MetadataRouter:
        """What this estimator, its splitter and its scorer request under scikit-learn's metadata routing."""
        return routing.router(self)

    def _penalty(self) -> tuple[float, float]:
        return 1 / self.C_, self.l1_ratio_

    def _adopt_penalty(self, Cs: Floats, alphas: Floats | None, ratios: Floats, places: list[tuple[int, int]]) -> None:
        """Record the grids, and the choice: the mean of these places in them, in the terms that the user gave."""
        which, at = np.transpose(places)
        self.Cs_, self.l1_ratios_, self.l1_ratio_ = Cs, ratios, float(ratios[which].mean())
        self.alphas_ = 1 / Cs if alphas is None else np.tile(alphas, (len(Cs), 1))
        with np.errstate(divide="ignore"):
            C = Cs[which, at].mean() if alphas is None else 1 / alphas[at].mean()
        self.C_, self.alpha_ = float(C), float(1 / C if alphas is None else alphas[at].mean())
