"""Whether one fit is nested in another, and by how much it is worse."""

import numpy as np

from fastlr._data import Data
from fastlr._kernels import Floats
from fastlr.inference.result import LogitResult


def degrees_of_freedom(larger: LogitResult, smaller: LogitResult) -> int:
    if not isinstance(smaller, LogitResult):
        raise TypeError(f"smaller_fit must be a result of fastlr.logit, not {type(smaller).__name__}.")
    ours, theirs = larger._response, smaller._response
    if not (
        ours.totals.shape == theirs.totals.shape
        and np.allclose([*ours.totals, ours.n_obs], [*theirs.totals, theirs.n_obs], rtol=1e-10, atol=0)
    ):
        raise ValueError(
            f"The fits are not of the same rows and response: they have {larger.n_obs:,} and {smaller.n_obs:,} "
            "observations. A formula drops incomplete rows, so drop them from the frame before fitting both."
        )
    if larger.firth != smaller.firth:
        raise ValueError("One fit has Firth's correction and the other has not. Fit both in the same way.")
    if larger.cov_type != "model":
        raise ValueError(
            f"A likelihood-ratio test trusts the likelihood, which cov={larger.cov_type!r} does not. Use Wald's "
            "p-values, or cov='model'."
        )
    more, fewer = larger._estimate.rank, smaller._estimate.rank
    if more <= fewer:
        raise ValueError(f"smaller_fit has {fewer} parameters, and this fit {more}. Call lr_test on the larger one.")
    return more - fewer


def ratio_statistic(larger: LogitResult, smaller: LogitResult) -> float:
    gain = smaller._estimate.loss - larger._estimate.loss
    if gain < -1e-9 * larger._estimate.loss:
        raise ValueError("smaller_fit has the higher likelihood, so it is not nested in this fit. Compare their aic.")
    return max(0.0, 2 * gain)


def left_out(larger: LogitResult, smaller: LogitResult) -> list[int]:
    """The parameters that the smaller fit lacks. Columns are matched by their values, since arrays have no names."""
    ours, theirs = (_signatures(fit._require_source("lr_test").sample.data) for fit in (larger, smaller))
    theirs = np.delete(theirs, list(smaller._estimate.dependent), axis=0)
    shared = np.abs(ours[:, None] - theirs).sum(axis=2).min(axis=1) <= 1e-9 * np.abs(ours).sum(axis=1)
    lacking = [j for j in np.flatnonzero(~shared).tolist() if j not in larger._estimate.dependent]
    if len(lacking) != larger._estimate.rank - smaller._estimate.rank:
        raise ValueError("Under Firth's correction, smaller_fit must have some of this fit's terms and no others.")
    return lacking


def _signatures(data: Data) -> Floats:
    """Each column's products with some irregular vectors over the rows."""
    return data.sum_blocks(
        lambda block: block.columns @ np.cos(block.extra * [[1], [2.3]]).T, np.arange(data.n_rows) ** 1.5
    )
