"""The factors that have fixed effects or random intercepts: their levels, and each row's."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastlr._inputs import clusters, columns, numbers, pairing
from fastlr._inputs.columns import Categories, Frame
from fastlr._inputs.formula import bars
from fastlr._kernels import ABSENT
from fastlr._kernels.grouped import MOST_NODES

_MOST_NAMES = 3  # a longer list of text is taken for labels, where there is no frame to tell by


class Grouping(NamedTuple):
    """A column, or the combinations of several."""

    name: str
    columns: list[Any]  # where a frame of new rows holds them; None for one that came without a name
    values: Categories  # the levels of a combination are tuples


class Request(NamedTuple):
    """The factors that a call asks for, before they are read."""

    argument: str  # "fixed_effects" or "random_effects"
    terms: dict[str, tuple[Any, ...]]  # each factor's keys in `given`
    given: dict[Any, Any]  # each key's labels
    unnamed: frozenset[Any] = frozenset()  # the keys that are no column's name
    formula: str = ""  # the call's, if it has one, without the groups

    @property
    def fixed(self) -> bool:
        return self.argument == "fixed_effects"

    def require_in_memory(self, X: Any) -> None:
        if numbers.is_dask(X):
            raise TypeError(f"{self.argument} needs X in memory, but it is on Dask. Call compute() on it first.")

    def labelled(self) -> dict[str, Any]:
        """The labels, under the names that errors give them."""
        found = {f"{self.argument}[{key!r}]": labels for key, labels in self.given.items()}
        for name, labels in found.items():
            numbers.require_in_memory(labels, name)
            require_repeats(labels, name)
        return {name: columns.with_timestamps(labels, name) for name, labels in found.items()}

    def groupings(self, found: list[Categories]) -> list[Grouping]:
        """The factors, from the complete columns that were `found` for the labels."""
        by_key = dict(zip(self.given, found, strict=True))
        return [
            Grouping(name, [None if key in self.unnamed else key for key in keys], combined([by_key[k] for k in keys]))
            for name, keys in self.terms.items()
        ]

    def read(self, X: Any, n: int) -> list[Grouping]:
        """The factors of a fit without a formula."""
        pairing.require_same_order({"X": X, **(labels := self.labelled())})
        return self.groupings([each.among(columns.ALL) for each in clusters.read(labels, n)])


def requested(X: Any, data: Any, fixed: Any, random: Any) -> Request | None:
    """The factors that X, if it is a formula, or one of the two arguments asks for."""
    formula = X if isinstance(X, str) else ""
    if fixed is None and random is None and "|" not in formula:
        return None
    parts, arguments = bars.split(formula), {"fixed_effects": fixed, "random_effects": random}
    spelled = {"fixed_effects": parts.fixed, "random_effects": parts.random}
    asked = [name for name in spelled if spelled[name]] + [name for name in spelled if arguments[name] is not None]
    if not asked:
        return None
    if len(asked) > 1:
        raise ValueError("Give the groups once: in the formula, as fixed_effects or as random_effects.")
    argument, frame = asked[0], Frame(data if formula and columns.is_frame(data) and not numbers.is_dask(data) else {})
    if not (terms := spelled[argument]):
        return _of_argument(argument, arguments[argument], frame)._replace(formula=formula)
    labels = {str(name): name for name in sorted(frame, key=lambda name: isinstance(name, str))}
    keys = {":".join(term): tuple(labels.get(name, name) for name in term) for term in terms}
    given = {key: frame.column(key) if frame else None for term in keys.values() for key in term}
    return Request(argument, keys, given, formula=parts.formula)


def nodes(quadrature: Any, effects: Request | None) -> int | None:
    """The checked number of nodes."""
    if quadrature is None:
        return None
    if effects is None or effects.fixed:
        raise ValueError("quadrature is for random intercepts, as in 'y ~ x + (1 | group)'. Leave it out.")
    if not 1 <= (count := numbers.whole_number(quadrature, "quadrature")) <= MOST_NODES:
        raise ValueError(f"quadrature must be from 1 to {MOST_NODES} nodes, not {count}.")
    if count > 1 and len(effects.terms) > 1:
        raise ValueError(f"quadrature={count} is for one factor. Several use Laplace's method, so leave it out.")
    return count


def _of_argument(argument: str, given: Any, frame: Frame) -> Request:
    """From labels or the name of one of the frame's columns, or a list of those, or a dict or frame of labels."""
    if columns.is_frame(given):
        found, unnamed = dict(Frame(given)), set[Any]()
    else:
        found = _listed(given, frame, argument)
        # A series keeps its name through arithmetic, so a column of that name need not hold its labels.
        names = [given] if isinstance(given, str) else given if _lists_names(given, frame) else []
        unnamed = found.keys() - {name for name in names if isinstance(name, str)}
    if not found:
        raise ValueError(f"{argument} is empty. Pass each row's group, or leave it out.")
    return Request(argument, {str(key): (key,) for key in found}, found, frozenset(unnamed))


