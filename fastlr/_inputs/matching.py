"""The reader's last step for a conditional fit: keep the groups that have both classes, and put their rows in order."""

import numpy as np

from fastlr._data import Indices
from fastlr._data.local import matched
from fastlr._data.local.data import LocalData
from fastlr._inputs import clusters, matrices
from fastlr._inputs.arguments import Options, Vectors
from fastlr._inputs.columns import Categories
from fastlr._inputs.problem import Problem
from fastlr._models.families import BINARY


def within_groups(problem: Problem, given: Vectors, options: Options) -> Problem:
    """The conditional problem for these rows. `given.groups` holds the groups, and then any clusters of those."""
    data, response = problem.local, problem.response
    if data.family != BINARY:
        raise ValueError(
            f"conditional_logit needs two classes, but y has {data.family.classes}. For choices, give each alternative "
            "a row, and let y mark those that were chosen."
        )
    found = clusters.read(dict(zip(clusters.Nested._fields, clusters.ways_of(given.groups), strict=False)), data.n_rows)
    groups, weights = found[0].codes, data.weights
    totals = matched.class_totals(groups, data.y, weights)
    informative, present = (totals[0] > 0) & (totals[1] > 0), totals[0] + totals[1] > 0
    if not informative.any():
        raise ValueError(
            "No group has both classes of y, so there is nothing to compare. Check that groups labels the matched "
            "sets, or the people who are followed, and not single rows."
        )
    kept, repeats = informative[groups], present
    if weights.size:
        kept &= weights > 0
        _require_constant(
            weights, kept, found[0], "weights", "A weight belongs to a whole group, or is 0 to drop a row."
        )
        scale = np.count_nonzero(kept) / weights[kept].sum() if response.rows_are_observations else 1.0
        data = LocalData(data.design, data.y, weights * scale, data.offset)
        if not response.rows_are_observations:
            repeats = (totals[0] + totals[1]) / np.maximum(np.bincount(groups, weights > 0), 1)
    response.n_sets = max(round(float(repeats.sum(where=informative))), 1)
    response.n_uninformative = round(float(repeats.sum(where=~informative)))
    rows = matched.arranged(data, groups, kept)
    if not np.isfinite(rows.design.X.sum()):  # named here, while the rows are in the user's order
        matrices.require_finite(data, problem.names)
    response.totals = rows.totals.classes
    response.n_obs = rows.n_rows if response.rows_are_observations else rows.totals.weight
    problem = Problem(rows, response, problem.names, problem.coding, problem.has_offset, kept=kept)
    if len(found) > 1:
        _require_constant(found[1].codes, kept, found[0], "cluster", "Each cluster must hold whole groups.")
    if options.cov_type(response.weight_type) != "model":
        cells, layout = clusters.of_rows([found[-1].codes[rows.rows]], rows.weights, None)
        if len(found) == 1:  # the copies of a group are separate groups
            layout = layout._replace(repeats=repeats[informative].astype(np.float64))
        problem.set_clusters(layout, cells, cells)
    return problem


def _require_constant(values: np.ndarray, kept: np.ndarray, groups: Categories, name: str, remedy: str) -> None:
    codes: Indices = groups.codes[kept]
    example = np.empty(len(groups.levels), values.dtype)
    example[codes] = values[kept]
    if (differs := example[codes] != values[kept]).any():
        raise ValueError(f"{name} varies within the group {groups.levels[codes[differs.argmax()]]!r}. {remedy}")
