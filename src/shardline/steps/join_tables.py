"""Opening a join's table, and landing it as an artifact of its own, which serves until that table changes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from typing import Any, Self

import pyarrow as pa

from shardline import progress
from shardline.compute import arrays
from shardline.compute.beam import Beam
from shardline.errors import InputError, SettingError
from shardline.joins import checking
from shardline.sources import landing
from shardline.sources.reader import ALL, Reader, Tally
from shardline.spec.joins import JoinSettings
from shardline.spec.params import Params
from shardline.steps.ingest import details_of
from shardline.store.artifact import Artifact, Manifest
from shardline.store.cache import Attempt
from shardline.store.keys import make_key
from shardline.tables import limits
from shardline.tables.source import Partition, ReadLog, Source
from shardline.version import __version__
from shardline.wording import counted

STEP = "table"
"""What the root and the manifest call such an artifact. It has Parquet in `rows/`."""


@dataclass(frozen=True)
class JoinTable:
    """Their table, with only the columns that the join uses. Its rows have not been read."""

    name: str
    settings: JoinSettings
    reader: Reader

    @classmethod
    def open(cls, name: str, settings: JoinSettings, params: Params) -> Self:
        progress.update(f"looking at the table of {name}")
        with blaming_join(name):
            reader = Reader.open(settings.source, params)
        return cls.of(name, settings, reader)

    @classmethod
    def of(cls, name: str, settings: JoinSettings, reader: Reader) -> Self:
        checking.check_conditions_early(name, settings, reader.params, reader.schema, reader.source.unseen)
        used = checking.columns_to_read(name, settings, reader.schema.names)
        return cls(name, settings, replace(reader, kept=used))

    def identity(self) -> Any:
        with blaming_join(self.name):
            return [landing.VERSION, self.reader.location, self.reader.identity, self.reader.source.fingerprint()]

    def land(self, root: str, pipeline: str, beam: Beam) -> Artifact:
        """The table's artifact in the root. Of a table that has changed, only the new partitions are read."""
        attempt = Attempt(root, STEP, make_key(STEP, self.identity()), may_refer=True)
        cached = attempt.find_committed()
        if cached is not None:
            self.reader.source.release()
            cached.verify()
            return cached
        try:
            with blaming_join(self.name):
                return attempt.commit(self._read(attempt, pipeline, beam))
        except InputError:
            with suppress(Exception):  # The store may be what failed.
                attempt.discard()
            raise

    def _read(self, attempt: Attempt, pipeline: str, beam: Beam) -> Manifest:
        started = time.monotonic()
        landed = landing.land(self.reader, attempt, beam, f"reading the table of {self.name}")
        return Manifest(
            step=STEP,
            pipeline=pipeline,
            key=attempt.key,
            summary=f"{counted(landed.rows[ALL], 'row')} for the join {self.name}",
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=round(time.monotonic() - started, 2),
            inputs={},
            settings={"source": self.settings.source.model_dump(mode="json")},
            libraries={"shardline": __version__},
            rows=landed.rows,
            dropped=landed.dropped,
            details=details_of(landed).stored(),
            notices=landed.notices,
            files=landed.files,
        )


@dataclass(frozen=True)
class _BoundedReader(Reader):
    """It stops as soon as its rows would take more memory than they may."""

    most_bytes: int = 0
    sizes: list[int] = field(default_factory=list)
    """Of the tables that it has given."""

    def on(self, source: Source[Any]) -> Reader:
        return bounded(super().on(source), self.most_bytes)

    def read(self, partition: Partition, log: ReadLog, tally: Tally) -> Iterator[tuple[str, pa.Table]]:
        for output, table in super().read(partition, log, tally):
            self.sizes.append(sum(arrays.decoded(column).nbytes for column in table.columns))
            if sum(self.sizes) > self.most_bytes:
                problem = f"{self.location} takes over {limits.size(self.most_bytes)} of memory, which is the limit"
                raise InputError(f"{problem}; leave out its old rows with `source.where`")
            yield output, table


def bounded(reader: Reader, most_bytes: int) -> Reader:
    """The reader, for a table that is to be held in memory. It must be read within this process."""
    settings = {member.name: getattr(reader, member.name) for member in fields(Reader)}
    return _BoundedReader(**settings, most_bytes=most_bytes)


@contextmanager
def blaming_join(name: str) -> Iterator[None]:
    """Make the errors of a source, which speak of the section `source`, speak of that of this join."""
    try:
        yield
    except SettingError as error:
        if error.key[:1] != ("source",):
            raise
        raise SettingError(("joins", name, *error.key), of_join(name, error.problem)) from None
    except InputError as error:
        raise SettingError(("joins", name, "source"), of_join(name, str(error))) from None


def of_join(name: str, message: str) -> str:
    """A message about a source, with the settings that it advises as those of this join."""
    return message.replace("`source.", f"`joins.{name}.source.")
