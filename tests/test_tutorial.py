"""The results of exercise 2 in Andrew Ng's Machine Learning course, recomputed to more digits by Newton's method."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import fastlr

EXAM_OPTIMUM = [-25.16133356664, 0.20623171329, 0.20147160044]


@pytest.fixture
def exams(shared_data):
    table = np.loadtxt(shared_data / "tutorial" / "ex2data1.txt", delimiter=",")
    return np.column_stack([np.ones(100), table[:, :2]]), table[:, 2]


@pytest.fixture
def microchips(shared_data):
    a, b, y = np.loadtxt(shared_data / "tutorial" / "ex2data2.txt", delimiter=",", unpack=True)
    return np.column_stack([a ** (i - j) * b**j for i in range(7) for j in range(i + 1)]), y


def ridge(strength):
    """The course's penalty on the microchips, which spares the intercept."""
    return np.r_[0, np.full(27, strength / 118)]


def newton(X, y, l2=0.0):
    theta = np.zeros(X.shape[1])
    for _ in range(12):
        theta -= np.linalg.solve(fastlr.hessian(theta, X, y, l2=l2), fastlr.gradient(theta, X, y, l2=l2))
    return theta


def rows_right(theta, X, y):
    return np.sum((fastlr.sigmoid(X @ theta) >= 0.5) == y)


@pytest.mark.parametrize(
    ("theta", "cost", "gradient"),
    [
        ([0, 0, 0], 0.69314718, [-0.1, -12.00921659, -11.26284221]),
        ([-24, 0.2, 0.2], 0.21833019, [0.04290299, 2.56623412, 2.64679737]),
    ],
)
def test_exam_cost_and_gradient(exams, theta, cost, gradient):
    assert_allclose(fastlr.log_loss(theta, *exams), cost, rtol=0, atol=5e-9)
    assert_allclose(fastlr.gradient(theta, *exams), gradient, rtol=0, atol=5e-9)


def test_exam_optimum(exams):
    theta = newton(*exams)
    assert_allclose(theta, EXAM_OPTIMUM, rtol=0, atol=1e-11)
    assert_allclose(fastlr.log_loss(theta, *exams), 0.20349770159, rtol=0, atol=1e-11)
    assert_allclose(fastlr.sigmoid(theta @ [1, 45, 85]), 0.77629069078, rtol=0, atol=1e-11)
    assert rows_right(theta, *exams) == 89


def test_functions_go_straight_into_scipy(exams):
    start = np.zeros(3)
    theta, _, _ = optimize.fmin_tnc(fastlr.log_loss, start, fprime=fastlr.gradient, args=exams, messages=0)
    assert_allclose(theta, EXAM_OPTIMUM, rtol=1e-3)
    result = optimize.minimize(fastlr.loss_and_gradient, start, exams, "trust-exact", jac=True, hess=fastlr.hessian)
    assert_allclose(result.x, EXAM_OPTIMUM, rtol=1e-3)


@pytest.mark.parametrize(
    ("value", "strength", "cost", "gradient"),
    [
        (0, 1, 0.69314718, [0.00847458, 0.01878809, 0.00007777, 0.05034464, 0.01150133]),
        (1, 10, 3.16450933, [0.34604507, 0.16135192, 0.19479576, 0.22686278, 0.09218568]),
    ],
)
def test_microchip_cost_and_gradient(microchips, value, strength, cost, gradient):
    loss, slopes = fastlr.loss_and_gradient(np.full(28, value), *microchips, l2=ridge(strength))
    assert_allclose([loss, *slopes[:5]], [cost, *gradient], rtol=0, atol=5e-9)


def test_microchip_optimum(microchips):
    theta = newton(*microchips, l2=ridge(1))
    assert_allclose(theta[:5], [1.27273951, 0.62527180, 1.18108869, -2.01996086, -0.91742375], rtol=0, atol=5e-9)
    assert_allclose(fastlr.log_loss(theta, *microchips, l2=ridge(1)), 0.52900272971, rtol=0, atol=1e-11)
    assert rows_right(theta, *microchips) == 98
