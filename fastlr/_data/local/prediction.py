"""Predictions for the rows of a design. They raise `NotFiniteError` for a margin that is not finite."""

from collections.abc import Callable, Iterator

import numpy as np

from fastlr._data import NotFiniteError
from fastlr._data.local.design import Design, Piece
from fastlr._data.local.forms import SparseColumns
from fastlr._kernels import Floats, Vectors, predict
from fastlr._kernels.predict import LIKELIEST, LOG_PROBABILITIES, MARGINS, PROBABILITIES
from fastlr._machine.lanes import STRIDE
from fastlr._models.families import Family

__all__ = ["LIKELIEST", "LOG_PROBABILITIES", "MARGINS", "PROBABILITIES", "binary_predictions", "predictions"]


def predictions(family: Family, design: Design, coef: Floats, intercept: Floats, offset: Floats, kind: int) -> Floats:
    """A row for each row and a column for each class, but just one for the likeliest or for two classes' margin."""
    kernel, out = family.predictor(design.n, kind)
    return _fill(kernel, design, (coef, intercept, offset), kind, out).reshape(design.n, -1)


def binary_predictions(
    design: Design, coefs: Floats, intercepts: Floats, offset: Floats, kind: int, columns: int
) -> Floats:
    """For a model in each row of `coefs`, from one read of X: shape (models, rows, columns). One is the event's."""
    return _fill(predict.binary, design, (coefs, intercepts, offset), kind, np.empty((len(coefs), design.n, columns)))


def _fill(kernel: Callable[..., bool], design: Design, model: Vectors, kind: int, out: Floats) -> Floats:
    coef, count = model[0], len(model[0])
    if isinstance(design, SparseColumns) and count < 4:  # so few products take less than turning it into rows would
        design, coef = Design(design.margins(coef).T), np.eye(count)
    design = design if count == 1 else design.by_rows()
    work = design.work if count == 1 else design.pass_work(count)
    model = coef[0] if count == 1 else design.laid_out(coef), model[1], model[2]

    def visit(pieces: "Iterator[Piece]") -> None:  # quoted, or each call for one row would build the type
        for piece in pieces:
            team, rows = piece.team(work, 0, count * STRIDE // 4), piece.rows
            space = np.empty((len(team[2]), count, STRIDE))
            if not kernel(team, piece.X, (piece.start, rows.start, rows.stop - rows.start), model, kind, space, out):
                raise NotFiniteError

    design.map_chunks(visit, work, shares=True)
    return out
