"""Where a text is cut into words.

White space parts words. A *sign*, such as a comma or an emoji, is a word of its own, and so is each character of a
script that is written without spaces. Fitting cuts at all of these with regular expressions. The exports need a step
for each delimiter, so they get the cuts that matter in the train split.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shardline.lazy import pa, pc
from shardline.tensors.words import Cut

# Line ends, the tab, and the no-break, thin, zero-width and ideographic spaces.
_OTHER_SPACES = "\n\r\t\u00a0\u202f\u2009\u200b\u3000"
_USUAL_SIGNS = ".,!?:;'\"()"
# Punctuation, symbols, controls, the rarer kinds of white space, and the selector that follows many an emoji.
_SIGN = r"[\pP\pS\p{Cc}\x{2000}-\x{200A}\x{2028}\x{2029}\x{205F}\x{FEFF}\x{FE0F}]"
_MOST_FURTHER_SIGNS = 32
_MOST_CUTS_IN_PIECE = 32
# Runs of spaces count as several, so there is room for more spaces than words.
_SPACES_PER_WORD = 4
_LEAST_SHARE_OF_SCRIPT = 0.02


class Script(NamedTuple):
    """One that is written without spaces."""

    first: str
    last: str
    lead_bytes: tuple[bytes, ...]
    """In UTF-8, the characters from `first` to `last` begin with one of these, and no others do."""
    is_alphabet: bool = True
    """Whether a character is only a letter, and so says little by itself."""


UNSPACED_SCRIPTS = {
    "Chinese or Japanese": Script("\u3000", "\u9fff", tuple(bytes([lead]) for lead in range(0xE3, 0xEA)), False),
    "Thai": Script("\u0e00", "\u0e7f", (b"\xe0\xb8", b"\xe0\xb9")),
    "Lao": Script("\u0e80", "\u0eff", (b"\xe0\xba", b"\xe0\xbb")),
    "Burmese": Script("\u1000", "\u107f", (b"\xe1\x80", b"\xe1\x81")),
    "Khmer": Script("\u1780", "\u17ff", (b"\xe1\x9e", b"\xe1\x9f")),
}


def spaced_out(texts: pa.Array) -> pa.Array:
    """The texts with a space wherever a cut may fall."""
    unspaced = "".join(f"{script.first}-{script.last}" for script in UNSPACED_SCRIPTS.values())
    texts = pc.replace_substring_regex(texts, f"[{_OTHER_SPACES}]", " ")
    texts = pc.replace_substring_regex(texts, f"[{unspaced}]", r" \0")
    return pc.replace_substring_regex(texts, _SIGN, r" \0 ")


def signs_to_cut_at(spellings: Mapping[str, int]) -> list[str]:
    """The usual signs, then the commonest others. `spellings` has the count of each, by falling count."""
    candidates = pa.array([spelling for spelling in spellings if spelling not in _USUAL_SIGNS], pa.string())
    further = candidates.filter(pc.match_substring_regex(candidates, f"^{_SIGN}$"))
    return [*_USUAL_SIGNS, *further[:_MOST_FURTHER_SIGNS].to_pylist()]


def script_of(character: str) -> str | None:
    """The name of the script without spaces that the character belongs to, if any."""
    for name, script in UNSPACED_SCRIPTS.items():
        if script.first <= character <= script.last:
            return name
    return None


def scripts_to_cut(spellings: Mapping[str, int]) -> list[str]:
    """The scripts without spaces that are more than a stray character here and there."""
    counts: Counter[str | None] = Counter()
    for spelling, count in spellings.items():
        counts[script_of(spelling[0])] += count
    return [name for name in UNSPACED_SCRIPTS if counts[name] > _LEAST_SHARE_OF_SCRIPT * counts.total()]


def cuts(signs: Sequence[str], scripts: Sequence[str], length: int) -> list[Cut]:
    """For `expr.split_words`."""
    space = b" "
    result = [Cut(space, _SPACES_PER_WORD * length)]
    result += [Cut(other.encode(), _MOST_CUTS_IN_PIECE) for other in _OTHER_SPACES]
    # A sign is put back with a space after it, at which the last cut parts it from what follows.
    result += [Cut(sign.encode(), _MOST_CUTS_IN_PIECE, prefix=sign.encode() + space) for sign in signs]
    # Cutting at a character's first bytes, and putting those back, gives whole characters again.
    for name in scripts:
        result += [Cut(lead, length, prefix=lead) for lead in UNSPACED_SCRIPTS[name].lead_bytes]
    return [*result, Cut(space, most=1)]
