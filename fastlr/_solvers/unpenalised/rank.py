"""The relations among sparse columns, however many columns there are.

A random vector, less its least-squares fit, is a null vector that involves every column in any relation. Once the few
relations that span whole categories are held at zero, it involves few columns of any one row, and elimination on those
finds all the rest at once.
"""

import heapq
import math
from collections.abc import Collection, Iterable

import numpy as np
from scipy import sparse

from fastlr._data import Indices, relations
from fastlr._data.relations import Relations, Sparse, column_norms
from fastlr._kernels import Floats
from fastlr._machine.threads import stop_if_cancelled
from fastlr._solvers import plan
from fastlr._solvers.conjugate_gradients import conjugate_gradients
from fastlr._solvers.unpenalised.steps import scaled

Vector = dict[int, float]

_MOST_SOLVES = 64
_MOST_PRODUCTS = 2000  # for one solve
# For null vectors that began with entries of about 1, and columns of unit norm.
_NOISE, _NEGLIGIBLE, _CLEAR = 1e-10, 1e-7, 1e-4


def find(X: Sparse) -> Relations | None:
    """The relations, or None if some columns are too nearly dependent to tell."""
    norms = column_norms(X)
    used, empty = np.flatnonzero(norms), np.flatnonzero(norms == 0)
    X = X[:, used] if empty.size else X
    if plan.gram_fits(used.size):
        by_gram = relations.from_gram(X, (X.T @ X).toarray())
        found = None if by_gram is None else by_gram[1]
    else:
        found = _by_solves(scaled(X, norms[used]), norms[used], _full_sets(X))
    if found is None:
        return None
    each, dependent = sparse.eye_array(norms.size, format="csr"), np.append(used[found.dependent], empty)
    order = np.argsort(dependent)
    return Relations(dependent[order], sparse.vstack([found.null @ each[used], each[empty]], "csr")[order])


def _full_sets(X: Sparse) -> list[Floats]:
    """Each run of columns that sums to 1 in every row, less the first such run. Each of these saves a solve."""
    weights, filled = np.random.default_rng(0).random(X.shape[0]), np.diff(X.indptr) > 0
    by_entry = weights.repeat(np.diff(X.indptr))  # a run that has each row once has the sum of these weights
    ends, sums = (np.append(0, np.cumsum(np.bincount(X.indices, each))) for each in (None, by_entry))
    stops = np.minimum(np.searchsorted(ends, ends + filled.sum()), X.shape[1])
    runs, covered, places = [], 0, np.arange(X.shape[1])
    for start in np.flatnonzero(np.isclose(sums[stops] - sums, weights @ filled, rtol=1e-10, atol=0)):
        if start >= covered and (X @ (run := 1.0 * ((start <= places) & (places < stops[start]))) == filled).all():
            runs.append(run)
            covered = stops[start]
    return [run - runs[0] for run in runs[1:]]


def _by_solves(X: Sparse, norms: Floats, known: list[Floats]) -> Relations | None:
    """X has been divided by its columns' `norms`. The `known` null vectors, and the result, are for X as it was."""
    width, counts, random = X.shape[1], np.bincount(X.indices), np.random.default_rng(0)
    wide, local = [vector * norms for vector in known], {}
    free, next_attempt, per_row = np.ones(width), 0, math.inf
    for each in wide:
        free[np.argmax(counts * (each > 0))] = 0
    for solves in range(_MOST_SOLVES):
        if (vector := _null_part(X, free, random.standard_normal(width))) is None:
            return None
        if np.abs(vector).max() < _CLEAR:
            break
        # An attempt that fails is costly, so wait while whole categories are still dropping out.
        per_row, before = counts[vector != 0].sum() / X.shape[0], per_row
        if solves >= next_attempt and (per_row < 2.5 or per_row > before - 0.5):
            if local := _eliminated(X, np.flatnonzero(vector), counts):
                break
            next_attempt = solves + 1 + solves // 2
        wide.append(vector)
        free[np.argmax(counts * (np.abs(vector) > _CLEAR))] = 0
    found = _echelon([*local.values(), *(_entries(np.flatnonzero(each), each[each != 0]) for each in wide)], width)
    found = _echelon([found[j] for j in sorted(found)], width)  # in this order, none is left in another's relation
    dependent, null = np.array(list(found), np.intp), _stacked(found.values(), width)
    inexact = np.flatnonzero(column_norms(X @ null.T) > relations.ROUNDING * column_norms(null.T))
    if inexact.size > _MOST_SOLVES:
        return None
    for j, rough in zip(dependent[inexact].tolist(), null[inexact].toarray(), strict=True):
        columns = np.flatnonzero(rough)
        exact = _null_part(X[:, columns], np.ones(columns.size), rough[columns] / np.abs(rough).max())
        if exact is None or not exact[-1]:
            return None
        found[j] = _entries(columns, exact / exact[-1])
    return Relations(dependent, sparse.diags_array(norms[dependent]) @ scaled(_stacked(found.values(), width), norms))


