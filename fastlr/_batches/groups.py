"""`logit_by`: a fit for each group of rows."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._batches.formulas import Kept
from fastlr._batches.shared import Call, warn
from fastlr._data import Indices
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._inputs import columns, numbers
from fastlr._kernels import Floats, aligned
from fastlr._kernels.small.batched import pack_groups
from fastlr._results.many import ManyFits
from fastlr._solvers import batched, plan
from fastlr._statistics.profile import FirthFits

_SHORT = 2**16  # NumPy sorts integers below this in linear time


def fit_groups(X: Any, groups: Any, call: Call) -> ManyFits:
    """Each block copies its own groups' rows, so X is never sorted as a whole."""
    data, groups = call.problem(call.predictors(X)).local, columns.alone(groups)
    design, y, weights, offset = data.design, data.y, data.weights.copy(), data.offset
    labels, order, sizes = _sorted_rows(groups, weights, call.kept or Kept(design.n))
    bounds, p = np.append(0, np.cumsum(sizes)), design.p
    if call.errors.sampling and weights.size:  # a mean of 1 in each group
        owners = np.repeat(np.arange(sizes.size), sizes)
        weights[order] *= sizes[owners] / np.bincount(owners, weights[order])[owners]
    reported, compiled = batched.intercept_first(p + 1), plan.compiles_batch(sizes, p + 1)

    def make_block(which: range, _: batched.Fits) -> batched.Block:
        rows = order[bounds[which.start] : bounds[which.stop]]
        edges = bounds[which.start : which.stop + 1] - bounds[which.start]
        X, (own_y, own_weights, own_offset) = _taken(design, (y, weights, offset), rows)
        of_group = partial(_group, X, (own_y, own_weights, own_offset), edges)
        if not compiled[which.start]:
            return batched.Block(None, of_group)
        spans, values = np.column_stack([edges[:-1], edges[1:]]), aligned(1, rows.size * p)[0]
        shifts = np.zeros((len(which), p))
        pack_groups(np.ascontiguousarray(X.toarray() if design.sparse else X, np.float64), spans, values, shifts)
        # The packed columns are centred, so each readout turns its fit's parameters into those for X.
        readouts = np.tile(np.eye(p + 1)[reported], (len(which), 1, 1))
        readouts[:, 0, :p] = -shifts
        vectors = own_y[None], own_weights[None], own_offset
        return batched.Block(batched.Batch(values, spans, *vectors, batched.NONE, batched.NONE, readouts), of_group)

    call.errors.rows_of = lambda k: order[bounds[k] : bounds[k + 1]]
    blocks, unit = _blocks(plan.batch_work(sizes, p + 1), compiled), _unit(getattr(groups, "name", None))
    many = call.run(make_block, blocks, reported, p + 1, labels, unit)
    if many.firth.any():
        kept = _taken(design, (y, weights, offset), order[np.repeat(many.firth, sizes)])
        many._firth_fits = FirthFits(partial(_group, *kept, np.append(0, np.cumsum(sizes * many.firth))), reported)
    warn(many)
    return many


def _taken(design: Design, vectors: tuple[Floats, ...], rows: Indices) -> tuple[Any, list[Floats]]:
    """Copies of some rows of X, and of y, the weights and the offset."""
    return design.rows(rows).X, [v.take(rows) if v.size else v for v in vectors]


def _group(X: Any, vectors: Sequence[Floats], edges: Indices, k: int) -> LocalData:
    """The data of group k, from rows in which each group begins at one of the `edges`."""
    y, weights, offset = (v[edges[k] : edges[k + 1]] for v in vectors)
    return LocalData(Design(X[edges[k] : edges[k + 1]]), y, weights, offset, intercept=True)


def _unit(name: Any) -> str:
    """The groups' own name, unless one of the result's columns has it."""
    taken = ("term", "coef", "std_err", "z", "p_value", "log_p_value", "n_obs", "status", "firth", "event", "")
    return name if isinstance(name, str) and name not in taken else "group"


def _sorted_rows(groups: Any, weights: Floats, kept: Kept) -> tuple[NDArray[Any], Indices, Indices]:
    """The labels, the rows with weight in the order of their groups, and how many each group has."""
    labels, codes = _coded(groups, kept)
    used = np.bincount(codes, minlength=labels.size) > 0
    rows = np.flatnonzero(weights) if weights.size and not weights.all() else None
    codes = codes if rows is None else codes[rows]
    order = np.argsort(codes.astype(np.uint16), stable=True)
    if labels.size > _SHORT:
        order = order[np.argsort((codes[order] // _SHORT).astype(np.uint16), stable=True)]
    return labels[used], order if rows is None else rows[order], np.bincount(codes, minlength=labels.size)[used]


def _coded(groups: Any, kept: Kept) -> tuple[NDArray[Any], Indices]:
    """The sorted labels, some of which may be unused, and each row's number among them."""
    numbers.require_in_memory(groups, "groups")
    n = kept.total
    if (shape := getattr(groups, "shape", None) or np.shape(groups)) not in ((n,), (n, 1)):
        raise ValueError(f"groups has shape {shape}, but needs {n} labels, one for each row of X.")
    found = columns.categories(groups, "groups")
    if (missing := kept.of(columns.missing(found), "groups")).any():
        row = kept.row(missing.argmax())
        raise ValueError(f"groups has a missing label at row {row}. Drop that row, or give it a group.")
    # The labels are the user's own values, whereas levels are made plain: a date, say, becomes text.
    example = np.zeros(len(found.levels), np.intp)
    known = np.flatnonzero(found.codes >= 0)
    example[found.codes[known]] = known
    picked = groups.iloc[example] if hasattr(groups, "iloc") else numbers.as_array(groups, "groups")[example]
    return np.asarray(picked).ravel(), kept.of(found.codes, "groups")


def _blocks(works: Indices, compiled: NDArray[np.bool_]) -> list[range]:
    """Runs of groups with about equal work. One that is too large for the kernels stands alone."""
    shares = (np.cumsum(works) - works) // plan.block_work(works.sum())
    cuts = np.flatnonzero((np.diff(shares) > 0) | ~compiled[1:] | ~compiled[:-1]) + 1
    return list(itertools.starmap(range, itertools.pairwise([0, *cuts.tolist(), works.size])))
