"""`logit_many`: one design, and a fit for each response."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastlr._data import NotFiniteError
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._inputs import columns, matrices, numbers
from fastlr._results import messages
from fastlr._results.many import ManyFits, Status
from fastlr._solvers import batched, plan
from fastlr._statistics.many_profiles import FirthFits
from fastlr.batch import common
from fastlr.batch.errors import Errors


def logit_many(
    X: Any,
    Y: Any,
    *,
    weights: ArrayLike | None = None,
    weight_type: str | None = None,
    offset: ArrayLike | None = None,
    cov: str | None = None,
    groups: Any = None,
    strata: ArrayLike | None = None,
    firth: bool | Literal["fallback"] = False,
    verbose: bool = False,
) -> ManyFits:
    """Fit `logit(X, y)` for each column `y` of `Y`.

    Parameters
    ----------
    X : array, sparse matrix or data frame
        The predictors, without a column of ones, as for `logit`.
    Y : array, sparse matrix or data frame, of shape (rows, fits)
        Each column holds two labels, of which the later is the event.
    weights, weight_type, offset, cov, groups, strata : optional
        As for `logit`. Every fit shares them.
    firth : bool or "fallback"
        Whether to use Firth's correction for all the fits, or only for those that need it.
    verbose : bool
        Whether to show a progress bar.
    """
    paired = {"X": X, "Y": Y, "weights": weights, "offset": offset}
    options, named = common.read_options(paired, cov, weight_type, groups, strata, firth)
    correction, (design, terms, names) = common.correction(firth), common.predictors(X, weights)
    events, labels, event = _events(Y, design.n)
    errors, offset = Errors(options, weights, named, design.n), common.row_offsets(offset, design.n)
    weights = errors.weights
    width = design.p + 1
    reported = batched.intercept_first(width)
    try:
        shared = batched.Whitened(design, weights, True) if plan.compiles_batch(design.n, width) else None
    except NotFiniteError:
        messages.raise_not_finite(design, names)

    def pose(which: range, fits: batched.Fits) -> batched.Block:
        responses, batch = events[which.start : which.stop].astype(np.float64, order="C"), None
        if shared and shared.dependent:
            batched.set_known_outcome(
                Status.COLLINEAR, responses, weights if weights.size else np.ones(design.n), width, fits
            )
        elif shared:
            batch = shared.batch(responses, weights[None], offset, batched.NONE, reported)
        return batched.Block(batch, lambda k: LocalData(design, responses[k], weights, offset, intercept=True))

    notes = []
    if shared and shared.dependent:
        correction = False
        notes.append(messages.collinearity(shared.dependent, names, design.p, "Drop such a term, or a partner."))
    blocks = plan.even_blocks(len(events), design.n, width)
    fits, described = errors.completed(
        common.run(pose, blocks, reported, correction, verbose, True, errors.robust()), width
    )
    many = ManyFits(*fits, terms, labels, "response", event=event, **described)
    if fits.firth.any():
        own = Design(design.X.copy())
        many._firth_fits = FirthFits(
            lambda k: LocalData(own, events[k].astype(np.float64), weights, offset, intercept=True), reported
        )
    common.warn(many, notes)
    return many


def _events(Y: Any, rows: int) -> tuple[NDArray[np.bool_], NDArray[Any], NDArray[Any]]:
    """Where each response has its event, with shape (fits, rows), the responses' names, and their events' labels."""
    numbers.require_in_memory(Y, "Y")
    Y = Y.to_frame() if hasattr(Y, "to_frame") else Y
    names, frame = matrices.column_names(Y), columns.Frame(Y) if hasattr(Y, "columns") else None
    if frame is None or frame.is_numeric():
        numbers.require_unmasked(Y, "Y")
        Y = Y if frame is None and not numbers.is_sparse(Y) else matrices.design(Y, "Y").X
        Y = Y.toarray() if numbers.is_sparse(Y) else np.asarray(Y)
        Y, frame = Y[:, None] if Y.ndim == 1 else Y, None
    if len(Y.shape) != 2 or Y.shape[0] != rows or not Y.shape[1]:
        raise ValueError(
            f"Y has shape {Y.shape}, but needs {rows} rows, one for each of X's, and a column for each fit."
        )
    labels = np.arange(Y.shape[1]) if names is None else np.fromiter(names, object)
    events, others = np.zeros(Y.shape, bool), np.arange(Y.shape[1])
    event = np.full(Y.shape[1], True if frame is None and Y.dtype.kind == "b" else 1, object)
    if frame is None and Y.dtype.kind in "biuf":
        events = Y == 1
        plain = events | (Y == 0)
        others = others[:0] if plain.all() else np.flatnonzero(~plain.all(axis=0))
    for j in others.tolist():
        name = f"Column {labels[j : j + 1].tolist()[0]!r} of Y"
        found = columns.categories(Y[:, j] if frame is None else frame[frame.names[j]], name)
        if (missing := found.codes < 0).any():
            raise ValueError(f"{name} has a missing value (NaN) at row {missing.argmax()}. Drop that row.")
        levels, codes = found.among(columns.ALL)
        if len(levels) > 2 or any(isinstance(level, float) for level in levels):
            shown = messages.listed([repr(level) for level in levels])
            raise ValueError(f"{name} holds {shown}, but must hold two class labels, such as 0 and 1.")
        events[:, j], event[j] = codes == 1, levels[-1]
    return events.T, labels, event
