"""ingest: read, type and split the source."""

import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from shardline import progress
from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.errors import InputError, SettingError
from shardline.joins.checking import check_our_names
from shardline.source_files.listing import path_below
from shardline.sources import landing
from shardline.sources.landing import Landed
from shardline.sources.reader import Reader
from shardline.spec.pipeline import Pipeline
from shardline.steps import ahead, checks
from shardline.steps.job import Job, Outcome
from shardline.steps.schema_gate import refusing_changes
from shardline.store.artifact import Artifact, digest
from shardline.store.cache import Attempt
from shardline.store.details import IngestDetails, TableVersionDetails
from shardline.tables import cells
from shardline.tables.source import detected_settings
from shardline.wording import counted

_SPLIT_IN_PATH = re.compile(r"[/=](train|test)[/.]")


class Ingest(Job):
    resumable = True

    def __init__(self, pipeline: Pipeline, inputs: Mapping[str, Artifact]) -> None:
        """It checks the whole pipeline file against the source's columns. In a file with joins, join does that."""
        super().__init__(pipeline, inputs)
        progress.update("looking at the source")
        with refusing_changes(pipeline), checks.blaming_group(pipeline):
            self.reader = Reader.open(pipeline.source, pipeline.params, pipeline.split)
            for name, join in pipeline.joins.items():
                check_our_names(name, join, self.reader.schema.names)
            if not pipeline.joins:
                checks.check_columns(pipeline, self.reader.schema, self.reader.source.unseen)

    def identity(self) -> Any:
        return [landing.VERSION, self.reader.identity, self.reader.source.fingerprint()]

    def run(self, attempt: Attempt) -> Outcome:
        beam = Beam(self.pipeline.beam, attempt.scratch)
        # In a file with joins, the rows that later steps read are join's.
        summarisers = [] if self.pipeline.joins else ahead.summarisers(self.pipeline, self.reader.source.unseen)
        with refusing_changes(self.pipeline):
            landed = landing.land(self.reader, attempt, beam, summarisers=summarisers)
            self._check_rows(landed, Dataset(attempt.uri, landed.files))
        reader = landed.reader
        summary = f"{counted(sum(landed.rows.values()), 'row')}, {counted(len(reader.schema), 'column')}"
        if reader.source.version:
            summary += f", from {reader.source.version}"
        if landed.reused:
            summary += f", {landed.reused:,} of {counted(landed.partitions, 'partition')} reused"
        return Outcome(
            files=landed.files,
            summary=summary,
            rows=landed.rows,
            dropped=landed.dropped,
            details=details_of(landed),
            notices=[*landed.notices, *_notices_of_lost_split(landed)],
        )

    def _check_rows(self, landed: Landed, dataset: Dataset) -> None:
        """Refuse data that no model could be trained on, so that it leaves no artifact."""
        total = sum(landed.rows.values())
        if not total:
            problem = f"{landed.reader.location} has no rows"
            causes = " and ".join(f"{count:,} {cause}" for cause, count in landed.dropped.items() if count)
            raise InputError(f"{problem} but {causes}" if causes else problem)
        if not landed.rows["train"]:
            raise SettingError(("split",), f"none of the {counted(total, 'row')} is in the train split")
        if self.pipeline.label.column in dataset.schema.names:  # Otherwise a join adds it.
            checks.check_label(self.pipeline, dataset)


def details_of(landed: Landed) -> IngestDetails:
    reader = landed.reader
    source = reader.source
    unseen = set(source.unseen)
    pinnable = [field for field in source.schema if field.name not in unseen and field.type in cells.KINDS]
    details = IngestDetails(
        source=reader.location,
        fingerprint=digest(source.fingerprint()),
        params=dict(reader.params),
        read=sum(landed.rows.values()) + sum(landed.dropped.values()),
        partitions=landed.partitions,
        reused_partitions=landed.reused,
        columns={field.name: str(field.type) for field in reader.schema},
        types={field.name: cells.KINDS[field.type] for field in pinnable},
        unseen=list(source.unseen),
        detected=detected_settings(source),
        text_cells=source.has_text_cells,
        derived_from={name: sorted(reader.expressions.reads(name)) for name in reader.settings.derive},
    )
    if source.version is None:
        return details
    return details.model_copy(update={"table": TableVersionDetails(**asdict(source.version))})


def _notices_of_lost_split(landed: Landed) -> list[str]:
    """A notice if the files' paths name a split, and the default split took its place."""
    reader = landed.reader
    if reader.splitter is None or reader.splitter.settings.model_fields_set:
        return []
    named_splits = set()
    for origin in landed.origins:
        named_splits.update(_SPLIT_IN_PATH.findall(f"/{path_below(reader.location, origin)}"))
    if named_splits != {"train", "test"}:
        return []
    remedy = "`split.column` keeps a split that a column or a key=value folder names"
    return [f"the source has files for train and for test, and all their rows were split anew; {remedy}"]
