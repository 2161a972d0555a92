"""Which rows' probabilities the data determine, where collinearity or separation leaves some parameters open.

Under collinearity a row must keep the relations that the fitted rows have. Under separation the parameters grow without
bound in any of many directions, and a row's probabilities are determined if they have the same limit in all of them.
A row's *leads* say how fast its likeliest class gains on each of the others, along each of those directions. The limit
is the same if they lie in the cone that the fitted rows' leads span.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Curvature, Data, Indices, measures
from fastlr._data.local.data import LocalData
from fastlr._kernels import Floats
from fastlr._machine.threads import serial_blas
from fastlr._solvers.estimate import Estimate, estimated_parameters
from fastlr._solvers.shifts import shifted_root, undone
from fastlr._statistics.probabilities import margins_of
from fastlr._statistics.rows import FittedRows

_NEGLIGIBLE = 1e-6  # of a typical row
_ROUNDING = 1e-13  # of a column's level, which for a timestamp is far above its spread
_SPARE_EDGES = 500  # beyond twice the cone's dimensions. They bound the size of a saved fit, and the time to predict.
_ELEMENTS = 2**18
_SHARED_SOLUTIONS = 16  # each costs a pass over the leads, and in few dimensions settles a large share of them


@dataclass
class Estimability:
    """What it takes to judge new rows without the fitted ones. Along its directions, a move of under 1 is rounding."""

    aliases: Floats  # (width, 2): random directions in which no fitted row moves, or zeros
    columns: list[int] = field(default_factory=list)  # those that separation leaves open, with any intercept
    free: Floats | None = None  # (outputs, columns, dimensions): the directions that it leaves open
    edges: Floats | None = None  # the fitted rows' distinct leads along those, as unit vectors
    clear: float = math.inf  # if there were too many to keep, a lead at least this steep is taken to be in their cone

    def undetermined(self, X: Any, estimate: Estimate) -> NDArray[np.bool_]:
        """A mask of the rows of a dense or CSR design whose probabilities the data do not determine."""
        found = np.abs(margins_of(X, self.aliases.T)).max(axis=0) > 1
        if self.edges is not None:
            for rows, leads, steepness, slack in self._leads(X, estimate):
                near = steepness < self.clear * (1 - _NEGLIGIBLE)
                found[rows[near][_outside(self.edges, leads[near], slack[near])]] = True
        return np.asarray(found)

    def probes(self) -> Floats:
        """A few parameter vectors. A change to a row that moves it along none of them has an estimable effect."""
        probes = np.zeros(self.aliases.shape)
        if self.free is not None:
            probes[self.columns] = _mixed(np.hstack(list(self.free)))
        return np.hstack([self.aliases, probes]).T

    def at_cut(self, k: int | None, p: int) -> "Estimability":
        """The same for two classes, with an ordinal fit's p slopes and its cut k, or else zero, as the intercept."""
        found, slopes = replace(self, aliases=self.aliases[: p + 1]), [j for j in self.columns if j < p]
        if self.free is not None:  # the open columns end with every cut
            found.columns, found.free = [*slopes, p], self.free[:, [*range(len(slopes)), len(slopes) + (k or 0)]]
            found.free[:, -1] *= k is not None
        return found

    def _leads(self, X: Any, estimate: Estimate) -> Iterator[tuple[Indices, Floats, Floats, Floats]]:
        """The leads that are not zero, as unit vectors, a part at a time.

        With each comes its row, its growth along the estimate's own direction, and the angle that rounding may turn it.
        """
        assert self.free is not None
        assert estimate.direction is not None
        part = X[:, [j for j in self.columns if j < X.shape[1]]]
        every = np.concatenate([estimate.direction[:, self.columns, None], self.free], axis=2)
        outputs, width, dimensions = every.shape
        step = max(_ELEMENTS // (outputs * dimensions), 1)
        for top in range(0, X.shape[0], step):
            moves = margins_of(part[top : top + step], every.mT.reshape(-1, width))
            moves = estimate.family.by_class(moves.reshape(outputs, dimensions, -1).mT)
            leads = moves[moves[..., 0].argmax(axis=0), np.arange(moves.shape[1])] - moves
            sizes = np.sqrt(np.einsum("kij,kij->ki", leads[..., 1:], leads[..., 1:]))
            leads, sizes = leads[at := np.nonzero(sizes > 1)] / sizes[at][:, None], sizes[at]
            yield top + at[1], leads[:, 1:], leads[:, 0], _NEGLIGIBLE + 1 / sizes


def estimability(fitted: FittedRows) -> Estimability | None:
    """What the fitted rows determine, or None if every parameter has an estimate."""
    estimate = fitted.estimate
    if not estimate.dependent and estimate.direction is None:
        return None
    with serial_blas():
        return (_of_levels if estimate.family.kind == "ordinal" else _of_classes)(fitted)


def _of_levels(fitted: FittedRows) -> Estimability:
    """An ordinal fit leaves open just what its comparisons with the cuts do, as rows of two classes."""
    from fastlr._solvers.ordinal_limit import comparisons
    from fastlr._solvers.smooth import maximum_likelihood

    data, estimate, size = fitted.data, fitted.estimate, fitted.estimate.theta.size
    found = Estimability(_aliases(data, list(estimate.dependent)))
    if estimate.direction is not None:
        binary, remaining = maximum_likelihood(rows := comparisons(data, estimate.dependent))
        compared = _of_classes(FittedRows(replace(fitted.problem, data=rows), remaining, binary))
        found = replace(compared, aliases=found.aliases)
    found.aliases = np.pad(found.aliases, ((0, size - data.width), (0, 0)), "edge")
    if found.free is not None:
        free = np.zeros((size, found.free.shape[2]))
        free[found.columns] = found.free[0]
        found.columns = sorted({*found.columns, *range(data.n_columns, size)})
        found.free = shifted_root(free, undone(data.shift), 1)[None, found.columns]
    return found


def _of_classes(fitted: FittedRows) -> Estimability:
    data, estimate = fitted.data, fitted.estimate
    found = Estimability(_aliases(data, list(estimate.dependent)))
    if estimate.unbounded and (dimensions := estimate.rank - estimate.root.shape[1]):
        own = np.intersect1d(estimate.unbounded_columns, range(data.n_columns)).astype(np.intp)
        found.columns = own.tolist() + [data.n_columns] * data.intercept
        found.free = _free(data.subset(own), fitted.remaining.subset(own), dimensions)
        most, rows = 2 * dimensions + _SPARE_EDGES, fitted.problem.data
        ask, merge = partial(_edges, found, estimate, most), partial(_least_steep, most)
        edges = rows.reduce(ask, merge)
        found.edges, found.clear = edges[:, 1:], float(edges[-1, 0]) if len(edges) == most else math.inf
    return found


def _aliases(data: Data, dependent: list[int]) -> Floats:
    """Two directions in which collinearity keeps every fitted row from moving, or zeros if there is none."""
    if not dependent:
        return np.zeros((data.width, 2))
    from fastlr._solvers.diagnose import whitening

    triangle, own = data.triangle(), np.eye(data.width)[:, dependent]
    basis = whitening(triangle, np.setdiff1d(np.arange(data.width), dependent))
    null = own - basis @ ((triangle @ basis).T @ (triangle @ own))
    noise = _NEGLIGIBLE * np.linalg.norm(triangle, axis=0) / math.sqrt(data.totals.weight) + _rounding(data)
    return _mixed(shifted_root(null, undone(data.shift)) / np.maximum(noise @ np.abs(null), 1e-100))


def _free(data: Data, remaining: Data, dimensions: int) -> Floats:
    """The directions in which the rows that are not separated have no information."""
    from fastlr._solvers.diagnose import whitening
    from fastlr._solvers.factors import triangle_from_gram

    even = data.reweighted(measures.evened)
    triangle = triangle_from_gram(even.gram())
    basis = whitening(even.triangle() if triangle is None else triangle, np.arange(data.width))
    zero, own = np.zeros((data.outputs, data.width)), estimated_parameters(data.family, data.width)
    flattest = np.eye(zero.size)[:, own[:dimensions]]
    if dimensions < own.size:  # otherwise every direction is free
        hessian = remaining.reweighted(measures.evened).evaluate(zero, None, Curvature.FULL, basis=basis).hessian
        flattest[own] = np.linalg.eigh(hessian[np.ix_(own, own)])[1][:, :dimensions]
    free = basis @ flattest.reshape(*zero.shape, -1)
    noise = _NEGLIGIBLE / math.sqrt(data.totals.rows) + np.linalg.norm(_rounding(data) @ np.abs(free))
    return shifted_root(free.reshape(flattest.shape), undone(data.shift)).reshape(free.shape) / noise


def _rounding(data: Data) -> Floats:
    return np.zeros(data.width) if data.shift is None else _ROUNDING * np.abs(np.append(data.shift, 0))


def _mixed(directions: Floats) -> Floats:
    """Two random combinations. A row that moves along any of the directions all but surely moves along these."""
    return directions @ np.random.default_rng(0).normal(size=(directions.shape[1], 2)) / math.sqrt(directions.shape[1])


def _edges(found: Estimability, estimate: Estimate, most: int, data: LocalData) -> Floats:
    """The fitted rows' least steep leads, each in a row that begins with its steepness."""
    assert found.free is not None
    X = data.design.X[data.weights > 0] if data.weights.size else data.design.X
    edges = np.empty((0, 1 + found.free.shape[2]))
    for _, leads, steepness, _ in found._leads(X, estimate):
        near = steepness < (edges[-1, 0] if len(edges) == most else math.inf)
        edges = _least_steep(most, [edges, np.column_stack([steepness[near], leads[near]])])
    return edges


def _least_steep(most: int, parts: Sequence[Floats]) -> Floats:
    edges = np.vstack(parts)
    edges = edges[_distinct(edges[:, 1:])[0]]
    return edges[np.argsort(edges[:, 0])[:most]]


def _distinct(leads: Floats) -> tuple[Indices, Indices]:
    """Where each distinct lead first is, and each lead's number among those."""
    return np.unique(_mixed(leads)[:, 0].round(12), return_index=True, return_inverse=True)[1:]


def _outside(edges: Floats, leads: Floats, slack: Floats) -> NDArray[np.bool_]:
    """Which leads are no positive combination of the edges."""
    from scipy.optimize import nnls

    first, places = _distinct(leads)
    leads, distances, solved = leads[first], np.ones(first.size), 0
    for k, lead in enumerate(leads if len(edges) else leads[:0]):
        if distances[k] == 0 or (edges @ lead).max() >= 1 - _NEGLIGIBLE**2 / 2:  # most are one of the edges
            distances[k] = 0
            continue
        shares, distances[k] = nnls(edges.T, lead, maxiter=30 * len(edges))
        if distances[k] < _NEGLIGIBLE and (solved := solved + 1) <= _SHARED_SOLUTIONS:
            used = edges[shares > 0]  # other leads may be positive combinations of the same few
            missed = leads - np.maximum(leads @ np.linalg.pinv(used), 0) @ used
            distances[np.linalg.norm(missed, axis=1) < _NEGLIGIBLE] = 0
    return np.asarray(distances[places] > slack)
