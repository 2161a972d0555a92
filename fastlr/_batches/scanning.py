"""`scan`: the same covariates, and a fit for each further column."""

from typing import Any

import numpy as np

from fastlr._batches.columns import Columns
from fastlr._batches.formulas import Kept
from fastlr._batches.shared import Call, warn
from fastlr._data.local.design import Design
from fastlr._inputs import numbers
from fastlr._inputs.coding import Coding
from fastlr._inputs.predictors import Predictors
from fastlr._results import messages
from fastlr._results.many import ManyFits
from fastlr._results.messages import Finding
from fastlr._solvers import batched
from fastlr._solvers.scan import Covariates
from fastlr._statistics.profile import FirthFits
from fastlr.exceptions import CollinearityWarning, SeparationWarning


def fit_columns(G: Any, covariates: Any, call: Call) -> ManyFits:
    """The covariates are fitted once, and every column's fit starts from there."""
    numbers.require_in_memory(y := call.given.y, "y")
    source = Columns(G)
    found = Predictors(Design(np.empty((source.n, 0))), coding=Coding([], True))
    if covariates is not None and getattr(covariates, "shape", None) != (source.n, 0):
        found = call.predictors(covariates, "covariates")
    kept = call.kept or Kept(found.design.n)
    source.rows = kept.rows
    shapes = {"data" if call.kept else "covariates": (kept.total,), "y": getattr(y, "shape", None) or np.shape(y)}
    for name, shape in shapes.items():
        if shape and shape[0] != source.n:
            raise ValueError(f"G has {source.n} rows, but {name} has {shape[0]}. G needs a column for each fit.")
    if call.firth:  # its tests are found on request, when the covariates may have changed
        found = found._replace(design=Design(found.design.X.copy()))
    with messages.ExplainNotFinite(found.design, found.names):
        base = Covariates(call.problem(found).local, call.firth, call.errors.sampling)

    def make_block(which: range, fits: batched.Fits) -> batched.Block:
        return base.block(*source.read(which), fits)

    blocks, call.firth = base.blocks(source.count), base.correction
    many = call.run(make_block, blocks, base.reported, base.data.width + 1, source.labels, "column")
    many.coef, many.std_err, many.terms = many.coef[:, 0], many.std_err[:, 0], []
    if many.firth.any():
        column = source.keep(many.firth, blocks)
        many._firth_fits = FirthFits(lambda k: base.beside(column(k)), base.reported)
    warn(many, _findings(base, found))
    return many


def _findings(base: Covariates, found: Predictors) -> list[Finding]:
    """What is wrong with the covariates, and so with every fit."""
    findings: list[Finding] = []
    if base.dependent:
        remedy = "Every fit leaves such a covariate out."
        message = messages.collinearity(base.dependent, found.names, found.design.p, remedy, "The covariates are")
        findings.append((message, CollinearityWarning))
    if base.separated_rows:
        remedy = f"Those are covariates, so every fit leaves out the {base.separated_rows:,} rows concerned."
        findings.append((messages.separation(base.blamed, found.names, remedy), SeparationWarning))
    return findings
