"""`logit` and its ordinal and conditional forms: logistic regressions without a penalty, for inference."""

from typing import Any

from numpy.typing import ArrayLike

from fastlr._inputs import caller, clusters, columns, factors, numbers, reader
from fastlr._inputs.arguments import Options, Vectors
from fastlr._results.fitting import fit_logit, fit_with_effects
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
    fixed_effects: Any = None,
    random_effects: Any = None,
    quadrature: int | None = None,
) -> LogitResult:
    """Fit a logistic regression without a penalty, for its standard errors, tests and odds ratios.

    Parameters
    ----------
    X : array, sparse matrix, data frame, Dask array or frame, or formula
        The predictors, without a column of ones. A frame's text and categorical columns get a term for each level but
        the first. A formula, such as ``"admit ~ gre + C(rank)"``, drops incomplete rows. It is Python code, and is run.
        It may have fixed effects, as in ``"y ~ x | firm + year"``, or random intercepts: ``"y ~ x + (1 | school)"``.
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
    fixed_effects : array, or list, dict or frame of arrays, optional
        Each row's level of each factor that has an effect for every level, in place of the intercept. With a formula
        they may be names of columns. Levels that have only one outcome are dropped. See `LogitResult.fixed_effects`.
    random_effects : array, or list, dict or frame of arrays, optional
        Likewise, the factors whose levels have intercepts from a normal distribution. See `LogitResult.random_sd`.
    quadrature : int, optional
        The number of nodes that average over the intercepts of one factor, from 1, which is Laplace's method, to 256.
        The default is as many as the reported digits need. Several factors always use Laplace's method.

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
    given = Vectors(y, weights, trials, _offset(offset), groups, strata)
    options = Options.of(given, cov, weight_type, intercept=intercept, firth=firth, event=event, reference=reference)
    options = options.checked()
    effects = factors.requested(X, y if data is None else data, fixed_effects, random_effects)
    if effects and effects.fixed:  # they stand for an intercept, so categories need their reference levels
        options = options._replace(intercept=True)
    return _fit(X, data, given, options, effects, factors.nodes(quadrature, effects))


def ordinal_logit(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    weights: ArrayLike | None = None,
    weight_type: str | None = None,
    offset: ArrayLike | None = None,
    cov: str | None = None,
    groups: Any = None,
    strata: ArrayLike | None = None,
) -> LogitResult:
    """Fit the proportional-odds model: the log-odds of `y <= level` are that level's threshold less `X @ coef`.

    A positive coefficient favours the higher levels, as in R's `polr` and `clm`. The result's `coef` holds the slopes,
    and its `thresholds` the rest. The other arguments, and the warnings, are those of `logit`.

    Parameters
    ----------
    y : array
        Numbers, an ordered categorical or a Polars enum. Text with no order is refused. In a formula,
        ``C(y, levels=[...])`` gives an order. A level without weight is left out. There may be thousands.
    offset : array, optional
        Added to ``X @ coef``.
    cov : {"model", "HC0", "HC1", "cluster"}, optional
        The covariance, with the defaults of `logit`.
    """
    numbers.choice(cov, "cov", (None, "model", "HC0", "HC1", "cluster"))
    given = Vectors(y, weights, None, _offset(offset), groups, strata)
    return _fit(X, data, given, Options.of(given, cov, weight_type, kind="ordinal").checked())


def conditional_logit(
    X: Any,
    y: Any = None,
    *,
    groups: Any,
    data: Any = None,
    event: Any = None,
    weights: ArrayLike | None = None,
    weight_type: str | None = None,
    offset: ArrayLike | None = None,
    cov: str | None = None,
    cluster: Any = None,
) -> LogitResult:
    """Fit a logistic regression within groups, by the exact likelihood of R's `clogit`.

    It is for matched sets, choices among alternatives, and short panels. Each group's own intercept drops out once its
    number of events is given, so groups with only one class say nothing, and are counted and left out. A term that is
    constant within groups reads NaN. The other arguments, and the warnings, are those of `logit`.

    Parameters
    ----------
    groups : array
        Each row's matched set, choice or person. A group may have any number of rows and of events, in any order.
    weights : array, optional
        Each group's weight, repeated in its rows. A frequency stands for so many separate groups. A row of weight 0 is
        left out.
    cov : {"model", "cluster"}, optional
        The covariance: the inverse information, or the sandwich over the groups or any ``cluster``. The default is
        "cluster" if there is a ``cluster`` or there are sampling weights.
    cluster : array, optional
        Each row's cluster, which holds whole groups: the person who made several choices, for example.
    """
    numbers.choice(cov, "cov", (None, "model", "cluster"))
    ways = {"groups": groups} | ({} if cluster is None else {"cluster": cluster})
    for name, labels in ways.items():
        if len(found := clusters.ways_of(labels)) != 1 or (isinstance(labels, list | tuple) and _names(labels, data)):
            raise ValueError(f"{name} must be one column, with a label for each row. Combine several into one.")
        ways[name] = found[0]
    options = Options(cov=cov, weight_type=weight_type, clustered=cluster is not None, event=event, kind="conditional")
    both = ways["groups"] if cluster is None else clusters.Nested(**ways)
    given = Vectors(y, weights, None, _offset(offset), both)
    return _fit(X, data, given, options.checked("cluster"))


def _offset(offset: Any) -> Any:
    return offset if numbers.is_offset(offset) else None


def _names(labels: Any, data: Any) -> bool:
    """Whether a list names several columns of the data."""
    return data is not None and len(labels) > 1 and all(label in columns.Frame(data) for label in labels)


def _fit(
    X: Any,
    data: Any,
    given: Vectors,
    options: Options,
    effects: factors.Request | None = None,
    nodes: int | None = None,
) -> LogitResult:
    """An entry point must call this itself, since a formula sees the variables of that one's caller."""
    if not isinstance(X, str):
        if data is not None:
            raise TypeError(
                "data= goes with a formula, such as logit('y ~ x', data=frame). With X and y, leave it out."
            )
        if effects is None:
            return fit_logit(reader.read_arrays(X, given, options), options)
        effects.require_in_memory(X)
        problem = reader.read_arrays(X, given, options)
        return fit_with_effects(problem, options, effects.read(X, problem.data.n_rows), effects.fixed, nodes)
    if given.y is not None and data is not None:
        raise TypeError("A formula names its own response. Pass the frame as data=, and no y.")
    data = given.y if data is None else data  # as in logit("y ~ x", frame)
    if options.kind != "logit" and factors.requested(X, data, None, None):
        raise ValueError(
            f"{options.kind}_logit has no fixed effects or random intercepts, so its formula takes no |. Write a "
            "factor with few levels as a term, as in C(year), or cluster the errors by it."
        )
    formula = effects.formula if effects else X
    problem, frame = reader.read_formula(formula, data, given, options, caller.variables(2), effects)
    if effects is None:
        return fit_logit(problem, options, frame)
    frame.coding.formula = X
    return fit_with_effects(problem, options, frame.groupings, effects.fixed, nodes, frame)
