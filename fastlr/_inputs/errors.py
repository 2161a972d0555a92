"""The parts of error messages that many checks share."""

from collections.abc import Iterable, Sequence
from typing import Any

MOST_LISTED = 12


class RowError(ValueError):
    """Bad input in one row. The row is kept as a number, so that a Dask chunk's error can name its row in the whole."""

    def __init__(self, before: str, row: Any, after: str) -> None:
        super().__init__(f"{before} {row}{after}")
        self.before, self.row, self.after = before, int(row), after

    def __reduce__(self) -> tuple[Any, ...]:
        return RowError, (self.before, self.row, self.after)


def after_rows(count: int, error: Exception) -> Exception:
    """The same error, for input that comes after so many other rows."""
    return RowError(error.before, count + error.row, error.after) if isinstance(error, RowError) else error


def listed(items: Sequence[str]) -> str:
    """The items as a phrase, such as "a, b and c". A long list is cut short."""
    if len(items) > MOST_LISTED:
        return f"{', '.join(items[:MOST_LISTED])} and {len(items) - MOST_LISTED:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def quoted(values: Iterable[Any]) -> str:
    """Names or labels as a `listed` phrase, each spelled as Python would, such as "'a' and 'b'"."""
    return listed(list(map(repr, values)))
