import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import fastlr
from benchmarks import naive
from tests.oracles import definitions

LAYOUTS = [(np.float64, "C"), (np.float64, "F"), (np.float32, "C"), (np.float32, "F")]


def assert_matches_oracle(theta, X, y, **options):
    loss, gradient, hessian = definitions.derivatives(theta, X, y, **options)
    fused_loss, fused_gradient = fastlr.loss_and_gradient(theta, X, y, **options)
    close = {"rtol": 1e-12, "atol": 1e-13, "strict": True, "err_msg": f"shape {X.shape}"}
    np.testing.assert_allclose([fastlr.log_loss(theta, X, y, **options), fused_loss], [loss, loss], **close)
    np.testing.assert_allclose(fastlr.gradient(theta, X, y, **options), gradient, **close)
    np.testing.assert_allclose(fused_gradient, gradient, **close)
    np.testing.assert_allclose(fastlr.hessian(theta, X, y, **options), hessian, **close)


def test_matches_the_naive_version():
    theta, X, y = definitions.problem(100, 3)
    assert fastlr.log_loss(theta, X, y) == pytest.approx(naive.cost(theta, X, y), rel=1e-13)
    np.testing.assert_allclose(fastlr.gradient(theta, X, y), naive.gradient(theta, X, y), rtol=1e-12)


@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
def test_every_remainder_of_rows_and_columns(dtype, order):
    for n in [*range(1, 19), 31, 32, 33, 63, 65, 255, 257, 1025]:
        for p in [*range(1, 11), 15, 16, 17, 31, 33, 67]:
            assert_matches_oracle(*definitions.problem(n, p, dtype, order))


@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
@pytest.mark.parametrize("shape", [(200_003, 3), (30_011, 37), (67, 701)])
def test_large_data_with_weights_and_penalty(dtype, order, shape):
    theta, X, y = definitions.problem(*shape, dtype, order)
    random = np.random.default_rng(1)
    assert_matches_oracle(theta, X, y)
    assert_matches_oracle(theta, X, random.random(len(y)), weights=random.exponential(size=len(y)), l2=0.3)


def test_penalty_for_each_coefficient():
    assert_matches_oracle(*definitions.problem(50, 3), l2=np.array([0, 0.5, 7]))


def test_weights_repeat_rows():
    theta, X, y = definitions.problem(50, 3)
    counts = np.arange(50) % 4
    for function in (fastlr.log_loss, fastlr.gradient, fastlr.hessian):
        repeated = function(theta, X.repeat(counts, axis=0), y.repeat(counts))
        np.testing.assert_allclose(function(theta, X, y, weights=counts), repeated, rtol=1e-12)


@pytest.mark.parametrize("scale", [1e-140, 1e140])
def test_only_the_ratios_of_weights_matter(scale):
    theta, X, y = definitions.problem(50, 3)
    assert_matches_oracle(theta, X, y, weights=scale * np.arange(50))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n", [1, 1003])
@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("margin", [-1e300, -700, -50, -20, 20, 50, 700, 1e300])
def test_extreme_margins_keep_their_relative_accuracy(margin, label, n, weighted):
    sign = 2 * label - 1
    with mpmath.workprec(120):
        tail = mpmath.exp(-min(abs(margin), 1e4))
        loss = float(max(-sign * margin, 0) + mpmath.log1p(tail))
        slope = float(-sign * (tail if sign * margin > 0 else 1) / (1 + tail))
        curvature = float(tail / (1 + tail) ** 2)
    arguments = [margin], np.ones((n, 1)), np.full(n, label)
    weights = np.linspace(1, 2, n) if weighted else None
    for function, expected in [(fastlr.log_loss, loss), (fastlr.gradient, slope), (fastlr.hessian, curvature)]:
        np.testing.assert_allclose(function(*arguments, weights=weights), expected, rtol=1e-13, atol=0)


def test_long_run_of_undecided_rows_does_not_overflow():
    """Each row doubles a running product of 1 + exp(-|z|)."""
    assert fastlr.log_loss([0], np.ones((300_000, 1)), np.ones(300_000)) == pytest.approx(np.log(2), rel=1e-13)


@st.composite
def problems(draw):
    n, p = draw(st.integers(1, 40)), draw(st.integers(1, 20))
    theta = draw(hnp.arrays(float, p, elements=st.floats(-2, 2)))
    X = draw(hnp.arrays(float, (n, p), elements=st.floats(-3, 3)))
    y = draw(hnp.arrays(float, n, elements=st.sampled_from([0, 1, 0.25])))
    return theta, np.asarray(X, order=draw(st.sampled_from("CF"))), y


@given(problems(), st.floats(0, 10))
def test_any_problem_matches_the_oracle(problem, l2):
    assert_matches_oracle(*problem, l2=l2)


@given(problems())
def test_swapping_the_classes_mirrors_the_loss(problem):
    theta, X, y = problem
    loss, gradient = fastlr.loss_and_gradient(theta, X, y)
    mirrored_loss, mirrored_gradient = fastlr.loss_and_gradient(-theta, X, 1 - y)
    assert mirrored_loss == pytest.approx(loss, rel=1e-13, abs=0)
    np.testing.assert_allclose(mirrored_gradient, -gradient, atol=1e-14)


@given(problems())
def test_gradient_and_hessian_are_the_derivatives(problem):
    theta, X, y = problem
    steps = 1e-6 * np.eye(len(theta))
    for function, derivative in [(fastlr.log_loss, fastlr.gradient), (fastlr.gradient, fastlr.hessian)]:
        slopes = [(function(theta + step, X, y) - function(theta - step, X, y)) / 2e-6 for step in steps]
        np.testing.assert_allclose(derivative(theta, X, y), slopes, atol=1e-6)


def test_a_finite_mean_survives_a_sum_that_overflows():
    X, y = np.ones((1000, 1)), np.zeros(1000)
    assert fastlr.log_loss([1e306], X, y) == pytest.approx(1e306)
    assert fastlr.log_loss([1e300], X, y, weights=np.full(1000, 1e9)) == pytest.approx(1e300)


def test_descent_refuses_columns_whose_safe_rate_underflows():
    with pytest.raises(ValueError, match="Rescale"):
        fastlr.gradient_descent([0.0], [[1e200], [-1e200]], [0, 1], 5)
