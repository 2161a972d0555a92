"""Problems shaped to take each of the large-data routes, with what could mislead that route."""

import numpy as np
from scipy import sparse

from tests.oracles.kinds import Draw
from tests.oracles.optimum import Problem

ROUTES = {}


def route(generator):
    ROUTES[generator.__name__] = generator
    return generator


def varied(generator, **variants):
    for name, options in variants.items():
        ROUTES[f"{generator.__name__}_{name}"] = lambda seed, classes, options=options: generator(
            seed, classes, **options
        )


def correlated(d, correlation):
    return np.sqrt(1 - correlation) * d.Z + np.sqrt(correlation) * d.random.standard_normal((d.n, 1))


def tall(seed, classes, n=30_000, p=12, correlation=0.9, strength=2.0, mean=3.0, order=None, weigh=None, **fields):
    d = Draw(seed, n, classes, p)
    Z = correlated(d, correlation)
    problem = Problem((Z + mean) * d.power(-2, 3, p), d.labels(d.scores(Z, strength)), **fields)
    problem.weights = weigh(d) if weigh else None
    return problem.rows(order(problem).argsort()) if order else problem


varied(
    tall,
    ridge={"C": 1.0},
    unpenalised={},
    weak={"C": 1e12},
    strong={"C": 1e-9},
    sharp={"C": 1.0, "strength": 60.0},
    nearly_collinear={"C": 1e3, "correlation": 1 - 1e-7},
    by_class={"C": 1.0, "order": lambda problem: problem.y},
    by_column={"C": 1.0, "order": lambda problem: problem.X[:, 0]},
    no_intercept={"C": 1.0, "intercept": False, "mean": 300.0},
    no_intercept_unpenalised={"intercept": False},
    skewed_weights={"C": 1.0, "weigh": lambda d: d.random.pareto(0.7, d.n)},
    few_weights={"C": 1.0, "weigh": lambda d: 1.0 * d.some(d.n // 50)},
    many_columns={"C": 1.0, "n": 4000, "p": 150},
)


def rare_class(seed, classes, C):
    d = Draw(seed, 100_000, classes, 5)
    y = d.labels(d.scores(d.Z)) % (classes - 1)
    y[(d.Z[:, 0] + d.random.standard_normal(d.n)).argsort()[-10:]] = classes - 1
    return Problem(d.Z * d.power(-1, 3, 5), y, C)


varied(rare_class, ridge={"C": 1.0}, unpenalised={"C": np.inf})


def rare_dummies(seed, classes, C, scale=1.0, pure=False, twin=False):
    """Categories of a few rows each, which a sample misses. Each holds every class, but for a `pure` last one."""
    d = Draw(seed, 40_000, classes)
    X, y = np.column_stack([d.raw(), np.zeros((d.n, 12))]), d.labels(d.scores(d.Z, 3.0))
    for j, rows in enumerate(d.random.choice(d.n, (12, 2 * classes), replace=False)):
        X[rows, 4 + j], y[rows] = scale, np.minimum(np.arange(rows.size), classes - 1) * (j < 11 or not pure)
    if twin:
        X[:, 15] = X[:, 14]
    if pure and np.isinf(C):
        return Problem(X, y, separating=(15,), decided=X[:, 15] != 0)
    return Problem(X, y, C, dependent=(14, 15) * twin)


varied(
    rare_dummies,
    ridge={"C": 1.0, "pure": True},
    weak={"C": 1e6, "pure": True},
    large={"C": 1.0, "scale": 1e4, "pure": True},
    unpenalised={"C": np.inf},
    separated={"C": np.inf, "pure": True},
    collinear={"C": np.inf, "twin": True},
)


def words(d, p, per_row=12):
    """Counts of words, of which a few are common and most are rare."""
    columns = (p ** d.random.random(d.n * per_row)).astype(int) - 1
    return sparse.csr_array((np.ones(columns.size), (np.arange(columns.size) // per_row, columns)), (d.n, p))


def text(seed, classes, n=3000, p=6000, C=1.0, beside=None, **fields):
    d = Draw(seed, n, classes)
    X = words(d, p)
    y = d.labels(d.scores(X, 0.5 * np.sqrt(p)) + d.scores(d.Z))
    return Problem(sparse.hstack([X, beside(d)], "csr") if beside else X, y, C, **fields)


varied(
    text,
    plain={},
    weak={"C": 1e4},
    strong={"C": 1e-6},
    no_intercept={"intercept": False},
    unscaled={"beside": Draw.raw},
    unscaled_no_intercept={"beside": Draw.raw, "intercept": False},
    correlated={"beside": lambda d: 1e3 * correlated(d, 0.9999)},
    timestamps={"beside": lambda d: 1.7e9 + 1e6 * d.Z[:, :1] + 1e3 * d.Z[:, 1:3]},
    polynomial={"beside": lambda d: (2000 + 10 * d.Z[:, :1]) ** [1, 2, 3]},
    heavy_tails={"beside": lambda d: np.exp(4 * d.Z)},
    medium={"p": 600, "n": 8000, "beside": Draw.raw},
)


def wide(seed, classes, C=1.0, scales=(0, 0), mean=0.0, twins=False, weigh=None, n=80, p=1500, **fields):
    d = Draw(seed, n, classes, p)
    X, y = (d.Z + mean) * d.power(*scales, p), d.random.permutation(n) % classes
    if twins:
        X[: n // 4] = X[-(n // 4) :]
    return Problem(X, y, C, weights=weigh(d) if weigh else None, **fields)


varied(
    wide,
    plain={},
    weak={"C": 1e8},
    strong={"C": 1e-8},
    unscaled={"scales": (-3, 5), "mean": 10.0},
    duplicate_rows={"twins": True},
    duplicate_rows_weak={"twins": True, "C": 1e6, "scales": (0, 2)},
    zero_weights={"weigh": lambda d: d.power(-2, 2, d.n) * ~d.some(d.n // 4)},
    no_intercept={"intercept": False, "mean": 100.0},
)
