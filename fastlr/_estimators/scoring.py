"""Scores of many models on a fold's held-out rows. Higher is better."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.utils import _safe_indexing

from fastlr._data import Data, Indices
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._estimators.classifier import LinearClassifier
from fastlr._estimators.folds import Rows
from fastlr._inputs import numbers
from fastlr._inputs.levels import Levels
from fastlr._kernels import ABSENT, Floats
from fastlr._models.families import Family, family_for
from fastlr._results.predictor import LIKELIEST, LOG_PROBABILITIES, predict

_MARGINS_AT_ONCE = 2**18


def checked_scoring(scoring: Any) -> Any:
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise TypeError(f"scoring must be the name of a scikit-learn scorer, or one itself, not {scoring!r}.")
    return "accuracy" if scoring is None else scoring


def general_scorer(scoring: Any, metadata: dict[str, Any]) -> Callable[..., float]:
    """The scikit-learn scorer, which must take the weights if there are any."""
    scorer: Callable[..., float] = metrics.get_scorer(scoring)
    parameters = inspect.signature(scorer).parameters.values()
    if "sample_weight" in metadata and not any(
        p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters
    ):
        raise ValueError("scoring takes no sample_weight, so it would ignore the weights. Add that argument to it.")
    return scorer


class Scorer:
    """Scores many models at once on some of the rows. `metadata` holds the scorer's keyword arguments for all rows."""

    def __init__(self, scoring: Any, rows: Rows, metadata: dict[str, Any]) -> None:
        self.scoring, self.rows, self.metadata = scoring, rows, dict(metadata)
        self.own = _OWN.get(scoring) if isinstance(scoring, str) else None
        self.general = None if self.own is not None else general_scorer(scoring, metadata)
        self.weights = numbers.row_weights(metadata.get("sample_weight"), "sample_weight", rows.codes.size)
        if self.weights.size:
            self.metadata["sample_weight"] = self.weights

    def __call__(self, test: Indices, coefs: Floats, intercepts: Floats) -> Floats:
        if self.own is None:
            return self._general(test, coefs, intercepts)
        problem, codes, offset = self.rows
        family = family_for(problem.response.classes.size)  # with any classes that have no weight
        weights = self.weights[test] if self.weights.size else np.ones(test.size)
        X = problem.local.design.X
        return _sums(self.own, family, X, codes, offset, test, weights, coefs, intercepts) / float(weights.sum())

    def of_likelihood(self) -> "Scorer":
        """The scorer of the log loss, with the rows weighted as in the fits. It may be this one."""
        weights = self.rows.problem.local.weights
        if self.scoring == "neg_log_loss" and np.array_equal(weights, self.weights):
            return self
        return Scorer("neg_log_loss", self.rows, {"sample_weight": weights} if weights.size else {})

    def _general(self, test: Indices, coefs: Floats, intercepts: Floats) -> Floats:
        assert self.general is not None
        problem, codes, offset = self.rows
        X, classes, offset = (
            problem.local.design.X[test],
            problem.response.classes,
            None if offset is None else offset[test],
        )
        scorer = self.general if np.unique(codes[test]).size == classes.size else _told_of(classes, self.general)
        metadata = {name: _held_out(value, test, codes.size) for name, value in self.metadata.items()}
        models = (Candidate(offset).given(classes, *model) for model in zip(coefs, intercepts, strict=True))
        return np.array([scorer(model, X, classes[codes[test]], **metadata) for model in models], np.float64)


class DaskScorer(NamedTuple):
    """As `Scorer`, for rows on Dask. Their weights hold any `class_factors`, which the scores must not."""

    scoring: str
    class_factors: Floats | None = None

    def __call__(self, test: Data, coefs: Floats, intercepts: Floats) -> Floats:
        sums = test.reduce(partial(self._of_chunk, coefs, intercepts), partial(np.sum, axis=0), coefs.size)
        return np.asarray(sums[1:] / sums[0])

    def of_likelihood(self) -> "DaskScorer":
        return self if self.scoring == "neg_log_loss" and self.class_factors is None else DaskScorer("neg_log_loss")

    def _of_chunk(self, coefs: Floats, intercepts: Floats, data: LocalData) -> Floats:
        """The weight of a chunk's held-out rows, and then each model's sum."""
        if not (test := np.flatnonzero(data.weights)).size:
            return np.zeros(1 + len(coefs))
        y, weights, offset = data.vectors_of(test)
        codes, X, every = y.astype(np.intp), data.design.rows(test).X, np.arange(test.size)
        weights = weights if self.class_factors is None else weights / self.class_factors[codes]
        sums = _sums(_OWN[self.scoring], data.family, X, codes, offset, every, weights, coefs, intercepts)
        return np.append(weights.sum(), sums)


