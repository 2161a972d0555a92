"""Predictions for the rows of a design."""

from collections.abc import Iterator

import numpy as np

from fastlr._data import NotFiniteError
from fastlr._data.design import Design, Piece
from fastlr._kernels import Floats, predict
from fastlr._kernels.predict import LOG_PROBABILITIES, MARGINS, PROBABILITIES
from fastlr._lanes import STRIDE

__all__ = ["LOG_PROBABILITIES", "MARGINS", "PROBABILITIES", "predictions"]


def predictions(design: Design, coef: Floats, intercept: Floats, offset: Floats, kind: int) -> Floats:
    """A row for each row and a column for each class, except that two classes have one margin."""
    outputs = len(coef)
    out = np.empty((design.n, outputs if kind == MARGINS else max(outputs, 2)))
    work, scratch = design.pass_work(outputs), out.shape[1] * STRIDE

    def visit(pieces: Iterator[Piece]) -> None:
        for piece in pieces:
            team, rows = piece.team(work, 0, scratch // 4), piece.rows
            model = coef, intercept, offset[rows.start * outputs : rows.stop * outputs]
            space = np.empty((len(team[2]), out.shape[1], STRIDE))
            if not predict.predict(team, piece.X, piece.start, model, kind, space, out[rows]):
                raise NotFiniteError

    design.map_chunks(visit, work, shares=True)
    return out
