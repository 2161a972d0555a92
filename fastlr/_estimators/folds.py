"""The folds of a cross-validation. Each is trained on the one X, with no weight on its held-out rows."""

from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from fastlr._data import Indices
from fastlr._estimators.paths import Paths
from fastlr._inputs import labels, numbers, reader
from fastlr._inputs.arguments import Options, Vectors
from fastlr._inputs.labels import Encoded
from fastlr._inputs.predictors import Predictors
from fastlr._inputs.problem import Problem
from fastlr._kernels import Floats
from fastlr._models.families import family_for


class Rows(NamedTuple):
    """All rows, with their class numbers and offsets for every class, even one that has no weight."""

    problem: Problem
    codes: Indices
    offset: Floats | None  # a row for each row


def rows_of(problem: Problem, y: Any, offset: Any) -> Rows:
    """The rows of a problem that was read from this y and offset."""
    n, outputs = problem.data.n_rows, family_for(problem.response.classes.size).outputs
    codes = labels.encode(labels.label_vector(y, n)).codes.astype(np.intp)
    return Rows(problem, codes, numbers.row_offsets(offset, n, outputs).reshape(n, -1) if problem.has_offset else None)


class Fold(NamedTuple):
    """The paths on a fold's training rows, and its held-out rows."""

    paths: Paths
    test: Any  # their numbers or, on Dask, the data with weight only on them


def split(cv: Any, metadata: dict[str, Any], rows: Rows, whole: Paths, weights: Floats) -> list[Fold | None]:
    """The folds, with None for each that has nothing to fit or to score. `weights` are those that the scores use.

    A model gives no chance to a class that it was not trained on, whatever C is. So held-out rows of such a class say
    nothing about C, and are not scored.
    """
    data, codes, classes = rows.problem.local, rows.codes, rows.problem.response.classes
    folds: list[Fold | None] = []
    for number, pair in enumerate(check_cv(cv, codes, classifier=True).split(data.design.X, codes, **metadata)):
        train, test = (_row_numbers(given, data.n_rows, number) for given in pair)
        if weights.size and not weights[test].any():
            raise _weightless(number)
        trained = data.row_weights() * np.bincount(train, minlength=data.n_rows)
        known = np.bincount(codes, trained, classes.size) > 0
        test = test[known[codes[test]]]
        usable = known.sum() > 1 and (weights[test].any() if weights.size else test.size)
        folds.append(Fold(_paths_on(trained, rows, whole), test) if usable else None)
        if not number:
            lacking = classes[~known].tolist()
    if not folds:
        raise ValueError("cv gave no folds. If it is a generator, it may be used up: pass a list or a splitter.")
    if not any(folds):
        raise ValueError(
            f"Fold 0 has no training rows of class {lacking[0]!r}, or none with weight, and no other fold can be "
            "fitted and scored either. Use a stratified cv."
        )
    return folds


def count_on_dask(cv: Any, groups: Any) -> int:
    """The number of folds, which is all that `cv` can say on Dask."""
    if groups is not None or not (cv is None or isinstance(cv, Integral)):
        raise TypeError(
            "On Dask, cv must be a whole number of folds, with no groups. For other folds, fit logistic_path with a "
            "sample_weight of 0 on the held-out rows, or cross-validate a sample in memory."
        )
    return int(check_cv(cv).get_n_splits())


def split_on_dask(count: int, problem: Problem, whole: Paths) -> list[Fold | None]:
    """The folds that `split` makes for this number. Every one must be trained on every class."""
    from fastlr._inputs.dask.folds import stratified

    def require_every_class(present: Any, where: str) -> None:
        if not present.all():
            raise ValueError(
                f"The class {problem.response.classes[~present].tolist()[0]!r} has no weight in {where}, but on Dask "
                "every fold must be trained on every class. Drop its rows, or merge it with another."
            )

    require_every_class(problem.data.totals.classes > 0 if problem.present is None else problem.present, "any row")
    folds: list[Fold | None] = []
    for number, (train, test) in enumerate(stratified(problem.data, count)):  # type: ignore[arg-type]
        if not test.totals.rows:
            raise _weightless(number)
        require_every_class(train.totals.classes > 0, f"the training rows of fold {number}")
        folds.append(Fold(replace(whole, problem=whole.regulariser.narrowed(replace(problem, data=train))), test))
    return folds


def _weightless(number: int) -> ValueError:
    return ValueError(f"The held-out rows of fold {number} all have zero weight. Drop them, or use fewer folds.")


def _paths_on(weights: Floats, rows: Rows, whole: Paths) -> Paths:
    """The same paths under these weights, without any class that they leave out."""
    data, regulariser = whole.problem.local, whole.regulariser
    given = Vectors(Encoded(rows.problem.response.classes, rows.codes.astype(np.float64)), weights, None, rows.offset)
    part = reader.with_vectors(Predictors(data.design, whole.problem.names), given, Options(data.intercept, True))
    lower, upper = regulariser.lower, regulariser.upper
    if isinstance(lower, np.ndarray) and isinstance(upper, np.ndarray) and part.present is not None:
        outputs = part.present[whole.problem.fitted_classes]
        regulariser = regulariser._replace(lower=lower[outputs], upper=upper[outputs])
    return replace(whole, problem=part, regulariser=regulariser)


def _row_numbers(given: Any, n: int, number: int) -> Indices:
    rows = np.asarray(given)
    if rows.dtype == bool and rows.shape == (n,):
        rows = np.flatnonzero(rows)
    if rows.ndim != 1 or not rows.size or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n:
        raise ValueError(f"Fold {number} of cv must be a pair (train, test), each of some row numbers under {n}.")
    return rows.astype(np.intp, copy=False)
