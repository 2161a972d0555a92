"""The parts of a formula that name groups: fixed effects after a bar, and random intercepts such as `(1 | school)`."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from fastlr._inputs.formula.quoting import outside_brackets

Names = tuple[str, ...]  # the columns whose combinations are a factor's levels

_COLUMN = re.compile(r"(?:C|factor|as\.factor)\(\s*(.*?)\s*\)|(.*)", re.DOTALL)


class Parts(NamedTuple):
    formula: str  # without the groups
    fixed: list[Names]
    random: list[Names]


def split(formula: str) -> Parts:
    """A bar inside a call or braces is Python's, as in `I(a | b)`, and is left alone."""
    left, *right = _split(formula, "~")
    if len(right) != 1 or "|" not in right[0]:
        return Parts(formula, [], [])
    terms, *groups = _split(right[0], "|")
    if len(groups) > 1:
        raise ValueError(f"The formula {formula!r} has two bars. Join fixed effects with +, as in 'y ~ x | a + b'.")
    kept, random = list[str](), list[Names]()
    for term in _split(terms, "+"):
        added, *removed = _split(term, "-")
        bracketed = re.fullmatch(r"\s*\((.*)\)\s*", added, re.DOTALL)
        if bracketed and len(sides := _split(bracketed[1], "|")) > 1:
            random += _intercepts(added.strip(), sides)
            if removed:
                kept.append("-".join([kept.pop() if kept else "1", *removed]))
        else:
            kept.append(term)
    fixed = [_names(term, ":^") for part in groups for term in _split(part, "+")]
    if fixed and random:
        raise ValueError(
            f"The formula {formula!r} has both fixed effects and random intercepts. Write the fixed ones as ordinary "
            "terms, such as C(year)."
        )
    return Parts(f"{left}~{'+'.join(kept).strip() or 1}", list(dict.fromkeys(fixed)), list(dict.fromkeys(random)))


def _split(text: str, operators: str) -> list[str]:
    """The text, cut at these operators where they are outside all brackets and quotes."""
    cuts = [-1, *outside_brackets(text, operators), len(text)]
    return [text[before + 1 : end] for before, end in itertools.pairwise(cuts)]


def _intercepts(term: str, sides: list[str]) -> Iterator[Names]:
    """`(1 | a/b)` stands for `a`, and `b` within it."""
    if len(sides) > 2 or sides[0].strip() != "1":
        raise ValueError(
            f"The formula has {term}, but random slopes are not supported: only intercepts, as in (1 | group). For "
            "Python's 'or', write I(a | b)."
        )
    outer: Names = ()
    for part in _split(sides[1], "/"):
        yield (outer := outer + _names(part, ":"))


def _names(term: str, joins: str) -> Names:
    names = []
    for part in _split(term, joins):
        wrapped = _COLUMN.fullmatch(part.strip())
        assert wrapped
        if not re.fullmatch(r"`[^`]*`|[\w.]+", name := wrapped[1] or wrapped[2] or ""):
            raise ValueError(
                f"The formula has {term.strip()!r} as a group, but a group must be a column, or several joined by ':'. "
                "Put anything else in a column of its own. Slopes that vary by group are ordinary terms: x:C(group)."
            )
        names.append(name.strip("`"))
    return tuple(names)
