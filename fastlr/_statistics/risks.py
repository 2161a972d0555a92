"""Adjusted risks: the mean probabilities when every row has one value of a variable, and comparisons between them."""

from typing import Any

import numpy as np

from fastlr._kernels import Floats
from fastlr._statistics import cuts
from fastlr._statistics.counterfactuals import Counterfactuals, delta_method
from fastlr._statistics.covariance import Covariance
from fastlr._statistics.populations import Population
from fastlr._statistics.scenarios import Column

COMPARISONS = ("difference", "ratio", "odds_ratio")


def adjusted(
    population: Population, column: Column | None, values: list[Any], compare: str | None, covariance: Covariance
) -> tuple[Floats, Floats]:
    """The risks, or their comparisons with the first, and the errors of those. Ratios are given as their logs.

    The arrays have a row for the event, or for each class, and a column for each value.
    """
    changes = population.changes
    settings = [column.held(value, changes)[0] for value in values] if column else [{}]
    own = changes.design_columns(column.users if column else [])
    if population.data.family.kind == "ordinal":
        by_cut = [Counterfactuals(each).totals(own, settings) for each in cuts.at_each_cut(population)]
        sums = cuts.by_level(by_cut, population.data.totals.weight)
    else:
        sums = Counterfactuals(population).totals(own, settings)
    sums /= population.data.totals.weight
    risks, gradients = sums[..., :1], sums[..., 1:]
    if population.fitted.estimate.direction is not None:  # a risk that separation makes certain has no error
        certain = ~gradients.any(axis=-1)
        gradients[certain], risks[certain] = np.nan, risks[certain].round(14)
    with np.errstate(all="ignore"):
        if compare == "ratio":
            sums = np.concatenate([np.log(risks), gradients / risks], axis=-1)
        elif compare == "odds_ratio":
            sums = np.concatenate([np.log(risks / (1 - risks)), gradients / (risks * (1 - risks))], axis=-1)
        return delta_method(sums[1:] - sums[0] if compare else sums, population, covariance)
