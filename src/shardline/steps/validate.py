"""validate: profile the data, and compare it with that of the published model."""

from collections.abc import Iterator
from typing import Any

from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.errors import GateError, InputError
from shardline.sources import cells
from shardline.sources.registry import open_source
from shardline.spec.pipeline import Pipeline
from shardline.steps.job import Job, Outcome
from shardline.store import verdict
from shardline.store.cache import Attempt
from shardline.store.names import PROFILE, PUBLISHED_PROFILE
from shardline.store.repository import Repository
from shardline.store.verdict import Check
from shardline.validation import anomalies
from shardline.validation.profile import Profile
from shardline.validation.profiling import profile
from shardline.validation.summaries import kind_of
from shardline.wording import counted

_GATES = {"accept", "min_rows", "max_missing_rise", "max_drift", "columns"}


class Validate(Job):
    def identity(self) -> Any:
        gates = self.pipeline.gates.model_dump(mode="json", include=_GATES)
        return [self.pipeline.label.column, self._unused(), self.pipeline.gated, gates]

    def uses_published(self) -> bool:
        return True

    def run(self, attempt: Attempt) -> Outcome:
        pipeline, ingest, unused = self.pipeline, self.inputs["ingest"], self._unused()
        found = profile(Dataset.of(ingest), pipeline.label.column, Beam(pipeline.beam, attempt.scratch))
        written, checks = [attempt.write(PROFILE, found.stored())], list(anomalies.suspects(found, unused))
        summary, details = f"{counted(len(found.columns), 'column')} profiled", dict[str, Any]()
        if self.published:
            before = Profile.open(self.published.uri)
            written.append(attempt.write(PUBLISHED_PROFILE, before.stored()))
            checks[:0] = anomalies.changes(before, found, pipeline.gates, unused)
            details["drift"] = anomalies.distances(before, found)
            summary += f" and compared with version {self.published.number}"
        return Outcome(written, summary, details=details, checks=verdict.judged(checks, pipeline))

    def _unused(self) -> list[str]:
        features = self.pipeline.features
        operands = {name for chain in features.add.values() for name in chain[0].operands}
        return sorted({*features.exclude, *filter(None, [self.pipeline.split.column])} - operands)


def changed_schema(pipeline: Pipeline, error: InputError) -> GateError | None:
    """The refusal to give if ingest failed because the source's columns are no longer those that are expected.

    Expected are the types pinned in the pipeline file, and those of the published model's data.
    """
    try:
        checks = list(_schema_changes(pipeline, str(error)))
    except InputError:
        return None
    refusal = verdict.refusal("ingest", checks)
    return refusal and GateError(f"{refusal}\n{error}\nIf the change is real, edit the pipeline file to match")


def _schema_changes(pipeline: Pipeline, complaint: str) -> Iterator[Check]:
    settings, expected = pipeline.source, dict[str, tuple[str, str]]()
    if version := pipeline.publish and Repository.of(pipeline).current():
        columns = Profile.open(version.uri).columns
        expected = {name: (column.type, column.kind) for name, column in columns.items() if name not in settings.derive}
    source = open_source(settings.model_copy(update={"types": {}, "literal": ()}), pipeline.params)
    source.release()
    for name in dict.fromkeys([*settings.types, *expected]):
        if name not in source.schema.names:
            yield Check.of(False, None, f"{name!r} is missing")
        elif name in complaint and name not in source.unseen:
            found = source.schema.field(name).type
            if pinned := settings.types.get(name):
                was, changed = str(pinned), pinned != "string" and found != cells.ARROW_TYPES[pinned]
            else:
                was, changed = expected[name][0], kind_of(found) != expected[name][1]
            if changed:
                yield Check.of(False, None, f"{name!r} was {was} and is now {found}")