def _listed(given: Any, frame: Frame, argument: str, n: int = 0) -> dict[Any, Any]:
    """Each factor's labels under its name, or one that is made up, from labels, a column's name or a list of those."""
    each = [given] if isinstance(given, str) else given if _lists_names(given, frame, n) else clusters.ways_of(given)
    if not frame and any(isinstance(labels, str) for labels in each):
        raise TypeError(f"{argument} names a column, but there is no frame to find it in. Pass its labels.")
    own = [labels if isinstance(labels, str) else getattr(labels, "name", None) for labels in each]
    keys = [name if isinstance(name, str) and name and own.count(name) == 1 else f"f{k}" for k, name in enumerate(own)]
    return {key: frame.column(x) if isinstance(x, str) else x for key, x in zip(keys, each, strict=True)}


def _lists_names(given: Any, frame: Frame, n: int = 0) -> bool:
    """Whether a list names columns, and does not hold a label for each row, of which there may be `n`."""
    if not (isinstance(given, list | tuple) and str in map(type, given)):
        return False
    return len(given) != len(frame[frame.names[0]]) if frame else n != len(given) <= _MOST_NAMES


def require_repeats(column: Any, name: str) -> None:
    """Refuse fractions that seldom repeat, from a sample that would hold hundreds of pairs if each came twice."""
    if not str(getattr(column, "dtype", "")).lower().startswith(("float", "double")) or np.ndim(column) > 1:
        return
    values = np.asarray(columns.read(column, name))
    size = min(values.size, 30 * math.isqrt(values.size))
    sample = values[np.random.default_rng(0).choice(values.size, size, replace=False)]
    sample = sample[np.isfinite(sample)]
    if (sample % 1).any() and sample.size - np.unique(sample).size < sample.size**2 / (20 * values.size):
        raise ValueError(
            f"{name} holds fractions, nearly all different, so each row would be a group of its own. Make it an "
            "ordinary term, or cut it into bands."
        )


def combined(parts: list[Categories]) -> Categories:
    """The combinations that occur among some complete columns, in sorted order."""
    if len(parts) == 1:
        return parts[0]
    cell, codes = clusters.cells([each.codes for each in parts], ABSENT)
    labels = ([each.levels[k] for k in own.tolist()] for each, own in zip(parts, codes, strict=True))
    return Categories(list(zip(*labels, strict=True)), cell)


def spelling(level: Any) -> Any:
    """A label as text that does not depend on its type, so that 7 matches "7", and a date its midnight."""
    if isinstance(level, tuple):
        return tuple(map(spelling, level))
    level = columns.plain(level.astype("datetime64[us]") if isinstance(level, np.datetime64) else level)
    if isinstance(level, float) and abs(level) < 2**24 and float(np.float32(level)) == level:
        level = np.float32(level)  # which prints as the 0.1 that it was rounded from
    return str(level).removesuffix(" 00:00:00")


def of_new_rows(sources: Mapping[str, list[Any]], X: Any, groups: Any, n: int) -> list[Categories]:
    """Each factor on new rows, with a code of -1 where a row has none. `sources` holds each one's columns."""
    keys = list(dict.fromkeys(name if key is None else key for name, own in sources.items() for key in own))
    if groups is None and (not columns.is_frame(X) or any(None in own for own in sources.values())):
        raise ValueError(f"The model has effects for {', '.join(sources)}. Pass the new rows' labels as groups=.")
    if groups is None or columns.is_frame(groups):
        given = list(map(Frame(X if groups is None else groups).column, keys))
    else:
        listed = _listed(groups, Frame(X if columns.is_frame(X) else {}), "groups", n)
        if len(listed) != len(keys):
            names = ", ".join(map(str, keys))
            raise ValueError(f"groups has {len(listed)} columns, but needs one for each of {names}.")
        given = [listed[key] for key in (keys if listed.keys() == set(keys) else listed)]
    pairing.require_same_order({"X_new": X} | {f"groups[{k}]": each for k, each in enumerate(given)})
    found = {}
    for key, labels in zip(keys, given, strict=True):
        found[key] = columns.categories(columns.with_timestamps(labels, name := f"The group {key!r}"), name)
        if (count := found[key].codes.size) != n:
            raise ValueError(f"{name} has {count} labels, but needs {n}, one for each row.")
    return [_with_gaps([found[name if key is None else key] for key in own]) for name, own in sources.items()]


def _with_gaps(parts: list[Categories]) -> Categories:
    complete, codes = np.all([each.codes >= 0 for each in parts], axis=0), np.full(parts[0].codes.size, -1)
    if not complete.any():
        return Categories([], codes)
    levels, codes[complete] = combined([each._replace(codes=each.codes[complete]) for each in parts])
    return Categories(levels, codes)
