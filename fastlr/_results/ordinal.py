"""What the result of `ordinal_logit` has of its own: thresholds, each level's probability, and the test of its odds."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastlr._data import blas
from fastlr._data.local.design import Design
from fastlr._inputs import numbers
from fastlr._inputs.errors import quoted
from fastlr._kernels import Floats
from fastlr._models.families import BINARY
from fastlr._models.ordinal import Ordinal
from fastlr._results.new_rows import Mask, Model, with_infinities
from fastlr._results.predictor import MARGINS
from fastlr._solvers import plan
from fastlr._statistics import wald
from fastlr._statistics.covariance import Covariance
from fastlr._statistics.probabilities import margins_of
from fastlr._statistics.terms import model_terms

if TYPE_CHECKING:
    from fastlr._results.logit import LogitResult

_MOST_PROBABILITIES = 2**28  # 2 GB


class ScoreTest(NamedTuple):
    statistic: float
    df: int
    p_value: float


def thresholds(fit: "LogitResult") -> tuple[Floats, Floats]:
    """The thresholds, and their standard errors."""
    estimate, known, p = fit._estimate, fit._estimability, len(fit.terms)
    values, std_err = -estimate.theta[0, p:], fit._covariance.std_err()[p:]
    if known and known.free is not None and estimate.direction is not None:
        infinite = np.linalg.norm(known.free[0, -values.size :], axis=1) > 1
        values[infinite], std_err[infinite] = np.copysign(np.inf, -estimate.direction[0, p:])[infinite], np.nan
    return values, std_err


def proportional_odds_test(fit: "LogitResult", term: str | None) -> ScoreTest:
    from fastlr._statistics.proportional_odds import score_test

    estimate, terms = fit._estimate, {each.name: each.columns for each in model_terms(fit._coding)}
    fit._require_model_cov("proportional_odds_test")
    if term is not None and term not in terms:
        raise ValueError(f"The fit has no term {term!r}. It has {quoted(terms)}.")
    columns = [j for j in (range(len(fit.terms)) if term is None else terms[term]) if j not in estimate.dependent]
    if fit.classes.size == 2 or not columns:
        raise ValueError("proportional_odds_test needs three or more levels, and a term that has an estimate.")
    if estimate.direction is not None:
        raise ValueError("proportional_odds_test needs finite estimates, but the fit is separated. Merge rare levels.")
    if (size := (fit.classes.size - 1) * (len(fit.terms) + 1)) > plan.MOST_PARAMETERS:
        raise ValueError(
            f"proportional_odds_test compares the fit with one of {size:,} parameters, but the limit is "
            f"{plan.MOST_PARAMETERS:,}. Merge levels of y."
        )
    statistic, df = score_test(fit._require_rows("proportional_odds_test"), columns)
    return ScoreTest(statistic, df, wald.chi_square_p_value(statistic, df))


class OrdinalModel(Model):
    """An ordinal model, whose cuts each give a model of two classes."""

    def predictions(self, link: bool, X: Any, offset: Any) -> Floats:
        model, rows = self._for_rows(X), self._rows(X, offset)
        if link:
            return with_infinities(model._at_cut(None).predicted(MARGINS, *rows)[:, 0])
        return np.ascontiguousarray(self._reported(self._family.level_probabilities(model._log_odds(*rows))))

    def intervals(self, covariance: Covariance, level: float, X: Any, offset: Any) -> Floats:
        """Wald's intervals, from the log-odds of each level against all the others."""
        model, rows = self._for_rows(X), self._rows(X, offset)
        log_odds, design = model._log_odds(*rows), rows[0]
        edges = np.pad(log_odds, ((1, 1), (0, 0)), constant_values=(np.inf, -np.inf))
        below, above = BINARY.class_probabilities(edges).reshape(2, *edges.shape)
        rest = below[:-1] + above[1:]  # the probability of any other level
        with np.errstate(all="ignore"), blas.one_thread(self.estimate.theta.size, design.n):
            centres = np.log(self._family.level_probabilities(log_odds) / rest)
            pulls = 1 / np.expm1(-np.diff(edges, axis=0))
            by_lower, by_upper = (below[:-1] + pulls) / rest, -(above[1:] + pulls) / rest

            def under(root: Floats) -> Floats:
                shared, cuts = margins_of(design.X, root[: design.p].T).T, np.pad(root[design.p :], ((1, 1), (0, 0)))
                spreads = (
                    by_lower[k, :, None] * (shared + cuts[k]) + by_upper[k, :, None] * (shared + cuts[k + 1])
                    for k in range(len(rest))
                )
                return np.array([np.linalg.norm(each, axis=1) for each in spreads])

            std_err = np.where(np.isfinite(centres), covariance.errors(under), np.nan)
        limits = wald.interval(self._reported(centres), self._reported(std_err), level, covariance.df)
        return np.ascontiguousarray(BINARY.probabilities(limits))

    def fitted_chances(self, rows: Any) -> Floats:
        return self._family.level_probabilities(self._for_rows(rows)._log_odds(*self.read(rows, None))).T

    @property
    def _family(self) -> Ordinal:
        assert isinstance(self.estimate.family, Ordinal)
        return self.estimate.family

    def _rows(self, X: Any, offset: Any) -> tuple[Design, Floats, Mask | None]:
        numbers.require_in_memory(X, "X_new")
        self.require_offset(X, offset)
        return self.read(X, offset)

    def _reported(self, values: Floats) -> Floats:
        """With two levels there is only the higher, as in `logit`."""
        return values[1] if len(values) == 2 else values.T

    def _at_cut(self, k: int | None) -> Model:
        p, known = len(self.coding.names), self.estimability
        return Model(self.estimate.at_cut(k, p), self.coding, known and known.at_cut(k, p))

    def _log_odds(self, design: Design, offset: Floats, incomplete: Mask | None) -> Floats:
        """The log-odds of being above each level but the last, with a column for each row."""
        if design.n * self._family.classes > _MOST_PROBABILITIES:
            raise ValueError(
                f"{design.n:,} rows and {self._family.classes:,} levels have over {_MOST_PROBABILITIES:,} "
                "probabilities. Predict fewer rows at a time, or use scale='link'."
            )
        cuts = self.estimate.theta[0, len(self.coding.names) :]
        if self.estimate.direction is None:
            return self._at_cut(None).predicted(MARGINS, design, offset, incomplete).T + cuts[:, None]
        each = (self._at_cut(k).predicted(MARGINS, design, offset, incomplete).T for k in range(cuts.size))
        return np.vstack(list(each))
