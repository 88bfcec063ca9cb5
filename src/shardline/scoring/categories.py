"""The categories that a model knows, and their spellings in other formats."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.store.documents import check_format
from shardline.tensors import inputs

if TYPE_CHECKING:
    from shardline.features.plan import Plan

CATEGORIES = "categories.parquet"
_FORMAT_VERSION = 1

# Each of these is a difference that saving a table in another format makes.
_REWRITES = (
    (r"^(?i:true)$", "true"),
    (r"^(?i:false)$", "false"),
    (r"^(-?\d+)\.0+$", r"\1"),
    (r"^(\d{4}-\d\d-\d\d)T(\d\d:)", r"\1 \2"),
    (r"^((?:\d{4}-\d\d-\d\d )?\d\d:\d\d:\d\d)(?:\.0+)?(?:Z|\+00:?00)?$", r"\1"),
    (r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1"),
)
_ANY_REWRITE = "|".join(pattern for pattern, _ in _REWRITES)
_NUMBER = r"[+-]?\d{1,15}(\.\d{1,15})?"


class Categories:
    """The values that a column is known to take."""

    def __init__(self, values: pa.Array) -> None:
        self.values = values

    def holds(self, texts: pa.Array) -> NDArray[np.bool_]:
        return arrays.mask(pc.is_in(texts, self.values))

    def meant_by(self, texts: pa.Array) -> pa.Array:
        """For texts that are not known: the one value of which each is another spelling, or null.

        A reader that takes `007` for a number gives `7`, so `7` matches `007`. Nothing makes `007` of `7`.
        """
        if not len(texts):
            return texts
        neutral = _neutral(texts)
        matches = [values.take(pc.index_in(neutral, spellings)) for spellings, values in self._other_spellings]
        return pc.coalesce(*matches)

    def respelled(self, texts: pa.Array) -> pa.Array:
        return pc.if_else(self.holds(texts), texts, pc.coalesce(self.meant_by(texts), texts))

    @cached_property
    def _other_spellings(self) -> list[tuple[pa.Array, pa.Array]]:
        """Spellings and the values that they stand for, the closer ones first."""
        neutral = _neutral(self.values)
        numbers = arrays.matching(neutral, _NUMBER).cast(pa.float64())
        as_numbers = pa.array(inputs.as_text(numbers).to_numpy(), pa.string())
        return [_unambiguous(neutral, self.values), _unambiguous(as_numbers, self.values)]


def _neutral(texts: pa.Array) -> pa.Array:
    if pc.string_is_ascii(texts).false_count:
        texts = pc.utf8_normalize(texts, "NFD")
    texts = pc.utf8_trim_whitespace(texts)
    if not pc.match_substring_regex(texts, _ANY_REWRITE).true_count:  # Testing costs far less than replacing.
        return texts
    for pattern, replacement in _REWRITES:
        texts = pc.replace_substring_regex(texts, pattern, replacement, max_replacements=1)
    return texts


def _unambiguous(spellings: pa.Array, values: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Without the empty spelling, and those that several values share."""
    counts = pc.value_counts(spellings)
    single = counts.field("values").filter(pc.equal(counts.field("counts"), 1))
    keep = pc.and_(pc.is_in(spellings, single), pc.not_equal(spellings, ""))
    return spellings.filter(keep), values.filter(keep)


def of_plan(plan: "Plan") -> dict[str, Categories]:
    """By raw column. One that is only hashed, or only given to a module, has none."""
    return {column: Categories(texts) for column, texts in plan.known_texts().items()}


def to_parquet(categories: dict[str, Categories]) -> bytes:
    """A row for each column."""
    lists = [pa.ListArray.from_arrays([0, len(known.values)], known.values) for known in categories.values()]
    table = pa.table(
        {"column": pa.array(categories, pa.string()), "values": pa.chunked_array(lists, pa.list_(pa.string()))},
        metadata={"format_version": str(_FORMAT_VERSION)},
    )
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, use_dictionary=False, compression="zstd")
    return bytes(sink.getvalue())


def from_parquet(content: bytes) -> dict[str, Categories]:
    table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
    check_format(CATEGORIES, int(table.schema.metadata[b"format_version"]), _FORMAT_VERSION)
    names = table["column"].to_pylist()
    return {name: Categories(row.values) for name, row in zip(names, table["values"], strict=True)}
