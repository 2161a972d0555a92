"""A generator for each kind of hard problem, for any seed, size and number of classes."""

import numpy as np

from tests.oracles.optimum import Problem, by_class

KINDS = {}


def kind(generator):
    KINDS[generator.__name__] = generator
    return generator


class Draw:
    """Random parts for a problem. `Z` holds four well-behaved columns, which the labels depend on."""

    def __init__(self, seed, n, classes=2, columns=4):
        self.random, self.n, self.classes = np.random.default_rng([seed, n, classes]), n, classes
        self.Z = self.random.standard_normal((n, columns))

    def power(self, low, high, size=None):
        return 10 ** self.random.uniform(low, high, size)

    def scores(self, Z, strength=1.0):
        slopes = self.random.standard_normal((Z.shape[1], 1 if self.classes == 2 else self.classes))
        return Z @ slopes * strength / np.sqrt(Z.shape[1])

    def labels(self, scores):
        scores = by_class(scores)
        return (scores + self.random.gumbel(size=scores.shape)).argmax(axis=1)

    def problem(self, X, **fields):
        return Problem(X, self.labels(self.scores(self.Z)), **fields)

    def beside(self, *columns, **fields):
        """These columns, and then two of `Z`."""
        return self.problem(np.column_stack([*columns, self.Z[:, 2:]]), **fields)

    def raw(self):
        age, income, balance, rate = self.Z[:, :4].T
        income = np.round(self.power(4, 7) * np.exp(income / 2))
        return np.column_stack([np.round(45 + 12 * age), income, 1e4 * balance, 0.03 + 1e-3 * rate])

    def dummies(self, levels):
        return np.eye(levels)[self.Z[:, 0].argsort() % levels].T

    def bands(self, score):
        """Labels that thresholds on the score decide."""
        return score.argsort().argsort() * self.classes // self.n

    def some(self, count):
        return np.isin(np.arange(self.n), self.random.choice(self.n, count, replace=False))


def with_ridge(name, generator, C):
    KINDS[name] = lambda d: generator(d).rows(slice(None), C=C, dependent=(), separating=())


@kind
def raw_unscaled(d):
    return d.problem(np.column_stack([d.raw(), d.random.random(d.n) < 0.3]))


@kind
def mixed_scales(d):
    return d.problem(d.Z * d.random.permutation([d.power(-14, -8), d.power(-3, 0), d.power(2, 6), d.power(12, 18)]))


@kind
def unix_timestamps(d):
    return d.beside(1.7e9 + np.round(d.power(1, 3) * d.Z[:, 0]))


@kind
def calendar_years_ridge(d):
    return d.beside(2020 + np.round(d.Z[:, 0]), 51.5 + d.power(-4, -1) * d.Z[:, 1], C=1.0)


@kind
def raw_polynomial(d):
    x = d.power(0, 3) * (1 + 4 * d.Z[:, 0].argsort().argsort() / d.n)
    return d.problem(x[:, None] ** np.arange(1, d.random.integers(6, 9)))


