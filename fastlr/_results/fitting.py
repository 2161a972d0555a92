"""From a problem to the result of `logit`, with a warning for whatever has no single finite estimate."""

from typing import TYPE_CHECKING

from fastlr._data import Data, blas
from fastlr._data.local.data import LocalData
from fastlr._inputs import caller
from fastlr._inputs.arguments import Options
from fastlr._inputs.errors import listed
from fastlr._inputs.factors import Grouping
from fastlr._inputs.problem import Problem
from fastlr._machine.threads import serial_blas
from fastlr._models.families import BINARY
from fastlr._results import messages
from fastlr._results.logit import LogitResult
from fastlr._solvers.estimate import Estimate, LargeLimitError
from fastlr._solvers.plan import MOST_PARAMETERS
from fastlr._solvers.smooth import maximum_likelihood
from fastlr._statistics import covariance
from fastlr._statistics.rows import FittedRows
from fastlr.exceptions import CollinearityWarning, ConvergenceWarning, SeparationWarning

if TYPE_CHECKING:
    from fastlr._inputs.formula.design import ModelFrame


def fit_logit(problem: Problem, options: Options, frame: "ModelFrame | None" = None) -> LogitResult:
    """Fit the problem. `frame` holds the values of its formula, if it has one."""
    data, response, coding = problem.data, problem.response, problem.coding
    assert coding
    coding.require_few_parameters(data.n_columns, max(data.outputs, 2))
    cov, size = options.cov_type(response.weight_type, response.fractional), data.width * data.outputs
    size += data.family.intercepts - 1
    try:
        with messages.ExplainNotFinite(data, problem.names), blas.one_thread(size):
            estimate, remaining = (_firth(data), data) if options.firth else maximum_likelihood(data)
    except LargeLimitError as error:
        blamed, count = error.args
        remedy = (
            f"The others' limits are found for up to {MOST_PARAMETERS:,} parameters, but the model has {count:,}. Drop "
            "the term, or merge levels of y."
        )
        raise ValueError(messages.separation(blamed, problem.names, remedy)) from None
    rows = FittedRows(problem, remaining, estimate)
    if frame:
        _remember(frame, rows)
    if problem.kept is not None:
        rows.keep_only(problem.kept)
    result = LogitResult(estimate, coding, response, covariance.find(cov, estimate, problem, remaining), rows)
    if not isinstance(data, LocalData):
        _ = result.null_deviance, result._dispersion  # now, so that a summary does not need the cluster
    _warn(result, problem)
    return result


def fit_with_effects(
    problem: Problem,
    options: Options,
    groupings: list[Grouping],
    fixed: bool,
    nodes: int | None,
    frame: "ModelFrame | None" = None,
) -> LogitResult:
    """Fit the problem with `fixed` effects or random intercepts. It empties `groupings`, to free their memory."""
    from fastlr._results import grouped

    grouped.require_supported(problem, options, fixed)
    response, names, factors = problem.response, grouped.named(groupings), grouped.coded(groupings)
    cov = options.cov_type(response.weight_type, response.fractional)
    groupings.clear()
    with messages.ExplainNotFinite(problem.data, problem.names), serial_blas():
        if fixed:
            fit = grouped.fit_fixed(grouped.without_intercept(problem), names, factors, cov)
        else:
            fit = grouped.fit_random(problem, names, factors, cov, nodes)
    if frame:
        _remember(frame, fit.rows)
    _warn(result := LogitResult._with_effects(fit), problem)
    return result


def _remember(frame: "ModelFrame", rows: FittedRows) -> None:
    from fastlr._statistics import changes

    rows.variables = changes.kept_variables(frame)
    rows.dated = changes.dated_columns(frame)
    rows.kept = None if isinstance(frame.rows, slice) else frame.rows


def _firth(data: Data) -> Estimate:
    from fastlr._solvers import firth

    if data.family != BINARY:
        raise ValueError(
            f"firth=True needs two classes, but y has {data.family.classes}. Fit one class against another."
        )
    return firth.fit(data)


def _warn(result: LogitResult, problem: Problem) -> None:
    data, names, estimate, errors = problem.data, problem.names, result._estimate, result._covariance
    dependent, fixed = estimate.dependent, result._kind == "fixed"
    if absorbed := [j for j, partners in dependent.items() if fixed and not partners]:
        message = (
            f"The fixed effects absorb {messages.columns(absorbed, names)}, as they do any term that is constant "
            "within groups. Such a term is left out of the fit, and reads NaN. Drop it, or use random intercepts."
        )
        caller.warn(message, CollinearityWarning)
    if dependent := {j: partners for j, partners in dependent.items() if j not in absorbed}:
        remedy = "Such a term is left out of the fit, and reads NaN. Drop it, or one of its partners."
        message = messages.collinearity(dependent, names, data.n_columns, remedy, within=data.family.grouped or fixed)
        caller.warn(message, CollinearityWarning)
    if estimate.direction is not None:
        remedy = "Use firth=True for finite estimates." if data.family == BINARY else "Merge rare levels or classes."
        remedy = "Merge rare levels, or drop the term." if data.family.grouped or result._effects else remedy
        infinite = f"Infinite, with no p-value: {listed(result.infinite_terms)}. {remedy}"
        caller.warn(messages.separation(estimate.blamed, names, infinite), SeparationWarning)
    if not estimate.converged:
        message = (
            "The fit did not converge: rounding hid any further progress, so its estimates and errors are in doubt. "
            "Some columns are nearly collinear, or nearly separate the classes. Drop some."
        )
        message += " Or else a variance is huge, as when few groups have both outcomes." * (result._kind == "random")
        caller.warn(message, ConvergenceWarning)
    if errors.has_gaps and (terms := result._without_errors()):
        unit = "cluster" if result.cov_type == "cluster" else "row"
        negative = ", or the variance of several ways of clustering is negative" * (errors.excess is not None)
        message = (
            f"cov={result.cov_type!r} has no estimate of the error of {listed(terms)}, so that reads NaN. The "
            f"fit leaves no residual to measure it by, as when a term rests on a single {unit}{negative}. For such "
            f"terms, use cov='model' or more {unit}s."
        )
        caller.warn(message)
