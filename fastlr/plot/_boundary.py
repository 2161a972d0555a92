"""A classifier's regions, over two columns."""

from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from fastlr._inputs import numbers, pairing
from fastlr._inputs.columns import as_levels
from fastlr._kernels import Floats
from fastlr._results.logit import LogitResult
from fastlr.plot._style import MARKERS, add_legend, axes_or_new

_GRID_SIDE = 300


def decision_boundary(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    features: Callable[[Floats], ArrayLike] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows of X, the region where each class is predicted, and the boundaries between the regions.

    Any offset is taken as zero. Where the data do not determine a ``logit`` result's prediction, the plot is blank.

    Parameters
    ----------
    model : array or fitted classifier
        Coefficients with the intercept first, a result of ``logit``, or anything with ``decision_function`` and
        ``classes_``, such as a ``LogisticRegression`` of any number of classes or a pipeline that ends in one.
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
    pairing.require_same_order({"X": X, "y": y})
    if is_logit := isinstance(model, LogitResult):
        model._require("plot.decision_boundary")
    labels = None if y is None else np.asarray(as_levels(y) if is_logit else y).ravel()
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
        scores, classes = _scores(model, grid), np.asarray(model.classes_)
    elif is_logit:
        if names is not None and features is None and model._coding.variables:
            grid = dict(zip(names, grid.T, strict=True))
        chances = model.predict(grid, offset=0 if model._coding.needs_offset else None)
        scores = chances - 0.5 if chances.ndim == 1 else chances
        classes = model.classes if model.classes.size else np.array([0, 1])
    else:
        scores, classes = _margins(model, np.asarray(grid)), _two_classes(labels)
    if labels is not None and not (known := np.isin(labels, classes)).all():
        raise ValueError(f"y holds {labels[~known].tolist()[0]!r}, but the model's classes are {classes.tolist()}.")

    ax = axes_or_new(ax)
    _draw_regions(ax, across, up, scores)
    _draw_rows(ax, points, labels, classes)
    if names is not None:
        ax.set_xlabel(str(names[-2]), parse_math=False)
        ax.set_ylabel(str(names[-1]), parse_math=False)
    return ax


def _table(X: Any) -> Floats:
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


def _span(column: Floats) -> Floats:
    border = 0.05 * (np.ptp(column) or abs(column[0]) or 1.0)
    return np.linspace(column.min() - border, column.max() + border, _GRID_SIDE)


def _scores(model: Any, grid: Any) -> Floats:
    """Return a classifier's decision function, at an offset of zero if it needs one."""
    steps = getattr(model, "steps", None)
    if steps and getattr(model[-1], "has_offset_", False):  # a pipeline passes an offset on only with metadata routing
        model, grid = model[-1], model[:-1].transform(grid) if len(steps) > 1 else grid
    options = {"offset": 0} if getattr(model, "has_offset_", False) else {}
    return np.asarray(model.decision_function(grid, **options))


def _margins(theta: ArrayLike, design: Floats) -> Floats:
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


def _draw_regions(ax: Axes, across: Floats, up: Floats, scores: Floats) -> None:
    if scores.ndim == 1:
        scores = np.column_stack([np.zeros_like(scores), scores])
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    for k, score in enumerate(scores.T):
        # A class's lead over its best rival crosses zero smoothly, where the winning class would draw a staircase.
        lead = np.ma.masked_invalid(score - np.where(score == best, second, best)).reshape(across.shape)
        if lead.max() > 0:
            ax.contourf(across, up, lead, levels=[0, lead.max()], colors=[f"C{k}"], alpha=0.15)
        if lead.max() > 0 > lead.min():
            ax.contour(across, up, lead, levels=[0], colors="black", linewidths=1.2)


def _draw_rows(ax: Axes, points: Floats, labels: NDArray[Any] | None, classes: NDArray[Any]) -> None:
    style: dict[str, Any] = {"s": np.clip(10_000 / len(points), 1, 30), "linewidths": 0, "zorder": 1.5}
    if labels is None:
        ax.scatter(*points.T, color="grey", **style)
        return
    groups = [
        ax.scatter(*points[labels == name].T, color=f"C{k}", marker=MARKERS[k % len(MARKERS)], label=name, **style)
        for k, name in enumerate(classes)
    ]
    # Searching for the emptiest corner takes seconds among many points.
    add_legend(ax, groups, "best" if len(points) <= 10_000 else "upper right")
