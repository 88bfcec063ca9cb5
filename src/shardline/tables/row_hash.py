"""The hash that assigns rows to splits. It never changes: tests pin it, and docs/reference/splits.md defines it.

It is a function of values, not of their types, so 5, 5.0 and "5" hash alike, and a row stays where it is when
other rows widen a column. It shares no rule with type inference, which is free to improve.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.compute.farmhash import U64, fingerprint, scramble

VERSION = 1
# Hashing takes many temporary arrays, so a long column is hashed this many values at a time.
_AT_ONCE = 2**16
_FEWEST_ROWS_BY_CODE = 2**8

_SALT_STEP = np.uint64(0x9E3779B97F4A7C15)
# These keep a float's bits, and a time's microseconds, from hashing as the integer of the same bits does.
_FLOAT_TAG = np.uint64(0xD1B54A32D192ED03)
_TIME_TAG = np.uint64(0x8CB92BA72F3D8DD7)

_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?"
_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_ZONE = r"(Z|[+-]\d\d(:?\d\d)?)"


def of_row(table: pa.Table) -> U64:
    """Each row's hash. Columns count by name, so their order makes no difference."""
    return _combined(table.columns, fingerprint(pa.array(table.column_names)), len(table))


def of_key(columns: Sequence[arrays.Column]) -> U64:
    """Each row's hash. Columns count by place, so their names make no difference."""
    salts = np.arange(1, len(columns) + 1, dtype=np.uint64) * _SALT_STEP
    return _combined(columns, salts, len(columns[0]))


def _combined(columns: Sequence[arrays.Column], salts: U64, rows: int) -> U64:
    """The scrambled sum of what each cell adds. For speed, short columns of one type are hashed together."""
    total = np.zeros(rows, np.uint64)
    by_type = defaultdict(list)
    for place, column in enumerate(columns):
        by_type[column.type].append(place)
    for kind, places in by_type.items():
        if pa.types.is_dictionary(kind) and rows >= _FEWEST_ROWS_BY_CODE:
            total += _sum_by_code([arrays.whole(columns[place]) for place in places], salts[places])
            continue
        for group in arrays.short_groups(places, rows):
            if len(group) == 1:
                total += _salted(arrays.whole(columns[group[0]]), salts[group[0]])
            else:
                together = pa.concat_arrays([arrays.decoded(columns[place]) for place in group])
                hashes = _salted(together, np.repeat(salts[list(group)], rows))
                total += hashes.reshape(len(group), rows).sum(axis=0, dtype=np.uint64)
    return scramble(total)


def _sum_by_code(columns: Sequence[pa.DictionaryArray], salts: U64) -> U64:
    """What encoded columns add to each row. Only their dictionaries are hashed."""
    dictionaries = [column.dictionary for column in columns]
    salt_of_entry = np.repeat(salts, [len(dictionary) for dictionary in dictionaries])
    by_entry = arrays.end_to_end(partial(_salted, salt=salt_of_entry), dictionaries)
    total = np.zeros(len(columns[0]), np.uint64)
    for column, hashes in zip(columns, by_entry, strict=True):
        total += arrays.by_code(hashes, column)
    return total


def _salted(values: pa.Array, salt: U64 | np.uint64) -> U64:
    """What each cell adds to its row. A null adds nothing."""
    values = arrays.decoded(values)
    hashes = scramble(_words(values) + salt)
    if values.null_count:
        hashes *= arrays.is_valid(values)
    return hashes


def _words(values: pa.Array) -> U64:
    """A 64-bit word for each value, and any for a null."""
    if len(values) > _AT_ONCE:
        return np.concatenate([_words(values.slice(start, _AT_ONCE)) for start in range(0, len(values), _AT_ONCE)])
    kind = values.type
    if pa.types.is_integer(kind):
        return arrays.filled(values, 0).astype(np.uint64)
    if pa.types.is_floating(kind):
        return _float_words(values)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        microseconds = values.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False)
        return _words(microseconds.view(pa.int64())) ^ _TIME_TAG
    if arrays.is_text(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind) or pa.types.is_time(kind):
        return _text_words(values.cast(pa.string()).fill_null(""))
    if isinstance(values, pa.ExtensionArray):
        return _words(values.storage)
    if pa.types.is_map(kind):
        return _words(values.cast(pa.list_(pa.struct([("key", kind.key_type), ("value", kind.item_type)]))))
    if pa.types.is_struct(kind):
        return of_row(pa.Table.from_struct_array(values))
    if arrays.is_list(kind):
        return _list_words(values)
    if pa.types.is_duration(kind) or pa.types.is_null(kind):
        return _words(values.cast(pa.int64()))
    return fingerprint(values.cast(pa.large_binary()).fill_null(b""))


def _float_words(values: pa.Array) -> U64:
    """A whole number has the word of the integer that it equals."""
    numbers = values.cast(pa.float64()).fill_null(0).to_numpy()
    is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**63)
    as_integers = np.where(is_whole, numbers, 0).astype(np.int64).view(np.uint64)
    return np.where(is_whole, as_integers, numbers.view(np.uint64) ^ _FLOAT_TAG)


def _list_words(lists: pa.Array) -> U64:
    """The sum of what a list's items add, each salted by its place."""
    rows, places = arrays.list_places(lists)
    salts = (places + 1).astype(np.uint64) * _SALT_STEP
    total = np.zeros(len(lists), np.uint64)
    np.add.at(total, rows, _salted(lists.flatten(), salts))
    return total


def _text_words(texts: pa.Array) -> U64:
    """Text that spells a number, a time or a truth value has the word of that value."""
    words = fingerprint(texts)
    spells_value = f"^({_NUMBER}|{_DAY}({_CLOCK}{_ZONE}?)?|(?i:true|false))$"
    places = np.flatnonzero(arrays.mask(pc.match_substring_regex(texts, spells_value)))
    if not len(places):
        return words
    texts = pc.ascii_ltrim(texts.take(places), "+")
    integers = pc.replace_substring_regex(arrays.matching(texts, r"-?\d{1,19}(\.0*)?"), r"\.0*$", "")
    # A later reading replaces an earlier one, so a long integer keeps all its digits.
    readings = (
        arrays.matching(texts, _NUMBER).cast(pa.float64()),
        arrays.try_cast(integers, pa.int64()),
        arrays.try_cast(arrays.matching(texts, f"{_DAY}({_CLOCK})?"), pa.timestamp("us")),
        arrays.try_cast(arrays.matching(texts, _DAY + _CLOCK + _ZONE), pa.timestamp("us", "UTC")),
    )
    for values in readings:
        words[places[arrays.is_valid(values)]] = _words(values.drop_null())
    truths = arrays.matching(pc.ascii_lower(texts), "true|false")
    words[places[arrays.is_valid(truths)]] = fingerprint(truths.drop_null())
    return words
