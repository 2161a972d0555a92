"""Fits along a grid of penalties."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastlr._estimators.paths import Paths, checked_Cs, checked_min_ratio
from fastlr._inputs import features, numbers, pairing, penalties, reader
from fastlr._inputs import levels as categories
from fastlr._inputs.arguments import Options, Vectors
from fastlr._kernels import Floats
from fastlr._models.families import family_for
from fastlr._results import messages
from fastlr._results.predictor import NEEDS_OFFSET, PROBABILITIES, predict
from fastlr._solvers.objective import Settings
from fastlr.exceptions import ConvergenceWarning


@dataclass(frozen=True, eq=False, repr=False)
class LogisticPath:
    """The optimum at each of `k` values of C, on the scale of the columns as given.

    Attributes
    ----------
    Cs : array of shape (k,)
        glmnet's `lambda` is `1 / (Cs * sum(w))`.
    coef, intercept : arrays of shape (k, p) and (k,)
        For three or more classes, `(k, classes, p)` and `(k, classes)`.
    classes : array
        The sorted labels.
    l1_ratio : float
    converged, n_iter : arrays of shape (k,)
        Whether each fit is at its optimum, and the steps that it took.
    feature_names : list or None
        Present if X was a frame with text labels.
    has_offset : bool
        Whether the fits had an offset. If so, `predict_proba` needs one too, or `offset=0` if none is meant.
    levels : list or None
        As `LogisticRegression.levels_`.
    """

    Cs: Floats
    coef: Floats
    intercept: Floats
    classes: NDArray[Any]
    l1_ratio: float
    converged: NDArray[np.bool_]
    n_iter: NDArray[np.int32]
    feature_names: list[str] | None
    has_offset: bool = False
    levels: categories.Levels | None = None

    @property
    def terms(self) -> list[str]:
        """A name for each of the `p` coefficients, such as `age` or `city[Oslo]`."""
        return categories.terms(self.feature_names, self.levels or [None] * self.coef.shape[-1])

    @property
    def n_nonzero(self) -> NDArray[np.intp]:
        """The number of columns in use at each C."""
        return np.asarray(self.coef.reshape(len(self.coef), -1, self.coef.shape[-1]).any(axis=1).sum(axis=1))

    def predict_proba(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The probability of each class at each C, with shape `(k, n, classes)`. It is lazy if X is on Dask."""
        if offset is None and self.has_offset:
            raise ValueError(NEEDS_OFFSET)
        features.require_same_names(features.feature_names(X), self.feature_names, "the path")
        pairing.require_same_order({"X": X, "offset": offset})
        if numbers.is_dask(X):
            from fastlr._inputs.dask import rowwise

            return rowwise.lazily(self._rows_first, X, offset).transpose(1, 0, 2)
        return self._probabilities(X, offset)

    def _rows_first(self, X: Any, offset: Any) -> Floats:
        return self._probabilities(X, offset).transpose(1, 0, 2)

    def _probabilities(self, X: Any, offset: Any) -> Floats:
        family, design = family_for(self.classes.size), categories.design(X, self.levels, "the path")
        coef = self.coef.reshape(len(self.coef), family.outputs, -1)
        intercept = self.intercept.reshape(coef.shape[:2])
        offset = numbers.row_offsets(offset, design.n, family.outputs)
        return predict(
            family, coef, intercept, design, offset, PROBABILITIES, self.feature_names, "the path", self.levels
        )

    def __repr__(self) -> str:
        return (
            f"<LogisticPath: {self.Cs.size} values of C from {self.Cs[0]:.3g} to {self.Cs[-1]:.3g}, l1_ratio="
            f"{self.l1_ratio:g}, {self.n_nonzero[0]} to {self.n_nonzero[-1]} of {self.coef.shape[-1]} columns in use>"
        )


def logistic_path(
    X: Any,
    y: ArrayLike,
    *,
    l1_ratio: float = 1.0,
    Cs: int | ArrayLike = 100,
    min_ratio: float | None = 0.01,
    standardize: bool = False,
    penalty_factor: ArrayLike | None = None,
    bounds: Any = None,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    class_weight: dict[Any, float] | str | None = None,
    tol: float = 1e-6,
    max_iter: int = 1000,
    verbose: int = 0,
) -> LogisticPath:
    """Fit `LogisticRegression`'s objective at each of many values of C, in far less time than as many separate fits.

    Arguments that are not listed are as for `LogisticRegression` and its `fit`. `max_iter` applies to each value of C.
    X may be a Dask array or frame, whose rows then stay on the workers.

    Parameters
    ----------
    l1_ratio : float
        From 0 for ridge to 1 for the lasso.
    Cs : int or array
        A count gives a geometric grid that starts at the weakest penalty that zeroes every penalised coefficient (with
        `l1_ratio` at least 0.001 for this). An array keeps its order.
    min_ratio : float or None
        The grid's last penalty, as a share of its first. None goes far enough to fit columns of typical spread freely.
    standardize : bool
        Whether to penalise each coefficient times its column's standard deviation, as glmnet does. X is not changed,
        and the coefficients and `bounds` are on its own scale.
    verbose : int
        Above 0, a progress bar counts the fits.
    """
    l1_ratio, wanted, min_ratio = penalties.ratio(l1_ratio), checked_Cs(Cs), checked_min_ratio(min_ratio)
    settings = Settings(numbers.positive_number(tol, "tol", zero=True), numbers.whole_number(max_iter, "max_iter"))
    intercept, standardize = numbers.flag(fit_intercept, "fit_intercept"), numbers.flag(standardize, "standardize")
    pairing.require_same_order({"X": X, "y": y, "sample_weight": sample_weight, "offset": offset})
    given = Vectors(y, sample_weight, None, offset if numbers.is_offset(offset) else None)
    problem = reader.read(X, given, Options(intercept, True, class_weight))
    regulariser = penalties.read(problem, penalty_factor, bounds)
    progress = messages.progress(verbose, "fit", wanted if isinstance(wanted, int) else wanted.size)
    with messages.ExplainNotFinite(problem.data, problem.names), progress as report:
        paths = Paths(regulariser.narrowed(problem), regulariser, standardize, settings._replace(report=report))
        grid = paths.grid(wanted, l1_ratio, min_ratio)
        solutions = paths.fit(grid, l1_ratio)
    for message, category in paths.findings(solutions, grid, ConvergenceWarning):
        warnings.warn(message, category, stacklevel=2)
    return LogisticPath(**paths.fields(problem, solutions, grid, l1_ratio))
