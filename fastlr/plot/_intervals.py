"""Estimates with their intervals: odds ratios, and calibration."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike, NDArray

from fastlr._inputs import numbers, pairing
from fastlr._inputs.columns import as_levels
from fastlr._inputs.errors import quoted
from fastlr._inputs.labels import label_vector, positions
from fastlr._results import reports, term_tests
from fastlr._results.logit import LogitResult
from fastlr._statistics import wald
from fastlr.plot._style import MARKERS, add_legend, axes_or_new

_LARGEST_RATIO = 1e100  # A log axis overflows not far beyond.
_BASIS = re.compile(r"\b(bs|ns|cr|cs|cc|poly)\(")


def odds_ratios(
    fit: Any,
    *,
    terms: str | Sequence[str] | None = None,
    level: float = 0.95,
    method: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each term's odds ratio and its interval, on a log scale.

    ``fit`` is a result of ``logit``, and ``level`` and ``method`` go to its ``odds_ratios``. A separated or collinear
    term keeps its row, with that word in place of a point.

    ``terms`` names the coefficients or whole terms to draw, in order. By default it is all but the intercept and the
    columns of splines and polynomials, whose odds ratios mean nothing alone: ``margins`` draws those.
    """
    if not isinstance(fit, LogitResult):
        raise TypeError(f"fit must be a result of fastlr.logit, not {type(fit).__name__}.")
    chosen, table = _chosen(fit, terms), fit.odds_ratios(level, method)
    terms, coef = np.array(fit.terms, object)[chosen].tolist(), np.atleast_2d(fit.coef)[:, chosen]
    ratio, low, high = (table[name].reshape(len(coef), -1)[:, chosen] for name in ("odds_ratio", "low", "high"))
    if ax is None:
        ax = plt.subplots(figsize=(6.4, min(1.5 + 0.15 * (coef.size + len(terms)), 40)), layout="constrained")[1]
    ax.set_xscale("log")
    ax.axvline(1, color="grey", linewidth=1)
    points = []
    for k, label in enumerate(fit.classes[1:] if len(coef) > 1 else [None]):
        rows = np.arange(len(terms)) + 0.7 * ((k + 0.5) / len(coef) - 0.5)
        drawn = (np.fmin(low[k], ratio[k]) > 1 / _LARGEST_RATIO) & (np.fmax(high[k], ratio[k]) < _LARGEST_RATIO)
        ax.hlines(rows[drawn], low[k, drawn], high[k, drawn], color=f"C{k}")
        points += ax.plot(ratio[k, drawn], rows[drawn], MARKERS[k % len(MARKERS)], color=f"C{k}", label=label)
        for row, value in zip(rows[~drawn], coef[k, ~drawn], strict=True):
            word = "collinear" if np.isnan(value) else "separated" if np.isinf(value) else "off the scale"
            ax.text(1, row, f" {word}", color=f"C{k}", va="center", style="italic")
        for row, value in zip(rows[bare := drawn & np.isnan(low[k] + high[k])], ratio[k, bare], strict=True):
            ax.text(value, row, "  no interval", color=f"C{k}", va="center", style="italic")
    ax.set_yticks(range(len(terms)), terms, parse_math=False)
    ax.set(ylim=(len(terms) - 0.5, -0.5))
    versus = "against" if len(coef) > 1 else "of"
    ax.set_xlabel(f"Odds ratio {versus} {reports.event_name(fit)}, with {100 * level:g}% interval", parse_math=False)
    if (span := np.log10(ax.get_xlim()))[1] - span[0] < 4:  # plain numbers read better than powers of ten
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if span[1] - span[0] > 0.8 else MaxNLocator(6))
        ax.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    if len(coef) > 1:
        add_legend(ax, points)
    return ax


