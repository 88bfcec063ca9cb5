"""A source whose columns have the names and the meanings that a model was trained on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.scoring.meaning import Meaning
from shardline.sources.base import Batch, Evidence, Partition, ReadLog, Rejection, Source
from shardline.sources.file_source import listed
from shardline.sources.typed import row_text
from shardline.store.artifact import digest

_EPOCHS = "epochs"


class AsTrained(Source[Partition]):
    """`origins` gives the column of `inner` from which each of the `meanings` is made."""

    def __init__(self, inner: Source[Any], meanings: Sequence[Meaning], origins: Mapping[str, str]) -> None:
        self._inner = inner
        self._meanings = meanings
        self._origins = origins
        self._own_types = {name: inner.schema.field(origin).type for name, origin in origins.items()}
        self.schema = pa.schema(
            (meaning.column.name, meaning.type(self._own_types[meaning.column.name])) for meaning in meanings
        )
        self.unit = inner.unit
        self.notices = inner.notices
        self.version = inner.version

    def partitions(self) -> Sequence[Partition]:
        """Two models may give one partition different meanings, so those are part of its identity."""
        meanings = digest([repr(self._meanings), self._origins])
        partitions = self._inner.partitions()
        self.ruled_out = self._inner.ruled_out
        return [
            part if part.identity is None else replace(part, identity=[part.identity, meanings]) for part in partitions
        ]

    def read(self, partition: Partition, log: ReadLog) -> Iterator[Batch]:
        for batch in self._inner.read(partition, log):
            columns = {}
            good = np.ones(len(batch.table), bool)
            for meaning in self._meanings:
                name = meaning.column.name
                values = arrays.whole(batch.table[self._origins[name]])
                typed = meaning.convert(values, self._own_types[name])
                columns[name] = typed.values
                if meaning.reads_epochs(values.type) and typed.values.null_count < len(values):
                    log.evidence.setdefault(_EPOCHS, {})[name] = True
                if typed.bad is None:
                    continue
                for row in np.flatnonzero(typed.bad & good):
                    reason, remedy = meaning.complaint(values[row])
                    log.reject(Rejection(int(batch.positions()[row]), reason, row_text(batch.table, row), remedy))
                good &= ~typed.bad
            yield Batch(pa.table(columns), batch.positions).filter(good)

    def revised(self, evidence: Sequence[Evidence | None]) -> "AsTrained | None":
        inner = self._inner.revised(evidence)
        return AsTrained(inner, self._meanings, self._origins) if inner else None

    def fingerprint(self) -> Any:
        return self._inner.fingerprint()

    def prepare(self, unread: Sequence[Partition]) -> None:
        self._inner.prepare(unread)

    def findings(self, evidence: Sequence[Evidence]) -> list[str]:
        notices = self._inner.findings(evidence)
        epochs = dict.fromkeys(name for partition in evidence for name in partition.get(_EPOCHS, ()))
        if epochs:
            unit = "counts since 1970, in the unit that their size shows; `source.derive` can read them otherwise"
            notices = [*notices, f"numbers in {listed(list(epochs))} were taken for {unit}"]
        return notices

    def release(self) -> None:
        self._inner.release()
