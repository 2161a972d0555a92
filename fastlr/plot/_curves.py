"""A fit's course: along its steps, or along a grid of C."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from fastlr._kernels import Floats
from fastlr.plot._style import add_legend, axes_or_new

_MOST_NAMED = 10  # As many as there are colours.


def cost_history(costs: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the cost after each step: the ``costs`` of ``gradient_descent``, or a fitted model's ``loss_curve_``.

    To compare runs, draw each on the same ``ax`` with a ``label``.
    """
    if hasattr(costs, "fit") and not hasattr(costs, "loss_curve_"):
        raise ValueError("The model has no loss_curve_. Fit a fastlr.LogisticRegression first.")
    history = np.asarray(getattr(costs, "loss_curve_", costs), dtype=float)
    if history.ndim != 1 or history.size == 0:
        raise ValueError(f"costs must hold one value for each step, but its shape is {history.shape}.")
    ax = axes_or_new(ax)
    ax.plot(np.arange(1, history.size + 1), history, marker="." if history.size <= 50 else None, label=label)
    ax.set(xlabel="Step", ylabel="Cost")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if label is not None:
        add_legend(ax, ax.get_legend_handles_labels()[0])
    return ax


def path(fit: Any, *, ax: Axes | None = None) -> Axes:
    """Draw against C the coefficients of a ``logistic_path``, or the held-out score of a ``LogisticRegressionCV``.

    A score comes with a band of one standard error, and a line marks the chosen C. For the coefficients of a
    cross-validated model, pass its ``path_``.
    """
    if not (hasattr(fit, "path_") or hasattr(fit, "n_nonzero")):
        raise ValueError("fit must be the result of fastlr.logistic_path, or a fitted fastlr.LogisticRegressionCV.")
    ax = axes_or_new(ax)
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
    named, terms = [], fit.terms if fit.feature_names or fit.levels else None
    for colour, j in enumerate(used[:_MOST_NAMED]):
        label = f"column {j}" if terms is None else terms[j]
        style: dict[str, Any] = {"color": f"C{colour}", "marker": "." if order.size < 20 else None, "label": label}
        named.append(ax.plot(fit.Cs[order], coef[:, :, j], **style)[0])  # a line for each class
    ax.set_ylabel("Coefficient")
    if named:
        add_legend(ax, named)


def _draw_scores(ax: Axes, model: Any) -> None:
    lines = []
    for ratio, *curve in zip(model.l1_ratios_, model.Cs_, model.mean_scores_, model.std_errors_, strict=True):
        Cs, means, errors = np.array(curve)[:, _finite_in_order(curve[0])]
        lines += ax.plot(Cs, means, marker="." if Cs.size < 20 else None, label=f"l1_ratio={ratio:g}")
        ax.fill_between(Cs, means - errors, means + errors, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    lines.append(ax.axvline(model.C_, color="black", linestyle=":", label=f"C={model.C_:.3g} ({model.rule})"))
    ax.set_ylabel(f"Held-out {model.scoring if isinstance(model.scoring, str) else 'score'}", parse_math=False)
    add_legend(ax, lines)


def _finite_in_order(Cs: Floats) -> NDArray[np.intp]:
    if not np.isfinite(Cs).any():
        raise ValueError("The path has no finite C to draw.")
    return np.argsort(Cs)[: np.count_nonzero(np.isfinite(Cs))]
