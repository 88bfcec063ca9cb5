"""join: give each row the columns of other tables, as they were known when its prediction is made."""

from collections.abc import Mapping
from typing import Any

from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.errors import SettingError
from shardline.joins.running import Joined
from shardline.spec.pipeline import Pipeline
from shardline.spec.split import SPLITS
from shardline.steps import ahead, checks
from shardline.steps.job import Job, Outcome
from shardline.steps.joiner import Joiner, Rows
from shardline.steps.schema_gate import refusing_joined_changes
from shardline.store.artifact import Artifact
from shardline.store.cache import Attempt
from shardline.store.details import IngestDetails, JoinDetails, JoinResult
from shardline.wording import counted, share


class JoinJob(Job):
    resumable = True

    def __init__(self, pipeline: Pipeline, inputs: Mapping[str, Artifact]) -> None:
        super().__init__(pipeline, inputs)
        if not pipeline.joins:
            raise SettingError(("joins",), "is required for the join step")
        self._ingest = inputs["ingest"]
        self._ingested = self._ingest.manifest.details_as(IngestDetails)
        self._joiner = Joiner(pipeline.joins, pipeline.params, list(self._ingested.columns))

    def identity(self) -> Any:
        return self._joiner.identity()

    def check_settings_against(self, cached: Artifact) -> None:
        checks.check_columns(self.pipeline, Dataset.of(cached).schema, cached.manifest.details_as(JoinDetails).unseen)

    def run(self, attempt: Attempt) -> Outcome:
        beam = Beam(self.pipeline.beam, attempt.scratch)
        time = self._ingest.manifest.settings["split"].get("time")
        ours = Rows(Dataset.of(self._ingest), SPLITS, self._ingested.unseen, time)
        ready = self._joiner.prepare(ours, attempt.root, self.pipeline.name, beam)
        unseen = [*ours.unseen, *ready.unseen]
        with refusing_joined_changes(self.pipeline, ready.schema, unseen):
            checks.check_columns(self.pipeline, ready.schema, unseen)

        joined = ready.run(attempt, beam, ahead.summarisers(self.pipeline, unseen))
        if self.pipeline.label.column not in self._ingested.columns:
            checks.check_label(self.pipeline, Dataset(attempt.uri, joined.files))
        rows = self._ingest.manifest.rows
        results = ready.results(joined)
        details = self._ingested.stored() | {
            "params": dict(self.pipeline.params),
            "read": sum(rows.values()),
            "partitions": joined.parts,
            "reused_partitions": joined.reused,
            "columns": {field.name: str(field.type) for field in joined.schema},
            "unseen": unseen,
            "joins": results,
        }
        return Outcome(
            files=joined.files,
            summary=_summary(results, joined),
            rows=rows,
            details=JoinDetails(**details),
            notices=list(ready.notices()),
            warnings=list(ready.warnings(results)),
            more_inputs={f"{name} table": table for name, table in ready.tables.items()},
            inherited_settings=self._ingest.manifest.settings,
        )


def _summary(results: Mapping[str, JoinResult], joined: Joined) -> str:
    added = sum(len(result.columns) for result in results.values())
    rates = [f"{name} {share(result.whole.matched, result.whole.rows)}" for name, result in results.items()]
    summary = f"{counted(added, 'column')} added; matched {', '.join(rates)}"
    if joined.reused:
        summary += f"; {joined.reused:,} of {counted(joined.parts, 'partition')} reused"
    return summary
