"""The tables of averages over the fitted rows: adjusted risks and marginal effects."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastlr._inputs import numbers
from fastlr._inputs.errors import listed
from fastlr._kernels import Floats
from fastlr._results import reports
from fastlr._results.table import Table
from fastlr._statistics import effects, risks, wald
from fastlr._statistics.populations import Population
from fastlr._statistics.scenarios import Labels, Scenarios

if TYPE_CHECKING:
    from fastlr._results.logit import LogitResult

_TITLES = {None: "Adjusted risks", "difference": "Risk differences", "ratio": "Risk ratios"}
_UNDETERMINED = "Not determined, as with collinear terms, empty cells or separation"


def scenarios(fit: "LogitResult", purpose: str, at: Any = None, by: Any = None) -> Scenarios:
    if isinstance(at, str):
        fit._require(f"at={at!r}")
    return Scenarios(Population.of(fit._require_local_rows(purpose), fit._coding, fit._estimability), at, by)


def marginal_effects(fit: "LogitResult", discrete: bool, level: float, at: Any, by: Any) -> Table:
    wald.require_level(level)
    groups: Iterable[tuple[Labels, Population]]
    if at is None and by is None:
        groups = [([], Population.of(fit._require_rows("marginal_effects"), fit._coding, fit._estimability))]
    else:
        groups = scenarios(fit, "marginal_effects with at or by", at, by)
        groups.require_slopes()
    rows, kinds, finder = _Rows(fit), [], effects.MarginalEffects(fit._covariance, discrete)
    flat: dict[str, bool] = {}
    for labels, population in groups:
        found, values, std_err = finder.of(population)
        rows.add(labels, [[("term", each.name)] for each in found], values, std_err)
        kinds += [each.kind for each in found] * len(values)
        for each, own in zip(found, values.T, strict=True):
            flat[each.name] = flat.get(each.name, True) and each.kind == effects.DERIVATIVE and not own.any()
    values, std_err = rows.arrays()
    columns = {"effect": values, **reports.wald_columns(values, std_err, level, fit.df_t)}
    columns["kind"] = np.array(kinds, object)
    notes = reports.notes(fit, level, "wald")
    if unknown := rows.named(np.isnan(values)):
        notes.append(f"{_UNDETERMINED}: {unknown}.")
    if steps := [name for name, is_flat in flat.items() if is_flat]:
        notes.append(f"Only in steps, which add nothing to a derivative: {listed(steps)}.")
    title = "Marginal effects at the means" if isinstance(at, str) else "Average marginal effects"
    return rows.table(columns, f"{title} on the probability", notes)


def margins(fit: "LogitResult", variable: Any, at: Any, by: Any, compare: str | None, level: float) -> Table:
    wald.require_level(level)
    numbers.choice(compare, "compare", (None, *risks.COMPARISONS))
    groups, rows = scenarios(fit, "margins", at, by), _Rows(fit)
    column = None if variable is None else groups.column(variable)
    settings = groups.take_values(column) if column else []
    names = [[(str(variable), column.label(x))] for x in settings] if column else [[]]
    if compare and len(names) < 2:
        raise ValueError("compare needs a variable with two or more values. Name one, and give it more with at=.")
    for labels, population in groups:
        rows.add(
            labels, names[bool(compare) :], *risks.adjusted(population, column, settings, compare, fit._covariance)
        )
    values, std_err = rows.arrays()
    columns = {"estimate": values, **reports.wald_columns(values, std_err, level, fit.df_t)}
    notes = reports.notes(fit, level, "wald")
    if compare is None:
        low, high = columns["low"].clip(0, 1), columns["high"].clip(0, 1)
        columns = {"estimate": values, "std_err": std_err, "low": low, "high": high}
    elif compare != "difference":
        with np.errstate(all="ignore"):
            columns |= {name: np.exp(columns[name]) for name in ("estimate", "low", "high")}
            columns["std_err"] = std_err * columns["estimate"]
        notes.append("The tests and intervals are those of the ratios' logs.")
    if unknown := rows.named(np.isnan(values)):
        notes.append(f"{_UNDETERMINED}: {unknown}.")
    if bare := rows.named(~np.isnan(values) & np.isnan(std_err)):
        notes.append(f"With no error, since a risk is certain or there is no residual to estimate one from: {bare}.")
    title = _TITLES.get(compare, "Marginal odds ratios") + " at the means" * isinstance(at, str)
    return rows.table(columns, title + (f", against {variable} = {names[0][0][1]!r}" if compare else ""), notes)


class _Rows:
    """The rows of such a table: for each population, and each class if there are several, some estimates."""

    def __init__(self, fit: "LogitResult") -> None:
        self.fit, self.classes = fit, [[("class", label)] for label in fit.classes] if fit.classes.size > 2 else [[]]
        self.labels: list[Labels] = []
        self.parts: list[Floats] = []

    def add(self, shared: Labels, own: list[Labels], values: Floats, std_err: Floats) -> None:
        """The arrays have a row for each class, and a column for each of the `own` labels."""
        self.labels += [shared + of_class + each for of_class in self.classes for each in own]
        self.parts.append(np.array([values.ravel(), std_err.ravel()]))

    def arrays(self) -> Floats:
        return np.hstack(self.parts)

    def named(self, mask: Any) -> str:
        """Some of the rows, as a phrase."""
        rows = [list(map(_phrase, self.labels[k])) or ["all"] for k in np.flatnonzero(mask)]
        return listed([own + f" ({', '.join(within)})" * bool(within) for *within, own in rows])

    def table(self, columns: reports.Columns, title: str, notes: list[str]) -> Table:
        of_event = len(self.classes) == 1
        heading, constants = ([reports.event_line(self.fit)], reports.event(self.fit)) if of_event else ([], {})
        labels: dict[str, Any] = {}
        for pairs in reversed(list(zip(*self.labels, strict=True)) if self.labels else [[("term", None)]]):
            name = pairs[0][0]
            while name in labels or name in columns or name in constants:  # such as a variable called "z"
                name += "_"
            labels = {name: _array([value for _, value in pairs][: len(self.labels)])} | labels
        return Table(labels | columns, title, heading, notes, len(labels), constants)


def _phrase(label: tuple[str, Any]) -> str:
    name, value = label
    return str(value) if name == "term" else f"{name} = {format(value, '.8g') if isinstance(value, float) else value}"


def _array(labels: list[Any]) -> Any:
    """Numbers as numbers, and anything else as it is."""
    numeric = labels and all(isinstance(each, int | float | np.number | np.bool_) for each in labels)
    return np.array(labels, None if numeric else object)
