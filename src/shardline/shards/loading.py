"""Reading shards back as batches of NumPy arrays, from any store."""

import itertools
import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from shardline.features import schema
from shardline.features.schema import Schema
from shardline.shards.formats import FORMATS
from shardline.shards.rows import Rows, count, take
from shardline.store.artifact import Artifact, File, check_format

SCHEMA = "schema.json"


@dataclass(frozen=True)
class _Span:
    file: File
    start: int
    stop: int


class Shards:
    """A transform artifact."""

    def __init__(self, artifact: Artifact) -> None:
        self._artifact = artifact
        document = json.loads(artifact.read(SCHEMA))
        check_format(artifact.uri_of(SCHEMA), document.get("format_version"), schema.FORMAT_VERSION)
        self.schema = Schema.model_validate(document)
        self.rows = artifact.manifest.rows

    def sample(self) -> Rows:
        """The first train shard, which is a fair sample because shards are shuffled."""
        return self._read(self._artifact.files_in("train")[0])

    def steps(self, split: str, batch_size: int) -> int:
        return -(-self.rows[split] // batch_size)

    def batches(
        self, split: str, batch_size: int, *, seed: Iterable[int] | None = None, worker: int = 0, workers: int = 1
    ) -> Iterator[Rows]:
        """One worker's part of each of `steps` global batches, which together hold every row once.

        Each worker reads its own stretch of the shards. Its parts differ in size by at most one row, and may be
        empty, so all workers take the same number of steps whatever the shards are. A `seed` shuffles the rows.
        """
        rows, steps = self.rows[split], self.steps(split, batch_size)
        files = self._artifact.files_in(split)
        seeds = None if seed is None else list(seed)
        if seeds is not None:
            files = [files[index] for index in np.random.default_rng(seeds).permutation(len(files))]
        start, stop = rows * worker // workers, rows * (worker + 1) // workers
        stream = self._prefetched(_spans(files, start, stop), seeds)
        held = {field.name: np.empty((0, *field.shape), field.dtype) for field in self.schema.fields}
        for step in range(steps):
            size = (stop - start) * (step + 1) // steps - (stop - start) * step // steps
            parts = [take(held, slice(size))]
            held = take(held, slice(size, None))
            while (lacking := size - sum(map(count, parts))) > 0:
                held = next(stream)
                parts.append(take(held, slice(lacking)))
                held = take(held, slice(lacking, None))
            yield {
                field.name: np.concatenate([part[field.name] for part in parts], dtype=field.dtype)
                for field in self.schema.fields
            }

    def _prefetched(self, spans: list[_Span], seeds: list[int] | None) -> Iterator[Rows]:
        def load(span: _Span) -> Rows:
            rows = self._read(span.file)
            if seeds is None:
                return take(rows, slice(span.start, span.stop))
            order = np.random.default_rng([*seeds, *span.file.path.encode()]).permutation(count(rows))
            return take(rows, order[span.start : span.stop])

        with ThreadPoolExecutor(1) as pool:
            futures = (pool.submit(load, span) for span in spans)
            for current, _ in itertools.pairwise(itertools.chain(futures, [None])):
                assert current
                yield current.result()

    def _read(self, file: File) -> Rows:
        return FORMATS[file.path.rpartition(".")[2]].read(self._artifact.read(file.path), self.schema.fields)


def _spans(files: list[File], start: int, stop: int) -> list[_Span]:
    spans, first = [], 0
    for file in files:
        rows = file.rows or 0
        if max(start, first) < min(stop, first + rows):
            spans.append(_Span(file, max(0, start - first), min(rows, stop - first)))
        first += rows
    return spans
