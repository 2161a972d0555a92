"""Inputs, options and awkward data that no route was tuned on."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from benchmarks.problems import Array, Problem, draw_labels, gaussian

SOFTMAX, WIDE_SOFTMAX = "softmax, 4 classes", "softmax, 6 classes, sparse and wide"


@dataclass(frozen=True)
class Corner:
    """A problem, and the form in which every contender receives its X."""

    problem: Problem
    X: Any
    l1_ratio: float = 0.0


def _plain(rows: int, columns: int, **options: Any) -> Problem:
    return gaussian(rows, columns, correlation=0.6, seed=9, **options)


def _corner(problem: Problem, **changes: Any) -> Corner:
    problem = replace(problem, **changes)
    return Corner(problem, problem.X)


def _held_as(form: Callable[[Array], Any], values: Callable[[Array], Array] = np.asarray) -> Callable[..., Corner]:
    def build(rows: int, columns: int) -> Corner:
        problem = _plain(rows, columns)
        X = values(np.asarray(problem.X))
        return Corner(replace(problem, X=X.astype(np.float64)), form(X))

    return build


def _named(X: Array) -> dict[str, Array]:
    return {f"x{j}": column for j, column in enumerate(X.T)}


def _mixed_frame(X: Array) -> pd.DataFrame:
    return pd.DataFrame(_named(X)).astype({f"x{j}": np.int64 for j in range(0, X.shape[1], 2)})


def _thinned(X: Array) -> Array:
    return np.where(np.abs(X) > 1.4, X, 0)


def _draws(rows: int) -> Array:
    return np.random.default_rng(1).exponential(size=rows)


def _relabelled(rows: int, columns: int, labels: Callable[[Array], Array]) -> Corner:
    problem = _plain(rows, columns)
    return _corner(problem, y=labels(np.asarray(problem.X)))


def _rare_events(X: Array) -> Array:
    noisy = X[:, :3].sum(axis=1) + 2 * np.random.default_rng(1).logistic(size=len(X))
    return (noisy >= np.sort(noisy)[-max(3, len(X) // 10_000)]).astype(np.int64)


def _sorted(rows: int, columns: int) -> Corner:
    problem = _plain(rows, columns)
    order = np.lexsort((np.asarray(problem.X)[:, 0], problem.y))
    return _corner(problem, X=problem.X[order], y=problem.y[order])


def _rare_dummies(rows: int, columns: int) -> Corner:
    problem, rng = _plain(rows, columns), np.random.default_rng(1)
    X, half = np.array(problem.X), columns // 2
    X[:, :half] = rng.random((rows, half)) < np.geomspace(4 / rows, 0.05, half)
    return _corner(problem, X=X, y=draw_labels(rng, X))


def _lasso(rows: int, columns: int) -> Corner:
    return replace(_corner(_plain(rows, columns), C=200 / rows), l1_ratio=1.0)


def _sparse_softmax(rows: int, columns: int) -> Corner:
    rng = np.random.default_rng(1)
    X = sparse.csr_matrix(sparse.random_array((rows // 8, 300 * columns), density=0.1 / columns, rng=rng))
    return _corner(Problem(X, draw_labels(rng, X, classes=6)))


FORMS: dict[str, Callable[[int, int], Corner]] = {
    "C order": _held_as(np.asarray),
    "Fortran order": _held_as(np.asfortranarray),
    "strided": _held_as(lambda X: np.repeat(X, 2, axis=1)[:, ::2]),
    "float32": _held_as(np.asarray, lambda X: X.astype(np.float32)),
    "integer": _held_as(np.asarray, lambda X: np.rint(2 * X).astype(np.int32)),
    "CSR": _held_as(sparse.csr_matrix, _thinned),
    "CSC": _held_as(sparse.csc_matrix, _thinned),
    "pandas": _held_as(_mixed_frame, lambda X: np.rint(2 * X)),
    "Polars": _held_as(lambda X: pl.DataFrame(_named(X))),
}
CORNERS: dict[str, Callable[[int, int], Corner]] = FORMS | {
    "weights": lambda n, p: _corner(_plain(n, p), weights=_draws(n)),
    "offsets": lambda n, p: _corner(_plain(n, p), offset=_draws(n)),
    SOFTMAX: lambda n, p: _corner(_plain(n, p, classes=4)),
    WIDE_SOFTMAX: _sparse_softmax,
    "lasso": _lasso,
    "one column": lambda n, _: _corner(_plain(n, 1)),
    "two columns": lambda n, _: _corner(_plain(n, 2)),
    "sorted rows": _sorted,
    "one event in 10,000": lambda n, p: _relabelled(n, p, _rare_events),
    "rare dummies": _rare_dummies,
    "nearly separable": lambda n, p: _relabelled(n, p, lambda X: draw_labels(np.random.default_rng(1), X, signal=60)),
    "C = 1e8": lambda n, p: _corner(_plain(n, p, C=1e8)),
    "C = 1e-6": lambda n, p: _corner(_plain(n, p, C=1e-6)),
}

PENALTIES = ["lasso", "C = 1e8", "C = 1e-6"]
UNPENALISED = [name for name in CORNERS if name not in (*PENALTIES, WIDE_SOFTMAX)]


@functools.lru_cache(maxsize=1)
def load(name: str, rows: int, columns: int) -> Corner:
    return CORNERS[name](rows, columns)


def dense(X: Any) -> Array:
    """X as the array that a peer without sparse matrices or frames needs."""
    return np.asarray(X.toarray() if hasattr(X, "toarray") else X, np.float64)
