"""What the weights mean and which errors a fit gets: the user's choices, and the defaults that follow from the data."""

from typing import Any, NamedTuple

import numpy as np

from fastlr._inputs import numbers
from fastlr._kernels import Floats

COVARIANCES = ("model", "HC0", "HC1", "HC3", "quasi", "cluster")
BY_ROW = ("HC0", "HC1", "HC3")


class Options(NamedTuple):
    cov: str | None = None
    weight_type: str | None = None
    clustered: bool = False
    stratified: bool = False
    firth: bool = False
    event: Any = None
    reference: Any = None

    def checked(self, groups: str = "groups") -> "Options":
        """These options, unless they contradict each other. `groups` is the argument that holds the clusters."""
        cov = self.cov
        if cov is None and self.weight_type is None and not self.firth:  # a small fit would notice the rest
            return self
        numbers.choice(cov, "cov", (None, *COVARIANCES))
        numbers.choice(self.weight_type, "weight_type", (None, "frequency", "sampling"))
        if cov == "cluster" and not self.clustered:
            raise ValueError(f"cov='cluster' needs {groups}, with each row's cluster.")
        if cov not in (None, "cluster"):
            if self.clustered:
                raise ValueError(f"{groups} is for cov='cluster', but cov is {cov!r}. Leave out cov, or {groups}.")
            if self.stratified:
                raise ValueError(f"strata is for survey errors, but cov is {cov!r}. Leave out cov, or strata.")
        if self.stratified and self.weight_type == "frequency":
            raise ValueError(
                "strata goes with sampling weights, but weight_type is 'frequency'. Leave out one of them."
            )
        if self.firth and (cov not in (None, "model") or self.clustered or self.stratified):
            raise ValueError(
                "Firth's correction takes its errors from the Fisher information, so it needs cov='model', and neither "
                f"{groups} nor strata."
            )
        return self

    def reading(self, tally: Floats | None, proportions: bool = False) -> str | None:
        """How weights with this `tally` are read: as "frequency", "sampling" or "trials", or None without any."""
        if self.stratified or self.weight_type == "sampling":
            return "sampling"
        if tally is None:
            return None
        _, _, fractional, above_one = tally.tolist()
        if self.weight_type or not (fractional or above_one):
            return "frequency"
        if fractional:
            return "frequency" if self.cov == "model" else "sampling"
        if proportions:
            return "trials"
        if self.cov in BY_ROW:
            raise ValueError(
                f"The weights are whole numbers, so cov={self.cov!r} needs to know what they mean. Pass "
                "weight_type='frequency' if a row stands for that many observations, or weight_type='sampling' for "
                "survey or inverse-probability weights, as R's vcovHC reads them."
            )
        return "frequency"

    def covariance(self, reading: str | None, fractional_outcome: bool = False) -> str:
        """The kind of covariance: `cov`, or else its default, which may be "survey"."""
        if self.cov:
            return self.cov
        if self.clustered:
            return "cluster"
        if reading == "sampling":
            if self.firth:
                raise ValueError(
                    "Firth's correction has no survey errors, but the weights are read as sampling weights, as "
                    "fractional ones are by default. Pass weight_type='frequency' if they count observations. Or pass "
                    "weight_type='sampling' and cov='model' to scale them to a mean of 1 and trust the model."
                )
            return "survey"
        if fractional_outcome:
            raise ValueError(
                "y holds proportions. If they are shares of known numbers of trials, pass those numbers as weights. "
                "For a fractional outcome, whose variance the model does not know, pass cov='HC0' or cov='quasi'."
            )
        return "model"


def tally(weights: Floats) -> Floats:
    """The number of rows with weight, its sum, and how many weights are fractional and above 1. Tallies add."""
    off = weights - np.rint(weights)
    fractional = np.count_nonzero(off) and np.count_nonzero(np.abs(off) > 1e-12 * weights)  # so that 0.1 * 30 is whole
    return np.array([np.count_nonzero(weights), weights.sum(), fractional, np.count_nonzero(weights > 1.5)])


def scale(reading: str | None, tally: Floats | None) -> float:
    """The factor that gives sampling weights a mean of 1, so that their own scale changes nothing."""
    return float(tally[0] / tally[1]) if reading == "sampling" and tally is not None else 1.0
