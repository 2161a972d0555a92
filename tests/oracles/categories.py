"""Sparse categories without a penalty, against a linear programme for separation and a dense rank for collinearity.

The suite runs a few draws. `python -m tests.oracles.categories 1000` runs that many, and counts how they ended.
"""

import collections
import sys
import warnings
from unittest import mock

import numpy as np
from scipy import sparse

import fastlr
from fastlr._solvers import large, plan
from fastlr._solvers.plan import Route
from tests.oracles.lopsided import near, newton_error, separable
from tests.oracles.optimum import by_class


def columns(random, n):
    """Long-tailed categories, some nested and some without a reference level, and a few numbers."""
    codes = [(random.integers(2, 16) ** random.random(n)).astype(int) - 1 for _ in range(random.integers(1, 4))]
    if random.random() < 0.5:
        codes.insert(random.integers(2), random.integers(4, size=16)[codes[0]])
    parts = [np.eye(code.max() + 1)[code][:, random.choice([0, 0, 1]) :] for code in codes]
    numbers = random.integers(-3, 4, (n, 3)) * (random.random((n, 3)) < random.choice([0.1, 1], 3))
    parts.insert(0, numbers[:, : random.integers(1, 4)] * random.choice([1, 1, 0.01, 100]) + random.choice([0, 0, 500]))
    X = np.hstack(parts)
    if random.random() < 0.3:
        X = np.column_stack([X, X @ (random.integers(-2, 3, X.shape[1]) * (random.random(X.shape[1]) < 0.3))])
    return X[:, random.permutation(X.shape[1])] if random.random() < 0.2 else X


def rank(X):
    """With an intercept."""
    X = np.column_stack([X - X[0], np.ones(len(X))])
    return np.linalg.matrix_rank(X / np.maximum(np.linalg.norm(X, axis=0), 1e-300), 1e-9)


def standardised(X):
    return (X - X[0]) / np.maximum(np.abs(X - X[0]).max(axis=0), 1e-300)


def recorded(fit, *arguments):
    """The solver's solution in a fit, and the kinds of warning."""
    solutions, solve = [], large.minimise

    def record(*given):
        solutions.append(solve(*given))
        return solutions[-1]

    with mock.patch.object(large, "minimise", record), warnings.catch_warnings(record=True, action="always") as seen:
        fit(*arguments)
    return solutions[-1], {each.category for each in seen}


def trial(seed):
    """Draw a problem, fit it, and assert the answer. Return what kind of problem it was."""
    random = np.random.default_rng(seed)
    n, classes = random.integers(60, 160), random.choice([2, 2, 3, 4])
    X = columns(random, n)
    p = X.shape[1]
    scores = standardised(X) @ random.normal(size=(p, classes)) * random.choice([0, 1, 4])
    y = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    y[:classes] = np.arange(classes)
    weights = 10 ** random.uniform(0, random.choice([0, 0, 2, 4]), n)
    offset = random.normal(size=(n, classes if classes > 2 else 1)) * random.choice([0, 0, 2, 15])
    factors = 1.0 * (random.random(p) < random.choice([0, 0, 0.3]))
    factors[random.integers(p)] = 0
    free = np.flatnonzero(factors == 0)
    model = fastlr.LogisticRegression(
        1.0 if factors.any() else np.inf, penalty_factor=factors if factors.any() else None
    )
    with (
        plan.without(Route.COMPILED, Route.NEWTON),
        mock.patch.object(plan, "FEW_ELEMENTS", 0),  # so that X stays sparse
        mock.patch.object(plan, "gram_fits", return_value=random.random() < 0.4),
    ):
        solution, warned = recorded(model.fit, sparse.csr_array(X), y, weights, offset)
    assert solution.route == (Route.UNPENALISED,), "another route"

    ranks = [rank(X[:, free[:count]]) for count in range(free.size + 1)]
    dependent = free[np.diff(ranks) == 0]
    assert list(solution.dependent) == dependent.tolist()
    assert not model.coef_[:, dependent].any()
    for j, partners in solution.dependent.items():
        others = [k for k in partners if k < p]
        terms = np.column_stack([X, np.ones(n)])[:, partners]
        assert max(others, default=-1) < j
        assert rank(X[:, others]) == len(others) + 1
        near(terms @ np.linalg.lstsq(terms, X[:, j])[0], X[:, j])

    ruled_out = separable(standardised(X[:, free]), y, classes)
    due = {fastlr.CollinearityWarning: dependent.size, fastlr.SeparationWarning: ruled_out.any()}
    assert warned == {kind for kind in due if due[kind]}
    if ruled_out.any():
        assert set(solution.blamed) <= set(free)
        assert (separable(standardised(X[:, solution.blamed]), y, classes) == ruled_out).all()
    near(model.predict_proba(X, offset)[ruled_out], 0)
    kept = np.setdiff1d(np.arange(p), dependent)
    model.coef_, model.intercept_ = model.coef_[:, kept], model.intercept_ + model.coef_ @ X[0]
    error = newton_error((X - X[0])[:, kept], y, model, weights, by_class(offset) - 1e4 * ruled_out, factors[kept])
    near(error, 0, 2e-6)
    return "collinear" * bool(dependent.size), "separated" * bool(ruled_out.any())


def main(count):
    ends = collections.defaultdict(list)
    for seed in range(int(count)):
        try:
            ends[" ".join(["right", *filter(None, trial(seed))])].append(seed)
        except AssertionError as error:
            ends["left to another route" if "another route" in str(error) else "wrong"].append(seed)
    for end, seeds in sorted(ends.items()):
        print(end, len(seeds), "" if end.startswith("right") else seeds[:10])


if __name__ == "__main__":
    main(*sys.argv[1:])
