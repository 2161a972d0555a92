"""The fits of `logit` that have fixed effects or random intercepts, and what their results add to an ordinary one's."""

import itertools
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastlr._data.local.data import LocalData
from fastlr._inputs.arguments import Options
from fastlr._inputs.errors import listed
from fastlr._inputs.factors import Grouping
from fastlr._inputs.problem import Problem
from fastlr._kernels import Floats
from fastlr._kernels.grouped import Codes
from fastlr._machine.threads import parallel_map, serial_blas
from fastlr._models.families import BINARY
from fastlr._results import messages
from fastlr._results.group_effects import Effects, GroupEffects
from fastlr._results.table import Table
from fastlr._solvers.grouped import envelope, fixed, random
from fastlr._solvers.grouped.groups import Factors
from fastlr._solvers.smooth import maximum_likelihood
from fastlr._statistics import nesting, wald
from fastlr._statistics.absorbed import FixedRows, RandomRows, centred, is_nested, rescaled
from fastlr._statistics.covariance import Covariance
from fastlr._statistics.estimability import Estimability, estimability
from fastlr._statistics.rows import FittedRows

if TYPE_CHECKING:
    from fastlr._results.logit import LogitResult

MOST_VALUES = 2**31  # of X, which is copied as a dense array: 16 GB
_SHORT = 30  # rows in a group. The bias of the slopes is about 1 over their number.


class Fit(NamedTuple):
    """What a result is made of. The problem's response counts only the rows that were not dropped."""

    problem: Problem
    rows: FittedRows
    covariance: Covariance
    effects: Effects
    estimability: Estimability | None


def require_supported(problem: Problem, options: Options, is_fixed: bool) -> None:
    data, what = problem.data, "Fixed effects" if is_fixed else "Random intercepts"
    if data.family != BINARY:
        raise ValueError(f"{what} need two classes, but y has {data.family.classes}. Fit one class against the rest.")
    if options.firth:
        remedy = "Use fit.bias_corrected(), or write" if is_fixed else "Write"
        raise ValueError(f"{what} do not go with firth=True. {remedy} the groups as an ordinary term, as in C(group).")
    if data.n_rows * data.n_columns > MOST_VALUES or data.n_rows >= 2**31:
        raise ValueError(
            f"{what} need X as a dense array, of at most {MOST_VALUES:,} values, but it has {data.n_rows:,} rows and "
            f"{data.n_columns:,} columns. Give any category of many levels effects of its own, in place of columns."
        )


def coded(given: list[Grouping]) -> Factors:
    return Factors.of([each.values.codes for each in given], [len(each.values.levels) for each in given])


def named(given: list[Grouping]) -> list[GroupEffects]:
    """The factors without their rows, and as yet without effects."""
    return [GroupEffects(each.name, each.values.levels, np.empty(0), each.columns) for each in given]


def _filled(names: list[GroupEffects], factors: Factors, effects: Floats) -> list[GroupEffects]:
    return [replace(each, estimates=effects[span]) for each, span in zip(names, factors.spans, strict=True)]


def without_intercept(problem: Problem) -> Problem:
    """Fixed effects take its place. Categories keep the reference levels that it gave them."""
    data = problem.local
    assert problem.coding
    problem.coding.intercept, problem.data = False, LocalData(data.design, data.y, data.weights, data.offset)
    problem.local.totals = data.totals
    return problem


def fit_fixed(
    problem: Problem, names: list[GroupEffects], factors: Factors, cov: str, correct_bias: bool = False
) -> Fit:
    if problem.response.weight_type == "sampling" and problem.local.weights.size and not problem.response.n_strata:
        problem = rescaled(problem, factors)
    data = problem.local
    try:
        fit = fixed.fit(centred(data), factors, correct_bias)
    except fixed.NoVariationError:
        raise ValueError(
            f"No rows are left once the levels of {listed([each.name for each in names])} that have only one outcome "
            "are dropped. Fixed effects need groups that hold both outcomes, so check that no factor is a row's ID."
        ) from None
    effects = Effects(
        "corrected" if correct_bias else "fixed", _filled(names, factors, fit.effects), aliases=fit.aliases
    )
    rows = FixedRows(problem, factors, fit)
    effects.notes = _fixed_notes(effects, rows)
    aliases = fit.aliases[: data.n_columns]
    return Fit(rows.counted, rows, rows.covariance(cov), effects, Estimability(aliases) if aliases.any() else None)


