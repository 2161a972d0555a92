"""`scan`: the same covariates, and a fit for each further column."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastlr._data import NotFiniteError
from fastlr._data.design import Design
from fastlr._data.local import LocalData
from fastlr._inputs import numbers, pairing
from fastlr._kernels import Floats
from fastlr._outputs import messages
from fastlr._solvers import batched
from fastlr._solvers.scan import Covariates
from fastlr.batch import common
from fastlr.batch.columns import Columns
from fastlr.batch.result import ManyFits


def scan(
    G: Any,
    y: Any,
    covariates: Any = None,
    *,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    firth: bool | Literal["fallback"] = False,
    verbose: bool = False,
) -> ManyFits:
    """Fit `y` on the covariates and one column of `G`, for each column, and report that column's coefficient.

    Parameters
    ----------
    G : array, sparse matrix or data frame, of shape (rows, fits)
        Of any real type and either order, and memory-mapped if need be: it is read in blocks. A NaN drops its row
        from that column's fit alone.
    y : array
        Two labels, of which the later is the event.
    covariates : array, sparse matrix or data frame, optional
        In every fit, along with an intercept. They are coded as `logit` codes X. As there, one that is collinear is
        left out, and so are rows whose labels they predict perfectly.
    weights, offset : array, optional
        Frequency weights, and an addition to the log-odds.
    firth : bool or "fallback"
        Whether to use Firth's correction for all the fits, or only for those that need it.
    verbose : bool
        Whether to show a progress bar.
    """
    numbers.require_in_memory(y, "y")
    pairing.require_same_order({"G": G, "y": y, "covariates": covariates, "weights": weights, "offset": offset})
    correction, source = common.correction(firth), Columns(G)
    design, names = Design(np.empty((source.n, 0))), None
    if covariates is not None and getattr(covariates, "shape", None) != (source.n, 0):
        design, _, names = common.predictors(covariates, weights, "covariates")
    for name, shape in {"covariates": (design.n,), "y": np.shape(y)}.items():
        if shape and shape[0] != source.n:
            raise ValueError(f"G has {source.n} rows, but {name} has {shape[0]}. G needs a column for each fit.")
    data = LocalData(design, common.events(y, design), *common.row_vectors(weights, offset, design.n), intercept=True)
    if not data.totals.classes.all():
        raise ValueError("y has only one class with any weight. A fit needs rows of 2 classes.")
    try:
        base = Covariates(data, correction)
    except NotFiniteError:
        messages.raise_not_finite(design, names)

    def pose(which: range, fits: batched.Fits) -> batched.Block:
        return base.block(*source.read(which), fits)

    fits = common.run(pose, base.blocks(source.count), base.reported, base.correction, verbose)
    coef: Floats = fits.coef[:, 0]
    many = ManyFits(coef, fits.std_err[:, 0], *fits[2:], [], source.labels, "column")
    common.warn(many, _notes(base, names, design.p))
    return many


def _notes(base: Covariates, names: messages.Names, p: int) -> list[str]:
    notes = []
    if base.dependent:
        message = messages.collinearity(base.dependent, names, p, "Every fit leaves such a covariate out.")
        notes.append(message.replace("X is", "The covariates are", 1))
    if base.separated_rows:
        remedy = f"Those are covariates, so every fit leaves out the {base.separated_rows:,} rows concerned."
        notes.append(messages.separation(base.blamed, names, remedy))
    return notes
