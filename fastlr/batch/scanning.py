"""`scan`: the same covariates, and a fit for each further column."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastlr._data import NotFiniteError
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._inputs import numbers
from fastlr._kernels import Floats
from fastlr._results import messages
from fastlr._results.many import ManyFits
from fastlr._solvers import batched
from fastlr._solvers.scan import Covariates
from fastlr._statistics.many_profiles import FirthFits
from fastlr.batch import common
from fastlr.batch.columns import Columns
from fastlr.batch.errors import Errors


def scan(
    G: Any,
    y: Any,
    covariates: Any = None,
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
    weights, weight_type, offset, cov, groups, strata : optional
        As for `logit`. Every fit shares them.
    firth : bool or "fallback"
        Whether to use Firth's correction for all the fits, or only for those that need it.
    verbose : bool
        Whether to show a progress bar.
    """
    numbers.require_in_memory(y, "y")
    paired = {"G": G, "y": y, "covariates": covariates, "weights": weights, "offset": offset}
    options, named = common.read_options(paired, cov, weight_type, groups, strata, firth)
    correction, source = common.correction(firth), Columns(G)
    design, names = Design(np.empty((source.n, 0))), None
    if covariates is not None and getattr(covariates, "shape", None) != (source.n, 0):
        design, _, names = common.predictors(covariates, weights, "covariates")
    for name, shape in {"covariates": (design.n,), "y": np.shape(y)}.items():
        if shape and shape[0] != source.n:
            raise ValueError(f"G has {source.n} rows, but {name} has {shape[0]}. G needs a column for each fit.")
    (y, event), errors = common.events(y, design.n), Errors(options, weights, named, design.n)
    design = Design(design.X.copy()) if correction else design  # the profiles read it later
    data = LocalData(design, y, errors.weights, common.row_offsets(offset, design.n), intercept=True)
    if not data.totals.classes.all():
        raise ValueError("y has only one class with any weight. A fit needs rows of 2 classes.")
    try:
        base = Covariates(data, correction, errors.sampling)
    except NotFiniteError:
        messages.raise_not_finite(design, names)

    def pose(which: range, fits: batched.Fits) -> batched.Block:
        return base.block(*source.read(which), fits)

    blocks = base.blocks(source.count)
    fits = common.run(pose, blocks, base.reported, base.correction, verbose, True, errors.robust())
    fits, described = errors.completed(fits, base.data.width + 1)
    coef: Floats = fits.coef[:, 0]
    described["event"] = event.repeat(source.count)
    many = ManyFits(coef, fits.std_err[:, 0], *fits[2:], [], source.labels, "column", **described)
    if fits.firth.any():
        column = source.keep(fits.firth, blocks)
        many._firth_fits = FirthFits(lambda k: base.beside(column(k)), base.reported)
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
