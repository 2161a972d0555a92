"""A ridge fit's optimum, and how far above it an answer lies."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit, softmax
from sklearn import linear_model

import fastlr
from benchmarks.calibration import GAP, remember
from benchmarks.problems import Array, Problem, Solution


def gap(problem: Problem, solution: Solution) -> float:
    """The objective's relative distance from the optimum."""
    return abs(problem.objective(solution) / optimum(problem) - 1)


def optimum(problem: Problem) -> float:
    """The least objective, to a tenth of GAP, for a problem without weights or offsets. It is kept between runs."""
    find = _unpenalised if math.isinf(problem.C) else _certified
    return float(remember(f"optimum, {problem.fingerprint}", partial(find, problem)))


def _unpenalised(problem: Problem) -> float:
    model = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-11).fit(problem.X, problem.y)
    return problem.objective((model.coef_, model.intercept_))


def _certified(problem: Problem) -> float:
    """fastlr's own answer, since a peer could take an hour, but only once a bound in NumPy proves it."""
    problem = replace(problem, X=problem.X.astype(np.float64, copy=False))
    model = fastlr.LogisticRegression(problem.C, max_iter=100_000, warm_start=True)
    for tol in (1e-7, 1e-9, 1e-11):
        model.set_params(tol=tol).fit(problem.X, problem.y)
        value, excess = value_and_excess(problem, (model.coef_, model.intercept_))
        if excess <= value * GAP / 10:
            return value
    raise AssertionError(f"fastlr's tightest fit is proved only to a gap of {excess / value:.0e}")


def value_and_excess(problem: Problem, solution: Solution) -> tuple[float, float]:
    """The objective with the best intercepts for these coefficients, and the most that it can exceed the optimum.

    With the intercepts minimised out, the ridge makes the objective 1/C-strongly convex, so the excess is at most C/2
    times the gradient's squared norm. It is infinite if the intercepts are too far off for a few Newton steps.
    """
    coef, intercept = solution
    products, labels = problem.X @ coef.T, np.eye(problem.classes, dtype=bool)[problem.y, -len(coef) :]
    for _ in range(5):
        chances = _chances(products + intercept)
        residuals = chances - labels
        slopes = residuals.sum(axis=0)
        if np.abs(slopes).max() <= 1e-13 * len(labels):
            gradient = problem.X.T @ residuals + coef.T / problem.C
            return problem.objective((coef, intercept)), problem.C * np.square(gradient).sum() / 2
        hessian = np.diag(chances.sum(axis=0)) - chances.T @ chances
        intercept = intercept - np.linalg.lstsq(hessian, slopes, rcond=1e-10)[0]
    return problem.objective(solution), math.inf


def _chances(scores: Array) -> Array:
    """A probability for each column of scores. One column holds the log-odds of two classes."""
    chances: Array = softmax(scores, axis=1) if scores.shape[1] > 1 else expit(scores)
    return chances
