"""The sums that the test of optimality compares a gradient with, from as few local rows as will do."""

from typing import TYPE_CHECKING

import numpy as np

from fastlr._kernels import Floats, optimality

if TYPE_CHECKING:
    from fastlr._data.local.data import LocalData

_FIRST_ROWS = 512


def term_sums(data: "LocalData", theta: Floats, demands: Floats) -> Floats:
    sums, unmet = np.zeros(demands.shape), [*range(data.outputs)]
    begin, end = 0, _FIRST_ROWS
    while begin < data.n_rows:
        for piece in data.design.pieces(begin, min(end, data.n_rows)):
            rows, curvatures = (piece.X, data.kernel_shift, piece.start), data.curvatures(piece, theta)
            weights = data.weights[piece.rows]
            unmet = [k for k in unmet if not optimality.meet(*rows, curvatures[k], weights, demands[k], sums[k])]
            if not unmet:
                return sums
        begin, end = end, 3 * end
    return sums
