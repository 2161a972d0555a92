"""What the calls for many fits share: their arguments, and their warning."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlr._data import Indices, NotFiniteError
from fastlr._data.local.design import Design
from fastlr._inputs import clusters, labels, matrices, numbers, outcomes, pairing, zeros
from fastlr._inputs.coding import from_matrix
from fastlr._inputs.options import Options
from fastlr._kernels import ABSENT, Floats
from fastlr._results import messages
from fastlr._results.many import ManyFits, Status, tally
from fastlr._solvers import batched
from fastlr.exceptions import CollinearityWarning, ConvergenceWarning, SeparationWarning


class Predictors(NamedTuple):
    design: Design
    terms: list[str]
    names: messages.Names  # for messages, if the user gave any


def predictors(X: Any, weights: Any, name: str = "X") -> Predictors:
    """X, coded as `logit` codes it. It is checked first, so that a stray NaN does not end a long run halfway."""
    if isinstance(X, str):
        raise TypeError(f"{name} must be an array or a data frame. Formulas are for fastlr.logit alone.")
    design, coding = from_matrix(zeros.without_their_levels(X, weights), True)
    names = coding.names if coding.variables else None
    matrices.require_finite(design, names, name)
    return Predictors(design, ["Intercept", *coding.names], names)


def events(y: Any, rows: int) -> tuple[Floats, labels.Labels]:
    """1 for the rows that have the event, which is chosen as `logit` chooses it, and its label as an array of one."""
    classes, codes, _ = outcomes.labelled(y, ABSENT, rows, Options())
    if classes.size > 2:
        raise ValueError(f"y has {classes.size} classes, but many fits take two. Fit one class against another.")
    return codes, classes[1:]


def row_offsets(offset: Any, rows: int) -> Floats:
    """A copy, because a read-only array would be a new type to the kernels."""
    return ABSENT if offset is None else numbers.row_offsets(offset, rows).copy()


def read_options(
    paired: dict[str, Any], cov: Any, weight_type: Any, groups: Any, strata: Any, firth: Any, name: str = "groups"
) -> tuple[Options, dict[str, Any]]:
    """The checked options, and the clusters and strata by name. These and the `paired` must be in the same order."""
    options = Options(cov, weight_type, groups is not None, strata is not None, bool(correction(firth))).checked(name)
    named = clusters.named(groups, strata, name)
    pairing.require_same_order(paired | named)
    return options, named


def correction(firth: Any) -> bool | str:
    if isinstance(firth, bool | np.bool_):
        return bool(firth)
    if not (isinstance(firth, str) and firth == batched.FALLBACK):
        raise ValueError(f"firth must be True, False or 'fallback', not {firth!r}.")
    return firth


def run(
    pose: Callable[[range, batched.Fits], batched.Block],
    blocks: Sequence[range],
    reported: Indices,
    firth: bool | str,
    verbose: Any,
    intercept: bool = True,
    robust: batched.Robust | None = None,
) -> batched.Fits:
    try:
        with messages.progress(verbose, "fit", blocks[-1].stop) as report:
            return batched.run(pose, blocks, intercept, reported, firth, report, robust)
    except NotFiniteError:
        raise ValueError("The data is finite, but so large that its products overflow float64. Rescale it.") from None


def warn(many: ManyFits, notes: Sequence[str] = ()) -> None:
    """Give the one warning: the counts of the fits that failed, and any `notes` on what they all share."""
    failed = many.counts
    failed.pop(Status.CONVERGED, None)
    sentences = list(notes)
    if failed:
        sentences.append(
            f"{sum(failed.values()):,} of {len(many):,} fits have no estimate, and read NaN: {tally(failed)}. The "
            "result's status says which."
        )
    category: type[Warning] = CollinearityWarning if notes or Status.COLLINEAR in failed else ConvergenceWarning
    if Status.SEPARATED in failed:
        category = SeparationWarning
        sentences += ["Use firth='fallback' for finite estimates under separation."] * (many.cov_type == "model")
    elif any("are separated" in note for note in notes):
        category = SeparationWarning
    lacking = many.converged & np.isnan(many.std_err).reshape(len(many), -1).any(axis=1)
    if many.cov_type != "model" and lacking.any():
        category = category if sentences else UserWarning
        sentences.append(
            f"In {lacking.sum():,} fits cov={many.cov_type!r} has no estimate of some errors, which read NaN: there "
            "are too few rows or clusters, in all or in a stratum, or a term rests on a single cluster."
        )
    if sentences:
        warnings.warn(" ".join(sentences), category, stacklevel=3)
