"""Identifiers for generated source. What a user calls a tensor or a size is only ever a hint."""

import keyword
import re
import unicodedata
from collections.abc import Hashable, Iterable

_LONGEST = 40


class Names:
    """Gives each thing one identifier, which nothing else has."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = {*reserved, *keyword.kwlist}
        self._suffixes: dict[str, int] = {}
        self._given: dict[Hashable, str] = {}

    def __call__(self, thing: Hashable, hint: str) -> str:
        if thing not in self._given:
            name = stem = _identifier(hint)
            while name in self._taken:
                self._suffixes[stem] = self._suffixes.get(stem, 0) + 1
                name = f"{stem}_{self._suffixes[stem]}"
            self._taken.add(name)
            self._given[thing] = name
        return self._given[thing]


def _identifier(text: str) -> str:
    """The ASCII words of ``text``, with Greek letters spelled out and accents dropped."""
    letters = unicodedata.normalize("NFKD", text[:_LONGEST])
    name = "_".join(re.findall("[A-Za-z0-9]+", "".join(map(_spell, letters))))
    return name if name[:1].isalpha() else f"v{name}"


def _spell(character: str) -> str:
    if greek := re.match(r"GREEK (\w+) LETTER (\w+)", unicodedata.name(character, "")):
        return greek[2].title() if greek[1] == "CAPITAL" else greek[2].lower()
    return "" if unicodedata.combining(character) else character
