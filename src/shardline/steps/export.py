"""export: write each model format, and keep none unless all match the trainer."""

import tempfile
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from shardline import progress
from shardline.compute import forks, process
from shardline.compute.dataset import Dataset
from shardline.errors import InputError, SettingError
from shardline.export import deciding, parity, writing
from shardline.export.base import EXPORT_FORMATS, Tensors, format_named
from shardline.export.description import DESCRIPTION, SAMPLE_REQUEST, Description, RawColumn, sample_request
from shardline.export.hard_rows import with_hard_rows
from shardline.export.model import raw_tensors
from shardline.features.plan import Plan
from shardline.models import held_out
from shardline.models.base import ModelFamily, family_of
from shardline.models.fit import read_recipe
from shardline.scoring import background, categories, join_record, record
from shardline.shards.loading import Shards
from shardline.spec.combinations import check_formats
from shardline.spec.export import cannot_give, format_libraries, gives
from shardline.spec.pipeline import Pipeline
from shardline.steps.job import Job, Outcome
from shardline.store import files
from shardline.store.artifact import Artifact
from shardline.store.cache import Attempt
from shardline.store.details import ExportDetails, IngestDetails, JoinDetails, Metrics, Parity
from shardline.tasks.base import task_of
from shardline.tasks.decision import Decision
from shardline.training.recipe import Recipe
from shardline.wording import joined_with_and

_NEVER_IN_THE_STEPS_PROCESS = {"tensorflow", "torch"}


