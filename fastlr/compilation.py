"""`precompile`, which calls every kernel on a few rows, with every type of argument that can reach it."""

import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

import fastlr
from fastlr._batches.columns import READ_IN_PLACE
from fastlr._data import Curvature
from fastlr._data.local.compress import compressed
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._data.local.forms import FrameColumns
from fastlr._data.local.gradients import gradients
from fastlr._data.local.prediction import MARGINS, predictions
from fastlr._inputs import matrices
from fastlr._kernels import ABSENT, Floats
from fastlr._models.families import BINARY, family_for
from fastlr._solvers import plan
from fastlr._solvers.copies import centred_for
from fastlr._solvers.objective import Objective
from fastlr._solvers.truncated.two_classes import TwoClasses

_ROWS = 240


def precompile() -> None:
    """Fill the compile cache on disk, so that no later call compiles, in this process or another.

    It takes a minute or two, once for each installation and kind of processor: in an image build, for example. Set
    `NUMBA_CACHE_DIR` to choose the folder.
    """
    random = np.random.default_rng(0)
    X = random.standard_normal((_ROWS, 3))
    y = (X[:, 0] > random.logistic(size=_ROWS)).astype(np.float64)
    wide = X[:, :1] * (random.random((_ROWS, 400)) < 0.008)  # sparse enough for its own Gram kernel
    with warnings.catch_warnings(action="ignore"):
        _fixed_types(X, y, wide)
        for form in _forms(X):
            _direct(form, y)
        for form in itertools.chain(_forms(X), _forms(wide)):
            _readers(matrices.design(form), y)
        _readers(FrameColumns(list(X.T)), y)
        for dtype in READ_IN_PLACE:
            for G in _as_csr(np.abs(X), dtype):
                fastlr.scan(G, y)


def _forms(X: Floats) -> Iterator[Any]:
    """Yield X in each form that the kernels read in place. All others are converted to one of these."""
    for dtype in (np.float64, np.float32):
        yield from (np.asarray(X, dtype, order) for order in ("C", "F"))
        yield from _as_csr(X, dtype)


def _as_csr(X: Floats, dtype: Any) -> Iterator[Any]:
    for index in (np.int32, np.int64):
        matrix = sparse.csr_array(X.astype(dtype))
        matrix.indices, matrix.indptr = matrix.indices.astype(index), matrix.indptr.astype(index)
        yield matrix


def _direct(X: Any, y: Floats) -> None:
    """Compile the kernels that answer a whole call, both for few rows and for enough to share between threads."""
    for rows in (np.arange(_ROWS), np.arange(50_000) % _ROWS):
        some, theta = matrices.design(X).rows(rows), np.zeros(X.shape[1])
        fastlr.hessian(theta, some.X, y[rows])
        fastlr.loss_and_gradient(theta, some.X, y[rows])
        fastlr.gradient_descent(theta, some.X, y[rows], 1, 0.1)
        centred_for(100, LocalData(some, y[rows])).evaluate(theta[None])
    if not some.sparse:
        tall = np.zeros((2**20, 2), X.dtype, "F" if np.isfortran(X) else "C")
        compressed(LocalData(Design(tall), tall[:, 0]), 1)


def _readers(design: Design, y: Floats) -> None:
    """Compile the kernels that make passes over the user's X."""
    theta = np.zeros(design.p)
    predictions(BINARY, design, np.zeros((2, 1, design.p)), np.zeros((2, 1)), ABSENT, MARGINS)
    for shift, family in itertools.product((None, theta), map(family_for, (2, 3))):
        outputs = family.outputs
        data = LocalData(design, y, family=family, intercept=True, shift=shift)
        for curvature in (Curvature.MOMENTS, Curvature.BLOCKS):
            data.evaluate(np.zeros((outputs, data.width)), curvature=curvature)
        data.evaluate(*np.zeros((2, outputs, data.width)))
        data.magnitudes()
        if family == BINARY:
            TwoClasses(Objective(data, np.ones(data.width)), data).product(np.zeros(data.width))
        data.term_sums(*np.zeros((2, outputs, data.width)))
        predictions(family, design, np.zeros((outputs, design.p)), np.zeros(outputs), ABSENT, MARGINS)
        gradients(data, data.subset(np.arange(2)), np.array([0, 1, design.p]), [np.zeros((outputs, 3))])


def _fixed_types(X: Floats, y: Floats, wide: Floats) -> None:
    """Compile the kernels that read only fastlr's own copies, whose types do not depend on the user's."""
    for size, dtype in itertools.product((1, 100_000), (np.float64, np.float32)):
        fastlr.sigmoid(np.zeros(size, dtype))
    tall, labels, groups = np.tile(X, (500, 3)) + np.arange(9), np.tile(y, 500), np.arange(_ROWS) % 8
    fastlr.LogisticRegression().fit(tall, labels)
    fastlr.gradient_descent(np.zeros(9), np.tile(tall, (5, 1)), np.tile(labels, 5), 1, 0.01)
    fastlr.gradient_descent(np.zeros(400), wide, y, 1)
    fastlr.logit(X, y, cov="cluster", groups=groups).summary()
    fastlr.logit(X, y, firth=True).conf_int(method="profile")
    fastlr.logit(np.tile(X, (3000, 1)), np.tile(y, 3000), firth=True)
    fastlr.logit_by(X, y, groups, firth=True)
    fastlr.logit_many(X, y[:, None])
    fastlr.scan(X, y)
    fastlr.logistic_path(X, y, Cs=5)
    with plan.without(plan.Route.COMPILED, plan.Route.LBFGS):
        for form, C in itertools.product((X, *_as_csr(wide, np.float64)), (1, 1e9)):
            fastlr.LogisticRegression(C, max_iter=30).fit(form, np.arange(_ROWS) % 3)
    # More active columns than a Gram matrix suits.
    many = sparse.random_array((2000, 6000), density=0.002, format="csr", rng=0)
    for ratio in (0, 1):
        fastlr.LogisticRegression(1e3, l1_ratio=ratio, max_iter=30).fit(many, np.arange(2000) % 2)
