"""A source with its `derive`, `where` and split: everything that turns a partition into raw rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.sources.opening import open_source
from shardline.spec.database import DatabaseSettings
from shardline.spec.params import Param, Params, fill
from shardline.spec.source import SourceSettings
from shardline.spec.split import SPLITS, SplitSettings
from shardline.tables.expressions import Expressions
from shardline.tables.source import Joined, Partition, ReadLog, Source
from shardline.tables.splitting import Splitter
from shardline.tables.window import Window

ALL = "rows"
"""The one output of a reader with no split."""


@dataclass
class Tally:
    """What one partition's rows came to: counts, by which it is checked that none was lost, and their ranges."""

    passed: int = 0
    """Rows that the source gave."""
    filtered: int = 0
    rejected: int = 0
    """Of the rows that the source gave, those that an expression or the split rejected."""
    bounds: list[pa.Table | None] = field(default_factory=list)
    """`Window.bounds_of` each batch."""
    times: list[int] = field(default_factory=list)
    """`Splitter.extreme_times` of each batch."""


@dataclass(frozen=True)
class Reader:
    source: Source[Any]
    settings: SourceSettings
    params: Params
    expressions: Expressions
    splitter: Splitter | None
    kept: tuple[str, ...] | None = None
    """The only columns that it gives, if not all."""
    window: Window | None = None
    """None unless `where` has a parameter."""

    @classmethod
    def open(cls, settings: SourceSettings, params: Params, split: SplitSettings | None = None) -> "Reader":
        """Check the settings against the source's columns, without reading its data."""
        return cls.of(open_source(settings, params), settings, params, split)

    @classmethod
    def of(cls, source: Source[Any], settings: SourceSettings, params: Params, split: SplitSettings | None) -> "Reader":
        expressions = Expressions.check(settings, params, source.schema)
        splitter = Splitter.check(split, params, expressions.schema) if split else None
        where = expressions.where
        window = Window.of(where, expressions.schema) if where and where.values else None
        return cls(source, settings, params, expressions, splitter, window=window)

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
    def window_values(self) -> dict[str, Param]:
        """Those of the parameters in `where`."""
        return self.window.where.values if self.window else {}

    @property
    def split_starts(self) -> tuple[int, ...]:
        return self.splitter.starts if self.splitter else ()

    @property
    def identity(self) -> Any:
        """All that decides the raw rows, apart from the source's data."""
        return [self.lasting_identity, self.window_values, self.split_starts]

    @property
    def lasting_identity(self) -> Any:
        """The part of `identity` that stays the same as the window and the split times move."""
        # The partitions' own identities cover these. A key that a database plug-in adds may change rows, and stays.
        locating_keys = {"uri", "version", "jars", *DatabaseSettings.model_fields}
        return [
            self.settings.model_dump(mode="json", exclude=locating_keys, exclude_defaults=True),
            [(item.column, item.values) for item in self.expressions.items if item.column is not None],
            [(column.name, str(column.type)) for column in self.schema],
            self.splitter.identity if self.splitter else None,
        ]

    def joined(self, partitions: Sequence[Partition]) -> Iterator[Joined]:
        """The partitions of one task, with those joined that can be read as one."""
        if len(partitions) == 1:
            return map(Joined.alone, partitions)
        return self.source.joined(partitions, self.settings.max_bad_rows)

    def read(self, partition: Partition, log: ReadLog, tally: Tally) -> Iterator[tuple[str, pa.Table]]:
        """The partition's raw rows by output, in source order within each."""
        for batch in self.source.read(partition, log):
            tally.passed += len(batch.table)
            rejected_before = len(log.rejections)
            raw, places, filtered = self.expressions.apply(batch, log, partial(self._measure, tally))
            splits = self.splitter.assign(raw, batch.table, places, log) if self.splitter else None
            tally.filtered += filtered
            tally.rejected += len(log.rejections) - rejected_before
            table = raw.table if self.kept is None else raw.table.select(self.kept)
            for index, output in enumerate(self.outputs):
                yield output, table if splits is None else arrays.take_rows(table, np.flatnonzero(splits == index))
        tally.passed += log.ruled_out
        tally.filtered += log.ruled_out

    def _measure(self, tally: Tally, rows: pa.Table) -> None:
        if self.window:
            tally.bounds.append(self.window.bounds_of(rows))
        if self.splitter:
            tally.times += self.splitter.extreme_times(rows)
