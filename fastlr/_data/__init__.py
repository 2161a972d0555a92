"""Where the rows live. Solvers see them only through `Data`.

Parameters have shape `(outputs, width)`: one output for two classes and otherwise one for each class, and in each row
the slopes and then the intercept, if any. They apply to `X - shift`, so only the intercept differs from the user's.
A family with several `intercepts` has them all in that last place, so its parameters are longer than the width.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels import ABSENT, Floats
from fastlr._models.families import Family

Indices = NDArray[np.intp]


class NotFiniteError(ArithmeticError):
    """A pass met NaN or infinity, in the data or by overflow. The API layer finds out which."""


class Curvature(Enum):
    """How much of the Hessian a pass should bring back."""

    NONE = auto()
    MOMENTS = auto()  # (outputs, 2, width): each class's curvature-weighted column sums, and sums of squares
    BLOCKS = auto()  # (outputs, width, width): each class against itself
    FULL = auto()  # (outputs * width, outputs * width), or as `local.hessians.Bordered` has it


class Evaluation(NamedTuple):
    """What one pass finds, summed over rows. `_kernels.binary.sweep` defines the movement and the setback."""

    loss: float
    gradient: Floats
    movement: float = 0.0
    setback: float = 0.0
    hessian: Floats = ABSENT

    @staticmethod
    def merge(parts: Sequence["Evaluation"], in_place: bool = False) -> "Evaluation":
        """The evaluation of all the parts' rows. The order is fixed, so the rounding is too."""
        if len(parts) == 1:
            return parts[0]
        losses, gradients, movements, setbacks, hessians = zip(*parts, strict=True)
        return Evaluation(
            sum(losses), _added(gradients, in_place), max(movements), max(setbacks), _added(hessians, in_place)
        )


def _added(arrays: Sequence[Floats], in_place: bool) -> Floats:
    return functools.reduce(operator.iadd, arrays[1:], arrays[0] if in_place else arrays[0].copy())


def stacked_triangle(matrices: Sequence[Floats]) -> Floats:
    """R from the QR of the matrices, one above another."""
    return np.asarray(np.linalg.qr(np.vstack(matrices), mode="r"))


class Totals(NamedTuple):
    """Sums over rows that do not involve X."""

    rows: int  # those with weight
    classes: Floats  # the weight of each class
    offset: Floats  # the weighted sum of each output's offset

    @property
    def weight(self) -> float:
        return math.fsum(self.classes.tolist())


class Magnitudes(NamedTuple):
    """A tally of the nonzero values in each column, or of its first few. Tallies add."""

    logs: Floats
    counts: Floats

    @property
    def typical(self) -> Floats:
        """Their geometric mean, which one outlier barely moves; 1 for a column of zeros."""
        return np.exp(self.logs / np.maximum(self.counts, 1))


class Block(NamedTuple):
    """Some rows, along the last axis of each array. Those without weight have columns of zeros."""

    columns: Floats  # `[X - shift, 1].T`
    y: Floats
    weights: Floats
    offset: Floats  # a row for each output; one column of zeros if there is none
    extra: Floats  # a vector that the caller sent along, or empty
    family: Family


Result = TypeVar("Result")
Measure = Callable[[Block], Floats]  # see `measures`


class Values(Protocol):
    """X, or data that holds one."""

    def first_non_finite(self) -> tuple[int, int, float] | None:
        """The row, column and value of the first NaN or infinity."""


class Data(Values, Protocol):
    """Labelled rows, with their weights and offsets."""

    n_rows: int
    n_columns: int
    family: Family
    outputs: int  # the family's
    intercept: bool
    width: int
    shift: Floats | None
    categorical: bool  # whether X is held as codes, so that it is known which columns are the levels of a category

    @property
    def totals(self) -> Totals: ...

    def reduce(
        self, ask: Callable[..., Result], merge: Callable[[Sequence[Result]], Result], floats: int = 0
    ) -> Result:
        """`ask(chunk)` for each chunk as a `LocalData`, merged in order. An answer holds about that many `floats`."""

    def evaluate(
        self,
        theta: Floats,
        step: Floats | None = None,
        curvature: Curvature = Curvature.NONE,
        *,
        every: int = 1,
        basis: Floats | None = None,
    ) -> Evaluation:
        """The loss and its derivatives at `theta`, which `step` led to.

        The Hessian may be estimated from one part in `every` of the rows. With a `basis`, it is the Hessian for the
        columns `[X - shift, 1] @ basis`, which are formed before their products so that no digits cancel.
        """

    def cost(self, curvature: Curvature, every: int = 1) -> float:
        """The rough time of such a pass, in arbitrary units."""

    def term_sums(self, theta: Floats, demands: Floats) -> Floats:
        """For each parameter, `sum(curvature * |x|)` at `theta`. It may stop once every sum has met its demand."""

    def gram(self) -> Floats:
        """The Gram matrix of `[X - shift, 1]` under the rows' weights."""

    def moments(self) -> Floats:
        """The weighted sums of the columns of `[X - shift, 1]`, and of their squares: shape (2, width)."""

    def triangle(self, theta: Floats | None = None) -> Floats:
        """R from the QR of `[X - shift, 1]`, with rows weighted by their curvature at `theta`, or else their weight."""

    def magnitudes(self) -> Magnitudes:
        """The typical size of each column of `[X - shift, 1]`."""

    def sum_blocks(self, measure: Measure, extra: Any = ABSENT) -> Floats:
        """The sum of a measure over all blocks. `extra` has a value for each row, and lives where the rows do."""

    def sum_groups(self, measure: Measure, groups: Any, shape: tuple[int, int]) -> Floats:
        """For each group, numbered from zero like `extra`, the sum of a measure that has a column for each row."""

    def reweighted(self, measure: Measure) -> "Data":
        """The same rows with the weights, and under them the offsets, that a measure gives."""

    def with_intercept(self) -> "Data":
        """The same rows with an intercept and no shift."""

    def centred(self) -> "Data":
        """The same rows with a `shift` that brings the columns near zero, if there is an intercept to absorb it."""

    def sample(self, rows: int) -> "Data":
        """About that many rows, in local memory, from all parts of the data and weighted to stand for the whole."""

    def subset(self, columns: Indices) -> "Data":
        """The same rows with only these columns of X."""

    def times(self, matrix: Any) -> "Data":
        """The same rows with `X @ matrix` in place of X, for a sparse matrix. The data must have no shift."""
