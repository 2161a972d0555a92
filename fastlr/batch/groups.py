"""`logit_by`: a fit for each group of rows."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastlr._data import Indices
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._inputs import columns, numbers
from fastlr._kernels import Floats, aligned
from fastlr._kernels.small.batched import pack_groups
from fastlr._results.many import ManyFits
from fastlr._solvers import batched, plan
from fastlr._statistics.many_profiles import FirthFits
from fastlr.batch import common
from fastlr.batch.errors import Errors

_SHORT = 2**16  # NumPy sorts integers below this in linear time


def logit_by(
    X: Any,
    y: Any,
    groups: Any,
    *,
    weights: ArrayLike | None = None,
    weight_type: str | None = None,
    offset: ArrayLike | None = None,
    cov: str | None = None,
    clusters: Any = None,
    strata: ArrayLike | None = None,
    firth: bool | Literal["fallback"] = False,
    verbose: bool = False,
) -> ManyFits:
    """Fit `logit(X, y)` to each group's rows. The fits follow the sorted labels, which are the result's `labels`.

    Parameters
    ----------
    X : array, sparse matrix or data frame
        The predictors, without a column of ones. Categories are coded once, so every group has the same terms.
    y : array
        Two labels, of which the later is the event.
    groups : array
        Each row's label, of any type that sorts. The rows may be in any order. A categorical keeps its own order.
    weights, weight_type, offset, cov, strata : optional
        As for `logit`.
    clusters : array, or list or frame of arrays, optional
        What `logit` calls `groups`: each row's cluster, for clustered errors.
    firth : bool or "fallback"
        Whether to use Firth's correction for all the fits, or only for those that need it.
    verbose : bool
        Whether to show a progress bar.
    """
    paired = {"X": X, "y": y, "groups": groups, "weights": weights, "offset": offset}
    options, named = common.read_options(paired, cov, weight_type, clusters, strata, firth, "clusters")
    correction, (design, terms, _) = common.correction(firth), common.predictors(X, weights)
    (y, event), groups = common.events(y, design.n), columns.alone(groups)
    errors, offset = Errors(options, weights, named, design.n), common.row_offsets(offset, design.n)
    weights = errors.weights
    labels, order, sizes = _sorted_rows(groups, weights, design.n)
    bounds, p = np.append(0, np.cumsum(sizes)), design.p
    if errors.sampling and weights.size:  # a mean of 1 in each group
        owners = np.repeat(np.arange(sizes.size), sizes)
        weights[order] *= sizes[owners] / np.bincount(owners, weights[order])[owners]
    reported, compiled = batched.intercept_first(p + 1), plan.compiles_batch(sizes, p + 1)

    def pose(which: range, _: batched.Fits) -> batched.Block:
        rows = order[bounds[which.start] : bounds[which.stop]]
        edges = bounds[which.start : which.stop + 1] - bounds[which.start]
        X, (own_y, own_weights, own_offset) = _taken(design, (y, weights, offset), rows)
        data = partial(_group, X, (own_y, own_weights, own_offset), edges)
        if not compiled[which.start]:
            return batched.Block(None, data)
        spans, values = np.column_stack([edges[:-1], edges[1:]]), aligned(1, rows.size * p)[0]
        shifts = np.zeros((len(which), p))
        pack_groups(np.ascontiguousarray(X.toarray() if design.sparse else X, np.float64), spans, values, shifts)
        readouts = np.tile(np.eye(p + 1)[reported], (len(which), 1, 1))
        readouts[:, 0, :p] = -shifts
        vectors = own_y[None], own_weights[None], own_offset
        return batched.Block(batched.Batch(values, spans, *vectors, batched.NONE, batched.NONE, readouts), data)

    blocks = _blocks(plan.batch_work(sizes, p + 1), compiled)
    robust = errors.robust(lambda k: order[bounds[k] : bounds[k + 1]])
    fits, described = errors.completed(common.run(pose, blocks, reported, correction, verbose, True, robust), p + 1)
    unit = _unit(getattr(groups, "name", None))
    many = ManyFits(*fits, terms, labels, unit, event=event.repeat(labels.size), **described)
    if fits.firth.any():
        kept = _taken(design, (y, weights, offset), order[np.repeat(fits.firth, sizes)])
        many._firth_fits = FirthFits(partial(_group, *kept, np.append(0, np.cumsum(sizes * fits.firth))), reported)
    common.warn(many)
    return many


def _taken(design: Design, vectors: tuple[Floats, ...], rows: Indices) -> tuple[Any, list[Floats]]:
    """Copies of some rows of X, and of y, the weights and the offset."""
    return design.rows(rows).X, [v.take(rows) if v.size else v for v in vectors]


def _group(X: Any, vectors: Sequence[Floats], edges: Indices, k: int) -> LocalData:
    y, weights, offset = (v[edges[k] : edges[k + 1]] for v in vectors)
    return LocalData(Design(X[edges[k] : edges[k + 1]]), y, weights, offset, intercept=True)


def _unit(name: Any) -> str:
    """The groups' own name, unless one of the result's columns has it."""
    taken = ("term", "coef", "std_err", "z", "p_value", "log_p_value", "n_obs", "status", "firth", "event", "")
    return name if isinstance(name, str) and name not in taken else "group"


def _sorted_rows(groups: Any, weights: Floats, n: int) -> tuple[NDArray[Any], Indices, Indices]:
    """The labels, the rows with weight in the order of their groups, and how many each group has."""
    labels, codes = _coded(groups, n)
    used = np.bincount(codes, minlength=labels.size) > 0
    rows = np.flatnonzero(weights) if weights.size and not weights.all() else None
    codes = codes if rows is None else codes[rows]
    order = np.argsort(codes.astype(np.uint16), stable=True)
    if labels.size > _SHORT:
        order = order[np.argsort((codes[order] // _SHORT).astype(np.uint16), stable=True)]
    return labels[used], order if rows is None else rows[order], np.bincount(codes, minlength=labels.size)[used]


def _coded(groups: Any, n: int) -> tuple[NDArray[Any], Indices]:
    """Sorted labels, some of which may be unused, and each row's place among them."""
    numbers.require_in_memory(groups, "groups")
    groups = np.asanyarray(groups).reshape(n) if np.shape(groups) == (n, 1) else groups
    if np.shape(groups) != (n,):
        raise ValueError(f"groups has shape {np.shape(groups)}, but needs {n} labels, one for each row of X.")
    dtype = getattr(groups, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "iu" and not np.ma.is_masked(groups):
        values = np.asarray(groups)
        low, high = int(values.min()), int(values.max())
        if high - low < n and high < 2**62:  # far quicker than a sort
            return np.arange(low, high + 1).astype(dtype), np.subtract(values, low, dtype=np.intp, casting="unsafe")
    found = columns.categories(groups, "groups")
    if (missing := found.codes < 0).any():
        raise ValueError(f"groups has a missing label at row {missing.argmax()}. Drop that row, or give it a group.")
    # The user's own values, since levels are made plain: a date, say, becomes text.
    example = np.zeros(len(found.levels), np.intp)
    example[found.codes] = np.arange(n)
    picked = groups.iloc[example] if hasattr(groups, "iloc") else np.asarray(groups)[example]
    return np.asarray(picked), found.codes


def _blocks(works: Indices, compiled: NDArray[np.bool_]) -> list[range]:
    """Runs of groups with about equal work. One that is too large for the kernels stands alone."""
    shares = (np.cumsum(works) - works) // plan.block_work(works.sum())
    cuts = np.flatnonzero((np.diff(shares) > 0) | ~compiled[1:] | ~compiled[:-1]) + 1
    return list(itertools.starmap(range, itertools.pairwise([0, *cuts.tolist(), works.size])))
