"""`precompile`, which calls every kernel on a few rows, with every type of argument that can reach it."""

import itertools
import os
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

import fastlr
from fastlr._data import Curvature
from fastlr._data.local.coded import CodedColumns
from fastlr._data.local.compress import compressed
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._data.local.forms import FrameColumns
from fastlr._data.local.gradients import gradients
from fastlr._data.local.one_hot import as_categories
from fastlr._data.local.prediction import MARGINS, predictions
from fastlr._data.local.rough import RoughData
from fastlr._inputs import matrices, numbers
from fastlr._kernels import ABSENT, Floats
from fastlr._machine import board
from fastlr._models.families import BINARY, family_for
from fastlr._results import messages
from fastlr._solvers import plan
from fastlr._solvers.copies import centred_for
from fastlr._solvers.objective import ROUGH, Objective
from fastlr._solvers.truncated.route import TruncatedNewton
from fastlr._solvers.truncated.two_classes import TwoClasses

_MOST_PROCESSES = 4  # each takes some hundreds of MB
_ROWS = 240
_RANDOM = np.random.default_rng(0)
X = _RANDOM.standard_normal((_ROWS, 3))
y = (X[:, 0] > _RANDOM.logistic(size=_ROWS)).astype(np.float64)
classes, groups = np.arange(_ROWS) % 3, np.arange(_ROWS) % 8
wide = X[:, :1] * (_RANDOM.random((_ROWS, 400)) < 0.008)  # sparse enough for its own Gram kernel

Form = Callable[[Floats], Any]
Step = Callable[[], object]


def precompile(*kinds: str, verbose: bool = True) -> None:
    """Fill the compile cache on disk, so that no later call compiles, in this process or another.

    Do it once for each installation and kind of processor: in an image build, for example. Set `NUMBA_CACHE_DIR` to
    choose the folder. It runs a process for each thread, up to four.

    Parameters
    ----------
    *kinds : str
        The kinds of call to compile, or none for all. `"predict"` is every model's predictions. `"fit"` is the
        estimators and paths, `"logit"` is inference, `"many"` is the many-fits calls, and `"kernels"` is `log_loss`
        and its like.
    verbose : bool
        Whether to show a progress bar.
    """
    for kind in kinds:
        numbers.choice(kind, "Each kind", tuple(_KINDS))
    steps = _steps(kinds)
    with messages.progress(verbose, "step", len(steps)) as report, _helpers(kinds):
        _take(steps, report)


def _steps(kinds: Sequence[str]) -> list[Step]:
    """Those for one form of X come together, since a process can reuse much of its work on that form."""
    steps = dict.fromkeys(step for kind in kinds or _KINDS for step in _KINDS[kind])
    return sorted(steps, key=lambda step: _FORMS.index(step.args[0]) if isinstance(step, partial) else 0)


def _take(steps: Sequence[Step], report: Callable[[int], object] = lambda _: None) -> None:
    with warnings.catch_warnings(action="ignore"):
        for step in steps:
            step()
            report(1)


@contextmanager
def _helpers(kinds: Sequence[str]) -> Iterator[None]:
    """Numba compiles on one thread, so other processes take the steps from the end, and fill the cache meanwhile.

    The caller still takes every step, and so loses nothing if they cannot start, or fail, or cannot write. Unlike those
    of `multiprocessing`, these processes need no main guard, and a daemon may start them.
    """
    count = 0 if hasattr(sys, "frozen") else min(fastlr.get_num_threads(), _MOST_PROCESSES) - 1
    path = os.pathsep.join(map(str, sys.path))
    with ExitStack() as stack:
        for k in range(count):
            code = f"from fastlr.compilation import _steps, _take; _take(_steps({kinds!r})[{-1 - k}::{-count}])"
            command, quiet = [sys.executable or "", "-P", "-c", code], subprocess.DEVNULL
            with suppress(OSError):
                helper = subprocess.Popen(
                    command, env=os.environ | {"PYTHONPATH": path}, stdin=quiet, stdout=quiet, stderr=quiet
                )
                stack.callback(stack.enter_context(helper).kill)
        yield


# The forms of X that kernels read in place. All others are converted to one of these.


def _csr(values: Floats, dtype: Any = np.float64, index: Any = np.int32) -> Any:
    matrix = sparse.csr_array(values.astype(dtype))
    matrix.indices, matrix.indptr = matrix.indices.astype(index), matrix.indptr.astype(index)
    return matrix


def _design(values: Floats, form: Form | None) -> Design:
    return FrameColumns(list(values.T)) if form is None else matrices.design(form(values))


_FLOATS, _INDICES = (np.float64, np.float32), (np.int32, np.int64)
_DENSE = [partial(np.asarray, dtype=dtype, order=order) for dtype in _FLOATS for order in "CF"]
_SPARSE = [partial(_csr, dtype=dtype, index=index) for dtype in _FLOATS for index in _INDICES]
_MATRICES: list[Form] = [*_DENSE, *_SPARSE]
_FORMS = [*_MATRICES, None]  # None is a long frame


# The kernels that read the user's X, and so are compiled for each form of it.


def _predictions(form: Form | None) -> None:
    for design in (_design(X, form), _design(wide, form)):
        for family, models in ((BINARY, ()), (BINARY, (2,)), (family_for(3), ())):
            coef = np.zeros((*models, family.outputs, design.p))
            predictions(family, design, coef, np.zeros(coef.shape[:-1]), ABSENT, MARGINS)
    if design.sparse:
        predictions(BINARY, matrices.design(design.X.T), np.zeros((1, _ROWS)), np.zeros(1), ABSENT, MARGINS)


