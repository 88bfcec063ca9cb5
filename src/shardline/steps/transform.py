"""transform: fit the features on the train split, and write all splits as shards."""

from dataclasses import dataclass

from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.features import design, fitting, labels
from shardline.features.fitting import Survey
from shardline.features.plan import Plan
from shardline.shards.loading import SCHEMA
from shardline.shards.writing import write_shards
from shardline.spec.split import SPLITS
from shardline.steps.job import Job, Outcome, counted
from shardline.store import files
from shardline.store.cache import Attempt


@dataclass(frozen=True)
class Fitted:
    plan: Plan
    survey: Survey
    notices: list[str]


class Transform(Job):
    def run(self, attempt: Attempt) -> Outcome:
        ingest, beam = self.inputs["ingest"], Beam(self.pipeline.beam, attempt.scratch)
        dataset = Dataset.of(ingest)
        fitted = self.fit(dataset, beam)
        plan, settings = fitted.plan, self.pipeline.shards
        shards = write_shards(plan, dataset, fitted.survey.chunks, settings, attempt, beam)
        written = [attempt.write(path, content) for path, content in plan.files()]
        written.append(attempt.write(SCHEMA, files.to_json(plan.shard_schema.model_dump(exclude_none=True))))

        rows = {split: sum(file.rows or 0 for file in shards if file.path.startswith(split)) for split in SPLITS}
        unlabelled = sum(ingest.manifest.rows[split] - fitted.survey.rows(split) for split in SPLITS)
        if sum(rows.values()) + unlabelled != sum(ingest.manifest.rows.values()):
            raise AssertionError(f"the shards hold {rows}, from {ingest.manifest.rows} less {unlabelled} unlabelled")
        summary = f"{counted(len(plan.features), 'feature')} in {counted(len(shards), f'{settings.format} shard')}"
        details = {"label": plan.label.model_dump(mode="json"), "features": list(plan.features)}
        return Outcome(shards + written, summary, rows, {"unlabelled": unlabelled}, details, fitted.notices)

    def fit(self, dataset: Dataset, beam: Beam) -> Fitted:
        pipeline, manifest = self.pipeline, self.inputs["ingest"].manifest
        labels.check(pipeline.label, dataset.schema)
        survey = fitting.survey(dataset, pipeline.label, beam)
        unused = [manifest.settings["split"].get("column")]
        drafted = design.design(pipeline.features, dataset.schema, survey.label, unused, manifest.details["unseen"])
        plan, notices = fitting.fit(drafted, dataset, survey, pipeline.features.max_list_length, beam)
        for column in manifest.details["derived_from"].get(plan.label.column, ()):
            if column in plan.columns:
                notices.append(
                    f"the label is derived from {column!r}, which is a feature; add it to `features.exclude`"
                )
        return Fitted(plan, survey, notices)
