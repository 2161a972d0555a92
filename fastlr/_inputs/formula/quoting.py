"""Column names that Python cannot read, such as `two words`, `class`, `0` and `ph.ecog`, as identifiers and back."""

import keyword
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

_STRING = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_NAMES = re.compile(rf"{_STRING}|`(?P<quoted>[^`]*)`|(?<![\w.])(?P<dotted>[^\W\d]\w*(?:\.\w+)+)(?P<call>\(?)")
_WORDS = re.compile(rf"{_STRING}|(?<![\w.])\w+")
_MARKS = re.compile(rf"{_STRING}|`[^`]*`|[][(){{}}~|+:^/-]")


def outside_brackets(text: str, operators: str) -> Iterator[int]:
    """The places of these operators of a formula, where they are outside all brackets and quotes."""
    depth = 0
    for mark in _MARKS.finditer(text):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if not depth and mark[0] in operators:
            yield mark.start()


class Quoting:
    """The identifiers that stand for columns in one formula or expression. None of them is among the `reserved`."""

    def __init__(self, text: str, columns: Iterable[Any], reserved: Iterable[Any] = ()) -> None:
        self._columns = {str(name): name for name in sorted(columns, key=lambda name: isinstance(name, str))}
        self._taken = {*_WORDS.findall(re.sub("`[^`]*`", " ", text)), *reserved}
        self._identifiers: dict[Any, str] = {}
        self._spellings: dict[str, str] = {}
        self.labels: dict[str, Any] = {}  # the frame's name for each identifier
        self.code = self.unquoted(text)

    def unquoted(self, text: str) -> str:
        """The text with an identifier for each name that is in backticks, and for each column's name that has dots."""
        return _NAMES.sub(self._replacement, text)

    def requoted(self, code: str) -> str:
        """The code with each name spelled as the user did."""
        return _WORDS.sub(lambda word: self._spellings.get(word[0], word[0]), code)

    def label(self, identifier: str) -> Any:
        """The frame's name for whatever an identifier stands for."""
        return self.labels.get(identifier, identifier)

    def identifier(self, label: Any, spelling: str = "") -> str:
        """The identifier that stands for a column."""
        if label not in self._identifiers:
            name = unicodedata.normalize("NFKC", str(label))  # as Python does
            name = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in name)
            name = name if name.isidentifier() else f"_{name}"
            if name == label and not keyword.iskeyword(name):
                return name
            while name in self._taken or keyword.iskeyword(name):
                name += "_"
            self._taken.add(name)
            self._identifiers[label], self.labels[name], self._spellings[name] = name, label, spelling or f"`{label}`"
        return self._identifiers[label]

    def _replacement(self, match: re.Match[str]) -> str:
        if (quoted := match["quoted"]) is not None:
            return self.identifier(self._columns.get(quoted, quoted))
        if match[0] == "as.factor(":  # R's, which Python cannot read
            return "factor("
        parts = (match["dotted"] or "").split(".")
        for count in range(len(parts) - bool(match["call"]), 1, -1):  # what follows the name are its attributes
            if (name := ".".join(parts[:count])) in self._columns:
                return self.identifier(name, name) + match[0][len(name) :]
        return match[0]
