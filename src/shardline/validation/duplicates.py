"""Rows that were loaded more than once: whole, under new identifiers, or multiplied by a join."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.farmhash import U64, fingerprint, scramble
from shardline.tensors import inputs
from shardline.validation import drift
from shardline.validation.profile import Column, Profile, Repeats

# Rows are kept by their hash, so a row and its copies are kept or left together.
_KEPT_ROWS = 100_000
_MOST_RISE = 0.05
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def kept_hashes(table: pa.Table, all_rows: int) -> pa.Table:
    """The distinct hashes of a share of the rows, which in a table of `all_rows` are a bounded number."""
    hashes = row_hashes(table)
    return pa.table({"hash": np.unique(hashes[hashes < _kept_share(all_rows) * 2.0**64])})


def row_hashes(table: pa.Table) -> U64:
    """Equal for equal rows of one schema. It is cheaper than the split's hash, which must also see through types."""
    total = np.zeros(len(table), np.uint64)
    for column in table.columns:
        total *= _MIXER
        total ^= total >> np.uint64(29)
        if len(column):
            total += np.concatenate([_words(chunk) for chunk in column.chunks])
    return scramble(total)


def share_of(kept: Iterable[pa.Table], all_rows: int) -> float:
    """The share of rows that are a copy of another, from the `kept_hashes` of all parts of the table."""
    distinct = len(pa.concat_tables(kept)["hash"].unique()) / _kept_share(all_rows)
    return max(0, 1 - distinct / all_rows)


def is_key(column: Column) -> bool:
    """Whether it is of texts or integers that tell the rows apart."""
    return column.identifier or (column.sample is not None and column.sample.unique)


def problem(old: Profile, new: Profile) -> str | None:
    """Says how rows repeat, if they do so far more than in the published model's data."""
    if not old.columns.keys() <= new.columns.keys():
        return None  # The column that is gone may be what told the rows apart.
    if old.duplicate_share is not None and new.duplicate_share is not None:
        # Rows that are alike by chance grow with the table, at most in proportion.
        by_chance = old.duplicate_share * max(1, new.rows / old.rows)
        noise = 4 * np.sqrt(by_chance) * drift.spread(old.rows, new.rows)
        if new.duplicate_share > 1.25 * by_chance + noise + _MOST_RISE:
            return f"{new.duplicate_share:.0%} of the rows are copies of other rows, up from {old.duplicate_share:.0%}"

    identifiers = [name for name, column in old.columns.items() if is_key(column)]
    for name in identifiers:
        now = new.columns[name].sample
        before = old.columns[name].sample
        if now is None:
            continue
        repeats = before.repeats if before else _as_if_unique(now.repeats)
        if _repeats_more(repeats, old.rows, now.repeats, new.rows):
            counts = f"{now.repeats.values:,} sampled rows hold {now.repeats.distinct:,} values"
            return f"{name!r} told the rows apart and now repeats, as if they were duplicated: {counts}"

    same_identifiers = identifiers == [name for name in old.columns if is_key(new.columns[name])]
    if old.repeats and new.repeats and same_identifiers and _repeats_more(old.repeats, old.rows, new.repeats, new.rows):
        counts = f"only {new.repeats.distinct:,} of {new.repeats.values:,} sampled rows differ"
        was = f"{old.repeats.distinct:,} of {old.repeats.values:,} did before"
        return f"rows are copies of other rows in all but their identifiers: {counts}, and {was}"
    return None


def _words(values: pa.Array) -> U64:
    """A number for each value. Missing counts as 0 or as the empty text, which is close enough to find copies."""
    if arrays.is_text(values.type):
        text = inputs.as_text(values)
        return fingerprint(text.dictionary)[text.codes]
    if pa.types.is_integer(values.type):
        return values.fill_null(0).to_numpy().astype(np.uint64)
    bits = inputs.as_numbers(values).view(np.uint64)
    return bits ^ (bits >> np.uint64(32))  # A round float has all its information in the high bits.


def _kept_share(all_rows: int) -> float:
    return min(1, _KEPT_ROWS / all_rows)


def _as_if_unique(like: Repeats) -> Repeats:
    """For an identifier whose profile has no sample: the most repeats that an identifier can have had."""
    twice = like.values // 100
    return Repeats(values=like.values, distinct=like.values - twice, once=like.values - 2 * twice, twice=twice)


def _repeats_more(old: Repeats, old_rows: int, new: Repeats, new_rows: int) -> bool:
    """Whether values that hardly repeated now do. A sample holds both of a pair only as often as it holds a row."""
    before = old.distinct - old.once
    now = new.distinct - new.once
    if not old.values or not new.values or before > _MOST_RISE * old.values:
        return False
    # Pairs by chance grow with the square of the sample, and pairs by design also with the share that it is.
    growth = (new.values / old.values) ** 2 * max(1, old_rows / new_rows)
    share = now / new.values * new_rows / new.values
    return now > 3 * (before + 3) * max(1, growth) and share > 2 * _MOST_RISE
