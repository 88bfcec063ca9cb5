"""Applying a plan to all splits and writing shuffled shards, on Beam.

Sources are often sorted, by label too. So each task deals its rows out to the shards through storage, and each
shard is then shuffled by itself.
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
from shardline.features import fitting, plan
from shardline.features.plan import Plan
from shardline.ops.base import LABEL_FEED
from shardline.shards.formats import FORMATS
from shardline.shards.rows import Rows, count, from_table, narrowest, take, to_table
from shardline.spec.features import ShardSettings
from shardline.spec.split import SPLITS
from shardline.store import files
from shardline.store.artifact import File, part_name
from shardline.store.cache import Attempt, Part

# A shard draws on at most this many chunks, evenly spaced through the split. If it drew on all, the number of
# reads would grow with the square of the data.
_MOST_SOURCES = 256
_MOST_SHARD_MEMORY = 128 * 2**20
_CELLS_AT_ONCE = 12_000_000
_CELLS_PER_BATCH = 5_000_000


@dataclass(frozen=True)
class _Task:
    chunk: Chunk
    index: int
    shards: range
    """Those that it deals to."""
    total: int


@dataclass(frozen=True)
class Sharding:
    """How one plan's shards are made. It travels to the workers."""

    plan_folder: str
    plan_digest: str
    """Shards are reused only under the very plan that made them."""
    columns: pa.Schema
    settings: ShardSettings
    attempt: Attempt
    fitted_here: bool
    """Whether the plan has seen the train split's labels."""
    finished: frozenset[str] = frozenset()

    def path(self, split: str, shard: int, total: int) -> str:
        return f"{split}/{part_name(shard, total, FORMATS[self.settings.format].EXTENSION)}"

    def paths(self, task: _Task) -> Iterator[str]:
        return (self.path(task.chunk.split, shard, task.total) for shard in task.shards)

    def _marker(self, path: str) -> str:
        return f"{self.plan_digest} {path}"

    def resume(self, path: str) -> dict[str, Any] | None:
        part = self.attempt.resume(self._marker(path))
        return part.files[0].model_dump() if part else None

    def transformed(self, fitted: Plan, chunk: Chunk) -> Iterator[Rows]:
        table, label = fitting.labelled_rows(chunk, self.columns, fitted.label.column), fitted.label
        graph = fitted.training if self.fitted_here and chunk.split == "train" else fitted.serving
        step = max(1, _CELLS_AT_ONCE // sum(field.width for field in fitted.shard_schema.fields))
        for start in range(0, max(1, len(table)), step):
            feeds = fitted.feeds(table.slice(start, step), chunk.first_row + start)
            encoded: Any = feeds(LABEL_FEED)
            if label.classes and (encoded < 0).any():
                found = table[label.column][start + int(encoded.argmin())]
                raise InputError(f"the label has the class {str(found)!r}, which the plan was not fitted with")
            rows = {
                name: values.astype(narrowest(field), copy=False)
                for field, (name, values) in zip(fitted.shard_schema.features, graph.run(feeds), strict=True)
            }
            yield rows | {label.column: encoded.astype(narrowest(label.field))}

    def deal(self, task: _Task, emit: Emit) -> None:
        fitted, split = plan.load(self.plan_folder), task.chunk.split
        random = np.random.default_rng([self.settings.seed, SPLITS.index(split), task.index])
        dealt, hands = task.chunk.first_row, len(task.shards)
        for rows in self.transformed(fitted, task.chunk):
            order = random.permutation(count(rows))
            # Dealing goes on from where the chunk before left off, which keeps the shards equal.
            picks = [np.sort(order[(hand - dealt) % hands :: hands]) for hand in range(hands)]
            # Slicing one table costs far less than making one for each shard.
            table = to_table(take(rows, np.concatenate(picks)) if hands > 1 else rows, fitted.shard_schema.fields)
            start = 0
            for path, picked in zip(self.paths(task), picks, strict=True):
                if path not in self.finished:
                    emit(path, table.slice(start, len(picked)))
                start += len(picked)
            dealt += count(rows)

    def write(self, path: str, pieces: Iterator[pa.Table]) -> dict[str, Any]:
        fields = plan.load(self.plan_folder).shard_schema.fields
        rows = from_table(pa.concat_tables(pieces), fields)
        order = np.random.default_rng([self.settings.seed, *path.encode()]).permutation(count(rows))
        step = max(1, _CELLS_PER_BATCH // sum(field.width for field in fields))
        batches = (take(rows, order[start : start + step]) for start in range(0, len(order), step))
        with files.open_to_write(files.join(self.attempt.uri, path)) as sink:
            FORMATS[self.settings.format].write(sink, fields, batches)
        file = File.of(path, sink.written, len(order))
        self.attempt.mark(self._marker(path), Part(files=[file]))
        return file.model_dump()


def write_shards(job: Sharding, chunks: dict[str, list[Chunk]], beam: Beam, resuming: bool) -> tuple[list[File], int]:
    """All shards, and how many of them an earlier attempt had finished. `chunks` count labelled rows."""
    per_shard, tasks, paths = _rows_per_shard(job, chunks), [], []
    for split in SPLITS:
        total = max(1, round(sum(chunk.rows for chunk in chunks[split]) / per_shard))
        lanes = min(total, math.ceil(len(chunks[split]) / _MOST_SOURCES))
        tasks += [_Task(chunk, n, range(n % lanes, total, lanes), total) for n, chunk in enumerate(chunks[split])]
        paths += [job.path(split, shard, total) for shard in range(total)]
    found = beam.map("keeping finished shards", paths, job.resume) if resuming else []
    kept = {file["path"]: file for file in found if file}
    job = replace(job, finished=frozenset(kept))
    tasks = [task for task in tasks if not job.finished.issuperset(job.paths(task))] if kept else tasks
    written = kept | beam.shuffle("writing shards", tasks, job.deal, job.write, keys=len(paths) - len(kept))[1]
    return [File(**written[path]) for path in paths], len(kept)


def _rows_per_shard(job: Sharding, chunks: dict[str, list[Chunk]]) -> float:
    fitted = plan.load(job.plan_folder)
    fields, size = fitted.shard_schema.fields, job.settings.size
    rows = max(sum(chunk.rows for chunk in split) for split in chunks.values())
    if rows * (64 + sum(len(field.name) + 16 + 10 * field.width for field in fields)) < size:
        return max(1, rows)

    @cache
    def sample() -> Rows:
        chunk = max((chunk for split in chunks.values() for chunk in split), key=lambda chunk: chunk.rows)
        return next(job.transformed(fitted, replace(chunk, groups=chunk.groups[:1])))

    in_memory = sum(narrowest(field).itemsize * field.width for field in fields)
    on_disk = FORMATS[job.settings.format].row_size(fields, sample)
    return max(1, min(size / on_disk, max(size, _MOST_SHARD_MEMORY) / in_memory))
