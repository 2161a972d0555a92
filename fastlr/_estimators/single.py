"""The fit of `LogisticRegression`, at a single penalty."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastlr._estimators.classifier import ConvergenceWarning
from fastlr._inputs import caller, numbers, penalties
from fastlr._inputs.penalties import Regulariser
from fastlr._inputs.problem import Problem
from fastlr._kernels import Floats
from fastlr._results import messages
from fastlr._results.findings import findings_of
from fastlr._solvers import descent
from fastlr._solvers.objective import Settings, Solution, beats_null
from fastlr._solvers.plan import Route
from fastlr._solvers.smooth import solve

if TYPE_CHECKING:
    from fastlr.estimator import LogisticRegression

_NEWTON_SOLVERS = ("newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky")
EXACT_SOLVERS = ("auto", "lbfgs", "liblinear", *_NEWTON_SOLVERS, "sag", "saga")
_PENALTIES = ("auto", "l2", "l1", "elasticnet", None)


class SingleFit:
    """A model's checked parameters: the penalty's `strength`, the `ratio` of it that is L1, and the solver's."""

    def __init__(self, model: "LogisticRegression") -> None:
        numbers.choice(model.solver, "solver", (*EXACT_SOLVERS, "gd"))
        numbers.choice(model.penalty, "penalty", _PENALTIES)
        numbers.flag(model.warm_start, "warm_start")
        C = numbers.positive_number(model.C, "C", infinite=True)
        if model.alpha is not None and C != 1:
            raise ValueError(f"Both C={C:g} and alpha={model.alpha!r} are set. Give one of them: alpha is 1 / C.")
        alpha = 1 / C if model.alpha is None else numbers.positive_number(model.alpha, "alpha", zero=True)
        strength = 0.0 if model.penalty is None else min(alpha, penalties.MOST_STRENGTH)
        if model.penalty == "elasticnet" and model.l1_ratio is None:
            raise ValueError('penalty="elasticnet" needs an l1_ratio, from 0 for ridge to 1 for the lasso.')
        ratio = 0.0 if model.l1_ratio is None else penalties.ratio(model.l1_ratio)
        ratio = 0.0 if model.penalty == "l2" or not strength else 1.0 if model.penalty == "l1" else ratio
        if model.solver == "gd" and (ratio or model.bounds is not None):
            raise ValueError('solver="gd" takes neither an L1 penalty nor bounds. Use solver="auto".')
        if model.learning_rate is not None:
            numbers.positive_number(model.learning_rate, "learning_rate")
        if not (model.random_state is None or isinstance(model.random_state, np.random.RandomState)):
            numbers.whole_number(model.random_state, "random_state")
        self.tol = numbers.positive_number(model.tol, "tol", zero=True)
        self.max_iter = numbers.whole_number(model.max_iter, "max_iter")
        self.model, self.strength, self.ratio = model, strength, ratio

    def run(self, problem: Problem, regulariser: Regulariser) -> Solution:
        """Solve a narrowed problem, and warn if the solution is no single optimum."""
        fit = self._by_descent if self.model.solver == "gd" else self._to_optimum
        with messages.progress(self.model.verbose, "step") as report:
            settings = Settings(self.tol, self.max_iter, report=report)
            return fit(problem, regulariser, settings, self._start(problem, regulariser))

    def _start(self, problem: Problem, regulariser: Regulariser) -> Floats | None:
        """The parameters of the model's last fit, if it is to start from them and they suit this problem."""
        model = self.model
        if not (model.warm_start and hasattr(model, "coef_") and problem.present is None):
            return None
        data, coef = problem.data, model._dense_coef()
        if regulariser.kept is not None:
            if regulariser.kept.size != coef.shape[-1]:
                return None
            coef = coef[..., regulariser.kept]
        if coef.shape != (data.outputs, data.n_columns) or not np.array_equal(model.classes_, problem.response.classes):
            return None
        theta = np.column_stack([coef, model.intercept_]) if data.intercept else coef
        return np.ascontiguousarray(theta) if np.isfinite(theta).all() else None

    def _to_optimum(self, problem: Problem, regulariser: Regulariser, settings: Settings, start: Any) -> Solution:
        model, data, strength, ratio = self.model, problem.data, self.strength, self.ratio
        # Far along a separating direction, rounding hides the evidence for it.
        if start is not None and (getattr(model, "_separated", False) or not beats_null(data, start)):
            start = None
        if ratio or model.bounds is not None:
            from fastlr._solvers.proximal import routes

            solution = routes.solve(data, regulariser.penalty(data, ratio), strength, settings, start)
        else:
            solution = solve(data, regulariser.ridge(data, strength), settings, start)
        for finding in findings_of(solution, problem, regulariser, strength, settings.max_iter, ConvergenceWarning):
            caller.warn(*finding)
        return solution

    def _by_descent(self, problem: Problem, regulariser: Regulariser, settings: Settings, start: Any) -> Solution:
        model, data = self.model, problem.data
        if start is None:
            start = np.zeros((data.outputs, data.width))
            if (random := model.random_state) is not None:
                random = random if isinstance(random, np.random.RandomState) else np.random.RandomState(random)
                for part in np.hsplit(start, [data.n_columns]):
                    part[:] = random.standard_normal(part.shape)
        l2 = np.tile(regulariser.ridge(data, self.strength) / data.totals.weight, (data.outputs, 1))
        run = descent.descend(data, start, l2, settings.max_iter, model.learning_rate, 0.0, settings.report)
        # Slopes are measured against the columns' sizes, so that the test does not depend on their units.
        sizes = np.sqrt(data.moments()[1] / data.totals.weight + l2)
        converged = bool((np.abs(run.gradient) <= settings.tol * sizes).all())
        if complaint := messages.descent_complaint(run):
            caller.warn(complaint, ConvergenceWarning)
        elif not converged:
            remedy = 'Use solver="auto" for the optimum.'
            caller.warn(f"Descent did not converge in max_iter={settings.max_iter} steps. {remedy}", ConvergenceWarning)
        history = (run.costs[1:] * data.totals.weight).tolist()
        return Solution(run.theta, converged, history, route=(Route.DESCENT,))
