"""What the reader makes of a call's arguments."""

from dataclasses import dataclass, field
from typing import Any

from fastlr._data import Data
from fastlr._data.local.data import LocalData
from fastlr._inputs.clusters import Clusters
from fastlr._inputs.coding import Coding
from fastlr._inputs.features import Features
from fastlr._inputs.labels import Labels
from fastlr._kernels import ABSENT, Floats


@dataclass
class Response:
    """What a result remembers of y and the weights. It holds only plain values, so it can be saved."""

    classes: Labels  # empty for successes out of trials, and for proportions
    totals: Floats  # the weight of each class in the fit
    n_obs: float
    saturated_loss: float = 0.0  # of a model that gives each row its own share of successes
    log_choices: float = 0.0  # the sum of the logs of the binomial coefficients
    n_groups: int = 0  # the number of clusters, in the way of clustering that has the fewest
    name: str = "y"
    dropped: int = 0  # the number of incomplete rows that a formula left out
    weight_type: str | None = None  # "frequency", "sampling" or "trials", or None without weights
    fractional: bool = False  # whether y holds proportions of no known trials
    n_strata: int = 0
    n_ways: int = 1  # of clustering
    ordered: bool = False  # whether y's type puts its levels in order
    n_sets: int = 0  # the groups of a conditional fit that have both classes
    n_uninformative: int = 0  # and those that have only one

    @property
    def rows_are_observations(self) -> bool:
        """Whether a row is one observation whatever its weight. Otherwise its weight counts observations."""
        return self.weight_type in ("sampling", "trials")


@dataclass(eq=False)
class Problem:
    """The rows of a fit as the solvers take them, with what is needed to report the fit in the user's terms.

    In `data`, y is a class's number or a share of the trials. The weights include the trials and any class weights,
    and sampling weights are scaled to a mean of 1.
    """

    data: Data
    response: Response
    names: list[Any] | None = None  # of the columns, if the user gave them any
    coding: Coding | None = None  # how to code new rows. A classifier has `features` instead.
    has_offset: bool = False
    trials: Any = field(default_factory=lambda: ABSENT)  # each row's, held where the rows are
    present: Any = None  # a mask of the classes that are in the fit, if some were left out for having no weight
    borrowed: bool = False  # whether `data` reads the user's own X, which may change after the fit
    clusters: Clusters | None = None
    groups: Any = None  # each row's cell, which is its combination of clusters and stratum, for `Data.sum_groups`
    group_numbers: Any = None  # the same for `Data.sum_blocks`, which on Dask takes another form
    index: Any = None  # of the user's pandas frame, by which to check the order of vectors that come after the fit
    with_levels: Features | None = None  # a classifier's, if some are categories. The `names` are then its terms.
    class_factors: Any = None  # on Dask, what `class_weight` multiplied each class's weights by
    kept: Any = None  # a mask of the rows that are in `data`, if a conditional fit left some out

    @property
    def features(self) -> Features:
        """The columns of a classifier's X."""
        return self.with_levels or Features(self.names)

    @property
    def local(self) -> LocalData:
        """The data, for the calls that take only rows in memory."""
        assert isinstance(self.data, LocalData)
        return self.data

    @property
    def fitted_classes(self) -> Any:
        """An index that picks, from a classifier's rows of coefficients, those that are in the fit."""
        return slice(None) if self.present is None else self.present

    def set_clusters(self, clusters: Clusters, groups: Any, group_numbers: Any) -> None:
        """Give the rows these clusters and strata, and record their numbers in the response."""
        self.clusters, self.groups, self.group_numbers, response = clusters, groups, group_numbers, self.response
        response.n_groups, response.n_strata, response.n_ways = clusters.fewest, clusters.sizes.size, len(clusters.ways)