def _fixed_notes(effects: Effects, rows: FixedRows) -> list[str]:
    sizes = [f"{each.name} ({len(each):,} levels)" for each in effects.factors]
    notes, dropped = [f"Fixed effects: {listed(sizes)}."], rows.given.data.totals.rows - np.count_nonzero(rows.fit.kept)
    if dropped:
        lone = {each.name: int(np.isinf(each.estimates).sum()) for each in effects.factors}
        levels = listed([f"{count:,} level{'s' * (count != 1)} of {name}" for name, count in lone.items() if count])
        notes.append(f"Dropped for having only one outcome: {levels}, with {dropped:,} rows.")
    if separated := rows.estimate.separated - dropped:
        notes.append(f"Separated, and so predicted with certainty: {separated:,} more rows.")
    response = rows.counted.response
    trials = response.n_obs if response.weight_type == "sampling" else response.totals.sum()
    if effects.kind == "corrected":
        notes.append("The slopes are corrected for the bias of short groups.")
    elif rows.estimate.theta.size and not response.fractional and (length := trials / rows.estimate.absorbed) < _SHORT:
        remedies = "bias_corrected(), " * (len(sizes) <= 2) + "fastlr.conditional_logit or random intercepts"
        notes.append(
            f"The groups are short, with {length:.3g} observations for each effect, which biases the slopes away from "
            f"zero. The remedies are {remedies}."
        )
    return notes


def bias_corrected(fit: "LogitResult", effects: Effects) -> Fit:
    rows = fit._require_rows("bias_corrected")
    assert isinstance(rows, FixedRows)
    if len(effects.factors) > 2:
        cause = f"has {len(effects.factors)} factors. Write those of few levels as ordinary terms, such as C(year)"
    elif fit.weight_type == "sampling" or fit._response.fractional:
        cause = "has sampling weights or a fractional outcome, whose bias differs. Use longer groups"
    elif fit.infinite_terms or not fit.converged:
        cause = "has slopes that are infinite, or did not converge. Drop the terms that its warning names"
    else:
        with serial_blas():
            result = fit_fixed(rows.given, effects.factors, rows.factors, fit.cov_type, True)
        for name in ("variables", "dated", "kept"):  # what it knows of its frame
            setattr(result.rows, name, getattr(rows, name))
        return result
    raise ValueError(f"bias_corrected is for the likelihood of one or two factors, but this fit {cause}.")


def fit_random(problem: Problem, names: list[GroupEffects], factors: Factors, cov: str, nodes: int | None) -> Fit:
    if cov != "model" or problem.response.weight_type == "sampling" or problem.response.fractional:
        raise ValueError(
            "Random intercepts take their errors from the likelihood, so they go with no other cov, and with no "
            "groups, strata, sampling weights or fractional outcome. Fixed effects take all of those. If "
            "fractional weights count observations, pass weight_type='frequency'."
        )
    estimate, remaining = maximum_likelihood(problem.data)
    plain = FittedRows(problem, remaining, estimate)
    assert isinstance(remaining, LocalData)
    if not remaining.totals.rows:
        remedy = "That leaves nothing to estimate a variance from, so drop it."
        raise ValueError(messages.separation(plain.estimate.blamed, plain.problem.names, remedy))
    for each in names:
        if len(each) < 2:
            raise ValueError(f"{each.name!r} has only one level, so its variance has no estimate. Leave it out.")
    for j, k in itertools.combinations(range(len(names)), 2):
        if _same_groups(factors.codes[j], factors.codes[k]):
            pair = f"{names[j].name!r} and {names[k].name!r}"
            raise ValueError(f"{pair} make the same groups, so their variances cannot be told apart. Drop one.")
    try:
        fit = random.RandomFit(remaining.centred(), factors, plain.estimate, nodes)
    except random.NoVarianceError as error:
        raise ValueError(
            f"No level of {names[error.args[0]].name!r} has both outcomes, so its variance has no finite estimate. "
            "If it is a row's ID, leave it out. If y is a property of the groups, fit one row for each group."
        ) from None
    except random.TooLargeError as error:
        raise ValueError(
            f"Crossed random intercepts are limited to about {envelope.MOST_DENSE:,} levels beyond those of the "
            f"largest factor, but this model has {error.args[0]:,}. Use fixed effects, or fewer levels."
        ) from None
    sd = fit.sd[np.argsort(fit.groups.order)]
    method = "Laplace's method" if fit.nodes == 1 else f"adaptive quadrature on {fit.nodes} nodes"
    notes = [
        f"Random intercepts of {each.name}: {len(each):,} levels, with a standard deviation of {own:.4g}."
        for each, own in zip(names, sd.tolist(), strict=True)
    ]
    notes += ["A standard deviation of 0 means that the levels differ no more than chance allows."] * (0 in sd)
    notes.append(f"The likelihood is found by {method}. See variance_components() for intervals.")
    effects = Effects("random", _filled(names, factors, fit.effects), notes, sd=sd, nodes=fit.nodes)
    covariance = Covariance.of(cov, fit.estimate, problem.response)
    return Fit(problem, RandomRows(plain, factors, fit), covariance, effects, estimability(plain))