def _null_part(X: Sparse, free: Floats, vector: Floats) -> Floats | None:
    """The nearest null vector that is zero where `free` is."""

    def product(vector: Floats) -> Floats:
        return np.asarray(free * (vector @ X.T @ X))

    vector, enough = free * vector, 1e-14 * math.sqrt(vector.size)
    vector -= conjugate_gradients(product, np.copy, product(vector), _MOST_PRODUCTS, norm=enough).solution
    return vector * (np.abs(vector) > _NOISE) if np.linalg.norm(X @ vector) < 1e4 * enough else None


def _eliminated(X: Sparse, columns: Indices, counts: Indices) -> dict[int, Vector]:
    """All the relations among these columns, or none if they fill in too fast."""
    width, columns = X.shape[1], columns[np.argsort(counts[columns], kind="stable")]
    X = X[:, columns]
    X = X[np.unique(X @ np.random.default_rng(0).random(columns.size), return_index=True)[1]]  # each row once
    X = X[np.argsort(-np.diff(X.indptr), kind="stable")].tocsc()  # short rows make the best pivots
    # Each column carries a record, under keys below the width, of the columns that it has been combined from.
    vectors = (
        _entries(width + X.indices[start:end], X.data[start:end]) | {j: 1.0}
        for j, start, end in zip(columns.tolist(), X.indptr, X.indptr[1:], strict=False)
    )
    return _echelon(vectors, width, 4 * X.nnz + 10**6)


def _entries(keys: Indices, values: Floats) -> Vector:
    return dict(zip(keys.tolist(), values.tolist(), strict=True))


def _stacked(vectors: Collection[Vector], width: int) -> Sparse:
    values = np.array([value for vector in vectors for value in vector.values()])
    places = np.array([j for vector in vectors for j in vector], np.intp)
    return sparse.csr_array((values, places, np.cumsum([0, *map(len, vectors)])), (len(vectors), width))


def _echelon(vectors: Iterable[Vector], width: int, most_work: float = math.inf) -> dict[int, Vector]:
    """Combine the vectors until their last keys differ. Return those that end below the `width`, scaled to end in 1."""
    by_last: dict[int, Vector] = {}
    for vector in vectors:
        stop_if_cancelled()
        heapq.heapify(waiting := [-key for key in vector])
        while waiting:
            if (key := -heapq.heappop(waiting)) not in vector:
                continue
            if key not in by_last:
                if abs(vector[key]) < _NEGLIGIBLE:
                    del vector[key]
                elif key >= width:
                    break
                continue
            if (most_work := most_work - len(by_last[key])) < 0:
                return {}
            share = vector[key]
            for other, value in by_last[key].items():
                if (before := vector.pop(other, 0.0)) == 0:
                    heapq.heappush(waiting, -other)
                if abs(after := before - share * value) > _NOISE * abs(before):
                    vector[other] = after
        if vector:
            pivot = vector[last := max(vector)]
            by_last[last] = {key: value / pivot for key, value in vector.items()}
    return {last: vector for last, vector in by_last.items() if last < width}
