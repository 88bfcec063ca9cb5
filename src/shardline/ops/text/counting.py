"""Counting the spellings, the pairs of words and the lengths of texts, in one summary that can be merged."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from shardline.lazy import np, pa, pc
from shardline.ops.text import cutting
from shardline.ops.text.spelling import folded
from shardline.tensors.statistics import Counts

if TYPE_CHECKING:
    from shardline.tensors.backends.arrow import Array

# The `value` of a row says what it counts. No word holds a line end or a space, so a length follows a line end, a pair
# has a space between its words, and all else is a spelling.
_LENGTH_MARK = "\n"
PAIR_MARK = " "

_TEXTS_AT_ONCE = 50_000
_SHORTEST_LENGTH = 32
_MOST_BYTES_IN_WORD = 100
_SPELLINGS_PER_WORD = 2


@dataclass(frozen=True)
class TermCounts(Counts):
    """`min_count` and `top_k` limit the pairs. A rare spelling is kept if there is room: its word may be common."""

    max_words: int = 0

    def summarise(self, *tensors: Any) -> pa.Table:
        (texts,) = tensors
        slices = np.array_split(texts.codes, 1 + len(texts.codes) // _TEXTS_AT_ONCE)
        return self.merge(pa.concat_tables(self._count(texts.dictionary.take(codes)) for codes in slices))

    def _count(self, texts: pa.Array) -> pa.Table:
        from shardline.tensors.backends.arrow_words import places_in_rows

        lists = pc.split_pattern(cutting.spaced_out(texts), " ")
        pieces = lists.flatten()
        sizes = pc.binary_length(pieces).to_numpy()
        filled = np.flatnonzero(sizes)
        rows = pc.list_parent_indices(lists).to_numpy()[filled]
        is_counted = (places_in_rows(rows) < self.max_words) & (sizes[filled] <= _MOST_BYTES_IN_WORD)
        counted = np.flatnonzero(is_counted)

        spellings = pieces.take(filled[counted]).dictionary_encode()
        codes = spellings.indices.to_numpy()
        are_neighbours = (np.diff(counted) == 1) & (np.diff(rows[counted]) == 0)
        return pa.concat_tables(
            [
                _table(spellings.dictionary, np.bincount(codes)),
                _pair_counts(spellings.dictionary, codes[:-1][are_neighbours], codes[1:][are_neighbours]),
                _length_counts(np.minimum(np.bincount(rows), self.max_words + 1)),
            ]
        )

    def finish(self, merged: pa.Table) -> pa.Table:
        assert self.top_k
        spellings, pairs, lengths = _by_kind(merged)
        pairs = pairs.filter(pc.greater_equal(pairs["count"], self.min_count))
        kept = [_commonest(spellings, _SPELLINGS_PER_WORD * self.top_k), _commonest(pairs, self.top_k), lengths]
        return pa.concat_tables(kept)


@dataclass(frozen=True)
class Totals:
    """A finished `TermCounts`. Spellings and pairs come by falling count."""

    spellings: dict[str, int]
    pairs: dict[str, int]
    lengths: dict[int, int]
    """How many texts have each number of words. Those that are too long count as one word too long."""

    @classmethod
    def of(cls, summary: pa.Table) -> Totals:
        spellings, pairs, lengths = map(_as_dict, _by_kind(summary))
        return cls(spellings, pairs, {int(length): count for length, count in lengths.items()})

    @property
    def texts(self) -> int:
        """How many have a word."""
        return sum(self.lengths.values())

    @property
    def length(self) -> int:
        """A power of two that holds the longest text. So it seldom changes from night to night."""
        longest = max([_SHORTEST_LENGTH, *self.lengths])
        return 1 << (longest - 1).bit_length()

    def texts_longer_than(self, words: int) -> int:
        return sum(count for length, count in self.lengths.items() if length > words)


def _pair_counts(spellings: pa.Array, firsts: Array, seconds: Array) -> pa.Table:
    """Of pairs of words, given the places of their spellings."""
    words = pa.array([folded(spelling) for spelling in spellings.to_pylist()], pa.string()).dictionary_encode()
    word_of = words.indices.to_numpy().astype(np.int64)
    size = max(1, len(words.dictionary))
    pairs, counts = np.unique(word_of[firsts] * size + word_of[seconds], return_counts=True)
    first_words = words.dictionary.take(pairs // size)
    second_words = words.dictionary.take(pairs % size)
    return _table(pc.binary_join_element_wise(first_words, second_words, PAIR_MARK), counts)


def _length_counts(words_by_row: Array) -> pa.Table:
    lengths, counts = np.unique(words_by_row[words_by_row > 0], return_counts=True)
    return _table(pa.array([f"{_LENGTH_MARK}{length}" for length in lengths], pa.string()), counts)


def _table(values: pa.Array, counts: Array) -> pa.Table:
    return pa.table({"value": values, "count": counts.astype(np.int64)})


def _by_kind(summary: pa.Table) -> tuple[pa.Table, pa.Table, pa.Table]:
    """The rows of spellings, of pairs and of lengths."""
    is_length = pc.starts_with(summary["value"], _LENGTH_MARK)
    is_pair = pc.match_substring(summary["value"], PAIR_MARK)
    return summary.filter(pc.invert(pc.or_(is_length, is_pair))), summary.filter(is_pair), summary.filter(is_length)


def _commonest(counts: pa.Table, most: int) -> pa.Table:
    return counts.sort_by([("count", "descending"), ("value", "ascending")])[:most]


def _as_dict(counts: pa.Table) -> dict[str, int]:
    return dict(zip(counts["value"].to_pylist(), counts["count"].to_pylist(), strict=True))
