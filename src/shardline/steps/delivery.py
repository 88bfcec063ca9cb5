"""`convert` and the `predict` command: work that ends at a place of the user's choosing, not in an artifact."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from shardline import progress
from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.errors import InputError
from shardline.export.model import Model
from shardline.sources import landing, writers
from shardline.sources.file_source import listed
from shardline.sources.reader import ALL, Reader
from shardline.sources.writers import WRITERS
from shardline.spec.beam import BeamSettings
from shardline.spec.params import Params
from shardline.spec.predict import PredictSettings
from shardline.spec.source import SourceSettings
from shardline.steps.predict import PREDICTIONS, Scoring
from shardline.store import files
from shardline.store.artifact import File, part_name
from shardline.store.cache import Attempt
from shardline.store.names import REJECTED


@dataclass(frozen=True)
class Delivered:
    """Where the rows went, and what became of those that did not."""

    uri: str
    rows: int
    dropped: dict[str, int]
    notices: list[str]


def convert(source: SourceSettings, out: str, params: Params, beam: BeamSettings) -> Delivered:
    _check_target(out, source.uri)
    # Nothing is cached, so a checksum is of use only where it shows that partitions belong together.
    reader = Reader.open(source if source.partition else source.model_copy(update={"fingerprint": "none"}), params)
    with _workplace(out, beam) as attempt:
        landed = landing.land(reader, attempt, Beam(beam, attempt.scratch))
        return _deliver(attempt, landed.files, ALL, out, landed.dropped, landed.notices)


def predict(model: str, settings: PredictSettings, out: str, params: Params, beam: BeamSettings) -> Delivered:
    _check_target(out, settings.uri)
    scoring = Scoring(Model.open(model), settings, params)
    with _workplace(out, beam) as attempt:
        outcome = scoring.run(attempt, beam)
        return _deliver(attempt, outcome.files, PREDICTIONS, out, outcome.dropped, outcome.notices)


def _extension(out: str) -> str:
    name = out.rpartition("/")[2]
    return name.rpartition(".")[2].lower() if "." in name.lstrip(".") else ""


def _check_target(out: str, source: str) -> None:
    extension = _extension(out)
    if out == source:
        raise InputError(f"{out} is the source; write somewhere else")
    if extension and extension not in WRITERS:
        formats = ", ".join(f".{name}" for name in WRITERS)
        raise InputError(f"cannot write .{extension}; choose from {formats}, or end with / for a folder of Parquet")
    if files.sizes(out):
        raise InputError(f"{out} is a folder with files in it; choose a new one")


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
    attempt: Attempt, written: list[File], folder: str, out: str, dropped: dict[str, int], notices: list[str]
) -> Delivered:
    progress.update("writing")
    parts = [file for file in written if file.path.startswith(f"{folder}/")]
    count = sum(file.rows or 0 for file in parts)
    if extension := _extension(out):
        dataset, rejected = Dataset(attempt.uri, parts), f"{out}.{REJECTED}"
        rows = writers.Rows(dataset.schema, count, partial(dataset.tables, folder))
        with files.open_to_write(out) as sink:
            writers.write(extension, sink, rows)
        notices = [*notices, *(f"{listed(list(names))}: {change}" for change, names in rows.changed.items())]
    else:
        rejected = files.join(out, f"_{REJECTED}")
        for index, file in enumerate(parts):
            files.copy(files.join(attempt.uri, file.path), files.join(out, part_name(index, len(parts))))
    if dropped["rejected"]:
        files.copy(files.join(attempt.uri, REJECTED), rejected)
        notices = [*notices, f"the rejected rows are in {rejected}"]
    return Delivered(out, count, dropped, notices)
