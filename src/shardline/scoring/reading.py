"""Scoring a source's rows as they are read, so that only their predictions are written.

A `ScoringReader` is landed like any reader. So its rows are counted, rejected, revised and resumed like any source's.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from shardline.formats.file_source import SMALL_FILE, FilePart
from shardline.scoring import census
from shardline.scoring.census import Census
from shardline.scoring.chunks import ScoredChunk
from shardline.scoring.tables import PREDICTIONS, PendingPredictions, TableScorer
from shardline.sources.landing import Landed
from shardline.sources.reader import Reader, Tally
from shardline.store.file_names import REJECTED
from shardline.tables.source import Partition, ReadLog, Source

_CENSUSES = "censuses"
"""The key of this module's observations: the counts of each input column."""

_FEW_PARTITIONS = 8
_MOST_PARTITION_SIZES = 2


@dataclass(frozen=True, kw_only=True)
class ScoringReader(Reader):
    """Gives a row of predictions for each row of `raw`."""

    raw: Reader
    scorer: TableScorer

    @classmethod
    def around(cls, raw: Reader, scorer: TableScorer) -> "ScoringReader":
        return cls(**vars(raw), raw=raw, scorer=scorer)

    def on(self, source: Source[Any]) -> "ScoringReader":
        return self.around(self.raw.on(source), self.scorer)

    @property
    def schema(self) -> pa.Schema:
        return self.scorer.schema_for(self.raw.schema)

    @property
    def outputs(self) -> tuple[str, ...]:
        return (PREDICTIONS,)

    @property
    def lasting_identity(self) -> Any:
        return [self.raw.lasting_identity, self.scorer.identity()]

    def read(self, partition: Partition, log: ReadLog, tally: Tally) -> Iterator[tuple[str, pa.Table]]:
        """The model works on one batch while the next is read."""
        censuses = []
        previous: PendingPredictions | None = None
        for _, table in self.raw.read(partition, log, tally):
            current = self.scorer.start(table)
            censuses.append(current.censuses)
            if previous:
                yield PREDICTIONS, previous.table()
            previous = current
        if previous:
            yield PREDICTIONS, previous.table()
        totals = census.totals(self.scorer.model.description.input_columns, censuses)
        log.observations[_CENSUSES] = {name: total.model_dump(mode="json") for name, total in totals.items()}

    def scored(self, landed: Landed) -> ScoredChunk:
        """All that landing this reader gave."""
        censuses = []
        for reading in landed.readings:
            if reading.written:  # A partition that has left the window keeps the observations of its last read.
                counts = reading.observations[_CENSUSES]
                censuses.append({name: Census.model_validate(counts[name]) for name in counts})
        files = [file for file in landed.files if file.path != REJECTED]
        return ScoredChunk(files=files, censuses=census.totals(self.scorer.model.description.input_columns, censuses))


def has_even_partitions(reader: Reader) -> bool:
    """Whether the source's own partitions are of a good size for tasks of scoring.

    A large one could be neither shared among workers nor resumed, and many small ones would each pay for every column.
    A database's are of unknown size, and its query should not stay open while a model works.
    """
    partitions = reader.source.partitions()
    counts = Counter(partition.file for partition in partitions if isinstance(partition, FilePart))
    if counts.total() != len(partitions):
        return False
    most_bytes = _MOST_PARTITION_SIZES * reader.settings.partition_size
    if any(file.size > count * most_bytes for file, count in counts.items()):
        return False
    size = sum(file.size for file in counts)
    return len(partitions) <= _FEW_PARTITIONS or size >= len(partitions) * SMALL_FILE
