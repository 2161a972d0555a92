"""The result of `logit`. It holds the estimate, and derives the rest on request."""

import math
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastlr._data import Indices, blas
from fastlr._data.local.data import LocalData
from fastlr._inputs import caller, numbers
from fastlr._inputs.coding import Coding
from fastlr._inputs.problem import Response
from fastlr._kernels import Floats
from fastlr._models.ordinal import Ordinal
from fastlr._results import (
    averages,
    choices,
    comparison,
    diagnostics,
    messages,
    new_rows,
    ordinal,
    refusals,
    reports,
    side_by_side,
    term_tests,
)
from fastlr._results.named import named
from fastlr._results.table import Table
from fastlr._solvers.estimate import Estimate
from fastlr._statistics import goodness, wald
from fastlr._statistics.covariance import Covariance
from fastlr._statistics.estimability import Estimability, estimability
from fastlr._statistics.hypotheses import Hypotheses
from fastlr._statistics.rows import FittedRows

if TYPE_CHECKING:
    from sklearn.linear_model import LogisticRegression

    from fastlr._results.bootstrap import Bootstrap
    from fastlr._results.group_effects import Effects, GroupEffects
    from fastlr._results.grouped import Fit
    from fastlr._statistics.profile import Profiles


def _renamed(theirs: str, ours: str) -> Any:
    """An attribute that users of statsmodels reach for, which fails with our name for it."""

    def refuse(fit: "LogitResult") -> None:
        raise AttributeError(f"A result of fastlr.logit has no {theirs}. Use {ours}.")

    return property(refuse)


