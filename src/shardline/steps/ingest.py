"""ingest: read, type and split the source."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from shardline import progress
from shardline.compute import arrays
from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.errors import InputError, SettingError
from shardline.source_files.listing import path_below
from shardline.sources import landing
from shardline.sources.landing import Landed
from shardline.sources.reader import Reader
from shardline.spec.pipeline import Pipeline
from shardline.spec.split import SPLITS
from shardline.steps import checks
from shardline.steps.job import Job, Outcome
from shardline.steps.schema_gate import refusing_changes
from shardline.store.artifact import Artifact, digest
from shardline.store.cache import Attempt
from shardline.tables import cells
from shardline.tasks import labels
from shardline.tensors import inputs
from shardline.wording import counted


class Ingest(Job):
    resumable = True

    def __init__(self, pipeline: Pipeline, inputs: Mapping[str, Artifact]) -> None:
        """As the first step, it checks the whole pipeline file against the source's columns."""
        super().__init__(pipeline, inputs)
        progress.update("looking at the source")
        with refusing_changes(pipeline):
            self._reader = reader = Reader.open(pipeline.source, pipeline.params, pipeline.split)
            checks.check_columns(pipeline, reader.schema, reader.source.unseen)

    def identity(self) -> Any:
        return [landing.VERSION, self._reader.identity, self._reader.source.fingerprint()]

    def run(self, attempt: Attempt) -> Outcome:
        with refusing_changes(self.pipeline):
            landed = landing.land(self._reader, attempt, Beam(self.pipeline.beam, attempt.scratch))
            self._check_rows(landed, Dataset(attempt.uri, landed.files))
        reader, total = landed.reader, sum(landed.rows.values())
        unseen = set(reader.source.unseen)
        typed = [field for field in reader.source.schema if field.name not in unseen]
        details = {
            "source": reader.location,
            "fingerprint": digest(reader.source.fingerprint()),
            "params": dict(self.pipeline.params),
            "read": total + sum(landed.dropped.values()),
            "partitions": landed.partitions,
            "reused_partitions": landed.reused,
            "columns": {field.name: str(field.type) for field in reader.schema},
            "types": {field.name: cells.KINDS[field.type] for field in typed if field.type in cells.KINDS},
            "unseen": list(reader.source.unseen),
            "detected": reader.source.detected(),
            "derived_from": {name: sorted(reader.expressions.reads(name)) for name in reader.settings.derive},
        }
        summary = f"{counted(total, 'row')}, {counted(len(reader.schema), 'column')}"
        if reader.source.version:
            details["table"] = asdict(reader.source.version)
            summary += f", from {reader.source.version}"
        return Outcome(
            landed.files, summary, landed.rows, landed.dropped, details, [*landed.notices, *_split_anew(reader)]
        )

    def _check_rows(self, landed: Landed, dataset: Dataset) -> None:
        """Data that no model could be trained on leaves no artifact."""
        total, column = sum(landed.rows.values()), self.pipeline.label.column
        if not total:
            causes = " and ".join(f"{count:,} {cause}" for cause, count in landed.dropped.items() if count)
            raise InputError(f"{landed.reader.location} has no rows" + (f" but {causes}" if causes else ""))
        if not landed.rows["train"]:
            raise SettingError(("split",), f"none of the {counted(total, 'row')} is in the train split")
        seen: set[str] = set()
        for table in (table for split in SPLITS for table in dataset.tables(split, [column])):
            values = arrays.whole(table[column])
            distinct = arrays.decoded(values.filter(labels.is_labelled(values))).unique()
            if len(seen := seen | set(inputs.as_text(distinct[:2]).to_numpy())) > 1:
                return
        raise (
            labels.one_class(column, seen.pop()) if seen else SettingError(("label",), f"column {column!r} is empty")
        )


def _split_anew(reader: Reader) -> Iterator[str]:
    if reader.splitter and not reader.splitter.settings.model_fields_set:
        paths = (f"/{path_below(reader.location, part.origin)}" for part in reader.source.partitions())
        if {word for path in paths for word in re.findall(r"[/=](train|test)[/.]", path)} == {"train", "test"}:
            remedy = "`split.column` keeps a split that a column or a key=value folder names"
            yield f"the source has files for train and for test, and all their rows were split anew; {remedy}"
