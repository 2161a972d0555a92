"""The centred data that a solver reads, on a copy of X in a faster form where the plan finds that worth it."""

import copy

import numpy as np

from fastlr._data import Data
from fastlr._data.local.compact import OneCallData
from fastlr._data.local.compress import compressed
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._solvers import plan


def centred_for(passes: int, data: Data, may_compress: bool = False) -> Data:
    """`data.centred()`, for a solver that will take about so many passes."""
    if not isinstance(data, LocalData) or data.shift is not None or data.family.newton_only:
        return data.centred()
    if may_compress and plan.tries_sparse_copy(data):
        data = compressed(data, plan.SPARSE_COPY_SHARE)
    if not plan.copies_dense(data, passes):
        return data.centred()
    design = data.design
    if data.n_rows * data.n_columns <= plan.FEW_ELEMENTS or design.matrix is not design.X:
        X = design.X.toarray(order="F") if design.sparse else design.X
        data = data.on(Design(np.asfortranarray(X, np.float64)))
    return with_short_passes(data.centred())


def with_rough_hessians(data: Data) -> Data:
    """The same data with Hessians from float32 products, where those are faster. Its gradients are as exact as ever."""
    if not (isinstance(data, LocalData) and plan.has_rough_hessians(data)):
        return data
    (design := copy.copy(data.design)).gram_type = np.float32
    return data.on(design, data.shift)


def with_short_passes(data: Data) -> Data:
    """The same data with less Python in each pass, if it is dense and small enough for that to show."""
    if isinstance(data, LocalData) and isinstance(data.design.matrix, np.ndarray) and plan.passes_in_one_call(data):
        return OneCallData(data)
    return data
