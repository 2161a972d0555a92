"""Lopsided problems whose answers need no solver. Each trial draws one from a seed, fits it, and asserts the answer.

The suite runs a few of each. `python -m tests.oracles.lopsided 10000` runs that many, and counts how they ended.
"""

import collections
import sys
import warnings

import numpy as np
from scipy import sparse
from scipy.optimize import brentq, linprog
from scipy.special import expit

import fastlr
from fastlr._solvers import plan
from tests.oracles import lasso
from tests.oracles.optimum import by_class, log_softmax

TRIALS = {}


class WarnedError(AssertionError):
    """A fit did not converge, and said so."""


def trial(function):
    TRIALS[function.__name__] = function
    return function


def caught(call, *arguments, **options):
    """The result, and whether it came with a warning of separation."""
    with warnings.catch_warnings(record=True, action="always") as seen:
        result = call(*arguments, **options)
    for each in seen:
        if issubclass(each.category, fastlr.ConvergenceWarning):
            raise WarnedError(each.message)
    return result, any(each.category is fastlr.SeparationWarning for each in seen)


def near(found, right, tolerance=1e-6):
    error = np.abs(found - right).max(initial=0)
    assert error < tolerance, f"off by {error:.2g}"


def table(random, most, levels=None, classes=None):
    """Counts up to `10**most`, with some empty cells but no empty level or class."""
    shape = levels or random.integers(2, 9), classes or random.choice([2, 2, 2, 3, 4, 5, 6])
    while True:
        powers = random.uniform(0, most, shape) * random.choice([0.1, 1, 1], shape)
        counts = np.floor(10**powers) * (random.random(shape) > random.choice([0, 0.1, 0.3]))
        if counts.any(axis=0).all() and counts.any(axis=1).all():
            return counts


def rows_of(random, counts, repeated):
    """X, y and the weights, for a dummy for each level but the first."""
    level, y = np.nonzero(counts)
    weights = counts[level, y]
    if repeated:
        rows = np.arange(y.size).repeat(weights.astype(int))
        rows = random.permutation(rows) if random.random() < 0.5 else rows
        level, y, weights = level[rows], y[rows], None
    X = np.eye(len(counts))[level][:, 1:]
    return sparse.csr_array(X) if random.random() < 0.3 else X, y, weights


def saturated(random, counts, repeated):
    X, y, weights = rows_of(random, counts, repeated)
    levels, shares = np.eye(len(counts))[:, 1:], counts / counts.sum(axis=1, keepdims=True)
    model, separated = caught(fastlr.LogisticRegression(np.inf).fit, X, y, weights)
    assert separated == (not counts.all()) != model.converged_
    near(model.predict_proba(levels), shares)
    fit, separated = caught(fastlr.logit, X, y, weights=weights)
    assert separated == (not counts.all())
    near(fit.predict(levels), shares[:, 1] if shares.shape[1] == 2 else shares)
    if counts.all():
        variances = 1 / counts[:, 1:] + 1 / counts[:, :1]
        variances[1:] += variances[0]
        near(fit.std_err / np.sqrt(variances.T), 1, 1e-5)
    if counts.shape[1] == 2:
        many, separated = caught(fastlr.logit_many, X, y[:, None], weights=weights)
        assert separated == (not counts.all())
        if not separated:
            near(expit(many.coef[0, 0] + levels @ many.coef[0, 1:]), shares[:, 1])
        firth, _ = caught(fastlr.logit, X, y, weights=weights, firth=True)
        near(firth.predict(levels), (counts[:, 1] + 0.5) / (counts.sum(axis=1) + 1))


@trial
def table_as_weights(random):
    saturated(random, table(random, random.choice([3, 6, 9])), False)


@trial
def table_as_rows(random):
    saturated(random, table(random, random.choice([2, 3, 4, 4.7])), True)


