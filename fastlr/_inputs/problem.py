"""The rows of a fit: the response, with its weights, trials, offset, clusters and strata."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastlr._data import Data
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._inputs import clusters, labels, numbers, outcomes
from fastlr._inputs.clusters import Clusters
from fastlr._inputs.options import Options, scale, tally
from fastlr._kernels import ABSENT, Floats
from fastlr._models.families import family_for


@dataclass
class Response:
    """What a result needs to know of its rows, once they are gone."""

    classes: labels.Labels  # empty for successes out of trials, and for proportions
    totals: Floats  # the weight of each class
    n_obs: float
    saturated_loss: float = 0.0  # of a model that gives each row its own share of successes
    log_choices: float = 0.0  # the sum of the logs of the binomial coefficients
    n_groups: int = 0  # in the way of clustering that has the fewest
    name: str = "y"
    dropped: int = 0  # incomplete rows
    weight_type: str | None = None  # see `Options.reading`
    fractional: bool = False  # whether y holds proportions of no known trials
    n_strata: int = 0
    n_ways: int = 1  # of clustering

    @property
    def rows_are_observations(self) -> bool:
        """Whether a row is one observation whatever its weight. Otherwise it stands for so many."""
        return self.weight_type in ("sampling", "trials")


class Problem(NamedTuple):
    """In `data`, y is a share of the trials, the weights are times the trials, and sampling weights average 1."""

    data: Data
    response: Response
    has_offset: bool
    trials: Any = ABSENT
    groups: Any = ABSENT  # each row's cell (see `clusters`), as `sum_groups` takes it
    group_numbers: Any = ABSENT  # and as `sum_blocks` does, which differs on Dask
    clusters: Clusters | None = None

    def clustered(self, groups: Any, group_numbers: Any, found: Clusters) -> "Problem":
        """With these clusters and strata, whose numbers it records in the response."""
        response = self.response
        response.n_groups, response.n_strata, response.n_ways = found.fewest, found.sizes.size, len(found.ways)
        return self._replace(groups=groups, group_numbers=group_numbers, clusters=found)


def sample(
    design: Design,
    intercept: bool,
    options: Options,
    y: Any,
    weights: Any = None,
    trials: Any = None,
    offset: Any = None,
    groups: Any = None,
    strata: Any = None,
) -> Problem:
    """It shares no vector with the user."""
    n, weighted = design.n, weights is not None
    weights = numbers.row_weights(weights, "weights", n) if weighted else ABSENT
    try:
        found = None if trials is not None else outcomes.labelled(y, weights, n, options)
    except outcomes.ProportionsError:
        found = None
    if found:
        (classes, codes, kept), trials = found, ABSENT
        response, factor = of_labels(classes, n, tally(weights) if weighted else None, options)
    else:
        codes, weights, trials, repeats, sums = outcomes.counted(y, trials, weights, n)
        response, factor = of_counts(sums, tally(repeats), weighted, not trials.size, options)
        kept = (True, True)
    weights = weights * factor if weights.size else ABSENT
    outputs = 1 if response.classes.size <= 2 else response.classes.size
    offset = ABSENT if offset is None else kept_offset(offset, n, kept)
    data = LocalData(design, codes, weights, offset, family=family_for(max(outputs, 2)), intercept=intercept)
    response.totals = data.totals.classes
    rows = Problem(data, response, bool(offset.size), trials)
    if groups is None and strata is None:
        return rows
    cells, layout = clusters.of_rows(clusters.read(clusters.named(groups, strata), n), weights, strata is not None)
    return rows.clustered(cells, cells, layout)


def of_labels(classes: labels.Labels, n: int, weights: Floats | None, options: Options) -> tuple[Response, float]:
    """The response without its totals, and the factor for the weights, from their `tally`."""
    reading = options.reading(weights)
    n_obs = n if weights is None else float(weights[0 if reading == "sampling" else 1])
    return Response(classes, ABSENT, n_obs, weight_type=reading), scale(reading, weights)


def of_counts(
    sums: Floats, repeats: Floats, weighted: bool, proportions: bool, options: Options
) -> tuple[Response, float]:
    """The response and the factor for the weights, from `outcomes.counted`'s sums and its repeats' `tally`."""
    if options.event is not None or options.reference is not None:
        raise ValueError("event and reference name classes, but y holds counts or proportions of the event itself.")
    if not sums[:2].all():
        raise ValueError("y has only one class: a fit needs both successes and failures among the trials.")
    numbers.row_weights(sums[:2].sum(), "weights times trials", 1)
    reading = options.reading(repeats if weighted else None, proportions)
    factor, fractional = scale(reading, repeats), proportions and reading != "trials"
    sums = sums * factor
    response = Response(np.empty(0), sums[:2], 0, float(sums[2]), 0.0 if fractional else float(sums[3]))
    response.weight_type, response.fractional = reading, fractional
    response.n_obs = float(repeats[0 if response.rows_are_observations else 1])
    return response, factor


def kept_offset(offset: Any, n: int, kept: Any) -> Floats:
    if len(kept) == 2:
        return numbers.row_offsets(offset, n).copy()
    each = numbers.row_offsets(offset, n, len(kept)).reshape(n, -1)[:, np.asarray(kept)]
    return each[:, 1] - each[:, 0] if each.shape[1] == 2 else each.flatten()