def _chosen(fit: LogitResult, terms: str | Sequence[str] | None) -> list[int]:
    """The places in `fit.terms` of the coefficients to draw."""
    reader = term_tests.reader(fit)
    if terms is None:
        if not reader.terms:
            raise ValueError("The model has only an intercept, so it has no odds ratios to draw.")
        found = [j for term in reader.terms if not _BASIS.search(term.name) for j in reader.places(term)]
    else:
        found = []
        for name in [terms] if isinstance(terms, str) else terms:
            if not ((term := reader.term(name)) or name in reader.names):
                raise ValueError(f"The model has no term {name!r}. It has {quoted(reader.known)}.")
            found += reader.places(term) if term else [reader.names.index(name)]
    if not found:
        raise ValueError("There is no term to draw. Name some in terms=, or draw a spline with plot.margins.")
    return list(dict.fromkeys(found))


def calibration(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    bins: int = 10,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how often the event happened against how likely it was said to be, with 95% Wilson intervals.

    Parameters
    ----------
    model : result of ``logit``, or fitted classifier
        With three or more classes, each has a curve of its own.
    X, y : the rows and their labels
        Best kept out of the fit. For a fit of counts or proportions, y is each row's share of successes, and
        weights its trials.
    bins : int
        Rows are grouped by their probabilities into up to this many bins of about equal weight.
    weights, offset : array, optional
        Frequency weights, and the offset for the predictions.
    """
    numbers.require_in_memory(X, "X")
    pairing.require_same_order({"X": X, "y": y, "weights": weights, "offset": offset})
    bins, given = numbers.whole_number(bins, "bins", 1), {} if offset is None else {"offset": offset}
    if hasattr(model, "predict_proba"):
        chances, classes = np.asarray(model.predict_proba(X, **given)), np.asarray(model.classes_)
    elif isinstance(model, LogitResult):
        model._require("plot.calibration")
        chances, classes, y = model.predict(X, offset), model.classes, as_levels(y)
    else:
        raise TypeError(f"model must be a result of fastlr.logit or have predict_proba, not {type(model).__name__}.")
    chances = chances.reshape(len(chances), -1)[:, -1 if classes.size <= 2 else 0 :]
    if classes.size:
        codes = positions(label_vector(y, len(chances)), classes)
        happened = codes[:, None] == np.arange(classes.size)[-chances.shape[1] :]
    else:
        advice = "For a fit with trials, pass y / trials, and weights=trials."
        happened = numbers.require_within(numbers.vector(y, "y", len(chances)), "y", 1, advice)[:, None]
    repeats = numbers.row_weights(1 if weights is None else weights, "weights", len(chances))

    ax = axes_or_new(ax)
    ax.plot([0, 1], [0, 1], color="grey", linewidth=1)
    curves = []
    for k in range(chances.shape[1]):
        said, seen, low, high = _binned(chances[:, k], happened[:, k], repeats, bins)
        label = classes[k] if chances.shape[1] > 1 else None
        curves += ax.plot(said, seen, marker=MARKERS[k % len(MARKERS)], label=label)
        ax.vlines(said, low, high, color=curves[-1].get_color())
    event = ""
    if len(curves) == 1:
        event = f" of {reports.event_name(model) if isinstance(model, LogitResult) else repr(classes.tolist()[-1])}"
    ax.set_xlabel(f"Predicted probability{event}", parse_math=False)
    ax.set_ylabel("Observed share")
    if len(curves) > 1:
        add_legend(ax, curves)
    return ax


def _binned(chances: NDArray[Any], happened: NDArray[Any], weights: NDArray[Any], bins: int) -> list[NDArray[Any]]:
    """Each bin's mean probability, its share of events, and that share's limits. Equal probabilities stay together."""
    edges = np.quantile(chances, np.arange(1, bins) / bins, weights=weights, method="inverted_cdf")
    which = np.searchsorted(edges, chances)
    sums = np.array([np.bincount(which, weights * values) for values in (1, chances, happened)])
    n, expected, events = sums[:, sums[0] > 0]
    z = wald.critical_value(0.95)
    middle, reach = events + z**2 / 2, z * np.sqrt(np.maximum(events * (1 - events / n), 0) + z**2 / 4)
    return [expected / n, events / n, (middle - reach) / (n + z**2), (middle + reach) / (n + z**2)]