class Export(Job):
    recorded_packages = (
        "coremltools",
        "gguf",
        "keras",
        "lightgbm",
        "numpy",
        "onnx",
        "onnxruntime",
        "onnxscript",
        "pyarrow",
        "scikit-learn",
        "scipy",
        "skl2onnx",
        "tensorflow",
        "tf2onnx",
        "torch",
    )

    def __init__(self, pipeline: Pipeline, inputs: Mapping[str, Artifact]) -> None:
        super().__init__(pipeline, inputs)
        if inputs["train"].manifest.inputs["transform"].digest != inputs["transform"].digest:
            raise InputError(f"{inputs['train'].uri} was not trained on {inputs['transform'].uri}")

    def run(self, attempt: Attempt) -> Outcome:
        plan = Plan.of(self.inputs["transform"])
        recipe = read_recipe(self.inputs["train"])
        family = family_of(recipe.settings)
        task = task_of(plan.label)
        check_formats(type(task), task.settings, self.pipeline.export)
        self._check(family, plan)
        warnings = deciding.check(self.pipeline.decision, Shards(self.inputs["transform"]))
        real, real_rows = self._real_rows(plan)
        tensors = with_hard_rows(plan, real)

        with tempfile.TemporaryDirectory(prefix="shardline-") as folder:
            proof, findings = self._write_and_prove(family, plan, tensors, Path(folder))
            written = attempt.upload(Path(folder))

        # A real row, and the one in which every value is missing.
        request = sample_request({name: values[[0, real_rows]] for name, values in tensors.items()})
        written.append(attempt.write(SAMPLE_REQUEST, files.to_json(request)))
        known = categories.of_plan(plan)
        written.append(attempt.write(categories.CATEGORIES, categories.to_parquet(known)))
        dataset = Dataset.of(self.inputs["ingest"])
        for path, content in background.export_files(dataset, plan.inputs, known).items():
            written.append(attempt.write(path, content))
        columns = record.describe_columns(dataset, plan, known)
        description = self._describe(plan, recipe, proof, findings.decision, columns)
        written.append(attempt.write(DESCRIPTION, files.to_json(description.document())))

        largest_difference = max(proof.largest_difference.values())
        summary = f"{joined_with_and(self.pipeline.export)} within {largest_difference:.0e} of the trainer"
        notices = [f"{name} was compared in {stand_in}" for name, stand_in in proof.stand_ins.items()]
        if findings.decision:
            summary += f"; {findings.decision.describe()}"
            notices += self._notices_about(findings.decision, recipe)
            warnings += deciding.warnings_about(findings.decision)
        details = ExportDetails(parity=proof, validation_metrics=self._validation_metrics(findings))
        return Outcome(written, summary, details=details, notices=notices, warnings=warnings)

    def _validation_metrics(self, findings: writing.Findings) -> Metrics:
        """Measured here, so that a run imports scikit-learn into one process only."""
        if findings.validation_scores is None:
            return {}
        return held_out.metrics_of_scores(findings.validation_scores, Shards(self.inputs["transform"]))

    def _notices_about(self, decision: Decision, recipe: Recipe) -> list[str]:
        notices = deciding.achievements(decision)
        if decision.calibration and decision.threshold is None and recipe.settings.class_weight:
            notices.append("calibration undoes `train.class_weight`, so the label no longer favours any class")
        bare = [name for name in self.pipeline.export if not EXPORT_FORMATS[name].takes_raw_rows]
        if bare:
            notices.append(f"`decision` is not in {joined_with_and(bare)}: only the formats that take raw rows hold it")
        return notices

    def _check(self, family: ModelFamily, plan: Plan) -> None:
        """The train artifact may be of another model than the pipeline file names."""
        for name in self.pipeline.export:
            if not gives(family, name):
                problem = f"{self.inputs['train'].uri} cannot give it: {cannot_give([family], name)}"
                raise SettingError(("export",), problem)
            format = format_named(name)
            format.check_installed()
            format.check_plan(plan)

    def _real_rows(self, plan: Plan) -> tuple[Tensors, int]:
        """Evenly spaced rows of the first table of the test split, and how many they are."""
        ingest = self.inputs["ingest"]
        split = "test" if ingest.manifest.rows["test"] else "train"
        table = next(Dataset.of(ingest).tables(split, plan.columns))
        spaced = np.unique(np.linspace(0, len(table) - 1, parity.REAL_ROWS).astype(int))
        return raw_tensors(table.take(spaced), plan.inputs), len(spaced)

    def _write_and_prove(
        self, family: ModelFamily, plan: Plan, tensors: Tensors, folder: Path
    ) -> tuple[Parity, writing.Findings]:
        """Write the formats, load each again in another process, and compare its scores with the trainer's."""
        transform = self.inputs["transform"]
        train = self.inputs["train"]
        formats = self.pipeline.export
        features = process.call_isolated_if(plan.module is not None, parity.features, transform, tensors)

        progress.update("starting")
        library = forks.shared_library({*family.libraries, *format_libraries(formats)})
        arguments = (transform, train, formats, self.pipeline.decision, folder, features)
        if family.needs_own_process or format_libraries(formats) & _NEVER_IN_THE_STEPS_PROCESS:
            findings = process.call(writing.write, *arguments, library=library)
        else:
            findings = writing.write(*arguments)
        expected = findings.expected
        taking_features = [name for name in formats if not EXPORT_FORMATS[name].takes_raw_rows]
        scores = {}
        if taking_features:
            scores = process.call(
                writing.score_again, transform, train, taking_features, folder, features, library=library
            )

        deciding_label = plan.label.deciding_by(findings.decision)
        differences = {}
        for name in formats:
            if name in taking_features:
                differences[name] = parity.compare(name, scores[name], expected, tensors, plan.label)
            else:
                progress.update(f"checking {name}")
                differences[name] = parity.check(name, folder, tensors, expected, deciding_label)
        return parity.record(len(expected), differences), findings

    def _describe(
        self, plan: Plan, recipe: Recipe, proof: Parity, decision: Decision | None, columns: tuple[RawColumn, ...]
    ) -> Description:
        manifest = self.inputs["ingest"].manifest
        ingested = manifest.details_as(JoinDetails)
        return Description(
            name=self.pipeline.name,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            task=plan.label.task,
            classes=plan.label.classes,
            inputs=plan.inputs,
            label=plan.label,
            decision=decision,
            formats={name: EXPORT_FORMATS[name].path for name in self.pipeline.export},
            model=recipe.settings.model,
            features=tuple(family_of(recipe.settings).describe_inputs(recipe, plan.shard_schema)),
            parity=proof.stored(),
            source=record.pinned_source(manifest.settings["source"], ingested) | {"uri": ingested.source},
            detected=ingested.detected,
            text_cells=ingested.text_cells,
            columns=columns,
            joins=join_record.describe_joins(manifest, plan.columns),
            params=ingested.params,
            settings=self._settings(recipe),
            libraries=self.versions(),
            lineage=self._lineage(ingested),
        )

    def _settings(self, recipe: Recipe) -> dict[str, Any]:
        """The sections that the earlier steps read, but for the source. `train` has defaults and tuned values too."""
        sections: dict[str, Any] = {}
        for artifact in self.inputs.values():
            sections |= artifact.manifest.settings
        del sections["source"]
        trained = recipe.document()["settings"]
        searched = {key.partition(".")[0] for key in sections["train"].get("search", ())}
        sections["train"] = trained | sections["train"] | {key: trained[key] for key in searched}
        return sections

    def _lineage(self, ingested: JoinDetails) -> dict[str, Any]:
        source = _origin(ingested)
        if ingested.joins:  # Earlier releases take every entry beside `source` for an artifact.
            source["joins"] = {name: _origin(join.their_table) for name, join in ingested.joins.items()}
        lineage: dict[str, Any] = {"source": source}
        for name, artifact in self.inputs.items():
            lineage[name] = {"uri": artifact.uri, "digest": artifact.digest, "rows": artifact.manifest.rows}
        return lineage


def _origin(ingested: IngestDetails) -> dict[str, Any]:
    """Which rows were read: their URI and fingerprint, and a table's version."""
    origin = {"uri": ingested.source, "fingerprint": ingested.fingerprint}
    return origin | ingested.table.stored() if ingested.table else origin
