"""Predictions for the rows of a design. They raise `NotFiniteError` for a margin that is not finite."""

from collections.abc import Callable, Iterator

import numpy as np

from fastlr._data import NotFiniteError
from fastlr._data.local.design import Design, Piece
from fastlr._data.local.forms import SparseColumns
from fastlr._kernels import Floats, Vectors, predict
from fastlr._kernels.predict import LIKELIEST, LOG_PROBABILITIES, MARGINS, PROBABILITIES
from fastlr._machine.board import PARTS
from fastlr._machine.lanes import STRIDE
from fastlr._models.families import BINARY, Family

__all__ = ["LIKELIEST", "LOG_PROBABILITIES", "MARGINS", "PROBABILITIES", "predictions"]


def predictions(family: Family, design: Design, coef: Floats, intercept: Floats, offset: Floats, kind: int) -> Floats:
    """A row for each row of the design, with its margins, its likeliest class, or every class's probability.

    `coef` has shape `(outputs, columns)`. For several models it has a leading axis, and so has the result.
    """
    columns = 1 if kind == LIKELIEST else family.outputs if kind == MARGINS else family.classes
    if coef.ndim == 2:
        kernel, filled = family.predictor(out := np.empty((design.n, columns)))
        _fill(kernel, design, (coef, intercept, offset), kind, filled)
        return out
    out = np.empty((len(coef), design.n, columns))
    if family == BINARY:  # one kernel serves all the models in one read of X
        kernel = predict.binary if len(coef) == 1 else predict.several
        _fill(kernel, design, (coef[:, 0], intercept[:, 0], offset), kind, out)
    else:
        for k in range(len(coef)):
            kernel, filled = family.predictor(out[k])
            _fill(kernel, design, (coef[k], intercept[k], offset), kind, filled)
    return out


def _fill(kernel: Callable[..., bool], design: Design, model: Vectors, kind: int, out: Floats) -> None:
    coef, count = model[0], len(model[0])
    if isinstance(design, SparseColumns) and count < 4:  # so few products take less than turning it into rows would
        design, coef = Design(design.margins(coef).T), np.eye(count)
    design = design if count == 1 else design.by_rows()
    work = design.work if count == 1 else design.pass_work(count)
    model = coef[0] if count == 1 else design.laid_out(coef), model[1], model[2]

    def visit(pieces: "Iterator[Piece]") -> None:  # quoted, or each call for one row would build the type
        for piece in pieces:
            team, rows = piece.team(work, 0, count * STRIDE // 4), piece.rows
            space = np.empty((len(team[PARTS]), count, STRIDE))
            if not kernel(team, piece.X, (piece.start, rows.start, rows.stop - rows.start), model, kind, space, out):
                raise NotFiniteError

    design.map_chunks(visit, work, shares=True)
