"""What a likelihood supplies, and those of two classes and of softmax. Each names the kernels that it needs.

A family gives each row of data some *margins*, one for each of its `outputs`. Parameters have a row for each output.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels import Floats, Matrix, Vectors, aligned, binary, multinomial, predict, scalar
from fastlr._machine.board import PARTS, Team
from fastlr._machine.lanes import STRIDE

NEVER = -1e30  # the offset that rules a class out for a row

Rows = tuple[Matrix, Floats | None, int, Vectors]  # X, its shift, the first row, and those rows' y, weights and offset
Teams = Callable[[int, int], Team]  # the threads for a kernel whose parts hold so many floats of sums and of scratch


class Family(ABC):
    """A likelihood."""

    kind = "logit"  # of model, which decides what its result can give
    classes: int
    outputs: int
    # Whether adding one vector to every output's parameters changes no probability. Fits then make them sum to zero.
    redundant: bool
    estimated: slice  # the outputs whose parameters inference estimates. It pins the others at zero.
    most_curvature: float  # the most that a row's loss can curve, for a unit change of its margins
    intercepts = 1  # that end each output's parameters, if the data has an intercept
    grouped = False  # whether rows depend on their neighbours, so that a group must be read whole
    newton_only = False  # whether its kernel reads one layout of X, and serves no route but Newton's method

    def class_weights(self, y: Floats, weights: Floats | None) -> Floats:
        """The total weight of each class."""
        return np.bincount(y.astype(np.intp), weights, self.classes).astype(np.float64)

    @abstractmethod
    def null_intercepts(self, class_weights: Floats, offset: Floats) -> Floats | float:
        """The intercepts of the fit with no slopes, from the `Totals`. With an offset, they are only a start."""

    @abstractmethod
    def sweep(self, teams: Teams, rows: Rows, model: Vectors, out: Vectors) -> tuple[float, float, float]:
        """Read the rows once, and return their loss, movement and setback, as `_kernels.binary.sweep` defines them.

        `model` is the parameters and the step that led to them. `out` is the gradient, each row's curvature and each
        row's probabilities. All have a row for each output, and the work for an empty one is skipped.
        """

    def squeezed(self, values: Floats) -> Floats:
        """Values with a row for each output, as users see them: a model with one output has no such axis."""
        return values[0] if self.outputs == 1 else values

    def class_shares(self, y: Floats) -> Floats:
        """The share of each row that each class has, with shape `(classes, rows)`."""
        return np.asarray(y == np.arange(self.classes)[:, None], np.float64)

    def leads(self, y: Floats, margins: Floats) -> Floats:
        """How far each row's own class is ahead of every class."""
        each = self.by_class(margins)
        return np.asarray(each[self.class_shares(y).argmax(axis=0), np.arange(y.size)] - each)

    # The next seven are for a family whose margins alone give its probabilities.

    def predictor(self, out: Floats) -> tuple[Callable[..., bool], Floats]:
        """The kernel that predicts, and `out`, which has a row for each row of data, in the shape that it takes."""
        raise NotImplementedError

    def probabilities(self, margins: Floats) -> Floats:
        """For each output, the probability of its class."""
        raise NotImplementedError

    def class_probabilities(self, margins: Floats) -> Floats:
        """The probability of every class, from the margins of the outputs."""
        raise NotImplementedError

    def ruling_out(self, classes: NDArray[np.bool_], weights: Floats, offset: Floats) -> tuple[Floats, Floats]:
        """The weights and offsets of rows that cannot have some classes. The mask has shape `(classes, rows)`."""
        raise NotImplementedError

    def residuals(self, probabilities: Floats, y: Floats) -> Floats:
        """The derivative of each row's loss by each margin, from the probabilities of all classes."""
        raise NotImplementedError

    def by_class(self, values: Floats) -> Floats:
        """Margins or parameters with a row for every class, from those with a row for each output."""
        raise NotImplementedError

    def by_output(self, values: Floats) -> Floats:
        """The inverse of `by_class`."""
        raise NotImplementedError

    def centred(self, theta: Floats) -> Floats:
        """The same model in the form that fits return."""
        return theta - theta.sum(axis=0) / self.outputs if self.redundant else theta

    def pinned(self, theta: Floats) -> Floats:
        """The same model in the form that inference uses, in which each class is compared with the first."""
        return theta - theta[0] if self.redundant else theta


