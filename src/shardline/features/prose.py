"""Telling prose, which the op `text` suits, from identifiers, codes, names, URLs and short categories."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from shardline.compute import arrays
from shardline.ops.text.cutting import UNSPACED_SCRIPTS, script_of

MOST_ROWS_READ = 10_000
_MOST_TEXTS_READ = 500
_MOST_CHARACTERS_READ = 500
_FEWEST_TEXTS = 20
# With fewer rows than this whose text stands alone, a vocabulary of whole texts knows nearly every new row.
_LEAST_SHARE_ALONE = 0.1
_LEAST_SHARE_OF_WORDS = 0.6
_LEAST_SHARE_REPEATED = 0.1
# Names and addresses are a few capitalised words. Headlines are capitalised too, and longer.
_FEWEST_WORDS = 5
_FEWEST_UNCAPITALISED_WORDS = 2.5
_FEWEST_CASELESS_WORDS = 4
_LEAST_SHARE_OF_CASE = 0.4
_CHARACTERS_IN_WORD = 2
_LETTERS_IN_WORD = 4
_WITHIN_WORDS = str.maketrans("", "", "'\u2019-\u200c\u200d")


def is_prose(column: pa.ChunkedArray) -> bool:
    """Whether a column's values are often new, and are made of several words, some of which recur."""
    if not arrays.is_text(column.type):
        return False
    counts = Counter(text for text in column[:MOST_ROWS_READ].to_pylist() if text)
    alone = sum(count == 1 for count in counts.values())
    if len(counts) < _FEWEST_TEXTS or alone < _LEAST_SHARE_ALONE * counts.total():
        return False

    texts = list(counts)[:: max(1, len(counts) // _MOST_TEXTS_READ)]
    pieces = [piece for text in texts for piece in _pieces(text[:_MOST_CHARACTERS_READ])]
    words = [piece for piece in pieces if _is_word(piece)]
    if not words or len(words) < _LEAST_SHARE_OF_WORDS * len(pieces):
        return False
    repeated = sum(count for count in Counter(map(str.casefold, words)).values() if count > 1)
    return repeated >= _LEAST_SHARE_REPEATED * len(words) and len(words) >= _fewest_words(words) * len(texts)


def _pieces(text: str) -> list[str]:
    """What stands between spaces, without the signs around it. A script without spaces is cut into even lengths."""
    pieces = []
    for spaced in text.split():
        signs = "".join(character for character in spaced if unicodedata.category(character)[0] in "PS")
        piece = spaced.strip(signs)
        if not piece:
            continue
        script = script_of(piece[len(piece) // 2])
        if script is None:
            pieces.append(piece)
            continue
        letters = "".join(character for character in piece if character not in signs)
        step = _LETTERS_IN_WORD if UNSPACED_SCRIPTS[script].is_alphabet else _CHARACTERS_IN_WORD
        pieces += [letters[start : start + step] for start in range(0, len(letters), step)]
    return pieces


def _is_word(piece: str) -> bool:
    return all(unicodedata.category(character)[0] in "LM" for character in piece.translate(_WITHIN_WORDS))


def _fewest_words(words: Sequence[str]) -> float:
    """How many a text must have on average, to be more than a name."""
    enough = _LEAST_SHARE_OF_CASE * len(words)
    if sum(word.islower() for word in words) >= enough:
        return _FEWEST_UNCAPITALISED_WORDS
    if sum(word.lower() == word.upper() for word in words) >= enough:
        return _FEWEST_CASELESS_WORDS
    return _FEWEST_WORDS
