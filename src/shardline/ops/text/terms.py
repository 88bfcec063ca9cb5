"""The fitted table of terms: the words by falling count, then the pairs. A term's place decides its id."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from shardline.lazy import np, pa, pc
from shardline.ops.text.counting import PAIR_MARK, Totals
from shardline.ops.text.spelling import folded, likely_spellings

if TYPE_CHECKING:
    from shardline.tensors.backends.arrow import Array


def table_of(totals: Totals, min_count: int, top_k: int) -> pa.Table:
    """Each `term`, its `count`, and for a word the `spellings` that stand for it."""
    word_counts: Counter[str] = Counter()
    seen = defaultdict(list)
    for spelling, count in totals.spellings.items():
        word = folded(spelling)
        word_counts[word] += count
        seen[word].append(spelling)

    words = {word: count for word, count in word_counts.most_common(top_k) if count >= min_count}
    pairs = {pair: count for pair, count in totals.pairs.items() if words.keys() >= set(pair.split(PAIR_MARK))}
    spellings = [likely_spellings(word, seen[word]) for word in words]
    return pa.table(
        {
            "term": pa.array([*words, *pairs], pa.string()),
            "count": pa.array([*words.values(), *pairs.values()], pa.int64()),
            "spellings": pa.array(spellings + [[]] * len(pairs), pa.list_(pa.string())),
        }
    )


def words_in(table: pa.Table) -> pa.Table:
    return table.filter(pc.invert(pc.match_substring(table["term"], PAIR_MARK)))


def spellings_in(table: pa.Table) -> tuple[pa.Array, Array]:
    """All spellings, and the place of each one's word."""
    lists = table["spellings"].combine_chunks()
    return lists.flatten(), pc.list_parent_indices(lists).to_numpy()


def pairs_in(table: pa.Table) -> tuple[Array, Array, Array]:
    """For each pair: the place of its first word, that of its second, and its own."""
    words = words_in(table)["term"].combine_chunks()
    pairs = table["term"].combine_chunks()[len(words) :]
    halves = pc.index_in(pc.split_pattern(pairs, PAIR_MARK).flatten(), words)
    firsts, seconds = halves.to_numpy().astype(np.int64).reshape(-1, 2).T
    return firsts, seconds, np.arange(len(words), len(table))
