"""Many unpenalised fits. The compiled iterations settle nearly all, and the general solvers take the rest."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from fastlr._data import Data, Indices, NotFiniteError, stacked_triangle
from fastlr._data.local.design import Design
from fastlr._kernels import Floats, aligned
from fastlr._kernels.centring import centre
from fastlr._kernels.small import batched, newton
from fastlr._kernels.small import firth as firth_kernel
from fastlr._kernels.small.batched import ONE_CLASS, TOO_FEW_ROWS, Batch, Fits
from fastlr._kernels.small.newton import COLLINEAR, CONVERGED, SEPARATED, UNDECIDED
from fastlr._machine.threads import parallel_map, serial_blas
from fastlr._solvers import diagnose, firth
from fastlr._solvers.choose import solve
from fastlr._solvers.estimate import PRECISE, Estimate, from_solution
from fastlr._solvers.factors import triangle_from_gram

NONE: Floats = np.empty((1, 0))  # an absent array of a batch
FALLBACK = "fallback"

_MOST_STEPS = 100


class Block(NamedTuple):
    """Some consecutive fits in two forms: a batch for the kernels, if it suits them, and each fit's own data."""

    batch: Batch | None
    data: Callable[[int], Data]  # takes a fit's place in the block
    start: Floats | None = None


MakeBlock = Callable[[range, Fits], Block]  # takes the fits' numbers, and their results to note known outcomes in


class Robust(NamedTuple):
    """Errors other than the model's, for fits with an intercept and without Firth's correction."""

    std_err: Callable[[int, Data, Estimate], Floats]  # takes a fit's number, and gives all its parameters' errors
    # If a whole batch's can be found at once, `at_once(batch, theta, converged, coef=, std_err=)` writes them.
    at_once: Callable[..., None] | None


def run(
    make_block: MakeBlock,
    blocks: Sequence[range],
    intercept: bool,
    reported: Indices,
    correction: bool | str,
    report: Callable[[int], object],
    robust: Robust | None = None,
) -> Fits:
    """Fit the blocks on the threads. `reported` picks from the flattened parameters. Raises `NotFiniteError`."""
    fits = Fits.unset(blocks[-1].stop, reported.size)

    def fit_block(which: range) -> None:
        own = fits.part(which)
        block = make_block(which, own)
        if correction is not True:
            _fit_undecided(block, intercept, reported, own, False, robust, which.start)
        if correction:
            own.firth[:] = correction is True or np.isin(own.outcomes, (SEPARATED, UNDECIDED))
            if own.firth.any():
                own.outcomes[own.firth] = UNDECIDED
                _fit_undecided(block, intercept, reported, own, True)
        report(len(which))

    with serial_blas():
        parallel_map(fit_block, blocks)
    return fits


def _fit_undecided(
    block: Block,
    intercept: bool,
    reported: Indices,
    fits: Fits,
    corrected: bool,
    robust: Robust | None = None,
    first: int = 0,
) -> None:
    """Run a block's undecided fits: compiled if possible, and the rest singly. `first` is its first fit's number."""
    if (batch := block.batch) and not robust:
        _compiled(batch, intercept, fits, corrected)
    elif batch and robust:
        width = batch.readouts.shape[2]
        whole = fits._replace(coef=np.empty((len(fits.coef), width)), std_err=np.empty((len(fits.coef), width)))
        _compiled(batch._replace(readouts=np.eye(width)[None]), intercept, whole, corrected)
        converged = np.flatnonzero(fits.outcomes == CONVERGED)
        if robust.at_once:
            robust.at_once(batch, whole.coef, converged, coef=fits.coef, std_err=fits.std_err)
        else:  # the kernels keep no covariance, so they have only found the fits that fail
            fits.outcomes[converged] = UNDECIDED
    for k in np.flatnonzero(fits.outcomes == UNDECIDED).tolist():
        data = block.data(k)
        fits.n_obs[k] = data.totals.weight
        fits.outcomes[k], estimate = _general_fit(data, block.start, corrected)
        if estimate:
            std_err = robust.std_err(first + k, data, estimate) if robust else np.linalg.norm(estimate.root, axis=1)
            fits.coef[k], fits.std_err[k] = estimate.theta.ravel()[reported], std_err[reported]


