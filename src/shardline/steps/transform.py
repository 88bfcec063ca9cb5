"""transform: fit the features on the train split, and write all splits as shards."""

from importlib.util import find_spec
from typing import Any

from shardline.compute.beam import Beam
from shardline.compute.dataset import Dataset
from shardline.compute.process import call_if
from shardline.errors import missing_extra
from shardline.features import design, fitting
from shardline.features.fitting import Fitted, Survey
from shardline.features.plan import load
from shardline.shards.loading import SCHEMA
from shardline.shards.writing import Sharding, write_shards
from shardline.spec.formats import candidates
from shardline.spec.split import SPLITS
from shardline.steps import checks, warm_start
from shardline.steps.job import Job, Outcome
from shardline.store import files
from shardline.store.artifact import Artifact, digest
from shardline.store.cache import Attempt, Part
from shardline.tasks import labels
from shardline.validation import leaks
from shardline.validation.leaks import Leak
from shardline.wording import counted

_PLAN = "plan"
_RAREST_VALIDATED = 0.01


class Transform(Job):
    libraries = ("apache-beam", "numpy", "pyarrow", "tensorflow-transform")
    resumable = True

    def identity(self) -> Any:
        features = self.pipeline.features
        if features.plan:
            return checks.reused_artifact(self.pipeline).digest
        # This step is where a module that cannot go into ONNX is refused.
        return features.module and [self.pipeline.code[features.module], "onnx" in self.pipeline.export]

    def uses_published(self) -> bool:
        return self.pipeline.train.warm_start and not self.pipeline.features.plan

    def run(self, attempt: Attempt) -> Outcome:
        features = self.pipeline.features
        if features.module and not find_spec("tensorflow_transform"):
            raise missing_extra("features.module", "tft")
        reuses_module = features.plan and checks.reused_artifact(self.pipeline).files_in("transform_fn")
        return call_if(bool(features.module or reuses_module), transform, self, attempt)

    def survey(self, dataset: Dataset, beam: Beam) -> Survey:
        label, module = self.pipeline.label, self.pipeline.features.module
        labels.check(label, dataset.schema)
        survey = fitting.survey(dataset, label, beam, dataset.schema.names if module else ())
        # train would refuse too, but only after all shards are written.
        labels.able_models(survey.label, candidates(self.pipeline.train, self.pipeline.export))
        return survey

    def fit(self, dataset: Dataset, survey: Survey, beam: Beam) -> Fitted:
        pipeline, manifest = self.pipeline, self.inputs["ingest"].manifest
        settings, label = pipeline.features, pipeline.label.column
        if settings.plan:
            plan = checks.reused_plan(pipeline, dataset.schema)
            double = survey.label.double and plan.label.task == "regression"
            return Fitted(plan.changed(label=plan.label.model_copy(update={"double": double})), [], survey.warnings)
        traced = None
        if settings.module:
            from shardline.features.tft import bridge, tracing

            traced = tracing.trace(settings, pipeline.code[settings.module], dataset.schema, label, survey.nullable)

        unused, unseen = [manifest.settings["split"].get("column"), pipeline.label.weight], manifest.details["unseen"]
        drafted = design.design(settings, dataset.schema, survey.label, unused, unseen, traced.served if traced else ())
        fitted = fitting.fit(drafted, dataset, survey, settings.max_list_length, beam)
        plan = fitted.plan
        notices = list(fitted.notices)
        if traced:
            args, longest = drafted.module_args, settings.max_list_length
            plan, more = bridge.attach(plan, args, traced, dataset, survey, longest, beam)
            notices += more
        plan = plan.pruned()
        if self.uses_published() and self.published:
            plan, more = warm_start.plan(self.published, plan)
            notices += more
        return Fitted(plan, notices, [*survey.warnings, *fitted.warnings], fitted.sample)

    @property
    def label_operands(self) -> list[str]:
        """The columns from which `source.derive` makes the label."""
        return list(self.inputs["ingest"].manifest.details["derived_from"].get(self.pipeline.label.column, ()))

    def leaks(self, fitted: Fitted) -> list[Leak]:
        if fitted.sample is None:
            return []
        return leaks.find(fitted.sample, fitted.plan.label, fitted.plan.columns, self.label_operands)


