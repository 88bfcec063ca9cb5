"""transform: fit the features on the train split, and write all splits as shards."""

from dataclasses import replace
from functools import partial
from typing import Any

from shardline.compute.beam import Beam
from shardline.compute.process import call_isolated_if
from shardline.export.base import format_named
from shardline.features.plan import load
from shardline.features.survey import Survey
from shardline.installation import Extra
from shardline.models.choosing import able_candidates
from shardline.shards.carrying import Carried
from shardline.shards.loading import SCHEMA
from shardline.shards.writing import Sharding, write_shards
from shardline.spec.export import candidates
from shardline.spec.split import SPLITS
from shardline.steps import checks, memory_check, warm_start
from shardline.steps.ahead import cross_validates
from shardline.steps.job import Job, Outcome
from shardline.steps.plan_fitter import PlanFitter
from shardline.store import files
from shardline.store.artifact import File, digest
from shardline.store.cache import Attempt
from shardline.store.details import IngestDetails, TransformDetails
from shardline.store.partitions import Marker, Result
from shardline.tables.source import had_text_cells
from shardline.tasks.label import Label
from shardline.validation.leaks import Leak
from shardline.wording import counted

# validate's sample is too small to show a leak where all but the commonest class have less than this share of rows.
_RAREST_VALIDATED = 0.01


class StoredPlan(Result):
    """A fitted plan's files, and all that is to be said of the plan."""

    notices: list[str] = []
    warnings: list[str] = []