def variance_components(effects: Effects, rows: FittedRows | None, level: float) -> Table:
    reach = wald.critical_value(level)
    assert effects.sd is not None
    if float(level) not in effects.limits:
        if not isinstance(rows, RandomRows):
            raise ValueError(f"A loaded fit holds no intervals at level={level}. Fit the model again.")
        ends = [(k, side * reach) for k in np.argsort(rows.fit.groups.order).tolist() for side in (-1, 1)]
        with serial_blas():
            found = parallel_map(lambda end: rows.fit.profile_limit(*end), ends)
        effects.limits[float(level)] = np.reshape(found, (-1, 2))
    low, high = effects.limits[float(level)].T
    columns: dict[str, Any] = {"factor": np.array([each.name for each in effects.factors], object)}
    columns |= {"levels": list(map(len, effects.factors)), "sd": effects.sd, "low": low, "high": high}
    columns |= {"variance": effects.sd**2, "variance_low": low**2, "variance_high": high**2}
    notes = [f"{100 * level:.10g}% intervals are from the profile likelihood."]
    return Table(columns, "Random intercepts, in log-odds", notes=notes)


def require_nested(larger: "LogitResult", smaller: "LogitResult") -> int:
    """Check two fits with effects for a likelihood-ratio test, and return the number of variances that it tests."""
    ours, theirs = larger._require_rows("lr_test with effects"), smaller._require_rows("lr_test with effects")
    if isinstance(ours, FixedRows) and not isinstance(theirs, RandomRows):
        with serial_blas():
            if is_nested(ours, theirs):
                return 0
    elif isinstance(ours, RandomRows) and not isinstance(theirs, FixedRows):
        nesting.require_nested(ours.plain, theirs.plain if isinstance(theirs, RandomRows) else theirs)
        if not isinstance(theirs, RandomRows):
            return _tested_variances(len(ours.factors.sizes))
        if ours.fit.asked != theirs.fit.asked:
            same = "quadrature=1" if len(ours.factors.sizes) > 1 else "the same quadrature"
            raise ValueError(f"The two likelihoods are approximated in different ways. Fit both with {same}.")
        if all(any(_same_groups(a, b) for a in ours.factors.codes) for b in theirs.factors.codes):
            return _tested_variances(len(ours.factors.sizes) - len(theirs.factors.sizes))
    raise ValueError(
        "smaller_fit is not nested in this fit: it has other rows, or terms or effects that this fit's do not account "
        "for. Fit both on the same frame. To compare models that are not nested, use their aic."
    )


def _tested_variances(count: int) -> int:
    if count > 1:
        raise ValueError("The fits differ by several variances, whose test has no simple law. Drop one at a time.")
    return count


def _same_groups(first: Codes, second: Codes) -> bool:
    """Whether two factors differ only in their labels."""

    def determines(a: Codes, b: Codes) -> bool:
        (partners := np.empty(a.max() + 1, b.dtype))[a] = b
        return np.array_equal(partners[a], b)

    return first.size == second.size and determines(first, second) and determines(second, first)
