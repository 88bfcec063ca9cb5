"""A source with its `derive`, `where` and split: everything that turns a partition into raw rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.sources.opening import open_source
from shardline.spec.database import DatabaseSettings
from shardline.spec.params import Params, fill
from shardline.spec.source import SourceSettings
from shardline.spec.split import SPLITS, SplitSettings
from shardline.tables.expressions import Expressions
from shardline.tables.source import Partition, ReadLog, Source
from shardline.tables.splitting import Splitter

ALL = "rows"
"""The one output of a reader with no split."""


@dataclass
class Tally:
    """Counts of one partition's rows, by which it is checked that none was lost."""

    passed: int = 0
    """Rows that the source gave."""
    filtered: int = 0
    rejected: int = 0
    """Of the rows that the source gave, those that an expression or the split rejected."""


@dataclass(frozen=True)
class Reader:
    source: Source[Any]
    settings: SourceSettings
    params: Params
    expressions: Expressions
    splitter: Splitter | None
    kept: tuple[str, ...] | None = None
    """The only columns that it gives, if not all."""

    @classmethod
    def open(cls, settings: SourceSettings, params: Params, split: SplitSettings | None = None) -> "Reader":
        """Check the settings against the source's columns, without reading its data."""
        return cls.of(open_source(settings, params), settings, params, split)

    @classmethod
    def of(cls, source: Source[Any], settings: SourceSettings, params: Params, split: SplitSettings | None) -> "Reader":
        expressions = Expressions.check(settings, params, source.schema)
        splitter = Splitter.check(split, params, expressions.schema) if split else None
        return cls(source, settings, params, expressions, splitter)

    def on(self, source: Source[Any]) -> "Reader":
        """The same reader on a revision of its source."""
        split = self.splitter.settings if self.splitter else None
        return replace(type(self).of(source, self.settings, self.params, split), kept=self.kept)

    @property
    def schema(self) -> pa.Schema:
        schema = self.expressions.schema
        return schema if self.kept is None else pa.schema(schema.field(name) for name in self.kept)

    @property
    def location(self) -> str:
        """The source, as messages and manifests name it."""
        return fill(self.settings.uri, self.params, ("source", "uri"))

    @property
    def outputs(self) -> tuple[str, ...]:
        return SPLITS if self.splitter else (ALL,)

    @property
    def identity(self) -> Any:
        """All that decides the raw rows, apart from the source's data."""
        # The partitions' own identities cover these. A key that a database plug-in adds may change rows, and stays.
        locating_keys = {"uri", "version", "jars", *DatabaseSettings.model_fields}
        return [
            self.settings.model_dump(mode="json", exclude=locating_keys, exclude_defaults=True),
            [(item.column, item.values) for item in self.expressions.items],
            [(field.name, str(field.type)) for field in self.schema],
            self.splitter.identity if self.splitter else None,
        ]

    def for_partition(self, partition: Partition) -> "Reader":
        """A reader whose identity holds only what decides this partition's rows. It is not for reading.

        So a window or a split by time that moves every night leaves alone the partitions that no edge crosses.
        """
        reader = self._without_window() if partition.inside_window else self
        splitter = self._splitter_within(partition)
        return reader if splitter is None else replace(reader, splitter=splitter)

    def read(self, partition: Partition, log: ReadLog, tally: Tally) -> Iterator[tuple[str, pa.Table]]:
        """The partition's raw rows by output, in source order within each."""
        for batch in self.source.read(partition, log):
            tally.passed += len(batch.table)
            rejected_before = len(log.rejections)
            raw, places, filtered = self.expressions.apply(batch, log)
            splits = self.splitter.assign(raw, batch.table, places, log) if self.splitter else None
            tally.filtered += filtered
            tally.rejected += len(log.rejections) - rejected_before
            table = raw.table if self.kept is None else raw.table.select(self.kept)
            for index, output in enumerate(self.outputs):
                yield output, table if splits is None else table.take(np.flatnonzero(splits == index))
        tally.passed += log.ruled_out
        tally.filtered += log.ruled_out

    def _without_window(self) -> "Reader":
        """Without the values of the parameters in `where`, which is the expression that makes no column."""
        items = tuple(replace(item, values={}) if item.column is None else item for item in self.expressions.items)
        return replace(self, expressions=replace(self.expressions, items=items))

    def _splitter_within(self, partition: Partition) -> Splitter | None:
        """A split by time with its edges moved into the partition's range of times, if that is known."""
        if self.splitter is None:
            return None
        column = self.splitter.settings.time
        if column is None or column in self.settings.derive:
            return None
        time_range = partition.time_range(column)
        if time_range is None:
            return None
        low, high = time_range
        starts = tuple(min(max(start, low), high) for start in self.splitter.starts)
        return replace(self.splitter, starts=starts)
