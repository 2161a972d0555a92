"""The rows behind a result, for what is computed on request: profiles, effects, the null deviance and resamples."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastlr._data import Data
from fastlr._data.local.data import LocalData
from fastlr._inputs.problem import Problem
from fastlr._solvers.choose import solve
from fastlr._solvers.estimate import Estimate
from fastlr._solvers.objective import Settings, no_ridge
from fastlr._solvers.shifts import shifted

if TYPE_CHECKING:
    from fastlr._statistics.changes import Variables


class FittedRows:
    """The rows of a fit, with its estimate.

    A large X is not copied but `borrowed` from the user, who may change it. Call `require_unchanged` before reading it.
    """

    has_fixed_effects = False

    def __init__(self, problem: Problem, remaining: Data, estimate: Estimate) -> None:
        self.problem, self.estimate, self.borrowed = problem, estimate, problem.borrowed
        self.remaining = remaining  # the rows that are not separated
        self.variables: Variables | None = None  # for a formula whose columns cannot change one at a time
        self.dated: dict[Any, Any] = {}  # an empty series like each column of dates or durations that a formula reads
        self.kept: NDArray[np.bool_] | None = None  # which of its frame's rows a formula kept, if not all
        self._loss = self._current_loss() if self.borrowed and estimate.direction is not None else estimate.loss

    @cached_property
    def data(self) -> Data:
        """All the rows, centred."""
        return self.problem.data.centred()

    @property
    def used(self) -> NDArray[np.bool_]:
        """A mask of the user's rows that were fitted. They must be in memory."""
        data = self.problem.local
        used = data.weights > 0 if data.weights.size else np.ones(data.n_rows, bool)
        if self.kept is None:
            return used
        whole = self.kept.copy()
        whole[self.kept] = used
        return whole

    def keep_only(self, some: NDArray[np.bool_]) -> None:
        """Record that, of the rows that were kept, the data holds only these."""
        self.kept = np.ones(some.size, bool) if self.kept is None else self.kept.copy()
        self.kept[self.kept] = some

    def labelled(self, all_rows: bool) -> Any:
        """A frame with only the pandas index of all the user's rows, or of those that were fitted, if they had one."""
        if (index := self.problem.index) is None:
            return None
        return (index if all_rows else index[self.used]).to_frame().iloc[:, :0]

    def weighted(self) -> LocalData:
        """The rows that have weight. They must be in memory."""
        data = self.problem.local
        return data.take(np.flatnonzero(data.weights)) if data.weights.size and not data.weights.all() else data

    def in_memory(self) -> bool:
        """Whether the rows are in this process's memory, as they were fitted."""
        return isinstance(self.problem.data, LocalData) and not self.changed()

    def require_unchanged(self) -> None:
        if self.changed():
            raise RuntimeError(
                "X has changed since the fit, which did not copy it because it is large. The estimates stand, but this "
                "needs the rows again. Refit, or fit on X.copy()."
            )

    def changed(self) -> bool:
        return self.borrowed and not math.isclose(self._current_loss(), self._loss, rel_tol=1e-9)

    def _current_loss(self) -> float:
        return self.data.evaluate(shifted(self.estimate.theta, self.data.shift)).loss

    def null_loss(self) -> float:
        """The loss of the model that has only the intercept, if any, and the offset."""
        if not (self.problem.has_offset or self.problem.data.family.grouped):
            classes, intercept = self.problem.data.totals.classes, self.problem.data.intercept
            return -float((classes * np.log(classes / classes.sum() if intercept else 1 / classes.size)).sum())
        data = self.problem.data.subset(np.arange(0))
        if not data.intercept:
            return data.evaluate(np.zeros((data.outputs, 0))).loss
        return data.evaluate(solve(data, no_ridge(data), Settings(tol=1e-10)).theta).loss
