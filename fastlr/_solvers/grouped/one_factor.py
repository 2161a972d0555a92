"""The exact Hessian of Laplace's likelihood for one random factor, whose groups each add a term of their own.

With a variance v, a group's term is `loss + mode² / 2v + log(D) / 2`, where `D = 1 + v W` and W is its rows' whole
curvature. Its mode is `v R`, where R is their whole residual. The mode follows the parameters, so a row's margin
changes with the slopes by its demeaned columns, and with the variance by `R / D`.
"""

import numpy as np

from fastlr._kernels import Floats
from fastlr._solvers.grouped.elimination import Demeaned, Elimination, lanes, new_table
from fastlr._solvers.grouped.likelihood import Likelihood


def laplace_hessian(rows: Likelihood, columns: Floats, modes: Floats, sd: float) -> Floats:
    """By the slopes of the columns and then the standard deviation. The rows were last evaluated at the modes."""
    groups, p, v, curvatures, skews = rows.groups, columns.shape[1], sd**2, rows.curvatures, rows.skews()
    sizes, elimination = np.diff(groups.starts), Elimination(groups)

    def means_under(weights: Floats) -> Floats:
        elimination.weigh(weights, 1 / v)
        elimination.regress(columns, weights, table := new_table(sizes.size, p), lambda norms: norms)
        return table

    R, W, T = map(groups.sums, (rows.residuals, curvatures, skews))
    D, table = 1 + v * W, means_under(curvatures)
    R = (R + W * modes) / D  # the same, without the modes' rounding, which huge weights multiply
    means, move = lanes(table, p), R / D
    # The derivatives of log(D). No skew outweighs its curvature, so their sums are valid weights too.
    by_slopes = (lanes(means_under(curvatures + skews), p) - means) * (1 + v * T / D)[:, None]
    by_variance = (W + v * T * move) / D
    # Each row's part in the second derivative of log(D) / 2 by its margin.
    bends = curvatures * (1 - 6 * (curvatures / rows.weights if rows.weights.size else curvatures))
    bends -= skews * (v * T / D).repeat(sizes)
    bends *= (v / D / 2).repeat(sizes)
    pulls = bends * move.repeat(sizes) + skews * ((1 - v * by_variance) / D / 2).repeat(sizes)
    gram, mixed = Demeaned(groups, columns, table).information(curvatures + bends, pulls)
    gram += means.T @ means / v - by_slopes.T @ by_slopes / 2
    mixed += (R / v - T / D**2 / 2) @ means
    second = np.sum(move**2 * (W * D + groups.sums(bends)) + T * move / D**2 - by_variance**2 / 2)
    mixed, second = 2 * sd * mixed, 4 * v * second + np.sum(by_variance - R**2)
    return np.block([[gram, mixed[:, None]], [mixed, second]])
