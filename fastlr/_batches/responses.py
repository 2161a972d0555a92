"""`logit_many`: one design, and a fit for each response."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._batches.formulas import Kept
from fastlr._batches.shared import Call, warn
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._inputs import columns, matrices, numbers
from fastlr._inputs.errors import quoted
from fastlr._inputs.labels import Encoded
from fastlr._kernels import Floats
from fastlr._results import messages
from fastlr._results.many import ManyFits, Status
from fastlr._solvers import batched, plan
from fastlr._statistics.profile import FirthFits
from fastlr.exceptions import CollinearityWarning


def fit_responses(X: Any, Y: Any, call: Call) -> ManyFits:
    """The columns of X are made orthogonal once, for all the fits."""
    found = call.predictors(X)
    design, names, width = found.design, found.names, found.design.p + 1
    events, labels, event = _events(Y, call.kept or Kept(design.n))
    problem = call.problem(found, Encoded(np.arange(2), np.full(design.n, 0.5)))  # each fit will bring its own y
    weights, offset = problem.local.weights.copy(), problem.local.offset.copy()  # the kernels need writable ones
    reported, whitened, findings = batched.intercept_first(width), None, []
    if plan.compiles_batch(design.n, width):
        with messages.ExplainNotFinite(design, names):
            whitened = batched.Whitened(design, weights, True)
        if whitened.dependent:
            message = messages.collinearity(whitened.dependent, names, design.p, "Drop such a term, or a partner.")
            findings, call.firth = [(message, CollinearityWarning)], False

    def with_response(X: Design, y: Floats) -> LocalData:
        return LocalData(X, y, weights, offset, intercept=True)

    def make_block(which: range, fits: batched.Fits) -> batched.Block:
        responses, batch = events[which.start : which.stop].astype(np.float64, order="C"), None
        if whitened and whitened.dependent:
            row_weights = weights if weights.size else np.ones(design.n)
            batched.set_known_outcome(Status.COLLINEAR, responses, row_weights, width, fits)
        elif whitened:
            batch = whitened.batch(responses, weights[None], offset, batched.NONE, reported)
        return batched.Block(batch, lambda k: with_response(design, responses[k]))

    many = call.run(make_block, plan.even_blocks(len(events), design.n, width), reported, width, labels, "response")
    many.event = event
    if many.firth.any():
        own = Design(design.X.copy())  # Firth's tests are found on request, when X may have changed
        many._firth_fits = FirthFits(lambda k: with_response(own, events[k].astype(np.float64)), reported)
    warn(many, findings)
    return many


def _events(Y: Any, kept: Kept) -> tuple[NDArray[np.bool_], NDArray[Any], NDArray[Any]]:
    """Where each response has its event, with shape (fits, rows), the responses' names, and their events' labels."""
    numbers.require_in_memory(Y, "Y")
    Y = Y.to_frame() if hasattr(Y, "to_frame") else Y
    names, frame = matrices.column_names(Y), columns.Frame(Y) if hasattr(Y, "columns") else None
    if frame is None or frame.is_numeric():
        Y = Y if frame is None and not numbers.is_sparse(Y) else matrices.design(Y, "Y").X
        Y = Y.toarray() if numbers.is_sparse(Y) else numbers.as_array(Y, "Y")
        Y, frame = Y[:, None] if Y.ndim == 1 else Y, None
    if len(Y.shape) != 2 or Y.shape[0] != kept.total or not Y.shape[1]:
        raise ValueError(
            f"Y has shape {Y.shape}, but needs {kept.total} rows, one for each of X's, and a column for each fit."
        )
    labels = np.arange(Y.shape[1]) if names is None else np.fromiter(names, object)
    Y = Y[kept.rows] if frame is None and kept.rows is not None else Y
    events, others = np.zeros((len(Y if kept.rows is None else kept.rows), Y.shape[1]), bool), np.arange(Y.shape[1])
    event = np.full(Y.shape[1], True if frame is None and Y.dtype.kind == "b" else 1, object)
    if frame is None and Y.dtype.kind in "biuf":  # columns of 0 and 1 are read all at once, and the others one by one
        events = Y == 1
        plain = events | (Y == 0)
        others = others[:0] if plain.all() else np.flatnonzero(~plain.all(axis=0))
    for j in others.tolist():
        name = f"Column {labels[j : j + 1].tolist()[0]!r} of Y"
        found = columns.categories(Y[:, j] if frame is None else kept.of(frame[frame.names[j]], name), name)
        if (missing := columns.missing(found)).any():
            raise ValueError(f"{name} has a missing value (NaN) at row {kept.row(missing.argmax())}. Drop that row.")
        levels, codes = found.among(columns.ALL)
        if len(levels) > 2 or any(isinstance(level, float) for level in levels):
            raise ValueError(f"{name} holds {quoted(levels)}, but must hold two class labels, such as 0 and 1.")
        events[:, j], event[j] = codes == 1, levels[-1]
    return events.T, labels, event
