"""Passes over a bfloat16 copy of X change the time of a fit, and not its answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import fastlr
from fastlr._data import Curvature
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._data.local.rough import RoughData
from fastlr._solvers.plan import Route
from tests.oracles.optimum import Problem

N, P = 2203, 481


def draw(C=0.3, base=0.0, change=lambda X, random: X, n=N, p=P, sharpness=1, **fields):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, p))
    y = (sharpness * X[:, :9].sum(axis=1) + base > random.logistic(size=n)).astype(int)
    return Problem(change(X, random), y, C, **{name: make(random) for name, make in fields.items()})


def huge_row(X, random):
    X[0] = 1e200
    return X


CASES = {
    "plain": draw,
    "float32 by columns": lambda: draw(change=lambda X, _: np.asfortranarray(X, np.float32)),
    "far from zero": lambda: draw(change=lambda X, random: X * 10 ** random.uniform(-3, 0, P) + 1e4),
    "collinear": lambda: draw(30, change=lambda X, _: np.c_[X, X[:, :50] + X[:, 50:100]]),
    "dummies": lambda: draw(change=lambda X, random: 1.0 * (random.uniform(-1, 3, P) < X)),
    "rare events": lambda: draw(3, base=-8),
    "no intercept": lambda: draw(intercept=lambda _: False),
    "offsets": lambda: draw(offset=lambda random: 20 * random.normal(size=N) ** 3),
    "uneven weights": lambda: draw(weights=lambda random: 10 ** random.uniform(-6, 2, N) * (random.random(N) < 0.9)),
    "large": lambda: draw(1e-14, change=lambda X, _: X * 1e7),
    "small": lambda: draw(1e14, change=lambda X, _: X * 1e-7),
    "huge row without weight": lambda: draw(change=huge_row, weights=lambda _: 1.0 * (np.arange(N) > 0)),
    "separable": lambda: draw(1e9, n=1040, p=1030),
    "all but separable": lambda: draw(140, n=1700, p=641, sharpness=10),
}
BEYOND_FLOAT32 = {
    "huge": lambda: draw(1e-90, change=lambda X, _: X * 1e45),
    "tiny": lambda: draw(1e100, change=lambda X, _: X * 1e-50),
    "tiny weights": lambda: draw(1e24, weights=lambda _: np.full(N, 1e-24)),
}


def errors(problem, model):
    """The change in the margins and slopes from one exact Newton step, and the objective for unit weight."""
    kept, scale = problem.counted, np.sqrt(problem.C)
    X, y = problem.X[kept].astype(float), problem.y[kept]
    weights = np.ones(y.size) if problem.weights is None else problem.weights[kept]
    margins = X @ model.coef_[0] + model.intercept_ + (0 if problem.offset is None else problem.offset[kept])
    A = np.c_[(X - X.mean(axis=0)) * scale, np.ones(y.size)] if problem.intercept else X * scale
    ridge, slopes = 1.0 * (np.arange(A.shape[1]) < X.shape[1]), model.coef_[0] / scale
    gradient = A.T @ (weights * np.where(y, -expit(-margins), expit(margins))) + ridge * np.resize(slopes, ridge.size)
    step = np.linalg.solve((A.T * weights * expit(margins) * expit(-margins)) @ A + np.diag(ridge), gradient)
    objective = weights @ np.logaddexp(0, np.where(y, -margins, margins)) + slopes @ slopes / 2
    return A @ step, step[: slopes.size] / np.abs(slopes).max(), objective / weights.sum()


@pytest.mark.parametrize("case", CASES | BEYOND_FLOAT32)
def test_the_fit_is_the_optimum(case, routes):
    problem = (CASES | BEYOND_FLOAT32)[case]()
    model, caught = problem.fit()
    assert (Route.ROUGH_PASSES in routes[0]) == (case in CASES)
    assert model.n_iter_ < 300
    assert not caught
    margins, slopes, objective = errors(problem, model)
    assert np.abs(margins).max() < 4e-6
    assert np.abs(slopes).max() < 1e-5
    assert_allclose(model.loss_curve_[-1], objective, rtol=1e-8)
    assert (np.diff(model.loss_curve_) <= 1e-9 * objective).all()


def test_steps_that_the_copy_misled_are_undone(routes, monkeypatch):
    """An outlier can mislead it so. Here it overshoots because it takes the rows to have little curvature."""
    anchor = RoughData.anchor

    def flattened(data, *arguments):
        data.weights = np.full(N, 0.05)
        anchor(data, *arguments)

    monkeypatch.setattr(RoughData, "anchor", flattened)
    problem = draw()
    model, caught = problem.fit()
    assert Route.ROUGH_PASSES in routes[0]
    assert not caught
    assert np.abs(errors(problem, model)[0]).max() < 4e-6
    assert (np.diff(model.loss_curve_) <= 1e-12).all()


def test_an_unfinished_fit_reports_its_true_objective(routes):
    problem = draw()
    model, caught = problem.fit(max_iter=6)
    assert Route.ROUGH_PASSES in routes[0]
    assert len(caught) == 1
    assert_allclose(model.loss_curve_[-1], errors(problem, model)[2], rtol=1e-12)


def test_the_number_of_threads_changes_no_digit():
    problem, threads = draw(), fastlr.get_num_threads()
    fastlr.set_num_threads(5)
    try:
        assert_array_equal(problem.fit(n_jobs=1)[0].coef_, problem.fit(n_jobs=-1)[0].coef_)
    finally:
        fastlr.set_num_threads(threads)


@pytest.mark.parametrize(("n", "p"), [(1, 32), (9, 33), (70, 63), (16, 200)])
def test_a_pass_has_two_digits_of_the_change(n, p):
    random = np.random.default_rng(1)
    X, y, weights = random.normal(size=(n, p)), random.random(n), random.exponential(size=n)
    data = LocalData(Design(X), y, weights, random.normal(size=n), intercept=True)
    theta, step = random.normal(size=(2, 1, p + 1)) * [[[0.05]], [[1e-6]]]
    (rough := RoughData(data)).anchor(theta, *(anchor := data.evaluate(theta))[:2])
    found, exact = (each.evaluate(theta + step, step, Curvature.MOMENTS) for each in (rough, data))
    assert_allclose(found.gradient, exact.gradient, rtol=0, atol=0.02 * np.abs(exact.gradient - anchor.gradient).max())
    assert_allclose(found.hessian, exact.hessian, atol=0.01 * exact.hessian.max())
    assert_allclose(found.loss - anchor.loss, exact.loss - anchor.loss, rtol=1e-5)
    assert_allclose(found.movement, exact.movement, rtol=0.02)
