"""`text`: the words of a text and its pairs of neighbouring words, as ids.

The exports can only cut strings and look them up. So all that needs Unicode's tables is done while fitting: it picks
the characters to cut at (`cutting`), and lists the spellings of each word (`spelling`). Words and pairs are *terms*.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from shardline.lazy import np, pa, pc
from shardline.ops.base import Arguments, Op, State, Unsuitable, Value
from shardline.ops.shared.categories import FIRST_KNOWN_ID, MISSING_ID, UNKNOWN_ID
from shardline.ops.text import cutting, terms
from shardline.ops.text.counting import TermCounts, Totals
from shardline.tensors import expr
from shardline.tensors.expr import Expr
from shardline.tensors.statistics import Statistic

_MOST_NEW_SHARE = 0.05
_NO_PAIR = -1
# Pairs that are seen once would be most of the table.
_LEAST_COUNT_OF_PAIR = 2


class Text(Op):
    """A list of ids: one for each word or sign of a text, whatever its case, and one for each known pair of them."""

    name = "text"
    takes = ("text",)
    gives = "id"
    categorical = True
    reads_words = True

    min_count: Annotated[int, Field(ge=1)] = 1
    """Words seen fewer times in the train split are unknown. Such pairs are left out, as are all that are seen once."""
    top_k: Annotated[int, Field(ge=1, le=2**22)] = 100_000
    """Keep this many of the most frequent words, and as many pairs."""
    max_words: Annotated[int, Field(ge=2, le=4096)] = 256
    """A text is cut after this many words and signs, or sooner if no text of the train split is nearly as long."""

    def statistic(self, args: Arguments) -> Statistic:
        if args.value.shape:
            raise Unsuitable("takes one text a row, not a list; join the list with `source.derive`")
        pair_count = max(_LEAST_COUNT_OF_PAIR, self.min_count)
        return TermCounts([args.value.expr], min_count=pair_count, top_k=self.top_k, max_words=self.max_words)

    def fit(self, summary: pa.Table) -> State:
        totals = Totals.of(summary)
        return {
            "table": terms.table_of(totals, self.min_count, self.top_k),
            "signs": cutting.signs_to_cut_at(totals.spellings),
            "scripts": cutting.scripts_to_cut(totals.spellings),
            "length": min(totals.length, self.max_words),
            "count": totals.texts,
            "too_long": totals.texts_longer_than(self.max_words),
        }

    def apply(self, state: State, args: Arguments) -> Value:
        table = state["table"]
        length = state["length"]
        size = FIRST_KNOWN_ID + len(table)
        cuts = cutting.cuts(state["signs"], state["scripts"], length)
        words = _word_ids(expr.split_words(args.value.expr, cuts, length), table)
        pairs = _pair_ids(words, table, length, size)
        ids = args.value.ids(expr.cast(expr.concatenate([words, pairs]), "int64"), size, MISSING_ID)
        return replace(ids, shape=(2 * length - 1,), padded=True, terms=True)

    def notices(self, state: State) -> list[str]:
        if not state["too_long"]:
            return []
        return [
            f"is cut after {self.max_words:,} words and signs in {state['too_long']:,} of its {state['count']:,} "
            "train texts; `{text: {max_words: N}}` reads further"
        ]

    def warnings(self, state: State) -> list[str]:
        warnings = [
            f"holds {name}, whose words the exports cannot find, so the model sees only letters and pairs of letters; "
            "put spaces between the words beforehand, in training and in serving"
            for name in state["scripts"]
            if cutting.UNSPACED_SCRIPTS[name].is_alphabet
        ]
        if state["count"] and not len(state["table"]):
            warnings.append(f"has no word that is seen {self.min_count} times, so `text` makes nothing of it")
        return warnings

    def why_stale(self, earlier: State, fresh: State, args: Arguments) -> str | None:
        words = terms.words_in(fresh["table"])
        is_new = pc.invert(pc.is_in(words["term"], earlier["table"]["term"]))
        share = words["count"].filter(is_new).to_numpy().sum() / max(1, words["count"].to_numpy().sum())
        if share > _MOST_NEW_SHARE:
            return f"has {share:.0%} new words"
        if fresh["length"] > earlier["length"]:
            return "has longer texts"
        return None


def _word_ids(words: Expr, table: pa.Table) -> Expr:
    """As float64, in which the primitives compute."""
    spellings, places = terms.spellings_in(table)
    keys = pa.concat_arrays([pa.array([""]), spellings])
    ids = np.append(MISSING_ID, FIRST_KNOWN_ID + places)
    return expr.cast(expr.lookup(words, keys, ids, UNKNOWN_ID), "float64")


def _pair_ids(words: Expr, table: pa.Table, length: int, size: int) -> Expr:
    """A pair is looked up by one number that is made of its two words' ids. Unknown pairs become padding."""
    firsts, seconds, places = terms.pairs_in(table)
    keys = np.append(_NO_PAIR, (FIRST_KNOWN_ID + firsts) * size + FIRST_KNOWN_ID + seconds)
    ids = np.append(MISSING_ID, FIRST_KNOWN_ID + places)
    pairs = expr.take_columns(words, range(length - 1)) * size + expr.take_columns(words, range(1, length))
    return expr.cast(expr.lookup(expr.cast(pairs, "int64"), pa.array(keys), ids, MISSING_ID), "float64")