def _passes(form: Form | None) -> None:
    for design, family in itertools.product((_design(X, form), _design(wide, form)), map(family_for, (2, 3))):
        for shift in [None] if form in _SPARSE[1:] else [None, np.zeros(design.p)]:  # as `centring` leaves them
            data = LocalData(design, y, family=family, intercept=True, shift=shift)
            theta = np.zeros((family.outputs, data.width))
            for curvature in (Curvature.MOMENTS, Curvature.BLOCKS):
                data.evaluate(theta, curvature=curvature)
            data.evaluate(theta, theta)
            data.magnitudes()
            if family == BINARY:
                TwoClasses(Objective(data, np.ones(data.width)), data).product(theta[0])
            data.term_sums(theta, theta)
            gradients(data, data.subset(np.arange(2)), np.array([0, 1, design.p]), [theta[:, :3].copy()])


def _copies(form: Form) -> None:
    for rows in (np.arange(_ROWS), np.arange(50_000) % _ROWS):
        centred_for(100, LocalData(_design(X[rows], form), y[rows])).evaluate(np.zeros((1, 3)))
    if form in _DENSE:
        RoughData(LocalData(_design(wide, form), y)).anchor(zeros := np.zeros((1, 400)), 0.0, zeros)
        compressed(LocalData(_design(tall := np.zeros((2**20, 2)), form), tall[:, 0]), 1)


def _one_hot(form: Form) -> None:
    data = as_categories(LocalData(_design(_coded().X.toarray(), form), y))
    TruncatedNewton(Objective(data, ridge := np.ones(data.width))).minimise(ridge, 0 * ridge[None], ROUGH)


def _losses(form: Form) -> None:
    for rows in (np.arange(_ROWS), np.arange(50_000) % _ROWS):  # few, and enough to share between threads
        given = np.zeros(3), form(X[rows]), y[rows]
        fastlr.hessian(*given)
        fastlr.loss_and_gradient(*given)
        fastlr.gradient_descent(*given, 1, 0.1)


# The kernels that read only fastlr's own copies. For a new one, add a call that reaches it.


def _coded() -> Design:
    return CodedColumns([groups, groups // 2], [8, 4]).by_rows()


def _basics() -> None:
    board.serve((idle := np.zeros(board.CALLS + 1, np.int64)).ctypes.data, idle.size)  # this returns at once
    _coded()


def _sigmoids() -> None:
    for size, dtype in itertools.product((1, 100_000), _FLOATS):
        fastlr.sigmoid(np.zeros(size, dtype))


def _descent() -> None:
    fastlr.gradient_descent(np.zeros(9), np.tile(X, (2500, 3)) + np.arange(9), np.tile(y, 2500), 1, 0.01)
    fastlr.gradient_descent(np.zeros(400), wide, y, 1)


def _estimators() -> None:
    fastlr.LogisticRegression().fit(np.tile(X, (500, 3)) + np.arange(9), np.tile(y, 500))
    fastlr.logistic_path(X, y, Cs=5)
    with plan.without(plan.Route.COMPILED, plan.Route.LBFGS):
        for values, C in itertools.product((X, _csr(wide), _csr(wide, index=np.int64)), (1, 1e9)):
            fastlr.LogisticRegression(C, max_iter=30).fit(values, classes)
    many = sparse.random_array((2000, 6000), density=0.002, format="csr", rng=0)  # too many for a Gram matrix
    for ratio, steps in ((0, 1000), (0, 30), (1, 30)):  # only with many steps does a ridge fit try the dual
        fastlr.LogisticRegression(1e3, l1_ratio=ratio, max_iter=steps).fit(many, np.arange(2000) % 2)


def _logit() -> None:
    fastlr.logit(X, y, cov="cluster", groups=groups).summary()
    fastlr.logit(X, y, cov="HC3").influence()
    fastlr.logit(X, y, firth=True).conf_int(method="profile")
    fastlr.logit(np.tile(X, (3000, 1)), np.tile(y, 3000), firth=True)


def _other_families() -> None:
    for offset, form in ((None, X), (y, np.asfortranarray(X))):  # an offset rules out the route for small data
        fastlr.ordinal_logit(X, classes, offset=offset)
        fastlr.conditional_logit(form, y, groups=groups)


def _effects() -> None:
    rows = np.arange(20 * _ROWS)
    chain = [rows // 8, (rows + 4) // 8]  # barely connected, which calls for a sparse factor
    fastlr.logit(X, y, fixed_effects=[np.arange(_ROWS) // 4, classes], cov="HC3")
    fastlr.logit(X, y, random_effects=groups)
    fastlr.logit(X[rows % _ROWS], y[rows % _ROWS], random_effects=chain)
    fastlr.logit(np.c_[X, groups], y, fixed_effects=[np.arange(_ROWS) // 48 * 8 + groups])


def _many() -> None:
    fastlr.logit_by(X, y, groups, firth=True)
    fastlr.logit_many(X, y[:, None])
    fastlr.scan(X, y)
    for index in _INDICES:
        fastlr.scan(_csr(X, index=index), y)


def _for_each(step: Callable[[Any], None], forms: Sequence[Form | None]) -> list[Step]:
    return [partial(step, form) for form in forms]


_ANY_FIT: list[Step] = [
    *_for_each(_predictions, _FORMS),
    *_for_each(_passes, _FORMS),
    *_for_each(_copies, _MATRICES),
    *_for_each(_one_hot, _SPARSE),
    _estimators,
    _basics,
    _sigmoids,
]
_KINDS: dict[str, list[Step]] = {
    "predict": [*_for_each(_predictions, _FORMS), _basics],
    "fit": _ANY_FIT,
    "logit": [_logit, _other_families, _effects, *_ANY_FIT],
    "many": [_many, _logit, *_ANY_FIT],
    "kernels": [*_for_each(_losses, _MATRICES), _descent, *_ANY_FIT],
}
