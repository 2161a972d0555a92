"""The fit of `LogisticRegressionCV`: its parameters, its folds, and the search over them."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastlr._data import NotFiniteError
from fastlr._estimators.classifier import ConvergenceWarning
from fastlr._estimators.folds import Rows, split, split_on_dask
from fastlr._estimators.paths import Paths, checked_Cs, checked_min_ratio, count_or_values
from fastlr._estimators.routing import Metadata
from fastlr._estimators.scoring import DaskScorer, Scorer, checked_scoring
from fastlr._estimators.search import Place, Search
from fastlr._estimators.single import EXACT_SOLVERS
from fastlr._inputs import caller, numbers, penalties
from fastlr._inputs.problem import Problem
from fastlr._kernels import Floats
from fastlr._machine import threads
from fastlr._results import messages
from fastlr._solvers.objective import Settings

if TYPE_CHECKING:
    from fastlr.cv import LogisticRegressionCV

_MOST_COEFFICIENTS = 2**23  # in the `coefs_paths_` of an automatic grid: 64 MB
_STRIDES = 15  # values of C, which a search in strides seldom exceeds
_ROUGHEST = 1e-2  # the tolerance of fits that are only scored. Their errors average out, to about 1e-4 in a log loss.


class Parameters(NamedTuple):
    """The estimator's parameters that shape the search, checked."""

    l1_ratios: list[float]
    min_ratio: float | None
    settings: Settings
    Cs: int | Floats  # a count, or the values
    alphas: Floats | None  # if it is these that were given


def tune(
    model: "LogisticRegressionCV",
    parameters: Parameters,
    problem: Problem,
    rows: Rows | int,
    for_splitter: Metadata,
    for_scorer: Metadata,
) -> tuple[Search, Place]:
    """Run the search, warn of what it met, and return it with the place that the model's `rule` chooses.

    On Dask the number of folds takes the place of the `rows`.
    """
    (ratios, min_ratio, settings, wanted, _), scoring = parameters, checked_scoring(model.scoring)
    regulariser = penalties.read(problem, model.penalty_factor, model.bounds)
    count = wanted if isinstance(wanted, int) else wanted.size
    automatic = isinstance(wanted, int) and min_ratio is None
    whole = Paths(regulariser.narrowed(problem), regulariser, bool(model.standardize), settings)
    scorer: Scorer | DaskScorer
    if isinstance(rows, int):
        scorer, folds = DaskScorer(scoring, problem.class_factors), split_on_dask(rows, problem, whole)
    else:
        scorer = Scorer(scoring, rows, for_scorer)
        folds = split(model.cv, for_splitter, rows, whole, scorer.weights)
    strides = automatic and ratios == [0] and count > 1 and not whole.penalty(0.0).bounded.any()
    size = len(folds) * len(ratios) * (_STRIDES if strides else count) * problem.data.outputs * problem.data.width
    keep = not (automatic and model.refit and size > _MOST_COEFFICIENTS)
    fits = None if automatic else len(ratios) * (1 + sum(map(bool, folds))) * count
    try:
        with threads.serial_blas(), messages.progress(model.verbose, "fit", fits) as report:
            search = Search(whole, folds, ratios, scorer, keep, report)
            grids = np.array([whole.grid(wanted, ratio, min_ratio) for ratio in ratios])
            if strides:
                rough = max(min(1e4 * settings.tol, _ROUGHEST), settings.tol)
                search.stride(grids[0], rough if model.refit else settings.tol, model.rule == "1se")
            else:
                (search.explore if automatic else search.try_all)(grids)
            search.fitters.clear()  # they hold copies of X
            which, at = search.choice(model.rule == "1se")
            if model.refit and search.is_small:
                path = search.whole[which].solutions
                path[at] = whole.refined(path[at], search.Cs[which, at], ratios[which])
    except NotFiniteError:
        messages.raise_not_finite(problem.data, problem.names)
    solutions = [solution for trail in search.trails for solution in trail.solutions]
    for finding in whole.findings(solutions, np.resize(search.Cs, len(solutions)), ConvergenceWarning):
        caller.warn(*finding)
    return search, (which, at)


def checked_parameters(model: "LogisticRegressionCV") -> Parameters:
    numbers.choice(model.rule, "rule", ("best", "1se"))
    numbers.flag(model.standardize, "standardize")
    numbers.flag(model.refit, "refit")
    numbers.choice(model.solver, "solver", EXACT_SOLVERS)
    numbers.choice(model.penalty, "penalty", ("auto", "l2", "l1", "elasticnet"))
    if model.use_legacy_attributes not in (False, "deprecated"):
        raise ValueError(
            f"use_legacy_attributes={model.use_legacy_attributes!r} is not supported. Leave it out, and read C_ as "
            "a number, and scores_ and coefs_paths_ as arrays."
        )
    given = (0.0,) if model.l1_ratios is None else model.l1_ratios
    if model.penalty == "elasticnet" and isinstance(given, tuple) and given == (0.0,):
        raise ValueError('penalty="elasticnet" needs l1_ratios, such as [0.5]. Without them the penalty is a ridge.')
    given = 1 if model.penalty == "l1" else 0 if model.penalty == "l2" else given
    ratios = [penalties.ratio(ratio, "Each of l1_ratios") for ratio in np.ravel(given).tolist()]
    if not ratios:
        raise ValueError("l1_ratios is empty. Pass [0] for ridge, [1] for the lasso, or several values to try.")
    tol = numbers.positive_number(model.tol, "tol", zero=True)
    settings = Settings(tol, numbers.whole_number(model.max_iter, "max_iter"))
    return Parameters(ratios, checked_min_ratio(model.min_ratio), settings, *_checked_grid(model))


def _checked_grid(model: "LogisticRegressionCV") -> tuple[int | Floats, Floats | None]:
    """A count or the values of C, and the values of alpha if it is those that were given."""
    Cs = checked_Cs(model.Cs)
    if model.alphas is None:
        return Cs, None
    if not (isinstance(Cs, int) and Cs == 100):
        raise ValueError("Both Cs and alphas are set. Give one of them: each alpha is 1 / C.")
    if isinstance(alphas := count_or_values(model.alphas, "alphas"), int):
        return alphas, None
    numbers.require_within(alphas, "alphas", np.inf, "No alpha may be negative: use 0 for no penalty.")
    with np.errstate(divide="ignore"):
        return 1 / np.abs(alphas), alphas
