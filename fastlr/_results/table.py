"""Tables of results, for a terminal, a notebook or a data frame."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_MARKDOWN = re.compile(r"[\\`*<>|$~&]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[])")  # what would not be read as text
_LATEX = {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {character: "\\" + character for character in "&%$#_{}"}


class Table:
    """A table of results, such as `fit.summary()` returns. It prints as text, and as HTML in a notebook.

    `table["coef"]` is a column, `len(table)` is the number of rows, and `to_frame()` gives a data frame.

    Attributes
    ----------
    columns : dict of arrays
        The columns, by name. `log_p_value` is not printed, but supplies the digits of a `p_value` that underflows.
    title : str
    heading, notes : list of str
        The lines above and below the table.
    labels : int
        The number of leading columns that name the rows.
    constants : dict
        What a data frame must keep of the heading, such as the event. Each becomes one of its last columns.
    most_printed : int or None
        The number of rows that a long table prints. Its exports have them all.
    """

    def __init__(
        self,
        columns: Mapping[str, ArrayLike],
        title: str = "",
        heading: Sequence[str] = (),
        notes: Sequence[str] = (),
        labels: int = 1,
        constants: Mapping[str, Any] | None = None,
        most_printed: int | None = None,
    ) -> None:
        self.columns = {name: np.array(values) for name, values in columns.items()}
        self.title, self.heading, self.notes, self.labels = title, list(heading), list(notes), labels
        self.constants, self.most_printed = dict(constants or {}), most_printed

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self.columns:
            raise KeyError(f"The table has no column {name!r}. Its columns are {', '.join(self.columns)}.")
        return self.columns[name]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def to_frame(self, backend: str = "pandas") -> Any:
        """A "pandas" frame, indexed by the rows' names, or a "polars" one."""
        repeated = {name: np.full(len(self), value, object) for name, value in self.constants.items()}
        return frame(self.columns | repeated, backend, list(self.columns)[: self.labels])

    def to_markdown(self, columns: Sequence[str] | None = None) -> str:
        """The rows as a Markdown table, with the printed digits. `columns` picks some after the rows' names."""
        cells, sides = self._for_export(columns, lambda text: _MARKDOWN.sub(r"\\\g<0>", text))
        return str(cells.to_markdown(index=False, disable_numparse=True, colalign=sides if len(self) else None))

    def to_latex(self, columns: Sequence[str] | None = None, **options: Any) -> str:
        """The rows as a LaTeX table for the booktabs package, with the digits that are printed.

        `columns` picks some after the rows' names. The `options` go to pandas' `to_latex`. A `caption` is escaped, as
        the cells are.
        """
        cells, sides = self._for_export(columns, _latex)
        if caption := options.get("caption"):  # the sign in "95% interval" would begin a comment
            options["caption"] = _latex(caption) if isinstance(caption, str) else tuple(map(_latex, caption))
        return str(cells.to_latex(**{"index": False, "column_format": "".join(side[0] for side in sides)} | options))

    def _for_export(self, columns: Sequence[str] | None, escaped: Callable[[str], str]) -> tuple[Any, list[str]]:
        """The cells as a pandas frame of text, and each column's alignment."""
        import pandas

        shown = {name: cells for name, *cells in self._cells(None)}
        chosen = list(shown) if columns is None else [columns] if isinstance(columns, str) else list(columns)
        if unknown := [name for name in chosen if name not in shown]:
            raise KeyError(f"The table prints no column {unknown[0]!r}. It has {', '.join(shown)}.")
        names = list(dict.fromkeys([*list(shown)[: self.labels], *chosen]))
        text = {escaped(name): [escaped(" ".join(cell.splitlines())) for cell in shown[name]] for name in names}
        return pandas.DataFrame(text), ["left"] * self.labels + ["right"] * (len(names) - self.labels)

    def __repr__(self) -> str:
        padded = []
        for j, cells in enumerate(self._cells(self.most_printed)):
            width = max(map(len, cells))
            padded.append([cell.ljust(width) if j < self.labels else cell.rjust(width) for cell in cells])
        header, *body = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
        parts = [[self.title, *self.heading], [header, "-" * len(header), *body], self._footer()]
        return "\n\n".join(filter(None, ("\n".join(filter(None, lines)) for lines in parts)))

    def _repr_html_(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            sides = ["left"] * self.labels + ["right"] * len(cells)
            pairs = zip(sides, cells, strict=False)
            return "<tr>" + "".join(f'<{tag} style="text-align: {s}">{escape(c)}</{tag}>' for s, c in pairs) + "</tr>"

        header, *body = zip(*self._cells(self.most_printed), strict=True)
        above = "<br>".join([f"<strong>{escape(self.title)}</strong>", *map(escape, self.heading)])
        # The classes keep a notebook from reading text between dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{above}</p><table><thead>{row(header, "th")}</thead>'
            f"<tbody>{''.join(row(cells, 'td') for cells in body)}</tbody></table>"
            f"<p>{'<br>'.join(map(escape, self._footer()))}</p></div>"
        )

    def _footer(self) -> list[str]:
        hidden = len(self) - (self.most_printed or len(self))
        return [f"And {hidden:,} more rows: see to_frame()."] * (hidden > 0) + self.notes

    def _cells(self, rows: int | None) -> list[list[str]]:
        """The text of each column's first rows, under its name."""
        shown, columns = [], {name: values[:rows] for name, values in self.columns.items()}
        for j, (name, values) in enumerate(columns.items()):
            if j < self.labels and values.dtype.kind == "f":
                shown.append([name, *(f"{value:.8g}" for value in values.tolist())])
            elif name == "p_value":
                logs = columns.get("log_p_value", np.full(values.shape, np.nan))
                shown.append([name, *map(_p_text, values.tolist(), logs.tolist())])
            elif values.dtype.kind != "f":
                shown.append([name, *map(str, values.tolist())])
            elif name != "log_p_value":
                style = ".2f" if name == "z" else "#.4g"
                shown.append([name, *(format(value, style).removesuffix(".") for value in values.tolist())])
        return shown


def frame(columns: Mapping[str, Any], backend: str, index: Sequence[str]) -> Any:
    """The columns as a data frame. In pandas, those in `index` become the index."""
    import narwhals

    if backend not in ("pandas", "polars"):
        raise ValueError(f"backend must be 'pandas' or 'polars', not {backend!r}.")
    plain = {name: values.tolist() if values.dtype == object else values for name, values in columns.items()}
    table = narwhals.from_dict(plain, backend="pandas" if backend == "pandas" else "polars").to_native()
    return table.set_index(list(index)) if index and backend == "pandas" else table


def _latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def _p_text(p: float, log_p: float) -> str:
    if p < 1e-300 and math.isfinite(log_p):
        exponent, fraction = divmod(log_p / math.log(10), 1)
        digits, carry = f"{10**fraction:.1e}".split("e")
        return f"{digits}e{int(exponent) + int(carry)}"
    return f"{p:.4f}" if p >= 1e-3 else f"{p:.1e}"