@kind
def year_polynomial(d):
    return d.problem((2000.0 + d.Z[:, :1].argsort(0).argsort(0) * d.random.integers(8, 40) // d.n) ** [1, 2, 3])


@kind
def near_collinear(d):
    return d.beside(d.Z[:, 0], d.Z[:, 0] + d.power(-8, -5) * d.Z[:, 1])


@kind
def duplicate_column(d):
    X = d.raw()
    return d.problem(np.column_stack([X, X[:, 1]]), dependent=(1, 4))


@kind
def dummy_trap(d):
    levels = d.random.integers(2, 6)
    return d.beside(*d.dummies(levels), dependent=tuple(range(levels)))


@kind
def constant_column(d):
    return d.beside(d.Z[:, 0], np.full(d.n, d.power(-6, 9)), dependent=(1,))


@kind
def zero_column(d):
    return d.beside(np.zeros(d.n), dependent=(0,))


@kind
def constant_and_zero_ridge(d):
    return d.beside(np.full(d.n, d.power(-3, 9)), np.zeros(d.n), C=1.0)


@kind
def sum_of_columns(d):
    start, duration = 1.7e9 + np.round(d.power(3, 7) * d.Z[:, 0]), np.round(d.power(1, 3) * np.exp(d.Z[:, 1] / 2))
    return d.beside(start, duration, start + duration, dependent=(0, 1, 2))


@kind
def wide_ridge(d):
    X = d.random.standard_normal((30, p := d.random.integers(60, 160))) * d.power(-2, 4, p)
    return Problem(X, np.arange(30) % d.classes, C=1.0)


@kind
def complete_separation(d):
    X = d.raw()
    return Problem(X, d.bands(d.Z[:, 2]), separating=(2,), decided=np.ones(d.n, bool))


@kind
def complete_separation_combination(d):
    y = d.bands(d.Z[:, :3] @ d.random.uniform(0.7, 1.4, 3))
    return Problem(d.Z * d.power(-3, 5, 4) + 7, y, separating=(0, 1, 2), decided=np.ones(d.n, bool))


@kind
def quasi_separation_rare_category(d):
    rare = d.some(d.random.integers(1, 8))
    problem = d.problem(np.column_stack([d.raw(), rare]), separating=(4,), decided=rare)
    problem.y[rare] = d.random.integers(d.classes)
    return problem


@kind
def quasi_separation_combination(d):
    first = d.random.poisson(d.power(0.5, 3), d.n)
    gap = d.some(d.n // 10) * d.random.choice([-3, -1, 1, 2], d.n)
    problem = d.beside(first, first + gap, separating=(0, 1), decided=gap != 0)
    problem.y[gap != 0] = gap[gap != 0] > 0
    return problem


@kind
def almost_separated(d):
    order, y = d.Z[:, 0].argsort(), d.bands(d.Z[:, 0])
    for edge in np.flatnonzero(np.diff(y[order])):
        y[order[edge - 3 : edge + 5]] = y[order[edge]] + np.arange(1, 9) % 2
    return Problem(d.Z[:, :1] * d.power(-2, 4), y)


@kind
def strong_ridge(d):
    return d.problem(d.Z + 3, C=d.power(-14, -7))


@kind
def rare_events(d):
    y = np.zeros(d.n, int)
    y[: 12 * (d.classes - 1)] = 1 + np.arange(12 * (d.classes - 1)) // 12
    return Problem(d.Z + 0.5 * (y > 0)[:, None], y, weights=np.where(y, 1, d.power(4, 9)))


def outlier(d, agreeing):
    slopes = np.linspace(-1, 1, d.classes)
    problem, row = Problem(d.Z, d.labels(d.Z[:, :1] * slopes + by_class(d.scores(d.Z[:, 1:])))), d.some(1)
    # Two of several classes can tie there with slopes near 1, whose rounding the outlier multiplies.
    problem.X[row, 0] = d.power(5, 13 if agreeing or d.classes == 2 else 8)
    problem.y[row] = (d.classes - 1) * agreeing
    return problem


@kind
def heavy_tails(d):
    X = np.column_stack([d.random.standard_cauchy(d.n), d.random.pareto(0.6, d.n), np.exp(4 * d.Z[:, 0])])
    return Problem(X, d.labels(d.scores(np.tanh(X) if d.random.random() < 0.5 else X / [2, 10, 20])))


@kind
def weights_wide_range(d):
    return d.problem(d.raw(), weights=d.power(-7, 7, d.n))


@kind
def zero_weights_wild_rows(d):
    problem = d.problem(d.raw(), weights=1.0 - d.some(d.n // 3))
    problem.X[~problem.counted & d.some(d.n // 2)] = d.random.choice([-1, 1], 4) * d.power(9, 300, 4)
    return problem


@kind
def zero_weights_separation(d):
    problem, flipped = complete_separation(d), d.some(d.n // 10)
    problem.y[flipped], problem.weights = (problem.y[flipped] + 1) % d.classes, 1.0 - flipped
    return problem


@kind
def offset_large_mean(d):
    noise = d.scores(d.random.standard_normal((d.n, 3)))
    offset = noise + d.random.choice([-1, 1], noise.shape[1]) * d.power(1.5, 5, noise.shape[1])
    return Problem(d.Z, d.labels(d.scores(d.Z) + noise), offset=offset)


@kind
def offset_wide_spread(d):
    return d.problem(d.Z, offset=d.scores(d.Z[:, :1], d.power(1, 3)))


@kind
def float32_input(d):
    return d.problem(np.column_stack([d.raw(), d.random.integers(2015, 2024, d.n)]).astype(np.float32))


@kind
def integer_input(d):
    dtype = d.random.choice([np.int8, np.uint8, np.int16, np.int32, np.int64])
    return d.problem(((np.tanh(d.Z) + 1) / 2.01 * np.iinfo(dtype).max).astype(dtype))


@kind
def newton_diverges(d):
    """Rare classes that sit far out on skewed columns, where the curvature at the start is a poor guide."""
    X = np.exp(1.5 * d.Z[:, :2])
    y = np.zeros(d.n, int)
    for label in range(1, d.classes):
        y[X[:, label % 2].argsort()[-12 * label :: 3]] = y[d.some(5)] = label
    return Problem(X, y)


@kind
def tiny_n(d):
    x = np.sort(d.Z[: 2 * d.classes, :1], axis=0)
    return Problem(x * d.power(-3, 3), np.arange(len(x)) % d.classes)


KINDS["outlier_agreeing"] = lambda d: outlier(d, True)
KINDS["outlier_contrary"] = lambda d: outlier(d, False)
KINDS["tiny_weights"] = lambda d: d.problem(d.raw(), weights=np.full(d.n, d.power(-100, -10)))
KINDS["huge_weights"] = lambda d: d.problem(d.raw(), weights=np.full(d.n, d.power(10, 100)))
with_ridge("raw_unscaled_ridge", raw_unscaled, 1.0)
with_ridge("mixed_scales_ridge", mixed_scales, 1.0)
with_ridge("duplicate_column_ridge", duplicate_column, 1.0)
with_ridge("dummy_trap_ridge", dummy_trap, 1e6)
with_ridge("separable_tiny_ridge", complete_separation_combination, 1e10)