@trial
def one_dummy_lasso(random):
    repeated, C = random.random() < 0.3, 10 ** random.uniform(-1, 6)
    counts = table(random, 5 if repeated else 9, 2, 2)
    if random.random() < 0.5:  # a rare event, and a few exposed rows that all have it
        size, C = 10 ** random.uniform(3.5, 5), 10 ** random.uniform(0.5, 4)
        counts = np.floor([[size, size * 10 ** random.uniform(-3, -1)], [0, random.integers(1, 10)]])
    X, y, weights = rows_of(random, counts, repeated)
    sizes, events = counts.sum(axis=1), counts[:, 1]
    pull = np.clip(events[1] - sizes[1] * events.sum() / sizes.sum(), -1 / C, 1 / C)
    right = (events + np.array([pull, -pull])) / sizes
    odds = np.log(events + np.array([pull, -pull])) - np.log(counts[:, 0] - np.array([pull, -pull]))
    bounds = (-random.uniform(0, 20), random.uniform(0, 20)) if random.random() < 0.4 else None
    if bounds and (slope := np.clip(odds[1] - odds[0], *bounds)) != odds[1] - odds[0]:
        margins = np.array([0, slope])
        level = brentq(lambda a: counts[:, 0] @ expit(a + margins) - events @ expit(-a - margins), -99, 99, xtol=1e-13)
        right = expit(level + margins)
    model, separated = caught(fastlr.LogisticRegression(C, l1_ratio=1, bounds=bounds).fit, X, y, weights)
    assert not separated
    near(model.predict_proba([[0], [1]])[:, 1], right)
    if not bounds:
        path, _ = caught(fastlr.logistic_path, X, y, Cs=C * np.logspace(-3, 0, 4), sample_weight=weights)
        near(path.predict_proba([[0], [1]])[-1, :, 1], right)


def rare_rows(random, n, p, classes):
    """Common and rare columns, and rare classes, which some of the rare columns predict."""
    X = random.standard_normal((n, p)) * 10 ** random.uniform(-1, 2, p)
    scores = X / X.std(axis=0) @ random.normal(size=(p, classes)) * random.choice([0.1, 1]) / np.sqrt(p)
    y = (scores + random.gumbel(size=scores.shape) + random.choice([0, 0, -4, -7], classes)).argmax(axis=1)
    for j in np.flatnonzero(random.random(p) < 0.6):
        X[:, j], rows = 0, random.choice(n, random.integers(1, 8))
        X[rows, j] = 1
        y[rows] = random.integers(classes, size=random.choice([1, rows.size]))
    y[:classes] = np.arange(classes)
    return X, y


def newton_error(X, y, model, weights, offset, ridge=0.0, l1=0.0, free=True):
    """How far a Newton step on the `free` coefficients moves a probability. The gradient is in extended precision."""
    X = np.column_stack([X, np.ones(len(X))]).astype(np.longdouble)
    theta = np.column_stack([model.coef_, model.intercept_])
    logs = log_softmax(by_class(X @ theta.T) + (0 if offset is None else by_class(offset)))
    chances, outputs = np.exp(logs), len(theta)
    residuals = np.where(np.eye(logs.shape[1])[y], np.expm1(logs), chances)[:, -outputs:]

    def padded(values, last):
        return np.column_stack([np.broadcast_to(values, model.coef_.shape), np.full(outputs, last)]).ravel()

    ridge, free = padded(ridge, 0), padded(free, True)
    gradient = ((residuals.T * weights) @ X).ravel() + ridge * theta.ravel() + padded(l1, 0) * np.sign(theta.ravel())
    spread = np.einsum("il,klc->ikc", chances, np.eye(logs.shape[1])[:, None] - np.eye(logs.shape[1]))[..., -outputs:]
    moves = (spread[..., None] * X[:, None, None]).reshape(*chances.shape, -1)[..., free].astype(float)
    root = (moves * np.sqrt(weights[:, None] * chances.astype(float))[..., None]).reshape(-1, free.sum())
    # A little curvature for every row gives a finite step where all the probabilities have rounded to 0 or 1.
    damping = np.kron(np.eye(outputs), 1e-6 * np.sqrt(weights.min()) * np.linalg.qr(X.astype(float), mode="r"))
    damping = np.vstack([damping[:, free], np.diag(np.sqrt(ridge[free]) + 1e-9)])
    R = np.linalg.qr(np.vstack([root, damping]), mode="r")
    step = np.linalg.solve(R, np.linalg.solve(R.T, gradient[free].astype(float)))
    return np.abs(chances * (moves @ step)).max()


