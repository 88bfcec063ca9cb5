"""Applying a plan to all splits and writing shuffled shards, on Beam.

Sources are often sorted, by label too. So each task deals its rows out to the shards through storage, and each
shard is then shuffled by itself. If the label has groups, a row goes to the shard that its group's hash names, and
the groups are shuffled whole.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.compute.beam import Beam, Emit
from shardline.compute.dataset import Chunk
from shardline.errors import InputError
from shardline.features.plan import Plan, load
from shardline.features.survey import labelled_rows
from shardline.ops.base import LABEL_FEED
from shardline.shards.carrying import Carried
from shardline.shards.formats import FORMATS
from shardline.shards.order import Integers
from shardline.shards.rows import Rows, cells_per_row, count, from_table, narrowest_dtype, take, to_table
from shardline.spec.features import ShardSettings
from shardline.spec.split import SPLITS
from shardline.store import files
from shardline.store.artifact import File, part_name
from shardline.store.cache import Attempt
from shardline.store.partitions import Marker, Result
from shardline.tasks import groups
from shardline.tasks.base import task_of

# A shard draws on at most this many chunks, evenly spaced through the split. If it drew on all, the number of
# reads would grow with the square of the data.
_MOST_SOURCES = 256
_MOST_SHARD_MEMORY = 128 * 2**20
_CELLS_TRANSFORMED_AT_ONCE = 12_000_000
_CELLS_WRITTEN_AT_ONCE = 5_000_000
# No format spends more bytes than these on a row, on each of its fields beside the name, and on each of their cells.
_MOST_BYTES_PER_ROW = 64
_MOST_BYTES_PER_FIELD = 16
_MOST_BYTES_PER_CELL = 10


@dataclass(frozen=True)
class _Deal:
    """The task of dealing out one chunk's rows."""

    chunk: Chunk
    index: int
    """The chunk's place in its split."""
    shards: range
    """The numbers of the shards that get its rows."""
    shard_count: int
    """Of the whole split."""


class Shard(Result):
    """One finished shard. It is the only one of `files`."""

    groups: int | None = None
    """How many it holds, if the label has groups."""