@dataclass(frozen=True)
class Binary(Family):
    """Two classes. The one margin is the log-odds of the second, and `y` is each row's share of that class."""

    classes, outputs, redundant, most_curvature = 2, 1, False, 0.25
    estimated = slice(None)

    def class_weights(self, y: Floats, weights: Floats | None) -> Floats:
        if weights is None:
            return np.array([y.size - (events := np.add.reduce(y)), events])
        return np.array([np.einsum("i,i", weights, 1 - y), np.einsum("i,i", weights, y)])

    def null_intercepts(self, class_weights: Floats, offset: Floats) -> float:
        others, events = class_weights[0], class_weights[1]
        return float(math.log(events / others) - offset[0] / (events + others))

    def sweep(self, teams: Teams, rows: Rows, model: Vectors, out: Vectors) -> tuple[float, float, float]:
        return binary.evaluate(teams(model[0].size, 0), *rows, (model[0][0], model[1][0]), (out[0][0], out[1][0]))

    def predictor(self, out: Floats) -> tuple[Callable[..., bool], Floats]:
        return predict.binary, out[None]

    def probabilities(self, margins: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(1 / (1 + np.exp(-margins)))

    def class_probabilities(self, margins: Floats) -> Floats:
        both = np.concatenate([-margins, margins])
        scalar.sigmoids(None, False, flat := both.ravel(), flat)
        return flat.reshape(both.shape)

    def ruling_out(self, classes: NDArray[np.bool_], weights: Floats, offset: Floats) -> tuple[Floats, Floats]:
        """A row with one class left is certain, and so says nothing of the parameters."""
        return weights * ~classes.any(axis=0), np.broadcast_to(offset, (1, weights.size))

    def class_shares(self, y: Floats) -> Floats:
        return np.array([1 - y, y])

    def residuals(self, probabilities: Floats, y: Floats) -> Floats:
        return probabilities[1:] * (1 - y) - probabilities[:1] * y

    def by_class(self, values: Floats) -> Floats:
        return np.concatenate([np.zeros_like(values), values])

    def by_output(self, values: Floats) -> Floats:
        return values[1:] - values[:1]


@dataclass(frozen=True)
class Softmax(Family):
    """A margin for each class. `y` is each row's class number."""

    classes: int
    redundant, most_curvature = True, 0.5
    estimated = slice(1, None)

    @cached_property
    def outputs(self) -> int:  # type: ignore[override]
        return self.classes

    def null_intercepts(self, class_weights: Floats, offset: Floats) -> Floats:
        mean_offset = offset / class_weights.sum()
        if mean_offset.min() < 1e-20 * NEVER:  # some rows have ruled out a class
            return np.zeros(self.classes)
        return self.centred(np.log(class_weights) - mean_offset)

    def sweep(self, teams: Teams, rows: Rows, model: Vectors, out: Vectors) -> tuple[float, float, float]:
        out = out if out[0].size else (np.zeros_like(model[0]), *out[1:])  # the kernel always sums a gradient
        team = teams(out[0].size, self.classes * STRIDE)
        (theta, step), work = model, aligned(len(team[PARTS]), 2, self.classes, STRIDE)
        return multinomial.evaluate(team, *rows, (theta, step if step.size else theta, step.size > 0), out, work)

    def predictor(self, out: Floats) -> tuple[Callable[..., bool], Floats]:
        return predict.several, out[None]

    def probabilities(self, margins: Floats) -> Floats:
        odds = np.exp(margins - margins.max(axis=0))
        return np.asarray(odds / odds.sum(axis=0))

    class_probabilities = probabilities

    def ruling_out(self, classes: NDArray[np.bool_], weights: Floats, offset: Floats) -> tuple[Floats, Floats]:
        return weights, np.where(classes, NEVER, offset)

    def residuals(self, probabilities: Floats, y: Floats) -> Floats:
        return probabilities - self.class_shares(y)

    def by_class(self, values: Floats) -> Floats:
        return values

    def by_output(self, values: Floats) -> Floats:
        return values


BINARY = Binary()


@cache
def family_for(classes: int) -> Family:
    """The family that a fit to so many classes has."""
    return BINARY if classes == 2 else Softmax(classes)
