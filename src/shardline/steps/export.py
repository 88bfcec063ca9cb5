"""export: write each model format, and keep none unless all match the trainer."""

import tempfile
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from shardline import progress
from shardline.compute import process
from shardline.compute.dataset import Dataset
from shardline.errors import InputError, SettingError
from shardline.export import parity, writing
from shardline.export.description import DESCRIPTION, SAMPLE_REQUEST, Description, RawColumn, sample_request
from shardline.export.formats import FORMATS
from shardline.export.model import raw_tensors
from shardline.features import design
from shardline.features.plan import Plan
from shardline.scoring import categories, record
from shardline.spec.formats import GIVES, IN_TENSORFLOW, RAW, cannot_give
from shardline.spec.pipeline import Pipeline
from shardline.spec.source import SourceSettings
from shardline.steps.job import Job, Outcome
from shardline.store import files
from shardline.store.artifact import Artifact
from shardline.store.cache import Attempt
from shardline.tensors.inputs import tensor_names
from shardline.training import trained
from shardline.training.recipe import Recipe


class Export(Job):
    libraries = (
        *("keras", "lightgbm", "numpy", "onnx", "onnxruntime", "onnxscript", "pyarrow"),
        *("scikit-learn", "skl2onnx", "tensorflow", "tf2onnx", "torch"),
    )

    def __init__(self, pipeline: Pipeline, inputs: Mapping[str, Artifact]) -> None:
        super().__init__(pipeline, inputs)
        if inputs["train"].manifest.inputs["transform"].digest != inputs["transform"].digest:
            raise InputError(f"{inputs['train'].uri} was not trained on {inputs['transform'].uri}")

    def run(self, attempt: Attempt) -> Outcome:
        ingest, transform, train = (self.inputs[name] for name in ("ingest", "transform", "train"))
        plan, formats = Plan.of(transform), self.pipeline.export
        recipe = trained.recipe(train)
        library = recipe.settings.library
        if lacking := [name for name in formats if name not in GIVES[library]]:
            raise SettingError(("export",), f"{train.uri} cannot give it: {cannot_give([library], lacking[0])}")
        if "onnx" in formats:
            design.check_onnx(plan)
        table = next(Dataset.of(ingest).tables("test" if ingest.manifest.rows["test"] else "train", plan.columns))
        spaced = np.unique(np.linspace(0, len(table) - 1, parity.REAL_ROWS).astype(int))
        tensors = parity.rows(plan, raw_tensors(table.take(spaced), plan.inputs))
        features = process.call_if(plan.module is not None, parity.features, transform, tensors)

        with tempfile.TemporaryDirectory(prefix="shardline-") as scratch:
            folder, differences = Path(scratch), {}
            progress.update("starting")
            # Trees need no process of their own, unless they go into TensorFlow.
            apart = library != "lightgbm" or not IN_TENSORFLOW.isdisjoint(formats)
            expected = process.call_if(apart, writing.export, transform, train, formats, folder, features)
            others = [name for name in formats if name not in RAW]
            found = process.call(writing.reloaded, transform, train, others, folder, features) if others else {}
            for name in formats:
                if name in RAW:
                    progress.update(f"checking {name}")
                    differences[name] = parity.check(name, folder, tensors, expected, plan.label)
                else:
                    differences[name] = parity.compare(name, found[name], expected, tensors, plan.label)
            written = attempt.upload(folder)

        proof = {"rows": len(expected), "tolerance": parity.TOLERANCE, "largest_difference": differences}
        # A real row, and the one in which every value is missing.
        request = sample_request({name: values[[0, len(spaced)]] for name, values in tensors.items()})
        written.append(attempt.write(SAMPLE_REQUEST, files.to_json(request)))
        known = categories.of_plan(plan)
        written.append(attempt.write(categories.CATEGORIES, categories.to_parquet(known)))
        described = self._describe(plan, recipe, proof, record.describe_columns(Dataset.of(ingest), plan, known))
        written.append(attempt.write(DESCRIPTION, files.to_json(described.document())))
        names = " and ".join(filter(None, [", ".join(formats[:-1]), formats[-1]]))
        summary = f"{names} within {max(differences.values()):.0e} of the trainer"
        return Outcome(written, summary, details={"parity": proof})

    def _describe(
        self, plan: Plan, recipe: Recipe, proof: dict[str, Any], columns: tuple[RawColumn, ...]
    ) -> Description:
        manifests = {name: artifact.manifest for name, artifact in self.inputs.items()}
        found = manifests["ingest"].details
        source = SourceSettings(**manifests["ingest"].settings["source"]).model_dump(mode="json", exclude_defaults=True)
        source |= {"uri": found["source"], "types": found["types"]}
        if literal := [*source.get("literal", ()), *found["detected"].get("literal", ())]:
            source["literal"] = sorted(set(literal))
        settings = {name: value for manifest in manifests.values() for name, value in manifest.settings.items()}
        lineage: dict[str, Any] = {"source": {"uri": found["source"], "fingerprint": found["fingerprint"]}}
        lineage["source"] |= found.get("table", {})
        for name, artifact in self.inputs.items():
            lineage[name] = {"uri": artifact.uri, "digest": artifact.digest, "rows": artifact.manifest.rows}
        return Description(
            name=self.pipeline.name,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            task=plan.label.task,
            classes=plan.label.classes,
            inputs=plan.inputs,
            label=plan.label,
            formats={name: FORMATS[name].path for name in self.pipeline.export},
            model=recipe.settings.model,
            features=_features(plan, recipe),
            parity=proof,
            source=source,
            detected=found["detected"],
            columns=columns,
            params=found["params"],
            settings={name: value for name, value in settings.items() if name != "source"},
            libraries=self.versions(),
            lineage=lineage,
        )


def _features(plan: Plan, recipe: Recipe) -> tuple[dict[str, Any], ...]:
    if recipe.matrix:
        return tuple({"name": name, "dtype": "float32", "shape": []} for name in recipe.matrix.names)
    fields = plan.shard_schema.features
    names = tensor_names(field.name for field in fields)
    return tuple({"name": names[field.name], "dtype": field.dtype, "shape": field.shape} for field in fields)