def _compiled(batch: Batch, intercept: bool, fits: Fits, corrected: bool) -> None:
    if corrected:  # Firth's objective can have several minima, so begin where a single fit does
        batch = batch._replace(starts=NONE)
    rows, width = int(np.diff(batch.spans).max()), batch.readouts.shape[2]
    address = batched.firth_address() if corrected else batched.newton_address()
    tol = firth_kernel.TOL if corrected else PRECISE.tol
    space = np.empty(width), np.empty(_MOST_STEPS), newton.workspace(rows, width)
    extra = firth_kernel.workspace(rows * corrected, width)
    batched.fit_each(batch, width - intercept, corrected, address, tol, *space, extra, fits)


def _general_fit(data: Data, start: Floats | None, corrected: bool) -> tuple[int, Estimate | None]:
    """Fit with the general solvers. Return the outcome, and the estimate if the fit converged."""
    if data.totals.rows < data.width:
        return TOO_FEW_ROWS, None
    if not data.totals.classes.all():
        return ONE_CLASS, None
    if corrected:
        estimate = firth.fit(data)
    else:
        solution = solve(data, np.zeros(data.width), PRECISE, start)
        if solution.separation is not None:
            return COLLINEAR if solution.dependent else SEPARATED, None
        estimate = from_solution(solution, data)
    if estimate.dependent or not estimate.converged:
        return COLLINEAR if estimate.dependent else UNDECIDED, None
    return CONVERGED, estimate


def set_known_outcome(outcome: int, y: Floats, weights: Floats, width: int, fits: Fits) -> None:
    """Give fits an outcome that is known beforehand, unless they lack rows or a class. The vectors broadcast."""
    lacks_class = ~((y * weights).any(axis=-1) & ((1 - y) * weights).any(axis=-1))
    fits.outcomes[:] = np.select(
        [np.count_nonzero(weights, -1) < width, lacks_class], [TOO_FEW_ROWS, ONE_CLASS], outcome
    )
    fits.n_obs[:] = weights.sum(axis=-1)


def intercept_first(width: int, intercept: bool = True) -> Indices:
    return np.roll(np.arange(width), int(intercept))


def _triangle(columns: Floats, weights: Floats, intercept: bool) -> Floats:
    """A triangular root of the Gram matrix."""
    (p, n), roots = columns.shape, np.sqrt(weights)
    scaled = np.empty((p + intercept, n))
    np.multiply(columns, roots, out=scaled[:p])
    scaled[p:] = roots
    if not np.isfinite(gram := scaled @ scaled.T).all():
        raise NotFiniteError
    triangle = triangle_from_gram(gram)
    return stacked_triangle([scaled.T, np.zeros_like(gram)]) if triangle is None else triangle


class Whitened:
    """A design that many fits share, with its columns made orthogonal once, so that none of them is ill-conditioned.

    The parameters for X are `readout @ theta`. Under the `weights`, each of the `columns` has the mean square 1.
    """

    def __init__(self, design: Design, weights: Floats, intercept: bool) -> None:
        n, p = design.X.shape
        self.columns, shift = aligned(p, n), np.zeros(p)
        self.columns[:] = (design.X.toarray() if design.sparse else design.X).T
        if weights.size:
            self.columns[:, weights == 0] = 0  # they may hold anything
        if intercept:
            centre(self.columns, weights, shift)
        with serial_blas(), np.errstate(all="ignore"):
            triangle = _triangle(
                self.columns, weights / weights.sum() if weights.size else np.full(n, 1 / n), intercept
            )
            self.dependent = diagnose.dependent_columns(triangle, shift if intercept else None, intercept)
            if self.dependent:
                return
            # The intercept goes first, so that it stays a column of ones.
            first = intercept_first(p + intercept, intercept)
            basis = np.empty(triangle.shape)
            basis[np.ix_(first, first)] = diagnose.whitening(triangle[:, first], np.arange(first.size))
            np.matmul(basis[:p, :p].T, self.columns, out=(whitened := aligned(p, n)))
        self.columns = np.add(whitened, basis[p:, :p].sum(axis=0)[:, None], out=whitened)
        basis[p:, p:] = 1
        basis[p:] -= shift @ basis[:p]
        self.readout = basis

    def parameters(self, theta: Floats) -> Floats:
        """Convert parameters for X into parameters for the whitened columns."""
        p, slopes = len(self.columns), self.readout[: len(self.columns), : len(self.columns)]
        own = solve_triangular(slopes, theta[:p], check_finite=False)
        return np.append(own, theta[p:] - self.readout[p:, :p] @ own)

    def batch(self, responses: Floats, weights: Floats, offset: Floats, starts: Floats, reported: Indices) -> Batch:
        spans = np.array([[0, self.columns.shape[1]]], np.intp)
        return Batch(
            self.columns.ravel(), spans, responses, weights, offset, NONE, starts, self.readout[None, reported]
        )
