"""Plots of fitted models. Each draws on ``ax``, or on a new figure, and returns the Axes."""

from collections.abc import Callable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastlr._inputs import numbers
from fastlr._inputs.labels import label_vector, positions
from fastlr._outputs import wald

try:
    from matplotlib import pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.collections import LineCollection
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("fastlr.plot needs matplotlib: run `pip install matplotlib`.", name=error.name) from error

_GRID_SIDE = 300
_MOST_NAMED = 10  # As many as there are colours.
_LARGEST_RATIO = 1e100  # A log axis overflows not far beyond.
_MARKERS = "o^sDvP*"  # Seven markers against ten colours keep 70 classes apart.


def decision_boundary(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    features: Callable[[NDArray[np.float64]], ArrayLike] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows of X, the region where each class is predicted, and the boundaries between the regions.

    Parameters
    ----------
    model : array or fitted classifier
        Coefficients with the intercept first, or anything with ``decision_function`` and ``classes_``,
        such as a ``LogisticRegression`` of any number of classes or a pipeline that ends in one.
    X : array or data frame
        The two columns to draw. A leading column of ones may come with them. A frame's names label the axes.
    y : array, optional
        Labels, which colour the rows. With coefficients, the greater of two labels is the positive class.
    features : callable, optional
        For a curved boundary: maps points of shape (m, 2) to the columns that the model was fitted on.
    """
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    names = frame.columns if isinstance(frame, nw.DataFrame) else None
    table = _table(X)
    points = table[:, -2:]
    numbers.require_in_memory(y, "y")
    labels = None if y is None else np.asarray(y).ravel()
    if labels is not None and len(labels) != len(points):
        raise ValueError(f"X has {len(points)} rows but y has {len(labels)} labels. Pass one label for each row.")

    across, up = np.meshgrid(*(_span(column) for column in points.T))
    grid: Any = np.column_stack([across.ravel(), up.ravel()])
    if features is not None:
        grid = features(grid)
    elif table.shape[1] == 3:
        grid = np.column_stack([np.ones(len(grid)), grid])

    if hasattr(model, "decision_function"):
        if names is not None and features is None and hasattr(model, "feature_names_in_"):
            grid = nw.from_numpy(grid, schema=names, backend=frame.implementation).to_native()
        scores, classes = np.asarray(model.decision_function(grid)), np.asarray(model.classes_)
    else:
        scores, classes = _margins(model, np.asarray(grid)), _two_classes(labels)
    if labels is not None and not (known := np.isin(labels, classes)).all():
        raise ValueError(f"y holds {labels[~known].tolist()[0]!r}, but the model's classes are {classes.tolist()}.")

    ax = _axes(ax)
    _draw_regions(ax, across, up, scores)
    _draw_rows(ax, points, labels, classes)
    if names is not None:
        ax.set_xlabel(str(names[-2]), parse_math=False)
        ax.set_ylabel(str(names[-1]), parse_math=False)
    return ax


def cost_history(costs: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the cost after each step: the ``costs`` of ``gradient_descent``, or a fitted model's ``loss_curve_``.

    To compare runs, draw each on the same ``ax`` with a ``label``.
    """
    if hasattr(costs, "fit") and not hasattr(costs, "loss_curve_"):
        raise ValueError("The model has no loss_curve_. Fit a fastlr.LogisticRegression first.")
    history = np.asarray(getattr(costs, "loss_curve_", costs), dtype=float)
    if history.ndim != 1 or history.size == 0:
        raise ValueError(f"costs must hold one value for each step, but its shape is {history.shape}.")
    ax = _axes(ax)
    ax.plot(np.arange(1, history.size + 1), history, marker="." if history.size <= 50 else None, label=label)
    ax.set(xlabel="Step", ylabel="Cost")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if label is not None:
        _legend(ax, ax.get_legend_handles_labels()[0])
    return ax


def path(fit: Any, *, ax: Axes | None = None) -> Axes:
    """Draw against C the coefficients of a ``logistic_path``, or the held-out score of a ``LogisticRegressionCV``.

    A score comes with a band of one standard error, and a line marks the chosen C. For the coefficients of a
    cross-validated model, pass its ``path_``.
    """
    if not (hasattr(fit, "path_") or hasattr(fit, "n_nonzero")):
        raise ValueError("fit must be the result of fastlr.logistic_path, or a fitted fastlr.LogisticRegressionCV.")
    ax = _axes(ax)
    ax.set(xscale="log", xlabel="C (a weaker penalty to the right)")
    (_draw_scores if hasattr(fit, "path_") else _draw_coefficients)(ax, fit)
    return ax


def _draw_coefficients(ax: Axes, fit: Any) -> None:
    """The columns that enter first are coloured and named, and the rest are grey."""
    order = _finite_in_order(fit.Cs)
    coef = fit.coef.reshape(len(fit.Cs), -1, fit.coef.shape[-1])[order]
    used = np.flatnonzero(coef.any(axis=(0, 1)))
    sizes = np.abs(coef[:, :, used]).max(axis=1)
    entries = (sizes > 0).argmax(axis=0)
    used = used[np.lexsort((-sizes[entries, np.arange(used.size)], entries))]
    rest = coef[:, :, used[_MOST_NAMED:]].reshape(order.size, -1).T
    segments = np.stack(np.broadcast_arrays(fit.Cs[order], rest), axis=-1)
    ax.add_collection(LineCollection(list(segments), colors="0.75", linewidths=0.6))
    ax.axhline(0, color="black", linewidth=0.6)
    named = []
    for colour, j in enumerate(used[:_MOST_NAMED]):
        label = f"column {j}" if fit.feature_names is None else fit.feature_names[j]
        style: dict[str, Any] = {"color": f"C{colour}", "marker": "." if order.size < 20 else None, "label": label}
        named.append(ax.plot(fit.Cs[order], coef[:, :, j], **style)[0])  # a line for each class
    ax.set_ylabel("Coefficient")
    if named:
        _legend(ax, named)


def _draw_scores(ax: Axes, model: Any) -> None:
    lines = []
    for ratio, *curve in zip(model.l1_ratios_, model.Cs_, model.mean_scores_, model.std_errors_, strict=True):
        Cs, means, errors = np.array(curve)[:, _finite_in_order(curve[0])]
        lines += ax.plot(Cs, means, marker="." if Cs.size < 20 else None, label=f"l1_ratio={ratio:g}")
        ax.fill_between(Cs, means - errors, means + errors, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    lines.append(ax.axvline(model.C_, color="black", linestyle=":", label=f"C={model.C_:.3g} ({model.rule})"))
    ax.set_ylabel(f"Held-out {model.scoring if isinstance(model.scoring, str) else 'score'}", parse_math=False)
    _legend(ax, lines)


def _finite_in_order(Cs: NDArray[np.float64]) -> NDArray[np.intp]:
    if not np.isfinite(Cs).any():
        raise ValueError("The path has no finite C to draw.")
    return np.argsort(Cs)[: np.count_nonzero(np.isfinite(Cs))]


def odds_ratios(fit: Any, *, level: float = 0.95, method: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw each term's odds ratio and its interval, on a log scale. The intercept is left out.

    ``fit`` is a result of ``logit``, and ``level`` and ``method`` go to its ``odds_ratios``. A separated or collinear
    term keeps its row, with that word in place of a point.
    """
    if not hasattr(fit, "odds_ratios"):
        raise TypeError(f"fit must be a result of fastlr.logit, not {type(fit).__name__}.")
    table, skip = fit.odds_ratios(level, method), int(fit.coding.intercept)
    terms, coef = fit.terms[skip:], np.atleast_2d(fit.coef)[:, skip:]
    if not terms:
        raise ValueError("The model has only an intercept, so it has no odds ratios to draw.")
    ratio, low, high = (table[name].reshape(len(coef), -1)[:, skip:] for name in ("odds_ratio", "low", "high"))
    if ax is None:
        ax = plt.subplots(figsize=(6.4, min(1.5 + 0.15 * (coef.size + len(terms)), 40)), layout="constrained")[1]
    ax.set_xscale("log")
    ax.axvline(1, color="grey", linewidth=1)
    points = []
    for k, label in enumerate(fit.classes[1:] if len(coef) > 1 else [None]):
        rows = np.arange(len(terms)) + 0.7 * ((k + 0.5) / len(coef) - 0.5)
        drawn = (low[k] > 1 / _LARGEST_RATIO) & (high[k] < _LARGEST_RATIO)
        ax.hlines(rows[drawn], low[k, drawn], high[k, drawn], color=f"C{k}")
        points += ax.plot(ratio[k, drawn], rows[drawn], _MARKERS[k % len(_MARKERS)], color=f"C{k}", label=label)
        for row, value in zip(rows[~drawn], coef[k, ~drawn], strict=True):
            word = "collinear" if np.isnan(value) else "separated" if np.isinf(value) else "off the scale"
            ax.text(1, row, f" {word}", color=f"C{k}", va="center", style="italic")
    ax.set_yticks(range(len(terms)), terms, parse_math=False)
    ax.set(ylim=(len(terms) - 0.5, -0.5), xlabel=f"Odds ratio, with {100 * level:g}% interval")
    if (span := np.log10(ax.get_xlim()))[1] - span[0] < 4:  # plain numbers read better than powers of ten
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if span[1] - span[0] > 0.8 else MaxNLocator(6))
        ax.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    if len(coef) > 1:
        _legend(ax, points)
    return ax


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
        Best kept out of the fit. For a fit with ``trials``, y is each row's share of successes, and weights its trials.
    bins : int
        Rows are grouped by their probabilities into up to this many bins of about equal weight.
    weights, offset : array, optional
        Frequency weights, and the offset for the predictions.
    """
    numbers.require_in_memory(X, "X")
    bins, given = numbers.whole_number(bins, "bins", 1), {} if offset is None else {"offset": offset}
    if hasattr(model, "predict_proba"):
        chances, classes = np.asarray(model.predict_proba(X, **given)), np.asarray(model.classes_)
    elif hasattr(model, "predict_interval"):
        chances, classes = model.predict(X, **given), model.classes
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

    ax = _axes(ax)
    ax.plot([0, 1], [0, 1], color="grey", linewidth=1)
    curves = []
    for k in range(chances.shape[1]):
        said, seen, low, high = _binned(chances[:, k], happened[:, k], repeats, bins)
        label = classes[k] if chances.shape[1] > 1 else None
        curves += ax.plot(said, seen, marker=_MARKERS[k % len(_MARKERS)], label=label)
        ax.vlines(said, low, high, color=curves[-1].get_color())
    ax.set(xlabel="Predicted probability", ylabel="Observed share")
    if len(curves) > 1:
        _legend(ax, curves)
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


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _legend(ax: Axes, artists: Sequence[Any], loc: Any = "best") -> None:
    """Add a legend whose labels stay text, whatever dollar signs or underscores they hold."""
    for text in ax.legend(artists, [artist.get_label() for artist in artists], loc=loc).get_texts():
        text.set_parse_math(False)


def _table(X: Any) -> NDArray[np.float64]:
    """Return X as two finite columns, after a column of ones if it has one."""
    numbers.require_in_memory(X, "X")
    shape = np.shape(X)
    if len(shape) != 2 or shape[0] == 0 or shape[1] not in (2, 3):
        raise ValueError(f"X must have rows of two columns, but its shape is {shape}. Draw a model of two columns.")
    table = np.asarray(X.toarray() if hasattr(X, "toarray") else X, dtype=float)
    if not np.isfinite(table).all():
        raise ValueError("X holds NaN or inf. Drop or fill those rows.")
    if shape[1] == 3 and (table[:, 0] != 1).any():
        raise ValueError("X has three columns and the first is not all ones. Draw a model of two columns.")
    return table


def _span(column: NDArray[np.float64]) -> NDArray[np.float64]:
    border = 0.05 * (np.ptp(column) or abs(column[0]) or 1.0)
    return np.linspace(column.min() - border, column.max() + border, _GRID_SIDE)


def _margins(theta: ArrayLike, design: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the log-odds of each row, whether or not the design has its own column of ones."""
    theta = np.asarray(theta, dtype=float).ravel()
    if not np.isfinite(theta).all():
        raise ValueError("theta holds NaN or inf, so it has no boundary.")
    if theta.size == design.shape[1] + 1:
        return theta[0] + design @ theta[1:]
    if theta.size == design.shape[1]:
        return design @ theta
    raise ValueError(
        f"theta has {theta.size} values for {design.shape[1]} columns. Pass the intercept and one value for each "
        "column; if the model was fitted on derived columns, pass the function that makes them as features=."
    )


def _two_classes(labels: NDArray[Any] | None) -> NDArray[Any]:
    classes = np.unique([] if labels is None else labels)
    if len(classes) > 2:
        raise ValueError(f"theta separates two classes, but y has {len(classes)}. Pass a fitted estimator instead.")
    if len(classes) == 2 or not np.isin(classes, [0, 1]).all():
        return classes
    return np.array([0, 1])


def _draw_regions(ax: Axes, across: NDArray[np.float64], up: NDArray[np.float64], scores: NDArray[np.float64]) -> None:
    if scores.ndim == 1:
        scores = np.column_stack([np.zeros_like(scores), scores])
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    for k, score in enumerate(scores.T):
        # A class's lead over its best rival crosses zero smoothly, where the winning class would draw a staircase.
        lead = (score - np.where(score == best, second, best)).reshape(across.shape)
        if lead.max() > 0:
            ax.contourf(across, up, lead, levels=[0, lead.max()], colors=[f"C{k}"], alpha=0.15)
        if lead.max() > 0 > lead.min():
            ax.contour(across, up, lead, levels=[0], colors="black", linewidths=1.2)


def _draw_rows(ax: Axes, points: NDArray[np.float64], labels: NDArray[Any] | None, classes: NDArray[Any]) -> None:
    style: dict[str, Any] = {"s": np.clip(10_000 / len(points), 1, 30), "linewidths": 0, "zorder": 1.5}
    if labels is None:
        ax.scatter(*points.T, color="grey", **style)
        return
    groups = [
        ax.scatter(*points[labels == name].T, color=f"C{k}", marker=_MARKERS[k % len(_MARKERS)], label=name, **style)
        for k, name in enumerate(classes)
    ]
    # Searching for the emptiest corner takes seconds among many points.
    _legend(ax, groups, "best" if len(points) <= 10_000 else "upper right")