class LogitResult:
    """A fitted logistic regression, from `fastlr.logit`, `ordinal_logit` or `conditional_logit`.

    Arrays follow `terms`, with the intercept first. With three or more classes they gain a leading axis, for the
    classes after the first. A collinear term reads NaN. A separated one reads ±inf, and its errors and tests NaN.
    A robust error that has no estimate reads NaN too. `coef`, `std_err`, `z` and the p-values also take a term's name
    as an index, as in `fit.coef["age"]`. An ordinal or conditional fit has only slopes in these arrays.

    Attributes
    ----------
    converged : bool
        Whether the fit reached its optimum or, under separation, its limit.
    firth : bool
        Whether it has Firth's correction.
    cov_type : str
        The kind of covariance behind the errors, such as "model" or "cluster".
    df_t : float
        The degrees of freedom of the Student's t behind tests and intervals: infinite where they use the normal.
    weight_type : str or None
        How any weights were read: "frequency", "sampling", or "trials" of proportions.
    n_obs : int or float
        The number of rows with weight, each counted as often as a frequency weight says.
    n_dropped, n_separated : int
        The incomplete rows that a formula dropped, and the rows whose label the limit predicts with certainty.
    """

    params, bse, pvalues = _renamed("params", "coef"), _renamed("bse", "std_err"), _renamed("pvalues", "p_value")

    def __init__(
        self, estimate: Estimate, coding: Coding, response: Response, covariance: Covariance, rows: FittedRows | None
    ) -> None:
        self._estimate, self._coding, self._response, self._covariance = estimate, coding, response, covariance
        self._rows = rows  # a loaded fit has none
        self._effects: Effects | None = None  # of groups, if the model has any
        self.converged, self.firth = estimate.converged, estimate.penalty is not None
        self.cov_type, self.df_t, self.weight_type = covariance.kind, covariance.df, response.weight_type
        self.n_obs = int(response.n_obs) if float(response.n_obs).is_integer() else response.n_obs
        self.n_dropped, self.n_separated = response.dropped, estimate.separated
        # These need the rows, and are kept once they are found.
        self._null_deviance: float | None = None
        self._profile_statistics: Floats | None = None
        self._profile_limits: dict[float, Floats] = {}  # by level
        if rows and rows.borrowed:
            _ = self._estimability  # now, since predictions must work even if the user changes X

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
    def rows(self) -> NDArray[np.bool_]:
        """A mask of the data's rows that were fitted: those that are complete and have weight."""
        return self._require_local_rows("rows").used

    @property
    def infinite_terms(self) -> list[str]:
        """The terms that separation leaves without a finite coefficient."""
        width = self._estimate.theta.shape[1]
        places = {(parameter + self._coding.intercept) % width for parameter in self._estimate.unbounded}
        return [self.terms[j] for j in sorted(places)]

    @property
    def coef(self) -> Floats:
        """The coefficients, in log-odds."""
        return named(self._arranged(self._estimate.limiting_values()), self.terms)

    @property
    def thresholds(self) -> Floats:
        """For each level of an ordinal fit but the last, the log-odds of being at or below it when `X @ coef` is 0.

        They can be indexed by names such as "low|high". Separation can make them infinite.
        """
        return self._thresholds("thresholds")[0]

    @property
    def threshold_std_err(self) -> Floats:
        """The standard errors of the `thresholds`."""
        return self._thresholds("threshold_std_err")[1]

    @property
    def n_uninformative(self) -> int:
        """The number of groups that a conditional fit left out, since all their rows have the same label."""
        self._require("n_uninformative")
        return self._response.n_uninformative

    @property
    def std_err(self) -> Floats:
        """The standard errors."""
        return named(self._arranged(self._estimate.finite_only(self._covariance.std_err())), self.terms)

    @property
    def cov(self) -> Floats:
        """The covariance of `coef`, with shape `coef.shape * 2`."""
        # A last column, of zeros or NaN, spreads the errors that are missing.
        root = np.concatenate([self._arranged(self._covariance.root), 0 * self.std_err[..., None]], axis=-1)
        with blas.one_thread(self._estimate.theta.size):
            cov = np.tensordot(root, root, (-1, -1))
            if self._covariance.excess is not None:
                excess = self._arranged(self._covariance.excess)
                cov -= np.tensordot(excess, excess, (-1, -1))
        return cov

    @property
    def z(self) -> Floats:
        """Each coefficient over its standard error."""
        with np.errstate(all="ignore"):
            return self.coef / self.std_err

    @property
    def p_value(self) -> Floats:
        """Two-sided p-values: Wald's or, under Firth, those of the penalised likelihood ratio."""
        return named(wald.p_value(self._signed_roots(self._default_method()), self.df_t), self.terms)

    @property
    def log_p_value(self) -> Floats:
        """The natural logs of the p-values, which stay finite where `p_value` underflows."""
        return named(wald.log_p_value(self._signed_roots(self._default_method()), self.df_t), self.terms)

    @property
    def df_resid(self) -> float:
        """`n_obs` less the number of parameters that are not collinear."""
        return self.n_obs - self._estimate.rank

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood, without Firth's penalty. With `trials`, it includes the binomial coefficients."""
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
            assert self._rows
            self._null_deviance = max(0.0, 2 * (self._rows.null_loss() - self._response.saturated_loss))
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
        wald.require_level(level)
        numbers.choice(method, "method", (None, "wald", "profile"))
        if (method or self._default_method(level)) == "wald":
            return wald.interval(np.asarray(self.coef), np.asarray(self.std_err), level, self.df_t)
        if float(level) not in self._profile_limits:
            self._profile_limits[float(level)] = self._profiled("A profile interval", level)
        return self._profile_limits[float(level)].copy()

    def profile_statistics(self) -> Floats:
        """For each coefficient, the likelihood-ratio statistic against zero, with Firth's penalty if the fit has it."""
        if self._profile_statistics is None:
            self._profile_statistics = self._profiled("A profile test", None)
        return self._profile_statistics.copy()

    def summary(self, level: float = 0.95) -> Table:
        """The model, and a row for each coefficient. Under Firth, its intervals and p-values are the profile's."""
        return reports.summary(self, level)

    def odds_ratios(self, level: float = 0.95, method: str | None = None) -> Table:
        """`exp(coef)`, with intervals by `method`: by default Wald's or, under Firth, the profile's."""
        return reports.odds_ratios(self, level, method)

    def marginal_effects(self, discrete: bool = True, level: float = 0.95, *, at: Any = None, by: Any = None) -> Table:
        """The average change in probability for each predictor, with errors by the delta method.

        An effect belongs to a column of the data, in its own units, and goes through every term that uses that column.
        A number's is a derivative. That of a level, or of a column of 0 and 1, is a difference from the reference.
        `discrete=False` instead differentiates each column of the design alone. With three or more classes, every
        class has its rows. An effect that the data do not determine reads NaN. `at` and `by` are as for `margins`.
        """
        with self._answering("marginal_effects"):
            return averages.marginal_effects(self, numbers.flag(discrete, "discrete"), level, at, by)

    def margins(
        self,
        variable: str | None = None,
        at: Any = None,
        by: Any = None,
        compare: str | None = None,
        level: float = 0.95,
    ) -> Table:
        """Adjusted risks: the mean probability if every fitted row had each value of a variable, in column "estimate".

        Parameters
        ----------
        variable : str, optional
            A column of the data. It takes the values that `at` gives it, or else each of its levels. A number with
            more than ten values takes its quartiles and extremes.
        at : dict or "mean", optional
            A value, or a list of them, for each of some columns. There are rows for each combination. "mean" sets each
            number to its mean, and each category to its levels' shares.
        by : str, array, or list of them, optional
            Average within each group of rows. It names a column that the model uses, or has a label for each row.
        compare : {"difference", "ratio", "odds_ratio"}, optional
            Compare the risk at each later value with that at the first, which for a category is its reference level.
        level : float
            The confidence level of the intervals, which come from the delta method.
        """
        with self._answering("margins"):
            return averages.margins(self, variable, at, by, compare, level)

    def wald_test(self, hypothesis: Any) -> term_tests.WaldTest:
        """Wald's joint test, under the fit's covariance: the chi-square `statistic`, its `df`, and the `p_value`.

        The `hypothesis` is a term such as "race", constraints such as "a = b, c = 0", a list of those, or a matrix with
        a column for each coefficient. With three or more classes it holds in each, unless it names them, as in
        "[bus]age = [car]age". Where single tests use Student's t, the p-value comes from F.
        """
        with self._answering("wald_test"):
            return term_tests.wald_test(self, hypothesis)

    def contrast(self, combinations: Any, level: float = 0.95) -> Table:
        """Linear combinations of the coefficients, with Wald's intervals, as log-odds and as odds ratios.

        They are written as for `wald_test`, such as "smoke + smoke:age * 30", and each has a row.
        """
        with self._answering("contrast"):
            return term_tests.contrast(self, combinations, level)

    def anova(self) -> Table:
        """A test of dropping each term: by the likelihood ratio, or by Wald's test under errors other than the model's.

        A term that is part of an interaction is tested without that interaction. Under Firth the ratio is penalised.
        """
        with self._answering("anova"):
            return term_tests.anova(self)

    def residuals(self, kind: str = "deviance") -> Floats:
        """The "deviance", "pearson" or "response" residual of each of the `rows`. The first two include its weight.

        With three or more classes, a deviance residual has no sign, and the others have a column for each class.
        """
        self._require("residuals")
        return diagnostics.residuals(self, kind)

    def influence(self) -> Table:
        """For each of the `rows`, its position in the data, its "leverage" and its "cooks_distance"."""
        self._require("influence")
        return diagnostics.influence(self)

    def vif(self) -> Table:
        """Each term's variance inflation factor under the fit's covariance, generalised if it has several columns."""
        with self._answering("vif"):
            return diagnostics.vif(self)

    def diagnostics(self) -> Table:
        """Pseudo-R², the AUC, the Brier score, the dispersion, and Hosmer and Lemeshow's test, on the fitted rows."""
        self._require("diagnostics")
        return diagnostics.diagnostics(self)

    def proportional_odds_test(self, term: str | None = None) -> ordinal.ScoreTest:
        """The score test that an ordinal fit's slopes, or one term's, are the same at every threshold.

        It gives the chi-square `statistic`, its `df` and the `p_value`, and needs `cov="model"`.
        """
        with self._answering("proportional_odds_test"):
            return ordinal.proportional_odds_test(self, term)

    def design_matrix(self, X_new: Any = None) -> Any:
        """An array with a column for each of `terms`, for the fitted `rows` or for new ones, coded as in the fit.

        An incomplete new row reads NaN. It is a CSR array if the fit's X was sparse.
        """
        self._require("design_matrix")
        return self._model.design_matrix(self._new_or_fitted(X_new, "design_matrix"))

    @property
    def fixed_effects(self) -> dict[str, "GroupEffects"]:
        """Each factor's effects, which map its levels to log-odds.

        The factor with the most levels holds the intercept, and the others are 0 at a reference level. A level that
        has only one outcome reads ±inf, and any other whose rows were all dropped or separated reads NaN.
        """
        return self._effects_for("fixed_effects").by_name()

    @property
    def random_effects(self) -> dict[str, "GroupEffects"]:
        """Each factor's random intercepts, which map its levels to their conditional modes."""
        return self._effects_for("random_effects").by_name()

    @property
    def random_sd(self) -> dict[str, float]:
        """The standard deviation of each factor's random intercepts. It may be exactly 0."""
        return self._effects_for("random_sd").sd_by_name()

    def variance_components(self, level: float = 0.95) -> Table:
        """For each factor of random intercepts, its "sd" and "variance", with intervals from the profile likelihood."""
        from fastlr._results import grouped

        return grouped.variance_components(self._effects_for("variance_components"), self._rows, level)

    def bias_corrected(self) -> "LogitResult":
        """This fit of one or two fixed effects, less the leading bias that short groups give its slopes.

        It is the analytic correction of R's `alpaca`, for predictors that do not depend on earlier outcomes. The
        effects and errors are those at the corrected slopes.
        """
        from fastlr._results import grouped

        return self._with_effects(grouped.bias_corrected(self, self._effects_for("bias_corrected")))

    def lr_test(self, smaller_fit: "LogitResult") -> comparison.LikelihoodRatioTest:
        """The likelihood-ratio test of this model against one that is nested in it, on the same rows.

        Both are checked against the rows, if the fits hold them in memory. Under Firth it is the penalised test, in
        which the smaller model keeps this one's penalty.
        """
        if not isinstance(smaller_fit, LogitResult):
            raise TypeError(f"smaller_fit must be a result of fastlr.logit, not {type(smaller_fit).__name__}.")
        return comparison.lr_test(self, smaller_fit)

    def predict(
        self, X_new: Any = None, offset: ArrayLike | None = None, scale: str = "response", *, groups: Any = None
    ) -> Floats:
        """The probability of the event, with shape `(n,)`, or of each of three or more classes: `(n, classes)`.

        `X_new` is a frame, whose columns are found by name and coded as in the fit, or a design with a column for each
        term after the intercept. `offset` stands for the fit's own, and is read from the frame if that named a column.
        Without `X_new`, the result is for the fitted `rows`. `scale="link"` gives log-odds against the reference class.

        A new row reads NaN if it is incomplete, or if the data do not determine it: if it is in an empty cell of an
        interaction, breaks a relation between collinear columns, or lies in the gap between separated classes.

        An ordinal fit's link is `X @ coef` plus the offset. A conditional fit gives each fitted row's probability given
        its group's number of events. Its new rows need `groups`, as labels or a column's name, and each has one event.

        The levels of fixed or random effects are read from the frame, or from `groups`, which is given as the fit's
        argument was. A level that the fit did not see has a random effect of 0, and under fixed effects reads NaN.
        """
        numbers.choice(scale, "scale", ("response", "link"))
        if scale == "link":
            self._require("scale='link'")
        if groups is not None:
            self._require("predict with groups")
        if self._kind == "conditional":
            return choices.probabilities(self, X_new, offset, groups)
        model = self._model if groups is None else self._model._replace(groups=groups)
        return model.predictions(scale == "link", self._new_or_fitted(X_new, "predict"), offset)

    def predict_interval(self, X_new: Any = None, offset: ArrayLike | None = None, level: float = 0.95) -> Floats:
        """Confidence limits for `predict`, along a new last axis: Wald's for the log-odds, as probabilities.

        They are NaN where `predict` is, and where separation makes a probability exactly 0 or 1.
        """
        self._require("predict_interval")
        return self._model.intervals(self._covariance, level, self._new_or_fitted(X_new, "predict_interval"), offset)

    def bootstrap(self, resamples: int, seed: Any = None, *, verbose: bool = False) -> "Bootstrap":
        """Refit on resamples of the observations or, if the fit has `groups`, of its clusters.

        The result's `conf_int` gives percentile and BCa intervals. A `seed`, which is a whole number or a NumPy
        generator, gives the same resamples at any number of threads. `verbose` shows a progress bar.
        """
        from fastlr._results.bootstrap import bootstrap

        self._require("bootstrap")
        return bootstrap(self, resamples, seed, verbose)

    def to_sklearn(self) -> "LogisticRegression":
        """This fit as scikit-learn's own `LogisticRegression`, which needs no fastlr and exports to ONNX or SQL.

        Its `classes_` are sorted, whichever is the event. Every term must be a plain column of numbers or booleans with
        a finite coefficient, and there must be no offset.
        """
        from fastlr._results import export

        self._require("to_sklearn")
        return export.from_logit(self)

    @property
    def _kind(self) -> str:
        """The kind of model, as `refusals` names it."""
        if self._effects:
            return self._effects.kind
        family = self._estimate.family
        return "many levels" if isinstance(family, Ordinal) and family.many_levels else family.kind

    def _require(self, call: str) -> None:
        """Refuse a call that has no right answer for this kind of model."""
        refusals.check(self._kind, call)

    @classmethod
    def _with_effects(cls, fit: "Fit") -> "LogitResult":
        assert fit.problem.coding
        result = cls(fit.rows.estimate, fit.problem.coding, fit.problem.response, fit.covariance, None)
        result._rows, result._effects, result._estimability = fit.rows, fit.effects, fit.estimability
        return result

    def _effects_for(self, call: str) -> "Effects":
        self._require(call)
        assert self._effects
        return self._effects

    @property
    def __maketables_coef_table__(self) -> Any:
        return side_by_side.coefficients(self)

    @property
    def __maketables_depvar__(self) -> str:
        return self._response.name

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return ["N", "pseudo_r2"]

    def __maketables_stat__(self, key: str) -> Any:
        return side_by_side.statistic(self, key)

    def _require_rows(self, purpose: str) -> FittedRows:
        """The rows that were fitted, if the fit still has them and they are unchanged."""
        if self._rows is None:
            raise ValueError(f"{purpose} needs the data, which a loaded fit does not hold. Fit the model again.")
        self._rows.require_unchanged()
        return self._rows

    def _require_local_rows(self, purpose: str) -> FittedRows:
        """The rows that were fitted, for a purpose that needs them in memory."""
        if self._rows and not isinstance(self._rows.problem.data, LocalData):
            raise ValueError(f"{purpose} needs the rows in memory, but this fit's are on Dask. Fit a sample in memory.")
        return self._require_rows(purpose)

    def _new_or_fitted(self, X_new: Any, method: str) -> Any:
        if X_new is not None:
            return X_new
        self._require(purpose := f"{method} without X_new")
        return self._require_local_rows(purpose).weighted()

    def _thresholds(self, call: str) -> list[Floats]:
        self._require(call)
        return [named(each, reports.threshold_names(self)) for each in ordinal.thresholds(self)]

    @cached_property
    def _dispersion(self) -> float | None:
        """Pearson's dispersion, if the model's errors assume that counts of several trials have none beyond 1."""
        response = self._response
        counts = not (response.classes.size or response.fractional) and response.totals.sum() > 1.001 * self.n_obs
        if not (counts and self.cov_type == "model" and self._rows) or self._kind == "random" or self._rows.changed():
            return None
        return None if math.isnan(found := goodness.dispersion(self._rows)) else found

    @property
    def _hypotheses(self) -> Hypotheses:
        return Hypotheses(self._estimate, self._covariance, self._estimability)

    @cached_property
    def _estimability(self) -> Estimability | None:
        """Which predictions and effects the data determine, or None if they determine all."""
        return estimability(self._rows) if self._rows else None

    @cached_property
    def _model(self) -> new_rows.Model:
        model = ordinal.OrdinalModel if self._estimate.family.kind == "ordinal" else new_rows.Model
        return model(self._estimate, self._coding, self._estimability, self._effects)

    def _one_thread(self) -> AbstractContextManager[None]:
        """Limit BLAS for work on the fitted rows."""
        return blas.one_thread(self._estimate.theta.size, self._rows.problem.data.n_rows if self._rows else 0)

    def _answering(self, call: str) -> AbstractContextManager[None]:
        """Refuse the call if this kind of model has no answer, and otherwise limit BLAS while it is found."""
        self._require(call)
        return self._one_thread()

    def _default_method(self, level: float | None = None) -> str:
        """The method for the tests, or for the intervals at a level, where the user names none."""
        if not self.firth or (self._rows is None and self._profile_statistics is None):
            return "wald"
        if self._rows or level is None or level in self._profile_limits:
            return "profile"
        message = f"A loaded fit holds no profile intervals at level={level}, so these are Wald's. Fit the model again."
        caller.warn(message)
        return "wald"

    def _signed_roots(self, method: str) -> Floats:
        """The statistics that the p-values of this method refer to the normal distribution, or to Student's t."""
        return self.z if method == "wald" else np.copysign(np.sqrt(self.profile_statistics()), self.coef)

    def _keep_profiles(self) -> None:
        """Find the profiles that a summary shows, before the fit is parted from its rows."""
        if self.firth and self._rows and not self._rows.changed():
            self.profile_statistics()
            self.conf_int()
        if self._kind == "random" and self._rows:
            self.variance_components()

    def _without_errors(self) -> list[str]:
        """The terms that have an estimate, but no error."""
        lacking = np.atleast_2d(np.isfinite(self.coef) & np.isnan(self.std_err)).any(axis=0)
        return [self.terms[j] for j in np.flatnonzero(lacking)]

    def _require_model_cov(self, purpose: str) -> None:
        """Refuse what rests on the likelihood being right, if the user chose errors that do not."""
        if self.cov_type != "model":
            raise ValueError(
                f"{purpose} trusts the likelihood, which cov={self.cov_type!r} does not. Use Wald's, as in "
                "wald_test and summary, or cov='model'."
            )

    def _profiles(self, purpose: str) -> "Profiles":
        from fastlr._statistics.profile import Profiles

        self._require(purpose)
        self._require_model_cov(purpose)
        return Profiles(self._require_rows(purpose).remaining, self._estimate)

    def _profiled(self, purpose: str, level: float | None) -> Floats:
        """The intervals at a level, or else the statistics against zero, in the shape of `coef`."""
        reported = set(self._parameter_numbers().ravel().tolist())
        profiles, finite = self._profiles(purpose), [j for j in self._estimate.finite if j in reported]
        found = np.full((self._estimate.theta.size, 2) if level else self._estimate.theta.size, np.nan)
        if finite:
            with self._one_thread():
                found[finite] = messages.warn_of_gaps(profiles.find(finite, level))
        return self._arranged(found)

    def _parameter_numbers(self) -> Indices:
        """Each coefficient's number among the flattened parameters, in the shape of `coef`."""
        return self._arranged(np.arange(self._estimate.theta.size, dtype=np.float64)).astype(np.intp)

    def _arranged(self, values: Floats) -> Floats:
        """Values with a row for each parameter, in the shape of `coef`: the intercept first, and nothing pinned."""
        family = self._estimate.family
        values = values.reshape(self._estimate.theta.shape + values.shape[1:])[family.estimated]
        if self._coding.intercept:
            values = np.concatenate([values[:, -1:], values[:, :-1]], axis=1)
        return family.squeezed(values[:, : len(self._coding.names) + self._coding.intercept])
