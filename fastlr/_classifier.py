"""What the estimators share: predicting from `coef_` and `intercept_`, and scikit-learn's conventions."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import exceptions as sklearn_exceptions
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from fastlr import _messages, _threads, exceptions
from fastlr._data import NotFiniteError
from fastlr._data.prediction import LOG_PROBABILITIES, MARGINS, PROBABILITIES, predictions
from fastlr._inputs import features, labels, matrices, numbers
from fastlr._inputs.training import Training, training
from fastlr._kernels import Floats


class ConvergenceWarning(exceptions.ConvergenceWarning, sklearn_exceptions.ConvergenceWarning):
    """Caught by filters on either package's warning."""


class LinearClassifier(ClassifierMixin, BaseEstimator):
    coef_: Floats
    intercept_: Floats
    classes_: NDArray[Any]
    class_weight: Any
    fit_intercept: bool
    n_jobs: int | None

    def decision_function(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The log-odds of the second class, with shape `(n,)`, or for more classes a score for each: `(n, classes)`."""
        margins = self._predictions(X, offset, MARGINS)
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def predict_proba(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The probability of each of `classes_`, with shape `(n, classes)`. Tiny ones keep their digits."""
        return self._predictions(X, offset, PROBABILITIES)

    def predict_log_proba(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The logs of `predict_proba`, finite even where it rounds to zero."""
        return self._predictions(X, offset, LOG_PROBABILITIES)

    def predict(self, X: Any, offset: ArrayLike | None = None) -> NDArray[Any]:
        """The likeliest class of each row."""
        margins = self._predictions(X, offset, MARGINS)
        return self.classes_.take(
            (margins[:, 0] > 0).view(np.int8) if margins.shape[1] == 1 else margins.argmax(axis=1)
        )

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> float:
        """The (weighted) share of rows that `predict` gets right."""
        predicted = self.predict(X, offset)
        y = labels.label_vector(y, predicted.size)
        return _mean(labels.matches(y, predicted, self.classes_), sample_weight)

    def loss(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> float:
        """The (weighted) mean log loss, without the penalty."""
        logs = self._predictions(X, offset, LOG_PROBABILITIES)
        own = labels.positions(labels.label_vector(y, len(logs)), self.classes_).astype(np.intp)
        return -_mean(logs[np.arange(len(logs)), own], sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _predictions(self, X: Any, offset: Any, kind: int) -> Floats:
        model, state = type(self).__name__, vars(self)
        if "coef_" not in state:
            raise sklearn_exceptions.NotFittedError(f"This {model} is not fitted yet. Call fit first.")
        names = None if type(X) is np.ndarray else features.feature_names(X)
        if names is not None or "feature_names_in_" in state:
            fitted = self.feature_names_in_.tolist() if "feature_names_in_" in state else None
            features.require_same_names(names, fitted, model)
        design = matrices.design(X)
        # Users do set these by hand, and the kernel trusts their shapes.
        coef, intercept = (
            np.ascontiguousarray(self.coef_, np.float64),
            np.ascontiguousarray(self.intercept_, np.float64),
        )
        if coef.ndim != 2 or intercept.shape != coef.shape[:1] or not coef.size:
            raise ValueError(
                f"coef_ has shape {coef.shape} and intercept_ {intercept.shape}: they need (k, p) and (k,)."
            )
        if design.p != coef.shape[1]:
            raise ValueError(
                f"X has {design.p} features, but {model} is expecting {coef.shape[1]} features as input. Pass the "
                "columns that it was fitted on."
            )
        offset = numbers.row_offsets(offset, design.n, len(coef))
        try:
            if self.n_jobs is None:
                return predictions(design, coef, intercept, offset, kind)
            with self._threads():
                return predictions(design, coef, intercept, offset, kind)
        except NotFiniteError:
            numbers.require_finite(np.append(coef, intercept), "coef_ or intercept_")
            _messages.raise_not_finite(design, names)

    def _training(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Training:
        return training(
            X,
            y,
            sample_weight,
            offset,
            class_weight=self.class_weight,
            intercept=numbers.flag(self.fit_intercept, "fit_intercept"),
            column_warning=sklearn_exceptions.DataConversionWarning,
        )

    def _adopt(self, fitted_on: Training, theta: Floats) -> None:
        """Become the model with these parameters. Call it last, so that a failed fit changes nothing."""
        self.coef_, self.intercept_ = fitted_on.coefficients(theta)
        self.classes_, self.n_features_in_ = fitted_on.classes, fitted_on.data.n_columns
        if fitted_on.names is None:
            self.__dict__.pop("feature_names_in_", None)
        else:
            self.feature_names_in_ = np.array(fitted_on.names, object)

    def _threads(self) -> AbstractContextManager[None]:
        """`n_jobs` as joblib reads it: -1 is every thread, -2 all but one."""
        if self.n_jobs is None:
            return nullcontext()
        if (jobs := numbers.whole_number(self.n_jobs, "n_jobs", -(2**31))) == 0:
            raise ValueError("n_jobs must not be 0. Use a number of threads, or None or -1 for all of them.")
        return _threads.at_most(jobs if jobs > 0 else max(1, _threads.get_num_threads() + 1 + jobs))


def _mean(values: NDArray[Any], sample_weight: Any) -> float:
    weights = numbers.row_weights(sample_weight, "sample_weight", values.size)
    return float(np.average(values, weights=weights) if weights.size else values.mean())
