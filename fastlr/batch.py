"""Many fits in one call: one for each response, for each group of rows, or for each further column."""

from typing import Any, Literal

from numpy.typing import ArrayLike

from fastlr._batches.formulas import Formula
from fastlr._batches.groups import fit_groups
from fastlr._batches.responses import fit_responses
from fastlr._batches.scanning import fit_columns
from fastlr._batches.shared import Call
from fastlr._inputs import caller
from fastlr._inputs.arguments import Vectors
from fastlr._results.many import ManyFits


def logit_many(
    X: Any,
    Y: Any = None,
    *,
    data: Any = None,
    weights: ArrayLike | None = None,
    weight_type: str | None = None,
    offset: ArrayLike | None = None,
    cov: str | None = None,
    groups: Any = None,
    strata: ArrayLike | None = None,
    firth: bool | Literal["fallback"] = False,
    verbose: bool = False,
) -> ManyFits:
    """Fit `logit(X, y)` for each column `y` of `Y`.

    Parameters
    ----------
    X : array, sparse matrix, data frame or formula
        The predictors, without a column of ones, as for `logit`. A formula names the responses, as in
        ``"asthma + eczema ~ age + sex"``, or leaves them to `Y`, as in ``"~ age + sex"``.
    Y : array, sparse matrix or data frame, of shape (rows, fits)
        Each column holds two labels, of which the later is the event. With a formula, it may list names of columns.
    data : data frame or dict
        The formula's columns, which the other arguments may then name. Rows that lack a predictor are dropped.
    weights, weight_type, offset, cov, groups, strata : optional
        As for `logit`. Every fit shares them.
    firth : bool or "fallback"
        Whether to use Firth's correction for all the fits, or only for those that need it.
    verbose : bool
        Whether to show a progress bar.
    """
    given = Vectors(None, weights, None, offset, groups, strata)
    if formula := _formula(X, data):
        X, Y = formula.with_responses(Y)
    elif Y is None:
        raise TypeError("logit_many needs Y, with a column for each fit.")
    return fit_responses(X, Y, Call({"X": X, "Y": Y}, given, cov, weight_type, firth, verbose))


def logit_by(
    X: Any,
    y: Any = None,
    groups: Any = None,
    *,
    data: Any = None,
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

    Arguments that are not listed are as for `logit_many`.

    Parameters
    ----------
    X : array, sparse matrix, data frame or formula
        The predictors, without a column of ones, or a formula such as ``"y ~ x"``, which drops incomplete rows. They
        are coded once, so every group has the same terms.
    y : array
        Two labels, of which the later is the event.
    groups : array, or a column's name with a formula
        Each row's label, of any type that sorts. The rows may be in any order. A categorical keeps its own order.
    clusters : array, or list or frame of arrays, optional
        What `logit` calls `groups`: each row's cluster, for clustered errors.
    """
    if groups is None:
        raise TypeError("logit_by needs groups, with each row's group.")
    if isinstance(X, str) and data is None:
        y, data = None, y
    if formula := _formula(X, data):
        if y is not None:
            raise TypeError("A formula names its own response. Pass the frame as data=, and no y.")
        named = isinstance(groups, str)
        X, groups = formula._replace(left_out=[groups] * named), formula.frame.column(groups) if named else groups
    elif y is None:
        raise TypeError("logit_by needs y, or a formula and its data.")
    given = Vectors(y, weights, None, offset, clusters, strata)
    return fit_groups(X, groups, Call({"X": X, "groups": groups}, given, cov, weight_type, firth, verbose, "clusters"))


def scan(
    G: Any,
    y: Any,
    covariates: Any = None,
    *,
    data: Any = None,
    weights: ArrayLike | None = None,
    weight_type: str | None = None,
    offset: ArrayLike | None = None,
    cov: str | None = None,
    groups: Any = None,
    strata: ArrayLike | None = None,
    firth: bool | Literal["fallback"] = False,
    verbose: bool = False,
) -> ManyFits:
    """Fit `y` on the covariates and one column of `G`, for each column, and report that column's coefficient.

    Arguments that are not listed are as for `logit_many`.

    Parameters
    ----------
    G : array, sparse matrix or data frame, of shape (rows, fits)
        Of any real type and either order, and memory-mapped if need be: it is read in blocks. A NaN drops its row
        from that column's fit alone.
    y : array or formula
        Two labels, of which the later is the event. A formula, such as ``"ill ~ age + sex"``, gives the covariates too.
        `G` has a row for each of those in `data`, and the incomplete ones are dropped from both.
    covariates : array, sparse matrix or data frame, optional
        In every fit, along with an intercept. They are coded as `logit` codes X. As there, one that is collinear is
        left out, and so are rows whose labels they predict perfectly.
    """
    if formula := _formula(y, data):
        if covariates is not None:
            raise TypeError("A formula names its own covariates. Pass the frame as data=, and no covariates.")
        y, covariates = None, formula
    given = Vectors(y, weights, None, offset, groups, strata)
    return fit_columns(G, covariates, Call({"G": G, "covariates": covariates}, given, cov, weight_type, firth, verbose))


def _formula(text: Any, data: Any) -> Formula | None:
    """The formula, if that is what a public call was given, with the variables of that call's caller."""
    if isinstance(text, str):
        return Formula(text, data, caller.variables(2))
    if data is not None:
        raise TypeError("data= goes with a formula. With arrays, leave it out.")
    return None
