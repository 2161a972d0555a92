"""`LogisticRegression`, for scikit-learn's API."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from fastlr._data import NotFiniteError
from fastlr._estimators.classifier import LinearClassifier
from fastlr._estimators.single import SingleFit
from fastlr._inputs import penalties
from fastlr._results import messages


class LogisticRegression(LinearClassifier):
    """Logistic regression for two classes, and softmax for more, fitted to the optimum on the columns as given.

    It minimises `sum(w * loss) + (r * |coef|_1 + (1 - r) * |coef|_2^2 / 2) / C`, where `r` is `l1_ratio`. The
    intercept is never penalised. A frame's text and categorical columns get a coefficient for each level.

    Parameters
    ----------
    C : float
        The inverse of the penalty's strength. `np.inf` means no penalty.
    alpha : float or None
        `1 / C`, as scikit-learn names it from 1.10. Give one or the other.
    l1_ratio : float
        From 0 for ridge to 1 for the lasso. Coefficients that the L1 penalty removes are exactly zero.
    fit_intercept : bool
        Whether the model has one.
    class_weight : dict, "balanced" or None
        Multiplies each row's weight by its class's.
    solver : str
        `"auto"` chooses by the data's shape, and scikit-learn's solver names mean the same. `"gd"` is plain descent on
        the objective over `sum(w)`: `max_iter` steps of size `learning_rate`.
    tol : float
        Roughly how far a fitted probability may be from the optimum's.
    max_iter : int
        The most steps to take.
    warm_start : bool
        Whether to start from the previous fit, if that had the same classes and number of columns.
    learning_rate : float or None
        For `"gd"`. None picks a rate that cannot diverge.
    random_state : int, RandomState or None
        If set, `"gd"` starts from its standard normal draws, slopes first, and not from zero.
    penalty : str or None
        `"l2"`, `"l1"` and `None` override `l1_ratio` or `C`. `"elasticnet"` and `"auto"` leave them as they are.
    penalty_factor : array of shape (p,) or None
        Multiplies each column's penalty, as given. 0 leaves a column unpenalised, and `np.inf` leaves it out. With
        categories, it has a value for each column of X or for each of `terms_`, as do the bounds.
    bounds : (lower, upper) or None
        Limits on `coef_`. Each is None, a number, one number for each column, or an array shaped like `coef_`.
    n_jobs : int or None
        The most threads to use. None is all of them.
    verbose : int
        Above 0, a progress bar counts the steps.
    dual, intercept_scaling
        For code written for scikit-learn. Only their defaults are accepted.

    Attributes
    ----------
    coef_, intercept_ : arrays of shape (k, p) and (k,)
        `k` is 1 for two classes, and otherwise their number.
    terms_ : array of shape (p,)
        A name for each column of `coef_`, such as `age` or `city[Oslo]`.
    levels_ : list or None
        If X had categories, each column's sorted levels, with None last for a missing value. It is None for numbers.
    classes_ : array
        The sorted labels.
    n_iter_ : array of shape (1,)
        The steps taken.
    converged_ : bool
        Whether the fit is at an optimum. If it is not, there was a warning.
    has_offset_ : bool
        Whether the fit had an offset. If so, predicting and scoring need one too.
    loss_curve_ : array
        The objective over `sum(w)`, after each step.
    n_features_in_ : int
        The number of columns of X, in which a category counts once.
    feature_names_in_ : array
        Present if X was a frame with text labels.
    """

    alpha: float | None = None  # for a pickle from before it existed

    def __init__(
        self,
        C: float = 1.0,
        *,
        alpha: float | None = None,
        l1_ratio: float | None = 0.0,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 1000,
        warm_start: bool = False,
        learning_rate: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        penalty: str | None = "auto",
        penalty_factor: ArrayLike | None = None,
        bounds: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        dual: bool = False,
        intercept_scaling: float = 1.0,
    ) -> None:
        self.C = C
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.penalty = penalty
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.dual = dual
        self.intercept_scaling = intercept_scaling

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> Self:
        """Fit to the rows of X.

        `sample_weight` counts a row as that many. `offset` is added to the log-odds; for three or more classes it has
        a column for each. After a fit with one, predicting and scoring need one too, or `offset=0` if none is meant.

        With no penalty, separated classes give a `SeparationWarning` and collinear columns a `CollinearityWarning`,
        and the model still predicts as well as any could.

        X may be a Dask array or frame, whose rows then stay on the workers. Predictions for one are lazy Dask arrays.
        """
        fit, problem = SingleFit(self), self._read(X, y, sample_weight, offset)
        data, regulariser = problem.data, penalties.read(problem, self.penalty_factor, self.bounds)
        try:
            with self._threads():
                solution = fit.run(narrowed := regulariser.narrowed(problem), regulariser)
        except NotFiniteError:
            messages.raise_not_finite(data, problem.names)
        self._adopt(problem, *regulariser.coefficients(narrowed, solution.theta))
        self.converged_, self._separated = bool(solution.converged), solution.separation is not None
        self.loss_curve_ = np.divide(solution.history, data.totals.weight)
        self.n_iter_ = np.array([self.loss_curve_.size], np.int32)
        return self

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse array, which pickles smaller if most of it is zero."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_array(self.coef_)  # type: ignore[assignment]
        return self

    def densify(self) -> Self:
        """Undo `sparsify`."""
        check_is_fitted(self)
        self.coef_ = self._dense_coef()
        return self

    def _penalty(self) -> tuple[float, float]:
        fit = SingleFit(self)
        return fit.strength, fit.ratio
