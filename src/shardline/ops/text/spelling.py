"""Which spellings are one word."""

import re
import unicodedata
from collections.abc import Iterable

# Greek capitals are written without accents.
_GREEK_ACCENT = re.compile("(?<=[\u03b1-\u03c9\u0308])\u0301")
_DOTLESS_I = "\u0131"
_CAPITAL_DOTTED_I = "\u0130"
_DOT_ABOVE = "\u0307"


def folded(spelling: str) -> str:
    """The word, without regard to case, to Unicode's normal forms, or to the dot of the Turkish i."""
    if spelling.isascii():
        return spelling.lower()
    word = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", spelling).casefold())
    word = word.replace(_DOTLESS_I, "i").replace(f"i{_DOT_ABOVE}", "i")
    word = unicodedata.normalize("NFC", _GREEK_ACCENT.sub("", word))
    # A few signs decompose into a space and a mark, and a word holds no space.
    return spelling if " " in word else word


def likely_spellings(word: str, seen: Iterable[str]) -> list[str]:
    """Those that were seen, and the same in lower case, in capitals and capitalised, composed and decomposed."""
    spellings = {word, word.upper(), word.replace("i", _CAPITAL_DOTTED_I).upper()}
    for spelling in seen:
        spellings |= {spelling, spelling.lower(), spelling.upper(), spelling.capitalize()}
        if spelling.startswith("i"):
            spellings.add(_CAPITAL_DOTTED_I + spelling[1:])
    if not word.isascii():
        spellings |= {unicodedata.normalize(form, spelling) for spelling in spellings for form in ("NFC", "NFD")}
    return sorted(spelling for spelling in spellings if folded(spelling) == word)