@trial
def any_penalty(random):
    n, p, classes = int(10 ** random.uniform(1.5, 3.6)), random.integers(1, 14), random.choice([2, 2, 3, 4])
    (X, y), C = rare_rows(random, n, p, classes), 10 ** random.uniform(-2, 5)
    ratio, factors = random.choice([0, 0.5, 1]), 10 ** random.uniform(-1, 1, p)
    weights = 10 ** random.uniform(0, random.choice([0, 0, 3, 7]), n)
    offset = random.normal(size=(n, classes if classes > 2 else 1)) * random.choice([0, 0, 1, 10])
    bounds = (-random.uniform(0, 6, p), random.uniform(0, 6, p)) if random.random() < 0.3 else None
    model = fastlr.LogisticRegression(C, l1_ratio=ratio, penalty_factor=factors, bounds=bounds)
    _, separated = caught(model.fit, sparse.csr_array(X) if random.random() < 0.3 else X, y, weights, offset)
    assert not separated
    options = {"weights": weights, "offset": offset, "factors": factors, "bounds": bounds}
    assert lasso.violation(X, y, model.coef_, model.intercept_, C, ratio, **options) < 2e-6
    free = (model.coef_ != 0) | (ratio == 0)
    free &= True if bounds is None else (bounds[0] < model.coef_) & (model.coef_ < bounds[1])
    if classes > 2 and ratio == 1:  # a lasso's level across the classes is settled by a corner, and not by a slope
        free[np.abs(model.coef_).argmin(axis=0), np.arange(p)] &= ~free.all(axis=0)
    near(newton_error(X, y, model, weights, offset, (1 - ratio) * factors / C, ratio * factors / C, free), 0, 2e-6)


