"""`convert` and the `predict` command: work that ends at a place of the user's choosing, not in an artifact."""

import json
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import pyarrow as pa

from shardline import progress
from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.errors import InputError
from shardline.export.model import Model
from shardline.formats.base import writers
from shardline.formats.rows import Rows
from shardline.scoring.predictions import with_flat_columns
from shardline.scoring.tables import PREDICTIONS
from shardline.sources import landing
from shardline.sources.reader import ALL, Reader
from shardline.spec.beam import BeamSettings
from shardline.spec.database import DatabaseSettings
from shardline.spec.params import Params
from shardline.spec.predict import PredictSettings
from shardline.spec.source import SourceSettings
from shardline.steps.job import Outcome
from shardline.steps.predict import Scoring
from shardline.store import files
from shardline.store.artifact import File, part_name
from shardline.store.cache import Attempt
from shardline.store.file_names import REJECTED
from shardline.tables.column_names import listed
from shardline.tasks.base import task_of

# In these, a list of probabilities would be one cell of JSON, so each class gets a column.
_SPREADSHEET_EXTENSIONS = ("csv", "tsv")
_REJECTED_ROWS_SHOWN = 3
_Reshape = Callable[[pa.Table], pa.Table]


@dataclass(frozen=True)
class Delivered:
    """Where the rows went, and what became of those that did not."""

    uri: str
    """The file or folder that was written."""
    rows: int
    """How many rows it holds."""
    dropped: dict[str, int]
    """How many rows were left out, by cause."""
    notices: list[str]
    """The notes that the command would print."""
    warnings: list[str] = field(default_factory=list)
    """Signs that the result may be wrong. They are among `notices` too."""


@dataclass(frozen=True)
class Target:
    """A file with a format's extension, or else a folder of Parquet."""

    uri: str
    escape_formulas: bool

    @property
    def extension(self) -> str:
        """Blank for a folder."""
        name = self.uri.rpartition("/")[2]
        if "." not in name.lstrip("."):
            return ""
        return name.rpartition(".")[2].lower()

    def beside(self, name: str) -> str:
        """Where a file of rejected rows goes. In a folder, the underscore hides it from whoever reads that."""
        if self.extension:
            return f"{self.uri}.{name}"
        return files.join(self.uri, f"_{name}")

    def check(self, source_uri: str) -> None:
        """Refuse a target that cannot be written, before any work is done."""
        if self.uri == source_uri:
            raise InputError(f"{self.uri} is the source; write somewhere else")
        if self.extension and self.extension not in writers():
            choices = ", ".join(f".{extension}" for extension in writers())
            remedy = f"choose from {choices}, or end with / for a folder of Parquet"
            raise InputError(f"cannot write .{self.extension}; {remedy}")
        if files.sizes(self.uri):
            raise InputError(f"{self.uri} is a folder with files in it; choose a new one")


def convert(source: SourceSettings, target: Target, params: Params, beam: BeamSettings) -> Delivered:
    target.check(source.uri)
    # Nothing is cached, so a database's checksum is of use only where it shows that partitions belong together.
    if not source.part(DatabaseSettings).partition:
        source = source.model_copy(update={"fingerprint": "none"})
    reader = Reader.open(source, params)
    with temporary_attempt(target.uri, beam) as attempt:
        landed = landing.land(reader, attempt, Beam(beam, attempt.scratch))
        notices = _deliver(attempt, landed.files, ALL, target)
        return Delivered(target.uri, landed.rows[ALL], landed.dropped, landed.notices + notices)


def predict(uri: str, request: PredictSettings, target: Target, params: Params, beam: BeamSettings) -> Delivered:
    target.check(request.uri)
    model = Model.open(uri)
    scoring = Scoring(model, request, params, given_params=params)
    reshape = None
    if target.extension in _SPREADSHEET_EXTENSIONS:
        reshape = partial(with_flat_columns, task=task_of(model.description.label))
    with temporary_attempt(target.uri, beam) as attempt:
        outcome = scoring.run(attempt, beam)
        delivery_notices = _deliver(attempt, outcome.files, PREDICTIONS, target, reshape)
        warnings = _deliver_bad_rows_of_tables(outcome, target)
        notices = [*outcome.notices, *delivery_notices, *warnings]
        return Delivered(target.uri, outcome.rows[PREDICTIONS], outcome.dropped, notices, warnings)


