"""The result of `logit`. It holds the estimate, and derives the rest on request."""

import math
import sys
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastlr._inputs import caller, numbers
from fastlr._inputs.coding import Coding
from fastlr._inputs.problem import Response
from fastlr._kernels import Floats
from fastlr._solvers.estimate import Estimate
from fastlr._statistics import blas
from fastlr._statistics.covariance import Covariance
from fastlr._statistics.source import Source
from fastlr.exceptions import ConvergenceWarning

if TYPE_CHECKING:
    from fastlr._results.bootstrap import Bootstrap
    from fastlr._results.table import Table
    from fastlr._statistics.profile import Profiles


SAVED_LEVEL = 0.95  # of the profile intervals that a saved Firth fit holds


class LikelihoodRatioTest(NamedTuple):
    statistic: float
    df: int
    p_value: float


class LogitResult:
    """A fitted logistic regression, from `fastlr.logit`.

    Arrays follow `terms`, with the intercept first. With three or more classes they gain a leading axis, for the
    classes after the first. A collinear term reads NaN. A separated one reads ±inf, and its errors and tests NaN.
    A robust error that has no estimate reads NaN too.
    """

    def __init__(
        self,
        estimate: Estimate,
        coding: Coding,
        response: Response,
        cov_type: str = "model",
        robust_root: Floats | None = None,
        null_deviance: float | None = None,
        unseen_root: Floats | None = None,
        excess_root: Floats | None = None,
        ratio_statistics: Floats | None = None,
        profile_limits: dict[float, Floats] | None = None,
    ) -> None:
        self._estimate, self._coding, self._response = estimate, coding, response
        self.cov_type, self._robust_root, self._unseen_root = cov_type, robust_root, unseen_root
        self._excess_root, self._null_deviance = excess_root, null_deviance
        self._ratio_statistics, self._profile_limits = ratio_statistics, profile_limits  # kept once they are found
        self._source: Source | None = None  # a loaded fit has none

    def __setstate__(self, state: dict[str, Any]) -> None:
        """In the pickles of version 0.1.0, the private parts have public names, and some are absent."""
        self._unseen_root = self._excess_root = self._ratio_statistics = self._profile_limits = None
        vars(self).update({name if name == "cov_type" else f"_{name.lstrip('_')}": state[name] for name in state})

    def __repr__(self) -> str:
        return f"<LogitResult: {len(self.terms)} terms, {self.n_obs:,} observations. See summary().>"

    @property
    def terms(self) -> list[str]:
        """The names of the coefficients."""
        return ["Intercept"] * self._coding.intercept + self._coding.names

    @property
    def classes(self) -> NDArray[Any]:
        """The labels: the reference, and then the event or the other classes. It is empty with `trials`."""
        return self._response.classes.copy()

    @property
    def firth(self) -> bool:
        """Whether the fit has Firth's correction."""
        return self._estimate.penalty is not None

    @property
    def converged(self) -> bool:
        """Whether the fit reached its optimum or, under separation, its limit."""
        return self._estimate.converged

    @property
    def n_separated(self) -> int:
        """The number of rows whose label the limit predicts with certainty."""
        return self._estimate.separated

    @property
    def infinite_terms(self) -> list[str]:
        """The terms that separation leaves without a finite coefficient."""
        width = self._estimate.theta.shape[1]
        places = {(parameter + self._coding.intercept) % width for parameter in self._estimate.unbounded}
        return [self.terms[j] for j in sorted(places)]

    @property
    def coef(self) -> Floats:
        """The coefficients, in log-odds."""
        return self._arranged(limiting_values(self._estimate))

    @property
    def std_err(self) -> Floats:
        """The standard errors."""
        return self._arranged(finite_only(self._estimate, self._covariance.std_err()))

    @property
    def cov(self) -> Floats:
        """The covariance of `coef`, with shape `coef.shape * 2`."""
        # A last column, of zeros or NaN, spreads the errors that are missing.
        root = np.concatenate([self._arranged(self._covariance.root), 0 * self.std_err[..., None]], axis=-1)
        with blas.one_thread(len(self._estimate.root)):
            if self._excess_root is None:
                return np.tensordot(root, root, (-1, -1))
            excess = self._arranged(self._excess_root)
            return np.tensordot(root, root, (-1, -1)) - np.tensordot(excess, excess, (-1, -1))

    @property
    def z(self) -> Floats:
        """Each coefficient over its standard error."""
        with np.errstate(all="ignore"):
            return self.coef / self.std_err

    @property
    def p_value(self) -> Floats:
        """Two-sided p-values: Wald's or, under Firth, those of the penalised likelihood ratio."""
        from fastlr._statistics import wald

        return wald.p_value(self._signed_roots(self._usual_method()), self.df_t)

    @property
    def log_p_value(self) -> Floats:
        """Their natural logs, which stay finite where `p_value` underflows."""
        from fastlr._statistics import wald

        return wald.log_p_value(self._signed_roots(self._usual_method()), self.df_t)

    @property
    def df_t(self) -> float:
        """The degrees of freedom of the Student's t behind tests and intervals: infinite where they use the normal."""
        return self._covariance.df

    @property
    def weight_type(self) -> str | None:
        """How the weights were read: "frequency", "sampling", or "trials" of proportions. None if there were none."""
        return self._response.weight_type

    @property
    def n_obs(self) -> float:
        """The number of rows with weight, each counted as often as a frequency weight says."""
        n = self._response.n_obs
        return int(n) if float(n).is_integer() else n

    @property
    def n_dropped(self) -> int:
        """The number of incomplete rows that a formula dropped."""
        return self._response.dropped

    @property
    def df_resid(self) -> float:
        """`n_obs` less the number of parameters that are not collinear."""
        return self.n_obs - self._estimate.rank

    @property
    def log_likelihood(self) -> float:
        """Without Firth's penalty. With `trials`, it includes the binomial coefficients."""
        return self._response.log_choices - self._estimate.loss

    @property
    def penalised_log_likelihood(self) -> float:
        """What the fit maximises: `log_likelihood`, plus half the log determinant of the information under Firth."""
        return self.log_likelihood - (self._estimate.penalty or 0.0)

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood that is lost against a model with a parameter for each row."""
        return max(0.0, 2 * (self._estimate.loss - self._response.saturated_loss))

    @property
    def null_deviance(self) -> float:
        """The deviance with only the intercept, if any, and the offset."""
        if self._null_deviance is None:
            assert self._source
            self._null_deviance = max(0.0, 2 * (self._source.null_loss() - self._response.saturated_loss))
        return self._null_deviance

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return 2 * self._estimate.rank - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, for `n_obs` observations."""
        return math.log(self.n_obs) * self._estimate.rank - 2 * self.log_likelihood

    def conf_int(self, level: float = 0.95, method: str | None = None) -> Floats:
        """Confidence intervals, with shape `(*coef.shape, 2)`.

        "wald" is the coefficient give or take some standard errors. "profile" solves for where the likelihood ratio
        test would reject, with Firth's penalty if the fit has it. It is better in small samples, and needs
        `cov="model"`. The default is "profile" under Firth, and otherwise "wald".
        """
        from fastlr._statistics import wald

        critical = wald.critical_value(level)
        numbers.choice(method, "method", (None, "wald", "profile"))
        if (method or self._usual_method(level)) == "wald":
            return wald.interval(self.coef, self.std_err, level, self.df_t)
        known = self._profile_limits or {}
        if (limits := known.get(float(level))) is None:
            limits, finite = np.full((self._estimate.theta.size, 2), np.nan), self._finite_parameters()
            profiles = self._profiles("A profile interval")
            if finite:
                with self._one_thread():
                    limits[finite] = reached(profiles.intervals(finite, critical))
            self._profile_limits = known | {float(level): limits}
        return self._arranged(limits.copy())

    def profile_statistics(self) -> Floats:
        """For each coefficient, the likelihood-ratio statistic against zero, with Firth's penalty if the fit has it."""
        if self._ratio_statistics is None:
            profiles, finite = self._profiles("A profile test"), self._finite_parameters()
            statistics = np.full(self._estimate.theta.size, np.nan)
            if finite:
                with self._one_thread():
                    statistics[finite] = reached(profiles.statistics(finite))
            self._ratio_statistics = statistics
        return self._arranged(self._ratio_statistics.copy())

    def summary(self, level: float = 0.95) -> "Table":
        """The model, and a row for each coefficient. Under Firth, its intervals and p-values are the profile's."""
        from fastlr._results import reports

        return reports.summary(self, level)

    def odds_ratios(self, level: float = 0.95, method: str | None = None) -> "Table":
        """`exp(coef)`, with intervals by `method`: by default Wald's or, under Firth, the profile's."""
        from fastlr._results import reports

        return reports.odds_ratios(self, level, method)

    def marginal_effects(self, discrete: bool = True, level: float = 0.95) -> "Table":
        """The average change in probability for each predictor, with errors by the delta method.

        An effect belongs to a column of the data, in its own units, and goes through every term that uses that column.
        A number's is a derivative. That of a level, or of a column of 0 and 1, is a difference from the reference.
        `discrete=False` instead differentiates each column of the design alone. With three or more classes, every
        class has its rows. An effect that the data do not determine reads NaN.
        """
        from fastlr._results.effect_table import effect_table

        with self._one_thread():
            return effect_table(self, numbers.flag(discrete, "discrete"), level)

    def lr_test(self, smaller_fit: "LogitResult") -> LikelihoodRatioTest:
        """The likelihood-ratio test of this model against one that is nested in it, on the same rows.

        Both are checked against the rows, if the fits hold them in memory. Under Firth it is the penalised test, in
        which the smaller model keeps this one's penalty.
        """
        from scipy.special import chdtrc

        from fastlr._statistics import comparison, nesting

        df = comparison.degrees_of_freedom(self, smaller_fit)
        if self.firth:
            purpose = "A penalised likelihood-ratio test"
            left_out = nesting.left_out(self._require_source(purpose), smaller_fit._require_source(purpose))
            with self._one_thread():
                statistic = float(reached(np.array(self._profiles(purpose).ratio_statistic(left_out))))
        else:
            statistic = comparison.ratio_statistic(self, smaller_fit)
        return LikelihoodRatioTest(statistic, df, float(chdtrc(df, statistic)))

    def predict(self, X_new: Any, offset: ArrayLike | None = None) -> Floats:
        """The probability of the event, with shape `(n,)`, or of each of three or more classes: `(n, classes)`.

        `X_new` is a frame, whose columns are found by name and coded as in the fit, or a design with a column for each
        term after the intercept. `offset` stands for the fit's own, and is read from the frame if that named a column.
        A row reads NaN if the data do not determine it: if it is in an empty cell of an interaction, breaks a relation
        between collinear columns, or lies in the gap between separated classes.
        """
        from fastlr._results import prediction

        return prediction.probabilities(self._estimate, self._coding, X_new, offset)

    def predict_interval(self, X_new: Any, offset: ArrayLike | None = None, level: float = 0.95) -> Floats:
        """Confidence limits for `predict`, along a new last axis: Wald's for the log-odds, as probabilities.

        They are NaN where `predict` is, and where separation makes a probability exactly 0 or 1.
        """
        from fastlr._results import prediction

        with blas.one_thread(len(self._estimate.root), _most_rows(X_new)):
            return prediction.intervals(self._estimate, self._covariance, self._coding, X_new, offset, level)

    def bootstrap(self, resamples: int, seed: Any = None, *, verbose: bool = False) -> "Bootstrap":
        """Refit on resamples of the observations or, if the fit has `groups`, of its clusters.

        The result's `conf_int` gives percentile and BCa intervals. A `seed`, which is a whole number or a NumPy
        generator, gives the same resamples at any number of threads. `verbose` shows a progress bar.
        """
        from fastlr._results.bootstrap import bootstrap

        return bootstrap(self, resamples, seed, verbose)

    def _require_source(self, purpose: str) -> Source:
        """The rows that were fitted, if they are at hand and unchanged."""
        if self._source is None:
            raise ValueError(f"{purpose} needs the data, which a loaded fit does not hold. Fit the model again.")
        self._source.require_unchanged()
        return self._source

    @property
    def _covariance(self) -> Covariance:
        roots = self._robust_root, self._unseen_root, self._excess_root
        return Covariance.of(self.cov_type, self._estimate, self._response, roots)

    @property
    def _lacks_errors(self) -> bool:
        """Whether a term that has an estimate could be without an error."""
        return self._unseen_root is not None or self._excess_root is not None

    def _one_thread(self) -> AbstractContextManager[None]:
        """For work on the fitted rows."""
        return blas.one_thread(len(self._estimate.root), self._source.sample.data.n_rows if self._source else 0)

    def _usual_method(self, level: float | None = None) -> str:
        """That of the tests, or of the intervals at a level, where the user names none."""
        if not self.firth or (self._source is None and self._ratio_statistics is None):
            return "wald"
        if self._source or level is None or level in (self._profile_limits or ()):
            return "profile"
        message = f"A loaded fit holds no profile intervals at level={level}, so these are Wald's. Fit the model again."
        caller.warn(message)
        return "wald"

    def _signed_roots(self, method: str) -> Floats:
        """The statistics that the p-values of this method refer to the normal distribution, or to Student's t."""
        return self.z if method == "wald" else np.copysign(np.sqrt(self.profile_statistics()), self.coef)

    def _before_saving(self) -> None:
        """Find what a summary needs from the rows, which are not saved."""
        if self.firth and self._source and not self._source.changed():
            self.profile_statistics()
            self.conf_int(SAVED_LEVEL)

    def _without_errors(self) -> list[str]:
        """The terms that have an estimate, but no error."""
        lacking = np.atleast_2d(np.isfinite(self.coef) & np.isnan(self.std_err)).any(axis=0)
        return [self.terms[j] for j in np.flatnonzero(lacking)]

    def _require_trust(self, purpose: str) -> None:
        if self.cov_type != "model":
            raise ValueError(
                f"{purpose} trusts the likelihood, which cov={self.cov_type!r} does not. Use Wald's, or cov='model'."
            )

    def _profiles(self, purpose: str) -> "Profiles":
        from fastlr._statistics.profile import Profiles

        self._require_trust(purpose)
        return Profiles(self._require_source(purpose).remaining, self._estimate)

    def _finite_parameters(self) -> list[int]:
        estimate = self._estimate
        width, infinite = estimate.theta.shape[1], set(estimate.unbounded)
        return [k for k in range(estimate.theta.size) if not (k in infinite or k % width in estimate.dependent)]

    def _arranged(self, values: Floats) -> Floats:
        """From a row for each flattened parameter to the user's shape and order."""
        values = values.reshape(self._estimate.theta.shape + values.shape[1:])
        if self._coding.intercept:
            values = np.concatenate([values[:, -1:], values[:, :-1]], axis=1)
        return values[0] if len(values) == 1 else values


def limiting_values(estimate: Estimate) -> Floats:
    """The flattened parameters as they are reported: NaN if collinear, and infinite if separation leaves them open."""
    values = finite_only(estimate, estimate.theta.flatten())
    if estimate.direction is not None:
        values[estimate.unbounded] = np.where(estimate.direction.ravel()[estimate.unbounded] < 0, -np.inf, np.inf)
    return values


def finite_only(estimate: Estimate, values: Floats) -> Floats:
    """Put NaN, in place, in the rows of the flattened parameters that have no finite estimate."""
    if estimate.unbounded:
        values[estimate.unbounded] = np.nan
    for column in estimate.dependent:
        values[column :: estimate.theta.shape[1]] = np.nan
    return values


def _most_rows(X: Any) -> int:
    """The rows of X if it is an array or a frame in memory, and otherwise a number too large to be few."""
    shape = () if numbers.is_dask(X) else getattr(X, "shape", ())
    return shape[0] if shape else sys.maxsize


def reached(values: Floats) -> Floats:
    """Results of profiles, with a warning if any is missing."""
    if np.isnan(values).any():
        message = "Some profiles could not be followed as far as needed, so their results are NaN. Use Wald's there."
        caller.warn(message, ConvergenceWarning)
    return values
