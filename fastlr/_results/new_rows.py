"""What a result of `logit` says of new rows: it codes them as the fitted ones were, and marks those it cannot judge."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastlr._data import blas
from fastlr._data.local import blocks
from fastlr._data.local.data import LocalData
from fastlr._data.local.design import Design
from fastlr._inputs import columns, numbers, pairing
from fastlr._inputs.coding import Coding
from fastlr._kernels import Floats
from fastlr._models.families import BINARY, NEVER
from fastlr._results.predictor import MARGINS, NEEDS_OFFSET, PROBABILITIES, predict
from fastlr._solvers.estimate import Estimate
from fastlr._statistics import wald
from fastlr._statistics.covariance import Covariance
from fastlr._statistics.estimability import Estimability
from fastlr._statistics.log_odds import LogOdds
from fastlr._statistics.probabilities import ruled_out

if TYPE_CHECKING:
    from fastlr._results.group_effects import Effects

Mask = NDArray[np.bool_]


def with_infinities(margins: Floats) -> Floats:
    """The margins, with those that separation has ruled out as infinite."""
    return np.where(np.abs(margins) > -NEVER / 2, np.copysign(np.inf, margins), margins)


class Model(NamedTuple):
    """All that predictions need. It holds no fitted rows, so it is cheap to send to Dask's workers."""

    estimate: Estimate
    coding: Coding
    estimability: Estimability | None
    effects: "Effects | None" = None
    groups: Any = None  # the new rows' levels of the factors that have effects, unless X holds them

    def predictions(self, link: bool, X: Any, offset: Any) -> Floats:
        """Probabilities or, on the `link` scale, log-odds. X may be the fitted rows, as a `LocalData`."""
        self.require_offset(X, offset)
        if self.effects:
            numbers.require_in_memory(X, "X_new")
        if numbers.is_dask(X):
            return self._lazily(partial(self.predictions, link), X, offset)
        family, model = self.estimate.family, self._for_rows(X)
        if not link:
            chances = model.predicted(PROBABILITIES, *self.read(X, offset))
            return chances[:, 1].copy() if family == BINARY else chances
        margins = with_infinities(model.predicted(MARGINS, *self.read(X, offset)).T)
        with np.errstate(invalid="ignore"):  # two classes that are both ruled out have no odds
            return np.ascontiguousarray(family.squeezed(family.pinned(margins)).T)

    def fitted_chances(self, rows: LocalData) -> Floats:
        """Every class's probability in the fitted rows."""
        return self._for_rows(rows).predicted(PROBABILITIES, *self.read(rows, None))

    def design_matrix(self, X: Any) -> Any:
        """The design with any intercept first. It is sparse only if the user's X was."""
        if isinstance(X, LocalData):
            design, incomplete = X.design, None
        else:
            numbers.require_in_memory(X, "X_new")
            design, _, incomplete = self.coding.design(X, [])
        ones = np.ones((design.n, int(self.coding.intercept)))
        if design.sparse and not self.coding.variables:
            from scipy import sparse

            return sparse.hstack([sparse.csr_array(ones), design.X], "csr")
        matrix = np.hstack([ones, design.X.toarray() if design.sparse else design.X])
        if incomplete is not None:
            matrix[incomplete] = np.nan
        return matrix

    def intervals(self, covariance: Covariance, level: float, X: Any, offset: Any) -> Floats:
        self.require_offset(X, offset)
        if numbers.is_dask(X):
            wald.require_level(level)
            return self._lazily(partial(self.intervals, covariance, level), X, offset, 2)
        (design, offset, incomplete), family = self.read(X, offset), self.estimate.family
        rows = LocalData(design, np.zeros(design.n), offset=offset, family=family, intercept=self.coding.intercept)

        def under(root: Floats) -> Floats:
            return blocks.by_row(rows, LogOdds(self.estimate, root))

        with blas.one_thread(self.estimate.theta.size, design.n):
            unknown = np.isnan(self._for_rows(X).predicted(PROBABILITIES, design, offset, incomplete)[:, 0])
            centres, std_err = under(covariance.root)
            std_err = covariance.errors(lambda root: under(root)[1], std_err)
        centres[:, unknown] = np.nan
        limits = wald.interval(family.squeezed(centres).T, family.squeezed(std_err).T, level, covariance.df)
        return np.ascontiguousarray(BINARY.probabilities(limits))

    def _for_rows(self, X: Any) -> Self:
        """The model for X. Fitted rows are known to be determined, and fixed effects check new ones themselves."""
        unchecked = isinstance(X, LocalData) or (self.effects and self.effects.aliases is not None)
        return self._replace(estimability=None) if unchecked else self

    def predicted(self, kind: int, design: Design, offset: Floats, incomplete: Mask | None) -> Floats:
        """Margins or every class's probability, with NaN for the rows that are incomplete or are not determined."""
        estimate, coding = self.estimate, self.coding
        family, theta = estimate.family, estimate.theta
        if estimate.direction is not None:
            with np.errstate(all="ignore"):  # `predict` names any value that is not finite
                offset = ruled_out(estimate, design.X).T.ravel() + (offset if offset.size else 0)
        intercept = theta[:, -1] if theta.shape[1] > len(coding.names) else np.zeros(family.outputs)
        chances = predict(family, theta[:, : design.p], intercept, design, offset, kind, coding.user_names)
        if incomplete is not None:
            chances[incomplete] = np.nan
        if self.estimability is not None:
            chances[self.estimability.undetermined(design.X, estimate)] = np.nan
        return chances

    def read(self, X: Any, offset: Any) -> tuple[Design, Floats, Mask | None]:
        """The design, the sum of all the offsets, and which rows are incomplete if any are."""
        if isinstance(X, LocalData):
            return X.design, X.offset, None
        pairing.require_same_order({"X_new": X, "offset": offset})
        named = self.coding.named_offsets(offset is not None)
        design, own, incomplete = self.coding.design(X, named)
        if named and not own.size and offset is None:
            raise self._lacks_offset()
        if self.coding.formula and offset is not None and np.shape(offset)[:1] == (design.n,):
            offset = numbers.real_array(offset, "offset")
            gaps = np.isnan(offset).reshape(design.n, -1).any(axis=1)  # a formula takes them as incomplete rows
            offset = np.where(np.isnan(offset), 0.0, offset)
            incomplete = gaps if incomplete is None else incomplete | gaps
        offset = numbers.row_offsets(offset, design.n, self.estimate.family.outputs)
        if own.size:
            offset = numbers.require_finite(own + offset if offset.size else own, "offset")
        if self.effects:
            effects, unknown = self.effects.of_rows(X, self.groups, design)
            offset = effects + offset if offset.size else effects
            incomplete = unknown if incomplete is None else incomplete | unknown
        return design, offset, incomplete

    def require_offset(self, X: Any, offset: Any) -> None:
        """Refuse new rows that lack the offset of the fit, and fitted rows that come with another."""
        if isinstance(X, LocalData):
            if offset is not None or self.groups is not None:
                name = "groups" if offset is None else "offset"
                raise TypeError(f"{name} goes with X_new. The fitted rows have their own, so pass both or neither.")
            return
        if offset is None and self.coding.needs_offset:
            raise ValueError(NEEDS_OFFSET)
        if offset is None and (self.coding.offsets or self.coding.offset_column) and not columns.is_frame(X):
            raise self._lacks_offset()

    def _lacks_offset(self) -> ValueError:
        name = self.coding.named_offsets(False)[0].name
        return ValueError(
            f"The model has the offset {name}, which X does not hold. Pass offset=, or offset=0 to mean none."
        )

    def _lazily(self, method: Callable[..., Floats], X: Any, offset: Any, *last_axis: int) -> Any:
        from fastlr._inputs.dask import rowwise, table

        classes = self.estimate.family.squeezed(self.estimate.theta).shape[:-1]
        return rowwise.lazily(method, table.as_matrix(X), offset, np.empty((0, *classes, *last_axis)))
