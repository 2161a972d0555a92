"""`logit`: a logistic regression without a penalty, for inference."""

import sys
from collections import ChainMap
from typing import Any

from numpy.typing import ArrayLike

from fastlr._inputs import numbers, reader
from fastlr._inputs.arguments import Options, Vectors
from fastlr._results.fitting import fit_logit
from fastlr._results.logit import LogitResult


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
    clustered, stratified = groups is not None, strata is not None
    options = Options(
        intercept, False, None, cov, weight_type, clustered, stratified, firth, event, reference
    ).checked()
    given = Vectors(y, weights, trials, offset if numbers.is_offset(offset) else None, groups, strata)
    if not isinstance(X, str):
        if data is not None:
            raise TypeError(
                "data= goes with a formula, such as logit('y ~ x', data=frame). With X and y, leave it out."
            )
        return fit_logit(reader.read_arrays(X, given, options), options)
    if y is not None and data is not None:
        raise TypeError("A formula names its own response. Pass the frame as data=, and no y.")
    caller = sys._getframe(1)
    scope = ChainMap(dict(caller.f_locals), caller.f_globals)
    problem, frame = reader.read_formula(X, y if data is None else data, given, options, scope)
    return fit_logit(problem, options, frame)