def _store_plan(job: Transform, fitted: Fitted, attempt: Attempt) -> Part:
    """Write the plan's files, and list them with all that is to be said of the plan."""
    plan = fitted.plan
    leaked = job.leaks(fitted)
    named = {column for leak in leaked for column in leak.columns}
    operands = [column for column in job.label_operands if column in plan.columns and column not in named]
    notices = [
        f"the label is derived from {column!r}, which a feature uses; see `features.exclude`" for column in operands
    ]
    # validate warns of what a column's values show by themselves, unless a class is too rare for its sample.
    counts = plan.label.counts
    validated = not counts or sum(counts) - max(counts) >= _RAREST_VALIDATED * sum(counts)
    warnings = [leak.warning for leak in leaked if leak.derived or len(leak.columns) > 1 or not validated]
    return Part(
        files=[attempt.write(path, content) for path, content in plan.files()],
        notices=[*fitted.notices, *notices],
        warnings=[*fitted.warnings, *warnings],
    )


def transform(job: Transform, attempt: Attempt) -> Outcome:
    pipeline, ingest, beam = job.pipeline, job.inputs["ingest"], Beam(job.pipeline.beam, attempt.scratch)
    dataset = Dataset.of(ingest)
    survey = job.survey(dataset, beam)
    if stored := (earlier := attempt.resume(_PLAN)):
        plan = load(attempt.uri)
    else:
        fitted = job.fit(dataset, survey, beam)
        plan = fitted.plan
        stored = _store_plan(job, fitted, attempt)
        attempt.mark(_PLAN, stored)
    if plan.module and "onnx" in pipeline.export:
        design.check_onnx(plan)
    sharded, weight = plan.carrying(pipeline.label.weight) if pipeline.label.weight else (plan, None)
    sharding = Sharding(
        fitting.share(sharded, beam),
        digest([file.xxh128 for file in stored.files]),
        dataset.columns([plan.label.column, *sharded.columns]),
        pipeline.shards,
        attempt,
        fitted_here=not pipeline.features.plan,
    )
    shards, reused = write_shards(sharding, survey.chunks, beam, resuming=earlier is not None)
    schema = sharded.shard_schema.model_copy(update={"weight": weight})
    written = [*shards, *stored.files, attempt.write(SCHEMA, files.to_json(schema.model_dump(exclude_none=True)))]
    rows = {split: sum(file.rows or 0 for file in shards if file.path.startswith(split)) for split in SPLITS}
    unlabelled = sum(ingest.manifest.rows[split] - survey.rows(split) for split in SPLITS)
    if sum(rows.values()) + unlabelled != sum(ingest.manifest.rows.values()):
        raise AssertionError(f"the shards hold {rows}, from {ingest.manifest.rows} less {unlabelled} unlabelled")
    names = [field.name for field in plan.shard_schema.features]
    summary = f"{counted(len(names), 'feature')} in {counted(len(shards), f'{pipeline.shards.format} shard')}"
    details: dict[str, Any] = {"label": plan.label.model_dump(mode="json"), "features": names}
    details |= {"reused_plan": earlier is not None, "reused_shards": reused}
    notices = [*stored.notices, *_unlabelled_notices(ingest, plan.label.column, unlabelled)]
    return Outcome(written, summary, rows, {"unlabelled": unlabelled}, details, notices, warnings=stored.warnings)


def _unlabelled_notices(ingest: Artifact, column: str, count: int) -> list[str]:
    """A class named NA is a class in every format but a table of text, whose reader takes it for missing."""
    details = ingest.manifest.details
    detected = details.get("detected", {})
    literal = [*(ingest.manifest.settings.get("source", {}).get("literal") or ()), *detected.get("literal", ())]
    is_text = details.get("types", {}).get(column) == "string"
    if not count or not is_text or "header" not in detected or column in literal:
        return []
    remedy = f"if one of those is a class, set `source.literal: [{column}]`"
    return [f"left out {counted(count, 'row')} whose label is blank or a word like NA or null; {remedy}"]