def require_sum_over_rows(scoring: Any) -> None:
    if not (isinstance(scoring, str) and scoring in _OWN):
        raise ValueError(
            f'On Dask, scoring must be "neg_log_loss" or "accuracy", which are summed where the rows are, not '
            f"{scoring!r}. Use one of those, or cross-validate a sample in memory."
        )


def _sums(
    kind: int,
    family: Family,
    X: Any,
    codes: Indices,
    offset: Floats | None,
    test: Indices,
    weights: Floats,
    coefs: Floats,
    intercepts: Floats,
) -> Floats:
    """Each model's sum of hits or of log probabilities, over the `test` rows, which have these `weights`."""
    used, sums = np.flatnonzero(coefs.any(axis=(0, 1))), np.zeros(len(coefs))
    narrow = 2 * used.size < coefs.shape[2]  # enough to repay a copy of X
    coefs, step = coefs.take(used, axis=2) if narrow else coefs, _MARGINS_AT_ONCE // intercepts.size + 1
    for top in range(0, test.size, step):
        rows = test[top : top + step]
        design, own_offset = Design(X[rows][:, used] if narrow else X[rows]), ABSENT if offset is None else offset[rows]
        found = predict(family, coefs, intercepts, design, own_offset.ravel(), kind)
        values = found[..., 0] == codes[rows] if kind == LIKELIEST else found[:, np.arange(rows.size), codes[rows]]
        sums += values @ weights[top : top + step]
    return sums


def _held_out(value: Any, test: Indices, n: int) -> Any:
    """As in scikit-learn, metadata is cut to the fold if it has an entry for each row."""
    return _safe_indexing(value, test) if np.shape(value)[:1] == (n,) else value


def _told_of(classes: NDArray[Any], scorer: Any) -> Any:
    """The scorer for rows that lack a class. Metrics of probabilities take the classes from y, unless they are told.

    scikit-learn has no public way to reach a scorer's metric.
    """
    if not hasattr(scorer, "_score_func") or scorer._response_method == "predict":
        return scorer
    metric, scorer = scorer._score_func, copy.copy(scorer)
    if classes.size > 2 and (metric is metrics.average_precision_score or scorer._kwargs.get("multi_class") == "ovr"):
        scorer._score_func = partial(_each_against_the_rest, metric, classes)
    elif "labels" in inspect.signature(metric).parameters:
        scorer._score_func = partial(metric, labels=classes)
    return scorer


def _each_against_the_rest(
    metric: Callable[..., float], classes: NDArray[Any], y: NDArray[Any], scores: Floats, **options: Any
) -> float:
    """A metric of rankings, averaged over the classes that y holds."""
    members = y[:, None] == classes
    held = members.any(axis=0)
    return metric(members[:, held], scores[:, held], **options)


class Candidate(LinearClassifier):
    """A model as a scorer sees it. Scorers pass no offset, so it holds that of the rows to be scored."""

    n_jobs = offset = None

    def __init__(self, offset: Any = None) -> None:
        self.offset = offset

    def given(
        self, classes: NDArray[Any], coef: Floats, intercept: Floats, names: Any = None, levels: Levels | None = None
    ) -> "Candidate":
        self.classes_, self.coef_, self.intercept_, self.levels_ = classes, coef, intercept, levels
        self.n_features_in_ = coef.shape[1] if levels is None else len(levels)
        if names is not None:
            self.feature_names_in_ = np.array(names, object)
        return self

    def _offset(self, offset: Any) -> Any:
        return offset if self.offset is None else self.offset


# The usual scores, for all values of C at once: a scikit-learn scorer takes longer than the fit that it scores.
_OWN = {"neg_log_loss": LOG_PROBABILITIES, "accuracy": LIKELIEST}
