"""Fresh draws of every hard kind, for two classes and for softmax, against the oracle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import fastlr
from fastlr._data.local.data import LocalData
from tests.oracles import hard_cases, optimum
from tests.oracles.kinds import KINDS, Draw
from tests.oracles.optimum import Problem

each_kind = pytest.mark.parametrize("kind", hard_cases.KINDS)
each_number_of_classes = pytest.mark.parametrize("classes", [2, 3])


@each_kind
def test_the_oracle_finds_the_exact_answers(shared_data, kind):
    case = hard_cases.load(shared_data, kind)
    expect = case["expect"]
    if expect["outcome"] == "separation":
        pytest.skip("There is no optimum")
    problem = Problem(case["X"], case["y"], case["C"] or np.inf, case["sample_weight"], case["offset"])
    chances, _ = optimum.optimum(problem.rows(problem.counted, dependent=expect["dependent_columns"] or ()))
    assert_allclose(chances[:, 1], np.array(expect["proba"])[problem.counted], atol=1e-9, rtol=0)


@each_kind
@each_number_of_classes
@pytest.mark.parametrize(("seed", "layout"), [(0, np.asarray), (1, np.asfortranarray), (20, sparse.csr_array)])
def test_small(kind, classes, seed, layout):
    problem = KINDS[kind](Draw(seed, 300, classes))
    optimum.check(problem, *problem.fit(layout))


@each_kind
@pytest.mark.parametrize(("classes", "n"), [(2, 25_000), (3, 8_000)])
def test_large(kind, classes, n):
    problem = KINDS[kind](Draw(2, n, classes))
    optimum.check(problem, *problem.fit())


@each_kind
def test_repeated_sorted_sparse_rows(kind):
    problem = KINDS[kind](Draw(3, 250))
    repeated = problem.rows(problem.y.argsort().repeat(200), C=problem.C / 200)
    optimum.check(problem, *repeated.fit(sparse.csr_array))


seeds, class_counts = st.integers(0, 2**32), st.integers(2, 4)
powers = st.lists(st.floats(-12, 12), min_size=4, max_size=4).map(lambda exponents: 10 ** np.array(exponents))


def chances(problem):
    model, caught = problem.fit()
    assert not caught
    return optimum.probabilities(problem, model)


@given(seeds, class_counts, st.integers(4, 60), powers, st.floats(-6, 6), st.booleans())
def test_any_ridge_fit_is_at_the_optimum(seed, classes, n, scales, log_C, intercept):
    d = Draw(seed, n, classes)
    problem = Problem((d.Z + 2) * scales**0.3, np.arange(n) % classes, 10**log_C, d.power(-2, 2, n), None, intercept)
    optimum.check(problem, *problem.fit())


@given(seeds, class_counts, powers, st.floats(-1e6, 1e6))
def test_units_and_origins_do_not_change_an_unpenalised_fit(seed, classes, scales, origin):
    d = Draw(seed, 200, classes)
    problem = d.problem(d.Z)
    assert_allclose(chances(Problem((d.Z + origin) * scales, problem.y)), chances(problem), atol=1e-6)


@given(seeds, class_counts)
def test_the_order_of_rows_columns_and_classes_does_not_matter(seed, classes):
    d = Draw(seed, 200, classes)
    problem = d.problem(d.raw(), C=1.0)
    rows, columns, renamed = map(d.random.permutation, (200, 4, classes))
    shuffled = Problem(problem.X[:, columns], renamed[problem.y], 1.0).rows(rows)
    assert_allclose(chances(shuffled)[:, renamed], chances(problem)[rows], atol=1e-6)


@given(st.lists(st.tuples(st.integers(-3, 3), st.booleans()), max_size=10))
def test_one_column_separates_exactly_when_the_classes_do_not_overlap(rows):
    x, y = np.array([(-1, False), (1, True), *rows]).T
    separated = x[y == 0].max() <= x[y == 1].min()
    model, caught = Problem(x[:, None], y).fit()
    assert [type(warning).__name__ for warning in caught] == ["SeparationWarning"] * int(separated)
    assert model.converged_ != separated


@pytest.mark.parametrize("seed", range(3, 9))
def test_separation_is_found_although_the_gradient_of_many_rows_rounds_it_away(seed):
    problem = KINDS["quasi_separation_combination"](Draw(seed, 250))
    repeated = problem.rows(problem.y.argsort().repeat(1500))
    optimum.check(repeated, *repeated.fit(sparse.csr_array))


def test_a_sparse_reference_level_without_events_needs_no_dense_factor(monkeypatch):
    random = np.random.default_rng(3)
    level, x = np.sort(random.integers(400, size=40_000)), random.integers(3, size=40_000)
    y = (random.random(40_000) < 0.3 + 0.1 * x) & (level > 0)
    X = sparse.hstack([sparse.eye_array(400, format="csr")[level][:, 1:], x[:, None]], format="csr")
    monkeypatch.delattr(LocalData, "triangle")
    with pytest.warns(fastlr.SeparationWarning):
        chances = fastlr.LogisticRegression(np.inf).fit(X, y).predict_proba(X)[:, 1]
    assert chances[level == 0].max() < 1e-8
    assert np.abs((chances - y) @ X).max() < 1e-4
