"""A source whose columns have the names and the meanings that a model was trained on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.errors import InputError
from shardline.scoring.meaning import Meaning
from shardline.store.artifact import digest
from shardline.tables import epochs
from shardline.tables.source import Batch, Evidence, Partition, ReadLog, Rejection, Source
from shardline.tables.typed import row_text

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
                if meaning.reads_epochs(values.type):
                    _note_units(name, values, typed.values, log)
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
        return [*self._inner.findings(evidence), *_unit_notices(evidence)]

    def release(self) -> None:
        self._inner.release()


def _note_units(name: str, numbers: pa.Array, times: pa.Array, log: ReadLog) -> None:
    """Keep the first example of each unit that a column of counts since 1970 shows."""
    for unit, fits in epochs.units_shown(numbers).items():
        row = int(fits.argmax())
        examples = log.evidence.setdefault(_EPOCHS, {}).setdefault(name, {})
        examples.setdefault(unit, f"{numbers[row]} for {times[row].cast(pa.string())}")


def _unit_notices(evidence: Sequence[Evidence]) -> Iterator[str]:
    columns: dict[str, dict[str, str]] = {}
    for partition in evidence:
        for name, examples in partition.get(_EPOCHS, {}).items():
            columns[name] = examples | columns.get(name, {})
    for name, examples in columns.items():
        if len(examples) > 1:
            units = " and of ".join(sorted(examples))
            raise InputError(f"column {name!r} has numbers of the size of {units} since 1970; {epochs.remedy(name)}")
        ((unit, example),) = examples.items()
        yield f"numbers in {name!r} were taken for {unit} since 1970, like {example}; `source.derive` can change that"