@dataclass(frozen=True)
class Sharding:
    """How one plan's shards are made. It travels to the workers, so its results are plain data."""

    plan_folder: str
    plan_digest: str
    """Shards are reused only under the very plan that made them."""
    carried: Carried
    columns: pa.Schema
    settings: ShardSettings
    attempt: Attempt
    fitted_here: bool
    """Whether the plan has seen the train split's labels."""
    finished: frozenset[str] = frozenset()
    """The paths of the shards that an earlier attempt has written."""

    def path(self, split: str, shard: int, shard_count: int) -> str:
        return f"{split}/{part_name(shard, shard_count, FORMATS[self.settings.format].EXTENSION)}"

    def paths(self, deal: _Deal) -> Iterator[str]:
        return (self.path(deal.chunk.split, shard, deal.shard_count) for shard in deal.shards)

    def resume(self, path: str) -> dict[str, Any] | None:
        """Take over a shard from an earlier attempt. Returns its `Shard`, or None if there is no such shard."""
        earlier = self._marker(path).resume()
        return earlier.model_dump() if earlier else None

    def transform(self, plan: Plan, chunk: Chunk) -> Iterator[Rows]:
        """The features and labels of a chunk's labelled rows, in at least one batch."""
        label = plan.label
        task = task_of(label)
        table = labelled_rows(chunk, self.columns, label)
        graph = plan.training if self.fitted_here and chunk.split == "train" else plan.serving
        schema = self.carried.schema(plan)
        batch_size = max(1, _CELLS_TRANSFORMED_AT_ONCE // cells_per_row(schema.fields))
        for start in range(0, max(1, len(table)), batch_size):
            batch = table.slice(start, batch_size)
            feeds = plan.feeds(batch, chunk.first_row + start)
            encoded = np.asarray(feeds(LABEL_FEED))
            is_unknown = task.is_unknown(encoded)
            if is_unknown.any():
                value = table[label.column][start + int(is_unknown.argmax())]
                raise InputError(f"the label has the class {str(value)!r}, which the plan was not fitted with")
            rows = self.carried.values(batch, schema)
            for field, (name, values) in zip(plan.shard_schema.features, graph.run(feeds), strict=True):
                rows[name] = values.astype(narrowest_dtype(field), copy=False)
            rows[label.column] = encoded.astype(narrowest_dtype(label.field))
            yield rows

    def deal(self, deal: _Deal, emit: Emit) -> None:
        """Transform a chunk, and emit a random part of its rows for each of its shards."""
        plan = load(self.plan_folder)
        schema = self.carried.schema(plan)
        random = np.random.default_rng([self.settings.seed, SPLITS.index(deal.chunk.split), deal.index])
        receivers = len(deal.shards)
        # Dealing goes on from where the chunk before left off, which keeps the shards equal.
        dealt = deal.chunk.first_row
        for rows in self.transform(plan, deal.chunk):
            if schema.group and plan.group_columns:
                picks = groups.dealt(rows[schema.group], receivers)
            else:
                picks = _equal_picks(random.permutation(count(rows)), receivers, dealt)
            dealt += count(rows)

            # Slicing one table costs far less than making one for each shard.
            grouped = take(rows, np.concatenate(picks)) if receivers > 1 else rows
            table = to_table(grouped, schema.fields)
            start = 0
            for path, picked in zip(self.paths(deal), picks, strict=True):
                if path not in self.finished:
                    emit(path, table.slice(start, len(picked)))
                start += len(picked)

    def write(self, path: str, pieces: Iterator[pa.Table]) -> dict[str, Any]:
        """Shuffle and write all that was dealt to a shard. Returns its `Shard`."""
        schema = self.carried.schema(load(self.plan_folder))
        fields = schema.fields
        rows = from_table(pa.concat_tables(pieces), fields)
        order = np.random.default_rng([self.settings.seed, *path.encode()]).permutation(count(rows))
        group_count = None
        if schema.group and task_of(schema.label).grouped_by:
            order, group_count = _with_groups_together(order, rows[schema.group], self.settings.seed)
        batch_size = max(1, _CELLS_WRITTEN_AT_ONCE // cells_per_row(fields))
        batches = (take(rows, order[start : start + batch_size]) for start in range(0, len(order), batch_size))
        with files.open_to_write(files.join(self.attempt.uri, path)) as sink:
            FORMATS[self.settings.format].write(sink, fields, batches)
        shard = Shard(files=[File.of(path, sink.written, len(order))], groups=group_count)
        self._marker(path).save(shard)
        return shard.model_dump()

    def _marker(self, path: str) -> Marker[Shard]:
        return Marker.of(self.attempt, Shard, self.attempt.key, self.plan_digest, path)


def write_shards(
    sharding: Sharding, chunks: dict[str, list[Chunk]], beam: Beam, resuming: bool
) -> tuple[list[Shard], int]:
    """All shards, and how many of them an earlier attempt had finished. `chunks` count labelled rows."""
    rows_per_shard = _rows_per_shard(sharding, chunks)
    keeps_groups = bool(load(sharding.plan_folder).group_columns)
    deals: list[_Deal] = []
    paths: list[str] = []
    for split in SPLITS:
        shard_count = max(1, round(_row_count(chunks[split]) / rows_per_shard))
        deals += _deals(chunks[split], shard_count, keeps_groups)
        paths += [sharding.path(split, shard, shard_count) for shard in range(shard_count)]

    kept = {}
    if resuming:
        resumed = beam.map("keeping finished shards", paths, sharding.resume)
        kept = {path: shard for path, shard in zip(paths, resumed, strict=True) if shard}
        sharding = replace(sharding, finished=frozenset(kept))
        deals = [deal for deal in deals if not sharding.finished.issuperset(sharding.paths(deal))]
    _, written = beam.shuffle("writing shards", deals, sharding.deal, sharding.write, keys=len(paths) - len(kept))
    by_path = kept | written
    return [Shard(**by_path[path]) for path in paths], len(kept)


def _deals(chunks: list[Chunk], shard_count: int, keeps_groups: bool) -> Iterator[_Deal]:
    """The tasks of one split. With many chunks, both they and the shards are taken in turn into separate sets.

    Any chunk may hold rows of any group, so with groups each must reach all shards.
    """
    sets = 1 if keeps_groups else min(shard_count, math.ceil(len(chunks) / _MOST_SOURCES))
    for index, chunk in enumerate(chunks):
        yield _Deal(chunk, index, range(index % sets, shard_count, sets), shard_count)


def _equal_picks(order: Integers, receivers: int, dealt: int) -> list[Integers]:
    """The rows for each receiver, given out in turn from `order`, after `dealt` rows have been."""
    picks = []
    for receiver in range(receivers):
        first = (receiver - dealt) % receivers
        picks.append(np.sort(order[first::receivers]))
    return picks


def _with_groups_together(order: Integers, group_of_row: Integers, seed: int) -> tuple[Integers, int]:
    """The order with each group's rows next to each other and the groups shuffled, and the number of groups."""
    distinct, places = np.unique(group_of_row[order], return_inverse=True)
    turns = np.random.default_rng(seed).permutation(len(distinct))
    return order[np.argsort(turns[places], kind="stable")], len(distinct)


def _rows_per_shard(sharding: Sharding, chunks: dict[str, list[Chunk]]) -> float:
    """How many rows give a file of the wanted size, and still fit into memory."""
    plan = load(sharding.plan_folder)
    fields = sharding.carried.schema(plan).fields
    size = sharding.settings.size

    largest_split = max(_row_count(split) for split in chunks.values())
    most_field_bytes = sum(len(field.name) + _MOST_BYTES_PER_FIELD for field in fields)
    most_row_bytes = _MOST_BYTES_PER_ROW + most_field_bytes + _MOST_BYTES_PER_CELL * cells_per_row(fields)
    if largest_split * most_row_bytes < size:
        return max(1, largest_split)

    @cache
    def sample() -> Rows:
        all_chunks = [chunk for split in chunks.values() for chunk in split]
        largest = max(all_chunks, key=lambda chunk: chunk.rows)
        return next(sharding.transform(plan, replace(largest, groups=largest.groups[:1])))

    bytes_in_memory = sum(narrowest_dtype(field).itemsize * field.width for field in fields)
    bytes_on_disk = FORMATS[sharding.settings.format].row_size(fields, sample)
    rows_that_fit_memory = max(size, _MOST_SHARD_MEMORY) / bytes_in_memory
    return max(1, min(size / bytes_on_disk, rows_that_fit_memory))


def _row_count(chunks: list[Chunk]) -> int:
    return sum(chunk.rows for chunk in chunks)