def predict_table(
    uri: str, request: PredictSettings, params: Params, beam: BeamSettings
) -> tuple[pa.Table, list[str], list[str]]:
    """The predictions in memory, with notices and warnings. No file stays, so those quote the first rejected rows."""
    scoring = Scoring(Model.open(uri), request, params, given_params=params)
    with temporary_attempt(request.uri, beam) as attempt:
        outcome = scoring.run(attempt, beam)
        dataset = Dataset(attempt.uri, [file for file in outcome.files if file.path != REJECTED])
        tables = [part.cast(dataset.schema) for part in dataset.tables(PREDICTIONS, dataset.schema.names)]
        warnings = list(outcome.warnings)
        for table in outcome.more_inputs.values():
            gone = table.uri_of(REJECTED)
            warnings = [warning.replace(gone, "a file that is kept only if `out` is given") for warning in warnings]
        if outcome.dropped["rejected"]:
            warnings += first_rejections(attempt)
    return pa.concat_tables([dataset.schema.empty_table(), *tables]), outcome.notices, warnings


def first_rejections(attempt: Attempt) -> list[str]:
    descriptions = []
    with files.open_to_read(files.join(attempt.uri, REJECTED)) as lines:
        for line in islice(lines, _REJECTED_ROWS_SHOWN):
            rejection = json.loads(line)
            (unit,) = rejection.keys() - {"source", "reason", "content"}
            descriptions.append(f"{rejection['source']}, {unit} {rejection[unit]}: {rejection['reason']}")
    return descriptions


def _deliver_bad_rows_of_tables(outcome: Outcome, target: Target) -> list[str]:
    """The joins' tables go with the temporary root. Returns the warnings, with the places where those rows stay."""
    warnings = outcome.warnings
    for name, table in outcome.more_inputs.items():
        if table.manifest.dropped["rejected"]:
            temporary = table.uri_of(REJECTED)
            lasting = target.beside(f"{name.replace(' ', '-')}.{REJECTED}")
            files.copy(temporary, lasting)
            warnings = [warning.replace(temporary, lasting) for warning in warnings]
    return warnings


@contextmanager
def temporary_attempt(beside: str, beam: BeamSettings) -> Iterator[Attempt]:
    """An attempt in a root that is gone afterwards. Workers on other machines get one next to the URI `beside`."""
    with tempfile.TemporaryDirectory(prefix="shardline-") as root:
        if not beam.is_local:
            parent = beside.rstrip("/").rpartition("/")[0]
            root = files.join(parent, f"_shardline-{uuid.uuid4().hex[:8]}")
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
        dataset = Dataset(attempt.uri, parts)
        count = sum(file.rows or 0 for file in parts)
        rows = Rows(dataset.schema, count, partial(dataset.tables, folder), target.extension, target.escape_formulas)
        notices = _write_file(target, _reshaped(rows, reshape) if reshape else rows)
    else:
        for index, file in enumerate(parts):
            files.copy(files.join(attempt.uri, file.path), files.join(target.uri, part_name(index, len(parts))))
    if any(file.path == REJECTED for file in written):
        files.copy(files.join(attempt.uri, REJECTED), target.beside(REJECTED))
        notices.append(f"the rejected rows are in {target.beside(REJECTED)}")
    return notices


def _write_file(target: Target, rows: Rows) -> list[str]:
    """Write the rows as one file. Returns notices of the columns that its format changed."""
    format = writers()[target.extension]()
    with files.open_to_write(target.uri) as sink:
        format.write(sink, rows)
    return [f"{listed(list(names))}: {change}" for change, names in rows.changed.items()]


def _reshaped(rows: Rows, reshape: _Reshape) -> Rows:
    def read(names: Sequence[str]) -> Iterator[pa.Table]:
        for table in rows.read(rows.schema.names):
            yield reshape(table).select(names)

    return replace(rows, schema=reshape(rows.schema.empty_table()).schema, read=read)
