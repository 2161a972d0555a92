"""`logit`: from the user's arguments to a result, with a warning for whatever has no single finite estimate."""

import sys
from collections import ChainMap
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastlr._data import NotFiniteError
from fastlr._inputs import caller, clusters, numbers, outcomes, pairing, zeros
from fastlr._inputs.coding import Coding, from_matrix
from fastlr._inputs.options import Options
from fastlr._inputs.problem import Problem, sample
from fastlr._results import messages
from fastlr._results.logit import LogitResult
from fastlr._solvers.estimate import Estimate
from fastlr._solvers.smooth import maximum_likelihood
from fastlr._statistics import blas, covariance
from fastlr._statistics.rows import FittedRows, copy_if_small
from fastlr.exceptions import CollinearityWarning, ConvergenceWarning, SeparationWarning


def logit(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    event: Any = None,
    reference: Any = None,
    weights: ArrayLike | None = None,
    weight_type: str | None = None,
    trials: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    intercept: bool = True,
    cov: str | None = None,
    groups: Any = None,
    strata: ArrayLike | None = None,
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
        more, each is compared with the first. With ``trials``, the number of successes. It may also be two columns, of
        successes and failures, or proportions, whose trials are the ``weights``.
    data : data frame or dict
        The formula's columns. ``weights``, ``trials``, ``offset``, ``groups`` and ``strata`` may then name one.
    event : label, optional
        The one of two classes to model.
    reference : label, optional
        The class that the others are compared with.
    weights : array, optional
        A row of weight 0 is left out.
    weight_type : {"frequency", "sampling"}, optional
        Frequency weights give the result of repeating each row so many times. Under sampling weights, such as a
        survey's, each row is one draw and their scale changes nothing. By default, fractional weights are sampling
        weights unless ``cov="model"``, and whole ones are frequencies unless there are ``strata``.
    trials : array or number, optional
        The number of trials in each row.
    offset : array, optional
        Added to the log-odds. With three or more classes, it has a column for each, the reference first.
    intercept : bool
        Whether the model has one.
    cov : {"model", "HC0", "HC1", "HC3", "quasi", "cluster"}, optional
        The covariance: the inverse information; the sandwich, as in R's ``vcovHC``; the model's times Pearson's
        dispersion; or the sandwich over ``groups``, as in ``vcovCL``. The default is "cluster" if there are
        ``groups``, that of R's ``svyglm`` under sampling weights, and otherwise "model".
    groups : array, or list or frame of arrays, optional
        Each row's cluster, or its cluster in each of several ways of clustering.
    strata : array, optional
        Each row's stratum in a survey. Clusters are nested within strata.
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
    firth, intercept = numbers.flag(firth, "firth"), numbers.flag(intercept, "intercept")
    offset = offset if numbers.is_offset(offset) else None
    options = Options(cov, weight_type, groups is not None, strata is not None, firth, event, reference).checked()
    given, reading = {"weights": weights, "trials": trials, "offset": offset, "groups": groups, "strata": strata}, None
    if isinstance(X, str):
        from fastlr._inputs.formula import design as formula
        from fastlr._statistics import changes

        if y is not None and data is not None:
            raise TypeError("A formula names its own response. Pass the frame as data=, and no y.")
        if numbers.is_dask(y if data is None else data):
            raise TypeError("A formula needs its frame in memory. For a Dask frame, pass numeric columns as X, and y.")
        if isinstance(groups, np.ndarray) and groups.ndim == 2:
            given["groups"] = [*clusters.named(groups, None).values()]
        outer = sys._getframe(1)
        scope = ChainMap(dict(outer.f_locals), outer.f_globals)
        reading = formula.read(X, y if data is None else data, intercept, given, scope)
        design, coding, borrowed = reading.design, reading.coding, False
        rows = sample(design, coding.intercept, options, **reading.vectors)
        rows.response.name, rows.response.dropped = reading.response, reading.dropped
        classes = rows.response.classes
        if classes.dtype.kind == "f" and classes.size and np.abs(classes).max() < 2**53:
            rows.response.classes = classes.astype(np.int64)  # a formula reads all numbers as floats
    elif data is not None:
        raise TypeError("data= goes with a formula, such as logit('y ~ x', data=frame). With X and y, leave it out.")
    else:
        rows, coding, borrowed = _from_arrays(X, y, intercept, options, given)
    coding.needs_offset = offset is not None and not isinstance(offset, str)
    coding.require_room(rows.data.n_columns, rows.response.totals.size)
    cov = options.covariance(rows.response.weight_type, rows.response.fractional)

    names = coding.names if coding.variables else None
    size = rows.data.width * rows.data.outputs
    try:
        with blas.one_thread(size):
            estimate, remaining = (_firth(rows), rows.data) if firth else maximum_likelihood(rows.data)
    except NotFiniteError:
        messages.raise_not_finite(rows.data, names)
    fitted = FittedRows(rows, remaining, estimate, borrowed)
    if reading:
        fitted.variables = changes.kept_variables(reading, y if data is None else data)
    result = LogitResult(estimate, coding, rows.response, covariance.find(cov, estimate, rows, remaining), fitted)
    if numbers.is_dask(X):
        _ = result.null_deviance  # now, so that a summary does not need the cluster
    _warn(result, estimate, names, rows.data.n_columns)
    return result


def _from_arrays(
    X: Any, y: Any, intercept: bool, options: Options, given: dict[str, Any]
) -> tuple[Problem, Coding, bool]:
    """The rows, their coding, and whether they read the user's own X."""
    lazy, name = numbers.is_dask(X), None if hasattr(y, "numblocks") else getattr(y, "name", None)  # a key in a graph
    if not lazy:
        paired = given
        if options.clustered:
            paired = given | clusters.named(given["groups"], None)
        pairing.require_same_order({"X": X, "y": y, **paired})
    if getattr(y, "ndim", None) != 1 and outcomes.n_columns(y) > 1:
        name = getattr(y, "columns", [None])[0]
        y, given["trials"] = outcomes.from_columns(X, y, given["trials"])
    if lazy:
        from fastlr._inputs.dask import sample as on_dask

        (rows, coding), borrowed = on_dask.read(X, intercept, options, y, **given), True
    else:
        shared, coding = from_matrix(zeros.without_their_levels(X, given["weights"], given["trials"]), intercept)
        design = copy_if_small(shared)
        try:
            rows, borrowed = sample(design, intercept, options, y, **given), design is shared
        except ValueError as error:
            raise outcomes.explain_swap(error, X) from None
    rows.response.name = name if isinstance(name, str) and name else "y"
    return rows, coding, borrowed


def _firth(rows: Problem) -> Estimate:
    from fastlr._solvers import firth

    if rows.data.outputs > 1:
        raise ValueError(f"firth=True needs two classes, but y has {rows.data.outputs}. Fit one class against another.")
    return firth.fit(rows.data)


def _warn(result: LogitResult, estimate: Estimate, names: messages.Names, n_columns: int) -> None:
    if estimate.dependent:
        remedy = "Such a term is left out of the fit, and reads NaN. Drop it, or one of its partners."
        message = messages.collinearity(estimate.dependent, names, n_columns, remedy)
        caller.warn(message, CollinearityWarning)
    if estimate.direction is not None:
        remedy = (
            "Use firth=True for finite estimates." if estimate.family.classes == 2 else "Merge rare levels or classes."
        )
        infinite = f"Infinite, with no p-value: {messages.listed(result.infinite_terms)}. {remedy}"
        caller.warn(messages.separation(estimate.blamed, names, infinite), SeparationWarning)
    if not estimate.converged:
        message = (
            "The fit did not converge: rounding hid any further progress, so its estimates and errors are in doubt. "
            "Some columns are nearly collinear, or nearly separate the classes. Drop some."
        )
        caller.warn(message, ConvergenceWarning)
    if result._covariance.has_gaps and (terms := result._without_errors()):
        unit = "cluster" if result.cov_type == "cluster" else "row"
        negative = ", or the variance of several ways of clustering is negative" * (
            result._covariance.excess is not None
        )
        message = (
            f"cov={result.cov_type!r} has no estimate of the error of {messages.listed(terms)}, so that reads NaN. The "
            f"fit leaves no residual to measure it by, as when a term rests on a single {unit}{negative}. For such "
            f"terms, use cov='model' or more {unit}s."
        )
        caller.warn(message)
