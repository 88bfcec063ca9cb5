"""The hash that assigns rows to splits. Version 1, and permanent: tests pin it, and docs/sources.md defines it.

It is a function of values, not of their types, so 5, 5.0 and "5" hash alike, and a row stays where it is when
other rows widen a column. It shares no rule with type inference, which is free to improve.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.compute.farmhash import U64, fingerprint, scramble

VERSION = 1
_AT_ONCE = 2**16

_STEP, _FLOAT, _TIME = map(np.uint64, (0x9E3779B97F4A7C15, 0xD1B54A32D192ED03, 0x8CB92BA72F3D8DD7))
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?"
_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_ZONE = r"(Z|[+-]\d\d(:?\d\d)?)"


def of_row(table: pa.Table) -> U64:
    """Columns count by name, so their order makes no difference."""
    return _combined(table.columns, fingerprint(pa.array(table.column_names)), len(table))


def of_key(columns: Sequence[arrays.Column]) -> U64:
    """Columns count by place, so their names make no difference."""
    return _combined(columns, np.arange(1, len(columns) + 1, dtype=np.uint64) * _STEP, len(columns[0]))


def _combined(columns: Sequence[arrays.Column], salts: U64, rows: int) -> U64:
    total = np.zeros(rows, np.uint64)
    by_type = defaultdict(list)
    for place, column in enumerate(columns):
        by_type[column.type].append(place)
    for places in by_type.values():
        for group in arrays.short_groups(places, rows):
            if len(group) == 1:
                total += _salted(arrays.whole(columns[group[0]]), salts[group[0]])
            else:
                together = pa.concat_arrays([arrays.decoded(columns[place]) for place in group])
                hashes = _salted(together, np.repeat(salts[list(group)], rows))
                total += hashes.reshape(len(group), rows).sum(axis=0, dtype=np.uint64)
    return scramble(total)


def _salted(values: pa.Array, salt: U64 | np.uint64) -> U64:
    """What each cell adds to its row. A null adds nothing."""
    if pa.types.is_dictionary(values.type) and np.ndim(salt) == 0:
        return np.append(_salted(values.dictionary, salt), np.uint64(0)).take(arrays.codes(values))
    hashes = scramble(_words(arrays.decoded(values)) + salt)
    return hashes * arrays.mask(values.is_valid()) if values.null_count else hashes


def _words(values: pa.Array) -> U64:
    """A 64-bit word for each value, and any for a null."""
    if len(values) > _AT_ONCE:  # Hashing takes many temporary arrays.
        return np.concatenate([_words(values.slice(start, _AT_ONCE)) for start in range(0, len(values), _AT_ONCE)])
    kind = values.type
    if pa.types.is_integer(kind):
        return values.fill_null(0).to_numpy().astype(np.uint64)
    if pa.types.is_floating(kind):
        numbers = values.cast(pa.float64()).fill_null(0).to_numpy()
        whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**63)
        return np.where(
            whole, np.where(whole, numbers, 0).astype(np.int64).view(np.uint64), numbers.view(np.uint64) ^ _FLOAT
        )
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _words(values.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False).view(pa.int64())) ^ _TIME
    if arrays.is_text(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind) or pa.types.is_time(kind):
        return _text_words(values.cast(pa.string()).fill_null(""))
    if isinstance(values, pa.ExtensionArray):
        return _words(values.storage)
    if pa.types.is_map(kind):
        return _words(values.cast(pa.list_(pa.struct([("key", kind.key_type), ("value", kind.item_type)]))))
    if pa.types.is_struct(kind):
        return of_row(pa.Table.from_struct_array(values))
    if arrays.is_list(kind):
        rows, places = arrays.list_places(values)
        total = np.zeros(len(values), np.uint64)
        np.add.at(total, rows, _salted(values.flatten(), (places + 1).astype(np.uint64) * _STEP))
        return total
    if pa.types.is_duration(kind) or pa.types.is_null(kind):
        return _words(values.cast(pa.int64()))
    return fingerprint(values.cast(pa.large_binary()).fill_null(b""))


def _text_words(texts: pa.Array) -> U64:
    words = fingerprint(texts)
    typed = f"^({_NUMBER}|{_DAY}({_CLOCK}{_ZONE}?)?|(?i:true|false))$"
    places = np.flatnonzero(arrays.mask(pc.match_substring_regex(texts, typed)))
    if not len(places):
        return words
    texts = pc.ascii_ltrim(texts.take(places), "+")
    integers = pc.replace_substring_regex(arrays.matching(texts, r"-?\d{1,19}(\.0*)?"), r"\.0*$", "")
    for values in (
        arrays.matching(texts, _NUMBER).cast(pa.float64()),
        arrays.try_cast(integers, pa.int64()),
        arrays.try_cast(arrays.matching(texts, f"{_DAY}({_CLOCK})?"), pa.timestamp("us")),
        arrays.try_cast(arrays.matching(texts, _DAY + _CLOCK + _ZONE), pa.timestamp("us", "UTC")),
    ):
        words[places[arrays.mask(values.is_valid())]] = _words(values.drop_null())
    truths = arrays.matching(pc.ascii_lower(texts), "true|false")
    words[places[arrays.mask(truths.is_valid())]] = fingerprint(truths.drop_null())
    return words
