"""`logit`: from the user's arguments to a result, with a warning for whatever has no single finite estimate."""

import sys
import warnings
from collections import ChainMap
from typing import Any

from numpy.typing import ArrayLike

from fastlr._data import NotFiniteError
from fastlr._inputs import numbers, pairing
from fastlr._outputs import messages
from fastlr._solvers.estimate import Estimate, maximum_likelihood
from fastlr.exceptions import CollinearityWarning, ConvergenceWarning, SeparationWarning
from fastlr.inference import source, zeros
from fastlr.inference.coding import from_matrix
from fastlr.inference.covariance import COVARIANCES, sandwich
from fastlr.inference.result import LogitResult
from fastlr.inference.sample import Sample, sample


def logit(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    weights: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    intercept: bool = True,
    cov: str = "model",
    groups: ArrayLike | None = None,
    firth: bool = False,
) -> LogitResult:
    """Fit a logistic regression without a penalty, for its standard errors, tests and odds ratios.

    Parameters
    ----------
    X : array, sparse matrix, data frame, Dask array or frame, or formula
        The predictors, without a column of ones. A frame's text and categorical columns get a term for each level but
        the first. A formula, such as ``"admit ~ gre + C(rank)"``, drops incomplete rows. It is Python code, and is run.
    y : array
        Labels of any type. With two, the later in sorted order (or in a categorical's own order) is the event. With
        more, each is compared with the first. With ``trials``, the number of successes.
    data : data frame or dict
        The formula's columns. The next three arguments, and ``groups``, may then name one.
    weights : array, optional
        Frequency weights: the result is that of repeating each row so many times.
    trials : array or number, optional
        The number of trials in each row.
    offset : array, optional
        Added to the log-odds. With three or more classes, it has a column for each.
    intercept : bool
        Whether the model has one.
    cov : {"model", "HC0", "HC1", "cluster"}
        The covariance: the inverse information, the sandwich, the sandwich times n / (n - k), or the sandwich over
        ``groups`` times G / (G - 1).
    groups : array, optional
        Each row's cluster, for ``cov="cluster"``.
    firth : bool
        Whether to use Firth's correction, whose estimates are finite under separation and less biased in small
        samples. It needs two classes and ``cov="model"``.

    Warns
    -----
    SeparationWarning
        Some labels are predicted perfectly. The infinite coefficients read ±inf, and the rest are their limits.
    CollinearityWarning
        A term is a combination of earlier ones, and reads NaN.
    UserWarning
        A robust error has no estimate, as for a term that rests on one cluster, and reads NaN.
    """
    _check_options(cov, groups, numbers.flag(firth, "firth"))
    intercept = numbers.flag(intercept, "intercept")
    given, reading = {"weights": weights, "trials": trials, "offset": offset, "groups": groups}, None
    if isinstance(X, str):
        from fastlr.inference import effects, formula

        if y is not None and data is not None:
            raise TypeError("A formula names its own response. Pass the frame as data=, and no y.")
        if numbers.is_dask(y if data is None else data):
            raise TypeError("A formula needs its frame in memory. For a Dask frame, pass numeric columns as X, and y.")
        caller = sys._getframe(1)
        scope = ChainMap(dict(caller.f_locals), caller.f_globals)
        reading = formula.read(X, y if data is None else data, intercept, given, scope)
        design, coding, borrowed = reading.design, reading.coding, False
        rows = sample(design, coding.intercept, **reading.vectors)
        rows.response.name, rows.response.dropped = reading.response, reading.dropped
    elif data is not None:
        raise TypeError("data= goes with a formula, such as logit('y ~ x', data=frame). With X and y, leave it out.")
    elif numbers.is_dask(X):
        from fastlr.inference import on_dask

        rows, coding = on_dask.read(X, intercept, y, weights, trials, offset, groups)
        borrowed = True
    else:
        pairing.require_same_order({"X": X, "y": y, **given})
        shared, coding = from_matrix(zeros.without_their_levels(X, weights, trials), intercept)
        design = source.private(shared)
        borrowed = design is shared
        rows = sample(design, intercept, y, weights, trials, offset, groups)
    if reading is None:
        name = None if hasattr(y, "numblocks") else getattr(y, "name", None)  # a Dask array's is a key in its graph
        rows.response.name = name if isinstance(name, str) and name else "y"
    coding.require_room(rows.data.n_columns, rows.response.totals.size)

    names = coding.names if coding.variables else None
    try:
        estimate, remaining = (_firth(rows), rows.data) if firth else maximum_likelihood(rows.data)
    except NotFiniteError:
        messages.raise_not_finite(rows.data, names)
    origin = source.Source(rows, remaining, estimate, borrowed)
    if reading:
        origin.variables = effects.tangled(reading, y if data is None else data)
    robust, unseen = (None, None) if cov == "model" else sandwich(origin, cov)
    result = LogitResult(estimate, coding, rows.response, cov, robust, None, unseen)
    result._source = origin
    if numbers.is_dask(X):
        _ = result.null_deviance  # now, so that a summary does not need the cluster
    _warn(result, estimate, names, rows.data.n_columns)
    return result


def _check_options(cov: Any, groups: Any, firth: bool) -> None:
    numbers.choice(cov, "cov", COVARIANCES)
    if cov == "cluster" and groups is None:
        raise ValueError("cov='cluster' needs groups, with each row's cluster.")
    if cov != "cluster" and groups is not None:
        raise ValueError(f"groups is for cluster errors, but cov is {cov!r}. Pass cov='cluster' too, or no groups.")
    if firth and cov != "model":
        raise ValueError(f"firth=True takes its errors from the Fisher information, so cov cannot be {cov!r}.")


def _firth(rows: Sample) -> Estimate:
    from fastlr._solvers.likelihood import firth

    if rows.data.outputs > 1:
        raise ValueError(f"firth=True needs two classes, but y has {rows.data.outputs}. Fit one class against another.")
    return firth.fit(rows.data)


def _warn(result: LogitResult, estimate: Estimate, names: messages.Names, n_columns: int) -> None:
    if estimate.dependent:
        remedy = "Such a term is left out of the fit, and reads NaN. Drop it, or one of its partners."
        message = messages.collinearity(estimate.dependent, names, n_columns, remedy)
        warnings.warn(message, CollinearityWarning, stacklevel=3)
    if estimate.direction is not None:
        remedy = "Use firth=True for finite estimates." if len(estimate.theta) == 1 else "Merge rare levels or classes."
        infinite = f"Infinite, with no p-value: {messages.listed(result.infinite_terms)}. {remedy}"
        warnings.warn(messages.separation(estimate.blamed, names, infinite), SeparationWarning, stacklevel=3)
    if not estimate.converged:
        message = (
            "The fit did not converge: rounding hid any further progress, so its estimates and errors are in doubt. "
            "Some columns are nearly collinear, or nearly separate the classes. Drop some."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    if result._unseen_root is not None and (terms := result._without_errors()):
        unit = "cluster" if result.cov_type == "cluster" else "row"
        message = (
            f"cov={result.cov_type!r} has no estimate of the error of {messages.listed(terms)}, so that reads NaN. The "
            f"fit leaves no residual to measure it by, as when a term rests on a single {unit}. For such terms, use "
            f"cov='model' or more {unit}s."
        )
        warnings.warn(message, stacklevel=3)
