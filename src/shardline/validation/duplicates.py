"""Rows that were loaded more than once: whole, under new identifiers, or multiplied by a join."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.farmhash import U64, fingerprint, scramble
from shardline.tensors import inputs
from shardline.validation import drift
from shardline.validation.profile import Column, Profile, Repeats

# Rows are kept by their hash, so a row and its copies are kept or left together.
_KEPT_ROWS = 100_000
# The share of copies may be this many times what chance explains, plus its noise, plus _MOST_RISE.
_MOST_GROWTH = 1.25
_STANDARD_ERRORS = 4
_MOST_RISE = 0.05
# Values that repeat may be this many times as many as before, counting a few more than there were.
_MOST_GROWTH_OF_REPEATS = 3
_SPARE_REPEATS = 3


def kept_share(all_rows: int) -> float:
    """The share of hashes from which copies are counted, which in a table of `all_rows` are a bounded number."""
    return min(1, _KEPT_ROWS / all_rows)


def kept_hashes(hashes: U64, share: float) -> pa.Table:
    """The distinct hashes that lie in the lowest `share` of all that are possible."""
    if share < 1:
        hashes = hashes[hashes < share * 2.0**64]
    return pa.table({"hash": pa.array(hashes).unique()})


def row_hashes(table: pa.Table) -> U64:
    """Equal for equal rows of one schema. It is cheaper than the split's hash, which must also see through types."""
    total = np.zeros(len(table), np.uint64)
    if not table.num_columns:
        return total
    multipliers = scramble(np.arange(1, table.num_columns + 1, dtype=np.uint64)) | np.uint64(1)
    start = 0
    for batch in table.to_batches():
        total[start : start + len(batch)] = _sum_of_cells(batch.columns, multipliers)
        start += len(batch)
    return scramble(total)


def share_of(kept: Iterable[pa.Table], all_rows: int) -> float:
    """The share of rows that are a copy of another, from the `kept_hashes` of all parts of the table."""
    distinct = len(pa.concat_tables(kept)["hash"].unique()) / kept_share(all_rows)
    return max(0, 1 - distinct / all_rows)


def _is_key(column: Column) -> bool:
    """Whether it is of texts or integers that tell the rows apart."""
    return column.identifier or (column.sample is not None and column.sample.unique)


def problem(old: Profile, new: Profile) -> str | None:
    """Says how rows repeat, if they do so far more than in the published model's data."""
    if not old.columns.keys() <= new.columns.keys():
        return None  # The column that is gone may be what told the rows apart.
    return _whole_copies(old, new) or _repeated_keys(old, new) or _copies_under_new_keys(old, new)


def _whole_copies(old: Profile, new: Profile) -> str | None:
    if old.duplicate_share is None or new.duplicate_share is None:
        return None
    # Rows that are alike by chance grow with the table, at most in proportion.
    by_chance = old.duplicate_share * max(1, new.rows / old.rows)
    noise = _STANDARD_ERRORS * np.sqrt(by_chance) * drift.standard_error(old.rows, new.rows)
    if new.duplicate_share <= _MOST_GROWTH * by_chance + noise + _MOST_RISE:
        return None
    return f"{new.duplicate_share:.0%} of the rows are copies of other rows, up from {old.duplicate_share:.0%}"


def _repeated_keys(old: Profile, new: Profile) -> str | None:
    for name, old_column in old.columns.items():
        now = new.columns[name].sample
        if now is None or not _is_key(old_column):
            continue
        before = old_column.sample.repeats if old_column.sample else _as_if_unique(now.repeats)
        if _repeats_more(before, old.rows, now.repeats, new.rows):
            counts = f"{now.repeats.values:,} sampled rows hold {now.repeats.distinct:,} values"
            return f"{name!r} told the rows apart and now repeats, as if they were duplicated: {counts}"
    return None


def _copies_under_new_keys(old: Profile, new: Profile) -> str | None:
    if old.repeats is None or new.repeats is None:
        return None
    have_same_keys = all(_is_key(column) == _is_key(new.columns[name]) for name, column in old.columns.items())
    if not have_same_keys or not _repeats_more(old.repeats, old.rows, new.repeats, new.rows):
        return None
    now = f"only {new.repeats.distinct:,} of {new.repeats.values:,} sampled rows differ"
    before = f"{old.repeats.distinct:,} of {old.repeats.values:,} did before"
    return f"rows are copies of other rows in all but their identifiers: {now}, and {before}"


def _sum_of_cells(columns: Sequence[pa.Array], multipliers: U64) -> U64:
    """Missing counts as 0, which is close enough to find copies."""
    total = np.zeros(len(columns[0]), np.uint64)
    texts = {}
    for column, multiplier in zip(columns, multipliers, strict=True):
        if arrays.is_text(column.type):
            texts[multiplier] = arrays.encoded(column)
        else:
            total += _as_integers(column) * multiplier
    dictionaries = [text.dictionary.cast(pa.string()) for text in texts.values()]
    for (multiplier, text), hashes in zip(texts.items(), arrays.end_to_end(fingerprint, dictionaries), strict=True):
        total += arrays.by_code(hashes * multiplier, text)
    return total


def _as_integers(numbers: pa.Array) -> U64:
    if pa.types.is_integer(numbers.type):
        return arrays.filled(numbers, 0).astype(np.uint64)
    bits = inputs.as_numbers(numbers).view(np.uint64)
    return bits ^ (bits >> np.uint64(32))  # A round float has all its information in the high bits.


def _as_if_unique(like: Repeats) -> Repeats:
    """For an identifier whose profile has no sample: the most repeats that an identifier can have had."""
    twice = like.values // 100  # 99% of an identifier's values are distinct.
    return Repeats(values=like.values, distinct=like.values - twice, once=like.values - 2 * twice, twice=twice)


def _repeats_more(old: Repeats, old_rows: int, new: Repeats, new_rows: int) -> bool:
    """Whether values that hardly repeated now do. A sample holds both of a pair only as often as it holds a row."""
    repeated_before = old.distinct - old.once
    repeated_now = new.distinct - new.once
    if not old.values or not new.values or repeated_before > _MOST_RISE * old.values:
        return False
    # Pairs by chance grow with the square of the sample, and pairs by design also with the share that it is.
    growth = (new.values / old.values) ** 2 * max(1, old_rows / new_rows)
    most_expected = _MOST_GROWTH_OF_REPEATS * (repeated_before + _SPARE_REPEATS) * max(1, growth)
    share_of_table = repeated_now / new.values * new_rows / new.values
    return repeated_now > most_expected and share_of_table > 2 * _MOST_RISE
