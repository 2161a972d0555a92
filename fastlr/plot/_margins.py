"""Adjusted risks, as curves with bands or as points with intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastlr._inputs.columns import Categories
from fastlr._results import averages, reports
from fastlr._results.logit import LogitResult
from fastlr._statistics.scenarios import FEW_VALUES
from fastlr.plot._style import MARKERS, add_legend, axes_or_new

_POINTS = 50
_MOST_CURVES = 20
_DASHES = ("-", "--", "-.", ":")


def margins(
    fit: Any,
    variable: str,
    by: Any = None,
    *,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw the adjusted risk against a variable: a curve with a band for a number, or points for a category's levels.

    ``fit`` is a result of ``logit``, and the other arguments go to its ``margins``. Each class, each group of ``by``
    and each value that ``at`` gives another column has a curve. Curves span the variable's fitted range, unless ``at``
    gives it values. Only one or two are drawn as points.
    """
    if not isinstance(fit, LogitResult):
        raise TypeError(f"fit must be a result of fastlr.logit, not {type(fit).__name__}.")
    if not (at is None or isinstance(at, Mapping)):
        raise TypeError(f"at must be a dict of values, such as {{'age': range(20, 70)}}, not {at!r}.")
    fit._require("margins")
    at, column = dict(at or {}), averages.scenarios(fit, "plot.margins").column(variable)
    values = np.empty(0) if isinstance(x := column.values, Categories) else np.unique(x[~np.isnan(x)])
    if values.size > FEW_VALUES:
        at.setdefault(variable, np.linspace(values[0], values[-1], _POINTS))
    table = fit.margins(variable, at, by, level=level)
    *names, own = list(table.columns)[: table.labels]
    curved = values.size > 0 and len(set(table[own].tolist())) > 2
    names = [name for name in names if len(set(table[name].tolist())) > 1]
    keys = [", ".join(f"{name} = {table[name][k]}" for name in names) for k in range(len(table))]
    if len(curves := list(dict.fromkeys(keys))) > _MOST_CURVES:
        raise ValueError(f"That would be {len(curves):,} curves, but the most is {_MOST_CURVES}. Use fewer groups.")

    ax, drawn = axes_or_new(ax), []
    for k, key in enumerate(curves):
        rows = np.flatnonzero(np.array(keys) == key)
        rows = rows[np.argsort(table[own][rows])] if curved else rows
        risk, low, high = (table[name][rows] for name in ("estimate", "low", "high"))
        if curved:
            drawn += ax.plot(places := table[own][rows].tolist(), risk, _DASHES[k % len(_DASHES)], label=key)
            ax.fill_between(places, low, high, color=drawn[-1].get_color(), alpha=0.18, linewidth=0)
        else:
            spots = np.arange(rows.size) + 0.5 * ((k + 0.5) / len(curves) - 0.5)
            drawn += ax.plot(spots, risk, MARKERS[k % len(MARKERS)], label=key)
            ax.vlines(spots, low, high, color=drawn[-1].get_color())
            ax.set_xticks(range(rows.size), list(map(str, table[own][rows])), parse_math=False)
            ax.set_xlim(-0.5, rows.size - 0.5)
    if not curved and sum(len(label.get_text()) + 2 for label in ax.get_xticklabels()) > 60:
        ax.tick_params("x", labelrotation=90)
    elif curved and table[own].dtype == object:  # dates are long
        ax.tick_params("x", labelrotation=30)
    event = "" if fit.classes.size > 2 else f" of {reports.event_name(fit)}"
    ax.set_xlabel(str(variable), parse_math=False)
    ax.set_ylabel(f"Probability{event}, with {100 * level:g}% interval", parse_math=False)
    if len(curves) > 1:
        add_legend(ax, drawn)
    return ax
