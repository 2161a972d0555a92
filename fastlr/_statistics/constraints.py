"""The user's terms and constraints, such as "race" or "a = b, c = 0", as a matrix. formulaic does the algebra."""

import re
from typing import Any, NamedTuple

import numpy as np

from fastlr._inputs import matrices, numbers
from fastlr._inputs.errors import listed, quoted
from fastlr._kernels import Floats
from fastlr._statistics.terms import Term

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_BRACKETS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"  # up to three deep
_FACTOR = rf"(?:`[^`]*`|[\w.]+)(?:{_BRACKETS})?(?:\[[^\]]*\])?"  # as in `two words`, log(age) or race[white]


class Constraint(NamedTuple):
    """Some rows, with a column for each coefficient in flattened order, that are to equal the `target`."""

    text: str
    rows: Floats
    target: float = 0.0
    term: Term | None = None  # if the text is the name of a term, whose rows are left to the caller


class Reader:
    """Reads constraints on coefficients with these `names`. If there are `classes`, each has all of them."""

    def __init__(self, names: list[str], terms: list[Term], classes: list[Any]) -> None:
        self.names, self.terms, self.classes, self.sets = names, terms, classes, max(len(classes), 1)
        self.known = dict.fromkeys([*(each.name for each in terms), *names])

    def read(self, given: Any) -> list[Constraint]:
        """`given` is text, a list of texts, or a matrix."""
        texts = [given] if isinstance(given, str) else list(given) if getattr(given, "ndim", 0) == 1 else given
        if isinstance(texts, list | tuple) and texts and all(isinstance(each, str) for each in texts):
            return [found for text in texts for found in self._from_text(text)]
        labels = matrices.column_names(given) or list(getattr(given, "keys", list)())
        if labels != self.names and any(isinstance(each, str) and each in self.known for each in labels):
            raise ValueError(
                f"The matrix names its columns, but not as the coefficients in their order: {listed(self.names)}. "
                "Put them in the order of fit.terms, or write the constraints as text."
            )
        matrix, size = np.atleast_2d(numbers.real_array(given, "The matrix")).astype(np.float64), len(self.names)
        if matrix.ndim != 2 or matrix.shape[1] not in (size, size * self.sets) or not matrix.size:
            raise ValueError(
                f"The matrix has shape {matrix.shape}, but needs a row for each constraint, and a column for each of "
                f"the {size * self.sets:,} coefficients: {listed(self.names)}{', class by class' * (self.sets > 1)}."
            )
        if not numbers.require_finite(matrix, "The matrix").any(axis=1).all():
            raise ValueError("A row of the matrix is all zero, so it says nothing. Drop it.")
        return [Constraint(str(k), self._for_each_class(row)) for k, row in enumerate(matrix)]

    def term(self, text: str) -> Term | None:
        """The term of this name, however it is spelt."""
        name = self._meant(text)
        found = [each for each in self.terms if each.name == name]
        return found[0] if len(found) == 1 else None

    def columns_of(self, term: Term) -> list[Constraint]:
        """A constraint for each of a term's columns."""
        places = np.arange(len(self.names))
        return [Constraint(self.names[j], self._for_each_class(1.0 * (places == j))) for j in self.places(term)]

    def places(self, term: Term) -> list[int]:
        """Where a term's coefficients are among the `names`."""
        return [len(self.names) - self.terms[-1].columns.stop + j for j in term.columns]

    def _meant(self, text: str) -> str:
        """The one name that the text spells, or else the text itself."""
        if text in self.known:
            return text
        plain = _plain(text)
        return found[0] if len(found := [name for name in self.known if _plain(name) == plain]) == 1 else text

    def _from_text(self, text: str) -> list[Constraint]:
        """Exact names are found first, since they may hold anything: commas, brackets and operators too."""
        if text in self.known and (term := self.term(text)):
            return [Constraint(text, np.empty(0), term=term)]
        exact = [name for name in self.known if name in text and not re.fullmatch(_NUMBER, name)]
        names = "|".join(map(re.escape, sorted(exact, key=len, reverse=True))) or "(?!)"
        classes = "|".join([*(re.escape(str(label)) for label in self.classes), r"[^\]]*"]) if self.classes else "(?!)"
        name = rf"(?:{names})(?![\w.(\[]|\s*:)|(?!{_NUMBER}(?![\w.:])){_FACTOR}(?:\s*:\s*{_FACTOR})*"
        pieces: list[list[re.Match[str]]] = [[]]
        pattern = rf"(?:\[(?P<label>{classes})\]\s*)?(?P<name>{name})|(?P<number>{_NUMBER})|==|\S"
        for token in re.finditer(pattern, text):
            if token[0] == ",":
                pieces.append([])
            else:
                pieces[-1].append(token)
        if not all(pieces):
            raise self._unreadable(text, "a constraint is empty")
        return [self._constraint(text[tokens[0].start() : tokens[-1].end()], tokens) for tokens in pieces]

    def _constraint(self, text: str, tokens: list[re.Match[str]]) -> Constraint:
        if text == tokens[0]["name"] and (term := self.term(text)):
            return Constraint(text, np.empty(0), term=term)
        own = any(token["label"] is not None for token in tokens)
        places: dict[str, int] = {}
        words = []
        for token in tokens:
            if token["name"] is not None:
                place = self._place(text, token, own)
                places[f"b{place}"] = place
                words.append(f"b{place}")
            elif token["number"]:
                words.append(np.format_float_positional(float(token[0]), trim="0"))
            elif token[0][0] in "+-*/()=":
                words.append(token[0][0])
            else:
                raise self._unreadable(text, f"the model has no {token[0]!r}")
        if words.count("=") > 1:
            raise self._unreadable(text, "it has more than one =, where 'a = b, b = c' is needed")
        if not places:
            raise self._unreadable(text, "it has only numbers. A name that looks like one needs backticks, as in `1`")
        row = np.zeros(len(self.names) * (self.sets if own else 1))
        try:
            row[list(places.values())], target = _linear(words, list(places))
        except Exception:  # formulaic has no one class for what it cannot read
            raise self._unreadable(text, "it is not a sum of coefficients times numbers") from None
        if not (row.any() and np.isfinite([*row, target]).all()):
            raise self._unreadable(text, "it does not constrain any coefficient")
        return Constraint(text, self._for_each_class(row), target)

    def _place(self, text: str, token: re.Match[str], by_class: bool) -> int:
        """Where the coefficient that a token names is. A term stands for its column, if it has only one."""
        name, labels = self._meant(token["name"]), list(map(str, self.classes))
        found = [j for j, each in enumerate(self.names) if each == name]
        if not found and (term := self.term(name)):
            found = self.places(term)
        if len(found) != 1:
            raise self._unreadable(text, f"{name} has several coefficients" if found else f"the model has no {name!r}")
        if by_class and token["label"] is None:
            raise self._unreadable(text, f"{name} needs its class too, as in [{labels[0]}]{name}")
        if by_class and token["label"] not in labels:
            raise self._unreadable(text, f"[{token['label']}] is the reference class, or is no class at all")
        return found[0] + (labels.index(token["label"]) * len(self.names) if by_class else 0)

    def _for_each_class(self, row: Floats) -> Floats:
        return np.kron(np.eye(self.sets * len(self.names) // row.size), row).astype(np.float64)

    def _unreadable(self, text: str, cause: str) -> ValueError:
        wide = [each.name for each in self.terms if len(each.columns) > 1]
        terms = f" Whole terms are {quoted(wide)}." * bool(wide)
        classes = f" The classes are {listed([f'[{label}]' for label in self.classes])}." * bool(self.classes)
        return ValueError(f"Cannot read {text!r}: {cause}. The coefficients are {quoted(self.names)}.{terms}{classes}")


def _linear(words: list[str], names: list[str]) -> tuple[Floats, float]:
    """The factor of each name on the left of an equation, and the number on its right."""
    from formulaic.utils.constraints import LinearConstraints

    sides = []
    for side in " ".join(words).split("="):
        # formulaic reads a minus sign only at the start, so any other that has no left side becomes a factor.
        side = re.sub(r"([-+*/(]) - ", r"\1 ( 0 - 1 ) * " if "/ -" not in side else "?", side)
        found = LinearConstraints.from_spec(side, names)
        ((row,), (constant,)) = found.constraint_matrix, found.constraint_values
        sides.append(np.append(row, constant))
    whole = sides[0] - sum(sides[1:])
    return whole[:-1], float(whole[-1])


def _plain(name: str) -> list[str]:
    """What all the spellings of a name share, whatever their backticks, `C()`, spaces in calls and order of factors."""
    factors = re.split(r":(?![^(\[]*[)\]])", re.sub(r"\bC\(([^(),]*)\)", r"\1", name).replace("`", ""))
    return sorted(re.sub(_BRACKETS, lambda call: "".join(call[0].split()), each.strip()) for each in factors)
