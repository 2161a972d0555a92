"""What the calls for many fits share: their arguments, and their warning."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlr._data import Indices, NotFiniteError
from fastlr._data.design import Design
from fastlr._inputs import matrices, numbers
from fastlr._kernels import ABSENT, Floats
from fastlr._outputs import messages
from fastlr._solvers import batched
from fastlr.batch.result import ManyFits, Status, tally
from fastlr.exceptions import CollinearityWarning, ConvergenceWarning, SeparationWarning
from fastlr.inference import zeros
from fastlr.inference.coding import from_matrix
from fastlr.inference.sample import sample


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


def events(y: Any, design: Design) -> Floats:
    """1 for the rows that have the event, which is chosen as `logit` chooses it."""
    rows = sample(design, True, y, None, None, None, None)
    if (classes := rows.response.classes.size) > 2:
        raise ValueError(f"y has {classes} classes, but many fits take two. Fit one class against another.")
    return rows.data.y  # type: ignore[attr-defined]


def row_vectors(weights: Any, offset: Any, rows: int) -> tuple[Floats, Floats]:
    weights, offset = numbers.row_weights(weights, "weights", rows), numbers.row_offsets(offset, rows)
    # Copies, because a read-only array would be a new type to the kernels.
    return weights.copy() if weights.size else ABSENT, offset.copy() if offset.size else ABSENT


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
) -> batched.Fits:
    try:
        with messages.progress(verbose, "fit", blocks[-1].stop) as report:
            return batched.run(pose, blocks, intercept, reported, firth, report)
    except NotFiniteError:
        raise ValueError("The data is finite, but so large that its products overflow float64. Rescale it.") from None


def warn(many: ManyFits, notes: Sequence[str] = (), remedy: str = "firth='fallback'", stacklevel: int = 3) -> None:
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
        sentences += [f"Use {remedy} for finite estimates under separation."] * bool(remedy)
    elif any("are separated" in note for note in notes):
        category = SeparationWarning
    if sentences:
        warnings.warn(" ".join(sentences), category, stacklevel=stacklevel)
