import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlr
from benchmarks import naive
from tests.oracles import definitions


@pytest.fixture(params=["synthetic", "tutorial"])
def exams(request):
    """Raw scores behind a column of ones, and the labels."""
    if request.param == "tutorial":
        table = np.loadtxt(request.getfixturevalue("shared_data") / "tutorial" / "ex2data1.txt", delimiter=",")
    else:
        table = np.loadtxt(Path(__file__).parents[2] / "data" / "exams_synthetic.csv", delimiter=",", skiprows=1)
    return np.column_stack([np.ones(100), table[:, :2]]), table[:, 2]


def test_all_15000_steps_match_the_naive_version(exams):
    X, y = exams
    X[:, 1:] = (X[:, 1:] - X[:, 1:].mean(axis=0)) / X[:, 1:].std(axis=0, ddof=1)
    ours, theirs = (
        fastlr.gradient_descent(np.zeros(3), X, y, 15_000, 0.08),
        naive.descent([0, 0, 0], X, y, 15_000, 0.08),
    )
    for result, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-10, strict=True)


def test_too_large_a_rate_stays_finite_and_a_safe_one_is_offered(exams):
    X, y = exams
    with np.errstate(all="ignore"):
        assert np.isnan(naive.descent(np.zeros(3), X, y, 50, 0.08)[1]).any()
    with pytest.warns(fastlr.ConvergenceWarning, match="too large") as caught:
        theta, costs = fastlr.gradient_descent(np.zeros(3), X, y, 15_000, 0.08)
    assert np.isfinite([*theta, *costs]).all()
    assert [warning.filename for warning in caught] == [__file__]
    safe = min(map(float, re.findall(r"\d\.\d+(?:e-\d+)?", str(caught[0].message))))
    assert (np.diff(fastlr.gradient_descent(np.zeros(3), X, y, 15_000, safe)[1]) < 0).all()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1, 1), (7, 2), (101, 9), (13, 70), (3001, 18), (150_001, 5)])
def test_matches_the_oracle(shape, order, dtype):
    theta, X, y = definitions.problem(*shape, dtype, order)
    for options in [{}, {"weights": np.linspace(3, 0, len(y)), "l2": np.linspace(0, 0.5, len(theta))}]:
        ours = fastlr.gradient_descent(theta, X, y, 3, 0.1, **options)
        for result, expected in zip(ours, definitions.descent(theta, X, y, 3, 0.1, **options), strict=True):
            np.testing.assert_allclose(result, expected, rtol=1e-11, atol=1e-14, strict=True)


def test_long_run_equals_its_parts():
    """A long run is cut into slices so that Ctrl-C is heard, and the cuts must not show."""
    theta, X, y = definitions.problem(2000, 8)
    whole_theta, whole_costs = fastlr.gradient_descent(theta, X, y, 30_000, 1e-4)
    parts = []
    for _ in range(30):
        theta, costs = fastlr.gradient_descent(theta, X, y, 1000, 1e-4)
        parts.append(costs)
    np.testing.assert_allclose(whole_costs, np.concatenate(parts), rtol=1e-13)
    np.testing.assert_allclose(whole_theta, theta, rtol=1e-13)


@pytest.mark.parametrize("n", [200, 300_000])
def test_tol_stops_early_with_the_history_so_far(n):
    start, X, y = definitions.problem(n, 4)
    theta, costs = fastlr.gradient_descent(start, X, y, 10_000, 2.0, tol=1e-8)
    assert 1 < len(costs) < 1000
    fixed_theta, fixed_costs = fastlr.gradient_descent(start, X, y, len(costs), 2.0)
    np.testing.assert_array_equal(theta, fixed_theta)
    np.testing.assert_array_equal(costs, fixed_costs)
    assert np.abs(fastlr.gradient(theta, X, y)).max() < 1e-3


def test_rounding_noise_at_the_optimum_does_not_warn():
    theta, X, y = definitions.problem(200, 4)
    with warnings.catch_warnings(action="error"):
        theta, costs = fastlr.gradient_descent(theta, X, y, 5000, 1.0)
    assert len(costs) == 5000
    np.testing.assert_allclose(fastlr.gradient(theta, X, y), 0, atol=1e-14)


@given(
    n=st.integers(1, 60),
    exponents=st.lists(st.integers(-6, 6), min_size=1, max_size=12),
    shift=st.sampled_from([0, 10]),
    l2=st.sampled_from([0, 0.01, 1e4]),
    weighted=st.booleans(),
)
def test_default_rate_never_raises_the_cost(n, exponents, shift, l2, weighted):
    _, X, y = definitions.problem(n, len(exponents))
    X, start = (X + shift) * 10.0 ** np.array(exponents), np.zeros(len(exponents))
    options = {"l2": l2, "weights": np.geomspace(1, 1e6, n) if weighted else None}
    theta, costs = fastlr.gradient_descent(start, X, y, 30, **options)
    assert (np.diff([np.log(2), *costs]) <= 1e-15).all()
    assert costs[-1] == pytest.approx(fastlr.log_loss(theta, X, y, **options), rel=1e-12)


def test_default_rate_makes_headway():
    theta, X, y = definitions.problem(500, 10)
    theta, _ = fastlr.gradient_descent(theta, X, y, 500)
    np.testing.assert_allclose(fastlr.gradient(theta, X, y), 0, atol=1e-6)


def test_default_rate_on_columns_of_zeros():
    theta, costs = fastlr.gradient_descent([1.0, 2.0], np.zeros((4, 2)), [0, 1, 0, 1], 3)
    np.testing.assert_array_equal(theta, [1, 2])
    np.testing.assert_allclose(costs, np.log(2))
