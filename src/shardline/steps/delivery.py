"""`convert` and the `predict` command: work that ends at a place of the user's choosing, not in an artifact."""

import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from shardline import progress
from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.errors import InputError
from shardline.export.model import Model
from shardline.formats.base import writers
from shardline.formats.rows import Rows
from shardline.scoring.predictions import with_plain_probabilities
from shardline.sources import landing
from shardline.sources.reader import ALL, Reader
from shardline.spec.beam import BeamSettings
from shardline.spec.params import Params
from shardline.spec.predict import PredictSettings
from shardline.spec.source import SourceSettings
from shardline.steps.predict import PREDICTIONS, Scoring
from shardline.store import files
from shardline.store.artifact import File, part_name
from shardline.store.cache import Attempt
from shardline.store.names import REJECTED
from shardline.tables.column_names import listed

_SPREADSHEET_TEXT = ("csv", "tsv")
_Reshape = Callable[[pa.Table], pa.Table]


@dataclass(frozen=True)
class Delivered:
    """Where the rows went, and what became of those that did not."""

    uri: str
    rows: int
    dropped: dict[str, int]
    notices: list[str]
    warnings: list[str] = field(default_factory=list)
    """Signs that the result may be wrong. They are among `notices` too."""


@dataclass(frozen=True)
class Target:
    """A file with a format's extension, or else a folder of Parquet."""

    uri: str
    escape_formulas: bool

    @property
    def extension(self) -> str:
        name = self.uri.rpartition("/")[2]
        return name.rpartition(".")[2].lower() if "." in name.lstrip(".") else ""

    def check(self, source: str) -> None:
        if self.uri == source:
            raise InputError(f"{self.uri} is the source; write somewhere else")
        if self.extension and self.extension not in writers():
            formats = ", ".join(f".{name}" for name in writers())
            remedy = f"choose from {formats}, or end with / for a folder of Parquet"
            raise InputError(f"cannot write .{self.extension}; {remedy}")
        if files.sizes(self.uri):
            raise InputError(f"{self.uri} is a folder with files in it; choose a new one")


def convert(source: SourceSettings, target: Target, params: Params, beam: BeamSettings) -> Delivered:
    target.check(source.uri)
    # Nothing is cached, so a checksum is of use only where it shows that partitions belong together.
    reader = Reader.open(source if source.partition else source.model_copy(update={"fingerprint": "none"}), params)
    with _workplace(target.uri, beam) as attempt:
        landed = landing.land(reader, attempt, Beam(beam, attempt.scratch))
        notices = _deliver(attempt, landed.files, ALL, target)
        return Delivered(target.uri, landed.rows[ALL], landed.dropped, landed.notices + notices)


def predict(uri: str, request: PredictSettings, target: Target, params: Params, beam: BeamSettings) -> Delivered:
    target.check(request.uri)
    model = Model.open(uri)
    scoring = Scoring(model, request, params, told=params)
    reshape = None
    if model.description.classes and target.extension in _SPREADSHEET_TEXT:
        reshape = partial(with_plain_probabilities, classes=model.description.classes)
    with _workplace(target.uri, beam) as attempt:
        outcome = scoring.run(attempt, beam)
        notices = outcome.notices + _deliver(attempt, outcome.files, PREDICTIONS, target, reshape)
        count = outcome.rows[PREDICTIONS]
        return Delivered(target.uri, count, outcome.dropped, notices + outcome.warnings, outcome.warnings)


@contextmanager
def _workplace(out: str, beam: BeamSettings) -> Iterator[Attempt]:
    """A root that all workers can reach, and that is gone afterwards."""
    with tempfile.TemporaryDirectory(prefix="shardline-") as local:
        beside = files.join(out.rstrip("/").rpartition("/")[0], f"_shardline-{uuid.uuid4().hex[:8]}")
        root = local if beam.is_local else beside
        try:
            yield Attempt(root, "work", "work")
        finally:
            files.remove(root)


def _deliver(
    attempt: Attempt, written: list[File], folder: str, target: Target, reshape: _Reshape | None = None
) -> list[str]:
    """Bring the rows in a folder of the attempt to the target, and the rejected ones beside it. Returns notices."""
    progress.update("writing")
    parts = [file for file in written if file.path.startswith(f"{folder}/")]
    notices = []
    if target.extension:
        rejected = f"{target.uri}.{REJECTED}"
        dataset = Dataset(attempt.uri, parts)
        count = sum(file.rows or 0 for file in parts)
        rows = Rows(dataset.schema, count, partial(dataset.tables, folder), target.extension, target.escape_formulas)
        if reshape:
            rows = _reshaped(rows, reshape)
        with files.open_to_write(target.uri) as sink:
            writers()[target.extension]().write(sink, rows)
        notices += [f"{listed(list(names))}: {change}" for change, names in rows.changed.items()]
    else:
        rejected = files.join(target.uri, f"_{REJECTED}")
        for index, file in enumerate(parts):
            files.copy(files.join(attempt.uri, file.path), files.join(target.uri, part_name(index, len(parts))))
    if any(file.path == REJECTED for file in written):
        files.copy(files.join(attempt.uri, REJECTED), rejected)
        notices.append(f"the rejected rows are in {rejected}")
    return notices


def _reshaped(rows: Rows, reshape: _Reshape) -> Rows:
    def read(names: Sequence[str]) -> Iterator[pa.Table]:
        for table in rows.read(rows.schema.names):
            yield reshape(table).select(names)

    return replace(rows, schema=reshape(rows.schema.empty_table()).schema, read=read)
