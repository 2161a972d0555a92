"""The likelihood-ratio test: whether two fits can be compared, and by how much one is worse."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastlr._results import messages
from fastlr._statistics import nesting, wald

if TYPE_CHECKING:
    from fastlr._results.logit import LogitResult


class LikelihoodRatioTest(NamedTuple):
    statistic: float
    df: int
    p_value: float


def lr_test(larger: "LogitResult", smaller: "LogitResult") -> LikelihoodRatioTest:
    for fit in (larger, smaller):
        fit._require("lr_test")
    df, variances = _degrees_of_freedom(larger, smaller), 0
    if larger._effects or smaller._effects:
        from fastlr._results import grouped

        variances = grouped.require_nested(larger, smaller)
    statistic = (_penalised_statistic if larger.firth else _statistic)(larger, smaller)
    p_value = wald.chi_square_p_value(statistic, df)
    if variances and statistic > 1e-9:  # a variance that is truly zero is estimated as zero half of the time
        p_value = (p_value + (wald.chi_square_p_value(statistic, df - 1) if df > 1 else 0)) / 2
    return LikelihoodRatioTest(statistic, df, p_value)


def _degrees_of_freedom(larger: "LogitResult", smaller: "LogitResult") -> int:
    ours, theirs = larger._response, smaller._response
    if larger._estimate.family.kind != smaller._estimate.family.kind:
        raise ValueError("The fits are different kinds of model, so neither is nested in the other. Fit both alike.")
    if not (
        ours.totals.shape == theirs.totals.shape
        and np.allclose([*ours.totals, ours.n_obs], [*theirs.totals, theirs.n_obs], rtol=1e-10, atol=0)
    ):
        if set(labels := ours.classes.tolist()) == set(others := theirs.classes.tolist()) and labels != others:
            raise ValueError("The fits have their classes in different orders. Give both the same event or reference.")
        raise ValueError(
            f"The fits are not of the same rows and response: they have {larger.n_obs:,} and {smaller.n_obs:,} "
            "observations. A formula drops incomplete rows, so drop them from the frame before fitting both."
            + " Fixed effects also drop the groups of one outcome."
            * (larger._kind == "fixed")
        )
    if ours.n_sets != theirs.n_sets:
        raise ValueError(
            f"The fits compare rows within different groups: {ours.n_sets:,} and {theirs.n_sets:,} of them. Give both "
            "the same groups."
        )
    if larger.firth != smaller.firth:
        raise ValueError("One fit has Firth's correction and the other has not. Fit both in the same way.")
    larger._require_model_cov("A likelihood-ratio test")
    more, fewer = larger._estimate.rank, smaller._estimate.rank
    if more <= fewer:
        raise ValueError(f"smaller_fit has {fewer} parameters, and this fit {more}. Call lr_test on the larger one.")
    return more - fewer


def _statistic(larger: "LogitResult", smaller: "LogitResult") -> float:
    ours, theirs = larger._rows, smaller._rows
    if not larger._effects and ours and theirs and ours.in_memory() and theirs.in_memory():
        nesting.require_nested(ours, theirs)
    gain = smaller._estimate.loss - larger._estimate.loss
    # Fits with effects are known to be nested, and a quadrature's error can exceed a tiny gain.
    if gain < -1e-9 * larger._estimate.loss and not (larger._effects and larger.converged):
        raise ValueError("smaller_fit has the higher likelihood, so it is not nested in this fit. Compare their aic.")
    return max(0.0, 2 * gain)


def _penalised_statistic(larger: "LogitResult", smaller: "LogitResult") -> float:
    """The smaller model is fitted again, under the larger one's penalty."""
    purpose = "A penalised likelihood-ratio test"
    left_out = nesting.left_out(larger._require_rows(purpose), smaller._require_rows(purpose))
    with larger._one_thread():
        return float(messages.warn_of_gaps(np.array(larger._profiles(purpose).ratio_statistic(left_out))))