@trial
def truncated_newton(random):
    """The route for large ridge fits, on small ones, with two classes or many."""
    n, p, classes = int(10 ** random.uniform(1.7, 2.9)), random.integers(1, 14), random.choice([2, 3, 4, 9, 20])
    (X, y), C = rare_rows(random, n, min(p, 60 // classes), classes), 10 ** random.uniform(-2, 5)
    factors, weights = 10 ** random.uniform(-1, 1, X.shape[1]), 10 ** random.uniform(0, random.choice([0, 0, 3, 7]), n)
    offset = random.normal(size=(n, classes if classes > 2 else 1)) * random.choice([0, 0, 1, 10])
    model = fastlr.LogisticRegression(C, penalty_factor=factors)
    with plan.without(plan.Route.COMPILED, plan.Route.DUAL, plan.Route.LBFGS):
        caught(model.fit, sparse.csr_array(X) if random.random() < 0.4 else X, y, weights, offset)
    near(newton_error(X, y, model, weights, offset, factors / C), 0, 2e-6)


def separable(X, y, classes):
    """For each row and class, whether some direction that worsens no row rules that class out: a linear programme."""
    X = np.column_stack([X, np.ones(len(X))])
    leads = ((np.eye(classes)[y][:, None] - np.eye(classes))[..., None] * X[:, None, None]).reshape(
        X.shape[0] * classes, -1
    )
    pairs, width = leads.shape
    bounds = [(None, None)] * width + [(0, 1)] * pairs
    found = linprog(
        np.r_[np.zeros(width), -np.ones(pairs)], np.c_[-leads, np.eye(pairs)], np.zeros(pairs), bounds=bounds
    )
    return found.x[width:].reshape(-1, classes) > 0.5


@trial
def separation(random):
    n, p, classes = random.integers(6, 40), random.integers(1, 5), random.choice([2, 2, 3, 4])
    X = random.integers(-2, 3, (n, p)) * (random.random((n, p)) < random.uniform(0.1, 1, p)) * 1.0
    y = (X @ random.normal(size=(p, classes)) * random.choice([0, 1, 3]) + random.gumbel(size=(n, classes))).argmax(1)
    y[:classes] = np.arange(classes)
    weights = 10 ** random.uniform(0, random.choice([0, 0, 3, 8]), n)
    offset = random.normal(size=(n, classes if classes > 2 else 1)) * random.choice([0, 0, 2, 15])
    ruled_out = separable(X, y, classes)
    model, separated = caught(fastlr.LogisticRegression(np.inf).fit, X, y, weights, offset)
    assert separated == ruled_out.any()
    near(model.predict_proba(X, offset)[ruled_out], 0)
    near(newton_error(X, y, model, weights, by_class(offset) - 1e4 * ruled_out), 0, 2e-6)
    fit, separated = caught(fastlr.logit, X, y, weights=weights, offset=offset, cov="model")
    assert separated == ruled_out.any()
    assert fit.n_separated == (ruled_out.sum(axis=1) == classes - 1).sum()
    near(fit.predict(X, offset), model.predict_proba(X, offset)[:, 1 if classes == 2 else slice(None)], 2e-6)


@trial
def steep_crossed_levels(random):
    """Most rows are all but certain, so that rounding hides from Newton's method which of them are separated."""
    n, classes = random.choice([60, 120]), random.choice([2, 2, 3])
    levels = [np.eye(count)[random.integers(count, size=n), 1:] for count in random.integers(3, 9, 3)]
    X = np.column_stack([*levels, random.standard_t(5, (n, 2))])
    y = (X @ random.normal(size=(X.shape[1], classes)) * 3 + random.gumbel(size=(n, classes))).argmax(1)
    y[:classes] = np.arange(classes)
    ruled_out = separable(X, y, classes)
    model, separated = caught(fastlr.LogisticRegression(np.inf).fit, X, y)
    assert separated == ruled_out.any()
    near(model.predict_proba(X)[ruled_out], 0)
    fit, separated = caught(fastlr.logit, X, y)
    assert separated == ruled_out.any()
    assert fit.n_separated == (ruled_out.sum(axis=1) == classes - 1).sum()
    near(fit.predict(X), model.predict_proba(X)[:, 1 if classes == 2 else slice(None)], 2e-6)


@trial
def levels_with_offsets(random):
    """With a dummy for each level but the first, the fitted counts are those of the table, less the ridge's pull."""
    n, levels, classes = int(10 ** random.uniform(1.7, 4.5)), random.integers(3, 25), random.choice([2, 3, 5, 8, 20])
    level = random.choice(levels, n, p=random.dirichlet(np.full(levels, random.choice([0.3, 5]))))
    level[:levels], C = np.arange(levels), random.choice([np.inf, np.inf, 1, 1e4])
    offset = random.normal(size=(n, classes)) * random.choice([0, random.uniform(5, 20), random.uniform(5, 20)])
    scores = offset * random.choice([0, 1]) + random.gumbel(size=offset.shape) + random.choice([0, 0, -4], classes)
    y = scores.argmax(1)
    y[-classes:], offset = np.arange(classes), offset if classes > 2 else offset[:, 1] - offset[:, 0]
    dummies = np.eye(levels)[level]
    X = random.choice([np.asarray, sparse.csr_array, sparse.csc_array])(dummies[:, 1:])
    model, separated = caught(fastlr.LogisticRegression(C).fit, X, y, None, offset)
    counts = dummies.T @ np.eye(classes)[y]
    assert separated == (np.isinf(C) and not counts.all())
    excess, pulls = (dummies.T @ model.predict_proba(X, offset) - counts)[:, -len(model.coef_) :], model.coef_.T / C
    sizes = counts.sum(axis=1, keepdims=True) + 4 * levels / C
    near((excess + np.vstack([-pulls.sum(axis=0), pulls])) / sizes, 0, 2e-6)


@trial
def many_rows_with_rare_columns(random):
    n, p, classes = int(10 ** random.uniform(3.5, 5)), random.integers(5, 60), random.choice([2, 2, 3])
    (X, y), C = rare_rows(random, n, p, classes), random.choice([1, 100, 1e4, 1e6])
    ratio = random.choice([0, 0, 0.5, 1])
    model, separated = caught(fastlr.LogisticRegression(C, l1_ratio=ratio).fit, X, y)
    assert not separated
    assert lasso.violation(X, y, model.coef_, model.intercept_, C, ratio) < 2e-6


def run(name, seed):
    TRIALS[name](np.random.default_rng(seed))


def main(count, *names):
    for name in names or TRIALS:
        ends = collections.defaultdict(list)
        for seed in range(int(count)):
            try:
                run(name, seed)
                ends["right"].append(seed)
            except Exception as error:
                kind = (
                    "warned"
                    if isinstance(error, WarnedError)
                    else "wrong"
                    if type(error) is AssertionError
                    else "error"
                )
                ends[kind].append(seed)
        failed = {kind: seeds[:10] for kind, seeds in ends.items() if kind != "right"}
        print(name, {kind: len(seeds) for kind, seeds in ends.items()}, failed or "", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
