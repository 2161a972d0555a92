"""Covariances that do not trust the model. Scores are whitened before their products, so that no digits cancel."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fastlr._data import Data, Indices
from fastlr._inputs.clusters import Clusters
from fastlr._kernels import ABSENT, Floats
from fastlr._solvers.estimate import Estimate
from fastlr._statistics import scores
from fastlr._statistics.leverage import LeftOut

Roots = tuple[Floats, Floats | None, Floats | None]


class Middle:
    """The middle of the sandwich, for centred data. Whitened, it is about the identity if the model holds.

    Each public method gives three roots. The first is that of the covariance. If that is singular, the second is that
    of the part of the model's covariance that the scores cannot see, since the fit has made them zero. If the
    covariance has a negative part, the third is that of this part.

    A *cell* is a set of rows that share every cluster and stratum. `cells` gives each row's in the form that
    `Data.sum_groups` takes, and `numbers` in the form that `Data.sum_blocks` does.
    """

    def __init__(self, data: Data, estimate: Estimate) -> None:
        centred = estimate.shifted(data.shift)
        self.data, self.unwhiten, self.theta, self.root = data, estimate.root, centred.theta, centred.root

    def dispersed(self, df: float) -> Roots:
        """The model's covariance times Pearson's statistic over its degrees of freedom."""
        dispersion = float(self.data.sum_blocks(partial(scores.pearson, theta=self.theta))[0]) / df
        return self.unwhiten * math.sqrt(dispersion), self.unwhiten if dispersion < 1e-12 else None, None

    def by_row(self, trials: Any, factor: float, leveraged: bool) -> Roots:
        """HC0 or, if `leveraged`, HC3, times a factor. `trials` is None if each row is one observation.

        A row of several trials has no residual if it has a parameter to itself.
        """
        products = self._bound(scores.score_products)
        if leveraged:
            products = LeftOut(self.data.family, self.theta, self.root).score_products
        measure = partial(products, whole_rows=trials is None)
        return self._of_rows(factor * self.data.sum_blocks(measure, ABSENT if trials is None else trials))

    def stratified(self, cells: Any, numbers: Any, sizes: Indices) -> Roots:
        """The sandwich for rows that were drawn one by one, so many from each stratum. The cells are the strata."""
        sums = self._cell_sums(cells, sizes.size)
        products = self.data.sum_blocks(self._bound(scores.scaled_products, factors=sizes / (sizes - 1)), numbers)
        return self._of_rows(products - sums.T / (sizes - 1) @ sums)

    def clustered(self, cells: Any, numbers: Any, layout: Clusters) -> Roots:
        """With strata or repeats, there is one way of clustering, and each cell is a cluster."""
        ways, strata, repeats = layout.ways, layout.strata, layout.repeats
        sums = self._cell_sums(cells, ways[0].size)
        if repeats.size:
            sums /= np.sqrt(repeats)[:, None]
        middle, confined = np.zeros((sums.shape[1],) * 2), []
        for order, clusters in _intersections(ways):
            own = sums if len(ways) == 1 else _summed(sums, clusters)
            count = layout.fewest if repeats.size else len(own)
            part = count / (count - 1) * (own.T @ own)
            middle -= (-1) ** order * part
            if order == 1:
                values, vectors = np.linalg.eigh(part)
                if (null := _null(values, vectors, 1e-8)).size:
                    confined.append(self._confined(null, numbers, clusters))
        if strata.size:
            sums = within_strata(sums, strata)
            middle = sums.T @ sums
        if strata.size or len(ways) > 1:
            values, vectors = np.linalg.eigh(middle)
        unseen = None
        if confined or _null(np.abs(values), vectors, 1e-8).size:
            shares, directions = np.linalg.eigh(sum((part @ part.T for part in confined), 0 * middle))
            unseen = self.unwhiten @ (directions * (shares > 1e-6))
        excess = self._root(-values, vectors) if len(ways) > 1 and values.min(initial=0) < 0 else None
        return self._root(values, vectors), unseen, excess

    def _bound(self, measure: Callable[..., Floats], **options: Any) -> Callable[..., Floats]:
        return partial(measure, theta=self.theta, root=self.root, **options)

    def _cell_sums(self, cells: Any, count: int) -> Floats:
        return self.data.sum_groups(self._bound(scores.scores), cells, (count, self.root.shape[1]))

    def _root(self, values: Floats, vectors: Floats) -> Floats:
        """A root of the covariance, from the middle's positive eigenvalues."""
        return self.unwhiten @ (vectors * np.sqrt(np.where(values > 1e-14 * np.abs(values).max(initial=0), values, 0)))

    def _of_rows(self, middle: Floats) -> Roots:
        values, vectors = np.linalg.eigh(middle)
        null = _null(values, vectors, 1e-12)
        return self._root(values, vectors), self.unwhiten @ null if null.size else None, None

    def _confined(self, null: Floats, numbers: Any, clusters: Indices) -> Floats:
        """Among the directions without a score, find those that have all their information in one cluster.

        Few clusters leave others without a score by chance, which does no harm to a single error. Give each cluster
        its own tag: the confined directions are those whose tag, as weighted by that information, has no variance,
        and they are among the eigenvectors of its mean.
        """
        from scipy.linalg import eigh

        tags = (clusters + np.pi) ** 1.5 % 1
        measure = partial(scores.tagged_information, theta=self.theta, root=self.root @ null, tags=tags)
        whole, sums, squares = self.data.sum_blocks(measure, numbers)
        means, directions = eigh(sums, whole)
        return np.asarray(null @ directions[:, (directions * (squares @ directions)).sum(axis=0) - means**2 < 1e-10])


def within_strata(sums: Floats, strata: Indices) -> Floats:
    """Each unit's scores less its stratum's mean, scaled so that their products add up to the variance of the total."""
    sizes = np.bincount(strata)[:, None]
    return (sums - (_summed(sums, strata) / sizes)[strata]) * np.sqrt(sizes / (sizes - 1))[strata]


def _null(values: Floats, vectors: Floats, tolerance: float) -> Floats:
    return vectors[:, values < tolerance * values.max(initial=1)]


def _intersections(ways: list[Indices]) -> Iterator[tuple[int, Indices]]:
    """For every set of the ways: its size, and each cell's cluster when the rows must agree in all of that set."""
    for order in range(1, len(ways) + 1):
        for clusters, *others in itertools.combinations(ways, order):
            for other in others:
                clusters = np.unique(clusters * other.size + other, return_inverse=True)[1]
            yield order, clusters


def _summed(sums: Floats, groups: Indices) -> Floats:
    np.add.at(totals := np.zeros((groups.max() + 1, sums.shape[1])), groups, sums)
    return totals
