"""A fit with fixed effects: rows that are predicted with certainty are set aside, until the rest have an optimum."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Indices
from fastlr._data.local.data import LocalData
from fastlr._kernels import Floats
from fastlr._kernels.grouped import Codes, Flags, sorting
from fastlr._models.families import BINARY
from fastlr._solvers.estimate import Estimate
from fastlr._solvers.grouped import redundancy
from fastlr._solvers.grouped.groups import Factors, Groups, outcomes_of
from fastlr._solvers.grouped.newton import Newton
from fastlr._solvers.grouped.redundancy import Redundancy

_MOST_ROUNDS = 20  # of dropping levels by passes over all the rows
_OPEN = 1e30  # as an alias, it leaves any change undetermined


class NoVariationError(ValueError):
    """No rows are left once the levels of one outcome are dropped."""


class FixedFit(NamedTuple):
    """Levels are numbered as they were given, and slopes are those of X as it was given."""

    estimate: Estimate
    effects: Floats  # infinite for a level of one outcome, and NaN for any other that has no rows left
    aliases: Floats  # (slopes + levels, 2): as in `Estimability`
    kept: NDArray[np.bool_]  # the rows with weight that are in no level of one outcome
    newton: Newton | None  # the fit of those that are not separated, if any
    redundancy: Redundancy | None


def fit(data: LocalData, factors: Factors, correct_bias: bool = False) -> FixedFit:
    """`data` is centred, and its intercept is left to the effects."""
    p, outcomes = data.n_columns, outcomes_of(data)
    effects, counts = _drop_levels(factors, outcomes)
    if not counts.any():
        raise NoVariationError
    kept, direction, shape = outcomes > 0, np.zeros(p), (p + effects.size, 2)
    newton = Newton(data, Groups(factors, outcomes, counts))
    newton.run()
    found, dependent = redundancy.find(newton.elimination, newton.probes), newton.dependent
    estimate = Estimate(BINARY, np.zeros((1, p)), np.zeros((p, 0)), 0.0, dependent=dependent, absorbed=found.rank)
    estimate.separated = data.totals.rows - newton.groups.n
    while newton.separation is not None:
        separated, slopes = newton.separation
        direction = np.where(direction == 0, newton.basis @ slopes, direction)
        outcomes[np.append(separated, False)[newton.groups.places]] = 0
        counts = _drop_levels(factors, outcomes)[1]
        estimate.separated = data.totals.rows - int(np.count_nonzero(outcomes))
        if not counts.any():
            _name_infinite(estimate, set(range(p)), direction)
            aliases = _OPEN * np.random.default_rng(0).normal(size=shape)  # no rows are left to determine anything
            return FixedFit(estimate, effects, aliases, kept, None, None)
        newton = Newton(data, Groups(factors, outcomes, counts))
        newton.run()
    if newton.groups.n < np.count_nonzero(kept):
        found = redundancy.find(newton.elimination, newton.probes)
        new = {j: partners for j, partners in newton.dependent.items() if j not in dependent}
        _name_infinite(estimate, set(new).union(*new.values()), direction)
    if correct_bias:
        spans = newton.groups.factors.spans
        newton.correct_bias(spans[-1:] if found.references.size == newton.groups.others else spans)  # if nested, one
    levels, aliases = newton.groups.levels, np.zeros(shape)
    effects[levels], aliases[:p] = found.normalised(newton.effects), newton.aliases[:p]
    aliases[p + levels] = newton.aliases[p:] + found.aliases / redundancy.CLEAR
    estimate.theta, estimate.loss, estimate.converged = newton.slopes[None], newton.point.value, newton.converged
    estimate.root = np.full((p, 1), np.nan) if newton.root is None else newton.basis @ newton.root
    return FixedFit(estimate, effects, aliases, kept, newton, found)


def kept_rows(data: LocalData, factors: Factors) -> NDArray[np.bool_]:
    """What `FixedFit.kept` will be."""
    _drop_levels(factors, outcomes := outcomes_of(data))
    return outcomes > 0


def _drop_levels(factors: Factors, outcomes: Flags) -> tuple[Floats, Indices]:
    """Leave out the rows of levels that have one outcome, repeatedly. Return those levels' effects, and the counts."""
    effects = np.full(sum(factors.sizes), np.nan)
    seen, counts = factors.tally(outcomes)
    for _ in range(_MOST_ROUNDS):
        if not (lone := (seen != 0) & (seen != sorting.BOTH)).any():
            return effects, counts
        effects[lone] = np.where(seen[lone] == sorting.SUCCESS, np.inf, -np.inf)
        for codes, span in zip(factors.codes, factors.spans, strict=True):
            if lone[span].any():
                sorting.leave_out(codes, seen, outcomes)
        seen, counts = factors.tally(outcomes)
    _drop_chains(factors.codes, outcomes, effects)
    return effects, factors.tally(outcomes)[1]


def _drop_chains(codes: Codes, outcomes: Flags, effects: Floats) -> None:
    """The same for any further rounds, each of which reads only the rows that it drops."""
    order = np.argsort(codes, axis=None)
    starts = np.searchsorted(codes.ravel()[order], np.arange(effects.size + 1))
    held = np.array([outcomes & sorting.FAILURE, outcomes & sorting.SUCCESS], bool).astype(np.intp)
    counts = np.array([np.bincount(codes[:, each > 0].ravel(), minlength=effects.size) for each in held])
    levels = np.arange(effects.size)
    while (lone := levels[np.count_nonzero(counts[:, levels], axis=0) == 1]).size:
        effects[lone] = np.where(counts[1, lone], np.inf, -np.inf)
        rows = np.unique(np.concatenate([order[starts[k] : starts[k + 1]] for k in lone]) % outcomes.size)
        rows = rows[outcomes[rows] > 0]
        for own in codes[:, rows]:
            np.subtract.at(counts.T, own, held.T[rows])
        outcomes[rows], levels = 0, np.unique(codes[:, rows])


def _name_infinite(estimate: Estimate, columns: set[int], direction: Floats) -> None:
    """Mark the slopes that the remaining rows leave open. Only the direction's signs are used, and not its margins."""
    estimate.unbounded = estimate.blamed = sorted(columns.difference(estimate.dependent))
    if estimate.unbounded:
        estimate.direction, estimate.tolerance = direction[None], np.inf
