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
from shardline.tables.row_text import row_text
from shardline.tables.source import Batch, Observations, Partition, ReadLog, Rejection, Source, WrappingSource

_EPOCHS = "epochs"
"""The key of this module's observations: for each column of counts since 1970, an example of each unit."""


class AsTrained(WrappingSource[Partition]):
    """`origins` gives the column of `inner` from which each of the `meanings` is made."""

    def __init__(self, inner: Source[Any], meanings: Sequence[Meaning], origins: Mapping[str, str]) -> None:
        super().__init__(inner)
        self._meanings = meanings
        self._origins = origins
        self._read_types = {name: inner.schema.field(origin).type for name, origin in origins.items()}
        self.schema = pa.schema((meaning.name, meaning.type(self._read_types[meaning.name])) for meaning in meanings)
        self.unseen = ()  # Training has settled every type.

    def around(self, inner: Source[Partition]) -> "AsTrained":
        return AsTrained(inner, self._meanings, self._origins)

    def fingerprint(self) -> Any:
        return [self.inner.fingerprint(), self._digest_of_meanings()]

    def _digest_of_meanings(self) -> str:
        """Two models may give the same rows different meanings, so those are part of their identity."""
        return digest([repr(self._meanings), self._origins])

    def partitions(self) -> Sequence[Partition]:
        meanings = self._digest_of_meanings()
        partitions = []
        for partition in super().partitions():
            if partition.identity is not None:
                partition = replace(partition, identity=[partition.identity, meanings])
            partitions.append(partition)
        return partitions

    def read(self, partition: Partition, log: ReadLog) -> Iterator[Batch]:
        for batch in self.inner.read(partition, log):
            yield self._convert(batch, log)

    def notices_after_reading(self, observations: Sequence[Observations]) -> list[str]:
        return [*self.inner.notices_after_reading(observations), *_unit_notices(observations)]

    def _convert(self, batch: Batch, log: ReadLog) -> Batch:
        """The batch as training had it. A row with a value that cannot be converted is rejected."""
        columns = {}
        is_good = np.ones(len(batch.table), bool)
        for meaning in self._meanings:
            values = arrays.whole(batch.table[self._origins[meaning.name]])
            converted = meaning.convert(values, self._read_types[meaning.name])
            columns[meaning.name] = converted.values
            if meaning.reads_epochs(values.type):
                _observe_units(meaning.name, values, converted.values, log)
            if converted.bad is None:
                continue
            for row in np.flatnonzero(converted.bad & is_good):
                reason, remedy = meaning.complaint(values[row])
                log.reject(Rejection(int(batch.positions()[row]), reason, row_text(batch.table, row), remedy))
            is_good &= ~converted.bad
        return Batch(pa.table(columns), batch.positions).filter(is_good)


def _observe_units(name: str, numbers: pa.Array, times: pa.Array, log: ReadLog) -> None:
    """Keep the first example of each unit that a column of counts since 1970 shows."""
    for unit, fits in epochs.units_shown(numbers).items():
        row = int(fits.argmax())
        examples = log.observations.setdefault(_EPOCHS, {}).setdefault(name, {})
        examples.setdefault(unit, f"{numbers[row]} for {times[row].cast(pa.string())}")


def _unit_notices(observations: Sequence[Observations]) -> Iterator[str]:
    """Say in which unit each column was read. One that shows two units is an error."""
    examples_by_column: dict[str, dict[str, str]] = {}
    for observed in observations:
        for name, examples in observed.get(_EPOCHS, {}).items():
            examples_by_column[name] = examples | examples_by_column.get(name, {})

    for name, examples in examples_by_column.items():
        if len(examples) > 1:
            units = " and of ".join(sorted(examples))
            raise InputError(f"column {name!r} has numbers of the size of {units} since 1970; {epochs.remedy(name)}")
        unit, example = examples.popitem()
        yield f"numbers in {name!r} were taken for {unit} since 1970, like {example}; `source.derive` can change that"
