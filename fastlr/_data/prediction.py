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

    def visit(pieces: Iterator[Piece]) -> None:
        work = np.empty((out.shape[1], STRIDE))
        for X, start, rows in pieces:
            own_offset = offset[rows.start * outputs : rows.stop * outputs]
            if not predict.predict(X, start, coef, intercept, own_offset, kind, work, out[rows]):
                raise NotFiniteError

    design.map_chunks(visit, design.work * outputs)
    return out
