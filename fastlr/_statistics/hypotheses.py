"""Linear combinations of the parameters, and Wald's joint test of some. A combination is a row of a matrix."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastlr._data import stacked_triangle
from fastlr._inputs.clusters import TooFewUnitsError
from fastlr._kernels import Floats
from fastlr._solvers.estimate import Estimate, estimated_parameters
from fastlr._statistics.covariance import Covariance
from fastlr._statistics.estimability import Estimability

COLLINEAR = "it is collinear with other terms"
OPEN = "it involves a coefficient that is collinear or infinite"
NO_ERROR = "the fit leaves no residual to estimate its error from"

_CANCELLED = 1e-7  # of the sum of the sizes of some terms


class Test(NamedTuple):
    statistic: float
    df: int
    reason: str = ""  # why the statistic is NaN


class Hypotheses(NamedTuple):
    """All that Wald's tests need. A loaded fit has it too."""

    estimate: Estimate
    covariance: Covariance
    estimability: Estimability | None

    def values(self, matrix: Floats) -> tuple[Floats, Floats]:
        """The combinations and their errors. Both are NaN for one that the data do not determine."""
        unknown = np.where(self._undetermined(matrix), np.nan, 0)
        return matrix @ self.estimate.theta.ravel() + unknown, self._errors(matrix) + unknown

    def of_columns(self, columns: Sequence[int]) -> Floats:
        """A combination for each parameter of these columns, but for those that are collinear."""
        estimate, width = self.estimate, self.estimate.theta.shape[1]
        numbers = estimated_parameters(estimate.family, width, estimate.dependent)
        own = numbers[np.isin(numbers % width, columns)]
        return np.asarray(own[:, None] == np.arange(estimate.theta.size), np.float64)

    def is_shadowed(self, columns: Sequence[int]) -> bool:
        """Whether a collinear column outside these would take over some of their part if they were dropped."""
        own = set(columns)
        return any(j not in own and not own.isdisjoint(partners) for j, partners in self.estimate.dependent.items())

    def test_columns(self, columns: Sequence[int]) -> Test:
        """The test that every parameter of these columns is zero."""
        matrix = self.of_columns(columns)
        if self.is_shadowed(columns) or not len(matrix):
            return Test(math.nan, len(matrix), COLLINEAR)
        return self.test(matrix, np.zeros(len(matrix)))

    def test(self, matrix: Floats, targets: Floats) -> Test:
        """The test that the combinations equal the targets. Any that follow from the others add nothing."""
        from scipy.linalg import solve_triangular

        matrix, targets = _independent(matrix, targets)
        df, covariance = len(matrix), self.covariance
        if covariance.is_design_based and df > covariance.df:
            raise TooFewUnitsError(
                f"A joint test of {df:,} constraints needs as many degrees of freedom, but the clusters less the "
                f"strata give {covariance.df:,.0f}. Test fewer at once, or use more clusters."
            )
        if self._undetermined(matrix).any():
            return Test(math.nan, df, OPEN)
        # These combinations have the identity as their covariance under the model, so that no digits cancel.
        factor = stacked_triangle([(matrix @ covariance.model).T]).T
        if factor.shape != (df, df) or not factor.diagonal().all():
            return Test(math.nan, df, OPEN)
        gaps = solve_triangular(factor, matrix @ self.estimate.theta.ravel() - targets, lower=True)
        if covariance.robust is None:
            return Test(float(gaps @ gaps), df)
        matrix = solve_triangular(factor, matrix, lower=True)
        axes = np.linalg.eigh(covariance.of_combinations(matrix))[1].T
        errors = self._errors(axes @ matrix)
        if covariance.unseen is not None:  # the combination that leans most on what the scores cannot see
            errors += 0 * self._errors(np.linalg.svd(matrix @ covariance.unseen, full_matrices=False)[0].T[:1] @ matrix)
        if not errors.min() > _CANCELLED * errors.max():
            return Test(math.nan, df, NO_ERROR)
        return Test(float(np.square(axes @ gaps / errors).sum()), df)

    def _errors(self, matrix: Floats) -> Floats:
        return self.covariance.errors(lambda root: np.linalg.norm(matrix @ root, axis=-1))

    def _undetermined(self, matrix: Floats) -> NDArray[np.bool_]:
        """Which combinations involve a collinear or infinite parameter, unless what is open cancels out of them."""
        estimate, known = self.estimate, self.estimability
        by_output = matrix.reshape(len(matrix), *estimate.theta.shape)
        collinear = by_output[:, :, list(estimate.dependent)].any(axis=(1, 2))
        infinite = matrix[:, estimate.unbounded].any(axis=1)
        if known is not None:
            collinear &= _moves(by_output, known.aliases).any(axis=1)
        if known is not None and known.free is not None:
            own = by_output[:, :, known.columns].reshape(len(matrix), -1)
            infinite &= _moves(own, known.free.reshape(own.shape[1], -1))
        return np.asarray(collinear | infinite)


def _moves(combinations: Floats, directions: Floats) -> NDArray[np.bool_]:
    """Which combinations change, by more than rounding, along any of the directions."""
    sizes = np.abs(combinations) @ np.abs(directions)
    return np.asarray(np.abs(combinations @ directions).sum(axis=-1) > _CANCELLED * sizes.sum(axis=-1))


def _independent(matrix: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Constraints that say the same, and of which none follows from the others."""
    from scipy.linalg import qr

    used = matrix[:, matrix.any(axis=0)]
    used = used / np.abs(used).max(axis=0)
    sizes = np.maximum(np.linalg.norm(used, axis=1), 1e-300)
    triangle, order = qr(used.T / sizes, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > 1e-10)
    if rank < len(matrix):
        shares, scaled = np.linalg.solve(triangle[:rank, :rank], triangle[:rank, rank:]), (targets / sizes)[order]
        if np.abs(scaled[:rank] @ shares - scaled[rank:]).max() > 1e-9 * np.abs(scaled).max():
            raise ValueError("The constraints contradict each other, so they cannot all hold. Drop or correct one.")
    return matrix[np.sort(order[:rank])], targets[np.sort(order[:rank])]


def p_value(statistic: float, df: int, covariance: Covariance) -> float:
    """From the chi-square distribution or, where single tests use Student's t, from the F that agrees with those."""
    from scipy.special import chdtrc, fdtrc

    if covariance.df == math.inf:
        return float(chdtrc(df, statistic))
    # A covariance from few clusters is itself uncertain, which Hotelling's correction allows for.
    spare = covariance.df - (df - 1) * covariance.is_design_based
    return float(fdtrc(df, spare, statistic / max(df, 1) * spare / covariance.df))
