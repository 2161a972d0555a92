"""Whether one sample's model is a special case of another's, from the values of their columns."""

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Block, Data
from fastlr._data.local.data import LocalData
from fastlr._kernels import ABSENT, Floats
from fastlr._statistics.rows import FittedRows

_SPARE_SUMS = 128  # beyond the columns' number. Two rows share a sum, and may hide a difference, under once in so many.
_LEAST_RESIDUAL = 1e-5  # of a column, and well above the rounding of float32


def require_nested(larger: FittedRows, smaller: FittedRows) -> None:
    """The smaller's columns, and the difference between the offsets, must be combinations of the larger's columns."""
    count = max(larger.data.width, smaller.data.width) + _SPARE_SUMS
    labels, offsets, columns = _sums(larger.data, count)
    their_labels, their_offsets, theirs = _sums(smaller.data, count)
    if not np.allclose(labels, their_labels, rtol=1e-9, atol=0):
        # The same rows may be in another order, or merged by weights. Then only whole columns can be recognised.
        (whole, offset), (part, their_offset) = (_moments(each.problem.data, ABSENT) for each in (larger, smaller))
        if not (_among(part, whole).all() and _among(their_offset, offset).all()):
            raise ValueError(
                "The fits are not of the same rows, or else have them in different orders and smaller_fit has a term "
                "or offset that this fit lacks. Fit both on the same frame, with the same y and weights."
            )
        return
    basis = np.linalg.qr(np.delete(columns, list(larger.estimate.dependent), axis=1))[0]
    wanted = np.column_stack([np.delete(theirs, list(smaller.estimate.dependent), axis=1), their_offsets - offsets])
    sizes = np.linalg.norm(wanted, axis=0)
    sizes[-offsets.shape[1] :] += np.linalg.norm(offsets, axis=0)
    outside = np.linalg.norm(wanted - basis @ (basis.T @ wanted), axis=0) > _LEAST_RESIDUAL * sizes
    if outside.any():
        cause = "some of its terms are" if outside[: -offsets.shape[1]].any() else "the change in the offset is"
        raise ValueError(
            f"smaller_fit is not nested in this fit: {cause} no combination of this fit's terms. Check that both have "
            "the same rows in the same order. To compare models that are not nested, use their aic."
        )


def left_out(larger: FittedRows, smaller: FittedRows) -> list[int]:
    """The parameters that the smaller lacks. Columns are matched by their values, since arrays have no names."""
    both = larger.problem.data, smaller.problem.data
    (ours, offset), (theirs, their_offset) = (
        _moments(data, np.arange(data.n_rows, dtype=np.float64) ** 1.5) for data in both
    )
    shared = _among(ours, np.delete(theirs, list(smaller.estimate.dependent), axis=0))
    lacking = [j for j in np.flatnonzero(~shared).tolist() if j not in larger.estimate.dependent]
    if len(lacking) != larger.estimate.rank - smaller.estimate.rank or not _among(their_offset, offset).all():
        raise ValueError(
            "Under Firth's correction, smaller_fit must have some of this fit's terms and no others, and the same rows "
            "and offset."
        )
    return lacking


def _offsets(block: Block) -> Floats:
    """The offset of each class against the first, and zero for a row without weight."""
    return block.family.pinned(block.offset)[block.family.estimated] * np.sign(block.weights)


def _sums(data: Data, count: int) -> list[Floats]:
    """The labels, offsets and columns, each summed over random sets of rows, which keeps every linear relation."""
    assert isinstance(data, LocalData)
    sets = np.random.default_rng(0).integers(count, size=data.totals.rows).astype(np.float64)
    sets[:count] = np.arange(count)[: sets.size]  # so that none is empty while another has two rows
    if data.weights.size:
        sets = sets[np.cumsum(data.weights > 0) - 1]

    def measure(block: Block) -> Floats:
        return np.vstack([block.weights, block.weights * block.y, _offsets(block), block.columns])

    first = 2 + data.outputs - data.family.redundant
    return np.hsplit(data.sum_groups(measure, sets, (count, first + data.width)), [2, first])


def _moments(data: Data, phases: Floats) -> list[Floats]:
    """For the columns, and for the offsets: each one's root mean square, mean, and mean product with y.

    With `phases` the rows get irregular weights, so that their order counts.
    """

    def measure(block: Block) -> Floats:
        weights = block.weights * (2 + np.cos(block.extra)) if phases.size else block.weights
        values = np.vstack([block.columns, _offsets(block)])
        return np.column_stack([values**2 @ weights, values @ weights, values @ (weights * block.y)])

    means = data.sum_blocks(measure, phases) / data.totals.weight
    means[:, 0] **= 0.5
    return np.vsplit(means, [data.width])


def _among(some: Floats, others: Floats) -> NDArray[np.bool_]:
    """For each row of moments, whether the others have it too."""
    return np.array([np.abs(others - own).sum(axis=1).min(initial=np.inf) <= 1e-10 * own[0] for own in some])