class Transform(Job):
    recorded_packages = ("apache-beam", "numpy", "pyarrow", "tensorflow-transform")
    resumable = True

    def identity(self) -> Any:
        carried = self._carried()
        identity = self._features_identity()
        if carried.group or carried.time:
            identity = [identity, {"group": list(carried.group), "time": carried.time}]
        if carried.key:
            identity = [identity, {"key": list(carried.key)}]
        return [identity, "for cross-validation"] if cross_validates(self.pipeline) else identity

    def _features_identity(self) -> Any:
        features = self.pipeline.features
        if features.plan:
            return checks.reused_artifact(self.pipeline).digest
        if features.module:
            # This step is where a module that an export format cannot hold is refused.
            choosy_formats = [name for name in sorted(self.pipeline.export) if format_named(name).may_refuse_plans]
            return [self.pipeline.code[features.module], choosy_formats]
        return None

    def uses_published(self) -> bool:
        return self.pipeline.train.warm_start and not self.pipeline.features.plan

    def run(self, attempt: Attempt) -> Outcome:
        if self.pipeline.features.module:
            Extra("tft", "tensorflow_transform").require("features.module")
        return call_isolated_if(self._needs_tensorflow(), transform, self, attempt)

    def write_artifact(self, attempt: Attempt) -> Outcome:
        """The step's whole work, in this process."""
        beam = Beam(self.pipeline.beam, attempt.scratch)
        fitter = PlanFitter(self.pipeline, self.inputs["ingest"], beam)
        survey = fitter.survey(attempt)
        marker = Marker.of(attempt, StoredPlan, attempt.key)
        stored, reused_plan = marker.resume_or_make(partial(self._fit_and_store, fitter, survey, attempt))
        plan = load(attempt.uri)
        checks.check_exportable(self.pipeline, plan)

        carried = self._carried()
        sharding = Sharding(
            plan_folder=attempt.uri,
            plan_digest=digest([file.xxh128 for file in stored.files]),
            carried=carried,
            columns=fitter.dataset.columns([plan.label.column, *plan.columns, *carried.columns]),
            settings=self.pipeline.shards,
            attempt=attempt,
            fitted_here=not self.pipeline.features.plan,
        )
        written, reused_shards = write_shards(sharding, survey.chunks, beam, resuming=reused_plan)
        shards = [shard.files[0] for shard in written]
        schema = carried.schema(plan)
        if self.pipeline.label.grouped_by:
            group_counts = {shard.files[0].path: shard.groups for shard in written}
            schema = schema.model_copy(update={"group_counts": group_counts})
        schema_file = attempt.write(SCHEMA, files.to_json(schema.model_dump(exclude_none=True)))

        rows, unlabelled = self._account_for_rows(shards, survey)
        names = [field.name for field in plan.shard_schema.features]
        summary = f"{counted(len(names), 'feature')} in {counted(len(shards), f'{sharding.settings.format} shard')}"
        return Outcome(
            files=[*shards, *stored.files, schema_file],
            summary=summary + survey.parts.reuse_in_words,
            rows=rows,
            dropped={"unlabelled": unlabelled},
            details=TransformDetails(
                label=plan.label.model_dump(mode="json"),
                features=names,
                reused_plan=reused_plan,
                reused_shards=reused_shards,
                parts=survey.parts.count,
                reused_parts=survey.parts.reused,
            ),
            notices=[*stored.notices, *self._unlabelled_notices(unlabelled)],
            warnings=stored.warnings,
        )

    def _carried(self) -> Carried:
        """A model that cuts folds must cut them as the splits were cut, so it gets their key or their time.

        The key is carried as the group, unless the label has groups of its own that are smaller.
        """
        pipeline = self.pipeline
        label = pipeline.label
        if not cross_validates(pipeline):
            return Carried(label.weight, label.grouped_by)
        split = self.inputs["ingest"].manifest.settings["split"]  # It need not be this pipeline file's.
        key = tuple(split.get("key", ()))
        group = label.grouped_by or key
        return Carried(label.weight, group, split.get("time"), key if set(key) < set(group) else ())

    def _needs_tensorflow(self) -> bool:
        """Whether the plan has a module. TensorFlow then runs in a child process."""
        if self.pipeline.features.plan:
            return bool(checks.reused_artifact(self.pipeline).files_in("transform_fn"))
        return bool(self.pipeline.features.module)

    def _fit_and_store(self, fitter: PlanFitter, survey: Survey, attempt: Attempt) -> StoredPlan:
        fitted = fitter.fit(survey)
        if self.uses_published() and self.published:
            kept_plan, notices = warm_start.plan_to_keep(self.published, fitted.plan)
            fitted = replace(fitted, plan=kept_plan, notices=[*fitted.notices, *notices])
        plan = fitted.plan
        able = able_candidates(plan.label, candidates(self.pipeline.train, self.pipeline.export))
        rows = {split: survey.rows(split) for split in SPLITS}
        memory_check.check_ahead(self.pipeline, able, plan.shard_schema, rows)
        all_leaks = fitter.leaks(fitted)
        leaking = {column for leak in all_leaks for column in leak.columns}
        operand_notices = [
            f"the label is derived from {column!r}, which a feature uses; see `features.exclude`"
            for column in fitter.label_operands
            if column in plan.columns and column not in leaking
        ]
        leak_warnings = [leak.warning for leak in all_leaks if not _validate_warns_of(leak, plan.label)]
        return StoredPlan(
            files=[attempt.write(path, content) for path, content in plan.files()],
            notices=[*fitted.notices, *operand_notices],
            warnings=[*fitted.warnings, *leak_warnings],
        )

    def _account_for_rows(self, shards: list[File], survey: Survey) -> tuple[dict[str, int], int]:
        """The shards' rows by split, and how many rows had no label. Together they must be all that were ingested."""
        ingested = self.inputs["ingest"].manifest.rows
        rows = {split: sum(file.rows or 0 for file in shards if file.path.startswith(split)) for split in SPLITS}
        unlabelled = sum(ingested[split] - survey.rows(split) for split in SPLITS)
        if sum(rows.values()) + unlabelled != sum(ingested.values()):
            raise AssertionError(f"the shards hold {rows}, from {ingested} less {unlabelled} unlabelled")
        return rows, unlabelled

    def _unlabelled_notices(self, unlabelled: int) -> list[str]:
        """A notice if rows were left out whose label may be a real class, such as NA, that was read as missing."""
        column = self.pipeline.label.column
        ingested = self.inputs["ingest"].manifest.details_as(IngestDetails)
        is_text_cell = ingested.types.get(column) == "string" and had_text_cells(ingested.text_cells, ingested.detected)
        if not unlabelled or not is_text_cell:
            return []
        source_settings = self.inputs["ingest"].manifest.settings.get("source", {})
        if column in source_settings.get("literal", ()) or column in ingested.detected.get("literal", ()):
            return []
        remedy = f"if one of those is a class, set `source.literal: [{column}]`"
        return [f"left out {counted(unlabelled, 'row')} whose label is blank or a word like NA or null; {remedy}"]


def transform(job: Transform, attempt: Attempt) -> Outcome:
    """What a child process runs. It finds a function by its name, and so cannot be given a method."""
    return job.write_artifact(attempt)


def _validate_warns_of(leak: Leak, label: Label) -> bool:
    """validate warns of what one column's values show by themselves, unless a class is too rare for its sample."""
    if leak.derived or leak.partial or len(leak.columns) > 1:
        return False
    if not label.counts:
        return True
    rows = sum(label.counts)
    return rows - max(label.counts) >= _RAREST_VALIDATED * rows
