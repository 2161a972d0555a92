"""What the estimators share: predicting from `coef_` and `intercept_`, and scikit-learn's conventions."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import exceptions as sklearn_exceptions
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastlr import exceptions
from fastlr._inputs import caller, features, labels, levels, numbers, pairing, reader
from fastlr._inputs.arguments import Options, Vectors
from fastlr._inputs.levels import Levels
from fastlr._inputs.problem import Problem
from fastlr._kernels import ABSENT, Floats
from fastlr._machine import threads
from fastlr._models.families import family_for
from fastlr._results.predictor import LIKELIEST, LOG_PROBABILITIES, MARGINS, NEEDS_OFFSET, PROBABILITIES, predict

if TYPE_CHECKING:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import Pipeline

_ALL_THREADS = nullcontext()
_WITH_OFFSET = {"offset": True}
_NO_OFFSET = (
    f"{NEEDS_OFFSET} scikit-learn's searches pass it on under sklearn.set_config(enable_metadata_routing=True), and "
    "only with scoring=None. LogisticRegressionCV applies it under any scoring."
)


class ConvergenceWarning(exceptions.ConvergenceWarning, sklearn_exceptions.ConvergenceWarning):
    """Caught by filters on either package's warning."""


class LinearClassifier(ClassifierMixin, BaseEstimator):
    coef_: Floats
    intercept_: Floats
    classes_: NDArray[Any]
    class_weight: Any
    fit_intercept: bool
    n_jobs: int | None
    # A pickle from before these existed falls back on the values here.
    has_offset_ = False
    levels_: Levels | None = None
    dual = False
    intercept_scaling = 1.0

    # An offset is part of the model, so metadata routing delivers it without being asked.
    __metadata_request__fit = __metadata_request__score = __metadata_request__decision_function = _WITH_OFFSET
    __metadata_request__predict = __metadata_request__predict_proba = _WITH_OFFSET
    __metadata_request__predict_log_proba = _WITH_OFFSET

    @property
    def terms_(self) -> NDArray[np.object_]:
        """A name for each column of `coef_`, such as `age` or `city[Oslo]`."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        return np.array(levels.terms(names, self.levels_ or [None] * self.coef_.shape[-1]), object)

    def decision_function(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The log-odds of the second class, with shape `(n,)`, or for more classes a score for each: `(n, classes)`."""
        margins = self._predictions(X, offset, MARGINS)
        return margins[:, 0] if len(self.classes_) == 2 else margins

    def predict_proba(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The probability of each of `classes_`, with shape `(n, classes)`. Tiny ones keep their digits."""
        return self._predictions(X, offset, PROBABILITIES)

    def predict_log_proba(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The logs of `predict_proba`, finite even where it rounds to zero."""
        return self._predictions(X, offset, LOG_PROBABILITIES)

    def predict(self, X: Any, offset: ArrayLike | None = None) -> NDArray[Any]:
        """The likeliest class of each row."""
        if numbers.is_dask(X):
            return _lazily(self._frozen(X).predict, X, self._offset(offset))
        likeliest = self._predictions(X, offset, LIKELIEST)
        return self.classes_.take(likeliest[:, 0].astype(np.intp))

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> float:
        """The (weighted) share of rows that `predict` gets right."""
        return self._mean(LinearClassifier._hits, X, y, sample_weight, offset)

    def loss(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> float:
        """The (weighted) mean log loss, without the penalty."""
        return -self._mean(LinearClassifier._log_likelihoods, X, y, sample_weight, offset)

    def to_sklearn(self) -> "LogisticRegression | Pipeline":
        """This fit as scikit-learn's own `LogisticRegression`, which predicts the same and needs no fastlr.

        Use it to export the model to ONNX, MLflow or SQL. A fit with an offset is refused. One with categories gives a
        `Pipeline` that begins with their `OneHotEncoder`.
        """
        from fastlr._results import export

        check_is_fitted(self)
        export.require_no_offset(self.has_offset_)
        model = export.unfitted(*self._penalty(), self.fit_intercept, self.class_weight)
        names = getattr(self, "feature_names_in_", None)
        if self.levels_ is not None:
            return export.pipeline(model, self.classes_, self._dense_coef(), self.intercept_, names, self.levels_)
        return export.fitted(model, self.classes_, self._dense_coef(), self.intercept_, names)

    def _penalty(self) -> tuple[float, float]:
        """The strength of the fit's penalty, which is `1 / C`, and its `l1_ratio`."""
        raise NotImplementedError

    def _dense_coef(self) -> Floats:
        coef: Any = self.coef_
        return np.ascontiguousarray(coef.toarray() if hasattr(coef, "toarray") else coef, np.float64)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _hits(self, X: Any, y: Any, offset: Any) -> NDArray[np.bool_]:
        predicted = self.predict(X, offset)
        return labels.matches(labels.label_vector(y, predicted.size), predicted, self.classes_)

    def _log_likelihoods(self, X: Any, y: Any, offset: Any) -> Floats:
        logs = self._predictions(X, offset, LOG_PROBABILITIES)
        own = labels.positions(labels.label_vector(y, len(logs)), self.classes_).astype(np.intp)
        return logs[np.arange(len(logs)), own]

    def _mean(self, of_rows: Callable[..., NDArray[Any]], X: Any, y: Any, sample_weight: Any, offset: Any) -> float:
        offset = self._offset(offset)
        if numbers.is_dask(X):
            from fastlr._inputs.dask import rowwise

            return rowwise.mean(partial(of_rows, self._frozen(X)), X, y, sample_weight, offset)
        pairing.warn_of_order({"X": X, "y": y, "sample_weight": sample_weight})
        values = of_rows(self, X, y, offset)
        weights = numbers.row_weights(sample_weight, "sample_weight", values.size)
        return float(np.average(values, weights=weights) if weights.size else values.mean())

    def _offset(self, offset: Any) -> Any:
        """The offset to predict with, given the one that was passed."""
        if offset is None and self.has_offset_:
            raise ValueError(_NO_OFFSET)
        return offset

    def _frozen(self, X: Any) -> Self:
        """A copy for Dask's workers, which a later fit will not change. It takes X's names without a second warning."""
        names, twin = self._checked_names(X), object.__new__(type(self))
        twin.coef_, twin.intercept_, twin.classes_ = map(np.array, (self._dense_coef(), self.intercept_, self.classes_))
        twin.n_jobs, twin.levels_ = None, self.levels_
        if names is not None:
            twin.feature_names_in_ = np.array(names, object)
        return twin

    def _checked_names(self, X: Any) -> list[str] | None:
        """X's feature names, if this model is fitted and may predict from them."""
        state = self.__dict__
        if "coef_" not in state:
            raise sklearn_exceptions.NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        names = None if type(X) is np.ndarray else features.feature_names(X)
        if names is not None or "feature_names_in_" in state:
            fitted = self.feature_names_in_.tolist() if "feature_names_in_" in state else None
            features.require_same_names(names, fitted, type(self).__name__)
        return names

    def _predictions(self, X: Any, offset: Any, kind: int) -> Floats:
        offset = self._offset(offset)
        if type(X) is not np.ndarray and numbers.is_dask(X):
            return _lazily(partial(self._frozen(X)._predictions, kind=kind), X, offset)
        names = self._checked_names(X)
        if self.n_jobs is None:
            return self._local_predictions(X, names, offset, kind)
        with self._threads():
            return self._local_predictions(X, names, offset, kind)

    def _local_predictions(self, X: Any, names: list[str] | None, offset: Any, kind: int) -> Floats:
        family, coef, known = family_for(len(self.classes_)), self.coef_, self.levels_
        design = levels.design(X, known, type(self).__name__)
        coef = coef if type(coef) is np.ndarray else self._dense_coef()
        if coef.ndim != 2:
            raise ValueError(f"coef_ has shape {coef.shape}, but needs two dimensions: ({family.outputs}, p).")
        if offset is not None:
            pairing.warn_of_order({"X": X, "offset": offset})
        offset = ABSENT if offset is None else numbers.row_offsets(offset, design.n, family.outputs)
        return predict(family, coef, self.intercept_, design, offset, kind, names, type(self).__name__, known)

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any, groups: Any = None) -> Problem:
        """Read the arguments of `fit`."""
        pairing.warn_of_order({"X": X, "y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups})
        if self.dual not in (False, "deprecated"):  # the latter is scikit-learn's default from 1.10
            raise ValueError(f"dual={self.dual!r} is not supported. Leave it out: the optimum is the same.")
        if self.intercept_scaling not in (1, "deprecated"):
            raise ValueError(
                f"intercept_scaling={self.intercept_scaling!r} is not supported. Leave it out: the intercept is never "
                "penalised, so it needs no scaling."
            )
        options = Options(numbers.flag(self.fit_intercept, "fit_intercept"), True, self.class_weight)
        given = Vectors(y, sample_weight, None, offset if numbers.is_offset(offset) else None)
        with self._threads():
            problem = reader.read(X, given, options)
        if len(y.shape if hasattr(y, "shape") else np.asarray(y).shape) == 2:
            message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel(), of shape (n,)."
            caller.warn(message, sklearn_exceptions.DataConversionWarning)
        return problem

    def _adopt(self, problem: Problem, coef: Floats, intercept: Floats) -> None:
        """Become the model with these coefficients. Call it last, so that a failed fit changes nothing."""
        self.coef_, self.intercept_, self.has_offset_ = coef, intercept, problem.has_offset
        self.classes_, (names, self.levels_) = problem.response.classes, problem.features
        self.n_features_in_ = problem.data.n_columns if self.levels_ is None else len(self.levels_)
        if names is None:
            self.__dict__.pop("feature_names_in_", None)
        else:
            self.feature_names_in_ = np.array(names, object)

    def _threads(self) -> AbstractContextManager[None]:
        """Limit the threads to `n_jobs`, as joblib reads it: -1 is every thread, and -2 all but one."""
        if self.n_jobs is None:
            return _ALL_THREADS
        if (jobs := numbers.whole_number(self.n_jobs, "n_jobs", -(2**31))) == 0:
            raise ValueError("n_jobs must not be 0. Use a number of threads, or None or -1 for all of them.")
        return threads.at_most(jobs if jobs > 0 else max(1, threads.get_num_threads() + 1 + jobs))


def _lazily(predict: Callable[..., NDArray[Any]], X: Any, offset: Any) -> Any:
    from fastlr._inputs.dask import rowwise

    return rowwise.lazily(predict, X, offset)
