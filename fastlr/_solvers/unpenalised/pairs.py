"""The data as pairs of a row's own class and a rival. A pair's *lead* is the own class's margin less the rival's."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastlr._data import Indices
from fastlr._data.local.data import LocalData
from fastlr._data.relations import Sparse
from fastlr._kernels import Floats
from fastlr._models.families import NEVER
from fastlr._solvers.unpenalised.steps import Terms


class Pairs(NamedTuple):
    """The leads are `matrix @ theta.ravel() + offset`. A row with a share in each of two classes is two *cases*."""

    matrix: Sparse
    offset: Floats
    case: Indices  # of each pair
    weights: Floats  # of each case

    def take(self, chosen: Indices) -> "Pairs":
        used, case = np.unique(self.case[chosen], return_inverse=True)
        return Pairs(self.matrix[chosen], self.offset[chosen], case, self.weights[used])

    def loss(self, leads: Floats) -> Terms:
        """The log loss, for leads without the offset."""
        case, behind, top = self.case, -(leads + self.offset), np.zeros(self.weights.size)
        np.maximum.at(top, case, behind)
        odds = np.exp(behind - top[case])
        others = np.bincount(case, odds, top.size) + np.expm1(-top)
        chances = odds / (1 + others)[case]
        pulls, value = self.weights[case] * chances, float(self.weights @ (top + np.log1p(others)))
        if case.size == top.size:
            return Terms(value, pulls, pulls * (1 - chances))

        def across(moves: Floats) -> Floats:
            shared = chances * moves
            return np.asarray(pulls * (shared - np.bincount(case, shared)[case]))

        return Terms(value, pulls, pulls * (1 - chances), across)


def pairs_of(data: LocalData, X: Sparse, unit: float) -> Pairs:
    """For the data's rows as `X`, with weights in that `unit`."""
    family = data.family
    shares = family.class_shares(data.y) * data.row_weights()
    rows, own = np.nonzero(shares.T)
    weights = shares[own, rows] / unit
    case, rival = np.nonzero(own[:, None] != np.arange(family.classes))
    rows, own, offset = rows[case], own[case], np.zeros(case.size)
    if data.offset.size:
        offsets = family.by_class(data.offset.reshape(data.n_rows, -1).T)
        offset = offsets[own, rows] - offsets[rival, rows]
    X = X[rows]
    counts = np.diff(X.indptr)

    def for_class(classes: Indices) -> Sparse:
        places = X.indices + (classes * data.width).astype(X.indices.dtype).repeat(counts)
        return sparse.csr_array((X.data, places, X.indptr), (case.size, data.outputs * data.width))

    if data.outputs == 1:
        X.data *= (own - rival).repeat(counts)
    pairs = Pairs(X if data.outputs == 1 else for_class(own) - for_class(rival), offset, case, weights)
    return pairs.take(np.flatnonzero(offset < -NEVER / 2)) if data.offset.size else pairs
