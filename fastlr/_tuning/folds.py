"""The folds of a cross-validation. Each is trained on the one X, with no weight on its held-out rows."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv

from fastlr._classifier import LinearClassifier
from fastlr._data import Indices
from fastlr._data.local import LocalData
from fastlr._inputs.training import Training
from fastlr._kernels import Floats
from fastlr.functional import log_sigmoid

_MARGINS_AT_ONCE = 2**18


class Fold(NamedTuple):
    train: Indices
    test: Indices

    def data(self, whole: LocalData) -> LocalData:
        weights = whole.row_weights(slice(0, whole.n_rows)) * np.bincount(self.train, minlength=whole.n_rows)
        return LocalData(whole.design, whole.y, weights, whole.offset, outputs=whole.outputs, intercept=whole.intercept)


def split(cv: Any, fitted_on: Training, codes: Indices, weights: Floats, groups: Any) -> list[Fold]:
    """`codes` are the rows' class numbers, and `weights` those that the scores use."""
    data, found = fitted_on.data, []
    splitter = check_cv(cv, codes, classifier=True)
    for number, split in enumerate(splitter.split(data.design.X, codes, groups)):
        fold = Fold(*(_rows(rows, data.n_rows, number) for rows in split))
        trained = np.bincount(
            codes[fold.train], data.weights[fold.train] if data.weights.size else None, codes.max() + 1
        )
        if lacking := fitted_on.classes[fitted_on.present][(trained[fitted_on.present] == 0)].tolist():
            raise ValueError(
                f"Fold {number} has no training rows of class {lacking[0]!r}, or none with weight. Use a stratified "
                "cv, or merge or drop the classes that have too few rows."
            )
        if weights.size and not weights[fold.test].any():
            raise ValueError(f"The held-out rows of fold {number} all have zero weight. Drop them, or use fewer folds.")
        found.append(fold)
    if not found:
        raise ValueError("cv gave no folds. If it is a generator, it may be used up: pass a list or a splitter.")
    return found


def _rows(given: Any, n: int, number: int) -> Indices:
    rows = np.asarray(given)
    if rows.dtype == bool and rows.shape == (n,):
        rows = np.flatnonzero(rows)
    if rows.ndim != 1 or not rows.size or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n:
        raise ValueError(f"Fold {number} of cv must be a pair (train, test), each of some row numbers under {n}.")
    return rows.astype(np.intp, copy=False)


class Scorer:
    """Scores many models on a fold's held-out rows. Higher is better."""

    def __init__(self, scoring: Any, fitted_on: Training, codes: Indices, weights: Floats, offset: Floats) -> None:
        scoring = "accuracy" if scoring is None else scoring
        if not (isinstance(scoring, str) or callable(scoring)):
            raise TypeError(f"scoring must be the name of a scikit-learn scorer, or one itself, not {scoring!r}.")
        self.own = _OWN.get(scoring) if isinstance(scoring, str) else None
        self.general = None if self.own else get_scorer(scoring)
        if self.general and weights.size and not _takes_weights(self.general):
            raise ValueError("scoring takes no sample_weight, so it would ignore the weights. Add that argument to it.")
        self.fitted_on, self.codes, self.weights = fitted_on, codes, weights
        self.offset = offset.reshape(codes.size, -1) if offset.size else None

    def __call__(self, test: Indices, coefs: Floats, intercepts: Floats) -> Floats:
        weights = self.weights[test] if self.weights.size else None
        if self.own is None:
            return self._general(test, weights, coefs, intercepts)
        count, outputs, _ = coefs.shape
        used, sums = np.flatnonzero(coefs.any(axis=(0, 1))), np.zeros(count)
        slopes, step = coefs[:, :, used].reshape(count * outputs, -1), _MARGINS_AT_ONCE // intercepts.size + 1
        for top in range(0, test.size, step):
            rows = test[top : top + step]
            X = self.fitted_on.data.design.X[rows]
            margins = ((X if used.size == X.shape[1] else X[:, used]) @ slopes.T).reshape(rows.size, count, outputs)
            margins += intercepts if self.offset is None else intercepts + self.offset[rows, None]
            scores = self.own(margins, self.codes[rows])
            sums += scores.sum(axis=0) if weights is None else weights[top : top + step] @ scores
        return sums / (test.size if weights is None else weights.sum())

    def _general(self, test: Indices, weights: Floats | None, coefs: Floats, intercepts: Floats) -> Floats:
        assert self.general is not None
        X, classes = self.fitted_on.data.design.X[test], self.fitted_on.classes
        y, options = classes[self.codes[test]], {} if weights is None else {"sample_weight": weights}
        offset = None if self.offset is None else self.offset[test]
        models = (_Candidate(offset).given(classes, *model) for model in zip(coefs, intercepts, strict=True))
        return np.array([self.general(model, X, y, **options) for model in models], np.float64)


def _takes_weights(scorer: Callable[..., float]) -> bool:
    parameters = inspect.signature(scorer).parameters.values()
    return any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in parameters)


class _Candidate(LinearClassifier):
    """A point on a path, as a scorer sees it. Scorers pass no offset, so it holds that of the held-out rows."""

    n_jobs = None

    def __init__(self, offset: Floats | None = None) -> None:
        self.offset = offset

    def given(self, classes: NDArray[Any], coef: Floats, intercept: Floats) -> "_Candidate":
        self.classes_, self.coef_, self.intercept_, self.n_features_in_ = classes, coef, intercept, coef.shape[1]
        return self

    def _predictions(self, X: Any, offset: Any, kind: int) -> Floats:
        return super()._predictions(X, self.offset, kind)


def _log_likelihoods(margins: Floats, codes: Indices) -> Floats:
    if margins.shape[2] == 1:
        return np.asarray(log_sigmoid(margins[:, :, 0] * (2.0 * codes - 1)[:, None]))
    return np.asarray(margins[np.arange(codes.size), :, codes] - logsumexp(margins, axis=2))


def _hits(margins: Floats, codes: Indices) -> Floats:
    return np.asarray((margins[:, :, 0] > 0 if margins.shape[2] == 1 else margins.argmax(axis=2)) == codes[:, None])


# The usual scores, for all values of C at once: a scikit-learn scorer takes longer than the fit that it scores.
_OWN = {"neg_log_loss": _log_likelihoods, "accuracy": _hits}
