"""What a call gives the reader besides X: the arguments that have a value for each row, and its options."""

from typing import Any, NamedTuple

from fastlr._inputs import numbers

COVARIANCES = ("model", "HC0", "HC1", "HC3", "quasi", "cluster")


class Vectors(NamedTuple):
    """The arguments that have a value for each row, as the user gave them."""

    y: Any
    weights: Any = None
    trials: Any = None
    offset: Any = None
    groups: Any = None
    strata: Any = None


class Options(NamedTuple):
    """How the arguments are to be read, and which standard errors the fit is to have."""

    intercept: bool = True
    # A classifier keeps scikit-learn's conventions: X is numeric, and the classes are all of y's labels, sorted.
    classifier: bool = False
    class_weight: Any = None
    # The rest are those of `logit`.
    cov: str | None = None
    weight_type: str | None = None
    clustered: bool = False
    stratified: bool = False
    firth: bool = False
    event: Any = None
    reference: Any = None
    kind: str = "logit"  # of family: "ordinal" and "conditional" have entry points of their own
    ordered: bool = False  # whether y's type puts its levels in order

    @classmethod
    def of(cls, given: Vectors, cov: str | None, weight_type: str | None, **others: Any) -> "Options":
        """The options of a call whose `groups` are its clusters."""
        clustered, stratified = given.groups is not None, given.strata is not None
        return cls(cov=cov, weight_type=weight_type, clustered=clustered, stratified=stratified, **others)

    @property
    def weights_name(self) -> str:
        """What the user calls the weights."""
        return "sample_weight" if self.classifier else "weights"

    def checked(self, groups: str = "groups") -> "Options":
        """These options, unless they contradict each other. `groups` is what the user calls the clusters."""
        cov = self.cov
        numbers.choice(cov, "cov", (None, *COVARIANCES))
        numbers.choice(self.weight_type, "weight_type", (None, "frequency", "sampling"))
        if cov == "cluster" and not self.clustered and self.kind != "conditional":  # whose groups serve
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

    def cov_type(self, weight_type: str | None, fractional_outcome: bool = False) -> str:
        """The kind of covariance, once the weights and y have been read: `cov`, or else a default that suits them."""
        if self.cov:
            return self.cov
        if self.clustered or (self.kind == "conditional" and weight_type == "sampling"):  # whole groups are drawn
            return "cluster"
        if weight_type == "sampling":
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
